"""The tree of an expression, and its exact value."""

import operator
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardplus._core.errors import InputError
from hardplus._targets.draft import RELATIONS
from hardplus._targets.numbers import Exact

MAX_DEPTH = 100
_MAX_SIZE = 10_000_000
_MAX_NUMBER_BITS = 1 << 14
_LOGICAL = {"not", "and", "or", "in", "same", *RELATIONS}
NO_NUMBER = "a category or a string is no number, and can only be compared by ==, != or in"


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """An operation on `parts`. A relation compares its one part with zero, and "parity" is a sum modulo 2."""

    kind: str
    parts: tuple["Node", ...] = ()
    # A "number", or the index from 1 of a "name".
    value: Exact = 0
    is_truth: bool = False
    # What the form alone shows: that the value is always 0 or 1, or always whole.
    is_bit: bool = False
    is_whole: bool = False
    is_constant: bool = False
    depth: int = 0
    size: int = 1
    # A category or a string evaluates to a number that only stands for its word.
    is_word: bool = False
    # The values that an "in" asks its part to be among.
    members: Container[Exact] = ()


def number(value: Exact, *, is_truth: bool = False) -> Node:
    return Node("number", (), value, is_truth, value in (0, 1), value.denominator == 1, is_constant=True)


def name(index: int) -> Node:
    return Node("name", (), index, is_bit=True, is_whole=True)


def operation(
    kind: str, parts: Sequence[Node], *, is_truth: bool = False, is_bit: bool = False, members: Container[Exact] = ()
) -> Node:
    """Return the node, or its value if it holds no name."""
    if kind not in ("in", "same") and any(part.is_word for part in parts):
        raise InputError(NO_NUMBER)
    operands = parts[1:] if kind == "if" else parts
    is_truth |= kind in _LOGICAL or (kind == "if" and all(part.is_truth for part in operands))
    is_bit |= is_truth or kind == "parity"
    is_bit |= kind in ("*", "if", "min", "max") and all(part.is_bit for part in operands)
    is_whole = is_bit or kind == "//" or (kind not in ("/", "**") and all(part.is_whole for part in operands))
    depth, size = 1 + max(part.depth for part in parts), 1 + sum(part.size for part in parts)
    if depth > MAX_DEPTH or size > _MAX_SIZE:
        raise InputError(f"the expression is beyond the limit of {MAX_DEPTH} levels, or of {_MAX_SIZE:,} operations")
    node = Node(kind, tuple(parts), 0, is_truth, is_bit, is_whole, False, depth, size, False, members)
    return number(evaluate(node, {}), is_truth=is_truth) if all(part.is_constant for part in parts) else node


def descendants(node: Node) -> Iterator[Node]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += node.parts


def scope_of(node: Node) -> list[int]:
    return sorted({int(each.value) for each in descendants(node) if each.kind == "name"})


def evaluate(node: Node, known: Mapping[Node, Any]) -> Any:
    """Return the exact value, given that of enough nodes. Arrays of objects are evaluated entry by entry."""
    if node in known:
        return known[node]
    if node.kind == "number":
        return node.value
    values = (evaluate(part, known) for part in node.parts)
    if node.kind in _UNARY:
        return _UNARY[node.kind](next(values))
    if node.kind == "in":
        return np.frompyfunc(lambda value: int(_is_among(value, node.members)), 1, 1)(next(values))
    if node.kind == "if":
        return _CHOICE(*values)
    return reduce(_BINARY[node.kind], values, 0) if node.kind == "parity" else reduce(_BINARY[node.kind], values)


def tabulate(node: Node, scope: Sequence[int], domains: Mapping[int, Sequence[Exact]] | None = None) -> NDArray[Any]:
    """Return the exact values, with an axis for each variable of the scope. One without a domain is a bit."""
    values = [np.array((domains or {}).get(index, (0, 1)), dtype=object) for index in scope]
    axes: dict[Exact, Any] = dict(zip(scope, np.ix_(*values), strict=True))
    known = {each: axes[each.value] for each in descendants(node) if each.kind == "name"}
    return np.broadcast_to(np.asarray(evaluate(node, known), dtype=object), tuple(map(len, values)))


def _is_among(value: Exact, members: Container[Exact]) -> bool:
    """A range would compare a fraction with each of its numbers in turn."""
    return value.numerator in members if value.denominator == 1 else not isinstance(members, range) and value in members


def within_limit(value: Exact) -> Exact:
    if _bits(value) > _MAX_NUMBER_BITS:
        raise _too_long()
    return value.numerator if value.denominator == 1 else value


def _bits(value: Exact) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())


def _too_long() -> InputError:
    return InputError(f"a number in the expression grows beyond the limit of {_MAX_NUMBER_BITS:,} bits")


def _dividing(divide: Callable[[Exact, Exact], Exact]) -> Callable[[Exact, Exact], Exact]:
    def checked(above: Exact, below: Exact) -> Exact:
        if below == 0:
            raise InputError("the expression divides by zero at some state")
        return within_limit(divide(above, below))

    return checked


def _power(base: Exact, exponent: Exact) -> Exact:
    if exponent.denominator != 1:
        raise InputError(f"an exponent must be a whole number, not {exponent}")
    if (_bits(base) - 1) * abs(exponent.numerator) > _MAX_NUMBER_BITS:
        raise _too_long()
    power = within_limit(base ** abs(exponent.numerator))
    return power if exponent >= 0 else _dividing(Fraction)(1, power)


def _comparing(relation: Callable[[Exact, Exact], bool]) -> Callable[[Exact], int]:
    return lambda value: int(relation(value, 0))


_UNARY: dict[str, Callable[[Any], Any]] = {
    "not": lambda value: 1 - value,
    "abs": abs,
    **{kind: np.frompyfunc(_comparing(relation), 1, 1) for kind, relation in RELATIONS.items()},
}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "and": operator.mul,
    "or": lambda left, right: left + right - left * right,
    "same": np.frompyfunc(lambda left, right: int(left == right), 2, 1),
    "parity": lambda left, right: (left + right) % 2,
    "*": np.frompyfunc(lambda left, right: within_limit(left * right), 2, 1),
    "/": np.frompyfunc(_dividing(Fraction), 2, 1),
    "//": np.frompyfunc(_dividing(operator.floordiv), 2, 1),
    "%": np.frompyfunc(_dividing(operator.mod), 2, 1),
    "**": np.frompyfunc(_power, 2, 1),
    "min": np.frompyfunc(min, 2, 1),
    "max": np.frompyfunc(max, 2, 1),
}
_CHOICE = np.frompyfunc(lambda condition, chosen, other: chosen if condition else other, 3, 1)
