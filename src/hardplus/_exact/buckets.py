"""Bucket elimination on a factor graph: forward for the total, then backward for marginals, draws or a mode."""

import math
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, pairwise
from typing import Any

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._exact.logs import carry_over, hardplus, largest, sigmoid, softplus
from hardplus._exact.ordering import Graph, Order
from hardplus._exact.route import PartialSum

# The tables that wait for each node, by their scope. A table has shape (2,), then an axis for each node of the scope.
_Buckets = dict[int, dict[tuple[int, ...], Floats]]

_KEPT_ENTRIES = 1 << 25
_TIE_ENTRIES, _MAX_TIES = 1 << 23, 1 << 14


@dataclass(frozen=True, eq=False)
class Factors:
    """A log-weight over binary nodes. Its numbers are finite, with coarse and fine parts along their first axis."""

    # A mode maximises over this many first nodes, and a draw returns them. The others are summed out.
    visible: int
    biases: Floats  # (2, nodes)
    edges: Ints  # (edges, 2)
    weights: Floats  # (2, edges)
    tables: Sequence[tuple[list[int], Floats]]  # each with its scope
    grid: float

    def graph(self) -> Graph:
        graph: Graph = {node: set() for node in range(self.biases.shape[1])}
        for one, other in chain(self.edges.tolist(), *(combinations(scope, 2) for scope, _ in self.tables)):
            graph[one].add(other)
            graph[other].add(one)
        return graph


