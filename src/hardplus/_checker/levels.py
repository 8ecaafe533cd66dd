"""Rules for a term that is a function of a whole number, its level. The stand-in is checked level by level."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from flint import fmpq

from hardplus._checker.bounds import Bounds, InvalidStepError, require, union
from hardplus._checker.decomposition import Part
from hardplus._checker.intervals import NOTHING, ZERO, Interval, exact, exact_array, hull, softplus_tail
from hardplus._core.arrays import Floats, Ints
from hardplus._core.cubes import Cubes
from hardplus._core.network import Network
from hardplus._core.terms import Cases, LevelTerm, Ridge, Table

_MAX_LEVELS = 1 << 21
# Each variable with units unlike the others' is evaluated at every level.
_MAX_EVALUATIONS = 1 << 17
# Tails of inputs further than this from zero are bounded, not computed.
_NEAR = fmpq(90)


class _Line(NamedTuple):
    """A unit whose input is intercept + slope * level."""

    intercept: fmpq
    slope: fmpq
    output_weight: fmpq


@dataclass(frozen=True)
class Parabola:
    """The stand-in is constant + slope * level + bend * level^2, plus units that see the level alone.

    A penalty for each violated clause is a slope, and one on the square of an equation is a bend.
    """

    constant: float
    slope: float
    bend: float
    # Whether to list the levels that the steps can add up to. Otherwise every whole number in range counts as one.
    lists_levels: bool

    def bounds(self, part: Part) -> Bounds:
        term = _level_term(part)
        constant, slope, bend = map(exact, (self.constant, self.slope, self.bend))
        cubes, steps = term.cubes, term.steps
        if bend or self.lists_levels:
            # A cube that is given many times would make many products.
            cubes, steps = Cubes.of(form := term.form()), np.array(list(form.values()), dtype=np.int64)
        sizes = exact_array(steps)
        part.remainder.add_constant(-constant)
        part.remainder.add(cubes, (sizes * -bend - slope) * sizes)
        part.remainder.add_products(cubes, sizes, 2, -2 * bend)

        start, steps = int(steps[cubes.widths == 0].sum()), steps[cubes.widths > 0]
        if self.lists_levels:
            levels = _subset_sums(start, steps)
        else:
            # Between two of these, the term is constant and the parabola monotone.
            require(not len(part.units), "units need a list of the levels")
            lowest, highest = start + int(steps[steps < 0].sum()), start + int(steps[steps > 0].sum())
            edges = [*term.breaks.tolist(), *([int((-slope / (2 * bend)).ceil())] if bend else [])]
            ends = {lowest, highest, *edges, *(edge - 1 for edge in edges)}
            levels = sorted(level for level in ends if lowest <= level <= highest)

        outputs = _sum_lines(part.model, _lines_along(term, part), levels)
        wanted = term.at_levels(np.array(levels, dtype=np.int64)).tolist()
        return union(
            [
                Bounds.at(Interval.point(constant + (slope + bend * level) * level) + output, _as_value(value))
                for level, output, value in zip(levels, outputs, wanted, strict=True)
            ]
        )


def _level_term(part: Part) -> LevelTerm:
    match part.terms:
        case [Cases() as cases] if (ridge := cases.as_ridge()) is not None:
            return ridge
    return part.only_term(LevelTerm)  # type: ignore[type-abstract]


def _as_value(entry: float) -> Interval | None:
    return Interval.point(exact(entry)) if entry > -math.inf else None


def _subset_sums(start: int, steps: Ints) -> list[int]:
    """Return every level that some choice of the cubes gives. No state gives any other."""
    levels = np.array([start], dtype=np.int64)
    for step in steps:
        merged = np.sort(np.concatenate([levels, levels + step]), kind="stable")
        levels = merged[np.append(True, merged[1:] != merged[:-1])]
        require(len(levels) <= _MAX_LEVELS, "a constraint has too many levels")
    return list(levels.tolist())


def _lines_along(term: LevelTerm, part: Part) -> list[_Line]:
    """Write each unit's input as a function of the level."""
    if not len(part.units):
        return []
    if (linear := term.linear_form()) is None:
        raise InvalidStepError("it gives units to a level that is not linear")
    (steps, at_zero), lines = linear, []
    scope = np.array(list(steps), dtype=np.int64)
    for unit in part.units:
        pairs = set(zip(part.weights_on(scope, unit).tolist(), steps.values(), strict=True))
        slopes = [exact(weight) / step for weight, step in pairs]
        slope = slopes[0] if slopes else ZERO
        require(slopes.count(slope) == len(slopes), f"unit {unit} is no function of its term's level")
        lines.append(_line(part.model, unit, slope, -slope * at_zero))
    return lines


