"""Tells the titles and the header of a table from its rows."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest

from hardplus._core.errors import InputError
from hardplus._formats.sheets.cells import MINUS_ONE, NO_BIT, Row, bit_code, is_bit_string, is_value, split_row
from hardplus._formats.source import Lines
from hardplus._support.wording import counted, quoted

VALUE_COLUMNS = ("probability", "weight", "count", "log_weight", "energy")
# Under any other heading, a column of counts that are all 1 would pass for a variable.
_SYNONYMS = {
    "probabilities": "probability",
    "weights": "weight",
    "counts": "count",
    **dict.fromkeys(("num_occurrences", "occurrences", "shots", "freq", "frequency", "frequencies"), "count"),
    **dict.fromkeys(("proportion", "proportions", "percent", "percentage"), "weight"),
    "log_weights": "log_weight",
    "energies": "energy",
}
_INDEX_COLUMNS = ("#", "id", "index", "row")
_NOTE_COLUMNS = ("note", "remark", "comment")
MAX_TITLES = 100


def heading_key(label: str) -> str:
    """Return a heading in lower case, with underscores, and without a unit in brackets."""
    key = re.sub(r"[\s-]+", "_", re.split(r" [(\[]", label)[0].casefold())
    return _SYNONYMS.get(key, key)


def split_rows(lines: Lines) -> Iterator[Row]:
    """Yield the rows that have cells. Below `state,count`, the comma of `010 01,6` is no decimal comma."""
    expected, may_be_header = None, True
    for number, line in lines:
        if (row := split_row(number, line, expected)).cells:
            if may_be_header:
                may_be_header = row.is_comment or not _is_data(row, [])
                expected = row.separator if _has_values(row) else expected
            yield row


def split_top(rows: Iterator[Row]) -> tuple[list[Row], list[Row]]:
    """Take the lines above the data, of comments only the last, and then the first three rows of data."""
    titles: list[Row] = []
    comments: list[Row] = []
    top: list[Row] = []
    for row in rows:
        if row.is_comment:
            comments = comments if top else [row]
            continue
        # A title such as "2026" or "1. Results" shows as one only by the header below it.
        if len(top) == 1 and not titles and _is_numbered_title(top[0]) and _is_plain_header(row):
            titles.append(top.pop())
        (top if top or _is_data(row, [*comments, *titles]) else titles).append(row)
        if len(top) == 3 or len(titles) > MAX_TITLES:
            break
    if top:
        return [*comments, *titles], top
    raise _no_row(titles[1]) if len(titles) > 1 else InputError("there are no rows of bits")


def find_header(headings: list[Row], top: Sequence[Row]) -> Row | None:
    """Return the header of a table whose first few rows are `top`."""
    first = top[0]
    alike = [row for row in headings if row.separator == first.separator and not row.is_comment]
    fitting = [row for row in reversed(headings) if _fits(row, top)]
    sure = [row for row in alike if row in fitting and (_has_values(row) or _is_plain_header(row))]
    # Between spaces a title looks much like a header, so there the last one counts.
    header = max(sure[:: -1 if first.separator == " " else 1], key=_has_values) if sure else next(iter(fitting), None)
    for row in alike:
        is_damaged = len(row.cells) == len(first.cells) > 1 and not _is_numbering(row)
        is_damaged &= len(set(row.cells)) == 1 or any(bit_code(cell) != NO_BIT for cell in row.cells)
        if sure and header is not None and row.line != header.line:
            is_damaged = row.line > header.line and not _holds_units(row, header)
        if is_damaged:
            raise _no_row(row)
    for row in alike if header is None else ():
        if len(row.cells) > 1 and (_has_values(row) or not _is_prose(row)):
            cause = f"the header has {counted(len(row.cells), 'column')}, but line {first.line} has {len(first.cells)}"
            raise InputError(f"{cause}; if this is a title, begin it with '# '", line=row.line)
    return header


def find_registers(headings: Sequence[Row], top: Sequence[Row]) -> slice | None:
    """Return the cells that are together one state, in a table whose only separator is the space."""
    first, labels = top[0], headings[-1].cells if headings else []
    others = [column for column, label in enumerate(labels) if heading_key(label) not in VALUE_COLUMNS]
    if len(others) == 1 < len(labels):
        span = slice(others[0], others[0] + 1 + len(first.cells) - len(labels))
    elif len(labels) != len(first.cells) and not any(map(_has_values, headings)):
        span = slice(0, len(first.cells))
    else:
        return None
    parts = [row.cells[span] for row in top]
    is_alike = len({tuple(map(len, cells)) for cells in parts}) == 1 and not any(row.is_quoted for row in top)
    are_strings = any(map(is_bit_string, parts[0])) and is_bit_string("".join(map("".join, parts)))
    return span if first.separator == " " and len(parts[0]) > 1 and is_alike and are_strings else None


def is_index(label: str, cells: Sequence[str]) -> bool:
    """Whether a column with this heading and these first cells only numbers or names the rows."""
    if all(map(is_bit_string, cells)) and len(set(map(len, cells))) == 1:
        return False
    key = heading_key(label)
    is_counting = len(set(cells)) == len(cells) and any(bit_code(cell) == NO_BIT for cell in cells)
    return key in ("", "unnamed:_0") or (key in _INDEX_COLUMNS and is_counting)


def is_note(label: str, cells: Sequence[str]) -> bool:
    """Whether a column with this heading and these first cells holds remarks."""
    return heading_key(label).removesuffix("s") in _NOTE_COLUMNS and not any(map(is_value, cells))


def is_under_header(row: Row, above: Sequence[Row]) -> bool:
    return any((each.separator, len(each.cells)) == (row.separator, len(row.cells)) for each in above)


def spells_out(row: Row, header: Row) -> bool:
    """Whether the row begins with a string of bits, each of which has a heading."""
    return is_bit_string(row.cells[0]) and len(row.cells[0]) + len(row.cells) - 1 == len(header.cells)


def _fits(row: Row, top: Sequence[Row]) -> bool:
    first = top[0]
    is_alike = row.separator == first.separator
    if any(map(is_value, row.cells)) and not _is_numbering(row) and row.separator == " ":
        return False
    if len(row.cells) == len(first.cells) or spells_out(first, row):
        is_title = row.separator == " " and _is_prose(row) and (not is_alike or len(first.cells) == 1)
        return row.is_comment or _has_values(row) or not is_title
    if row.is_comment or not is_alike:
        return False
    # R, and pandas with tabs, write no heading above the row numbers, and R quotes both.
    is_from_r = row.is_quoted and first.is_quoted and row.separator == " "
    has_index = is_from_r or is_index("index", [each.cells[0] for each in top])
    # The whole part of a first value with a decimal comma must not pass for a row number.
    has_index &= row.separator != "," or heading_key(row.cells[0]) not in VALUE_COLUMNS
    # A first row may end in empty cells.
    is_longer = len(row.cells) > len(first.cells) and not _is_prose(row)
    return is_longer or (has_index and len(row.cells) == len(first.cells) - 1)


def _is_data(row: Row, above: list[Row]) -> bool:
    """A first row must not be skipped, even if it is damaged."""
    cells = [cell for cell in row.cells if cell]
    if _is_numbering(row):
        # Under a header, 0, 1, 2 is two bits and a count.
        return not _has_values(row) and (is_under_header(row, above) or any(map(_has_values, above)))
    if len(cells) == 1 and 2 * sum(map(cells[0].count, "01?")) > len(cells[0]):
        return not re.fullmatch(r"[xv][0-9]{2}|[0-9]{2,4}([-./])[0-9]{2}\1[0-9]{2,4}", cells[0], re.IGNORECASE)
    values, bits = sum(map(is_value, cells)), sum(bit_code(cell) != NO_BIT or is_bit_string(cell) for cell in cells)
    has_labels = is_under_header(row, above) and row.separator != " "
    return 2 * values > len(cells) or (bits > 0 and (is_value(cells[0]) or has_labels))


def _is_numbering(row: Row) -> bool:
    """Whether the row is 0, 1, 2 ..., which pandas writes above unnamed columns."""
    labels = [cell for cell in row.cells if cell and heading_key(cell) not in VALUE_COLUMNS]
    return (len(labels) > 2 or _has_values(row)) and labels == [str(column) for column in range(len(labels))]


def _has_values(row: Row) -> bool:
    return any(heading_key(cell) in VALUE_COLUMNS for cell in row.cells)


def _is_plain_header(row: Row) -> bool:
    return len(set(row.cells)) > 1 and not any(map(is_value, row.cells))


def _is_numbered_title(row: Row) -> bool:
    is_year = len(row.cells) == 1 and re.fullmatch("[12][0-9]{3}", row.cells[0]) and not is_bit_string(row.cells[0])
    return bool(is_year) or (row.separator == " " and _is_prose(row))


def _holds_units(row: Row, header: Row) -> bool:
    pairs = zip_longest(row.cells, header.cells, fillvalue="")
    return all(cell[:1] in "-([" or heading_key(label) in VALUE_COLUMNS for cell, label in pairs)


def _no_row(row: Row) -> InputError:
    cause = f"expected a header or a row of bits, not {quoted(row.separator.join(row.cells))}"
    return InputError(f"{cause}; if this is a title, begin it with '# '", line=row.line)


def _is_prose(row: Row) -> bool:
    if row.separator != " ":
        return any(" " in cell or is_value(cell) for cell in row.cells)
    return any(len(cell) > 3 and cell.rstrip(":.").isalpha() for cell in row.cells)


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
