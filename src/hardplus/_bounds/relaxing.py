"""Turns a target and a claim into relaxations: of the whole cube where that is affordable, and else of parts of it.

Limits are sizes and estimates of seconds, never the clock, so that a bound does not depend on the machine.
"""

import math
from collections.abc import Iterator

import numpy as np

from hardplus._bounds.listing import allowed_states
from hardplus._bounds.relaxations import ROUNDING, Levels, Listed, Pairs, Relaxation, States
from hardplus._bounds.subcubes import SubCubes
from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._core.claim import Claim
from hardplus._core.cubes import Cubes
from hardplus._core.graph import FactorGraph, joint_scope
from hardplus._core.terms import Comparison, CubeTerm, ModelTerm, Polynomial, Ridge, Table, Term
from hardplus._support.budget import NANOSECOND
from hardplus._support.numerics import log_sum

# The most variables of a whole table, and of one in which every state is allowed.
_TABLE, _DENSE_TABLE = 20, 18
# A target that is a table already has cost as much to load as bounds cost, so it may be larger.
_GIVEN_TABLE, _GIVEN_DENSE_TABLE = 24, 20
_SMALL_SUB_CUBE, _SUB_CUBE, _SUB_CUBES = 10, 14, 6
_FEW_PAIRS = 8
_TABULATING_WORK = 0.25
_LARGEST_FLOAT_SUM = 1e290


def relaxations_of(target: FactorGraph, claim: Claim, witness: Bits | None) -> list[Relaxation]:
    """Sub-cubes of a large target are taken around `witness`, which had best be an allowed state."""
    if not sum(map(_magnitude, target.terms)) + claim.size < _LARGEST_FLOAT_SUM:
        return []
    rounding, has_free = rounding_of(target), claim.kind == "margin" and target.free is not None
    found = [] if has_free else list(_closed_forms(target, claim, rounding))
    if all(each.place for each in found) or target.visible <= _SUB_CUBE:
        found += _tables(target, claim, rounding, witness)
    if found and all(each.place for each in found) and not has_free and (listed := allowed_states(target)):
        found.append(Listed.of(target.visible, np.append(listed[1], -np.inf), claim, rounding, rows=listed[0]))
    # Without a floor, or without a ceiling, a constant would do.
    found = [each for each in found if each.size > 1 and len(each.allowed) and np.isfinite(each.high).any()]
    return found + [each.levelled() for each in found if isinstance(each, States | Levels) and each.pinned.all()]


def rounding_of(target: FactorGraph) -> float:
    """Return how far a tabulated value can be from the source's."""
    additions = sum(1 + term.factors * term.has_values for term in target.terms)
    if (term := target.model_term) is not None:
        additions += 4 * (term.model.visible + term.model.hidden)
    return target.rounding + (ROUNDING + additions * 2.0**-52) * sum(map(_magnitude, target.terms))


def _magnitude(term: Term) -> float:
    """Return a bound on the term's absolute value, and on every partial sum on the way to it."""
    sizes = np.abs(term.numbers)
    if isinstance(term, ModelTerm):
        return float(sizes.sum()) + term.model.hidden
    return float(sizes.sum() if term.is_sum else sizes.max(initial=0.0))


def _most_log_z(target: FactorGraph, rounding: float) -> float:
    """Return an upper bound on the log of the target's Z."""
    peaks = (
        _magnitude(term) if isinstance(term, Polynomial | ModelTerm) else term.numbers.max(initial=0.0)
        for term in target.terms
    )
    return float(target.visible * math.log(2) + sum(peaks) + rounding)


def _closed_forms(target: FactorGraph, claim: Claim, rounding: float) -> Iterator[Relaxation]:
    """Recognise a function of how many of some cubes hold, no two of which share a variable."""
    first = _as_ridge(target.terms[0]) if target.terms else None
    if first is None or len(first.scope) < len(first.cubes.literals):
        return
    values, widths, size = first.values, first.cubes.widths, len(first.cubes)
    for ridge in map(_as_ridge, target.terms[1:]):
        if ridge is None or list(ridge.cubes) != list(first.cubes):
            return
        values = values + ridge.values
    if np.all(widths == 1):
        yield Levels.of(size, values, claim, rounding)
    elif size > 1 and np.all(widths == 2) and np.array_equal(values[2:], values[:-2]):
        yield Pairs.of(2 * size, values[:2], claim, rounding)
        if claim.kind == "eps" and np.isinf(values).any():
            yield from _parities_in_pairs(values, claim, rounding)
    if np.all(widths > 0) and np.any(widths > 1):
        # With all but one literal of each cube made true, the target is symmetric.
        yield Levels.of(size, values, claim, rounding, log_z=_most_log_z(target, rounding))


