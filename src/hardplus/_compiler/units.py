"""Hidden units that each compute a cube, or a cube times an affine function. Every array has a row for each unit.

`gap` is how far from zero a softplus input is kept, so that its tail is e^-gap; it is 0 otherwise.
A root's weights are strictly the largest of their unit, which is how the prover finds the root.
"""

import math

import numpy as np

from hardplus._compiler.pieces import Units
from hardplus._core.arrays import Floats, Ints
from hardplus._core.network import Activation


def inverse_activation(outputs: Floats, activation: Activation) -> Floats:
    """Return the inputs at which softplus or hardplus gives these positive outputs."""
    return outputs + np.log(-np.expm1(-outputs)) if activation.is_soft else outputs


def cube_units(cubes: Ints, values: Floats, activation: Activation, gap: float) -> Units:
    """Return units worth their values where their cubes hold, and else 0. Only thresholds go negative.

    A cube's last literal is its leaf.
    """
    peaks = np.full(len(values), 0.5) if activation.is_step else inverse_activation(values, activation)
    drops = np.maximum(1, np.ceil(peaks + gap))
    weights = np.copysign(drops[:, None] + 1, cubes)
    weights[:, -1] = np.copysign(drops, cubes[:, -1])
    return Units(np.abs(cubes), weights, peaks - np.maximum(weights, 0).sum(axis=1), values)


def pair_units(pairs: Ints, values: Floats, activation: Activation) -> tuple[Units, Floats, Floats]:
    """Return units worth their values where both literals hold, exactly and with the least weights.

    Each also adds a constant, and a slope on either literal, which are returned too.
    """
    weights, constants, slopes = values, np.zeros(len(values)), np.zeros(len(values))
    if activation.is_soft:
        # The input is w (first + second - 1), whose outputs have a second difference of 2 ln cosh(w / 2).
        weights = values + 2 * np.log1p(np.sqrt(-np.expm1(-values)))
        constants = activation.tail(weights)
        slopes = math.log(2) - constants
    biases = weights * ((pairs < 0).sum(axis=1) - 1)
    return Units(np.abs(pairs), np.copysign(weights[:, None], pairs), biases, values), constants, slopes


def star_units(roots: Ints, leaves: Ints, coefficients: Floats, lifts: Floats, gap: float) -> tuple[Units, Floats]:
    """Return units worth root * (K + sum of coefficient * leaf), and each one's K.

    The bracket is never below the lift, which must be at least `gap`.
    """
    slopes = np.where(leaves > 0, coefficients, -coefficients)
    drops = np.floor(_row_sums(lifts + gap, np.abs(slopes))) + 1
    on_root = drops * (roots > 0).sum(axis=1)
    lowest = np.column_stack([on_root, np.minimum(slopes, 0)])
    biases = lifts - _row_sums(lowest)
    # Rounding must not take the lowest input below zero.
    while (is_low := _row_sums(biases, lowest) < 0).any():
        biases += is_low * np.spacing(np.maximum(np.abs(biases), np.abs(lowest).max(axis=1)))
    constants = _row_sums(biases, on_root, np.where(leaves < 0, slopes, 0))
    weights = np.hstack([np.copysign(drops[:, None], roots), slopes])
    return Units(np.abs(np.hstack([roots, leaves])), weights, biases), constants


def _row_sums(*columns: Floats) -> Floats:
    """Each sum is rounded once, so its sign is right."""
    return np.array(list(map(math.fsum, np.column_stack(columns).tolist())))
