"""Partition functions, marginals, modes and likelihoods."""

from __future__ import annotations

import time
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hardplus._api.arguments import Encodings, Evidence, TargetLike, name_of
from hardplus._api.jobs import as_job, as_subject, check_rows_output, naming_the_cause, read_rows
from hardplus._core.arrays import Bits
from hardplus._core.errors import InputError
from hardplus._exact.conditioning import Conditioned
from hardplus._exact.queries import Job, exact_log_z, exact_marginals, exact_mode, exact_score, score_by
from hardplus._exact.results import LogZ, Marginals, Mode, Score
from hardplus._formats.data import write_numbers
from hardplus._formats.source import PathLike
from hardplus._source.evidence import weigh_evidence
from hardplus._source.missing import complete
from hardplus._source.queries import Posed, target_log_z, target_marginals, target_mode
from hardplus._source.tolerance import naming_a_tolerance, shortcut
from hardplus._source.values import with_variables
from hardplus._support.arguments import MISSING, Seed, as_seed
from hardplus._support.assignments import Given
from hardplus._support.budget import Progress


def log_z(
    model: TargetLike,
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
    tolerance: float | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
) -> LogZ:
    """Return ln Z of a softplus model, or of a target. An exact value is within 1e-11 * max(10, |ln Z|).

    Args:
        model: an `RBM` or a model file; or a target, in any form that `load_target` takes. A source that is both is a
            model, unless it comes with an option of a target.
        method: "auto" takes the cheapest exact route; "enumerate", "eliminate" and "symmetric" insist on one;
            "ais" estimates. A target takes "auto" or "eliminate".
        given: variables or bits to fix, by name: {"x1": 1} or "x1=1"; or an array of all the bits, with NaN for the
            free ones. Only the states that agree are summed.
        threads: all cores by default; with `workers`, the threads of each. Any number gives the same bits.
        device: "cpu" or "cuda".
        workers: start a Dask cluster of this many processes on this machine.
        scheduler: join the Dask cluster at this address.
        checkpoint: a file to save to every few seconds, and to resume from.
        time_limit: in seconds, and not a deadline. An exact job that is estimated to take longer is refused before
            it starts; an hour by default. For "ais" it is the work to spend, in estimated seconds of one core; 100.
        seed: for "ais": a number, a NumPy generator, or by default fresh randomness.
        progress: called with the states done and the states in all.
        tolerance: allow this much absolute error, of which the result's `error_bound` is a proof. A compiled model is
            then answered through its target, where that is cheaper.
        format, beta, pla_output, evidence, encoding: for a target, as in `load_target`.

    Raises:
        InputError: bad input, a model that is not softplus, or a target that allows no state.
        LimitError: the job is out of reach.

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> result = hardplus.log_z(model)
        >>> round(result.log_z, 4), result.exact
        (2.3278, True)
        >>> round(hardplus.log_z("exactly:2:5", given="x1=1").evidence_probability, 4)
        0.4
    """
    job = as_job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress, tolerance)
    seed = as_seed(seed)
    subject = as_subject(
        model, given, format=format, beta=beta, pla_output=pla_output, evidence=evidence, encoding=encoding
    )
    posed, start = subject.posed, time.monotonic()
    if isinstance(posed, Posed):
        with naming_the_cause(subject, model):
            result = target_log_z(posed, job)
    elif method == "ais":
        # Imported late, since it starts numba.
        from hardplus._sampling.ais import estimate_log_z

        result = estimate_log_z(posed, job, seed)
    elif way := shortcut(posed, job, "log_z"):
        posed, result = way.posed, way.log_z
    else:
        with naming_a_tolerance(posed, job, "log_z"):
            result = exact_log_z(posed, job)
    return _weighed(result, posed, job, start)


def marginals(
    model: TargetLike,
    *,
    pairs: bool = False,
    method: str = "auto",
    given: Given = None,
    threads: int | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint: PathLike | None = None,
    time_limit: float | None = None,
    progress: Progress | None = None,
    tolerance: float | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
) -> Marginals:
    """Return the exact marginals of both layers and of the source's variables, within 1e-9.

    With `pairs`, the result also has the probability that both are 1, for each visible and each hidden unit of a model.
    The other arguments and the errors are those of `log_z`.

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> result = hardplus.marginals(model, given="x2=1")
        >>> result.names, result.visible.round(3).tolist()
        (('x1', 'x2'), [0.638, 1.0])
        >>> round(hardplus.marginals("multiplier:2", given="product=6").variables["a"][3], 4)
        0.5
    """
    job = as_job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress, tolerance)
    subject = as_subject(
        model, given, format=format, beta=beta, pla_output=pla_output, evidence=evidence, encoding=encoding
    )
    posed, start = subject.posed, time.monotonic()
    if isinstance(posed, Posed):
        if pairs:
            raise InputError("pairs need hidden units, and this is a target: compile it first", name_of(model))
        with naming_the_cause(subject, model):
            result = target_marginals(posed, job)
    elif not pairs and (way := shortcut(posed, job, "marginals")):
        posed, result = way.posed, way.marginals()
    else:
        with nullcontext() if pairs else naming_a_tolerance(posed, job, "marginals"):
            result = exact_marginals(posed, job, pairs)
        result = with_variables(result, posed, subject.codebook, job, time.monotonic() - start)
    if (reading := subject.reading) and reading.units:
        ones, (off, on) = [*result.visible.tolist(), *result.hidden.tolist()], reading.values
        result = replace(
            result, variables={label: {off: 1 - ones[n], on: ones[n]} for label, n in reading.units.items()}
        )
    return replace(result, log_z=_weighed(result.log_z, posed, job, start))


