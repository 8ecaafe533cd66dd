"""Rows of bits for a given model, from a two-dimensional .npy or from text."""

from collections.abc import Sequence

from hardplus._core.arrays import Bits
from hardplus._core.errors import InputError
from hardplus._formats.blame import blaming
from hardplus._formats.cells import NO_BIT, bit_code
from hardplus._formats.headings import heading_key
from hardplus._formats.numerals import is_number
from hardplus._formats.numpy_files import is_npy, read_npy
from hardplus._formats.sheet import Sheet
from hardplus._formats.source import MAX_UNPACKED_BYTES, PathLike, Source, read_source
from hardplus._support.arguments import as_rows
from hardplus._support.wording import counted, quoted

# Headings of values that are also likely names of bits, so that only the cells tell.
_MAY_BE_VALUES = ("n", "p", "w", "wt", "prob", "probs", "prop", "pct", "size")


def read_data(path: PathLike, names: Sequence[str]) -> Bits:
    """Return shape (rows, len(names)). A header that holds all these names picks the columns."""
    source = read_source(path, MAX_UNPACKED_BYTES)
    with blaming(source.name):
        if is_npy(source.data) or source.suffix == ".npy":
            return as_rows(read_npy(source.data), len(names))
        return text_rows(source, names)


def text_rows(source: Source, names: Sequence[str]) -> Bits:
    sheet = Sheet(source)
    columns = _columns(sheet, names)
    spare = sorted(set(sheet.columns) - set(columns))
    suspect = next((column for column in spare if heading_key(sheet.labels[column]) in _MAY_BE_VALUES), None)
    rows, cells = sheet.read(columns, suspect)
    if suspect is not None and any(is_number(cell) and bit_code(cell) == NO_BIT for _, cell in cells):
        raise _gives_values(sheet, suspect)
    if rows.shape[1] != len(names):
        cause = f"expected {counted(len(names), 'column')}, like the model's visible units"
        raise InputError(f"{cause}, but found {rows.shape[1]}", line=sheet.first.line)
    return rows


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
