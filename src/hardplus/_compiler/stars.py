"""Covers a polynomial with stars: one unit serves all the cubes that add one literal to the same root.

Each star leaves its root behind, so the widest cubes go first and the remainders merge on the way down.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import Piece, Unit
from hardplus._compiler.set_cover import small_cover
from hardplus._compiler.units import cube_unit, pair_unit, star_unit
from hardplus._core.cubes import Cube

# Flipping a literal lets more cubes share a root, but leaves a narrower cube behind. Up to which width
# that pays depends on the polynomial, so these are tried. The checker multiplies out no wider than 8.
_FLIP_WIDTHS = (2, 3, 4, 8)
# How many extra units may go to sharing out coefficients that are too large for one.
_MAX_COPIES = 50_000
# A pair unit's weight exceeds its value by less than this, 2 ln 2.
_PAIR_EXCESS = 1.3863
# From this weight on, the excess is all of that.
_SATURATED = 40


class _TooHeavyError(Exception):
    """The weights cannot be kept within the limit."""


class Stars(NamedTuple):
    units: list[Unit]
    affine: dict[Cube, float]
    # How many of the units serve cubes of two literals.
    for_pairs: int


def cover_with_stars(piece: Piece, goal: Goal, seed: int | None) -> Stars | None:
    """Return units, and an affine rest, that add up to the piece's cubes. None if the weight limit is too low."""

    def attempt(flip_width: int, search_seed: int | None) -> "_Lowering":
        lowering = _Lowering(piece, goal)
        lowering.run(flip_width, search_seed)
        return lowering

    widest = max((len(cube) for cube in piece.polynomial if min(cube, default=1) < 0), default=2)
    widths = sorted({min(width, max(widest, 2)) for width in _FLIP_WIDTHS})
    try:
        tries = ((attempt(width, None if len(widths) > 1 else seed), width) for width in widths)
        result, best = min(tries, key=lambda pair: len(pair[0].units))
        if len(widths) > 1 and seed is not None:
            result = attempt(best, seed)
    except _TooHeavyError:
        return None
    return Stars(result.units, result.pool[0] | result.pool[1], len(result.units) - result.before_pairs)


