"""What the bits of an integer or a category mean. Each value has one code, and `forbidding` rules out every other.

| Encoding    | Bits for N values | The code of the value at index k, from 0 |
|-------------|-------------------|------------------------------------------|
| binary      | ceil(log2 N)      | k in base 2, low bit first               |
| one-hot     | N                 | only bit k is 1                          |
| domain-wall | N - 1             | just the first k bits are 1              |
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Clauses, Equation

ENCODINGS = ("binary", "one-hot", "domain-wall")

Values = range | tuple[int | float | str, ...]


def size_of(values: Values) -> int:
    """As `len`, which fails on a range of more than 2^63 numbers."""
    return values.index(values[-1]) + 1 if isinstance(values, range) and values else len(values)


def width_of(size: int, encoding: str) -> int:
    return {"binary": (size - 1).bit_length(), "one-hot": size, "domain-wall": size - 1}[encoding]


@dataclass(frozen=True)
class Variable:
    """A variable of a target's source: a bit, a bounded integer, or one of a list of values.

    >>> import hardplus
    >>> hardplus.Target.from_expression("a or b").variables[1]
    Variable(name='b', label='b', values=range(0, 2), encoding='binary', units=(1,))

    Attributes:
        name: what text and JSON call it.
        label: what the source calls it, which may be an integer or a tuple.
        values: a range, or a tuple of numbers or of strings.
        encoding: "binary", "one-hot" or "domain-wall".
        units: the positions, from 0, of the visible units that hold its code.
    """

    name: str
    label: Hashable
    values: Values
    encoding: str
    units: tuple[int, ...]

    @property
    def size(self) -> int:
        """The number of values."""
        return size_of(self.values)

    def _codes(self, indices: Sequence[int] | NDArray[Any]) -> Bits:
        """Return the code of the value at each index, shape (len(indices), len(units))."""
        index, place = np.array(indices, dtype=self._whole)[:, None], np.arange(len(self.units)).astype(self._whole)
        if self.encoding == "binary":
            return np.asarray(index >> place & 1, dtype=np.uint8)
        return np.asarray(index == place if self.encoding == "one-hot" else index > place, dtype=np.uint8)

    def _indices(self, states: Bits) -> NDArray[Any]:
        """Return for each state the index of the value whose code it holds, or -1 if it holds none."""
        bits, place = states[:, list(self.units)], np.arange(len(self.units)).astype(self._whole)
        steps = 1 << place if self.encoding == "binary" else place if self.encoding == "one-hot" else 0 * place + 1
        guess = bits.astype(self._whole) @ steps
        return np.where((guess < self.size) & np.all(self._codes(guess) == bits, axis=1), guess, -1)

    def _forbidding(self) -> Clauses | Equation:
        """Return the term that allows just the codes of the values."""
        bits = [unit + 1 for unit in self.units]
        if self.encoding == "one-hot":
            return Equation(Cubes.of([*((bit,) for bit in bits), ()]), np.array([1] * len(bits) + [-1], dtype=np.int64))
        if self.encoding == "domain-wall":
            return Clauses(Cubes.of((-low, high) for low, high in pairwise(bits)))
        # A greater number has a 1 where the last index has a 0, and has all of the last index's ones above that.
        last = self.size - 1
        ones = [place for place in range(len(bits)) if last >> place & 1]
        zeros = [place for place in range(len(bits)) if not last >> place & 1]
        return Clauses(Cubes.of([bits[zero], *(bits[one] for one in ones if one > zero)] for zero in zeros))

    @property
    def _whole(self) -> np.dtype[Any]:
        """The type that holds an index."""
        return np.dtype(object if self.size >> 62 else np.int64)
