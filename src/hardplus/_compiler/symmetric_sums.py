"""Finds the symmetric parts of a polynomial: all the products of d among k variables, with one coefficient.

Such a part is a function of the number of ones, so it takes about 1.5 k units, however many cubes it has.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import comb

from hardplus._compiler.assembly import Block
from hardplus._compiler.clusters import component_labels
from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import Piece, merge
from hardplus._compiler.symmetric import symmetric_piece
from hardplus._core.cubes import Cube

# The checker multiplies out no wider cube of negations.
_MAX_WIDTH = 8
# A part is worth substituting from this many cubes for each literal of their width.
_LEAST_CUBES = 4


def symmetric_substitutions(blocks: list[Block], goal: Goal) -> list[Block]:
    """Return blocks that stand for nothing: each takes cubes out of the others, and gives units in their place."""
    polynomial = dict(merge(block.piece for block in blocks).polynomial)
    parts = list(_parts(polynomial))
    pieces = (
        _substitution(cubes, literals, series, goal.shared_by(len(parts), 1)) for cubes, literals, series in parts
    )
    return [Block([], piece) for piece in pieces if piece is not None]


def _parts(polynomial: dict[Cube, float]) -> Iterator[tuple[dict[Cube, float], list[int], dict[int, float]]]:
    """Take the parts out. Yield each one's cubes, its literals, and its coefficient for each width."""
    alike: dict[tuple[int, int, float], list[Cube]] = defaultdict(list)
    for cube, coefficient in polynomial.items():
        if 2 < len(cube) <= _MAX_WIDTH and (min(cube) > 0 or max(cube) < 0):
            alike[len(cube), 1 if cube[0] > 0 else -1, coefficient].append(tuple(map(abs, cube)))
    for (width, sign, _), scopes in sorted(alike.items(), reverse=True):
        if len(scopes) < _LEAST_CUBES * width:
            continue
        labels = component_labels(scopes)
        for label, count in zip(*np.unique([labels[scope[0]] for scope in scopes], return_counts=True), strict=True):
            literals = (sign * np.flatnonzero(labels == label)).tolist()
            if count != math.comb(len(literals), width) or count < _LEAST_CUBES * width:
                continue
            cubes: dict[Cube, float] = {}
            series: dict[int, float] = {}
            for degree in range(width, 1, -1):
                if math.comb(len(literals), degree) > len(polynomial):
                    continue
                chosen = list(combinations(literals, degree))
                if len(values := {polynomial.get(cube) for cube in chosen}) == 1 and (value := values.pop()):
                    series[degree] = value
                    cubes |= {cube: polynomial.pop(cube) for cube in chosen}
            if width in series:
                yield cubes, literals, series


def _substitution(cubes: dict[Cube, float], literals: list[int], series: dict[int, float], goal: Goal) -> Piece | None:
    size, scope = len(literals), np.abs(literals)
    holding = np.arange(size + 1) if literals[0] > 0 else np.arange(size, -1, -1)
    values = np.sum([value * np.rint(comb(holding, degree)) for degree, value in series.items()], axis=0)
    if (piece := symmetric_piece(values, 0.0, scope, goal, bumps=True)) is None:
        return None
    # The checker adds the cubes back as a series in the number of ones.
    hint = [-float(np.diff(values, degree)[0]) for degree in range(max(series) + 1)]
    for degree, coefficient in enumerate(piece.hint["series"]):
        hint[degree] += coefficient
    polynomial = piece.polynomial | {cube: -value for cube, value in cubes.items()}
    return Piece(polynomial, units=piece.units, hint={"scope": scope.tolist(), "series": hint}, proof="group")
