"""Sums under a tolerance: each bound is checked against brute force or the exact sum."""

import math
from dataclasses import replace

import cuda_host
import mpmath
import numpy as np
import pytest
from clusters import cluster  # noqa: F401 (a fixture)
from scipy import special
from structures import dense, number_of, side_by_side, transposed

import hardplus
from hardplus._exact import pruning
from hardplus._exact.subcubes import SubcubeSums, parabolas_above


@pytest.fixture
def pruned(monkeypatch):
    """Prune even where that does not pay, in tasks of two subcubes."""
    for name, value in {"_LEAST_SECONDS": 1e-9, "_SECONDS_A_TERM": 0, "_TASK_SUBCUBES": 2, "_FEWEST": 2}.items():
        monkeypatch.setattr(pruning, name, value)
    monkeypatch.setattr("hardplus._exact.planning._INSTANT_SECONDS", 0)


def uneven(visible, hidden, scale, seed):
    """Units of every size, as training leaves them: some nearly constant, and one masked."""
    model, rng = dense(visible, hidden, scale, seed), np.random.default_rng(seed)
    bias = np.append(-1e9, model.hidden_bias[1:] + rng.normal(0, 4, hidden - 1))
    return replace(model, weights=model.weights * 10.0 ** rng.choice([0, 0, -1, -3], hidden), hidden_bias=bias)


def log_weights(model):
    """Of every visible state, in plain NumPy."""
    states = (np.arange(1 << model.visible)[:, None] >> np.arange(model.visible)[::-1] & 1).astype(float)
    return states @ model.visible_bias + np.logaddexp(0, states @ model.weights + model.hidden_bias).sum(axis=1)


def test_the_parabolas_lie_above_softplus():
    radii = np.array([0, 0.01, 0.05, 0.0525, 0.3, 1.7, 9, 70, 600])
    table, firsts, scales, cells = parabolas_above(radii)
    for radius, first, scale in zip(radii, firsts, scales, strict=True):
        centres = np.append(np.linspace(-1.1, 1.1, 2001) * cells / 2 / scale, [-1e4, 1e4])
        places = first + np.clip(centres * scale + cells / 2, 0, cells - 1).astype(int)
        inputs = centres + radius * np.linspace(-1, 1, 61)[:, None]
        above = np.polynomial.polynomial.polyval(inputs, table[places].T, tensor=False) - np.logaddexp(0, inputs)
        assert above.min() > -1e-12
        assert table[places, 2].max() <= 1 / 8 + 1e-9
        # Each touches, so none is needlessly high.
        assert above.min(axis=0).max() < 0.02 * (1 + radius)


@pytest.mark.parametrize("scale", [1e-3, 0.2, 1, 4, 30])
def test_the_quadratic_lies_above_every_state(scale):
    model = uneven(15, 90, scale, 1)
    sums = SubcubeSums(model.weights, np.maximum(model.hidden_bias, -1e3), model.visible_bias)
    cubes = sums.bounds(np.arange(4))
    rows = (np.arange(128)[:, None] >> np.arange(7)[::-1] & 1) - 0.5
    bounds = cubes.tops[:, None, None] + cubes.row_terms[:, :, None] + cubes.column_terms[:, None]
    slack = (bounds + rows @ cubes.cross_terms).ravel() - log_weights(model)
    assert 0 < slack.min() <= slack.mean() < 0.01 + 40 * scale**2


def test_the_error_of_float32_is_counted():
    model = dense(14, 300, 0.2)
    truth, sums = (
        special.logsumexp(log_weights(model)),
        SubcubeSums(model.weights, model.hidden_bias, model.visible_bias),
    )
    found = sums.sum(np.arange(2), truth + math.log(0.3), 1.0, keeps_light=True)
    error = abs(found.light + np.exp(found.logs).sum() - 1 / 0.3)
    assert found.light > 0.5
    assert 0 < error < found.error < 1
    assert found.error > found.light * 300 * 2.0**-24


