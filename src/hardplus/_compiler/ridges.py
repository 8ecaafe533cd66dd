"""The ways to build a function of a level: by the symmetric construction, as a polynomial in the level, or by arcs."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import comb

from hardplus._compiler.forms import arc_option
from hardplus._compiler.goal import Goal
from hardplus._compiler.parts import Option, Piece, collect
from hardplus._compiler.symmetric import symmetric_piece
from hardplus._core.arrays import Floats
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Ridge
from hardplus._support.numerics import log_binomials

_MAX_DEGREE = 40
# Dense columns are written and checked in bulk, at a small share of the cost of a cube's literal.
_BULK_DISCOUNT = 8


def ridge_options(term: Ridge, goal: Goal) -> Iterator[Option[Piece]]:
    values, size = goal.wanted(term.values), len(term.cubes)
    ceiling = goal.ceiling(values, log_binomials(size) if term.cubes.are_variables else None)

    series = _series(_filled(values, ceiling, goal), goal.tolerance)
    yield _series_option(term.cubes, series)
    is_affine = series is not None and len(series) <= 2
    if term.cubes.are_variables and size >= 3 and not is_affine:
        work = size**2 / _BULK_DISCOUNT
        build = partial(symmetric_piece, values, ceiling, term.cubes.literals, goal)
        # Solving is cheap next to covering, so this option goes first whatever it will come to.
        yield Option(0, work, partial(build, bumps=True))
        yield Option(size + size // 2, work, partial(build, bumps=False))
    if not is_affine:
        yield from arc_option(term, ceiling, goal)


def _filled(values: Floats, ceiling: float, goal: Goal) -> Floats:
    """Give the forbidden levels values, on a line or a parabola where the claim leaves that freedom."""
    allowed = np.flatnonzero(np.isfinite(values))
    first, last, size = allowed[0], allowed[-1], len(values) - 1
    is_run = len(allowed) == last - first + 1
    if len(allowed) == len(values) or not (first == last or (is_run and goal.is_margin and goal.is_whole)):
        return np.where(np.isfinite(values), values, ceiling)
    levels = np.arange(size + 1.0)
    shape = last - levels if first == 0 else levels - first if last == size else (last - levels) * (levels - first)
    return np.asarray(values[first] + max(1.0, np.ceil(values[first] - ceiling)) * shape, dtype=np.float64)


def _series(values: Floats, tolerance: float) -> list[float] | None:
    """Return the fewest c_d with values[L] near the sum of c_d (L choose d), or None if that takes too many."""
    levels, differences = np.arange(len(values)), values
    series, built = [], np.zeros(len(values))
    for degree in range(min(len(values), _MAX_DEGREE + 1)):
        series.append(float(differences[0]))
        built += series[-1] * np.rint(comb(levels, degree))
        if degree == len(values) - 1 or np.abs(built - values).max() <= tolerance:
            return series
        differences = np.diff(differences)
    return None


def _series_option(cubes: Cubes, series: list[float] | None) -> Option[Piece]:
    """(L choose d) is the sum of the products of d cubes."""
    size, width = len(cubes), float(np.diff(cubes.starts).max(initial=1))
    degree = size if series is None else len(series) - 1
    with np.errstate(over="ignore"):
        products = comb(size, np.arange(degree + 1))
        work = float(products @ np.arange(degree + 1)) * width
        # A star serves at most one cube for each variable; products of wider cubes never share a root.
        least_units = float(products[2:].sum() / (size + 1) if width == 1 else products[1:].sum())

    def build() -> Piece:
        members = list(cubes)
        summands = ((chosen, c) for d, c in enumerate(series or []) for chosen in combinations(members, d))
        return Piece(collect(summands), hint={"series": series})

    return Option(least_units, work, build)
