"""DIMACS CNF, with CryptoMiniSat's XOR lines and the bounded sums of CNF+, and both forms of MaxSAT's WCNF."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Ints
from hardplus._core.errors import InputError
from hardplus._formats.numerals import MAX_COUNT, read_count, read_exact, read_literal
from hardplus._formats.readers.counting import Counting
from hardplus._formats.readers.table import Options
from hardplus._formats.source import Lines, Source
from hardplus._support.names import MAX_VARIABLES, Variables
from hardplus._support.wording import counted, quoted
from hardplus._targets.draft import Draft, Summands
from hardplus._targets.numbers import Exact
from hardplus._targets.objective import Objective
from hardplus._targets.target import Target

_CNF_HEADER = re.compile(r"p\s+cnf\+?\s+([0-9]+)\s+([0-9]+)()", re.IGNORECASE)
_WCNF_HEADER = re.compile(r"p\s+wcnf\+?\s+([0-9]+)\s+([0-9]+)(?:\s+(\S+))?", re.IGNORECASE)
# The counting competition of 2020 had headers of its own. That of a projection ends with the number shown.
_COUNTING_HEADER = re.compile(r"p\s+w?(?P<p>pw?)?cnf\+?\s+([0-9]+)\s+([0-9]+)()(?(p)(?:\s+[0-9]+)?)", re.IGNORECASE)
_ANY_HEADER = re.compile(r"^[^\S\n]*p[^\S\n]+([wp]{0,2})cnf\b", re.IGNORECASE | re.MULTILINE)
_TITLE = re.compile(r"(?!p\s)(?=.*[^\W\d_]{2})", re.IGNORECASE)
# The files of the MaxSAT Evaluations have no header, but state their size in a comment.
_STATED_CLAUSES = re.compile(r'^c +"ncls": *([0-9]{1,18})', re.MULTILINE)
_COMMENT = re.compile(r"\n[ \t]*[cC#].*")
_MAX_LITERAL_LENGTH = 10
_WHOLE_CLAUSE = re.compile(r"(?:-?[1-9][0-9]{0,8} +)+0")
_BOUNDED_SUM = re.compile(r"([^<>]*)([<>]=)\s*(\S+)(?:\s+0)?")


class _Header(NamedTuple):
    line: int
    visible: int
    clauses: int
    top: Exact | None


class _Clause(NamedTuple):
    line: int
    # "x", "h", a weight as written, or nothing.
    prefix: str
    literals: list[int]
    # A bounded sum has "<=" or ">=", and summands that end with minus its bound.
    relation: str = ""
    summands: Summands = ()


def read_cnf(source: Source, _: Options) -> Target:
    return _read_formula(source, Counting(source, "dimacs"))


def _read_formula(source: Source, counting: Counting) -> Target:
    taken = {line for line, _ in counting.of("w", "vp")}
    lines = (line for line in _statements(source) if line[0] not in taken)
    header = _read_header(source, lines, _COUNTING_HEADER if taken else _CNF_HEADER, "p cnf VARIABLES CLAUSES")
    counting.is_cachet &= "w" not in (_header_letters(source) or "")
    draft, found = Draft(header.visible), Counter({"clause": 0})
    if (plain := _plain_clauses(source, header)) is not None:
        draft.require_clauses(*plain)
        found["clause"] = header.clauses
    else:
        draft.forbid([])
        # The tools that write `c ind` do not heed the header's count, and their published files miss it.
        warnings = draft.warnings if counting.of("ind") else None
        clauses = _as_declared(_read_clauses(lines, header, weighted=False), header, warnings)
        found.update(_require(draft, clause) for clause in clauses)
    contents = ", ".join(counted(count, kind) for kind, count in found.items())
    return counting.target(draft, f"DIMACS CNF, {draft.variables}, {contents}")


def _plain_clauses(source: Source, header: _Header) -> tuple[Ints, Ints] | None:
    """Read all at once what is only comments and faultless clauses. Anything else is left to `_read_clauses`.

    Returns the literals, and the line on which each clause ends.
    """
    body = _COMMENT.sub("\n", "\n" + source.text.split("\n", header.line)[-1] + "\n").encode()
    if body.translate(None, b"0123456789- \t\r\n"):
        return None
    text = np.frombuffer(body, dtype=np.uint8)
    starts, stops = 1 + np.flatnonzero(np.diff(text > ord(" "))).reshape(-1, 2).T
    is_negative, is_end = text[starts] == ord("-"), (text[starts] == ord("0")) & (stops - starts == 1)
    are_numbers = np.all((is_end | (text[starts + is_negative] > ord("0"))) & (stops - starts <= _MAX_LITERAL_LENGTH))
    if not (len(starts) and are_numbers and is_end[-1] and body.count(b"-") == is_negative.sum()):
        return None
    literals = np.fromstring(body, dtype=np.int64, sep=" ")
    if is_end.sum() != header.clauses or np.abs(literals).max() > header.visible:
        return None
    return literals, header.line + np.searchsorted(np.flatnonzero(text == ord("\n")), starts[is_end])


def read_wcnf(source: Source, options: Options) -> Target:
    counting, letters = Counting(source, "dimacs"), _header_letters(source)
    # The counting competition of 2020 used this header and extension, with no weight before a clause.
    if counting.of("w") or (counting.has_weights and letters == ""):
        return _read_formula(source, counting)
    lines = _statements(source)
    header = None if letters is None else _read_header(source, lines, _WCNF_HEADER, "p wcnf VARIABLES CLAUSES [TOP]")
    clauses, top = _read_clauses(lines, header, weighted=True), header.top if header else None
    draft, hard, soft, mentioned = Draft(), Counter[str](), [], {0}
    for clause in clauses if header is None else _as_declared(clauses, header):
        weight = None if clause.prefix in ("h", "H") else read_exact(clause.prefix, "a weight or h", clause.line)
        if weight is None or (top is not None and weight >= top):
            hard[_require(draft, clause)] += 1
        elif clause.relation:
            raise InputError("a bounded sum must be hard", line=clause.line)
        else:
            draft.name_next("clause")
            soft.append(([-literal for literal in clause.literals], weight))
        mentioned.update(clause.literals)
    if header is None:
        _check_whole(source, hard.total() + len(soft))

    draft.variables = Variables(max(map(abs, mentioned)) if header is None else header.visible)
    draft.objective = Objective("falsified weight", options.beta)
    if soft:
        draft.add_costs(draft.objective, soft)
    if unused := [f"'c {keyword}'" for keyword in counting.lines]:
        draft.warnings.append(f"this was read as MaxSAT, so its {' and '.join(unused)} lines have no effect")
    form = "2022 form" if header is None else "no top" if top is None else f"top {top}"
    description = f"WCNF ({form}), {draft.variables}, {hard.pop('clause', 0)} hard and {len(soft)} soft clauses"
    description += "".join(f", {counted(count, kind)}" for kind, count in hard.items())
    return Target._of(draft, f"{description}; {draft.objective}")


def _header_letters(source: Source) -> str | None:
    """Return what stands before "cnf" in the header, if there is one."""
    header = _ANY_HEADER.search(source.text)
    return header[1].lower() if header else None


def _require(draft: Draft, clause: _Clause) -> str:
    """Add a hard constraint, and return which kind it is."""
    if clause.relation:
        with draft.constraint("clause", line=clause.line):
            draft.require(clause.summands, clause.relation)
        return "bounded sum"
    draft.name_next("clause", line=clause.line)
    if clause.prefix == "x":
        draft.require_odd(clause.literals)
        return "XOR constraint"
    draft.forbid([[-literal for literal in clause.literals]])
    return "clause"


def _check_whole(source: Source, clauses: int) -> None:
    if (stated := _STATED_CLAUSES.search(source.text)) and clauses < int(stated[1]):
        cause = f"this comment states {stated[1]} clauses, but the file ends after {clauses}"
        line = 1 + source.text.count("\n", 0, stated.start())
        raise InputError(f"{cause}; if it is not truncated, delete the comment", line=line)
    if not clauses:
        raise InputError("there is neither a header nor a clause; is the file truncated?")


def _statements(source: Source) -> Lines:
    return ((number, line) for number, line in source.lines() if line[0] not in "cC#")


def _read_header(source: Source, lines: Lines, pattern: re.Pattern[str], usage: str) -> _Header:
    may_have_title = _header_letters(source) is not None
    for number, line in lines:
        if header := pattern.fullmatch(line):
            variable_count, clause_count, stated_top = header.groups()[-3:]
            visible = read_count(variable_count, "the number of variables", number, MAX_VARIABLES)
            top = read_exact(stated_top, "the weight of hard clauses", number) if stated_top else None
            if top is not None and top <= 0:
                raise InputError(f"the weight of hard clauses must be positive, not {top}", line=number)
            return _Header(number, visible, read_count(clause_count, "the number of clauses", number, MAX_COUNT), top)
        if not (may_have_title and _TITLE.match(line)):
            raise InputError(f"expected the header '{usage}', not {quoted(line)}", line=number)
    raise InputError(f"there is no header '{usage}'")


def _as_declared(clauses: Iterator[_Clause], header: _Header, warnings: list[str] | None = None) -> Iterator[_Clause]:
    """Check the header's count, which may leave out the XOR lines. With `warnings`, a wrong one is only noted."""
    others = found = 0
    declared = f"the header declares {header.clauses} clauses"
    for clause in clauses:
        found, others = found + 1, others + (clause.prefix != "x")
        if others > header.clauses and not (clause.literals and warnings is not None):
            what = "this is one more" if clause.literals else "a stray 0 follows them"
            raise InputError(f"{declared}, but {what}", line=clause.line)
        yield clause
    if header.clauses not in (found, others):
        cause = f"{declared}, but the file ends after {found}" + "; is it truncated?" * (others < header.clauses)
        if warnings is None:
            raise InputError(cause, line=header.line)
        warnings.append(cause)


