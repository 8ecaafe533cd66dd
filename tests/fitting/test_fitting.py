"""Fitted models against brute force, their sizes, and how the search starts and stops."""

import math
import os
import signal
import subprocess
import sys

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import claims, problems, symmetric_name

import hardplus
from hardplus import RBM, Target
from hardplus._fitting.problem import Problem
from hardplus._fitting.starts import Symmetries, in_orbits
from hardplus._support.budget import Budget

pytestmark = pytest.mark.search


def random_table(bits, seed=0):
    return np.random.default_rng(seed).normal(size=1 << bits)


def assert_meets(result, function, **claim):
    oracle.assert_proof_holds(result, result.model, function, **(claim or {"eps": 1e-3}))


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr("hardplus._compiler.portfolio._DEFAULT_WORK", 0.03)


@settings(max_examples=60)
@given(problems, claims, st.sampled_from(["softplus", "hardplus"]), st.sampled_from(["units", "weights"]))
def test_whatever_the_search_finds_meets_the_claim(brief, problem, claim, activation, optimize):
    result = hardplus.compile(problem.target, activation=activation, optimize=optimize, **claim)
    assert_meets(result, problem.function, **claim)
    assert result.model.hidden >= result.lower_bound


@pytest.mark.parametrize(
    ("bits", "scale", "options", "units"),
    [
        (6, 1, {}, 9),
        (6, 1, {"eps": 1e-10}, 9),
        (6, 1000, {}, 9),
        (6, 1, {"activation": "hardplus"}, 10),
        (8, 1, {}, 28),
    ],
)
def test_a_random_table_takes_no_more_parameters_than_it_has_entries(bits, scale, options, units):
    values = scale * random_table(bits)
    result = hardplus.compile(Target.from_table(values), **options)
    assert result.model.hidden <= units
    assert_meets(result, oracle.table(values), eps=options.get("eps", 1e-3))


@pytest.mark.parametrize(
    ("name", "units"), [("adder:1", 3), ("adder:2", 6), ("multiplier:2", 5), ("parity:6", 6), ("ip:4", 12)]
)
def test_known_sizes(name, units):
    result = hardplus.compile(name)
    assert result.model.hidden <= units
    assert_meets(result, oracle.named(name))


def test_a_formula_takes_no_more_units_than_it_has_solutions():
    rng, clauses = np.random.default_rng(0), []
    states = np.array(oracle.states(13))
    while len(states) > 10:
        clause = (rng.choice(13, 3, replace=False) + 1) * rng.choice([-1, 1], 3)
        if len(left := states[(states[:, np.abs(clause) - 1] == (clause > 0)).any(axis=1)]):
            states, clauses = left, [*clauses, clause]
    model = hardplus.compile(Target.from_clauses(clauses, 13)).model
    assert model.hidden <= len(states)
    assert math.exp(hardplus.log_z(model).value) == pytest.approx(len(states), rel=3e-3)


@pytest.mark.parametrize(
    ("function", "units"), [(lambda level: 0.02 * (level - 50) ** 2, 16), (lambda level: np.sin(level / 9), 115)]
)
def test_a_smooth_symmetric_function_takes_few_hinges(function, units):
    values = function(np.arange(101.0))
    model = hardplus.compile(symmetric_name(values)).model
    assert model.hidden <= units
    states = np.random.default_rng(0).permuted(np.tri(101, 100, -1), axis=1)
    np.testing.assert_allclose(model.log_weight(states), values, rtol=0, atol=1e-3)
    assert hardplus.verify(model, symmetric_name(values)).verdict == "proved"


def test_free_states_are_left_free():
    # Parity on the states that matter is just the first bit.
    on, free = ["100", "111"], ["001", "010", "101", "110"]
    assert hardplus.compile(Target.from_cubes(on, free), margin=1, method="fit").model.hidden == 0


def test_a_model_as_the_target_loses_its_idle_units():
    rng = np.random.default_rng(0)
    weights = np.hstack([rng.normal(size=(9, 3)), rng.normal(size=(9, 4)), rng.normal(size=(9, 3)) * 1e-3])
    padded = RBM(weights, rng.normal(size=9), [0, 0, 0, 30, -30, 30, -30, 0, 0, 0], names=list("abcdefghi"))
    result = hardplus.compile(padded)
    assert (result.model.hidden, result.model.names) == (3, padded.names)
    assert_meets(result, lambda state: float(oracle.log_weight(padded, state)), eps=1e-3)


@pytest.mark.parametrize("method", ["auto", "fit"])
def test_a_limit_on_the_weights_is_kept(method):
    result = hardplus.compile("adder:1", max_weight=8, max_units=10, method=method)
    assert result.model.max_weight <= 8
    assert result.model.hidden <= 10
    assert_meets(result, oracle.named("adder:1"))


