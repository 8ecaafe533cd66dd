"""Parses expressions with Python's precedence.

Not with `ast`, which nests a sum as deep as it is long, fails at a few thousand terms, and rounds decimals.
"""

import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from hardplus._core.errors import InputError
from hardplus._targets.draft import RELATIONS
from hardplus._targets.expressions.domains import Declaration, Domains, Scout
from hardplus._targets.expressions.tokens import Token, tokens
from hardplus._targets.expressions.tree import MAX_DEPTH, NO_NUMBER, Node, number, operation, within_limit
from hardplus._targets.numbers import Exact
from hardplus._targets.outline import Outline

# From the loosest binding to the tightest.
_IF, _OR, _AND, _NOT, _COMPARE, _BIT_OR, _XOR, _BIT_AND, _SUM, _PRODUCT, _SIGN = range(11)
_LEVELS = {
    "or": _OR,
    "and": _AND,
    "|": _BIT_OR,
    "^": _XOR,
    "&": _BIT_AND,
    "+": _SUM,
    "-": _SUM,
    **dict.fromkeys(RELATIONS, _COMPARE),
    **dict.fromkeys(("*", "/", "//", "%"), _PRODUCT),
}
_MAX_SHOWN = 60
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_FUNCTIONS = ("abs", "min", "max")
_ADVICE = {
    "=": "; equality is ==",
    ",": "; decimals take a point, and ';' stands between expressions",
    "name": "; a product needs *",
    "[": "; write a name such as x3",
    "!": "; negation is ~ or not",
    **dict.fromkeys("'\"", "; a string ends with the same quote, on the same line"),
}


class Statement(NamedTuple):
    start: Token
    node: Node
    # How it begins, as the user wrote it.
    text: str


def parse(text: str, outline: Outline) -> tuple[list[Statement], dict[int, Sequence[Exact]]]:
    """Declare the variables in the outline. Return the other statements, and what each variable evaluates to."""
    declarations: set[Declaration] = set()
    if isinstance(text, str) and re.search(r"\bin\b", text):
        # A variable may be used before it is declared, so a first reading only looks for declarations.
        scout = Scout(outline)
        declarations = scout.declare(each.node for each in _Parser(text, scout).statements())
    domains = Domains(outline, declarations)
    statements = _Parser(text, domains).statements()
    # All that is left of a declaration is True.
    return [
        each for each in statements if not (declarations and each.node.is_truth and each.node.value)
    ], domains.numbers


