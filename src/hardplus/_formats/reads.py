"""A device's reads: DATA or a dimod SampleSet, which may have columns for hidden units, energies and counts."""

import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardplus._core.arrays import Bits, Ints
from hardplus._core.errors import InputError
from hardplus._formats.numerals import read_count
from hardplus._formats.readers.dimod_models import is_dimod_object
from hardplus._formats.sheets.cells import Row, is_missing, split_row
from hardplus._formats.sheets.headings import MAX_TITLES, VALUE_COLUMNS, heading_key, split_rows
from hardplus._formats.sheets.sheet import Sheet
from hardplus._formats.source import MAX_UNPACKED_BYTES, PathLike, Source, blaming, read_npy, read_source, suffix_of
from hardplus._support.arguments import MISSING, as_rows, require
from hardplus._support.names import distinct_names
from hardplus._support.wording import counted, listed, quoted
from hardplus._targets.codebook import Codebook

_MOST_OCCURRENCES = 10**12


class Reads(NamedTuple):
    states: Bits
    # How often each row was read, unless each was once.
    counts: Ints | None = None
    warnings: tuple[str, ...] = ()
    # False if the rows were counted or sorted, and so may not stand as they were read.
    in_order: bool = True

    def repeated(self) -> Bits:
        """Return each row as often as it was read."""
        if self.counts is not None and int(self.counts.sum()) * self.states.shape[1] > MAX_UNPACKED_BYTES:
            raise InputError(f"with their counts, the reads have more than the limit of {MAX_UNPACKED_BYTES:,} bits")
        return self.states if self.counts is None else np.repeat(self.states, self.counts, axis=0)


class Columns(NamedTuple):
    """Which bits are wanted. Where there are no names to go by, they come first, in a row of one of these widths."""

    codebook: Codebook
    widths: Sequence[int]

    def of_bits(self, labels: Sequence[Hashable]) -> list[int] | None:
        """Return the place of each bit among the labels, or None if they name no bit and no variable."""
        names, given = self.codebook.bit_names, Counter(map(_folded, labels))
        if (places := _places(names, labels)) is not None:
            return places
        for wanted in (names, self.codebook.names):
            if any(_folded(name) in given for name in wanted):
                faults = [name for name in wanted if given[_folded(name)] != 1]
                raise InputError(f"columns are matched by name, and there is no single one for {listed(faults)}")
        return None

    def first_of(self, rows: Bits) -> Bits:
        if rows.shape[1] not in self.widths:
            widths = " or ".join(map(str, dict.fromkeys(self.widths)))
            raise InputError(f"the rows have {counted(rows.shape[1], 'column')}, and without names they need {widths}")
        return rows[:, : self.codebook.visible]

    def named_in(self, labels: Sequence[Hashable], take: Callable[[list[int]], NDArray[Any]]) -> Bits | None:
        """Return the bits of a table, some of whose columns `take` gives, or None if its labels tell nothing."""
        if (places := _places_of_values(self.codebook, labels)) is not None:
            return self.codebook.encode(list(take(places).T), "a row")
        return None if (places := self.of_bits(labels)) is None else as_rows(take(places))


def _folded(label: Hashable) -> str:
    return normalize("NFC", str(label)).casefold()


def _places(names: Sequence[str], labels: Sequence[Hashable]) -> list[int] | None:
    """Return where each name stands, if each does just once: as it is, or else in any letter case."""
    for spelled in (str, _folded):
        given, wanted = list(map(spelled, labels)), list(map(spelled, names))
        places, known = {label: place for place, label in enumerate(given)}, set(wanted)
        if len(wanted) == len(known) == sum(label in known for label in given) and known <= places.keys():
            return [places[name] for name in wanted]
    return None


def _places_of_values(codebook: Codebook, labels: Sequence[Hashable]) -> list[int] | None:
    """Return where each variable stands, if the labels name all of those, and not all of the bits."""
    return _places(codebook.names, labels) if codebook.coded and _places(codebook.bit_names, labels) is None else None


def is_sample_set(samples: object) -> bool:
    """Whether this is one, or has the name of a saved one."""
    is_saved = isinstance(samples, str | os.PathLike) and suffix_of(samples) == ".json"
    return is_saved or (is_dimod_object(samples) and hasattr(samples, "record"))


