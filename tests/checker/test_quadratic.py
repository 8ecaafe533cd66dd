"""The rules that treat a hardplus model as a quadratic function give what brute force does, or are refused."""

from collections import Counter
from itertools import combinations

import numpy as np
import oracle
import pytest
from problems import random_cubes
from scipy import sparse

from hardplus import RBM
from hardplus._checker.auxiliary import Band
from hardplus._checker.bounds import InvalidStepError
from hardplus._checker.enumeration import AllStates
from hardplus._checker.ground_states import GroundStateProof, check_ground_state
from hardplus._checker.quadratic import PINNED, Folding, HighStates, folded
from hardplus._checker.repairs import Repairs
from hardplus._checker.verdict import Statement
from hardplus._core.claim import Claim
from hardplus._core.cubes import Cubes
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Clauses, Equation, Inequality


def hardplus_model(weights, visible_bias, hidden_bias):
    return RBM(weights, visible_bias, hidden_bias, 3.0, activation="hardplus")


def test_a_fold_that_is_accepted_is_the_maximum_over_its_bit():
    accepted = Counter()
    for seed in range(600):
        rng = np.random.default_rng(seed)
        weights, biases = rng.integers(-3, 7, (2, 2)), rng.integers(-6, 4, 4)
        bit, parent = int(rng.integers(4)), int(rng.integers(PINNED, 4))
        kept = [each for each in range(4) if each != bit]
        try:
            model, _ = folded(hardplus_model(weights, biases[:2], biases[2:]), 0, Folding([(bit, parent)], kept))
        except InvalidStepError:
            continue
        every = np.array(oracle.states(4))
        heights = 3 + every @ biases + (every[:, :2] @ weights * every[:, 2:]).sum(axis=1)
        assert np.array_equal(oracle.log_weights(model), heights.reshape(2, 2, 2, 2).max(axis=bit).reshape(-1))
        accepted[parent == PINNED] += 1
    assert min(accepted[True], accepted[False]) > 10


@pytest.mark.parametrize(("bias", "gap"), [(-1, 1), (-3, 2), (0, None), (-5, None)])
def test_a_readout_that_may_waver_limits_the_gap(bias, gap):
    """The hidden bit stands for the variable, which must be 1. Its own field makes a gap of 10 or more."""
    model, target = hardplus_model([[5]], [bias], [10]), FactorGraph(1, (Clauses(Cubes.of([[-1]])),))
    proof = GroundStateProof(1.0, AllStates(), AllStates(), np.ones(1, dtype=np.uint8), Folding([], [1]))
    verdict = check_ground_state(Statement(model, target, Claim("ground state", 1e-3)), proof)
    assert (verdict.verdict, verdict.gap) == ("proved" if gap else "unknown", gap)


@pytest.mark.parametrize(
    ("weight", "folding", "cause"),
    [
        (1.0, Folding([], [2, 1, 0]), "another coupling"),
        (1.0, Folding([], [0, 1]), "other spins"),
        (1.0, Folding([], [0, 1, 1]), "other spins"),
        (1.0, Folding([(1, 2)], [0, 2]), "no coupling"),
        (2.0**-60, Folding([], [0, 1, 2]), "add up exactly"),
    ],
)
def test_a_folding_that_does_not_fit_is_refused(weight, folding, cause):
    with pytest.raises(InvalidStepError, match=cause):
        folded(hardplus_model([[1.0, weight]], [0], [0, 0]), 1, folding)


@pytest.mark.parametrize("rule", ["search", "repairs"])
def test_a_gap_is_never_more_than_brute_force_finds(rule):
    proved = 0
    for seed in range(80):
        rng, states = np.random.default_rng(seed), oracle.states(4)
        ends = np.array([np.isin(range(4), pair) for pair in combinations(range(4), 2)]).T
        # Each unit is a coupling: x y, or else x (1 - y).
        sizes, is_product = rng.integers(1, 4, 6), rng.random(6) < 0.5
        weights = ends * sizes * np.where(is_product | (ends.cumsum(axis=0) == 1), 1, -1)
        model = hardplus_model(weights, rng.integers(-6, 4, 4), -sizes * is_product)
        cubes, heights = random_cubes(rng, 4, 2), oracle.log_weights(model)
        is_forbidden = [any(all(oracle.holds(each, state) for each in cube) for cube in cubes) for state in states]
        ceiling = Repairs() if rule == "repairs" else HighStates(heights.max() - rng.integers(0, 9))
        top = np.array(states[heights.argmax()], dtype=np.uint8)
        statement = Statement(model, FactorGraph(4, (Clauses(Cubes.of(cubes)),)), Claim("ground state", 1e3))
        verdict = check_ground_state(statement, GroundStateProof(1.0, AllStates(), ceiling, top))
        if verdict.verdict == "proved":
            assert 0 < verdict.gap <= heights.max() - heights[is_forbidden].max()
            proved += 1
    assert proved > 5


@pytest.mark.parametrize("kind", [Equation, Inequality, Band])
def test_each_violation_of_a_sum_has_a_flip_that_gains_what_repairs_say(kind):
    states, proved = np.array(oracle.states(4)), 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        steps, penalty = rng.choice([-1, -1, 0, 1, 1, 1, 2], 4), int(rng.integers(0, 20))
        start, upper = -int(steps @ rng.integers(2, size=4)), np.triu(rng.integers(-2, 3, (4, 4)), 1)
        weight = penalty * (1 + (kind is Equation))
        couplings = upper + upper.T - weight * (np.outer(steps, steps) - np.diag(steps**2))
        linear = rng.integers(-2, 3, 4) - weight * steps * (steps + 2 * start - (kind is not Equation)) / 2
        heights, levels = states @ linear + (states @ couplings * states).sum(axis=1) / 2, start + states @ steps
        highest = {Equation: 0, Band: 1, Inequality: np.inf}[kind]
        best_flips = heights[np.arange(16)[:, None] ^ [1, 2, 4, 8]].max(axis=1) - heights
        term = kind(Cubes.of([[1], [2], [3], [4], []]), np.append(steps, start))
        gains = Repairs(penalty + seed % 3).gains(linear, sparse.csr_array(couplings.astype(float)), [term])
        least = float(min(gains, default=np.inf))
        assert least <= best_flips[(levels < 0) | (levels > highest)].min(initial=np.inf)
        proved += 0 < least < np.inf
    assert proved > 10