class BucketElimination:
    """A `Solver`. Nodes are renumbered by their step, with the cutset after them all.

    For a mode, `factors` may fall short of the true log-weight by up to `slack`. `log_weights` gives the true one.
    """

    def __init__(self, factors: Factors, order: Order, slack: float, log_weights: Callable[[Bits], Floats]) -> None:
        self._grid, self._steps, self._slack, self._log_weights = factors.grid, len(order.steps), slack, log_weights
        nodes = [node for node, _ in order.steps] + list(order.cutset)
        self._places = np.argsort(nodes)
        self._visible = self._places[: factors.visible]
        places, late = self._places.tolist(), order.late_nodes
        self._scopes = [tuple(sorted(places[other] for other in scope)) for _, scope in order.steps]
        self._summed_in_mode = {places[node] for node in range(factors.visible, len(nodes)) if node not in late}
        self._biases = factors.biases[:, nodes]
        self._edges: list[list[tuple[int, Floats]]] = [[] for _ in nodes]
        ends = np.sort(self._places[factors.edges], axis=1).tolist()
        for (earlier, later), weight in zip(ends, factors.weights.T, strict=True):
            self._edges[earlier].append((later, weight))
        self._tables = [
            (sorted(places[node] for node in scope), table.transpose(0, *1 + np.argsort(self._places[scope])))
            for scope, table in factors.tables
        ]

        # Only one segment of steps keeps its tables. The backward pass works the earlier ones out again.
        entries = np.cumsum([1 << len(scope) for scope in self._scopes], dtype=np.float64)
        kept = max(_KEPT_ENTRIES, math.sqrt((order.entries >> len(order.cutset)) * (2 << order.width)))
        self._segment_starts = [0, *(np.flatnonzero(np.diff(entries // kept)) + 1).tolist()]
        self._memory = threading.Semaphore(max(1, _KEPT_ENTRIES >> order.width))

    def log_z(self, task: int) -> PartialSum:
        with self._memory:
            buckets = self._buckets(task)
            for node in range(self._steps):
                self._eliminate(node, buckets, task, summed=True)
            return PartialSum(self._total(buckets))

    def marginals(self, task: int) -> PartialSum:
        chances = self._first_states(task, 1)[:, 0].astype(np.float64)
        children = defaultdict(list)
        for node, scope in enumerate(self._scopes):
            children[scope[0] if scope else None].append(node)
        beliefs = dict.fromkeys(children[None], np.ones(()))
        with self._memory, np.errstate(under="ignore"):
            log, backward = self._forward_backward(task, range(self._steps))
            for node, odds in backward:
                belief, joint = beliefs.pop(node), np.empty((2, *odds.shape))
                joint[1] = belief * sigmoid(odds)
                joint[0] = belief - joint[1]
                chances[node] = joint[1].sum()
                for child in children[node]:
                    beliefs[child] = _summed_onto(joint, (node, *self._scopes[node]), self._scopes[child])
        return PartialSum(log, chances[self._places])

    def mode(self, task: int) -> PartialSum:
        """Follow the best choices backward, and with them every other that loses less than the slack."""
        states, regrets, least_dropped = self._first_states(task, 1), np.zeros(1), math.inf
        most_ties = max(1, min(_MAX_TIES, _TIE_ENTRIES // max(1, len(states))))
        with self._memory:
            top, backward = self._forward_backward(task, self._summed_in_mode)
            for node, odds in backward:
                if node in self._summed_in_mode:
                    continue
                log_odds = self._look_up(odds, node, states)
                states[node] = log_odds > 0
                losses = regrets + np.abs(log_odds)
                if len(tied := np.flatnonzero(losses < self._slack)):
                    tied, dropped = np.split(tied[np.argsort(losses[tied], kind="stable")], [most_ties - len(regrets)])
                    least_dropped = min(least_dropped, losses[dropped].min(initial=math.inf))
                if len(tied):
                    others = states[:, tied]
                    others[node] ^= 1
                    states, regrets = np.hstack([states, others]), np.append(regrets, losses[tied])
        candidates = states[self._visible].T
        logs = self._log_weights(candidates)
        best = largest(logs)
        gap = float((top - logs[:, best]).sum()) + self._slack - least_dropped
        return PartialSum(logs[:, best], candidates[best].astype(np.float64), max(0.0, gap))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        states = self._first_states(task, count)
        with self._memory:
            for node, odds in self._forward_backward(task, range(self._steps))[1]:
                states[node] = rng.random(count) < sigmoid(self._look_up(odds, node, states))
        return states[self._visible].T

    def _is_on(self, node: int, task: int) -> bool:
        return bool(task >> (node - self._steps) & 1)

    def _first_states(self, task: int, count: int) -> Bits:
        """Return shape (nodes, count), with the cutset filled in."""
        states = np.zeros((len(self._edges), count), dtype=np.uint8)
        for node in range(self._steps, len(states)):
            states[node] = self._is_on(node, task)
        return states

    def _look_up(self, odds: Floats, node: int, states: Bits) -> Floats:
        positions = np.zeros(states.shape[1], dtype=np.int64)
        for other in self._scopes[node]:
            positions += positions + states[other]
        return odds.ravel()[positions]

    def _field(self, node: int, task: int) -> Floats:
        """Return a node's bias, with the weights from the later nodes of the cutset that are on."""
        terms = (weight for other, weight in self._edges[node] if other >= self._steps and self._is_on(other, task))
        return sum(terms, self._biases[:, node])

    def _buckets(self, task: int) -> _Buckets:
        terms = (self._field(node, task) for node in range(self._steps, len(self._edges)) if self._is_on(node, task))
        buckets: _Buckets = {}
        self._post(buckets, (), sum(terms, np.zeros(2)))
        for scope, table in self._tables:
            cut = [int(self._is_on(node, task)) for node in scope if node >= self._steps]
            index: Any = ..., *cut
            self._post(buckets, tuple(scope[: len(scope) - len(cut)]), np.array(table[index]))
        return buckets

    def _post(self, buckets: _Buckets, scope: tuple[int, ...], table: Floats) -> None:
        """Hand a table to the first node of its scope, or add it to the total. The table is used up."""
        waiting = buckets.setdefault(scope[0] if scope else self._steps, {})
        if scope in waiting:
            table += waiting[scope]
        carry_over(table, self._grid)
        waiting[scope] = table

    def _total(self, buckets: _Buckets) -> Floats:
        return buckets[self._steps][()]

    def _eliminate(self, node: int, buckets: _Buckets, task: int, summed: bool) -> Floats:
        """Pass a node's tables on to the next node of its scope. Return its log-odds given that scope, in two parts."""
        scope = self._scopes[node]
        offs, log_odds = [], [self._field(node, task).reshape(2, *[1] * len(scope))]
        for other, weight in self._edges[node]:
            if other < self._steps:
                log_odds.append(_spread(np.array([[0, weight[0]], [0, weight[1]]]), (other,), scope))
        for (_, *rest), table in buckets.pop(node, {}).items():
            offs.append(_spread(table[:, 0], rest, scope))
            log_odds.append(_spread(table[:, 1] - table[:, 0], rest, scope))
        combined = np.broadcast_to(_added(log_odds), (2,) * (1 + len(scope)))
        message = softplus(combined) if summed else hardplus(combined)
        if offs:
            message += _added(offs)
        self._post(buckets, scope, message)
        return combined

    def _forward_backward(self, task: int, summed: Collection[int]) -> tuple[Floats, Iterator[tuple[int, Floats]]]:
        """Return the total, and each node's log-odds given its scope, last node first."""

        def run(start: int, stop: int, buckets: _Buckets) -> list[tuple[int, Floats]]:
            return [(n, np.add(*self._eliminate(n, buckets, task, n in summed))) for n in range(start, stop)]

        buckets, segments = self._buckets(task), []
        for start, stop in pairwise(self._segment_starts):
            segments.append((start, stop, {node: dict(tables) for node, tables in buckets.items()}))
            run(start, stop, buckets)
        last = run(self._segment_starts[-1], self._steps, buckets)

        def backward(odds: list[tuple[int, Floats]]) -> Iterator[tuple[int, Floats]]:
            while odds or segments:
                odds = odds or run(*segments.pop())
                yield odds.pop()

        return self._total(buckets), backward(last)


def _spread(table: Floats, scope: Collection[int], wider: Iterable[int]) -> Floats:
    return table.reshape(2, *(2 if node in scope else 1 for node in wider))


def _added(tables: list[Floats]) -> Floats:
    """Add the smallest first, so that few sums are of full size."""
    smallest, *others = sorted(tables, key=lambda table: table.size)
    return sum(others, smallest)


def _summed_onto(joint: Floats, scope: tuple[int, ...], narrower: Collection[int]) -> Floats:
    # One axis at a time, which is much faster than NumPy's sum over many short axes.
    for axis in reversed([axis for axis, node in enumerate(scope) if node not in narrower]):
        halves = np.moveaxis(joint, axis, 0)
        joint = halves[0] + halves[1]
    return joint
