"""One step of elimination: add up some tables of log-weights, and sum or maximise their first variable out.

A table has coarse and fine parts, and then an axis for each variable of its scope. A forbidden entry has a coarse
part of -inf, and a finite fine part.
"""

import math
import weakref
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Floats, Ints
from hardplus._exact.route import Crew

Scope = tuple[int, ...]
# Shape (nodes, count): each node's value in each state, in any type that holds it.
States = NDArray[np.integer[Any]]

# Stands in for the largest of entries that are all forbidden, since -inf less -inf is no number.
LOWEST = -np.finfo(np.float64).max
# Below so many entries, NumPy adds two tables sooner than the kernel is called.
_SMALL_SUM = 1 << 10
# A thread is not woken for fewer entries.
_LEAST_SHARE = 1 << 14
# The memory of a few tables of these sizes is kept for later ones.
_RECYCLED_ENTRIES, _SPARE_TABLES = range(1 << 14, 1 << 23), 4
_NO_CHOICES = np.zeros((0, 0))


class Table(NamedTuple):
    scope: Scope
    values: Floats


class Contraction(NamedTuple):
    """What is to become of the first variable."""

    is_summed: bool
    # Whether to return, for each of its values and each state of the others, the value's probability or, where the
    # variable is maximised, how far the value falls short of the best.
    keeps_choices: bool = False


def at(values: NDArray[Any], *index: Any) -> NDArray[Any]:
    """Index the last axes."""
    places: Any = ..., *index
    return np.asarray(values[places])


def first_taken_out(joint: Floats, is_summed: bool, grid: float) -> tuple[Floats, Floats]:
    """Turn shape (2, values, states) into shape (2, states), and return the choices too."""
    top = joint[0].max(axis=0)
    leads = (joint[0] - np.maximum(top, LOWEST)) + joint[1]
    rest = np.where(top > -np.inf, leads.max(axis=0), 0.0)
    choices = rest - leads
    if is_summed:
        with np.errstate(under="ignore"):
            choices = np.exp(-choices)
            total = np.maximum(choices.sum(axis=0), 1.0)
            choices /= total
        rest += np.log(total)
    # The bulk of the fine part moves into the coarse one, so that a long chain of sums does not drift.
    carry = grid * np.rint(rest / grid)
    return np.array([top + carry, rest - carry]), choices


def drawn_from(choices: Floats, positions: Ints, rng: np.random.Generator) -> Ints:
    """Draw a value for each of some states. Rounding cannot pick one whose probability is 0."""
    drawn, left = np.zeros(len(positions), dtype=np.int64), rng.random(len(positions))
    for value, chances in enumerate(row[positions] for row in choices):
        drawn[(left >= 0) & (chances > 0)] = value
        left -= chances
    return drawn


class NumpyContractor:
    """For jobs that end before numba could start. Scopes rise, and `sizes` has each variable's number of values."""

    def __init__(self, sizes: Sequence[int], grid: float) -> None:
        self._sizes, self._grid = sizes, grid

    def contract(self, tables: list[Table], scope: Scope, how: Contraction, crew: Crew) -> tuple[Floats, Floats]:
        """Return the table over the rest of the scope, and any choices, shape (values, states of the rest)."""
        shape = self._shape(scope)
        joint = np.broadcast_to(self._added(tables, scope), (2, *shape)).reshape(2, shape[0], -1)
        result, choices = first_taken_out(joint, how.is_summed, self._grid)
        return result.reshape(2, *shape[1:]), choices

    def _shape(self, scope: Scope) -> list[int]:
        return [self._sizes[node] for node in scope]

    def _added(self, tables: list[Table], scope: Scope) -> Floats:
        """Return what broadcasts to the sum. The smallest come first, so that few sums are of full size."""
        sizes, total = self._sizes, None
        for own, values in sorted(tables, key=_entries):
            spread = values.reshape(2, *[sizes[node] if node in own else 1 for node in scope])
            total = spread if total is None else total + spread
        return np.zeros((2, *[1] * len(scope))) if total is None else total


class KernelContractor(NumpyContractor):
    """Each entry is worked out by itself, so any number of threads gives the same bits."""

    def __init__(self, sizes: Sequence[int], grid: float) -> None:
        # Imported late, since numba takes a second to start.
        from hardplus._exact.contraction_kernel import contract_pair

        super().__init__(sizes, grid)
        self._contract_pair = contract_pair
        self._spares = deque[memoryview](maxlen=_SPARE_TABLES)

    def contract(self, tables: list[Table], scope: Scope, how: Contraction, crew: Crew) -> tuple[Floats, Floats]:
        *smaller, largest = sorted(tables, key=_entries) or [Table((), np.zeros(2))]
        return self._run(self._sum(smaller, crew), largest, scope, scope[0], how, crew)

    def _sum(self, tables: list[Table], crew: Crew) -> Table:
        scope = tuple(sorted({node for table in tables for node in table.scope}))
        if len(tables) < 2 or math.prod(self._shape(scope)) < _SMALL_SUM:
            return Table(scope, self._added(tables, scope))
        total = tables[0]
        for table in tables[1:]:
            scope = tuple(sorted({*total.scope, *table.scope}))
            total = Table(scope, self._run(total, table, scope, None, Contraction(is_summed=False), crew)[0])
        return total

    def _run(
        self, one: Table, other: Table, scope: Scope, first: int | None, how: Contraction, crew: Crew
    ) -> tuple[Floats, Floats]:
        """With no `first` variable to take out, this only adds."""
        axes = scope if first is not None else (-1, *scope)
        shape = self._shape(scope) if first is not None else [1, *self._shape(scope)]
        layout = np.array([shape, [node in one.scope for node in axes], [node in other.scope for node in axes]])
        entries = math.prod(shape[1:])
        result = self._new_table(entries)
        choices = np.empty((shape[0], entries)) if how.keeps_choices else _NO_CHOICES
        left, right = (np.ascontiguousarray(table.values).reshape(2, -1) for table in (one, other))

        arguments = left, right, layout, how.is_summed, self._grid, result, choices, np.zeros(2, dtype=np.int64)
        crew.share(partial(self._contract_pair, *arguments), entries * shape[0] // _LEAST_SHARE)
        return result.reshape(2, *shape[1:]), choices

    def _new_table(self, entries: int) -> Floats:
        """Threads free tables in an order that makes malloc return them to the system, whose fresh pages are slow."""
        if entries not in _RECYCLED_ENTRIES:
            return np.empty((2, entries))
        room = np.empty(2 * entries).data
        with suppress(IndexError):
            for _ in range(len(self._spares)):
                if len(spare := self._spares.popleft()) == len(room):
                    room = spare
                    break
                self._spares.append(spare)
        # Every view of this array keeps it alive.
        whole = np.frombuffer(room)
        weakref.finalize(whole, self._spares.append, room)
        return whole.reshape(2, entries)


def _entries(table: Table) -> int:
    return table.values.size
