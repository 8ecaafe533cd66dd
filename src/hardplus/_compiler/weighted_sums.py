"""Finds whole weights such that a table depends only on the weighted sum of its variables.

That covers symmetry among some of the variables, or among their negations, and threshold functions.
"""

from collections.abc import Sequence

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Ridge

_MAX_LEVELS = 512


def as_ridge(values: Floats, order: Sequence[int], tolerance: float) -> Ridge | None:
    """Give each variable in turn (numbered from 0) the smallest weight that fits. None if the sums grow too many."""
    with np.errstate(over="ignore"):
        table = values.reshape((2,) * len(order)).transpose(order).reshape(-1)
        rounded = np.rint(table / tolerance) + 0.0
    # For each sum so far, where the part of the table starts that belongs to it.
    starts, size, literals = {0: 0}, len(table), []
    for variable in order:
        size //= 2
        names: dict[bytes, int] = {}
        off, on = (
            {
                level: names.setdefault(rounded[at + skip : at + skip + size].tobytes(), at + skip)
                for level, at in starts.items()
            }
            for skip in (0, size)
        )
        weights = (sign * step for step in range(max(starts) + 2) for sign in (1, -1))
        weight = next(k for k in weights if all(off.get(level + k, at) == at for level, at in on.items()))
        # A negative weight is a positive one on the negation.
        shift = max(-weight, 0)
        starts = {level + shift: at for level, at in off.items()} | {
            level + weight + shift: at for level, at in on.items()
        }
        literals += [(variable + 1 if weight > 0 else -variable - 1,)] * abs(weight)
        if len(literals) >= _MAX_LEVELS:
            return None
    by_level = np.full(len(literals) + 1, -np.inf)
    by_level[list(starts)] = table[list(starts.values())]
    return Ridge(Cubes.of(literals), by_level)
