"""Solves a problem with python-sat: CaDiCaL for an allowed state, and RC2 for the best. Both work in whole numbers."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from hardplus._core.arrays import Bits
from hardplus._core.cubes import Cube
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._core.terms import Cases, Polynomial, Ridge, Table, Term
from hardplus._prover.witness import guess_witness
from hardplus._solve.problem import Offer, Problem
from hardplus._targets.clauses import Formula
from hardplus._targets.tables import state_cubes

# CaDiCaL holds Python's lock while it runs, so it is called for so many conflicts at a time.
_CONFLICTS_A_CALL = 20_000


def by_sat(problem: Problem, offer: Offer) -> None:
    from pysat.solvers import Cadical153

    formula = Formula(problem.visible)
    for term in problem.constraints.terms:
        formula.add(term)
    with suppress(UnsatisfiableError):
        if (state := guess_witness(problem.constraints)) is None:
            with Cadical153(bootstrap_with=[clause or [-formula.holding(())] for clause in formula.clauses]) as solver:
                is_satisfiable = None
                while is_satisfiable is None:
                    solver.conf_budget(_CONFLICTS_A_CALL)
                    is_satisfiable = solver.solve_limited()
                if not is_satisfiable:
                    return
                state = _state_of(solver.get_model(), problem.visible)
        offer(problem.checked(state))
        if problem.has_objective:
            offer(problem.checked(_optimum(problem, formula)))


def _optimum(problem: Problem, formula: Formula) -> Bits:
    from pysat.examples.rc2 import RC2Stratified
    from pysat.formula import WCNF

    gains: Counter[Cube] = Counter()
    ceiling = 0
    for term, numbers in problem.gains:
        whole = [int(each or 0) for each in numbers or ()]
        # One value of any other term always counts, so each can be charged as a loss against the best.
        best = 0 if isinstance(term, Polynomial) else max(whole)
        gains[()] += best
        for cube, number in zip(_cubes_of(term, formula), whole, strict=True):
            gains[cube] += number - best
    weighted = WCNF()
    for cube, gain in gains.items():
        ceiling += max(gain, 0) if cube else gain
        if cube and gain:
            weighted.append([formula.holding(cube)] if gain > 0 else [-literal for literal in cube], weight=abs(gain))
    weighted.extend(formula.clauses)
    with RC2Stratified(weighted, solver="g4", adapt=True, exhaust=True, minz=True) as solver:
        # With nothing to gain, RC2 would not look for a state at all.
        literals = solver.compute() if weighted.soft else solver.oracle.solve() and solver.oracle.get_model()
        state = _state_of(literals, problem.visible)
        if problem.gain_at(state) != ceiling - solver.cost:
            raise LimitError("its state does not have the cost that it proved")
    return state


def _cubes_of(term: Term, formula: Formula) -> Iterable[Cube]:
    """Return for each of a term's numbers the cube on which it counts."""
    match term:
        case Ridge():
            return formula.levels(term)
        case Table():
            return state_cubes(np.arange(len(term.values)), term.scope)
        case Cases():
            return formula.firsts(term)[:-1]
    assert isinstance(term, Polynomial)
    return term.cubes


def _state_of(literals: list[int], visible: int) -> Bits:
    state = np.zeros(visible, dtype=np.uint8)
    state[[literal - 1 for literal in literals if 0 < literal <= visible]] = 1
    return state
