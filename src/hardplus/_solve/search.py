"""Runs a method of `solve` within its time, and says why if no state is allowed."""

from typing import NamedTuple

from hardplus._core.errors import UnsatisfiableError
from hardplus._solve.conflicts import find_conflict
from hardplus._solve.exact import search_exactly
from hardplus._solve.problem import Answer, Incumbent, Problem
from hardplus._support.budget import Budget, Progress

# Each with its default time limit.
METHODS = {"auto": 20.0, "exact": 3600.0}
_CONFLICT_SECONDS = 5.0
_MOST_NAMED = 12


class Found(NamedTuple):
    best: Answer | None
    is_optimal: bool
    method: str
    warnings: tuple[str, ...]


def search(
    problem: Problem, method: str, time_limit: float | None, threads: int | None, progress: Progress | None
) -> Found:
    budget, incumbent = Budget(time_limit=time_limit or METHODS[method], progress=progress), Incumbent(problem)
    prover = None
    try:
        prover = search_exactly(incumbent, budget, threads)
    except KeyboardInterrupt:
        if incumbent.best is None:
            raise
        incumbent.warnings.append("the search was interrupted, and this is the best state so far")
    if prover is not None and incumbent.best is None:
        raise _infeasible(problem, budget.part(1.0, most=_CONFLICT_SECONDS), threads)
    best = incumbent.best and incumbent.best._replace(route=prover or incumbent.best.route)
    return Found(best, prover is not None, "exact", tuple(incumbent.warnings))


def _infeasible(problem: Problem, budget: Budget, threads: int | None) -> UnsatisfiableError:
    labels, is_minimal = find_conflict(problem, Budget(time_limit=budget.left), threads)
    named = "; ".join(map(str, labels[:_MOST_NAMED])) + f"; and {len(labels) - _MOST_NAMED} more" * (
        len(labels) > _MOST_NAMED
    )
    if len(labels) == 1:
        return UnsatisfiableError(f"infeasible: no state meets {named}", labels)
    rest = ", though any fewer can" if is_minimal else ""
    return UnsatisfiableError(f"infeasible: these {len(labels)} constraints cannot all hold{rest}: {named}", labels)
