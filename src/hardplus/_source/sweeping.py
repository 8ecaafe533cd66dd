"""The route that sets one variable after another, and merges the partial states that have the same future.

A partial state is the values that later tables still need, and the level of each sum that has begun. Only those that
can be reached are kept, which suits weighted sums and tight constraints, where a table would be nearly empty.
"""

import math
import random
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Floats, Ints
from hardplus._exact.buckets import Factors, Maxima
from hardplus._exact.contraction import Contraction, States, Table, at, drawn_from, first_taken_out
from hardplus._exact.ordering import sweep_order
from hardplus._exact.route import PartialSum, Route
from hardplus._source.problem import Problem, Steps
from hardplus._source.sums import rests

_SECONDS_AN_EDGE, _SECONDS_AN_ENTRY = 1.5e-7, 1e-8
_MAX_EDGES, _MAX_LAYER_ENTRIES = 1 << 26, 1 << 26


class _Layer(NamedTuple):
    node: int
    # For each of its values and each partial state before it: the log-weight, in two parts, and the state after it.
    logs: Floats
    children: NDArray[np.int32]


class _Schedule:
    """What is due once each node has its value, if they are set in this order."""

    def __init__(self, problem: Problem, order: list[int]) -> None:
        self.order, places = order, np.argsort(order).tolist()
        self.tables: dict[int, list[Table]] = defaultdict(list)
        # The number of a sum, one of its steps, and what the later ones can add. The last step has None.
        self.steps: dict[int, list[tuple[int, Steps, tuple[int, int] | None]]] = defaultdict(list)
        self.needed_until = list(places)
        # How log2 of a bound on the number of partial states changes at each place.
        changes = np.zeros(len(order) + 1)

        def due(scope: tuple[int, ...]) -> int:
            last: int = max(places[node] for node in scope)
            for node in scope:
                self.needed_until[node] = max(self.needed_until[node], last)
            return last

        for table in problem.tables:
            self.tables[due(table.scope)].append(table)
        for number, total in enumerate(problem.sums):
            steps = sorted(total.steps, key=lambda step: due(step.scope))
            span, states, width = 1, 1, 0.0
            for step, rest in zip(steps, rests(steps), strict=True):
                self.steps[place := due(step.scope)].append((number, step, None if step is steps[-1] else rest))
                span, states = span + int(np.ptp(step.values)), min(states * step.values.size, 1 << 62)
                changes[place] -= width - (width := math.log2(min(span, states, 1 + rest[1] - rest[0])))
        np.add.at(changes, places, np.log2(problem.sizes))
        np.add.at(changes, self.needed_until, -np.log2(problem.sizes))
        self.width = float(np.logaddexp2.reduce(changes.cumsum()))


def sweep_route(problem: Problem, seconds: float) -> Route | None:
    """Its cost cannot be foreseen, so this does most of the work, and gives up after about so long."""
    schedule = min((_Schedule(problem, order) for order in _orders(problem)), key=lambda each: each.width)
    if (layers := _layers(problem, schedule, seconds)) is None:
        return None
    edges, widest = sum(layer.children.size for layer in layers), max(layer.children.shape[1] for layer in layers)
    description = f"{len(layers):,} variables in turn, with up to {widest:,} partial sums and states"
    return Route("sweep", description, math.log10(_SECONDS_AN_EDGE * edges), partial(_Sweep, layers, problem.grid))


def _orders(problem: Problem) -> list[list[int]]:
    """The source's own order, one along the tables, and the largest steps first, which soon settles a comparison."""
    nodes, sways = list(range(len(problem.nodes))), np.zeros(len(problem.nodes))
    for scope, values in (step for total in problem.sums for step in total.steps):
        sways[list(scope)] = np.maximum(sways[list(scope)], np.ptp(values))
    along = sweep_order(Factors(problem.sizes, problem.tables, problem.grid).graph(), random.Random(0))
    return [np.argsort(-sways, kind="stable").tolist(), nodes, along]


