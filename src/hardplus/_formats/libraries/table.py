"""The model formats. This module imports no numerics, so that `--help` can list them."""

from typing import NamedTuple


class Format(NamedTuple):
    name: str
    # The "module:name" under `hardplus._formats` of the Codec that reads and writes it.
    codec: str
    # How the names of its files end. The first is the usual one.
    endings: tuple[str, ...]
    summary: str
    activations: tuple[str, ...] = ("softplus",)
    # Which of "names", "sparsity", "certificate" and "target" it has a place for.
    keeps: tuple[str, ...] = ()
    # The fields of `Choices` that it heeds, when read and when written.
    read_choices: tuple[str, ...] = ()
    write_choices: tuple[str, ...] = ()

    @property
    def is_npz(self) -> bool:
        return self.endings[0].endswith(".npz")

    @property
    def is_pairwise(self) -> bool:
        """Whether hidden units become variables like the visible ones, so that a reader must tell them apart."""
        return "visible" in self.read_choices


_ENERGIES = ("softplus", "hardplus")
_ALL = (*_ENERGIES, "threshold")
_GRAPH = ("names", "sparsity")
_CERTIFIED = (*_GRAPH, "certificate")
_SIDE = ("visible",)
_ROWS = (
    Format("safetensors", "model_file:CODEC", (".safetensors",), "hardplus's own", _ALL, (*_CERTIFIED, "target")),
    Format("npz", "libraries.state_dicts:NPZ", (".npz",), "NumPy arrays", keeps=("names", "sparsity")),
    Format("mat", "libraries.matlab:CODEC", (".mat",), "MATLAB", keeps=("sparsity",)),
    Format("rbms", "libraries.rbms:CODEC", (".h5", ".hdf5"), "an rbms archive", read_choices=("update",)),
    Format(
        "netket",
        "libraries.netket:CODEC",
        (".mpack", ".msgpack"),
        "NetKet's parameters",
        read_choices=("netket", "hilbert", "total_sz"),
        write_choices=("netket", "hilbert"),
    ),
    Format(
        "bqm", "libraries.bqm:CODEC", (".bqm",), "a dimod BQM", _ENERGIES, _GRAPH, _SIDE, ("vartype", "hidden_prefix")
    ),
    Format("ising", "libraries.ising:CODEC", (".ising.npz",), "spins, for THRML", _ENERGIES, _GRAPH, _SIDE),
    Format(
        "uai", "libraries.markov:CODEC", (".uai",), "a pairwise Markov network", keeps=("sparsity",), read_choices=_SIDE
    ),
    Format("onnx", "libraries.onnx_graph:CODEC", (".onnx",), "the network g", _ALL, _CERTIFIED),
    Format("sklearn", "libraries.state_dicts:SKLEARN", (".sklearn.npz",), "a BernoulliRBM's attributes"),
    Format("qucumber", "libraries.state_dicts:QUCUMBER", (".qucumber.npz",), "QuCumber's state dict"),
    Format("learnergy", "libraries.state_dicts:LEARNERGY", (".learnergy.npz",), "learnergy's state dict"),
)
FORMATS = {row.name: row for row in _ROWS}
_ALIASES = {"dimod": "bqm", "matlab": "mat", "scikit-learn": "sklearn", "thrml": "ising"}


def by_name(name: str) -> Format | None:
    """Find a format by its name, its library's, or its extension."""
    name = name.lower().lstrip(".")
    return FORMATS.get(_ALIASES.get(name, name)) or by_ending(f".{name}")


def by_ending(file: str) -> Format | None:
    matches = [(len(ending), row) for row in _ROWS for ending in row.endings if file.lower().endswith(ending)]
    return max(matches)[1] if matches else None
