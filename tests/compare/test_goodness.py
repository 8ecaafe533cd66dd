"""`compare` with samples: uniform p-values on true ones, and the place of each kind of fault."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import oracle
import pytest
from models import random_model
from scipy import stats
from scipy.special import expit, softmax

import hardplus
from hardplus import RBM, Target

SMALL, WIDE = random_model(6, 3), random_model(100, 3, 0.2)


@pytest.fixture(autouse=True)
def few_replicas(monkeypatch):
    monkeypatch.setattr("hardplus._compare.replicas._MOST", 7)
    monkeypatch.setattr("hardplus._compare.replicas._MOST_SWEEPS", 10)


def drawn(model, count, seed=0):
    """Exact draws that owe nothing to the package: the hidden layer first."""
    rng, hidden = np.random.default_rng(seed), np.array(oracle.states(model.hidden))
    fields = model.visible_bias + hidden @ model.weights.T
    picks = rng.choice(len(hidden), count, p=softmax(hidden @ model.hidden_bias + np.logaddexp(0, fields).sum(axis=1)))
    return (rng.random((count, model.visible)) < expit(fields[picks])).astype(np.uint8)


def places(result):
    return [(misfit.check, misfit.where) for misfit in result.misfits]


@pytest.mark.parametrize(
    ("model", "rows", "options"),
    [
        (random_model(1, 1), 4, {}),
        (random_model(30, 2, 0.3), 12, {}),
        (random_model(4, 2, 8.0), 8, {"time_limit": 1e-9}),
    ],
    ids=["ties", "no state twice", "chains that hardly mix"],
)
def test_true_samples_get_uniform_p_values(model, rows, options):
    results = [hardplus.compare(model, drawn(model, rows, seed), seed=seed, threads=1, **options) for seed in range(80)]
    assert {result.method for result in results} == {"gibbs" if options else "exact"}
    assert stats.kstest([result.p_value for result in results], "uniform").pvalue > 0.01
    assert sum(bool(result.misfits) for result in results) <= 4


def test_a_sample_does_not_meet_itself_through_the_seed():
    samples = hardplus.sample(WIDE, 200, seed=5)
    result = hardplus.compare(WIDE, samples, seed=5)
    assert (result.exact, result.rows, result.misfits, result.warnings) == (True, 200, (), ())
    assert result == hardplus.compare(WIDE, samples.states.tolist(), seed=5, threads=1)


@pytest.mark.parametrize("model", [SMALL, WIDE], ids=["small", "wide"])
def test_a_stuck_bit_and_a_biased_one_are_named(model):
    rows, bit = drawn(model, 1000), int(np.abs(hardplus.marginals(model).visible - 0.5).argmin())
    rows[:, bit] = 1
    stuck = hardplus.compare(model, rows)
    biased = drawn(replace(model, visible_bias=model.visible_bias + (np.arange(model.visible) == bit)), 1000)
    assert places(stuck)[0] == places(hardplus.compare(model, biased))[0] == ("bit", f"x{bit + 1}")
    assert stuck.p_value < 1e-12
    assert stuck.misfits[0].observed == 1
    assert stuck.misfits[0].expected == pytest.approx(hardplus.marginals(model).visible[bit], abs=0.02)


@pytest.mark.parametrize("options", [{}, {"time_limit": 1e-9}], ids=["exact", "chains"])
def test_a_sampler_that_is_too_hot_has_too_low_a_log_weight(options):
    rows = drawn(RBM(WIDE.weights / 1.2, WIDE.visible_bias / 1.2, WIDE.hidden_bias / 1.2), 500)
    result = hardplus.compare(WIDE, rows, **options)
    misfit = result.misfits[places(result).index(("temperature", "log-weight"))]
    assert misfit.observed == pytest.approx(WIDE.log_weight(rows).mean())
    assert misfit.z_score < -5
    assert bool(result.warnings) == bool(options) != result.exact


def test_a_missed_mode_is_named():
    model = RBM(np.full((20, 1), 4.0), np.full(20, -2.0), [-43.0])
    rows = drawn(model, 1000)
    result = hardplus.compare(model, rows[rows.sum(axis=1) < 10])
    misfit = result.misfits[places(result).index(("mode", "hidden state 1"))]
    assert (misfit.observed, misfit.expected) == pytest.approx((0, expit(-3)), abs=0.01)


def test_a_coupling_that_leaves_each_bits_rate_alone_is_named():
    rows = np.random.default_rng(0).integers(2, size=(500, 40))
    rows[::2, 30] = rows[::2, 7]
    assert places(hardplus.compare(RBM(np.zeros((40, 0)), np.zeros(40), []), rows))[0] == ("pair", "x8 and x31")


def test_reads_that_repeat_or_follow_each_other_are_found():
    rng, rows = np.random.default_rng(0), drawn(WIDE, 1000)
    assert places(hardplus.compare(WIDE, rng.permutation([*rows, *rows[:20]])))[0][0] == "repeats"
    for lag, place in [(1, ("order", "consecutive rows")), (5, ("period", "5 rows apart"))]:
        chains = rows.copy()
        for row in range(lag, len(rows)):
            chains[row] = np.where(rng.random(WIDE.visible) < 0.1, chains[row - lag], rows[row])
        assert places(hardplus.compare(WIDE, chains))[0] == place


def test_sorting_and_counting_true_samples_is_no_fault(cli):
    dimod = pytest.importorskip("dimod")
    hardplus.save(SMALL, "m")
    rows = drawn(SMALL, 600)
    energies = SMALL.weights[:, 0] @ rows.T
    by_energy = dimod.SampleSet.from_samples((2 * rows[:, ::-1].astype(int) - 1, SMALL.names[::-1]), "SPIN", energies)
    by_energy = by_energy.slice(None)
    for samples in (rows[np.lexsort(rows.T)], rows[SMALL.log_weight(rows).argsort()], by_energy, by_energy.aggregate()):
        result = hardplus.compare(SMALL, samples)
        assert (result.rows, result.misfits) == (600, ())
        assert "order in which they were read was not tested" in result.warnings[0]
    Path("reads.json").write_text(json.dumps(samples.to_serializable()))
    fields = cli("compare", "m", "reads.json", "--json").json
    assert fields == {key: getattr(result, key) for key in fields} | {"misfits": [], "warnings": [*result.warnings]}


def test_huge_counts_are_thinned(write, monkeypatch):
    monkeypatch.setattr("hardplus._compare.goodness._MOST_ROWS", 2000)
    fair = RBM(np.zeros((1, 0)), [0], [])
    result = hardplus.compare(fair, write("x1,count\n0,600000000000\n1,400000000000\n"))
    assert "only 2,000 of the 1,000,000,000,000 rows" in result.warnings[0]
    assert result.misfits[places(result).index(("bit", "x1"))].observed == pytest.approx(0.4, abs=0.04)


def test_a_compiled_model_is_tested_through_its_target_and_in_its_variables(cli):
    target = Target.from_expression("x in range(5); c in ('red', 'blue', 'green'); x + (c == 'red') <= 3; 0.3 * x")
    model = hardplus.compile(target, output="m").model
    rows = hardplus.sample(target, 300, seed=0, output="rows.csv").states
    assert "no misfit" in cli("compare", "m", "rows.csv").out
    assert hardplus.compare(model, rows, time_limit=1e-4).misfits == ()
    Path("rows.csv").write_text(Path("rows.csv").read_text() + "3,red\n" * 6)
    assert "misfit 1  forbidden: rows that break a constraint" in cli("compare", "m", "rows.csv").out


def test_a_model_too_large_to_sample_jumps_to_draws_of_its_target(monkeypatch):
    def out_of_reach(*_):
        raise hardplus.LimitError("too large")

    monkeypatch.setattr("hardplus._compare.distributions.OfModel.check_draws", out_of_reach)
    model, rows = hardplus.compile("parity:6").model, hardplus.sample("parity:6", 600, seed=0).states
    true, partial = hardplus.compare(model, rows), hardplus.compare(model, rows[rows.sum(axis=1) < 5])
    assert (true.method, true.exact, true.misfits) == ("target", False, ())
    assert partial.p_value < 0.001


def test_samples_need_not_show_auxiliary_units():
    model = replace(SMALL, names=("a", "b", "c", "d", "_aux1", "_aux2"))
    rows = drawn(model, 500)
    assert hardplus.compare(model, rows).p_value == hardplus.compare(model, rows[:, :4]).p_value > 0.01
    assert places(hardplus.compare(model, rows[:, :4] ^ [0, 0, 0, 1]))[0][0] in ("bit", "state")
