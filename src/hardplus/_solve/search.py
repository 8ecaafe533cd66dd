"""Runs a method of `solve` within its time, and says why if no state is allowed."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Network
from hardplus._exact.executors import available_cores
from hardplus._solve.conflicts import find_conflict
from hardplus._solve.exact import search_exactly
from hardplus._solve.problem import Answer, Incumbent, Offer, Problem
from hardplus._solve.race import Entrant, race
from hardplus._support.budget import Budget, Progress
from hardplus._targets.target import Target

# Each with its default time limit.
METHODS = {"auto": 20.0, "exact": 3600.0, "anneal": 20.0}
# Most problems are solved exactly before this, and the annealer would only be in the way.
_ANNEALER_DELAY = 2.0
_CONFLICT_SECONDS = 5.0
_MOST_NAMED = 12


@dataclass(frozen=True)
class Settings:
    """The arguments of `hardplus.solve`."""

    method: str
    time_limit: float | None
    seed: int
    threads: int | None
    # What to anneal: a model, or a function that compiles one, and which pickles.
    model: Network | Callable[[Target], Network]

    @property
    def seconds(self) -> float:
        return self.time_limit or METHODS[self.method]


class Found(NamedTuple):
    best: Answer | None
    is_optimal: bool
    method: str
    warnings: tuple[str, ...]


def search(problem: Problem, settings: Settings, progress: Progress | None) -> Found:
    """Raises UnsatisfiableError, with a conflict, if it is shown that no state is allowed."""
    if settings.method == "anneal":
        # Imported late, since it starts numba.
        from hardplus._solve.annealing import load_kernels

        load_kernels()
    budget, incumbent = Budget(time_limit=settings.seconds, progress=progress), Incumbent(problem)
    prover = None
    try:
        if settings.method == "anneal":
            _anneal(incumbent, _model_in_time(problem, settings, budget), settings, budget)
        else:
            helper = Entrant("anneal", partial(_help, problem, settings), min(_ANNEALER_DELAY, settings.seconds / 10))
            prover = search_exactly(incumbent, budget, settings.threads, [helper] * (settings.method == "auto"))
    except KeyboardInterrupt:
        if incumbent.best is None:
            raise
        incumbent.warnings.append("the search was interrupted, and this is the best state so far")
    if (best := incumbent.best) is None and prover is not None:
        raise _infeasible(problem, budget, settings.threads)
    route = prover or (best.route if best else settings.method)
    method = "anneal" if route == "anneal" else "exact"
    return Found(best and best._replace(route=route), prover is not None, method, tuple(incumbent.warnings))


def _anneal(
    incumbent: Incumbent, model: Network, settings: Settings, budget: Budget, offer: Offer = lambda _: None
) -> None:
    from hardplus._solve.annealing import anneal

    threads = min(settings.threads or available_cores(), available_cores())
    anneal(incumbent, model, budget, threads, settings.seed, may_rest=settings.time_limit is None, on_better=offer)


def _help(problem: Problem, settings: Settings, offer: Offer) -> None:
    """Anneal in a child process, on the cores that the exact solvers leave."""
    budget = Budget(time_limit=settings.seconds)
    fewer = replace(settings, threads=max(1, (settings.threads or available_cores()) - 2))
    _anneal(Incumbent(problem), _model(problem, settings), fewer, budget, offer)


def _model(problem: Problem, settings: Settings) -> Network:
    if isinstance(settings.model, Network):
        return settings.model
    target, objective = problem.target, problem.target._objective
    if objective.scale == 0:
        # At a beta of 0, f has nothing of the objective.
        values = (part.times(objective.sign).in_floats() for part in objective.parts)
        target = Target(FactorGraph(problem.visible, (*target._graph.terms, *values)), "")
    return target._graph.model_term.model if target._graph.model_term else settings.model(target)


def _model_in_time(problem: Problem, settings: Settings, budget: Budget) -> Network:
    """Compiling has no deadline of its own, so it runs in a child process."""
    if isinstance(settings.model, Network):
        return settings.model
    with closing(race([Entrant("compile", partial(_report_model, problem, settings))], budget, None)) as events:
        for _, kind, value in events:
            if kind != "report":
                raise LimitError(f"there is no model to anneal: {value}")
            if value is None:
                raise _infeasible(problem, budget, settings.threads)
            assert isinstance(value, Network)
            return value
    raise LimitError(f"the target was not compiled within {settings.seconds:g} s, so there is no model to anneal")


def _report_model(problem: Problem, settings: Settings, report: Callable[[Network | None], object]) -> None:
    try:
        report(_model(problem, settings))
    except UnsatisfiableError:
        report(None)


def _infeasible(problem: Problem, budget: Budget, threads: int | None) -> UnsatisfiableError:
    labels, is_minimal = find_conflict(problem, Budget(time_limit=min(budget.left, _CONFLICT_SECONDS)), threads)
    named = "; ".join(map(str, labels[:_MOST_NAMED]))
    named += f"; and {len(labels) - _MOST_NAMED} more" * (len(labels) > _MOST_NAMED)
    if len(labels) == 1:
        return UnsatisfiableError(f"infeasible: no state meets {named}", labels)
    rest = ", though any fewer can" if is_minimal else ""
    return UnsatisfiableError(f"infeasible: these {len(labels)} constraints cannot all hold{rest}: {named}", labels)
