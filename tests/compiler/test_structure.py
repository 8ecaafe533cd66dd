"""The compiler finds the structure of large targets, and can keep their weights small."""

import json
import math
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import (
    activations,
    check_certificate,
    claims,
    construct,
    constructions,
    formula_problem,
    mixed_problem,
    problems,
    random_cubes,
    seeds,
)

import hardplus
from hardplus import Target
from hardplus._core.claim import Claim
from hardplus._core.errors import UnsatisfiableError
from hardplus._prover.witness import find_witness
from hardplus._support.arguments import as_claim


def linear(coefficients, relation, bound):
    left = " + ".join(f"({coefficient}) * x{place}" for place, coefficient in enumerate(coefficients))
    return Target.from_expression(f"{left} {relation} {bound}")


def assert_separates(result, states, allowed):
    """On these states, g is 0 where allowed, and otherwise too low for even 2^n such states to matter."""
    values = result.model.log_weight(states)
    assert 0 < np.sum(allowed) < len(values)
    assert np.abs(values[allowed]).max() <= 1e-3
    assert values[~allowed].max() < -result.model.visible * math.log(2)
    assert not result.conditional


@given(problems, claims, activations, st.sampled_from([{}, {"max_weight": 45.0}, {"shares_units": False}]))
def test_every_plan_is_proved_and_right(problem, claim, activation, limits):
    models = list(constructions(problem.target, claim, activation, **limits))
    assert models or limits
    for model in models:
        result = check_certificate(model, problem.target, as_claim(claim.get("eps"), claim.get("margin")))
        oracle.assert_proof_holds(result, model, problem.function, **claim)


@given(st.integers(1, 6), seeds)
def test_an_allowed_state_is_found_just_when_there_is_one(visible, seed):
    problem = mixed_problem(visible, seed)
    if problem.is_satisfiable:
        assert problem.function(tuple(find_witness(problem.target._graph).tolist())) is not None
    else:
        with pytest.raises(UnsatisfiableError):
            find_witness(problem.target._graph)