class _Parser:
    """Reads expressions apart by semicolons. New names are added to the variables, unless those are fixed."""

    def __init__(self, text: str, domains: Domains) -> None:
        self._tokens = tokens(text)
        self._next = self._last = next(self._tokens)
        self._domains = domains
        self._depth = self._brackets = 0
        self._loose_sign: Token | None = None
        self._written = ""

    def statements(self) -> list[Statement]:
        found: list[Statement] = []
        while self._next.kind != "end" or not found:
            self._loose_sign, self._written, start = None, "", self._next
            node = self._expression(_IF)
            if node.kind == "name" and self._next.kind == ",":
                node = self._several(node)
            if node.is_word:
                raise start.error(NO_NUMBER)
            text = self._written.strip()
            found.append(Statement(start, node, text if len(self._written) <= _MAX_SHOWN else f"{text} ..."))
            if self._loose_sign is not None and node.is_truth:
                raise self._loose_sign.error("is this line part of the constraint? Use brackets if so, and ';' if not")
            if self._next.kind != "end":
                self._expect(";", "an operator or ';'")
        return found

    def _several(self, first: Node) -> Node:
        """Read the rest of `x, y, z in range(3)`."""
        comma, names = self._next, [first]
        while self._next.kind == ",":
            self._take()
            names.append(self._domains.named(self._take()) if self._next.kind == "name" else first)
        if self._next.kind != "in":
            raise comma.error(f"expected an operator or ';', not ','{_ADVICE[',']}")
        mark, members = self._take(), self._collection()
        return operation("and", [self._domains.membership(each, members, mark) for each in names])

    def _membership(self, left: Node) -> Node:
        mark = self._take()
        if mark.kind == "not":
            self._expect("in", "'in' after this 'not'")
        node = self._domains.membership(left, self._collection(), mark)
        if _LEVELS.get(self._next.kind, -1) >= _COMPARE or self._next.kind == "in":
            raise self._next.error("put brackets round a condition with 'in' before going on with it")
        return _negated(node) if mark.kind == "not" else node

    def _collection(self) -> range | list[Exact | str]:
        opening = self._take()
        is_range = opening.text.lower() == "range" and self._next.kind == "("
        if (closing := _CLOSING.get((self._take() if is_range else opening).kind)) is None:
            raise opening.error(f"expected range(2, 10) or values such as ('red', 'green'), not {opening}")
        members: list[Exact | str] = []
        self._brackets += 1
        while self._next.kind != closing:
            if self._next.kind == "name" and self._next.text.lower() not in _FUNCTIONS:
                advice = "" if is_range else f"; a word goes in quotes, as in '{self._next.text}'"
                raise self._next.error(f"expected a number{' or a string' * (not is_range)}, not {self._next}{advice}")
            start, member = self._next, self._expression(_IF)
            if not member.is_constant or (is_range and (member.is_word or not member.is_whole)):
                raise start.error(f"expected {'a whole number' if is_range else 'a number or a string'}")
            members.append(self._domains.word_of(member) if member.is_word else member.value)
            if self._next.kind != closing:
                self._expect(",", f"',' or '{closing}'")
        self._take()
        self._brackets -= 1
        if is_range and (not 1 <= len(members) <= 3 or members[2:] == [0]):
            raise opening.error("range takes a stop, or a start and a stop, and then perhaps a step that is not 0")
        return range(*map(int, members)) if is_range else members

    def _take(self) -> Token:
        self._last, self._next = self._next, next(self._tokens, self._next)
        if len(self._written) <= _MAX_SHOWN:
            self._written += " " * self._last.is_apart + self._last.text
        return self._last

    def _expect(self, kind: str, what: str) -> None:
        if (token := self._take()).kind != kind:
            raise token.error(f"expected {what}, not {token}{_ADVICE.get(token.kind, '')}")

    def _expression(self, least: int) -> Node:
        """Read as far as operators bind at least this tightly."""
        self._depth += 1
        if self._depth > 2 * MAX_DEPTH:
            raise self._next.error(f"the expression is nested beyond the limit of {MAX_DEPTH} levels")
        node = self._operand(least)
        while (level := _COMPARE if self._next.kind in ("in", "not") else _LEVELS.get(self._next.kind, -1)) >= least:
            if self._next.kind in ("in", "not"):
                node = self._membership(node)
                continue
            marks: list[Token] = []
            parts = [node]
            while _LEVELS.get(self._next.kind) == level:
                if level == _SUM and not self._brackets and self._next.line > self._last.line:
                    self._loose_sign = self._next
                marks.append(self._take())
                parts.append(self._expression(level + 1))
            if level == _COMPARE:
                if self._next.kind in ("in", "not"):
                    raise self._next.error("put brackets round a condition with 'in' before comparing it")
                parts = self._domains.comparable(marks, parts)
            node = _joined(level, marks, parts)
        if least == _IF and self._next.kind == "if":
            self._take()
            condition = _truth(self._expression(_OR))
            self._expect("else", "'else'")
            node = operation("if", [condition, node, self._expression(_IF)])
        self._depth -= 1
        return node

    def _operand(self, least: int) -> Node:
        token = self._take()
        if token.kind == "not" and least <= _NOT:
            return _negated(_truth(self._expression(_NOT)))
        if token.kind == "~":
            return _negated(_bit(self._expression(_SIGN), token))
        if token.kind in ("+", "-"):
            return operation("*", [number(1 if token.kind == "+" else -1), self._expression(_SIGN)])
        base = self._atom(token)
        if self._next.kind != "**":
            return base
        self._take()
        return operation("**", [base, self._expression(_SIGN)])

    def _atom(self, token: Token) -> Node:
        if token.kind == "number":
            if len(token.text) > 1000 or len(token.text.lower().partition("e")[2].lstrip("+-0")) > 3:
                raise token.error(f"{token} is far beyond the range of float64")
            return number(within_limit(Fraction(Decimal(token.text))))
        if token.kind in ("true", "false"):
            return number(int(token.kind == "true"), is_truth=True)
        if token.kind == "string":
            return self._domains.word(token.text[1:-1])
        if token.kind == "(":
            return self._bracketed(most=1)[0]
        if token.kind != "name":
            raise token.error(f"expected a name, a number or '(', not {token}{_ADVICE.get(token.kind, '')}")
        if self._next.kind == "(":
            if (function := token.text.lower()) not in _FUNCTIONS:
                raise token.error(f"{token} cannot be called: the only functions are {', '.join(_FUNCTIONS)}")
            self._take()
            return operation(function, self._bracketed(most=1 if function == "abs" else None))
        return self._domains.named(token)

    def _bracketed(self, most: int | None) -> list[Node]:
        self._brackets += 1
        if self._brackets > MAX_DEPTH:
            raise self._last.error(f"the expression is nested beyond the limit of {MAX_DEPTH} levels")
        parts = [self._expression(_IF)]
        while self._next.kind == "," and len(parts) != most:
            self._take()
            parts.append(self._expression(_IF))
        self._expect(")", "an operator or ')'")
        self._brackets -= 1
        return parts


