"""What comes before any chain runs: a model that the kernels can hold, and independent bits to start from.

A start is log-odds of shape (visible + hidden,).
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from hardplus._core.arrays import Bits, Floats
from hardplus._core.errors import LimitError
from hardplus._model import RBM
from hardplus._support.numerics import TOO_LARGE

# What is this many nats less likely than its alternative never happens.
_NEVER = 80.0
# Beyond this total of all parameters, float64 rounds a log-weight by more than 0.001.
_LARGEST_TOTAL = 2.0**43
_TRIES = 32
_ITERATIONS = 30
_MOST_ROWS = 2048


def clipped(model: RBM) -> RBM:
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


class MeanField(NamedTuple):
    """Where mean-field ascents ended."""

    visible: Floats  # (ascents, visible): probabilities
    hidden: Floats  # (ascents, hidden): log-odds
    bounds: Floats  # (ascents,): each proves ln Z, less the offset, to be at least this

    def start(self) -> Floats:
        """Return the start at the heaviest peak."""
        best = int(np.argmax(self.bounds))
        layers = special.logit(self.visible[best]), self.hidden[best]
        # A few bits stay loose: enough for chains to leave the peak, and not so many that they never see it.
        return np.concatenate([np.clip(layer, *np.log(2 + len(layer) / 4) * np.array([-1, 1])) for layer in layers])


def rates_of(model: RBM, rows: Bits) -> Floats:
    """Return the start that matches how often each unit is on in these visible rows."""
    rows = rows[:: -(-len(rows) // _MOST_ROWS)]
    hidden = special.expit(rows.astype(np.float64) @ model.weights + model.hidden_bias)
    counts = np.concatenate([rows.sum(axis=0), hidden.sum(axis=0)])
    return np.asarray(special.logit((counts + 0.5) / (len(rows) + 1)))


def mean_field(model: RBM, data: Bits | None, rng: np.random.Generator) -> MeanField:
    """Climb from both corners, the centre, random states of either layer, and rows of the data."""
    weights = model.weights
    hidden_draws = rng.random((_TRIES, model.hidden)) < rng.random((_TRIES, 1))
    beginnings = [
        np.outer([0, 0.5, 1], np.ones(model.visible)),
        rng.random((_TRIES, model.visible)) < rng.random((_TRIES, 1)),
        special.expit(hidden_draws.astype(np.float64) @ weights.T + model.visible_bias),
        *([] if data is None else [data[rng.integers(len(data), size=_TRIES)]]),
    ]
    visible = np.vstack(beginnings)
    with np.errstate(under="ignore"):
        for _ in range(_ITERATIONS):
            hidden = special.expit(visible @ weights + model.hidden_bias)
            visible = special.expit(hidden @ weights.T + model.visible_bias)
        inputs = visible @ weights + model.hidden_bias
        entropy = (special.entr(visible) + special.entr(1 - visible)).sum(axis=1)
        bounds = visible @ model.visible_bias + np.logaddexp(0, inputs).sum(axis=1) + entropy
    return MeanField(visible, inputs, bounds)
