"""Rewrites that add auxiliary variables, and put them to use. Each allowed state keeps exactly one extension."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hardplus._checker.bounds import require
from hardplus._checker.enumeration import blocks
from hardplus._checker.evaluation import add_outward, enclose_target
from hardplus._checker.intervals import exact, exact_array
from hardplus._checker.leaves import partial_states, settled_values
from hardplus._checker.remainder import Remainder
from hardplus._checker.rewriting import System, level_range
from hardplus._core.arrays import Floats, Ints, states_at
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.graph import FactorGraph, joint_scope, places_in
from hardplus._core.terms import (
    Cases,
    Clauses,
    Comparison,
    CubeTerm,
    Equation,
    Form,
    Inequality,
    LevelTerm,
    Polynomial,
    Ridge,
    Term,
)

_MAX_VISITED_SCOPE = 20


class Band(Comparison):
    """Allows the levels 0 and 1. It has a quadratic penalty, as an equation does, and takes one slack bit fewer."""

    def at_levels(self, levels: Ints) -> Floats:
        return np.where((levels == 0) | (levels == 1), 0.0, -np.inf)

    @property
    def breaks(self) -> Ints:
        return np.array([0, 2])


@dataclass(frozen=True)
class Define:
    """New variables, the low bit first, spell out a sum of cubes in binary: a gate, an adder or a partial sum.

    The equation that says so is appended. If the sum is the left side of the inequality at `slack_of`, it may be
    negative, and the equation takes that inequality's place. If the constraint at `capped_by` keeps the sum small, the
    variables need only hold what that allows. If the sum `is_halved`, its lowest bit gets no variable, and the equation
    is a band.
    """

    variables: Sequence[int]
    # Only its left side counts.
    total: Equation
    slack_of: int | None = None
    capped_by: int | None = None
    is_halved: bool = False

    def apply(self, system: System) -> None:
        require(isinstance(self.total, Equation), "a definition is no sum")
        system.check_terms([self.total])
        (lowest, highest), form = level_range(self.total), self.total.form()
        if self.capped_by is not None:
            highest = _cap(system.term(self.capped_by, Comparison), self.total, system)  # type: ignore[type-abstract]
        places = range(bool(self.is_halved), bool(self.is_halved) + len(self.variables))
        require(highest < 1 << places.stop <= 1 << 62, "a sum may not fit its new variables")
        system.declare(self.variables)
        bits: Form = {(variable,): -(1 << place) for place, variable in zip(places, self.variables, strict=True)}
        equation = _comparison(Band if self.is_halved else Equation, form | bits)
        system.check_terms([equation])
        if self.slack_of is None:
            require(lowest >= 0, "a sum may not fit its new variables")
            system.terms.append(equation)
        else:
            require(system.term(self.slack_of, Inequality).form() == form, "a slack is not that of its inequality")
            system.terms[self.slack_of] = equation


@dataclass(frozen=True)
class Substitute:
    """Adds multiples of other equations, each times a cube, to a term's sum. Where those hold, that adds nothing.

    So a product gives way to its gate, a sum to its adders, and an objective gains Lagrange multipliers.
    """

    place: int
    result: CubeTerm
    # The result less the term, as a sum of factor * cube * the left side of the equation at a place,
    multiples: Sequence[tuple[float, Cube, int]]
    # and of factor * cube, where the term at a place forbids that cube.
    forbidden: Sequence[tuple[float, Cube, int]] = ()

    def apply(self, system: System) -> None:
        old, new = system.term(self.place, CubeTerm), self.result  # type: ignore[type-abstract]
        system.check_terms([new])
        require(type(old) is type(new) and isinstance(old, Polynomial | LevelTerm), "only a sum takes a substitution")
        if isinstance(old, Ridge) and isinstance(new, Ridge):
            require(np.array_equal(old.values[: len(new.values)], new.values[: len(old.values)]), "the values differ")
        difference = Remainder()
        for sign, term in ((1, old), (-1, new)):
            assert isinstance(term, Polynomial | LevelTerm)
            difference.add(term.cubes, sign * exact_array(term.steps if isinstance(term, LevelTerm) else term.numbers))
        for _, cube, place in (*self.multiples, *self.forbidden):
            require(place != self.place and all(map(system.is_declared, map(abs, cube))), "a multiple does not fit")
        for factor, cube, place in self.multiples:
            equation = system.term(place, Equation)
            for own, step in zip(equation.cubes, equation.coefficients.tolist(), strict=True):
                difference.add_rows(np.array([[*cube, *own]], dtype=np.int64), np.array([exact(factor) * step]))
        for factor, cube, place in self.forbidden:
            term = system.term(place, Comparison)  # type: ignore[type-abstract]
            signs = partial_states(Cubes.of([cube]), system.visible)
            require(settled_values(term, signs)[0] == -np.inf, "a cube is not forbidden")
            difference.add_rows(np.array([cube], dtype=np.int64), np.array([exact(factor)]))
        error = difference.enclosure().magnitude
        require(isinstance(old, Polynomial) or not error, "a substitution changes its constraint")
        system.terms[self.place], system.rounding = new, system.rounding + error


@dataclass(frozen=True)
class Copy:
    """New variables equal earlier ones, and each term may use any copy. An equation for each is appended."""

    # For each new variable, in order, the one that it is tied to.
    parents: Mapping[int, int]
    # They take the place of all the terms.
    terms: Sequence[Term]

    def apply(self, system: System) -> None:
        originals: dict[int, int] = {}
        for copy, parent in self.parents.items():
            require(system.is_declared(parent), "a copy is tied to no variable")
            system.declare([copy])
            originals[copy] = originals.get(parent, parent)
        system.check_terms(self.terms)
        numbers = system.renumbering(originals)
        pairs = zip(self.terms, system.terms, strict=False)
        are_same = len(self.terms) == len(system.terms) and all(
            _same(new.renumbered(numbers), old) for new, old in pairs
        )
        require(are_same, "a term with copies is not the term that it was")
        ties = (Equation(Cubes.singles(pair), np.array([1, -1])) for pair in self.parents.items())
        system.terms = [*self.terms, *ties]


@dataclass(frozen=True)
class Identify:
    """Drops auxiliary variables, such as a circuit's outputs, with the equations that set them equal to others.

    The variables that are left close up.
    """

    # For each variable to drop: the one that it equals, and the place of the equation that says so.
    equals: Mapping[int, tuple[int, int]]

    def apply(self, system: System) -> None:
        for variable, (other, place) in self.equals.items():
            linear = system.term(place, Equation).linear_form()
            ties = [({variable: sign, other: -sign}, 0) for sign in (1, -1)]
            require(linear in ties and other not in self.equals, "an equation does not tie two variables")
        numbers = system.retire({variable: other for variable, (other, _) in self.equals.items()})
        dropped = {place for _, place in self.equals.values()}
        system.terms = [term.renumbered(numbers) for place, term in enumerate(system.terms) if place not in dropped]
        system.check_terms(system.terms)


@dataclass(frozen=True)
class Tabulate:
    """Puts other terms in the place of one on few variables. They are compared with it in every state."""

    place: int
    terms: Sequence[Term]

    def apply(self, system: System) -> None:
        system.check_terms(self.terms)
        old = system.term(self.place, Term)  # type: ignore[type-abstract]
        require(old.is_well_formed(system.visible), "a model as the target has no auxiliary variables")
        scope = joint_scope([old, *self.terms])
        require(len(scope) <= _MAX_VISITED_SCOPE, "a term has too many variables to visit")
        before, after = (
            FactorGraph(len(scope), each).renumbered(places_in(scope)) for each in ((old,), tuple(self.terms))
        )
        error = 0.0
        for numbers in blocks(before):
            states = states_at(numbers, len(scope))
            (was, was_allowed), (now, is_allowed) = enclose_target(before, states), enclose_target(after, states)
            errors = np.abs(add_outward(was, -now[::-1])[:, is_allowed])
            require(np.array_equal(was_allowed, is_allowed) and np.isfinite(errors).all(), "the terms differ")
            error = max(error, float(errors.max(initial=0.0)))
        system.terms[self.place : self.place + 1] = self.terms
        system.rounding += exact(error)


@dataclass(frozen=True)
class Join:
    """Makes an equation or a band of two inequalities whose left sides add up to 0 or 1. It takes the first's place."""

    first: int
    second: int

    def apply(self, system: System) -> None:
        one, other = system.term(self.first, Inequality), system.term(self.second, Inequality)
        total = Counter(one.form())
        total.update(other.form())
        width = total.pop((), 0)
        require(self.first != self.second and width in (0, 1) and not any(total.values()), "they make no narrow range")
        system.terms[self.first] = (Band if width else Equation)(one.cubes, one.coefficients)
        del system.terms[self.second]


