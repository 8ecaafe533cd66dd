"""Theorem 7: any function of the number of ones X among n variables, in exactly n^2 + 1 units.

Block j = 1 ... n has one unit for each variable, and adds X (c_j - gamma_j X) up to level j and nothing above
it. One more unit serves level 0. The values are lifted by d, until every input is a clearance away from zero.
"""

import json
import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from hardplus._compiler.assembly import witness_text
from hardplus._compiler.goal import Goal, strict_floats
from hardplus._core.arrays import Bits, Floats
from hardplus._core.errors import InputError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Ridge, Table
from hardplus._model import RBM, check_size
from hardplus._support.numerics import log_binomials
from hardplus._targets.tables import by_level, tabulate

_MAX_TABULATED = 24


def paper_models(target: FactorGraph, goal: Goal, witness: Bits | None) -> Iterator[RBM]:
    """Yield the paper's model of a symmetric target. It has a certificate if the target is one ridge or table."""
    if goal.activation.is_step:
        raise InputError("the paper's construction is for softplus or hardplus; `convert` takes it to thresholds")
    size = target.visible
    check_size(size * size + 1, size * (size * size + 1))
    with strict_floats():
        values = _levels_of(target, goal)
        filled = np.where(np.isfinite(values), values, goal.ceiling(values, log_binomials(size))) + goal.offset
        # Hardplus needs no clearance but for rounding, and the less it has, the smaller are its weights.
        clearance = math.log(size * size + 1) - math.log(goal.tolerance) if goal.activation.is_soft else 0.0
        weights, biases, offset = theorem_7(filled.tolist(), max(clearance, 1 / (size + 1) ** 3))
    certificate = {"terms": [{"series": [offset], "units": [0, len(biases)]}], "witness": witness_text(witness)}
    hints = json.dumps(certificate) if _is_one_term(target) else None
    yield RBM(weights, np.zeros(size), biases, offset, activation=goal.activation, certificate=hints)


def least_lift(t: list[float], clearance: float) -> float:
    """Return the least d that keeps every input `clearance` from zero."""
    size = len(t) - 1
    needs = [clearance - t[0], size * clearance - t[size]]
    for j in range(1, size):
        needs.append(clearance * j * (j + 1) ** 2 + j * (j + 2) * t[j + 1] - (j + 1) ** 2 * t[j])
        needs.append(clearance * j * j * (j + 1) + (j * j - 1) * t[j] - j * j * t[j + 1])
    return max(needs)


def theorem_7(t: list[float], clearance: float) -> tuple[Floats, Floats, float]:
    """Return weights, hidden biases and the offset of a hardplus network that gives t[X]."""
    size, lift = len(t) - 1, math.ceil(least_lift(t, clearance))
    lifted = [Fraction(value) + Fraction(float(lift)) for value in t]
    weights, biases = np.empty((size, size * size + 1)), np.empty(size * size + 1)
    # The sums over the blocks built so far. Each block makes up for the rounding of those before it.
    gammas = constants = Fraction(0)
    for j in range(size, 0, -1):
        grid = Fraction(math.ulp(2 * (float(2 * lifted[j] / j - constants) + clearance)))
        gamma = grid * round((lifted[j] / j**2 - gammas) / grid)
        gammas += gamma
        constant = grid * round((lifted[j] / j + j * gammas - constants) / grid)
        constants += constant
        gate = constant + grid * math.ceil(Fraction(clearance) / grid)
        block = slice((j - 1) * size, j * size)
        weights[:, block] = -float(gamma)
        np.fill_diagonal(weights[:, block], float(gate - gamma))
        biases[block] = float(constant - gate)
    weights[:, -1], biases[-1] = -float(lifted[0] + Fraction(clearance)), float(lifted[0])
    return weights, biases, -float(lift)


def _is_one_term(target: FactorGraph) -> bool:
    match target.terms:
        case [Ridge(cubes, _)]:
            return cubes.are_variables and len(cubes) == target.visible
        case [Table(_, scope)]:
            return len(scope) == target.visible
    return False


def _levels_of(target: FactorGraph, goal: Goal) -> Floats:
    """Return the target's value for each number of ones, which must be all that it depends on."""
    if _is_one_term(target) and isinstance(term := target.terms[0], Ridge):
        return goal.wanted(term.values)
    cause = "the paper's construction takes only functions of the number of ones"
    if target.visible > _MAX_TABULATED:
        raise InputError(f"{cause}, and this target is not given as one: use symmetric:t0,...,tn")
    if (levels := by_level(goal.wanted(tabulate(target)), goal.tolerance)) is None:
        raise InputError(f"{cause}, and this target is not symmetric")
    return levels
