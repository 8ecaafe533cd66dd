"""A table in text whose columns hold whole numbers or words, under a header that names them."""

import re
import unicodedata
from collections import Counter
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Ints
from hardplus._core.errors import InputError
from hardplus._formats.sheets.cells import NO_BIT, ONE, ZERO, Row, bit_code, is_bit_string, is_value, split_row
from hardplus._formats.sheets.headings import VALUE_COLUMNS, heading_key, is_index, is_note, split_rows
from hardplus._formats.source import Source
from hardplus._support.wording import counted, quoted

# 3 may be written 3.0 or 3.000e+00. But a leading zero marks a string of bits, and 1.000 may be a thousand.
_WHOLE = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]{0,17})(?:[.,]0{1,2})?|[0-9](?:[.,][0-9]{1,20})?[eE]\+?[01]?[0-9])")
_MISSING = ("", "na", "n/a", "nan", "null", "?")
_TOTAL = re.compile(r"(grand |sub-?)?totals?:?|sum:?", re.IGNORECASE)
# An integer keeps the whole range between its ends, unless fewer than one in so many of those values occur.
_SPARSE = 4


class Records(NamedTuple):
    """The rows, each as the index of its value in each column of `domains`, and as its cell in the column of values."""

    labels: list[str]
    domains: list[range | list[Any]]
    indices: Bits | Ints
    kind: str
    cells: list[tuple[int, str]]
    separator: str
    titles: int
    warnings: list[str]


def read_records(source: Source) -> Records | None:
    """Return None unless the text is a table under a header, with a column that is plainly not one of bits."""
    if (found := _header_and_rows(source)) is None:
        return None
    titles, header, rows = found
    labels = [unicodedata.normalize("NFC", cell) for cell in header.cells]
    columns = [[row.cells[place] if place < len(row.cells) else "" for row in rows] for place in range(len(labels))]
    places = [place for place, label in enumerate(labels) if (label or any(columns[place]))]
    if len(places) > 1 and is_index(labels[places[0]], columns[places[0]][:3]):
        places = places[1:]
    places = [place for place in places if not is_note(labels[place], columns[place][:3])]
    valued = [place for place in places if heading_key(labels[place]) in VALUE_COLUMNS]
    places = [place for place in places if place not in valued]
    if len(valued) > 1 or not any(_is_no_bit_column(columns[place]) for place in places):
        return None
    for row in (row for row in rows if len(row.cells) > len(labels)):
        cause = f"expected {counted(len(labels), 'column')}, like line {header.line}, but found {len(row.cells)}"
        raise InputError(cause, line=row.line)

    lines, warnings = [row.line for row in rows], list[str]()
    values = [_column_values(labels[place], columns[place], lines, warnings) for place in places]
    domains = list(map(_domain, values))
    *others, last = domains
    if not valued and others and all(each == range(2) for each in others) and isinstance(last[0], int) and last[0] > 0:
        warnings.append(f"{labels[places[-1]]} was read as a variable. If it counts the rows, head it 'count'")
    known = [{value: domain.index(value) for value in set(own)} for own, domain in zip(values, domains, strict=True)]
    indices = np.column_stack([[index[value] for value in own] for own, index in zip(values, known, strict=True)])
    kind = heading_key(labels[valued[0]]) if valued else "sample"
    cells = list(zip(lines, columns[valued[0]], strict=True)) if valued else []
    return Records(
        [labels[place] for place in places], domains, indices, kind, cells, header.separator, titles, warnings
    )


def _header_and_rows(source: Source) -> tuple[int, Row, list[Row]] | None:
    """Return the number of title lines, the header, and the rows below it."""
    rows = [row for row in split_rows(source.lines()) if not row.is_comment]
    if len(rows) < 2:
        return None
    [((separator, width), _)] = Counter((row.separator, len(row.cells)) for row in rows[1:]).most_common(1)
    texts = dict(source.lines())
    if (separator, width) == (" ", 1):
        # In a single column, a space is part of a word.
        separator, rows = ",", [split_row(row.line, texts[row.line], only=",") for row in rows]
    wide = [place for place, row in enumerate(rows) if row.separator == separator and len(row.cells) >= width]
    # A title may have as many commas as the header, which then shows by a heading such as "count".
    sure = [place for place in wide[:2] if any(heading_key(cell) in VALUE_COLUMNS for cell in rows[place].cells)]
    if not _may_be_header(rows[first := (sure or wide)[0]]):
        return None
    # Files that were joined repeat their header. A word may hold what would separate cells in another file.
    below = [row for row in rows[first + 1 :] if row.cells != rows[first].cells]
    below = [
        row if row.separator == separator else split_row(row.line, texts[row.line], only=separator) for row in below
    ]
    # Prose, too, is words between spaces, so a file of another name has to look the part.
    is_regular = all(
        len(row.cells) == width > 1 and (separator != " " or all(map(is_value, row.cells))) for row in below
    )
    return (first, rows[first], below) if below and (is_regular or source.suffix in (".csv", ".tsv")) else None


