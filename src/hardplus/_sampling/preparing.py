"""Gets a model ready for the kernels."""

from typing import Any

import numpy as np
from scipy import sparse

from hardplus._core.errors import LimitError
from hardplus._model import RBM
from hardplus._support.numerics import TOO_LARGE

# What is this many nats less likely than its alternative never happens.
_NEVER = 80.0
# Beyond this total of all parameters, float64 rounds a log-weight by more than 0.001.
_LARGEST_TOTAL = 2.0**43


def stored(model: RBM, *, as_sparse: bool) -> RBM:
    if sparse.issparse(model.weights) == as_sparse:
        return model
    weights = sparse.csc_array(model.weights) if as_sparse else model.dense_weights()
    return RBM(weights, model.visible_bias, model.hidden_bias, model.offset)


def tamed(model: RBM) -> RBM:
    """Shrink masks such as -1e30 to values that decide just as surely, so that they do not swamp the rest.

    Z and the probabilities move by about e^-80 for each parameter that changes.
    """
    if not _total(model) < 2.0**1000:
        raise LimitError(TOO_LARGE)
    weights: Any = model.weights
    if max(model.max_weight, *(np.abs(bias).max(initial=0) for bias in _biases(model))) <= _NEVER:
        return model
    lifts = (weights + abs(weights)) / 2
    visible_lifts, hidden_lifts = lifts.sum(axis=1), lifts.sum(axis=0)
    # A weight need be no lower than what lets each of its units keep the other off.
    visible_floors = -2 * (visible_lifts + np.maximum(model.visible_bias, 0)) - _NEVER
    hidden_floors = -2 * (hidden_lifts + np.maximum(model.hidden_bias, 0)) - _NEVER
    if isinstance(weights, np.ndarray):
        weights = np.maximum(weights, np.minimum.outer(visible_floors, hidden_floors))
    else:
        weights = sparse.coo_array(weights, copy=True)
        weights.data = np.maximum(weights.data, np.minimum(visible_floors[weights.row], hidden_floors[weights.col]))
    reach = abs(weights)
    offset, biases = model.offset, []
    for bias, axis in zip(_biases(model), (1, 0), strict=True):
        limit = reach.sum(axis=axis) + _NEVER
        biases.append(np.clip(bias, -limit, limit))
        offset += float(np.maximum(bias - limit, 0).sum())
    return RBM(weights, biases[0], biases[1], offset)


def check_precision(model: RBM, purpose: str) -> None:
    """Refuse a model whose log-weights cannot be compared in float64."""
    if (total := _total(model)) > _LARGEST_TOTAL:
        raise LimitError(f"{purpose} would be spoilt by rounding: the model's parameters add up to {total:.2g}")


def _biases(model: RBM) -> tuple[Any, Any]:
    return model.visible_bias, model.hidden_bias


def _total(model: RBM) -> float:
    with np.errstate(over="ignore"):
        return sum(float(np.abs(array).sum()) for array in (model.weight_entries, *_biases(model)))
