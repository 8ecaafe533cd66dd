"""Covers a polynomial with stars: one unit serves all the cubes that add one literal, a leaf, to the same root.

Each star leaves its root behind, so the widest cubes go first and the remainders merge on the way down.
The cubes of one width are the rows of an array, and are served together.
"""

import math
from collections import defaultdict
from copy import copy
from dataclasses import replace

import numpy as np

from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import AdjacentCubes, Piece, Units, count_of
from hardplus._compiler.polynomials import ZERO, by_width, collected, distinct, from_rows, hashes, totals
from hardplus._compiler.set_cover import small_cover
from hardplus._compiler.units import cube_units, pair_units, star_units
from hardplus._core.arrays import Floats, Ints, Mask

# Flipping a literal lets more cubes share a root, but leaves a narrower cube behind. Up to which width
# that pays depends on the polynomial, so these are tried. The checker multiplies out no wider than the last.
_FLIP_WIDTHS = (2, 3, 4, 8)
# Up to this many cubes, only the best of those gets a local search, in a second run.
_MAX_REPEATED = 10_000
# Beyond this many cubes, the best is chosen on a sample of the first few.
_MAX_TRIED, _SAMPLE = 150_000, 40_000
# How many extra units may go to sharing out coefficients that are too large for one.
_MAX_COPIES = 50_000
# A pair unit's weight exceeds its value by less than this, 2 ln 2.
_PAIR_EXCESS = 1.3863
# From this weight on, the excess is all of that.
_SATURATED = 40


class _TooHeavyError(Exception):
    """The weights cannot be kept within the limit."""


def cover_with_stars(piece: Piece, goal: Goal, seed: int | None) -> "StarCover | None":
    """Return a cover of the piece's cubes, or None if the weight limit is too low. Without a seed it is only greedy."""
    try:
        return _best_cover(piece, goal, seed)
    except _TooHeavyError:
        return None


def _best_cover(piece: Piece, goal: Goal, seed: int | None) -> "StarCover":
    cubes = piece.polynomial.cubes
    widest = int(cubes.widths[cubes.owners[cubes.literals < 0]].max(initial=2))
    flip_widths = sorted({min(width, widest) for width in _FLIP_WIDTHS})
    if len(flip_widths) > 1 and len(cubes) > _MAX_TRIED:
        flip_widths = [_best_cover(Piece(piece.polynomial.part(np.arange(_SAMPLE))), goal, None).flip_width]
    trial_seed = seed if len(flip_widths) == 1 or len(cubes) > _MAX_REPEATED else None
    start = StarCover(piece, goal).down_to(flip_widths[-1], 0, seed)
    best = min((start.down_to(1, width, trial_seed) for width in flip_widths), key=len)
    return best if trial_seed == seed else min(start.down_to(1, best.flip_width, seed), best, key=len)


def covered(piece: Piece, goal: Goal) -> Piece:
    """Return the piece with stars in place of its cubes, or as it is if the weight limit is too low."""
    if (cover := cover_with_stars(piece, goal, None)) is None:
        return piece
    affine = collected(from_rows(*cover.left(0)), from_rows(*cover.left(1)))
    return replace(piece, polynomial=affine, rewards=ZERO, adjacent=(), stars=cover.units)


