"""Cuts the text of an expression into names, numbers, strings and operators."""

import keyword
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from hardplus._core.errors import InputError
from hardplus._support.wording import quoted

_MAX_LENGTH = 1 << 24
_TOKEN = re.compile(
    r"""(?P<skipped>\#[^\n]*|\\\n)
      | (?P<number>(?:[0-9](?:_?[0-9])*(?:\.(?:[0-9](?:_?[0-9])*)?)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
      | (?P<string>'[^'\n]*'|"[^"\n]*"|\u2018[^\u2019\n]*\u2019|\u201c[^\u201d\n]*\u201d)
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


class Token(NamedTuple):
    # "number", "name", "string", "end", or else the operator or word itself.
    kind: str
    text: str
    line: int
    column: int
    # Whether anything stands between it and the token before.
    is_apart: bool = False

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
    line, line_start, position, last_end = 1, 0, 0, 0
    for match in _TOKEN.finditer(text):
        if breaks := text.count("\n", position, match.start()):
            line, line_start = line + breaks, text.rindex("\n", position, match.start()) + 1
        position, word, kind = match.start(), match[0], match.lastgroup
        if kind == "operator" or word.lower() in _WORDS or word == "in":
            kind = _SPELLINGS.get(word, word.lower())
        token = Token(kind or "", word, line, position - line_start + 1, position > last_end)
        if kind == "name" and (keyword.iskeyword(word) or word.lower() in ("inf", "nan") or not word.isidentifier()):
            raise token.error(f"{token} cannot name a variable")
        if kind != "skipped":
            last_end = match.end()
            yield token
    yield Token("end", "", line, len(text) - line_start + 1)
