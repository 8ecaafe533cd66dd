"""DATA: rows of bits for a given model, read from .npy or text, and written so that they read back."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardplus._core.arrays import Bits, Floats
from hardplus._core.errors import InputError
from hardplus._formats.atomic import check_writable, is_stream, open_atomically
from hardplus._formats.numerals import is_number
from hardplus._formats.reads import read_array, read_values
from hardplus._formats.sheets.cells import NO_BIT, bit_code
from hardplus._formats.sheets.gaps import with_gaps_marked
from hardplus._formats.sheets.headings import heading_key
from hardplus._formats.sheets.sheet import Sheet
from hardplus._formats.source import MAX_UNPACKED_BYTES, PathLike, Source, blaming, check_path, read_npy, read_source
from hardplus._support.arguments import as_rows
from hardplus._support.wording import counted, quoted
from hardplus._targets.codebook import Codebook, bit_names

# Headings of values that are also likely names of bits, so that only the cells tell.
_MAY_BE_VALUES = ("n", "p", "w", "wt", "prob", "probs", "prop", "pct", "size")
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ","}
_PREFIX = "bit_"


class Data(NamedTuple):
    """Bits or `MISSING`, shape (rows, len(names)), and where they may not have been read as they were meant."""

    rows: Bits
    names: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    # Whether the columns came with names.
    is_headed: bool = False
    # If they were read from text with a column for each bit, that text.
    source: Source | None = None


def read_data(data: ArrayLike | PathLike | Source, names: Sequence[str], codebook: Codebook | None = None) -> Data:
    """A header that holds all these names picks the columns. So does one that names the variables of a `codebook`."""
    names, codebook = tuple(names), codebook or Codebook(len(names), tuple(names))
    if not isinstance(data, str | os.PathLike | Source):
        return Data(read_array(data, names, codebook), names, is_headed=hasattr(data, "columns"))
    source = data if isinstance(data, Source) else read_source(data, MAX_UNPACKED_BYTES)
    with blaming(source.name):
        if source.data.startswith(np.lib.format.MAGIC_PREFIX) or source.suffix == ".npy":
            return Data(as_rows(read_npy(source.data), len(names), may_miss=True), names)
        if codebook.visible == len(names) and (reads := read_values(source, codebook, may_miss=True)):
            return Data(reads.repeated(), names, is_headed=True)
        source, warnings = with_gaps_marked(source, len(names))
        table = _text_rows(source, names)
        return table._replace(warnings=warnings + table.warnings)


def _text_rows(source: Source, names: Sequence[str]) -> Data:
    sheet = Sheet(source, may_miss=True)
    columns = _columns(sheet, names)
    spare = sorted(set(sheet.columns) - set(columns))
    suspect = next((column for column in spare if heading_key(sheet.labels[column]) in _MAY_BE_VALUES), None)
    rows, cells = sheet.read(columns, suspect)
    if suspect is not None and any(is_number(cell) and bit_code(cell) == NO_BIT for _, cell in cells):
        raise _gives_values(sheet, suspect)
    if rows.shape[1] != len(names):
        cause = f"expected {counted(len(names), 'column')}, like the model's visible units"
        raise InputError(f"{cause}, but found {rows.shape[1]}", line=sheet.first.line)
    return Data(
        rows, tuple(names), tuple(sheet.warnings), any(sheet.labels), source if len(columns) == len(names) else None
    )


def _gives_values(sheet: Sheet, column: int) -> InputError:
    cause = f"the column {quoted(sheet.labels[column])} gives values, but each row counts once here"
    return InputError(f"{cause}; repeat the rows, or delete the column", line=sheet.header_line)


def _columns(sheet: Sheet, names: Sequence[str]) -> list[int]:
    folded, wanted = [label.casefold() for label in sheet.labels], [name.casefold() for name in names]
    for column in sheet.value_columns():
        if folded[column] not in wanted:
            raise _gives_values(sheet, column)
    for given, known in ((sheet.labels, names), (folded, wanted)):
        places = {label: column for column, label in enumerate(given)}
        chosen = set(known)
        if len(chosen) == len(known) == sum(label in chosen for label in given) and chosen <= set(places):
            return [places[name] for name in known]
    # Default names say nothing about order: x0, x1, x2 may well stand for x1, x2, x3.
    positions = {name: position for position, name in enumerate(wanted) if name != f"x{position + 1}"}
    for position, column in enumerate(sheet.columns):
        if positions.get(folded[column], position) != position:
            missing = next((name for name in names if folded.count(name.casefold()) != 1), names[0])
            cause = f"the header has some of the model's names in another order, but no single column {missing!r}"
            raise InputError(cause, line=sheet.header_line)
    return sheet.columns


def check_destination(path: PathLike, names: Sequence[str], what: str = "samples") -> None:
    check_path(path)
    suffix = _suffix(path)
    if suffix not in (".npy", *_SEPARATORS):
        raise InputError(
            f"{what} are written to .npy, {', '.join(_SEPARATORS)}: give the file one of these endings", path
        )
    if suffix != ".npy" and not names:
        raise InputError("the model has no visible units, and text cannot hold empty rows: write to .npy", path)
    check_writable(path)


def check_table_destination(path: PathLike) -> None:
    check_path(path)
    if _suffix(path) not in _SEPARATORS:
        raise InputError(f"the rows are written to {', '.join(_SEPARATORS)}: give the file one of these endings", path)
    check_writable(path)


def write_rows(stream: BinaryIO, path: PathLike, rows: Iterable[Iterable[object]]) -> None:
    """Write rows of numbers, of None for an empty cell, and of text that is `inert`."""
    text = io.StringIO()
    csv.writer(text, delimiter=_SEPARATORS[_suffix(path)], lineterminator="\n").writerows(rows)
    stream.write(text.getvalue().encode(errors="backslashreplace"))


def write_numbers(path: PathLike, numbers: Floats, header: Sequence[str] = ()) -> None:
    """Write an array with one number, or one row of them, for each row of data."""
    with open_atomically(path) as stream:
        if _suffix(path) == ".npy":
            np.lib.format.write_array_header_1_0(stream, np.lib.format.header_data_from_array_1_0(numbers))
            stream.write(numbers.data)
        else:
            rows = (map(_plain, row.tolist()) for row in numbers.reshape(len(numbers), -1))
            write_rows(stream, path, chain([map(inert, header)] if header else [], rows))


def write_filled(path: PathLike, data: Data, chances: Floats) -> None:
    """Write data with these in place of its bits. Text that was read keeps its order, and its other columns."""
    if data.source is None or _suffix(path) == ".npy":
        write_numbers(path, chances, data.names if data.is_headed else ())
        return
    sheet = Sheet(data.source, may_miss=True)
    columns = _columns(sheet, data.names)

    def rows() -> Iterator[list[object]]:
        if data.is_headed:
            yield [*map(inert, sheet.labels)]
        for (_, cells), numbers in zip(sheet.records(max(columns)), chances, strict=True):
            filled = dict(zip(columns, map(_plain, numbers.tolist()), strict=True))
            cells = cells + [""] * (len(sheet.labels) - len(cells))
            yield [filled.get(column, cell if is_number(cell) else inert(cell)) for column, cell in enumerate(cells)]

    with open_atomically(path) as stream:
        write_rows(stream, path, rows())


def _plain(number: float) -> float:
    return int(number) if number in (0, 1) else number


class SampleWriter:
    """Writes `count` rows in all, a block at a time. `warnings` says if the names could not be the header."""

    def __init__(self, stream: BinaryIO, path: PathLike, names: Sequence[str], count: int) -> None:
        self._stream, self._names, self._count = stream, names, count
        self._separator, self._has_begun = _SEPARATORS.get(_suffix(path)), False
        self.warnings: tuple[str, ...] = ()

    def write(self, states: Bits) -> None:
        if not self._has_begun:
            self._begin(states)
        self._stream.write(states.tobytes() if self._separator is None else _body(states, self._separator))

    def _begin(self, states: Bits) -> None:
        names, separator, self._has_begun = self._names, self._separator, True
        if separator is None:
            fields = {"descr": "|u1", "fortran_order": False, "shape": (self._count, len(names))}
            np.lib.format.write_array_header_1_0(self._stream, fields)
            return
        # Names such as 1 or true would pass for a row of bits, and others for a title or a comment.
        fault = "the model's names would not read back as a header, so"
        choices = [
            (_header([inert(name) for name in names], separator), ()),
            (_header([_PREFIX + name for name in names], separator), (f"{fault} each has {_PREFIX} in front",)),
        ]
        readable = (choice for choice in choices if _reads_back(choice[0], states, names, separator))
        header, self.warnings = next(readable, (b"", (f"{fault} the file has none",)))
        self._stream.write(header)


class ValueWriter:
    """As `SampleWriter`, for text in the source's variables. A cell is empty where a variable's bits are no code.

    Bits that have names of their own, as a multiplier's do, come first.
    """

    warnings: tuple[str, ...] = ()

    def __init__(self, stream: BinaryIO, path: PathLike, codebook: Codebook) -> None:
        self._stream, self._codebook, self._path = stream, codebook, path
        names = codebook.bit_names
        self._bits = [
            unit
            for each in codebook.coded.values()
            if [names[unit] for unit in each.units] != bit_names(each.name, each.values, each.encoding)
            for unit in each.units
        ]
        headings = *(names[unit] for unit in self._bits), *codebook.names
        stream.write(_header(list(map(inert, headings)), _SEPARATORS[_suffix(path)]))

    def write(self, states: Bits) -> None:
        rows = np.hstack([states[:, self._bits].astype(object), cells_of(self._codebook, states)])
        write_rows(self._stream, self._path, rows.tolist())


def cells_of(codebook: Codebook, states: Bits) -> NDArray[Any]:
    """Return the variables' values as `write_rows` takes them, shape (rows, variables)."""
    values = codebook.decode(states)[0]
    for place, variable in codebook.coded.items():
        if isinstance(variable.values, tuple):
            values[:, place] = [inert(each) if isinstance(each, str) else each for each in values[:, place]]
    return values


