"""The form in which models are fitted.

Inputs are spins s = 2x - 1 and a constant 1, and a unit is ln(2 cosh z) rather than softplus(2z), from which it differs
by an affine term. Both make the columns of the Jacobian nearly orthogonal. A network is one array, shape
(1 + hidden, visible + 1): row 0 is the affine part, and the last column multiplies the constant.
"""

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._core.network import Activation
from hardplus._model import RBM

# A model's weight is this many times the network's.
WEIGHT_SCALE = 4.0

_BLOCK_BITS = 11
# A product of this many factors of at most 2 cannot overflow.
_PRODUCT_UNITS = 1000


def spins(states: Ints, visible: int) -> Floats:
    """Return the inputs of numbered states, shape (visible + 1, states)."""
    inputs = np.ones((visible + 1, len(states)))
    inputs[:-1] = (states >> np.arange(visible)[::-1, None] & 1) * 2 - 1
    return inputs


def total(sums: Floats, temperature: float) -> Floats:
    """Return g from `network @ spins`. A unit is T ln(2 cosh(z / T)): softplus at T = 1, hardplus at T = 0."""
    sizes = np.abs(sums[1:])
    values: Floats = sums[0] + sizes.sum(axis=0)
    if temperature:
        sizes *= -2 / temperature
        # Tails below e^-40 change nothing, and subnormal numbers are slow.
        factors = np.exp(np.maximum(sizes, -40.0, out=sizes), out=sizes)
        factors += 1
        for start in range(0, len(factors), _PRODUCT_UNITS):
            values += temperature * np.log(factors[start : start + _PRODUCT_UNITS].prod(axis=0))
    return values


def slopes_of(sums: Floats) -> Floats:
    """Return the derivative of a softplus network's g by each row of `network @ spins`."""
    slopes = np.tanh(sums)
    slopes[0] = 1
    return slopes


def halves(visible: int) -> tuple[Floats, Floats]:
    """Return the inputs for all states of the last few variables, with the constant, and for all those of the rest."""
    low = min(visible, _BLOCK_BITS)
    return spins(np.arange(1 << low), low), spins(np.arange(1 << visible - low), visible - low)[:-1]


def everywhere(network: Floats, temperature: float) -> Floats:
    """Return g for all the states, working in blocks that fit the cache."""
    low_inputs, high_inputs = halves(network.shape[1] - 1)
    low_sums, high_sums = network[:, len(high_inputs) :] @ low_inputs, network[:, : len(high_inputs)] @ high_inputs
    return np.concatenate([total(low_sums + column[:, None], temperature) for column in high_sums.T])


def largest_weight(network: Floats) -> float:
    return WEIGHT_SCALE * float(np.abs(network[1:, :-1]).max(initial=0.0))


def parameter_limits(shape: tuple[int, ...], max_weight: float) -> Floats:
    """Return the largest size of each of a network's entries, under a limit on the model's weights."""
    limits = np.full(shape, np.inf)
    limits[1:, :-1] = max_weight / WEIGHT_SCALE
    return limits


def to_model(network: Floats, activation: Activation) -> RBM:
    # act(2z) = unit(z) + z, so the affine part gives z back.
    affine = network[0] - network[1:].sum(axis=0)
    hidden_bias = 2 * (network[1:, -1] - network[1:, :-1].sum(axis=1))
    weights = WEIGHT_SCALE * network[1:, :-1].T
    return RBM(weights, 2 * affine[:-1], hidden_bias, affine[-1] - affine[:-1].sum(), activation=activation)


def from_model(model: RBM) -> Floats:
    """Invert `to_model`."""
    weights = model.dense_weights().T / WEIGHT_SCALE
    units = np.column_stack([weights, model.hidden_bias / 2 + weights.sum(axis=1)])
    affine = np.append(model.visible_bias / 2, model.offset + model.visible_bias.sum() / 2)
    return np.vstack([affine + units.sum(axis=0), units])
