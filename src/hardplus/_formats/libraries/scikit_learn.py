"""scikit-learn's BernoulliRBM. It has no file but a pickle, so its attributes go into an .npz."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import Built, Choices, Codec, Reading, arrays_at, dense, has_keys, transposed
from hardplus._formats.libraries.npz import Members, encode_arrays
from hardplus._model import RBM
from hardplus._support.arguments import require

_ATTRIBUTES = ("components_", "intercept_visible_", "intercept_hidden_")


def _is_estimator(value: object) -> bool:
    return any(kind.__name__ == "BernoulliRBM" for kind in type(value).__mro__)


def _read(value: Any, _: Choices) -> Reading:
    attributes = vars(value) if _is_estimator(value) else value
    if _is_estimator(value) and "components_" not in attributes:
        raise InputError("this BernoulliRBM has not been fitted")
    components, visible_bias, hidden_bias = arrays_at(attributes, *_ATTRIBUTES)
    names = None if isinstance(value, Mapping) else attributes.get("feature_names_in_")
    return Reading(RBM(transposed(components), visible_bias, hidden_bias, names=names))


def _build(model: RBM, _: Choices) -> Built:
    estimator = require("sklearn.neural_network", "interop", "A BernoulliRBM").BernoulliRBM(model.hidden)
    estimator.components_ = dense(model).astype(np.float64).T
    estimator.intercept_visible_, estimator.intercept_hidden_ = model.visible_bias.copy(), model.hidden_bias.copy()
    # Not feature_names_in_, which would make it warn of every plain array.
    estimator.n_features_in_, estimator._n_features_out = model.visible, model.hidden
    return Built(estimator, model.offset)


CODEC = Codec(
    _read,
    _build,
    Members,
    lambda estimator: encode_arrays({name: getattr(estimator, name) for name in _ATTRIBUTES}),
    is_object=lambda value: _is_estimator(value) or has_keys(value, *_ATTRIBUTES),
)
