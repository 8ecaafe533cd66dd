"""Finds the least penalty at which the checker can prove a gap, in each of its three ways, and writes the hints."""

from bisect import bisect_left
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hardplus._checker.bounds import InvalidStepError
from hardplus._checker.quadratic import states_above
from hardplus._checker.repairs import Repairs
from hardplus._core.arrays import Bits, Floats
from hardplus._core.terms import Form, Polynomial
from hardplus._hardware.circuit import as_term
from hardplus._hardware.qubo import Qubo, value_at
from hardplus._hardware.relaxation import Bound, forbidden_bound
from hardplus._prover.penalties import extremes
from hardplus._prover.rewrites import as_json

# The checker allows more, but a search that fails should not take long.
_MAX_SEARCHED_BITS, _MAX_BRANCHES = 40, 1 << 22
# g is even in every state, but for a constant, so this is the least gap there can be.
_LEAST_GAP = 2
_Matrix = tuple[float, Floats, "sparse.csr_array[np.float64]"]


class Ceilings:
    """`is_thorough` allows the search. `winner` is then the forbidden state that needs the largest penalty."""

    def __init__(self, qubo: Qubo, *, is_thorough: bool) -> None:
        self._qubo, self._is_thorough = qubo, is_thorough
        self.winner: Bits | None = None

    @cached_property
    def least(self) -> int:
        if self.by_bound == self._qubo.step:
            return self.by_bound
        return min(filter(None, [self.by_bound, self._by_repairs, self._by_search]))

    def hints(self, penalty: int, unit: float) -> dict[str, Any]:
        """Return the hints for a model that is `unit` times the QUBO."""
        qubo = self._qubo
        if penalty >= self.by_bound:
            if not any(filter(None, qubo.objective)):
                return {}
            stand_in = as_term(Polynomial, ((cube, unit * size) for cube, size in self._bound.stand_in.items()))
            return {"multipliers": [unit * each for each in self._bound.multipliers], "stand_in": as_json(stand_in)}
        if self._can_repair(penalty):
            return {"repairs": True}
        return {"threshold": unit * (self._height - _LEAST_GAP)}

    @cached_property
    def by_bound(self) -> int:
        """A violation must cost more than all that it can gain over the known state."""
        step, needed = self._qubo.step, self._bound.value - self._height
        return step * max(1, int((needed * (1 + 1e-9) + 0.5) // step) + 1)

    @cached_property
    def _bound(self) -> Bound:
        return forbidden_bound(self._qubo.objective, self._qubo.constraints)

    @cached_property
    def _height(self) -> float:
        """The g of the known state, or else a bound on that of any allowed one."""
        qubo = self._qubo
        return extremes(qubo.objective)[0] if qubo.state is None else value_at(qubo.objective, qubo.state)

    @cached_property
    def _by_repairs(self) -> int | None:
        penalties = range(self._qubo.step, self.by_bound + 1, self._qubo.step)
        return (
            penalties[bisect_left(penalties, True, key=self._can_repair)] if self._can_repair(penalties[-1]) else None
        )

    def _can_repair(self, penalty: int) -> bool:
        """A flip overshoots in a gate, or in a sum with a step of over 1."""
        for each in self._qubo.constraints:
            if each.kind == "gate" or any(abs(step) > 1 for cube, step in each.level.items() if cube):
                return False
        gains = Repairs(penalty).gains(*self._matrix(self._qubo.form(penalty))[1:], self._qubo.circuit.terms)
        try:
            return all(gain > 0 for gain in gains)
        except InvalidStepError:
            return False

    @cached_property
    def _by_search(self) -> int | None:
        """Raise the penalty past each forbidden state that is too high, until there is none."""
        qubo, penalty = self._qubo, self._qubo.step
        if not self._is_thorough or qubo.state is None or qubo.circuit.size > _MAX_SEARCHED_BITS:
            return None
        constant, linear, couplings = self._matrix(qubo.violations)
        threshold = self._height - _LEAST_GAP
        try:
            while penalty < self.by_bound:
                for states, values in states_above(*self._matrix(qubo.form(penalty)), threshold, _MAX_BRANCHES):
                    violations = constant + states @ linear + (states @ couplings * states).sum(axis=1) / 2
                    if violations.any():
                        raises = np.where(violations > 0, values - threshold, 0) / np.maximum(violations, 1)
                        penalty += qubo.step * int(np.ceil(raises.max() / qubo.step))
                        self.winner = states[raises.argmax()]
                        break
                else:
                    return penalty
        except InvalidStepError:
            self.winner = None
        return None

    def _matrix(self, form: Form) -> _Matrix:
        size = self._qubo.circuit.size
        linear = np.array([form.get((variable,), 0) for variable in range(1, size + 1)], dtype=np.float64)
        pairs = np.array([(*cube, each) for cube, each in form.items() if len(cube) == 2], np.float64).reshape(-1, 3)
        rows, columns = pairs[:, :2].T.astype(np.int64) - 1
        ends = np.append(rows, columns), np.append(columns, rows)
        return float(form.get((), 0)), linear, sparse.csr_array((np.tile(pairs[:, 2], 2), ends), shape=(size, size))
