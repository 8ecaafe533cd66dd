"""Has HiGHS read an LP or MPS file, and makes sure that it has left out nothing.

HiGHS skips some faults with a warning and others with none. So its warnings are errors here, and the text is first
searched for what it is known to pass over. Names with brackets and quadratic rows, which it refuses, get stand-ins.
"""

import math
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import highspy
from scipy import sparse

from hardplus._core.errors import InputError
from hardplus._formats.numerals import read_exact
from hardplus._support.wording import quoted
from hardplus._targets.numbers import Exact, as_meant

# Products of variables, by their names, with their coefficients.
Sum = list[tuple[tuple[str, ...], Exact]]

_OPTIONS = {"small_matrix_value": 1e-12, "large_matrix_value": math.inf, "infinite_cost": math.inf}
_HARMLESS = re.compile(r"appears more than once|not integer|ignored 0 duplicate values")
_LONG_NUMBER = re.compile(r"(?<![^\s+\-<>=:\[])(?=[0-9.]{16})[0-9]*\.?[0-9]+(?:e[+-]?[0-9]{1,3})?", re.IGNORECASE)
_FLAGS = re.IGNORECASE | re.MULTILINE

_LP_OBJECTIVE = re.compile(r"^[ \t]*(min|max)(imi[sz]e|imum)?[ \t]*$", _FLAGS)
_LP_NAME_WITH_BRACKETS = re.compile(r"(?<![^\s+\-<>=:*\[])[^\W\d][^\s+\-<>=:*^\[\]]*+(?:\[[^\s\[\]]*+\]\w*+)+")
_LP_QUADRATIC = re.compile(r"\[[^\[\]]*+\](?:\s*/\s*[0-9.]+)?")
_LP_KEYWORD = r"^[ \t]*(bin|binary|binaries|gen|generals?|integers?|semis?|semi-continuous|bounds?|end)(?!\S)"
_MPS_SECTIONS = ("ROWS", "COLUMNS", "RHS", "RANGES", "BOUNDS", "QUADOBJ", "QMATRIX", "QSECTION", "QCMATRIX", "ENDATA")
_MPS_SENSE = re.compile(r"^OBJSENSE?\s+(\S+)", _FLAGS)


class Column(NamedTuple):
    lower: float
    upper: float
    is_integer: bool
    # Whether it may also be 0, outside its bounds.
    is_semi: bool


class Row(NamedTuple):
    name: str
    terms: Sum
    lower: float
    upper: float


@dataclass(frozen=True)
class Program:
    columns: dict[str, Column]
    objective: Sum
    is_maximised: bool
    rows: list[Row]
    warnings: list[str] = field(default_factory=list)


def lp_program(text: str) -> Program:
    text = re.sub(r"\\.*", "", text)
    if (start := _LP_OBJECTIVE.search(text)) and not re.search("[<>=]", title := text[: start.start()]):
        text = "\n" * title.count("\n") + text[start.start() :]
    # A solver may put these rows off, but they hold like the others.
    text = re.sub(r"^[ \t]*(lazy constraints|user cuts)[ \t]*$", "", text, flags=_FLAGS)
    _check_digits(text)
    # No name in the file begins so.
    prefix = "_" + "q" * (1 + max(map(len, re.findall("q+", text)), default=0))
    names: dict[str, str] = {}
    brackets: dict[str, re.Match[str]] = {}

    def name_for(found: re.Match[str]) -> str:
        return names.setdefault(found[0], f"{prefix}{len(names)}")

    def variable_for(found: re.Match[str]) -> str:
        brackets[name := f"{prefix}_{len(brackets)}"] = found
        return f" {name} " + "\n" * found[0].count("\n")

    text = _LP_NAME_WITH_BRACKETS.sub(name_for, text)
    program = _read(_LP_QUADRATIC.sub(variable_for, text), "lp")
    parts = {name: _bracket(found) for name, found in brackets.items()}
    original, binaries = {stand_in: name for name, stand_in in names.items()}, _binaries(text)

    def restored(terms: Sum) -> Iterator[tuple[tuple[str, ...], Exact]]:
        for product, coefficient in terms:
            for factors, size in parts[product[0]].objective if product and product[0] in parts else [(product, 1)]:
                yield tuple(original.get(name, name) for name in factors), coefficient * size

    columns: dict[str, Column] = {}
    for name, column in program.columns.items():
        for each, alone in (parts[name].columns if name in parts else {name: column}).items():
            stated = program.columns.get(each, alone)
            # HiGHS lets a line under Bounds widen a binary variable.
            narrowed = stated._replace(lower=max(stated.lower, 0), upper=min(stated.upper, 1))
            columns[original.get(each, each)] = narrowed if each in binaries else stated
    rows = [row._replace(name=original.get(row.name, row.name), terms=[*restored(row.terms)]) for row in program.rows]
    return Program(columns, list(restored(program.objective)), program.is_maximised, rows)


