"""A table of bits in text, as people and spreadsheets save it."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from hardplus._core.arrays import Bits
from hardplus._core.errors import InputError
from hardplus._formats.sheets.cells import (
    GAP,
    MINUS_ONE,
    NO_BIT,
    ONE,
    ZERO,
    Row,
    bit_or_gap_code,
    is_bit_string,
    is_value,
)
from hardplus._formats.sheets.headings import (
    VALUE_COLUMNS,
    find_header,
    find_registers,
    heading_key,
    is_index,
    is_note,
    may_be_numbering,
    numbering_header,
    printed_header,
    spells_out,
    split_rows,
    split_top,
)
from hardplus._formats.source import Source
from hardplus._support.arguments import MISSING, ONLY_WHOLE_ROWS
from hardplus._support.wording import counted, quoted

_STRING_CODES = bytes.maketrans(b"01?", bytes([ZERO, ONE, GAP]))
_STORED = bytes.maketrans(bytes([ZERO, ONE, MINUS_ONE, GAP]), bytes([0, 1, 0, MISSING]))
_LONG_TEXT = 1 << 20
_JOINED = "the strings of bits in each row were read as one state. If one of them is a count, head it 'count'"


class Sheet:
    """A table whose rows are still to be read. With `may_miss`, a cell such as NA or ? is read as `MISSING`.

    Attributes:
        first: the first row of data.
        labels: the heading of each column, empty where there is none.
        columns: those that hold bits or values, rather than row numbers, remarks or nothing.
        titles: the number of lines skipped above the header.
        warnings: where the table may not have been read as it was meant.
    """

    def __init__(self, source: Source, *, may_miss: bool = False) -> None:
        self.warnings: list[str] = []
        self._text, self._may_miss = source.text, may_miss
        self._header = header = self._read_top(source)
        self.first = self._top[0]
        self.header_line = (header or self.first).line

        cells = self.first.cells
        labels = [unicodedata.normalize("NFC", cell) for cell in header.cells] if header else []
        self.labels = [""] * (len(cells) - len(labels)) + labels
        self._is_spelled_out = header is not None and spells_out(self.first, header)
        self._margin = next(column for column, cell in enumerate(cells) if cell or self.labels[column])
        later = self.labels[self._margin + 1 : len(cells)]
        has_later_bits = any(heading_key(label) not in VALUE_COLUMNS for label in later)

        def is_spare(column: int) -> bool:
            label, firsts = self.labels[column], [cell for row in self._top for cell in row.cells[column : column + 1]]
            may_be_index = column == self._margin and has_later_bits and bool(labels)
            return is_note(label, firsts) or (may_be_index and is_index(label, firsts))

        self.columns = [column for column in range(self._margin, len(self.labels)) if not is_spare(column)]

    def _read_top(self, source: Source) -> Row | None:
        """Find the titles and the first rows, and return the header."""
        lines = split_rows(source.lines())
        headings, top = split_top(lines)
        rows = (row for row in lines if not row.is_comment)
        if header := printed_header(headings, top[0], source.text):
            headings = [row for row in headings if row.line < header.line]
        elif header := numbering_header(headings, top, source.text):
            top = [*top[1:], *islice(rows, 1)]
        else:
            if registers := find_registers(headings, top):
                top, rows = [_joined(row, registers) for row in top], (_joined(row, registers) for row in rows)
                self.warnings += [_JOINED] * (len(top[0].cells) == 1)
            header = find_header(headings, top)
        if header is None and may_be_numbering(top[0]):
            self.warnings.append(f"line {top[0].line} was read as a row. If it is pandas' header, delete it")
        self._top, self._rows = top, chain(top, rows)
        self.titles = sum(row is not header and not row.is_comment for row in headings)
        return header

    def value_columns(self) -> list[int]:
        return [column for column in self.columns if heading_key(self.labels[column]) in VALUE_COLUMNS]

    def read(self, columns: Sequence[int], value_column: int | None = None) -> tuple[Bits, list[tuple[int, str]]]:
        """Return the bits in these columns, shape (rows, bits), and each row's line and cell in the value column."""
        if not columns:
            raise InputError("there is no column of bits", line=self.header_line)
        if (plain := self._read_at_once(columns, value_column)) is not None:
            return plain
        codes, values, width, lows = bytearray(), [], 0, set()
        for row, cells in self.records(max(*columns, value_column or 0)):
            bits = self._bits(cells, columns, row)
            if len(bits) != (width := width or len(bits)):
                cause = f"expected {counted(width, 'bit')}, like line {self.first.line}, but found {len(bits)}"
                raise InputError(f"{cause}; did a spreadsheet drop leading zeros?", line=row.line)
            lows |= {low for low in (ZERO, MINUS_ONE) if low in bits}
            if len(lows) > 1:
                raise InputError("both 0 and -1 appear: use 0 and 1, or -1 and 1", line=row.line)
            codes += bits
            if value_column is not None:
                values.append((row.line, cells[value_column]))
        return np.frombuffer(codes.translate(_STORED), dtype=np.uint8).reshape(-1, width), values

    def records(self, last: int) -> Iterator[tuple[Row, list[str]]]:
        """Yield each row with its cells, which reach the column `last` at least."""
        for row in self._rows:
            # Files that were joined repeat their header.
            if self._header is None or row.cells != self._header.cells:
                yield row, self._cells(row, last)

    def _read_at_once(
        self, columns: Sequence[int], value_column: int | None
    ) -> tuple[Bits, list[tuple[int, str]]] | None:
        """As `read`, and far sooner, for a long table as programs write it. Return None for any other."""
        if len(self._text) < _LONG_TEXT or len(columns) < 2 or self._margin or self._is_spelled_out:
            return None
        lines = self._text.rstrip().split("\n")[self.first.line - 1 :]
        if any(mark in line for line in lines for mark in '#"'):
            return None
        kinds = dict.fromkeys(columns, "i1") | {value_column: "O"}
        row = np.dtype([("", kinds.get(column, "U1")) for column in range(len(self.labels))])
        try:
            table = np.loadtxt(lines, row, delimiter=self.first.separator.strip(" ") or None, ndmin=1)
        except ValueError:
            return None
        cells = np.column_stack([table[f"f{column}"] for column in columns])
        if len(table) != len(lines) or not (np.all(cells >> 1 == 0) or np.all(np.abs(cells) == 1)):
            return None
        values = [] if value_column is None else map(str.strip, table[f"f{value_column}"])
        return (cells > 0).view(np.uint8), list(enumerate(values, start=self.first.line))

    def _cells(self, row: Row, last: int) -> list[str]:
        cells = [*row.cells[0], *row.cells[1:]] if self._is_spelled_out else row.cells
        if last < len(cells) <= len(self.labels) and not any(cells[: self._margin]):
            return cells
        found = len(cells) - cells[: self._margin].count("")
        advice = ""
        if row.separator == "," and len(cells) == len(self.labels) + 1:
            advice = "; a decimal comma needs quotes here"
        elif len(cells) == last:
            advice = "; is the last cell empty?"
        expected = counted(len(self.labels) - self._margin, "column")
        raise InputError(f"expected {expected}, like line {self.header_line}, but found {found}{advice}", line=row.line)

    def _bits(self, cells: list[str], columns: Sequence[int], row: Row) -> bytes:
        if len(columns) == 1 and is_bit_string((cell := cells[columns[0]]).replace("?", "0")):
            bits = cell.encode().translate(_STRING_CODES)
            columns = [*columns] * len(bits)
        else:
            bits = bytes(map(bit_or_gap_code, map(cells.__getitem__, columns)))
        if GAP in bits and not self._may_miss:
            column = columns[bits.index(GAP)]
            raise InputError(f"column {column + 1} holds {quoted(cells[column])}; {ONLY_WHOLE_ROWS}", line=row.line)
        if NO_BIT in bits:
            column = columns[bits.index(NO_BIT)]
            cause = f"column {column + 1} holds {quoted(cells[column])}, which is no bit"
            if column == self.columns[-1] and is_value(cells[column]):
                cause += f"; a column of values is headed {', '.join(VALUE_COLUMNS[:-1])} or {VALUE_COLUMNS[-1]}"
            raise InputError(cause, line=row.line)
        return bits


def _joined(row: Row, span: slice) -> Row:
    """Make one cell of several. A header that is repeated has too few."""
    if len(row.cells) < span.stop or not is_bit_string(state := "".join(row.cells[span])):
        return row
    return row._replace(cells=[*row.cells[: span.start], state, *row.cells[span.stop :]])
