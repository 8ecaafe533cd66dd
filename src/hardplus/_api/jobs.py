"""Checks the arguments that inference, sampling and plots of mixing share."""

import os
from functools import partial

from hardplus._api.arguments import as_reading, name_of
from hardplus._core.errors import InputError
from hardplus._exact.checkpoint import CheckpointFile
from hardplus._exact.conditioning import Conditioned, condition
from hardplus._exact.gpu import DEVICES, GIBBS_CAPABILITY, require_gpu
from hardplus._exact.planning import METHODS
from hardplus._exact.queries import Job
from hardplus._formats.atomic import check_writable, write_atomically
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._support.arguments import check_choice, positive
from hardplus._support.assignments import Given
from hardplus._support.budget import Progress


def as_job(
    method: str,
    threads: int | None,
    device: str,
    workers: int | None,
    scheduler: str | None,
    checkpoint: PathLike | None,
    time_limit: float | None,
    progress: Progress | None,
) -> Job:
    check_choice(method, "method", (*METHODS, "ais"))
    check_choice(device, "device", DEVICES)
    seconds = None if time_limit is None else positive(time_limit, "time_limit")
    if method == "ais" and checkpoint is not None:
        raise InputError("a checkpoint is for the exact methods, and ais is an estimate")
    # The workers of another cluster have cards of their own.
    if device == "cuda" and scheduler is None:
        require_gpu(GIBBS_CAPABILITY if method == "ais" else 0)
    file = None if checkpoint is None else _as_checkpoint(checkpoint)
    return Job(method, threads, device, workers, scheduler, file, seconds, progress)


def as_conditioned(model: RBM | PathLike, given: Given = None) -> Conditioned:
    reading = as_reading(model)
    if not reading.model.activation.is_soft:
        raise InputError(
            f"inference needs a softplus model, and this one is {reading.model.activation}: "
            "convert it with 'hardplus convert --to softplus'",
            name_of(model),
        )
    return condition(reading.model, given, reading.warnings)


def as_softplus(model: RBM | PathLike) -> RBM:
    return as_conditioned(model).whole


def _as_checkpoint(path: PathLike) -> CheckpointFile:
    if not isinstance(path, str | os.PathLike) or os.fspath(path) in ("", "-"):
        raise InputError(f"checkpoint must be the path of a file, not {path!r}")
    check_writable(path)
    return CheckpointFile(os.fspath(path), partial(write_atomically, path))