@pytest.mark.parametrize(("activation", "most"), [("softplus", 400), ("hardplus", 400), ("threshold", 1)])
def test_a_weighted_inequality_needs_no_slack_variables(activation, most):
    rng = np.random.default_rng(0)
    weights, states = rng.integers(1, 40, 40) * rng.choice([-1, 1], 40), rng.integers(2, size=(5000, 40))
    bound = int(weights.sum() // 2)
    result = construct(linear(weights, "<=", bound), activation=activation)
    assert result.model.visible == 40
    assert result.model.hidden <= most
    assert_separates(result, states, states @ weights <= bound)


def test_a_tree_may_stop_where_an_inequality_holds_with_nothing_to_spare():
    target = linear([1, 2, 3, 5], ">=", 5)
    for model in constructions(target, {"eps": 1e-3}, "hardplus"):
        assert check_certificate(model, target, Claim("eps", 1e-3)).verdict == "proved"


def test_a_short_inequality_with_huge_coefficients():
    weights, states = np.random.default_rng(0).integers(1, 10**15, 10), np.array(oracle.states(10))
    model = construct(linear(weights, ">=", weights.sum() // 2)).model
    np.testing.assert_allclose(np.exp(model.log_weight(states)), states @ weights >= weights.sum() // 2, atol=2e-3)


@pytest.mark.parametrize("relation", ["<=", "==", ">="])
def test_a_long_cardinality_constraint_counts_right(relation):
    model = construct(linear([1] * 600, relation, 290)).model
    assert model.hidden <= 899
    levels = {"<=": range(291), "==": [290], ">=": range(290, 601)}[relation]
    masses = model.log_weight(np.tri(601, 600, -1)) + [math.log(math.comb(600, level)) for level in range(601)]
    expected = math.log(sum(math.comb(600, level) for level in levels))
    assert np.logaddexp.reduce(masses) == pytest.approx(expected, abs=2e-3)


def test_overlapping_constraints_share_their_stars():
    rng = np.random.default_rng(0)
    scopes = [rng.permutation(30)[:12] for _ in range(25)]
    text = " and ".join("3 <= " + " + ".join(f"x{variable}" for variable in scope) for scope in scopes)
    result = construct(Target.from_expression(text))
    # Each constraint has five arcs, so four hinges of its own.
    assert result.model.hidden <= 29 + 25 * 4
    states = rng.integers(2, size=(2000, 30))
    allowed = np.all([states[:, scope].sum(axis=1) >= 3 for scope in scopes], axis=0)
    assert_separates(result, states[:, [int(name[1:]) for name in result.model.names]], allowed)


def test_an_assignment_problem_is_shown_to_have_a_solution():
    rows = [[f"x{i}_{j}" for j in range(16)] for i in range(16)]
    constraints = [" + ".join(row) + " == 1" for row in rows] + [
        " + ".join(c) + " <= 1" for c in zip(*rows, strict=True)
    ]
    assert not construct(Target.from_expression(" and ".join(constraints))).conditional


def test_a_system_of_xors_is_solved_or_shown_to_have_no_solution():
    xors = random_cubes(np.random.default_rng(0), 200, 150, 5)
    assert not construct(formula_problem(200, [[1, 2]], xors).target).conditional
    ring = [[1 + i, 1 + (i + 1) % 101] for i in range(101)]
    with pytest.raises(hardplus.InputError, match="unsatisfiable"):
        construct(formula_problem(101, [], ring).target)


def test_wide_rows_take_one_unit_each():
    rng = np.random.default_rng(0)
    rows = rng.integers(2, size=(300, 70))
    model = construct(Target.from_rows(rows)).model
    assert model.hidden == 300
    np.testing.assert_allclose(model.log_weight(rows), -math.log(300), rtol=0, atol=1e-3)
    assert model.log_weight(rows ^ np.eye(70, dtype=int)[rng.integers(70, size=300)]).max() < -70 * math.log(2)


def test_rows_that_differ_in_one_bit_share_a_unit():
    rng = np.random.default_rng(0)
    halves = np.unique(rng.integers(2, size=(40, 13)), axis=0)
    rows = np.vstack([np.insert(halves, 4, 0, axis=1), np.insert(halves, 4, 1, axis=1)[np.arange(60) % len(halves)]])
    assert construct(Target.from_rows(rows)).model.hidden <= len(halves)


def test_a_relation_with_many_outputs_takes_a_unit_for_each_input(tmp_path):
    inputs, outputs = np.array(oracle.states(5)), np.random.default_rng(0).integers(2, size=(32, 30))
    lines = [
        "".join(map(str, left)) + " " + "".join(map(str, right)) for left, right in zip(inputs, outputs, strict=True)
    ]
    (tmp_path / "rom.pla").write_text("\n".join([".i 5", ".o 30", *lines, ".e"]))
    result, rows = construct(tmp_path / "rom.pla"), np.hstack([inputs, outputs])
    assert result.model.hidden <= 32
    assert_separates(result, np.vstack([rows, rows ^ np.eye(35, dtype=int)[3:]]), np.arange(64) < 32)


@pytest.mark.parametrize("sign", [1, -1])
def test_symmetry_is_recognised_in_the_clauses_of_a_wide_formula(sign):
    result = construct(Target.from_clauses([[sign * v for v in trio] for trio in combinations(range(1, 26), 3)], 25))
    assert result.model.hidden <= 37
    states = np.random.default_rng(0).permuted(np.tri(26, 25, -1), axis=1)
    assert_separates(result, states, (states if sign < 0 else 1 - states).sum(axis=1) <= 2)


def test_symmetry_is_recognised_up_to_negations_and_beside_other_variables():
    states = np.array(oracle.states(12))
    count = (states[:, :10] ^ np.arange(10) % 2).sum(axis=1)
    values = np.random.default_rng(0).normal(size=11)[count]
    model = construct(Target.from_table(values)).model
    assert model.hidden <= 14
    np.testing.assert_allclose(model.log_weight(states), values, rtol=0, atol=1e-3)


def test_full_adders_are_recognised_in_clauses():
    clauses = []
    for start in range(0, 120, 4):
        carry, a, b, total, out = range(start + 1, start + 6)
        odd = [bits for bits in product((1, -1), repeat=4) if math.prod(bits) < 0]
        clauses += [np.multiply(bits, (a, b, carry, total)).tolist() for bits in odd]
        clauses += [[s * x, s * y, -s * out] for x, y in combinations((a, b, carry), 2) for s in (1, -1)]
    model = construct(Target.from_clauses(clauses, 121)).model
    assert model.hidden <= 4 * 30
    assert hardplus.log_z(model).value == pytest.approx(61 * math.log(2), abs=2e-3)


@pytest.mark.search
def test_a_factor_that_recurs_is_fitted_once_and_used_everywhere(tmp_path):
    table = np.exp(np.random.default_rng(0).normal(size=32))
    scopes = "".join("5 " + " ".join(map(str, range(start, start + 5))) + "\n" for start in range(0, 160, 4))
    (tmp_path / "chain.uai").write_text(
        f"MARKOV\n161\n{'2 ' * 161}\n40\n{scopes}" + f"32 {' '.join(map(str, table))}\n" * 40
    )
    model = hardplus.compile(tmp_path / "chain.uai").model
    assert model.hidden <= 40 * 5 < construct(tmp_path / "chain.uai").model.hidden
    states = np.random.default_rng(1).integers(2, size=(100, 161))
    expected = sum(np.log(table[states[:, start : start + 5] @ [16, 8, 4, 2, 1]]) for start in range(0, 160, 4))
    np.testing.assert_allclose(model.log_weight(states), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "factor"), [("exactly:32:64", 40), ("multiplier:4", 1e4), ("adder:20", 1e9), ("parity:30", 10)]
)
def test_units_buy_smaller_weights(name, factor):
    assert construct(name, optimize="weights").model.max_weight * factor <= construct(name).model.max_weight


@pytest.mark.parametrize("activation", ["softplus", "hardplus"])
@pytest.mark.parametrize(("name", "limit"), [("exactly:3:6", 2), ("exactly:3:6", 70), ("adder:2", 30), ("ip:3", 40)])
def test_a_limit_on_weights_is_kept(name, limit, activation):
    result = construct(name, max_weight=limit, activation=activation)
    assert result.model.max_weight <= limit
    oracle.assert_proof_holds(result, result.model, oracle.named(name), eps=1e-3)


def test_an_adder_built_carry_by_carry_adds():
    result, rng = construct("adder:18", optimize="weights"), np.random.default_rng(0)
    a, b, carry = rng.integers(0, [2**18, 2**18, 2], (500, 3)).T
    fields = ((a, 18), (b, 18), (carry, 1), ((a + b + carry + np.repeat([0, 1, 2**9, -2, 2**17], 100)) % 2**19, 19))
    states = np.array([value >> bit & 1 for value, bits in fields for bit in range(bits)]).T
    assert_separates(result, states, np.arange(500) < 100)


@pytest.mark.parametrize(
    "digits",
    [
        # The first digit can reach the next place.
        [[1, [[[1], 1], [[2], 1]]], [2, [[[3], -1]]]],
        # The place values do not divide each other.
        [[2, [[[3], -1]]], [1, [[[1], 1], [[2], 1]]]],
        # They do not add up to the equation.
        [[1, [[[1], 1], [[2], 1]]], [4, [[[3], -1]]]],
    ],
)
def test_digits_that_forbid_more_than_their_equation_prove_nothing(digits):
    # It is -30 ((x + y)^2 + z), which allows only 000, where the equation allows 111 too.
    model = hardplus.RBM([[60], [-60], [0]], [-90, -30, -30], [0], activation="hardplus")
    hints = json.dumps({"terms": [{"penalty": 30}] * 2, "digits": [[0, digits]], "witness": "000"})
    result = check_certificate(replace(model, certificate=hints), linear([1, 1, -2], "==", 0), Claim("eps", 1e-3))
    assert result.verdict == "unknown"
    assert "digit" in result.reason
