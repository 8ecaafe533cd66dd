"""Under a tolerance, answers for a compiled model through its target, where that is the cheaper way."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._exact.conditioning import Conditioned
from hardplus._exact.planning import plan
from hardplus._exact.queries import DEFAULT_SECONDS, Job, exact_error
from hardplus._exact.results import LogZ, Marginals
from hardplus._exact.route import Query
from hardplus._source.queries import Posed, target_log_z, target_marginals
from hardplus._support.wording import shortened

# The model's own sum is taken if it costs no more than this. Only it gives the hidden units' marginals.
_OWN_SECONDS = {"log_z": 1.0, "marginals": 20.0, "draws": 1.0}
# No time is spent on looking for a route of the model's own that would cost more.
_SOUGHT_SECONDS = 30.0
# For what the user did not ask for.
GLANCE_SECONDS = 1.0
_NO_HIDDEN = "this was answered through the model's target, which has no hidden units, so their marginals are left out"


class Shortcut(NamedTuple):
    posed: Posed
    job: Job
    # The target's, standing for the model's. Its `error_bound` holds for the other queries too.
    log_z: LogZ

    def marginals(self) -> Marginals:
        result = target_marginals(self.posed, self.job)
        warnings = tuple(dict.fromkeys([*self.log_z.warnings, *result.warnings, _NO_HIDDEN]))
        return replace(result, log_z=replace(self.log_z, warnings=warnings))


class _Unavailable(Exception):  # noqa: N818 - it is no error, only the reason to take another way
    pass


def shortcut(conditioned: Conditioned, job: Job, query: Query) -> Shortcut | None:
    """Return the way through the target, if that keeps the job's tolerance and is the cheaper one."""
    if job.tolerance is None or job.method != "auto" or (posed := posed_by(conditioned)) is None:
        return None
    own = _own_seconds(conditioned, job, query)
    if own <= min(_OWN_SECONDS[query], job.time_limit or DEFAULT_SECONDS):
        return None
    job = replace(job, time_limit=min(own, job.time_limit or DEFAULT_SECONDS))
    try:
        log_z = _through(
            conditioned, posed, replace(job, checkpoint=job.checkpoint if query == "log_z" else None), query
        )
    except (_Unavailable, LimitError):
        return None
    return (
        Shortcut(posed, replace(job, tolerance=None), log_z)
        if (log_z.error_bound or 0) <= (job.tolerance or 0)
        else None
    )


@contextmanager
def naming_a_tolerance(conditioned: Conditioned, job: Job, query: Query) -> Iterator[None]:
    """Add to a refusal what the model's target could do."""
    try:
        yield
    except LimitError as refusal:
        if (posed := posed_by(conditioned)) is None:
            raise
        raise LimitError(f"{refusal}. {_advice(conditioned, posed, job, query)}") from refusal


def posed_by(conditioned: Conditioned) -> Posed | None:
    """Return the same question about the model's target, if it has one and only that target's bits are given."""
    if conditioned.whole.target is None:
        return None
    from hardplus._source.guarantee import carried_target

    target, given = carried_target(conditioned.whole), conditioned.given
    return Posed(target, given) if target and max(given, default=-1) < target.visible else None


def glance_at(posed: Posed, job: Job, seconds: float = GLANCE_SECONDS) -> float | None:
    """Return a target's log Z if that is quick, and -inf if it is found to allow no state."""
    try:
        return target_log_z(replace(posed, may_count=False), Job(threads=job.threads, time_limit=seconds)).value
    except UnsatisfiableError:
        return -math.inf
    except LimitError:
        return None


def _own_seconds(conditioned: Conditioned, job: Job, query: Query) -> float:
    try:
        return plan(conditioned, query, device=job.device, seconds_to_beat=_SOUGHT_SECONDS).seconds
    except LimitError:
        return math.inf


def _through(conditioned: Conditioned, posed: Posed, job: Job, query: Query) -> LogZ:
    if _error_bound(conditioned, posed, job, query, math.inf) > (job.tolerance or 0):
        raise _Unavailable
    try:
        log_z = target_log_z(posed, replace(job, tolerance=None))
    except UnsatisfiableError as error:
        raise _Unavailable from error
    return replace(
        log_z,
        exact=False,
        route=f"through the model's target: {log_z.route}",
        warnings=conditioned.warnings + log_z.warnings,
        error_bound=_error_bound(conditioned, posed, job, query, log_z.value),
    )


def _error_bound(conditioned: Conditioned, posed: Posed, job: Job, query: Query, log_z: float | None) -> float:
    """`log_z` is the target's, under the evidence. If it is infinite, return the part of the bound that is sure."""
    from hardplus._checker.verdict import total_error
    from hardplus._source.guarantee import guarantee_of

    if (guarantee := guarantee_of(conditioned.whole, posed.target)) is None:
        raise _Unavailable
    if log_z == math.inf:
        return guarantee.size
    rounding = exact_error(log_z or 0.0, query)
    least = -math.inf if log_z is None else log_z - 2 * rounding
    log_probability = 0.0 if not posed.given else -math.inf
    if (
        posed.given
        and guarantee.bounds.allowed_mass
        and (whole := glance_at(replace(posed, given={}), job)) is not None
    ):
        log_probability = least - whole - 2 * exact_error(whole, query)
    leak = guarantee.leak(len(conditioned.free), guarantee.least_allowed(least), log_probability)
    return total_error(guarantee.size, leak, rounding)


def _advice(conditioned: Conditioned, posed: Posed, job: Job, query: Query) -> str:
    if (log_z := glance_at(posed, job, 2 * GLANCE_SECONDS)) == -math.inf:
        return "Its target allows no state" + " that agrees with the evidence" * bool(posed.given)
    try:
        # A little more, since the target's log Z may take another route next time.
        bound = 1.001 * _error_bound(conditioned, posed, job, query, log_z)
    except _Unavailable:
        return "No proof ties this model to the target that it carries, so --tolerance cannot answer through that"
    if job.tolerance is not None and bound <= job.tolerance and job.method == "auto":
        return "The model's target is out of reach as well"
    option = f"--tolerance {shortened(bound, upward=True)}" + " and --method auto" * (job.method != "auto")
    doubt = ", if that is in reach" * (log_z is None)
    return f"Or use {option}, which answers through the model's target{doubt}; its proof allows no less"
