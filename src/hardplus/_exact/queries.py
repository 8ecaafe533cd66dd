"""The exact queries. Each is planned, priced and run, and is refused if rounding would spoil its answer."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from hardplus._core.arrays import Bits, Floats, read_only
from hardplus._core.errors import InputError, LimitError
from hardplus._exact.checkpoint import Checkpoint, CheckpointFile
from hardplus._exact.conditioning import Conditioned
from hardplus._exact.executors import Executor, open_executor
from hardplus._exact.gpu import relative_speed, require_gpu
from hardplus._exact.planning import Plan, Work, plan
from hardplus._exact.results import LogZ, Marginals, Mode, Score
from hardplus._exact.route import PartialSum, Query
from hardplus._exact.running import draw, run
from hardplus._support.budget import Progress
from hardplus._support.numerics import rounded_sum
from hardplus._support.wording import shortened

_Work = TypeVar("_Work", bound=Work)

# The default time limits: of a job that was asked to be exact, and of draws that chains could stand in for.
DEFAULT_SECONDS, _OPTIONAL_SECONDS = 3600.0, 600.0
_LOG_Z_ERROR, _PROBABILITY_ERROR = 1e-11, 1e-9
# Relative, but never over a limit in nats: a huge g does not make two states equally likely.
_MODE_TOLERANCE, _MODE_LIMIT = 1e-9, 1e-6
_MOST_PAIRS = 1 << 24
_CAUSE = "it is a small difference of parameters that are very large or very many"


@dataclass(frozen=True)
class Job:
    """How and where to answer a query. The fields are the arguments of `hardplus.log_z`."""

    method: str = "auto"
    threads: int | None = None
    device: str = "cpu"
    workers: int | None = None
    scheduler: str | None = None
    checkpoint: CheckpointFile | None = None
    time_limit: float | None = None
    progress: Progress | None = None
    tolerance: float | None = None

    def executor(self) -> AbstractContextManager[Executor]:
        return open_executor(self.threads, self.workers, self.scheduler)

    def exact_error(self, log_z: float, query: Query, least: float = 0.0) -> float | None:
        """Return the `error_bound` of an answer that is exact but for `least`. It has one only under a tolerance."""
        error = max(least, exact_error(log_z, query))
        if self.tolerance is not None and error > self.tolerance:
            raise LimitError(f"rounding allows no --tolerance under {shortened(error, upward=True)} here")
        return self.tolerance and error


def exact_error(log_z: float, query: Query) -> float:
    """Return the most that rounding moves an exact answer."""
    return max(_LOG_Z_ERROR * max(10.0, abs(log_z)), _PROBABILITY_ERROR * (query != "log_z"))


def quick_log_z(conditioned: Conditioned, job: Job, seconds: float) -> float | None:
    """Return the exact log Z if it should take this machine no longer than so many seconds."""
    job = Job(threads=job.threads, time_limit=seconds)
    try:
        return _log_z(*carry_out(plan(conditioned, "log_z", seconds_to_beat=seconds), job, "logz"), job).value
    except LimitError:
        return None


def exact_log_z(conditioned: Conditioned, job: Job) -> LogZ:
    return _log_z(*_solve(conditioned, job, "log_z", "logz"), job)


def exact_marginals(conditioned: Conditioned, job: Job, pairs: bool = False) -> Marginals:
    model = conditioned.whole
    if pairs and model.visible * model.hidden > _MOST_PAIRS:
        raise LimitError(f"{model.visible:,} x {model.hidden:,} pairs are over the limit of {_MOST_PAIRS:,}")
    chosen, answers = _solve(
        conditioned, job, *(("pairs", "marginals --pairs") if pairs else ("marginals", "marginals"))
    )
    visible, hidden = _layer_values(chosen, answers)
    result = Marginals(visible, hidden, _log_z(chosen, answers, job), model.names)
    if not pairs:
        return result
    # Units of different components are independent.
    both = np.outer(visible, hidden)
    for (rows, columns, *_), answer in zip(chosen.components, answers, strict=True):
        own = answer.values[len(rows) + len(columns) :]
        both[np.ix_(conditioned.free[rows], columns)] = own.reshape(len(rows), len(columns))
    return replace(result, pairs=read_only(np.clip(both, 0, 1)))


def exact_mode(conditioned: Conditioned, job: Job) -> Mode:
    chosen, answers = _solve(conditioned, job, "mode", "mode")
    value, gap = rounded_sum(_log_terms(chosen, answers)), math.fsum(answer.gap for answer in answers)
    check_rounding(chosen, "the mode's log-weight", value)
    model, state = conditioned.whole, read_only(_layer_values(chosen, answers)[0].astype(np.uint8))
    doubt = gap + 2 * chosen.rounding
    is_exact = doubt <= min(_MODE_TOLERANCE * max(10.0, abs(value)), _MODE_LIMIT)
    if not is_exact:
        # Routes make masks milder, so a state that rounding let through may be far worse than it seemed.
        actual = float(model.log_weight(state))
        value, gap = actual, doubt + max(0.0, value - actual) * (1 + 1e-15)
    return Mode(state, value, chosen.method, is_exact, gap, chosen.description, model.names, conditioned.warnings)


def exact_score(conditioned: Conditioned, states: Bits, job: Job, log_weights: Floats | None = None) -> Score:
    """Score whole states, or else rows that have these log-weights."""
    chosen, answers = _solve(conditioned, job, "log_z", "score")
    log_z, model = _log_z(chosen, answers, job), conditioned.whole
    if log_weights is not None:
        return score_by(log_z, log_weights)
    # With log Z in the offset, a huge log Z cancels before anything is rounded.
    result = _score(log_z, model._log_weights(states, [model.offset, *(-term for term in _log_terms(chosen, answers))]))
    check_rounding(chosen, "the log-likelihood", result.mean_log_likelihood, tolerance=4e-9)
    return result


def score_by(log_z: LogZ, logs: Floats) -> Score:
    """Return the score of rows that have these log-weights."""
    return _score(log_z, logs - log_z.value)


def _score(log_z: LogZ, likelihoods: Floats) -> Score:
    return Score(math.fsum(likelihoods / len(likelihoods)), len(likelihoods), log_z, read_only(likelihoods))


def exact_draws(
    conditioned: Conditioned, job: Job, count: int, seed: int, take: Callable[[Bits], None], *, optional: bool
) -> Plan | None:
    """Hand draws of the free units to `take`, in blocks. If they are `optional` and out of reach, return no plan."""
    try:
        check_probabilities(chosen := plan(conditioned, "draws", device=job.device, tolerance=job.tolerance))
    except LimitError:
        if optional:
            return None
        raise
    return chosen if carry_out_draws(chosen, job, count, seed, take, optional=optional) else None


def carry_out_draws(
    chosen: Work, job: Job, count: int, seed: int, take: Callable[[Bits], None], *, optional: bool = False
) -> bool:
    with job.executor() as executor:
        try:
            cards, speed = _cards(chosen, job, executor)
            if optional:
                # The choice must not depend on the threads, or the samples would.
                chosen.check_reach(job.time_limit or _OPTIONAL_SECONDS, 1, 1, speed)
            else:
                chosen.check_reach(job.time_limit or DEFAULT_SECONDS, executor.cores, cards, speed)
        except LimitError:
            if optional:
                return False
            raise
        for block in draw(chosen, count, seed, executor, job.progress):
            take(block)
    return True


def _solve(conditioned: Conditioned, job: Job, query: Query, command: str) -> tuple[Plan, list[PartialSum]]:
    if job.method == "ais":
        raise InputError(f"ais estimates log Z, and gives no {command}: use an exact method, or hardplus sample")
    chosen = plan(
        conditioned, query, job.method, job.device, job.time_limit or DEFAULT_SECONDS, tolerance=job.tolerance
    )
    if query in ("marginals", "pairs"):
        check_probabilities(chosen)
    return carry_out(chosen, job, command)


def carry_out(chosen: _Work, job: Job, command: str) -> tuple[_Work, list[PartialSum]]:
    """Return the plan that was followed, and each component's answer. Refuse what is out of reach."""
    with job.executor() as executor:
        checkpoint = Checkpoint(chosen, command, job.checkpoint)
        chosen, time_limit = checkpoint.plan, job.time_limit or DEFAULT_SECONDS
        chosen.check_reach(time_limit, executor.cores, *_cards(chosen, job, executor), checkpoint.share_left)
        return chosen, run(executor, checkpoint, job.progress)


