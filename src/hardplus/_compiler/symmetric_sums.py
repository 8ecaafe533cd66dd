"""Finds the symmetric parts of a polynomial: all the products of d among k variables, with one coefficient.

Such a part is a function of the number of ones, so it takes about 1.5 k units, however many cubes it has.
"""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy.special import comb

from hardplus._compiler.assembly import Block
from hardplus._compiler.clusters import component_labels
from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import Piece
from hardplus._compiler.polynomials import by_width, collected, from_rows, polynomial_of
from hardplus._compiler.symmetric import symmetric_piece
from hardplus._core.cubes import Cube
from hardplus._core.terms import Polynomial

# The checker multiplies out no wider cube of negations.
_MAX_WIDTH = 8
# A part is worth substituting from this many cubes for each literal of their width.
_LEAST_CUBES = 4


def symmetric_substitutions(blocks: list[Block], goal: Goal) -> list[Block]:
    """Return blocks that stand for nothing: each takes cubes out of the others, and gives units in their place."""
    parts = list(_parts(collected(*(block.piece.polynomial for block in blocks))))
    pieces = (
        _substitution(cubes, literals, series, goal.shared_by(len(parts), 1)) for cubes, literals, series in parts
    )
    return [Block([], piece) for piece in pieces if piece is not None]


def _parts(polynomial: Polynomial) -> Iterator[tuple[dict[Cube, float], list[int], dict[int, float]]]:
    """Take the parts out. Yield each one's cubes, its literals, and its coefficient for each width."""
    if not (cliques := list(_cliques(polynomial))):
        return
    left = dict(zip(polynomial.cubes, polynomial.coefficients.tolist(), strict=True))
    for literals, width in reversed(cliques):
        cubes: dict[Cube, float] = {}
        series: dict[int, float] = {}
        for degree in range(width, 1, -1):
            if math.comb(len(literals), degree) > len(left):
                continue
            chosen = list(combinations(literals, degree))
            if len(values := {left.get(cube) for cube in chosen}) == 1 and (value := values.pop()):
                series[degree] = value
                cubes |= {cube: left.pop(cube) for cube in chosen}
        if width in series:
            yield cubes, literals, series


def _cliques(polynomial: Polynomial) -> Iterator[tuple[list[int], int]]:
    """Yield literals of one sign, and a width at which all their products have one coefficient. Narrow ones first."""
    for places, rows in by_width(polynomial.cubes):
        least = _LEAST_CUBES * (width := rows.shape[1])
        for sign in (-1, 1) if 2 < width <= _MAX_WIDTH and len(rows) >= least else ():
            has_sign = np.all(sign * rows > 0, axis=1)
            scopes, coefficients = sign * rows[has_sign], polynomial.coefficients[places[has_sign]]
            values, counts = np.unique(coefficients, return_counts=True)
            for value in values[counts >= least]:
                alike = scopes[coefficients == value]
                labels = component_labels(from_rows(alike, 0).cubes)
                sizes, members = np.bincount(labels), np.bincount(labels[alike[:, 0]])
                for label in np.flatnonzero(members >= least):
                    if members[label] == math.comb(sizes[label], width):
                        yield (sign * np.flatnonzero(labels == label)).tolist(), width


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
    polynomial = collected(piece.polynomial, polynomial_of(cubes).times(-1))
    return Piece(polynomial, units=piece.units, hint={"scope": scope.tolist(), "series": hint}, proof="group")
