"""Constraints on an integer form L, without slack variables.

Pair off the allowed levels, neighbour with neighbour. The arc -s (L - a) (L - b) is zero at a and b, and falls away
on both sides. So the highest of the arcs is zero at every allowed level, and low at every other. All the arcs share
the quadratic -s L^2, and the highest of the lines that remain is a sum of hinges, one for each arc after the first.
"""

import math
from collections.abc import Iterator
from itertools import chain, combinations

import numpy as np

from hardplus._compiler.goal import Goal, round_up
from hardplus._compiler.parts import MAX_WORK, Option, Piece, Unit, collect
from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.terms import Equation, Form, Inequality, Ridge

_MAX_LEVELS = 1 << 21
_BEYOND_FLOAT64 = 2.0**64
# The checker multiplies out no more pairs than this for a series.
_MAX_SERIES_VARIABLES = 1400


def equation_options(term: Equation, goal: Goal) -> Iterator[Option[Piece]]:
    def build() -> Piece:
        return Piece(_parabola(term.form(), 0.0, 0.0, -goal.penalty), hint={"penalty": goal.penalty})

    largest = goal.penalty * float(np.abs(term.coefficients).max(initial=0)) ** 2
    if _square_work(term) > goal.spare_work and largest > _BEYOND_FLOAT64:
        # Building it would take long, only to find the penalty lost in rounding.
        yield Option(0, 0, lambda: None)
        return
    # Even a square that costs few units is slow to build, so a long count gets the first try.
    yield Option(_square_work(term) > goal.spare_work, _square_work(term), build)


def inequality_options(term: Inequality, goal: Goal) -> Iterator[Option[Piece]]:
    if goal.is_margin and goal.is_whole:
        # Only the sign matters, and the form has it already.
        slope = [0.0, goal.penalty, 0.0]
        yield Option(
            0, len(term.cubes.literals), lambda: Piece(_parabola(term.form(), *slope), hint={"parabola": slope})
        )
    else:
        yield from arc_option(term, -goal.penalty, goal)


def arc_option(term: Inequality | Ridge, ceiling: float, goal: Goal) -> Iterator[Option[Piece]]:
    """Yield the option, unless the form has products and would need units of its own."""
    form = term.form()
    is_linear = bool(_linear(form)[0])
    if _square_work(term) > MAX_WORK and goal.activation != "threshold":
        yield Option(0, _square_work(term), lambda: None)
        return
    if (levels := _levels(form)) is None:
        # Each pair of allowed levels would take a unit.
        arcs = min(sum(map(abs, form.values())), 2 ** min(len(form), 1000)) / 4
        yield Option(arcs, max(arcs * len(form), 2 * MAX_WORK), lambda: None)
        return
    values = goal.wanted(term.values[levels]) if isinstance(term, Ridge) else np.where(levels < 0, -np.inf, 0.0)
    if not np.isfinite(values).any():
        return
    # The checker counts the states at each level only for a series, and a high ceiling relies on that.
    uncounted = min(ceiling, math.floor(values.max()) - goal.penalty)
    if goal.activation == "threshold":
        if is_linear:
            filled = np.where(np.isfinite(values), values, uncounted)
            steps = int(np.count_nonzero(np.diff(filled)))
            yield Option(steps, steps * len(form) + len(levels), lambda: _staircase(form, levels, filled))
        return
    lefts, rights = _pair_off(np.isfinite(values))
    if is_linear or len(lefts) == 1:
        work = _square_work(term) + len(lefts) * len(form) + len(levels)
        as_series = isinstance(term, Ridge) and term.cubes.are_variables and len(form) <= _MAX_SERIES_VARIABLES
        low = ceiling if as_series else uncounted
        least_units = len(lefts) - 1 + is_linear * (len(form) - 2) * (goal.is_whole or work > goal.spare_work)
        yield Option(least_units, work, lambda: _arcs(form, levels, values, (lefts, rights), low, goal, as_series))


def _square_work(term: Equation | Inequality | Ridge) -> float:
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
    units = [
        Unit(scope, slope * steps, constant + slope * at_zero)
        for slope, constant in zip(np.diff(slopes).tolist(), np.diff(constants).tolist(), strict=True)
        if slope
    ]
    constant, slope = float(constants[0]), float(slopes[0])
    hint = {"series": [constant, slope - bend, -2 * bend]} if as_series else {"parabola": [constant, slope, -bend]}
    return Piece(_parabola(form, constant, slope, -bend), units=units, hint=hint)


def _staircase(form: Form, levels: Ints, values: Floats) -> Piece:
    scope, steps, at_zero = _linear(form)
    units = [
        Unit(scope, steps, at_zero - int(levels[place]) - 0.5, float(values[place + 1] - values[place]))
        for place in np.flatnonzero(np.diff(values)).tolist()
    ]
    return Piece({(): float(values[0])}, units=units, hint={"parabola": [float(values[0]), 0, 0]})


def _linear(form: Form) -> tuple[list[int], Floats, int]:
    """A form with products has no units, so nothing is asked of its variables."""
    steps, at_zero = Equation(Cubes.of(form), np.array(list(form.values()))).linear_form() or ({}, 0)
    return list(steps), np.array(list(steps.values()), dtype=np.float64), at_zero


def _parabola(form: Form, constant: float, slope: float, bend: float) -> dict[Cube, float]:
    """Multiply out constant + slope L + bend L^2."""
    summands = [(cube, float(coefficient)) for cube, coefficient in form.items()]
    singles = (([cube], (slope + bend * value) * value) for cube, value in summands)
    pairs = (([a, b], 2 * bend * p * q) for (a, p), (b, q) in combinations(summands if bend else [], 2))
    return collect(chain([([], constant)], singles, pairs))
