"""Lists the allowed states of a target that has too many variables to tabulate but few such states."""

from collections import defaultdict

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._core.cubes import Cube
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, Clauses, Comparison, CubeTerm, Equation, ModelTerm, Polynomial, Term
from hardplus._targets.tables import listed_states

# The most bits in a list of states, and how many steps of that size a search for one may take.
_MOST_BITS, _FULL_STEPS = 2e7, 4


def allowed_states(target: FactorGraph) -> tuple[Bits, Floats] | None:
    """Return every allowed state and its f, or None if there is none, or they are too many to find."""
    match target.terms:
        case [Cases(cubes, _, _)] if len(cubes.literals) > _MOST_BITS:
            return None
    if (listed := listed_states(target)) is None:
        # Each cube is evaluated on all the states, so many cubes leave room for fewer states.
        cube_count = sum(len(term.cubes) if isinstance(term, CubeTerm) else target.visible for term in target.terms)
        if (states := _search(target, _MOST_BITS / max(target.visible, cube_count / 8))) is None:
            return None
        # The search has applied the terms that only forbid.
        weighting = tuple(term for term in target.terms if term.has_values or isinstance(term, ModelTerm))
        values = FactorGraph(target.visible, weighting).evaluate(states)
        listed = states[values > -np.inf], values[values > -np.inf]
    return listed if len(listed[0]) else None


def _search(target: FactorGraph, most_states: float) -> Bits | None:
    """Set one variable after another, and drop the states that some term can no longer allow."""
    terms = [term for term in target.terms if not isinstance(term, Polynomial | ModelTerm)]
    if not terms or target.visible > most_states:
        return None
    order = _order(terms, target.visible)
    steps = np.argsort(order)
    sums = [term for term in terms if isinstance(term, Clauses | Comparison)]
    amounts = [-np.ones(len(term.cubes), np.int64) if isinstance(term, Clauses) else term.coefficients for term in sums]
    cubes_due: dict[int, list[tuple[int, Cube, int]]] = defaultdict(list)
    for index, term in enumerate(sums):
        for cube, amount in zip(term.cubes, amounts[index].tolist(), strict=True):
            cubes_due[max((steps[abs(literal) - 1] for literal in cube), default=0)].append((index, cube, amount))
    terms_due: dict[int, list[Term]] = defaultdict(list)
    for other in terms:
        if not isinstance(other, Clauses | Comparison):
            terms_due[max((steps[variable - 1] for variable in other.scope), default=0)].append(other)

    bits, totals = np.zeros((target.visible, 1), dtype=np.uint8), np.zeros((len(sums), 1), dtype=np.int64)
    can_gain = [int(each[each > 0].sum()) for each in amounts]
    can_lose = [-int(each[each < 0].sum()) for each in amounts]
    visited = 0
    for step, variable in enumerate(order):
        count = bits.shape[1]
        visited += count
        if not 0 < count <= most_states or visited > _FULL_STEPS * most_states:
            return None
        bits, totals, alive = np.tile(bits, 2), np.tile(totals, 2), np.ones(2 * count, dtype=bool)
        bits[variable, count:] = 1
        for index, cube, amount in cubes_due[step]:
            totals[index] += amount * np.all([bits[abs(literal) - 1] == (literal > 0) for literal in cube], axis=0)
            (can_gain if amount > 0 else can_lose)[index] -= abs(amount)
        for index in {index for index, _, _ in cubes_due[step]}:
            alive &= totals[index] >= -can_gain[index]
            if isinstance(sums[index], Equation):
                alive &= totals[index] <= can_lose[index]
        if terms_due[step]:
            alive &= FactorGraph(target.visible, tuple(terms_due[step])).evaluate(bits.T) > -np.inf
        bits, totals = bits.compress(alive, axis=1), totals.compress(alive, axis=1)
    return bits.T if bits.size else None


def _order(terms: list[Term], visible: int) -> Ints:
    """Keep the variables' order, but leave for last those that only add to a sum, the largest amounts first."""
    amounts, is_factor = np.zeros(visible), np.zeros(visible, dtype=bool)
    for term in terms:
        if isinstance(term, Comparison):
            widths, variables = term.cubes.widths, np.abs(term.cubes.literals) - 1
            np.maximum.at(amounts, variables, np.repeat(np.abs(term.coefficients), widths))
            is_factor[variables[np.repeat(widths > 1, widths)]] = True
    return np.argsort(np.where(is_factor | (amounts == 0), -np.inf, -amounts), kind="stable")
