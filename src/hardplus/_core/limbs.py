"""Numbers in parts, so that large weights can cancel without losing the small ones.

The coarse part lies on a grid on which every sum is exact in float64. The fine part is what is left:
it rounds, but it is some 2^50 times smaller than the total. Where that is still large, it can be split again.
"""

import math
from collections.abc import Iterable

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import LimitError

TOO_LARGE = "the model's parameters add up to more than float64 can hold"


def exact_grid(*arrays: Floats, headroom: float = 0.0) -> float:
    """Return a power of two on whose multiples any sum of these numbers, plus `headroom`, is exact."""
    with np.errstate(over="ignore"):
        total = headroom + sum(float(np.abs(array).sum()) for array in arrays)
    if not total < 2.0**1022:
        raise LimitError(TOO_LARGE)
    return math.ldexp(1.0, max(math.frexp(total)[1] - 52, -1074))


def split(values: Floats, grid: float) -> Floats:
    """Return the coarse and fine parts, shape (2, *values.shape). They add up to `values` exactly."""
    coarse = np.rint(values / grid) * grid
    return np.stack([coarse, values - coarse])


def split_fully(*arrays: Floats, rest: float) -> list[Floats]:
    """Split all arrays alike, each into shape (parts, *shape), until the last parts' sizes add up to `rest` at most.

    Sums within each of the other parts are exact. Adding such sums in order, coarsest first, is right to a few ulps.
    """
    grid = exact_grid(*arrays)
    parts = [split(array, grid) for array in arrays]
    while sum(np.abs(each[-1]).sum() for each in parts) > rest:
        grid = exact_grid(*(each[-1] for each in parts))
        parts = [np.concatenate([each[:-1], split(each[-1], grid)]) for each in parts]
    return parts


def softplus_tail(inputs: Floats) -> Floats:
    """Return softplus minus hardplus, which lies in [0, ln 2]."""
    with np.errstate(under="ignore"):
        return np.log1p(np.exp(-np.abs(inputs)))


def softplus(inputs: Floats) -> Floats:
    """Return ln(1 + e^y) in one part."""
    return np.maximum(inputs, 0) + softplus_tail(inputs)


def rounded_sum(numbers: Iterable[float]) -> float:
    """Return the sum, rounded once, so that it does not depend on the order."""
    try:
        return math.fsum(numbers)
    except OverflowError as error:
        raise LimitError(TOO_LARGE) from error
