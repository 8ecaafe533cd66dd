"""Proof by structure: g is one *stand-in* for each part of the target, plus a remainder.

A stand-in is a polynomial plus some of the model's units. A rule subtracts the polynomial from the remainder, and
bounds the stand-in against its part. Any stand-in is sound, and a good one leaves next to nothing in the remainder.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np

from hardplus._checker.bounds import Bounds, ours, require, total
from hardplus._checker.intervals import NOTHING, ZERO, Interval, exact_array, subset_sums
from hardplus._checker.remainder import Expansion, Remainder
from hardplus._core.arrays import Floats, Ints
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Network
from hardplus._core.terms import Cases, Polynomial, Term

_Term = TypeVar("_Term", bound=Term)


@dataclass(frozen=True)
class Part:
    """What a rule works on: some factors of the target, as terms, and the units of their stand-in."""

    terms: list[Term]
    units: Ints
    model: Network
    remainder: Remainder
    free: Cases | None

    def only_term(self, kind: type[_Term]) -> _Term:
        require(len(self.terms) == 1 and isinstance(self.terms[0], kind), "a rule does not fit its term")
        return self.terms[0]  # type: ignore[return-value]

    def weights_on(self, scope: Sequence[int] | Ints, unit: int) -> Floats:
        """Return a unit's weights on the variables of a rising scope, which must be all that it sees."""
        (variables, entries), weights = self.model.connections(unit), np.zeros(len(scope))
        if np.array_equal(variables + 1, scope):
            return entries
        places = np.searchsorted(scope, variables + 1)
        require(np.array_equal(np.append(scope, 0)[places], variables + 1), f"unit {unit} sees outside its term")
        weights[places] = entries
        return weights


class Rule(Protocol):
    def bounds(self, part: Part) -> Bounds:
        """Bound the stand-in, which includes every unit of the part."""


@dataclass(frozen=True)
class Step:
    rule: Rule
    # For the place of a term in the target, some of its factors.
    factors: Mapping[int, Sequence[int] | Ints]
    units: Sequence[int] = ()


@dataclass(frozen=True)
class Decomposition:
    """Each factor is in one step. Each unit is in one step, or else is expanded into the remainder."""

    steps: Sequence[Step]
    expansions: Sequence[Expansion]
    method: str = "the certificate"

    def bounds(self, model: Network, target: FactorGraph) -> Bounds:
        factors: list[list[Ints]] = [[] for _ in target.terms]
        for step in self.steps:
            for place, chosen in step.factors.items():
                require(0 <= place < len(factors) and len(chosen), "it names a factor that the target does not have")
                factors[place].append(np.asarray(chosen))
        for chosen_factors, term in zip(factors, target.terms, strict=True):
            require(is_partition(chosen_factors, term.factors), "it does not use each factor of the target once")
        units = [np.asarray(step.units, dtype=np.int64) for step in self.steps]
        units += (expansion.units for expansion in self.expansions)
        require(is_partition(units, model.hidden), "it does not use each unit once")

        remainder = Remainder(model)
        parts = [take_step(step, model, target, remainder) for step in self.steps]
        for expansion in self.expansions:
            ours(expansion).add_to(remainder, model)
        return total(parts).plus(remainder.enclosure())


def take_step(step: Step, model: Network, target: FactorGraph, remainder: Remainder) -> Bounds:
    terms = [target.terms[place].part(np.asarray(chosen)) for place, chosen in step.factors.items()]
    return ours(step.rule).bounds(Part(terms, np.asarray(step.units, dtype=np.int64), model, remainder, target.free))


def is_partition(groups: Sequence[Ints], count: int) -> bool:
    """Whether the groups hold each number below `count` once, and no other."""
    return np.array_equal(np.sort(np.concatenate([np.zeros(0, dtype=np.int64), *groups])), np.arange(count))


@dataclass(frozen=True)
class Itself:
    """A rule for a polynomial, which is its own stand-in."""

    def bounds(self, part: Part) -> Bounds:
        term = part.only_term(Polynomial)
        require(not len(part.units), "a polynomial takes no units")
        coefficients, is_constant = exact_array(term.coefficients), term.cubes.widths == 0
        part.remainder.add(term.cubes, -coefficients)
        constant = Interval.point(coefficients[is_constant].sum(initial=ZERO))
        return Bounds(NOTHING, constant + subset_sums(coefficients[~is_constant]), None)
