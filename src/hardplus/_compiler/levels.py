"""Constructions for a function of a level L: constraints on a sum, and values by a count. None needs slack variables.

A *series* is a polynomial in L. For *arcs*, pair off the allowed levels, neighbour with neighbour. The arc
-s (L - a) (L - b) is zero at a and b, and falls away on both sides. So the highest of the arcs is zero at every allowed
level, and low at every other. All the arcs share the quadratic -s L^2, and the highest of the lines that remain is a
sum of hinges, one for each arc after the first.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from scipy.special import comb

from hardplus._compiler.goal import Goal, round_up
from hardplus._compiler.pieces import MAX_WORK, Construction, Piece, Units
from hardplus._compiler.polynomials import affine, collected, products
from hardplus._compiler.symmetric import symmetric_piece
from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Comparison, Equation, Form, Inequality, LevelTerm, Polynomial, Ridge
from hardplus._support.numerics import log_binomials

_MAX_DEGREE = 40
# Dense columns are written and checked in bulk, at a small share of the cost of a cube's literal.
_BULK_DISCOUNT = 8
_MAX_LEVELS = 1 << 21
_BEYOND_FLOAT64 = 2.0**64
# The checker multiplies out no more pairs than this for a series.
_MAX_SERIES_VARIABLES = 1400


def ridge_constructions(term: Ridge, goal: Goal) -> Iterator[Construction[Piece]]:
    values, size = goal.wanted(term.values), len(term.cubes)
    ceiling = goal.ceiling(values, log_binomials(size) if term.cubes.are_variables else None)

    yield from valley_constructions(term, goal)
    series = _series(_filled(values, ceiling, goal), goal.tolerance)
    yield _series_construction(term.cubes, series)
    is_affine = series is not None and len(series) <= 2
    if term.cubes.are_variables and size >= 3 and not is_affine:
        work = size**2 / _BULK_DISCOUNT
        build = partial(symmetric_piece, values, ceiling, term.cubes.literals, goal)
        # Solving is cheap next to covering, so this goes first whatever it will come to.
        yield Construction(0, work, partial(build, bumps=True))
        yield Construction(size + size // 2, work, partial(build, bumps=False))
    if not is_affine:
        yield from arc_constructions(term, ceiling, goal)


def valley_constructions(term: Ridge, goal: Goal) -> Iterator[Construction[Piece]]:
    """*All or none* is the higher of two lines, which fall away from the two ends. That takes one hinge."""
    values, size = goal.wanted(term.values), len(term.cubes)
    if size < 3 or goal.activation.is_step or np.flatnonzero(np.isfinite(values)).tolist() != [0, size]:
        return
    scope, steps, at_zero = _linear(form := term.form())
    if not len(scope):
        return
    first, last, is_counted = float(values[0]), float(values[-1]), term.cubes.are_variables
    depth = max(first, last) - goal.ceiling(values, None)
    if is_counted and goal.is_whole and goal.log_odds is not None:
        # Each line is a product distribution, in which any one variable may stray.
        depth = math.log(size) - goal.log_odds
    fall = float(np.ceil(max(depth + goal.activation.is_soft, (abs(last - first) + goal.gap(1)) / size)))
    bias = last - first - fall * size + 2 * fall * at_zero
    hinge = Units(scope, 2 * fall * steps[None], np.array([bias]))
    line = collected(affine(first), Polynomial(Cubes.of(form), -fall * np.array(list(form.values()))))
    hint = {"series": [first, -fall]} if is_counted else {"parabola": [first, -fall, 0.0]}
    if np.abs(hinge.weights).max() <= goal.max_weight:
        yield Construction(0, size, lambda: Piece(line, units=[hinge], hint=hint))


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


def _series_construction(cubes: Cubes, series: list[float] | None) -> Construction[Piece]:
    """(L choose d) is the sum of the products of d cubes."""
    size, width = len(cubes), float(cubes.widths.max(initial=1))
    degree = size if series is None else len(series) - 1
    with np.errstate(over="ignore"):
        counts = comb(size, np.arange(degree + 1))
        work = float(counts @ np.arange(degree + 1)) * width
        # A star serves at most one cube for each variable; products of wider cubes never share a root.
        least_units = float(counts[2:].sum() / (size + 1) if width == 1 else counts[1:].sum())

    def build() -> Piece:
        summands = (products(cubes, np.ones(size), *pair) for pair in enumerate(series or []))
        return Piece(collected(*summands), hint={"series": series})

    return Construction(least_units, work, build)


def count_constructions(term: Comparison, goal: Goal) -> Iterator[Construction[Piece]]:
    """Build a constraint that only counts its variables as a function of that count."""
    if (count := term.as_count()) and np.isfinite(count.values).any():
        # Only a series is in terms of the count. A parabola would be read as one in the term's own form.
        for each in ridge_constructions(count, goal):
            yield each.then(lambda piece: piece if "series" in piece.hint else None)


def equation_constructions(term: Equation, goal: Goal) -> Iterator[Construction[Piece]]:
    def build() -> Piece:
        return Piece(_parabola(term.form(), 0.0, 0.0, -goal.penalty), hint={"penalty": goal.penalty})

    largest = goal.penalty * float(np.abs(term.coefficients).max(initial=0)) ** 2
    if _square_work(term) > goal.spare_work and largest > _BEYOND_FLOAT64:
        # Building it would take long, only to find the penalty lost in rounding.
        yield Construction(0, 0, lambda: None)
        return
    # Even a square that costs few units is slow to build, so a long count gets the first try.
    yield Construction(_square_work(term) > goal.spare_work, _square_work(term), build)


def inequality_constructions(term: Inequality, goal: Goal) -> Iterator[Construction[Piece]]:
    if goal.is_margin and goal.is_whole:
        # Only the sign matters, and the form has it already.
        slope = [0.0, goal.penalty, 0.0]
        yield Construction(
            0, len(term.cubes.literals), lambda: Piece(_parabola(term.form(), *slope), hint={"parabola": slope})
        )
    else:
        yield from arc_constructions(term, -goal.penalty, goal)


def arc_constructions(term: LevelTerm, ceiling: float, goal: Goal) -> Iterator[Construction[Piece]]:
    """Yield the arcs, unless the form has products and would need units of its own."""
    form = term.form()
    is_linear = len(_linear(form)[0]) > 0
    if _square_work(term) > MAX_WORK and not goal.activation.is_step:
        yield Construction(0, _square_work(term), lambda: None)
        return
    if (levels := _levels(form)) is None:
        # Each pair of allowed levels would take a unit.
        arcs = min(sum(map(abs, form.values())), 2 ** min(len(form), 1000)) / 4
        yield Construction(arcs, max(arcs * len(form), 2 * MAX_WORK), lambda: None)
        return
    values = goal.wanted(term.at_levels(levels))
    if not np.isfinite(values).any():
        return
    # The checker counts the states at each level only for a series, and a high ceiling relies on that.
    uncounted = min(ceiling, math.floor(values.max()) - goal.penalty)
    if goal.activation.is_step:
        if is_linear:
            filled = np.where(np.isfinite(values), values, uncounted)
            steps = int(np.count_nonzero(np.diff(filled)))
            yield Construction(steps, steps * len(form) + len(levels), lambda: _staircase(form, levels, filled))
        return
    lefts, rights = _pair_off(np.isfinite(values))
    if is_linear or len(lefts) == 1:
        work = _square_work(term) + len(lefts) * len(form) + len(levels)
        as_series = isinstance(term, Ridge) and term.cubes.are_variables and len(form) <= _MAX_SERIES_VARIABLES
        low = ceiling if as_series else uncounted
        least_units = len(lefts) - 1 + is_linear * (len(form) - 2) * (goal.is_whole or work > goal.spare_work)
        yield Construction(
            least_units, work, lambda: _arcs(form, levels, values, (lefts, rights), low, goal, as_series)
        )


def _square_work(term: LevelTerm) -> float:
    return len(term.cubes) * len(term.cubes.literals)


def _levels(form: Form) -> Ints | None:
    """Return the sums of the subsets of the coefficients, or None if they are too many."""
    levels = np.full(1, form.get((), 0), dtype=np.int64)
    for step in (coefficient for cube, coefficient in form.items() if cube):
        both = np.sort(np.append(levels, levels + step), kind="stable")
        if len(levels := both[np.flatnonzero(np.diff(both, prepend=both[0] - 1))]) > _MAX_LEVELS:
            return None
    return levels


def _pair_off(allowed: Mask) -> tuple[Ints, Ints]:
    """Return the places of each arc's two levels. They are the same where a level is left without a neighbour."""
    places = np.flatnonzero(allowed)
    run_starts = np.maximum.accumulate(np.where(np.diff(places, prepend=-2) > 1, places, 0))
    lefts = places[(places - run_starts) % 2 == 0]
    return lefts, lefts + np.append(allowed, False)[lefts + 1]


