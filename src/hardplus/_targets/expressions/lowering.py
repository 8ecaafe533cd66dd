"""Gives each part of an expression the kind of term that says it most directly."""

import math
from collections.abc import Callable, Iterator

from hardplus._core.cubes import Cube
from hardplus._core.errors import InputError
from hardplus._support.wording import counted
from hardplus._targets.cases import decision_list
from hardplus._targets.draft import MAX_TABLE_VARIABLES, RELATIONS, Draft
from hardplus._targets.expressions.algebra import Algebra, Sum, affine_link, complement, is_plain, scaled, total
from hardplus._targets.expressions.parser import Parser
from hardplus._targets.expressions.tree import Node, evaluate, operation, scope_of, tabulate, within_limit
from hardplus._targets.numbers import Exact, Value

_OPPOSITES = {"<=": ">", ">=": "<", "==": "!=", "!=": "==", "<": ">=", ">": "<="}
_SMALL_SCOPE = 10
_MAX_TABLE_WORK = 1 << 26

# From a node's value to its term's.
_Outcome = Callable[[Exact], Value]


def add_expression(draft: Draft, text: str) -> str:
    """Add the terms and any new variables, and return what kind of statement the text makes."""
    statements = Parser(text, draft.variables).statements()
    lowering, has_lines = _Lowering(draft), "\n" in text.strip()
    for start, node in statements:
        try:
            if node.is_truth:
                draft.name_next(line=start.line if has_lines else None)
                lowering.require(node, holds=True)
            else:
                lowering.add(node, 1)
        except InputError as error:
            raise start.error(error.cause) from error
    constraints = sum(node.is_truth for _, node in statements)
    meanings = [counted(constraints, "constraint")] if constraints else []
    meanings += ["a log-weight f, so higher is likelier"] if constraints < len(statements) else []
    return " and ".join(meanings)


class _Lowering:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self._expand = Algebra().expand
        self._work_left = _MAX_TABLE_WORK

    def add(self, node: Node, scale: Exact) -> None:
        """Add a multiple of the node to the log-weight."""
        varying = [part for part in node.parts if not part.is_constant]
        if node.kind == "+":
            for part in node.parts:
                self.add(part, scale)
        elif node.kind == "*" and len(varying) == 1:
            for part in node.parts:
                scale = within_limit(scale * part.value) if part.is_constant else scale
            self.add(varying[0], scale)
        elif is_plain(node) and (expanded := self._expand(node)) is not None:
            self.draft.add(scaled(expanded, scale).items())
        elif not self._add_function(node, lambda value: scale * value):
            if len(scope_of(node)) > _SMALL_SCOPE and (expanded := self._expand(node)) is not None:
                self.draft.add(scaled(expanded, scale).items())
            else:
                self._add_table(node, lambda value: scale * value)

    def require(self, node: Node, *, holds: bool) -> None:
        """Forbid the states where a bit differs from `holds`."""

        def outcome(value: Exact) -> Value:
            return 0 if value == holds else None

        if node.kind == "not":
            self.require(node.parts[0], holds=not holds)
        elif node.kind == ("and" if holds else "or"):
            for part in node.parts:
                self.require(part, holds=holds)
        elif node.kind in RELATIONS:
            difference = node.parts[0]
            if not is_plain(difference) and self._add_function(node, outcome):
                return
            if (expanded := self._expand(difference)) is not None:
                self.draft.require(expanded.items(), node.kind if holds else _OPPOSITES[node.kind])
            elif not self._add_function(node, outcome):
                self._add_table(node, outcome)
        elif node.kind == "parity" or not self._require_any(list(_alternatives(node, holds))):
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
        inner: dict[Node, Sum | None] = {part: self._expand(part) for part in _polynomials_in(node)}
        form = {cube: size for cube, size in (next(iter(inner.values()), None) or {}).items() if cube}
        links = {part: link for part, each in inner.items() if form and each and (link := affine_link(each, form))}
        if not form or len(links) < len(inner):
            return False

        def at(level: Exact) -> Value:
            self._spend(node.size - sum(part.size for part in links))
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
        self._spend(node.size << len(scope) >> 2)
        self.draft.add_exact_table(scope, map(outcome, tabulate(node, scope).flat))

    def _spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise InputError(f"the expression's tables take more than the limit of {_MAX_TABLE_WORK:,} operations")


def _alternatives(node: Node, holds: bool) -> Iterator[tuple[Node, bool]]:
    if node.kind == "not":
        yield from _alternatives(node.parts[0], not holds)
    elif node.kind == ("or" if holds else "and"):
        for part in node.parts:
            yield from _alternatives(part, holds)
    else:
        yield node, holds


def _polynomials_in(node: Node) -> Iterator[Node]:
    """Yield the largest polynomials below the node, through which alone it depends on the bits."""
    for part in node.parts:
        if not is_plain(part, with_powers=False):
            yield from _polynomials_in(part)
        elif not part.is_constant:
            yield part
