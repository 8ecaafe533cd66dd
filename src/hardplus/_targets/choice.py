"""Chooses each variable's encoding by how it is used. The benchmark `encodings_compared` is behind the rule."""

from collections import Counter
from enum import Enum, auto

from hardplus._targets.codebook import MAX_LISTED_VALUES

# Beyond so many values, a bit for each costs more than it saves, unless they are counted.
_MAX_UNARY_VALUES = 64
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


def best_encoding(size: int, uses: Counter[Use]) -> str:
    if size == 3:
        # It takes two bits, as binary does, and every function of it is linear in them.
        return "domain-wall"
    if size < 3 or size > (MAX_LISTED_VALUES if uses[Use.COUNT] else _MAX_UNARY_VALUES):
        return "binary"
    if not uses[Use.COUNT] and uses[Use.NUMBER] >= _TABLE_WEIGHT * (uses[Use.MATCH] + uses[Use.TABLE]):
        return "binary"
    return "one-hot" if uses[Use.COUNT] + uses[Use.MATCH] > uses[Use.TABLE] + uses[Use.NUMBER] else "domain-wall"
