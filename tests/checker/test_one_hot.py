"""The rule for "at most one": its bounds hold whatever the weights, and are tight for a true code."""

from fractions import Fraction
from itertools import combinations, product

import numpy as np
import oracle
import pytest
from enclosures import assert_bounds_hold, bounds_if_valid

from hardplus import RBM
from hardplus._checker.decomposition import Decomposition, Step
from hardplus._checker.one_hot import OneHot
from hardplus._checker.verdict import Statement, check
from hardplus._core.arrays import numbered_states
from hardplus._core.claim import Claim
from hardplus._core.cubes import Cubes, as_signs
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, Ridge


def coded(literals, penalty, activation, noise=lambda *shape: np.zeros(shape)):
    """The construction of one unit for each bit of a code, and its proof."""
    size, signs = len(literals), np.sign(literals)
    codes = numbered_states(0, size, (size - 1).bit_length()).astype(float)
    weights, biases = 2 * penalty * (2 * codes - 1) + noise(*codes.shape), penalty * (1 - 2 * codes.sum(axis=1))
    hidden_bias, offset = weights[signs < 0].sum(axis=0) + noise(codes.shape[1]), biases[signs < 0].sum() - penalty
    model = RBM(weights * signs[:, None], biases * signs, hidden_bias, offset, activation=activation)
    return model, OneHot(literals, -penalty, biases)


def proof_of(rule, model, *terms):
    factors = {place: np.arange(term.factors) for place, term in enumerate(terms)}
    return Decomposition([Step(rule, factors, range(model.hidden))], [])


def terms_on(literals):
    """Each term, and the numbers of true literals that it allows."""
    members, sum_less_one = literals.tolist(), np.append(np.ones(len(literals), dtype=int), -1)
    cubes, pairs = Cubes.of([*([each] for each in members), []]), list(combinations(members, 2))
    return [
        (Equation(cubes, sum_less_one), {1}),
        (Inequality(cubes, -sum_less_one), {0, 1}),
        (Inequality(cubes, sum_less_one), set(range(1, 9))),
        (Clauses(Cubes.of(pairs)), {0, 1}),
        (Clauses(Cubes.of([*pairs, -literals])), {1}),
    ]


@pytest.mark.parametrize("activation", ["softplus", "hardplus"])
@pytest.mark.parametrize("size", [2, 3, 5])
def test_the_bounds_hold_whatever_the_weights(size, activation):
    checked = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        literals = np.arange(1, size + 1) * rng.choice([-1, 1], size)
        model, rule = coded(literals, rng.choice([0.25, 1, 4]), activation, lambda *shape: rng.normal(size=shape) / 9)  # noqa: B023
        for term, counts in terms_on(literals):
            if bounds := bounds_if_valid(proof_of(rule, model, term), model, FactorGraph(size, (term,))):
                is_allowed = lambda x: sum(oracle.holds(each, x) for each in literals) in counts  # noqa: B023, E731
                assert_bounds_hold(bounds, model, oracle.allowed_if(is_allowed))
                checked += 1
    assert checked > 20


def test_the_bounds_hold_for_any_mix_of_counts_and_clauses():
    checked = 0
    for seed in range(300):
        rng = np.random.default_rng(seed)
        literals = np.arange(1, 4) * rng.choice([-1, 1], 3)
        # Each is some literals, and a value for each number of them that hold.
        counts = [(list(pair), [0, 0, -np.inf]) for pair in combinations(literals, 2)] * rng.integers(2)
        counts += [(literals, rng.choice([0, 0.3, -np.inf, -np.inf], 4)) for _ in range(rng.integers(1, 3))]
        if rng.random() < 0.4:
            members = literals[rng.random(3) < 0.8] * rng.choice([1, -1])
            counts[rng.integers(len(counts))] = members, rng.choice([0, 0, -np.inf], len(members) + 1)
        terms = [
            Clauses(Cubes.of([members]))
            if list(values) == [0] * len(members) + [-np.inf] and rng.integers(2)
            else Ridge(Cubes.of([each] for each in members), np.array(values, dtype=float))
            for members, values in counts
        ]

        def function(state, counts=counts):
            values = [values[sum(oracle.holds(each, state) for each in members)] for members, values in counts]
            return None if -np.inf in values else sum(Fraction(float(each)) for each in values)

        model, rule = coded(literals, 3, "softplus")
        if bounds := bounds_if_valid(proof_of(rule, model, *terms), model, FactorGraph(3, tuple(terms))):
            assert_bounds_hold(bounds, model, function)
            checked += 1
    assert 50 < checked < 250


def test_a_missing_pair_or_a_shared_code_is_refused():
    literals = np.arange(1, 4)
    model, rule = coded(literals, 12, "hardplus")
    gappy, whole = Clauses(Cubes.of([[1, 2], [1, 3], [-2, 3]])), terms_on(literals)[0][0]
    assert bounds_if_valid(proof_of(rule, model, gappy), model, FactorGraph(3, (gappy,))) is None
    shared = RBM(model.weights[[0, 1, 1]], model.visible_bias, model.hidden_bias, activation="hardplus")
    assert bounds_if_valid(proof_of(rule, shared, whole), shared, FactorGraph(3, (whole,))) is None


def test_two_cases_are_a_ridge_just_when_they_are_opposite():
    cubes = [[each for each in np.multiply(signs, [1, 2, 3]) if each] for signs in product([-1, 0, 1], repeat=3)]
    found = 0
    for pair in product(cubes, repeat=2):
        if (ridge := Cases(Cubes.of(pair), np.array([1.0, 2.0]), 3.0).as_ridge()) is not None:
            holding = ([all(oracle.holds(each, x) for each in cube) for cube in pair] for x in oracle.states(3))
            expected = [1 + [*holds, True].index(True) for holds in holding]
            assert ridge.evaluate(as_signs(np.array(oracle.states(3)))).tolist() == expected
            found += 1
    assert found == len(cubes) - 1


@pytest.mark.parametrize("size", [100, 1000])
def test_weights_of_24_prove_one_of_many(size):
    literals = np.arange(1, size + 1)
    term = Equation(Cubes.of([*literals[:, None], []]), np.append(np.ones(size, dtype=int), -1))
    model, rule = coded(literals, 12, "softplus")
    statement = Statement(model, FactorGraph(size, (term,)), Claim("eps", 1e-3, keeps_mode=True))
    assert (check(statement, proof_of(rule, model, term)).verdict, model.max_weight) == ("proved", 24)
