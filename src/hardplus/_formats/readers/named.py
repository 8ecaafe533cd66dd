"""Targets that have a name, such as parity:8."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Mask, read_only
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.errors import InputError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Equation, Ridge
from hardplus._formats.source import blaming
from hardplus._support.wording import counted, quoted
from hardplus._targets.draft import odd_count
from hardplus._targets.target import Target

_MAX_SIZE = 100_000
# The equation's coefficients must add up within 63 bits.
_MAX_FACTOR_BITS = 30
# One equation takes the fewest units, but its penalty grows as 4^bits, so longer adders go in blocks.
_ADDER_BLOCK_BITS = 16

_WHOLE = re.compile(r"[0-9]{1,18}")
_REAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]{1,9})?", re.IGNORECASE)


def _symmetric(arguments: str) -> Target:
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
    visible = len(values) - 1
    term = Ridge(Cubes.singles(range(1, visible + 1)), read_only(np.array(values)))
    return Target(FactorGraph(visible, (term,), rounding), f"log-weight by the number of ones, {visible} variables")


def _by_count(allowed: Mask, meaning: str) -> Target:
    visible = len(allowed) - 1
    term = Ridge(Cubes.singles(range(1, visible + 1)), read_only(np.where(allowed, 0.0, -np.inf)))
    return Target(FactorGraph(visible, (term,)), f"{meaning} among {visible} variables")


def _parity(size: int) -> Target:
    return _by_count(np.arange(size + 1) % 2 == 1, "an odd number of ones")


def _majority(size: int) -> Target:
    return _by_count(2 * np.arange(size + 1) > size, "more ones than zeros")


def _exactly(count: int, size: int) -> Target:
    if count > size:
        raise InputError(f"unsatisfiable: {size} variables cannot hold {count} ones (the form is exactly:K:N)")
    return _by_count(np.arange(size + 1) == count, f"exactly {count} ones")


def _inner_product(size: int) -> Target:
    pairs = Cubes.of((index, size + index) for index in range(1, size + 1))
    return Target(FactorGraph(2 * size, (odd_count(pairs),)), f"an odd inner product of two {size}-bit vectors")


def _adder(bits: int) -> Target:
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

    equations = []
    for low in range(0, bits, _ADDER_BLOCK_BITS):
        block = slice(low, high := min(low + _ADDER_BLOCK_BITS, bits))
        numbers = _binary(a[block], 1) + _binary(b[block], 1) + _binary(total[block], -1)
        equations.append(_equation(numbers + carry(low, 1) + carry(high, -(2 ** (high - low)))))
    equations = equations or [_equation([((carry_in,), 1), ((total[0],), -1)])]
    return Target(
        FactorGraph(3 * bits + 2, tuple(equations)), f"a + b + carry = sum on {counted(bits, 'bit')}, low bit first"
    )


def _multiplier(bits: int) -> Target:
    if bits > _MAX_FACTOR_BITS:
        raise InputError(f"the factors can have {_MAX_FACTOR_BITS} bits at most")
    products = [((1 + i, 1 + bits + j), 2 ** (i + j)) for i in range(bits) for j in range(bits)]
    equation = _equation(products + _binary(range(2 * bits + 1, 4 * bits + 1), -1))
    return Target(FactorGraph(4 * bits, (equation,)), f"a * b = product on {counted(bits, 'bit')}, low bit first")


def _binary(variables: Sequence[int], factor: int) -> list[tuple[Cube, int]]:
    return [((variable,), factor << position) for position, variable in enumerate(variables)]


def _equation(summands: list[tuple[Cube, int]]) -> Equation:
    coefficients = np.array([coefficient for _, coefficient in summands], dtype=np.int64)
    return Equation(Cubes.of(cube for cube, _ in summands), read_only(coefficients))


def _sized(build: Callable[..., Target], count: int) -> Callable[[str], Target]:
    def parse(arguments: str) -> Target:
        texts = [text.strip() for text in arguments.split(":")]
        if len(texts) != count or not all(map(_WHOLE.fullmatch, texts)):
            raise InputError(f"expected {'one whole number' if count == 1 else 'K:N'}, not {quoted(arguments)}")
        if max(sizes := list(map(int, texts))) > _MAX_SIZE:
            raise InputError(f"sizes go up to {_MAX_SIZE:,}")
        return build(*sizes)

    return parse


class _Name(NamedTuple):
    usage: str
    build: Callable[[str], Target]


_NAMES = {
    "symmetric": _Name("symmetric:t0,t1,...,tn", _symmetric),
    "parity": _Name("parity:N", _sized(_parity, 1)),
    "majority": _Name("majority:N", _sized(_majority, 1)),
    "exactly": _Name("exactly:K:N", _sized(_exactly, 2)),
    "ip": _Name("ip:N", _sized(_inner_product, 1)),
    "adder": _Name("adder:K", _sized(_adder, 1)),
    "multiplier": _Name("multiplier:K", _sized(_multiplier, 1)),
}
USAGES = ", ".join(name.usage for name in _NAMES.values())


def named_target(text: str) -> Target | None:
    """Return the target that `text` names, or None if it does not begin with a known name and a colon."""
    name, colon, arguments = text.partition(":")
    if not colon or name.lower() not in _NAMES:
        return None
    with blaming(text if len(text) <= 40 else f"{name}:..."):
        return _NAMES[name.lower()].build(arguments)
