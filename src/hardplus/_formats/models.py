"""Loads and saves models, in any format of the table."""

from __future__ import annotations

import os
import pkgutil
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from hardplus._core.errors import ConventionWarning, InputError
from hardplus._formats.atomic import check_writable, write_atomically
from hardplus._formats.libraries.codec import (
    SPARSE_ADVICE,
    Choices,
    Codec,
    Reading,
    check_dense_size,
    in_full,
    stays_sparse,
)
from hardplus._formats.libraries.table import FORMATS, Format, by_ending, by_name
from hardplus._formats.source import PICKLE_REFUSAL, PathLike, Source, blaming, check_path, read_source, suffix_of
from hardplus._model import RBM
from hardplus._support.arguments import check_choice
from hardplus._support.display import Displayed
from hardplus._support.names import default_names

_PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".joblib")
_PICKLE_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_OURS = FORMATS["safetensors"]
# QuCumber's keys are those of our .npz, so it has to be asked first.
_NPZ_LAST = sorted(FORMATS.values(), key=lambda row: row.name == "npz")
_NOT_FOR_OPTIMISING = (
    "a softplus model is for sampling: g sums over the hidden variables, so the state of least energy may not be the "
    "optimum. To optimise, use `hardplus solve`, or compile with --ground-state or --activation hardplus"
)


@dataclass(frozen=True)
class Export(Displayed):
    """A model as another library holds it, and what was lost on the way.

    >>> import hardplus
    >>> saved = hardplus.save(hardplus.RBM([[1.0], [2.0]], [0, 0], [-1]), "model.npz")
    >>> saved.format, saved.error_bound
    ('npz', 0.0)

    Attributes:
        value: the library's own object, or a dict of its arrays.
        format: the format's name.
        error_bound: a proven bound on the change of g, in every state. It includes a dropped offset.
        error_bound_without_offset: the same, once `dropped_offset` is added back. Only this moves probabilities.
        dropped_offset: the constant that the format has no place for. ln Z is less by as much.
        lost: which of "offset", "precision", "names", "certificate" and "target" did not survive.
        notes: the conventions of the other side, in sentences.
        warnings: what was assumed, and what the result is not fit for.
    """

    value: Any
    format: str
    error_bound: float
    error_bound_without_offset: float
    dropped_offset: float
    lost: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()


def load(
    path: PathLike | object,
    *,
    format: str | None = None,
    visible: Sequence[Hashable] | None = None,
    update: int | None = None,
    netket: str | None = None,
    hilbert: str | None = None,
    total_sz: float | None = None,
) -> RBM:
    """Read a model from a file, or from another library's object. Nothing is ever unpickled.

    >>> import hardplus
    >>> hardplus.load({"weights": [[1.0], [2.0]], "visible_bias": [0, 0], "hidden_bias": [-1]})
    RBM(visible=2, hidden=1, activation='softplus')

    Args:
        path: a file of any model format; or a fitted `BernoulliRBM`, a bipartite dimod BQM, an rbms model,
            NetKet's parameters, a QuCumber or learnergy state dict, or anything else that `export` returns.
        format: the format of the model that is read, such as "npz" or "netket". By default the content decides.
        visible: for "bqm", "ising" and "uai", the visible variables. One is enough to choose its side. By default
            it is the side of the first variable.
        update: for "rbms", the update to read; the last by default.
        netket: whether exp(g) is to be NetKet's "psi", or "psi-squared", which NetKet samples. Left out, it is
            "psi", with a warning.
        hilbert: NetKet's sites: "spin" for Spin(1/2), or "qubit". Left out, it is what the chains of a saved state
            show, or else "spin", with a warning.
        total_sz: keep a NetKet state to the states of this total Sz, which is the ones less half of the sites.
    """
    choices = Choices(visible, update, netket, hilbert, total_sz)
    row, reading = read(path, format, choices)
    check_choices(choices, row, None)
    return announced(reading).model


