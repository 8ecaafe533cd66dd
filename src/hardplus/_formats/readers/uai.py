"""Markov and Bayesian networks, and their evidence, in the formats of the UAI competitions."""

import math
import os
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import InputError
from hardplus._core.variables import Variable
from hardplus._formats.numerals import MAX_COUNT, decimal_mark, read_count, read_decimal, read_exact
from hardplus._formats.readers.table import Options
from hardplus._formats.source import COMPRESSED, PathLike, Source
from hardplus._support.names import MAX_VARIABLES
from hardplus._support.wording import counted, listed, quoted
from hardplus._targets.numbers import Value, logarithms, rounded
from hardplus._targets.outline import Outline
from hardplus._targets.target import Target

_KINDS = ("MARKOV", "BAYES")
_MAX_SCOPE, _MAX_STATES = 24, 1 << 24
_COMMENT = re.compile(r"c(\s|$)", re.IGNORECASE)
_MINUS_INFINITY = re.compile(r"-(inf|infinity|∞)", re.IGNORECASE)
# Published networks miss 1 by rounding, with as few as three decimals.
_SUM_TOLERANCE = 2e-3


class Factor(NamedTuple):
    """A table over variables that are numbered from 1. It holds ln of the potentials, each within `error`."""

    scope: list[int]
    logs: Floats
    error: float


class FactorList(NamedTuple):
    kind: str
    # How many values each variable has.
    sizes: list[int]
    factors: list[Factor]
    # Why it may not be what its author meant.
    warnings: tuple[str, ...]


class _Words:
    """A file's words in order, without its comments."""

    def __init__(self, source: Source) -> None:
        lines = ((number, line) for number, line in source.lines() if not _COMMENT.match(line))
        self._words = ((number, word) for number, line in lines for word in line.partition("#")[0].split())
        self.line = 1

    def __iter__(self) -> "_Words":
        return self

    def __next__(self) -> str:
        self.line, word = next(self._words)
        return word

    def take(self, what: str) -> str:
        if (word := next(self, None)) is None:
            raise InputError(f"the file ends before {what}; is it truncated?", line=self.line)
        return word

    def count(self, what: str, limit: int = MAX_COUNT) -> int:
        word = self.take(what)
        return read_count(word, what, self.line, limit)


def read_uai(source: Source, options: Options) -> Target:
    return _target(source, options, holds_logs=source.suffix == ".lg")


def read_lg(source: Source, options: Options) -> Target:
    return _target(source, options, holds_logs=True)


def _target(source: Source, options: Options, *, holds_logs: bool) -> Target:
    kind, sizes, factors, warnings = read_network(source, holds_logs=holds_logs)
    outline, zeros = Outline(len(sizes)), sum(int(np.isinf(factor.logs).sum()) for factor in factors)
    for number, size in enumerate(sizes, start=1):
        outline.declare(number, range(size))
    for number, factor in enumerate(factors):
        with outline.constraint(label=f"factor {number}"):
            outline.add_table(*factor)
    outline.warnings += warnings
    description = f"UAI {kind}, {outline.variables}, {counted(len(factors), 'factor')}"
    description += f", {counted(zeros, 'forbidding zero')}" if zeros else ""
    meaning = "the sum of the entries, as natural logarithms" if holds_logs else "ln of the product of the potentials"
    return Target._of(outline, f"{description}; f = {meaning}", options.encoding)


def read_network(source: Source, *, holds_logs: bool) -> FactorList:
    words = _Words(source)
    kind = _read_kind(source, words)
    visible, sizes = words.count("the number of variables", MAX_VARIABLES), []
    for variable in range(visible):
        sizes.append(words.count("the number of states of each variable", _MAX_STATES))
        if not sizes[-1]:
            raise InputError(f"variable {variable} has no state", line=words.line)
    scopes = [_read_scope(words, visible) for _ in range(words.count("the number of factors"))]
    tables = [_read_entries(words, factor, [sizes[each - 1] for each in scope]) for factor, scope in enumerate(scopes)]
    if (extra := next(words, None)) is not None:
        raise InputError(f"{quoted(extra)} follows the last of the {len(scopes)} factors declared", line=words.line)

    mark = decimal_mark([cell for table in tables for cell in table])
    factors = []
    for scope, table in zip(scopes, tables, strict=True):
        if holds_logs:
            factors.append(Factor(scope, *rounded(_logarithm(text, line, mark) for line, text in table)))
        else:
            factors.append(Factor(scope, *logarithms(_potential(text, line, mark) for line, text in table)))
    return FactorList(kind, sizes, factors, _unnormalised(factors, sizes) if kind == "BAYES" else ())