def _arcs(
    form: Form, levels: Ints, values: Floats, places: tuple[Ints, Ints], ceiling: float, goal: Goal, as_series: bool
) -> Piece:
    lefts, rights = places
    at = levels.astype(np.float64)
    a, b, finite = at[lefts], at[rights], values[np.isfinite(values)]
    chords = (values[rights] - values[lefts]) / np.maximum(b - a, 1)
    # An arc is highest, among the levels that it does not pass through, just beside its own.
    padded = np.concatenate([[-np.inf], at, [np.inf]])
    nearest = min(((beside - a) * (beside - b)).min() for beside in (padded[lefts], padded[rights + 2]))
    depth = np.ptp(finite) + goal.gap(len(lefts)) if len(lefts) > 1 else 0.0
    if len(finite) < len(values):
        depth = max(depth, finite.max() - ceiling)
    bend = round_up(float(np.abs(chords).max() + depth / nearest)) if math.isfinite(nearest) else 0.0

    # On this grid a slope times a coefficient is exact, so each unit sees the level and nothing else.
    scope, steps, at_zero = _linear(form)
    grid = math.ulp(4 * (bend * np.abs(a + b).max() + np.abs(chords).max()) * float(np.abs(steps).max(initial=1)))
    slopes = grid * np.rint((chords + bend * (a + b)) / grid) if grid > 1e-300 else chords
    constants = values[lefts] + (bend * a - slopes) * a
    rises, shifts = np.diff(slopes), np.diff(constants)
    hinges = Units(scope, np.outer(rises[rises != 0], steps), (shifts + rises * at_zero)[rises != 0])
    constant, slope = float(constants[0]), float(slopes[0])
    hint = {"series": [constant, slope - bend, -2 * bend]} if as_series else {"parabola": [constant, slope, -bend]}
    return Piece(_parabola(form, constant, slope, -bend), units=[hinges], hint=hint)


def _staircase(form: Form, levels: Ints, values: Floats) -> Piece:
    scope, steps, at_zero = _linear(form)
    places = np.flatnonzero(np.diff(values))
    units = Units(
        scope,
        np.tile(steps, (len(places), 1)),
        (at_zero - levels[places]).astype(np.float64) - 0.5,
        np.diff(values)[places],
    )
    return Piece(affine(values[0]), units=[units], hint={"parabola": [float(values[0]), 0, 0]})


def _linear(form: Form) -> tuple[Ints, Floats, int]:
    """A form with products has no units, so nothing is asked of its variables."""
    steps, at_zero = Equation(Cubes.of(form), np.array(list(form.values()))).linear_form() or ({}, 0)
    return np.array(list(steps), dtype=np.int64), np.array(list(steps.values()), dtype=np.float64), at_zero


def _parabola(form: Form, constant: float, slope: float, bend: float) -> Polynomial:
    """Multiply out constant + slope L + bend L^2."""
    cubes, steps = Cubes.of(form), np.array(list(form.values()), dtype=np.float64)
    singles = Polynomial(cubes, (slope + bend * steps) * steps)
    return collected(affine(constant), singles, products(cubes, steps, 2, 2 * bend))
