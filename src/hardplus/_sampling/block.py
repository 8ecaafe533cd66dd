"""Block Gibbs as a path: a state holds both layers, and a step draws one given the other."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from hardplus._core.arrays import Bits, Floats, Ints, read_only
from hardplus._model import RBM
from hardplus._sampling.block_kernel import WORD, Scratch, Tables, run_chains
from hardplus._sampling.paths import BLOCK_CHAINS, Streams, aligned

# Below this share of nonzero weights, scattered additions beat whole rows.
_SPARSE_BELOW = 0.02
# Rows that take more than this do not stay in the cache, so chains go through them in blocks.
_CACHED_BYTES = 1 << 18
# Covers the kernel's polynomial for 2^x, which is within 6e-5, and its few float32 products.
_EXP_ERROR = 1e-4
# Weights get 16 bits if the rounding errors of all of them, added in squares, stay under this many nats.
_SHORT_ERROR = 0.1
# The steps in the largest short weight: int16's range, less room for the GPU's split into two signed bytes.
_SHORT_STEPS = 32000


@dataclass(frozen=True, eq=False)
class BlockPath:
    """With `annealed`, it leads to the model with rounded weights, whose potential the kernel tracks exactly."""

    model: RBM
    fields: Floats
    annealed: bool = False

    moves = "block Gibbs"
    sweep = 2
    min_group = 1

    @cached_property
    def cost(self) -> float:
        model = self.model
        units = model.visible + model.hidden
        if self._is_sparse:
            return 1e-7 + 2e-9 * units + 6e-10 * model._nonzero_weights
        return 1e-7 + 6e-10 * units + 3e-12 * model.visible * model.hidden

    @cached_property
    def tables(self) -> Tables:
        model, is_short = self._layout()
        visible, slopes = model.visible, np.concatenate([model.visible_bias, model.hidden_bias]) - self.fields
        step = _rounding_step(model, slopes, is_short)
        if self.annealed:
            biases = self.fields + np.rint(slopes / step) * step
            weights: Any = model.weights
            model = RBM(np.rint(weights / step) * step, biases[:visible], biases[visible:])
        return _build_tables(model, self.fields, step, annealed=self.annealed)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker lays the model out for itself, which is less to send and keeps the arrays aligned.
        return type(self), (self.model, self.fields, self.annealed)

    def advance(self, states: Bits, betas: Floats, steps: int, streams: Streams) -> Floats:
        tables, words, potentials = self.tables, _packed(states, self.model.visible), np.zeros(betas.shape)
        block = max(1, min(len(states), BLOCK_CHAINS if tables.rows.nbytes > _CACHED_BYTES else 1))
        scratch = Scratch(
            sums=aligned((block, tables.bounds[2]), np.int32),
            changes=np.empty((block, max(np.diff(tables.bounds)) + 4), dtype=np.int32),
            potentials=np.empty(block, dtype=np.int64),
            words=np.empty((2, words.shape[1]), dtype=np.int64),
        )
        run_chains(tables, words, np.ascontiguousarray(betas), steps, (*streams,), scratch, potentials)
        states[:] = _unpacked(words, self.model.visible, self.model.hidden)
        return potentials * tables.step

    def exact_potential(self, states: Bits, reported: Floats) -> Floats:
        model, bits = self.model, states.astype(np.float64)
        visible, hidden = bits[:, : model.visible], bits[:, model.visible :]
        pairs: Floats = ((visible @ model.weights + model.hidden_bias) * hidden).sum(axis=1)
        return pairs + visible @ model.visible_bias - bits @ self.fields

    def own_entries(self, units: Floats) -> Floats:
        return units

    def visible(self, states: Bits, rng: np.random.Generator) -> Bits:
        return states[:, : self.model.visible]

    @cached_property
    def _is_sparse(self) -> bool:
        return self.model._nonzero_weights < _SPARSE_BELOW * self.model.visible * self.model.hidden

    def _layout(self) -> tuple[RBM, bool]:
        """Return the model stored as the kernel should read it, and whether its weights get 16 bits."""
        model = stored(self.model, as_sparse=self._is_sparse)
        return model, suits_short_rows(model)


def stored(model: RBM, *, as_sparse: bool) -> RBM:
    if sparse.issparse(model.weights) == as_sparse:
        return model
    weights = sparse.csc_array(model.weights) if as_sparse else model.dense_weights()
    return RBM(weights, model.visible_bias, model.hidden_bias, model.offset)


def _padded(count: int) -> int:
    return -(-count // WORD) * WORD


def _spaced(values: NDArray[Any], visible: int, dtype: DTypeLike) -> NDArray[Any]:
    """Pad each layer of shape (..., visible + hidden) to whole words."""
    split, hidden = _padded(visible), values.shape[-1] - visible
    result = aligned((*values.shape[:-1], split + _padded(hidden)), dtype)
    result[..., :visible], result[..., split : split + hidden] = values[..., :visible], values[..., visible:]
    return result


def _packed(states: Bits, visible: int) -> Ints:
    return np.packbits(_spaced(states, visible, np.uint8), axis=-1, bitorder="little").view(np.int64)


def _unpacked(words: Ints, visible: int, hidden: int) -> Bits:
    bits, split = np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little"), _padded(visible)
    return np.hstack([bits[:, :visible], bits[:, split : split + hidden]])


def _layer_sums(weights: Any) -> Floats:
    """Return the sum of each unit's weights, shape (visible + hidden,)."""
    return np.concatenate([weights.sum(axis=1), weights.sum(axis=0)])


