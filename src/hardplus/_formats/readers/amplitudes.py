"""A wave function as a target: one amplitude for each state, whose square is that state's probability."""

import math
import re
from itertools import islice

import numpy as np

from hardplus._core.errors import InputError
from hardplus._formats.numerals import decimal_mark, is_number, read_exact
from hardplus._formats.readers.table import Options
from hardplus._formats.sheets.cells import NO_BIT, Row, bit_code, is_value, split_row
from hardplus._formats.sheets.headings import VALUE_COLUMNS, heading_key
from hardplus._formats.source import Source
from hardplus._support.wording import counted, quoted
from hardplus._targets.numbers import Exact, logarithms
from hardplus._targets.outline import Outline
from hardplus._targets.target import Target

# How far from 1 the squares may add up, in a file that is to be recognised without being named.
_NORM_ERROR = 1e-3
_LINES_SNIFFED = 200
_FRACTION = re.compile(r"[+-]?(?:0?[.,][0-9]|[0-9][.,0-9]*e-)", re.IGNORECASE)
_PHASES = "the amplitudes differ in sign or phase, which was dropped: a fidelity is then at most the one computed"


def holds_amplitudes(source: Source) -> bool:
    """Whether the text is one or two columns of 2^n numbers, not all of them bits, whose squares add up to 1.

    Raise InputError if it is not, though most of its rows begin with a fraction, as those of no other table do.
    """
    # A long line is no amplitude, and need not be split.
    top = [_split(number, line).cells for number, line in islice(source.lines(), _LINES_SNIFFED) if len(line) < 200]
    narrow = [cells for cells in top if 0 < len(cells) <= 2]
    firsts = [cells[0] for cells in narrow if _FRACTION.match(cells[0]) and bit_code(cells[0]) == NO_BIT]
    if not firsts or any(heading_key(cell) in VALUE_COLUMNS for cells in narrow for cell in cells):
        return False
    try:
        norm = sum(real * real + imaginary * imaginary for real, imaginary in _amplitudes(source))
        if not 1 - _NORM_ERROR <= norm <= 1 + _NORM_ERROR:
            raise InputError("these are no bits, and if they are amplitudes they are not normalised: give --format psi")
    except InputError:
        if 2 * len(firsts) > len(top):
            raise
        return False
    return True


def read_amplitudes(source: Source, _: Options) -> Target:
    amplitudes = _amplitudes(source)
    values, error = logarithms(real**2 + imaginary**2 for real, imaginary in amplitudes)
    outline = Outline(visible := len(values).bit_length() - 1)
    outline.add_table(range(1, visible + 1), values, error)
    # Overlap with the largest one. If all share its phase, that is the product of the two sizes.
    first, second = amplitudes[int(np.argmax(values))]
    if any(re * first + im * second < 0 or not math.isclose(im * first, re * second) for re, im in amplitudes):
        outline.warnings.append(_PHASES)
    forbidden = f"{np.count_nonzero(np.isinf(values))} of {len(values)} states forbidden"
    return Target._of(outline, f"amplitudes, {outline.variables}, {forbidden}; f = ln of each one's squared size")


def _amplitudes(source: Source) -> list[tuple[Exact, Exact]]:
    """Return the real and the imaginary part in each row. Lines of words above the first are titles."""
    rows: list[Row] = []
    for number, line in source.lines():
        row = _split(number, line)
        if row.is_comment or not row.cells or not (rows or all(map(is_value, row.cells))):
            continue
        if len(row.cells) > 2 or not all(map(is_number, row.cells)):
            raise InputError(f"expected an amplitude, or its real and imaginary part, not {quoted(line)}", line=number)
        rows.append(row)
    if len(rows) < 2 or len(rows) & len(rows) - 1:
        raise InputError(f"n bits have 2^n amplitudes, but this file has {counted(len(rows), 'row')} of numbers")
    mark = decimal_mark([(row.line, cell) for row in rows for cell in row.cells])
    numbers = [[read_exact(cell, "an amplitude", row.line, mark) for cell in row.cells] for row in rows]
    return [(parts[0], sum(parts[1:])) for parts in numbers]


def _split(number: int, line: str) -> Row:
    """In numbers that spaces part, a comma marks decimals."""
    return split_row(number, line, only=" " if " " in line and all(map(is_number, line.split())) else None)
