"""What `compile` and `verify` prove of a model for hardware is what an exact solver finds in its export."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import oracle
import pytest
from problems import construct, named_problem, random_problem
from spins import check_on_hardware, holds_on_hardware

import hardplus
from hardplus._checker.verdict import Statement
from hardplus._core.claim import Claim
from hardplus._hardware.designs import Designer, HardwareOptions, Problem
from hardplus._hardware.layout import Manner
from hardplus._prover.ground_states import ground_state_by_certificate
from hardplus._prover.witness import find_witness

pytest.importorskip("dimod")

KINDS = ["table", "symmetric", "polynomial", "clauses", "xors", "mixed"]
CHOICES = "a + b + c + d == 2; 3*a + 2*b + 4*c + d <= 6; a or not d; 5*a + 4*b + 6*c + d - 3*a*b*c"


def satisfiable_problems(kind, count):
    for seed in range(count):
        problem = random_problem(kind, 2 + seed % 3, seed)
        if problem.is_satisfiable:
            yield np.random.default_rng(seed), problem


def choices(state):
    a, b, c, d = state
    is_allowed = a + b + c + d == 2 and 3 * a + 2 * b + 4 * c + d <= 6 and (a or not d)
    return 5 * a + 4 * b + 6 * c + d - 3 * a * b * c if is_allowed else None


@pytest.mark.parametrize("kind", KINDS)
def test_every_ground_state_is_an_optimum_under_random_limits(kind):
    checked = 0
    for rng, problem in satisfiable_problems(kind, 24 if kind == "mixed" else 6):
        limits = {"bits": rng.choice([None, 6, 12]), "max_degree": rng.choice([None, 5, 16]), "eps": 5.0}
        try:
            result = construct(problem.target, ground_state=True, **limits)
        except hardplus.LimitError:
            continue
        checked += check_on_hardware(result, problem.function, **limits)
    assert checked >= 3


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("exactly:1:10", {"bits": 4}),
        ("exactly:1:7", {"bits": 3, "max_degree": 4}),
        ("multiplier:2", {"bits": 4, "max_degree": 3}),
        ("adder:2", {"bits": 3, "field_bits": 2}),
        ("majority:7", {"bits": 4, "max_degree": 6}),
        ("parity:7", {"bits": 2}),
        ("ip:3", {"max_degree": 5}),
        ("symmetric:0,3,-inf,1,2,-1", {"bits": 6}),
    ],
)
def test_named_targets_fit_tight_limits(name, limits):
    assert check_on_hardware(construct(name, **limits), named_problem(name).function, **limits)


@pytest.mark.parametrize("manner", [Manner(0.25, star=1, excess=0.4), Manner(2, 2.2, 2, mixes_signs=False, seed=1)])
def test_each_design_that_the_search_may_choose_is_proved_and_right(manner):
    target = hardplus.Target.from_expression(CHOICES)
    designer = Designer(Problem(target._graph, find_witness(target._graph)), HardwareOptions(1e-3, 8, max_degree=6))
    choices_made = {"manner": manner, "factor": 1.5, "is_stiff": manner.star == 1, "is_coarse": True}
    designs = (each._replace(**choices_made) for each in designer.starts())
    candidates = list(filter(None, map(designer.build, designs)))
    assert len(candidates) > 2
    for model in (candidate.certified() for candidate in candidates):
        verdict = ground_state_by_certificate(Statement(model, target._graph, Claim("ground state", 1e-3)))
        assert verdict.verdict == "proved"
        assert holds_on_hardware(model, choices, 4, verdict)


def damaged_hints(value, rng):
    """Change one number somewhere in nested lists and objects."""
    if not isinstance(value, list | dict):
        return int(rng.integers(-2, 6)) if isinstance(value, str | None) else value + rng.choice([-1, 1]).item()
    if value:
        key = list(value)[rng.integers(len(value))] if isinstance(value, dict) else rng.integers(len(value))
        value[key] = damaged_hints(value[key], rng)
    return value


@pytest.mark.parametrize("limits", [{"bits": 8}, {"bits": 6, "max_degree": 5}])
def test_a_damaged_model_or_certificate_is_proved_only_if_it_is_right(limits):
    target = hardplus.Target.from_expression(CHOICES)
    model, verdicts = construct(target, **limits).model, Counter()
    for seed in range(36):
        rng, damaged = np.random.default_rng(seed), model
        if seed % 3:
            name = rng.choice(["weights", "visible_bias", "hidden_bias"])
            numbers = np.array(getattr(model, name))
            numbers.flat[rng.choice(np.flatnonzero(numbers))] += rng.choice([-64, -8, -2, 2, 8, 64])
            damaged = replace(damaged, **{name: numbers})
        if seed % 3 != 1:
            damaged = replace(damaged, certificate=json.dumps(damaged_hints(json.loads(model.certificate), rng)))
        verdict = ground_state_by_certificate(Statement(damaged, target._graph, Claim("ground state", 8.0)))
        assert verdict.verdict != "proved" or holds_on_hardware(damaged, choices, 4, verdict)
        verdicts[verdict.verdict] += 1
    assert min(verdicts["proved"], verdicts["unknown"]) > 0


def test_a_model_is_refuted_for_a_target_whose_optimum_is_another():
    model = construct(hardplus.Target.from_expression("a + b + c == 1; 3*a + 2*b + c"), ground_state=True).model
    other = hardplus.Target.from_expression("a + b + c == 1; a + 2*b + c")
    result = hardplus.verify(model, other, ground_state=True)
    assert (result.verdict, result.values) == ("refuted", {"a": 1, "b": 0, "c": 0})
    assert hardplus.verify(model, other, ground_state=True, eps=1).verdict == "proved"


def test_a_hardplus_model_of_each_state_has_its_ground_states_proved_at_any_size():
    model = construct("exactly:2:40", activation="hardplus").model
    result = hardplus.verify(model, ground_state=True)
    assert (result.verdict, result.conditional) == ("proved", False)
    assert result.gap <= model.log_weight([1, 1] + [0] * 38) - model.log_weight([1] + [0] * 39)
    assert hardplus.verify(model, "exactly:3:40", ground_state=True).verdict != "proved"


@pytest.mark.parametrize("name", ["adder:2", "majority:7", "exactly:1:8", "ip:3"])
def test_auxiliary_units_under_eps_keep_each_probability_and_z(name):
    result, function = construct(name, auxiliary=True, eps=1e-4), named_problem(name).function
    states = np.array(oracle.states(result.visible))
    weights = np.exp(result.model.log_weight(states)).reshape(-1, 2**result.auxiliary).sum(axis=1)
    wanted = [function(state) is not None for state in oracle.states(result.target.visible)]
    assert result.auxiliary > 0
    assert np.abs(weights - wanted).sum() < 3e-4 * sum(wanted)
    assert hardplus.verify(result.model).verdict == hardplus.verify(result.model, name).verdict == "proved"
    assert hardplus.verify(replace(result.model, certificate=None), name).verdict == "unknown"


def test_a_count_needs_only_the_penalty_that_one_variable_can_gain():
    """Each cut triangle is worth 2, where a linear relaxation promises 3, and a flip changes that by 2 at most."""
    cut = " + ".join(f"(x{node} != x{node - node % 3 + (node + 1) % 3})" for node in range(42))
    target = hardplus.Target.from_expression(f"{' + '.join(f'x{node}' for node in range(42))} == 21; {cut}")
    result = construct(target, penalty=2.5)
    assert (result.verdict, result.gap / result.scale) == ("proved", 0.5)
