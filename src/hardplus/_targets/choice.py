"""Chooses each variable's encoding by how it is used. The benchmark `encodings_compared` is behind the rule."""

from collections import Counter
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardplus._targets.codebook import MAX_LISTED_VALUES

# Beyond so many values, a bit for each costs more than it saves, unless they are counted or listed.
_MAX_UNARY_VALUES = 64
# A function of so few values, or one that changes at less than this share of them, is cheap in binary.
_FEW_VALUES, _CHANGING_SHARE = 16, 1 / 5
# A table loses about this many times as much by being binary as a sum loses by not being so.
_TABLE_WEIGHT = 3


class Use(Enum):
    # Its value stands in a long sum, an equation or a product.
    NUMBER = auto()
    # Whether it has certain values stands in a sum that is compared. Only in binary is that not linear.
    COUNT = auto()
    # Single values of it rule out single values of others, as in a colouring.
    MATCH = auto()
    # Any other table or condition on it and others, such as an order.
    TABLE = auto()
    # A cost or a condition of its own, or a match, differs between a value and the next. Binary pays for each time.
    CHANGE = auto()


def may_be_listed(size: int) -> bool:
    return _FEW_VALUES < size <= MAX_LISTED_VALUES


def changes_in(table: NDArray[Any]) -> int:
    """Count the changes along the first axis. What repeats after 8 values, as evenness does, is cheap in binary too."""
    rows = table.reshape(len(table), -1)
    return min(int(np.any(rows[step:] != rows[:-step], axis=1).sum()) for step in (1, 8))


def best_encoding(size: int, uses: Counter[Use]) -> str:
    if size == 3:
        # It takes two bits, as binary does, and every function of it is linear in them.
        return "domain-wall"
    is_listed = uses[Use.CHANGE] >= size * _CHANGING_SHARE and not uses[Use.NUMBER] and not uses[Use.TABLE]
    if is_listed and may_be_listed(size):
        # Its own costs and conditions are then linear, so it takes just the log2(size) units of a code.
        return "one-hot"
    if size < 3 or size > (MAX_LISTED_VALUES if uses[Use.COUNT] else _MAX_UNARY_VALUES):
        return "binary"
    if not uses[Use.COUNT] and uses[Use.NUMBER] >= _TABLE_WEIGHT * (uses[Use.MATCH] + uses[Use.TABLE]):
        return "binary"
    return "one-hot" if uses[Use.COUNT] + uses[Use.MATCH] > uses[Use.TABLE] + uses[Use.NUMBER] else "domain-wall"