def sample_writer(stream: BinaryIO, path: PathLike, codebook: Codebook, count: int) -> SampleWriter | ValueWriter:
    """An array holds bits, since it has no place for names."""
    if codebook.coded and _suffix(path) != ".npy":
        return ValueWriter(stream, path, codebook)
    return SampleWriter(stream, path, codebook.bit_names, count)


def _suffix(path: PathLike) -> str:
    """A pipe, such as /dev/stdout, needs no ending."""
    return Path(path).suffix.lower() or (".csv" if is_stream(path) else "")


def inert(name: str) -> str:
    """Mark as text what a spreadsheet would run as a formula."""
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name


def _header(labels: Sequence[str], separator: str) -> bytes:
    line = io.StringIO()
    printable = ["".join(character if character.isprintable() else " " for character in label) for label in labels]
    # Quotes keep another program's separator from cutting a name in two.
    quoting: Any = csv.QUOTE_ALL if set("".join(printable)) & set(",;| #") else csv.QUOTE_MINIMAL
    csv.writer(line, delimiter=separator, lineterminator="\n", quoting=quoting).writerow(printable)
    return line.getvalue().encode()


def _body(states: Bits, separator: str) -> bytes:
    text = np.full((len(states), 2 * states.shape[1]), ord(separator), dtype=np.uint8)
    text[:, ::2], text[:, -1] = states + ord("0"), ord("\n")
    return text.tobytes()


def _reads_back(header: bytes, states: Bits, names: Sequence[str], separator: str) -> bool:
    # The real first rows, which decide how the header is read, and then each column's number in binary.
    numbers = np.arange(len(names)) >> np.arange(len(names).bit_length())[:, None] & 1
    probe = np.vstack([states[:3], numbers[: None if len(states) >= 3 else 0]]).astype(np.uint8)
    try:
        return np.array_equal(_text_rows(Source("samples", header + _body(probe, separator)), names).rows, probe)
    except InputError:
        return False