class StarCover:
    """Units, and the cubes that are still to be served. Together they add up to the cubes of a piece."""

    def __init__(self, piece: Piece, goal: Goal) -> None:
        self._goal, self._activation, self._copies = goal, goal.activation, 0
        # No cube takes more units than it has literals, unless the limit on weights makes copies of them.
        rewards = len(piece.rewards.cubes) + 2 * sum(len(cubes.roots) for cubes in piece.adjacent)
        most_units = 1 + rewards + len(piece.polynomial.cubes.literals)
        largest = float(np.abs(np.append(piece.polynomial.numbers, piece.rewards.numbers)).max(initial=0))
        self._gap = goal.gap(most_units + min(_MAX_COPIES, 4 * most_units * (largest / goal.max_weight)))
        self._negligible = goal.tolerance / (1024 * most_units)
        self._left: dict[int, list[tuple[Ints, Floats]]] = defaultdict(list)
        self.units = list(piece.stars)
        # How many of the units serve cubes of two literals.
        self.for_pairs = 0
        self.flip_width = 0
        for places, cubes in by_width(piece.polynomial.cubes):
            self._put(cubes, piece.polynomial.coefficients[places])
        for places, cubes in by_width(piece.rewards.cubes):
            (self._put if cubes.shape[1] < 2 else self._reward)(cubes, piece.rewards.coefficients[places])
        for adjacent in piece.adjacent:
            self._reward_adjacent(adjacent)

    def __len__(self) -> int:
        return count_of(self.units)

    def down_to(self, narrowest: int, flip_width: int, seed: int | None) -> "StarCover":
        """Return a copy that has served all cubes wider than `narrowest`, with flips in those up to `flip_width`."""
        cover = copy(self)
        cover.units, cover.flip_width = list(self.units), flip_width
        cover._left = defaultdict(list, {width: list(batches) for width, batches in self._left.items()})
        for width in range(max(self._left, default=0), narrowest, -1):
            if width in cover._left:
                earlier = len(cover.units)
                cover._serve(*cover._take(width, width <= flip_width), width <= flip_width, seed)
                cover.for_pairs = count_of(cover.units[earlier:]) * (width == 2)
        return cover

    def left(self, width: int) -> tuple[Ints, Floats]:
        """Return the cubes of one width that are left, and their coefficients. A cube may come more than once."""
        batches = self._left.get(width) or [(np.zeros((0, width), dtype=np.int64), np.zeros(0))]
        return np.concatenate([cubes for cubes, _ in batches]), np.concatenate([values for _, values in batches])

    def _put(self, cubes: Ints, coefficients: Floats) -> None:
        if len(cubes):
            self._left[cubes.shape[1]].append((cubes, coefficients))

    def _take(self, width: int, may_flip: bool) -> tuple[Ints, Floats]:
        """Remove the cubes of one width, and return each once. With flips, those on the same variables become one."""
        cubes, coefficients = self.left(width)
        del self._left[width]
        if len(cubes) > 1:
            if may_flip:
                cubes = np.take_along_axis(cubes, np.abs(cubes).argsort(axis=1), axis=1)
            labels, firsts = distinct(hashes(np.abs(cubes) if may_flip else cubes).sum(axis=1))
            if may_flip:
                coefficients = self._flip(cubes, coefficients, cubes[firsts[labels]])
            cubes, coefficients = cubes[firsts], totals(labels, coefficients)
        matters = np.abs(coefficients) > self._negligible
        return cubes[matters], coefficients[matters]

    def _flip(self, cubes: Ints, coefficients: Floats, wanted: Ints) -> Floats:
        """Return the coefficients that the wanted cubes get, when each `not l` of a cube is written as 1 - l."""
        differs = cubes != wanted
        for position in np.flatnonzero(differs.any(axis=0)).tolist():
            at = differs[:, position]
            self._put(np.hstack([wanted[at, :position], cubes[at, position + 1 :]]), coefficients[at])
            coefficients = np.where(at, -coefficients, coefficients)
        return coefficients

    def _serve(self, cubes: Ints, coefficients: Floats, may_flip: bool, seed: int | None) -> None:
        if self._activation.is_step:
            self._reward(cubes, coefficients)
        elif not len(cubes) or (len(cubes) == 1 and not self._may_absorb(cubes.shape[1] - 1)):
            self._serve_alone(cubes, coefficients)
        else:
            order, cubes, groups = _grouped_by_root(cubes, may_flip, seed)
            coefficients, is_first = coefficients[order], np.diff(groups, prepend=-1) > 0
            if may_flip:
                wanted = np.column_stack([cubes[is_first][groups, :-1], cubes[:, -1]])
                self._serve_groups(wanted, self._flip(cubes, coefficients, wanted), is_first)
                return
            # A star can have a variable as a leaf only once.
            is_twice = np.ones(len(cubes), dtype=bool)
            is_twice[distinct(groups << 32 | np.abs(cubes[:, -1]))[1]] = False
            self._serve_alone(cubes[is_twice], coefficients[is_twice])
            self._serve_groups(cubes[~is_twice], coefficients[~is_twice], is_first[~is_twice])

    def _serve_groups(self, cubes: Ints, coefficients: Floats, is_first: Mask) -> None:
        """Serve runs of cubes that differ only in their last literals. `is_first` marks where each run starts."""
        firsts = self._star_starts(np.abs(coefficients), is_first)
        roots, sizes = cubes[firsts, :-1], np.diff(firsts, append=len(cubes))
        falls = np.add.reduceat(np.minimum(coefficients, 0), firsts)
        held = self._coefficients_of(roots) * is_first[firsts]
        # A star can absorb a root that is positive enough, and so save that cube's units.
        lifts, loads = held + falls, np.add.reduceat(np.abs(coefficients), firsts)
        absorbs = (lifts >= self._gap) & (loads <= self._room(lifts))
        # The gap would leave a new root behind, at more units than sharing saves.
        is_wasteful = (self._gap > 0) & (held == 0) & (falls == 0) & (sizes <= roots.shape[1])
        is_star = absorbs | ((sizes > 1) & ~is_wasteful)
        is_alone = ~np.repeat(is_star, sizes)
        self._serve_alone(cubes[is_alone], coefficients[is_alone])
        lifts = np.where(absorbs, lifts, self._gap)
        for size in sorted(set(sizes[is_star].tolist())):
            at = is_star & (sizes == size)
            members = firsts[at, None] + np.arange(size)
            units, constants = star_units(roots[at], cubes[members, -1], coefficients[members], lifts[at], self._gap)
            self.units.append(units)
            self._put(roots[at], -constants)

    def _star_starts(self, loads: Floats, is_first: Mask) -> Ints:
        """Cut the runs further, into stars whose weights stay within the limit."""
        room = self._room(np.array(self._gap)).item() if self._goal.shares_units else 0.0
        if room == math.inf:
            return np.flatnonzero(is_first)
        starts, total = [], 0.0
        for place, (load, starts_run) in enumerate(zip(loads.tolist(), is_first.tolist(), strict=True)):
            if starts_run or total + load > room:
                starts.append(place)
                total = 0.0
            total += load
        return np.array(starts)

    def _room(self, lifts: Floats) -> Floats:
        """Return how much the absolute coefficients of a star's leaves may add up to."""
        return self._goal.max_weight - lifts - self._gap - 1

    def _may_absorb(self, width: int) -> bool:
        """Whether there are cubes of this width left that would take units."""
        return width > 1 and width in self._left

    def _coefficients_of(self, roots: Ints) -> Floats:
        """Return what is left of each of these cubes, where a star may absorb it."""
        if not self._may_absorb(roots.shape[1]):
            return np.zeros(len(roots))
        cubes, coefficients = self.left(roots.shape[1])
        labels, _ = distinct(hashes(np.vstack([roots, cubes])).sum(axis=1))
        return totals(labels[len(roots) :], coefficients, len(labels))[labels[: len(roots)]]

    def _serve_alone(self, cubes: Ints, coefficients: Floats) -> None:
        """A penalty on a cube is that penalty on its root, and a reward where its leaf fails."""
        if len(cubes):
            is_penalty = coefficients < 0
            self._put(cubes[is_penalty, :-1], coefficients[is_penalty])
            leaves = np.where(is_penalty, -cubes[:, -1], cubes[:, -1])
            self._reward(np.column_stack([cubes[:, :-1], leaves]), np.abs(coefficients))

    def _reward(self, cubes: Ints, values: Floats) -> None:
        """Give each cube a unit of its own, or several where the limit on weights needs that."""
        limit, activation = self._goal.max_weight, self._activation
        if cubes.shape[1] == 2 and not activation.is_step:
            # A large value rounds less in a cube unit, which then has hardly larger weights.
            is_small = (not activation.is_soft) | (values < 4 * self._gap) | (values + self._gap + 2 > limit)
            self._reward_pairs(cubes[is_small], values[is_small])
            cubes, values = cubes[~is_small], values[~is_small]
        if len(cubes):
            most = math.inf if activation.is_step else limit - self._gap - 2
            copies = self._copies_for(values, most)
            self._add_copies(cube_units(cubes, values / copies, activation, self._gap), copies)

    def _reward_pairs(self, pairs: Ints, values: Floats) -> None:
        if not len(pairs):
            return
        most = limit = self._goal.max_weight
        if self._activation.is_soft:
            most = 2 * math.log(math.cosh(limit / 2)) if limit < _SATURATED else limit - _PAIR_EXCESS
        copies = self._copies_for(values, most * (1 - 1e-9))
        units, constants, slopes = pair_units(pairs, values / copies, self._activation)
        self._add_copies(units, copies)
        self._put(pairs[:, :0], -constants * copies)
        self._put(pairs.reshape(-1, 1), -np.repeat(slopes * copies, 2))

    def _reward_adjacent(self, adjacent: AdjacentCubes) -> None:
        roots, variables, off, on = adjacent
        lifts, rises = np.minimum(off, on), on - off
        fits = (lifts >= self._gap) & (np.abs(rises) <= self._room(lifts))
        if fits.any():
            self.units.append(
                star_units(roots[fits], variables[fits, None], rises[fits, None], lifts[fits], self._gap)[0]
            )
        for leaves, values in ((-variables, off), (variables, on)):
            self._reward(np.column_stack([roots, leaves])[~fits], values[~fits])

    def _copies_for(self, values: Floats, most: float) -> Ints:
        """Return how many units must share each value, if one can give only so much."""
        if most == math.inf:
            return np.ones(len(values), dtype=np.int64)
        if not most > 0 or float(values.max()) / most > _MAX_COPIES:
            raise _TooHeavyError
        copies = np.maximum(1, np.ceil(values / most)).astype(np.int64)
        self._copies += int(copies.sum()) - len(copies)
        if self._copies > _MAX_COPIES:
            raise _TooHeavyError
        return copies

    def _add_copies(self, units: Units, copies: Ints) -> None:
        self.units.append(Units(*(np.repeat(field, copies, axis=0) for field in units)) if copies.max() > 1 else units)


def _grouped_by_root(cubes: Ints, may_flip: bool, seed: int | None) -> tuple[Ints, Ints, Ints]:
    """Sort cubes into few groups that each share a root.

    Return their order, the cubes in that order with their leaves last, and each one's group.
    """
    count, width = cubes.shape
    variables = np.abs(cubes)
    keys = hashes(variables if may_flip else cubes)
    roots = distinct((keys.sum(axis=1, keepdims=True) - keys).reshape(-1))[0].reshape(count, width)
    is_shared = np.bincount(roots.reshape(-1))[roots] > 1
    is_chosen = np.zeros(roots.size, dtype=bool)
    is_chosen[small_cover(roots, is_shared, seed)] = True
    # Keep the busiest variables in the root: what it leaves behind is then likelier to be shared.
    uses = np.bincount(variables.reshape(-1))[variables]
    is_leaf = np.arange(width) == (uses - (count + 1) * is_chosen[roots]).argmin(axis=1, keepdims=True)
    groups = distinct(roots[is_leaf])[0]
    order = groups.argsort(kind="stable")
    return order, np.column_stack([cubes[~is_leaf].reshape(count, -1), cubes[is_leaf]])[order], groups[order]
