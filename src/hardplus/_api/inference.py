"""Partition functions, marginals, modes and likelihoods."""

import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from hardplus._api.jobs import Job, as_softplus
from hardplus._core.arrays import Bits, Floats, read_only
from hardplus._core.errors import InputError
from hardplus._exact.conditioning import Conditioned, condition
from hardplus._exact.executors import open_executor
from hardplus._exact.partials import Partial
from hardplus._exact.planning import Plan
from hardplus._exact.queries import check_rounding, layer_values, log_terms
from hardplus._formats.data import read_data
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._support.arguments import Seed, as_seed, as_states
from hardplus._support.assignments import Given
from hardplus._support.budget import Progress
from hardplus._support.display import Displayed
from hardplus._support.numerics import rounded_sum

# Relative, but never over a limit in nats: a huge g does not make two states equally likely.
_MODE_TOLERANCE, _MODE_LIMIT = 1e-9, 1e-6


@dataclass(frozen=True)
class LogZ(Displayed):
    """The natural log of a partition function, how it was found, and whether it is exact.

    Attributes:
        method: "enumerate", "eliminate", "symmetric", "components" or "ais".
        route: what that came to for this model, in words.
        interval: for an estimate, the range that holds ln Z with the confidence `diagnostics["level"]`.
        warnings: reasons to doubt an estimate.
        diagnostics: what an estimate's runs showed, and the `seed` that repeats them.
    """

    value: float
    method: str
    exact: bool
    route: str = field(default="", compare=False)
    interval: tuple[float, float] | None = None
    warnings: tuple[str, ...] = ()
    diagnostics: Mapping[str, float | str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Score(Displayed):
    """The mean of ln p(x) over rows of data, with the log Z that it rests on."""

    mean_log_likelihood: float
    rows: int
    log_z: LogZ
    warnings: tuple[str, ...] = ()

    @property
    def exact(self) -> bool:
        return self.log_z.exact

    @property
    def interval(self) -> tuple[float, float] | None:
        """For an estimate, the range that the interval of log Z leaves."""
        if self.log_z.interval is None:
            return None
        low, high = (self.mean_log_likelihood + (self.log_z.value - end) for end in reversed(self.log_z.interval))
        return low, high


@dataclass(frozen=True, eq=False)
class Marginals(Displayed):
    """Each unit's probability of being 1, shapes (visible,) and (hidden,), and the log Z found on the way."""

    visible: Floats
    hidden: Floats
    log_z: LogZ


@dataclass(frozen=True, eq=False)
class Mode(Displayed):
    """The likeliest visible state, with the hidden units summed out.

    Attributes:
        state: shape (visible,), given units included.
        log_weight: g of that state.
        exact: false only where there were too many near ties to try them all, or the weights are too large to tell.
        error_bound: no state's g is above `log_weight` by more than this. If `exact`, rounding is left out of it.
    """

    state: Bits
    log_weight: float
    method: str
    exact: bool
    error_bound: float
    route: str


def log_z(
    model: RBM | PathLike,
    *,
    method: str = "auto",
    given: Given = None,
    threads: int | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    time_limit: float | None = None,
    seed: Seed = None,
    progress: Progress | None = None,
) -> LogZ:
    """Return ln Z of a softplus model. An exact value is within 1e-11 * max(10, |ln Z|).

    Args:
        model: an `RBM` or a model file.
        method: "auto" takes the cheapest exact route; "enumerate", "eliminate" and "symmetric" insist on one;
            "ais" estimates.
        given: visible units to fix, by name: {"x1": 1} or "x1=1". Only the states that agree are summed.
        threads: all cores by default; with `workers`, the threads of each. Any number gives the same bits.
        device: "cpu" or "cuda".
        workers: start a Dask cluster of this many processes on this machine.
        scheduler: join the Dask cluster at this address.
        checkpoint: a file to save to every few seconds, and to resume from.
        time_limit: an exact job estimated to take more seconds is refused before it starts; an hour by default.
            For "ais", about how many seconds of one core to spend at most.
        seed: for "ais": a number, a NumPy generator, or by default fresh randomness.
        progress: called with the states done and the states in all.

    Raises:
        InputError: bad input, or a model that is not softplus.
        LimitError: the job is out of reach.
    """
    job = Job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress)
    loaded, seed = as_softplus(model), as_seed(seed)
    conditioned = condition(loaded, given)
    if method == "ais":
        return _estimate(job, conditioned, seed)
    return _exact_log_z(*job.solve(loaded, conditioned, "log_z", "logz"))


