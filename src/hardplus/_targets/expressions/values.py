"""Lowers expressions whose variables need not be bits: each part becomes a table over values, or a tree over bits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardplus._core.cubes import Cube
from hardplus._core.errors import InputError
from hardplus._targets.choice import Use
from hardplus._targets.codebook import MAX_LISTED_VALUES
from hardplus._targets.draft import MAX_TABLE_VARIABLES, RELATIONS
from hardplus._targets.encoder import Encoder
from hardplus._targets.expressions.algebra import is_plain
from hardplus._targets.expressions.lowering import Lowering, alternatives, conjuncts, polynomials_in, summands_of
from hardplus._targets.expressions.tree import Node, name, number, operation, scope_of, tabulate
from hardplus._targets.indicators import cubes_between, cubes_of
from hardplus._targets.numbers import Exact

_MAX_ENTRIES = 1 << MAX_TABLE_VARIABLES
_MAX_ENTRIES_OF_SUM = 4096


class ValueLowering:
    """`domains` has what each variable that is no bit evaluates to: its numbers, or numbers that stand for words."""

    def __init__(self, encoder: Encoder, domains: Mapping[int, Sequence[Exact]]) -> None:
        self._encoder, self._domains = encoder, domains
        self._bits = Lowering(encoder.draft, encoder.conjunction)

    def add(self, node: Node, scale: Exact) -> None:
        for part, factor in summands_of(node, scale):
            if part.kind == "name":
                self._encoder.add([(scope_of(part), factor)])
            elif self._is_tabulated(part) or (self._is_unary(part) and not is_plain(part)):
                self._encoder.add_entries(scope_of(part), factor * self._table(part))
            else:
                self._bits.add(self._in_bits(part, Use.MATCH), factor)

    def require(self, node: Node, *, holds: bool) -> None:
        for part, wanted in conjuncts(node, holds):
            if not self._has_values(part):
                self._bits.require(self._in_bits(part, Use.COUNT), holds=wanted)
            elif self._require_any(list(alternatives(part, wanted))):
                continue
            elif part.kind not in _kept_relations(wanted) and (cubes := self._spans(part, not wanted)) is not None:
                self._encoder.draft.forbid(cubes)
            elif self._is_small(part) and not self._stays_a_sum(part, wanted):
                self._encoder.add_entries(scope_of(part), np.where(self._table(part) == wanted, 0, np.array(None)))
            else:
                self._bits.require(self._in_bits(part, Use.COUNT, is_condition=True), holds=wanted)

    def _require_any(self, conditions: list[tuple[Node, bool]]) -> bool:
        """Ask for one of these, if each is about a single variable."""
        if not all(len(scope_of(node)) == 1 and self._is_small(node) for node, _ in conditions):
            return False
        failing: dict[int, NDArray[Any]] = {}
        for node, holds in conditions:
            [variable] = scope_of(node)
            failing[variable] = (self._table(node) != holds) & failing.get(variable, True)
        self._encoder.forbid_box({variable: np.flatnonzero(fails) for variable, fails in failing.items()})
        return True

    def _in_bits(self, node: Node, use: Use, *, is_condition: bool = False) -> Node:
        """Return a tree over bits that has the same value on valid codes. `use` is that of any table in it."""
        if node.is_constant:
            return node
        scope = scope_of(node)
        if node.kind == "name" and node.is_word:
            raise InputError(f"comparing these categories takes a table of more than {_MAX_ENTRIES:,} entries")
        if node.kind == "name":
            self._encoder.note(scope, Use.NUMBER)
            summands = self._encoder.in_bits([(scope, 1)])
            return _as_node(summands) if self._has_values(node) else name(summands[0][0][0])
        if (spans := self._spans(node, True)) is not None:
            total = replace(_as_node([(cube, 1) for cube in spans]), is_truth=True, is_bit=True)
            return operation("or", [*map(_as_conjunction, spans)] or [number(0)]) if is_condition else total
        if is_condition and self._is_unary(node):
            self._encoder.note(scope, Use.MATCH)
            cubes = cubes_of(self._encoder.variable(scope[0]), np.flatnonzero(self._table(node)))
            return operation("or", [*map(_as_conjunction, cubes)] or [number(0)])
        if self._is_tabulated(node) and not (is_condition and node.kind in RELATIONS and _is_linear(node.parts[0])):
            self._encoder.note(scope, use if len(scope) == 1 else Use.TABLE)
            tree = _as_node(self._encoder.table_in_bits(scope, self._table(node)))
            return replace(tree, is_truth=node.is_truth, is_bit=node.is_bit)
        is_logical = is_condition and node.kind in ("and", "or", "not")
        return replace(node, parts=tuple(self._in_bits(part, use, is_condition=is_logical) for part in node.parts))

    def _has_values(self, node: Node) -> bool:
        return any(variable in self._domains for variable in scope_of(node))

    def _is_small(self, node: Node) -> bool:
        """Whether a table over the node's variables will do, and is no worse than one over the levels of a sum."""
        sizes = [self._encoder.variable(variable).size for variable in scope_of(node)]
        is_long = len(sizes) > 1 and math.prod(sizes) > _MAX_ENTRIES_OF_SUM
        if is_long and _is_function_of_sum(node) and not self._encoder.is_short(scope_of(node)):
            return False
        return max(sizes, default=0) <= MAX_LISTED_VALUES and math.prod(sizes) <= _MAX_ENTRIES

    def _spans(self, node: Node, holds: bool) -> list[Cube] | None:
        """Return disjoint cubes where a simple condition on a huge range is as `holds` says, or None for any other."""
        if len(scope := scope_of(node)) != 1 or self._is_small(node):
            return None
        variable, values = self._encoder.variable(scope[0]), self._domains[scope[0]]
        if (roots := _roots(node, {scope[0]: values[:2]})) is None:
            return None
        cuts = sorted({0, *(cut for root in roots for cut in (root, root + 1) if 0 < cut < variable.size)})
        truths = tabulate(node, scope, {scope[0]: [values[cut] for cut in cuts]})
        runs = [run for run, truth in zip(pairwise([*cuts, variable.size]), truths, strict=True) if truth == holds]
        return [cube for low, high in runs for cube in cubes_between(variable, low, high)]

    def _is_tabulated(self, node: Node) -> bool:
        """Whether the node's own operation is no arithmetic that carries over to bits, and a table will do."""
        is_arithmetic = node.kind in ("name", "+", "*", "not", "and", "or", "if") or is_plain(node)
        return not is_arithmetic and self._has_values(node) and self._is_small(node)

    def _is_unary(self, node: Node) -> bool:
        return len(scope_of(node)) == 1 and self._has_values(node) and self._is_small(node)

    def _stays_a_sum(self, node: Node, holds: bool) -> bool:
        """Whether a comparison is better kept as one than as the combinations that it forbids."""
        if node.kind not in RELATIONS or not _is_linear(node.parts[0]):
            return False
        return node.kind == ("==" if holds else "!=") or not self._encoder.is_short(scope_of(node))

    def _table(self, node: Node) -> NDArray[Any]:
        scope = scope_of(node)
        self._bits.spend(node.size * math.prod(self._encoder.variable(variable).size for variable in scope) >> 2)
        return tabulate(node, scope, self._domains)


