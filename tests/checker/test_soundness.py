"""Damaged weights, certificates and targets: every verdict is held against brute force."""

import json
from dataclasses import replace

import numpy as np
import oracle
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from problems import (
    Problem,
    activations,
    any_construction,
    check_certificate,
    claims,
    kinds,
    problems,
    random_model,
    random_problem,
    seeds,
)
from scipy import sparse

import hardplus
from hardplus._support.arguments import as_claim

many = settings(max_examples=max(150, settings().max_examples))


def assert_verdicts_are_true(model, problem, claim):
    verdict = hardplus.verify(model, problem.target, **claim)
    if verdict.verdict == "proved":
        assert not verdict.conditional
        oracle.assert_proof_holds(verdict, model, problem.function, **claim)
    elif verdict.verdict == "unknown":
        # Only a tie may stay open: the target's own numbers are enclosed to an ulp or so.
        assert abs(oracle.error(model, problem.function) - claim["eps"]) < 1e-12
    elif verdict.counterexample is None:
        assert oracle.error(model, problem.function) > claim["eps"]
        states = oracle.states(model.visible)
        assert not any(oracle.breaks_claim(model, problem.function, state, **claim) for state in states)
    else:
        assert oracle.breaks_claim(model, problem.function, verdict.counterexample, **claim)

    # Visiting every state would hide a certificate's bound that is wrong but too weak to prove anything.
    certified = check_certificate(model, problem.target, as_claim(claim.get("eps"), claim.get("margin")))
    if certified.error_bound is not None and (problem.is_satisfiable or not certified.conditional):
        assert oracle.error(model, problem.function) <= certified.error_bound
    if certified.margin is not None:
        assert oracle.least_margin(model, problem.function) >= certified.margin
    if certified.verdict == "refuted":
        assert verdict.verdict == "refuted"


@many
@given(problems, claims, activations, seeds, st.integers(-13, 2))
def test_damaged_weights(problem, claim, activation, seed, exponent):
    model, rng = any_construction(problem.target, claim, activation, seed), np.random.default_rng(seed)
    field = rng.choice(["weights", "visible_bias", "hidden_bias", "offset", "output_weights"])
    assume(getattr(model, field) is not None and np.size(getattr(model, field)))
    values = np.array(getattr(model, field))
    change = rng.choice([-1, 1]) * 10.0**exponent
    match rng.integers(4):
        case 0:
            values += change
        case 1:
            values *= 1 + change
        case 2:
            values.flat[rng.integers(values.size)] = 0
        case _:
            values.flat[rng.integers(values.size)] += change
    assert_verdicts_are_true(replace(model, **{field: values}), problem, claim)


@many
@given(problems, claims, activations, seeds)
def test_units_dropped_repeated_or_reordered(problem, claim, activation, seed):
    model, rng = any_construction(problem.target, claim, activation, seed), np.random.default_rng(seed)
    assume(model.hidden)
    units = np.arange(model.hidden)
    chosen = [units[:-1], np.append(units, rng.choice(units)), rng.permutation(units)][rng.integers(3)]
    outputs = None if model.output_weights is None else model.output_weights[chosen]
    weights = sparse.csc_array(model.weights[:, chosen])
    damaged = replace(model, weights=weights, hidden_bias=model.hidden_bias[chosen], output_weights=outputs)
    assert_verdicts_are_true(damaged, problem, claim)


junk = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 9) | st.floats() | st.text("01", max_size=6),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
HINT_KEYS = ["penalty", "series", "units", "parabola", "polynomial", "tree", "floor", "background", "factors", "scope"]


def damage(node, data):
    """Change one thing, anywhere in a JSON value."""
    if isinstance(node, dict) and (not node or data.draw(st.integers(0, 7)) == 0):
        key = data.draw(st.sampled_from([*HINT_KEYS, "terms", "groups", "digits", "whole"]))
        return node | {key: data.draw(junk | st.lists(st.integers(0, 4), max_size=3))}
    if isinstance(node, dict):
        key = data.draw(st.sampled_from(sorted(node)))
        return node | {key: damage(node[key], data)}
    if isinstance(node, list) and node:
        place, times = data.draw(st.integers(0, len(node) - 1)), data.draw(st.sampled_from([1, 1, 1, 1, 0, 2]))
        return node[:place] + ([damage(node[place], data)] if times == 1 else [node[place]] * times) + node[place + 1 :]
    near = st.sampled_from([node + 1, node - 1, -node, 0]) if isinstance(node, int | float) else junk
    return data.draw(near | near | junk)


@many
@given(problems, claims, activations, seeds, st.data())
def test_damaged_certificates(problem, claim, activation, seed, data):
    model = any_construction(problem.target, claim, activation, seed)
    damaged = replace(model, certificate=json.dumps(damage(json.loads(model.certificate), data)))
    assert hardplus.verify(damaged, problem.target, **claim).verdict == "proved"
    assert_verdicts_are_true(damaged, problem, claim)
    assert_verdicts_are_true(replace(damaged, offset=model.offset + 2), problem, claim)


@many
@given(kinds, st.integers(1, 6), seeds, claims, activations)
def test_damaged_targets(kind, visible, seed, claim, activation):
    problem = random_problem(kind, visible, seed)
    assume(problem.is_satisfiable)
    model = any_construction(problem.target, claim, activation, seed)
    assert_verdicts_are_true(model, random_problem(kind, visible, seed, np.random.default_rng(seed + 1)), claim)


@many
@given(problems, claims, claims, activations, seeds)
def test_a_claim_other_than_the_compiled_one(problem, compiled_for, claim, activation, seed):
    model = any_construction(problem.target, compiled_for, activation, seed)
    assert_verdicts_are_true(model, problem, claim)


@many
@given(st.integers(0, 5), st.integers(0, 4), seeds, st.integers(-3, 17), activations, st.sampled_from([0.999, 1.001]))
def test_foreign_models_just_inside_and_outside_their_claim(visible, hidden, seed, exponent, activation, factor):
    model = random_model(np.random.default_rng(seed), visible, hidden, 10.0**exponent, activation)
    values = oracle.log_weights(model)
    values[-1] += 1e-9 * 10.0**exponent + 1e-9
    problem = Problem(hardplus.Target.from_table(values), oracle.table(values))
    claim = {"eps": float(oracle.error(model, problem.function)) * factor}
    assert_verdicts_are_true(model, problem, claim)
    assert_verdicts_are_true(replace(model, certificate='{"whole": true}'), problem, claim)
