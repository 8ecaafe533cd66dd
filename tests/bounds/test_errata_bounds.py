"""The counterexample to each of the paper's bounds as printed, and brute force on the lemmas that replace them."""

import math
from itertools import permutations, product

import numpy as np
import oracle
import pytest

import hardplus
from hardplus._bounds.correlation import per_range
from hardplus._bounds.differences import _softplus_interaction


def signs(size):
    """(-1) to the inner product."""
    vectors = np.array(oracle.states(size))
    return (-1.0) ** (vectors @ vectors.T)


def best_staircase(matrix):
    """The largest |<matrix, G>| of any monotone unit G with outputs from -1 to 1 and an input u(x) + v(y)."""
    best = 0.0
    for order in permutations(range(len(matrix))):
        # Each column is -1 down to some row, and 1 from there on.
        heads = np.vstack([np.zeros(len(matrix.T)), np.cumsum(matrix[list(order)], axis=0)])
        sums = heads[-1] - 2 * heads
        best = max(best, sums.max(axis=0).sum(), -sums.min(axis=0).sum())
    return best


def threshold_functions(size):
    """Weights up to 2 give all of them on three bits."""
    states = np.array(oracle.states(size))
    return {
        tuple(states @ weights + bias > 0)
        for weights in product(range(-2, 3), repeat=size)
        for bias in np.arange(-6.5, 7)
    }


@pytest.mark.parametrize(
    ("size", "weights", "biases"),
    [(1, [[0.5], [0.5]], [-0.75]), (2, np.array([[2, -1], [-1, 2], [2, -1], [-1, 2]]) / 4, [-0.625, -0.625])],
)
def test_fact_16_is_false_for_one_pair_and_for_two(size, weights, biases):
    heights = np.ones(len(biases))
    model = hardplus.RBM(weights, np.zeros(2 * size), biases, -0.5, activation="threshold", output_weights=heights)
    margin, largest = 0.5, 1
    assert oracle.least_margin(model, oracle.named(f"ip:{size}")) >= margin
    assert model.hidden < 6 * margin * 2 ** (size / 3) / largest
    found = hardplus.bound(f"ip:{size}", margin=margin, activation="threshold", max_weight=1, max_output=1)
    assert max(bound.units for bound in found.bounds if "most Boolean" not in bound.assumptions) <= model.hidden


@pytest.mark.parametrize(("size", "correlation"), [(1, 1.0), (2, 0.75)])
def test_lemma_19_needs_a_constant_above_one(size, correlation):
    assert best_staircase(signs(size)) / 4**size == correlation
    assert 2 ** (-size / 4) < correlation <= 6 * 2 ** (-size / 4)


def test_theorem_17_is_false_for_one_pair():
    outputs = {state: 1 if sum(state) > 1.5 else -1 for state in oracle.states(2)}
    gap = outputs[1, 1] - max(outputs[0, 0], outputs[0, 1], outputs[1, 0])
    assert gap / (2 * max(map(abs, outputs.values()))) * 2 ** (1 / 4) > 1
    assert hardplus.bound("ip:1", margin=gap / 2, max_output=1).lower_bound <= 1


def test_theorem_10_forgets_half_the_inputs_and_the_bias():
    pairs, largest = 1, 1.0
    model = hardplus.RBM([[largest], [largest]], [0, 0], [largest])
    output = oracle.log_weight(model, (1, 1))
    assert output > pairs * largest + math.log(2)
    assert float(output) == pytest.approx(np.logaddexp(0, (2 * pairs + 1) * largest))


def test_remark_20_neither_monotony_nor_the_range_can_go():
    """With x and y read as one number, one bounded activation gives inner product, and so do two monotone ones."""
    size = 8
    lookup = -signs(size).reshape(-1)
    rising, falling = lookup + 2 * np.arange(len(lookup)), -2.0 * np.arange(len(lookup))
    assert np.all(np.diff(rising) >= 0)
    assert np.array_equal(rising + falling, lookup)
    assert hardplus.bound(f"ip:{size}", margin=1, max_output=1, activation="threshold").lower_bound > 2
    assert hardplus.bound(f"ip:{size}", margin=1, max_output=rising.max(), activation="threshold").lower_bound <= 2


