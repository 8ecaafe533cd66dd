"""MATLAB files (level 5) with the variable names of Hinton and Salakhutdinov's RBM code."""

import io
from collections.abc import Mapping
from typing import Any

from scipy import sparse

from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import (
    Built,
    Choices,
    Codec,
    Reading,
    arrays_at,
    dense,
    has_keys,
    stays_sparse,
    transposed,
)
from hardplus._formats.libraries.isolated import CSC_PARTS, read_in_child
from hardplus._formats.source import Source
from hardplus._model import RBM

_VARIABLES = ("vishid", "visbiases", "hidbiases")
# Their scripts for deep networks save each layer under names of its own.
_LAYERS = (
    _VARIABLES,
    ("vishid", "visbiases", "hidrecbiases"),
    ("hidpen", "hidgenbiases", "penrecbiases"),
    ("hidpen2", "hidgenbiases2", "penrecbiases2"),
)


def _read(variables: Any, _: Choices) -> Reading:
    names = _layer(variables) or _VARIABLES
    weights, visible_bias, hidden_bias = arrays_at(variables, *names)
    return Reading(RBM(weights, _vector(visible_bias), _vector(hidden_bias)), notes=(f"{', '.join(names)} were read",))


def _layer(variables: object) -> tuple[str, ...] | None:
    return next((names for names in _LAYERS if has_keys(variables, *names)), None)


def _build(model: RBM, _: Choices) -> Built:
    # MATLAB's files have no float16, and its sparse matrices no float32 either.
    dtype = "float64" if model.dtype == "float64" or stays_sparse(model) else "float32"
    matrices = model.weights if stays_sparse(model) else dense(model), model.visible_bias[None], model.hidden_bias[None]
    return Built({name: each.astype(dtype) for name, each in zip(_VARIABLES, matrices, strict=True)}, model.offset)


def _encode(variables: Mapping[str, Any]) -> bytes:
    from scipy.io import savemat

    stream: Any = io.BytesIO()
    savemat(stream, variables)
    return bytes(stream.getvalue())


def _decode(source: Source, _: Choices) -> dict[str, Any]:
    if source.data[124:128] not in (b"\x00\x01IM", b"\x01\x00MI"):
        raise InputError("not a MATLAB file of level 5: save it with -v7 or -v6")
    variables = dict(read_in_child(".mat", source.data, sorted({name for names in _LAYERS for name in names})))
    for name, *_biases in _LAYERS:
        if f"{name}.data" in variables:
            data, indices, starts, (rows, columns) = (variables[f"{name}.{part}"] for part in CSC_PARTS)
            variables[name] = sparse.csc_array((data, indices, starts), shape=(rows, columns))
    if _layer(variables) is None:
        missing = next(name for name in _VARIABLES if name not in variables)
        raise InputError(f"the variable {missing!r} is missing; a model needs {', '.join(_VARIABLES)}")
    return variables


def _vector(values: Any) -> Any:
    """MATLAB has only matrices, so take one row or one column."""
    array = transposed(values)
    return array.ravel() if array.ndim == 2 and min(array.shape) <= 1 else values


CODEC = Codec(
    _read, _build, _decode, _encode, lambda data: data.startswith(b"MATLAB"), lambda value: bool(_layer(value))
)
