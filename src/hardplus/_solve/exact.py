"""Finds an optimum, or shows that no state is allowed, by whichever exact solver is done first."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Term
from hardplus._exact.conditioning import condition
from hardplus._exact.queries import Job, exact_mode
from hardplus._model import as_rbm
from hardplus._solve.milp import by_milp
from hardplus._solve.problem import Incumbent, Offer, Problem, by_visiting
from hardplus._solve.race import Entrant, race
from hardplus._solve.sat import by_sat
from hardplus._source.queries import best_state
from hardplus._support.budget import Budget
from hardplus._targets.numbers import nearest
from hardplus._targets.objective import Part
from hardplus._targets.target import Target

# A child process takes about this long to start.
_START_SECONDS = 0.5
# So on a problem of up to this size, elimination is first tried here, for about so long.
_SMALL, _QUICK_SECONDS = 5000, 0.1
_VISITING = "trying every state"
# Whole numbers beyond this have no float.
_LARGEST_GAIN = 1 << 900
# Logs of probabilities are rounded as they are read. A difference this much smaller still means nothing.
_NEGLIGIBLE_SHARE = 2.0**-20


def search_exactly(
    incumbent: Incumbent, budget: Budget, threads: int | None, helpers: Sequence[Entrant] = ()
) -> str | None:
    """Return the solver that proved the incumbent optimal, or the problem infeasible if there is none; or else None.

    `helpers` look for good states meanwhile, and prove nothing.
    """
    problem = incumbent.problem
    if problem.seconds_to_visit < _QUICK_SECONDS:
        by_visiting(problem, lambda state: incumbent.offer(state[None], _VISITING))
        return _VISITING
    if problem.size <= _SMALL and problem.target._graph.model_term is None:
        with suppress(LimitError):
            seconds = min(_QUICK_SECONDS, budget.left / 10)
            by_elimination(problem, seconds, lambda state: incumbent.offer(state[None], "elimination"))
            return "elimination"
    solvers = list(_solvers(problem, budget.left))
    # Those that have found a state as good as any known.
    leaders, names = set[str](), {each.name for each in solvers}
    with closing(race([*solvers, *helpers], budget, threads)) as events:
        for name, kind, value in events:
            if kind == "report":
                before, is_leading = incumbent.best, incumbent.offer(value[None], name)
                if incumbent.best is not before:
                    leaders.clear()
                if is_leading:
                    leaders.add(name)
                if incumbent.is_unbeatable:
                    return name if name in names else f"{name}ing to a state that nothing can beat"
            elif kind == "finished" and name in names:
                if name in leaders or incumbent.best is None:
                    return name
                incumbent.warnings.append(f"{name} claimed a proof that a known state refutes, and was ignored")
            elif kind == "failed":
                incumbent.warnings.append(f"{name} failed: {value}")
    return None


def _solvers(problem: Problem, seconds: float) -> Iterator[Entrant]:
    """The likeliest to succeed start first."""
    if problem.seconds_to_visit < seconds:
        yield Entrant(_VISITING, partial(by_visiting, problem), min(problem.seconds_to_visit / 4, seconds / 8))
    if problem.target._graph.model_term is not None:
        yield Entrant("the mode of the model", partial(by_mode, problem, seconds))
        return
    later = min(_START_SECONDS, seconds / 8)
    yield Entrant("elimination", partial(by_elimination, problem, seconds), 0 if problem.has_objective else 4 * later)
    yield Entrant("HiGHS", partial(by_milp, problem), 0 if problem.has_objective else 2 * later)
    yield Entrant(
        "RC2" if problem.has_objective else "CaDiCaL", partial(by_sat, problem), later * problem.has_objective
    )


def by_elimination(problem: Problem, seconds: float, offer: Offer) -> None:
    """It runs on the gains, so that an error of less than 1 is none."""
    graph = FactorGraph(problem.visible, (*problem.constraints.terms, *chain(*map(_in_floats, problem.gains))))
    try:
        best = best_state(replace(problem.target, _graph=graph), {}, seconds)
    except UnsatisfiableError:
        return
    if best is None:
        raise LimitError("it would take too long")
    offer(problem.checked(best.state))
    if best.error_bound >= 1 and best.error_bound * problem.unit >= _NEGLIGIBLE_SHARE * _own_error(problem.target):
        raise LimitError("rounding leaves the optimum in doubt")


def _in_floats(part: Part) -> Iterator[Term]:
    """Yield terms that add up to whole numbers exactly."""
    rest = [int(each or 0) for each in part.exact]
    if max(map(abs, rest), default=0) > _LARGEST_GAIN:
        raise LimitError("the objective has too many digits")
    while any(rest):
        yield Part(part.term, rest).in_floats()
        rest = [each - int(float(each)) for each in rest]


def _own_error(target: Target) -> float:
    """Return the error that even the exact objective has, being made of logarithms."""
    errors = [(part.term.is_sum, [nearest(each or 0)[1] for each in part.exact]) for part in target._objective.parts]
    in_floats = sum(sum(own) if is_sum else max(own, default=0.0) for is_sum, own in errors)
    return target._objective.is_log_weight * max(0.0, target._graph.rounding - 1.001 * in_floats)


def by_mode(problem: Problem, seconds: float, offer: Offer) -> None:
    """For a target that is a model's g, or its sign."""
    term = problem.target._graph.model_term
    assert term is not None
    if not (model := as_rbm(term.model)).activation.is_soft:
        raise LimitError("only a softplus model has a mode")
    given = {model.names[unit]: bit for unit, bit in problem.fixed.items()}
    found = exact_mode(condition(model, given), Job(time_limit=seconds))
    offer(found.state)
    if not found.exact:
        raise LimitError("rounding leaves the optimum in doubt")
