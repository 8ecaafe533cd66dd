"""Partition functions, marginals, modes and likelihoods."""

from __future__ import annotations

import os
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hardplus._api.arguments import name_of
from hardplus._api.jobs import as_conditioned, as_job
from hardplus._core.errors import InputError
from hardplus._exact.queries import exact_log_z, exact_marginals, exact_mode, exact_score
from hardplus._exact.results import LogZ, Marginals, Mode, Score
from hardplus._formats.data import read_data
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._support.arguments import Seed, as_seed, as_states
from hardplus._support.assignments import Given
from hardplus._support.budget import Progress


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
        time_limit: in seconds, and not a deadline. An exact job that is estimated to take longer is refused before
            it starts; an hour by default. For "ais" it is the work to spend, in estimated seconds of one core; 100.
        seed: for "ais": a number, a NumPy generator, or by default fresh randomness.
        progress: called with the states done and the states in all.

    Raises:
        InputError: bad input, or a model that is not softplus.
        LimitError: the job is out of reach.

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> result = hardplus.log_z(model)
        >>> round(result.log_z, 4), result.exact
        (2.3278, True)
    """
    job = as_job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress)
    conditioned, seed = as_conditioned(model, given), as_seed(seed)
    if method != "ais":
        return exact_log_z(conditioned, job)
    # Imported late, since it starts numba.
    from hardplus._sampling.ais import estimate_log_z

    return estimate_log_z(conditioned, job, seed)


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
    """Return the exact marginals of both layers, within 1e-9. The arguments and errors are those of `log_z`.

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> result = hardplus.marginals(model, given="x2=1")
        >>> result.names, result.visible.round(3).tolist()
        (('x1', 'x2'), [0.638, 1.0])
    """
    job = as_job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress)
    return exact_marginals(as_conditioned(model, given), job)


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
    """Return the likeliest visible state, or one of them. The arguments and errors are those of `log_z`.

    The cost of branch and bound cannot be foreseen, so for that route `time_limit` is also a deadline on the clock.

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> hardplus.mode(model).state.tolist()
        [1, 0]
    """
    job = as_job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress)
    return exact_mode(as_conditioned(model, given), job)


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

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> round(hardplus.score(model, [[1, 0], [1, 1]]).mean_log_likelihood, 4)
        -1.0746
    """
    job = as_job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress)
    conditioned, seed = as_conditioned(model, given), as_seed(seed)
    if isinstance(data, str | os.PathLike):
        states, warnings = read_data(data, conditioned.whole.names)
        conditioned = replace(conditioned, warnings=conditioned.warnings + warnings)
    else:
        states = np.atleast_2d(as_states(data, conditioned.whole.visible))
    if not len(states):
        raise InputError("the data has no rows")
    conditioned.check_rows(states, name_of(data))
    if method != "ais":
        return exact_score(conditioned, states, job)
    from hardplus._sampling.ais import estimate_score

    return estimate_score(conditioned, states, job, seed)
