"""A target over its source's variables, as tables and sums, and how that is simplified and taken apart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints, Mask
from hardplus._core.errors import UnsatisfiableError
from hardplus._core.terms import LevelTerm, Ridge
from hardplus._core.variables import Variable
from hardplus._exact.contraction import Scope, States, Table, at
from hardplus._support.numerics import split

# Parts of up to so many states go through one elimination together.
_SMALL_PART = 1 << 8


class Node(NamedTuple):
    """A variable: the positions of its bits, and the code of each value that is still possible."""

    units: tuple[int, ...]
    codes: Bits
    # False for what a projection hides: such a node need only have some value that completes a state.
    is_shown: bool = True


def indices_of(variable: Variable, codes: Bits) -> Ints:
    """Return the index of the value that each row of a variable's own bits holds, or -1 if it holds none."""
    return replace(variable, units=tuple(range(len(variable.units))))._indices(codes)


class Steps(NamedTuple):
    """What each state of a few nodes adds to a level."""

    scope: Scope
    values: Ints


@dataclass(frozen=True, eq=False)
class Sum:
    """A function of a whole number, the level, over too many nodes to tabulate. `term` says which function."""

    term: LevelTerm
    start: int
    steps: list[Steps]

    @cached_property
    def scope(self) -> Scope:
        return tuple(sorted({node for scope, _ in self.steps for node in scope}))

    def logs(self, levels: Ints, grid: float) -> Floats:
        return in_parts(self.term.at_levels(levels), grid)

    def merged(self, levels: Ints, least: int, most: int) -> tuple[Ints, Mask]:
        """Return one level for all that have the same future, and which have any, if the rest adds so much."""
        if self._has_period_two:
            return levels % 2, np.ones(levels.shape, dtype=bool)
        breaks = self._breaks
        stretch = np.searchsorted(breaks, levels + least, side="right")
        is_settled = stretch == np.searchsorted(breaks, levels + most, side="right")
        settled = np.concatenate([breaks[:1] - 1 - most, breaks - least])[stretch]
        return np.where(is_settled, settled, levels), ~is_settled | (self.term.at_levels(levels + least) > -np.inf)

    @cached_property
    def _breaks(self) -> Ints:
        return self.term.breaks

    @cached_property
    def _has_period_two(self) -> bool:
        return isinstance(self.term, Ridge) and np.array_equal(self.term.values[2:], self.term.values[:-2])


@dataclass(frozen=True, eq=False)
class Problem:
    """A log-weight over nodes. Scopes rise, and the coarse parts of all logs lie on `grid`."""

    nodes: list[Node]
    tables: list[Table]
    sums: list[Sum]
    grid: float

    @cached_property
    def sizes(self) -> list[int]:
        return [len(node.codes) for node in self.nodes]

    @property
    def is_projected(self) -> bool:
        return not all(node.is_shown for node in self.nodes)

    @property
    def has_constraints(self) -> bool:
        return bool(self.sums) or any(values[0].min() == -np.inf for _, values in self.tables)

    def logs(self, states: States) -> Floats:
        """Return each state's log-weight, in two parts."""
        total = np.zeros((2, states.shape[1]))
        for scope, values in self.tables:
            total += at(values, *states[list(scope)]).reshape(2, -1)
        for each in self.sums:
            levels = np.sum([at(values, *states[list(scope)]) for scope, values in each.steps], axis=0)
            total += each.logs(each.start + levels, self.grid)
        return total


def in_parts(logs: Floats, grid: float) -> Floats:
    """As `split`, for logs that may be -inf."""
    is_allowed = logs > -np.inf
    parts = split(np.where(is_allowed, logs, 0.0), grid)
    parts[0] = np.where(is_allowed, parts[0], -np.inf)
    return parts