@dataclass(frozen=True)
class Gather:
    """Makes one last term of all the polynomials."""

    def apply(self, system: System) -> None:
        sums = [term for term in system.terms if isinstance(term, Polynomial)]
        whole = Polynomial(_joined([term.cubes for term in sums]), np.concatenate([[], *(t.numbers for t in sums)]))
        system.terms = [*(term for term in system.terms if not isinstance(term, Polynomial)), whole]


@dataclass(frozen=True)
class SpellOut:
    """Writes a term of any width in plainer terms, where that is simple."""

    place: int

    def apply(self, system: System) -> None:
        match system.term(self.place, Term):  # type: ignore[type-abstract]
            case Ridge() as ridge:
                terms = _as_comparisons(ridge)
            case Cases() as cases:
                terms = _as_sums(cases)
            case _:
                terms = [_as_clause(system.term(self.place, Inequality))]
        system.check_terms(terms)
        system.terms[self.place : self.place + 1] = terms


def _cap(constraint: Comparison, total: Equation, system: System) -> int:
    """Bound a sum where a constraint holds. Its left side is not negative there, nor is minus that of an equation."""
    caps = []
    for sign in (1, -1) if isinstance(constraint, Equation) else (1,):
        both = Equation(_joined([constraint.cubes, total.cubes]), np.append(sign * constraint.steps, total.steps))
        system.check_terms([both])
        caps.append(level_range(_comparison(Equation, both.form()))[1])
    return min(caps)


