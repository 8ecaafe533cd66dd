"""A model laid out for block Gibbs: integer weights, and for each unit how far they can be off."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from hardplus._core.arrays import Bits, Floats, Ints, read_only
from hardplus._model import RBM

WORD = 64
# Covers the kernel's polynomial for 2^x, which is within 6e-5, and its few float32 products.
_EXP_ERROR = 1e-4
# Weights get 16 bits if the rounding errors of all of them, added in squares, stay under this many nats.
_SHORT_ERROR = 0.1
# The steps in the largest short weight: int16's range, less room for the GPU's split into two signed bytes.
_SHORT_STEPS = 32000


class Tables(NamedTuple):
    """Units are numbered visible first, with each layer padded to whole words.

    At inverse temperature beta, a unit's input is fields + beta * (pulls + the weights of its active neighbours).
    The weights are in `dense` and one kind of rows, or else in the four arrays of a sparse matrix over all units.
    """

    bounds: tuple[int, int, int]  # where each layer begins, and the second ends
    real: Ints  # (words,): the bits that are units and not padding
    step: float  # what one integer is worth
    fields: Floats
    pulls: Floats
    floors: NDArray[np.float32]  # -fields / ln 2
    shifts: NDArray[np.int32]  # pulls / step
    slack: NDArray[np.float32]  # the factor by which the fast path's odds can be off
    dense: Floats  # (visible, hidden)
    short_rows: NDArray[np.int16]  # each visible unit's row, then each hidden unit's
    long_rows: NDArray[np.int32]
    starts: Ints
    neighbours: NDArray[np.int32]
    values: Floats
    rounded: NDArray[np.int32]
    annealed: bool  # whether the kernel tracks the gain


def padded(count: int) -> int:
    return -(-count // WORD) * WORD


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that begin on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, dtype=np.uint8)
    skip = -memory.ctypes.data % 64
    return memory[skip : skip + size].view(dtype).reshape(shape)


def spaced(values: NDArray[Any], visible: int, dtype: DTypeLike) -> NDArray[Any]:
    """Pad each layer of shape (..., visible + hidden) to whole words."""
    split, hidden = padded(visible), values.shape[-1] - visible
    result = aligned((*values.shape[:-1], split + padded(hidden)), dtype)
    result[..., :visible], result[..., split : split + hidden] = values[..., :visible], values[..., visible:]
    return result


def packed(states: Bits, visible: int) -> Ints:
    return np.packbits(spaced(states, visible, np.uint8), axis=-1, bitorder="little").view(np.int64)


def unpacked(words: Ints, visible: int, hidden: int) -> Bits:
    bits, split = np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little"), padded(visible)
    return np.hstack([bits[:, :visible], bits[:, split : split + hidden]])


def layer_sums(weights: Any) -> Floats:
    """Return the sum of each unit's weights, shape (visible + hidden,)."""
    return np.concatenate([weights.sum(axis=1), weights.sum(axis=0)])


def rounding_step(model: RBM, pulls: Floats, short: bool) -> float:
    """Return the finest step at which every sum fits 32 bits and, if `short`, every weight 16."""
    reach = float((layer_sums(abs(model.weights)) + np.abs(pulls)).max(initial=0.0))
    return max(reach / 2.0**30, short * model.max_weight / _SHORT_STEPS, 2.0**-40)


def suits_short_rows(model: RBM) -> bool:
    is_dense = isinstance(model.weights, np.ndarray)
    return is_dense and model.max_weight / _SHORT_STEPS * math.sqrt(model.visible * model.hidden / 12) <= _SHORT_ERROR


def build_tables(model: RBM, fields: Floats, step: float, *, annealed: bool) -> Tables:
    """Lay out a model whose biases fade to `fields`, shape (visible + hidden,), as beta falls to 0."""
    visible = model.visible
    weights: Any = model.weights
    pulls = np.concatenate([model.visible_bias, model.hidden_bias]) - fields
    integers, shifts = np.rint(weights / step), np.rint(pulls / step)
    errors = weights - integers * step
    # The worst state has just the errors of one sign on.
    doubt = (layer_sums(abs(errors)) + np.abs(layer_sums(errors))) / 2 + np.abs(pulls - shifts * step)
    doubt += 2.0**-21 * (layer_sums(abs(weights)) + np.abs(pulls) + np.abs(fields)) + _EXP_ERROR
    with np.errstate(over="ignore"):
        slack, floors = spaced(np.exp(doubt), visible, np.float32), spaced(-fields / math.log(2), visible, np.float32)

    split, width = padded(visible), padded(model.hidden)
    is_dense = isinstance(weights, np.ndarray)
    is_short = model.max_weight / step < 32767
    rows = aligned((2, split * width * is_dense), np.int16 if is_short else np.int32)
    graph = sparse.csr_array((split + width, split + width))
    if is_dense:
        rows[0].reshape(split, width)[:visible, : model.hidden] = integers
        rows[1].reshape(width, split)[: model.hidden, :visible] = integers.T
    else:
        edges = sparse.coo_array(weights)
        half = sparse.coo_array((edges.data, (edges.row, edges.col + split)), shape=graph.shape)
        graph = sparse.csr_array(half + half.T)
    return Tables(
        bounds=(0, split, split + width),
        real=packed(np.ones(len(pulls), dtype=np.uint8), visible),
        step=step,
        fields=spaced(fields, visible, np.float64),
        pulls=spaced(pulls, visible, np.float64),
        floors=floors,
        shifts=spaced(shifts, visible, np.int32),
        slack=slack,
        dense=read_only(weights if isinstance(weights, np.ndarray) else np.zeros((0, 0))),
        short_rows=rows.ravel() if is_short else np.zeros(0, dtype=np.int16),
        long_rows=np.zeros(0, dtype=np.int32) if is_short else rows.ravel(),
        starts=graph.indptr.astype(np.int64),
        neighbours=graph.indices.astype(np.int32),
        values=graph.data,
        rounded=np.rint(graph.data / step).astype(np.int32),
        annealed=annealed,
    )
