"""Where descents start: fresh networks, networks with units added, removed or replaced, and symmetric ones.

A descent keeps a symmetry that its start shares with the problem, and so searches a far smaller space.
"""

from functools import cached_property

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._fitting.network import WEIGHT_SCALE, spins, total
from hardplus._fitting.problem import Problem
from hardplus._support.budget import NANOSECOND, Budget

_SAMPLE = 2048
_MAX_VARIABLES = 14
# The tests that one search for a symmetry may make, over the square of the number of variables.
_TESTS = 2
# A problem is taken to have no symmetry once this many searches, and no other, have found none.
_MISSES = 3


class Starts:
    """Each start puts what it can of its change to g back into the affine part, judged on a sample of states.

    Attributes:
        temperatures: those worth starting a descent at, the hottest first. New weights are drawn in proportion.
    """

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self._problem, self._rng = problem, rng
        size = len(problem.low)
        states = np.arange(size) if size <= _SAMPLE else rng.choice(size, _SAMPLE, replace=False)
        self._inputs = spins(states, problem.visible)
        self._to_affine = np.linalg.pinv(self._inputs)
        self._middle = problem.middle[states]
        if problem.pinned.all():
            wanted = [float(self._curved(self._middle).std())]
        else:
            # Units as round as the forbidden states are deep find most solutions, but sharp ones find others.
            depth = float(np.ptp(problem.middle))
            wanted = [0.8 * depth, depth / 12]
        limited = (max(min(value, problem.max_weight / 8), problem.temperature) or 1.0 for value in wanted)
        self.temperatures = sorted(set(limited), reverse=True)

    def fresh(self, hidden: int, temperature: float) -> Floats:
        return self.with_best_affine(self._units(1 + hidden, hidden, temperature), temperature)

    def symmetric(self, hidden: int, symmetry: Floats, temperature: float) -> Floats:
        network = self._units(1 + hidden, hidden, temperature)
        network[1:] = in_orbits(network[1:], symmetry, self._rng)
        return self.with_best_affine(network, temperature)

    def one_for_each(self, states: Ints) -> Floats:
        """Return a unit for each of these states that lifts it alone from the lowest middle up to its own."""
        problem = self._problem
        floor = problem.middle.min() - 1
        # The input falls from the height to minus the height with the first wrong bit.
        units = spins(states, problem.visible).T * (problem.middle[states, None] - floor) / 2
        units[:, -1] *= 1 - problem.visible
        network = np.vstack([units.sum(axis=0), units])
        network[0, -1] += floor
        return network

    def with_best_affine(self, network: Floats, temperature: float) -> Floats:
        """Return the network with the affine part that brings it nearest to the middles of the ranges."""
        error = self._middle - total(network @ self._inputs, temperature)
        return np.vstack([network[0] + error @ self._to_affine, network[1:]])

    def pruned(self, network: Floats, count: int, *, at_random: bool = False) -> Floats:
        """Remove the units that are nearest to being affine, or any."""
        outputs = self._outputs(network[1:], self._problem.temperature)
        use = self._rng.random(len(outputs)) if at_random else self._curved(outputs).std(axis=1)
        gone, kept = np.split(np.argsort(use, kind="stable"), [count])
        return np.vstack([network[0] + outputs[gone].sum(axis=0) @ self._to_affine, network[1 + kept]])

    def resized(self, network: Floats, hidden: int, temperature: float, least_gone: int = 1) -> Floats:
        """Remove some of the units at random, and add new ones up to this size."""
        gone = min(max(len(network) - 1 - hidden, least_gone), len(network) - 1)
        rest = self.pruned(network, gone, at_random=True)
        units = self._units(1 + hidden - len(rest), hidden, temperature)
        rest[0] -= self._outputs(units, temperature).sum(axis=0) @ self._to_affine
        return np.vstack([rest, units])

    def perturbed(self, network: Floats, temperature: float) -> Floats:
        """Replace a unit or a few, and sometimes shrink all: with small weights, units can trade roles."""
        replaced = 1 + int(self._rng.integers(1 + len(network) // 16))
        changed = self.resized(network, len(network) - 1, temperature, replaced)
        return self.with_best_affine(0.3 * changed, temperature) if self._rng.random() < 0.5 else changed

    def _units(self, count: int, hidden: int, temperature: float) -> Floats:
        """Draw `count` new units for a network of `hidden`."""
        problem, spread = self._problem, 0.5
        if problem.pinned.all():
            # Interactions of high order need large weights, and a table that few units can fit has little of them.
            spread = 0.07 * problem.visible if 2 * hidden > problem.counted_units else 0.2
        spread = min(spread * temperature, problem.max_weight / WEIGHT_SCALE)
        return self._rng.normal(0, spread, (count, problem.visible + 1))

    def _outputs(self, units: Floats, temperature: float) -> Floats:
        sums = units @ self._inputs
        return temperature * np.logaddexp(sums / temperature, -sums / temperature) if temperature else np.abs(sums)

    def _curved(self, values: Floats) -> Floats:
        return values - values @ self._to_affine @ self._inputs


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
    def _hashes(self) -> Floats:
        """One number for each state's range, irregular enough that sums of them agree only where the ranges do."""
        problem = self._problem
        hashes: Floats = np.sin(problem.middle + 1) + np.pi * np.isinf(problem.low) + np.e * np.isinf(problem.high)
        return hashes

    @cached_property
    def _couplings(self) -> Floats:
        """How strongly each pair of variables interacts, which negating one does not change."""
        visible = self._problem.visible
        self._budget.spend(NANOSECOND * (visible**2 * (5_000 + len(self._hashes))))
        couplings = np.zeros((visible, visible))
        for first in range(visible):
            steps = np.diff(self._hashes.reshape(1 << first, 2, -1), axis=1)
            couplings[first, first] = np.mean(steps**2)
            for second in range(first):
                bends = np.diff(steps.reshape(1 << second, 2, -1), axis=1)
                couplings[first, second] = couplings[second, first] = np.mean(bends**2)
        return couplings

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
        visible, hashes, taken = self._problem.visible, self._hashes, [image for image, _ in images]
        if len(images) == visible:
            return images
        marginal = hashes.reshape(2 << len(images), -1).sum(axis=1)
        for image in self._rng.permutation(np.setdiff1d(range(visible), taken)).tolist():
            if (
                np.abs(self._couplings[image, [*taken, image]] - self._couplings[len(taken), : len(taken) + 1]).max()
                > 1e-9
            ):
                continue
            bits = np.arange(len(hashes)) >> (visible - 1 - image) & 1
            for sign in (1, -1) if keeps_signs or self._rng.integers(2) else (-1, 1):
                if self._tests_left <= 0:
                    return None
                self._tests_left -= 1
                self._budget.spend(NANOSECOND * (30_000 + 5 * len(hashes)))
                longer = 2 * numbers + (bits if sign > 0 else 1 - bits)
                matches = np.abs(np.bincount(longer, hashes) - marginal).max() < 1e-6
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
