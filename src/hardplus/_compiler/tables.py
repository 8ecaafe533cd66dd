"""The ways to build a table: as a function of a sum, as monomials, or entry by entry."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from hardplus._compiler.completion import completion_options
from hardplus._compiler.forms import arc_option
from hardplus._compiler.goal import Goal
from hardplus._compiler.monomials import coefficients_of, monomials, table_of
from hardplus._compiler.parts import Option, Piece
from hardplus._compiler.ridges import ridge_options
from hardplus._compiler.weighted_sums import as_ridge
from hardplus._core.arrays import Bits, Floats, Mask
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Ridge, Table
from hardplus._targets.tables import by_level, state_cubes

# Shares of the tolerance below which a coefficient may be noise, from bold to cautious.
_NOISE_LEVELS = (2.0**-4, 2.0**-8, 2.0**-14, 2.0**-22)
# The checker takes a table this narrow entry by entry, which is quicker than visiting it.
_LITERAL_WIDTH = 3
_MAX_VISITED_WIDTH = 20
# How many entries NumPy handles for the work of one literal.
_BULK_ENTRIES = 16


def table_options(term: Table, goal: Goal, free: Mask | None = None) -> Iterator[Option[Piece]]:
    """`free` marks entries that may take any value, under a margin."""
    values = goal.wanted(term.values)
    if not np.isfinite(values).any():
        return
    halves = (values.reshape(1 << place, 2, -1) for place in range(len(term.scope)))
    matters = [free is not None or not np.array_equal(half[:, 0], half[:, 1]) for half in halves]
    face = values.reshape((2,) * len(term.scope))[tuple(slice(None) if used else 0 for used in matters)]
    scope = list(compress(term.scope, matters))
    for option in _options(face.reshape(-1), len(scope), goal, free):
        yield option.then(lambda piece: (piece if all(matters) else piece.visited()).moved(scope))


def _options(values: Floats, width: int, goal: Goal, free: Mask | None) -> Iterator[Option[Piece]]:
    ones = np.bitwise_count(np.arange(len(values), dtype=np.uint32))
    ceiling = goal.ceiling(values, np.zeros(len(values)))
    filled = np.where(np.isfinite(values), values, ceiling)
    lowest = float(filled.min())
    if width <= _LITERAL_WIDTH:
        option = _monomial_option(filled, ones, width, goal.tolerance / len(values))
        yield option.then(lambda piece: replace(piece, hint={"floor": ceiling}, proof="term"))
    elif (levels := by_level(values, goal.tolerance / 2)) is not None:
        # The checker's rule for a symmetric table knows only a series.
        for option in ridge_options(Ridge(Cubes.singles(range(1, width + 1)), levels), goal):
            yield option.then(lambda piece: piece if "series" in piece.hint else piece.visited())
    else:
        yield _monomial_option(filled, ones, width, goal.tolerance)
        yield from _form_options(values, width, ceiling, goal)
        # A value that most entries share is also their median.
        if (commonest := float(np.median(filled))) != lowest:
            yield _entry_option(filled, commonest, width)
    if width > 2:
        yield _entry_option(filled, lowest, width)
    if width > 2 and goal.activation != "threshold":
        yield _twin_option(values, ceiling, width, goal)
    yield from completion_options(values, free, ceiling, goal)


def _form_options(values: Floats, width: int, ceiling: float, goal: Goal) -> Iterator[Option[Piece]]:
    if width <= _MAX_VISITED_WIDTH and len(values) <= _BULK_ENTRIES * goal.spare_work:
        for order in (range(width), range(width)[::-1]):
            if (ridge := as_ridge(values, order, goal.tolerance / 2)) is not None:
                yield from (option.then(Piece.visited) for option in arc_option(ridge, ceiling, goal))


def _monomial_option(values: Floats, ones: Bits, width: int, tolerance: float) -> Option[Piece]:
    coefficients = coefficients_of(values)
    # Noise in the entries grows by the square root of 2 with each degree.
    sizes = np.abs(coefficients) * (0.5 ** (np.arange(width + 1) / 2))[ones]
    for level in _NOISE_LEVELS:
        noise = (sizes <= level * tolerance) & (ones > 1)
        kept = np.where(noise, 0.0, coefficients)
        if np.abs(table_of(kept) - values).max() <= tolerance:
            coefficients = kept
            break
    degrees = ones[np.flatnonzero(coefficients)]
    least_units, scope = np.count_nonzero(degrees > 1) / (width + 1), range(1, width + 1)
    return Option(least_units, float(degrees.sum()), lambda: Piece(monomials(coefficients, scope), proof="visit"))


def _entry_option(values: Floats, background: float, width: int) -> Option[Piece]:
    """An entry above the background takes one unit, and one below it a chain of units."""
    different = np.flatnonzero(values != background)
    heights, scope = values[different] - background, range(1, width + 1)

    def build() -> Piece:
        entries = dict(zip(state_cubes(different, scope), heights.tolist(), strict=True))
        below = {cube: height for cube, height in entries.items() if height < 0}
        above = {cube: height for cube, height in entries.items() if height > 0}
        return Piece({(): background} | below, above, proof="visit")

    return Option(len(different), width * (len(different) + width * int(np.sum(heights < 0))), build)


def _twin_option(values: Floats, ceiling: float, width: int, goal: Goal) -> Option[Piece]:
    """Two allowed entries that differ in one variable share a unit, if the background is far enough below them."""
    single = np.isfinite(values)
    count, scope = int(single.sum()), range(1, width + 1)

    def build() -> Piece:
        background = min(ceiling, math.floor(values[single].min()) - goal.gap(16 * count) - 1)
        piece, left = Piece({(): background}, proof="visit"), single.copy()
        for place in range(width):
            step = 1 << (width - 1 - place)
            lower = np.flatnonzero(left & np.roll(left, -step) & (np.arange(len(left)) & step == 0))
            left[lower] = left[lower + step] = False
            heights = zip(
                (values[lower] - background).tolist(), (values[lower + step] - background).tolist(), strict=True
            )
            roots = (cube[:place] + cube[place + 1 :] for cube in state_cubes(lower, scope))
            piece.twins.update(zip(((root, place + 1) for root in roots), heights, strict=True))
        alone = np.flatnonzero(left)
        piece.rewards.update(zip(state_cubes(alone, scope), (values[alone] - background).tolist(), strict=True))
        return piece

    return Option(count / 2, width * count, build)
