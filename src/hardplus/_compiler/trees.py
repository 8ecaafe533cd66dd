"""Constructions for what is constant on cubes: data rows, covers of a PLA, and the leaves of a decision tree."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import MAX_WORK, Construction, Piece
from hardplus._compiler.polynomials import affine, collected
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.terms import Cases, Comparison, LevelTerm, Polynomial, Term

# Handling a cube in the tree costs about this share of a literal in the model.
_TREE_DISCOUNT = 2
_NARROW = 3
# The chains of a tree's leaves merge, for the most part, which leaves about this many units for each.
_MERGED_CHAIN = 4


def case_constructions(term: Cases, goal: Goal) -> Iterator[Construction[Piece]]:
    """Take the cases as they stand, if no two can hold at once or their sum is as good."""
    term = term.times(0) if goal.is_margin else term
    cubes, width = list(term.cubes), len(term.scope)
    are_rows = len(set(cubes)) == len(cubes) and len(term.cubes.literals) == width * len(cubes)
    is_cover = goal.is_margin and goal.is_whole and term.default == -math.inf and np.isfinite(term.values).all()
    if are_rows or is_cover:
        floor = _floor([*term.values.tolist(), term.default], goal)
        leaves = list(zip(cubes, term.values.tolist(), strict=True))
        yield _by_leaves(leaves, floor if term.default == -math.inf else term.default, floor, {})


def tree_constructions(
    terms: Sequence[Term], goal: Goal, max_leaves: float, max_work: float
) -> Iterator[Construction[Piece]]:
    """Either reward each allowed leaf, or take the commonest allowed value as given and serve the other leaves."""
    wanted = [term.times(0) if goal.is_margin else term for term in terms]
    if (tree := _grow_tree(wanted, max_leaves, _TREE_DISCOUNT * min(max_work, MAX_WORK))) is None:
        return
    floor = _floor(list(tree.leaves.values()), goal)
    allowed = Counter(value for value in tree.leaves.values() if value != -math.inf)
    for background in [value for value, _ in allowed.most_common(1)] + [floor]:
        hint = {"tree": tree.nodes, "background": background}
        yield _by_leaves(list(tree.leaves.items()), background, floor, hint)


def _floor(values: list[float], goal: Goal) -> float:
    return math.floor(max((value for value in values if value != -math.inf), default=0)) - goal.penalty


def _by_leaves(
    leaves: list[tuple[Cube, float]], background: float, floor: float, hint: dict[str, object]
) -> Construction[Piece]:
    steps = [(cube, step) for cube, value in leaves if (step := max(value, floor) - background)]

    def build() -> Piece:
        every = Polynomial(Cubes.of(cube for cube, _ in steps), np.array([step for _, step in steps], dtype=np.float64))
        # Narrow cubes may share stars with others, and a cube below the background needs a chain of units.
        is_reward = (every.coefficients > 0) & (every.cubes.widths > _NARROW)
        polynomial = collected(affine(background), every.part(np.flatnonzero(~is_reward)))
        rewards = collected(every.part(np.flatnonzero(is_reward)))
        return Piece(polynomial, rewards, hint=hint | {"floor": floor}, proof="group" if hint else "term")

    def units(cube: Cube, step: float) -> int:
        if step > 0:
            return 1
        return _MERGED_CHAIN if "tree" in hint else len(cube)

    work = sum(len(cube) * units(cube, step) for cube, step in steps)
    return Construction(sum(len(cube) > _NARROW for cube, _ in steps) / 2, work, build)


class _Tree(NamedTuple):
    # The variables branched on, in preorder with the 0 side first; 0 is a leaf.
    nodes: list[int]
    # Each leaf's value. Two leaves of one parent and one value are given as that parent.
    leaves: dict[Cube, float]


@dataclass(frozen=True, slots=True)
class _Residual:
    """What is left of a term below a node: the cubes still open, each with its value or its step."""

    term: Cases | LevelTerm
    cubes: list[Cube]
    numbers: list[float]
    # For cases, the value if none of the open cubes holds. Otherwise the sum over the cubes that do hold.
    base: float
    # The levels at which the term's value may change. None for cases.
    breaks: list[int] | None

    @classmethod
    def of(cls, term: Cases | LevelTerm) -> "_Residual":
        if isinstance(term, Cases):
            return cls(term, list(term.cubes), term.values.tolist(), term.default, None).given(0)
        return cls(term, list(term.cubes), term.steps.tolist(), 0, term.breaks.tolist()).given(0)

    def given(self, literal: int) -> "_Residual":
        cubes, numbers, base, is_list = [], [], self.base, self.breaks is None
        for cube, number in zip(self.cubes, self.numbers, strict=True):
            if -literal in cube:
                continue
            if rest := tuple(other for other in cube if other != literal) if literal in cube else cube:
                cubes.append(rest)
                numbers.append(number)
            elif is_list:
                base = number
                break
            else:
                base += number
        while is_list and numbers and numbers[-1] == base:
            del cubes[-1], numbers[-1]
        return _Residual(self.term, cubes, numbers, base, self.breaks)

    def value(self) -> float | None:
        """Return the term's value if that is settled."""
        if isinstance(self.term, Cases) or self.breaks is None:
            return None if self.cubes else self.base
        low = self.base + sum(number for number in self.numbers if number < 0)
        high = self.base + sum(number for number in self.numbers if number > 0)
        is_settled = bisect(self.breaks, low) == bisect(self.breaks, high)
        return float(self.term.at_levels(np.array(low))) if is_settled else None


def _grow_tree(terms: Sequence[Term], max_leaves: float, max_work: float) -> _Tree | None:
    """Return the tree, or None if it outgrows a limit. Work is counted in cubes handled."""
    rests = [_Residual.of(term) for term in terms if isinstance(term, Cases | LevelTerm)]
    if len(rests) < len(terms):
        return None
    nodes: list[int] = []
    leaves: list[tuple[Cube, float]] = []
    waiting: list[tuple[Cube, float, list[_Residual]]] = [((), 0.0, rests)]
    while waiting:
        path, total, rests = waiting.pop()
        max_work -= len(path) + sum(4 + len(rest.cubes) + sum(map(len, rest.cubes)) // 16 for rest in rests)
        if max_work < 0 or len(leaves) > max_leaves:
            return None
        rests = [rest.given(path[-1]) for rest in rests] if path else rests
        values = [rest.value() for rest in rests]
        total += sum(value for value in values if value is not None)
        rests = [rest for rest, value in zip(rests, values, strict=True) if value is None]
        if rests and total != -math.inf:
            nodes.append(variable := _busiest(rests))
            waiting += [((*path, variable), total, rests), ((*path, -variable), total, rests)]
            continue
        nodes.append(0)
        while path and leaves and leaves[-1] == ((*path[:-1], -path[-1]), total):
            path = leaves.pop()[0][:-1]
        leaves.append((path, total))
    return _Tree(nodes, {tuple(sorted(path, key=abs)): value for path, value in leaves})


def _busiest(rests: list[_Residual]) -> int:
    """Return the variable in the most terms and, among those, in the most cubes or with the most weight."""
    terms: Counter[int] = Counter()
    weight: Counter[int] = Counter()
    for rest in rests:
        uses = Counter(map(abs, chain.from_iterable(rest.cubes)))
        if isinstance(rest.term, Comparison):
            for cube, number in zip(rest.cubes, rest.numbers, strict=True):
                uses.update(dict.fromkeys(map(abs, cube), int(abs(number))))
        terms.update(uses.keys())
        weight.update(uses)
    return max(terms, key=lambda variable: (terms[variable], weight[variable]))
