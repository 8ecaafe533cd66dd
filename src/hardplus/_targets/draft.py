"""The common ground of all readers. It turns a source's exact numbers into terms, and bounds their rounding.

A reader states four things, each in one place: its `variables`, its `objective` and costs, each `constraint`, and any
log-weights. So whatever a target is to know of its source is taken here, and not in each reader.
"""

import math
import operator
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, Ints, Mask, read_only
from hardplus._core.cubes import Cube, Cubes, Renumbering
from hardplus._core.errors import InputError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, ModelTerm, Polynomial, Ridge, Table, Term
from hardplus._support.names import Variables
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


class Objective(NamedTuple):
    """What a source asks to minimise or maximise, such as its "energy", and how that becomes a log-weight."""

    name: str
    beta: float = 1.0
    is_maximised: bool = False

    @property
    def scale(self) -> Exact:
        """The log-weight of one unit of the objective."""
        size = Fraction(self.beta) * (1 if self.is_maximised else -1)
        return size.numerator if size.denominator == 1 else size

    def __str__(self) -> str:
        if self.is_maximised:
            return f"f = {self.beta!r} * {self.name}, which is to be maximised"
        factor = "" if self.beta == 1 else f"{self.beta!r} * "
        return f"f = -{factor}{self.name}" + ", so lower is likelier" * (self.beta > 0)


class Draft:
    """A target in the making. Nothing is simplified, since the checker trusts what comes out.

    Attributes:
        objective: None if the source states log-weights, or only constraints.
        free: allows just the don't-care states, if there are any.
        sample_size: the number of rows, if the terms are the frequencies in a sample.
        warnings: what the user should know of how the source was read. Every result about the target repeats it.
    """

    def __init__(self, visible: int | None = None, names: Iterable[str] | None = None) -> None:
        self.variables = Variables(visible, names)
        self.objective: Objective | None = None
        self.free: Cases | None = None
        self.sample_size: int | None = None
        self.warnings: list[str] = []
        # Cubes are kept as in DIMACS, each as its literals and then a 0. A term that is asked for is made even if it
        # is empty, since certificates refer to terms by their places.
        self._forbidden: array[int] | None = None
        self._products: array[int] | None = None
        self._coefficients: list[Exact] = []
        self._others: list[Term] = []
        self._errors: list[float] = []

    @contextmanager
    def constraint(self, *, line: int | None = None, label: object = None) -> Iterator[None]:
        """Enclose what is added for one of the source's constraints, so that an error can point to it."""
        try:
            yield
        except InputError as error:
            cause = error.cause if label is None else f"constraint {label!r}: {error.cause}"
            raise InputError(cause, line=error.line or line) from error

    def forbid(self, cubes: Iterable[Iterable[int]]) -> None:
        """Forbid the states in which all the literals of any one of these hold."""
        self._forbidden = self._forbidden or array("q")
        for cube in cubes:
            self._forbidden.extend([*cube, 0])

    def require_clauses(self, literals: Ints) -> None:
        """Ask for many clauses at once, each of which ends with a 0."""
        self._forbidden = self._forbidden or array("q")
        self._forbidden.frombytes((-literals).tobytes())

    def add(self, summands: Iterable[tuple[Iterable[int], Exact]]) -> None:
        """Add a polynomial to the log-weight."""
        self._products = self._products or array("q")
        for cube, coefficient in summands:
            if coefficient:
                self._products.extend([*cube, 0])
                self._coefficients.append(coefficient)

    def add_costs(self, objective: Objective, summands: Iterable[tuple[Iterable[int], Exact]]) -> None:
        """Add the objective, as a polynomial in the source's own sign and units."""
        self.objective, scale = objective, objective.scale
        self.add((cube, scale * cost) for cube, cost in summands)

    def add_term(self, term: Term, error: float = 0.0) -> None:
        """Add a finished term, whose value at any state is within `error` of the source's."""
        self._others.append(term)
        self.charge(error)

    def add_renumbered(self, term: Term, numbers: Renumbering) -> None:
        """Add a term of another target."""
        if isinstance(term, ModelTerm):
            raise InputError("a model as a target cannot be combined with anything")
        term = term.renumbered(numbers)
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
        given = [(cube, size) for literals, size in summands if size and (cube := as_cube(literals)) is not None]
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
                totals[face_in(cube, scope)] += size
            known = {total: function(constant + unit * total) for total in set(totals.flat)}
            self.add_table(scope, *rounded(known[total] for total in totals.flat))
        else:
            return False
        return True

    def finish(self) -> FactorGraph:
        terms: list[Term] = [] if self._forbidden is None else [Clauses(_packed(self._forbidden)[0])]
        errors = list(self._errors)
        if self._products is not None or not (terms or self._others):
            cubes, can_hold = _packed(self._products or [])
            pairs = list(map(nearest, compress(self._coefficients, can_hold.tolist())))
            terms.append(Polynomial(cubes, read_only(np.array([value for value, _ in pairs], dtype=np.float64))))
            errors += (error for _, error in pairs)
        total = math.fsum(errors)
        rounding = total and math.nextafter(total, math.inf)
        return FactorGraph(self.variables.visible, (*terms, *self._others), rounding, self.free)


def _packed(ended_cubes: Sequence[int]) -> tuple[Cubes, Mask]:
    """Do to many cubes, each ended with a 0, what `as_cube` does to one. Also return which of them can hold."""
    stream = np.asarray(ended_cubes, dtype=np.int64)
    is_end = stream == 0
    literals, owners = stream[~is_end], np.cumsum(is_end)[~is_end]
    # One key sorts by cube, then by variable, then by sign.
    order = np.argsort(owners << 32 | np.abs(literals) << 1 | (literals < 0), kind="stable")
    literals = literals[order]
    before = np.where(np.diff(owners, prepend=-1) == 0, np.roll(literals, 1), 0)
    can_hold = np.ones(np.count_nonzero(is_end), dtype=bool)
    can_hold[owners[literals == -before]] = False
    kept = can_hold[owners] & (literals != before)
    widths = np.bincount(owners[kept], minlength=len(can_hold))[can_hold]
    return Cubes(read_only(literals[kept]), read_only(np.append(0, np.cumsum(widths)))), can_hold


def as_cube(literals: Iterable[int]) -> Cube | None:
    """Return the conjunction of these literals, or None if it can never hold."""
    distinct = set(literals)
    return tuple(sorted(distinct, key=abs)) if len(set(map(abs, distinct))) == len(distinct) else None


def face_in(cube: Iterable[int], scope: Sequence[int]) -> tuple[int | slice, ...]:
    """Return the index of the states in which a cube holds, in a table with an axis for each variable of the scope."""
    bits = {abs(literal): int(literal > 0) for literal in cube}
    return tuple(bits.get(variable, slice(None)) for variable in scope)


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
