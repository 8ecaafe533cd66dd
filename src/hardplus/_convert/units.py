"""What the conversions that go unit by unit share, and the simplest of them, the swap."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hardplus._checker.matching import clearances
from hardplus._convert.rounding import Rounding
from hardplus._core.arrays import Floats, Ints
from hardplus._core.network import Activation
from hardplus._model import RBM, check_size, is_sparse_better
from hardplus._support.numerics import softplus_tail


class Tolerance(NamedTuple):
    """The error that a conversion may cause, and the number format that its result will be rounded to."""

    eps: float
    rounding: Rounding


# Yields models that are meant to be within the tolerance, the most wanted first.
Converter = Callable[[RBM, Tolerance], Iterator[RBM]]


def weight_sums(weights: Any) -> tuple[Floats, Floats]:
    """Return the sum of each column's negative entries, and of its positive ones."""
    sizes = abs(weights)
    return (weights - sizes).sum(axis=0) / 2, (weights + sizes).sum(axis=0) / 2


def check_copies(model: RBM, counts: Floats | Ints, advice: str = "") -> bool:
    """Refuse a result with so many copies of each unit if it is too large. Return whether it is best sparse."""
    hidden = float(counts.sum())
    weights = model.weights
    widths = np.count_nonzero(weights, axis=0) if isinstance(weights, np.ndarray) else np.diff(weights.indptr)
    used = float(widths @ counts)
    is_sparse = is_sparse_better(model.visible, hidden, used)
    check_size(hidden, used if is_sparse else model.visible * hidden, advice)
    return is_sparse


def copies(model: RBM, units: Ints, factors: Floats) -> Any:
    """Return the weights of these units, each times its factor, as a new dense or sparse matrix."""
    if check_copies(model, np.bincount(units, minlength=model.hidden)):
        return sparse.csc_array(sparse.csc_array(model.weights)[:, units] * factors)
    columns = model.weights[:, units]
    columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
    columns *= factors
    return columns


def swap(model: RBM, _: Tolerance) -> Iterator[RBM]:
    """Yield the same numbers under the other activation, and then with the offset moved to halve the error.

    Lemma 2: softplus exceeds hardplus by at most ln(1 + e^-C) where the input stays C away from zero.
    """
    is_soft = model.activation.is_soft
    swapped = replace(model, activation=Activation.HARDPLUS if is_soft else Activation.SOFTPLUS, certificate=None)
    yield swapped
    excess = float(softplus_tail(clearances(model)).sum())
    yield replace(swapped, offset=model.offset + (excess if is_soft else -excess) / 2)


def least_scale(model: RBM, margin: float) -> float:
    """Return the least power of two by which to multiply a hardplus model, for its swap to keep half the margin."""
    distances, scale = clearances(model), 1.0
    while scale < math.inf and softplus_tail(scale * distances).sum() > 0.99 * (scale - 0.5) * margin:
        scale *= 2
    return scale
