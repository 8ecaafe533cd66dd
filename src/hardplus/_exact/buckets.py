"""Bucket elimination on a factor graph: forward for the total, then backward for marginals, draws or maxima.

It serves models and targets alike. A node has any number of values, and a table may forbid some of its entries.
"""

import math
import threading
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, combinations, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._exact.contraction import (
    Contraction,
    KernelContractor,
    NumpyContractor,
    Scope,
    States,
    Table,
    at,
    drawn_from,
)
from hardplus._exact.logs import summed
from hardplus._exact.ordering import Graph, Order
from hardplus._exact.route import ALONE, Crew, Memory, PartialSum, Pause, Query, Route

_KEPT_ENTRIES = 1 << 25
_TIE_ENTRIES, _MAX_TIES = 1 << 23, 1 << 14
_QUERY_COSTS = {"log_z": 1, "marginals": 3, "mode": 1.5, "draws": 2}


@dataclass(frozen=True, eq=False)
class Factors:
    """A log-weight that is a sum of tables. Their scopes may be in any order, and their coarse parts lie on `grid`."""

    # Each node's number of values.
    sizes: Sequence[int]
    tables: Sequence[Table]
    grid: float

    def graph(self) -> Graph:
        graph: Graph = {node: set() for node in range(len(self.sizes))}
        for scope, _ in self.tables:
            for one, other in combinations(scope, 2):
                graph[one].add(other)
                graph[other].add(one)
        return graph


class Maxima(NamedTuple):
    log: Floats
    # A best state, and then others that come near it.
    states: States
    # Every other state falls short of the best by at least this, or by the slack.
    least_dropped: float


class _Move(NamedTuple):
    # "pass" goes forward, "keep" does so and keeps the node's choices, and "back" uses them.
    kind: Literal["pass", "keep", "back"]
    node: int
    # The node's segment.
    start: int
    stop: int


def query_cost(query: Query) -> float:
    """Return how many times as long as log Z a query takes."""
    return _QUERY_COSTS[query]


def route_of(order: Order, query: Query, nodes: str, start: Callable[[], Any]) -> Route:
    """Describe an elimination. `nodes` says what they are."""
    repeats = f", {order.repeats:,} times over" if order.cutset else ""
    return Route(
        "eliminate",
        f"{nodes} in tables of up to 2^{order.width} entries{repeats}",
        math.log10(order.seconds * query_cost(query)),
        start,
        tasks=1 << (order.repeats - 1).bit_length(),
        states=order.entries,
        layout=order.cutset,
        is_stepwise=order.is_wide or not order.cutset,
    )


