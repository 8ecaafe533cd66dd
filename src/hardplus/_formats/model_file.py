"""The model file: safetensors, with one metadata entry of JSON.

Version 2 adds the entries "claim" and "carried". The latter is a second safetensors file under gzip, whose checksum
shows any damage, with the target, the sources of a converted model, and any entry that is too long for the header. It
stands there in base64, so that other programs find only the model's own tensors, unless it is long enough to need one.
"""

import base64
import gzip
import json
import sys
from typing import Any, get_args, get_type_hints

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError
from scipy import sparse

from hardplus._core.claim import Claim
from hardplus._core.errors import InputError, LimitError
from hardplus._formats.libraries.codec import Built, Choices, Codec, Reading, dense, stays_sparse
from hardplus._formats.source import MAX_UNPACKED_BYTES, decompressed
from hardplus._model import RBM, Ancestor, Carried, DType
from hardplus._support.arguments import as_floats, indices_fit
from hardplus._support.names import default_names
from hardplus._targets.storage import pack, pack_variables, unpack, unpack_variables

Tensors = dict[str, NDArray[Any]]

FORMAT_VERSION = 2
SPARSE_PARTS = ("weights.data", "weights.indices", "weights.indptr")
_MOST_DEFAULT_NAMES = 100_000
# safetensors limits its header to 100 MB, and escaping may double the length of each entry.
_LONGEST_ENTRY = 1 << 23
# A proof recurses through them.
_MOST_SOURCES = 100
_CLAIM_KINDS = get_args(get_type_hints(Claim)["kind"])


def is_model_file(data: bytes) -> bool:
    """A safetensors file is eight bytes of length, and then JSON."""
    return data[8:9] == b"{"


def tensors_of(model: RBM) -> Tensors:
    """Return the model's arrays as a file stores them: in its type, and sparse weights as their CSC triple."""
    tensors: Tensors = {name: values.astype(model.dtype, copy=False) for name, values in model.parameters.items()}
    if not isinstance(model.weights, np.ndarray):
        parts = tensors.pop("weights"), model.weights.indices.astype(np.int64), model.weights.indptr.astype(np.int64)
        tensors.update(zip(SPARSE_PARTS, parts, strict=True))
    return tensors


def exported_tensors(model: RBM) -> dict[str, Any]:
    """Return new arrays under the names of the model file, with the weights in full unless they stay sparse."""
    weights = {} if stays_sparse(model) else {"weights": dense(model)}
    held = tensors_of(model).items()
    return weights | {name: each.copy() for name, each in held if not (weights and name.startswith("weights"))}


def header_of(model: RBM) -> dict[str, Any]:
    """Return the header of version 1, which is all that a model needs if it carries nothing."""
    # Names that are not stated are x1 ... xn.
    is_implied = model.visible > _MOST_DEFAULT_NAMES and model.names == default_names(model.visible)
    names = None if is_implied else model.names
    header: dict[str, Any] = {"format_version": 1, "activation": model.activation, "names": names}
    if model.certificate is not None:
        header["certificate"] = _parse_json(model.certificate, "the certificate")
    return header


def without_target(model: RBM) -> RBM:
    """Leave out the target and the sources, and the certificate's witness, which is a solution or a row of data."""
    model = model._carrying(Carried(None, model._carried.claim, (), model._carried.variables))
    if isinstance(hints := header_of(model).get("certificate"), dict) and hints.get("witness"):
        vars(model)["certificate"] = json.dumps(hints | {"witness": None})
    return model


def encode_model(model: RBM) -> bytes:
    header, tensors = header_of(model), tensors_of(model)
    entries, arrays = _packed(model._carried)
    entries |= {key: header.pop(key) for key in list(header) if len(json.dumps(header[key])) > _LONGEST_ENTRY}
    if (claim := model._carried.claim) is not None:
        header |= {"format_version": 2, "claim": {"kind": claim.kind, "size": claim.size}}
    if entries:
        inner = _as_bytes(arrays | {"header": np.frombuffer(json.dumps(entries).encode(), dtype=np.uint8)})
        if len(inner) > MAX_UNPACKED_BYTES or len(model._carried.sources) > _MOST_SOURCES:
            raise LimitError(
                f"a model file carries at most {MAX_UNPACKED_BYTES:,} bytes and {_MOST_SOURCES} earlier models; "
                "--bare leaves them out"
            )
        carried = gzip.compress(inner, compresslevel=1, mtime=0)
        if is_long := len(carried) > _LONGEST_ENTRY:
            tensors["carried"] = np.frombuffer(carried, dtype=np.uint8)
        header |= {"format_version": 2, "carried": True if is_long else base64.b64encode(carried).decode()}
    return _as_bytes(tensors, {"hardplus": json.dumps(header)})


