"""Climbs the likelihood by L-BFGS on exact gradients, in rounds between which the prior is inferred anew."""

import math
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from hardplus._core.arrays import Floats, Mask
from hardplus._support.budget import NANOSECOND, Budget
from hardplus._train.moments import Distribution, model_moments, model_work
from hardplus._train.problem import Centring, Problem

# The steps of each round on a sample. The last figure holds for all later rounds.
_ROUNDS = (30, 50, 100, 200)
# A whole distribution has no prior and no noise, so it takes one round, to the end.
_ONLY_ROUND = 2000
# A sample of N rows leaves P parameters about P / 2N nats short of the truth. Gains under this share of that are idle.
_IDLE_SHARE = 0.005
_IDLE_GAIN = 1e-4
_STALE_ROUNDS = 2
_MEMORY = 20


class Candidate(NamedTuple):
    parameters: Floats
    decay: float
    # The log-likelihood to show, and the figure that candidates are ranked by.
    likelihood: float
    merit: float


def step_work(data: Distribution, hidden: int) -> float:
    """Estimate the seconds of one core for a gradient, and for L-BFGS's own sums."""
    own = NANOSECOND * (150_000 + 300 * (data.visible + 1) * (hidden + 1))
    return own + data.work(hidden) + model_work(data.visible, hidden)


class ExactAscent:
    """Holds its `best` at every moment after the first step, so that a run may be stopped by any exception.

    With `judge`, models are ranked by the likelihood of those rows, and otherwise by the objective.
    """

    def __init__(self, problem: Problem, budget: Budget, judge: Distribution | None) -> None:
        self._problem, self._budget, self._judge = problem, budget, judge
        self._is_sample = math.isfinite(problem.data.rows)
        size = (problem.data.visible + 1) * (problem.hidden + 1)
        self._idle_gain = _IDLE_SHARE * size / (2 * problem.data.rows) if self._is_sample else _IDLE_GAIN
        # The best of each attempt. Within one the prior changes, so there the later objective counts, not the higher.
        self._leaders: dict[int, Candidate] = {}
        self.steps, self.has_overfitted = 0, False

    @property
    def best(self) -> Candidate | None:
        return max(self._leaders.values(), key=lambda leader: leader.merit, default=None)

    def run(self, start: Floats | None, decay: float, patience: float, restart_work: float) -> None:
        """Climb from `start`, and then from random ones until `patience` in a row gain nothing.

        None is begun once `restart_work` has been done. It raises `SpentError` if the budget ends first.
        """
        problem, failures, spent = self._problem, 0, self._budget.spent
        for attempt in count():
            if attempt or start is None:
                # Small weights suit most data, but leave a target such as parity on a plateau.
                scale = min(4 / math.sqrt(problem.data.visible + 1), 1)
                start, decay = problem.start((0.4, 2.0)[attempt % 2] * scale), problem.first_decay
            before = self.best
            self._attempt(attempt, start, decay)
            has_gained = before is None or self._leaders[attempt].merit > before.merit + self._idle_gain
            failures = 0 if has_gained else failures + 1
            if not problem.hidden or failures >= patience or self._budget.spent - spent > restart_work:
                return

    def _attempt(self, attempt: int, parameters: Floats, decay: float) -> None:
        stale = 0
        for number in count():
            steps = _ROUNDS[min(number, len(_ROUNDS) - 1)] if self._is_sample else _ONLY_ROUND
            leader = self._leaders.get(attempt)
            parameters, gain = self._round(attempt, parameters, decay, steps)
            has_led = leader is None or self._judge is None or self._leaders[attempt].merit > leader.merit
            stale = 0 if has_led else stale + 1
            self.has_overfitted |= stale == _STALE_ROUNDS and self._judge is self._problem.validation
            if not self._is_sample or stale == _STALE_ROUNDS or (number >= 2 and gain <= self._idle_gain):
                return
            decay = self._problem.next_decay(parameters, decay)

    def _round(self, attempt: int, origin: Floats, decay: float, steps: int) -> tuple[Floats, float]:
        """Return the parameters of the highest objective, and how much higher that is than the first."""
        problem, data, limit = self._problem, self._problem.data, self._problem.max_weight
        centring = Centring(data.rates, problem.hidden_rates(origin))
        scales, values, highest = _scales(centring, decay, data.varies), list[float](), origin

        def loss(flat: Floats) -> tuple[float, Floats]:
            nonlocal highest
            if self._leaders:
                self._budget.spend(step_work(data, problem.hidden))
            parameters = origin + centring.change(flat.reshape(origin.shape) * scales)
            weights = np.clip(parameters[:-1, :-1], -limit, limit, out=parameters[:-1, :-1])
            log_z, gradient = model_moments(parameters, problem.executor)
            log_weight, moments = data.moments(parameters, problem.executor)
            value = log_weight - log_z - decay * float(np.square(weights).sum()) / 2
            gradient -= moments
            gradient[:-1, :-1] += decay * weights
            self.steps += 1
            if not values or value > values[-1]:
                values.append(value)
                highest = parameters
                self._offer(attempt, Candidate(parameters, decay, log_weight - log_z, value), log_z)
            return -value, (centring.gradient(gradient) * scales).ravel()

        options = {"maxfun": steps, "maxcor": _MEMORY, "ftol": 1e-11, "gtol": 1e-7}
        bounds = _bounds(origin, scales, limit)
        minimize(loss, np.zeros(origin.size), jac=True, method="L-BFGS-B", bounds=bounds, options=options)  # type: ignore[call-overload]
        return highest, values[-1] - values[0]

    def _offer(self, attempt: int, candidate: Candidate, log_z: float) -> None:
        problem, judge = self._problem, self._judge
        if judge is not None:
            likelihood = candidate.likelihood
            if judge is not problem.data:
                self._budget.record(judge.work(problem.hidden) / 2)
                likelihood = judge.mean_log_weight(candidate.parameters, problem.executor) - log_z
            candidate = candidate._replace(likelihood=likelihood, merit=likelihood)
            if attempt in self._leaders and candidate.merit <= self._leaders[attempt].merit:
                return
        self._leaders[attempt] = candidate
        if problem.report is not None and self.best is candidate:
            problem.report(candidate.likelihood)


def _scales(centring: Centring, decay: float, varies: Mask) -> Floats:
    """Return about one over the root of the curvature along each centred parameter, or 0 for one that stays."""
    visible = varies / np.sqrt(centring.visible * (1 - centring.visible) + 5 * decay + 1e-4)
    hidden = 1 / np.sqrt(np.maximum(centring.hidden * (1 - centring.hidden), 0.05))
    return np.outer(np.append(visible, 1), np.append(hidden, 1))


def _bounds(origin: Floats, scales: Floats, max_weight: float) -> Bounds | None:
    if math.isinf(max_weight):
        return None
    # A little too wide, so that a weight at its bound is clipped to just the limit.
    limits = np.full(origin.shape, np.inf)
    limits[:-1, :-1] = max_weight * (1 + 1e-12)
    divisors = np.where(scales > 0, scales, 1)
    return Bounds(((-limits - origin) / divisors).ravel(), ((limits - origin) / divisors).ravel())
