"""Looks for an allowed state, without which a claim about probability is only conditional."""

import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hardplus._core.arrays import Bits, numbered_states
from hardplus._core.errors import UnsatisfiableError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, ModelTerm, Ridge, Table
from hardplus._targets.clauses import Formula, is_parity

# Counted in conflicts, not seconds, so that the answer does not depend on the machine.
_CONFLICT_WORK = 20_000_000
_MIN_CONFLICTS, _MAX_CONFLICTS = 1000, 100_000
_NETWORK_GUESSES, _PARITY_GUESSES = 4096, 64


def find_witness(target: FactorGraph) -> Bits | None:
    """Return a state that is probably allowed, or None if the search gave up. The checker tests it."""
    if (guess := guess_witness(target)) is not None or target.model_term is not None:
        return guess
    return _solve(target)


def guess_witness(target: FactorGraph) -> Bits | None:
    """As `find_witness`, without a SAT solver."""
    if any(isinstance(term, Ridge | Table) and term.values.max() == -np.inf for term in target.terms):
        raise UnsatisfiableError
    guesses = np.array(list(_guesses(target)), dtype=np.uint8)
    with np.errstate(over="ignore", invalid="ignore"):
        allowed = guesses[target.evaluate(guesses) > -np.inf]
    return np.array(allowed[0]) if len(allowed) else None


def _guesses(target: FactorGraph) -> Iterator[Bits]:
    """Yield the states that need no search: all zeros, all ones, and one that suits a term that stands alone."""
    state = np.zeros(target.visible, dtype=np.uint8)
    yield from (state.copy(), 1 - state)
    literals = np.zeros(0, dtype=np.int64)
    match target.terms:
        case [Table(values, scope)]:
            best = int(values.argmax())
            literals = np.array(scope, dtype=np.int64) * numbered_states(best, best + 1, len(scope))[0]
        case [Ridge(cubes, values)]:
            literals = cubes.literals[: cubes.starts[values.argmax()]]
        case [Cases(cubes, values, _)] if len(cubes):
            literals = cubes.take(values.argmax(axis=0, keepdims=True)).literals
        case [ModelTerm(_, True)]:
            yield from np.random.default_rng(0).integers(2, size=(_NETWORK_GUESSES, target.visible), dtype=np.uint8)
    state[literals[literals > 0] - 1] = 1
    yield state
    yield from _parity_solutions(target)


def _parity_solutions(target: FactorGraph) -> Iterator[Bits]:
    """Meet the XORs by Gaussian elimination, where SAT solvers are hopeless. Bit 0 of a row is its constant."""
    rows: dict[int, int] = {}
    for term in target.terms:
        if isinstance(term, Ridge) and term.cubes.are_variables and is_parity(term):
            row = sum(1 << variable for variable in term.cubes.literals.tolist()) + int(term.values[0] == -np.inf)
            while row.bit_length() in rows:
                row ^= rows[row.bit_length()]
            if row == 1:
                raise UnsatisfiableError
            rows |= {row.bit_length(): row} if row else {}
    generator = random.Random(0)
    for _ in range(_PARITY_GUESSES if rows else 0):
        ones = generator.getrandbits(target.visible + 1) | 1
        for length, row in sorted(rows.items()):
            ones ^= (row & ones).bit_count() % 2 << (length - 1)
        yield np.array([bit == "1" for bit in f"{ones:0{target.visible + 1}b}"[-2::-1]], dtype=np.uint8)


def _solve(target: FactorGraph) -> Bits | None:
    from pysat.solvers import Cadical153

    formula = Formula(target.visible)
    for term in target.terms:
        formula.add(term)
    clauses = formula.clauses
    if not all(clauses):
        raise UnsatisfiableError
    with Cadical153(bootstrap_with=clauses) as solver:
        solver.conf_budget(min(max(_CONFLICT_WORK // (1 + len(clauses)), _MIN_CONFLICTS), _MAX_CONFLICTS))
        # On the main thread, python-sat meets Ctrl-C by jumping out of the solver, and leaves its own handler behind.
        with ThreadPoolExecutor(1) as aside:
            satisfiable = aside.submit(solver.solve_limited).result()
        if satisfiable is None:
            return None
        if not satisfiable:
            raise UnsatisfiableError
        state = np.zeros(target.visible, dtype=np.uint8)
        state[[literal - 1 for literal in solver.get_model() if 0 < literal <= target.visible]] = 1
    return state
