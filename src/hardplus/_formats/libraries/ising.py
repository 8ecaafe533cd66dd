"""Ising arrays as THRML takes them: the log-weight is offset + biases . s + sum of weights * s_i * s_j."""

from typing import Any

import numpy as np

from hardplus._core.arrays import Ints
from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import (
    Built,
    Choices,
    Codec,
    Reading,
    arrays_at,
    has_keys,
    names_array,
    names_at,
    stored,
)
from hardplus._formats.libraries.pairwise import Pairwise, side_note, visible_side
from hardplus._model import RBM
from hardplus._support.arguments import as_floats, check_choice
from hardplus._support.names import distinct_names

_KEYS = ("biases", "edges", "weights")
_MEANINGS = {
    "softplus": "spin +1 is bit 1, the visible spins come first, and p is proportional to exp(+biases . s + ...)",
    "hardplus": "spin +1 is bit 1, the visible spins come first, and g is the maximum over the hidden ones",
}


def _read(arrays: Any, choices: Choices) -> Reading:
    biases, edges, weights = arrays_at(arrays, *_KEYS)
    fields, couplings = as_floats(biases, "biases"), as_floats(weights, "weights")
    offset = as_floats(arrays.get("offset", 0.0), "offset")
    if fields.ndim != 1 or couplings.ndim != 1 or offset.size != 1:
        raise InputError("biases and weights must be vectors, and offset one number")
    if "beta" in arrays and as_floats(arrays["beta"], "beta").ravel().tolist() != [1]:
        raise InputError("beta must be 1: multiply the biases and weights by it")
    activation: Any = str(arrays.get("activation", "softplus"))
    check_choice(activation, "activation", _MEANINGS)
    spins = Pairwise(offset.item(), fields, _edges(edges, len(couplings), len(fields)), couplings)

    # The names are those of the first spins, which are the visible ones.
    names = names_at(arrays)
    if names is not None and not (isinstance(names, list | tuple) and len(names) <= len(fields)):
        raise InputError(f"names must be a list, of no more than the {len(fields)} spins")
    if choices.visible is None and names is not None:
        visible = visible_side(spins, range(len(fields)), range(len(names)))
        if len(visible) != len(names):
            raise InputError("two spins without names are coupled, so they are no hidden layer")
        return Reading(*spins.in_bits().model(visible, activation, names))
    labels: list[str | int] = [*map(str, names or ()), *range(len(names or ()), len(fields))]
    visible = visible_side(spins, labels, choices.visible)
    kept = names and distinct_names(str(labels[number]) for number in visible.tolist())
    return Reading(*spins.in_bits().model(visible, activation, kept or None), (side_note(labels, visible),))


def _edges(given: Any, count: int, spins: int) -> Ints:
    edges = as_floats(given, "edges")
    if edges.shape != (count, 2) and (count or edges.size):
        raise InputError(f"edges has shape {edges.shape}, but {count} weights need ({count}, 2)")
    if np.any((edges < 0) | (edges >= spins) | (edges % 1 != 0)):
        raise InputError(f"edges must hold the numbers of spins, from 0 to {spins - 1}")
    return edges.astype(np.int64).reshape(count, 2)


def _build(model: RBM, _: Choices) -> Built:
    spins = Pairwise.of(model).in_spins(model.dtype)
    arrays = {
        "biases": stored(model, spins.fields),
        "edges": spins.edges,
        "weights": stored(model, spins.couplings),
        "offset": np.float64(spins.constant),
        "names": names_array(model),
        "activation": np.str_(model.activation),
    }
    return Built(arrays, error=spins.error, notes=(_MEANINGS[model.activation],))


CODEC = Codec(_read, _build, is_object=lambda value: has_keys(value, *_KEYS))
