"""The relaxation time of block Gibbs: one over the spectral gap of a sweep.

Compiled models have gaps far below 1e-16, where 1 minus the second eigenvalue is all rounding. So the chain's Green
function is found without a single subtraction, and the relaxation time is its largest eigenvalue.
"""

import math

import numpy as np
from scipy.linalg import eigvalsh
from scipy.special import log_expit

from hardplus._core.arrays import Floats, numbered_states
from hardplus._core.errors import InputError, LimitError
from hardplus._model import RBM

# The chain's matrix has 4^smaller entries, and each is a sum over the 2^larger states of the other layer.
_MAX_SMALLER, _MAX_LARGER, _MAX_PRODUCT_BITS = 12, 24, 38
_CHUNK = 1 << 11
# Up to here, transitions too rare for float64 cannot change the answer.
LONGEST = 1e250


def relaxation_time(model: RBM) -> float:
    """Return the time in sweeps, or infinity if it is over `LONGEST`."""
    if not model.activation.is_soft:
        raise InputError(
            f"a {model.activation} model has no Gibbs sampler: convert it with 'hardplus convert --to softplus'"
        )
    smaller, larger = sorted((model.visible, model.hidden))
    if smaller == 0:
        return 1.0
    if smaller > _MAX_SMALLER or larger > _MAX_LARGER or 2 * smaller + larger > _MAX_PRODUCT_BITS:
        raise LimitError(
            f"{model.visible} visible and {model.hidden} hidden units are too many for an exact relaxation time: the "
            f"smaller layer can have {_MAX_SMALLER} and the larger {_MAX_LARGER}, and twice the smaller plus the "
            f"larger can be {_MAX_PRODUCT_BITS}"
        )
    with np.errstate(all="ignore"):
        return _of_chain(*_sweep(model))


def _sweep(model: RBM) -> tuple[Floats, Floats]:
    """Return the transition matrix of the smaller layer, and its stationary law. Both layers have one spectrum."""
    weights, own_bias, other_bias = model.dense_weights(), model.visible_bias, model.hidden_bias
    if model.hidden < model.visible:
        weights, own_bias, other_bias = weights.T, other_bias, own_bias
    size, other_size = weights.shape
    own = numbered_states(0, 1 << size, size).astype(np.float64)
    inputs = own @ weights + other_bias
    moves = np.zeros((len(own), len(own)))
    for start in range(0, 1 << other_size, _CHUNK):
        other = numbered_states(start, min(start + _CHUNK, 1 << other_size), other_size).astype(np.float64)
        moves += _conditional(inputs, other) @ _conditional(other @ weights.T + own_bias, own)
    log_weights = own @ own_bias + np.logaddexp(0, inputs).sum(axis=1)
    stationary = np.exp(log_weights - log_weights.max())
    return moves, stationary / stationary.sum()


def _conditional(inputs: Floats, states: Floats) -> Floats:
    """Return the probability of each state of a layer, for each row of inputs to it."""
    probabilities: Floats = np.exp(log_expit(inputs) @ states.T + log_expit(-inputs) @ (1 - states.T))
    return probabilities


def _of_chain(moves: Floats, stationary: Floats) -> float:
    # Stopping at the likeliest state keeps the Green function within a factor 2^n of the answer.
    home = stationary.argmax()
    away = np.arange(len(moves)) != home
    roots = np.zeros_like(moves)
    roots[np.ix_(away, away)] = np.sqrt(_visits(moves[np.ix_(away, away)], moves[away, home]))
    green = roots * roots.T
    if not (scale := float(green.max())) < LONGEST * len(moves):
        return math.inf
    green /= scale
    root = np.sqrt(stationary)
    green -= np.outer(root, root @ green)
    green -= np.outer(green @ root, root)
    time = scale * float(eigvalsh(green, subset_by_index=(len(green) - 1, len(green) - 1))[0])
    return max(time, 1.0) if time < LONGEST else math.inf


def _visits(moves: Floats, exits: Floats) -> Floats:
    """Return the expected visits to each state from each, before leaving. The diagonal of `moves` is never read."""
    if len(exits) == 1:
        return 1 / exits[:, None]
    half = len(exits) // 2
    onward, back = moves[:half, half:], moves[half:, :half]
    first = _visits(moves[:half, :half], exits[:half] + onward.sum(axis=1))
    arrivals, stays = first @ onward, back @ first
    second = _visits(moves[half:, half:] + back @ arrivals, exits[half:] + stays @ exits[:half])
    crossing = arrivals @ second
    return np.block([[first + crossing @ stays, crossing], [second @ stays, second]])
