"""What constructions produce: hidden units, polynomials still to be covered, and hints for the checker."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._core.cubes import Cube

# About how many literals a model may take to build and to check.
MAX_WORK = 12_500_000

_Built = TypeVar("_Built")


@dataclass(frozen=True, slots=True)
class Unit:
    variables: Sequence[int] | Ints  # from 1
    weights: Sequence[float] | Floats
    bias: float
    output_weight: float = 0.0


@dataclass(frozen=True)
class Piece:
    """A part of the target as a polynomial plus finished units, with the hint that lets it be checked."""

    polynomial: dict[Cube, float] = field(default_factory=dict)
    # Cubes to be rewarded by one unit each, with no sharing.
    rewards: dict[Cube, float] = field(default_factory=dict)
    # For a root and a variable: the rewards where that variable is 0 and 1. One unit gives both.
    twins: dict[tuple[Cube, int], tuple[float, float]] = field(default_factory=dict)
    # Units that the checker is to take together with this part.
    units: list[Unit] = field(default_factory=list)
    hint: dict[str, Any] = field(default_factory=dict)
    # The hint is its term's or a group's, or else the checker is to enumerate the part's states.
    proof: Literal["term", "group", "enumerate"] = "term"

    def moved(self, scope: Sequence[int]) -> "Piece":
        """Put scope[i - 1] in the place of variable i. The scope rises."""
        image, placed = [0, *scope, *(-variable for variable in reversed(scope))], np.array([0, *scope])

        def cube(local: Cube) -> Cube:
            return tuple(image[literal] for literal in local)

        return replace(
            self,
            polynomial={cube(local): value for local, value in self.polynomial.items()},
            rewards={cube(local): value for local, value in self.rewards.items()},
            twins={(cube(root), image[leaf]): values for (root, leaf), values in self.twins.items()},
            units=[replace(unit, variables=placed[np.asarray(unit.variables, dtype=np.int64)]) for unit in self.units],
            hint=self.hint | ({"tree": list(cube(self.hint["tree"]))} if "tree" in self.hint else {}),
        )

    def enumerated(self) -> "Piece":
        return replace(self, hint={}, proof="enumerate")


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


def collect(summands: Iterable[tuple[Iterable[Cube], float]]) -> dict[Cube, float]:
    """Multiply out a sum of coefficient * product of cubes."""
    polynomial: dict[Cube, float] = defaultdict(float)
    for cubes, coefficient in summands:
        literals = set().union(*cubes)
        if coefficient and not any(-literal in literals for literal in literals):
            polynomial[tuple(sorted(literals, key=abs))] += coefficient
    return polynomial


def merge(pieces: Iterable[Piece]) -> Piece:
    """Add pieces up. The sum has no hint."""
    total = Piece(defaultdict(float), defaultdict(float))
    for piece in pieces:
        for own, given in ((total.polynomial, piece.polynomial), (total.rewards, piece.rewards)):
            for cube, value in given.items():
                own[cube] += value
        for key, (off, on) in piece.twins.items():
            so_far = total.twins.get(key, (0.0, 0.0))
            total.twins[key] = so_far[0] + off, so_far[1] + on
        total.units.extend(piece.units)
    return total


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
