"""The remainder: a polynomial with exact coefficients, plus an interval. Units join it as polynomials and tails."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, combinations
from typing import Any, Protocol

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from hardplus._checker.bounds import require
from hardplus._checker.evaluation import row_sums, unit_outputs
from hardplus._checker.intervals import NOTHING, ZERO, Interval, Rationals, exact, exact_array, subset_sums
from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._core.cubes import Cubes
from hardplus._core.network import Network

# Cubes up to this width are multiplied out, so they cancel however they were written.
# Wider ones cancel only against the very same cube.
EXPANDED_WIDTH = 8
# A short step can ask for more products than any memory holds. Each takes the room of its literals and 16 more.
_ROOM = 1 << 27

# One product of literals a row, in any order. A 0 stands for no literal.
Rows = NDArray[np.signedinteger[Any]]


class Remainder:
    """Stands for a function that is the sum of its cubes plus, at each state, some number in `slack`."""

    def __init__(self, model: Network | None = None) -> None:
        """Start from the affine part of a model's g."""
        self.slack = NOTHING
        self._by_width: dict[int, list[tuple[Rows, Rationals]]] = defaultdict(list)
        self._room = _ROOM
        if model is not None:
            biased = np.flatnonzero(model.visible_bias)
            self.add_rows(biased[:, None] + 1, exact_array(model.visible_bias[biased]))
            self.add_constant(exact(model.offset))

    def add_constant(self, number: fmpq) -> None:
        self.slack += Interval.point(number)

    def add_rows(self, rows: Rows, coefficients: Rationals) -> None:
        if len(rows):
            self._by_width[rows.shape[1]].append((rows.astype(np.int32), coefficients))

    def add(self, cubes: Cubes, coefficients: Rationals) -> None:
        widths = cubes.widths
        for width in np.unique(widths).tolist():
            chosen = np.flatnonzero(widths == width)
            self.add_rows(cubes.literals[cubes.starts[chosen, None] + np.arange(width)], coefficients[chosen])

    def add_products(self, cubes: Cubes, sizes: Rationals, degree: int, factor: fmpq) -> None:
        """Add `factor` times the product of each `degree` of the summands, size times cube."""
        if not factor or degree > len(cubes):
            return
        count, width = math.comb(len(cubes), degree), int(cubes.widths.max(initial=0))
        self._room -= count * (degree * width + 16)
        require(self._room >= 0, "it multiplies out too many cubes")
        padded = np.zeros((len(cubes), width), dtype=np.int32)
        padded[np.arange(width) < cubes.widths[:, None]] = cubes.literals
        chosen = np.fromiter(chain.from_iterable(combinations(range(len(cubes)), degree)), dtype=np.int64)
        chosen = chosen.reshape(count, degree)
        self.add_rows(padded[chosen].reshape(count, degree * width), sizes[chosen].prod(axis=1, initial=factor))

    def reduced(self) -> list[tuple[Rows, Rationals]]:
        """Use up the cubes, and return them once each, with the narrow ones multiplied out: a batch for each width."""
        batches = []
        while self._by_width:
            width = max(self._by_width)
            rows, coefficients = map(np.concatenate, zip(*self._by_width.pop(width), strict=True))
            if not width:
                self.add_constant(coefficients.sum())
                continue
            rows, coefficients = self._as_cubes(rows, coefficients)
            for position in range(width if width <= EXPANDED_WIDTH else 0):
                # (1 - x) rest = rest - x rest
                negated = np.flatnonzero(rows[:, position] < 0)
                self.add_rows(np.delete(rows[negated], position, axis=1), coefficients[negated])
                rows[negated, position] *= -1
                coefficients[negated] = -coefficients[negated]
            batches.append(_merged(rows, coefficients))
        return batches

    def _as_cubes(self, rows: Rows, coefficients: Rationals) -> tuple[Rows, Rationals]:
        """Sort each row and drop those that never hold. One with a 0 or a repeat goes back, as a narrower row."""
        rows = np.take_along_axis(rows, np.argsort(2 * np.abs(rows) + (rows < 0), axis=1, kind="stable"), axis=1)
        can_hold = ~np.any((rows[:, 1:] == -rows[:, :-1]) & (rows[:, 1:] != 0), axis=1)
        is_new = np.diff(rows, axis=1, prepend=0) != 0
        widths = np.where(can_hold, is_new.sum(axis=1), -1)
        for width in set(np.unique(widths).tolist()) - {-1, rows.shape[1]}:
            chosen = np.flatnonzero(widths == width)
            self.add_rows(rows[chosen][is_new[chosen]].reshape(len(chosen), width), coefficients[chosen])
        return rows[widths == rows.shape[1]], coefficients[widths == rows.shape[1]]

    def enclosure(self) -> Interval:
        """Use up the cubes, and enclose the function over all states."""
        extents = [subset_sums(coefficients) for _, coefficients in self.reduced()]
        return sum(extents, self.slack)


def _merged(rows: Rows, coefficients: Rationals) -> tuple[Rows, Rationals]:
    """Add up the coefficients of equal rows, and drop those that come to zero."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}").reshape(-1)
    order = np.argsort(keys, kind="stable")
    firsts = np.flatnonzero(np.append(len(rows) > 0, keys[order[1:]] != keys[order[:-1]]))
    sums = np.add.reduceat(coefficients[order], firsts)
    is_left = sums.astype(bool)
    return rows[order[firsts[is_left]]], sums[is_left]


class Expansion(Protocol):
    @property
    def units(self) -> Ints: ...

    def add_to(self, remainder: Remainder, model: Network) -> None:
        """Add the sum of the units' outputs."""


