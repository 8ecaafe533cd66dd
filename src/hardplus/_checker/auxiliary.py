"""Rewrites that add auxiliary variables, and put them to use. Each allowed state keeps exactly one extension."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hardplus._checker.bounds import require
from hardplus._checker.enumeration import blocks
from hardplus._checker.evaluation import add_outward, enclose_target
from hardplus._checker.intervals import exact, exact_array
from hardplus._checker.remainder import Remainder
from hardplus._checker.rewriting import System, level_range
from hardplus._core.arrays import states_at
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.graph import FactorGraph, joint_scope, places_in
from hardplus._core.terms import CubeTerm, Equation, Inequality, LevelTerm, Polynomial, Ridge, Term

_MAX_VISITED_SCOPE = 20


@dataclass(frozen=True)
class Define:
    """New variables, the low bit first, spell out a sum of cubes in binary: a gate, an adder or a partial sum.

    The equation that says so is appended. If the sum is the left side of the inequality at `slack_of`, it may be
    negative, and the equation takes that inequality's place.
    """

    variables: Sequence[int]
    # Only its left side counts.
    total: Equation
    slack_of: int | None = None

    def apply(self, system: System) -> None:
        system.check_terms([self.total])
        (lowest, highest), form = level_range(self.total), self.total.form()
        require(highest < 1 << len(self.variables) <= 1 << 62, "a sum may not fit its new variables")
        system.declare(self.variables)
        summands = form | {(variable,): -(1 << place) for place, variable in enumerate(self.variables)}
        equation = Equation(Cubes.of(summands), np.array(list(summands.values()), dtype=np.int64))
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
    # The result less the term, as a sum of factor * cube * the left side of the equation at a place.
    multiples: Sequence[tuple[float, Cube, int]]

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
        for factor, cube, place in self.multiples:
            require(place != self.place and all(map(system.is_declared, map(abs, cube))), "a multiple does not fit")
            equation = system.term(place, Equation)
            for own, step in zip(equation.cubes, equation.coefficients.tolist(), strict=True):
                difference.add_rows(np.array([[*cube, *own]], dtype=np.int64), np.array([exact(factor) * step]))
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
    """Drops auxiliary variables, such as a circuit's outputs, with the equations that set them equal to others."""

    # For each variable to drop: the one that it equals, and the place of the equation that says so.
    equals: Mapping[int, tuple[int, int]]

    def apply(self, system: System) -> None:
        for variable, (other, place) in self.equals.items():
            linear = system.term(place, Equation).linear_form()
            ties = [({variable: sign, other: -sign}, 0) for sign in (1, -1)]
            require(linear in ties and other not in self.equals, "an equation does not tie two variables")
            system.retire(variable)
        numbers = system.renumbering({variable: other for variable, (other, _) in self.equals.items()})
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


def _same(left: object, right: object) -> bool:
    if isinstance(left, Term | Cubes):
        return type(left) is type(right) and all(map(_same, vars(left).values(), vars(right).values()))
    return bool(np.array_equal(left, right))  # type: ignore[arg-type]
