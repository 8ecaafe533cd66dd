"""Chooses an exact route for each independent part of a target."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hardplus._core.arrays import Bits, Ints
from hardplus._core.errors import InputError, LimitError, UnsatisfiableError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, Clauses
from hardplus._exact.contraction import States
from hardplus._exact.planning import Component, Work
from hardplus._exact.route import PartialSum, Query, Route
from hardplus._source.counter import counter_route, has_counter
from hardplus._source.listing import listed_route, listing_route, values_in
from hardplus._source.problem import Node, Problem, in_parts, independent_parts, simplified
from hardplus._source.sums import elimination_route, levels_route
from hardplus._source.sweeping import sweep_route
from hardplus._source.tabulating import grid_of, nodes_of, tabulated
from hardplus._support.numerics import split
from hardplus._targets.clauses import Formula
from hardplus._targets.target import Target

# An integer with more free bits is summed bit by bit. Marginals go further, since they are of whole values.
_NODE_BITS, _MARGINAL_NODE_BITS = 8, 12
# A sweep and a listing cannot be priced, so they are tried for this long, and then for longer.
_SHORT_TRIES, _LONG_TRY = (0.5, 3.0), 30.0
# Elimination goes first if it costs no more than so many tries, and what any route takes for each node.
_TRIES_WORTH, _SECONDS_A_NODE = 4, 5e-4
# An elimination that takes no longer is preferred to the model counter, whose count is only nearly sure.
_WORTH_NO_COUNT = 15.0
_FOR_ESTIMATES = "For an estimate, compile the target, and use --method ais or hardplus sample on the model"


@dataclass(frozen=True)
class TargetPlan(Work):
    """A component's `visible` are places in `free`. Its marginals are those of each value of each of its nodes."""

    target: Target
    given: Mapping[int, int]
    # The nodes that have one value, and those of each component.
    forced: list[Node]
    nodes: list[list[Node]]
    # The positions of the bits that vary.
    free: Ints

    @property
    def identity(self) -> tuple[Iterable[ArrayLike], Iterable[ArrayLike]]:
        return _numbers(self.target._graph), (sorted(self.given), [bit for _, bit in sorted(self.given.items())])

    @property
    def alternative(self) -> str:
        return "To optimise, use hardplus solve" if self.query == "mode" else _FOR_ESTIMATES

    def expand(self, states: Bits) -> Bits:
        """Turn shape (rows, free bits) into whole states."""
        whole = np.tile(self._template, (len(states), 1))
        whole[:, self.free] = states
        return whole

    @cached_property
    def _template(self) -> Bits:
        state = np.zeros(self.target.visible, dtype=np.uint8)
        for units, (code,), _ in self.forced:
            state[list(units)] = code
        return state


def plan_target(
    target: Target,
    given: Mapping[int, int],
    query: Query,
    seconds: float,
    method: str = "auto",
    shown: Collection[int] | None = None,
    *,
    may_count: bool = True,
) -> TargetPlan:
    """Plan a query about the states that agree with the given bits, or about what they show of some bits.

    `seconds` limits the search for a route. The plan may be estimated to take longer.
    """
    if method not in ("auto", "eliminate"):
        raise InputError(f"method {method} is for models: for a target, use auto or eliminate, or compile it")
    graph, visible = target._graph, target.visible
    fixed = _with_unit_clauses(graph, given)
    most_bits = _MARGINAL_NODE_BITS if query == "marginals" else _NODE_BITS
    nodes = nodes_of(visible, target._codebook.coded.values(), fixed, most_bits, shown)
    if method == "auto" and shown is None and (rows := _rows_of(graph)) is not None:
        forced, pairs = [], [(nodes, _rows_route(graph, nodes, rows, fixed))]
    else:
        problem, formula = tabulated(graph, nodes)
        problem = simplified(problem)
        forced = [node for node in problem.nodes[: len(nodes)] if len(node.codes) == 1]
        chooser = _Chooser(graph, fixed, formula, query, seconds, method, may_count)
        pairs = [
            ([node for node in part.nodes if node.is_shown], chooser.route(part)) for part in independent_parts(problem)
        ]

    components, own_nodes, free = list[Component](), [], list[int]()
    for members, route in pairs:
        # New bits come last, and are of no interest.
        own = [node for node in members if max(node.units, default=0) < max(visible, 1)]
        units = [unit for node in own for unit in node.units]
        start = route.start and partial(_InBits, route.start, own)
        places, rounding = np.arange(len(free), len(free) + len(units)), 0.0 if components else _rounding(graph, query)
        components.append(Component(places, places[:0], replace(route, start=start), rounding))
        own_nodes.append(own)
        free += units
    return TargetPlan(query, components, target, given, forced, own_nodes, np.array(free, dtype=np.int64))


