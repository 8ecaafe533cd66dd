"""Levenberg-Marquardt on the distances of g from its ranges, over a chosen set of states."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from hardplus._core.arrays import Floats, Mask
from hardplus._fitting.network import total
from hardplus._support.budget import NANOSECOND, Budget

# The affine part enters linearly, so it needs less damping than the units.
_AFFINE_GAIN = 3.0
_FIRST_DAMPING, _LEAST_DAMPING = 10.0, 1e-11
# The damping falls after a step that succeeds at once, and rises for each retry.
_EASING, _STIFFENING, _RETRIES = 2.5, 3, 12
# A descent has stalled when this many steps gain less than this share.
_WINDOW, _STALL = 10, 0.03
_ROUTINES: dict[type, tuple[Any, Any, Any]] = {
    np.float32: (blas.ssyrk, lapack.spotrf, blas.strsv),
    np.float64: (blas.dsyrk, lapack.dpotrf, blas.dtrsv),
}
# Single precision is twice as fast, and as good while the damping outweighs its rounding.
_ROUNDING = 2.0**-24
_LEAST_SINGLE_SIZE = 100
_PANEL = 128


@dataclass(frozen=True, eq=False)
class Rows:
    """States as `spins`, the range that g is drawn to at each, and the wider one that is good enough."""

    inputs: Floats
    aim: Floats
    enough: Floats
    temperature: float
    # The limit on the network's weights.
    bound: float


class Point:
    """A network and its errors."""

    def __init__(self, network: Floats, rows: Rows) -> None:
        self.network = network
        self.sums = network @ rows.inputs
        self.values = total(self.sums, rows.temperature)
        self.errors = self.values - np.minimum(np.maximum(self.values, rows.aim[0]), rows.aim[1])
        self.cost = float(self.errors @ self.errors)


class Descent:
    """Takes steps downhill. The damping carries over from one `run` to the next."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._damping = _FIRST_DAMPING

    def run(self, network: Floats, rows: Rows, steps: int) -> tuple[Point, bool]:
        """Return the point reached, and whether the descent stalled there."""
        point, costs = self._at(network, rows), []
        is_exact = rows.aim[0] == rows.aim[1]
        for _ in range(steps):
            if ((rows.enough[0] <= point.values) & (point.values <= rows.enough[1])).all():
                break
            costs.append(point.cost)
            has_stalled = len(costs) > _WINDOW and point.cost > (1 - _STALL) * costs[-1 - _WINDOW]
            if has_stalled or (following := self._step(point, rows, is_exact | (point.errors != 0))) is None:
                self._damping = min(self._damping, _FIRST_DAMPING)
                return point, True
            point = following
        return point, False

    def _at(self, network: Floats, rows: Rows) -> Point:
        self._budget.spend(NANOSECOND * (15_000 + 3 * (len(network) + 4) * rows.inputs.shape[1]))
        if rows.bound < np.inf:
            network = network.copy()
            np.clip(network[1:, :-1], -rows.bound, rows.bound, out=network[1:, :-1])
        return Point(network, rows)

    def _step(self, point: Point, rows: Rows, active: Mask) -> Point | None:
        network, errors, inputs = point.network, point.errors[active], rows.inputs[:, active]
        sums, temperature = point.sums[:, active], rows.temperature
        slopes = np.tanh(sums / temperature) if temperature else np.sign(sums)
        slopes[0] = _AFFINE_GAIN
        curvatures = (1 - slopes[1:] ** 2) / (temperature or 1.0)
        # A weight at its limit stays there while the gradient pushes it outwards.
        held = np.zeros(network.shape, dtype=bool)
        if rows.bound < np.inf:
            weights = network[1:, :-1]
            held[1:, :-1] = (np.abs(weights) >= rows.bound) & (weights * ((slopes[1:] * errors) @ inputs[:-1].T) < 0)
        system = _NormalEquations(slopes, inputs, held, self._damping, self._budget)

        for retry in range(_RETRIES):
            if (solve := system.solver(self._damping)) is not None:
                step = -solve(errors)
                # Geodesic acceleration: undo the error that the units' curvature adds along the step.
                bend = solve((curvatures * (step[1:] @ inputs) ** 2).sum(axis=0))
                if np.vdot(bend, bend) < 2 * np.vdot(step, step):
                    step -= bend / 2
                step[0] *= _AFFINE_GAIN
                trial = self._at(network + step, rows)
                if trial.cost < point.cost:
                    self._damping = max(self._damping / (1 if retry else _EASING), _LEAST_DAMPING)
                    return trial
            self._damping *= _STIFFENING
        return None


class _NormalEquations:
    """The damped normal equations for the Jacobian J[unit, input; state] = slopes * inputs.

    They serve any damping from `least_damping` up. Parameters in `held` stay put.
    """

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
