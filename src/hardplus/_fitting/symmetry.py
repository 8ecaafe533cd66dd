"""Starts that share a symmetry of the problem. A descent keeps that symmetry, and so searches a far smaller space."""

from functools import cached_property

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._fitting.problem import Problem
from hardplus._support.budget import NANOSECOND, Budget

_MAX_VARIABLES = 14
# The tests that one search for a symmetry may make, over the square of the number of variables.
_TESTS = 2
# A problem is taken to have no symmetry once this many searches, and no other, have found none.
_MISSES = 3


class Symmetries:
    """Draws permutations of the variables, some of them negated, that leave a problem as it is."""

    def __init__(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> None:
        self._problem, self._budget, self._rng = problem, budget, rng
        self._found: list[Floats] = []
        self._misses = 0 if 1 < problem.visible <= _MAX_VARIABLES else _MISSES
        self._tests_left = 0

    @property
    def may_exist(self) -> bool:
        return self._misses < _MISSES or bool(self._found)

    def draw(self) -> Floats | None:
        """Return a symmetry as a matrix that acts on the rows of a network, or None if none is known."""
        if self._misses < _MISSES * (1 + len(self._found)) and (matrix := self._search()) is not None:
            self._found.append(matrix)
            return np.linalg.matrix_power(matrix, int(self._rng.integers(1, 4)))
        self._misses += 1
        return self._found[self._rng.integers(len(self._found))] if self._found else None

    @cached_property
    def _marks(self) -> Floats:
        """One number for each state's range, irregular enough that sums of them agree only where the ranges do."""
        problem = self._problem
        marks: Floats = np.sin(problem.middle + 1) + np.pi * np.isinf(problem.low) + np.e * np.isinf(problem.high)
        return marks

    @cached_property
    def _bonds(self) -> Floats:
        """How strongly each pair of variables interacts, which negating one does not change."""
        visible = self._problem.visible
        self._budget.spend(NANOSECOND * (visible**2 * (5_000 + len(self._marks))))
        bonds = np.zeros((visible, visible))
        for first in range(visible):
            steps = np.diff(self._marks.reshape(1 << first, 2, -1), axis=1)
            bonds[first, first] = np.mean(steps**2)
            for second in range(first):
                bends = np.diff(steps.reshape(1 << second, 2, -1), axis=1)
                bonds[first, second] = bonds[second, first] = np.mean(bends**2)
        return bonds

    def _search(self) -> Floats | None:
        visible = self._problem.visible
        self._tests_left = _TESTS * visible**2
        images = self._extend([], np.zeros(1 << visible, dtype=np.int64), bool(self._rng.integers(2)))
        if images is None or images == [(variable, 1) for variable in range(visible)]:
            return None
        matrix = np.zeros((visible + 1, visible + 1))
        for variable, (image, sign) in enumerate([*images, (visible, 1)]):
            matrix[variable, image] = sign
        return matrix

    def _extend(self, images: list[tuple[int, int]], numbers: Ints, keeps_signs: bool) -> list[tuple[int, int]] | None:
        """Map one more variable, so that the marginal table of those mapped equals that of their images."""
        visible, marks, taken = self._problem.visible, self._marks, [image for image, _ in images]
        if len(images) == visible:
            return images
        marginal = marks.reshape(2 << len(images), -1).sum(axis=1)
        for image in self._rng.permutation(np.setdiff1d(range(visible), taken)).tolist():
            if np.abs(self._bonds[image, [*taken, image]] - self._bonds[len(taken), : len(taken) + 1]).max() > 1e-9:
                continue
            bits = np.arange(len(marks)) >> (visible - 1 - image) & 1
            for sign in (1, -1) if keeps_signs or self._rng.integers(2) else (-1, 1):
                if self._tests_left <= 0:
                    return None
                self._tests_left -= 1
                self._budget.spend(NANOSECOND * (30_000 + 5 * len(marks)))
                longer = 2 * numbers + (bits if sign > 0 else 1 - bits)
                matches = np.abs(np.bincount(longer, marks) - marginal).max() < 1e-6
                if matches and (whole := self._extend([*images, (image, sign)], longer, keeps_signs)):
                    return whole
        return None


def in_orbits(units: Floats, symmetry: Floats, rng: np.random.Generator) -> Floats:
    """Turn random units into as many that the symmetry maps among themselves, up to signs, which units ignore."""
    powers = [np.eye(len(symmetry))]
    while not np.array_equal(following := powers[-1] @ symmetry, powers[0]):
        powers.append(following)
    order, placed, orbits = len(powers), 0, units.copy()
    while placed < len(units):
        lengths = np.array([size for size in range(1, min(order, len(units) - placed) + 1) if order % size == 0])
        length = int(rng.choice(lengths, p=lengths / lengths.sum()))
        laps = order // length
        signs = rng.choice([1, -1] if laps % 2 == 0 else [1]) ** np.arange(laps)
        unit = signs @ (units[placed] @ np.array(powers[::length])) / np.sqrt(laps)
        # A unit that sees one variable is affine, and would be wasted.
        if np.count_nonzero(np.abs(unit[:-1]) > 1e-9) > 1:
            orbits[placed : placed + length] = unit @ np.array(powers[:length])
        elif rng.random() < 0.9:
            continue
        placed += length
    return orbits
