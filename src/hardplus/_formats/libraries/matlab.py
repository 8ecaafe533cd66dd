"""MATLAB files (level 5) with the variable names of Hinton and Salakhutdinov's RBM code.

Not read through scipy.io.loadmat, which crashes the interpreter on some damaged files and unpacks without limit.
"""

import io
import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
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
from hardplus._formats.source import MAX_UNPACKED_BYTES, Source
from hardplus._model import RBM

_VARIABLES = ("vishid", "visbiases", "hidbiases")
# Their scripts for deep networks save each layer under names of its own.
_LAYERS = (
    _VARIABLES,
    ("vishid", "visbiases", "hidrecbiases"),
    ("hidpen", "hidgenbiases", "penrecbiases"),
    ("hidpen2", "hidgenbiases2", "penrecbiases2"),
)
_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_DTYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8", 12: "i8", 13: "u8"}
_SPARSE_CLASS, _NUMERIC_CLASSES = 5, range(6, 16)
_COMPLEX_FLAG = 0x800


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
    data = source.data
    order = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}.get(data[_HEADER_BYTES - 4 : _HEADER_BYTES])
    if order is None:
        raise InputError("not a MATLAB file of level 5: save it with -v7 or -v6")
    try:
        variables = dict(_wanted_matrices(memoryview(data)[_HEADER_BYTES:], order))
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError, KeyError, IndexError, struct.error, zlib.error) as error:
        raise InputError(f"damaged .mat file: {error!r}") from error
    if _layer(variables) is None:
        missing = next(name for name in _VARIABLES if name not in variables)
        raise InputError(f"the variable {missing!r} is missing; a model needs {', '.join(_VARIABLES)}")
    return variables


def _wanted_matrices(data: memoryview, order: str) -> Iterator[tuple[str, Any]]:
    for kind, body in _elements(data, order):
        if kind == _COMPRESSED:
            ((kind, body),) = _elements(_unpack(body), order)
        if kind != _MATRIX:
            raise ValueError(f"an element of type {kind} stands where a variable should")
        flags, shape, (_, label), *contents = _elements(body, order)
        name = bytes(label).decode("latin-1")
        if not any(name in names for names in _LAYERS):
            continue
        attributes, sides = int(_numbers(flags, order)[0]), tuple(map(int, _numbers(shape, order)))
        array_class = None if attributes & _COMPLEX_FLAG else attributes & 0xFF
        if array_class in _NUMERIC_CLASSES:
            yield name, _numbers(contents[0], order).reshape(sides, order="F")
        elif array_class == _SPARSE_CLASS and any(name == names[0] for names in _LAYERS):
            rows, starts, entries = (_numbers(each, order) for each in contents)
            # MATLAB may keep room for more entries than there are.
            parts = entries[: starts[-1]].astype(np.float64), rows[: starts[-1]], starts
            yield name, sparse.csc_array(parts, shape=(sides[0], sides[1]))
        else:
            raise InputError(f"the variable {name!r} must be a matrix of real numbers")


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Yield the type and bytes of each tagged element."""
    position = 0
    while position < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, position)
        start, step = position + 8, 8 + size + (0 if kind == _COMPRESSED else -size % 8)
        if kind >> 16:
            # Up to four bytes are packed into the tag itself.
            kind, size, start, step = kind & 0xFFFF, kind >> 16, position + 4, 8
        if start + size > min(len(data), position + step):
            raise ValueError("an element is cut short")
        yield kind, data[start : start + size]
        position += step


def _numbers(element: tuple[int, memoryview], order: str) -> NDArray[Any]:
    return np.frombuffer(element[1], order + _DTYPES[element[0]])


def _unpack(body: memoryview) -> memoryview:
    stream = zlib.decompressobj()
    unpacked = stream.decompress(body, MAX_UNPACKED_BYTES)
    if not stream.eof:
        raise InputError(f"a compressed variable is cut short, or unpacks to more than {MAX_UNPACKED_BYTES:,} bytes")
    return memoryview(unpacked)


def _vector(values: Any) -> Any:
    """MATLAB has only matrices, so take one row or one column."""
    array = transposed(values)
    return array.ravel() if array.ndim == 2 and min(array.shape) <= 1 else values


CODEC = Codec(
    _read, _build, _decode, _encode, lambda data: data.startswith(b"MATLAB"), lambda value: bool(_layer(value))
)