def _layers(problem: Problem, schedule: _Schedule, seconds: float) -> list[_Layer] | None:
    values: dict[int, Ints] = {}
    levels: dict[int, Ints] = {}
    layers, count, edges = [], 1, 0
    for place, node in enumerate(schedule.order):
        size, columns = problem.sizes[node], 1 + len(values) + len(levels) + len(schedule.steps[place])
        edges += size * count
        seconds -= size * count * (_SECONDS_AN_EDGE + _SECONDS_AN_ENTRY * (columns + len(schedule.tables[place])))
        if seconds < 0 or edges > _MAX_EDGES or size * count * columns > _MAX_LAYER_ENTRIES:
            return None
        values, levels = ({key: np.tile(column, size) for key, column in each.items()} for each in (values, levels))
        values[node], logs = np.repeat(np.arange(size), count), np.zeros((2, size * count))
        for scope, table in schedule.tables[place]:
            logs += at(table, *(values[other] for other in scope))
        for number, (scope, amounts), rest in schedule.steps[place]:
            total = problem.sums[number]
            reached = levels.pop(number, total.start) + at(amounts, *(values[other] for other in scope))
            if rest is None:
                logs += total.logs(reached, problem.grid)
            else:
                levels[number], is_alive = total.merged(reached, *rest)
                logs[0, ~is_alive] = -np.inf
        values = {other: column for other, column in values.items() if schedule.needed_until[other] > place}

        # Where nothing is allowed, one forbidden state goes on, so that no layer is empty.
        alive = np.flatnonzero(logs[0] > -np.inf) if logs[0].max() > -np.inf else np.zeros(1, dtype=np.int64)
        keys = _keys([column[alive] for column in (*values.values(), *levels.values())], len(alive))
        children = np.zeros(size * count, dtype=np.int32)
        _, firsts, children[alive] = np.unique(keys, return_index=True, return_inverse=True)
        layers.append(_Layer(node, logs.reshape(2, size, count), children.reshape(size, count)))
        values, levels = ({key: column[alive[firsts]] for key, column in each.items()} for each in (values, levels))
        count = len(firsts)
    return layers


def _keys(columns: list[Ints], rows: int) -> Ints:
    """Return a number for each row, which is the same just where the rows are."""
    keys, span = np.zeros(rows, dtype=np.int64), 1
    for column in columns:
        least, width = int(column.min()), int(column.max()) - int(column.min()) + 1
        if span * width >> 62:
            keys, column = (np.unique(each, return_inverse=True)[1] for each in (keys, column))
            span, least, width = rows, 0, int(column.max()) + 1
        keys, span = keys * width + (column - least), span * width
    return keys


class _Sweep:
    def __init__(self, layers: list[_Layer], grid: float) -> None:
        self._layers, self._grid = layers, grid

    def log_z(self, task: int) -> PartialSum:
        return PartialSum(self._backward(Contraction(is_summed=True))[0])

    def marginals(self, task: int) -> PartialSum:
        log, choices = self._backward(Contraction(is_summed=True, keeps_choices=True))
        chances = {}
        shares: NDArray[Any] = np.ones(1)
        for layer, given_state in zip(self._layers, choices, strict=True):
            with np.errstate(under="ignore"):
                joint = given_state * shares
            chances[layer.node], shares = joint.sum(axis=1), np.bincount(layer.children.ravel(), joint.ravel())
        return PartialSum(log, np.concatenate([chances[node] for node in sorted(chances)]))

    def maxima(self, task: int) -> Maxima:
        log, choices = self._backward(Contraction(is_summed=False, keeps_choices=True))
        return Maxima(
            log, self._forward(choices, 1, lambda regrets, reached: regrets[:, reached].argmin(axis=0)), math.inf
        )

    def draws(self, task: int, count: int, rng: np.random.Generator) -> States:
        choices = self._backward(Contraction(is_summed=True, keeps_choices=True))[1]
        return self._forward(choices, count, partial(drawn_from, rng=rng))

    def _backward(self, how: Contraction) -> tuple[Floats, list[Floats]]:
        logs, kept = np.zeros((2, 1)), []
        for layer in reversed(self._layers):
            logs, choices = first_taken_out(layer.logs + logs[:, layer.children], how.is_summed, self._grid)
            kept += [choices] * how.keeps_choices
        return logs[:, 0], kept[::-1]

    def _forward(self, choices: list[Floats], count: int, choose: Callable[[Floats, Ints], Ints]) -> States:
        widest = max(len(layer.children) for layer in self._layers)
        states, reached = np.empty((len(choices), count), np.min_scalar_type(widest)), np.zeros(count, dtype=np.int64)
        for layer, given_state in zip(self._layers, choices, strict=True):
            states[layer.node] = choose(given_state, reached)
            reached = layer.children[states[layer.node], reached]
        return states