def save(
    model: RBM | PathLike | object,
    path: PathLike,
    *,
    format: str | None = None,
    vartype: object = None,
    hidden_prefix: str | None = None,
    netket: str | None = None,
    hilbert: str | None = None,
) -> Export:
    """Write a model, and return what was lost. If that fails, a file that was there stays as it was.

    >>> import hardplus
    >>> model = hardplus.RBM([[1.0], [2.0]], [0, 0], [-1], names=["a", "b"])
    >>> hardplus.save(model, "model.safetensors").lost, hardplus.save(model, "model.mat").lost
    ((), ('names',))

    Args:
        model: an `RBM`, or anything that `load` takes.
        format: the format of the model that is written. By default the file's name decides, and it is "safetensors"
            if that says nothing.
        vartype, hidden_prefix, netket, hilbert: as in `export`.
    """
    if isinstance(path, RBM):
        raise InputError("save takes a model and then a path, but the second argument is the model")
    row = destination(path, format)
    choices = Choices(netket=netket, hilbert=hilbert, vartype=vartype, hidden_prefix=hidden_prefix)
    read_as, reading = read(model, None, choices)
    check_choices(choices, read_as, row)
    result = after(build(announced(reading).model, row, choices), reading)
    write(result, path)
    if result.dropped_offset:
        message = f"the format {row.name} has no offset, so {result.dropped_offset!r} was dropped from g and ln Z"
        warnings.warn(message, ConventionWarning, stacklevel=2)
    return result


def read(source: object, format: str | None, choices: Choices) -> tuple[Format, Reading]:
    if isinstance(source, str | os.PathLike | Source):
        return _read_file(source if isinstance(source, Source) else read_source(source), format, choices)
    if isinstance(source, RBM):
        return _OURS, Reading(source)
    if choices.update is not None:
        raise InputError("update applies to the files of rbms only")
    row = _by_object(source, _NPZ_LAST) if format is None else named(format)
    if row is None:
        raise InputError(f"expected a path, a model or another library's RBM, not this {type(source).__name__}")
    return row, _codec(row).read(source, choices)


def read_model(source: Source) -> RBM:
    return announced(_read_file(source, None, Choices())[1]).model


def announced(reading: Reading) -> Reading:
    for warning in reading.warnings:
        warnings.warn(warning, ConventionWarning, stacklevel=3)
    return reading


def build(model: RBM, row: Format, choices: Choices, *, for_file: bool = True) -> Export:
    check_activation(model.activation, row)
    cautions = [_NOT_FOR_OPTIMISING] * (row.is_pairwise and model.activation.is_soft)
    # Callers take the weights out of these two dicts as one full array, so only their files are sparse.
    if stays_sparse(model) and ("sparsity" not in row.keeps or (not for_file and row.name in ("npz", "mat"))):
        cautions.append(_size_warning(model, row))
        # Said now, while the user can still stop it.
        warnings.warn(cautions[-1], stacklevel=3)
        model = in_full(model) if "sparsity" in row.keeps else model
    value, offset, error, notes = _codec(row).build(model, choices)
    losses = {
        "offset": offset,
        "precision": error,
        "names": "names" not in row.keeps and model.names != default_names(model.visible),
        # That of a converted model is in its sources, which go with the target.
        "certificate": ("certificate" not in row.keeps and model.certificate is not None)
        or ("target" not in row.keeps and model._carried.sources),
        "target": "target" not in row.keeps and model.target is not None,
    }
    lost = tuple(name for name, is_lost in losses.items() if is_lost)
    return Export(value, row.name, _total_error(error, abs(offset)), error, offset, lost, notes, tuple(cautions))


def after(result: Export, reading: Reading, lost: Sequence[str] = ()) -> Export:
    """Count in what it has cost to get the model that was exported."""
    rounding = _total_error(result.error_bound_without_offset, reading.error)
    return replace(
        result,
        error_bound=_total_error(rounding, abs(result.dropped_offset)),
        error_bound_without_offset=rounding,
        lost=tuple(dict.fromkeys([*result.lost, *["precision"] * bool(reading.error), *lost])),
        notes=tuple(dict.fromkeys([*reading.notes, *result.notes])),
        warnings=(*reading.warnings, *result.warnings),
    )


