"""A bipartite dimod BQM. Its energy is minus the log-weight, so every parameter is negated."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from hardplus._core.arrays import Ints
from hardplus._core.errors import InputError
from hardplus._formats.libraries.codec import Built, Choices, Codec, Reading
from hardplus._formats.libraries.pairwise import Pairwise, side_note, units_of, visible_side, with_known_hidden
from hardplus._formats.readers.dimod_files import read_dimod_file
from hardplus._formats.readers.dimod_models import EnergyModel, from_dimod, is_dimod_object
from hardplus._model import RBM
from hardplus._support.arguments import as_floats, require
from hardplus._support.names import distinct_names

# A BQM has no place for the activation, so the labels of the hidden variables tell it.
_STEMS = {"softplus": "h", "hardplus": "hardplus"}
# The user's prefix with a stem, the unit's number, and what sets it apart from a visible name.
_HIDDEN_LABEL = re.compile(r"(.*(?:h|hardplus))([1-9][0-9]{0,9})_*", re.DOTALL)
_MEANINGS = {
    "softplus": "p is proportional to exp(-energy), at inverse temperature 1",
    "hardplus": "g is minus the least energy over the hidden variables",
}


def _read(value: Any, choices: Choices) -> Reading:
    if not isinstance(value, EnergyModel) and not is_dimod_object(value):
        raise InputError(f"expected a dimod BQM, not {type(value).__name__}")
    energy = value if isinstance(value, EnergyModel) else from_dimod(value)
    if energy.kind != "BQM":
        raise InputError(f"a dimod {energy.kind} is no RBM; `hardplus compile` takes it as a target")
    if any(vartype not in ("BINARY", "SPIN") for vartype in energy.vartypes):
        raise InputError("its variables must be BINARY or SPIN")
    labels, graph = energy.labels, _log_weight(energy)
    visible = visible_side(with_known_hidden(graph, _first_hidden(graph, labels)), labels, choices.visible)
    names = distinct_names(str(labels[number]) for number in visible.tolist())
    bits = graph.in_bits() if "SPIN" in energy.vartypes else graph
    note, is_guess = side_note(labels, visible), choices.visible is None and not len(graph.edges)
    warnings = (f"only the labels tell the layers apart: {note}",) * (is_guess and len(visible) < len(labels))
    model, error = bits.model(visible, _activation(labels, visible), names)
    return Reading(model, error, (note,), warnings, units_of(labels, visible), (-(bits is not graph), 1))


def _log_weight(energy: EnergyModel) -> Pairwise:
    """Both of dimod's readers give the offset, then each variable's bias in order, then the interactions."""
    size = len(energy.labels)
    # Subtracted, so that a zero stays positive.
    values = 0.0 - as_floats([bias for _, bias in energy.objective], "the list of biases")
    edges = np.array([pair for pair, _ in energy.objective[1 + size :]], dtype=np.int64).reshape(-1, 2)
    return Pairwise(float(values[0]), values[1 : 1 + size], edges, values[1 + size :])


def _first_hidden(graph: Pairwise, labels: Sequence[Hashable]) -> int:
    """Return where the hidden variables begin, if the last labels count from 1 as `_labels` does, or else the end."""
    last = _HIDDEN_LABEL.fullmatch(str(labels[-1])) if labels else None
    if last is None or (first := len(labels) - int(last[2])) < 1:
        return len(labels)
    stem = last[1]
    is_counted = all(str(label).rstrip("_") == f"{stem}{n}" for n, label in enumerate(labels[first:], start=1))
    is_a_side = np.all((graph.edges >= first).sum(axis=1) == 1)
    # Without any edge, a name such as "switch1" is likelier than a prefix.
    return first if is_counted and is_a_side and (len(graph.edges) or stem in _STEMS.values()) else len(labels)


def _activation(labels: Sequence[Hashable], visible: Ints) -> str:
    hidden = [str(labels[number]) for number in np.delete(np.arange(len(labels)), visible).tolist()]
    return "hardplus" if hidden and all(re.search(r"hardplus\d+_*$", label) for label in hidden) else "softplus"


def _build(model: RBM, choices: Choices) -> Built:
    dimod = require("dimod", "interop", "A BQM")
    vartype = choices.vartype or "BINARY"
    bits = Pairwise.of(model)
    graph = bits.in_spins() if vartype == "SPIN" else bits
    quadratic = graph.edges[:, 0].copy(), graph.edges[:, 1].copy(), 0.0 - graph.couplings
    bqm = dimod.BinaryQuadraticModel.from_numpy_vectors(
        0.0 - graph.fields,
        quadratic,
        0.0 - graph.constant,
        vartype,
        variable_order=_labels(model, choices.hidden_prefix or ""),
    )
    states = "spin +1 is bit 1" if vartype == "SPIN" else "over bits"
    note = f"{vartype}, {states}, the visible variables first; {_MEANINGS[model.activation]}"
    return Built(bqm, error=graph.error, notes=(note,))


def _labels(model: RBM, prefix: str) -> list[str]:
    labels = dict.fromkeys(model.names)
    for number in range(1, model.hidden + 1):
        label = f"{prefix}{_STEMS[model.activation]}{number}"
        while label in labels:
            label += "_"
        labels[label] = None
    return list(labels)


def _encode(bqm: Any) -> bytes:
    with bqm.to_file() as file:
        return bytes(file.read())


CODEC = Codec(
    _read,
    _build,
    lambda source, _: read_dimod_file(source.data),
    _encode,
    lambda data: data.startswith(b"DIMOD"),
    is_dimod_object,
)