def _bracket(found: re.Match[str]) -> Program:
    """Read a quadratic part by itself, as an objective."""
    try:
        return _read(f"min\n{found[0]}\nend\n", "lp")
    except InputError as error:
        raise InputError(error.cause, line=1 + found.string.count("\n", 0, found.start())) from error


def _binaries(text: str) -> set[str]:
    pieces = re.split(_LP_KEYWORD, text, flags=_FLAGS)
    sections = zip(pieces[1::2], pieces[2::2], strict=True)
    return {name for keyword, names in sections if keyword.lower().startswith("bin") for name in names.split()}


def mps_program(text: str) -> Program:
    lines, section, quadratic, warnings = text.split("\n"), [""], dict[str, Sum](), []
    for number, line in enumerate(lines, start=1):
        if not (fields := line.split()) or line.startswith("*"):
            lines[number - 1] = ""
        elif len(fields) <= 2 and fields[0].upper() in _MPS_SECTIONS and not line[0].isspace():
            if section[0] == "ENDATA":
                raise InputError(f"the section {fields[0]} follows ENDATA", line=number)
            section = [fields[0].upper(), *fields[1:]]
        elif section[0] == "ROWS" and fields in (["LAZYCONS"], ["USERCUTS"]):
            lines[number - 1] = ""
        elif len(fields) == 1 and section[0] not in ("", "ENDATA") and not re.match("OBJSENSE|M(AX|IN)", fields[0]):
            raise InputError(f"the section {quoted(fields[0])} is not read", line=number)
        elif section[0] in ("COLUMNS", "QCMATRIX") and len(fields) not in (3, 5 if section[0] == "COLUMNS" else 3):
            raise InputError("a name or a value is missing from this line, or a name has a space in it", line=number)
        elif section[0] == "QCMATRIX":
            entry = (fields[0], fields[1]), read_exact(fields[2], "a coefficient", number, ".")
            quadratic.setdefault(section[-1], []).append(entry)
        if section[0] == "QCMATRIX":
            lines[number - 1] = ""
    _check_digits(kept := "\n".join(lines))
    program = _read(kept, "mps")

    named, first = re.search(r"^OBJNAME\s+(\S+)", kept, _FLAGS), re.search(r"^[ \t]*N[ \t]+(\S+)[ \t]*$", kept, _FLAGS)
    if named and not (first and named[1] == first[1]):
        raise InputError(f"the objective must be the first N row, but OBJNAME asks for {quoted(named[1])}")
    # HiGHS takes "OBJSENSE MAXIMIZE" on one line for a minimum.
    sense = found[1].upper() if (found := _MPS_SENSE.search(kept)) else "MIN"
    if not sense.startswith(("MIN", "MAX")):
        raise InputError(f"expected MIN or MAX after OBJSENSE, not {quoted(sense)}")
    if not found and re.search(r"^\*SENSE:\s*Max", text, _FLAGS):
        warnings.append("only a comment asks for a maximum, so like other solvers this minimises; --beta -1 maximises")
    mentioned = {name for terms in quadratic.values() for product, _ in terms for name in product}
    for name in sorted((mentioned - program.columns.keys()) | (quadratic.keys() - {row.name for row in program.rows})):
        raise InputError(f"a QCMATRIX section names {quoted(name)}, which is no column or row")
    rows = [row._replace(terms=row.terms + quadratic.get(row.name, [])) for row in program.rows]
    return replace(program, rows=rows, is_maximised=sense.startswith("MAX"), warnings=warnings)