def connections_of(model: Network, units: Ints, width: int) -> tuple[Ints, Floats]:
    """Return the variables, from 1, and the weights of units that each see so many: shape (units, width)."""
    if isinstance(model.weights, np.ndarray):
        block = model.weights.T[units]
        degrees, variables, weights = np.count_nonzero(block, axis=1), block.nonzero()[1], block[block != 0]
    else:
        starts = model.weights.indptr[units]
        degrees = model.weights.indptr[units + 1] - starts
        places = starts[degrees == width, None] + np.arange(width)
        variables, weights = model.weights.indices[places].astype(np.int64), model.weights.data[places]
    require(np.all(degrees == width), "a unit sees another number of variables than its step says")
    return variables.reshape(len(units), width) + 1, weights.reshape(len(units), width)


@dataclass(frozen=True)
class Pairs:
    """A unit on two variables is the polynomial through its four values, whatever its weights."""

    units: Ints

    def add_to(self, remainder: Remainder, model: Network) -> None:
        variables, weights = connections_of(model, self.units, 2)
        bias, (first, second) = exact_array(model.hidden_bias[self.units]), exact_array(weights.T)
        inputs = bias, bias + first, bias + second, bias + first + second
        lows, highs = map(np.array, zip(*(unit_outputs(model, self.units, each) for each in inputs), strict=True))
        neither, only_first, only_second, both = lows
        remainder.slack += Interval(ZERO, (highs - lows).max(axis=0).sum(initial=ZERO))
        remainder.add_constant(neither.sum(initial=ZERO))
        remainder.add_rows(variables[:, :1], only_first - neither)
        remainder.add_rows(variables[:, 1:], only_second - neither)
        remainder.add_rows(variables, both - only_first - only_second + neither)


@dataclass(frozen=True)
class Stars:
    """Each unit's variables are its *root* and its *leaves*.

    The root holds where each of its variables has the value that raises the input. There the output is an affine
    function of the leaves, and elsewhere it is small. Any root is sound, as the misfit of both goes into the slack.
    """

    units: Ints
    # Shape (units, variables of each). All the roots have one width.
    is_root: Mask

    def add_to(self, remainder: Remainder, model: Network) -> None:
        count, width = len(self.units), self.is_root.shape[1]
        root_width = int(self.is_root[0].sum())
        require(len(self.is_root) == count and np.all(self.is_root.sum(axis=1) == root_width), "the roots differ")
        variables, weights = connections_of(model, self.units, width)
        root_weights, leaf_weights = weights[self.is_root].reshape(count, -1), weights[~self.is_root].reshape(count, -1)
        roots = variables[self.is_root].reshape(count, -1) * np.where(root_weights > 0, 1, -1)

        # On the root: the input where every leaf is 0, and its least and greatest values.
        base = exact_array(model.hidden_bias[self.units]) + row_sums(np.maximum(root_weights, 0))
        lowest, highest = base + row_sums(np.minimum(leaf_weights, 0)), base + row_sums(np.maximum(leaf_weights, 0))
        low, high = unit_outputs(model, self.units, lowest)
        if model.activation.is_step:
            # The output is monotone, so it lies between those at the two ends.
            constants = unit_outputs(model, self.units, highest)[0]
            misfit = low - constants
        elif root_width == width:
            constants, misfit = low, high - low
        else:
            # The output less the input is never negative, and falls as the input rises.
            constants, misfit = base, high - lowest
            leaves = variables[~self.is_root].reshape(-1, 1)
            extended = np.hstack([np.repeat(roots, width - root_width, axis=0), leaves])
            remainder.add_rows(extended, exact_array(leaf_weights.reshape(-1)))
        remainder.add_rows(roots, constants)

        # Off the root, the input has lost at least the least of the root's weights. Outputs are monotone, from 0.
        off_root = np.zeros(count, dtype=object)
        if root_width:
            off_root = unit_outputs(model, self.units, highest - exact_array(np.abs(root_weights).min(axis=1)))[1]
        least, most = np.minimum(misfit, off_root), np.maximum(misfit, off_root)
        remainder.slack += Interval(subset_sums(least).low, subset_sums(most).high)


@dataclass(frozen=True)
class Flips:
    """Adds multiples of (rest and x) + (rest and not x) - rest, which is zero. That lets wide cubes cancel."""

    # The last literal of each row is x.
    rows: Ints
    amounts: Floats

    @property
    def units(self) -> Ints:
        return np.zeros(0, dtype=np.int64)

    def add_to(self, remainder: Remainder, model: Network) -> None:
        fits = self.amounts.shape == (len(self.rows),) and np.all(
            (self.rows >= -model.visible) & (self.rows <= model.visible)
        )
        require(fits and np.all(self.rows[:, -1] != 0), "a flip is not on the model's variables")
        amounts, rest = exact_array(self.amounts), self.rows[:, :-1]
        remainder.add_rows(self.rows, amounts)
        remainder.add_rows(np.hstack([rest, -self.rows[:, -1:]]), amounts)
        remainder.add_rows(rest, -amounts)
