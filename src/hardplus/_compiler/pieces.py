"""What constructions produce: hidden units, polynomials still to be covered, and hints for the checker."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, NamedTuple, TypeVar

import numpy as np

from hardplus._compiler.polynomials import ZERO, collected
from hardplus._core.arrays import Floats, Ints
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Polynomial

# About how many literals a model may take to build and to check.
MAX_WORK = 12_500_000

_Built = TypeVar("_Built")


class Units(NamedTuple):
    """Hidden units that each see equally many variables."""

    variables: Ints  # from 1; a row for each unit, or one for all
    weights: Floats  # a row for each unit
    biases: Floats
    output_weights: Floats | float = 0.0  # of thresholds


def count_of(batches: Iterable[Units]) -> int:
    return sum(len(units.biases) for units in batches)


class AdjacentCubes(NamedTuple):
    """Rewards for pairs of cubes: a root with a variable at 0, and with it at 1. One unit gives both."""

    roots: Ints
    variables: Ints
    off: Floats
    on: Floats


@dataclass(frozen=True)
class Piece:
    """A part of the target as a polynomial plus finished units, with the hint that lets it be checked."""

    polynomial: Polynomial = ZERO
    # Cubes to be rewarded by one unit each, with no sharing.
    rewards: Polynomial = ZERO
    adjacent: Sequence[AdjacentCubes] = ()
    # Units that the checker is to take together with this part.
    units: Sequence[Units] = ()
    hint: dict[str, Any] = field(default_factory=dict)
    # The hint is its term's or a group's, or else the checker is to enumerate the part's states.
    proof: Literal["term", "group", "enumerate"] = "term"
    # Units that cover some of its cubes already. The checker expands them as it does those of the final cover.
    stars: Sequence[Units] = ()

    def moved(self, scope: Sequence[int]) -> "Piece":
        """Put scope[i - 1] in the place of variable i. The scope rises."""
        image = np.array([0, *scope, *(-variable for variable in reversed(scope))])

        def placed(local: Polynomial) -> Polynomial:
            return Polynomial(Cubes(image[local.cubes.literals], local.cubes.starts), local.coefficients)

        return Piece(
            placed(self.polynomial),
            placed(self.rewards),
            [AdjacentCubes(image[roots], image[variables], off, on) for roots, variables, off, on in self.adjacent],
            [units._replace(variables=image[units.variables]) for units in self.units],
            self.hint | ({"tree": image[self.hint["tree"]].tolist()} if "tree" in self.hint else {}),
            self.proof,
            [units._replace(variables=image[units.variables]) for units in self.stars],
        )

    def enumerated(self) -> "Piece":
        return replace(self, hint={}, proof="enumerate")


def merge(pieces: Sequence[Piece]) -> Piece:
    """Add pieces up. The sum has no hint."""
    return Piece(
        collected(*(piece.polynomial for piece in pieces)),
        collected(*(piece.rewards for piece in pieces)),
        [cubes for piece in pieces for cubes in piece.adjacent],
        [units for piece in pieces for units in piece.units],
        stars=[units for piece in pieces for units in piece.stars],
    )


@dataclass(frozen=True)
class Construction(Generic[_Built]):
    """A way to build something, priced before any of the work is done."""

    least_units: float
    # About how many literals will be handled one by one; time and memory go with it.
    work: float
    # Gives None if the numbers do not come out.
    build: Callable[[], _Built | None]

    def then(self, step: Callable[[_Built], Any]) -> "Construction[Any]":
        return Construction(
            self.least_units, self.work, lambda: None if (built := self.build()) is None else step(built)
        )


def build_promising(
    constructions: Iterable[Construction[_Built]], size: Callable[[_Built], float], spare_work: float
) -> tuple[list[tuple[float, _Built]], list[Construction[_Built]]]:
    """Return what was built, smallest first and with its size, and what was passed over. Size inf is a failure."""
    built: list[tuple[float, _Built]] = []
    passed: list[Construction[_Built]] = []
    for each in sorted((each for each in constructions if each.work <= MAX_WORK), key=lambda each: each.least_units):
        if built and (each.work > spare_work or each.least_units >= min(units for units, _ in built)):
            passed.append(each)
        elif (result := each.build()) is not None and (units := size(result)) < math.inf:
            built.append((units, result))
            spare_work = max(spare_work, each.work)
    return sorted(built, key=lambda pair: pair[0]), passed


def least_work(constructions: Iterable[Construction[Any]]) -> float:
    return min((each.work for each in constructions), default=math.inf)
