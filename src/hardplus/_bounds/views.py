"""Turns a target and a claim into demands, on the whole cube where that is possible and else on parts of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hardplus._bounds.demands import Demands, Levels, Listed, Pairs, States, on_sub_cube
from hardplus._bounds.listing import allowed_states, neighbours_among
from hardplus._bounds.magnitudes import magnitude_of, most_log_z, rounding_of
from hardplus._bounds.subcubes import neighbourhoods, tabulate_around
from hardplus._core.arrays import Bits, Ints
from hardplus._core.claim import Claim
from hardplus._core.cubes import Cubes
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import CubeTerm, Equation, Inequality, ModelTerm, Ridge, Table, Term
from hardplus._support.numerics import log_sum

# What one call into NumPy costs, in array entries.
_CALL = 3000
_LARGEST_FLOAT_SUM = 1e290


@dataclass(frozen=True)
class Effort:
    """Limits on the work, in sizes and not in seconds, so that a bound does not depend on the machine.

    Attributes:
        table: the most variables to tabulate.
        dense: the most variables where every state takes part in a bound.
        sub_cube: the variables in each sub-cube of a larger target.
        sub_cubes: how many of those to try.
        listed: the most bits in a list of the allowed states of a larger target.
        entries: array entries to spend on tabulating.
        search: multiplications to spend on choosing a cut.
    """

    table: int
    dense: int
    sub_cube: int
    sub_cubes: int
    listed: float
    entries: float
    search: float


CHEAP = Effort(table=20, dense=14, sub_cube=10, sub_cubes=1, listed=1e6, entries=5e7, search=0)
THOROUGH = Effort(table=24, dense=20, sub_cube=14, sub_cubes=6, listed=2e7, entries=4e9, search=2e10)


def views_of(target: FactorGraph, claim: Claim, witness: Bits | None, effort: Effort) -> list[Demands]:
    """Return demands, each of which a model of the target meets with no more units and no larger weights."""
    if not sum(map(magnitude_of, target.terms)) + claim.size < _LARGEST_FLOAT_SUM:
        return []
    has_free = claim.kind == "margin" and target.free is not None
    views = [] if has_free else list(_closed_forms(target, claim))
    if not any(isinstance(view, Levels) and not view.place for view in views) or target.visible <= effort.sub_cube:
        views += _tables(target, claim, witness, effort)
    if claim.kind == "eps" and views and all(view.place for view in views):
        views += _listed(target, claim, effort)
    views = [view for view in views if view.size > 1 and np.isfinite(view.low).any()]
    return views + [view.levelled() for view in views if isinstance(view, States | Levels) and view.is_two_sided]


def _closed_forms(target: FactorGraph, claim: Claim) -> Iterator[Demands]:
    """Recognise a function of how many of some cubes hold, no two of which share a variable."""
    ridges = [_as_ridge(term) for term in target.terms]
    first = ridges[0] if ridges else None
    if first is None or len(np.unique(np.abs(first.cubes.literals))) < len(first.cubes.literals):
        return
    values, widths, rounding = np.zeros(len(first.values)), np.diff(first.cubes.starts), rounding_of(target)
    for ridge in ridges:
        if ridge is None or not np.array_equal(ridge.cubes.starts, first.cubes.starts):
            return
        if not np.array_equal(ridge.cubes.literals, first.cubes.literals):
            return
        values = values + ridge.values
    size = len(widths)
    if np.all(widths == 1):
        yield Levels.of(size, values, claim, rounding)
    elif size > 1 and np.all(widths == 2) and np.array_equal(values[2:], values[:-2]):
        yield Pairs.of(2 * size, values[:2], claim, rounding)
        if claim.kind == "eps" and np.isinf(values).any():
            # Sub-cubes like this one hold a third of Z or more, so one has at most thrice its share of the leak.
            half = values[: size // 2 + 1]
            log_z = log_sum(half + Levels.count(size // 2)) + math.log(3)
            yield Levels.of(size // 2, half, claim, rounding, log_z=log_z, place=on_sub_cube(size // 2))
    if np.all(widths > 0) and np.any(widths > 1):
        # With all but one literal of each cube made true, the target is symmetric.
        yield Levels.of(size, values, claim, rounding, log_z=most_log_z(target), place=on_sub_cube(size))


def _as_ridge(term: Term) -> Ridge | None:
    """Return the term as a function of a count, if it is one."""
    if not isinstance(term, Equation | Inequality):
        return term if isinstance(term, Ridge) else None
    widths = np.diff(term.cubes.starts)
    steps, constant = term.coefficients[widths > 0], term.coefficients[widths == 0].sum()
    if widths.max(initial=0) != 1 or np.any(np.abs(steps) != abs(steps[0])):
        return None
    # c x is c + |c| (1 - x), so a negative coefficient counts the opposite literal.
    sums = constant + steps[steps < 0].sum() + abs(steps[0]) * np.arange(len(steps) + 1)
    holds = sums == 0 if isinstance(term, Equation) else sums >= 0
    literals = np.where(steps < 0, -term.cubes.literals, term.cubes.literals)
    return Ridge(Cubes(literals, np.arange(len(steps) + 1)), np.where(holds, 0.0, -np.inf))


def _tables(target: FactorGraph, claim: Claim, witness: Bits | None, effort: Effort) -> Iterator[States]:
    terms = (*target.terms, *([] if target.free is None or claim.kind == "eps" else [target.free]))
    # Reading the terms once has to be affordable.
    if not terms or sum(30 * _CALL + 100 * _length(term) for term in terms) > 2 * effort.entries:
        return
    base = np.zeros(target.visible, dtype=np.uint8) if witness is None else witness
    used = np.array(sorted({variable for term in terms for variable in term.scope}), dtype=np.int64) - 1
    # A table that is there already costs no more to read than it cost to load.
    is_table = len(terms) == 1 and isinstance(terms[0], Table) and len(used) <= effort.table
    if is_table or (len(used) <= effort.table and _work(terms, len(used)) <= effort.entries):
        # Among the copies that the unused variables make, one has no more than its share of the leak.
        yield _states(target, claim, base, used, log_z=None)
        return
    size = min(effort.sub_cube, len(used))
    while size > 1 and effort.sub_cubes * _work(terms, size, restricted=True) > effort.entries:
        size -= 1
    for variables in neighbourhoods(target, size, effort.sub_cubes):
        yield _states(target, claim, base, variables, log_z=most_log_z(target))


def _listed(target: FactorGraph, claim: Claim, effort: Effort) -> Iterator[Listed]:
    if (found := allowed_states(target, effort.listed)) is not None and len(found[0]):
        view = Listed.of(target.visible, np.append(found[1], -np.inf), claim, rounding_of(target))
        yield replace(view, neighbours=neighbours_among(found[0]))


def _states(target: FactorGraph, claim: Claim, base: Bits, variables: Ints, log_z: float | None) -> States:
    free = None
    match target.terms:
        case [ModelTerm(model, True)] if claim.kind == "margin":
            # The sign of a value within rounding of zero is not known.
            values = tabulate_around((ModelTerm(model),), base, variables)
            free, values = np.abs(values) <= rounding_of(target), np.where(values > 0, 0.0, -np.inf)
        case _:
            values = tabulate_around(target.terms, base, variables)
    if target.free is not None and claim.kind == "margin":
        free = np.isfinite(tabulate_around((target.free,), base, variables))
    place = "" if log_z is None else on_sub_cube(len(variables))
    return States.of(len(variables), values, claim, rounding_of(target), free=free, log_z=log_z, place=place)


def _work(terms: tuple[Term, ...], size: int, *, restricted: bool = False) -> float:
    """Estimate the array entries that tabulating takes."""
    total = 0.0
    for term in terms:
        total += 4 * 2.0**size
        if isinstance(term, ModelTerm):
            model = term.model
            total += 2.0**size * (30 * model.hidden + 5 * model.visible + _length(term) / 10)
        elif isinstance(term, CubeTerm) and not restricted:
            total += np.sum(2 * _CALL + 2 * 2.0 ** (size - np.diff(term.cubes.starts)))
    return total


def _length(term: Term) -> int:
    if isinstance(term, ModelTerm):
        return int(term.model.weights.size)
    return len(term.cubes.literals) if isinstance(term, CubeTerm) else len(term.scope)
