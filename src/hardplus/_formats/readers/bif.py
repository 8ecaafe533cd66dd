"""Bayesian networks with named values, in the Bayesian Interchange Format."""

import math
import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import InputError
from hardplus._formats.numerals import read_count, read_decimal
from hardplus._formats.readers.table import Options
from hardplus._formats.readers.uai import is_normalised
from hardplus._formats.source import Source
from hardplus._support.wording import counted, listed, quoted
from hardplus._targets.codebook import MAX_LISTED_VALUES
from hardplus._targets.numbers import logarithms
from hardplus._targets.outline import Outline
from hardplus._targets.target import Target

# A default row can ask for far more entries than the file holds.
_MAX_ENTRIES = 1 << 24
_MAX_PARENTS = 24
_COMMENT = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_FIRST_BLOCK = re.compile(r"^[ \t]*(network|variable|probability)\b[^\n{]*+\s*+\{", re.IGNORECASE | re.MULTILINE)
_TEXT = r'(?:"[^"\n]*+"|[^"{};])*+'
_BLOCK = re.compile(rf"\s*(network|variable|probability)\b({_TEXT})\{{", re.IGNORECASE)
_STATEMENT = re.compile(rf"\s*+({_TEXT}(?:\{{{_TEXT}\}}\s*+)?);|\s*+\}}(?:\s*+;)?")
_TYPE = re.compile(r"type\s+discrete\s*\[\s*(\S+?)\s*\]\s*\{(.*)\}", re.IGNORECASE | re.DOTALL)
_ENTRIES = re.compile(r"(table\b|default\b|\(.*\))(.*)", re.IGNORECASE | re.DOTALL)


class _Block(NamedTuple):
    kind: str
    heading: str
    line: int
    # Each with its line. Properties, which mean nothing here, are left out.
    statements: list[tuple[str, int]]


def read_bif(source: Source, options: Options) -> Target:
    blocks, values = list(_blocks(source.text)), dict[str, list[str]]()
    for block in (block for block in blocks if block.kind == "variable"):
        if (name := _unquoted(block.heading)) in values:
            raise InputError(f"the variable {quoted(name)} is declared twice", line=block.line)
        values[name] = _values(block)
    if not values:
        raise InputError("expected a block such as 'variable rain { type discrete [ 2 ] { yes, no }; }'")
    outline, numbers = Outline(names=values), {name: number for number, name in enumerate(values, start=1)}
    for name, number in numbers.items():
        outline.declare(number, values[name])

    parents: dict[str, list[str]] = {}
    room, unnormalised = _MAX_ENTRIES, []
    for block in (block for block in blocks if block.kind == "probability"):
        child, *own = _family(block, values)
        if parents.setdefault(child, own) is not own:
            raise InputError(f"{quoted(child)} has two probability blocks", line=block.line)
        if (room := room - math.prod(len(values[name]) for name in [child, *own])) < 0:
            raise InputError(f"the tables hold more than the limit of {_MAX_ENTRIES:,} entries", line=block.line)
        logs, error = _table(block, len(values[child]), {name: values[name] for name in own})
        unnormalised += [child] * (not is_normalised(logs, len(values[child])))
        with outline.constraint(label=f"P({child}{' | ' * bool(own)}{', '.join(own)})"):
            outline.add_table([numbers[name] for name in [*own, child]], logs, error)
    _check_structure(parents, list(values))
    if unnormalised:
        outline.warnings.append(f"rows of {listed(unnormalised)} do not sum to 1, and were taken as written")
    arcs = counted(sum(map(len, parents.values())), "arc")
    description = f"Bayesian network, {outline.variables}, {arcs}; f = ln of the joint probability"
    return Target._of(outline, description, options.encoding)


def _blocks(text: str) -> Iterator[_Block]:
    """Skip any title, which ends where a line opens a block."""
    text = _COMMENT.sub(lambda found: found[0] if found[0][0] == '"' else "\n" * found[0].count("\n") + " ", text)
    text = text.rstrip()
    position = first.start() if (first := _FIRST_BLOCK.search(text)) else 0
    line = 1 + text.count("\n", 0, position)

    def take(pattern: re.Pattern[str], what: str) -> tuple[re.Match[str], int]:
        nonlocal position, line
        found = pattern.match(text, position)
        rest = found[0] if found else text[position:]
        start = line + rest.count("\n", 0, len(rest) - len(rest.lstrip()))
        if found is None:
            cause = f"not {quoted(rest.lstrip())}" if "}" in rest else "but the file ends; is it truncated?"
            raise InputError(f"expected {what}, {cause}", line=start)
        position, line = found.end(), line + rest.count("\n")
        return found, start

    while position < len(text):
        opening, start = take(_BLOCK, "network, variable or probability")
        block = _Block(opening[1].lower(), opening[2].strip(), start, [])
        while (taken := take(_STATEMENT, "a statement that ends with ';', or '}'"))[0][1] is not None:
            if (statement := taken[0][1].strip()) and not re.match(r"property\b", statement, re.IGNORECASE):
                block.statements.append((statement, taken[1]))
        yield block


