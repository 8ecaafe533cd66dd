"""A target as something to optimise, and the best state found so far, which exact arithmetic alone decides."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Mask, numbered_states
from hardplus._core.cubes import Cubes
from hardplus._core.errors import LimitError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, Clauses, CubeTerm, ModelTerm, Polynomial, Ridge, Table, Term
from hardplus._targets.objective import Part, over_one_denominator
from hardplus._targets.target import Target

# An exact solver is a function of a `Problem` and of this, to which it hands each better state. By returning, it says
# that its best is an optimum, or that there is no allowed state. It gives up with a `LimitError`.
Offer = Callable[[Bits], object]

_CHUNK = 1 << 14
_SECONDS_A_LITERAL, _SECONDS_A_PART = 1e-9, 2e-7


@dataclass(frozen=True, eq=False)
class Problem:
    """Asks for an allowed state with the best objective, among those that have the `fixed` bits, by position."""

    target: Target
    fixed: Mapping[int, int]

    @property
    def visible(self) -> int:
        return self.target.visible

    @property
    def has_objective(self) -> bool:
        return bool(self.target._objective.parts)

    @property
    def has_constraints(self) -> bool:
        return any(map(can_forbid, self.target._graph.terms))

    @cached_property
    def given(self) -> Clauses:
        """The fixed bits, as one clause each."""
        return Clauses(Cubes.of([-unit - 1 if bit else unit + 1] for unit, bit in self.fixed.items()))

    @cached_property
    def constraints(self) -> FactorGraph:
        """All that forbids a state, without any values."""
        terms = [term.times(0.0) for term in self.target._graph.terms if can_forbid(term)]
        return FactorGraph(self.visible, (*terms, *[self.given] * bool(self.fixed)))

    @property
    def gains(self) -> list[Part]:
        """The objective in the smallest whole numbers, of which more is better. A model's g has no such form."""
        return self._whole[0]

    @property
    def unit(self) -> Fraction:
        """What a gain of 1 is worth in the objective."""
        return self._whole[1]

    @cached_property
    def _whole(self) -> tuple[list[Part], Fraction]:
        parts = list(map(_without_default, self.target._objective.parts))
        numbers = [[each or 0 for each in part.exact] for part in parts]
        whole, below = over_one_denominator(each for own in numbers for each in own)
        whole //= self.target._objective.sign * (common := math.gcd(*whole) or 1)
        pieces = np.split(whole, np.cumsum([len(own) for own in numbers], dtype=np.int64))
        gains = [Part(part.term, piece.tolist()) for part, piece in zip(parts, pieces, strict=False)]
        return gains, Fraction(common, below)

    @cached_property
    def ideal(self) -> Fraction | None:
        """The objective if each of its summands could be at its best at once."""
        if self.has_objective and self.target._graph.model_term is not None:
            return None
        total = 0
        for term, numbers in self.gains:
            whole = [int(each or 0) for each in numbers or ()]
            if isinstance(term, Polynomial):
                total += sum(
                    max(each, 0) if width else each for each, width in zip(whole, term.cubes.widths, strict=True)
                )
            else:
                total += max(whole)
        return self.target._objective.sign * self.unit * total

    def gain_at(self, state: Bits) -> int:
        return int(replace(self.target._objective, parts=tuple(self.gains)).quotients(state[None]).above[0])

    def allows(self, states: Bits) -> Mask:
        return self.constraints.evaluate(states) > -np.inf

    def checked(self, state: Bits) -> Bits:
        """Return a state that a solver takes to be allowed, if it is."""
        if not self.allows(state[None])[0]:
            raise LimitError("its state breaks a constraint")
        return state

    @cached_property
    def size(self) -> int:
        """About how many steps it takes to evaluate one state."""
        return self.visible + sum(map(_size_of, self.target._graph.terms))

    @property
    def seconds_to_visit(self) -> float:
        each = _SECONDS_A_LITERAL * (1 + self.size) + _SECONDS_A_PART * len(self.target._objective.parts)
        return each * 2.0 ** min(self.visible - len(self.fixed), 1000)


class Answer(NamedTuple):
    state: Bits
    objective: Fraction
    # What found it.
    route: str


class Incumbent:
    """Keeps the best allowed state of all that it is offered. No solver's word counts for anything here."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._sign = problem, problem.target._objective.sign
        self.best: Answer | None = None
        self.warnings: list[str] = []

    @property
    def is_unbeatable(self) -> bool:
        """Whether the best state is plainly an optimum, as any solution of a formula is."""
        return self.best is not None and self.best.objective == self.problem.ideal

    def offer(self, states: Bits, route: str = "") -> bool:
        """Return whether one of the rows is allowed, and at least as good as all before."""
        if not len(states := states[self.problem.allows(states)]):
            return False
        above, below, _ = self.problem.target._objective.quotients(states)
        row = int(np.argmax(above * self._sign))
        found = Answer(states[row], Fraction(above[row], below), route)
        lead = 1 if self.best is None else self._sign * (found.objective - self.best.objective)
        if lead > 0:
            self.best = found
        return lead >= 0


def by_visiting(problem: Problem, offer: Offer) -> None:
    """Try every state."""
    free = [unit for unit in range(problem.visible) if unit not in problem.fixed]
    template = np.array([problem.fixed.get(unit, 0) for unit in range(problem.visible)], dtype=np.uint8)
    incumbent = Incumbent(problem)
    for start in range(0, 1 << len(free), _CHUNK):
        stop, before = min(start + _CHUNK, 1 << len(free)), incumbent.best
        states = np.tile(template, (stop - start, 1))
        states[:, free] = numbered_states(start, stop, len(free))
        incumbent.offer(states)
        if incumbent.best is not None and incumbent.best is not before:
            offer(incumbent.best.state)
            if not problem.has_objective:
                return


def can_forbid(term: Term) -> bool:
    match term:
        case Ridge() | Table():
            return bool(term.values.min() == -np.inf)
        case Cases():
            return bool(term.values.min(initial=term.default) == -np.inf)
        case ModelTerm():
            return term.by_sign
    return not isinstance(term, Polynomial) and term.factors > 0


def _without_default(part: Part) -> Part:
    """Make the default of some cases a last case, which always holds, so that it has a number like the others."""
    if not isinstance(term := part.term, Cases):
        return part
    cases = Cases(Cubes.of([*term.cubes, ()]), np.append(term.values, term.default), 0.0)
    return Part(cases, [*part.exact, None if term.default == -np.inf else Fraction(term.default)])


def _size_of(term: Term) -> int:
    if isinstance(term, ModelTerm):
        return 20 * term.model.hidden + term.model.weight_entries.size
    return len(term.cubes.literals) + 2 * len(term.cubes) if isinstance(term, CubeTerm) else 4 * len(term.scope)
