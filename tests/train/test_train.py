"""Training, against brute force and against sources whose likelihood is known."""

import gzip
import io
import re
import tracemalloc
from dataclasses import replace

import numpy as np
import oracle
import pytest
from chains import probabilities
from models import random_model
from scipy.special import expit, logsumexp

import hardplus
from hardplus import InputError
from hardplus._exact.executors import Threads
from hardplus._train import moments, training
from hardplus._train.problem import Centring

FLIP = 0.1


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(training, "_PCD_STEPS", 300)
    monkeypatch.setattr(training, "_RESTART_WORK", 0.0)


def clusters(rows, columns=12, seed=0):
    """Noisy copies of a pattern and of its opposite, which one hidden unit represents exactly."""
    rng = np.random.default_rng(seed)
    bits = (np.arange(columns) % 3 == 0) ^ (rng.random((rows, 1)) < 0.5) ^ (rng.random((rows, columns)) < FLIP)
    return bits.astype(np.uint8)


def true_score(rows):
    flips = (rows != (np.arange(rows.shape[1]) % 3 == 0)).sum(axis=1)
    logs = [
        count * np.log(FLIP) + (rows.shape[1] - count) * np.log1p(-FLIP) for count in (flips, rows.shape[1] - flips)
    ]
    return np.logaddexp(*logs).mean() - np.log(2)


def brute_moments(model, states, shares):
    inputs = np.column_stack([states, np.ones(len(states))])
    active = np.column_stack([expit(states @ model.weights + model.hidden_bias), np.ones(len(states))])
    return inputs.T * shares @ active


def score(model, rows):
    return hardplus.score(model, rows).mean_log_likelihood


@pytest.mark.parametrize("on_kernel", [False, True])
@pytest.mark.parametrize(("shape", "scale"), [((4, 6), 0.5), ((6, 4), 0.5), ((5, 3), 300), ((3, 0), 1)], ids=str)
def test_the_gradient_is_that_of_brute_force(shape, scale, on_kernel, monkeypatch):
    monkeypatch.setattr(moments, "_SMALL_SUM", 0 if on_kernel else 1 << 20)
    monkeypatch.setattr(moments, "_CHUNK_CELLS", 0)
    monkeypatch.setattr(moments, "_FEWEST_ROWS", 1)
    model, states = replace(random_model(*shape, scale), offset=0.0), np.array(oracle.states(shape[0]))
    log_z, found = moments.model_moments(moments.from_model(model), Threads(1))
    assert log_z == pytest.approx(float(oracle.log_z(model)), rel=1e-12)
    np.testing.assert_allclose(found, brute_moments(model, states, probabilities(model)), atol=1e-11)

    rows = clusters(200, shape[0])
    mean, found = moments.Distribution.of_rows(rows).moments(moments.from_model(model), Threads(1))
    assert mean == pytest.approx(model.log_weight(rows).mean(), rel=1e-12)
    np.testing.assert_allclose(found, brute_moments(model, rows, 1 / len(rows)), atol=1e-12)


def test_a_centred_gradient_is_the_slope_along_a_centred_change():
    rng = np.random.default_rng(0)
    centring, (gradient, change) = Centring(rng.random(4), rng.random(2)), rng.normal(size=(2, 5, 3))
    gradient[-1, -1] = 0
    slope = np.vdot(gradient, centring.change(change.copy()))
    assert np.vdot(centring.gradient(gradient), change) == pytest.approx(slope)


def test_exact_gradients_end_at_a_maximum_of_the_penalised_likelihood():
    rows, states = clusters(3000, 6), np.array(oracle.states(6))
    result = hardplus.train(rows, 2, weight_decay=0.01)
    model = result.model
    slopes = brute_moments(model, rows, 1 / len(rows)) - brute_moments(model, states, probabilities(model))
    slopes[:-1, :-1] -= 0.01 * model.weights
    assert (result.method, result.exact, result.stopped) == ("exact", True, "converged")
    assert np.abs(slopes).max() < 1e-4
    assert result.mean_log_likelihood == pytest.approx(
        model.log_weight(rows).mean() - logsumexp(model.log_weight(states)), abs=1e-10
    )


