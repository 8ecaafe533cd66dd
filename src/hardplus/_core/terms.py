"""The terms that a target is a sum of. Each gives every state a number, or -inf to forbid it.

A literal is +i for "variable i is 1" or -i for "variable i is 0", with i from 1. A cube is a conjunction
of literals on distinct variables, in the order of those variables.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from hardplus._core.arrays import Floats, Ints, read_only, states_at
from hardplus._core.model import RBM

Cube = tuple[int, ...]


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
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int64)
        return cls(read_only(literals), read_only(starts))

    @classmethod
    def singles(cls, variables: Iterable[int]) -> "Cubes":
        return cls.of((variable,) for variable in variables)

    def take(self, places: Ints) -> "Cubes":
        """Return the cubes at these places."""
        widths = self.starts[places + 1] - self.starts[places]
        starts = np.concatenate([[0], np.cumsum(widths)])
        shifts = np.repeat(self.starts[places] - starts[:-1], widths)
        return Cubes(self.literals[np.arange(starts[-1]) + shifts], starts)

    @property
    def are_variables(self) -> bool:
        """Whether each cube is one positive literal, and no two are the same."""
        single = np.all(np.diff(self.starts) == 1) and np.all(self.literals > 0)
        return bool(single) and len(np.unique(self.literals)) == len(self)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __iter__(self) -> Iterator[Cube]:
        literals = self.literals.tolist()
        return (tuple(literals[start:stop]) for start, stop in pairwise(self.starts.tolist()))


@dataclass(frozen=True, eq=False)
class Polynomial:
    """The sum of the coefficients of the cubes that hold."""

    cubes: Cubes
    coefficients: Floats


@dataclass(frozen=True, eq=False)
class Clauses:
    """Forbids every state in which one of the cubes holds. Each cube is a negated clause."""

    cubes: Cubes


@dataclass(frozen=True, eq=False)
class Equation:
    """Forbids every state in which the coefficients of the cubes that hold do not add up to zero.

    The absolute coefficients add up to less than 2^63.
    """

    cubes: Cubes
    coefficients: Ints


@dataclass(frozen=True, eq=False)
class Inequality:
    """Forbids every state in which the coefficients of the cubes that hold add up to less than zero.

    The empty cube holds everywhere, so it carries the constant. The absolute coefficients add up to less than 2^63.
    """

    cubes: Cubes
    coefficients: Ints


@dataclass(frozen=True, eq=False)
class Ridge:
    """`values[level]`, where a state's level is the number of cubes that hold. A cube given twice counts twice."""

    cubes: Cubes
    values: Floats


@dataclass(frozen=True, eq=False)
class Table:
    """One value for each state of `scope`, flat, with its first variable most significant.

    The scope lists distinct variables, from 1, in rising order.
    """

    values: Floats
    scope: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Cases:
    """The value of the first cube that holds, or `default` if none does: data rows, or an output of a PLA."""

    cubes: Cubes
    values: Floats
    default: float


@dataclass(frozen=True, eq=False)
class Network:
    """The log-weight of a model, as a target's only term. `by_sign` instead allows just the states where g > 0."""

    model: RBM
    by_sign: bool = False


Term = Polynomial | Clauses | Equation | Inequality | Ridge | Table | Cases | Network


def scope_of(term: Term) -> tuple[int, ...]:
    """Return the variables that the term mentions, in rising order."""
    if isinstance(term, Table):
        return term.scope
    if isinstance(term, Network):
        return tuple(range(1, term.model.visible + 1))
    return tuple(np.unique(np.abs(term.cubes.literals)).tolist())


def has_values(term: Term) -> bool:
    """Whether the term weights the states that it allows, and does not only forbid some."""
    if isinstance(term, Polynomial):
        return bool(term.coefficients.any())
    if isinstance(term, Ridge | Table | Cases):
        return bool(term.values[np.isfinite(term.values)].any())
    return isinstance(term, Network) and not term.by_sign


def state_cubes(numbers: Ints, scope: Sequence[int]) -> Iterator[Cube]:
    """Yield for each numbered state of the scope the cube that holds there alone."""
    variables = np.array(scope, dtype=np.int64)
    return map(tuple, np.where(states_at(numbers, len(scope)), variables, -variables).tolist())


def odd_count(cubes: Cubes, *, odd: bool = True) -> Ridge:
    """Return the constraint that an odd number of the cubes hold, or else an even number."""
    return Ridge(cubes, read_only(np.where(np.arange(len(cubes) + 1) % 2 == odd, 0.0, -np.inf)))