def _parities_in_pairs(values: Floats, claim: Claim, rounding: float) -> Iterator[Levels]:
    """With one bit of some pairs set, an inner product is their parity. Some copy has at most its share of the leak."""
    size = len(values) - 1
    # Sub-cubes on half of the pairs hold a third of Z or more.
    half = values[: size // 2 + 1]
    yield Levels.of(size // 2, half, claim, rounding, log_z=log_sum(half + Levels.count(size // 2)) + math.log(3))
    # Any few pairs have a copy, with one bit negated or none, for each state of the others.
    log_z = log_sum(values[:2] + Pairs.count(2 * size))
    for part in range(size // 2 + 1, min(size, _FEW_PAIRS) + 1):
        yield Levels.of(part, values[: part + 1], claim, rounding, log_z=log_z - (size - part) * math.log(4))


def _as_ridge(term: Term) -> Ridge | None:
    """Return the term as a function of how many of some cubes hold, if it is one."""
    if not isinstance(term, Comparison):
        return term if isinstance(term, Ridge) else None
    widths = term.cubes.widths
    steps, constant = term.steps[widths > 0], term.steps[widths == 0].sum()
    if widths.max(initial=0) != 1 or np.any(np.abs(steps) != abs(steps[0])):
        return None
    # c x is c + |c| (1 - x), so a negative coefficient counts the opposite literal.
    literals, counts = np.where(steps < 0, -1, 1) * term.cubes.literals, np.arange(len(steps) + 1)
    return Ridge(Cubes(literals, counts), term.at_levels(constant + steps[steps < 0].sum() + abs(steps[0]) * counts))


def _tables(target: FactorGraph, claim: Claim, rounding: float, witness: Bits | None) -> Iterator[States]:
    free_terms = (target.free,) if target.free is not None and claim.kind == "margin" else ()
    terms = (*target.terms, *free_terms)
    if not terms or _work(terms, 0) > _TABULATING_WORK:
        return
    base = np.zeros(target.visible, dtype=np.uint8) if witness is None else witness
    model = target.model_term
    by_sign = model is not None and model.by_sign and claim.kind == "margin"
    valued = SubCubes((ModelTerm(model.model),) if model and by_sign else target.terms, base)

    def table(variables: Ints, log_z: float | None) -> States:
        values = valued.tabulate(variables)
        free = np.isfinite(SubCubes(free_terms, base).tabulate(variables)) if free_terms else None
        if by_sign:
            # The sign of a value within rounding of zero is not known.
            free, values = np.abs(values) <= rounding, np.where(values > 0, 0.0, -np.inf)
        return States.of(len(variables), values, claim, rounding, free=free, log_z=log_z)

    # Among the copies that the unused variables make, one has no more than its share of the leak.
    used = np.array(joint_scope(terms), dtype=np.int64) - 1
    if len(terms) == 1 and isinstance(terms[0], Table) and len(used) <= _GIVEN_TABLE:
        yield table(used, None).narrowed(1 << _GIVEN_DENSE_TABLE)
    elif len(used) <= _TABLE and _work(terms, len(used), whole=True) <= _TABULATING_WORK:
        yield table(used, None).narrowed(1 << _DENSE_TABLE)
    elif target.terms:
        log_z = _most_log_z(target, rounding)
        for variables in valued.neighbourhoods(_sub_cube_sizes(terms, len(used))):
            yield table(variables, log_z)


def _sub_cube_sizes(terms: tuple[Term, ...], used: int) -> list[int]:
    """Take one sub-cube that is most of the target, or else several. A small one often holds what those blur."""
    if (
        used <= _GIVEN_TABLE
        and all(term.has_values for term in terms)
        and _work(terms, _DENSE_TABLE) <= _TABULATING_WORK
    ):
        return [min(_DENSE_TABLE, used)]
    count = min(max(int(_TABULATING_WORK / _work(terms, 0) / 2), 1), _SUB_CUBES)
    size = min(_SUB_CUBE, used)
    while size > 1 and count * _work(terms, size) > _TABULATING_WORK:
        size -= 1
    return [min(size, _SMALL_SUB_CUBE)] + [size] * count


def _work(terms: tuple[Term, ...], size: int, *, whole: bool = False) -> float:
    """Estimate the seconds that tabulating takes, on all the variables or on a sub-cube."""
    total = 0.0
    for term in terms:
        total += 20_000 + 2.0**size * whole
        if isinstance(term, ModelTerm):
            total += 2.0**size * (6 * term.model.hidden + 100) + 20 * term.model.weight_entries.size
        elif isinstance(term, CubeTerm):
            total += 300 * len(term.cubes.literals) + whole * np.sum(5_000 + 2 * 2.0 ** (size - term.cubes.widths))
    return NANOSECOND * total