def _read_clauses(lines: Lines, header: _Header | None, *, weighted: bool) -> Iterator[_Clause]:
    """Yield each clause with its last line. Only a 0 ends one."""
    literals: list[int] = []
    prefix, last_line, highest = "", 0, _highest(header)
    for number, line in lines:
        if line == "%":
            _read_trailer(lines)
            break
        # With no count to check, the next weight would pass for a literal.
        if prefix and header is None:
            raise InputError("the clause does not end with 0", line=last_line)
        last_line = number
        if "=" in line and not (literals or prefix):
            yield _read_sum(number, line, header, weighted=weighted)
            continue
        *weight, rest = line.split(None, weighted)
        # The usual line is one whole clause, and is read at once unless it is at fault.
        whole = list(map(int, rest.split()[:-1])) if not (literals or prefix) and _WHOLE_CLAUSE.fullmatch(rest) else []
        if whole and max(map(abs, whole)) <= highest:
            yield _Clause(number, "".join(weight), whole)
            continue
        if line[0] in "xX" and not weighted:
            if literals or prefix:
                raise InputError("an XOR line begins before the last clause was ended with 0", line=number)
            prefix, line = "x", line[1:]
        for token in line.split():
            if weighted and not prefix:
                prefix = token
            elif abs(literal := read_literal(token, number)) > highest:
                raise _beyond(literal, number, header)
            elif literal:
                literals.append(literal)
            else:
                yield _Clause(number, prefix, literals)
                literals, prefix = [], ""
    if literals or prefix:
        raise InputError("the last clause does not end with 0; is the file truncated?", line=last_line)


