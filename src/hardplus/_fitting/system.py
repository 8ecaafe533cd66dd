"""The linear algebra of one step: damped least squares for the Jacobian J[unit, input; state] = slopes * inputs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from hardplus._core.arrays import Floats, Mask
from hardplus._support.budget import NANOSECOND, Budget

_ROUTINES: dict[type, tuple[Any, Any, Any]] = {
    np.float32: (blas.ssyrk, lapack.spotrf, blas.strsv),
    np.float64: (blas.dsyrk, lapack.dpotrf, blas.dtrsv),
}
# Single precision is twice as fast, and as good while the damping outweighs its rounding.
_ROUNDING = 2.0**-24
_LEAST_SINGLE_SIZE = 100
_PANEL = 128


class System:
    """The normal equations at one point, for any damping from `least_damping` up. Parameters in `held` stay put."""

    def __init__(self, slopes: Floats, inputs: Floats, held: Mask, least_damping: float, budget: Budget) -> None:
        self._slopes, self._inputs, self._held, self._budget = slopes, inputs, held, budget
        states, parameters = inputs.shape[1], held.size - int(np.count_nonzero(held))
        # J'J costs a product with J, but JJ' is just an elementwise product of two small Gram matrices.
        by_states = states**2 * (1 + (len(slopes) + held.size - parameters) / 50)
        by_parameters = parameters * states * (1.5 + parameters / 60)
        self._by_states = by_states + _factoring(states) < by_parameters + _factoring(parameters)
        size, diagonal = (states, held.size) if self._by_states else (parameters, states)
        is_single = size >= _LEAST_SINGLE_SIZE and least_damping > _ROUNDING * diagonal * math.sqrt(size)
        self._dtype: type = np.float32 if is_single else np.float64
        self._price = 0.5 if is_single else 1.0
        budget.spend(
            NANOSECOND * (40_000 + 15 * slopes.size + self._price * (by_states if self._by_states else by_parameters))
        )

        square, self._factorise, self._substitute = _ROUTINES[self._dtype]
        slopes, inputs = np.ascontiguousarray(slopes, self._dtype), np.ascontiguousarray(inputs, self._dtype)
        # Only the lower triangle is filled, in Fortran's order.
        if self._by_states:
            self._gram = square(1.0, slopes.T, lower=True)
            for start in range(0, states, _PANEL):
                panel = slice(start, start + _PANEL)
                self._gram.T[panel, start:] *= inputs[:, panel].T.copy() @ inputs[:, start:]
            if held.any():
                self._gram -= square(1.0, _columns(slopes, inputs, held), lower=True)
        else:
            self._gram = square(1.0, _columns(slopes, inputs, ~held), lower=True, trans=True)

    def solver(self, damping: float) -> Callable[[Floats], Floats] | None:
        """Return the map from errors to the step that would cause them, or None if the damping is too slight."""
        self._budget.spend(NANOSECOND * (40_000 + self._price * _factoring(len(self._gram))))
        matrix = self._gram.copy(order="F")
        matrix.flat[:: len(matrix) + 1] += damping
        factor, failed = self._factorise(matrix, lower=True, overwrite_a=True, clean=False)

        def divide(vector: Floats) -> Any:
            halfway = self._substitute(factor, vector.astype(self._dtype), lower=True)
            return self._substitute(factor, halfway, lower=True, trans=True)

        def solve(errors: Floats) -> Floats:
            step: Floats = (self._slopes * (divide(errors) if self._by_states else errors)) @ self._inputs.T
            step[self._held] = 0
            if not self._by_states:
                step[~self._held] = divide(step[~self._held])
            return step

        return None if failed else solve


def _factoring(size: int) -> float:
    return size**2 * (2.5 + size / 150)


def _columns(slopes: Floats, inputs: Floats, chosen: Mask) -> Floats:
    """Return the Jacobian for the chosen parameters, shape (states, chosen)."""
    if chosen.all():
        return (slopes[:, None] * inputs).reshape(chosen.size, -1).T
    units, variables = np.nonzero(chosen)
    return (slopes[units] * inputs[variables]).T
