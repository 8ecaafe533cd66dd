"""The units of a model that one route works on, and how a model falls apart into connected components."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._exact.conditioning import Conditioned
from hardplus._exact.logs import hardplus, softplus, summed
from hardplus._support.numerics import exact_grid, split

Matrix: TypeAlias = "sparse.csc_array[np.float64]"

# The widest swing, in nats, that a product may take before its exponent is set aside. float64 allows 708.
SAFE_SWING = 700.0
CHUNK_ENTRIES = 1 << 18
# Where there are many components, the small ones go through one elimination together.
_MANY_COMPONENTS, _SMALL_COMPONENT = 32, 16


@dataclass(frozen=True, eq=False)
class Submodel:
    """An RBM without an offset. A bias is two floats that add up to it, since given bits may have been added in."""

    weights: Matrix  # (visible, hidden)
    visible_bias: Floats  # (2, visible)
    hidden_bias: Floats  # (2, hidden)
    # If not, the hidden units are hardplus, and only a mode may be asked for.
    is_soft: bool = True

    @classmethod
    def of(cls, conditioned: Conditioned) -> "Submodel":
        """Masks such as -1e30 are raised to values that switch off just as surely, so that the grid stays fine."""
        model = conditioned.model
        weights = sparse.csc_array(model.weights)
        lifts, units = np.maximum(weights.data, 0), np.repeat(np.arange(model.hidden), np.diff(weights.indptr))
        with np.errstate(over="ignore"):
            unit_lifts = np.bincount(units, lifts, model.hidden) + np.maximum(model.hidden_bias, 0)
            unit_floors = -2 * np.ceil(unit_lifts) - SAFE_SWING
            bit_floors = -2 * np.ceil(np.bincount(weights.indices, lifts, model.visible)) - SAFE_SWING
        return cls(
            _with_entries(weights, np.maximum(weights.data, unit_floors[units])),
            np.stack([np.maximum(model.visible_bias, bit_floors), np.zeros(model.visible)]),
            np.stack(
                [np.maximum(model.hidden_bias, unit_floors), conditioned.lost_bias * (model.hidden_bias > unit_floors)]
            ),
            model.activation.is_soft,
        )

    @property
    def visible(self) -> int:
        return int(self.weights.shape[0])

    @property
    def hidden(self) -> int:
        return int(self.weights.shape[1])

    def transposed(self) -> "Submodel":
        return Submodel(sparse.csc_array(self.weights.T), self.hidden_bias, self.visible_bias, self.is_soft)

    def restricted(self, visible: Ints, hidden: Ints) -> "Submodel":
        weights = sparse.csc_array(self.weights[:, hidden][visible])
        weights.sort_indices()
        return Submodel(weights, self.visible_bias[:, visible], self.hidden_bias[:, hidden], self.is_soft)

    def with_unit_on(self, unit: int) -> "Submodel":
        """Return the model of the other units, given that this visible one is 1."""
        rest = self.restricted(np.delete(np.arange(self.visible), unit), np.arange(self.hidden))
        coarse, fine = self.inputs(np.eye(1, self.visible, unit, dtype=np.uint8))[:, 0]
        return replace(rest, hidden_bias=np.stack([coarse + fine, (coarse - (coarse + fine)) + fine]))

    @cached_property
    def grid(self) -> float:
        headroom = 2 * SAFE_SWING * (self.visible + self.hidden)
        return exact_grid(self.weights.data, self.visible_bias, self.hidden_bias, headroom=headroom)

    @cached_property
    def linear(self) -> Floats:
        """The visible biases in coarse and fine parts."""
        return self._split_pair(self.visible_bias)

    @cached_property
    def bias(self) -> Floats:
        """The hidden biases in coarse and fine parts."""
        return self._split_pair(self.hidden_bias)

    def rounding(self) -> float:
        """Estimate the error of a log-weight or a log Z in two parts: sums of fine parts, and a few ulps a unit."""
        fine_weights = self.weights.data - self.grid * np.rint(self.weights.data / self.grid)
        fine = sum(float(np.abs(array).sum()) for array in (fine_weights, self.linear[1], self.bias[1]))
        return 2.0**-53 * ((self.visible + self.hidden + 8) * fine + 4 * max(self.visible, self.hidden))

    def inputs(self, states: Bits) -> Floats:
        """Return the hidden units' inputs, shape (2, states, hidden)."""
        rows = states.astype(np.float64)
        return np.array([rows @ matrix + bias for matrix, bias in zip(self._matrices, self.bias, strict=True)])

    def activated(self, inputs: Floats) -> Floats:
        return softplus(inputs) if self.is_soft else hardplus(inputs)

    def log_weights(self, states: Bits) -> Floats:
        """Return g, shape (2, states)."""
        chunks = [summed(self.activated(self.inputs(rows))) + self.linear @ rows.T for rows in self.in_chunks(states)]
        return np.concatenate(chunks, axis=1)

    def in_chunks(self, states: Bits) -> list[Bits]:
        step = max(1, CHUNK_ENTRIES // (1 + self.visible + self.hidden))
        return [states[start : start + step] for start in range(0, len(states), step)]

    @cached_property
    def _matrices(self) -> "list[Floats | Matrix]":
        matrices = [_with_entries(self.weights, entries) for entries in split(self.weights.data, self.grid)]
        is_dense = 10 * self.weights.nnz >= self.visible * self.hidden
        return [matrix.toarray() if is_dense else matrix for matrix in matrices]

    def _split_pair(self, pair: Floats) -> Floats:
        parts = split(pair[0], self.grid)
        parts[1] += pair[1]
        return parts


def _with_entries(pattern: Matrix, entries: Floats) -> Matrix:
    return sparse.csc_array((entries, pattern.indices, pattern.indptr), shape=pattern.shape)


def connected_components(model: Submodel) -> Iterator[tuple[Ints, Ints]]:
    """Yield the visible and hidden units of each component. All units without weights together count as one."""
    weights, nodes = model.weights, model.visible + model.hidden
    if weights.nnz == model.visible * model.hidden:
        yield np.arange(model.visible), np.arange(model.hidden)
        return
    from scipy.sparse import csgraph

    starts = np.concatenate([np.zeros(model.visible, dtype=weights.indptr.dtype), weights.indptr])
    graph = sparse.csr_array((weights.data, weights.indices, starts), shape=(nodes, nodes))
    labels = csgraph.connected_components(graph, directed=False)[1].astype(np.int64)
    sizes = np.bincount(labels)
    small = _SMALL_COMPONENT if np.count_nonzero(sizes > 1) > _MANY_COMPONENTS else 0
    labels = np.select([sizes[labels] == 1, sizes[labels] <= small], [-2, -1], labels)
    order = np.argsort(labels, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        yield members[members < model.visible], members[members >= model.visible] - model.visible
