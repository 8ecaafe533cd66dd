"""Tells the empty cells that are missing values from those that are a margin, a blank row or an unused column."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace

from hardplus._formats.sheets.cells import is_value, split_row
from hardplus._formats.sheets.headings import is_note, split_rows, split_top
from hardplus._formats.source import Source
from hardplus._support.wording import counted

_MARK = "?"


def with_gaps_marked(source: Source, width: int) -> tuple[Source, tuple[str, ...]]:
    """Return the same table of `width` bits, with a question mark in each such cell, and any warning.

    A column is in use if it has a cell or a heading, or if the table has none to spare.
    """
    headings, top = split_top(split_rows(source.lines()))
    first_line = source.text.split("\n", top[0].line)[top[0].line - 1]
    separator = next((mark for mark in ";\t|," if mark in re.sub(r'"[^"]*"', "", first_line)), None)
    if separator is None or not _has_empty_cell(source.text, separator):
        return source, ()
    # Blank rows under a mere title are not yet the table's.
    start = headings[-1].line if headings and len(headings[-1].cells) > 1 else 0
    lines = source.text.split("\n")
    header, start = lines[start - 1] if start else "", start or top[0].line - 1
    labels, size = _cells(header, separator), len(_cells(first_line, separator))
    labels = labels if len(labels) == size else [""] * size

    def rows() -> Iterator[tuple[int, list[str]]]:
        for place, line in enumerate(lines[start:], start):
            if line != header and not _is_comment(line) and len(cells := _cells(line, separator)) == size:
                yield place, cells

    unused = {column for column, label in enumerate(labels) if not label and size != width}
    notes = {column for column, label in enumerate(labels) if is_note(label, []) and size != width}
    for _, cells in rows() if unused or notes else ():
        unused = {column for column in unused if not cells[column]}
        notes = {column for column in notes if not is_value(cells[column])}
    used, blank, gapped = sorted(set(range(size)) - unused - notes), [], 0
    for place, cells in rows():
        if gaps := [column for column in used if not cells[column]]:
            gapped += 1
            if not any(cells):
                blank.append(place)
            for column in gaps:
                cells[column] = _MARK
            lines[place] = separator.join(_quoted(cell, separator) for cell in cells)
    # Where no other cell is empty, blank rows are only the spacing of a spreadsheet.
    if len(blank) == gapped:
        return source, ()
    warnings = [
        f"{counted(len(blank), 'blank row')}, the first on line {place + 1}, counted as having every cell missing"
        for place in blank[:1]
    ]
    return replace(source, data="\n".join(lines).encode(errors="replace")), tuple(warnings)


def _has_empty_cell(text: str, separator: str) -> bool:
    mark = re.escape(separator)
    return any(re.search(f'{edge}[ "]*{end}', text, re.MULTILINE) for edge, end in ((mark, f"({mark}|$)"), ("^", mark)))


def _cells(line: str, separator: str) -> list[str]:
    if '"' in line:
        try:
            return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        except csv.Error:
            return []
    return [cell.strip() for cell in line.split(separator)]


def _is_comment(line: str) -> bool:
    return line.lstrip(" ").startswith("#") and split_row(0, line.lstrip(" ")).is_comment


def _quoted(cell: str, separator: str) -> str:
    return '"{}"'.format(cell.replace('"', '""')) if separator in cell or '"' in cell else cell
