"""The routes that visit every state of one layer, or every count of its equal units. A backend sums a task of them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._exact import cuda
from hardplus._exact.layout import MAX_BITS, Layer, Moments, Shape, equal_units, factored_units
from hardplus._exact.logs import hardplus, normalised, sigmoid, softplus, summed
from hardplus._exact.route import PartialSum, Requirements, Route
from hardplus._exact.submodel import Submodel

# NumPy takes the jobs of up to this many terms, and takes any job in tasks of about 2^18 terms.
_NUMPY_TERMS, _NUMPY_RANGE_BITS = 1 << 18, 18
_MIN_NUMBA_BITS = 7
_MIN_COLUMN_BITS, _MAX_COLUMN_BITS = 4, 10
_MIN_ROW_BITS, _MAX_ROW_BITS = 3, 5
_PANEL_ENTRY_BITS = 21
# A task is some milliseconds of work: enough to hide its hand-over, short enough to interrupt.
_RANGE_TERM_BITS = 27

# For estimates. A state costs one term for each factored unit, more for a direct one, and some to finish.
_TERMS_A_SECOND = {"numpy": 3e7, "numba": 1e10, "cuda": 5e12}
_DIRECT_TERMS = {"numpy": 0, "numba": 1, "cuda": 12}
_FINISHING_TERMS = 32
_QUERY_COSTS = {"log_z": 1, "marginals": 3, "pairs": 3, "mode": 1.5, "draws": 2}


class Backend(Protocol):
    """Each method is about the states of one task, and returns a log-weight in two parts."""

    def log_sum(self, task: int) -> Floats: ...

    def shares(self, task: int) -> tuple[Floats, Ints, Floats]:
        """Also return the numbers of the states that count, and their shares, which are good until the next call."""

    def mode(self, task: int) -> tuple[Floats, int]:
        """Return the log-weight and the number of the heaviest state."""

    def moments(self, task: int) -> Moments: ...


def enumeration_route(model: Submodel, needs: Requirements) -> Route:
    # The card's kernels know neither pairs nor hardplus.
    device = needs.device if needs.query != "pairs" and model.is_soft else "cpu"
    description = f"2^{model.visible} states of the visible layer x {model.hidden} units"
    if model.visible <= MAX_BITS:
        return _route(Layer.of(model), needs, device, description)
    terms = (model.hidden + _FINISHING_TERMS) * _QUERY_COSTS[needs.query]
    rate = _TERMS_A_SECOND["numba" if device == "cpu" else "cuda"]
    seconds = model.visible * math.log10(2) + math.log10(terms / rate)
    return Route("enumerate", description, seconds, None, tasks=1 << model.visible, on_gpu=device == "cuda")


def equal_units_route(model: Submodel, needs: Requirements) -> Route | None:
    """For a layer with equal units, as in a squared wave function: r copies have r + 1 states, not 2^r."""
    marks = model.visible_bias[0], np.bincount(model.weights.indices, model.weights.data, model.visible)
    if needs.query == "mode" or max(len(np.unique(mark)) for mark in marks) > min(MAX_BITS, model.visible - 1):
        return None
    groups = equal_units(model)
    radices, repeats = np.unique([len(group) + 1 for group in groups], return_counts=True)
    if len(groups) == model.visible or repeats @ np.log2(radices) > MAX_BITS:
        return None
    states = " x ".join(f"{radix}^{repeat}" for radix, repeat in zip(radices, repeats, strict=True))
    description = f"{states} counts of equal units in the visible layer x {model.hidden} units"
    return _route(Layer.of(model, groups), needs, "cpu", description)


def _route(layer: Layer, needs: Requirements, device: str, description: str) -> Route:
    name, shape, build = _choose_backend(layer, device)
    direct = layer.units - int(factored_units(layer, shape).sum())
    terms = layer.units + _DIRECT_TERMS[name] * direct + (1 if name == "numpy" else _FINISHING_TERMS)
    has_copies = len(layer.order) > layer.digits
    return Route(
        "enumerate",
        description,
        math.log10(layer.states() * terms * _QUERY_COSTS[needs.query] / _TERMS_A_SECOND[name]),
        partial(_Enumeration, layer, build),
        tasks=shape.tasks,
        states=layer.states(),
        layout=(*layer.order.tolist(), *(layer.copies.tolist() if has_copies else ())),
        on_gpu=name == "cuda",
    )


def _choose_backend(layer: Layer, device: str) -> tuple[str, Shape, Callable[[], Backend]]:
    """Return the name of a backend, the shape of its tasks, and what builds it where the work runs."""
    states, units = layer.states(), layer.units
    if device == "cuda" and (shape := cuda.shape_for(layer)):
        return "cuda", shape, partial(cuda.CudaBackend, layer, shape)
    bits = states.bit_length() - 1
    if bits < _MIN_NUMBA_BITS or units * states <= _NUMPY_TERMS:
        shape = Shape.of(layer, 0, 0, 1 << bits - min(bits, max(0, _NUMPY_RANGE_BITS - units.bit_length())))
        return "numpy", shape, partial(NumpyBackend, layer, shape)
    shape = numba_shape(layer)
    return "numba", shape, partial(_numba_backend, layer, shape)


def numba_shape(layer: Layer) -> Shape:
    bits, units = layer.states().bit_length() - 1, layer.units
    column_bits = max(_MIN_COLUMN_BITS, min(_MAX_COLUMN_BITS, bits // 2, _PANEL_ENTRY_BITS - units.bit_length()))
    row_bits = max(_MIN_ROW_BITS, min(_MAX_ROW_BITS, bits - column_bits, column_bits))
    columns = _last_digits(layer.copies, column_bits)
    rows = _last_digits(layer.copies[: layer.digits - columns], row_bits)
    block_bits = layer.states(slice(layer.digits - columns - rows)).bit_length() - 1
    task_bits = max(0, min(block_bits, bits - _RANGE_TERM_BITS + (units + 64).bit_length()))
    return Shape.of(layer, rows, columns, 1 << task_bits)


def _last_digits(copies: Ints, bits: int) -> int:
    """Return how many of the last digits come nearest to having so many bits, and at least one if there is one."""
    return int(np.abs(np.log2(copies[::-1] + 1).cumsum() - bits).argmin()) + 1 if len(copies) else 0


def _numba_backend(layer: Layer, shape: Shape) -> Backend:
    # Imported late, since numba takes a second to start.
    from hardplus._exact.numba_backend import NumbaBackend

    return NumbaBackend(layer, shape)


class _Enumeration:
    def __init__(self, layer: Layer, build: Callable[[], Backend]) -> None:
        self._layer, self._backend = layer, build()

    def log_z(self, task: int) -> PartialSum:
        return PartialSum(self._backend.log_sum(task))

    def marginals(self, task: int, with_pairs: bool = False) -> PartialSum:
        moments = self._backend.moments(task)
        return PartialSum(moments.log, self._layer.by_unit(moments, with_pairs))

    def pairs(self, task: int) -> PartialSum:
        return self.marginals(task, with_pairs=True)

    def mode(self, task: int) -> PartialSum:
        log, number = self._backend.mode(task)
        return PartialSum(log, self._layer.counts(np.array([number]))[0, self._layer.digit_of_unit])

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        _, numbers, shares = self._backend.shares(task)
        picked, places = np.unique(numbers[rng.choice(len(shares), count, p=shares)], return_inverse=True)
        counts = self._layer.counts(picked).astype(np.int16)[places]
        states = counts.astype(np.uint8)[:, self._layer.digit_of_unit]
        for digit in np.flatnonzero(self._layer.copies > 1):
            ones = np.arange(self._layer.copies[digit]) < counts[:, digit, None]
            states[:, self._layer.digit_of_unit == digit] = rng.permuted(ones, axis=1)
        return states


class NumpyBackend:
    """For jobs that end before numba could start."""

    def __init__(self, layer: Layer, shape: Shape) -> None:
        self._layer, self._shape = layer, shape

    def log_sum(self, task: int) -> Floats:
        return self.shares(task)[0]

    def shares(self, task: int) -> tuple[Floats, Ints, Floats]:
        return self._weigh(task)[:3]

    def mode(self, task: int) -> tuple[Floats, int]:
        log, numbers, shares = self.shares(task)
        return log + np.array([0, math.log(shares.max())]), int(numbers[shares.argmax()])

    def moments(self, task: int) -> Moments:
        log, _, shares, counts, inputs = self._weigh(task)
        active = shares[:, None] * sigmoid(inputs[0] + inputs[1])
        return Moments(log, shares @ counts, active.sum(axis=0), counts.T @ active)

    def _weigh(self, task: int) -> tuple[Floats, Ints, Floats, Floats, Floats]:
        layer, states = self._layer, self._shape.blocks_of(self._layer, task)
        numbers = np.arange(states.start, states.stop)
        counts = layer.counts(numbers)
        inputs = counts @ layer.weights + layer.bias[:, None, :]
        log, shares = normalised(summed(softplus(inputs) if layer.is_soft else hardplus(inputs)) + layer.priors(counts))
        return log, numbers, shares, counts, inputs
