"""Tables of values and samples as targets, from text or .npy."""

import re
from fractions import Fraction
from typing import Any

from numpy.typing import NDArray

from hardplus._core.errors import InputError
from hardplus._formats.numerals import ambiguous, decimal_mark, read_ratio
from hardplus._formats.readers.table import Options
from hardplus._formats.sheets.headings import heading_key
from hardplus._formats.sheets.records import Records, read_records
from hardplus._formats.sheets.sheet import Sheet
from hardplus._formats.source import Source, read_npy
from hardplus._support.names import distinct_names
from hardplus._support.wording import counted, quoted
from hardplus._targets.cases import DistinctRows
from hardplus._targets.numbers import Exact, Value, logarithms
from hardplus._targets.objective import Objective
from hardplus._targets.outline import Outline
from hardplus._targets.target import Target

_INFINITY = re.compile(r"([+-]?)(?:inf|infinity|∞)", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")

_Cells = list[tuple[int, str]]


def read_npy_file(source: Source, _: Options) -> Target:
    return array_target(read_npy(source.data))


def array_target(array: NDArray[Any]) -> Target:
    return Target.from_rows(array) if array.ndim == 2 and array.shape != (2, 2) else Target.from_table(array)


def read_sheet(source: Source, options: Options) -> Target:
    try:
        records = _read_bits(source)
    except InputError:
        if (others := read_records(source)) is None:
            raise
        records = others
    labels, kind, cells, width = records.labels, records.kind, records.cells, records.indices.shape[1]
    rows = DistinctRows(records.indices)
    outline = Outline(width, distinct_names(labels) if len(labels) == width and any(labels) else None)
    for number, values in enumerate(records.domains, start=1):
        outline.declare(number, values)
    outline.warnings += records.warnings
    if kind == "sample":
        rows.add_frequencies(outline)
        meaning = "f = ln of each row's relative frequency"
    else:
        mark = _decimal_mark(cells, kind, records.separator)
        meaning = _add_values(outline, rows, cells, [_value(*cell, kind, mark) for cell in cells], kind, options.beta)
    description = f"{'sample' if kind == 'sample' else 'table'}, {outline.variables}, {rows}; {meaning}"
    description += f"; {counted(records.titles, 'title line')} skipped" if records.titles else ""
    return Target._of(outline, description, options.encoding)


def _read_bits(source: Source) -> Records:
    sheet = Sheet(source)
    value_column = next(iter(sheet.value_columns()), None)
    if len(sheet.value_columns()) > 1:
        both = " and ".join(sheet.labels[column] for column in sheet.value_columns())
        raise InputError(f"only one column can give values, but there are {both}", line=sheet.header_line)
    kind = "sample" if value_column is None else heading_key(sheet.labels[value_column])
    columns = [column for column in sheet.columns if column != value_column]
    bits, cells = sheet.read(columns, value_column)
    labels = [sheet.labels[column] for column in columns]
    return Records(labels, [], bits, kind, cells, sheet.first.separator, sheet.titles, sheet.warnings)


def _add_values(
    outline: Outline, rows: DistinctRows, cells: _Cells, values: list[Value], kind: str, beta: float
) -> str:
    """Add the rows with their values, and say what those mean."""
    if kind in ("log_weight", "energy"):
        for first, second in rows.disagreements(values):
            raise InputError(f"line {cells[first][0]} gives the same state another {kind}", line=cells[second][0])
        energy = Objective(kind, beta) if kind == "energy" else None
        rows.add_exact(outline, [values[row] for row in rows.firsts], energy)
        return str(energy or "f = log_weight, so higher is likelier")
    totals: list[Exact] = [0] * len(rows.firsts)
    for row, (group, value) in enumerate(zip(rows.groups.tolist(), values, strict=True)):
        if kind == "probability" and (first := rows.firsts[group]) != row:
            cause = f"line {cells[first][0]} has the same state; to add the two, head the column 'weight'"
            raise InputError(cause, line=cells[row][0])
        totals[group] += value or 0
    rows.add_values(outline, *logarithms(totals))
    if kind == "count" and all(isinstance(total, int) and total < 1 << 53 for total in totals):
        outline.sample_size = int(sum(totals))
    return f"f = ln {kind}" + ", added up over equal rows" * (len(totals) < len(values))


def _decimal_mark(cells: _Cells, kind: str, separator: str) -> str:
    numbers = [(line, text.rstrip("% ")) for line, text in cells]
    marked = [(line, text) for line, text in numbers if "." in text or "," in text]
    # Counts are whole as a rule, so 1,234 among commas has thousands, and 1.234 among semicolons may.
    if kind == "count" and marked and all(_GROUPED.fullmatch(text) for _, text in marked):
        if separator == "," and all("," in text for _, text in marked):
            return "."
        if separator != "," and not all(text.endswith(".000") for _, text in numbers):
            raise ambiguous(*marked[0])
    return decimal_mark(numbers)


def _value(line: int, text: str, kind: str, mark: str) -> Value:
    infinity = _INFINITY.fullmatch(text)
    if infinity and kind == ("log_weight" if infinity[1] == "-" else "energy"):
        return None
    number = read_ratio(text.removesuffix("%").rstrip(), f"a finite {kind}", line, mark)
    value = Fraction(number, 100) if text.endswith("%") else number
    if value < 0 and kind not in ("log_weight", "energy"):
        raise InputError(f"a {kind} cannot be negative, as {quoted(text)} is", line=line)
    return value
