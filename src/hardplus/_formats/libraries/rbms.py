"""The HDF5 archives of the rbms library. Their value is a model's `named_parameters()`."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from hardplus._formats.libraries.codec import Built, Choices, Codec, Reading, arrays_at, dense, has_keys, stored
from hardplus._formats.libraries.isolated import BERNOULLI, RBMS_PARAMETERS, rbms_type, read_in_child
from hardplus._formats.libraries.pairwise import Pairwise
from hardplus._formats.source import Archive, Source
from hardplus._model import RBM
from hardplus._support.arguments import require

_CHAINS = 16
# rbms takes y for softplus(y) from y = 10 on.
_CUT_OFF_ERROR = 4.54e-5
_ASSUMED = (
    "these parameters of rbms were read as a BBRBM's, though its Ising and Gaussian models have the same keys. "
    'Pass the model itself, or add its name as in {**parameters, "model_type": "IIRBM"}'
)


def _is_model(value: object) -> bool:
    return any(kind.__module__.startswith("rbms.") for kind in type(value).__mro__)


def _read(value: Any, _: Choices) -> Reading:
    if _is_model(value):
        kind = rbms_type(getattr(value, "name", type(value).__name__))
        value = {"model_type": kind, **{name: getattr(value, name) for name in RBMS_PARAMETERS}}
    arrays = arrays_at(value, *RBMS_PARAMETERS)
    kind = rbms_type(value.get("model_type", BERNOULLI))
    model, notes = RBM(*arrays), (f"update {value['update']} was read",) if "update" in value else ()
    if kind == BERNOULLI:
        return Reading(model, notes=notes, warnings=() if "model_type" in value else (_ASSUMED,))
    # In an Ising model, the same numbers weigh spins in both layers.
    return Reading(*Pairwise.of(model).in_bits().model(np.arange(model.visible)), (*notes, "spin +1 is bit 1"))


def _build(model: RBM, _: Choices) -> Built:
    arrays = dense(model), stored(model, model.visible_bias), stored(model, model.hidden_bias)
    note = f"rbms cuts softplus off at 10, which moves the energies it computes by up to {_CUT_OFF_ERROR} a hidden unit"
    return Built(dict(zip(RBMS_PARAMETERS, arrays, strict=True)), model.offset, notes=(note,))


def _decode(source: Source, choices: Choices) -> Archive:
    require("h5py", "interop", "An rbms file")
    return read_in_child("HDF5", source.data, None if choices.update is None else int(choices.update))


def _encode(parameters: Mapping[str, Any]) -> bytes:
    stream = io.BytesIO()
    with require("h5py", "interop", "An rbms file").File(stream, "w") as archive:
        archive["model_type"] = BERNOULLI
        # Its loader wants chains to resume from, and a time.
        archive["parallel_chains"] = np.zeros((_CHAINS, len(parameters["vbias"])), dtype=parameters["vbias"].dtype)
        update = archive.create_group("update_1")
        update["time"], update["flags/checkpoint"] = 0.0, True
        for name, values in parameters.items():
            update[f"params/{name}"] = values
            update[name] = update[f"params/{name}"]
    return stream.getvalue()


CODEC = Codec(
    _read,
    _build,
    _decode,
    _encode,
    lambda data: data.startswith(b"\x89HDF\r\n\x1a\n"),
    lambda value: _is_model(value) or has_keys(value, *RBMS_PARAMETERS),
)
