"""The route that lists every allowed state: the rows of a target that is a list, or the few solutions of a formula."""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._exact.buckets import Maxima
from hardplus._exact.contraction import States, Table
from hardplus._exact.logs import largest, normalised
from hardplus._exact.route import PartialSum, Route
from hardplus._source.problem import Node, Problem

# Effort is counted, not timed, so that the route and its draws are the same on every machine.
_SECONDS_A_CONFLICT, _SECONDS_A_SOLUTION, _SECONDS_A_VARIABLE = 4e-5, 4e-5, 3e-7
# Between so many, Python can see a Ctrl-C.
_CONFLICTS_A_CALL = 2000
# Each solution adds a clause, which slows the search for the next.
_SLOWING_SOLUTIONS = 20_000


def listing_route(problem: Problem, clauses: list[list[int]], seconds: float) -> Route | None:
    """List the shown nodes' states that extend to a solution of the clauses, or give up after about so long."""
    from pysat.solvers import Minisat22

    shown = weights_of_shown(problem)
    units = [unit for node in shown.nodes for unit in node.units]
    rows: list[list[int]] = []
    with Minisat22(bootstrap_with=clauses) as solver:
        # So that the solver knows of a variable that is in no clause.
        solver.add_clause([top := max(units, default=0) + 1, -top])
        seconds_a_solution = _SECONDS_A_SOLUTION + _SECONDS_A_VARIABLE * solver.nof_vars()
        while True:
            solver.conf_budget(_CONFLICTS_A_CALL)
            # Told to expect an interrupt, python-sat leaves Python's handler of Ctrl-C alone.
            if (is_found := solver.solve_limited(expect_interrupt=True)) is False:
                break
            if is_found:
                solution = solver.get_model()
                rows.append([solution[unit] for unit in units])
                solver.add_clause([-literal for literal in rows[-1]])
            spent = seconds_a_solution * len(rows) * (1 + len(rows) / _SLOWING_SOLUTIONS)
            if spent + _SECONDS_A_CONFLICT * solver.accum_stats()["conflicts"] > seconds:
                return None
    if not rows:
        raise UnsatisfiableError
    # Sorted, so that the draws do not depend on the solver's version.
    bits = (np.array(sorted(rows)).reshape(len(rows), len(units)) > 0).view(np.uint8)
    states = values_in(shown.nodes, bits, {unit: column for column, unit in enumerate(units)})
    return listed_route(shown.sizes, states, shown.logs(states), "solutions, listed by a SAT solver")


def listed_route(sizes: list[int], states: States, logs: Floats, what: str) -> Route:
    count = states.shape[1]
    seconds = 1e-8 * (1 + states.size)
    return Route("list", f"the {count:,} {what}", math.log10(seconds), partial(_Listed, sizes, states, logs))


def weights_of_shown(problem: Problem) -> Problem:
    """Return the shown nodes, and only what weighs their allowed states."""
    numbers = {old: new for new, old in enumerate(n for n, node in enumerate(problem.nodes) if node.is_shown)}
    tables = [Table(scope, np.where(values[0] > -np.inf, values, 0.0)) for scope, values in problem.tables]
    tables, sums = (
        [table for table in tables if table.values.any()],
        [each for each in problem.sums if each.term.has_values],
    )
    if problem.is_projected and (sums or any(node not in numbers for scope, _ in tables for node in scope)):
        raise LimitError("the weights depend on variables that the projection hides")
    tables = [Table(tuple(numbers[node] for node in scope), values) for scope, values in tables]
    return Problem([problem.nodes[old] for old in numbers], tables, sums, problem.grid)


def values_in(nodes: Iterable[Node], bits: Bits, columns: dict[int, int] | range) -> States:
    """Return the place of each node's value in each row of bits. Each must be one of its codes."""
    states = []
    for units, codes, _ in nodes:
        own = bits[:, [columns[unit] for unit in units]]
        if len(units) == 1 and len(codes) == 2:
            states.append(own[:, 0])
        else:
            places = {code.tobytes(): place for place, code in enumerate(codes)}
            states.append(np.array([places[code.tobytes()] for code in own], dtype=np.uint16))
    return np.array(states).reshape(len(states), len(bits))


class _Listed:
    def __init__(self, sizes: list[int], states: States, logs: Floats) -> None:
        self._sizes, self._states, self._logs = sizes, states, logs
        self._log, self._shares = normalised(logs)

    def log_z(self, task: int) -> PartialSum:
        return PartialSum(self._log)

    def marginals(self, task: int) -> PartialSum:
        pairs = zip(self._states, self._sizes, strict=True)
        return PartialSum(
            self._log, np.concatenate([[], *(np.bincount(row, self._shares, size) for row, size in pairs)])
        )

    def maxima(self, task: int) -> Maxima:
        best = largest(self._logs)
        return Maxima(self._logs[:, best], self._states[:, best, None], math.inf)

    def draws(self, task: int, count: int, rng: np.random.Generator) -> States:
        return self._states[:, rng.choice(len(self._shares), count, p=self._shares)]
