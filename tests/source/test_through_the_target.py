"""A compiled model under a tolerance and under evidence, against brute force on both it and its target."""

import math
import os
from dataclasses import replace
from functools import cache

import numpy as np
import oracle
import problems
import pytest
import sources
import structures
from problems import construct
from scipy import special

import hardplus
from hardplus import Target
from hardplus._exact import ordering
from hardplus._source import evidence, tolerance

SEEDS = int(os.environ.get("HARDPLUS_SEEDS", "16"))


@cache
def compiled_cases():
    return list(_compiled_cases())


def _compiled_cases():
    """Yield a model, some given bits, and the log-weight of every state under it and under its target."""
    for seed in range(SEEDS):
        (target, truth), rng = sources.bit_problem(seed), np.random.default_rng(seed)
        if not truth:
            continue
        if rng.random() < 0.5:
            # A steep slope makes some evidence very unlikely.
            slopes = rng.normal(0, 15, target.visible)
            target = Target.combine(
                [target, Target.from_polynomial(dict(enumerate(slopes.tolist(), start=1)), target.visible)]
            )
            truth = {state: log + slopes @ state for state, log in truth.items()}
        model, states = (
            construct(target, eps=rng.choice([1e-3, 1e-3, 1e-6, 0.1])).model,
            np.array(oracle.states(target.visible)),
        )
        bits = {n: int(rng.integers(2)) for n in range(target.visible) if rng.random() < 0.4}
        given, agrees = (
            {f"x{n + 1}": bit for n, bit in bits.items()},
            (states[:, list(bits)] == list(bits.values())).all(axis=1),
        )
        own = structures.truth(model, given)
        f = np.where(agrees, [truth.get(tuple(state), -np.inf) for state in states], -np.inf)
        yield model, given, states, own.log_probabilities + float(own.log_z), f


def distribution(logs):
    return special.logsumexp(logs), special.softmax(logs)


@pytest.fixture
def always_through(monkeypatch):
    monkeypatch.setattr(tolerance, "_own_seconds", lambda *_: math.inf)


@pytest.mark.usefixtures("always_through")
def test_the_bound_holds_for_the_model_s_own_numbers():
    through = 0
    for model, given, states, g, f in compiled_cases():
        (log_z, chances), options = distribution(g), {"given": given, "tolerance": 0.5, "threads": 1}
        result = hardplus.marginals(model, **options)
        assert abs(result.log_z.value - log_z) <= result.error_bound <= 0.5
        assert np.abs(result.visible - chances @ states).max() <= result.error_bound
        scored = hardplus.score(model, states[g.argmax()], **options)
        assert abs(scored.mean_log_likelihood - (g.max() - log_z)) <= scored.error_bound <= 0.5
        drawn = hardplus.sample(model, 20, seed=0, **options)
        if drawn.method == "target":
            through += 1
            assert np.abs(distribution(f)[1] - chances).sum() / 2 <= drawn.error_bound <= 0.5
            assert np.isfinite(f[structures.number_of(drawn.states)]).all()
    assert through >= SEEDS / 4


@pytest.mark.parametrize("knows", ["all", "the model's sum", "the target's sum", "neither"])
def test_an_answer_under_evidence_is_near_the_target_s_or_warns(knows, monkeypatch):
    if knows in ("the model's sum", "neither"):
        monkeypatch.setattr(evidence, "glance_at", lambda *_: None)
    if knows in ("the target's sum", "neither"):
        monkeypatch.setattr(evidence, "quick_log_z", lambda *_: None)
    kinds = set()
    for model, given, states, g, f in filter(lambda case: case[1], compiled_cases()):
        options, row = {"given": given, "threads": 1}, g.argmax()
        sums, best = hardplus.marginals(model, **options), hardplus.mode(model, **options)
        drawn, scored = hardplus.sample(model, 2, seed=0, **options), hardplus.score(model, states[row], **options)
        if f.max() == -np.inf:
            assert all("no allowed state agrees" in each.warnings[0] for each in (sums, best, drawn, scored))
            kinds.add("impossible")
            continue
        log_z, chances = distribution(f)
        errors = {
            sums: max(abs(sums.log_z.value - log_z), np.abs(sums.visible - chances @ states).max()),
            best: max(abs(best.log_weight - f.max()), f.max() - f[structures.number_of(best.state)]),
            drawn: np.abs(distribution(g)[1] - chances).sum() / 2,
            scored: abs(scored.mean_log_likelihood - (f[row] - log_z)),
        }
        assert all(result.warnings or error <= 0.01 for result, error in errors.items())
        if knows == "all" and model._carried.claim.size <= 1e-3:
            assert not sums.warnings or errors[sums] > 0.005
            assert sums.evidence_probability == pytest.approx(math.exp(distribution(g)[0] - oracle.log_z(model)))
        kinds.add(bool(sums.warnings))
    assert kinds == {"impossible", True, False}


