"""OPB, the format of the pseudo-Boolean competitions, with products of literals."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hardplus._core.errors import InputError
from hardplus._formats.numerals import MAX_COUNT, read_count, read_exact
from hardplus._formats.readers.counting import Counting
from hardplus._formats.readers.table import Options
from hardplus._formats.source import Source
from hardplus._support.names import MAX_VARIABLES, natural_order
from hardplus._support.wording import counted, quoted
from hardplus._targets.draft import RELATIONS, Draft
from hardplus._targets.numbers import Exact
from hardplus._targets.objective import Objective
from hardplus._targets.target import Target

_HEADER = re.compile(r"\*\s*#variables?\s*=\s*(\S+)(?:\s+#constraints?\s*=\s*(\S+))?", re.IGNORECASE)
_TOKEN = re.compile(
    r"""(?P<goal>(?:min|max|soft|models|project)\s*:)
      | (?P<number>[0-9.][0-9.,]*(?:e[+-]?[0-9]+)?)
      | (?P<literal>(?:~\s*)?(?:[^\W\d]\w*(?:\[\w+\])*|"[^"]+"))
      | (?P<relation>[<>=!]=|[<>=≤≥≠])
      | (?P<sign>[+-])
      | (?P<other>\S)""",
    re.IGNORECASE | re.VERBOSE,
)
_NUMBERED = re.compile(r"[xX]([0-9]{1,18})")
_SPELLINGS = {"=": "==", "≤": "<=", "≥": ">=", "≠": "!="}
# What a `models:` line may ask of a solver. Neither changes which states are allowed.
_TASKS = ("count", "enumerate")

# A coefficient, and the names in its product, each with whether it is negated.
_Sum = list[tuple[Exact, list[tuple[str, bool]]]]


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


class _Statement(NamedTuple):
    line: int
    # "min", "max", the relation of the sum to zero, or "show" for a projection onto the variables of its one product.
    kind: str
    summands: _Sum


class _Header(NamedTuple):
    line: int
    visible: int
    constraints: int | None


def read_opb(source: Source, options: Options) -> Target:
    header = _read_header(source)
    statements = list(map(_parse, _statements(source, header)))
    objectives = [statement for statement in statements if statement.kind in ("min", "max")]
    if len(objectives) > 1:
        raise InputError("this is a second objective", line=objectives[1].line)
    constraints = sum(statement.kind in RELATIONS for statement in statements)
    if not (objectives or constraints) and (header is None or header.constraints is None):
        raise InputError("there is neither an objective nor a constraint; is the file truncated?")
    if header is not None and header.constraints not in (None, constraints):
        cause = f"the header declares {header.constraints} constraints, but the file has {constraints}"
        raise InputError(cause, line=header.line)

    draft = Draft(names=_variables(statements, header))
    numbers = draft.variables.numbers
    shown: list[int] = []
    for line, kind, written in statements:
        summands = [([-numbers[name] if off else numbers[name] for name, off in cube], size) for size, cube in written]
        if kind in ("min", "max"):
            draft.add_costs(Objective("objective", options.beta, is_maximised=kind == "max"), summands)
        elif kind == "show":
            shown += map(abs, summands[0][0])
        else:
            with draft.constraint(line=line):
                draft.require(summands, kind)
    description = f"OPB, {draft.variables}, {counted(constraints, 'constraint')}; {draft.objective or 'no objective'}"
    return Counting(source, "opb").target(draft, description, shown or None)


def _read_header(source: Source) -> _Header | None:
    for number, line in source.lines():
        if header := _HEADER.match(line):
            visible = read_count(header[1], "the number of variables", number, MAX_VARIABLES)
            constraints = read_count(header[2], "the number of constraints", number, MAX_COUNT) if header[2] else None
            return _Header(number, visible, constraints)
        if ";" in line and line[0] != "*":
            break
    return None


def _statements(source: Source, header: _Header | None) -> Iterator[list[_Token]]:
    """Yield the tokens of each statement, the last of which is its semicolon."""
    tokens: list[_Token] = []
    for number, line in source.lines():
        is_title = header is not None and number < header.line
        if line[0] in "*#" or is_title:
            continue
        for match in _TOKEN.finditer(line):
            if match[0] == "*" and not tokens:
                break
            tokens.append(_Token(match.lastgroup or "", match[0], number))
            if match[0] == ";":
                if len(tokens) > 1:
                    yield tokens
                tokens = []
    if tokens:
        raise InputError("the last statement does not end with ';'; is the file truncated?", line=tokens[-1].line)


def _parse(tokens: list[_Token]) -> _Statement:
    first = tokens[0]
    if first.text == "[" or (first.kind == "goal" and first.text[0] in "sS"):
        raise InputError("soft constraints (WBO) are not read: move their cost to a 'min:' line", line=first.line)
    if first.kind == "goal" and first.text[:3].lower() in ("mod", "pro"):
        return _Statement(first.line, "show", [(1, _read_shown(tokens))])
    if first.kind == "goal":
        summands, stop = _read_sum(tokens, 1)
        _expect(tokens[stop], tokens[stop].text == ";", "a term or ';'")
        return _Statement(first.line, first.text[:3].lower(), summands)
    summands, stop = _read_sum(tokens, 0)
    relation = tokens[stop]
    _expect(relation, relation.kind == "relation", "a term, or one of >=, = and <=")
    sign, stop = _read_sign(tokens, stop + 1)
    bound = sign * read_exact(tokens[stop].text, "a number on the right", tokens[stop].line)
    _expect(tokens[stop + 1], tokens[stop + 1].text == ";", "';' after the right-hand side")
    return _Statement(first.line, _SPELLINGS.get(relation.text, relation.text), [*summands, (-bound, [])])


def _read_shown(tokens: list[_Token]) -> list[tuple[str, bool]]:
    """Return the variables that a `models:` or `project:` statement lists."""
    keyword, *listed, _ = tokens
    if keyword.text[0] in "mM" and listed and listed[0].text.lower() in _TASKS:
        # A number says how many to list.
        listed = [token for token in listed[1:] if token.kind != "number"]
    for token in listed:
        _expect(token, token.kind == "literal", "a variable")
    return list(map(_literal, listed))


def _literal(token: _Token) -> tuple[str, bool]:
    name = token.text.lstrip("~").strip().strip('"')
    numbered = _NUMBERED.fullmatch(name) if token.text[-1] != '"' else None
    return f"x{int(numbered[1])}" if numbered else name, token.text[0] == "~"


def _read_sum(tokens: list[_Token], position: int) -> tuple[_Sum, int]:
    summands: _Sum = []
    while (first := tokens[position]).kind in ("sign", "number", "literal"):
        _expect(first, not summands or bool(summands[-1][1]) or first.kind == "sign", "a variable")
        # Words with no coefficient before them are more likely a title than a product.
        word = first.text.lstrip("~ ")
        is_prose = first.kind == "literal" and word[0] != '"' and not _NUMBERED.fullmatch(word)
        after = tokens[position + 1]
        goes_on = after.line == first.line and after.kind in ("sign", "relation")
        _expect(first, not is_prose or goes_on, "a coefficient")
        sign, position = _read_sign(tokens, position)
        size: Exact = 1
        if (token := tokens[position]).kind != "literal":
            size, position = read_exact(token.text, "a coefficient", token.line), position + 1
        cube = []
        while (token := tokens[position + (tokens[position].text == "*")]).kind == "literal":
            position += 1 + (tokens[position].text == "*")
            cube.append(_literal(token))
        summands.append((sign * size, cube))
    return summands, position


def _read_sign(tokens: list[_Token], position: int) -> tuple[int, int]:
    sign = 1
    while tokens[position].kind == "sign":
        sign *= -1 if tokens[position].text == "-" else 1
        position += 1
    return sign, position


def _expect(token: _Token, holds: bool, what: str) -> None:
    if not holds:
        raise InputError(f"expected {what}, not {quoted(token.text)}", line=token.line)


def _variables(statements: list[_Statement], header: _Header | None) -> list[str]:
    """Return the names in order: all that the header declares, or else those that appear."""
    first_lines: dict[str, int] = {}
    for statement in statements:
        for _, cube in statement.summands if statement.kind != "show" else ():
            for name, _ in cube:
                first_lines.setdefault(name, statement.line)
    for statement in statements:
        for name, _ in statement.summands[0][1] if statement.kind == "show" else ():
            # A word that is only listed may be a task that is not known here.
            if name not in first_lines and not _NUMBERED.fullmatch(name):
                raise InputError(f"expected a variable of the formula, not {quoted(name)}", line=statement.line)
            first_lines.setdefault(name, statement.line)
    names = sorted(first_lines, key=natural_order)
    if header is None or header.visible == len(names):
        return names
    lowest = 0 if "x0" in first_lines else 1
    for name in names:
        if not _NUMBERED.fullmatch(name) or int(name[1:]) >= lowest + header.visible:
            cause = f"{quoted(name)} is not among the {header.visible} variables that the header declares"
            raise InputError(cause, line=first_lines[name])
    return [f"x{number}" for number in range(lowest, lowest + header.visible)]