def _rounding_step(model: RBM, slopes: Floats, short: bool) -> float:
    """Return the finest step at which every sum fits 32 bits and, if `short`, every weight 16."""
    reach = float((_layer_sums(abs(model.weights)) + np.abs(slopes)).max(initial=0.0))
    return max(reach / 2.0**30, short * model.max_weight / _SHORT_STEPS, 2.0**-40)


def suits_short_rows(model: RBM) -> bool:
    is_dense = isinstance(model.weights, np.ndarray)
    return is_dense and model.max_weight / _SHORT_STEPS * math.sqrt(model.visible * model.hidden / 12) <= _SHORT_ERROR


def _tiled(rows: NDArray[np.int32], is_short: bool) -> NDArray[np.int32]:
    """Lay out padded weights, shape (visible, hidden), as `Tables.rows`."""
    result = aligned((2, rows.size >> is_short), np.int32)
    for half, matrix in zip(result, (rows, rows.T), strict=True):
        tiles = matrix.reshape(len(matrix), matrix.shape[1] // WORD, WORD).transpose(1, 0, 2)
        if is_short:
            tiles = (tiles[..., WORD // 2 :] << 16) + tiles[..., : WORD // 2] + (1 << 15)
        half[:] = tiles.ravel()
    return result.ravel()


def _build_tables(model: RBM, fields: Floats, step: float, *, annealed: bool) -> Tables:
    """Round the weights to integers, and bound how far that moves each input. Biases are `fields` at beta = 0."""
    visible = model.visible
    weights: Any = model.weights
    slopes = np.concatenate([model.visible_bias, model.hidden_bias]) - fields
    integers, shifts = np.rint(weights / step), np.rint(slopes / step)
    errors = weights - integers * step
    # The worst state has just the errors of one sign on.
    doubt = (_layer_sums(abs(errors)) + np.abs(_layer_sums(errors))) / 2 + np.abs(slopes - shifts * step)
    doubt += 2.0**-21 * (_layer_sums(abs(weights)) + np.abs(slopes) + np.abs(fields)) + _EXP_ERROR
    with np.errstate(over="ignore"):
        slack, floors = _spaced(np.exp(doubt), visible, np.float32), _spaced(-fields / math.log(2), visible, np.float32)

    split, width = _padded(visible), _padded(model.hidden)
    is_dense = isinstance(weights, np.ndarray)
    is_short = model.max_weight / step < 32767
    dense = weights if is_dense else np.zeros((0, 0))
    rows = np.zeros((split, width) if is_dense else (0, 0), dtype=np.int32)
    graph = sparse.csr_array((split + width, split + width))
    if is_dense:
        rows[:visible, : model.hidden] = integers
    else:
        edges = sparse.coo_array(weights)
        half = sparse.coo_array((edges.data, (edges.row, edges.col + split)), shape=graph.shape)
        graph = sparse.csr_array(half + half.T)
    return Tables(
        bounds=(0, split, split + width),
        real=_packed(np.ones(len(slopes), dtype=np.uint8), visible),
        step=step,
        fields=_spaced(fields, visible, np.float64),
        slopes=_spaced(slopes, visible, np.float64),
        floors=floors,
        shifts=_spaced(shifts, visible, np.int32),
        slack=slack,
        dense=read_only(dense),
        transposed=np.array(dense.T, order="C"),
        rows=_tiled(rows, is_short),
        is_short=is_short,
        starts=graph.indptr.astype(np.int64),
        neighbours=graph.indices.astype(np.int32),
        values=graph.data,
        rounded=np.rint(graph.data / step).astype(np.int32),
        annealed=annealed,
    )