def is_normalised(logs: Floats, size: int) -> bool:
    """Whether a table is a distribution of its last variable, which has so many values."""
    with np.errstate(over="ignore", under="ignore"):
        return bool(np.abs(np.exp(logs).reshape(-1, size).sum(axis=1) - 1).max() <= _SUM_TOLERANCE)


def _unnormalised(factors: list[Factor], sizes: list[int]) -> tuple[str, ...]:
    tables = enumerate((logs, sizes[scope[-1] - 1] if scope else 1) for scope, logs, _ in factors)
    wrong = [str(number) for number, table in tables if not is_normalised(*table)]
    if not wrong:
        return ()
    return (
        f"the network is BAYES, but rows of factor{'s' * (len(wrong) > 1)} {listed(wrong)} (numbered from 0) do not "
        "sum to 1. They were taken as written; the child must come last in its scope, and vary fastest in the table",
    )


def _read_kind(source: Source, words: _Words) -> str:
    """Skip any title, which ends where a line holds the kind alone."""
    start = next((number for number, line in source.lines() if line.upper() in _KINDS), 0)
    word = words.take("MARKOV or BAYES")
    while words.line < start:
        word = words.take("MARKOV or BAYES")
    if word.upper() not in _KINDS:
        raise InputError(f"expected MARKOV or BAYES, not {quoted(word)}", line=words.line)
    return word.upper()


def _read_scope(words: _Words, visible: int) -> list[int]:
    scope: list[int] = []
    for _ in range(words.count("the size of a factor's scope", _MAX_SCOPE)):
        _check_variable(variable := words.count("a variable of a factor's scope"), visible, words.line)
        if variable + 1 in scope:
            raise InputError(f"variable {variable} is twice in one scope", line=words.line)
        scope.append(variable + 1)
    return scope


def _check_variable(variable: int, visible: int, line: int) -> None:
    if variable >= visible:
        raise InputError(f"there is no variable {variable}: the {visible} are numbered from 0", line=line)


def _read_entries(words: _Words, factor: int, shape: list[int]) -> list[tuple[int, str]]:
    if (size := words.count(f"the number of entries of factor {factor}")) != math.prod(shape):
        cause = f"factor {factor} declares {size} entries, but its scope of {len(shape)} needs {math.prod(shape)}"
        raise InputError(cause, line=words.line)
    entries, what = [], f"the last entry of factor {factor}"
    for _ in range(size):
        word = words.take(what)
        entries.append((words.line, word))
    return entries


def _potential(text: str, line: int, mark: str) -> Decimal:
    if (potential := read_decimal(text, "a finite potential", line, mark)) < 0:
        raise InputError(f"the potential {quoted(text)} is negative; logarithms need the extension .LG", line=line)
    return potential


def _logarithm(text: str, line: int, mark: str) -> Value:
    return None if _MINUS_INFINITY.fullmatch(text) else read_exact(text, "a logarithm or -inf", line, mark)


def evidence_beside(path: PathLike) -> Path | None:
    """Return the .evid file of a .uai file, if it has one."""
    model = Path(path)
    plain = model.with_suffix("") if model.suffix.lower() in COMPRESSED else model
    for base in model, plain, plain.with_suffix(""):
        for suffix in ".evid", ".EVID", ".evid.gz":
            if os.path.isfile(candidate := f"{base}{suffix}"):  # noqa: PTH113 - Path.is_file raises on long names
                return Path(candidate)
    return None


def read_evidence(source: Source, variables: Sequence[Variable]) -> dict[str, object]:
    """Return the value of each variable that is observed, by its name. The file numbers both from 0."""
    words = _Words(source)
    cells = [(read_count(word, "a whole number", words.line, MAX_COUNT), words.line) for word in words]
    # The form of 2010 begins with the number of cases, on a line of its own.
    if cells and len(cells) % 2 == 0 and cells[0][0] == 1 and cells[0][1] < cells[1][1]:
        cells = cells[1:]
    if not cells or len(cells) != 1 + 2 * cells[0][0]:
        cause = "expected one case: a count, and then as many pairs of a variable and its value"
        raise InputError(cause, line=cells[0][1] if cells else 1)
    values: dict[str, object] = {}
    for (number, line), (index, _) in zip(cells[1::2], cells[2::2], strict=True):
        _check_variable(number, len(variables), line)
        if index >= (variable := variables[number]).size:
            raise InputError(
                f"variable {number} has {counted(variable.size, 'state')}, so it cannot be {index}", line=line
            )
        if values.setdefault(variable.name, variable.values[index]) != variable.values[index]:
            raise InputError(f"variable {number} is given two values", line=line)
    return values
