"""Guesses from a unit's weights what it was built to compute, so that the checker can expand it with little slack."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from hardplus._checker.decomposition import Step, take_step
from hardplus._checker.intervals import exact_array
from hardplus._checker.levels import Parabola
from hardplus._checker.remainder import EXPANDED_WIDTH, Expansion, Flips, Pairs, Remainder, Stars, connections_of
from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._core.cubes import Cubes
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Polynomial
from hardplus._model import RBM
from hardplus._support.numerics import split_fully


def expansions_of(model: RBM, units: Ints) -> list[Expansion]:
    """Return batches that hold each of these units once."""
    if not len(units):
        return []
    weights = model.weights
    degrees = (np.count_nonzero(weights, axis=0) if isinstance(weights, np.ndarray) else np.diff(weights.indptr))[units]
    batches: list[Expansion] = []
    for degree in np.unique(degrees).tolist():
        chosen = units[degrees == degree]
        if degree == 2:
            batches.append(Pairs(chosen))
            continue
        is_root = _roots(model, chosen, degree)
        widths = is_root.sum(axis=1)
        batches += (Stars(chosen[widths == width], is_root[widths == width]) for width in np.unique(widths))
    return batches


def _roots(model: RBM, units: Ints, degree: int) -> Mask:
    """Take the variables with the largest weights, until the input cannot be negative. Failing that, take all."""
    weights = connections_of(model, units, degree)[1]
    order = np.argsort(np.abs(weights), axis=1, kind="stable")[:, ::-1]
    falls = np.minimum(weights, 0)
    rises = np.take_along_axis(np.abs(weights), order, axis=1)
    parts = zip(*split_fully(model.hidden_bias[units], falls, rises, rest=0.0), strict=True)
    # The least input once the first k variables are in the root, for k from 0.
    sums = ((bias + fall.sum(axis=1))[:, None] + rise.cumsum(axis=1) - rise for bias, fall, rise in parts)
    lowest = reduce(np.add, sums)
    is_off = lowest <= 0 if model.activation.is_step else lowest < 0
    is_root = np.empty(weights.shape, dtype=bool)
    np.put_along_axis(is_root, order, is_off, axis=1)
    return is_root


def common_slopes(model: RBM, scope: Ints, units: Sequence[int]) -> Floats:
    """Return each unit's weight on all variables of the scope but one, which is the median of any three."""
    if not len(scope) or not len(units):
        return np.zeros(len(units))
    if isinstance(model.weights, np.ndarray):
        sample = model.weights[scope[:3] - 1][:, list(units)]
    else:
        sample = model.weights[:, np.array(units)][scope[:3] - 1].toarray()
    return np.asarray(np.sort(sample, axis=0)[len(sample) // 2])


def expanded(model: RBM, expansions: Sequence[Expansion]) -> Remainder:
    """Return the affine part of g, plus these units."""
    remainder = Remainder(model)
    for expansion in expansions:
        expansion.add_to(remainder, model)
    return remainder


def as_polynomial(model: RBM, expansions: Sequence[Expansion], *, parts: int = 2) -> Polynomial:
    """Return the polynomial of `expanded`. Each coefficient is the sum of so many floats, on copies of its cube."""
    remainder = expanded(model, expansions)
    batches = remainder.reduced()
    batches.append((np.zeros((1, 0), dtype=np.int64), np.array([remainder.slack.low])))
    literals, widths, coefficients = [], [], []
    for rows, rest in batches:
        for _ in range(parts):
            floats = rest.astype(np.float64)
            rest, is_there = rest - exact_array(floats), floats != 0
            literals.append(rows[is_there].reshape(-1))
            widths.append(np.full(np.count_nonzero(is_there), rows.shape[1]))
            coefficients.append(floats[is_there])
    cubes = Cubes(np.concatenate(literals, dtype=np.int64), np.cumsum(np.concatenate([[0], *widths])))
    return Polynomial(cubes, np.concatenate(coefficients))


def flips_for(steps: Sequence[Step], expansions: Sequence[Expansion], model: RBM, target: FactorGraph) -> list[Flips]:
    """A wide cube of a star may stand in the target with its leaf negated. Find where, going from the widest down."""
    wide = [each for each in expansions if isinstance(each, Stars) and _root_width(each) >= EXPANDED_WIDTH]
    if not wide:
        return []
    stand_ins = Remainder()
    for step in steps:
        # A parabola's units add nothing to the remainder, and a wide inequality has thousands.
        take_step(replace(step, units=()) if isinstance(step.rule, Parabola) else step, model, target, stand_ins)
    left: dict[bytes, float] = defaultdict(float)
    for rows, coefficients in stand_ins.reduced():
        if rows.shape[1] > EXPANDED_WIDTH:
            left.update(zip(map(_key, rows), coefficients.astype(np.float64).tolist(), strict=True))

    flips: dict[int, list[tuple[Ints, float]]] = defaultdict(list)
    for stars in sorted(wide, key=_root_width, reverse=True):
        for root, leaf, amount in _cubes_of(stars, model):
            if not leaf:
                left[_key(root)] += amount
                continue
            place = np.searchsorted(np.abs(root), abs(leaf))
            plain, negated = (_key(np.concatenate([root[:place], [each], root[place:]])) for each in (leaf, -leaf))
            if negated in left and _growth(left[negated], -amount) < _growth(left.get(plain, 0.0), amount):
                flips[len(root)].append((np.append(root, leaf), -amount))
                left[negated] -= amount
                left[_key(root)] += amount
            else:
                left[plain] += amount
    return [Flips(*map(np.array, zip(*batch, strict=True))) for batch in flips.values()]


def _growth(coefficient: float, amount: float) -> float:
    """Several units may share one cube, so each is judged by how much it takes off, not by what it leaves."""
    return abs(coefficient + amount) - abs(coefficient)


def _root_width(stars: Stars) -> int:
    """A root of all the variables counts its lightest as a leaf."""
    return min(int(stars.is_root[0].sum()), stars.is_root.shape[1] - 1)


def _cubes_of(stars: Stars, model: RBM) -> Iterator[tuple[Ints, int, float]]:
    """Yield about what the stars add to the remainder: a root, a leaf or 0 for none, and the coefficient."""
    connections = connections_of(model, stars.units, stars.is_root.shape[1])
    for unit, is_root, variables, weights in zip(stars.units, stars.is_root, *connections, strict=True):
        literals = np.where(weights > 0, variables, -variables)
        base = math.fsum([model.hidden_bias[unit], *weights[is_root & (weights > 0)].tolist()])
        output = float(model.activation(np.array(base)))
        if model.output_weights is not None:
            output = model.output_weights[unit] * (output or not is_root.all())
        if is_root.all():
            lightest = np.abs(weights).argmin()
            yield np.delete(literals, lightest), literals[lightest], output
        elif model.activation.is_step:
            yield literals[is_root], 0, output
        else:
            yield literals[is_root], 0, base
            for leaf, weight in zip(variables[~is_root].tolist(), weights[~is_root].tolist(), strict=True):
                yield literals[is_root], leaf, weight


def _key(cube: np.ndarray) -> bytes:
    return cube.astype(np.int32).tobytes()
