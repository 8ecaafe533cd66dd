"""DIMACS CNF, with CryptoMiniSat's XOR lines and the bounded sums of CNF+, and both forms of MaxSAT's WCNF."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from hardplus._core.errors import InputError
from hardplus._formats.numerals import MAX_COUNT, read_count, read_exact, read_literal
from hardplus._formats.options import Options
from hardplus._formats.readers.counting import Counting
from hardplus._formats.source import Lines, Source, at_line
from hardplus._support.names import MAX_VARIABLES
from hardplus._support.wording import cost_convention, counted, quoted, variables
from hardplus._targets.draft import Draft, Summands
from hardplus._targets.numbers import Exact
from hardplus._targets.target import Target

_CNF_HEADER = re.compile(r"p\s+cnf\+?\s+([0-9]+)\s+([0-9]+)()", re.IGNORECASE)
_WCNF_HEADER = re.compile(r"p\s+wcnf\+?\s+([0-9]+)\s+([0-9]+)(?:\s+(\S+))?", re.IGNORECASE)
# The counting competition of 2020 had headers of its own. That of a projection ends with the number shown.
_COUNTING_HEADER = re.compile(r"p\s+w?(?P<p>pw?)?cnf\+?\s+([0-9]+)\s+([0-9]+)()(?(p)(?:\s+[0-9]+)?)", re.IGNORECASE)
_ANY_HEADER = re.compile(r"^[^\S\n]*p[^\S\n]+([wp]{0,2})cnf\b", re.IGNORECASE | re.MULTILINE)
_TITLE = re.compile(r"(?!p\s)(?=.*[^\W\d_]{2})", re.IGNORECASE)
# The files of the MaxSAT Evaluations have no header, but state their size in a comment.
_STATED_CLAUSES = re.compile(r'^c +"ncls": *([0-9]{1,18})', re.MULTILINE)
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


def read_cnf(source: Source, options: Options) -> Target:
    return _read_formula(source, Counting(source, "dimacs"), options)


def _read_formula(source: Source, counting: Counting, options: Options) -> Target:
    taken = {line for line, _ in counting.of("w", "vp")}
    lines = (line for line in _statements(source) if line[0] not in taken)
    header = _read_header(source, lines, _COUNTING_HEADER if taken else _CNF_HEADER, "p cnf VARIABLES CLAUSES")
    counting.is_cachet &= not _has_weighted_header(source)
    if counting.has_weights:
        options.refuse_beta()
    draft, clauses, xors, sums = Draft(), [], 0, 0
    # The tools that write `c ind` do not heed the header's count, and their published files miss it.
    warnings = draft.warnings if counting.of("ind") else None
    for clause in _as_declared(_read_clauses(lines, header, weighted=False), header, warnings):
        if clause.relation:
            _require_sum(draft, clause)
            sums += 1
        elif clause.prefix:
            draft.require_odd(clause.literals)
            xors += 1
        else:
            clauses.append([-literal for literal in clause.literals])
    draft.forbid(clauses)
    description = f"DIMACS CNF, {variables(header.visible)}, {counted(len(clauses), 'clause')}"
    description += f", {counted(xors, 'XOR constraint')}" if xors else ""
    description += f", {counted(sums, 'bounded sum')}" if sums else ""
    return counting.target(draft, header.visible, description)


def read_wcnf(source: Source, options: Options) -> Target:
    counting, has_header = Counting(source, "dimacs"), _ANY_HEADER.search(source.text)
    # The counting competition of 2020 used this header and extension, with no weight before a clause.
    if counting.of("w") or (counting.has_weights and has_header and not has_header[1]):
        return _read_formula(source, counting, options)
    lines = _statements(source)
    header = _read_header(source, lines, _WCNF_HEADER, "p wcnf VARIABLES CLAUSES [TOP]") if has_header else None
    clauses = _read_clauses(lines, header, weighted=True)
    draft, hard, soft, sums, highest, scale = Draft(), [], [], 0, 0, -Fraction(options.beta)
    for clause in clauses if header is None else _as_declared(clauses, header):
        weight = None if clause.prefix in ("h", "H") else read_exact(clause.prefix, "a weight or h", clause.line)
        if weight is not None and header is not None and header.top is not None and weight >= header.top:
            weight = None
        falsified = [-literal for literal in clause.literals]
        if clause.relation:
            if weight is not None:
                raise InputError("a bounded sum must be hard", line=clause.line)
            _require_sum(draft, clause)
            sums += 1
        elif weight is None:
            hard.append(falsified)
        else:
            soft.append((falsified, scale * weight))
        highest = max(highest, max(map(abs, falsified), default=0))
    if header is None:
        _check_whole(source, len(hard) + len(soft) + sums)

    if hard:
        draft.forbid(hard)
    if soft:
        draft.add(soft)
    if unused := [f"'c {keyword}'" for keyword in counting.lines]:
        draft.warnings.append(f"this was read as MaxSAT, so its {' and '.join(unused)} lines have no effect")
    visible = highest if header is None else header.visible
    form = "2022 form" if header is None else "no top" if header.top is None else f"top {header.top}"
    description = f"WCNF ({form}), {variables(visible)}, {len(hard)} hard and {len(soft)} soft clauses"
    description += f", {counted(sums, 'bounded sum')}" if sums else ""
    return Target._of(draft, visible, f"{description}; {cost_convention('falsified weight', options.beta)}")


def _has_weighted_header(source: Source) -> bool:
    header = _ANY_HEADER.search(source.text)
    return header is not None and "w" in header[1].lower()


def _require_sum(draft: Draft, clause: _Clause) -> None:
    with at_line(clause.line):
        draft.require(clause.summands, clause.relation)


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
    may_have_title = _ANY_HEADER.search(source.text)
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
