"""What a model format's module provides, and the handling of arrays that they share."""

import io
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Floats
from hardplus._core.errors import InputError
from hardplus._formats.libraries.table import FORMATS
from hardplus._formats.source import Archive, Source
from hardplus._model import RBM, check_size, is_sparse_better
from hardplus._support.arguments import check_choice, require, whole_number
from hardplus._support.wording import listed

SPARSE_ADVICE = f"{', '.join(row.name for row in FORMATS.values() if 'sparsity' in row.keeps)} files stay sparse"


@dataclass(frozen=True)
class Choices:
    """What a format leaves to the user. None asks for the default."""

    visible: Sequence[Hashable] | None = None
    update: int | None = None
    netket: str | None = None
    hilbert: str | None = None
    total_sz: float | None = None
    vartype: object = None
    hidden_prefix: str | None = None

    def __post_init__(self) -> None:
        if self.update is not None:
            whole_number(self.update, "update", 0)
        if self.netket is not None:
            check_choice(self.netket, "netket", ("psi", "psi-squared"))
        if self.hilbert is not None:
            check_choice(self.hilbert, "hilbert", ("spin", "qubit"))
        if not isinstance(self.total_sz, Real | None):
            raise InputError(f"total_sz must be a number, not {self.total_sz!r}")
        if not isinstance(self.hidden_prefix, str | None):
            raise InputError(f"hidden_prefix must be text, not {self.hidden_prefix!r}")
        if self.vartype is not None:
            object.__setattr__(self, "vartype", _vartype_name(self.vartype))


def _vartype_name(vartype: object) -> str:
    dimod = require("dimod", "interop", "A BQM")
    try:
        return str(dimod.as_vartype(vartype.upper() if isinstance(vartype, str) else vartype).name)
    except TypeError as error:
        raise InputError(f"vartype must be one of BINARY, SPIN, not {vartype!r}") from error


class Reading(NamedTuple):
    model: RBM
    # A bound on how far rounding has moved g from what the source says.
    error: float = 0.0
    notes: tuple[str, ...] = ()
    # Assumptions that the user did not state, and that change the distribution.
    warnings: tuple[str, ...] = ()
    # If the source is a target too: the unit of each of its variables, with the hidden units after the visible ones,
    # and what it calls a unit's two states.
    units: Mapping[Hashable, int] | None = None
    values: tuple[int, int] = (0, 1)


class Built(NamedTuple):
    """A model as another library holds it. In every state, its g plus `dropped_offset` is within `error` of ours."""

    value: Any
    dropped_offset: float = 0.0
    error: float = 0.0
    notes: tuple[str, ...] = ()


def encode_arrays(arrays: Mapping[str, Any]) -> bytes:
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


class Codec(NamedTuple):
    """Goes between a file, the library's own object, and a model. By default the file is an .npz of named arrays."""

    read: Callable[[Any, Choices], Reading]
    build: Callable[[RBM, Choices], Built]
    decode: Callable[[Source, Choices], Any] = lambda source, _: Archive(source.data)
    encode: Callable[[Any], bytes] = encode_arrays
    is_file: Callable[[bytes], bool] = lambda _: False
    is_object: Callable[[Any], bool] = lambda _: False


def stays_sparse(model: RBM) -> bool:
    """Whether its weights are a sparse matrix that would take much more room in full."""
    return sparse.issparse(model.weights) and is_sparse_better(model.visible, model.hidden, model._nonzero_weights)


def check_dense_size(model: RBM) -> None:
    check_size(model.hidden, model.visible * model.hidden, f"; {SPARSE_ADVICE}")


def dense(model: RBM) -> Floats:
    """Return a new array of the weights, in the model's type, unless a sparse matrix would become too large."""
    check_dense_size(model)
    return stored(model, model.dense_weights())


def in_full(model: RBM) -> RBM:
    fields: dict[str, Any] = {name: value for name, value in vars(model).items() if not name.startswith("_")}
    fields["weights"] = model.dense_weights()
    return RBM(**fields)


def stored(model: RBM, values: Floats) -> Floats:
    return np.array(values, dtype=model.dtype, order="C")


def has_keys(value: object, *keys: str) -> bool:
    return isinstance(value, Mapping) and all(key in value for key in keys)


def arrays_at(state: Any, *keys: str) -> list[Any]:
    """Take these entries of a state dict. Torch's tensors become arrays, without importing torch."""
    if not isinstance(state, Mapping):
        raise InputError(f"expected a dict with {', '.join(keys)}, not {type(state).__name__}")
    if missing := [key for key in keys if key not in state]:
        raise InputError(f"the array {missing[0]!r} is missing; there are only [{listed(sorted(map(str, state)))}]")
    values = [state[key] for key in keys]
    return [each.detach().cpu().double().numpy() if hasattr(each, "detach") else each for each in values]


def transposed(weights: Any) -> Any:
    try:
        return np.asanyarray(weights).T
    except ValueError as error:
        raise InputError("weights is not a rectangular array") from error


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
