"""Multiplies a tree out into a polynomial in cubes, as long as that stays small."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import chain

import numpy as np

from hardplus._core.cubes import Cube
from hardplus._targets.expressions.tree import Node, descendants, scope_of, tabulate, within_limit
from hardplus._targets.numbers import Exact

Sum = dict[Cube, Exact]
Conjunction = Callable[[Iterable[int]], Cube | None]

_MAX_PRODUCTS = 1_100_000
_MAX_PRODUCTS_IN_ALL = 5_000_000
_MAX_INTERPOLATED = 10
_MAX_EXPONENT = 64
_PLAIN = {"number", "name", "+", "*", "not", "and", "or"}


class _TooLargeError(Exception):
    pass


class Algebra:
    """Expands the parts of one expression, which share a budget. `conjunction` makes a cube of literals, if it can."""

    def __init__(self, conjunction: Conjunction) -> None:
        self._conjunction = conjunction
        self._products_left = _MAX_PRODUCTS_IN_ALL

    def expand(self, node: Node) -> Sum | None:
        try:
            return self._expand(node)
        except _TooLargeError:
            return None

    def _expand(self, node: Node) -> Sum:
        if node.kind == "number":
            return total([{(): node.value}])
        if node.kind == "name":
            return {(int(node.value),): 1}
        if not (node.kind in _PLAIN or node.kind == "if" or _is_power(node)):
            return self._interpolated(node)
        parts = [self._expand(part) for part in node.parts]
        match node.kind:
            case "+":
                return total(parts)
            case "not":
                return complement(parts[0])
            case "or":
                return complement(self._product(map(complement, parts)))
            case "if":
                return total([self._product(parts[:2]), self._product([complement(parts[0]), parts[2]])])
            case "**":
                return self._product(parts[:1] * int(node.parts[1].value))
        return self._product(parts)

    def _product(self, factors: Iterable[Sum]) -> Sum:
        # Single cubes are joined all at once, so that a long product takes linear time.
        literals: list[int] = []
        scale: Exact = 1
        longer = []
        for factor in factors:
            if len(factor) == 1:
                [(cube, size)] = factor.items()
                literals += cube
                scale = within_limit(scale * size)
            else:
                longer.append(factor)
        if len(longer) > 1:
            scope = {abs(literal) for factor in longer for cube in factor for literal in cube}
            if min(sum(math.log2(len(factor) or 1) for factor in longer), len(scope)) > math.log2(_MAX_PRODUCTS):
                raise _TooLargeError
        joined = self._conjunction(literals)
        result: Sum = {} if joined is None else {joined: scale}
        for factor in longer:
            if len(result) > 1:
                self._spend(len(result) * len(factor))
            result = total(
                {both: within_limit(size * other_size)}
                for cube, size in result.items()
                for other, other_size in factor.items()
                if (both := self._conjunction(chain(cube, other))) is not None
            )
        return result

    def _interpolated(self, node: Node) -> Sum:
        if len(scope := scope_of(node)) > _MAX_INTERPOLATED:
            raise _TooLargeError
        self._spend(node.size << len(scope) >> 3)
        values = tabulate(node, scope).copy()
        for axis in range(len(scope)):
            faces = np.moveaxis(values, axis, 0)
            faces[1] -= faces[0]
        return total(
            {tuple(variable for variable, bit in zip(scope, state, strict=True) if bit): size}
            for state, size in np.ndenumerate(values)
        )

    def _spend(self, products: int) -> None:
        if products > min(_MAX_PRODUCTS, self._products_left):
            raise _TooLargeError
        self._products_left -= products


def is_plain(node: Node, *, with_powers: bool = True) -> bool:
    """Whether the node is a polynomial as written."""
    return all(each.kind in _PLAIN or (with_powers and _is_power(each)) for each in descendants(node))


def total(parts: Iterable[Sum]) -> Sum:
    sizes: Sum = {}
    for part in parts:
        for cube, size in part.items():
            sizes[cube] = sizes.get(cube, 0) + size
    sizes = {cube: size for cube, size in sizes.items() if size}
    # As one literal, 1 - x does not double every product that it enters.
    if len(sizes) == 2 and () in sizes and len(cube := max(sizes, key=len)) == 1 and sizes[cube] == -sizes[()]:
        return {(-cube[0],): sizes[()]}
    return sizes


def scaled(part: Sum, factor: Exact) -> Sum:
    return {cube: size * factor for cube, size in part.items()}


def complement(part: Sum) -> Sum:
    return total([{(): 1}, scaled(part, -1)])


def affine_link(part: Sum, form: Sum) -> tuple[Exact, Exact] | None:
    """Return a and b with part = a * form + b, if they show. The form has no constant."""
    cube, size = next(iter(form.items()))
    factor = Fraction(part.get(cube, 0), size)
    varying = {cube: size for cube, size in part.items() if cube}
    return (within_limit(factor), part.get((), 0)) if varying == scaled(form, factor) else None


def _is_power(node: Node) -> bool:
    exponent = node.parts[1] if node.kind == "**" else node
    return node.kind == "**" and exponent.is_constant and exponent.is_whole and 0 <= exponent.value <= _MAX_EXPONENT
