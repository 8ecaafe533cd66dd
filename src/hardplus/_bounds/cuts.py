"""Lays demands out as matrices: a row for each state of some variables, and a column for each state of the rest."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from hardplus._bounds.demands import Demands, Levels, States, on_sub_cube
from hardplus._core.arrays import Floats, Ints
from hardplus._support.numerics import log_binomials

# Levels further from the middle are left out, like those with under a ten-thousandth of the middle's states.
_MAX_REACH = 60
_RARE = math.log(1e-4)
_WINDOWS = (1, 2, 3, 4, 6, 8, 16, 32)
# Each trial of a cut costs at least this many multiplications' worth of time.
_TRIAL_COST = 2e7


@dataclass(frozen=True, eq=False)
class Cut:
    """Entry (i, j) is class `classes[i, j]` of `view`, and stands for exp(rows[i] + columns[j]) states."""

    view: Demands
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


def cuts_of(view: Levels | States, budget: float) -> Iterator[Cut]:
    """Yield promising cuts. Even ones have the highest rank, and lopsided ones have the least weight to cross them."""
    smaller_sides = sorted({view.size // 2, 1, *([min(2, view.size // 2), max(view.size // 4, 1)] if budget else [])})
    if isinstance(view, States):
        rng = np.random.default_rng(0)
        for side in smaller_sides:
            yield _table_cut(view, side, budget / 2 if side == view.size // 2 else budget / 6, rng)
        return
    for side in smaller_sides:
        yield _level_cut(view, 0, (side, view.size - side), view.place)
    sharpest = 1 + int(np.argmax(np.maximum(*view.bends)))
    for side in _WINDOWS:
        if 2 * side < view.size:
            start = min(max(sharpest - side, 0), view.size - 2 * side)
            yield _level_cut(view, start, (side, side), on_sub_cube(2 * side))


def _level_cut(view: Levels, start: int, sides: tuple[int, int], place: str) -> Cut:
    """`start` variables are fixed to 1, and the others outside the cut to 0."""
    levels, counts = [], []
    for side in sides:
        logs = log_binomials(side)
        levels.append(np.flatnonzero((logs > logs.max() + _RARE) & (abs(np.arange(side + 1) - side / 2) <= _MAX_REACH)))
        counts.append(logs[levels[-1]])
    return Cut(view, start + np.add.outer(levels[0], levels[1]), counts[0], counts[1], sides, place)


def _table_cut(view: States, side: int, budget: float, rng: np.random.Generator) -> Cut:
    """Start from the better of two plain orders, then swap variables across the cut for as long as that helps."""
    shape = (2,) * view.size
    table = (view.typical / (np.abs(view.typical).max() or 1.0)).astype(np.float32).reshape(shape)

    def merit(order: list[int]) -> float:
        return _merit(table.transpose(order).reshape(1 << side, -1))

    variables = list(range(view.size))
    best, order = max((merit(order), order) for order in (variables, variables[::2] + variables[1::2]))
    swaps = list(product(range(side), range(side, view.size)))
    rng.shuffle(swaps)
    trials, unhelpful = int(budget / max(_TRIAL_COST, 2.0**view.size * (2**side / 8 + 100))), 0
    for trial in range(trials):
        left, right = swaps[trial % len(swaps)]
        other = order.copy()
        other[left], other[right] = order[right], order[left]
        if (found := merit(other)) > best * 1.001:
            best, order, unhelpful = found, other, 0
        elif (unhelpful := unhelpful + 1) >= len(swaps):
            break
    classes = np.arange(1 << view.size).reshape(shape).transpose(order).reshape(1 << side, -1)
    rows, columns = map(np.zeros, classes.shape)
    return Cut(view, classes, rows, columns, (side, view.size - side), view.place)


def _merit(matrix: NDArray[np.float32]) -> float:
    """Return a lower estimate of the sum of the centred matrix's singular values, for a fraction of their cost."""
    matrix = matrix - matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    gram = matrix @ matrix.T
    return math.pow(np.trace(gram), 1.5) / (float(np.linalg.norm(gram)) or 1.0)
