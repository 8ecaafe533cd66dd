"""Chooses a method, shares out the time, and keeps the best model, whatever ends the run."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from hardplus._core.arrays import Floats
from hardplus._core.errors import LimitError
from hardplus._exact.results import LogZ
from hardplus._support.budget import NANOSECOND, Budget, SpentError
from hardplus._train.exact import ExactAscent, step_work
from hardplus._train.moments import model_work
from hardplus._train.problem import Problem
from hardplus._train.scoring import Scorer

if TYPE_CHECKING:
    from hardplus._train.pcd import Persistent

METHODS = ("auto", "exact", "pcd")

_MOST_PARAMETERS = 20_000_000
# Without a time limit, a run may do this much work, or else this many exact steps.
_USUAL_WORK, _LEAST_EXACT_STEPS = 60.0, 150
# The most work for the model's side of an exact step: for "auto", and if the method is asked for.
_IN_REACH, _MOST_STEP_WORK = 1.1, 25.0
# Exact steps restart until so many starts in a row gain nothing, and without a time limit only within this work.
_PATIENCE, _RESTART_WORK = 3, 4.0
# The warm start takes as long as so many exact steps, within this share of the budget, if that buys enough of its own.
_WARM_EXACT_STEPS, _WARM_SHARE, _FEWEST_WARM_STEPS = 60, 0.7, 200
# PCD takes no more steps than this: without a time limit, and with one.
_PCD_STEPS, _MOST_PCD_STEPS = 3000, 100_000
# PCD stops for up to so many checks. These are the shares of the budget for them, and for the last score.
_CHECKS, _CHECKS_SHARE, _SCORE_SHARE = 8, 0.1, 0.15
_WORSE_CHECKS = 3
# To lose less than this share of what has been gained is only noise.
_SETBACK = 0.05
# The deviation of the first weights: for PCD, times the root of the number of units; and for units added to a model.
_PCD_SPREAD, _ADDED_DEVIATION = 0.5, 0.05


class Trained(NamedTuple):
    parameters: Floats
    decay: float
    steps: int
    # "converged", "validation", "limit" or "interrupted"
    stopped: str
    scorer: Scorer
    # What is left for the last score.
    seconds: float = math.inf

    def log_z(self) -> LogZ:
        """Ctrl-C, now or earlier, cuts an estimate short."""
        try:
            return self.scorer.log_z(self.parameters, self.seconds)
        except KeyboardInterrupt:
            return self.scorer.log_z(self.parameters, min(self.seconds, 0.0))


def check_size(visible: int, hidden: int) -> None:
    if (visible + 1) * (hidden + 1) > _MOST_PARAMETERS:
        raise LimitError(f"{visible:,} x {hidden:,} weights are too many to train: the limit is {_MOST_PARAMETERS:,}")


def choose_method(method: str, visible: int, hidden: int, time_limit: float | None) -> str:
    """Neither the threads nor the machine play a part, so that a seed gives the same model."""
    work = model_work(visible, hidden)
    if method == "auto":
        return "exact" if work <= max(_IN_REACH, (time_limit or 0) / _LEAST_EXACT_STEPS) else "pcd"
    if method == "exact" and work > (_MOST_STEP_WORK if time_limit is None else max(_IN_REACH, time_limit / 10)):
        raise LimitError(
            f"exact gradients are out of reach: each would sum 2^{min(visible, hidden)} states"
            + f" in about {work:,.1f} s" * (work < 1e6)
            + ", and a fit takes hundreds. Ask for fewer units, give a time limit that allows for them, "
            "or use hardplus train --method pcd"
        )
    return method


def train_exactly(
    problem: Problem, budget: Budget, start: Floats | None = None, *, restarts: bool = True, patience: float = _PATIENCE
) -> Trained:
    """Without `restarts`, the result is the likeliest model on the way from `start`."""
    step, decay, steps = step_work(problem.data, problem.hidden), problem.first_decay, 0
    if math.isinf(budget.left):
        budget.expect(max(_USUAL_WORK, _LEAST_EXACT_STEPS * step))
    ascent = ExactAscent(problem, budget, problem.validation or (None if restarts else problem.data))
    warm_steps = min(_WARM_EXACT_STEPS * step / _pcd_work(problem), _PCD_STEPS)
    may_warm = start is None and math.isfinite(problem.data.rows) and math.isinf(problem.max_weight)
    parameters, warm, stopped = None if start is None else problem.start(_ADDED_DEVIATION, start), None, "converged"
    try:
        if may_warm and warm_steps > _FEWEST_WARM_STEPS:
            warm, part = _persistent(problem), budget.part(_WARM_SHARE)
            _Pace(problem, part, warm_steps).advance(warm, 0.0)
            parameters, decay = warm.average, warm.decay
        ascent.run(parameters, decay, patience if restarts else 0, math.inf if budget.is_timed else _RESTART_WORK)
        stopped = "validation" if ascent.has_overfitted else "converged"
    except SpentError:
        stopped = "limit"
    except KeyboardInterrupt:
        stopped = "interrupted"
    if warm is not None:
        parameters, decay, steps = warm.average, warm.decay, warm.steps
    if ascent.best is not None:
        parameters, decay = ascent.best.parameters, ascent.best.decay
    if parameters is None:
        raise KeyboardInterrupt
    return Trained(parameters, decay, steps + ascent.steps, stopped, Scorer(problem, is_timed=budget.is_timed))


def train_by_pcd(problem: Problem, budget: Budget, start: Floats | None = None) -> Trained:
    """Each check replaces the best model, unless it is surely worse. After a setback, the run goes back to the best."""
    steps = _MOST_PCD_STEPS if budget.is_timed else _PCD_STEPS
    if not budget.is_timed:
        budget.expect(min(_USUAL_WORK, 2 * steps * _pcd_work(problem)))
    whole, scorer = budget.left, Scorer(problem, is_timed=budget.is_timed)
    part = budget.part(1 - _SCORE_SHARE)
    run, pace = _persistent(problem, start), _Pace(problem, part, steps)
    checks = min(max(int(whole * _CHECKS_SHARE / scorer.least_work), 1), _CHECKS)
    seconds = whole * _CHECKS_SHARE / checks
    best, worse, stopped = (run.average, run.decay), 0, "limit"
    try:
        # The likelihood began at `first`, and has surely reached `bar`.
        bar = first = scorer.of_independent_bits() if start is None else scorer.check(best[0], seconds, part)[0]
        while pace.share_left > 0 or not run.steps:
            pace.advance(run, (math.ceil(checks * pace.share_left - 0.5) - 1) / checks)
            low, likelihood, high = scorer.check(run.average, seconds, part)
            bar, worse = max(bar, low), worse + 1 if high < bar else 0
            if not worse:
                best = run.average, run.decay
                if problem.report is not None:
                    problem.report(likelihood)
            elif problem.validation is not None or bar - high > _SETBACK * (bar - first):
                run.retreat(best[0])
            if worse == _WORSE_CHECKS and problem.validation is not None:
                stopped = "validation"
                break
    except KeyboardInterrupt:
        return Trained(*(best if worse else (run.average, run.decay)), run.steps, "interrupted", scorer, 0.0)
    seconds = min(budget.left, _SCORE_SHARE * whole) if budget.is_timed else _SCORE_SHARE * _USUAL_WORK
    return Trained(*best, run.steps, stopped, scorer, seconds)


class _Pace:
    """Ends a run of PCD after so many steps, or with its budget if that comes first."""

    def __init__(self, problem: Problem, budget: Budget, steps: float) -> None:
        self._budget, self._work, self._whole = budget, _pcd_work(problem), max(budget.left, NANOSECOND)
        self._steps, self._taken = steps, 0

    @property
    def share_left(self) -> float:
        return min(self._budget.left / self._whole, 1 - self._taken / self._steps)

    def advance(self, run: Persistent, until: float) -> None:
        """Take steps, and at least one, until only this share is left."""
        while True:
            run.step(self.share_left)
            self._taken += 1
            self._budget.record(self._work)
            if self.share_left <= max(until, 0):
                return


def _pcd_work(problem: Problem) -> float:
    """Estimate the seconds of one core for a step."""
    visible, hidden = problem.data.visible, problem.hidden
    return NANOSECOND * (1_000_000 + 3000 * (visible + hidden) + 50 * visible * hidden)


def _persistent(problem: Problem, start: Floats | None = None) -> Persistent:
    # Imported late, since it starts numba.
    from hardplus._train.pcd import Persistent

    deviation = _PCD_SPREAD / math.sqrt(problem.data.visible + problem.hidden)
    return Persistent(problem, problem.start(deviation, start))
