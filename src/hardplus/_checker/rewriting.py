"""Rewrites a target, step by step, into one that means the same and is easier to prove."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol, TypeVar

import numpy as np

from hardplus._checker.bounds import InvalidStepError, ours, require
from hardplus._checker.intervals import NOTHING, exact, exact_array, float_above
from hardplus._checker.remainder import Remainder
from hardplus._core.arrays import numbered_states
from hardplus._core.cubes import Renumbering, as_signs
from hardplus._core.graph import FactorGraph, places_in
from hardplus._core.terms import Equation, LevelTerm, ModelTerm, Term

# Up to so many variables, the range of a level is found by visiting the states.
_MAX_VISITED_SCOPE = 12
_Term = TypeVar("_Term", bound=Term)


class System:
    """The terms so far. Each allowed state of the target has exactly one allowed extension here, with the same f."""

    def __init__(self, target: FactorGraph) -> None:
        self.terms, self.rounding = list(target.terms), exact(target.rounding)
        self.visible, self._source = target.visible, target.visible

    def is_declared(self, variable: int) -> bool:
        return 0 < variable <= self.visible

    def declare(self, variables: Sequence[int]) -> None:
        for variable in variables:
            require(variable == self.visible + 1, "a variable is not the next new one")
            self.visible = variable

    def retire(self, successors: Mapping[int, int]) -> Renumbering:
        """Drop some variables. Return the new numbers, where each of those has the number of its successor."""
        require(all(self._source < each <= self.visible for each in successors), "only an auxiliary variable can go")
        merged, left = self.renumbering(successors), np.delete(np.arange(self.visible + 1), list(successors))
        self.visible -= len(successors)
        return lambda variables: np.searchsorted(left, merged(variables))

    def renumbering(self, changes: Mapping[int, int]) -> Renumbering:
        numbers = np.arange(self.visible + 1)
        numbers[list(changes)] = list(changes.values())
        return numbers.__getitem__

    def as_graph(self) -> FactorGraph:
        return FactorGraph(self.visible, tuple(self.terms), float_above(self.rounding))

    def term(self, place: int, kind: type[_Term]) -> _Term:
        if not 0 <= place < len(self.terms) or not isinstance(term := self.terms[place], kind):
            raise InvalidStepError("a rewrite names a term that the target does not have")
        return term

    def check_terms(self, terms: Iterable[Term]) -> None:
        for term in terms:
            is_valid = term.is_well_formed(self.visible) and not isinstance(term, ModelTerm)
            require(is_valid, "a new term is not well formed")


class Rewrite(Protocol):
    def apply(self, system: System) -> None: ...


def rewritten(target: FactorGraph, rewrites: Sequence[Rewrite]) -> FactorGraph:
    if not rewrites:
        return target
    require(target.is_well_formed, "the target is not well formed")
    system = System(target)
    with np.errstate(all="ignore"):
        for rewrite in rewrites:
            ours(rewrite).apply(system)
    # The don't-cares are dropped, which only makes a margin harder to prove.
    return system.as_graph()


@dataclass(frozen=True)
class Digits:
    """A number is zero just when all its digits are, so one wide equation becomes many narrow ones, in its place."""

    place: int
    # The equation's left side is the sum of each place value times the left side of its digit.
    digits: Sequence[tuple[int, Equation]]

    def apply(self, system: System) -> None:
        system.check_terms(digit for _, digit in self.digits)
        require(all(value and isinstance(digit, Equation) for value, digit in self.digits), "a digit has no place")
        difference = Remainder()
        for value, equation in [(-1, system.term(self.place, Equation)), *self.digits]:
            difference.add(equation.cubes, exact_array(equation.coefficients) * exact(value))
        require(difference.enclosure() == NOTHING, "the digits do not add up to their equation")
        # Then the first digit that is not zero leaves a remainder, which no later one can cancel.
        for (value, digit), (next_value, _) in pairwise(self.digits):
            largest = max(map(abs, level_range(digit)))
            require(next_value % value == 0 and largest < abs(next_value // value), "a digit can reach the next place")
        system.terms[self.place : self.place + 1] = [digit for _, digit in self.digits]


def level_range(term: LevelTerm) -> tuple[int, int]:
    """Return bounds on the level, over all states."""
    if (width := len(scope := term.scope)) <= _MAX_VISITED_SCOPE:
        signs = as_signs(numbered_states(0, 1 << width, width))
        levels = term.cubes.renumbered(places_in(scope)).total(term.steps, signs)
        return int(levels.min()), int(levels.max())
    start, steps = int(term.steps[term.cubes.widths == 0].sum()), term.steps[term.cubes.widths > 0]
    return start + int(steps[steps < 0].sum()), start + int(steps[steps > 0].sum())