@pytest.mark.usefixtures("pruned")
@pytest.mark.parametrize("scale", [1e-4, 0.1, 0.5, 2, 25])
@pytest.mark.parametrize("seed", range(4))
def test_every_answer_is_within_its_bound(scale, seed):
    model = (dense, uneven)[seed % 2](14 + seed, 20 + 37 * seed, scale, seed)
    model = transposed(model) if seed > 1 else model
    exact, row = hardplus.marginals(model, pairs=True), np.ones((1, model.visible))
    for tolerance in (5.0, 1e-2, 1e-6):
        total = hardplus.log_z(model, tolerance=tolerance)
        assert "pruned" in total.route
        assert not total.exact
        assert abs(total.value - exact.log_z.value) <= total.error_bound <= tolerance
        result = hardplus.marginals(model, pairs=True, tolerance=tolerance)
        for name in ("visible", "hidden", "pairs"):
            assert np.abs(getattr(result, name) - getattr(exact, name)).max() <= result.error_bound <= tolerance
    score = hardplus.score(model, row, tolerance=1e-3)
    assert abs(score.mean_log_likelihood - (model.log_weight(row)[0] - exact.log_z.value)) <= score.error_bound <= 1e-3


@pytest.mark.usefixtures("pruned")
def test_a_poor_lower_bound_costs_no_accuracy(monkeypatch):
    model = dense(16, 200, 8)
    monkeypatch.setattr(pruning, "_log_lower_bound", lambda *_: 0.0)
    result = hardplus.log_z(model, tolerance=1e-6)
    assert "pruned" in result.route
    assert abs(result.value - model.offset - special.logsumexp(log_weights(model))) <= result.error_bound <= 1e-6


@pytest.mark.usefixtures("pruned")
def test_components_and_given_units_share_the_tolerance():
    model = side_by_side(*(dense(16, 30, 0.4, seed) for seed in range(5)), dense(3, 3, 1))
    result, exact = (hardplus.log_z(model, given="x2=1", tolerance=tolerance) for tolerance in (0.1, None))
    assert 1e-6 < abs(result.value - exact.value) <= result.error_bound <= 0.1


@pytest.mark.usefixtures("pruned")
def test_draws_follow_the_distribution():
    model, count = dense(15, 40, 0.8), 50_000
    result = hardplus.sample(model, count, tolerance=1e-3, seed=0)
    assert (result.method, result.exact) == ("pruned", False)
    assert result.error_bound <= 1e-3
    expected = count * special.softmax(log_weights(model))
    seen, common = np.bincount(number_of(result.states), minlength=len(expected)), expected > 10
    statistic = ((seen - expected)[common] ** 2 / expected[common]).sum()
    assert mpmath.gammainc(common.sum() / 2, statistic / 2, regularized=True) > 1e-4


@pytest.mark.usefixtures("pruned")
def test_threads_clusters_and_resumed_jobs_give_the_same_bits(cluster, tmp_path):  # noqa: F811
    model, path = dense(60, 18, 0.5), tmp_path / "checkpoint"

    def answer(**options):
        result = hardplus.marginals(model, tolerance=1e-4, **options)
        return result.log_z, result.visible.tobytes()

    def interrupt(done, total):
        if done > total / 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        answer(checkpoint=path, progress=interrupt)
    with pytest.raises(hardplus.InputError, match=r"another method.*tolerance"):
        hardplus.marginals(model, tolerance=1e-6, checkpoint=path)
    assert answer(threads=1) == answer(threads=3) == answer(checkpoint=path) == answer(scheduler=cluster.address)


def test_only_a_model_with_something_to_drop_is_pruned(monkeypatch):
    def route(scale, **options):
        with pytest.raises(hardplus.LimitError) as refusal:
            hardplus.log_z(dense(200, 28, scale), tolerance=1e-6, time_limit=1e-3, **options)
        return str(refusal.value)

    with pytest.raises(hardplus.LimitError, match="faster with --tolerance"):
        hardplus.log_z(dense(200, 28, 0.5), time_limit=1e-3)
    assert "--tolerance" not in route(0.5)
    assert "pruned" in route(0.5)
    assert "pruned" not in route(0.01)
    assert "pruned" not in route(3000)
    cuda_host.install(monkeypatch)
    assert "pruned" not in route(0.5, device="cuda")


def test_a_trained_model_from_the_command_line(cli, corpus):
    result = cli("logz", corpus / "rbm" / "mnist_h25.npz", "--tolerance", 1e-6, "--json").json
    assert abs(result["log_z"] - 204.788722986435) <= result["error_bound"] <= 1e-6
    assert result["exact"] is False
