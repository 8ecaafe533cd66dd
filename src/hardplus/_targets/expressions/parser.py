"""Parses expressions with Python's precedence.

Not with `ast`, which nests a sum as deep as it is long, fails at a few thousand terms, and rounds decimals.
"""

import keyword
import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from hardplus._core.errors import InputError
from hardplus._support.names import Variables
from hardplus._support.wording import quoted
from hardplus._targets.draft import RELATIONS
from hardplus._targets.expressions.tree import MAX_DEPTH, Node, name, number, operation, within_limit

_MAX_LENGTH = 1 << 24
_TOKEN = re.compile(
    r"""(?P<skipped>\#[^\n]*|\\\n)
      | (?P<number>(?:[0-9](?:_?[0-9])*(?:\.(?:[0-9](?:_?[0-9])*)?)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<name>[^\W\d]\w*)
      | (?P<operator>\*\*|//|[<>=!]=|<<|>>|\S)""",
    re.VERBOSE,
)
_WORDS = {"and", "or", "not", "if", "else", "true", "false"}
_SPELLINGS = {
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
    "\N{MIDDLE DOT}": "*",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
}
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
_FUNCTIONS = ("abs", "min", "max")
_ADVICE = {
    "=": "; equality is ==",
    ",": "; decimals take a point, and ';' stands between expressions",
    "name": "; a product needs *",
    "[": "; write a name such as x3",
    "!": "; negation is ~ or not",
}


class Token(NamedTuple):
    # "number", "name", "end", or else the operator or word itself.
    kind: str
    text: str
    line: int
    column: int

    def error(self, cause: str) -> InputError:
        return InputError(f"{cause} (column {self.column} of the expression)", line=self.line)

    def __str__(self) -> str:
        return "the end" if self.kind == "end" else quoted(self.text)


def tokens(text: str) -> Iterator[Token]:
    if not isinstance(text, str):
        raise InputError(f"an expression is text, not {type(text).__name__}")
    if len(text) > _MAX_LENGTH:
        raise InputError(f"the expression is longer than the limit of {_MAX_LENGTH:,} characters")
    text = unicodedata.normalize("NFC", text.replace("\r\n", "\n")).rstrip()
    line, line_start, position = 1, 0, 0
    for match in _TOKEN.finditer(text):
        if breaks := text.count("\n", position, match.start()):
            line, line_start = line + breaks, text.rindex("\n", position, match.start()) + 1
        position, word, kind = match.start(), match[0], match.lastgroup
        if kind == "operator" or word.lower() in _WORDS:
            kind = _SPELLINGS.get(word, word.lower())
        token = Token(kind or "", word, line, position - line_start + 1)
        if kind == "name" and (keyword.iskeyword(word) or word.lower() in ("inf", "nan") or not word.isidentifier()):
            raise token.error(f"{token} cannot name a bit")
        if kind != "skipped":
            yield token
    yield Token("end", "", line, len(text) - line_start + 1)


class Parser:
    """Reads expressions apart by semicolons. New names are added to the variables, unless those are fixed."""

    def __init__(self, text: str, variables: Variables) -> None:
        self._tokens = tokens(text)
        self._next = self._last = next(self._tokens)
        self._variables = variables
        self._depth = self._brackets = 0
        self._loose_sign: Token | None = None

    def statements(self) -> list[tuple[Token, Node]]:
        found: list[tuple[Token, Node]] = []
        while self._next.kind != "end" or not found:
            self._loose_sign = None
            found.append((self._next, node := self._expression(_IF)))
            if self._loose_sign is not None and node.is_truth:
                raise self._loose_sign.error("is this line part of the constraint? Use brackets if so, and ';' if not")
            if self._next.kind != "end":
                self._expect(";", "an operator or ';'")
        return found

    def _take(self) -> Token:
        self._last, self._next = self._next, next(self._tokens, self._next)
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
        while (level := _LEVELS.get(self._next.kind, -1)) >= least:
            marks: list[Token] = []
            parts = [node]
            while _LEVELS.get(self._next.kind) == level:
                if level == _SUM and not self._brackets and self._next.line > self._last.line:
                    self._loose_sign = self._next
                marks.append(self._take())
                parts.append(self._expression(level + 1))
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
        if token.kind == "(":
            return self._bracketed(most=1)[0]
        if token.kind != "name":
            raise token.error(f"expected a name, a number or '(', not {token}{_ADVICE.get(token.kind, '')}")
        if self._next.kind == "(":
            if (function := token.text.lower()) not in _FUNCTIONS:
                raise token.error(f"{token} cannot be called: the only functions are {', '.join(_FUNCTIONS)}")
            self._take()
            return operation(function, self._bracketed(most=1 if function == "abs" else None))
        numbers = self._variables.numbers
        if self._variables.is_closed and token.text not in numbers:
            raise token.error(f"{token} is not among the names given")
        return name(numbers.setdefault(token.text, len(numbers) + 1))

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
