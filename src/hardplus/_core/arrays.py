"""Array types, and the numbering of states."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bits = NDArray[np.uint8]
Mask = NDArray[np.bool_]

_Array = TypeVar("_Array", bound=NDArray[Any])


def read_only(array: _Array) -> _Array:
    array.flags.writeable = False
    return array


def numbered_states(start: int, stop: int, width: int) -> Bits:
    """Return states start to stop - 1, shape (stop - start, width), first variable most significant."""
    return states_at(np.arange(start, stop, dtype=">u8"), width)


def states_at(numbers: NDArray[np.integer[Any]], width: int) -> Bits:
    """Return the states that have these numbers, shape (len(numbers), width), first variable most significant."""
    octets = np.ascontiguousarray(numbers, dtype=">u8").view(np.uint8).reshape(-1, 8)
    return np.unpackbits(octets[:, (64 - width) // 8 :], axis=1)[:, -width % 8 :]