def _read_sum(number: int, line: str, header: _Header | None, *, weighted: bool) -> _Clause:
    """Read `1 2 3 <= 1`, or PySAT's `w 2*1 3*-2 >= 3`."""
    if (match := _BOUNDED_SUM.fullmatch(line)) is None or len(words := match[1].split()) < weighted:
        raise InputError(f"expected literals, <= or >=, and a bound, not {quoted(line)}", line=number)
    prefix = words.pop(0) if weighted else ""
    products = [word.rpartition("*") for word in words[words[:1] in (["w"], ["W"]) :]]
    literals = [read_literal(literal, number) for _, _, literal in products]
    if (largest := max(map(abs, literals), default=0)) > _highest(header):
        raise _beyond(largest, number, header)
    if 0 in literals:
        raise InputError("a bounded sum has a line to itself, with no 0 among its literals", line=number)
    sizes = [read_exact(size, "a coefficient", number) if star else 1 for size, star, _ in products]
    summands: Summands = [((literal,), size) for literal, size in zip(literals, sizes, strict=True)]
    return _Clause(number, prefix, literals, match[2], [*summands, ((), -read_exact(match[3], "a bound", number))])


def _highest(header: _Header | None) -> int:
    return MAX_VARIABLES if header is None else header.visible


def _beyond(literal: int, line: int, header: _Header | None) -> InputError:
    bound = f"the limit of {MAX_VARIABLES:,}" if header is None else f"the {header.visible} that the header declares"
    return InputError(f"variable {abs(literal)} is beyond {bound}", line=line)


def _read_trailer(lines: Lines) -> None:
    """SATLIB's files end with a % and a 0."""
    for number, line in lines:
        if line != "0":
            raise InputError(f"{quoted(line)} follows the % that ends the formula", line=number)
