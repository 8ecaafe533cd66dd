"""Headers of data frames that look like a title or a row, and show only by their layout or by the rows below."""

import re
from collections.abc import Sequence
from itertools import pairwise

from hardplus._formats.cells import MINUS_ONE, NO_BIT, Row, bit_code, is_bit_string
from hardplus._formats.headings import is_under_header


def may_be_numbering(row: Row) -> bool:
    """Whether a row of one or two bits is also what pandas writes above unnamed columns."""
    return row.cells in (["0"], ["0", "1"])


def numbering_header(headings: Sequence[Row], top: Sequence[Row], text: str) -> Row | None:
    """Return the first row if it is that header, as it is above row labels or above bits spelled in another way."""
    if len(top) < 2 or is_under_header(top[0], headings):
        return None
    first, second = top[:2]
    if not first.cells[0] and second.cells[0] and may_be_numbering(first._replace(cells=first.cells[1:])):
        return first
    if not may_be_numbering(first):
        return None
    if len(second.cells) != len(first.cells):
        return printed_header([first], second, text)
    has_spins = any(bit_code(cell) == MINUS_ONE for row in top for cell in row.cells)
    return first if has_spins or any(map(_is_respelled, second.cells)) else None


def printed_header(headings: Sequence[Row], first: Row, text: str) -> Row | None:
    """Return an indented header, with a heading for the row labels. Each other heading ends where its cells do."""
    above = [row for row in headings if not row.is_comment]
    # pandas puts the name of the row labels on a line of its own.
    name = above.pop().cells[0] if len(above) > 1 and len(above[-1].cells) == 1 else ""
    if not above:
        return None
    header, lines = above[-1], text.split("\n", first.line)
    line, below = lines[header.line - 1].rstrip(), lines[first.line - 1]
    if line[0] == first.separator == "\t" != below[0]:
        cells = header.cells if "\t" in line[1:] else [line.strip().strip('"')]
        return header._replace(cells=[name, *cells]) if len(cells) == len(first.cells) - 1 else None
    ends = [word.end() for word in re.finditer(r"\S+", below)]
    if not (line[0] == first.separator == " " and len(line) == ends[-1] and len(ends) == len(first.cells) > 1):
        return None
    corner, *labels = (line[start:end] for start, end in pairwise([0, *ends]))
    if not all(label[0] == " " != label[-1] for label in labels):
        return None
    return header._replace(cells=[corner.strip() or name, *map(str.strip, labels)])


def _is_respelled(cell: str) -> bool:
    # Without a leading zero, the 0 above a string of bits may be a string that a spreadsheet has cut.
    return cell[0] == "0" if is_bit_string(cell) else bit_code(cell) != NO_BIT and cell not in ("0", "1")
