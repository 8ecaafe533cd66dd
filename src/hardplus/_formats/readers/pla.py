"""The PLA format of Espresso: a Boolean function of several outputs, as rows of cubes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Integral
from typing import NamedTuple

import numpy as np

from hardplus._core.cubes import Cube, Cubes
from hardplus._core.errors import InputError
from hardplus._formats.numerals import MAX_COUNT, read_count
from hardplus._formats.readers.table import Options
from hardplus._formats.source import Lines, Source
from hardplus._support.names import distinct_names
from hardplus._support.wording import counted, listed, quoted
from hardplus._targets.cases import MAX_LITERALS, Cover, Outcome, pattern_cube
from hardplus._targets.draft import Draft, odd_count
from hardplus._targets.target import Target

_MAX_COLUMNS = 100_000
# Without a .p to count by, only wider rows than this may wrap, or two short rows could pass for one.
_WRAP_WIDTH = 60
_SEPARATORS = re.compile(r"[\s|,;]+")
_ROW = re.compile(r"[-~0-4\s|,;]+")
# Espresso's manual gives 3 for ~, but its source reads it as 0.
_SYNONYMS = str.maketrans("243", "-10")
_APPLIED_PHASE = re.compile(r"#\.phase\s+([01]+)", re.IGNORECASE)
# For each type, the output marks that count, in order of precedence, and the outcome where no row applies.
_TYPES: dict[str, tuple[str, Outcome]] = {
    "f": ("1", "off"),
    "fd": ("-1", "off"),
    "fr": ("01", "free"),
    "fdr": ("0-1", "free"),
    "r": ("0", "on"),
    "dr": ("0-", "on"),
    "esop": ("1", "off"),
}
_OUTCOMES: dict[str, Outcome] = {"1": "on", "0": "off", "-": "free"}
_COMPLEMENTS: dict[Outcome, Outcome] = {"on": "off", "off": "on", "free": "free"}
# These steer a minimiser, and leave the function as it is.
_IGNORED = (".phase", ".pair", ".model", ".name")


class _Row(NamedTuple):
    line: int
    inputs: str
    outputs: str
    cube: Cube


@dataclass
class _Pla:
    counts: dict[str, int] = field(default_factory=dict)
    labels: dict[str, list[str]] = field(default_factory=dict)
    # Where each keyword stands.
    lines: dict[str, int] = field(default_factory=dict)
    kind: str = "fd"
    rows: list[_Row] = field(default_factory=list)
    # The outputs whose complements the rows describe.
    inverted: set[int] = field(default_factory=set)

    def label(self, output: int) -> str:
        return f"output {self.labels['.ob'][output] if '.ob' in self.labels else output}"

    def cubes(self, output: int, mark: str) -> list[Cube]:
        return [row.cube for row in self.rows if row.outputs[output] == mark]

    def cover(self, output: int) -> Cover:
        marks, default = _TYPES[self.kind]
        if "0" in marks and "1" in marks:
            _check_disjoint(self.rows, output)
        groups = [(_OUTCOMES[mark], self.cubes(output, mark)) for mark in marks]
        if output in self.inverted:
            return Cover([(_COMPLEMENTS[outcome], cubes) for outcome, cubes in groups], _COMPLEMENTS[default])
        return Cover(groups, default)


def read_pla(source: Source, options: Options) -> Target:
    pla = _parse(source)
    inputs, outputs = pla.counts[".i"], pla.counts[".o"]
    names = distinct_names([*pla.labels.get(".ilb", [""] * inputs), *pla.labels.get(".ob", [""] * outputs)])
    if options.pla_output is None:
        draft = Draft(len(names), names if pla.labels else None)
        _add_relation(draft, pla)
        meaning = f"the relation of {counted(inputs, 'input')} and then {counted(outputs, 'output')}, {draft.variables}"
    else:
        draft = Draft(inputs, names[:inputs] if ".ilb" in pla.labels else None)
        output = _chosen(options.pla_output, pla.labels.get(".ob", []), outputs)
        draft.name_next(label=pla.label(output))
        if pla.kind == "esop":
            draft.add_term(odd_count(Cubes.of(pla.cubes(output, "1")), odd=output not in pla.inverted))
        else:
            pla.cover(output).add_to(draft)
        label = f" ({names[inputs + output]})" if ".ob" in pla.labels else ""
        meaning = f"output {output}{label} as a Boolean function of {draft.variables}"
        meaning += "" if draft.free is None else "; don't-cares are allowed under eps and free under a margin"
    if inverted := [names[inputs + each] for each in sorted(pla.inverted)]:
        draft.warnings.append(
            f"the '#.phase' line says that espresso wrote the complement of {listed(inverted)}, so the target is the "
            "function that espresso was given. To take the rows as they stand, delete that line"
        )
    return Target._of(draft, f"PLA of type {pla.kind}, {counted(len(pla.rows), 'cube')}: {meaning}")


def _add_relation(draft: Draft, pla: _Pla) -> None:
    marks = _TYPES[pla.kind][0]
    if sum(len(row.cube) * sum(map(row.outputs.count, marks)) for row in pla.rows) > MAX_LITERALS:
        raise InputError(f"the relation is beyond the limit of {MAX_LITERALS:,} literals; take one output")
    for output in range(pla.counts[".o"]):
        variable = pla.counts[".i"] + 1 + output
        draft.name_next(label=pla.label(output))
        if pla.kind == "esop":
            draft.add_term(odd_count(Cubes.of([*pla.cubes(output, "1"), (variable,)]), odd=output in pla.inverted))
        else:
            draft.add_term(pla.cover(output).as_relation(variable))


def _chosen(choice: int | str, labels: list[str], outputs: int) -> int:
    text = str(choice).strip()
    if isinstance(choice, Integral | str) and re.fullmatch("[0-9]{1,9}", text) and int(text) < outputs:
        return int(text)
    for given, known in (text, labels), (text.casefold(), [label.casefold() for label in labels]):
        if known.count(given) == 1:
            return known.index(given)
    named = f", or {listed(labels)}" if labels else ""
    raise InputError(f"there is no output {quoted(text)}: the outputs are 0 to {outputs - 1}{named}")


def _parse(source: Source) -> _Pla:
    pla, ended = _Pla(), False
    lines = ((number, text) for number, line in source.lines() if (text := line.partition("#")[0].rstrip()))
    for number, line in lines:
        if line.lower() in (".e", ".end"):
            ended = True
        elif ended:
            if line[0] == "." or _ROW.fullmatch(line):
                raise InputError(f"{quoted(line)} follows the .e that ends the PLA", line=number)
        elif line[0] == ".":
            _read_keyword(pla, number, line, lines)
        elif ".i" in pla.counts and ".o" in pla.counts:
            pla.rows.append(_read_row(pla, number, line, lines))
        elif pla.lines or _ROW.fullmatch(line):
            raise InputError(f"expected .i and .o before {quoted(line)}", line=number)
    if ".i" not in pla.counts or ".o" not in pla.counts:
        raise InputError("expected a PLA, with lines .i INPUTS and .o OUTPUTS", line=1)
    if (declared := pla.counts.get(".p", len(pla.rows))) != len(pla.rows):
        raise InputError(f".p declares {declared} cubes, but the file has {len(pla.rows)}", line=pla.lines[".p"])
    if not pla.rows and not ended and ".p" not in pla.counts:
        raise InputError("there are no cubes and no .e; is the file truncated?", line=max(pla.lines.values()))
    pla.inverted = _inverted_outputs(source, pla.counts[".o"])
    return pla


def _inverted_outputs(source: Source, outputs: int) -> set[int]:
    """Espresso notes in a comment the phase that it has applied. A second run repeats the comment and adds its own."""
    inverted: set[int] = set()
    for number, line in source.lines():
        if phase := _APPLIED_PHASE.fullmatch(line):
            if len(phase[1]) != outputs:
                raise InputError(f"#.phase has {len(phase[1])} marks, but .o declares {outputs}", line=number)
            inverted ^= {output for output, mark in enumerate(phase[1]) if mark == "0"}
    return inverted


def _read_keyword(pla: _Pla, number: int, line: str, lines: Lines) -> None:
    keyword, *words = line.split()
    keyword = keyword.lower()
    if pla.lines.setdefault(keyword, number) != number:
        raise InputError(f"{keyword} was already given in line {pla.lines[keyword]}", line=number)
    if keyword in (".i", ".o", ".p"):
        limit = MAX_COUNT if keyword == ".p" else _MAX_COLUMNS
        pla.counts[keyword] = read_count(" ".join(words), f"the number after {keyword}", number, limit)
        if pla.counts.get(".o") == 0:
            raise InputError("a PLA needs an output", line=number)
    elif keyword in (".ilb", ".ob"):
        if (count := pla.counts.get(before := ".i" if keyword == ".ilb" else ".o")) is None:
            raise InputError(f"expected {before} before {keyword}", line=number)
        while len(words) < count and (more := next(lines, (0, "."))[1])[0] != "." and not _ROW.fullmatch(more):
            words += more.split()
        if len(words) != count:
            raise InputError(f"{keyword} has {len(words)} names, but {before} declares {count}", line=number)
        pla.labels[keyword] = words
    elif keyword == ".type":
        pla.kind = " ".join(words).lower()
        if pla.kind not in _TYPES:
            raise InputError(f"the type must be one of {', '.join(_TYPES)}, not {quoted(pla.kind)}", line=number)
    elif keyword not in _IGNORED:
        raise InputError(f"{quoted(keyword)} is not read: only binary PLAs are", line=number)


def _read_row(pla: _Pla, number: int, line: str, lines: Lines) -> _Row:
    inputs, outputs = pla.counts[".i"], pla.counts[".o"]
    width, fields = inputs + outputs, _SEPARATORS.split(line)
    found = sum(map(len, fields))
    may_wrap = width > _WRAP_WIDTH or ".p" in pla.counts
    while found < width and (may_wrap or found == inputs) and (more := next(lines, (0, "."))[1])[0] != ".":
        fields += (parts := _SEPARATORS.split(more))
        found += sum(map(len, parts))
    fields = [text for text in fields if text]
    if found != width or (len(fields) == 2 and width <= _WRAP_WIDTH and len(fields[0]) != inputs > 0):
        raise InputError(f"expected {inputs} inputs and {outputs} outputs, not {quoted(line)}", line=number)
    marks = "".join(fields)
    for part, allowed, what in (marks[:inputs], "01-2", "an input"), (marks[inputs:], "01-~234", "an output"):
        if strange := set(part) - set(allowed):
            raise InputError(f"{what} is one of {' '.join(allowed)}, not {min(strange)!r}", line=number)
    marks = marks.translate(_SYNONYMS)
    return _Row(number, marks[:inputs], marks[inputs:], pattern_cube(marks[:inputs]))


def _check_disjoint(rows: list[_Row], output: int) -> None:
    on, off = ([row for row in rows if row.outputs[output] == mark] for mark in "10")
    for first, second in _overlaps(on, off):
        earlier, later = sorted((first.line, second.line))
        raise InputError(f"this row and line {earlier} make output {output} both 0 and 1 for some input", line=later)


def _overlaps(left: list[_Row], right: list[_Row]) -> Iterator[tuple[_Row, _Row]]:
    # Whole truth tables are common, and their rows only need looking up.
    patterns = {row.inputs: row for row in right}
    yield from ((row, patterns[row.inputs]) for row in left if row.inputs in patterns)
    for some, others in (left, right), (right, left):
        wide = [row for row in some if "-" in row.inputs]
        if wide and others:
            marks = np.array([np.frombuffer(row.inputs.encode(), dtype=np.uint8) for row in others])
            ones, zeros = (np.packbits(ord(mark) == marks.T, axis=1) for mark in "10")
            for row in wide:
                cube = np.array(row.cube, dtype=np.int64)
                apart = np.bitwise_or.reduce(np.vstack([zeros[cube[cube > 0] - 1], ones[-cube[cube < 0] - 1]]))
                yield from ((row, others[at]) for at in np.flatnonzero(np.unpackbits(~apart, count=len(others))))
