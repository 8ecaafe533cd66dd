"""Chooses values for a table's forbidden entries so that it becomes a polynomial of low degree."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np

from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import Construction, Piece
from hardplus._compiler.polynomials import collected
from hardplus._core.arrays import Floats, Mask, numbered_states
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Polynomial

# For each degree, the most variables at which the linear program is quick.
_MAX_WIDTHS = {1: 14, 2: 12, 3: 8}
_SOLVER_WORK = 2000
# The affine part takes no units, so its coefficients count for next to nothing.
_AFFINE_COST = 1e-3


def completion_constructions(
    values: Floats, free: Mask | None, ceiling: float, goal: Goal
) -> Iterator[Construction[Piece]]:
    width = len(values).bit_length() - 1
    work = _SOLVER_WORK + len(values)
    if not np.isfinite(values).all() and work <= goal.spare_work:
        for degree, max_width in _MAX_WIDTHS.items():
            if degree < width <= max_width:
                yield Construction(degree - 1, work, partial(_complete, values, free, ceiling, goal, degree))


def _complete(values: Floats, free: Mask | None, ceiling: float, goal: Goal, degree: int) -> Piece | None:
    width = len(values).bit_length() - 1
    monomials = [cube for size in range(degree + 1) for cube in combinations(range(1, width + 1), size)]
    states = numbered_states(0, len(values), width)
    design = np.array([states[:, [v - 1 for v in cube]].all(axis=1) for cube in monomials], dtype=np.float64).T
    claimed = np.ones(len(values), dtype=bool) if free is None else ~free
    allowed, forbidden = np.isfinite(values) & claimed, ~np.isfinite(values) & claimed

    # Alone under a margin, an allowed entry need only be high enough.
    is_loose = goal.is_margin and goal.is_whole
    exact = np.zeros(len(values), dtype=bool) if is_loose else allowed
    if exact.any():
        nearest, _, rank, _ = np.linalg.lstsq(design[exact], values[exact])
        if rank == len(monomials) or np.abs(design[exact] @ nearest - values[exact]).max() > goal.tolerance:
            return None
    rows = np.vstack([design[forbidden], -design[allowed & ~exact]])
    limits = np.append(np.full(forbidden.sum(), ceiling), -values[allowed & ~exact])
    costs = np.array([1.0 if len(cube) > 1 else _AFFINE_COST for cube in monomials])
    if (solution := _least_weight(costs, rows, limits, design[exact], values[exact])) is None:
        return None
    solution[np.abs(solution) < goal.tolerance / (4 * len(solution))] = 0.0
    errors = np.append(rows @ solution - limits, np.abs(design[exact] @ solution - values[exact]))
    if errors.max(initial=0.0) > goal.tolerance:
        return None
    return Piece(collected(Polynomial(Cubes.of(monomials), solution)), proof="enumerate")


def _least_weight(costs: Floats, rows: Floats, limits: Floats, exact_rows: Floats, wanted: Floats) -> Floats | None:
    """Minimise costs . |c| with rows c <= limits and exact_rows c = wanted, adding broken rows a few at a time."""
    from scipy.optimize import linprog

    size = len(costs)
    active = np.zeros(len(rows), dtype=bool)
    active[:: max(1, len(rows) // (2 * size))] = True
    while True:
        # Each coefficient is a difference of two parts, neither of them negative.
        upper, equal = (np.hstack([matrix, -matrix]) for matrix in (rows[active], exact_rows))
        result = linprog(np.tile(costs, 2), upper, limits[active], equal, wanted)
        if result.x is None or not result.success:
            return None
        solution = np.asarray(result.x[:size] - result.x[size:], dtype=np.float64)
        excess = np.where(active, 0.0, rows @ solution - limits)
        if not excess.max(initial=0.0) > 1e-9:
            return solution
        worst = np.argsort(-excess, kind="stable")[:size]
        active[worst[excess[worst] > 0]] = True