def test_theorem_8s_count_needs_two_bits_and_a_term_for_visible_biases():
    counts = [len(threshold_functions(size)) for size in (1, 2, 3)]
    assert counts == [4, 14, 104]
    assert [count <= 2 ** (size**2) for size, count in enumerate(counts, start=1)] == [False, True, True]
    # With no hidden unit, s (n^2 + n) + 1 would allow two functions.
    assert 2 < counts[1] <= 2 ** (2**2 + 1)


def test_plain_centring_would_make_and_need_a_unit():
    table = np.array([[-1.0, -1.0], [-1.0, 1.0]])
    centred = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    assert np.sum(centred * table) > 0
    assert oracle.least_margin(hardplus.RBM(np.zeros((2, 0)), [2, 2], [], -3), oracle.named("ip:1")) == 1
    assert hardplus.bound("ip:1", margin=1, max_weight=0.1).lower_bound == 0


def test_the_rank_bound_does_not_hold_for_hardplus():
    weights = np.array([1.0, 2, 4, -1, -2, -4])
    model = hardplus.RBM(weights[:, None], np.zeros(6), [0], activation="hardplus")
    assert np.linalg.matrix_rank(np.exp(model.log_weight(oracle.states(6))).reshape(8, 8)) > 2**model.hidden
    assert hardplus.bound(model, eps=1e-6, activation="hardplus").lower_bound == 1
    assert hardplus.bound(model, eps=1e-6).lower_bound == 3


@pytest.mark.parametrize("side", [1, 2])
def test_no_staircase_correlates_more_than_the_lemma_says(side):
    rng = np.random.default_rng(0)
    for _ in range(50):
        pattern = rng.normal(size=(2**side, 8))
        pattern -= pattern.mean(axis=0)
        pattern -= pattern.mean(axis=1, keepdims=True)
        assert best_staircase(pattern) <= 2 * per_range(side) * math.sqrt(pattern.size) * np.linalg.norm(pattern, 2)


@pytest.mark.parametrize("side", range(1, 9))
def test_the_staircase_constant_is_the_mean_singular_value_of_the_triangle(side):
    size = 2**side
    mean = np.linalg.svd(2 * np.tri(size) - 1, compute_uv=False).mean()
    assert 0.97 * 2 * per_range(side) < mean <= 2 * per_range(side)


@pytest.mark.parametrize("act", [lambda y: np.maximum(y, 0), lambda y: np.logaddexp(0, y)])
def test_no_unit_correlates_more_than_the_spectral_lemma_says(act):
    """Over all patterns of spectral norm 1, the correlation is at most the centred unit's nuclear norm."""
    rng, vectors, ratios = np.random.default_rng(0), np.array(oracle.states(3)), []
    for _ in range(300):
        left, right = rng.normal(size=(2, 3)) * 10.0 ** rng.integers(-1, 3, (2, 3))
        unit = act(np.add.outer(vectors @ left, vectors @ right) - (left.sum() + right.sum()) * rng.uniform(0.4, 0.6))
        unit -= unit.mean(axis=0)
        unit -= unit.mean(axis=1, keepdims=True)
        ratios.append(np.linalg.norm(unit, "nuc") / (8 * min(np.abs(left).sum(), np.abs(right).sum()) / 4))
    assert 0.8 < max(ratios) <= 1 + 1e-9


@pytest.mark.parametrize("weight", [1e-3, 0.5, 1.0, 3.0, 800.0])
def test_the_most_that_a_softplus_unit_couples_two_bits(weight):
    def coupling(bias):
        model = hardplus.RBM([[weight], [weight]], [0, 0], [bias])
        return float(sum((-1) ** sum(state) * oracle.log_weight(model, state) for state in oracle.states(2)))

    assert max(map(coupling, np.linspace(-3, 1, 9) * weight)) == pytest.approx(_softplus_interaction(weight), rel=1e-13)
