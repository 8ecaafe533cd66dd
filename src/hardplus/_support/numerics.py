"""Sums that plain floats would get wrong: of large numbers that cancel, and of huge counts, as logs.

A number is split in parts. The coarse part lies on a grid on which every sum is exact in float64. The fine part is
what is left: it rounds, but it is some 2^50 times smaller than the total. Where that is still large, it is split again.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._core.errors import LimitError
from hardplus._core.network import Activation

softplus, softplus_tail = Activation.SOFTPLUS, Activation.SOFTPLUS.tail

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


def rounded_sum(numbers: Iterable[float]) -> float:
    """Return the sum, rounded once, so that it does not depend on the order."""
    try:
        return math.fsum(numbers)
    except OverflowError as error:
        raise LimitError(TOO_LARGE) from error


# e^-700 changes no sum that holds a 1, and lower exponents give subnormal numbers, which are slow.
_LOWEST_EXPONENT = -700.0


def log_sum(values: Floats) -> float:
    """Return ln of the sum of e^values. SciPy's logsumexp costs ten times as much on a short array."""
    peak = float(values.max(initial=-np.inf))
    if not np.isfinite(peak):
        return peak
    return float(peak + np.log(np.exp(np.maximum(values - peak, _LOWEST_EXPONENT)).sum()))


def distinct_rows(rows: Bits) -> tuple[Ints, Ints]:
    """Return where each distinct row first stands, and which of those each row is. NumPy's own way is far slower."""
    texts = np.ascontiguousarray(rows).view(f"V{rows.shape[1]}").ravel()
    _, firsts, groups = np.unique(texts, return_index=True, return_inverse=True)
    return firsts, groups


def log_choose(size: ArrayLike, chosen: ArrayLike) -> Floats:
    # Imported late, since few jobs need it and it slows the start.
    from scipy.special import gammaln

    rest = np.subtract(size, chosen)
    return np.asarray(gammaln(np.add(size, 1.0)) - gammaln(np.add(chosen, 1.0)) - gammaln(rest + 1.0))


def log_binomials(size: int) -> Floats:
    """Return, for 0 to `size` ones, ln of the number of states that have so many."""
    from scipy.special import gammaln

    factorials: Floats = gammaln(np.arange(size + 1) + 1.0)
    return np.asarray(factorials[-1] - factorials - factorials[::-1])