def _total_error(first: float, second: float) -> float:
    """Only the checker adds bounds. Most exports have nothing to add, and so do without its python-flint."""
    if not (first and second):
        return float(first or second)
    from hardplus._checker.verdict import total_error

    return total_error(first, second)


def write(result: Export, path: PathLike) -> None:
    write_atomically(path, _codec(FORMATS[result.format]).encode(result.value))


def named(format: str) -> Format:
    row = by_name(str(format))
    check_choice(str(format) if row is None else row.name, "format", FORMATS)
    return row or _OURS


def destination(path: PathLike, format: str | None) -> Format:
    """Return the format that a file is to have, and refuse a hopeless destination."""
    check_path(path)
    suffix = suffix_of(path)
    if format is None and suffix in _PICKLES:
        raise InputError("pickles are not written; in Python, hardplus.export gives the estimator or state dict", path)
    if by_ending(suffix) and suffix != Path(path).suffix.lower():
        raise InputError(f"models are not compressed, so the name must end in {suffix}", path)
    row = (by_ending(os.fspath(path)) or _OURS) if format is None else named(format)
    check_writable(path)
    return row


def check_destination(path: PathLike, what: str = "a proved model") -> None:
    """Refuse a destination for our own format that is hopeless, or whose name promises another."""
    if (row := destination(path, None)) is not _OURS:
        raise InputError(f"{what} is written as safetensors; `hardplus convert` makes {row.name} of that", path)


def check_activation(activation: str, row: Format) -> None:
    if activation not in row.activations:
        raise InputError(
            f"the format {row.name} holds no {activation} network: convert it with --to {row.activations[-1]}, "
            "or write safetensors or onnx"
        )


def check_choices(choices: Choices, source: Format | None, output: Format | None) -> None:
    """Refuse a choice that would change nothing."""
    heeded = (source.read_choices if source else ()) + (output.write_choices if output else ())
    for name in (field.name for field in fields(choices)):
        if getattr(choices, name) is not None and name not in heeded:
            uses = [f"reading {row.name}" for row in FORMATS.values() if name in row.read_choices]
            uses += [f"writing {row.name}" for row in FORMATS.values() if name in row.write_choices]
            raise InputError(f"{name} applies only to {' or '.join(uses)}")


def is_model_suffix(suffix: str) -> bool:
    return suffix in _PICKLES or by_ending(suffix) is not None


def _size_warning(model: RBM, row: Format) -> str:
    check_dense_size(model)
    megabytes = model.visible * model.hidden * np.dtype(model.dtype).itemsize / 1e6
    return f"this {row.name} export holds every zero of this sparse model, about {megabytes:,.0f} MB; {SPARSE_ADVICE}"


def _codec(row: Format) -> Codec:
    codec: Codec = pkgutil.resolve_name(f"{__package__}.{row.codec}")
    return codec


def _by_object(value: object, rows: Sequence[Format]) -> Format | None:
    return next((row for row in rows if _codec(row).is_object(value)), None)


def _read_file(source: Source, format: str | None, choices: Choices) -> tuple[Format, Reading]:
    given = None if format is None else named(format)
    with blaming(source.name):
        row = given or _by_content(source)
        value = _codec(row).decode(source, choices)
        if given is None and row.name == "npz":
            row = _by_object(value, [each for each in _NPZ_LAST if each.is_npz]) or row
        return row, _codec(row).read(value, choices)


def _by_content(source: Source) -> Format:
    """The content decides. The name tells .npz files apart, and picks who explains a damaged file."""
    by_file_name = by_ending(source.name) or by_ending(source.suffix)
    if by_file_name and _codec(FORMATS["npz"] if by_file_name.is_npz else by_file_name).is_file(source.data):
        return by_file_name
    if row := next((row for row in FORMATS.values() if _codec(row).is_file(source.data)), by_file_name):
        return row
    if source.suffix in _PICKLES or source.data.startswith(_PICKLE_STARTS):
        raise InputError(PICKLE_REFUSAL)
    endings = dict.fromkeys(Path(f"m{row.endings[0]}").suffix for row in FORMATS.values())
    raise InputError(f"not a model: expected one of {', '.join(endings)}")
