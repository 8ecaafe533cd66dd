"""Turns what callers pass into models and targets."""

import os
from typing import Any

from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import Choices, Reading
from hardplus._formats.models import announced, load, read
from hardplus._formats.source import PathLike
from hardplus._formats.targets import Evidence, TargetLike, load_target
from hardplus._model import RBM, as_rbm
from hardplus._targets.outline import Encodings
from hardplus._targets.target import Target

__all__ = [
    "NO_TARGET_OPTIONS",
    "Encodings",
    "Evidence",
    "TargetLike",
    "as_model",
    "as_problem",
    "as_reading",
    "as_target",
    "carried_target",
    "name_of",
]

NO_TARGET_OPTIONS = {"format": None, "beta": 1.0, "pla_output": None, "evidence": None, "encoding": "auto"}


def name_of(source: object) -> str | None:
    """Return the file or the name that a model or a target was given by, if it was."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def as_model(model: RBM | PathLike) -> RBM:
    return model if isinstance(model, RBM) else load(model)


def as_reading(model: Reading | RBM | PathLike) -> Reading:
    """As `as_model`, with the rounding that reading it took."""
    return model if isinstance(model, Reading) else announced(read(model, None, Choices())[1])


def as_target(
    target: TargetLike,
    format: str | None = None,
    *,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
    by_sign: bool = False,
) -> Target:
    """As `load_target`. With `by_sign`, which a margin claim needs, a model stands for the states where its g > 0."""
    loaded = load_target(target, format=format, beta=beta, pla_output=pla_output, evidence=evidence, encoding=encoding)
    if by_sign and (term := loaded._graph.model_term) is not None and not term.by_sign:
        return Target.from_model(as_rbm(term.model), by_sign=True)
    return loaded


def carried_target(model: RBM, name: str | None = None) -> Target:
    """Return the target of a model, which was given by this name, or say why it may have none."""
    if model.target is None:
        raise InputError(
            "the model carries no target, so one must be given. Only `compile` stores it, and not with --bare, "
            "for a sample, or in a file of format version 1",
            name,
        )
    return model.target


def as_problem(problem: TargetLike, **options: Any) -> tuple[Target, RBM | None]:
    """Return a target, which is read with these options, or else that of a model; and then the model, if it is one."""
    target = as_target(problem, **options)
    if isinstance(problem, Target) or (term := target._graph.model_term) is None:
        return target, None
    return carried_target(model := as_rbm(term.model), name_of(problem)), model