def simplified(problem: Problem) -> Problem:
    """Drop the values that some table always forbids, until none is left. A node with one value leaves every scope."""
    kept = _possible_values(problem)
    is_changed = [len(values) < size or size == 1 for values, size in zip(kept, problem.sizes, strict=True)]

    def cut(scope: Scope, values: np.ndarray, first_axis: int) -> tuple[Scope, np.ndarray]:
        if not any(is_changed[node] for node in scope):
            return scope, values
        values, left = at(values, *np.ix_(*(kept[node] for node in scope))), list[int]()
        for node in scope:
            first = values.take([0], axis=(axis := first_axis + len(left)))
            if np.all(values == first):
                values = first.squeeze(axis)
            else:
                left.append(node)
        return tuple(left), values

    tables, sums = [Table(*cut(scope, values, 1)) for scope, values in problem.tables], []
    for each in problem.sums:
        steps = [Steps(*cut(scope, values, 0)) for scope, values in each.steps]
        start = each.start + sum(int(values) for scope, values in steps if not scope)
        if steps := [step for step in steps if step.scope]:
            sums.append(Sum(each.term, start, steps))
        else:
            tables.append(Table((), each.logs(np.array(start), problem.grid)))
    nodes = [node._replace(codes=node.codes[values]) for node, values in zip(problem.nodes, kept, strict=True)]
    return Problem(nodes, [table for table in tables if table.values.any()], sums, problem.grid)


def _possible_values(problem: Problem) -> list[Ints]:
    kept = [np.arange(size) for size in problem.sizes]
    constraints = [(scope, allowed) for scope, values in problem.tables if not (allowed := values[0] > -np.inf).all()]
    watching = defaultdict(list)
    for number, (scope, _) in enumerate(constraints):
        for node in scope:
            watching[node].append(number)
    waiting = dict.fromkeys(range(len(constraints)))
    while waiting:
        scope, allowed = constraints[waiting.popitem()[0]]
        if any(len(kept[node]) < size for node, size in zip(scope, allowed.shape, strict=True)):
            allowed = allowed[np.ix_(*(kept[node] for node in scope))]
        if not (count := np.count_nonzero(allowed)):
            raise UnsatisfiableError
        for axis, node in enumerate(scope):
            # A value goes only if its whole slice is forbidden.
            if (allowed.size - count) * len(kept[node]) >= allowed.size:
                is_possible = allowed.any(axis=tuple(other for other in range(len(scope)) if other != axis))
                if not is_possible.all():
                    kept[node] = kept[node][is_possible]
                    waiting |= dict.fromkeys(watching[node])
    return kept


def independent_parts(problem: Problem) -> Iterator[Problem]:
    """Yield the parts that share no node, without the nodes that have one value. The first has all that is small."""
    from scipy.sparse import coo_array, csgraph

    scopes = [scope for scope, _ in problem.tables] + [each.scope for each in problem.sums]
    links = np.array([(scope[0], node) for scope in scopes for node in scope[1:]], dtype=np.int64).reshape(-1, 2)
    graph = coo_array((np.ones(len(links)), (links[:, 0], links[:, 1])), shape=(len(problem.nodes),) * 2)
    labels = csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
    is_hidden = [not node.is_shown for node in problem.nodes]
    is_small = (np.bincount(labels, np.log2(problem.sizes)) <= np.log2(_SMALL_PART)) & (
        np.bincount(labels, is_hidden) == 0
    )
    owners = np.where(is_small[labels], -1, labels).tolist()

    parts = defaultdict(lambda: Problem([], [], [], problem.grid), {-1: Problem([], [], [], problem.grid)})
    numbers = []
    for node, owner in zip(problem.nodes, owners, strict=True):
        numbers.append(len(parts[owner].nodes) if len(node.codes) > 1 else -1)
        if len(node.codes) > 1:
            parts[owner].nodes.append(node)
    for scope, values in problem.tables:
        parts[owners[scope[0]] if scope else -1].tables.append(Table(_moved(scope, numbers), values))
    for each in problem.sums:
        steps = [Steps(_moved(scope, numbers), values) for scope, values in each.steps]
        parts[owners[each.scope[0]]].sums.append(replace(each, steps=steps))
    yield from parts.values()


def _moved(scope: Scope, numbers: Sequence[int]) -> Scope:
    return tuple([numbers[node] for node in scope])
