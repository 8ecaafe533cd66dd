"""Formats that are a few named arrays: hardplus's .npz, and the models of scikit-learn, QuCumber and learnergy.

Those libraries have no file but a pickle, so their arrays go into an .npz as well.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import (
    Built,
    Choices,
    Codec,
    Reading,
    arrays_at,
    dense,
    encode_arrays,
    has_keys,
    names_array,
    names_at,
    stored,
    transposed,
)
from hardplus._formats.model_file import SPARSE_PARTS, exported_tensors, sparse_weights
from hardplus._formats.source import Archive
from hardplus._model import RBM
from hardplus._support.arguments import require

_PARAMETERS = ("weights", "visible_bias", "hidden_bias")
_SPARSE_PARAMETERS = (*SPARSE_PARTS, *_PARAMETERS[1:])
_SKLEARN_ARRAYS = ("components_", "intercept_visible_", "intercept_hidden_")
_QUCUMBER_NOTE = "the model is QuCumber's p, and its psi is sqrt(p)"
_LEARNERGY_WARNING = "it was read as learnergy's Bernoulli RBM; a GaussianRBM has the same keys, and is another model"


def _read_npz(arrays: Any, _: Choices) -> Reading:
    if has_keys(arrays, *_SPARSE_PARAMETERS):
        parts = {name: np.asarray(arrays[name]) for name in _SPARSE_PARAMETERS}
        weights, visible_bias, hidden_bias = sparse_weights(parts), parts["visible_bias"], parts["hidden_bias"]
    else:
        weights, visible_bias, hidden_bias = arrays_at(arrays, *_PARAMETERS)
    if other := {"activation", "output_weights"} & set(arrays):
        raise InputError(f"it holds {min(other)!r}, but an .npz can only describe a softplus model")
    return Reading(RBM(weights, visible_bias, hidden_bias, arrays.get("offset", 0.0), names=names_at(arrays)))


def _build_npz(model: RBM, _: Choices) -> Built:
    arrays = exported_tensors(model)
    notes = () if "weights" in arrays else (f"the weights are SciPy's CSC triple {', '.join(SPARSE_PARTS)}",)
    return Built({**arrays, "offset": arrays["offset"][0], "names": names_array(model)}, notes=notes)


def _is_npz(value: object) -> bool:
    return has_keys(value, *_PARAMETERS) or has_keys(value, *_SPARSE_PARAMETERS)


NPZ = Codec(_read_npz, _build_npz, is_file=lambda data: data.startswith(b"PK"), is_object=_is_npz)


def _is_estimator(value: object) -> bool:
    return any(kind.__name__ in ("BernoulliRBM", "RBMEstimator") for kind in type(value).__mro__)


def _read_sklearn(value: Any, _: Choices) -> Reading:
    attributes = vars(value) if _is_estimator(value) else value
    if _is_estimator(value) and "components_" not in attributes:
        raise InputError(f"this {type(value).__name__} has not been fitted")
    components, visible_bias, hidden_bias = arrays_at(attributes, *_SKLEARN_ARRAYS)
    names = None if isinstance(value, Mapping) else attributes.get("feature_names_in_")
    return Reading(RBM(transposed(components), visible_bias, hidden_bias, names=names))


def _build_sklearn(model: RBM, _: Choices) -> Built:
    estimator = require("sklearn.neural_network", "interop", "A BernoulliRBM").BernoulliRBM(model.hidden)
    estimator.components_ = dense(model).astype(np.float64).T
    estimator.intercept_visible_, estimator.intercept_hidden_ = model.visible_bias.copy(), model.hidden_bias.copy()
    # Not feature_names_in_, which would make it warn of every plain array.
    estimator.n_features_in_, estimator._n_features_out = model.visible, model.hidden
    return Built(estimator, model.offset)


SKLEARN = Codec(
    _read_sklearn,
    _build_sklearn,
    encode=lambda estimator: encode_arrays({name: getattr(estimator, name) for name in _SKLEARN_ARRAYS}),
    is_object=lambda value: _is_estimator(value) or has_keys(value, *_SKLEARN_ARRAYS),
)


def _is_qucumber(value: object) -> bool:
    """Its keys are those of hardplus's .npz, but its weights lie the other way round."""
    if has_keys(value, "rbm_am") or has_keys(value, "rbm_am.weights"):
        return True
    if (
        not has_keys(value, *_PARAMETERS)
        or has_keys(value, "offset")
        or isinstance(value, Archive | np.lib.npyio.NpzFile)
    ):
        return False
    weights, visible_bias, hidden_bias = (transposed(each).shape for each in arrays_at(value, *_PARAMETERS))
    if visible_bias == hidden_bias:
        raise InputError(
            'square weights do not show which way round they lie: give format="qucumber" for hidden x visible, '
            'or format="npz" for visible x hidden'
        )
    return bool(weights == visible_bias + hidden_bias)


def _read_qucumber(state: Any, _: Choices) -> Reading:
    prefix = "rbm_am." if has_keys(state, "rbm_am.weights") else ""
    amplitudes = state["rbm_am"] if has_keys(state, "rbm_am") else state
    weights, visible_bias, hidden_bias = arrays_at(amplitudes, *(prefix + key for key in _PARAMETERS))
    phases = ("the phases, rbm_ph, were left out",) * any(str(key).startswith("rbm_ph") for key in state)
    return Reading(RBM(transposed(weights), visible_bias, hidden_bias), notes=(_QUCUMBER_NOTE, *phases))


def _build_qucumber(model: RBM, _: Choices) -> Built:
    arrays = (stored(model, each) for each in (dense(model).T, model.visible_bias, model.hidden_bias))
    return Built({"rbm_am": dict(zip(_PARAMETERS, arrays, strict=True))}, model.offset, notes=(_QUCUMBER_NOTE,))


def _encode_qucumber(state: Mapping[str, Any]) -> bytes:
    return encode_arrays({f"rbm_am.{key}": values for key, values in state["rbm_am"].items()})


QUCUMBER = Codec(_read_qucumber, _build_qucumber, encode=_encode_qucumber, is_object=_is_qucumber)


def _read_learnergy(state: Any, _: Choices) -> Reading:
    weights, visible_bias, hidden_bias = arrays_at(state, "W", "a", "b")
    if other := {"sigma", "U", "c"} & set(state):
        raise InputError(f"it holds {min(other)!r}, so it is one of learnergy's other models, and no Bernoulli RBM")
    # A file of these arrays is one that hardplus wrote, since learnergy's own are pickles.
    return Reading(
        RBM(weights, visible_bias, hidden_bias), warnings=() if isinstance(state, Archive) else (_LEARNERGY_WARNING,)
    )


def _build_learnergy(model: RBM, _: Choices) -> Built:
    state = {"W": dense(model), "a": stored(model, model.visible_bias), "b": stored(model, model.hidden_bias)}
    return Built(state, model.offset)


LEARNERGY = Codec(_read_learnergy, _build_learnergy, is_object=lambda value: has_keys(value, "W", "a", "b"))
