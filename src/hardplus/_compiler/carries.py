"""Splits a sum in binary into one small equation for each column, in place of one huge square.

Column k holds the cubes whose coefficients are odd multiples of 2^k. In a true sum, the carry into a column is
the parity of that column, which is a polynomial in its few variables. So no carry needs a variable of its own.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import gcd
from typing import Any

import numpy as np

from hardplus._compiler.clusters import MAX_WIDTH, component_labels
from hardplus._compiler.polynomials import polynomial_of
from hardplus._compiler.tables import coefficients_of, monomials
from hardplus._core.arrays import Floats
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Equation, Form, Term
from hardplus._targets.tables import tabulate_terms

_LEAST_COLUMNS = 4


def columns_of(term: Term) -> int:
    """Return about how many columns a term would be split into, or 0 if it cannot be a sum in binary."""
    if not isinstance(term, Equation) or not term.steps.any():
        return 0
    columns = int(np.abs(term.steps).max() // np.gcd.reduce(term.steps)).bit_length()
    return columns if columns >= _LEAST_COLUMNS and len(term.scope) <= columns * MAX_WIDTH else 0


def with_carries(terms: Sequence[Term]) -> tuple[list[Term], list[Any]]:
    """Return the terms with each such sum replaced by its columns, and the checker's hint for that."""
    replaced: list[Term] = []
    hints = []
    for place, term in enumerate(terms):
        tries = (_digits(term.form(), sign) for sign in (1, -1)) if isinstance(term, Equation) else ()
        if digits := next(filter(None, tries), None):
            replaced += [Equation(Cubes.of(form), np.array(list(form.values()), dtype=np.int64)) for _, form in digits]
            hints.append([place, [[value, list(form.items())] for value, form in digits]])
        else:
            replaced.append(term)
    return replaced, hints


def _digits(form: Form, sign: int) -> list[tuple[int, Form]] | None:
    """Return place values and digits that add up to the form, if no digit can reach the next place."""
    columns = _columns({cube: sign * coefficient for cube, coefficient in form.items()})
    if len(columns) < _LEAST_COLUMNS:
        return None
    digits, largest = [], []
    first = min(columns)
    for position in range(first, max(columns) + 1):
        column, above = columns.get(position, {}), columns.get(position + 1, {})
        scope = sorted({abs(literal) for cube in (*column, *above) for literal in cube})
        if len(scope) > MAX_WIDTH:
            return None
        own = _tabulate(column, scope)
        values = (own + (own % 2 if position > first else 0) - 2 * (_tabulate(above, scope) % 2)).astype(np.int64)
        if common := int(np.gcd.reduce(values)):
            digit = monomials(coefficients_of((values // common).astype(np.float64)), scope)
            digits.append(
                (sign * common << position, dict(zip(digit.cubes, map(int, digit.coefficients), strict=True)))
            )
            largest.append(np.abs(values).max() // common)
    places = pairwise(value for value, _ in digits)
    fits = all(high % low == 0 and size < high // low for (low, high), size in zip(places, largest, strict=False))
    return digits if fits else None


def _columns(form: Form) -> dict[int, Form]:
    """Cubes that share variables go to one column, that of their lowest power of two."""
    cubes = Cubes.of(form)
    local = Cubes(np.unique(np.abs(cubes.literals), return_inverse=True)[1], cubes.starts)
    labels = component_labels(local)
    linked: dict[int, Form] = defaultdict(dict)
    for variables, (cube, coefficient) in zip(local, form.items(), strict=True):
        if cube:
            linked[labels[variables[0]]][cube] = coefficient
    constant = form.get((), 0)
    bits: list[Form] = [{(): (1 if constant > 0 else -1) << bit} for bit in range(63) if abs(constant) >> bit & 1]
    columns: dict[int, Form] = defaultdict(dict)
    for part in (*linked.values(), *bits):
        common = gcd(*part.values())
        position = (common & -common).bit_length() - 1
        columns[position] |= {cube: coefficient >> position for cube, coefficient in part.items()}
    return dict(columns)


def _tabulate(form: Form, scope: list[int]) -> Floats:
    return tabulate_terms([polynomial_of(form)], scope)
