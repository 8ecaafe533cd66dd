"""Sums and copies of a model's columns of weights, dense or sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Floats, Ints
from hardplus._model import RBM, check_size, is_sparse_better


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
