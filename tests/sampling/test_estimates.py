"""Annealed importance sampling against known partition functions, and its doubts about itself."""

import numpy as np
import oracle
import pytest
from chains import random_model
from clusters import cluster  # noqa: F401
from scipy import special

import hardplus
from hardplus._exact.executors import Threads, open_executor
from hardplus._sampling.ais import conclude
from hardplus._sampling.annealing import SEGMENTS, bennett, forward, log_mean, lower_bound, reverse
from hardplus._sampling.block import BlockPath
from hardplus._sampling.collapsed import CollapsedPath
from hardplus._sampling.preparing import mean_field

ONE = Threads(1)
KNOTS = np.linspace(0, 1, SEGMENTS + 1)


def estimated(model, seconds=None, seed=0, threads=1):
    return hardplus.log_z(model, method="ais", time_limit=seconds, seed=seed, threads=threads)


def holds(estimate, truth):
    return estimate.interval[0] <= truth <= estimate.interval[1]


def log_binomials(size):
    return np.log(special.binom(size, np.arange(size + 1)))


def symmetric(levels):
    target = "symmetric:" + ",".join(map(repr, levels.tolist()))
    return hardplus.compile(target, method="construct").model, special.logsumexp(
        levels + log_binomials(len(levels) - 1)
    )


def two_peaks(size, coupling):
    """All units off weighs as much as all units on, and block Gibbs never crosses between them."""
    weight, ones = coupling / size, np.arange(size + 1)
    model = hardplus.RBM(np.full((size, size), weight), np.full(size, -coupling / 2), np.full(size, -coupling / 2))
    levels = size * np.logaddexp(0, weight * ones - coupling / 2) - coupling / 2 * ones
    return model, special.logsumexp(levels + log_binomials(size))


def paths(model):
    fields = np.random.default_rng(0).normal(0, 0.5, model.visible + model.hidden)
    return {
        "block": BlockPath(model, fields, annealed=True),
        "visible": CollapsedPath(model, fields[: model.visible], annealed=True),
        "hidden": CollapsedPath(model, fields[model.visible :], on_hidden=True, annealed=True),
    }


@pytest.mark.parametrize("moves", ["block", "visible", "hidden"])
@pytest.mark.parametrize("outlier", [0, 900, 3e8])
def test_weights_are_unbiased_both_ways_however_short_the_run(moves, outlier):
    """With the outlier, the collapsed kernel cannot exponentiate, and block Gibbs anneals to badly rounded weights."""
    small, rng = random_model(7, 6, 0.7), np.random.default_rng(0)
    weights = small.weights.copy()
    weights[0, 0] -= outlier
    model = hardplus.RBM(weights, small.visible_bias, small.hidden_bias)
    path, truth = paths(model)[moves], float(oracle.log_z(model))
    knots = np.r_[0, np.geomspace(0.01 / (1 + outlier), 1, SEGMENTS)]
    ahead = forward(path, knots, 128, 6000, rng, ONE, lambda _: None)
    chosen = rng.choice(6000, 6000, p=special.softmax(ahead.log_weights))
    back = reverse(path, knots, 128, ahead.states[chosen], rng, ONE, lambda _: None)
    rising, both = log_mean(ahead.log_weights), bennett(ahead.log_weights, back.log_weights)
    assert ahead.log_weights.mean() < truth < back.log_weights.mean()
    assert abs(rising.value - truth) < 4 * rising.error < 0.15
    assert abs(both.value - truth) < 5 * both.error


def test_intervals_cover_at_their_level():
    """Work that is normal with variance v has mean -v/2 forward and v/2 in reverse."""
    rng = np.random.default_rng(0)
    runs = [conclude(*rng.normal([[-0.5], [0.5]], 1, (2, 256)), -np.inf, -np.inf) for _ in range(300)]
    assert sum(low <= 0 <= high for _, (low, high), _ in runs) >= 285
    assert np.median([high - low for _, (low, high), _ in runs]) < 0.4
    assert sum(bool(warnings) for _, _, warnings in runs) < 10


@pytest.mark.parametrize(
    ("spread", "shift", "floor", "unseen", "cause"),
    [
        (5, 0, -99, -99, "a few chains"),
        (0.3, 2, -99, -99, "forward and reverse"),
        (0.3, 0, 3, -99, "missed"),
        (0.3, 0, -99, 0, "more mass"),
    ],
)
def test_each_doubt_is_voiced(spread, shift, floor, unseen, cause):
    ahead, back = np.random.default_rng(0).normal([[-(spread**2) / 2], [spread**2 / 2 + shift]], spread, (2, 256))
    value, (low, high), (warning,) = conclude(ahead, back, floor, unseen)
    assert "cannot be trusted" in warning
    assert cause in warning
    assert floor <= low <= value <= high
    assert high > unseen


def test_the_lower_bound_holds_for_uneven_weights_and_is_close_for_even_ones():
    rng = np.random.default_rng(0)
    for spread in (0.1, 1, 3, 10):
        assert max(lower_bound(rng.normal(-(spread**2) / 2, spread, 64)) for _ in range(200)) < 0
    assert lower_bound(rng.normal(-0.005, 0.1, 64)) > -0.15