@pytest.mark.parametrize(("method", "columns"), [("exact", 12), ("exact", 150), ("pcd", 12)])
def test_a_known_source_is_learned(method, columns):
    model, test = hardplus.train(clusters(2000, columns), 2, method=method).model, clusters(2000, columns, seed=1)
    assert score(model, test) == pytest.approx(true_score(test), abs=0.004 * columns)


def test_where_the_sum_is_out_of_reach_pcd_trains_and_ais_scores(monkeypatch):
    monkeypatch.setattr(training, "_USUAL_WORK", 0.5)
    for module in ("training", "scoring"):
        monkeypatch.setattr(f"hardplus._train.{module}.model_work", lambda *_: 1e9)
    test = clusters(500, seed=1)
    result = hardplus.train(clusters(1000), 4, validation=test)
    low, high = result.validation_interval
    assert (result.method, result.exact) == ("pcd", False)
    assert low < result.validation_log_likelihood < high < low + 0.2
    assert low < score(result.model, test) < high


@pytest.mark.parametrize("method", ["exact", "pcd"])
def test_a_seed_gives_the_same_model_on_any_threads(method, monkeypatch):
    monkeypatch.setattr(moments, "_CHUNKS_A_TASK", 1)
    monkeypatch.setattr(moments, "_CHUNK_CELLS", 0)
    monkeypatch.setattr("hardplus._train.pcd._SHARED_SIZE", 0)
    monkeypatch.setattr(training, "_PCD_STEPS", 20)
    first, second, other = (
        hardplus.train(clusters(300), 1, method=method, seed=seed, threads=threads).model.weights.tobytes()
        for seed, threads in [(5, 1), (5, 3), (6, 1)]
    )
    assert first == second != other


def test_a_short_list_of_patterns_is_not_explained_away(monkeypatch):
    monkeypatch.setattr(training, "_RESTART_WORK", 1.0)
    assert hardplus.train([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]], 4).mean_log_likelihood > -np.log(4) - 0.1


def test_pcd_recovers_from_steps_that_are_far_too_long(monkeypatch):
    monkeypatch.setattr("hardplus._train.pcd._MOST_RATE", 100)
    monkeypatch.setattr("hardplus._train.pcd._RATE_BY_VARIANCE", 1e9)
    rows = clusters(1000)
    assert hardplus.train(rows, 4, method="pcd").mean_log_likelihood > true_score(rows) - 1


def test_validation_keeps_the_best_model_and_stops_early():
    rows, held_out, scores = clusters(25), clusters(500, seed=1), []
    result = hardplus.train(rows, 6, weight_decay=0, validation=held_out, on_score=scores.append)
    assert result.stopped == "validation"
    assert result.validation_log_likelihood == pytest.approx(max(scores)) == score(result.model, held_out)
    assert result.validation_log_likelihood > score(hardplus.train(rows, 6, weight_decay=0).model, held_out) + 1


@pytest.mark.parametrize("method", ["exact", "pcd"])
def test_ctrl_c_keeps_and_writes_the_best_model(method, tmp_path):
    rows, scores = clusters(500), []

    def interrupt(likelihood):
        scores.append(likelihood)
        if len(scores) == 3:
            raise KeyboardInterrupt

    result = hardplus.train(rows, 2, method=method, on_score=interrupt, output=tmp_path / "m")
    assert result.stopped == "interrupted"
    assert "interrupted" in result.warnings[0]
    assert score(tmp_path / "m", rows) == pytest.approx(result.mean_log_likelihood) == scores[-1]


@pytest.mark.parametrize("method", ["exact", "pcd"])
def test_a_start_is_never_made_worse_and_may_gain_units(method):
    rows = clusters(500)
    first = hardplus.train(rows, 1)
    again = hardplus.train(rows, start=first.model, method=method, weight_decay=1.0)
    assert again.hidden == 1
    assert again.mean_log_likelihood >= first.mean_log_likelihood - 1e-6
    assert hardplus.train(rows, 3, start=first.model, method=method).hidden == 3
    with pytest.raises(InputError, match="more than 0"):
        hardplus.train(rows, 0, start=first.model)


