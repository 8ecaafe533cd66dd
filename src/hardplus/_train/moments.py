"""The two sides of the likelihood's gradient: the moments of the data, and those of the model.

Parameters are one array, shape (visible + 1, hidden + 1). Each layer has a last unit that is always on, whose weights
are the other layer's biases. Moments have the same shape, and are the mean product of each pair of units.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits, Floats, Ints, Mask, numbered_states
from hardplus._exact.executors import Executor
from hardplus._exact.pairs import exact_moments
from hardplus._model import RBM
from hardplus._support.budget import NANOSECOND
from hardplus._support.numerics import distinct_rows, log_sum

_Result = TypeVar("_Result")

# Rows become floats only so many cells at a time, which fit the cache. A thread takes several such chunks at once.
_CHUNK_CELLS, _FEWEST_ROWS, _CHUNKS_A_TASK = 1 << 16, 64, 8
# Up to so many terms, NumPy has summed a layer before the kernel has laid it out.
_SMALL_SUM = 1 << 18
# A product of this many factors of at most 2 cannot overflow.
_PRODUCT_UNITS = 1000


@dataclass(frozen=True, eq=False)
class Distribution:
    """Distinct states, shape (states, visible), and their probabilities. All other states have probability 0."""

    states: Bits
    shares: Floats
    # The number of rows, if this is a sample.
    rows: float = math.inf

    @classmethod
    def of_rows(cls, rows: Bits, counts: Ints | None = None) -> Distribution:
        firsts, groups = distinct_rows(np.packbits(rows, axis=1))
        totals = np.bincount(groups, counts)
        return cls(rows[firsts], totals / totals.sum(), float(totals.sum()))

    @property
    def visible(self) -> int:
        return int(self.states.shape[1])

    @cached_property
    def rates(self) -> Floats:
        """How often each bit is on, with half a row more on and half a row more off, so that none is certain."""
        rows = min(self.rows, 1e12)
        means: Floats = np.einsum("r,rv->v", self.shares, self.states)
        return (np.clip(means, 0, 1) * rows + 0.5) / (rows + 1)

    @cached_property
    def varies(self) -> Mask:
        """Which columns hold both values."""
        return np.asarray(self.states.min(axis=0) < self.states.max(axis=0))

    @cached_property
    def _edges(self) -> Floats:
        return np.cumsum(self.shares)[:-1]

    def draw(self, count: int, rng: np.random.Generator) -> Bits:
        return self.states[np.searchsorted(self._edges, rng.random(count), side="right")]

    def thinned(self, count: int, rng: np.random.Generator) -> Distribution:
        """Return a stand-in of at most `count` states, for figures that need not be exact."""
        if len(self.states) <= count:
            return self
        return Distribution(self.draw(count, rng), np.full(count, 1 / count), self.rows)

    def moments(self, parameters: Floats, executor: Executor) -> tuple[float, Floats]:
        """Return the mean log-weight of the states, and its gradient."""

        def of_chunks(chunks: Iterator[tuple[Floats, Floats]]) -> tuple[float, Floats]:
            value, moments = 0.0, np.zeros(parameters.shape[::-1])
            for inputs, shares in chunks:
                logs, chances = summed_out(parameters, inputs)
                value += float(shares @ logs)
                moments += (chances * shares) @ inputs
            return value, moments.T

        value, moments = 0.0, np.zeros_like(parameters)
        for own_value, own_moments in self._over_chunks(of_chunks, parameters, executor):
            value, moments = value + own_value, moments + own_moments
        return value, moments

    def log_weights(self, parameters: Floats, executor: Executor) -> Floats:
        def of_chunks(chunks: Iterator[tuple[Floats, Floats]]) -> Floats:
            return np.concatenate([summed_out(parameters, inputs)[0] for inputs, _ in chunks])

        return np.concatenate(list(self._over_chunks(of_chunks, parameters, executor)))

    def mean_log_weight(self, parameters: Floats, executor: Executor) -> float:
        return float(self.shares @ self.log_weights(parameters, executor))

    def work(self, hidden: int) -> float:
        """Estimate the seconds of one core that `moments` takes."""
        return NANOSECOND * len(self.states) * (self.visible * (1 + hidden / 8) + 15 * hidden + 30)

    def _over_chunks(
        self, function: Callable[[Iterator[tuple[Floats, Floats]]], _Result], parameters: Floats, executor: Executor
    ) -> Iterator[_Result]:
        size = max(_FEWEST_ROWS, _CHUNK_CELLS // sum(parameters.shape))
        starts = range(0, len(self.states), size)

        def task(first: int) -> _Result:
            spans = (slice(start, start + size) for start in starts[first : first + _CHUNKS_A_TASK])
            return function((with_ones(self.states[span]), self.shares[span]) for span in spans)

        firsts = range(0, len(starts), _CHUNKS_A_TASK)
        return executor.map(task, firsts) if len(firsts) > 1 else map(task, firsts)


def with_ones(states: Bits, dtype: type = np.float64) -> NDArray[Any]:
    """Return states as floats, with the unit that is always on."""
    inputs: NDArray[Any] = np.empty((len(states), states.shape[1] + 1), dtype)
    inputs[:, :-1], inputs[:, -1] = states, 1
    return inputs


def summed_out(parameters: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """Return each row's log-weight, and the chance that each hidden unit is on, shape (hidden + 1, rows)."""
    sums = parameters.T @ inputs.T
    # With t = tanh(y / 2), softplus(y) is max(y, 0) - ln((1 + |t|) / 2). So a row needs one logarithm, of a product.
    chances = np.tanh(sums / 2)
    factors = 0.5 + 0.5 * np.abs(chances[:-1])
    logs = sums[-1] + np.maximum(sums[:-1], 0).sum(axis=0)
    for start in range(0, len(factors), _PRODUCT_UNITS):
        logs -= np.log(factors[start : start + _PRODUCT_UNITS].prod(axis=0))
    chances[-1] = 1
    return logs, 0.5 + 0.5 * chances


