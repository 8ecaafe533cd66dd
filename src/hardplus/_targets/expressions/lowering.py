"""Gives each part of an expression the kind of term that says it most directly."""

import math
from collections.abc import Callable, Iterator

from hardplus._core.cubes import Cube
from hardplus._core.errors import InputError
from hardplus._targets.cases import decision_list
from hardplus._targets.draft import MAX_TABLE_VARIABLES, RELATIONS, Draft, as_cube
from hardplus._targets.expressions.algebra import (
    Algebra,
    Conjunction,
    Sum,
    affine_link,
    complement,
    is_plain,
    scaled,
    total,
)
from hardplus._targets.expressions.tree import Node, evaluate, operation, scope_of, tabulate, within_limit
from hardplus._targets.numbers import Exact, Value

_OPPOSITES = {"<=": ">", ">=": "<", "==": "!=", "!=": "==", "<": ">=", ">": "<="}
_SMALL_SCOPE = 10
_MAX_TABLE_WORK = 1 << 26

# From a node's value to its term's.
_Outcome = Callable[[Exact], Value]


class Lowering:
    """Adds trees over bits to a draft."""

    def __init__(self, draft: Draft, conjunction: Conjunction = as_cube) -> None:
        self.draft = draft
        self._expand = Algebra(conjunction).expand
        self._work_left = _MAX_TABLE_WORK

    def add(self, node: Node, scale: Exact) -> None:
        """Add a multiple of the node to the log-weight."""
        for part, factor in summands_of(node, scale):
            self._add_summand(part, factor)

    def _add_summand(self, node: Node, scale: Exact) -> None:
        if is_plain(node) and (expanded := self._expand(node)) is not None:
            self.draft.add(scaled(expanded, scale).items())
        elif not self._add_function(node, lambda value: scale * value):
            if len(scope_of(node)) > _SMALL_SCOPE and (expanded := self._expand(node)) is not None:
                self.draft.add(scaled(expanded, scale).items())
            else:
                self._add_table(node, lambda value: scale * value)

    def require(self, node: Node, *, holds: bool) -> None:
        """Forbid the states where a bit differs from `holds`."""
        for part, wanted in conjuncts(node, holds):
            self._require_conjunct(part, wanted)

    def _require_conjunct(self, node: Node, holds: bool) -> None:
        def outcome(value: Exact) -> Value:
            return 0 if value == holds else None

        if node.kind in RELATIONS:
            difference = node.parts[0]
            if not is_plain(difference) and self._add_function(node, outcome):
                return
            if (expanded := self._expand(difference)) is not None:
                self.draft.require(expanded.items(), node.kind if holds else _OPPOSITES[node.kind])
            elif not self._add_function(node, outcome):
                self._add_table(node, outcome)
        elif node.kind == "parity" or not self._require_any(list(alternatives(node, holds))):
            if self._add_function(node, outcome):
                return
            if len(scope_of(node)) > _SMALL_SCOPE and (expanded := self._expand(node)) is not None:
                self.draft.require(total([expanded, {(): -int(holds)}]).items(), "==")
            else:
                self._add_table(node, outcome)

    def _require_any(self, alternatives: list[tuple[Node, bool]]) -> bool:
        """Ask for one of these, if all are cubes, or all but one comparison."""
        cubes, others = [], []
        for node, holds in alternatives:
            if (cube := self._as_cube(node, holds)) is None:
                others.append((node, holds))
            else:
                cubes.append(cube)
        if others:
            return len(others) == 1 and self._require_unless(*others[0], cubes)
        if all(len(cube) == 1 for cube in cubes):
            self.draft.forbid([[-literal for (literal,) in cubes]])
        else:
            self.draft.add_term(decision_list([(cube, True) for cube in cubes], default=False))
        return True

    def _as_cube(self, node: Node, holds: bool) -> Cube | None:
        if not (is_plain(node) or len(scope_of(node)) == 1) or (expanded := self._expand(node)) is None:
            return None
        indicator = expanded if holds else complement(expanded)
        return next(iter(indicator)) if list(indicator.values()) == [1] else None

    def _require_unless(self, node: Node, holds: bool, cubes: list[Cube]) -> bool:
        """Ask for a wide comparison, to which each cube that holds adds enough to meet it."""
        relation = node.kind if holds else _OPPOSITES.get(node.kind)
        if relation not in RELATIONS or relation == "!=" or len(scope_of(node)) <= _SMALL_SCOPE:
            return False
        if (expanded := self._expand(node.parts[0])) is None:
            return False
        enough = 1 + sum(math.ceil(max(size, -size)) for size in expanded.values())
        for sign in {"=": (1, -1), ">": (1,), "<": (-1,)}[relation[0]]:
            summands = [*scaled(expanded, sign).items(), *((cube, enough) for cube in cubes)]
            self.draft.require(summands, ">=" if relation.endswith("=") else ">")
        return True

    def _add_function(self, node: Node, outcome: _Outcome) -> bool:
        """Add the node as a function of one polynomial, if it is that."""
        if node.kind == "parity":
            if (expanded := self._expand(operation("+", node.parts))) is None:
                return False
            odd = [(cube, 1) for cube, size in expanded.items() if size % 2]
            return self.draft.add_function(odd, lambda level: outcome(level % 2))
        inner: dict[Node, Sum | None] = {part: self._expand(part) for part in polynomials_in(node)}
        form = {cube: size for cube, size in (next(iter(inner.values()), None) or {}).items() if cube}
        links = {part: link for part, each in inner.items() if form and each and (link := affine_link(each, form))}
        if not form or len(links) < len(inner):
            return False

        def at(level: Exact) -> Value:
            self.spend(node.size - sum(part.size for part in links))
            return outcome(evaluate(node, {part: slope * level + shift for part, (slope, shift) in links.items()}))

        try:
            return self.draft.add_function(list(form.items()), at)
        except InputError:
            # No state need reach the level that divides by zero. A table will tell.
            if len(scope_of(node)) > MAX_TABLE_VARIABLES:
                raise
            return False

    def _add_table(self, node: Node, outcome: _Outcome) -> None:
        if len(scope := scope_of(node)) > MAX_TABLE_VARIABLES:
            raise InputError(
                f"a part of the expression needs a table over {len(scope)} variables, beyond the limit of "
                f"{MAX_TABLE_VARIABLES}; write it as a sum of smaller parts, or as constraints joined by 'and'"
            )
        self.spend(node.size << len(scope) >> 2)
        self.draft.add_exact_table(scope, map(outcome, tabulate(node, scope).flat))

    def spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise InputError(f"the expression's tables take more than the limit of {_MAX_TABLE_WORK:,} operations")


