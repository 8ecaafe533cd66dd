"""Solves a problem as an integer program, with HiGHS.

HiGHS works in floats, and has been seen to call a wrong answer optimal. So its program is a relaxation in small whole
numbers, and each of its answers is checked exactly. It is then asked for a better one, and only its answer that there
is none, in a run without presolve, ends the search.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from hardplus._core.arrays import Bits, Floats, numbered_states
from hardplus._core.cubes import Cube, as_signs
from hardplus._core.errors import LimitError
from hardplus._core.graph import joint_scope
from hardplus._core.terms import Cases, Clauses, Comparison, Equation, Polynomial, Ridge, Table, Term
from hardplus._core.variables import Variable
from hardplus._solve.problem import Offer, Problem
from hardplus._targets.clauses import Formula

# A coefficient for each of some columns. Column 0 is fixed at 1.
Linear = Counter[int]

# A row with larger coefficients is rounded, outward. An integer with more values is left as its bits.
_LARGEST_COEFFICIENT, _MOST_VALUES = 1 << 20, 1 << 24
_OPTIONS = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0}


def by_milp(problem: Problem, offer: Offer) -> None:
    program, gain = Program(problem, problem.constraints.terms), Linear()
    for term, numbers in problem.gains:
        gain.update(program.value_of(term, [int(each or 0) for each in numbers or ()]))
    best, is_rounded = None, False
    # A rounded bound lets near ties through, and presolve makes short work of those.
    while (state := program.optimum(gain, offer, with_presolve=best is None or is_rounded)) is not None:
        offer(state)
        if not problem.has_objective:
            return
        value = problem.gain_at(state)
        if is_better := best is None or value > best:
            best, is_rounded = value, program.require({**gain, 0: gain[0] - value - 1})
        if is_rounded or not is_better:
            program.exclude(state, joint_scope(term for term, _ in problem.gains))


class Program:
    """Columns are whole numbers from 0, and rows are sums that may not be negative.

    Every state that the terms allow extends to a solution. An integer in binary is one column, until some row needs
    its bits one by one.
    """

    def __init__(self, problem: Problem, terms: Sequence[Term]) -> None:
        self._visible, self._terms, self._formula = problem.visible, terms, Formula(problem.visible)
        self._tops, self._rows, self._clauses_added = [1], list[Linear](), 0
        # The columns of bits, by their numbers from 1, and of cubes, by whether they bound them from below.
        self._bits: dict[int, int] = {}
        self._cubes: dict[tuple[Cube, bool], int] = {}
        self._integers: dict[int, tuple[Variable, int]] = {}
        implied: set[Cube] = set()
        for each in problem.target._codebook.coded.values():
            if each.encoding == "binary" and 2 < each.size <= _MOST_VALUES:
                self._integers |= dict.fromkeys([unit + 1 for unit in each.units], (each, self._column(each.size - 1)))
                implied.update(each._forbidding().cubes)
        for term in terms:
            match term:
                case Clauses():
                    self._forbid(cube for cube in term.cubes if cube not in implied)
                case Comparison():
                    for sign in (1, -1)[: 1 + isinstance(term, Equation)]:
                        self.require(self._sum(term.cubes, (sign * term.coefficients).tolist()))
                case Ridge():
                    self._levels(term, np.flatnonzero(term.values == 0).tolist())
                case _:
                    self._formula.add(term)

    def value_of(self, term: Term, numbers: list[int]) -> Linear:
        """Return a sum that reaches the term's value with these numbers, and never exceeds it."""
        match term:
            case Ridge():
                return Linear(dict(zip(self._levels(term, range(len(numbers))), numbers, strict=True)))
            case Table():
                columns = self._one_of(len(numbers))
                for bit, is_on in zip(term.scope, numbered_states(0, len(numbers), len(term.scope)).T, strict=True):
                    self._equate(
                        Linear({self._bit(bit): -1, **dict.fromkeys(np.array(columns)[is_on > 0].tolist(), 1)})
                    )
                return Linear(dict(zip(columns, numbers, strict=True)))
            case Cases():
                return self._sum(self._formula.firsts(term)[:-1], numbers)
        assert isinstance(term, Polynomial)
        return self._sum(term.cubes, numbers)

    def require(self, row: dict[int, int]) -> bool:
        """Ask that a sum be at least 0, and return whether it had to be rounded."""
        sizes = [abs(size) for column, size in row.items() if column]
        unit = math.gcd(*sizes) or 1
        scale = unit * (1 + max(sizes, default=0) // unit // _LARGEST_COEFFICIENT)
        self._rows.append(Linear({column: -(-size // scale) for column, size in row.items() if column and size}))
        # A constant beyond what the rest can add says no more than one just at that edge.
        reach = 1 + sum(abs(size) * self._tops[column] for column, size in self._rows[-1].items())
        self._rows[-1][0] = max(-reach, min(row.get(0, 0) // scale, reach))
        return scale != unit

    def exclude(self, state: Bits, scope: Iterable[int]) -> None:
        self._forbid([tuple(bit if state[bit - 1] else -bit for bit in scope)])

    def optimum(self, gain: Linear, offer: Offer, *, with_presolve: bool = True) -> Bits | None:
        """Return the allowed state that HiGHS takes for the best, or None if it finds that there is none."""
        for presolve in ("choose", "off") if with_presolve else ("off",):
            while (state := self._run(gain, offer, presolve)) is not None:
                signs = as_signs(state[None])
                if (broken := next((term for term in self._terms if term.evaluate(signs)[0] < 0), None)) is None:
                    return state
                self.exclude(state, broken.scope)
        return None

    def _run(self, gain: Linear, offer: Offer, presolve: str) -> Bits | None:
        import highspy

        self._forbid(tuple(-literal for literal in each) for each in self._formula.clauses[self._clauses_added :])
        self._clauses_added = len(self._formula.clauses)
        solver: Any = highspy.Highs()  # type: ignore[no-untyped-call]
        # HiGHS refuses to run if an earlier run in this process had another number of threads.
        solver.resetGlobalScheduler(True)
        for option, value in (_OPTIONS | {"presolve": presolve}).items():
            solver.setOptionValue(option, value)
        self._pass_to(solver, gain)
        solver.cbMipImprovingSolution += lambda event: offer(self._state_of(event.data_out.mip_solution))
        solver.run()
        if (status := solver.getModelStatus()) == highspy.HighsModelStatus.kInfeasible:
            return None
        if status != highspy.HighsModelStatus.kOptimal:
            raise LimitError(f"it ended with the status {solver.modelStatusToString(status)!r}")
        return self._state_of(solver.getSolution().col_value)

    def _pass_to(self, solver: Any, gain: Linear) -> None:
        count, rows = len(self._tops), [{at: size for at, size in row.items() if at} for row in self._rows]
        scale = 1 + max((abs(size) for column, size in gain.items() if column), default=0) // _MOST_VALUES
        costs = np.array([-gain[column] / scale if column else 0 for column in range(count)], dtype=np.float64)
        solver.addVars(count, np.zeros(count), np.array(self._tops, dtype=np.float64))
        solver.changeColsCost(count, np.arange(count), costs)
        solver.changeColsIntegrality(count, np.arange(count), np.ones(count, dtype=np.uint8))
        lows, starts = [-float(row[0]) for row in self._rows], np.cumsum([0, *map(len, rows)])
        columns, sizes = list(chain(*rows)), [float(size) for row in rows for size in row.values()]
        solver.addRows(len(rows), lows, np.full(len(rows), np.inf), len(sizes), starts[:-1], columns, sizes)

    def _state_of(self, solution: Floats) -> Bits:
        values, state = np.rint(solution).astype(np.int64), np.zeros(self._visible, dtype=np.uint8)
        for bit, (variable, column) in self._integers.items():
            state[bit - 1] = values[column] >> variable.units.index(bit - 1) & 1
        for bit, column in self._bits.items():
            state[bit - 1 : bit] = values[column]
        return state

    def _column(self, high: int = 1) -> int:
        self._tops.append(high)
        return len(self._tops) - 1

    def _bit(self, bit: int) -> int:
        if bit not in self._bits and bit in self._integers:
            variable, whole = self._integers[bit]
            self._bits |= {unit + 1: self._column() for unit in variable.units}
            steps = {self._bits[unit + 1]: 1 << place for place, unit in enumerate(variable.units)}
            self._equate(Linear({whole: -1, **steps}))
        elif bit not in self._bits:
            self._bits[bit] = self._column()
        return self._bits[bit]

    def _equate(self, row: Linear) -> None:
        self._rows += [row, Linear({column: -size for column, size in row.items()})]

    def _misses(self, cube: Cube) -> Linear:
        """Return how many of a cube's literals fail."""
        row = Linear()
        for literal in cube:
            row.update({self._bit(abs(literal)): -1 if literal > 0 else 1, 0: int(literal > 0)})
        return row

    def _forbid(self, cubes: Iterable[Cube]) -> None:
        for cube in cubes:
            self._rows.append(row := self._misses(cube))
            row[0] -= 1

    def _sum(self, cubes: Iterable[Cube], sizes: Iterable[int]) -> Linear:
        """Return a sum that reaches that of the sizes of the cubes that hold, and never exceeds it."""
        row, steps = Linear(), Linear()
        for cube, size in zip(cubes, sizes, strict=True):
            if len(cube) > 1 and size:
                row[self._product(cube, is_lower=size > 0)] += size
            elif len(cube) == 1:
                steps[abs(cube[0])] += size if cube[0] > 0 else -size
                row[0] += size * (cube[0] < 0)
            else:
                row[0] += size
        for variable, column in dict.fromkeys(self._integers[bit] for bit in steps if bit in self._integers):
            bits = [unit + 1 for unit in variable.units]
            if all(steps[bit] == steps[bits[0]] << place for place, bit in enumerate(bits)):
                row[column] += steps[bits[0]]
                steps.subtract({bit: steps[bit] for bit in bits})
        row.update({self._bit(bit): step for bit, step in steps.items() if step})
        return row

    def _product(self, cube: Cube, *, is_lower: bool) -> int:
        """Return a column that can say whether a cube holds, and otherwise only less, or else only more."""
        if (cube, is_lower) not in self._cubes:
            self._cubes[cube, is_lower] = column = self._column()
            if is_lower:
                self._rows += [Linear({**self._misses((-literal,)), column: -1}) for literal in cube]
            else:
                self._forbid([cube])
                self._rows[-1][column] = 1
        return self._cubes[cube, is_lower]

    def _one_of(self, count: int) -> list[int]:
        columns = [self._column() for _ in range(count)]
        self._equate(Linear({0: -1, **dict.fromkeys(columns, 1)}))
        return columns

    def _levels(self, term: Ridge, levels: Sequence[int]) -> list[int]:
        """Return for each of the only levels that the term may have a column that says whether it has that."""
        columns = self._one_of(len(levels))
        row = self._sum([(self._formula.holding(cube),) for cube in term.cubes], [-1] * len(term.cubes))
        self._equate(Linear({**row, **dict(zip(columns, levels, strict=True))}))
        return columns