def _joined(level: int, marks: list[Token], parts: list[Node]) -> Node:
    if level in (_OR, _AND):
        return operation(marks[0].kind, [_truth(part) for part in parts])
    if level == _COMPARE:
        if any(part.kind in ("and", "or") and any(each.is_constant for each in part.parts) for part in parts[1:-1]):
            raise marks[1].error("& and | bind more tightly than comparisons: put each comparison in brackets")
        links = [_compared(mark.kind, *pair) for mark, pair in zip(marks, pairwise(parts), strict=True)]
        return links[0] if len(links) == 1 else operation("and", links)
    if level == _SUM:
        signed = [_minus(part) if mark.kind == "-" else part for mark, part in zip(marks, parts[1:], strict=True)]
        is_one = parts[0].is_constant and parts[0].value == 1
        is_complement = is_one and len(marks) == 1 and marks[0].kind == "-" and parts[1].is_bit
        return operation("+", [parts[0], *signed], is_bit=is_complement)
    if level == _PRODUCT:
        return _product(marks, parts)
    bits = [_bit(part, mark) for mark, part in zip([marks[0], *marks], parts, strict=True)]
    return _parity(bits) if level == _XOR else operation("or" if level == _BIT_OR else "and", bits)


def _product(marks: list[Token], parts: list[Node]) -> Node:
    factors = parts[:1]
    for mark, part in zip(marks, parts[1:], strict=True):
        try:
            if mark.kind in ("*", "/"):
                factors.append(part if mark.kind == "*" else operation("/", [number(1), part]))
                continue
            left = factors[0] if len(factors) == 1 else operation("*", factors)
            is_parity = mark.kind == "%" and left.is_whole and part.is_constant and part.value == 2
            factors = [operation("parity", [left]) if is_parity else operation(mark.kind, [left, part])]
        except InputError as error:
            raise mark.error(error.cause) from error
    return factors[0] if len(factors) == 1 else operation("*", factors)


def _compared(relation: str, left: Node, right: Node) -> Node:
    if left.is_word:
        return operation("same", [left, right]) if relation == "==" else _negated(operation("same", [left, right]))
    if relation in ("==", "!=") and left.is_bit and right.is_bit and "parity" in (left.kind, right.kind):
        return _parity([left, right, number(int(relation == "=="))])
    return operation(relation, [operation("+", [left, _minus(right)])])


def _parity(parts: list[Node]) -> Node:
    flat = [each for part in parts for each in (part.parts if part.kind == "parity" else [part])]
    return operation("parity", flat, is_truth=True)


def _negated(node: Node) -> Node:
    return _parity([node, number(1)]) if node.kind == "parity" else operation("not", [node])


def _minus(node: Node) -> Node:
    return operation("*", [number(-1), node])


def _truth(node: Node) -> Node:
    return node if node.is_bit else operation("!=", [node])


def _bit(node: Node, mark: Token) -> Node:
    if not node.is_bit:
        advice = "a power is **" if mark.kind == "^" else "it binds more tightly than comparisons, so use brackets"
        raise mark.error(f"{mark} takes bits and truth values, not other numbers; {advice}")
    return node
