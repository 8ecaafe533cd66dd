"""QuCumber's state dict. Its RBM is the distribution that is measured, so psi = sqrt(p)."""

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
    has_keys,
    stored,
    transposed,
)
from hardplus._formats.libraries.npz import Members, encode_arrays
from hardplus._model import RBM

_KEYS = ("weights", "visible_bias", "hidden_bias")
_CONVENTION = "the model is QuCumber's p, and its psi is sqrt(p)"


def _is_state(value: object) -> bool:
    """Its keys are those of hardplus's .npz, but its weights lie the other way round."""
    if has_keys(value, "rbm_am") or has_keys(value, "rbm_am.weights"):
        return True
    if not has_keys(value, *_KEYS) or has_keys(value, "offset") or isinstance(value, Members | np.lib.npyio.NpzFile):
        return False
    weights, visible_bias, hidden_bias = (transposed(each).shape for each in arrays_at(value, *_KEYS))
    if visible_bias == hidden_bias:
        raise InputError(
            'square weights do not show which way round they lie: give format="qucumber" for hidden x visible, '
            'or format="npz" for visible x hidden'
        )
    return bool(weights == visible_bias + hidden_bias)


def _read(state: Any, _: Choices) -> Reading:
    prefix = "rbm_am." if has_keys(state, "rbm_am.weights") else ""
    amplitudes = state["rbm_am"] if has_keys(state, "rbm_am") else state
    weights, visible_bias, hidden_bias = arrays_at(amplitudes, *(prefix + key for key in _KEYS))
    phases = ("the phases, rbm_ph, were left out",) * any(str(key).startswith("rbm_ph") for key in state)
    return Reading(RBM(transposed(weights), visible_bias, hidden_bias), notes=(_CONVENTION, *phases))


def _build(model: RBM, _: Choices) -> Built:
    arrays = (stored(model, each) for each in (dense(model).T, model.visible_bias, model.hidden_bias))
    return Built({"rbm_am": dict(zip(_KEYS, arrays, strict=True))}, model.offset, notes=(_CONVENTION,))


def _encode(state: Mapping[str, Any]) -> bytes:
    return encode_arrays({f"rbm_am.{key}": values for key, values in state["rbm_am"].items()})


CODEC = Codec(_read, _build, Members, _encode, is_object=_is_state)
