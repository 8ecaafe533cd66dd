"""Turns a source's exact numbers into terms, and keeps count of what rounding them costs."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from hardplus._core.arrays import Floats, read_only
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.errors import InputError
from hardplus._core.terms import Clauses, Equation, Inequality, ModelTerm, Polynomial, Ridge, Table, Term
from hardplus._targets.numbers import Exact, Value, nearest, rounded

# Each cube counts with its coefficient where it holds.
Summands = Sequence[tuple[Cube, Exact]]

RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
MAX_TABLE_VARIABLES = 20
MAX_LEVELS = 100_000


class Draft:
    """The terms of a target in the making. Nothing is simplified, since the checker trusts what comes out."""

    def __init__(self) -> None:
        # Set if the terms are the frequencies in a sample of so many rows.
        self.sample_size: int | None = None
        # What the user should know of how the source was read. Every result about the target repeats it.
        self.warnings: list[str] = []
        self._forbidden: list[Cube] | None = None
        self._summands: list[tuple[Cube, Exact]] | None = None
        self._others: list[Term] = []
        self._errors: list[float] = []

    def forbid(self, cubes: Iterable[Iterable[int]]) -> None:
        """Forbid the states in which all the literals of any one of these hold."""
        self._forbidden = self._forbidden or []
        self._forbidden += (cube for cube in map(as_cube, cubes) if cube is not None)

    def add(self, summands: Iterable[tuple[Iterable[int], Exact]]) -> None:
        """Add a polynomial to the log-weight."""
        self._summands = self._summands or []
        self._summands += possible(summands)

    def add_term(self, term: Term, error: float = 0.0) -> None:
        """Add a finished term, whose value at any state is within `error` of the source's."""
        self._others.append(term)
        self.charge(error)

    def add_renumbered(self, term: Term, numbers: Sequence[int]) -> None:
        """Add a term of another target, whose variable i is `numbers[i - 1]` here."""
        if isinstance(term, ModelTerm):
            raise InputError("a model as a target cannot be combined with anything")
        term = term.renumbered(np.array([0, *numbers]).__getitem__)
        if isinstance(term, Clauses):
            self.forbid(term.cubes)
        elif isinstance(term, Polynomial):
            self.add(zip(term.cubes, map(Fraction, term.coefficients.tolist()), strict=True))
        else:
            self.add_term(term)

    def charge(self, error: float) -> None:
        """Count an error that the source's numbers have already taken."""
        self._errors.append(error)

    def add_table(self, scope: Sequence[int], values: Floats, error: float) -> None:
        """Add a flat table over distinct variables in any order, the first most significant."""
        ordered = values.reshape((2,) * len(scope)).transpose(np.argsort(scope).tolist()).flatten()
        self.add_term(Table(read_only(ordered), tuple(sorted(scope))), error)

    def require_odd(self, literals: Sequence[int]) -> None:
        """Ask that an odd number of the literals hold. A negation flips the parity; a repeated variable cancels."""
        variables = sorted(variable for variable, count in Counter(map(abs, literals)).items() if count % 2)
        self.add_term(odd_count(Cubes.singles(variables), odd=sum(literal < 0 for literal in literals) % 2 == 0))

    def require(self, summands: Iterable[tuple[Iterable[int], Exact]], relation: str) -> None:
        """Ask that the sum stand in one of the `RELATIONS` to zero."""
        given = possible(summands)
        unit = _unit(given) * (-1 if relation in ("<", "<=") else 1)
        whole = [(cube, coefficient // unit) for cube, coefficient in given]
        if relation in ("<", ">"):
            whole = [(cube, size) for cube, size in whole if cube] + [((), _constant(given) // unit - 1)]
        if relation != "!=" and sum(abs(size) for _, size in whole) < 1 << 63:
            sizes = read_only(np.array([size for _, size in whole], dtype=np.int64))
            self.add_term((Equation if relation == "==" else Inequality)(Cubes.of(cube for cube, _ in whole), sizes))
        elif not self.add_function(given, lambda total: 0 if RELATIONS[relation](total, 0) else None):
            most = f"{MAX_LEVELS:,}" if relation == "!=" else "2^63"
            raise InputError(
                f"as whole numbers, the coefficients of a constraint with {relation} on more than "
                f"{MAX_TABLE_VARIABLES} variables must add up to less than {most}; round them"
            )

    def add_function(self, summands: Summands, function: Callable[[Exact], Value]) -> bool:
        """Add a function of a sum, unless the sum has both too many levels and too many variables."""
        varying = [(cube, coefficient) for cube, coefficient in summands if cube]
        unit, scope = _unit(varying), sorted({abs(literal) for cube, _ in varying for literal in cube})
        steps = [(cube, coefficient // unit) for cube, coefficient in varying]
        constant = _constant(summands)
        if sum(size if size > 0 else -size * len(cube) for cube, size in steps) <= min(MAX_LEVELS, 1 << len(scope)):
            # A cube that counts negatively is replaced by its complement, as disjoint cubes.
            cubes = [part for cube, size in steps for part in ([cube] if size > 0 else _complement(cube)) * abs(size)]
            lowest, span = sum(min(size, 0) for _, size in steps), sum(abs(size) for _, size in steps)
            levels = [function(constant + unit * (lowest + level)) for level in range(span + 1)]
            values, error = rounded(levels + levels[-1:] * (len(cubes) - span))
            self.add_term(Ridge(Cubes.of(cubes), values), error)
        elif len(scope) <= MAX_TABLE_VARIABLES:
            totals = np.zeros((2,) * len(scope), dtype=object)
            for cube, size in steps:
                totals[tuple(1 if each in cube else 0 if -each in cube else slice(None) for each in scope)] += size
            known = {total: function(constant + unit * total) for total in set(totals.flat)}
            self.add_table(scope, *rounded(known[total] for total in totals.flat))
        else:
            return False
        return True

    def finish(self) -> tuple[tuple[Term, ...], float]:
        """Return the terms, and a bound on how far their sum is from the source's."""
        terms: list[Term] = [] if self._forbidden is None else [Clauses(Cubes.of(self._forbidden))]
        errors = list(self._errors)
        if self._summands is not None or not (terms or self._others):
            pairs = [nearest(coefficient) for _, coefficient in self._summands or []]
            coefficients = read_only(np.array([value for value, _ in pairs], dtype=np.float64))
            terms.append(Polynomial(Cubes.of(cube for cube, _ in self._summands or []), coefficients))
            errors += (error for _, error in pairs)
        total = math.fsum(errors)
        return (*terms, *self._others), total and math.nextafter(total, math.inf)


def as_cube(literals: Iterable[int]) -> Cube | None:
    """Return the conjunction of these literals, or None if it can never hold."""
    distinct = set(literals)
    return tuple(sorted(distinct, key=abs)) if len(set(map(abs, distinct))) == len(distinct) else None


def possible(summands: Iterable[tuple[Iterable[int], Exact]]) -> list[tuple[Cube, Exact]]:
    """Drop the summands that are zero everywhere."""
    return [(cube, size) for literals, size in summands if size and (cube := as_cube(literals)) is not None]


def _constant(summands: Summands) -> Exact:
    return sum(coefficient for cube, coefficient in summands if not cube)


def _unit(summands: Summands) -> Exact:
    """Return the largest number of which every coefficient is a whole multiple."""
    above = math.gcd(*(coefficient.numerator for _, coefficient in summands)) or 1
    below = math.lcm(*(coefficient.denominator for _, coefficient in summands))
    return above if below == 1 else Fraction(above, below)


def _complement(cube: Cube) -> list[Cube]:
    return [(*cube[:position], -literal) for position, literal in enumerate(cube)]


def odd_count(cubes: Cubes, *, odd: bool = True) -> Ridge:
    """Return the constraint that an odd number of the cubes hold, or else an even number."""
    return Ridge(cubes, read_only(np.where(np.arange(len(cubes) + 1) % 2 == odd, 0.0, -np.inf)))
