"""The common ground of all readers. It turns a source's exact numbers into terms, and bounds their rounding.

A reader states four things, each in one place: its `variables`, its `objective` and costs, each `constraint`, and any
log-weights. So whatever a target is to know of its source is taken here, and not in each reader.
"""

import math
import operator
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, Ints, Mask, read_only
from hardplus._core.cubes import Cube, Cubes, Renumbering
from hardplus._core.errors import InputError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, ModelTerm, Polynomial, Ridge, Table, Term
from hardplus._core.variables import Variable
from hardplus._support.names import Variables
from hardplus._targets.labels import Label, Labels
from hardplus._targets.numbers import Exact, Value, nearest, rounded
from hardplus._targets.objective import LOG_WEIGHT, Objective, Part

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


class Finished(NamedTuple):
    graph: FactorGraph
    objective: Objective
    labels: Labels


class Draft:
    """A target over bits, in the making. Nothing is simplified, since the checker trusts what comes out.

    Attributes:
        objective: what the costs are called and how they become f. None if the source states none.
        coded: the source's variables that are no plain bits, as in `Codebook`.
        bit_labels: what the source calls each bit, if that need not be text.
        free: allows just the don't-care states, if there are any.
        sample_size: the number of rows, if the terms are the frequencies in a sample.
        warnings: what the user should know of how the source was read. Every result about the target repeats it.
        label: that of the constraints that are added next.
    """

    def __init__(self, visible: int | None = None, names: Iterable[str] | None = None) -> None:
        self.variables = Variables(visible, names)
        self.objective: Objective | None = None
        self.coded: dict[int, Variable] = {}
        self.bit_labels: Sequence[Hashable] | None = None
        self.free: Cases | None = None
        self.sample_size: int | None = None
        self.warnings: list[str] = []
        self.label = Label("the target")
        self._constraints = 0
        # Cubes are kept as in DIMACS, each as its literals and then a 0. A term that is asked for is made even if it
        # is empty, since certificates refer to terms by their places.
        self._forbidden: array[int] | None = None
        self._clause_labels = Labels()
        self._products: array[int] | None = None
        self._coefficients: list[Exact] = []
        self._costs: list[Exact] = []
        self._others: list[tuple[Part, Label, bool]] = []
        self._errors: list[float] = []

    def name_next(self, noun: str = "constraint", *, line: int | None = None, label: Hashable = None) -> None:
        """Begin the source's next constraint. Without a `label` of the user's, it is such as "clause 17 (line 23)"."""
        self._constraints = rank = self._constraints + 1
        self.label = Label(noun, rank, line or 0, rank) if label is None else Label(label, rank=rank)

    @contextmanager
    def constraint(
        self, noun: str = "constraint", *, line: int | None = None, label: Hashable = None
    ) -> Iterator[None]:
        """Enclose what is added for one of the source's constraints, which names it and lets an error point to it."""
        self.name_next(noun, line=line, label=label)
        with pointing_to(line, label):
            yield

    def forbid(self, cubes: Iterable[Iterable[int]]) -> None:
        """Forbid the states in which all the literals of any one of these hold."""
        self._forbidden = self._forbidden or array("q")
        for cube in cubes:
            self._forbidden.extend([*cube, 0])
            self._clause_labels.append(self.label)

    def require_clauses(self, literals: Ints, lines: Ints) -> None:
        """Ask for many clauses at once, each of which ends with a 0 on its one of these lines."""
        self._forbidden = self._forbidden or array("q")
        self._forbidden.frombytes((-literals).tobytes())
        numbers = self._constraints + 1 + np.arange(len(lines))
        self._clause_labels.extend(["clause"], np.column_stack([0 * numbers, numbers, lines, numbers]))
        self._constraints += len(lines)

    def add(self, summands: Iterable[tuple[Iterable[int], Exact]]) -> None:
        """Add a polynomial to the log-weight."""
        self._products = self._products or array("q")
        for cube, coefficient in summands:
            if coefficient:
                self._products.extend([*cube, 0])
                self._coefficients.append(coefficient)

    def add_costs(self, objective: Objective, summands: Iterable[tuple[Iterable[int], Exact]]) -> None:
        """Add to the objective a polynomial in the source's own sign and units."""
        self.objective, scale = objective, objective.scale
        self._products = self._products or array("q")
        for cube, cost in summands:
            if cost:
                self._products.extend([*cube, 0])
                self._coefficients.append(scale * cost)
                self._costs.append(cost)

    def add_term(self, term: Term, error: float = 0.0) -> None:
        """Add a finished term, whose value at any state is within `error` of the source's."""
        self._others.append((Part(term), self.label, False))
        self.charge(error)

    def add_exact(self, term: Ridge | Table | Cases, values: Sequence[Value], costs: Objective | None = None) -> None:
        """Add a term with these values in place of its own. They are log-weights, or else an objective's `costs`."""
        self.objective, scale = costs or self.objective, costs.scale if costs else 1
        floats, error = rounded(values if scale == 1 else (value and scale * value for value in values))
        part = Part(replace(term, values=floats), values if error or costs else None)
        self._others.append((part, self.label, costs is not None))
        self.charge(error)

    def include(self, terms: Sequence[Term], labels: Sequence[Label], numbers: Renumbering) -> None:
        """Add terms of another target, which have these labels."""
        later = (label._replace(rank=self._constraints + label.rank) for label in labels)
        for term in terms:
            if isinstance(term, ModelTerm):
                raise InputError("a model as a target cannot be combined with anything")
            if isinstance(moved := term.renumbered(numbers), Clauses):
                self.forbid([])
                for cube in moved.cubes:
                    self.label = next(later)
                    self.forbid([cube])
                continue
            self.label = next(later)
            if isinstance(moved, Polynomial):
                self.add(zip(moved.cubes, map(Fraction, moved.coefficients.tolist()), strict=True))
            else:
                self.add_term(moved)
        self._constraints += max((label.rank for label in labels), default=0) + 1

    def charge(self, error: float) -> None:
        """Count an error that the source's numbers have already taken."""
        self._errors.append(error)

    def add_table(self, scope: Sequence[int], values: Floats, error: float) -> None:
        """Add a flat table over distinct variables in any order, the first most significant."""
        ordered = values.reshape((2,) * len(scope)).transpose(np.argsort(scope).tolist()).flatten()
        self.add_term(Table(read_only(ordered), tuple(sorted(scope))), error)

    def add_exact_table(self, scope: Sequence[int], values: Iterable[Value], costs: Objective | None = None) -> None:
        """As `add_table`, with values as in `add_exact`."""
        table = np.fromiter(values, dtype=object).reshape((2,) * len(scope)).transpose(np.argsort(scope).tolist())
        self.add_exact(Table(np.zeros(0), tuple(sorted(scope))), table.flatten().tolist(), costs)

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

    def add_function(
        self, summands: Summands, function: Callable[[Exact], Value], costs: Objective | None = None
    ) -> bool:
        """Add a function of a sum, as in `add_exact`, unless the sum has too many levels and too many variables."""
        varying = [(cube, coefficient) for cube, coefficient in summands if cube]
        unit, scope = _unit(varying), sorted({abs(literal) for cube, _ in varying for literal in cube})
        steps = [(cube, coefficient // unit) for cube, coefficient in varying]
        constant = _constant(summands)
        if sum(size if size > 0 else -size * len(cube) for cube, size in steps) <= min(MAX_LEVELS, 1 << len(scope)):
            # A cube that counts negatively is replaced by its complement, as disjoint cubes.
            cubes = [part for cube, size in steps for part in ([cube] if size > 0 else _complement(cube)) * abs(size)]
            lowest, span = sum(min(size, 0) for _, size in steps), sum(abs(size) for _, size in steps)
            levels = [function(constant + unit * (lowest + level)) for level in range(span + 1)]
            self.add_exact(Ridge(Cubes.of(cubes), np.zeros(0)), levels + levels[-1:] * (len(cubes) - span), costs)
        elif len(scope) <= MAX_TABLE_VARIABLES:
            totals = np.zeros((2,) * len(scope), dtype=object)
            for cube, size in steps:
                totals[face_in(cube, scope)] += size
            known = {total: function(constant + unit * total) for total in set(totals.flat)}
            self.add_exact_table(scope, (known[total] for total in totals.flat), costs)
        else:
            return False
        return True

    def finish(self) -> Finished:
        terms: list[Term] = []
        labels, errors = Labels(), list(self._errors)
        # The objective is the costs, unless log-weights are stated beside them.
        parts = [(part, is_cost) for part, _, is_cost in self._others if is_cost or part.term.has_values]
        is_costs = len(self._costs) == len(self._coefficients) and all(is_cost for _, is_cost in parts)
        stated = self.objective or Objective()
        summands = [part.times(stated.scale) if is_cost and not is_costs else part for part, is_cost in parts]
        if self._forbidden is not None:
            cubes, can_hold = _packed(self._forbidden)
            terms.append(Clauses(cubes))
            labels.extend(self._clause_labels.texts, self._clause_labels.rows.compress(can_hold, axis=0))
        if self._products is not None or not (terms or self._others):
            cubes, can_hold = _packed(self._products or [])
            pairs = list(map(nearest, compress(self._coefficients, can_hold.tolist())))
            whole = Polynomial(cubes, read_only(np.array([value for value, _ in pairs], dtype=np.float64)))
            # At a beta of 0, costs leave nothing in f.
            counts = np.fromiter(map(bool, compress(self._coefficients, can_hold.tolist())), dtype=bool)
            terms.append(whole if counts.all() else whole.part(np.flatnonzero(counts)))
            labels.append(Label(stated.name))
            errors += (error for _, error in pairs)
            exact = list(compress(self._costs if is_costs else self._coefficients, can_hold.tolist()))
            summands[:0] = [Part(whole, exact)] * bool(exact)
        for part, label, _ in self._others:
            terms.append(part.term)
            labels.append(label)
        total = math.fsum(errors)
        graph = FactorGraph(self.variables.visible, tuple(terms), total and math.nextafter(total, math.inf), self.free)
        return Finished(
            graph, replace(stated, name=stated.name if is_costs else LOG_WEIGHT, parts=tuple(summands)), labels
        )


@contextmanager
def pointing_to(line: int | None, label: Hashable) -> Iterator[None]:
    """Let an error say which of the source's constraints it is about."""
    try:
        yield
    except InputError as error:
        cause = error.cause if label is None else f"constraint {label!r}: {error.cause}"
        raise InputError(cause, line=error.line or line) from error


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
