"""Checks the arguments that inference, sampling and plots of mixing share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hardplus._api.arguments import NO_TARGET_OPTIONS, as_reading, name_of
from hardplus._core.errors import InputError, UnsatisfiableError
from hardplus._exact.checkpoint import CheckpointFile
from hardplus._exact.conditioning import Conditioned, condition_on, fill_in_given
from hardplus._exact.gpu import DEVICES, GIBBS_CAPABILITY, require_gpu
from hardplus._exact.planning import METHODS
from hardplus._exact.queries import Job
from hardplus._formats.atomic import check_distinct, check_writable, write_atomically
from hardplus._formats.data import Data, check_destination, read_data
from hardplus._formats.libraries.codec import Reading
from hardplus._formats.reads import Columns, is_sample_set, read_reads
from hardplus._formats.source import PathLike
from hardplus._formats.targets import TargetLike, load_target, model_or_target
from hardplus._model import RBM, as_rbm
from hardplus._source.queries import Posed
from hardplus._support.arguments import MISSING, check_choice, positive
from hardplus._support.assignments import Given, read_given
from hardplus._support.budget import Progress
from hardplus._support.wording import listed
from hardplus._targets.codebook import Codebook
from hardplus._targets.target import Target


def as_job(
    method: str,
    threads: int | None,
    device: str,
    workers: int | None,
    scheduler: str | None,
    checkpoint: PathLike | None,
    time_limit: float | None,
    progress: Progress | None,
    tolerance: float | None = None,
) -> Job:
    check_choice(method, "method", (*METHODS, "ais"))
    check_choice(device, "device", DEVICES)
    seconds = None if time_limit is None else positive(time_limit, "time_limit")
    if method == "ais" and checkpoint is not None:
        raise InputError("a checkpoint is for the exact methods, and ais is an estimate")
    if method == "ais" and tolerance is not None:
        raise InputError("a tolerance asks for a proven bound, and ais is an estimate")
    # The workers of another cluster have cards of their own.
    if device == "cuda" and scheduler is None:
        require_gpu(GIBBS_CAPABILITY if method == "ais" else 0)
    file = None if checkpoint is None else _as_checkpoint(checkpoint)
    return Job(
        method,
        threads,
        device,
        workers,
        scheduler,
        file,
        seconds,
        progress,
        None if tolerance is None else positive(tolerance, "tolerance"),
    )


class Subject(NamedTuple):
    """What a query is about, and in what terms it is answered."""

    posed: Conditioned | Posed
    # Of the bits that the user sees, which are the first ones.
    codebook: Codebook
    # If the model was read from a source that is a target too, that reading.
    reading: Reading | None = None


def as_subject(
    source: TargetLike, given: Given, *, may_project: bool = True, may_be_hard: bool = False, **options: Any
) -> Subject:
    """Take a source as a model if it reads as one, unless an option of `load_target` says that it is a target."""
    is_target = any(value is not None and value != NO_TARGET_OPTIONS[name] for name, value in options.items())
    readings = iter([load_target(source, **options)]) if is_target else model_or_target(source)
    if isinstance(found := next(readings), Reading):
        try:
            return _of_model(found, given, name_of(source), may_be_hard)
        except InputError:
            # A variable that was read as hidden can be given only to the target.
            if found.units is None or not found.model.activation.is_soft:
                raise
            found = next(readings)
    assert isinstance(found, Target)
    if (term := found._graph.model_term) is not None and not term.by_sign:
        return _of_model(Reading(as_rbm(term.model), warnings=found.warnings), given, name_of(source), may_be_hard)
    shown, unneeded = (may_project and found._projection) or (None, None)
    warnings = tuple(warning for warning in found.warnings if warning != unneeded)
    posed = Posed(found, found._codebook.fixed_bits(given), warnings, shown)
    return Subject(posed, posed.codebook)


def _read_every_unit(subject: Subject, data: ArrayLike | PathLike) -> Data:
    """Read DATA for a subject, whose given bits fill the cells that are missing."""
    posed = subject.posed
    names, hidden = (posed.target.names, 0) if isinstance(posed, Posed) else (posed.whole.names, posed.whole.hidden)
    if is_sample_set(data):
        columns = Columns(Codebook(len(names), names), [len(names), len(names) + hidden])
        table = Data(read_reads(data, columns).repeated(), names, is_headed=True)
    else:
        table = read_data(data, names, subject.codebook)
    fill_in_given(table.rows, posed.given, names, name_of(data))
    return table


def read_rows(subject: Subject, data: ArrayLike | PathLike) -> Data:
    """The rows may leave out a model's auxiliary units, which are then missing cells."""
    try:
        return _read_every_unit(subject, data)
    except InputError:
        if isinstance(posed := subject.posed, Posed) or not (added := posed.whole.auxiliary):
            raise
    table = read_data(data, posed.whole.names[:-added], subject.codebook)
    rows = np.pad(table.rows, ((0, 0), (0, added)), constant_values=MISSING)
    fill_in_given(rows, posed.given, posed.whole.names, name_of(data))
    return table._replace(rows=rows, names=posed.whole.names)


def check_rows_output(output: PathLike | None, model: object, data: object) -> None:
    if output is not None:
        check_destination(output, ["a column"], "the rows")
        check_distinct(output, model, "the rows would overwrite their own model")
        check_distinct(output, data, "the rows would overwrite their own data")


def as_softplus(model: RBM | PathLike) -> RBM:
    return _checked(as_reading(model).model, name_of(model))


@contextmanager
def naming_the_cause(subject: Subject, source: object) -> Iterator[None]:
    """Say which target allows no state, and under what evidence."""
    try:
        yield
    except UnsatisfiableError as error:
        if not isinstance(posed := subject.posed, Posed) or not posed.given:
            raise InputError(error.cause, name_of(source)) from error
        pairs = listed(list(dict.fromkeys(posed.target._codebook.described(posed.given).values())))
        raise InputError(f"no allowed state agrees with the evidence {pairs}", name_of(source)) from error


def _of_model(reading: Reading, given: Given, name: str | None, may_be_hard: bool) -> Subject:
    model, warnings = _checked(reading.model, name, may_be_hard), reading.warnings
    codebook, names = model._carried.codebook, model.names[: model.visible - model.auxiliary]
    if codebook is not None and codebook.bit_names == model.names[: codebook.visible]:
        bits = replace(codebook, visible=model.visible, given_names=model.names, given_labels=None).fixed_bits(given)
    else:
        codebook, bits = Codebook(len(names), names), read_given(given, model.names)
    if reading.units and (
        moved := [model.names[unit] for unit in bits if reading.units.get(model.names[unit], unit) != unit]
    ):
        warnings += (
            f"this was read as a model, where {moved[0]} is a visible unit's number, and not the file's {moved[0]}. "
            "To name the file's own variables, add --format uai",
        )
    return Subject(condition_on(model, bits, warnings), codebook, reading if reading.units else None)


def _checked(model: RBM, name: str | None, may_be_hard: bool = False) -> RBM:
    if model.activation.is_step or not (model.activation.is_soft or may_be_hard):
        raise InputError(
            f"inference needs a softplus model, and this one is {model.activation}: "
            "convert it with 'hardplus convert --to softplus'",
            name,
        )
    return model


def _as_checkpoint(path: PathLike) -> CheckpointFile:
    if not isinstance(path, str | os.PathLike) or os.fspath(path) in ("", "-"):
        raise InputError(f"checkpoint must be the path of a file, not {path!r}")
    check_writable(path)
    return CheckpointFile(os.fspath(path), partial(write_atomically, path))
