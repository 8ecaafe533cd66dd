"""Finds the hidden units whose input is never near zero. For those, softplus is nearly hardplus."""

import math
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, Ints, numbered_states
from hardplus._exact.part import Part
from hardplus._support.numerics import split

_MAX_SUMS = 1 << 12


class Saturation(NamedTuple):
    # A bound on softplus minus hardplus, over all states.
    tail: float
    # This many of the largest weights settle the sign of the input.
    roots: int


def saturation(part: Part, unit: int) -> Saturation:
    """Bound the input away from zero, by branching on the largest weights first."""
    weights = _by_size(part, unit)[1]
    rounding = 2.0**-50 * (len(weights) + 1) * (abs(part.hidden_bias[0, unit]) + np.abs(weights).sum())
    lows, highs = (np.append(side(weights, 0)[::-1].cumsum()[::-1], 0) for side in (np.minimum, np.maximum))
    sums, least = part.hidden_bias[0, unit : unit + 1], math.inf
    for roots, (weight, low, high) in enumerate(zip(np.append(weights, 0), lows, highs, strict=True)):
        distances = np.maximum(sums + low, -(sums + high)) - rounding
        least = min(least, distances[distances > 0].min(initial=math.inf))
        sums = sums[distances <= 0]
        if not len(sums):
            return Saturation(math.log1p(math.exp(-least)), roots)
        if len(sums) > _MAX_SUMS:
            break
        sums = np.unique([sums, sums + weight])
    return Saturation(math.log(2), len(weights))


def opened(part: Part, unit: int, roots: int) -> list[tuple[list[int], Floats]]:
    """Return a saturated unit's hardplus as tables, each over its roots and one more variable at most.

    That gives back the terms that a star stands for, and with them the narrower graph of the model's source.
    """
    variables, weights = _by_size(part, unit)
    parts, shape = split(weights, part.grid), (2,) * (1 + roots)
    inputs = parts[:, :roots] @ numbered_states(0, 1 << roots, roots).T + part.bias[:, unit, None]
    is_on = inputs.sum(axis=0) + weights[roots:].sum() / 2 > 0
    tables = [(variables[:roots].tolist(), (inputs * is_on).reshape(shape))]
    for leaf in range(roots, len(variables)):
        table = parts[:, leaf, None, None] * np.outer(is_on, [0, 1])
        tables.append(([*variables[:roots].tolist(), int(variables[leaf])], table.reshape(*shape, 2)))
    return tables


def _by_size(part: Part, unit: int) -> tuple[Ints, Floats]:
    span = slice(*part.weights.indptr[unit : unit + 2])
    order = np.argsort(-np.abs(part.weights.data[span]), kind="stable")
    return part.weights.indices[span][order].astype(np.int64), part.weights.data[span][order]
