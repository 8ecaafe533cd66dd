"""Rules that cut the states into cubes, the *leaves*, on each of which the terms have one value.

The stand-in is a background, plus a step on each leaf: to the leaf's value or, if it is forbidden, to a floor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from flint import fmpq

from hardplus._checker.bounds import Bounds, InvalidStepError, require
from hardplus._checker.decomposition import Part
from hardplus._checker.intervals import NOTHING, ZERO, Interval, exact, hull
from hardplus._core.arrays import Floats
from hardplus._core.cubes import Cube, Cubes, Signs
from hardplus._core.graph import joint_scope, places_in
from hardplus._core.terms import Cases, LevelTerm, Table, Term

_LEAVES_AT_ONCE = 1024
# A cube, and its value or None if it is forbidden.
_Leaf = tuple[Cube, fmpq | None]


@dataclass(frozen=True)
class EachEntry:
    """Each entry of a table is a leaf."""

    background: float
    floor: float

    def bounds(self, part: Part) -> Bounds:
        term = part.only_term(Table)
        cubes = product(*((-variable, variable) for variable in term.scope))
        leaves = list(zip(cubes, map(_value, term.values.tolist()), strict=True))
        return _take(leaves, exact(self.background), exact(self.floor), part)


@dataclass(frozen=True)
class EachCase:
    """Each case is a leaf, and the default is the background."""

    floor: float

    def bounds(self, part: Part) -> Bounds:
        term, floor = part.only_term(Cases), exact(self.floor)
        cubes, values, default = list(term.cubes), list(map(_value, term.values.tolist())), _value(term.default)
        # The step of the default's leaf is zero, so its cube does not matter.
        leaves = [*zip(cubes, values, strict=True), ((), default)]
        bounds = _take(leaves, floor if default is None else default, floor, part)
        if len(set(cubes)) == len(cubes) and np.all(term.cubes.widths == len(term.scope)):
            return bounds
        # Cases that overlap add up their steps. That keeps a sign, though no value.
        steps = [value - floor for value in values if value is not None and value >= floor]
        require(default is None and len(steps) == len(values), "its cases may overlap")
        allowed = Interval(floor + min(steps), floor + sum(steps, ZERO))
        return Bounds(allowed - Interval(allowed.low, floor + max(steps)), allowed, Interval.point(floor))


@dataclass(frozen=True)
class Tree:
    """The leaves are those of a decision tree, so they hold every state once."""

    # The variables to branch on, in preorder with the 0 side first. A 0 is a leaf.
    nodes: Sequence[int]
    background: float
    floor: float

    def bounds(self, part: Part) -> Bounds:
        scope = joint_scope(part.terms)
        terms, paths = [term.renumbered(places_in(scope)) for term in part.terms], self._paths(set(scope))
        values: list[fmpq | None] = []
        for start in range(0, len(paths), _LEAVES_AT_ONCE):
            cubes = Cubes.of(paths[start : start + _LEAVES_AT_ONCE]).renumbered(places_in(scope))
            by_term = [settled_values(term, partial_states(cubes, len(scope))) for term in terms]
            values += map(_sum, np.reshape(by_term, (len(terms), len(cubes))).T)

        # Two leaves of one parent and one value take one step.
        leaves: list[_Leaf] = []
        for path, value in zip(paths, values, strict=True):
            while path and leaves[-1:] == [((*path[:-1], -path[-1]), value)]:
                path = leaves.pop()[0][:-1]
            leaves.append((path, value))
        return _take(leaves, exact(self.background), exact(self.floor), part)

    def _paths(self, scope: set[int]) -> list[Cube]:
        paths: list[Cube] = []
        waiting: list[Cube] = [()]
        for variable in self.nodes:
            require(waiting, "a tree goes on after its last leaf")
            path = waiting.pop()
            if variable == 0:
                paths.append(path)
            else:
                is_free = variable in scope and variable not in path and -variable not in path
                require(is_free, "a tree branches on a variable that is not free there")
                waiting += [(*path, variable), (*path, -variable)]
        require(not waiting, "a tree ends before its last leaf")
        return paths


def partial_states(cubes: Cubes, visible: int) -> Signs:
    signs = np.zeros((visible, len(cubes)), dtype=np.int8)
    signs[np.abs(cubes.literals) - 1, cubes.owners] = np.sign(cubes.literals)
    return signs


def settled_values(term: Term, signs: Signs) -> Floats:
    """Return the term's value on each partial state, or NaN where it may have more than one."""
    if isinstance(term, LevelTerm):
        gains, losses = np.maximum(term.steps, 0), np.minimum(term.steps, 0)
        low = term.cubes.total(gains, signs) + term.cubes.total(losses, signs, possibly=True)
        high = term.cubes.total(gains, signs, possibly=True) + term.cubes.total(losses, signs)
        stretches = np.searchsorted(term.breaks, [low, high], side="right")
        return np.where(stretches[0] == stretches[1], term.at_levels(low), np.nan)
    if isinstance(term, Table):
        is_given = np.all(signs[np.array(term.scope, dtype=np.int64) - 1] != 0, axis=0)
        return np.where(is_given, term.evaluate(signs), np.nan)
    if not isinstance(term, Cases):
        raise InvalidStepError("a term of this kind has no leaves")
    # The default is a last case that always holds. A case can come first only if none before it must hold.
    values, always = np.append(term.values, term.default)[:, None], np.ones((1, signs.shape[1]), dtype=bool)
    must = np.vstack([~always, *(holds for _, holds in term.cubes.holding(signs))])
    may = np.vstack([*(holds for _, holds in term.cubes.holding(signs, possibly=True)), always])
    possible = may & ~np.logical_or.accumulate(must, axis=0)
    least, most = np.where(possible, values, np.inf).min(axis=0), np.where(possible, values, -np.inf).max(axis=0)
    return np.where(least == most, least, np.nan)


def _sum(values: Floats) -> fmpq | None:
    if (values == -np.inf).any():
        return None
    require(not np.isnan(values).any(), "a leaf does not settle the value")
    return sum(map(exact, values[values != 0].tolist()), ZERO)


def _value(entry: float) -> fmpq | None:
    return None if entry == -np.inf else exact(entry)


def _take(leaves: list[_Leaf], background: fmpq, floor: fmpq, part: Part) -> Bounds:
    """Subtract the stand-in, and return its bounds, which hold if every state is on one leaf."""
    require(not len(part.units), "leaves take no units")
    steps = [background - (floor if value is None else value) for _, value in leaves]
    part.remainder.add_constant(-background)
    part.remainder.add(Cubes.of(cube for cube, _ in leaves), np.fromiter(steps, dtype=object))
    allowed = hull(Interval.point(value) for _, value in leaves if value is not None)
    forbidden = Interval.point(floor) if any(value is None for _, value in leaves) else None
    return Bounds(NOTHING if allowed else None, allowed, forbidden)
