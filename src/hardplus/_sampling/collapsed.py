"""Collapsed moves as a path: a state holds one layer, and beta scales its log-weight with the other summed out.

So only differences between states' log-weights slow a chain down, and not the size of the weights behind them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Bits, Floats
from hardplus._model import RBM
from hardplus._sampling.collapsed_kernel import LANES, MAX_FLIPS, SATURATION, Scratch, Tables, run_chains
from hardplus._sampling.paths import Streams, aligned, independent_bits
from hardplus._support.numerics import softplus

# For each unit that a proposal touches.
_MULTIPLYING_SECONDS, _ADDING_SECONDS, _SPARSE_SECONDS = 2e-10, 4e-10, 2e-8
_LARGEST_EXPONENT = 700.0


@dataclass(frozen=True, eq=False)
class CollapsedPath:
    """With `annealed`, beta does the work of crossing barriers, so most moves are single flips, taken in turn."""

    model: RBM
    fields: Floats
    on_hidden: bool = False
    annealed: bool = False

    min_group = 1

    @property
    def moves(self) -> str:
        return f"collapsed, on the {'hidden' if self.on_hidden else 'visible'} layer"

    @property
    def sweep(self) -> int:
        return len(self.fields)

    @property
    def cost(self) -> float:
        return 7e-8 + min(self._costs) * (1.2 if self.annealed else 2)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker lays the model out for itself, which is less to send and keeps the arrays aligned.
        return type(self), (self.model, self.fields, self.on_hidden, self.annealed)

    def advance(self, states: Bits, betas: Floats, steps: int, streams: Streams) -> Floats:
        tables, potentials = self._tables, np.zeros(betas.shape)
        inputs, trial = aligned((2, len(tables.bias)), np.float64)
        flips, order, places = (np.empty(size, dtype=np.int64) for size in (MAX_FLIPS, self.sweep, self.sweep))
        scratch = Scratch(inputs, trial, flips, order, places)
        run_chains(tables, states, np.ascontiguousarray(betas), steps, (*streams,), scratch, potentials)
        return potentials

    def exact_potential(self, states: Bits, reported: Floats) -> Floats:
        return reported

    def own_entries(self, units: Floats) -> Floats:
        return units[self.model.visible :] if self.on_hidden else units[: self.model.visible]

    def visible(self, states: Bits, rng: np.random.Generator) -> Bits:
        if not self.on_hidden:
            return states
        inputs = states.astype(np.float64) @ self.model.weights.T + self.model.visible_bias
        return independent_bits(inputs, len(states), rng)

    @cached_property
    def _sides(self) -> tuple[Any, Floats, Floats]:
        """The weights as (bits, units), the bits' biases and the units'."""
        model = self.model
        if self.on_hidden:
            return model.weights.T, model.hidden_bias, model.visible_bias
        return model.weights, model.visible_bias, model.hidden_bias

    @cached_property
    def _can_exponentiate(self) -> bool:
        weights, _, bias = self._sides
        return bool(np.all(abs(weights).sum(axis=0) + np.abs(bias) < _LARGEST_EXPONENT))

    @cached_property
    def _costs(self) -> tuple[float, float]:
        """The seconds for a flip with dense weights, and with sparse ones."""
        dense = (_MULTIPLYING_SECONDS if self._can_exponentiate else _ADDING_SECONDS) * len(self._sides[2])
        return dense, _SPARSE_SECONDS * self.model._nonzero_weights / self.sweep

    @cached_property
    def _tables(self) -> Tables:
        weights, linear, bias = self._sides
        padded_bias = np.concatenate([bias, np.full(-len(bias) % LANES, -2 * SATURATION)])
        is_dense = self._costs[0] < self._costs[1]
        rows = aligned((2 * self.sweep * is_dense, len(padded_bias)), np.float64)
        if is_dense:
            rows[1::2, : len(bias)] = weights if isinstance(weights, np.ndarray) else weights.toarray()
            rows[::2] = -rows[1::2]
            if self._can_exponentiate:
                rows, padded_bias = np.exp(rows, out=rows), np.exp(padded_bias)
        by_bit = sparse.csr_array(weights.shape if is_dense else weights)
        by_unit = by_bit.tocsc()
        return Tables(
            fields=self.fields.copy(),
            slopes=linear - self.fields,
            bias=padded_bias,
            softplus_at_zero=float(np.sum(softplus(bias))),
            rows=rows,
            exponentiated=is_dense and self._can_exponentiate,
            systematic=self.annealed,
            starts=by_bit.indptr.astype(np.int64),
            units=by_bit.indices.astype(np.int64),
            values=by_bit.data.copy(),
            unit_starts=by_unit.indptr.astype(np.int64),
            unit_bits=by_unit.indices.astype(np.int64),
        )
