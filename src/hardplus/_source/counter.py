"""The route of last resort: the model counter Ganak, from the extra `count`.

It gives only counts, so a marginal takes one for each value, and draws take one for each choice on which they differ.
It cannot be interrupted, so it runs in a child process, for which this module is the program.
"""

import faulthandler
import importlib.util
import math
import os
import pickle
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import softmax

from hardplus._core.arrays import Floats, Ints
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._exact.contraction import States, at
from hardplus._exact.route import PartialSum, Query, Route
from hardplus._source.listing import weights_of_shown
from hardplus._source.problem import Problem
from hardplus._targets.clauses import Formula

# Ganak's Python binding always runs in this mode. Its documentation puts the chance at often under 1e-9.
HASHING = (
    "the model counter Ganak tells subproblems apart by their hashes, so there is a chance, as a rule under one in "
    "a billion, that its count is wrong"
)
# It takes weights and gives counts as floats, so a count out of their range is scaled by this, as often as it takes.
_LOG_SCALE = 600.0
_MAX_WEIGHTS = 1 << 20
_STARTING_SECONDS = 0.5


def has_counter() -> bool:
    return importlib.util.find_spec("pyganak") is not None


def counter_route(problem: Problem, formula: Formula, query: Query, seconds: float) -> Route | None:
    """`formula` allows what the problem does. The cost cannot be foreseen, so this counts once, within `seconds`."""
    shown = weights_of_shown(problem)
    if shown.sums or sum(np.count_nonzero(values.any(axis=0)) for _, values in shown.tables) > _MAX_WEIGHTS:
        return None
    literals = [
        [formula.holding(tuple(np.where(code, 1, -1) * np.add(units, 1))) for code in codes]
        for units, codes, _ in shown.nodes
    ]
    weights: dict[int, float] = {}
    for scope, values in shown.tables:
        for index in np.argwhere(values.any(axis=0)).tolist():
            literal = formula.holding(tuple(literals[node][value] for node, value in zip(scope, index, strict=True)))
            weights[int(literal)] = weights.get(literal, 0.0) + float(at(values, *index).sum())
    if max(map(abs, weights.values()), default=0) > _LOG_SCALE:
        return None
    counted = sorted({unit + 1 for node in shown.nodes for unit in node.units} | set(map(abs, weights)))
    clauses = [[int(literal) for literal in clause] for clause in formula.clauses]
    counting = _Counting(clauses, counted, weights, [list(map(int, each)) for each in literals])
    start = time.monotonic()
    if (log := _in_child(counting, seconds, "log_z")) is None:
        raise UnsatisfiableError
    # The child's start is no part of a count, and one with a value fixed is about half as long.
    counts = 0 if query == "log_z" else sum(size - 1 for size in shown.sizes) / 2
    spent = min(time.monotonic() - start, seconds)
    estimate = max(spent, counts * (spent - _STARTING_SECONDS))
    description = f"{len(shown.nodes):,} variables, by the model counter Ganak"
    return Route("count", description, math.log10(estimate), partial(_Counted, counting, log, seconds))


@dataclass(frozen=True)
class _Counting:
    clauses: list[list[int]]
    # The variables whose states are counted. The others need only complete them.
    counted: list[int]
    # Of some literals, as logs.
    weights: dict[int, float]
    # For each node, a literal for each value.
    literals: list[list[int]]

    def answer(self, query: str, *arguments: object) -> Any:
        """Return None if there is no solution."""
        from pysat.solvers import Cadical153

        with Cadical153(bootstrap_with=self.clauses) as solver:
            return getattr(self, query)(solver, *arguments) if solver.solve() else None

    def log_z(self, solver: Any) -> float:
        return self._log_count([])

    def marginals(self, solver: Any, log: float) -> Floats:
        chances = []
        for literals in self.literals:
            *others, last = self._possible(solver, [], literals)
            shares = np.zeros(len(literals))
            shares[others] = [math.exp(self._log_count([literals[value]]) - log) for value in others]
            shares[last] = max(0.0, 1 - shares.sum())
            chances += shares.tolist()
        return np.array(chances)

    def draws(self, solver: Any, count: int, rng: np.random.Generator) -> States:
        """Share the rows out among the values of one node after another."""
        states = np.zeros((len(self.literals), count), dtype=np.uint16)
        waiting: list[tuple[list[int], Ints]] = [([], np.arange(count))]
        while waiting:
            chosen, rows = waiting.pop()
            if (node := len(chosen)) < len(states):
                possible = self._possible(solver, chosen, literals := self.literals[node])
                logs = [self._log_count([*chosen, literals[value]]) for value in possible] if possible[1:] else [0.0]
                states[node, rows] = values = rng.choice(possible, len(rows), p=softmax(logs))
                waiting += (([*chosen, literals[value]], rows[values == value]) for value in np.unique(values))
        return states

    def _possible(self, solver: Any, chosen: list[int], literals: list[int]) -> list[int]:
        return [value for value, literal in enumerate(literals) if solver.solve([*chosen, literal])]

    def _log_count(self, chosen: list[int]) -> float:
        """The chosen literals must leave some solution."""
        import pyganak

        top, scales = max(map(abs, (each for clause in self.clauses for each in clause))), 0
        while True:
            counter = pyganak.WeightedCounter() if self.weights else pyganak.Counter()
            scalers = list(range(top + 1, top + 1 + abs(scales)))
            counter.add_clauses([*self.clauses, *([literal] for literal in (*chosen, *scalers))])
            counter.set_sampling_set([*self.counted, *scalers])
            for literal, log in (self.weights | dict.fromkeys(scalers, math.copysign(_LOG_SCALE, scales))).items():
                counter.set_lit_weight(literal, math.exp(log))
                counter.set_lit_weight(-literal, math.exp(self.weights.get(-literal, 0.0)))
            if (count := counter.count()) < math.inf and (count > 1e-290 or not self.weights):
                return math.log(count) - scales * _LOG_SCALE
            scales += -1 if count == math.inf else 1


class _Counted:
    def __init__(self, counting: _Counting, log: float, seconds: float) -> None:
        self._ask, self._log = partial(_in_child, counting, seconds), log

    def log_z(self, task: int) -> PartialSum:
        return PartialSum(np.array([0.0, self._log]))

    def marginals(self, task: int) -> PartialSum:
        return PartialSum(self.log_z(task).log, self._ask("marginals", self._log))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> States:
        return np.asarray(self._ask("draws", count, rng))


def _in_child(counting: _Counting, seconds: float, *question: Any) -> Any:
    request = pickle.dumps((vars(counting), seconds, question))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", "-m", __name__]
    child = subprocess.run(command, input=request, capture_output=True, env=environment, check=False)
    if b"Timeout (" in child.stderr:
        raise LimitError(f"the model counter did not finish in {seconds:g} s; raise that with --time-limit")
    if child.returncode:
        raise LimitError(f"the model counter failed, with status {child.returncode}: it may be short of memory")
    return pickle.loads(child.stdout)


def _main() -> None:
    fields, seconds, question = pickle.load(sys.stdin.buffer)
    # Ganak hands its count over as decimal digits.
    sys.set_int_max_str_digits(0)
    faulthandler.dump_traceback_later(min(seconds, 1e9), exit=True)
    with os.fdopen(os.dup(1), "wb") as output:
        # Ganak prints remarks of its own.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        pickle.dump(_Counting(**fields).answer(*question), output)


if __name__ == "__main__":
    _main()