def _may_be_header(row: Row) -> bool:
    named = [cell for cell in row.cells if cell]
    return len(set(named)) == len(named) and not any(map(is_value, named))


def _is_no_bit_column(cells: list[str]) -> bool:
    """Whether a column holds whole numbers, or mostly words. One odd cell among bits is damage."""
    others = [cell for cell in cells if bit_code(cell) == NO_BIT]
    if others and None not in map(_whole, cells):
        return not all(map(is_bit_string, others))
    words = sum(bool(cell) and not is_value(cell) for cell in others)
    has_digits = any(cell[:1].isdigit() and bit_code(cell) != NO_BIT for cell in cells)
    return 2 * words > len(cells) or (words > 0 and not has_digits) or {"0", "-1"} <= set(cells)


def _column_values(label: str, cells: list[str], lines: list[int], warnings: list[str]) -> list[Any]:
    """Return bits, whole numbers or words."""
    distinct = dict.fromkeys(cells)
    for cell in (cell for cell in distinct if cell.lower().lstrip("#") in _MISSING):
        cause = f"a value of {label} is missing ({quoted(cell)}); fill it in, or delete the row"
        raise InputError(cause, line=lines[cells.index(cell)])
    if label in distinct:
        raise InputError(
            f"{quoted(label)} is a heading and a value; has the table no header?", line=lines[cells.index(label)]
        )
    for cell in (cell for cell in (cells[0], cells[-1]) if _TOTAL.fullmatch(cell) and cells.count(cell) == 1):
        cause = f"{quoted(cell)} looks like a row of totals; delete the row, or give that value of {label} another name"
        raise InputError(cause, line=lines[cells.index(cell)])
    codes = {cell: bit_code(cell) for cell in distinct}
    if NO_BIT not in codes.values() and len(set(codes.values()) - {ONE}) < 2:
        return [int(codes[cell] == ONE) for cell in cells]
    if len(odd_rows := [row for row, cell in enumerate(cells) if codes[cell] not in (ZERO, ONE)]) == 1 < len(cells):
        [row] = odd_rows
        warnings.append(f"{label} is taken to be no bit only because line {lines[row]} has {quoted(cells[row])}")
    wholes = {cell: whole for cell in distinct if (whole := _whole(cell)) is not None}
    if len(wholes) == len(distinct):
        return [wholes[cell] for cell in cells]
    is_word = {cell: not is_value(cell) or cell.isalpha() for cell in distinct}
    if 2 * sum(map(is_word.__getitem__, cells)) <= len(cells):
        odd = next(cell for cell in distinct if cell not in wholes)
        advice = f"; a column of values is headed {', '.join(VALUE_COLUMNS[:-1])} or {VALUE_COLUMNS[-1]}"
        cause = f"{label} holds {quoted(odd)}, which is no whole number" + advice * (not is_word[odd])
        raise InputError(cause, line=lines[cells.index(odd)])
    words = {cell: unicodedata.normalize("NFC", cell) for cell in distinct}
    if len({unicodedata.normalize("NFKC", word).casefold().rstrip(".") for word in words.values()}) < len(
        set(words.values())
    ):
        warnings.append(f"some values of {label} differ only in letter case or the like, and were kept apart")
    return [words[cell] for cell in cells]


@lru_cache(maxsize=1024)
def _whole(cell: str) -> int | None:
    number = Fraction(cell.replace(",", ".")) if _WHOLE.fullmatch(cell) else None
    return number.numerator if number is not None and number.denominator == 1 else None


def _domain(values: list[Any]) -> range | list[Any]:
    distinct = sorted(set(values))
    if set(distinct) <= {0, 1}:
        return range(2)
    is_dense = isinstance(distinct[0], int) and distinct[-1] - distinct[0] < _SPARSE * len(distinct)
    return range(distinct[0], distinct[-1] + 1) if is_dense else distinct
