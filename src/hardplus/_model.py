"""The model that users hold: checked numbers, with names, a certificate and the target that they are for."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hardplus._core.arrays import Bits, Floats, read_only
from hardplus._core.claim import Claim
from hardplus._core.errors import InputError, LimitError
from hardplus._core.network import Activation, Network
from hardplus._support.arguments import as_floats, as_states, check_choice, indices_fit
from hardplus._support.display import Displayed
from hardplus._support.names import count_auxiliary, default_names
from hardplus._support.numerics import split_fully

if TYPE_CHECKING:
    from hardplus._targets.codebook import Codebook
    from hardplus._targets.target import Target

ACTIVATIONS = tuple(map(str, Activation))
DType = Literal["float64", "float32", "float16"]
DTYPES = get_args(DType)

_CHUNK_ENTRIES = 1 << 20


class Ancestor(NamedTuple):
    """A model that another was converted from, after being multiplied by `scale`."""

    model: RBM
    scale: float = 1.0


class Carried(NamedTuple):
    """What a model says that it is for. Like a certificate, it is believed only as far as the checker proves it."""

    target: Target | None = None
    # None where nothing was proved, as of a best effort.
    claim: Claim | None = None
    # From the model that was compiled to the last one before this. Proofs go through them.
    sources: tuple[Ancestor, ...] = ()
    # The integers and categories of a sample, which stay though its rows do not.
    variables: Codebook | None = None

    @property
    def codebook(self) -> Codebook | None:
        return self.variables if self.target is None else self.target._codebook


@dataclass(frozen=True, eq=False, init=False, repr=False)
class RBM(Network, Displayed):
    """An immutable network g(x) = offset + visible_bias . x + sum_j act(hidden_bias[j] + x . weights[:, j]).

    With the softplus activation it is a restricted Boltzmann machine, and p(x) = exp(g(x)) / Z.

    Args:
        weights: shape (visible, hidden), an array or a SciPy sparse matrix.
        visible_bias: shape (visible,).
        hidden_bias: shape (hidden,).
        offset: the constant in g.
        activation: "softplus", "hardplus" or "threshold".
        output_weights: shape (hidden,), for threshold networks only.
        names: one for each visible unit; x1 ... xn by default.
        certificate: hints for the checker, as JSON text. Nothing in it is trusted.
        dtype: how a file stores the numbers: "float64", "float32" or "float16". That type must hold each of
            them exactly; `convert` rounds. The arrays in memory are always float64.

    >>> import hardplus
    >>> model = hardplus.RBM([[2.0], [2.0]], [0.0, 0.0], [-3.0], names=["a", "b"])
    >>> model
    RBM(visible=2, hidden=1, activation='softplus')
    """

    names: tuple[str, ...]
    certificate: str | None
    # Not handed on by dataclasses.replace, whose new numbers they may not fit.
    dtype: DType = field(init=False)
    _carried: Carried = field(init=False, default=Carried())

    def __init__(
        self,
        weights: ArrayLike | sparse.sparray[Any, Any] | sparse.spmatrix[Any],
        visible_bias: ArrayLike,
        hidden_bias: ArrayLike,
        offset: ArrayLike = 0.0,
        *,
        activation: str = "softplus",
        output_weights: ArrayLike | None = None,
        names: Sequence[str] | None = None,
        certificate: str | None = None,
        dtype: DType = "float64",
    ) -> None:
        matrix = _as_matrix(weights)
        visible, hidden = matrix.shape
        check_choice(activation, "activation", ACTIVATIONS)
        check_choice(dtype, "dtype", DTYPES)
        if (activation == "threshold") != (output_weights is not None):
            raise InputError("output_weights belong to threshold networks, and each of those needs them")
        constant = as_floats(offset, "offset")
        if constant.size != 1:
            raise InputError(f"offset must be one number, but has shape {constant.shape}")
        if not isinstance(certificate, str | None):
            raise InputError("a certificate must be JSON text")

        def vector(values: ArrayLike, name: str, length: int) -> Floats:
            array = as_floats(values, name)
            if array.shape != (length,):
                raise InputError(
                    f"{name} has shape {array.shape}, but weights of shape {matrix.shape} "
                    f"(visible x hidden) need ({length},)"
                )
            return array

        vars(self).update(
            weights=matrix,
            visible_bias=vector(visible_bias, "visible_bias", visible),
            hidden_bias=vector(hidden_bias, "hidden_bias", hidden),
            offset=constant.item(),
            activation=Activation(activation),
            output_weights=None if output_weights is None else vector(output_weights, "output_weights", hidden),
            names=_as_names(names, visible),
            certificate=certificate,
            dtype=dtype,
        )
        for name, values in self.parameters.items() if dtype != "float64" else ():
            with np.errstate(over="ignore", under="ignore"):
                if np.any(values.astype(dtype) != values):
                    raise InputError(f"{name} holds numbers that {dtype} cannot store exactly; `convert` rounds them")

    @property
    def target(self) -> Target | None:
        """The target that the model was compiled from, or None if it carries none.

        >>> import hardplus
        >>> hardplus.compile("parity:3", method="construct").model.target.description
        'an odd number of ones among 3 variables'
        """
        return self._carried.target

    @property
    def max_weight(self) -> float:
        """The largest absolute entry of `weights`."""
        entries = self.weight_entries
        return float(max(entries.max(initial=0.0), -entries.min(initial=0.0)))

    @property
    def auxiliary(self) -> int:
        """How many of the last visible units the compiler added to its target's: those named _aux1, _aux2, ..."""
        return count_auxiliary(self.names) if self.target is None else self.visible - self.target.visible

    def dense_weights(self) -> Floats:
        """Return the weights as a read-only array, shape (visible, hidden).

        >>> import hardplus, scipy.sparse
        >>> hardplus.RBM(scipy.sparse.eye_array(2), [0, 0], [0, 0]).dense_weights().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        return self.weights if isinstance(self.weights, np.ndarray) else read_only(self.weights.toarray())

    def log_weight(self, states: ArrayLike) -> Floats:
        """Return g for states of shape (rows, visible) as shape (rows,), or for one state as a scalar.

        Large weights neither overflow nor cost accuracy by cancelling.

        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [2.0]], [0.0, 0.0], [-3.0], activation="hardplus")
        >>> model.log_weight([[0, 1], [1, 1]]).tolist()
        [0.0, 1.0]
        """
        bits = as_states(states, self.visible)
        values = self._log_weights(np.atleast_2d(bits), [self.offset])
        return values if bits.ndim == 2 else values[0]

    def free_energy(self, states: ArrayLike) -> Floats:
        """Return minus `log_weight`.

        >>> import hardplus
        >>> float(hardplus.RBM([[2.0]], [0.5], [0.0], activation="hardplus").free_energy([1]))
        -2.5
        """
        return -self.log_weight(states)

    def __repr__(self) -> str:
        return f"RBM(visible={self.visible}, hidden={self.hidden}, activation={self.activation!r})"

    def _carrying(self, carried: Carried) -> RBM:
        """Return the same model, with this in place of what it carries."""
        model = copy.copy(self)
        vars(model)["_carried"] = carried
        return model

    def _log_weights(self, rows: Bits, offsets: Sequence[float]) -> Floats:
        """Return g for checked rows, with the exact sum of `offsets` in place of the offset."""
        outputs = np.zeros(0) if self.output_weights is None else self.output_weights
        numbers = self.weight_entries, self.visible_bias, self.hidden_bias, outputs, np.array(offsets)
        entries, visible_bias, hidden_bias, outputs, constants = split_fully(*numbers, rest=self._harmless_rest)
        weights = [self._with_entries(part) for part in entries]

        values = np.empty(len(rows))
        step = max(1, _CHUNK_ENTRIES // (1 + self.visible + self.hidden))
        for start in range(0, len(rows), step):
            chunk = rows[start : start + step].astype(np.float64)
            parts = np.array([chunk @ part for part in weights]) + hidden_bias[:, None, :]
            inputs = reduce(np.add, parts)
            if self.activation.is_step:
                parts = outputs[:, None, :]
            sums = (parts * (inputs > 0)).sum(axis=2) + visible_bias @ chunk.T + constants.sum(axis=1, keepdims=True)
            if self.activation.is_soft:
                sums[-1] += self.activation.tail(inputs).sum(axis=1)
            values[start : start + step] = reduce(np.add, sums)
        return values

    def _facts(self) -> dict[str, object]:
        return {
            "units": f"{self.visible:,} visible, {self.hidden:,} hidden ({self.activation})",
            "weights": f"{self._nonzero_weights:,} not zero, the largest {self.max_weight:.6g}",
            "stored as": self.dtype + ", sparse" * sparse.issparse(self.weights),
            "names": self.names,
            "target": self.target and self.target.description,
            "certificate": "none" if self.certificate is None else "present; verify checks it",
        }

    @property
    def _harmless_rest(self) -> float:
        """How much of the parameters may be added up with rounding. A threshold turns on its input's last bit."""
        return 0.0 if self.activation.is_step else 1.0

    @property
    def _nonzero_weights(self) -> int:
        return int(np.count_nonzero(self.weight_entries))

    def _with_entries(self, entries: Floats) -> Floats | sparse.csc_array[np.float64]:
        if isinstance(self.weights, np.ndarray):
            return entries
        return sparse.csc_array((entries, self.weights.indices, self.weights.indptr), shape=self.weights.shape)


