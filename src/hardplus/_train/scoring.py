"""The likelihood of a model in training: exact where there is time for the sum, and otherwise by AIS."""

import time

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._exact.conditioning import condition
from hardplus._exact.queries import Job, exact_log_z
from hardplus._exact.results import LogZ
from hardplus._support.budget import Budget
from hardplus._train.moments import Distribution, model_work, to_model
from hardplus._train.problem import Problem

# A sum of this much work is done whatever the budget. An estimate gets at least this much.
_INSTANT_WORK, _LEAST_WORK = 0.1, 0.05
_CHECK_CHAINS = 32


class Scorer:
    """Seconds are those of the clock if `is_timed`, and otherwise counted work."""

    def __init__(self, problem: Problem, *, is_timed: bool) -> None:
        self._problem, self._is_timed = problem, is_timed
        # Its own, so that the length of a check does not change the course of training.
        (self._rng,) = problem.rng.spawn(1)
        # Log Z alone costs a third of its gradient.
        self._sum_work = model_work(problem.data.visible, problem.hidden) / 3
        # The work of AIS that this machine does in a second. Checks measure it.
        self._speed = 0.5 if is_timed else 1.0

    @property
    def least_work(self) -> float:
        """About the least that a check can cost."""
        return 1.5 * self._rows.work(self._problem.hidden)

    @property
    def _rows(self) -> Distribution:
        return self._problem.validation or self._problem.stand_in

    def of_independent_bits(self) -> float:
        """Return what a check of a fresh start would find, or nearly."""
        rates, seen = self._problem.data.rates, self._rows.rates
        return float(seen @ np.log(rates) + (1 - seen) @ np.log1p(-rates))

    def log_z(self, parameters: Floats, seconds: float) -> LogZ:
        conditioned, threads = condition(to_model(parameters)), self._problem.executor.cores
        # Exact is worth waiting a little longer for.
        if self._sum_work <= max(seconds * (1 if self._is_timed else 4), 4 * _INSTANT_WORK):
            return exact_log_z(conditioned, Job(threads=threads))
        from hardplus._sampling.ais import estimate_log_z

        job = Job("ais", threads, time_limit=max(seconds * self._speed, _LEAST_WORK))
        return estimate_log_z(conditioned, job, int(self._rng.integers(1 << 53)), self._problem.stand_in.states)

    def check(self, parameters: Floats, seconds: float, budget: Budget) -> tuple[float, float, float]:
        """Return the log-likelihood of the validation rows, or else of some of the data, between its likely ends."""
        problem, rows = self._problem, self._rows
        budget.record(rows.work(problem.hidden) / 2)
        if self._sum_work <= max(seconds, _INSTANT_WORK):
            budget.record(self._sum_work)
            log_z, error = self.log_z(parameters, np.inf).value, 0.0
        else:
            log_z, error = self._annealed(parameters, seconds, budget)
        likelihood = rows.mean_log_weight(parameters, problem.executor) - log_z
        return likelihood - 2 * error, likelihood, likelihood + 2 * error

    def _annealed(self, parameters: Floats, seconds: float, budget: Budget) -> tuple[float, float]:
        """Return log Z and its standard error, from one forward run: pilots and a reverse run would take far longer."""
        from hardplus._sampling.annealing import SEGMENTS, first_knots, forward, log_mean
        from hardplus._sampling.block import BlockPath
        from hardplus._sampling.preparing import rates_of

        model = to_model(parameters)
        path = BlockPath(model, rates_of(model, self._problem.stand_in.states), annealed=True)
        steps = max(2 * SEGMENTS, int(seconds * self._speed / _CHECK_CHAINS / path.cost))
        knots, started, spent = first_knots(path, self._rng), time.monotonic(), budget.spent
        run = forward(path, knots, steps, _CHECK_CHAINS, self._rng, self._problem.executor, budget.record)
        if self._is_timed:
            self._speed = (budget.spent - spent) / max(time.monotonic() - started, 1e-6)
        mean = log_mean(run.log_weights)
        # Where few chains carry the weight, their spread says more than the standard error does.
        return mean.value, max(mean.error, float(np.std(run.log_weights)) / mean.effective)
