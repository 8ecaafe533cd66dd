"""The numbers of a model, and the function g that they define."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Bits, Floats, Ints


class Activation(StrEnum):
    """What a hidden unit makes of its input y."""

    SOFTPLUS = "softplus"  # ln(1 + e^y)
    HARDPLUS = "hardplus"  # max(0, y)
    THRESHOLD = "threshold"  # the unit's output weight if y > 0, and otherwise 0

    @property
    def is_soft(self) -> bool:
        return self is Activation.SOFTPLUS

    @property
    def is_step(self) -> bool:
        return self is Activation.THRESHOLD

    def __call__(self, inputs: Floats) -> Floats:
        """Return the outputs, for output weights of 1."""
        return np.heaviside(inputs, 0.0) if self.is_step else np.maximum(inputs, 0) + self.tail(inputs)

    def tail(self, inputs: Floats) -> Floats:
        """Return what softplus adds to hardplus, which lies in [0, ln 2]. The other activations have no tail."""
        with np.errstate(under="ignore"):
            return np.log1p(np.exp(-np.abs(inputs))) if self.is_soft else np.zeros(np.shape(inputs))

    def __repr__(self) -> str:
        return repr(self.value)


@dataclass(frozen=True, eq=False)
class Network:
    """One layer of hidden units over bits. Its numbers count as exact reals."""

    weights: "Floats | sparse.csc_array[np.float64]"  # visible x hidden
    visible_bias: Floats
    hidden_bias: Floats
    offset: float
    activation: Activation
    output_weights: Floats | None  # of thresholds, and only of those

    def log_weight(self, states: Bits) -> Floats:
        """Return g for each row. This is its definition, in plain floats."""
        outputs = self.activation(states @ self.weights + self.hidden_bias)
        hidden = outputs.sum(axis=1) if self.output_weights is None else outputs @ self.output_weights
        return np.asarray(self.offset + states @ self.visible_bias + hidden)

    @property
    def visible(self) -> int:
        """The number of visible units."""
        return len(self.visible_bias)

    @property
    def hidden(self) -> int:
        """The number of hidden units."""
        return len(self.hidden_bias)

    @property
    def weight_entries(self) -> Floats:
        """The weights as they are stored: the whole matrix, or the entries of a sparse one."""
        return self.weights if isinstance(self.weights, np.ndarray) else self.weights.data

    @property
    def parameters(self) -> dict[str, Floats]:
        """Every number of the model, by the name of its tensor."""
        outputs = {} if self.output_weights is None else {"output_weights": self.output_weights}
        biases = {"visible_bias": self.visible_bias, "hidden_bias": self.hidden_bias}
        return {"weights": self.weight_entries, **biases, "offset": np.array([self.offset]), **outputs}

    def connections(self, unit: int) -> tuple[Ints, Floats]:
        """Return the visible units, from 0 and in order, that a hidden unit sees, and its weights on them.

        >>> import hardplus
        >>> hardplus.RBM([[0.0], [1.5]], [0, 0], [0]).connections(0)
        (array([1]), array([1.5]))
        """
        if isinstance(self.weights, np.ndarray):
            column = self.weights[:, unit].copy()
            variables = np.flatnonzero(column)
            return variables, column[variables]
        span = slice(self.weights.indptr[unit], self.weights.indptr[unit + 1])
        return self.weights.indices[span].astype(np.int64), self.weights.data[span]


def magnitude(network: Network) -> float:
    """Return the sum of the sizes of all the numbers."""
    with np.errstate(over="ignore"):
        return sum(float(np.abs(values).sum()) for values in network.parameters.values())


def is_well_formed(network: Network) -> bool:
    """Whether the arrays are float64 and fit each other, so that every way of evaluating g reads them alike."""
    weights, outputs = network.weights, network.output_weights
    is_plain = isinstance(weights, np.ndarray) or (weights.format == "csc" and weights.has_canonical_format)
    shapes = weights.shape, network.visible_bias.shape, network.hidden_bias.shape
    fits = shapes == ((network.visible, network.hidden), (network.visible,), (network.hidden,))
    fits &= outputs is not None and outputs.shape == shapes[2] if network.activation.is_step else outputs is None
    return is_plain and fits and all(values.dtype == np.float64 for values in network.parameters.values())