def as_rbm(network: Network) -> RBM:
    if isinstance(network, RBM):
        return network
    numbers = network.weights, network.visible_bias, network.hidden_bias, network.offset
    return RBM(*numbers, activation=network.activation, output_weights=network.output_weights)


def _as_matrix(weights: Any) -> Floats | sparse.csc_array[np.float64]:
    given: Any = weights if sparse.issparse(weights) else as_floats(weights, "weights")
    if len(given.shape) != 2:
        raise InputError(f"weights must be a matrix, visible x hidden, but has shape {given.shape}")
    if isinstance(given, np.ndarray):
        return given
    if given.format in ("csc", "csr", "bsr"):
        size = given.shape[0] if given.format == "csc" else given.shape[1] // getattr(given, "blocksize", (1, 1))[1]
        if not indices_fit(given.indices, given.indptr, size):
            raise InputError(f"weights is no valid sparse matrix: its indices do not fit its shape {given.shape}")
    matrix = sparse.csc_array(weights, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    matrix.data = as_floats(matrix.data, "weights")
    read_only(matrix.indices)
    read_only(matrix.indptr)
    return matrix


def _as_names(names: Sequence[str] | None, visible: int) -> tuple[str, ...]:
    if names is None or (isinstance(names, tuple) and names is default_names(visible)):
        return default_names(visible)
    if not isinstance(names, list | tuple | np.ndarray) or not all(isinstance(name, str) for name in names):
        raise InputError("names must be a list of strings")
    if len(names) != visible:
        raise InputError(f"there are {len(names)} names for {visible} visible units")
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"the name {name!r} is given to {count} visible units")
    return tuple(str(name) for name in names)


# One GiB in float64. Building, checking and saving a model takes about three times its size.
_MAX_PARAMETERS = 1 << 27
_DENSE_ENTRIES = 1 << 22
_PER_GIB = 2**30 / 8


def is_sparse_better(visible: int, hidden: float, weights: float) -> bool:
    return visible * hidden > max(_DENSE_ENTRIES, 4 * weights)


def check_size(hidden: float, weights: float, advice: str = "") -> None:
    """Refuse a model that is too large, before it is built."""
    # A unit's own numbers, and the work of placing it, weigh about as much as eight weights.
    if not weights + 8 * hidden <= _MAX_PARAMETERS:
        counts = [f"{count:,.0f}" if count < 1e15 else f"{count:.3g}" for count in (hidden, weights)]
        size, limit = (weights + hidden) / _PER_GIB, _MAX_PARAMETERS / _PER_GIB
        raise LimitError(
            f"the result is too large to build: {counts[0]} hidden units and {counts[1]} weights, "
            f"{size:,.3g} GiB, where the limit is about {limit:g} GiB{advice}"
        )