def mode(
    model: TargetLike,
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
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
) -> Mode:
    """Return the likeliest visible state, or one of them. The arguments and errors are those of `log_z`.

    The model may be hardplus too, and the state is then a ground state.

    The cost of branch and bound cannot be foreseen, so for that route `time_limit` is also a deadline on the clock.

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> hardplus.mode(model).state.tolist()
        [1, 0]
    """
    job = as_job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress)
    subject = as_subject(
        model,
        given,
        may_project=False,
        may_be_hard=True,
        format=format,
        beta=beta,
        pla_output=pla_output,
        evidence=evidence,
        encoding=encoding,
    )
    posed, start = subject.posed, time.monotonic()
    with naming_the_cause(subject, model):
        result = target_mode(posed, job) if isinstance(posed, Posed) else exact_mode(posed, job)
    log_probability, warnings = weigh_evidence(posed, job, time.monotonic() - start, states=result.state[None])
    values = subject.codebook.values_at(result.state[: subject.codebook.visible])
    return replace(result, values=values, warnings=result.warnings + warnings, log_evidence_probability=log_probability)


def score(
    model: TargetLike,
    data: ArrayLike | PathLike,
    *,
    output: PathLike | None = None,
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
    tolerance: float | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
) -> Score:
    """Return the mean log-likelihood of data: bits of shape (rows, visible), a dimod `SampleSet`, or a file of these.

    The result also has each row's score, which `output` names a file for. A missing cell is summed out: it is NaN, None
    or masked, and in a file also empty, `?` or `NA`. With `given` it is the mean of ln p(x | given), and every row must
    agree with the given bits. An exact score is within 1e-8 * max(10, |score|), or with missing cells as exact as log Z
    is. The other arguments, and the errors, are those of `log_z`.

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> round(hardplus.score(model, [[1, 0], [1, 1]]).mean_log_likelihood, 4)
        -1.0746
    """
    job = as_job(method, threads, device, workers, scheduler, checkpoint, time_limit, progress, tolerance)
    seed = as_seed(seed)
    subject = as_subject(
        model,
        given,
        may_project=False,
        format=format,
        beta=beta,
        pla_output=pla_output,
        evidence=evidence,
        encoding=encoding,
    )
    check_rows_output(output, model, data)
    table = read_rows(subject, data)
    posed, rows = replace(subject.posed, warnings=subject.posed.warnings + table.warnings), table.rows
    missing, start = int(np.count_nonzero(rows == MISSING)), time.monotonic()
    whole_rows = rows[rows.max(axis=1) < MISSING] if missing else rows
    if isinstance(posed, Posed):
        logs = complete(posed, rows, job).log_weights
        with naming_the_cause(subject, model):
            result = score_by(target_log_z(posed, job), logs)
    elif method == "ais":
        from hardplus._sampling.ais import estimate_log_z

        logs, hints = complete(posed, rows, job).log_weights, (rows == 1)[:, posed.free].view(np.uint8)
        result = score_by(estimate_log_z(posed, job, seed, hints), logs)
    elif way := shortcut(posed, job, "log_z"):
        result = score_by(way.log_z, complete(posed, rows, job).log_weights)
    else:
        summed = complete(posed, rows, job).log_weights if missing else None
        with naming_a_tolerance(posed, job, "log_z"):
            result = exact_score(posed, rows, job, summed)
    if output is not None:
        write_numbers(output, result.log_likelihoods)
    log_z = _weighed(result.log_z, posed, job, start, whole_rows if len(whole_rows) else None)
    return replace(result, log_z=log_z, missing=missing, path=name_of(output))


def _weighed(log_z: LogZ, posed: Conditioned | Posed, job: Job, start: float, states: Bits | None = None) -> LogZ:
    log_probability, warnings = weigh_evidence(posed, job, time.monotonic() - start, log_z, states)
    return replace(log_z, warnings=log_z.warnings + warnings, log_evidence_probability=log_probability)
