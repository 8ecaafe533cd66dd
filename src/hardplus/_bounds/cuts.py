"""Lays ranges out as matrices: a row for each state of some variables, and a column for each state of the rest.

The bounds across a cut hold for any choice of rows and columns, so those with no allowed state are left out.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from hardplus._bounds.relaxations import WORD_BITS, Levels, Relaxation, States, on_sub_cube
from hardplus._core.arrays import Floats, Ints
from hardplus._support.budget import NANOSECOND
from hardplus._support.numerics import log_binomials

# Levels further from the middle are left out, like those with under a ten-thousandth of the middle's states.
_MAX_REACH = 60
_RARE = math.log(1e-4)
_WINDOWS = (1, 2, 3, 4, 6, 8, 16, 32)
# The estimated seconds that all the searches for even cuts may take. Lopsided ones get a third as much.
_SEARCH_WORK = 0.08
# Up to this many variables, an even cut in a plain order is tried as well.
_SMALL = 12


@dataclass(frozen=True, eq=False)
class Cut:
    """Entry (i, j) is class `classes[i, j]` of `ranges`, and stands for exp(rows[i] + columns[j]) states."""

    ranges: Relaxation
    classes: Ints
    rows: Floats
    columns: Floats
    sides: tuple[int, int]
    place: str

    @property
    def log_counts(self) -> Floats:
        return np.add.outer(self.rows, self.columns)

    @property
    def words(self) -> str:
        return f"across a cut of {self.sides[0]} against {self.sides[1]} variables{self.place}"


def cuts_of(
    cubes: list[Levels | States], most_entries: int, is_worthwhile: Callable[[Relaxation, int], bool] = lambda *_: True
) -> Iterator[Cut]:
    """Yield promising cuts. Even ones have the highest rank, and lopsided ones have the least weight to cross them.

    `is_worthwhile` is asked just before each, with the number of variables on its smaller side.
    """
    for ranges in cubes:
        size = ranges.size
        for side in sorted({size // 2, max(size // 4, 1), min(2, size // 2), 1}, reverse=True):
            if isinstance(ranges, Levels):
                yield _level_cut(ranges, 0, (side, size - side), ranges.place)
            elif size <= WORD_BITS and is_worthwhile(ranges, side):
                work = _SEARCH_WORK / len(cubes) / (1 if side == size // 2 else 3)
                yield _searched_cut(ranges, side, most_entries, work)
                # The merit is only an estimate, and a table's own order is often a natural one.
                if size <= _SMALL and side == size // 2 and is_worthwhile(ranges, side):
                    yield _searched_cut(ranges, side, most_entries, 0.0)
        if isinstance(ranges, Levels):
            sharpest = 1 + int(np.argmax(np.maximum(*ranges.bends)))
            for side in (side for side in _WINDOWS if 2 * side < size):
                start = min(max(sharpest - side, 0), size - 2 * side)
                yield _level_cut(ranges, start, (side, side), on_sub_cube(2 * side))


def _level_cut(ranges: Levels, start: int, sides: tuple[int, int], place: str) -> Cut:
    """`start` variables are fixed to 1, and the others outside the cut to 0."""
    levels, counts = [], []
    for side in sides:
        logs = log_binomials(side)
        levels.append(np.flatnonzero((logs > logs.max() + _RARE) & (abs(np.arange(side + 1) - side / 2) <= _MAX_REACH)))
        counts.append(logs[levels[-1]])
    return Cut(ranges, start + np.add.outer(levels[0], levels[1]), counts[0], counts[1], sides, place)


def _searched_cut(ranges: States, side: int, most_entries: int, work: float) -> Cut:
    """Start from the better of two plain orders, then swap variables across the cut for as long as that helps."""
    numbers, heights = ranges.numbers(ranges.allowed), ranges.typical[ranges.allowed] - ranges.typical.min()
    heights = (heights / (heights.max() or 1.0)).astype(np.float32)
    # Where most rows and columns are empty, their means are next to nothing.
    is_dense = len(numbers) > 2.0 ** (ranges.size - 4)

    def laid_out(order: list[int]) -> tuple[Ints, Ints, NDArray[np.float32]]:
        mask = sum(map(ranges.bit, order[:side]))
        rows, at_row = _commonest(numbers & mask, math.isqrt(most_entries))
        columns, at_column = _commonest(numbers & ~mask, most_entries // len(rows))
        # What is left out lands in a last row or column.
        matrix = np.zeros((len(rows) + 1, len(columns) + 1), dtype=np.float32)
        matrix[at_row, at_column] = heights
        return rows, columns, _centred(matrix[:-1, :-1]) if is_dense else matrix[:-1, :-1]

    order = list(range(ranges.size))
    swaps = list(product(range(side), range(side, ranges.size)))
    np.random.default_rng(0).shuffle(swaps)
    rows, columns, matrix = laid_out(order)
    best, stalled = _merit(matrix), -1
    trials = int(work / NANOSECOND / (200_000 + 30 * len(numbers) + matrix.size * (5 + len(rows) / 50)))
    # One variable against the rest gets a trial for each.
    for trial in range(-1, max(trials, len(swaps) * (side == 1 and is_dense))):
        other, (left, right) = order.copy(), swaps[trial % len(swaps)]
        other[left], other[right] = order[right], order[left]
        other = other if trial >= 0 else order[::2] + order[1::2]
        layout = laid_out(other)
        if (merit := _merit(layout[2])) > best * 1.001:
            best, order, (rows, columns, _), stalled = merit, other, layout, 0
        elif (stalled := stalled + 1) >= len(swaps):
            break
    classes = ranges.find(np.add.outer(rows, columns))
    return Cut(ranges, classes, np.zeros(len(rows)), np.zeros(len(columns)), (side, ranges.size - side), ranges.place)


def _commonest(keys: Ints, most: int) -> tuple[Ints, Ints]:
    """Return the commonest keys, and the place of each key among them, which is their number if it is left out."""
    if keys.max() < 8 * len(keys):
        # Counting is several times as fast as sorting.
        counts = np.bincount(keys)
        distinct, inverse = np.arange(len(counts)), keys
    else:
        distinct, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    kept = np.flatnonzero(counts)
    if len(kept) > most:
        kept = kept[np.argsort(-counts[kept], kind="stable")[:most]]
    places = np.full(len(counts), len(kept))
    places[kept] = np.arange(len(kept))
    return distinct[kept], places[inverse]


def _centred(matrix: NDArray[np.float32]) -> NDArray[np.float32]:
    matrix = matrix - matrix.mean(axis=0)
    return np.asarray(matrix - matrix.mean(axis=1, keepdims=True))


def _merit(matrix: NDArray[np.float32]) -> float:
    """Return a lower estimate of the sum of the singular values, for a fraction of their cost."""
    gram = matrix @ matrix.T
    return math.pow(np.trace(gram), 1.5) / (float(np.linalg.norm(gram)) or 1.0)