def _cards(chosen: Work, job: Job, executor: Executor) -> tuple[int, float]:
    """Return how many cards would do the work, and the speed of one, which may be on another machine."""
    if not any(route.on_gpu for route in chosen.routes):
        return 1, 1.0
    (speed,) = executor.map(relative_speed, [None])
    if job.workers:
        return min(job.workers, require_gpu().cuda.runtime.getDeviceCount()), speed
    return 1 if job.scheduler is None else executor.cores, speed


def _log_z(chosen: Plan, answers: list[PartialSum], job: Job) -> LogZ:
    value = rounded_sum(_log_terms(chosen, answers))
    check_rounding(chosen, "log Z", value)
    is_exact, pruned = not chosen.error_bound, -math.fsum(math.log1p(-answer.gap) for answer in answers)
    error_bound = job.exact_error(value, chosen.query, pruned and pruned + 2 * chosen.rounding + math.ulp(value))
    warnings = chosen.conditioned.warnings
    return LogZ(value, chosen.method, is_exact, chosen.description, warnings=warnings, error_bound=error_bound)


def _log_terms(chosen: Plan, answers: list[PartialSum]) -> list[float]:
    """Return numbers that add up to log Z, or to the mode's log-weight. Large ones may cancel."""
    return [*chosen.conditioned.offsets, *(number for answer in answers for number in answer.log.tolist())]


def _layer_values(chosen: Plan, answers: list[PartialSum]) -> tuple[Floats, Floats]:
    """Return the marginals of both layers, given units included; or the mode, and no hidden values."""
    conditioned = chosen.conditioned
    visible, hidden = conditioned.template.astype(np.float64), np.zeros(conditioned.model.hidden)
    for component, answer in zip(chosen.components, answers, strict=True):
        visible[conditioned.free[component.visible]], rest = np.split(answer.values, [len(component.visible)])
        hidden[component.hidden[: len(rest)]] = rest[: len(component.hidden)]
    return read_only(np.clip(visible, 0, 1)), read_only(np.clip(hidden, 0, 1))


def check_rounding(chosen: Work, name: str, value: float, tolerance: float = 9e-12) -> None:
    if not chosen.rounding <= tolerance * max(10.0, abs(value)):
        raise LimitError(
            f"{name} is near {value:.6g}, but rounding may move it by {chosen.rounding:.1g}, "
            f"too much to call it exact: {_CAUSE}"
        )


def check_probabilities(chosen: Work) -> None:
    rounding = max(component.rounding for component in chosen.components)
    if not rounding <= _PROBABILITY_ERROR:
        raise LimitError(f"rounding may move a state's log-probability by {rounding:.1g}, too much for exact: {_CAUSE}")
