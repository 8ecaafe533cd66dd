"""The routes for counts and weighted sums: by level, and by elimination along chains of partial sums."""

import math
from functools import partial
from itertools import accumulate

import numpy as np

from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._core.errors import UnsatisfiableError
from hardplus._exact.buckets import BucketElimination, Factors, Maxima, query_cost, route_of
from hardplus._exact.contraction import Scope, States, Table
from hardplus._exact.logs import largest, normalised
from hardplus._exact.ordering import find_order
from hardplus._exact.route import PartialSum, Query, Route
from hardplus._source.problem import Problem, Steps, Sum
from hardplus._source.tabulating import as_table
from hardplus._support.numerics import split
from hardplus._support.wording import counted

# A partial sum is a node if it has up to so many values. Otherwise the whole sum is one table, up to so many entries.
_MAX_PARTIAL_SUMS, _MAX_ENTRIES = 64, 1 << 22


def elimination_route(problem: Problem, query: Query, seconds_to_beat: float) -> Route | None:
    sizes, tables = list(problem.sizes), list(problem.tables)
    for each in problem.sums:
        shape = [sizes[node] for node in each.scope]
        if (links := _chain(each, len(sizes), problem.grid)) is not None:
            sizes += [values.shape[-1] for _, values in links[:-1]]
            tables += links
        elif math.prod(shape) <= _MAX_ENTRIES:
            tables.append(as_table(each, shape, problem.grid))
        else:
            return None
    factors = Factors(sizes, tables, problem.grid)
    if (order := find_order(factors.graph(), sizes, seconds_to_beat / query_cost(query))) is None:
        return None
    nodes = counted(len(problem.nodes), "variable")
    if len(sizes) > len(problem.nodes):
        nodes += f" and {counted(len(sizes) - len(problem.nodes), 'partial sum')}"
    return route_of(order, query, nodes, partial(BucketElimination, factors, order))


def rests(steps: list[Steps]) -> list[tuple[int, int]]:
    """Return the least and the most that the steps after each one can add."""
    ends = [[0, *accumulate(int(end(values)) for _, values in steps[:0:-1])][::-1] for end in (np.min, np.max)]
    return list(zip(*ends, strict=True))


def _chain(total: Sum, first_node: int, grid: float) -> list[Table] | None:
    """Return a table for each step, over its nodes and the partial sums before and after it, which are new nodes."""
    links, levels, before = list[Table](), np.array(total.start), Scope()
    steps = sorted(total.steps, key=lambda step: step.scope)
    for (scope, values), rest in zip(steps[:-1], rests(steps), strict=False):
        reached, is_alive = total.merged(np.add.outer(values, levels), *rest)
        levels = np.unique(reached[is_alive] if is_alive.any() else reached)
        if len(levels) > _MAX_PARTIAL_SUMS or reached.size * len(levels) > _MAX_ENTRIES:
            return None
        link = np.zeros((2, *reached.shape, len(levels)))
        link[0, reached[..., None] != levels] = -np.inf
        links.append(Table((*scope, *before, first_node + len(links)), link))
        before = links[-1].scope[-1:]
    if steps[-1].values.size * levels.size > _MAX_ENTRIES:
        return None
    return [*links, Table((*steps[-1].scope, *before), total.logs(np.add.outer(steps[-1].values, levels), grid))]


def levels_route(problem: Problem) -> Route | None:
    """For a problem that is nothing but one function of how many of its bits have a certain value each."""
    if problem.tables or len(problem.sums) != 1 or set(problem.sizes) != {2}:
        return None
    steps = sorted(problem.sums[0].steps, key=lambda step: step.scope)
    if any(len(scope) > 1 for scope, _ in steps) or len(steps) != len(problem.nodes):
        return None
    amounts = np.array([values for _, values in steps])
    if len(set(np.ptp(amounts, axis=1).tolist())) > 1:
        return None
    description = f"the {len(steps) + 1:,} levels of a count of {len(steps):,} variables"
    return Route("symmetric", description, math.log10(len(steps)) - 6, partial(_Levels, problem, amounts))


class _Levels:
    def __init__(self, problem: Problem, amounts: Ints) -> None:
        (total,), self._counts = problem.sums, np.arange(len(amounts) + 1)
        # The value of each node that counts.
        self._counted = amounts.argmax(axis=1)
        levels = total.start + amounts.min(axis=1).sum() + np.ptp(amounts[0]) * self._counts
        self._logs = total.logs(levels, problem.grid)
        if self._logs[0].max() == -np.inf:
            raise UnsatisfiableError
        # The logs of the binomials, as running sums that do not drift.
        ratios = np.log((len(amounts) - self._counts[:-1]) / self._counts[1:])
        self._binomials = split(np.append(0, ratios), problem.grid).cumsum(axis=1)

    def log_z(self, task: int) -> PartialSum:
        return PartialSum(self._shares()[0])

    def marginals(self, task: int) -> PartialSum:
        log, shares = self._shares()
        chances = np.array([shares @ self._counts[::-1], shares @ self._counts]) / len(self._counted)
        return PartialSum(log, np.where(self._counted[:, None], chances, chances[::-1]).reshape(-1))

    def maxima(self, task: int) -> Maxima:
        best = largest(self._logs)
        return Maxima(self._logs[:, best], self._states(self._counts[:-1, None] < best), math.inf)

    def draws(self, task: int, count: int, rng: np.random.Generator) -> States:
        counts = rng.choice(self._counts, count, p=self._shares()[1])
        return self._states(rng.permuted(self._counts[:-1, None] < counts, axis=0))

    def _shares(self) -> tuple[Floats, Floats]:
        return normalised(self._logs + self._binomials)

    def _states(self, is_counted: Mask) -> States:
        states: States = (is_counted == self._counted[:, None]).view(np.uint8)
        return states