@dataclass(frozen=True)
class Series:
    """A rule for a function of how many of some cubes hold, where those of a table are its variables.

    The stand-in is the sum of coefficients[d] * (level choose d), plus units. Each unit has its slope as the weight of
    every variable, but for one at most. So at one level it has two values, and the level says how many take each.
    """

    coefficients: Sequence[float]
    slopes: Floats
    # The variables, where the part has no terms. The stand-in then trades units for a symmetric polynomial.
    scope: Sequence[int] = ()

    def bounds(self, part: Part) -> Bounds:
        cubes, sets = self._sets_by_level(part)
        size, coefficients = len(cubes), list(map(exact, self.coefficients))
        for degree, coefficient in enumerate(coefficients):
            # (level choose d) counts the sets of d cubes that hold.
            part.remainder.add_products(cubes, exact_array(np.ones(size)), degree, -coefficient)
        values = [
            Interval.point(sum((each * math.comb(level, degree) for degree, each in enumerate(coefficients)), ZERO))
            for level in range(size + 1)
        ]
        if len(part.units):
            require(cubes.are_variables, "it gives units to a term that counts more than variables")
            values = [own + units for own, units in zip(values, self._sum_units(part, cubes), strict=True)]
        return union([Bounds.at(values[level], wanted, count) for level, wanted, count in sets])

    def _sets_by_level(self, part: Part) -> tuple[Cubes, list[tuple[int, Interval | None, int | None]]]:
        """Return the cubes, and sets of states, each with its level, the term's values and, if known, its size."""
        sets: list[tuple[int, Interval | None, int | None]] = []
        if len(part.terms) == 1 and isinstance(table := part.terms[0], Table):
            ones = np.bitwise_count(np.arange(len(table.values), dtype=np.uint64))
            for level in range(len(table.scope) + 1):
                entries = table.values[ones == level]
                if len(finite := entries[entries > -np.inf]):
                    sets.append((level, Interval.between(float(finite.min()), float(finite.max())), len(finite)))
                if len(finite) < len(entries):
                    sets.append((level, None, len(entries) - len(finite)))
            return Cubes.singles(table.scope), sets

        nothing = Ridge(Cubes.singles(self.scope), np.zeros(len(self.scope) + 1))
        ridge = _level_term(part).as_count() if part.terms else nothing
        if ridge is None or not ridge.is_well_formed(part.model.visible):
            raise InvalidStepError("a series needs a function of a count")
        # The levels of other cubes than variables cannot be counted, and some may hold no state.
        is_counted, count = ridge.cubes.are_variables, 1
        for level, value in enumerate(ridge.values.tolist()):
            sets.append((level, _as_value(value), count if is_counted else None))
            count = count * (len(ridge.cubes) - level) // (level + 1) if is_counted else 1
        return ridge.cubes, sets

    def _sum_units(self, part: Part, cubes: Cubes) -> list[Interval]:
        require(len(self.slopes) == len(part.units), "each unit needs a slope")
        scope, size, shared = np.sort(cubes.literals), len(cubes), []
        # For each variable, the units that single it out: their lines where it is 0, and where it is 1.
        own: list[list[tuple[_Line, _Line]]] = [[] for _ in scope]
        for unit, slope in zip(part.units, self.slopes.tolist(), strict=True):
            weights, line = part.weights_on(scope, unit), _line(part.model, unit, exact(slope))
            singled = np.flatnonzero(weights != slope)
            require(len(singled) <= 1, f"unit {unit} is no function of the level and one variable")
            if len(singled):
                raised = _line(part.model, unit, line.slope, exact(weights[singled[0]]) - line.slope)
                own[singled[0]].append((line, raised))
            else:
                shared.append(line)

        kinds, levels = set(map(tuple, own)), range(size + 1)
        require((len(kinds) - 1) * size <= _MAX_EVALUATIONS, "too many of its variables have units of their own")
        totals = _sum_lines(part.model, shared, levels)
        for bit in (0, 1):
            # At level k, k variables are 1 and the others 0. Each gives a value that is in the hull over all.
            outputs = [_sum_lines(part.model, [pair[bit] for pair in kind], levels) for kind in kinds]
            for level in levels:
                extent = hull(output[level] for output in outputs) or NOTHING
                totals[level] += extent.times(level if bit else size - level)
        return totals


def _line(model: Network, unit: int, slope: fmpq, shift: fmpq = ZERO) -> _Line:
    output_weight = ZERO if model.output_weights is None else exact(model.output_weights[unit])
    return _Line(exact(model.hidden_bias[unit]) + shift, slope, output_weight)


def _sum_lines(model: Network, lines: list[_Line], levels: Sequence[int]) -> list[Interval]:
    """Enclose the sum of the lines' outputs at each of the levels, which rise."""
    # A line is active on one run of levels, so record where each run starts and stops, then accumulate.
    intercepts, slopes = [ZERO] * (len(levels) + 1), [ZERO] * (len(levels) + 1)
    tails: dict[int, Interval] = defaultdict(lambda: NOTHING)
    for line in lines:
        active = _places_above(line.intercept, line.slope, levels)
        piece = (line.output_weight, ZERO) if model.activation.is_step else (line.intercept, line.slope)
        for changes, amount in zip((intercepts, slopes), piece, strict=True):
            changes[active.start] += amount
            changes[active.stop] -= amount
        if model.activation.is_soft:
            above = _places_above(_NEAR + line.intercept, line.slope, levels)
            below = _places_above(_NEAR - line.intercept, -line.slope, levels)
            for place in range(max(above.start, below.start), min(above.stop, below.stop)):
                tails[levels[place]] += softplus_tail(line.intercept + line.slope * levels[place])

    far = Interval(ZERO, softplus_tail(_NEAR).high * len(lines)) if model.activation.is_soft else NOTHING
    pieces = zip(levels, accumulate(intercepts), accumulate(slopes), strict=False)
    return [Interval.point(intercept + slope * level) + tails[level] + far for level, intercept, slope in pieces]


def _places_above(intercept: fmpq, slope: fmpq, levels: Sequence[int]) -> range:
    """Return the places of the levels at which intercept + slope * level > 0."""
    if slope == 0:
        return range(len(levels) if intercept > 0 else 0)
    crossing = -intercept / slope
    if slope > 0:
        return range(bisect_right(levels, int(crossing.floor())), len(levels))
    return range(bisect_left(levels, int(crossing.ceil())))
