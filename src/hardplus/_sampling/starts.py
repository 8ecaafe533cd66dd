"""Independent bits from which to anneal. Each start is log-odds of shape (visible + hidden,)."""

from typing import NamedTuple

import numpy as np
from scipy import special

from hardplus._core.arrays import Bits, Floats
from hardplus._model import RBM

_TRIES = 32
_ITERATIONS = 30
_MOST_ROWS = 2048


class Peaks(NamedTuple):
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


def mean_field(model: RBM, data: Bits | None, rng: np.random.Generator) -> Peaks:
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
    return Peaks(visible, inputs, bounds)
