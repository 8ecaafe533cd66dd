"""The state dict of learnergy's RBM: `a` is the visible bias, and `b` the hidden one."""

from typing import Any

from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import Built, Choices, Codec, Reading, arrays_at, dense, has_keys, stored
from hardplus._formats.libraries.npz import Members, encode_arrays
from hardplus._model import RBM

_ASSUMED = "it was read as learnergy's Bernoulli RBM; a GaussianRBM has the same keys, and is another model"


def _read(state: Any, _: Choices) -> Reading:
    weights, visible_bias, hidden_bias = arrays_at(state, "W", "a", "b")
    if other := {"sigma", "U", "c"} & set(state):
        raise InputError(f"it holds {min(other)!r}, so it is one of learnergy's other models, and no Bernoulli RBM")
    # A file of these arrays is one that hardplus wrote, since learnergy's own are pickles.
    return Reading(RBM(weights, visible_bias, hidden_bias), warnings=() if isinstance(state, Members) else (_ASSUMED,))


def _build(model: RBM, _: Choices) -> Built:
    state = {"W": dense(model), "a": stored(model, model.visible_bias), "b": stored(model, model.hidden_bias)}
    return Built(state, model.offset)


CODEC = Codec(_read, _build, Members, encode_arrays, is_object=lambda value: has_keys(value, "W", "a", "b"))
