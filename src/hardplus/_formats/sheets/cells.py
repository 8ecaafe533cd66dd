"""Splits a line of a table into cells, and tells what they hold."""

import csv
import re
from functools import lru_cache
from typing import NamedTuple

from hardplus._core.errors import InputError
from hardplus._formats.numerals import is_number

# The codes of cells that hold a bit. Spins are kept apart from bits, since a file must not mix the two.
ZERO, ONE, MINUS_ONE, NO_BIT, GAP = range(5)

_WORDS = {
    **dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar"), ONE),
    **dict.fromkeys(("false", "no", "falsch", "faux", "falso", "onwaar"), ZERO),
}
_BIT = re.compile(r"([+-]?)([01])(?:[.,]0*)?(?:e[+-]?0+)?", re.IGNORECASE)
_PRINTED_LIST = re.compile(r"[\[(]+ ?-?[01]\b")
# Quantum SDKs put a space between the registers of a state.
_REGISTERS = re.compile(r"[01]+(?: [01]+)+")
# A rule, a Markdown fence, or Excel's hint at the separator.
_DECORATION = re.compile(r'(?=.{0,3}(?:---|===|--:))[-=+|:\s]*|```\w*|"?sep=.?"?', re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]
    separator: str
    is_comment: bool = False
    is_quoted: bool = False


def split_row(number: int, line: str, expected: str | None = None, *, only: str | None = None) -> Row:
    """Return the cells of a line, less empty ones at its end. A line that only decorates has none.

    `expected` is the separator of the header above, if that is known. `only` rules out every other.
    """
    # Not any #, since a spreadsheet writes a failed cell as #N/A.
    is_comment = line[0] == "#" and not re.match(r"#[A-Z][A-Z/0]+[!?]?(?:$|[\s,;|])|#[,;\t]", line)
    text = line.lstrip("# ") if is_comment else line.partition(" # ")[0].rstrip()
    if _DECORATION.fullmatch(text):
        return Row(number, [], "")
    if _PRINTED_LIST.match(text):
        text = re.sub(r"[][()]", "", text)
    unquoted = re.sub(r'"[^"]*"', "", text) if '"' in text else text
    # The comma comes last, since beside another separator it is a decimal comma.
    separator = next((mark for mark in ";\t|," if mark in unquoted), " ")
    if separator != expected and separator in ",\t" and " " in text and _begins_with_spaced_bit(text):
        separator = " "
    separator = only or separator
    if '"' not in text:
        cells = text.split(None if separator == " " else separator)
    else:
        try:
            spaced = " ".join(text.split()) if separator == " " else text
            cells = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"not a row of cells: {error}", line=number) from error
    # Spreadsheets keep leading zeros with '010 or ="010".
    if not text.replace(separator, "").isdigit():
        cells = [cell.strip().lstrip("=").strip("'\"") for cell in cells]
        if " " in text:
            cells = [cell.replace(" ", "") if _REGISTERS.fullmatch(cell) else cell for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Row(number, cells, separator, is_comment, text.startswith('"'))


def _begins_with_spaced_bit(text: str) -> bool:
    first, _, rest = text.partition(" ")
    is_bit = bit_code(first) != NO_BIT or is_bit_string(first)
    return is_bit and not first.endswith(",") and rest.lstrip(" ")[:1] not in ",\t"


@lru_cache(maxsize=1024)
def bit_code(cell: str) -> int:
    if (match := _BIT.fullmatch(cell)) is None:
        return _WORDS.get(cell.lower(), NO_BIT)
    return ZERO if match[2] == "0" else MINUS_ONE if match[1] == "-" else ONE


def is_bit_string(cell: str) -> bool:
    return len(cell) > 1 and not cell.strip("01")


def is_missing(cell: str) -> bool:
    return cell.lower().lstrip("+-#") in ("na", "n/a", "<na>", "nan", "null", "none", "?")


@lru_cache(maxsize=1024)
def bit_or_gap_code(cell: str) -> int:
    return GAP if is_missing(cell) else bit_code(cell)


def is_value(cell: str) -> bool:
    """Whether a cell holds a number, a bit, or the mark of a missing one, rather than a word."""
    is_infinite = cell.lower().lstrip("+-#") == "inf"
    return is_infinite or bit_or_gap_code(cell) != NO_BIT or is_number(cell) or is_bit_string(cell)
