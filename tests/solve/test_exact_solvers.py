"""Each exact solver, in this process, against brute force in fractions."""

from fractions import Fraction

import numpy as np
import oracle
import pytest
from problems import mixed_problem
from sources import coded_problem

import hardplus
from hardplus._core.errors import LimitError
from hardplus._solve.exact import by_elimination
from hardplus._solve.milp import by_milp
from hardplus._solve.problem import Incumbent, Problem, by_visiting
from hardplus._solve.sat import by_sat

SOLVERS = {
    "visiting": by_visiting,
    "sat": by_sat,
    "milp": by_milp,
    "elimination": lambda problem, offer: by_elimination(problem, 10.0, offer),
}
every_solver = pytest.mark.parametrize("solver", SOLVERS)


def optimum(solver, target, fixed=None):
    incumbent = Incumbent(problem := Problem(target, fixed or {}))
    SOLVERS[solver](problem, lambda state: incumbent.offer(state[None]))
    return incumbent.best


@every_solver
def test_terms_of_every_kind(solver):
    for seed in range(120):
        problem = mixed_problem(visible := 2 + seed % 5, seed)
        fixed = {0: seed % 2} if seed % 3 == 0 else {}
        agreeing = [state for state in oracle.states(visible) if state[0] == fixed.get(0, state[0])]
        values = [value for state in agreeing if (value := problem.function(state)) is not None]
        best = optimum(solver, problem.target, fixed)
        assert (best and best.objective) == max(values, default=None), seed
        assert best is None or problem.function(tuple(best.state.tolist())) == best.objective


@every_solver
@pytest.mark.parametrize("beta", [1.0, 0.0, -0.3])
def test_the_objective_is_the_sources_whatever_beta_is(solver, beta, write):
    path = write("min: 0.1 x1 +0.2 x2 -0.3 x3 +0.7 x1 x3;\n+1 x1 +1 x2 +1 x3 >= 2;\n", "small.opb")
    best = optimum(solver, hardplus.load_target(path, beta=beta))
    assert best.objective == (Fraction(7, 10) if beta < 0 else Fraction(-1, 10))


@every_solver
@pytest.mark.parametrize("scale", [10**7, 10**15, 10**17])
def test_a_difference_of_one_among_huge_numbers(solver, scale):
    rng = np.random.default_rng(0)
    sizes, values = ([scale + int(each) for each in rng.integers(20, size=7)] for _ in range(2))
    room = 3 * scale + 25
    target = hardplus.Target.combine(
        [
            hardplus.Target.from_polynomial(dict(enumerate(values, start=1))),
            hardplus.Target.from_constraint(dict(enumerate(sizes, start=1)), "<=", room),
        ]
    )
    wanted = max(oracle.dot(0, values, state) for state in oracle.states(7) if oracle.dot(0, sizes, state) <= room)
    assert optimum(solver, target).objective == wanted


def test_elimination_gives_up_where_rounding_could_hide_a_difference():
    target = hardplus.Target.from_polynomial({1: 10**40, 2: 10**40 + 1, (1, 2): -(10**41)})
    with pytest.raises(LimitError, match="in doubt"):
        optimum("elimination", target)
    assert optimum("sat", target).objective == optimum("milp", target).objective == 10**40 + 1


@every_solver
def test_integers_in_every_encoding(solver):
    for seed in range(40):
        target, truth = coded_problem(seed)
        best = optimum(solver, target)
        assert (best is None) == (not truth), seed
        if best is not None:
            assert truth[tuple(target._codebook.values_at(best.state).values())] == pytest.approx(max(truth.values()))