class _Lowering:
    def __init__(self, piece: Piece, goal: Goal) -> None:
        self._goal, self._activation = goal, goal.activation
        self._copies = 0
        # No cube takes more units than it has literals, unless the limit on weights makes copies of them.
        most_units = 1 + len(piece.rewards) + 2 * len(piece.twins) + sum(map(len, piece.polynomial))
        largest = max(map(abs, chain(piece.polynomial.values(), piece.rewards.values())), default=0.0)
        self._gap = goal.gap(most_units + min(_MAX_COPIES, 4 * most_units * (largest / goal.max_weight)))
        self._negligible = goal.tolerance / (1024 * most_units)
        self.pool: dict[int, dict[Cube, float]] = defaultdict(lambda: defaultdict(float))
        self.units: list[Unit] = []
        for cube, coefficient in piece.polynomial.items():
            self._put(cube, coefficient)
        for cube, value in piece.rewards.items():
            if len(cube) < 2:
                self._put(cube, value)
            else:
                self._reward(cube[:-1], cube[-1], value)
        for (root, leaf), (off, on) in piece.twins.items():
            self._reward_twins(root, leaf, off, on)
        self.before_pairs = len(self.units)

    def run(self, flip_width: int, seed: int | None) -> None:
        for width in range(max(self.pool, default=0), 1, -1):
            may_flip, self.before_pairs = width <= flip_width, len(self.units)
            cubes = self._take(width, may_flip)
            if self._activation.is_step:
                for cube, coefficient in cubes.items():
                    self._reward(cube[:-1], cube[-1], coefficient)
                continue
            for members in _group_by_root(list(cubes), may_flip, seed):
                self._serve([(cube, position, cubes[cube]) for cube, position in members])

    def _put(self, cube: Cube, coefficient: float) -> None:
        self.pool[len(cube)][cube] += coefficient

    def _take(self, width: int, may_flip: bool) -> dict[Cube, float]:
        """Remove one width from the pool. With flips, cubes on the same variables become one."""
        cubes = self.pool.pop(width, {})
        if may_flip:
            merged: dict[Cube, float] = defaultdict(float)
            first_on: dict[Cube, Cube] = {}
            for cube, coefficient in cubes.items():
                first = first_on.setdefault(tuple(map(abs, cube)), cube)
                merged[first] += self._flip(cube, coefficient, first)
            cubes = merged
        return {cube: value for cube, value in cubes.items() if abs(value) > self._negligible}

    def _flip(self, cube: Cube, coefficient: float, wanted: Cube) -> float:
        """Return the coefficient that `wanted` gets when each `not l` of the cube is written as 1 - l."""
        if cube != wanted:
            for position, literal in enumerate(cube):
                if literal != wanted[position]:
                    self._put(wanted[:position] + cube[position + 1 :], coefficient)
                    coefficient = -coefficient
        return coefficient

    def _serve(self, members: list[tuple[Cube, int, float]]) -> None:
        """Build the units for cubes that lie on the same variables but for their leaves."""
        cube, position, _ = members[0]
        root = cube[:position] + cube[position + 1 :]
        leaves: dict[int, float] = {}
        for cube, position, coefficient in members:
            leaf = cube[position]
            coefficient = self._flip(cube, coefficient, (*root[:position], leaf, *root[position:]))
            if -leaf in leaves:
                self._serve_alone(root, leaf, coefficient)
            else:
                leaves[leaf] = coefficient
        for batch in self._batches(leaves):
            self._serve_together(root, batch)

    def _batches(self, leaves: dict[int, float]) -> Iterator[dict[int, float]]:
        """Share the leaves out among stars whose weights stay within the limit."""
        room = self._room(self._gap) if self._goal.shares_units else 0.0
        batch: dict[int, float] = {}
        load = 0.0
        for leaf, coefficient in leaves.items():
            if batch and load + abs(coefficient) > room:
                yield batch
                batch, load = {}, 0.0
            batch[leaf] = coefficient
            load += abs(coefficient)
        yield batch

    def _room(self, lift: float) -> float:
        """Return how much the absolute coefficients of a star's leaves may add up to."""
        return self._goal.max_weight - lift - self._gap - 1

    def _serve_together(self, root: Cube, leaves: dict[int, float]) -> None:
        held = self.pool[len(root)].get(root, 0.0)
        lift = held + sum(min(coefficient, 0.0) for coefficient in leaves.values())
        # A star can swallow a root that is positive enough, and so save that cube's units.
        swallows = len(root) > 1 and lift >= self._gap and sum(map(abs, leaves.values())) <= self._room(lift)
        # The gap would leave a new root behind, at more units than sharing saves.
        wasteful = self._gap > 0 and not held and min(leaves.values()) > 0 and len(leaves) <= len(root)
        if not swallows and (len(leaves) == 1 or wasteful):
            for leaf, coefficient in leaves.items():
                self._serve_alone(root, leaf, coefficient)
            return
        unit, constant = star_unit(root, leaves, lift if swallows else self._gap, self._gap)
        self.units.append(unit)
        self._put(root, -constant)

    def _serve_alone(self, root: Cube, leaf: int, coefficient: float) -> None:
        if coefficient < 0:
            self._put(root, coefficient)
            leaf, coefficient = -leaf, -coefficient
        self._reward(root, leaf, coefficient)

    def _reward(self, root: Cube, leaf: int, value: float) -> None:
        limit, is_hard = self._goal.max_weight, not self._activation.is_soft
        if self._activation.is_step:
            self.units.append(cube_unit(root, leaf, value, self._activation, self._gap))
        # A large value rounds less in a cube unit, which then has hardly larger weights.
        elif len(root) == 1 and (is_hard or value < 4 * self._gap or value + self._gap + 2 > limit):
            softest = 2 * math.log(math.cosh(limit / 2)) if limit < _SATURATED else limit - _PAIR_EXCESS
            copies = self._copies_for(value, (limit if is_hard else softest) * (1 - 1e-9))
            unit, rest = pair_unit(root[0], leaf, value / copies, self._activation)
            self.units += [unit] * copies
            for cube, coefficient in rest.items():
                self._put(cube, -coefficient * copies)
        else:
            copies = self._copies_for(value, limit - self._gap - 2)
            self.units += [cube_unit(root, leaf, value / copies, self._activation, self._gap)] * copies

    def _reward_twins(self, root: Cube, leaf: int, off: float, on: float) -> None:
        if min(off, on) >= self._gap and abs(on - off) <= self._room(min(off, on)):
            self.units.append(star_unit(root, {leaf: on - off}, min(off, on), self._gap)[0])
        else:
            self._reward(root, -leaf, off)
            self._reward(root, leaf, on)

    def _copies_for(self, value: float, most: float) -> int:
        """Return how many units must share a value, if each can give only so much."""
        if not most > 0 or self._copies + value / most > _MAX_COPIES:
            raise _TooHeavyError
        copies = max(1, math.ceil(value / most))
        self._copies += copies - 1
        return copies


def _group_by_root(cubes: list[Cube], may_flip: bool, seed: int | None) -> Iterable[list[tuple[Cube, int]]]:
    """Sort cubes of one width into few groups that each share a root. A member is a cube and its leaf's place."""
    uses = Counter(abs(literal) for cube in cubes for literal in cube)
    # A root is known by the sum of its literals' random tags, so that wide cubes cost linear time.
    generator, tags = random.Random(0), {}
    for variable in uses:
        tags[variable] = generator.getrandbits(96)
        tags[-variable] = tags[variable] if may_flip else generator.getrandbits(96)
    roots = []
    for cube in cubes:
        total = sum(tags[literal] for literal in cube)
        roots.append([total - tags[literal] for literal in cube])

    sharers = Counter(root for options in roots for root in options)
    numbers = {root: number for number, root in enumerate(root for root, count in sharers.items() if count > 1)}
    shared = [[numbers[root] for root in options if root in numbers] for options in roots]
    chosen = small_cover([sets for sets in shared if sets], seed)

    groups: dict[int, list[tuple[Cube, int]]] = defaultdict(list)
    for cube, options in zip(cubes, roots, strict=True):
        places = [place for place, root in enumerate(options) if numbers.get(root) in chosen]
        # Keep the busiest variables in the root: what it leaves behind is then likelier to be shared.
        place = min(places or range(len(cube)), key=lambda place: uses[abs(cube[place])])
        groups[options[place]].append((cube, place))
    return groups.values()
