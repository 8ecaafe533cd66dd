"""Targets that have a name, such as parity:8. Each public function here is a row of `table.NAMES`."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from hardplus._core.arrays import read_only
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.errors import InputError
from hardplus._core.terms import Ridge
from hardplus._core.variables import Variable
from hardplus._support.wording import counted, quoted
from hardplus._targets.draft import Draft, odd_count
from hardplus._targets.target import Target

_MAX_SIZE = 100_000
# The equation's coefficients must add up within 63 bits.
_MAX_FACTOR_BITS = 30
# One equation takes the fewest units, but its penalty grows as 4^bits, so longer adders go in blocks.
_ADDER_BLOCK_BITS = 16
# Python will not print an integer of more than 4,300 digits.
_MAX_NUMBER_BITS = 14_000

_REAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,9})?", re.IGNORECASE)


def symmetric(arguments: str) -> Target:
    values, rounding = [], 0.0
    for text in map(str.strip, arguments.split(",")):
        if text.lower() in ("-inf", "-infinity"):
            values.append(-math.inf)
            continue
        if not _REAL.fullmatch(text) or math.isinf(value := float(text)):
            raise InputError(f"each value must be a finite number or -inf, not {quoted(text)}")
        values.append(value)
        if Decimal(text) != Decimal(value):
            rounding = max(rounding, math.ulp(value))
    return _by_count(values, "log-weight by the number of ones,", rounding)


def parity(arguments: str) -> Target:
    [size] = _sizes(arguments)
    return _by_count(np.where(np.arange(size + 1) % 2, 0.0, -np.inf), "an odd number of ones among")


def majority(arguments: str) -> Target:
    [size] = _sizes(arguments)
    return _by_count(np.where(2 * np.arange(size + 1) > size, 0.0, -np.inf), "more ones than zeros among")


def exactly(arguments: str) -> Target:
    count, size = _sizes(arguments, 2)
    if count > size:
        raise InputError(f"unsatisfiable: {size} variables cannot hold {count} ones (the form is exactly:K:N)")
    return _by_count(np.where(np.arange(size + 1) == count, 0.0, -np.inf), f"exactly {count} ones among")


def ip(arguments: str) -> Target:
    [size] = _sizes(arguments)
    draft = Draft(2 * size)
    draft.add_term(odd_count(Cubes.of((index, size + index) for index in range(1, size + 1))))
    return Target._of(draft, f"an odd inner product of two {size}-bit vectors")


def adder(arguments: str) -> Target:
    [bits] = _sizes(arguments)
    a, b = range(1, bits + 1), range(bits + 1, 2 * bits + 1)
    carry_in, total = 2 * bits + 1, range(2 * bits + 2, 3 * bits + 3)

    def carry(position: int, factor: int) -> list[tuple[Cube, int]]:
        if position == bits:
            return [((total[bits],), factor)]
        if position == 0:
            return [((carry_in,), factor)]
        # In a true sum, the carry into a position is the XOR of its three bits.
        column = a[position], b[position], total[position]
        return [(cube, factor * (-2) ** (size - 1)) for size in (1, 2, 3) for cube in combinations(column, size)]

    draft = Draft(3 * bits + 2)
    if bits <= _MAX_NUMBER_BITS:
        _name_integers(draft, a=bits, b=bits, carry=1, sum=bits + 1)
    draft.name_next(label="a + b + carry = sum")
    for low in range(0, bits, _ADDER_BLOCK_BITS):
        block = slice(low, high := min(low + _ADDER_BLOCK_BITS, bits))
        numbers = _binary(a[block], 1) + _binary(b[block], 1) + _binary(total[block], -1)
        draft.require(numbers + carry(low, 1) + carry(high, -(2 ** (high - low))), "==")
    if not bits:
        draft.require([((carry_in,), 1), ((total[0],), -1)], "==")
    return Target._of(draft, f"a + b + carry = sum on {counted(bits, 'bit')}, low bit first")


def multiplier(arguments: str) -> Target:
    [bits] = _sizes(arguments)
    if bits > _MAX_FACTOR_BITS:
        raise InputError(f"the factors can have {_MAX_FACTOR_BITS} bits at most")
    draft = Draft(4 * bits)
    _name_integers(draft, a=bits, b=bits, product=2 * bits)
    draft.name_next(label="a * b = product")
    products = [((1 + i, 1 + bits + j), 2 ** (i + j)) for i in range(bits) for j in range(bits)]
    draft.require(products + _binary(range(2 * bits + 1, 4 * bits + 1), -1), "==")
    return Target._of(draft, f"a * b = product on {counted(bits, 'bit')}, low bit first")


def _name_integers(draft: Draft, **widths: int) -> None:
    """Read the bits in order as integers of these widths, low bit first."""
    first = 0
    for place, (name, width) in enumerate(pair for pair in widths.items() if pair[1]):
        draft.coded[place] = Variable(name, name, range(1 << width), "binary", tuple(range(first, first + width)))
        first += width


def _sizes(arguments: str, count: int = 1) -> list[int]:
    texts = [text.strip() for text in arguments.split(":")]
    if len(texts) != count or not all(re.fullmatch("[0-9]{1,18}", text) for text in texts):
        raise InputError(f"expected {'one whole number' if count == 1 else 'K:N'}, not {quoted(arguments)}")
    if max(sizes := list(map(int, texts))) > _MAX_SIZE:
        raise InputError(f"sizes go up to {_MAX_SIZE:,}")
    return sizes


def _by_count(log_weights: ArrayLike, meaning: str, rounding: float = 0.0) -> Target:
    values = read_only(np.array(log_weights))
    draft = Draft(visible := len(values) - 1)
    draft.add_term(Ridge(Cubes.singles(range(1, visible + 1)), values), rounding)
    return Target._of(draft, f"{meaning} {visible} variables")


def _binary(variables: Sequence[int], factor: int) -> list[tuple[Cube, int]]:
    return [((variable,), factor << position) for position, variable in enumerate(variables)]
