"""Takes arrays out of other libraries' state dicts, and lays a model's out for them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Floats
from hardplus._core.errors import InputError
from hardplus._formats.libraries.table import FORMATS
from hardplus._formats.model_file import tensors_of
from hardplus._model import RBM, check_size, is_sparse_better
from hardplus._support.wording import listed

SPARSE_ADVICE = f"{', '.join(row.name for row in FORMATS.values() if 'sparsity' in row.keeps)} files stay sparse"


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
    fields: dict[str, Any] = vars(model) | {"weights": model.dense_weights()}
    return RBM(**fields)


def exported_tensors(model: RBM) -> dict[str, Any]:
    """Return new arrays under the names of the model file, with the weights in full unless they stay sparse."""
    weights = {} if stays_sparse(model) else {"weights": dense(model)}
    held = tensors_of(model).items()
    return weights | {name: each.copy() for name, each in held if not (weights and name.startswith("weights"))}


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
