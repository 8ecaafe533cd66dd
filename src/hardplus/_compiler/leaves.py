"""Functions that are constant on cubes: data rows, covers of a PLA, and the leaves of a decision tree."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hardplus._compiler.goal import Goal
from hardplus._compiler.parts import MAX_WORK, Option, Piece
from hardplus._compiler.trees import grow_tree
from hardplus._core.cubes import Cube
from hardplus._core.terms import Cases, Ridge, Term

# Handling a cube in the tree costs about this share of a literal in the model.
_TREE_DISCOUNT = 2
_NARROW = 3
# The chains of a tree's leaves merge, for the most part, which leaves about this many units for each.
_MERGED_CHAIN = 4


def case_options(term: Cases, goal: Goal) -> Iterator[Option[Piece]]:
    """Take the cases as they stand, if no two can hold at once or their sum is as good."""
    term = _wanted_cases(term, goal)
    cubes, width = list(term.cubes), len(term.scope)
    are_rows = len(set(cubes)) == len(cubes) and len(term.cubes.literals) == width * len(cubes)
    is_cover = goal.is_margin and goal.is_whole and term.default == -math.inf and np.isfinite(term.values).all()
    if are_rows or is_cover:
        floor = _floor([*term.values.tolist(), term.default], goal)
        leaves = list(zip(cubes, term.values.tolist(), strict=True))
        yield _option(leaves, floor if term.default == -math.inf else term.default, floor, {})


def tree_options(terms: Sequence[Term], goal: Goal, max_leaves: float, max_work: float) -> Iterator[Option[Piece]]:
    """Either reward each allowed leaf, or take the commonest allowed value as given and serve the other leaves."""
    wanted = [_wanted(term, goal) for term in terms]
    if (tree := grow_tree(wanted, max_leaves, _TREE_DISCOUNT * min(max_work, MAX_WORK))) is None:
        return
    floor = _floor(list(tree.leaves.values()), goal)
    allowed = Counter(value for value in tree.leaves.values() if value != -math.inf)
    for background in [value for value, _ in allowed.most_common(1)] + [floor]:
        option = _option(list(tree.leaves.items()), background, floor, {"tree": tree.nodes, "background": background})
        yield option.then(lambda piece: replace(piece, proof="group"))


def _wanted(term: Term, goal: Goal) -> Term:
    if isinstance(term, Ridge):
        return Ridge(term.cubes, goal.wanted(term.values))
    return _wanted_cases(term, goal) if isinstance(term, Cases) else term


def _wanted_cases(term: Cases, goal: Goal) -> Cases:
    return Cases(term.cubes, goal.wanted(term.values), float(goal.wanted(np.array(term.default))))


def _floor(values: list[float], goal: Goal) -> float:
    return math.floor(max((value for value in values if value != -math.inf), default=0)) - goal.penalty


def _option(
    leaves: list[tuple[Cube, float]], background: float, floor: float, hint: dict[str, object]
) -> Option[Piece]:
    steps = [(cube, step) for cube, value in leaves if (step := max(value, floor) - background)]

    def build() -> Piece:
        piece = Piece(defaultdict(float, {(): background}), defaultdict(float), hint=hint | {"floor": floor})
        for cube, step in steps:
            # Narrow cubes may share stars with others, and a cube below the background needs a chain of units.
            (piece.rewards if step > 0 and len(cube) > _NARROW else piece.polynomial)[cube] += step
        return piece

    def units(cube: Cube, step: float) -> int:
        if step > 0:
            return 1
        return _MERGED_CHAIN if "tree" in hint else len(cube)

    work = sum(len(cube) * units(cube, step) for cube, step in steps)
    return Option(sum(len(cube) > _NARROW for cube, _ in steps) / 2, work, build)