@dataclass(frozen=True)
class _Chooser:
    graph: FactorGraph
    fixed: Mapping[int, int]
    definitions: Formula
    query: Query
    seconds: float
    method: str
    may_count: bool

    def route(self, part: Problem) -> Route:
        if self.method == "auto" and not part.is_projected and (route := levels_route(part)):
            return route
        if not part.nodes and (route := elimination_route(part, self.query, math.inf)):
            return replace(route, method="components", description="no variable that is free")
        for attempt in self._attempts(part):
            if route := attempt():
                return route
        is_countable = self.method == "auto" and self.query != "mode" and part.has_constraints and not has_counter()
        advice = "A model counter may do it: pip install 'hardplus[count]'. " * is_countable
        raise LimitError(
            f"an exact answer for this target is out of reach: {len(part.nodes):,} variables are too closely linked "
            f"to eliminate{', and allow too many states to list' * part.has_constraints}. {advice}"
            + ("To optimise, use hardplus solve" if self.query == "mode" else _FOR_ESTIMATES)
        )

    def _attempts(self, part: Problem) -> Iterator[Callable[[], Route | None]]:
        efforts = [*(each for each in _SHORT_TRIES if each < self.seconds), _LONG_TRY]
        for effort in efforts if self.method == "auto" and part.has_constraints else ():
            seconds = min(effort, self.seconds)
            worth = min(_TRIES_WORTH * effort + _SECONDS_A_NODE * len(part.nodes), self.seconds)
            may_count = effort == _LONG_TRY and self.may_count and self.query != "mode" and has_counter()
            if not part.is_projected:
                yield partial(elimination_route, part, self.query, min(worth, _WORTH_NO_COUNT) if may_count else worth)
            # Sums suit the sweep, and clauses the solvers.
            if part.sums and not part.is_projected:
                yield partial(sweep_route, part, seconds)
            if may_count:
                yield partial(self._counted, part)
            yield partial(listing_route, part, self._formula.clauses, seconds)
            if not part.sums and not part.is_projected:
                yield partial(sweep_route, part, seconds)
        yield partial(self._priced, part)

    def _priced(self, part: Problem) -> Route | None:
        # Only a job that is meant to be long is worth the search for what its refusal would cost.
        seconds = math.inf if self.seconds > _LONG_TRY else self.seconds
        return None if part.is_projected else elimination_route(part, self.query, seconds)

    def _counted(self, part: Problem) -> Route | None:
        """The counter gets as long as elimination would take."""
        priced = None if part.is_projected else elimination_route(part, self.query, self.seconds)
        try:
            counted = counter_route(part, self._formula, self.query, priced.seconds if priced else self.seconds)
        except LimitError:
            if priced is None:
                raise
            return priced
        return min(filter(None, (counted, priced)), key=lambda route: route.seconds, default=None)

    @cached_property
    def _formula(self) -> Formula:
        for term in self.graph.terms:
            self.definitions.add(term)
        self.definitions.clauses += [[unit + 1 if bit else -unit - 1] for unit, bit in self.fixed.items()]
        return self.definitions


class _InBits:
    """Gives the answers of a solver over nodes for just these first ones, and their states as bits."""

    def __init__(self, start: Callable[[], Any], nodes: list[Node]) -> None:
        self._solver, self._nodes = start(), nodes

    def log_z(self, *task: Any) -> PartialSum:
        answer: PartialSum = self._solver.log_z(*task)
        return answer

    def marginals(self, *task: Any) -> PartialSum:
        answer = self._solver.marginals(*task)
        return PartialSum(answer.log, answer.values[: sum(len(node.codes) for node in self._nodes)])

    def mode(self, *task: Any) -> PartialSum:
        log, states, _ = self._solver.maxima(*task)
        return PartialSum(log, self._bits(states)[0].astype(np.float64))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        return self._bits(self._solver.draws(task, count, rng))

    def _bits(self, states: States) -> Bits:
        columns = [node.codes.T[:, values] for node, values in zip(self._nodes, states, strict=False)]
        return np.concatenate([np.zeros((0, states.shape[1]), dtype=np.uint8), *columns]).T


def _with_unit_clauses(graph: FactorGraph, given: Mapping[int, int]) -> dict[int, int]:
    """Evidence is such clauses, and is best known before anything is tabulated."""
    fixed = dict(given)
    for cubes in (term.cubes for term in graph.terms if isinstance(term, Clauses)):
        for literal in cubes.literals[cubes.starts[:-1][cubes.widths == 1]].tolist():
            if fixed.setdefault(abs(literal) - 1, int(literal < 0)) != (literal < 0):
                raise UnsatisfiableError
    return fixed


def _rows_of(graph: FactorGraph) -> Bits | None:
    """Return some distinct states outside which all are forbidden, if a term lists such."""
    for term in graph.terms:
        if (
            isinstance(term, Cases)
            and term.default == -np.inf
            and 0 < len(term.cubes) * graph.visible == len(term.cubes.literals)
        ):
            return np.unique((term.cubes.literals > 0).reshape(-1, graph.visible), axis=0).view(np.uint8)
    return None


def _rows_route(graph: FactorGraph, nodes: list[Node], rows: Bits, fixed: Mapping[int, int]) -> Route:
    rows = rows[(rows[:, list(fixed)] == list(fixed.values())).all(axis=1)]
    logs = graph.evaluate(rows) if len(rows) else np.zeros(0)
    if not (is_allowed := logs > -np.inf).any():
        raise UnsatisfiableError
    states = values_in(nodes, rows[is_allowed], range(graph.visible))
    sizes = [len(node.codes) for node in nodes]
    return listed_route(sizes, states, in_parts(logs[is_allowed], grid_of(graph)), "rows that are allowed")


def _rounding(graph: FactorGraph, query: Query) -> float:
    """Estimate the error of a log-weight in two parts, as `Submodel.rounding` does. A maximum takes no logs."""
    grid, fine = grid_of(graph), 0.0
    for term in graph.terms:
        parts = np.abs(split(term.numbers, grid)[1])
        fine += float(parts.sum() if term.is_sum else parts.max(initial=0.0))
    factors = sum(term.factors for term in graph.terms)
    return 2.0**-53 * ((graph.visible + factors + 8) * fine + 4 * graph.visible * (query != "mode"))


def _numbers(value: object) -> Iterator[ArrayLike]:
    """Yield all that a graph is made of."""
    if isinstance(value, np.ndarray | int | float):
        yield np.ravel(value)
    elif isinstance(value, tuple):
        for each in value:
            yield from _numbers(each)
    elif fields := getattr(value, "__dataclass_fields__", None):
        yield list(type(value).__name__.encode())
        yield from _numbers(tuple(getattr(value, name) for name in fields))