def read_reads(samples: ArrayLike | PathLike | Source, columns: Columns) -> Reads:
    if not isinstance(samples, str | os.PathLike | Source):
        return (_of_sample_set if is_sample_set(samples) else _of_table)(samples, columns)
    source = samples if isinstance(samples, Source) else read_source(samples, MAX_UNPACKED_BYTES)
    with blaming(source.name):
        if source.data.startswith(np.lib.format.MAGIC_PREFIX) or source.suffix == ".npy":
            return _of_table(read_npy(source.data), columns)
        if source.text.lstrip().startswith("{"):
            return _of_sample_set(_saved_sample_set(source), columns)
        return _of_text(source, columns)


def read_sample(samples: ArrayLike | PathLike) -> tuple[Reads, list[str]]:
    """Read rows for which there is no model yet. Also return the names of their columns, if they have any."""
    if not isinstance(samples, str | os.PathLike):
        return _named_table(samples)
    source = read_source(samples, MAX_UNPACKED_BYTES)
    with blaming(source.name):
        if source.data.startswith(np.lib.format.MAGIC_PREFIX) or source.suffix == ".npy":
            return _named_table(read_npy(source.data))
        if source.text.lstrip().startswith("{"):
            return _named_table(_saved_sample_set(source))
        sheet = Sheet(source)
        values, count_column = _value_columns(sheet.labels, ())
        if values and count_column is None:
            cause = f"the column {quoted(sheet.labels[values[0]])} gives values, but each row counts once here"
            raise InputError(f"{cause}; delete it, or fit the table by compile --best-effort", line=sheet.header_line)
        columns = [column for column in sheet.columns if column not in values]
        states, cells = sheet.read(columns, count_column)
        labels = [sheet.labels[column] for column in columns]
        names = distinct_names(labels) if len(labels) == states.shape[1] and any(labels) else []
        return _with_counts(states, _counts(cells))._replace(warnings=tuple(sheet.warnings)), names


def _named_table(table: Any) -> tuple[Reads, list[str]]:
    if is_sample_set(table):
        reads = _with_counts(as_rows(table.record.sample), table.record.num_occurrences)
        return reads, distinct_names(map(str, table.variables))
    return Reads(as_rows(table)), distinct_names(map(str, getattr(table, "columns", ())))


def _of_table(table: Any, columns: Columns) -> Reads:
    """Take an array, or a DataFrame such as dimod makes."""
    labels = list(getattr(table, "columns", ()))
    if not labels or (states := columns.named_in(labels, lambda places: table.iloc[:, places].to_numpy())) is None:
        return Reads(columns.first_of(as_rows([table] if np.ndim(table) == 1 else table)))
    is_counted = "num_occurrences" in labels and "num_occurrences" not in columns.codebook.names
    return _with_counts(states, table["num_occurrences"] if is_counted else 1)


def _of_sample_set(samples: Any, columns: Columns) -> Reads:
    labels, rows = list(samples.variables), samples.record.sample
    if (states := columns.named_in(labels, lambda places: rows[:, places])) is None:
        if set(labels) != set(range(len(labels))):
            theirs, ours = listed(list(map(str, labels))), listed(columns.codebook.bit_names)
            raise InputError(f"the samples are of {theirs}, and not of {ours}")
        states = columns.first_of(as_rows(rows[:, np.argsort(labels)]))
    rises = np.diff(samples.record.energy)
    is_sorted = bool(rises.any() and rises.min() >= 0)
    return _with_counts(states, samples.record.num_occurrences)._replace(in_order=not is_sorted)


def _saved_sample_set(source: Source) -> Any:
    dimod = require("dimod", "interop", "Reading a SampleSet")
    try:
        return dimod.SampleSet.from_serializable(json.loads(source.text))
    except Exception as error:  # dimod raises many kinds
        raise InputError(f"expected the JSON of dimod's SampleSet.to_serializable(), but got {error!r}") from error


def _of_text(source: Source, columns: Columns) -> Reads:
    if (reads := read_values(source, columns.codebook)) is not None:
        return reads
    sheet = Sheet(source)
    places = columns.of_bits(sheet.labels) if any(sheet.labels) else None
    values, count_column = _value_columns(sheet.labels, places or ())
    others = [column for column in sheet.columns if column not in values]
    states, cells = sheet.read(places or others, count_column)
    warnings = sheet.warnings
    if places is None:
        states = columns.first_of(states)
        if sum(bool(sheet.labels[column]) for column in others) > 1:
            warnings.append("the header has none of the model's names, so the columns were taken in order")
    return _with_counts(states, _counts(cells))._replace(warnings=tuple(warnings))


