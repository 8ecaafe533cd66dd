"""Restates a target's terms, which are over bits, over the variables that own those bits, on their valid codes."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np

from hardplus._core.arrays import Floats, Ints, numbered_states
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, Clauses, Inequality, LevelTerm, Polynomial, Term
from hardplus._core.terms import Table as BitTable
from hardplus._core.variables import Variable
from hardplus._exact.contraction import Scope, Table
from hardplus._source.problem import Node, Problem, Steps, Sum, in_parts, indices_of
from hardplus._support.numerics import exact_grid, split
from hardplus._targets.clauses import Formula
from hardplus._targets.draft import MAX_TABLE_VARIABLES
from hardplus._targets.tables import tabulate_terms

# A table may have so many entries for each cube that it stands for, and so many in all.
_ENTRIES_A_CUBE, _MAX_ENTRIES = 1 << 12, 1 << 22
# A table over more would link them all, where a partial sum links only its neighbours.
_MAX_SUMMANDS = 5
_BIT_CODES = {None: numbered_states(0, 2, 1), 0: numbered_states(0, 1, 1), 1: numbered_states(1, 2, 1)}
_NOT_NEGATIVE = Inequality(Cubes.of([]), np.zeros(0, dtype=np.int64))

# For each node that a cube says something about, the values at which it holds, as the bits of a number.
_Selection = dict[int, int]


def nodes_of(
    visible: int, variables: Iterable[Variable], fixed: Mapping[int, int], most_bits: int, shown: Collection[int] | None
) -> list[Node]:
    """Make a node of each variable. An integer that has over `most_bits` free bits is left as its bits."""
    nodes = []
    for variable in variables:
        free = [place for place, unit in enumerate(variable.units) if unit not in fixed]
        given = np.array([fixed.get(unit, 0) for unit in variable.units], dtype=np.uint8)
        if variable.encoding != "binary":
            codes = variable._codes(np.arange(variable.size))
            codes = codes[np.delete(codes == given, free, axis=1).all(axis=1)]
        elif len(free) <= most_bits:
            codes = np.tile(given, (1 << len(free), 1))
            codes[:, free[::-1]] = numbered_states(0, len(codes), len(free))
            codes = codes[indices_of(variable, codes) >= 0]
        else:
            continue
        if not len(codes):
            raise UnsatisfiableError
        nodes.append(Node(variable.units, codes))
    taken = {unit for node in nodes for unit in node.units}
    plain = (unit for unit in range(visible) if unit not in taken)
    return nodes + [Node((unit,), _BIT_CODES[fixed.get(unit)], shown is None or unit in shown) for unit in plain]


def grid_of(graph: FactorGraph) -> float:
    return exact_grid(*(term.numbers for term in graph.terms), headroom=1 + graph.visible)


def tabulated(graph: FactorGraph, nodes: list[Node]) -> tuple[Problem, Formula]:
    """Return the problem, and the clauses that define any new bits. Each of those says whether a wide cube holds."""
    tabulator = _Tabulator(graph, nodes)
    for term in graph.terms:
        tabulator.add(term)
    return tabulator.finish(), tabulator.definitions


class _Tabulator:
    def __init__(self, graph: FactorGraph, nodes: list[Node]) -> None:
        self._nodes, self._grid = list(nodes), grid_of(graph)
        self._is_projected = not all(node.is_shown for node in nodes)
        # The node of each bit, by its number from 1, and its column in that node's codes.
        self._owners = {unit + 1: (n, column) for n, node in enumerate(nodes) for column, unit in enumerate(node.units)}
        self._tables: dict[Scope, Floats] = {}
        self._sums: list[Sum] = []
        self.definitions = Formula(graph.visible)
        self._values_where = cache(self._find_values)

    def add(self, term: Term) -> None:
        match term:
            case Clauses():
                self._forbid(term.cubes)
            case Polynomial():
                self._add_cubes(term.cubes, term.coefficients)
            case LevelTerm():
                self._add_level(term)
            case BitTable():
                self._add_table(term)
            case _ if len(term.scope) <= MAX_TABLE_VARIABLES:
                self._add_table(BitTable(tabulate_terms([term], term.scope), term.scope))
            case Cases():
                self._add_cases(term)
            case _:
                raise LimitError(f"a model that is not softplus is a target here only up to {MAX_TABLE_VARIABLES} bits")

    def finish(self) -> Problem:
        if len(clauses := self.definitions.clauses) > 1:
            self._forbid(tuple(-literal for literal in clause) for clause in clauses)
        return Problem(self._nodes, list(map(Table, self._tables, self._tables.values())), self._sums, self._grid)

    def _forbid(self, cubes: Iterable[Cube]) -> None:
        for scope, members in self._grouped(cubes).items():
            for _, selection in members:
                if self._is_narrow(scope, len(members)):
                    self._table(scope)[0, *self._index(selection, scope)] = -np.inf
                else:
                    misses = [1 - _mask(values, len(self._nodes[node].codes)) for node, values in selection.items()]
                    self._sums.append(Sum(_NOT_NEGATIVE, -1, list(map(Steps, zip(selection), misses))))

    def _add_cubes(self, cubes: Iterable[Cube], coefficients: Floats) -> None:
        coarse, fine = split(coefficients, self._grid).tolist()
        for scope, members in self._narrowed(cubes).items():
            table = self._table(scope)
            for number, selection in members:
                index = self._index(selection, scope)
                table[0, *index] += coarse[number]
                table[1, *index] += fine[number]

    def _add_level(self, term: LevelTerm) -> None:
        amounts, steps = term.steps.tolist(), []
        for scope, members in self._narrowed(term.cubes).items():
            values = np.zeros(self._shape(scope), dtype=np.int64)
            for number, selection in members:
                values[self._index(selection, scope)] += amounts[number]
            steps.append(Steps(scope, values))
        total = Sum(term, 0, steps)
        if len(total.scope) <= _MAX_SUMMANDS and self._is_narrow(total.scope, 1):
            self._table(total.scope)[...] += as_table(total, self._shape(total.scope), self._grid).values
        else:
            self._sums.append(total)

    def _add_table(self, term: BitTable) -> None:
        shares: dict[int, Any] = defaultdict(int)
        for place, bit in enumerate(reversed(term.scope)):
            node, column = self._owners[bit]
            shares[node] += self._nodes[node].codes[:, column].astype(np.int64) << place
        scope = tuple(sorted(shares))
        if math.prod(self._shape(scope)) > 4 * _MAX_ENTRIES:
            raise LimitError("a table is over single bits of variables that together have too many values")
        places = sum(np.ix_(*(shares[node] for node in scope)), np.zeros((), dtype=np.int64))
        self._table(scope)[...] += in_parts(term.values[places], self._grid)

    def _add_cases(self, term: Cases) -> None:
        cubes, values = self.definitions.firsts(term), np.append(term.values, term.default)
        self._forbid(cubes[place] for place in np.flatnonzero(values == -np.inf))
        valued = np.flatnonzero(np.isfinite(values) & (values != 0))
        self._add_cubes([cubes[place] for place in valued], values[valued])

    def _grouped(self, cubes: Iterable[Cube]) -> dict[Scope, list[tuple[int, _Selection]]]:
        """Return the cubes that can hold, each with its number, by the nodes that they say something about."""
        groups = defaultdict(list)
        for number, cube in enumerate(cubes):
            selection: _Selection = {}
            for literal in cube:
                node, values, is_open = self._values_where(literal)
                if is_open:
                    selection[node] = selection.get(node, values) & values
            if all(selection.values()):
                groups[tuple(sorted(selection))].append((number, selection))
        return groups

    def _narrowed(self, cubes: Iterable[Cube]) -> dict[Scope, list[tuple[int, _Selection]]]:
        """As `_grouped`, with a new bit in place of each cube that is too wide."""
        groups = self._grouped(cubes := list(cubes))
        for scope in [scope for scope, members in groups.items() if not self._is_narrow(scope, len(members))]:
            for number, _ in groups.pop(scope):
                node, values, _ = self._values_where(self.definitions.holding(cubes[number]))
                groups[node,] = [(number, {node: values})]
        return groups

    def _find_values(self, literal: int) -> tuple[int, int, bool]:
        """Return a literal's node, the values at which it holds, and whether there are others."""
        if abs(literal) not in self._owners:
            self._owners[abs(literal)] = len(self._nodes), 0
            self._nodes.append(Node((abs(literal) - 1,), _BIT_CODES[None], not self._is_projected))
        node, column = self._owners[abs(literal)]
        holds = self._nodes[node].codes[:, column] == (literal > 0)
        return node, int.from_bytes(np.packbits(holds, bitorder="little").tobytes(), "little"), not holds.all()

    def _is_narrow(self, scope: Scope, cubes: int) -> bool:
        return len(scope) < 2 or math.prod(self._shape(scope)) <= min(_MAX_ENTRIES, _ENTRIES_A_CUBE * cubes)

    def _shape(self, scope: Scope) -> list[int]:
        return [len(self._nodes[node].codes) for node in scope]

    def _table(self, scope: Scope) -> Floats:
        if scope not in self._tables:
            self._tables[scope] = np.zeros((2, *self._shape(scope)))
        return self._tables[scope]

    def _index(self, selection: _Selection, scope: Scope) -> tuple[Any, ...]:
        if all(values.bit_count() == 1 for values in selection.values()):
            return tuple(selection[node].bit_length() - 1 for node in scope)
        return np.ix_(*(np.flatnonzero(_mask(selection[node], len(self._nodes[node].codes))) for node in scope))


def as_table(total: Sum, shape: list[int], grid: float) -> Table:
    levels = np.full(shape, total.start, dtype=np.int64)
    for scope, values in total.steps:
        levels += values.reshape([size if node in scope else 1 for node, size in zip(total.scope, shape, strict=True)])
    return Table(total.scope, total.logs(levels, grid))


@lru_cache(maxsize=1 << 10)
def _mask(values: int, size: int) -> Ints:
    octets = np.frombuffer(values.to_bytes((size + 7) // 8, "little"), dtype=np.uint8)
    return np.unpackbits(octets, count=size, bitorder="little").astype(np.int64)