@pytest.mark.parametrize("method", ["exact", "pcd"])
@pytest.mark.parametrize("rows", [[[1, 0, 1]], [[0], [1], [1]], [[0, 0]] * 9, [[1, 0, 0], [1, 1, 0]]], ids=str)
def test_few_rows_and_constant_columns_leave_every_state_possible(rows, method, monkeypatch):
    monkeypatch.setattr(training, "_PCD_STEPS", 20)
    result = hardplus.train(rows, 2, method=method)
    assert probabilities(result.model).min() > 1e-3
    assert result.mean_log_likelihood > -np.log(2) * result.visible


@pytest.mark.parametrize("method", ["exact", "pcd"])
def test_no_time_at_all_still_gives_a_model(method):
    result = hardplus.train(clusters(100), 3, method=method, time_limit=1e-6)
    assert (result.stopped, result.hidden) == ("limit", 3)
    assert result.mean_log_likelihood == pytest.approx(score(result.model, clusters(100)))


def test_the_command_keeps_names_and_matches_validation_by_them(cli):
    rows, held_out = clusters(200, 3), clusters(50, 3, seed=1)
    np.savetxt("train.csv", rows, "%d", ",", header="rain,wet,cold", comments="")
    np.savetxt("valid.csv", held_out[:, ::-1], "%d", ";", header="cold;wet;rain", comments="")
    found = cli("train", "train.csv", "--hidden", 1, "--validation", "valid.csv", "-o", "m", "--json").json
    assert hardplus.load("m").names == ("rain", "wet", "cold")
    assert (found["hidden"], found["method"], found["exact"], found["rows"]) == (1, "exact", True, 200)
    assert found["mean_log_likelihood"] == pytest.approx(score("m", rows))
    assert found["validation_log_likelihood"] == pytest.approx(score("m", held_out))
    assert "log-likelihood" in cli("train", "train.csv", "--start", "m", "-o", "m").out


def test_counts_spins_and_packed_files_give_the_same_model(write):
    rows, array = np.array([[0, 0], [0, 0], [0, 0], [1, 1], [1, 0]]), io.BytesIO()
    np.save(array, rows)
    sources = (
        2.0 * rows - 1,
        write("a,b,count\n0,0,3\n1,1,1\n1,0,1\n"),
        write(gzip.compress(array.getvalue()), "r.npy.gz"),
    )
    wanted = hardplus.train(rows, 1).model.weights
    for source in sources:
        np.testing.assert_array_equal(hardplus.train(source, 1).model.weights, wanted)


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("bad.csv -o m", 2, "line 3: column 2 holds '7'"),
        ("rows.npy -o rows.npy", 2, "overwrite"),
        ("rows.npy -o m --hidden -1", 2, "hidden must be"),
        ("rows.npy -o m --method cd", 2, "method must be"),
        ("rows.npy -o m --validation narrow.npy", 2, "narrow.npy: the rows have 3 columns"),
        ("rows.npy -o m --hidden 50 --method exact", 3, "out of reach.*--method pcd"),
        ("rows.npy -o m --hidden 1000000", 3, "too many to train"),
    ],
)
def test_bad_input_is_named(cli, write, arguments, code, message):
    write("a,b\n0,1\n1,7\n", "bad.csv")
    np.save("rows.npy", clusters(9, 60))
    np.save("narrow.npy", clusters(9, 3))
    run = cli("train", *arguments.split())
    assert run.code == code
    assert re.search(message, run.err)


def test_a_bad_cell_of_an_array_is_named():
    with pytest.raises(InputError, match=r"row 2, column 3 holds 0\.5"):
        hardplus.train([[0, 1, 1], [1, 0, 0.5]])


def test_rows_are_checked_in_blocks_that_agree_on_spins(monkeypatch):
    monkeypatch.setattr("hardplus._support.arguments._BLOCK_CELLS", 2)
    with pytest.raises(InputError, match="row 4, column 2 holds 0"):
        hardplus.train([[1, 1], [-1, 1], [1, 1], [1, 0]])


def test_the_data_is_never_held_as_floats():
    rows = np.random.default_rng(0).integers(0, 2, (100_000, 100), dtype=np.uint8)
    hardplus.train(rows[:99], 1, method="pcd", time_limit=1e-6)
    tracemalloc.start()
    hardplus.train(rows, 1, time_limit=1e-6)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * rows.size