class BucketElimination:
    """Answers for one task: a state of the cutset. Inside, nodes are numbered by their steps, with the cutset last."""

    def __init__(self, factors: Factors, order: Order) -> None:
        nodes = [node for node, _ in order.steps] + list(order.cutset)
        self._order, self._steps, self._places = order, len(order.steps), np.argsort(nodes)
        places = self._places.tolist()
        self._sizes = [factors.sizes[node] for node in nodes]
        self._scopes = [tuple(sorted([places[other] for other in scope])) for _, scope in order.steps]
        # The last of each of these is for what has no node left, and so goes into the total.
        self._children: list[list[int]] = [[] for _ in range(self._steps + 1)]
        self._tables: list[list[Table]] = [[] for _ in range(self._steps + 1)]
        for node, scope in enumerate(self._scopes):
            self._children[scope[0] if scope else -1].append(node)
        for scope, values in factors.tables:
            moved = [places[node] for node in scope]
            if (rising := sorted(moved)) != moved:
                values = values.transpose(0, *[1 + moved.index(node) for node in rising])
            self._tables[min([self._steps, *rising[:1]])].append(Table(tuple(rising), values))
        self._contractor = (KernelContractor if order.is_large else NumpyContractor)(self._sizes, factors.grid)
        self._room = threading.Semaphore(max(1, _KEPT_ENTRIES >> order.width))

    def log_z(self, task: int, crew: Crew = ALONE) -> PartialSum:
        moves = [_Move("pass", node, 0, self._steps) for node in range(self._steps)]
        return PartialSum(self._total(self._walk(task, moves, {}, crew), task))

    def marginals(self, task: int, crew: Crew = ALONE) -> PartialSum:
        """The values are the probabilities of each node's values, one node after another."""
        starts = [0, *accumulate(self._sizes)]
        chances = np.zeros(starts[-1])
        for node, value in self._cut(task).items():
            chances[starts[node] + value] = 1

        def back(node: int, choices: Floats, memory: Memory) -> None:
            scope = (node, *self._scopes[node])
            with np.errstate(under="ignore"):
                joint = choices * memory.pop(f"belief {node}", np.ones(1))
            memory["chances"][starts[node] : starts[node + 1]] = joint.sum(axis=1)
            known = Table(scope, joint.reshape([self._sizes[each] for each in scope]))
            for child in sorted(self._children[node], key=lambda child: -len(self._scopes[child])):
                # A narrow belief comes far sooner from the one before it, if that holds its scope.
                if not set(known.scope).issuperset(self._scopes[child]):
                    known = Table(scope, joint.reshape([self._sizes[each] for each in scope]))
                known = _summed_onto(known, self._scopes[child])
                memory[f"belief {child}"] = known.values.reshape(-1)

        memory = self._walk(task, self._there_and_back, {"chances": chances}, crew, back=back)
        parts = [memory["chances"][starts[place] : starts[place + 1]] for place in self._places.tolist()]
        return PartialSum(self._total(memory, task), np.concatenate([np.zeros(0), *parts]))

    def maxima(self, task: int, crew: Crew = ALONE, *, sums: Collection[int] = (), slack: float = 0.0) -> Maxima:
        """Follow the best choices backward, and with them every other that loses less than the slack.

        The nodes in `sums`, which must go before all their neighbours, are summed out instead.
        """
        summed_out = {int(self._places[node]) for node in sums}
        most_ties = max(1, min(_MAX_TIES, _TIE_ENTRIES // max(1, len(self._sizes))))

        def back(node: int, choices: Floats, memory: Memory) -> None:
            if node in summed_out:
                return
            states, regrets = memory["states"], memory["regrets"]
            losses = regrets + choices[:, self._positions(node, states)]
            states[node] = best = losses.argmin(axis=0)
            losses[best, np.arange(len(best))] = np.inf
            if len(tied := np.flatnonzero(losses < slack)):
                tied, dropped = np.split(tied[np.argsort(losses.flat[tied], kind="stable")], [most_ties - len(best)])
                memory["least"] = np.minimum(memory["least"], losses.flat[dropped].min(initial=math.inf))
            if len(tied):
                others = states[:, tied % len(best)]
                others[node] = tied // len(best)
                memory["states"], memory["regrets"] = np.hstack([states, others]), np.append(regrets, losses.flat[tied])

        memory = {"states": self._first_states(task, 1), "regrets": np.zeros(1), "least": np.full(1, math.inf)}
        memory = self._walk(task, self._there_and_back, memory, crew, summed_out, back)
        return Maxima(self._total(memory, task), memory["states"][self._places], float(memory["least"][0]))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> States:
        states = self._first_states(task, count)

        def back(node: int, choices: Floats, _: Memory) -> None:
            states[node] = drawn_from(choices, self._positions(node, states), rng)

        self._walk(task, self._there_and_back, {}, ALONE, back=back)
        return states[self._places]

    @cached_property
    def _there_and_back(self) -> list[_Move]:
        """Only one segment of steps keeps its choices. The way back works the earlier ones out again."""
        order = self._order
        kept = max(_KEPT_ENTRIES, math.sqrt(order.entries // order.repeats * (2 << order.width)))
        ends = np.flatnonzero(np.diff(np.cumsum(order.step_entries, dtype=np.float64) // kept)) + 1
        segments = list(pairwise([0, *ends.tolist(), self._steps]))
        moves = [_Move("pass", node, start, stop) for start, stop in segments[:-1] for node in range(start, stop)]
        for start, stop in reversed(segments):
            moves += [_Move("keep", node, start, stop) for node in range(start, stop)]
            moves += [_Move("back", node, start, stop) for node in reversed(range(start, stop))]
        return moves

    def _walk(
        self,
        task: int,
        moves: list[_Move],
        memory: Memory,
        crew: Crew,
        sums: Collection[int] | None = None,
        back: Callable[[int, Floats, Memory], None] = lambda *_: None,
    ) -> Memory:
        """Make the moves. All that one leaves for the next is in `memory`, so the work can pause between any two."""
        if task >= self._order.repeats:
            return memory
        cut, first = self._cut(task), 0
        # Another version of hardplus may have planned other moves.
        plan = zlib.crc32(repr((self._places.tolist(), moves[-1:], len(moves))).encode())
        if crew.paused is not None and crew.paused.plan == plan:
            first, memory = crew.paused.moves, dict(crew.paused.memory)
        work = list(accumulate(self._order.step_entries[move.node] for move in moves))
        with self._room:
            for made, move in enumerate(moves[first:], start=first + 1):
                if move.kind == "back":
                    back(move.node, memory.pop(f"choices {move.node}"), memory)
                else:
                    how = Contraction(sums is None or move.node in sums, keeps_choices=move.kind == "keep")
                    self._forward(move, how, cut, memory, crew)
                crew.reach(Pause(plan, made, work[made - 1] / work[-1], memory))
        return memory

    def _forward(self, move: _Move, how: Contraction, cut: dict[int, int], memory: Memory, crew: Crew) -> None:
        node, scope = move.node, self._scopes[move.node]
        tables = self._own_tables(node, cut)
        for child in self._children[node]:
            # What came from an earlier segment is needed again on the way back.
            is_needed = move.kind == "pass" and child < move.start
            values = memory[f"message {child}"] if is_needed else memory.pop(f"message {child}")
            tables.append(Table(self._scopes[child], values))
        message, choices = self._contractor.contract(tables, (node, *scope), how, crew)
        if not (how.keeps_choices and scope and scope[0] >= move.stop):
            memory[f"message {node}"] = message
        if how.keeps_choices:
            memory[f"choices {node}"] = choices

    def _own_tables(self, node: int, cut: dict[int, int]) -> list[Table]:
        if not cut:
            return list(self._tables[node])
        tables = []
        for scope, values in self._tables[node]:
            fixed = [cut[other] for other in scope if other in cut]
            tables.append(Table(scope[: len(scope) - len(fixed)], at(values, *fixed)))
        return tables

    def _total(self, memory: Memory, task: int) -> Floats:
        if task >= self._order.repeats:
            return np.array([-np.inf, 0.0])
        constants = [values for _, values in self._own_tables(-1, self._cut(task))]
        roots = [memory[f"message {node}"] for node in self._children[-1]]
        return summed(np.array([np.zeros(2), *constants, *roots]).T)

    def _cut(self, task: int) -> dict[int, int]:
        """Return the value of each node of the cutset. Tasks past its last state only make up a power of two."""
        values = {}
        for node in range(self._steps, len(self._sizes)):
            task, values[node] = divmod(task, self._sizes[node])
        return values

    def _first_states(self, task: int, count: int) -> States:
        """Only the cutset is filled in."""
        states = np.zeros((len(self._sizes), count), dtype=np.min_scalar_type(max(self._sizes, default=0)))
        for node, value in self._cut(task).items():
            states[node] = value
        return states

    def _positions(self, node: int, states: States) -> Ints:
        """Return where the node's choices are for each state."""
        positions = np.zeros(states.shape[1], dtype=np.int64)
        for other in self._scopes[node]:
            positions = positions * self._sizes[other] + states[other]
        return positions


def _summed_onto(joint: Table, narrower: Scope) -> Table:
    # One axis at a time, which is much faster than NumPy's sum over many short axes.
    values, axis = joint.values, 0
    for node in joint.scope:
        if node in narrower:
            axis += 1
        else:
            values = reduce(np.add, values.transpose(axis, *range(axis), *range(axis + 1, values.ndim)))
    return Table(narrower, values)