def model_moments(parameters: Floats, executor: Executor) -> tuple[float, Floats]:
    """Return log Z and its gradient, by summing every state of the smaller layer."""
    smaller, larger = sorted(parameters.shape)
    if (larger - 1) << (smaller - 1) > _SMALL_SUM:
        log_z, visible, hidden, pairs = exact_moments(*_split(parameters), executor)
        return log_z, np.block([[pairs, visible[:, None]], [hidden, 1.0]])
    if len(parameters) > smaller:
        log_z, moments = model_moments(parameters.T, executor)
        return log_z, moments.T
    inputs = with_ones(numbered_states(0, 1 << smaller - 1, smaller - 1))
    logs, chances = summed_out(parameters, inputs)
    log_z = log_sum(logs)
    # Lower exponents give subnormal numbers, which are slow.
    return log_z, ((chances * np.exp(np.maximum(logs - log_z, -600))) @ inputs).T


def model_work(visible: int, hidden: int) -> float:
    """Estimate the seconds of one core that `model_moments` takes."""
    smaller, larger = sorted((visible, hidden))
    states = 2.0 ** min(smaller, 99)
    if larger * states <= _SMALL_SUM:
        return NANOSECOND * (100_000 + 15 * (larger + 1) * states)
    return NANOSECOND * (2_000_000 + 0.3 * (larger + 32) * states)


def to_model(parameters: Floats) -> RBM:
    return RBM(*_split(parameters))


def from_model(model: RBM) -> Floats:
    return np.block([[model.dense_weights(), model.visible_bias[:, None]], [model.hidden_bias, 0.0]])


def _split(parameters: Floats) -> tuple[Floats, Floats, Floats]:
    return parameters[:-1, :-1], parameters[:-1, -1], parameters[-1, :-1]
