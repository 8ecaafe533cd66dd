"""Markov and Bayesian networks over binary variables, in the format of the UAI competitions."""

import re
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import InputError
from hardplus._formats.numerals import MAX_COUNT, decimal_mark, read_count, read_decimal, read_exact
from hardplus._formats.options import Options
from hardplus._formats.source import Source
from hardplus._support.names import MAX_VARIABLES
from hardplus._support.wording import counted, listed, quoted, variables
from hardplus._targets.draft import Draft
from hardplus._targets.numbers import Value, logarithms, rounded
from hardplus._targets.target import Target

_KINDS = ("MARKOV", "BAYES")
_MAX_SCOPE = 24
_COMMENT = re.compile(r"c(\s|$)", re.IGNORECASE)
_MINUS_INFINITY = re.compile(r"-(inf|infinity|∞)", re.IGNORECASE)
# Published networks miss 1 by rounding, with as few as three decimals.
_SUM_TOLERANCE = 2e-3


class Factor(NamedTuple):
    """A table over variables that are numbered from 1. It holds ln of the potentials, each within `error`."""

    scope: list[int]
    logs: Floats
    error: float


class Network(NamedTuple):
    kind: str
    visible: int
    factors: list[Factor]
    # Why it may not be what its author meant.
    warnings: tuple[str, ...]


class Words:
    """A file's words in order, without its comments."""

    def __init__(self, source: Source) -> None:
        lines = ((number, line) for number, line in source.lines() if not _COMMENT.match(line))
        self._words = ((number, word) for number, line in lines for word in line.partition("#")[0].split())
        self.line = 1

    def __iter__(self) -> "Words":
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
    return _target(source, holds_logs=source.suffix == ".lg")


def read_lg(source: Source, options: Options) -> Target:
    return _target(source, holds_logs=True)


def _target(source: Source, *, holds_logs: bool) -> Target:
    kind, visible, factors, warnings = read_network(source, holds_logs=holds_logs)
    draft, zeros = Draft(), sum(int(np.isinf(factor.logs).sum()) for factor in factors)
    for factor in factors:
        draft.add_table(*factor)
    draft.warnings += warnings
    description = f"UAI {kind}, {variables(visible)}, {counted(len(factors), 'factor')}"
    description += f", {counted(zeros, 'forbidding zero')}" if zeros else ""
    meaning = "the sum of the entries, as natural logarithms" if holds_logs else "ln of the product of the potentials"
    return Target._of(draft, visible, f"{description}; f = {meaning}")


def read_network(source: Source, *, holds_logs: bool) -> Network:
    words = Words(source)
    kind = _read_kind(source, words)
    visible = words.count("the number of variables", MAX_VARIABLES)
    for variable in range(visible):
        if (size := words.count("the number of states of each variable")) != 2:
            cause = f"variable {variable} has {counted(size, 'state')}, but only binary variables are read"
            raise InputError(cause, line=words.line)
    scopes = [_read_scope(words, visible) for _ in range(words.count("the number of factors"))]
    tables = [_read_entries(words, factor, len(scope)) for factor, scope in enumerate(scopes)]
    if (extra := next(words, None)) is not None:
        raise InputError(f"{quoted(extra)} follows the last of the {len(scopes)} factors declared", line=words.line)

    mark = decimal_mark([cell for table in tables for cell in table])
    factors = []
    for scope, table in zip(scopes, tables, strict=True):
        if holds_logs:
            factors.append(Factor(scope, *rounded(_logarithm(text, line, mark) for line, text in table)))
        else:
            factors.append(Factor(scope, *logarithms(_potential(text, line, mark) for line, text in table)))
    return Network(kind, visible, factors, _unnormalised(factors) if kind == "BAYES" else ())


def _unnormalised(factors: list[Factor]) -> tuple[str, ...]:
    """Name the factors that are no distribution of their last variable."""
    with np.errstate(over="ignore"):
        sums = (np.exp(factor.logs).reshape(-1, 2 if factor.scope else 1).sum(axis=1) for factor in factors)
        wrong = [str(number) for number, each in enumerate(sums) if np.abs(each - 1).max() > _SUM_TOLERANCE]
    if not wrong:
        return ()
    return (
        f"the network is BAYES, but rows of factor{'s' * (len(wrong) > 1)} {listed(wrong)} (numbered from 0) do not "
        "sum to 1. They were taken as written; the child must come last in its scope, and vary fastest in the table",
    )


def _read_kind(source: Source, words: Words) -> str:
    """Skip any title, which ends where a line holds the kind alone."""
    start = next((number for number, line in source.lines() if line.upper() in _KINDS), 0)
    word = words.take("MARKOV or BAYES")
    while words.line < start:
        word = words.take("MARKOV or BAYES")
    if word.upper() not in _KINDS:
        raise InputError(f"expected MARKOV or BAYES, not {quoted(word)}", line=words.line)
    return word.upper()


def _read_scope(words: Words, visible: int) -> list[int]:
    scope: list[int] = []
    for _ in range(words.count("the size of a factor's scope", _MAX_SCOPE)):
        if (variable := words.count("a variable of a factor's scope")) >= visible:
            raise InputError(f"there is no variable {variable}: the {visible} are numbered from 0", line=words.line)
        if variable + 1 in scope:
            raise InputError(f"variable {variable} is twice in one scope", line=words.line)
        scope.append(variable + 1)
    return scope


def _read_entries(words: Words, factor: int, width: int) -> list[tuple[int, str]]:
    if (size := words.count(f"the number of entries of factor {factor}")) != 1 << width:
        cause = f"factor {factor} declares {size} entries, but its scope of {width} needs {1 << width}"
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
