"""Levenberg-Marquardt on the distances of g from its ranges, over a chosen set of states."""

from dataclasses import dataclass

import numpy as np

from hardplus._core.arrays import Floats, Mask
from hardplus._fitting.network import total
from hardplus._fitting.system import System
from hardplus._support.budget import NANOSECOND, Budget

# The affine part enters linearly, so it needs less damping than the units.
_AFFINE_GAIN = 3.0
_FIRST_DAMPING, _LEAST_DAMPING = 10.0, 1e-11
# The damping falls after a step that succeeds at once, and rises for each retry.
_EASING, _STIFFENING, _RETRIES = 2.5, 3, 12
# A descent has stalled when this many steps gain less than this share.
_WINDOW, _STALL = 10, 0.03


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
        system = System(slopes, inputs, held, self._damping, self._budget)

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