def test_spare_units_lower_the_weights():
    values = random_table(5)
    smallest, lightest = (hardplus.compile(Target.from_table(values), optimize=aim) for aim in ("units", "weights"))
    assert lightest.model.max_weight < smallest.model.max_weight / 1.5
    assert_meets(lightest, oracle.table(values))


def test_the_full_adder_relaxes_faster_than_the_published_one(cli):
    run = cli("compile", "adder:1", "--eps", 0.08, "--max-units", 8, "--optimize", "mixing", "-o", "m", "--json").json
    assert run["hidden"] <= 8
    assert run["relaxation_time"] == cli("inspect", "m", "--mixing", "--json").json["relaxation_time"] < 45
    assert oracle.error(hardplus.load("m"), oracle.named("adder:1")) <= 0.08


def test_a_seed_fixes_the_fit(brief):
    target = Target.from_table(random_table(6))
    first, again, other = (hardplus.compile(target, seed=seed).model.weights for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_drawn_symmetry_is_one_and_its_orbits_share_it():
    spins = np.array([(*state, 1) for state in oracle.states(6)]) * 2 - 1
    values = (spins[:, 0] * spins[:, 1] * spins[:, 2] - 2 * spins[:, 3] * spins[:, 4] * spins[:, 5]).astype(float)
    rng = np.random.default_rng(0)
    symmetries = Symmetries(Problem(values - 1, values + 1), Budget(), rng)
    for symmetry in (symmetries.draw() for _ in range(20)):
        images = (spins @ symmetry.T)[:, :-1] > 0
        assert np.array_equal(values[images @ 2 ** np.arange(6)[::-1]], values)
        units = in_orbits(rng.normal(size=(12, 7)), symmetry, rng)
        np.testing.assert_allclose(np.abs(spins @ symmetry.T @ units.T).sum(1), np.abs(spins @ units.T).sum(1))
    rough = random_table(6)
    assert Symmetries(Problem(rough, rough + 1), Budget(), rng).draw() is None


def test_a_search_that_meets_the_lower_bound_stops_there():
    seen, ticks = [], []
    result = hardplus.compile("adder:1", time_limit=1e6, on_proved=seen.append, progress=lambda *t: ticks.append(t))
    assert result.model.hidden == result.lower_bound == 3
    assert seen[0].hidden > 3
    assert seen[-1] is result.model
    assert ticks
    assert all(0 <= done <= total == 10**9 for done, total in ticks)


def test_a_time_limit_too_short_for_any_fit_leaves_the_construction():
    assert_meets(hardplus.compile("parity:7", time_limit=1e-6), oracle.named("parity:7"))


def test_ctrl_c_keeps_the_best_proved_model(tmp_path):
    command = [sys.executable, "-m", "hardplus", "compile", "multiplier:2", "--time-limit", "300", "-o", tmp_path / "m"]
    # Each better model is announced, but only on a terminal.
    screen, terminal = os.openpty()
    with (
        subprocess.Popen(
            command,
            stderr=terminal,
            env=os.environ | {"TERM": "dumb"},
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
        os.fdopen(screen, errors="replace") as lines,
    ):
        os.close(terminal)
        next(line for line in lines if "proved with 5 hidden units" in line)
        process.send_signal(signal.SIGINT)
        assert process.wait(100) == 0
    assert hardplus.load(tmp_path / "m").hidden <= 5
    assert hardplus.verify(tmp_path / "m", "multiplier:2").verdict == "proved"


def test_without_a_time_limit_ctrl_c_is_passed_on(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Budget, "spend", interrupt)
    with pytest.raises(KeyboardInterrupt):
        hardplus.compile("parity:6")


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ("parity:6 --max-units 2", 3, "impossible: every model needs at least 5"),
        ("parity:7 --max-units 6", 3, "not found"),
        ("parity:7 --max-units 6 --method fit", 3, "not found"),
        ("parity:64 --method fit", 3, "not found"),
        ("adder:8 --optimize mixing", 3, "too large to optimize mixing"),
        ("multiplier:8 --best-effort --max-units 3", 3, "exact gradients need every allowed state"),
        ("parity:4 --best-effort", 2, "needs max_units"),
        ("parity:4 --best-effort --max-units 2 --margin 1", 2, "cannot aim at a margin"),
        ("parity:4 --optimize mixing --activation hardplus", 2, "takes softplus"),
        ("parity:4 --method fit --activation threshold", 2, "no slope"),
        ("parity:4 --optimize speed", 2, "optimize must be"),
        ("parity:4 --time-limit 0", 2, "time_limit must be"),
    ],
)
def test_what_cannot_be_done_is_said_plainly(cli, brief, tmp_path, arguments, code, cause):
    run = cli("compile", *arguments.split(), "-o", "m")
    assert run.code == code
    assert cause in run.err
    assert ("impossible" in run.err) == ("impossible" in cause)
    assert not list(tmp_path.iterdir())
