"""The route that visits every state of one layer. A backend sums a range of them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints, numbered_states, states_at
from hardplus._exact import cuda
from hardplus._exact.layout import Layer, Shape, factored_units
from hardplus._exact.logs import normalised, sigmoid, softplus, summed
from hardplus._exact.route import PartialSum, Requirements, Route
from hardplus._exact.submodel import Submodel

_MAX_BITS = 62
# NumPy takes the jobs of up to this many terms, and takes any job in ranges of about 2^18 terms.
_NUMPY_TERMS, _NUMPY_RANGE_BITS = 1 << 18, 18
_MIN_NUMBA_BITS = 7
_MIN_COLUMN_BITS, _MAX_COLUMN_BITS = 4, 10
_MIN_ROW_BITS, _MAX_ROW_BITS = 3, 5
_PANEL_ENTRY_BITS = 21
# A range is some milliseconds of work: enough to hide its hand-over, short enough to interrupt.
_RANGE_TERM_BITS = 27

# For estimates. A state costs one term for each factored unit, more for a direct one, and some to finish.
_TERMS_A_SECOND = {"numpy": 3e7, "numba": 1e10, "cuda": 5e12}
_DIRECT_TERMS, _FINISHING_TERMS = 12, 32
_QUERY_COSTS = {"log_z": 1, "marginals": 3, "mode": 1.5, "draws": 2}


class Backend(Protocol):
    """Each method is about the range that begins at state `start`, and returns its log-weight in two parts."""

    def log_sum(self, start: int) -> Floats: ...

    def shares(self, start: int) -> tuple[Floats, Any]:
        """Also return each state's share of that weight, in a NumPy or CuPy array that is good until the next call."""

    def marginals(self, start: int) -> tuple[Floats, Any, Floats]:
        """Also return the shares, and each unit's probability of being on."""


def enumeration_route(model: Submodel, needs: Requirements) -> Route:
    bits, units = model.visible, model.hidden
    description = f"2^{bits} states of the visible layer x {units} units"
    log10_states = bits * math.log10(2) + math.log10(_QUERY_COSTS[needs.query])
    if bits > _MAX_BITS:
        rate = _TERMS_A_SECOND["numba" if needs.device == "cpu" else "cuda"]
        seconds = log10_states + math.log10((units + _FINISHING_TERMS) / rate)
        return Route("enumerate", description, seconds, None, tasks=1 << bits, on_gpu=needs.device == "cuda")

    layer = Layer.of(model)
    name, shape, build = _choose_backend(layer, needs.device)
    direct = units - int(factored_units(layer, shape.column_bits).sum())
    terms = units + 1 if name == "numpy" else units + _DIRECT_TERMS * direct + _FINISHING_TERMS
    return Route(
        "enumerate",
        description,
        log10_states + math.log10(terms / _TERMS_A_SECOND[name]),
        partial(_Enumeration, build, layer.order, shape.range_bits),
        tasks=1 << (bits - shape.range_bits),
        states=1 << bits,
        layout=tuple(layer.order.tolist()),
        on_gpu=name == "cuda",
    )


def _choose_backend(layer: Layer, device: str) -> tuple[str, Shape, Callable[[], Backend]]:
    """Return the name of a backend, the shape of its ranges, and what builds it where the work runs."""
    bits, units = layer.bits, layer.units
    if device == "cuda" and (shape := cuda.shape_for(layer)):
        return "cuda", shape, partial(cuda.CudaBackend, layer, shape)
    if bits < _MIN_NUMBA_BITS or units << bits <= _NUMPY_TERMS:
        range_bits = min(bits, max(0, _NUMPY_RANGE_BITS - units.bit_length()))
        return "numpy", Shape(0, 0, range_bits), partial(NumpyBackend, layer, range_bits)
    column_bits = max(_MIN_COLUMN_BITS, min(_MAX_COLUMN_BITS, bits // 2, _PANEL_ENTRY_BITS - units.bit_length()))
    row_bits = max(_MIN_ROW_BITS, min(_MAX_ROW_BITS, bits - column_bits, column_bits))
    range_bits = max(column_bits + row_bits, _RANGE_TERM_BITS - (units + 64).bit_length())
    shape = Shape(row_bits, column_bits, min(range_bits, bits))
    return "numba", shape, partial(_numba_backend, layer, shape)


def _numba_backend(layer: Layer, shape: Shape) -> Backend:
    # Imported late, since numba takes a second to start.
    from hardplus._exact.kernel import NumbaBackend

    return NumbaBackend(layer, shape)


class _Enumeration:
    def __init__(self, build: Callable[[], Backend], order: Ints, range_bits: int) -> None:
        self._backend, self._range_bits = build(), range_bits
        # Each visible unit's place in the number of a state.
        self._places = np.argsort(order)

    def log_z(self, task: int) -> PartialSum:
        return PartialSum(self._backend.log_sum(task << self._range_bits))

    def marginals(self, task: int) -> PartialSum:
        start, low = task << self._range_bits, self._range_bits // 2
        log, shares, hidden = self._backend.marginals(start)
        matrix = shares.reshape(-1, 1 << low)
        rows, columns = _on_host(matrix.sum(axis=1)), _on_host(matrix.sum(axis=0))
        visible = rows @ self._states(start + (np.arange(len(rows)) << low))
        visible += columns @ self._states(np.arange(len(columns)))
        return PartialSum(log, np.concatenate([visible, hidden]))

    def mode(self, task: int) -> PartialSum:
        start = task << self._range_bits
        log, shares = self._backend.shares(start)
        best = int(shares.argmax())
        (state,) = self._states(np.array([start + best]))
        return PartialSum(log + np.array([0, math.log(float(shares[best]))]), state.astype(np.float64))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        start = task << self._range_bits
        shares = _on_host(self._backend.shares(start)[1])
        return self._states(start + rng.choice(len(shares), count, p=shares))

    def _states(self, numbers: Ints) -> Bits:
        return states_at(numbers, len(self._places))[:, self._places]


def _on_host(array: Any) -> Floats:
    host: Floats = array if isinstance(array, np.ndarray) else array.get()
    return host


class NumpyBackend:
    """For jobs that end before numba could start."""

    def __init__(self, layer: Layer, range_bits: int) -> None:
        self._layer, self._size = layer, 1 << range_bits

    def log_sum(self, start: int) -> Floats:
        return self.shares(start)[0]

    def shares(self, start: int) -> tuple[Floats, Floats]:
        return self._weigh(start)[:2]

    def marginals(self, start: int) -> tuple[Floats, Floats, Floats]:
        log, shares, inputs = self._weigh(start)
        return log, shares, shares @ sigmoid(inputs[0] + inputs[1])

    def _weigh(self, start: int) -> tuple[Floats, Floats, Floats]:
        layer = self._layer
        states = numbered_states(start, start + self._size, layer.bits).astype(np.float64)
        inputs = states @ layer.weights + layer.bias[:, None, :]
        return *normalised(summed(softplus(inputs)) + layer.linear @ states.T), inputs
