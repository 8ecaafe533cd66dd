"""Cubes: the conjunctions of literals that targets and proofs are written in.

A literal is +i for "variable i is 1" or -i for "variable i is 0", with i from 1. A cube has its literals on distinct
variables, in the order of those variables. The empty cube holds everywhere.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits, Ints, Mask, read_only

Cube = tuple[int, ...]
# Shape (variables, states): 1 where a variable is 1, and -1 where it is 0. In a partial state, 0 where it is free.
Signs = NDArray[np.int8]
# Gives each of an array of variables its new number.
Renumbering = Callable[[Ints], Ints]

_BLOCK_ENTRIES = 1 << 20


def as_signs(states: Bits) -> Signs:
    return 2 * np.ascontiguousarray(states.T, dtype=np.int8) - np.int8(1)


def face_of(cube: Cube, visible: int) -> tuple[int | slice, ...]:
    """Return the index of the entries where a cube holds, in a table of shape (2,) * visible."""
    face: list[int | slice] = [slice(None)] * visible
    for literal in cube:
        face[abs(literal) - 1] = int(literal > 0)
    return tuple(face)


@dataclass(frozen=True, eq=False)
class Cubes:
    """A batch of cubes: number c is `literals[starts[c]:starts[c + 1]]`."""

    literals: Ints
    starts: Ints

    @classmethod
    def of(cls, cubes: Iterable[Iterable[int]]) -> "Cubes":
        """Pack cubes, none of which may hold a literal and its negation."""
        rows = [sorted(set(cube), key=abs) for cube in cubes]
        literals = np.fromiter(chain.from_iterable(rows), dtype=np.int64)
        return cls(read_only(literals), read_only(np.cumsum([0, *map(len, rows)], dtype=np.int64)))

    @classmethod
    def singles(cls, variables: Iterable[int]) -> "Cubes":
        return cls.of((variable,) for variable in variables)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[Cube]:
        literals = self.literals.tolist()
        return (tuple(literals[start:stop]) for start, stop in pairwise(self.starts.tolist()))

    @property
    def widths(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> Ints:
        """For each literal, the cube that it belongs to."""
        return np.repeat(np.arange(len(self)), self.widths)

    @property
    def are_variables(self) -> bool:
        """Whether each cube is one positive literal, and no two are the same."""
        single = np.all(self.widths == 1) and np.all(self.literals > 0)
        return bool(single) and len(np.unique(self.literals)) == len(self)

    def are_well_formed(self, visible: int) -> bool:
        if not len(self.starts) or self.starts[0] != 0 or self.starts[-1] != len(self.literals):
            return False
        variables = np.abs(self.literals)
        if np.any((self.starts < 0) | (self.starts > len(variables))) or np.any(self.widths < 0):
            return False
        in_order = (np.diff(variables) > 0) | (np.diff(self.owners) > 0)
        return bool(in_order.all() and np.all((variables >= 1) & (variables <= visible)))

    def take(self, places: Ints) -> "Cubes":
        """Return the cubes at these places."""
        widths = self.starts[places + 1] - self.starts[places]
        starts = np.concatenate([[0], np.cumsum(widths)])
        shifts = np.repeat(self.starts[places] - starts[:-1], widths)
        return Cubes(self.literals[np.arange(starts[-1]) + shifts], starts)

    def renumbered(self, numbers: Renumbering) -> "Cubes":
        variables = numbers(np.abs(self.literals))
        return Cubes((np.sign(self.literals) * variables)[np.lexsort((variables, self.owners))], self.starts)

    def holding(self, signs: Signs, *, possibly: bool = False) -> Iterator[tuple[slice, Mask]]:
        """Yield a run of cubes at a time, and in which states each surely holds, or else possibly."""
        step, all_widths = max(1, _BLOCK_ENTRIES // max(1, signs.shape[1])), self.widths
        for first in range(0, len(self), step):
            run = slice(first, first + step)
            starts, widths = self.starts[run], all_widths[run]
            holds = np.ones((len(widths), signs.shape[1]), dtype=bool)
            for position in range(widths.max()):
                longer = np.flatnonzero(widths > position)
                literals = self.literals[starts[longer] + position]
                given, wanted = signs[np.abs(literals) - 1], np.sign(literals).astype(np.int8)[:, None]
                holds[longer] &= given != -wanted if possibly else given == wanted
            yield run, holds

    def total(self, amounts: NDArray[Any], signs: Signs, *, possibly: bool = False) -> NDArray[Any]:
        """Add up, in each state, the amounts of the cubes that hold."""
        sums = np.zeros(signs.shape[1], dtype=amounts.dtype)
        for run, holds in self.holding(signs, possibly=possibly):
            sums += np.einsum("c,cs->s", amounts[run], holds)
        return sums