def decode_model(data: bytes) -> RBM:
    tensors, header = _from_bytes(data), _read_header(data)
    if header["format_version"] == 1:
        return assembled(tensors, header)
    entries, arrays = _opened(header["carried"], tensors) if "carried" in header else ({}, {})
    model = assembled(tensors, header := header | entries)
    return model._carrying(_unpacked(header, arrays, model))


def _as_bytes(tensors: Tensors, metadata: dict[str, str] | None = None) -> bytes:
    # safetensors writes an array's memory as it lies, so any other order would be saved scrambled.
    return safetensors.numpy.save({name: np.ascontiguousarray(each) for name, each in tensors.items()}, metadata)


def _from_bytes(data: bytes) -> Tensors:
    try:
        return safetensors.numpy.load(data)
    except SafetensorError as error:
        raise InputError(f"damaged safetensors file: {error}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"it holds a tensor that NumPy cannot read: {error}") from error


def _opened(entry: object, tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """Return the header's further entries, and the arrays that go with them. Takes its own tensor out of `tensors`."""
    try:
        if not isinstance(entry, str) and "carried" not in tensors:
            raise InputError("the tensor 'carried' is missing")
        data = base64.b64decode(entry, validate=True) if isinstance(entry, str) else tensors.pop("carried").tobytes()
        arrays = _from_bytes(decompressed(data, ".gz", MAX_UNPACKED_BYTES))
        entries = _parse_json(arrays.pop("header", np.zeros(0)).tobytes(), "its header")
        if not isinstance(entries, dict):
            raise InputError("its header is no JSON object")
    except ValueError as error:
        raise InputError(f"the target or the sources that it carries are damaged: {error}") from error
    return entries, arrays


def _packed(carried: Carried) -> tuple[dict[str, Any], Tensors]:
    entries: dict[str, Any] = {}
    groups: dict[str, Tensors] = {}
    if carried.target is not None:
        entries["target"], groups["target"] = pack(carried.target)
    if carried.variables is not None:
        entries["variables"] = pack_variables(carried.variables)
    for number, (source, scale) in enumerate(carried.sources):
        entries.setdefault("sources", []).append(header_of(source) | {"names": None, "scale": scale})
        groups[f"source{number}"] = tensors_of(source)
    return entries, {f"{group}/{name}": each for group, tensors in groups.items() for name, each in tensors.items()}


def _unpacked(header: dict[str, Any], arrays: Tensors, model: RBM) -> Carried:
    groups: dict[str, Tensors] = {}
    for key, array in arrays.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = array
    target = unpack(header["target"], groups.get("target", {}), model.names) if "target" in header else None
    if not isinstance(listed := header.get("sources", []), list) or len(listed) > _MOST_SOURCES:
        raise InputError(f"the sources that it carries are no list of at most {_MOST_SOURCES}")
    sources = (_source(entry, groups.get(f"source{number}", {}), model) for number, entry in enumerate(listed))
    variables = unpack_variables(header["variables"], model.names) if "variables" in header else None
    return Carried(target, _claim(header.get("claim")), tuple(sources), variables)


def _claim(entry: Any) -> Claim | None:
    if entry is None:
        return None
    if not isinstance(entry, dict) or entry.get("kind") not in _CLAIM_KINDS or not _is_positive(entry.get("size")):
        raise InputError(f"the claim that it carries needs a kind ({', '.join(_CLAIM_KINDS)}) and a positive size")
    return Claim(entry["kind"], float(entry["size"]))


def _source(entry: Any, tensors: Tensors, model: RBM) -> Ancestor:
    try:
        if not isinstance(entry, dict) or not _is_positive(entry.get("scale")):
            raise InputError("it has no scale")
        source = assembled(tensors, entry | {"names": None})
        if source.visible != model.visible:
            raise InputError("it has other visible units")
    except InputError as error:
        raise InputError(f"a source model that it carries is damaged: {error.cause}") from error
    return Ancestor(source, float(entry["scale"]))


def _is_positive(number: Any) -> bool:
    return type(number) in (int, float) and 0 < number <= sys.float_info.max


def assembled(tensors: Tensors, header: dict[str, Any]) -> RBM:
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


def _shared_dtype(tensors: Tensors) -> DType:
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


def _parse_json(text: str | bytes, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON") from error


def sparse_weights(tensors: Tensors) -> "sparse.csc_array[np.float64]":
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
