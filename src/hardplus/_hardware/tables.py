"""Writes any function of a few variables as clauses and a polynomial, with few and short cubes."""

from typing import Any

import numpy as np

from hardplus._core.arrays import Floats, Mask
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.terms import Clauses, Polynomial, Term
from hardplus._targets.tables import state_cubes, tabulate_terms

# Beside the largest value, a coefficient this small is taken for rounding.
_NOISE = 2.0**-44


def as_clauses_and_polynomial(term: Term) -> list[Term]:
    scope = term.scope
    table = tabulate_terms([term], scope)
    is_allowed = table > -np.inf
    coefficients = _coefficients(np.where(is_allowed, table, 0.0), is_allowed, len(scope))
    kept = np.flatnonzero(np.abs(coefficients) > _NOISE * np.abs(table[is_allowed]).max(initial=0.0))
    products = Cubes.of((literal for literal in cube if literal > 0) for cube in state_cubes(kept, scope))
    forbidden = Cubes.of(_cover(~is_allowed.reshape((2,) * len(scope)), scope))
    return [each for each in (Clauses(forbidden), Polynomial(products, coefficients[kept])) if each.factors]


def _coefficients(values: Floats, is_allowed: Mask, width: int) -> Floats:
    """Fit the allowed states, the fewest ones first. The monomial of a forbidden state is not needed."""
    coefficients, ones = np.zeros(len(values)), np.bitwise_count(np.arange(len(values)))
    for degree in range(width + 1) if values.any() else ():
        sums = coefficients.reshape((2,) * width)
        for axis in range(width):
            sums = sums.cumsum(axis=axis)
        is_next = is_allowed & (ones == degree)
        coefficients[is_next] = (values - sums.reshape(-1))[is_next]
    return coefficients


def _cover(is_forbidden: Mask, scope: tuple[int, ...]) -> list[Cube]:
    """Grow each forbidden state that is not yet covered into a cube, for as long as that allows no state."""
    cubes, is_left = [], np.array(is_forbidden)
    for state in np.argwhere(is_forbidden).tolist():
        if not is_left[tuple(state)]:
            continue
        face: list[Any] = list(state)
        for axis in sorted(range(len(scope)), key=state.__getitem__):
            if is_forbidden[(*face[:axis], slice(None), *face[axis + 1 :])].all():
                face[axis] = slice(None)
        is_left[tuple(face)] = False
        cubes.append(tuple(each if bit else -each for each, bit in zip(scope, face, strict=True) if bit in (0, 1)))
    return cubes
