"""Quadratic problems as lines of two numbered nodes and a weight: qbsolv's QUBO, BiqMac's matrix, and max-cut."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from hardplus._core.errors import InputError
from hardplus._formats.numerals import MAX_COUNT, decimal_mark, read_count, read_exact
from hardplus._formats.readers.table import Options
from hardplus._formats.source import Source
from hardplus._support.names import MAX_VARIABLES
from hardplus._support.wording import counted, quoted
from hardplus._targets.draft import Draft
from hardplus._targets.numbers import Exact
from hardplus._targets.objective import Objective
from hardplus._targets.target import Target

_COMMENT = re.compile(r"c(\s|$)|[#%]", re.IGNORECASE)
# bqpjson and QUBOTools keep these in comments, which qbsolv skips.
_RESCALING = re.compile(r"^c +(offset *: *(?!-?0\.?0*\s*$)|scale *: *(?!1\.?0*\s*$))\S", re.MULTILINE)
_LINES_SNIFFED = 20

_Rows = Iterator[tuple[int, list[str]]]


class _Edge(NamedTuple):
    # Numbered from 1, the lower first.
    ends: tuple[int, int]
    weight: Exact
    line: int


def read_qubo(source: Source, options: Options) -> Target:
    rows = _rows(source)
    line, fields = _header(rows, r"p qubo\b.*", "p qubo 0 NODES DIAGONALS COUPLERS")
    if len(fields) != 6:
        raise InputError("expected a header such as 'p qubo 0 NODES DIAGONALS COUPLERS'", line=line)
    draft = Draft(read_count(fields[3], "the number of nodes", line, MAX_VARIABLES))
    count = sum(read_count(field, "a number of lines", line, MAX_COUNT) for field in fields[4:])
    edges = _edges(rows, draft.variables.visible, count, first=0)
    draft.add_costs(Objective("energy", options.beta), ((ends, weight) for ends, weight, _ in edges))
    if _RESCALING.search(source.text):
        draft.warnings.append("a comment states an offset or a scale, which the energy leaves out, as in qbsolv")
    contents = f"{draft.variables} (node 0 is x1), {counted(count, 'line')}, each counted once in the energy"
    return Target._of(draft, f"qbsolv QUBO, {contents}; {draft.objective}")


def read_biqmac(source: Source, options: Options) -> Target:
    draft, edges = _graph(source)
    for earlier, later in _repeats(edges):
        cause = f"line {earlier.line} has this entry too, and a BiqMac file lists one triangle of a symmetric matrix"
        raise InputError(cause, line=later.line)
    costs = ((ends, weight * len(set(ends))) for ends, weight, _ in edges)
    draft.add_costs(Objective("x'Qx", options.beta), costs)
    contents = f"{draft.variables}, {counted(len(edges), 'line')}, of which those off the diagonal count twice"
    return Target._of(draft, f"BiqMac QUBO, {contents}; {draft.objective}")


def read_maxcut(source: Source, options: Options) -> Target:
    draft, edges = _graph(source)
    cut = Objective("weight of the cut", options.beta, is_maximised=True)
    degrees: dict[tuple[int], Exact] = {}
    for ends, weight, _ in edges:
        for end in ends:
            degrees[end,] = degrees.get((end,), 0) + weight
    draft.add_costs(cut, [*sorted(degrees.items()), *((ends, -2 * weight) for ends, weight, _ in edges)])
    for loop in islice(filter(_is_loop, edges), 1):
        draft.warnings.append(f"line {loop.line} is a loop, which no cut crosses; a matrix needs --format biqmac")
    for earlier, later in islice(_repeats(edges), 1):
        draft.warnings.append(f"lines {earlier.line} and {later.line} join the same nodes; such weights were added")
    return Target._of(draft, f"max-cut, {draft.variables}, {counted(len(edges), 'edge')}; {cut}")


def edge_list_format(source: Source) -> str | None:
    """Return "biqmac" or "maxcut" for a file that begins as both do, or raise InputError if nothing tells which."""
    starts = (" ".join(fields) for _, fields in islice(_rows(source), _LINES_SNIFFED))
    if not re.search(r"^(?![01] )[0-9]+ [0-9]+\n[1-9][0-9]* [1-9][0-9]* \S+$", "\n".join(starts), re.MULTILINE):
        return None
    edges = _graph(source)[1]
    if any(map(_is_loop, edges)):
        return "biqmac"
    # Without a negative entry, a matrix would have its minimum at zero. Gset's weights are 1 and -1.
    weights = {edge.weight for edge in edges}
    if min(weights) >= 0 or weights <= {-1, 1}:
        return "maxcut"
    raise InputError("this may be a graph to cut or a matrix to minimise: give --format maxcut or --format biqmac")


def _rows(source: Source) -> _Rows:
    for number, line in source.lines():
        if not _COMMENT.match(line):
            fields = line.partition("#")[0].replace(";", " ").split()
            # A comma may mark decimals, unless it ends a field or nothing else parts them.
            fields = re.findall("[^,]+", fields[0]) if len(fields) == 1 else [each.rstrip(",") for each in fields]
            if any(fields):
                yield number, list(filter(None, fields))


def _header(rows: _Rows, pattern: str, example: str) -> tuple[int, list[str]]:
    """Skip any title, which is text that does not begin as a line of numbers does."""
    for line, fields in rows:
        if re.fullmatch(pattern, text := " ".join(fields), re.IGNORECASE):
            return line, fields
        if re.match(r"[-+0-9. ]+$|p ", text):
            raise InputError(f"expected a header such as {example!r}, not {quoted(text)}", line=line)
    raise InputError(f"there is no header such as {example!r}")


def _graph(source: Source) -> tuple[Draft, list[_Edge]]:
    rows = _rows(source)
    line, (nodes, count) = _header(rows, "[0-9]+ [0-9]+", "NODES LINES")
    draft = Draft(read_count(nodes, "the number of nodes", line, MAX_VARIABLES))
    return draft, _edges(rows, draft.variables.visible, read_count(count, "a count", line, MAX_COUNT), first=1)


def _edges(rows: _Rows, nodes: int, count: int, first: int) -> list[_Edge]:
    """Read as many lines as the header declares, whose nodes are numbered from `first`."""
    pairs: list[tuple[int, int]] = []
    weights, line = [], 1
    for line, fields in rows:
        if len(pairs) == count:
            raise InputError(f"the header declares {counted(count, 'line')}, but there are more", line=line)
        if len(fields) != 3:
            raise InputError(f"expected two nodes and a weight, not {quoted(' '.join(fields))}", line=line)
        low, high = sorted(read_count(field, "a node", line, MAX_COUNT) for field in fields[:2])
        if low < first or high >= first + nodes:
            node = low if low < first else high
            raise InputError(f"there is no node {node}: the {nodes} are numbered from {first}", line=line)
        pairs.append((low + 1 - first, high + 1 - first))
        weights.append((line, fields[2]))
    if len(pairs) < count:
        cause = f"the header declares {counted(count, 'line')}, but there are {len(pairs)}; is the file truncated?"
        raise InputError(cause, line=line)
    mark, lines = decimal_mark(weights), zip(pairs, weights, strict=True)
    return [_Edge(ends, read_exact(text, "a weight", line, mark), line) for ends, (line, text) in lines]


def _is_loop(edge: _Edge) -> bool:
    return edge.ends[0] == edge.ends[1]


def _repeats(edges: list[_Edge]) -> Iterator[tuple[_Edge, _Edge]]:
    neighbours = pairwise(sorted(edges, key=lambda edge: edge.ends))
    return ((earlier, later) for earlier, later in neighbours if earlier.ends == later.ends)