def _check_digits(text: str) -> None:
    """HiGHS keeps floats. A long number is safe only if it was printed from one, and so agrees to its last digit."""
    for found in _LONG_NUMBER.finditer(text):
        written, nearest = Decimal(found[0]), Decimal(float(found[0]))
        last_digit = Decimal(1).scaleb(int(written.as_tuple().exponent))
        if abs(written) < 1e20 and written != Decimal(repr(float(found[0]))) and abs(written - nearest) >= last_digit:
            line = 1 + text.count("\n", 0, found.start())
            raise InputError(f"{quoted(found[0])} has more digits than HiGHS reads; round it to 15", line=line)


def _read(text: str, format: str) -> Program:
    highs: Any = highspy.Highs()  # type: ignore[no-untyped-call]
    messages: list[str] = []
    for option, value in (_OPTIONS | {"log_to_console": False}).items():
        highs.setOptionValue(option, value)
    highs.cbLogging.subscribe(lambda event: messages.append(event.message))
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / f"input.{format}").write_text(text + "\n", encoding="utf-8")
        try:
            status = highs.readModel(str(path))
        except UnicodeError as error:
            raise InputError("HiGHS cannot read it, and its message is no text") from error
    for message in messages:
        if message.startswith("ERROR") or (message.startswith("WARNING") and not _HARMLESS.search(message)):
            cause = " ".join(message.partition(":")[2].strip().partition("\n")[0].split()).replace(str(path), "it")
            line = re.search(r"--> .*:([0-9]+):[0-9]+\n", message)
            refusal = f"HiGHS would misread it ({cause})" if message.startswith("WARNING") else cause
            raise InputError(refusal, line=int(line[1]) if line else None)
    if status == highspy.HighsStatus.kError:
        raise InputError("HiGHS cannot read it")
    return _program(highs.getModel())


def _program(model: Any) -> Program:
    lp, kind = model.lp_, highspy.HighsVarType
    names, kinds = list(lp.col_names_), lp.integrality_ or [kind.kContinuous] * lp.num_col_
    integers, semis = (kind.kInteger, kind.kSemiInteger), (kind.kSemiInteger, kind.kSemiContinuous)
    columns = {
        name: Column(lower, upper, each in integers, each in semis)
        for name, lower, upper, each in zip(names, lp.col_lower_, lp.col_upper_, kinds, strict=True)
    }
    costs = [((), lp.offset_), *(((name,), cost) for name, cost in zip(names, lp.col_cost_, strict=True))]
    objective: Sum = [(product, _meant(cost)) for product, cost in costs if cost]
    # The objective has half of x'Qx, and HiGHS keeps one triangle of Q.
    for row, column, value in _entries(model.hessian_, model.hessian_.dim_):
        objective.append(((names[column], names[row]), _meant(value / 2 if row == column else value)))
    row_names = lp.row_names_ or [""] * lp.num_row_
    rows = [Row(name, [], *bounds) for name, *bounds in zip(row_names, lp.row_lower_, lp.row_upper_, strict=True)]
    for row, column, value in _entries(lp.a_matrix_, lp.num_row_):
        rows[row].terms.append(((names[column],), _meant(value)))
    return Program(columns, objective, lp.sense_ == highspy.ObjSense.kMaximize, rows)


def _entries(matrix: Any, rows: int) -> Iterator[tuple[int, int, float]]:
    starts = matrix.start_ or [0]
    entries = sparse.csc_array((matrix.value_, matrix.index_, starts), shape=(rows, len(starts) - 1)).tocoo()
    entries.eliminate_zeros()
    return zip(entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), strict=True)


def _meant(value: float) -> Exact:
    return int(value) if abs(value) < 2**53 and value % 1 == 0 else as_meant(float(value), "a coefficient")
