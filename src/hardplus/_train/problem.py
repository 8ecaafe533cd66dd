"""What both methods share: the problem, where a run starts, centred coordinates, and the prior on the weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from hardplus._core.arrays import Floats
from hardplus._exact.executors import Executor
from hardplus._train.moments import Distribution, summed_out, with_ones

# The precision of the weights' normal prior: at first, and at least.
_FIRST_PRECISION, _LEAST_PRECISION = 0.25, 0.01
# Weights that are still growing would make the prior seem narrower than it is, and it would then hold them down.
_MOST_TIGHTENING = 2.0
# Where rows far outnumber weights, a prior up to this much tighter than the evidence asks scores better on new rows.
_MOST_CAUTION = 3.0
# A few short rows are more often a list of patterns than a sample, and a prior that fits a sample would erase them.
_MOST_DECAY_A_COLUMN = 2e-4
_STAND_IN_ROWS, _STAND_IN_CELLS = 2048, 1 << 22


@dataclass(frozen=True, eq=False)
class Problem:
    """The likelihood of `data` is maximised, less `decay` / 2 times the sum of the squared weights.

    Attributes:
        decay: None to infer it from the data.
        validation: the rows that choose among the models on the way.
        report: called with the log-likelihood of the best model so far.
    """

    data: Distribution
    hidden: int
    rng: np.random.Generator
    executor: Executor
    validation: Distribution | None = None
    decay: float | None = None
    max_weight: float = math.inf
    report: Callable[[float], None] | None = None

    @property
    def first_decay(self) -> float:
        return min(_FIRST_PRECISION / self.data.rows, self._most_decay) if self.decay is None else self.decay

    @property
    def _most_decay(self) -> float:
        return _MOST_DECAY_A_COLUMN * self.data.visible

    @cached_property
    def stand_in(self) -> Distribution:
        """Few enough of the data's rows to hold as floats."""
        rows = _STAND_IN_CELLS // (self.data.visible + self.hidden)
        return self.data.thinned(min(_STAND_IN_ROWS, max(64, rows)), self.rng)

    def start(self, deviation: float, given: Floats | None = None) -> Floats:
        """Add random units, up to `hidden`, to the given parameters or to independent bits.

        A column that never varies gets no weights, and the bias of its rate. Otherwise that bias would grow for ever.
        """
        rates, varies = self.data.rates, self.data.varies
        old = np.append(logit(rates), 0.0)[:, None] if given is None else given.copy()
        fixed = np.flatnonzero(~varies)
        old[-1, :-1] += self.data.states[0, fixed] @ old[fixed, :-1]
        old[fixed, :-1], old[fixed, -1] = 0, logit(rates[fixed])
        weights = self.rng.normal(0, deviation, (len(rates), self.hidden + 1 - old.shape[1])) * varies[:, None]
        weights = np.clip(weights, -self.max_weight, self.max_weight)
        # A new unit is on half of the time, and leaves the bits' rates about as they were.
        old[:-1, -1] -= weights.sum(axis=1) / 2
        return np.hstack([old[:, :-1], np.vstack([weights, -rates @ weights]), old[:, -1:]])

    def hidden_rates(self, parameters: Floats) -> Floats:
        rows = self.stand_in
        return summed_out(parameters, with_ones(rows.states))[1][:-1] @ rows.shares

    def next_decay(self, parameters: Floats, decay: float) -> float:
        """Take a step of MacKay's evidence approximation, with the diagonal of the Fisher information.

        The prior's precision becomes the number of weights that the data determine, over their sum of squares.
        """
        if self.decay is not None or not (squares := float(np.square(parameters[:-1, :-1]).sum())):
            return decay
        rows, size = self.stand_in, self.data.rows
        chances = summed_out(parameters, with_ones(rows.states))[1][:-1]
        spreads = np.square(chances - (chances @ rows.shares)[:, None]) * rows.shares
        information = spreads @ np.square(rows.states - self.data.rates)
        caution = min(max(1.0, size / information.size) ** 0.25, _MOST_CAUTION)
        precision = caution * float((information / (information + decay)).sum()) / squares
        return min(max(precision, _LEAST_PRECISION) / size, _MOST_TIGHTENING * decay, self._most_decay)


@dataclass(frozen=True, eq=False)
class Centring:
    """Coordinates in which a weight multiplies how far its units are from their rates, and so disturbs no bias."""

    visible: NDArray[Any]
    hidden: NDArray[Any]

    def gradient(self, plain: NDArray[Any]) -> NDArray[Any]:
        """Turn a gradient by the plain parameters into one by the centred ones, in place."""
        plain[:-1] -= np.outer(self.visible, plain[-1])
        plain[:, :-1] -= np.outer(plain[:, -1], self.hidden)
        return plain

    def change(self, centred: NDArray[Any]) -> NDArray[Any]:
        """Turn a change of the centred parameters into one of the plain ones, in place."""
        centred[-1] -= self.visible @ centred[:-1]
        centred[:, -1] -= centred[:, :-1] @ self.hidden
        centred[-1, -1] = 0
        return centred