def marginals(
    model: RBM | PathLike,
    *,
    method: str = "auto",
    given: Given = None,
    threads: int | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Marginals:
    """Return the exact marginals of both layers, within 1e-9. The arguments and errors are those of `log_z`."""
    job = Job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress)
    loaded = as_softplus(model)
    plan, answers = job.solve(loaded, condition(loaded, given), "marginals", "marginals")
    visible, hidden = layer_values(plan, answers)
    return Marginals(read_only(visible), read_only(hidden), _exact_log_z(plan, answers))


def mode(
    model: RBM | PathLike,
    *,
    method: str = "auto",
    given: Given = None,
    threads: int | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> Mode:
    """Return the likeliest visible state, or one of them. The arguments and errors are those of `log_z`."""
    job = Job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress)
    loaded = as_softplus(model)
    plan, answers = job.solve(loaded, condition(loaded, given), "mode", "mode")
    value, gap = rounded_sum(log_terms(plan, answers)), math.fsum(answer.gap for answer in answers)
    check_rounding(plan, "the mode's log-weight", value)
    state = read_only(layer_values(plan, answers)[0].astype(np.uint8))
    doubt = gap + 2 * plan.rounding
    if doubt <= min(_MODE_TOLERANCE * max(10.0, abs(value)), _MODE_LIMIT):
        return Mode(state, value, plan.method, True, gap, plan.description)
    # Routes make masks milder, so a state that rounding let through may be far worse than it seemed.
    actual = float(loaded.log_weight(state))
    return Mode(state, actual, plan.method, False, doubt + max(0.0, value - actual) * (1 + 1e-15), plan.description)


def score(
    model: RBM | PathLike,
    data: ArrayLike | PathLike,
    *,
    method: str = "auto",
    given: Given = None,
    threads: int | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    time_limit: float | None = None,
    seed: Seed = None,
    progress: Progress | None = None,
) -> Score:
    """Return the mean log-likelihood of data: bits of shape (rows, visible), or a file of them.

    With `given` it is the mean of ln p(x | given), and every row must agree with the given bits. An exact score is
    within 1e-8 * max(10, |score|). The other arguments, and the errors, are those of `log_z`.
    """
    job = Job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress)
    loaded, seed = as_softplus(model), as_seed(seed)
    conditioned = condition(loaded, given)
    states, warnings = _rows(data, loaded, conditioned)
    if method == "ais":
        estimate = _estimate(job, conditioned, seed, states[:, conditioned.free])
        return Score(
            _mean(loaded.log_weight(states) - estimate.value), len(states), estimate, warnings + estimate.warnings
        )

    plan, answers = job.solve(loaded, conditioned, "log_z", "score")
    normaliser = _exact_log_z(plan, answers)
    # With log Z in the offset, a huge log Z cancels before anything is rounded.
    mean = _mean(loaded._log_weights(states, [loaded.offset, *(-term for term in log_terms(plan, answers))]))
    check_rounding(plan, "the log-likelihood", mean, tolerance=4e-9)
    return Score(mean, len(states), normaliser, warnings)


def _exact_log_z(plan: Plan, answers: list[Partial]) -> LogZ:
    value = rounded_sum(log_terms(plan, answers))
    check_rounding(plan, "log Z", value)
    return LogZ(value, plan.method, exact=True, route=plan.description)


def _estimate(job: Job, conditioned: Conditioned, seed: int, data: Bits | None = None) -> LogZ:
    # Imported late, since it starts numba.
    from hardplus._sampling.ais import DEFAULT_SECONDS, estimate_log_z

    seconds = float(DEFAULT_SECONDS if job.time_limit is None else job.time_limit)
    with open_executor(job.threads, job.workers, job.scheduler) as executor:
        estimate = estimate_log_z(
            conditioned.model, executor, data=data, seed=seed, seconds=seconds, device=job.device, progress=job.progress
        )
    rest = {name: value for name, value in asdict(estimate).items() if name not in ("value", "interval", "warnings")}
    route = f"{estimate.chains} chains annealed over {estimate.sweeps} sweeps"
    return LogZ(estimate.value, "ais", False, route, estimate.interval, estimate.warnings, rest | {"seed": seed})


def _rows(data: ArrayLike | PathLike, model: RBM, conditioned: Conditioned) -> tuple[Bits, tuple[str, ...]]:
    if isinstance(data, str | os.PathLike):
        (states, warnings), file = read_data(data, model.names), data
    else:
        states, warnings, file = np.atleast_2d(as_states(data, model.visible)), (), None
    if not len(states):
        raise InputError("the data has no rows")
    fixed = np.delete(np.arange(model.visible), conditioned.free)
    for row, column in np.argwhere(states[:, fixed] != conditioned.template[fixed])[:1]:
        name, bit = model.names[fixed[column]], conditioned.template[fixed[column]]
        raise InputError(f"row {row + 1} has {name}={1 - bit}, which is impossible given {name}={bit}", file)
    return states, warnings


def _mean(values: Floats) -> float:
    return math.fsum(values / len(values))
