"""Constructions for a table: as a function of a sum, as monomials, or entry by entry."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from hardplus._compiler.codes import code_constructions
from hardplus._compiler.completion import completion_constructions
from hardplus._compiler.goal import Goal
from hardplus._compiler.levels import arc_constructions, ridge_constructions, valley_constructions
from hardplus._compiler.pieces import AdjacentCubes, Construction, Piece
from hardplus._compiler.polynomials import affine, collected, from_rows
from hardplus._core.arrays import Bits, Floats, Ints, Mask, states_at
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Polynomial, Ridge, Table
from hardplus._targets.tables import by_level

# Shares of the tolerance below which a coefficient may be noise, from bold to cautious.
_NOISE_LEVELS = (2.0**-4, 2.0**-8, 2.0**-14, 2.0**-22)
# The checker takes a table this narrow entry by entry, which is quicker than enumerating it.
_LITERAL_WIDTH = 3
_MAX_ENUMERATED_WIDTH = 20
# How many entries NumPy handles for the work of one literal.
_BULK_ENTRIES = 16
_MAX_LEVELS = 512


def table_constructions(term: Table, goal: Goal, free: Mask | None = None) -> Iterator[Construction[Piece]]:
    """`free` marks entries that may take any value, under a margin."""
    values = goal.wanted(term.values)
    if not np.isfinite(values).any():
        return
    halves = (values.reshape(1 << place, 2, -1) for place in range(len(term.scope)))
    matters = [free is not None or not np.array_equal(half[:, 0], half[:, 1]) for half in halves]
    face = values.reshape((2,) * len(term.scope))[tuple(slice(None) if used else 0 for used in matters)]
    scope = list(compress(term.scope, matters))
    for each in _constructions(face.reshape(-1), len(scope), goal, free):
        yield each.then(lambda piece: (piece if all(matters) else piece.enumerated()).moved(scope))


def _constructions(values: Floats, width: int, goal: Goal, free: Mask | None) -> Iterator[Construction[Piece]]:
    ones = np.bitwise_count(np.arange(len(values), dtype=np.uint32))
    ceiling = goal.ceiling(values, np.zeros(len(values)))
    filled = np.where(np.isfinite(values), values, ceiling)
    lowest = float(filled.min())
    if width <= _LITERAL_WIDTH:
        literal = _monomial_construction(filled, ones, width, goal.tolerance / len(values))
        yield literal.then(lambda piece: replace(piece, hint={"floor": ceiling}, proof="term"))
    elif (levels := by_level(values, goal.tolerance / 2)) is not None:
        # The checker's rule for a symmetric table knows only a series.
        ridge = Ridge(Cubes.singles(range(1, width + 1)), levels)
        for each in [*code_constructions(ridge, goal), *ridge_constructions(ridge, goal)]:
            yield each.then(lambda piece: piece if "series" in piece.hint else piece.enumerated())
    else:
        yield _monomial_construction(filled, ones, width, goal.tolerance)
        yield from _form_constructions(values, width, ceiling, goal)
        # A value that most entries share is also their median.
        if (commonest := float(np.median(filled))) != lowest:
            yield _entry_construction(filled, commonest, width)
    if width > 2:
        yield _entry_construction(filled, lowest, width)
    if width > 2 and not goal.activation.is_step:
        yield _adjacent_construction(values, ceiling, width, goal)
    yield from completion_constructions(values, free, ceiling, goal)


def _form_constructions(values: Floats, width: int, ceiling: float, goal: Goal) -> Iterator[Construction[Piece]]:
    if width <= _MAX_ENUMERATED_WIDTH and len(values) <= _BULK_ENTRIES * goal.spare_work:
        for order in (range(width), range(width)[::-1]):
            if (ridge := _as_ridge(values, order, goal.tolerance / 2)) is not None:
                found = [*code_constructions(ridge, goal), *valley_constructions(ridge, goal)]
                yield from (each.then(Piece.enumerated) for each in [*found, *arc_constructions(ridge, ceiling, goal)])


def _monomial_construction(values: Floats, ones: Bits, width: int, tolerance: float) -> Construction[Piece]:
    coefficients = coefficients_of(values)
    # Noise in the entries grows by the square root of 2 with each degree.
    sizes = np.abs(coefficients) * (0.5 ** (np.arange(width + 1) / 2))[ones]
    for level in _NOISE_LEVELS:
        noise = (sizes <= level * tolerance) & (ones > 1)
        kept = np.where(noise, 0.0, coefficients)
        if np.abs(_along_each_variable(kept, np.add) - values).max() <= tolerance:
            coefficients = kept
            break
    degrees = ones[np.flatnonzero(coefficients)]
    least_units, scope = np.count_nonzero(degrees > 1) / (width + 1), range(1, width + 1)
    return Construction(
        least_units, float(degrees.sum()), lambda: Piece(monomials(coefficients, scope), proof="enumerate")
    )


def _entry_construction(values: Floats, background: float, width: int) -> Construction[Piece]:
    """An entry above the background takes one unit, and one below it a chain of units."""
    different = np.flatnonzero(values != background)
    heights = values[different] - background

    def build() -> Piece:
        cubes, is_above = _state_cubes(different, width), heights > 0
        below = collected(affine(background), from_rows(cubes[~is_above], heights[~is_above]))
        return Piece(below, from_rows(cubes[is_above], heights[is_above]), proof="enumerate")

    return Construction(len(different), width * (len(different) + width * int(np.sum(heights < 0))), build)


def _adjacent_construction(values: Floats, ceiling: float, width: int, goal: Goal) -> Construction[Piece]:
    """Two allowed entries that differ in one variable share a unit, if the background is far enough below them."""
    single = np.isfinite(values)
    count = int(single.sum())

    def build() -> Piece:
        background = min(ceiling, math.floor(values[single].min()) - goal.gap(16 * count) - 1)
        heights, left, adjacent = values - background, single.copy(), []
        for place in range(width):
            step = 1 << (width - 1 - place)
            if len(lower := np.flatnonzero(left & np.roll(left, -step) & (np.arange(len(left)) & step == 0))):
                left[lower] = left[lower + step] = False
                roots, variables = np.delete(_state_cubes(lower, width), place, axis=1), np.full(len(lower), place + 1)
                adjacent.append(AdjacentCubes(roots, variables, heights[lower], heights[lower + step]))
        rewards = from_rows(_state_cubes(np.flatnonzero(left), width), heights[left])
        return Piece(affine(background), rewards, adjacent, proof="enumerate")

    return Construction(count / 2, width * count, build)


def _as_ridge(values: Floats, order: Sequence[int], tolerance: float) -> Ridge | None:
    """Find whole weights such that the table depends only on the weighted sum, or None if the sums grow too many.

    That covers symmetry among some of the variables or their negations, and threshold functions. Each variable in
    turn (numbered from 0) gets the smallest weight that fits.
    """
    with np.errstate(over="ignore"):
        table = values.reshape((2,) * len(order)).transpose(order).reshape(-1)
        rounded = np.rint(table / tolerance) + 0.0
    # For each sum so far, where the part of the table starts that belongs to it.
    starts, size, literals = {0: 0}, len(table), []
    for variable in order:
        size //= 2
        names: dict[bytes, int] = {}
        off, on = (
            {
                level: names.setdefault(rounded[at + skip : at + skip + size].tobytes(), at + skip)
                for level, at in starts.items()
            }
            for skip in (0, size)
        )
        weights = (sign * step for step in range(max(starts) + 2) for sign in (1, -1))
        weight = next(k for k in weights if all(off.get(level + k, at) == at for level, at in on.items()))
        # A negative weight is a positive one on the negation.
        shift = max(-weight, 0)
        starts = {level + shift: at for level, at in off.items()} | {
            level + weight + shift: at for level, at in on.items()
        }
        literals += [(variable + 1 if weight > 0 else -variable - 1,)] * abs(weight)
        if len(literals) >= _MAX_LEVELS:
            return None
    by_level = np.full(len(literals) + 1, -np.inf)
    by_level[list(starts)] = table[list(starts.values())]
    return Ridge(Cubes.of(literals), by_level)


def coefficients_of(table: Floats) -> Floats:
    """The Moebius transform. Coefficient k belongs to the product of the variables that are 1 in state k."""
    return _along_each_variable(table, np.subtract)


def monomials(coefficients: Floats, scope: Sequence[int]) -> Polynomial:
    """Return those that are not zero."""
    present = np.flatnonzero(coefficients)
    return from_rows(np.where(states_at(present, len(scope)), scope, 0).astype(np.int64), coefficients[present])


def _state_cubes(numbers: Ints, width: int) -> Ints:
    return np.where(states_at(numbers, width), 1, -1) * np.arange(1, width + 1)


def _along_each_variable(values: Floats, operation: np.ufunc) -> Floats:
    result = values.copy()
    for variable in range(len(values).bit_length() - 1):
        halves = result.reshape(1 << variable, 2, -1)
        operation(halves[:, 1], halves[:, 0], out=halves[:, 1])
    return result