def _as_comparisons(ridge: Ridge) -> list[Term]:
    allowed = np.flatnonzero(ridge.values > -np.inf)
    is_run = len(allowed) and allowed[-1] - allowed[0] == len(allowed) - 1
    require(is_run and not ridge.has_values, "a function of a count is no plain range")
    cubes = _joined([ridge.cubes, Cubes.of([()])])
    above, below = np.append(ridge.steps, -allowed[0]), np.append(-ridge.steps, allowed[-1])
    return [Equation(cubes, below)] if len(allowed) == 1 else [Inequality(cubes, above), Inequality(cubes, below)]


def _as_sums(cases: Cases) -> list[Term]:
    cubes, is_allowed = cases.cubes, cases.values > -np.inf
    are_rows = len(set(cubes)) == len(cubes) and np.all(cubes.widths == len(cases.scope))
    require(are_rows or not is_allowed.any() or not cases.values.any(), "its cases may overlap")
    require(cases.default in (0, -np.inf), "its default has a value")
    allowed = cubes.take(np.flatnonzero(is_allowed))
    values = Polynomial(allowed, cases.values[is_allowed])
    if cases.default == 0:
        return [values, Clauses(cubes.take(np.flatnonzero(~is_allowed)))]
    return [values, Inequality(_joined([allowed, Cubes.of([()])]), np.append(np.ones(len(allowed), np.int64), -1))]


def _as_clause(inequality: Inequality) -> Clauses:
    linear = inequality.linear_form()
    steps, at_zero = linear or ({}, 0)
    lowest = at_zero + sum(min(step, 0) for step in steps.values())
    require(lowest < 0 and all(lowest + abs(step) >= 0 for step in steps.values()), "an inequality is no clause")
    return Clauses(Cubes.of([[-variable if step > 0 else variable for variable, step in steps.items()]]))


def _comparison(kind: type[Comparison], form: Form) -> Comparison:
    return kind(Cubes.of(form), np.array(list(form.values()), dtype=np.int64))


def _joined(batches: Sequence[Cubes]) -> Cubes:
    return Cubes.of(cube for cubes in batches for cube in cubes)


def _same(left: object, right: object) -> bool:
    if isinstance(left, Term | Cubes):
        return type(left) is type(right) and all(map(_same, vars(left).values(), vars(right).values()))
    return bool(np.array_equal(left, right))  # type: ignore[arg-type]
