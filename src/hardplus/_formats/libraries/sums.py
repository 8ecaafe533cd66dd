"""Sums that are rounded once, each with a bound on that rounding."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Floats, Ints
from hardplus._core.errors import LimitError
from hardplus._model import DType
from hardplus._support.numerics import rounded_sum

# ln 2 as two floats, whose sum is off by less than LN2_ERROR.
LN2_PARTS, LN2_ERROR = (0.6931471805599453, 2.3190468138462996e-17), 1e-33


def total(bounds: Iterable[float]) -> float:
    """Add bounds, rounding up."""
    parts = list(bounds)
    rounded = rounded_sum(parts)
    return math.nextafter(rounded, math.inf) if rounded_sum([*parts, -rounded]) > 0 else rounded


def sums(groups: Ints, terms: Floats, count: int, dtype: DType = "float64") -> tuple[Floats, float]:
    """Add up the terms of each group, numbered from 0. Also return a bound on all the errors together."""
    order = np.argsort(groups, kind="stable")
    groups, terms = groups[order], _finite(terms[order], "float64")
    starts = np.searchsorted(groups, np.arange(count + 1))
    sizes, values, errors = np.diff(starts), np.zeros(count), []
    values[sizes == 1] = terms[starts[:-1][sizes == 1]]
    for group in np.flatnonzero(sizes > 1).tolist():
        parts = terms[starts[group] : starts[group + 1]].tolist()
        values[group] = rounded = rounded_sum(parts)
        # fsum rounds correctly, so only an exact sum leaves nothing.
        if rest := rounded_sum([*parts, -rounded]):
            errors.append(math.nextafter(abs(rest), math.inf))
    with np.errstate(over="ignore", under="ignore"):
        narrow = _finite(values.astype(dtype), dtype).astype(np.float64)
    # A float less its own rounding is exact.
    return narrow, total([*errors, *np.abs(narrow - values)[narrow != values].tolist()])


def scaled(values: Floats, power: int | NDArray[np.int32]) -> tuple[Floats, float]:
    """Multiply by 2^power, which only underflow makes inexact. Also return a bound on all the errors together."""
    with np.errstate(over="ignore", under="ignore"):
        result = _finite(np.ldexp(values, power), "float64")
        return result, int(np.count_nonzero(np.ldexp(result, -power) != values)) * math.ulp(0.0)


def _finite(values: Any, dtype: DType) -> Any:
    if not np.isfinite(values).all():
        raise LimitError(f"the model's parameters, in the other convention, are more than {dtype} can hold")
    return values
