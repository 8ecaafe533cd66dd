"""Arithmetic on polynomials, in bulk. A cube may stand more than once in one, until it is `collected`."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardplus._core.arrays import Floats, Ints
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.terms import Polynomial

Keys = NDArray[np.uint64]


def polynomial_of(summands: Mapping[Cube, float]) -> Polynomial:
    return Polynomial(Cubes.of(summands), np.array(list(summands.values()), dtype=np.float64))


def from_rows(rows: Ints, coefficients: ArrayLike) -> Polynomial:
    """Each row is a cube, in which a 0 stands for no literal."""
    starts = np.concatenate([[0], np.count_nonzero(rows, axis=1).cumsum()])
    return Polynomial(Cubes(rows[rows != 0], starts), np.full(len(rows), coefficients, dtype=np.float64))


def affine(constant: float, variables: ArrayLike = (), slopes: ArrayLike = 0.0) -> Polynomial:
    rows = np.append(0, variables).astype(np.int64)[:, None]
    return from_rows(rows, np.append(constant, np.broadcast_to(slopes, len(rows) - 1)))


ZERO = polynomial_of({})


def by_width(cubes: Cubes) -> Iterator[tuple[Ints, Ints]]:
    """Yield for each width the places of its cubes, and those cubes as rows."""
    widths = cubes.widths
    for width in np.flatnonzero(np.bincount(widths)).tolist():
        places = np.flatnonzero(widths == width)
        yield places, cubes.literals[cubes.starts[places, None] + np.arange(width)]


def joined(batches: Sequence[Cubes]) -> Cubes:
    starts = np.concatenate([[0], *(cubes.widths for cubes in batches)]).cumsum()
    return Cubes(np.concatenate([ZERO.cubes.literals, *(cubes.literals for cubes in batches)]), starts)


def collected(*summands: Polynomial) -> Polynomial:
    """Return the sum, with each cube once and no coefficient zero."""
    if not (present := [each for each in summands if len(each.cubes)]):
        return ZERO
    cubes = joined([each.cubes for each in present])
    running = np.append(np.uint64(0), hashes(cubes.literals).cumsum())
    labels, firsts = distinct(np.diff(running[cubes.starts]))
    sums = totals(labels, np.concatenate([each.coefficients for each in present]))
    return Polynomial(cubes.take(firsts[sums != 0]), sums[sums != 0])


def products(cubes: Cubes, sizes: Floats, degree: int, factor: float) -> Polynomial:
    """Return `factor` times the product of each `degree` of the summands, size times cube."""
    count = math.comb(len(cubes), degree) if factor else 0
    chosen = np.fromiter(chain.from_iterable(combinations(range(len(cubes)), degree)), np.int64, count * degree)
    taken = cubes.take(chosen)
    owners = taken.owners // max(degree, 1)
    literals = taken.literals[np.lexsort((np.abs(taken.literals), owners))]
    is_repeat = (np.diff(np.abs(literals), prepend=0) == 0) & (np.diff(owners, prepend=-1) == 0)
    coefficients = sizes[chosen].reshape(count, degree).prod(axis=1, initial=factor)
    # A product of a literal and its negation never holds.
    coefficients[owners[is_repeat & (literals != np.roll(literals, 1))]] = 0
    starts = np.searchsorted(owners[~is_repeat], np.arange(count + 1))
    return Polynomial(Cubes(literals[~is_repeat], starts), coefficients)


def hashes(literals: Ints) -> Keys:
    """A cube is known by the sum of these. A clash would cost a proof, but is as rare as a match of 64 random bits."""
    mixed = literals.astype(np.uint64)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed *= np.uint64(multiplier)
        mixed ^= mixed >> np.uint64(31)
    return mixed


def distinct(keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """Number the different keys in the order in which they come. Return each key's number and each number's place."""
    order = keys.argsort()
    in_order, is_new = keys[order], np.ones(len(keys), dtype=bool)
    is_new[1:] = in_order[1:] != in_order[:-1]
    firsts, labels = np.minimum.reduceat(order, is_new.nonzero()[0]), np.empty(len(keys), dtype=np.int64)
    labels[order] = firsts.argsort().argsort()[is_new.cumsum() - 1]
    return labels, np.sort(firsts)


def totals(labels: Ints, amounts: Floats, count: int = 0) -> Floats:
    """Add up the amounts that have each label."""
    sums = np.bincount(labels, amounts, count).astype(np.float64)
    if not np.isfinite(sums).all():
        raise OverflowError
    return sums