def _unquoted(word: str) -> str:
    return normalize("NFC", word.strip().strip('"'))


def _words(text: str) -> list[str]:
    """Split a list at its commas, or at its spaces if it has none."""
    has_commas = "," in re.sub('"[^"]*"', "", text)
    words = re.findall(r'(?:"[^"]*"|[^",])+' if has_commas else r'"[^"]*"|[^\s"]+', text)
    return [_unquoted(word) for word in words if word.strip()]


def _values(block: _Block) -> list[str]:
    text, line = block.statements[0] if block.statements else ("", block.line)
    if len(block.statements) != 1 or not (declared := _TYPE.fullmatch(text)):
        raise InputError(f"{quoted(block.heading)} needs one line 'type discrete [ N ] {{ values }};'", line=line)
    size, values = read_count(declared[1], "the number of values", line, MAX_LISTED_VALUES), _words(declared[2])
    values = [_unquoted(declared[2])] if size == 1 and "," not in declared[2] else values
    if len(values) != size or len(set(values)) != size:
        cause = f"{quoted(block.heading)} declares {size} values, but lists {len(set(values))} different ones"
        raise InputError(cause, line=line)
    return values


def _family(block: _Block, values: dict[str, list[str]]) -> list[str]:
    """Return the child, and then its parents."""
    child, bar, parents = block.heading.removeprefix("(").removesuffix(")").partition("|")
    names = [_unquoted(child), *_words(parents)] if bar else _words(child)
    for name in (name for name in names or [""] if name not in values):
        raise InputError(f"there is no variable {quoted(name)}", line=block.line)
    if len(set(names)) < len(names) or len(names) > 1 + _MAX_PARENTS:
        raise InputError(f"a variable has at most {_MAX_PARENTS} parents, each once, and not itself", line=block.line)
    return names


def _table(block: _Block, size: int, parents: dict[str, list[str]]) -> tuple[Floats, float]:
    """Return the logarithms, with the child varying fastest, and a bound on their error."""
    shape = tuple(map(len, parents.values()))
    table, default, errors = np.full((*shape, size), np.nan), None, [0.0]
    for text, line in block.statements:
        if not (entries := _ENTRIES.fullmatch(text)):
            raise InputError(f"expected table, default or a row of parents' values, not {quoted(text)}", line=line)
        kind = entries[1].lower()
        logs, error = _logarithms(entries[2], table.size if kind == "table" else size, line)
        errors.append(error)
        if kind == "default" and default is None:
            default = logs
            continue
        place = () if kind in ("table", "default") else _row(entries[1][1:-1], parents, line)
        if kind == "default" or not np.isnan(table[place]).all():
            raise InputError("these probabilities were given before", line=line)
        # In a whole table it is the child that varies slowest.
        table[place] = np.moveaxis(logs.reshape(size, *shape), 0, -1) if kind == "table" else logs
    is_missing = np.isnan(table[..., 0])
    if default is None and is_missing.any():
        first = np.unravel_index(is_missing.argmax(), shape)
        row = ", ".join(own[index] for own, index in zip(parents.values(), first, strict=True))
        raise InputError(f"the probabilities{f' for ({row})' * bool(row)} are missing", line=block.line)
    table[is_missing] = default
    return table.reshape(-1), max(errors)


def _logarithms(text: str, count: int, line: int) -> tuple[Floats, float]:
    words = text.replace(",", " ").split()
    numbers = [read_decimal(word, "a probability", line) for word in words]
    if len(numbers) != count:
        raise InputError(f"expected {count} probabilities, not {len(numbers)}", line=line)
    if min(numbers) < 0:
        raise InputError(f"the probability {min(numbers)} is negative", line=line)
    return logarithms(numbers)


def _row(text: str, parents: dict[str, list[str]], line: int) -> tuple[int, ...]:
    given = [_unquoted(text)] if len(parents) == 1 else _words(text)
    if len(given) != len(parents):
        raise InputError(f"expected a value for each of {counted(len(parents), 'parent')}, not {len(given)}", line=line)
    for value, (name, values) in zip(given, parents.items(), strict=True):
        if value not in values:
            raise InputError(f"{quoted(name)} has no value {quoted(value)}, only {listed(values)}", line=line)
    return tuple(values.index(value) for value, values in zip(given, parents.values(), strict=True))


def _check_structure(parents: dict[str, list[str]], names: list[str]) -> None:
    if missing := [name for name in names if name not in parents]:
        raise InputError(f"there is no probability block for {listed(missing)}; is the file truncated?")
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        raise InputError(f"the arcs form a cycle, through {listed(error.args[1][1:])}") from error