def read_values(source: Source, codebook: Codebook, *, may_miss: bool = False) -> Reads | None:
    """Read a table of the source's variables, as `sample` writes it. Return None unless its header says that it is."""
    rows = (row for row in split_rows(source.lines()) if not row.is_comment)
    for header in islice(rows, MAX_TITLES if codebook.coded else 0):
        if (places := _places_of_values(codebook, header.cells)) is not None:
            return _of_values(source, header, places, codebook, may_miss)
    return None


def _of_values(source: Source, header: Row, places: list[int], codebook: Codebook, may_miss: bool) -> Reads:
    lines = ((number, line) for number, line in source.lines() if number > header.line)
    rows = (split_row(number, line, only=header.separator) for number, line in lines)
    kept = [row for row in rows if row.cells and not row.is_comment and row.cells != header.cells]
    if not kept:
        raise InputError("there are no rows below the header")
    width, count_column = len(header.cells), _value_columns(header.cells, places)[1]
    for row in (row for row in kept if len(row.cells) > width):
        raise InputError(f"expected {counted(width, 'column')}, but found {len(row.cells)}", line=row.line)
    table = np.array([[*row.cells, *[""] * (width - len(row.cells))] for row in kept], dtype=object)
    cells = [] if count_column is None else list(zip((row.line for row in kept), table[:, count_column], strict=True))
    states = _encoded(codebook, table[:, places]) if may_miss else codebook.encode(list(table[:, places].T), "a row")
    return _with_counts(states, _counts(cells))


def _encoded(codebook: Codebook, table: NDArray[Any]) -> Bits:
    """Encode a column for each variable. All the bits of a value that is missing are `MISSING`."""
    columns, gaps = [], []
    for variable, cells in zip(codebook.variables, table.astype(str).T, strict=True):
        words = set(map(str, variable.values)) if isinstance(variable.values, tuple) else set()
        gaps.append(np.isin(cells, [cell for cell in set(cells.tolist()) - words if not cell or is_missing(cell)]))
        columns.append(np.where(gaps[-1], str(variable.values[0]), cells))
    states = codebook.encode(columns, "a row")
    for variable, is_gap in zip(codebook.variables, gaps, strict=True):
        states[np.ix_(is_gap, np.array(variable.units, dtype=np.int64))] = MISSING
    return states


def read_array(table: Any, names: Sequence[str], codebook: Codebook) -> Bits:
    """Take rows that may have missing cells. A DataFrame's columns go by name, if they have all the names."""
    labels = list(getattr(table, "columns", ()))
    if codebook.visible == len(names) and (places := _places_of_values(codebook, labels)):
        return _encoded(codebook, table.iloc[:, places].to_numpy())
    if places := _places(names, labels):
        table = table.iloc[:, places]
    is_one_row = np.ndim(table[:1] if isinstance(table, list | tuple) else table) == 1
    return as_rows([table] if is_one_row and len(table) else table, len(names), may_miss=True)


def _value_columns(labels: Sequence[str], taken: Collection[int]) -> tuple[list[int], int | None]:
    """Return the columns of energies and counts, and then the first of counts."""
    kinds = {at: key for at, key in enumerate(map(heading_key, labels)) if key in VALUE_COLUMNS and at not in taken}
    for column in (column for column, kind in kinds.items() if kind in ("probability", "weight")):
        raise InputError(f"the column {quoted(labels[column])} weighs the rows; if it counts them, head it 'count'")
    return list(kinds), next((column for column, kind in kinds.items() if kind == "count"), None)


def _counts(cells: Iterable[tuple[int, str]]) -> ArrayLike:
    # pandas writes 3.0 where a table has floats elsewhere.
    return [read_count(text.removesuffix(".0"), "a count", line, _MOST_OCCURRENCES) for line, text in cells] or 1


def _with_counts(states: Bits, occurrences: ArrayLike) -> Reads:
    counts = np.asarray(occurrences)
    if counts.dtype.kind not in "iuf" or not np.all((counts >= 0) & (counts <= _MOST_OCCURRENCES) & (counts % 1 == 0)):
        raise InputError(f"num_occurrences must be whole numbers from 0 to {_MOST_OCCURRENCES:,}")
    if not counts.any():
        raise InputError("every row has a count of 0")
    if np.all(counts == 1):
        return Reads(states, in_order=not counts.ndim)
    return Reads(states[counts > 0], counts[counts > 0].astype(np.int64))