def enumerated(model):
    return model, hardplus.log_z(model).value


KNOWN = {
    "random": lambda: enumerated(random_model(80, 12)),
    "large weights": lambda: enumerated(random_model(40, 10, 30)),
    "compiled": lambda: enumerated(hardplus.compile("multiplier:3", method="construct").model),
    "parity": lambda: symmetric(np.where(np.arange(61) % 2, 0, -np.inf)),
    "two peaks": lambda: two_peaks(50, 8),
}


@pytest.mark.parametrize("name", KNOWN)
def test_estimates_are_trusted_and_close(name):
    model, truth = KNOWN[name]()
    estimate = estimated(model, seconds=3)
    assert not estimate.warnings
    assert estimate.interval[1] - estimate.interval[0] < 0.5
    assert holds(estimate, truth)


@pytest.mark.parametrize(("name", "truth"), [("mnistvh.mat", 215.138405525), ("mnist_h20.npz", 189.564898740205)])
def test_trained_models_that_mislead_plain_annealing(corpus, name, truth):
    estimate = estimated(hardplus.load(corpus / "rbm" / name))
    assert not estimate.warnings
    assert estimate.interval[1] - estimate.interval[0] < 0.5
    assert holds(estimate, truth)


def test_a_peak_that_the_chains_miss_is_not_passed_over():
    model, truth = two_peaks(300, 20)
    estimate = estimated(model, seconds=0.1)
    assert estimate.value == pytest.approx(truth - np.log(2), abs=0.2)
    assert "cannot be trusted" in estimate.warnings[0]
    assert holds(estimate, truth)


def test_data_shows_a_peak_that_a_blind_search_misses():
    rng = np.random.default_rng(0)
    pattern = rng.integers(0, 2, 120).astype(np.uint8)
    # One unit rewards the pattern. The others are never on, and only lead a search astray.
    weights = np.c_[(2.0 * pattern - 1) * 200, rng.normal(0, 1000, (120, 40))]
    model = hardplus.RBM(weights, np.zeros(120), np.r_[100 - 200.0 * pattern.sum(), np.full(40, -2e5)])
    assert mean_field(model, None, rng).bounds.max() < 90
    assert mean_field(model, pattern[None], rng).bounds.max() == pytest.approx(100)
    assert hardplus.score(model, pattern, method="ais", seed=0, time_limit=1).log_z.value == pytest.approx(100, abs=0.3)


@pytest.mark.parametrize(("visible", "hidden"), [(0, 0), (0, 3), (4, 0), (1, 1)])
def test_models_with_little_in_them(visible, hidden):
    model = random_model(visible, hidden)
    estimate = estimated(model, seconds=0.3)
    assert not estimate.warnings
    assert estimate.value == pytest.approx(float(oracle.log_z(model)), abs=0.05)


def test_masks_are_harmless_and_hopeless_rounding_is_refused():
    model = random_model(6, 4)
    masked = hardplus.RBM(model.weights, np.r_[-1e30, 1e6, model.visible_bias[2:]], model.hidden_bias)
    assert holds(estimated(masked, seconds=0.5), float(oracle.log_z(masked)))
    with pytest.raises(hardplus.LimitError, match="rounding"):
        estimated(random_model(6, 4, 1e15))


def test_threads_give_the_same_bits():
    model = random_model(50, 30, 0.4)
    alone = estimated(model, seconds=0.3, seed=4)
    shared = estimated(model, threads=3, seconds=0.3, seed=4)
    assert (alone, alone.diagnostics) == (shared, shared.diagnostics)
    assert alone != estimated(model, seconds=0.3, seed=5)


def test_workers_give_the_same_bits(cluster):  # noqa: F811
    path = paths(random_model(50, 30, 0.4))["block"]
    with open_executor(scheduler=cluster.address) as workers, cluster.client() as client:
        # Enough work that it is handed over.
        steps = int(1.1 * workers.batch_seconds / 64 / path.cost)
        with pytest.importorskip("distributed").get_task_stream(client) as stream:
            away = forward(path, KNOTS, steps, 64, np.random.default_rng(0), workers, lambda _: None)
        assert len(stream.data) > 2
    home = forward(path, KNOTS, steps, 64, np.random.default_rng(0), ONE, lambda _: None)
    assert np.array_equal(away.log_weights, home.log_weights)


def test_the_commands_label_an_estimate(cli):
    model = random_model(12, 6)
    hardplus.save(model, "model.safetensors")
    options = "--method", "ais", "--time-limit", 0.5, "--given", "x1=1", "--seed", 0, "--json"
    truth = hardplus.log_z(model, given="x1=1").value
    result = cli("logz", "model.safetensors", *options).json
    assert (result["method"], result["exact"], result["level"], result["warnings"]) == ("ais", False, 0.95, [])
    assert result["interval"][0] <= truth <= result["interval"][1]
    np.save("rows.npy", np.ones((3, 12)))
    result = cli("score", "model.safetensors", "rows.npy", *options).json
    assert result["exact"] is False
    assert result["mean_log_likelihood"] == pytest.approx(model.log_weight(np.ones(12)) - truth, abs=0.1)
