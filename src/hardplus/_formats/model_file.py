"""The model file: safetensors, with one metadata entry of JSON."""

import json
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError
from scipy import sparse

from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import Built, Choices, Codec, Reading, dense, stays_sparse
from hardplus._model import RBM, DType
from hardplus._support.arguments import as_floats, indices_fit
from hardplus._support.names import default_names

FORMAT_VERSION = 1
SPARSE_PARTS = ("weights.data", "weights.indices", "weights.indptr")
_MOST_DEFAULT_NAMES = 100_000


def is_model_file(data: bytes) -> bool:
    """A safetensors file is eight bytes of length, and then JSON."""
    return data[8:9] == b"{"


def tensors_of(model: RBM) -> dict[str, NDArray[Any]]:
    """Return the model's arrays as a file stores them: in its type, and sparse weights as their CSC triple."""
    tensors: dict[str, NDArray[Any]] = {
        name: values.astype(model.dtype, copy=False) for name, values in model.parameters.items()
    }
    if not isinstance(model.weights, np.ndarray):
        parts = tensors.pop("weights"), model.weights.indices.astype(np.int64), model.weights.indptr.astype(np.int64)
        tensors.update(zip(SPARSE_PARTS, parts, strict=True))
    return tensors


def exported_tensors(model: RBM) -> dict[str, Any]:
    """Return new arrays under the names of the model file, with the weights in full unless they stay sparse."""
    weights = {} if stays_sparse(model) else {"weights": dense(model)}
    held = tensors_of(model).items()
    return weights | {name: each.copy() for name, each in held if not (weights and name.startswith("weights"))}


def encode_model(model: RBM) -> bytes:
    # safetensors writes an array's memory as it lies, so any other order would be saved scrambled.
    contiguous = {name: np.ascontiguousarray(tensor) for name, tensor in tensors_of(model).items()}
    try:
        return safetensors.numpy.save(contiguous, metadata={"hardplus": json.dumps(header_of(model))})
    except SafetensorError as error:
        raise InputError(f"the model does not fit a safetensors file: {error}") from error


def header_of(model: RBM) -> dict[str, Any]:
    # safetensors limits its header to 100 MB, and names that are not stated are x1 ... xn.
    is_implied = model.visible > _MOST_DEFAULT_NAMES and model.names == default_names(model.visible)
    names = None if is_implied else model.names
    header: dict[str, Any] = {"format_version": FORMAT_VERSION, "activation": model.activation, "names": names}
    if model.certificate is not None:
        header["certificate"] = _parse_json(model.certificate, "the certificate")
    return header


def decode_model(data: bytes) -> RBM:
    try:
        tensors = safetensors.numpy.load(data)
    except SafetensorError as error:
        raise InputError(f"damaged safetensors file: {error}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"it holds a tensor that NumPy cannot read: {error}") from error
    return assembled(tensors, _read_header(data))


def assembled(tensors: dict[str, NDArray[Any]], header: dict[str, Any]) -> RBM:
    expected = {
        "visible_bias",
        "hidden_bias",
        "offset",
        *(["weights"] if "weights" in tensors else SPARSE_PARTS),
    }
    if missing := expected - set(tensors):
        wanted = "weights" if missing >= set(SPARSE_PARTS) else min(missing)
        raise InputError(f"the tensor {wanted!r} is missing")
    if unknown := set(tensors) - expected - {"output_weights"}:
        raise InputError(f"the tensor {min(unknown)!r} does not belong in a model file")
    return RBM(
        tensors["weights"] if "weights" in tensors else sparse_weights(tensors),
        tensors["visible_bias"],
        tensors["hidden_bias"],
        tensors["offset"],
        activation=header.get("activation"),  # type: ignore[arg-type]  # RBM checks it
        output_weights=tensors.get("output_weights"),
        names=header.get("names"),
        certificate=None if header.get("certificate") is None else json.dumps(header["certificate"]),
        dtype=_shared_dtype(tensors),
    )


def _shared_dtype(tensors: dict[str, NDArray[Any]]) -> DType:
    stored = {tensor.dtype.name for name, tensor in tensors.items() if name not in SPARSE_PARTS[1:]}
    narrow: tuple[DType, ...] = ("float16", "float32")
    return next((dtype for dtype in narrow if stored == {dtype}), "float64")


def _read_header(data: bytes) -> dict[str, Any]:
    length = int.from_bytes(data[:8], "little")
    text = (json.loads(data[8 : 8 + length]).get("__metadata__") or {}).get("hardplus")
    if text is None:
        raise InputError("this safetensors file has no 'hardplus' metadata, so its activation is unknown")
    return parse_header(text)


def parse_header(text: str) -> dict[str, Any]:
    header = _parse_json(text, "the 'hardplus' metadata")
    version = header.get("format_version") if isinstance(header, dict) else None
    if type(version) is not int or version < 1:
        raise InputError("the 'hardplus' metadata has no valid format_version")
    if version > FORMAT_VERSION:
        raise InputError(f"it has format version {version}, and this hardplus reads up to {FORMAT_VERSION}: upgrade")
    return dict(header)


def _parse_json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON") from error


def sparse_weights(tensors: dict[str, NDArray[Any]]) -> "sparse.csc_array[np.float64]":
    data, indices, starts = (tensors[name] for name in SPARSE_PARTS)
    visible, hidden = tensors["visible_bias"].size, tensors["hidden_bias"].size
    if indices.dtype.kind not in "iu" or starts.dtype.kind not in "iu":
        raise InputError("weights.indices and weights.indptr must hold integers")
    if (
        data.ndim != 1
        or (indices.shape, starts.shape) != (data.shape, (hidden + 1,))
        or starts[-1] != len(data)
        or not indices_fit(indices, starts, visible)
    ):
        raise InputError(f"the sparse weights are no CSC matrix of shape ({visible}, {hidden})")
    parts = as_floats(data, "weights.data").copy(), indices.astype(np.int64), starts.astype(np.int64)
    matrix = sparse.csc_array(parts, shape=(visible, hidden))
    matrix.sort_indices()
    if not matrix.has_canonical_format:
        raise InputError("the sparse weights give one entry twice")
    return matrix


def _read(model: object, _: Choices) -> Reading:
    if not isinstance(model, RBM):
        raise InputError(f"expected a path or an RBM, not {type(model).__name__}")
    return Reading(model)


CODEC = Codec(
    _read, lambda model, _: Built(model), lambda source, _: decode_model(source.data), encode_model, is_model_file
)