def test_evidence_that_is_impossible_or_very_unlikely_draws_a_warning(cli):
    cli("compile", "multiplier:4", "-o", "m", "--method", "construct")
    run = cli("sample", "m", "--given", "product=17", "-n", 5, "-o", "s.csv")
    assert (run.code, "no allowed state agrees" in run.err, "p(evidence)" in run.out) == (0, True, True)
    result = cli("marginals", "m", "--given", "product=15", "--json").json
    assert (result["warnings"], result["evidence_probability"]) == ([], pytest.approx(4 / 256, rel=0.01))
    assert result["variables"]["a"]["5"] == pytest.approx(0.25, abs=0.01)
    cli("compile", "-e", "-30*x1; not x1 or x2", "-o", "m")
    result = cli("marginals", "m", "--given", "x1=1", "--json").json
    assert result["visible"][1] > 0.99 or "so unlikely" in result["warnings"][0]


def test_a_model_without_its_target_warns_only_of_unlikely_evidence():
    model = construct(Target.from_expression("-30*a; not a or b"), bare=True).model
    assert not hardplus.log_z(model, given="a=0").warnings
    assert "cannot be checked" in hardplus.log_z(model, given="a=1").warnings[0]


def test_whole_values_are_the_model_s_own():
    for target, _ in filter(lambda case: case[1], map(sources.coded_problem, (1, 2, 4))):
        model = construct(target, eps=0.1).model
        chances = np.exp(structures.truth(model).log_probabilities)
        values = target._codebook.decode(np.array(oracle.states(target.visible), dtype=np.uint8))[0]
        for column, found in zip(values.T, hardplus.marginals(model).variables.values(), strict=True):
            assert found == pytest.approx({value: chances[column == value].sum() for value in found}, abs=1e-10)


@pytest.fixture(scope="module")
def hard_formula():
    """A formula with few solutions, whose model no exact route can sum, and how many there are."""
    from pysat.solvers import Minisat22

    rng = np.random.default_rng(0)
    planted = rng.choice([-1, 1], 70) * np.arange(1, 71)
    clauses = [clause for clause in problems.random_cubes(rng, 70, 400, 3) if np.isin(clause, planted).any()]
    with Minisat22(bootstrap_with=clauses) as solver:
        solutions = sum(1 for _ in solver.enum_models())
    return construct(Target.from_clauses(clauses, 70)).model, solutions


@pytest.fixture
def hard(hard_formula, monkeypatch):
    monkeypatch.setattr(ordering, "_MAX_TRIES", 2)
    return hard_formula


def test_a_refusal_names_a_tolerance_that_works(hard, cli):
    hardplus.save(hard[0], "m")
    for options in [], ["--tolerance", 1e-9]:
        refusal = cli("logz", "m", *options)
        assert refusal.code == 3
    named = refusal.err.split("--tolerance ")[1].split(",")[0]
    result = cli("logz", "m", "--tolerance", named, "--json").json
    assert (result["log_z"], result["exact"]) == (pytest.approx(math.log(hard[1])), False)
    assert 0.9 * float(named) < result["error_bound"] <= float(named) < 0.003
    assert "proved to be within" in cli("logz", "m", "--tolerance", named).out
    assert "total variation" in cli("sample", "m", "--tolerance", 0.01, "-n", 2, "-o", "s.npy").out


def test_evidence_needs_no_warning_where_the_target_answers(hard):
    likely = {"x1": int(hardplus.mode(hard[0].target).state[0])}
    result = hardplus.sample(hard[0], 5, given=likely, tolerance=0.01)
    assert (result.method, result.warnings, result.values["x1"]) == ("target", (), [likely["x1"]] * 5)


def test_a_stored_claim_is_not_believed(hard):
    model = replace(hard[0], offset=hard[0].offset + 0.5)._carrying(hard[0]._carried)
    with pytest.raises(hardplus.LimitError, match=r"--tolerance 0\.50"):
        hardplus.log_z(model, tolerance=0.01)
    with pytest.raises(hardplus.LimitError, match="No proof ties"):
        hardplus.log_z(replace(hard[0], certificate=None)._carrying(hard[0]._carried), tolerance=0.01)


def test_a_converted_model_is_answered_within_the_sum_of_the_errors(hard):
    result = hardplus.log_z(hardplus.convert(hard[0], dtype="float32", eps=1.0).model, tolerance=1.0)
    assert result.value == pytest.approx(math.log(hard[1]))
    assert result.error_bound > hardplus.log_z(hard[0], tolerance=1.0).error_bound


def test_the_model_s_own_sum_is_taken_where_it_is_cheap():
    model = construct("parity:4").model
    result = hardplus.marginals(model, tolerance=0.01)
    assert (result.exact, len(result.hidden), result.error_bound) == (True, model.hidden, 1e-9)
    for options in {"method": "ais", "tolerance": 0.1}, {"tolerance": 0}, {"tolerance": math.nan}:
        with pytest.raises(hardplus.InputError, match="tolerance"):
            hardplus.log_z(model, **options)
