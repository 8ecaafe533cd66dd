"""Named arrays in an .npz file: hardplus's own names, and the container of several other formats."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import Built, Choices, Codec, Reading, arrays_at, dense, has_keys, stays_sparse
from hardplus._formats.model_file import SPARSE_PARTS, sparse_weights, tensors_of
from hardplus._formats.source import Source, is_npz, read_npy, unzip
from hardplus._model import RBM

_PARAMETERS = ("weights", "visible_bias", "hidden_bias")
_SPARSE_PARAMETERS = (*SPARSE_PARTS, *_PARAMETERS[1:])


class Members(Mapping[str, Any]):
    """The arrays of an .npz. Each is parsed when it is asked for, so that a pickle beside the model does no harm."""

    def __init__(self, source: Source, _: Choices) -> None:
        self._members = unzip(source.data, ".npz")
        if any(name.endswith("data.pkl") for name in self._members):
            raise pickle_refusal()

    def __getitem__(self, name: str) -> Any:
        return read_npy(self._members[name])

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Any:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


def pickle_refusal() -> InputError:
    return InputError(
        "this is a pickle, and opening one can run any code. If you trust it, open it in Python with its own "
        "library, and pass the estimator or state dict to hardplus.load"
    )


def encode_arrays(arrays: Mapping[str, Any]) -> bytes:
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def exported_tensors(model: RBM) -> dict[str, Any]:
    """Return new arrays under the names of the model file, with the weights in full unless they stay sparse."""
    weights = {} if stays_sparse(model) else {"weights": dense(model)}
    held = tensors_of(model).items()
    return weights | {name: each.copy() for name, each in held if not (weights and name.startswith("weights"))}


def names_array(model: RBM) -> Any:
    """NumPy pads every name to the longest, and takes zeros at the end for padding."""
    if any(name.endswith("\0") for name in model.names):
        raise InputError("a name ends in the character 0, which NumPy cannot store")
    return np.array(model.names, dtype=str)


def names_at(arrays: Mapping[str, Any]) -> Any:
    if "names" not in arrays:
        return None
    if not isinstance(names := arrays["names"], np.ndarray):
        return names
    # A damaged file can hold numbers that are no characters, on which NumPy's own conversion fails.
    if names.dtype.kind != "U" or names.ndim != 1 or not names.itemsize:
        raise InputError("names must be a list of strings")
    if np.any(np.frombuffer(names.tobytes(), names.dtype.byteorder + "u4") > 0x10FFFF):
        raise InputError("names holds something that is no text")
    return names.tolist()


def _read(arrays: Any, _: Choices) -> Reading:
    if has_keys(arrays, *_SPARSE_PARAMETERS):
        parts = {name: np.asarray(arrays[name]) for name in _SPARSE_PARAMETERS}
        weights, visible_bias, hidden_bias = sparse_weights(parts), parts["visible_bias"], parts["hidden_bias"]
    else:
        weights, visible_bias, hidden_bias = arrays_at(arrays, *_PARAMETERS)
    if other := {"activation", "output_weights"} & set(arrays):
        raise InputError(f"it holds {min(other)!r}, but an .npz can only describe a softplus model")
    return Reading(RBM(weights, visible_bias, hidden_bias, arrays.get("offset", 0.0), names=names_at(arrays)))


def _build(model: RBM, _: Choices) -> Built:
    arrays = exported_tensors(model)
    notes = () if "weights" in arrays else (f"the weights are SciPy's CSC triple {', '.join(SPARSE_PARTS)}",)
    return Built({**arrays, "offset": arrays["offset"][0], "names": names_array(model)}, notes=notes)


def _is_model(value: object) -> bool:
    return has_keys(value, *_PARAMETERS) or has_keys(value, *_SPARSE_PARAMETERS)


CODEC = Codec(_read, _build, Members, encode_arrays, is_npz, _is_model)