def summands_of(node: Node, scale: Exact) -> Iterator[tuple[Node, Exact]]:
    """Yield parts and their factors, which add up to a multiple of the node."""
    varying = [part for part in node.parts if not part.is_constant]
    if node.kind == "+":
        for part in node.parts:
            yield from summands_of(part, scale)
    elif node.kind == "*" and len(varying) == 1:
        for part in node.parts:
            scale = within_limit(scale * part.value) if part.is_constant else scale
        yield from summands_of(varying[0], scale)
    else:
        yield node, scale


def conjuncts(node: Node, holds: bool) -> Iterator[tuple[Node, bool]]:
    """Yield conditions, and whether each is to hold, all of which it takes for the node to be as `holds` says."""
    return ((part, not wanted) for part, wanted in alternatives(node, not holds))


def alternatives(node: Node, holds: bool) -> Iterator[tuple[Node, bool]]:
    """As `conjuncts`, where any one of them is enough."""
    if node.kind == "not":
        yield from alternatives(node.parts[0], not holds)
    elif node.kind == ("or" if holds else "and"):
        for part in node.parts:
            yield from alternatives(part, holds)
    else:
        yield node, holds


def polynomials_in(node: Node) -> Iterator[Node]:
    """Yield the largest polynomials below the node, through which alone it depends on the bits."""
    for part in node.parts:
        if not is_plain(part, with_powers=False):
            yield from polynomials_in(part)
        elif not part.is_constant:
            yield part