def _is_linear(node: Node) -> bool:
    """Whether the node is a sum of multiples of numbers and of functions of one variable."""
    return all(len(scope_of(part)) <= 1 and not part.is_word for part, _ in summands_of(node, 1))


def _kept_relations(holds: bool) -> set[str]:
    """Return the relations that are an equation or an inequality, when they have to hold or else to fail."""
    return RELATIONS.keys() - {"!=" if holds else "=="}


def _roots(node: Node, first_two: Mapping[int, Sequence[Exact]]) -> list[int] | None:
    """Return the indices at or after which a condition on a range can change, if it only compares multiples of it."""
    if node.kind in ("and", "or", "not"):
        found = [_roots(part, first_two) for part in node.parts if not part.is_constant]
        return None if None in found else [root for roots in found for root in roots or ()]
    compared = node.members if node.kind == "in" else {0} if node.kind in RELATIONS else None
    if not isinstance(compared, set) or any(part.parts for part, _ in summands_of(node.parts[0], 1)):
        return None
    first, second = tabulate(node.parts[0], list(first_two), first_two)
    return [(each - first) // (second - first) for each in compared if first != second]


def _is_function_of_sum(node: Node) -> bool:
    inner = list(polynomials_in(node))
    return len(inner) == 1 and _is_linear(inner[0])


def _as_conjunction(cube: Cube) -> Node:
    literals = [name(literal) if literal > 0 else operation("not", [name(-literal)]) for literal in cube]
    return operation("and", literals or [number(1)])


def _as_node(summands: Sequence[tuple[Cube, Exact]]) -> Node:
    parts = [operation("*", [number(size), _as_conjunction(cube)]) for cube, size in summands]
    return operation("+", parts or [number(0)])
