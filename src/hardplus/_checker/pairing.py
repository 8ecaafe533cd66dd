"""Pairs each term of the target with a stand-in: a finite function taken out of the model's account.

Each rule subtracts its stand-in from the ledger, or claims units for it, and returns bounds on that
stand-in against the term. Any stand-in is sound; a good one leaves next to nothing in the ledger.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from flint import fmpq

from hardplus._checker.bounds import Bounds
from hardplus._checker.hints import BadHintError, Hint
from hardplus._checker.intervals import NOTHING, ZERO, Interval, exact, hull, log_sum, or_zero
from hardplus._checker.ledger import Ledger
from hardplus._checker.slice import slice_units
from hardplus._core.model import RBM
from hardplus._core.terms import Clauses, Cubes, Polynomial, Ridge, Table

_MAX_PRODUCTS = 1 << 20


@dataclass(frozen=True)
class _Level:
    """The states at one level: the term's values on the allowed ones, and how many there are of each kind."""

    values: Interval | None
    allowed: int
    forbidden: int


def pair_polynomial(term: Polynomial, ledger: Ledger) -> Bounds:
    """The stand-in is the term itself."""
    extent = NOTHING
    for cube, coefficient in zip(term.cubes, map(exact, term.coefficients.tolist()), strict=True):
        ledger.add(cube, -coefficient)
        extent += or_zero(coefficient) if cube else Interval.point(coefficient)
    return Bounds(error=NOTHING, allowed=extent, forbidden=None)


def pair_clauses(term: Clauses, hint: Hint, ledger: Ledger) -> Bounds:
    """The stand-in is -penalty times the number of violated clauses."""
    for cube in term.cubes:
        ledger.add(cube, hint.penalty)
    return penalty_bounds(hint.penalty, worst=len(term.cubes))


def penalty_bounds(penalty: fmpq, worst: int) -> Bounds:
    """Bound a stand-in that is 0 where allowed, and else -penalty times a whole number from 1 to `worst`."""
    ends = (Interval.point(-penalty), Interval.point(-penalty * worst))
    return Bounds(error=NOTHING, allowed=NOTHING, forbidden=hull(ends) if worst else None)


def pair_ridge(term: Ridge, hint: Hint, model: RBM, ledger: Ledger) -> Bounds:
    """The stand-in is a function of the level: a series, plus sliced units."""
    size = len(term.cubes)
    # Levels of other cubes cannot be counted, and some may hold no state. Keeping those is safe for ranges.
    counted = term.cubes.are_variables
    levels, count = [], 1
    for level, value in enumerate(term.values.tolist()):
        forbidden = value == -math.inf
        levels.append(_Level(None, 0, count) if forbidden else _Level(Interval.point(exact(value)), count, 0))
        count = count * (size - level) // (level + 1) if counted else 1
    return _pair_levels(term.cubes, levels, hint, model, ledger, counted=counted)


def pair_table_by_level(term: Table, hint: Hint, model: RBM, ledger: Ledger) -> Bounds:
    """As for a ridge, with the table's entries grouped by their number of ones."""
    ones = np.bitwise_count(np.arange(len(term.values), dtype=np.uint32))
    levels = []
    for level in range(len(term.scope) + 1):
        entries = term.values[ones == level]
        finite = entries[entries != -np.inf]
        values = Interval.between(float(finite.min()), float(finite.max())) if len(finite) else None
        levels.append(_Level(values, len(finite), len(entries) - len(finite)))
    return _pair_levels(Cubes.singles(term.scope), levels, hint, model, ledger, counted=True)


def _pair_levels(
    cubes: Cubes, levels: list[_Level], hint: Hint, model: RBM, ledger: Ledger, *, counted: bool
) -> Bounds:
    stand_in = [Interval.point(value) for value in _subtract_series(cubes, hint.series, ledger)]
    if hint.units:
        if not cubes.are_variables:
            raise BadHintError("it slices a term that counts more than variables")
        sliced = slice_units(model, hint.units, cubes.literals - 1)
        stand_in = [series + units for series, units in zip(stand_in, sliced, strict=True)]

    pairs = list(zip(levels, stand_in, strict=True))
    allowed_mass = log_sum([(level.allowed, value) for level, value in pairs]) if counted else None
    forbidden_mass = log_sum([(level.forbidden, value) for level, value in pairs]) if counted else None
    return Bounds(
        error=hull(value - level.values for level, value in pairs if level.values),
        allowed=hull(value for level, value in pairs if level.allowed),
        forbidden=hull(value for level, value in pairs if level.forbidden),
        log_masses=(allowed_mass, forbidden_mass) if allowed_mass and forbidden_mass else None,
        peak=max((value.low for level, value in pairs if level.allowed), default=None) if counted else None,
    )


def _subtract_series(cubes: Cubes, series: list[fmpq], ledger: Ledger) -> list[fmpq]:
    """Subtract the series and return its value at each level. (level choose d) counts d-sets of true cubes."""
    size, members = len(cubes), list(cubes)
    if len(series) > 64 or sum(math.comb(size, degree) for degree in range(len(series))) > _MAX_PRODUCTS:
        raise BadHintError("its series is too long to multiply out")
    for degree, coefficient in enumerate(series):
        for chosen in combinations(members, degree):
            ledger.add_product(chosen, -coefficient)
    return [
        sum((coefficient * math.comb(level, degree) for degree, coefficient in enumerate(series)), ZERO)
        for level in range(size + 1)
    ]
