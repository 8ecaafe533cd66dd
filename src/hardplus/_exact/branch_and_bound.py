"""The mode of a model with few hidden units and many visible ones, by branch and bound.

A node is a box of hidden inputs. On it each softplus lies under its chord, which makes g linear in x, so the bound's
maximum takes one sign for each variable. Lagrange multipliers tilt the chords against states outside the box, and the
box shrinks to the states that the bound leaves. The first boxes are orthants, of which few pass the tests that
docs/theory.md derives.
"""

import math
import time
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hardplus._core.arrays import Floats, states_at
from hardplus._core.errors import LimitError
from hardplus._exact.logs import sigmoid
from hardplus._exact.route import PartialSum, Requirements, Route
from hardplus._exact.submodel import Submodel
from hardplus._support.numerics import softplus

if TYPE_CHECKING:
    from hardplus._exact.branch_kernel import Search

_MAX_UNITS = 62
_UNITS_A_TASK = 12
# A call of the kernel cannot be interrupted, so it takes only as many boxes as use this many weights.
_CALL_ENTRIES = 1 << 22
_FEWEST_CLIMBS, _MOST_CLIMBS, _CLIMB_STEPS = 32, 256, 20
# A guess: models with small weights can take far more.
_SECONDS_AN_ENTRY, _ENTRIES_A_NODE, _LEAST_SECONDS = 3e-10, 400, 0.005


def branch_and_bound_route(model: Submodel, needs: Requirements) -> Route | None:
    if needs.query != "mode" or not model.is_soft or not 0 < model.hidden < min(model.visible, _MAX_UNITS):
        return None
    task_bits = max(0, model.hidden - _UNITS_A_TASK)
    return Route(
        "enumerate",
        f"a pruned search of the 2^{model.hidden} states of the hidden layer x {model.visible} units",
        math.log10(_LEAST_SECONDS + 2**model.hidden * (model.visible + _ENTRIES_A_NODE) * _SECONDS_AN_ENTRY),
        partial(_BranchAndBound, model, task_bits, needs.time_limit),
        tasks=1 << task_bits,
        states=1 << model.hidden,
    )


class _BranchAndBound:
    """A task fixes the signs of some inputs. All tasks start from one good state, so that none depends on another."""

    def __init__(self, model: Submodel, task_bits: int, time_limit: float) -> None:
        # Imported late, since numba takes a second to start.
        from hardplus._exact import branch_kernel, kernel

        self._kernel, self._model, self._task_bits = branch_kernel, model, task_bits
        padding = -model.visible % branch_kernel.LANES
        weights = np.pad(model.weights.T.toarray(order="C"), [(0, 0), (0, padding)])
        linear, bias = np.pad(model.visible_bias[0], (0, padding)), model.hidden_bias[0].copy()
        rounding = 2.0**-50 * float(sum(np.abs(array).sum() for array in (weights, linear, bias)) + model.hidden)
        low, high = (side(weights, 0).sum(axis=1) + bias for side in (np.minimum, np.maximum))
        whole = np.stack([low - rounding, high + rounding, np.zeros(model.hidden)])
        scales = 1.25 * np.abs(weights).mean(axis=1)
        self._arrays = branch_kernel.Model(weights, linear, bias, scales, whole, rounding)
        # What the last hidden units add to the energy by themselves, and then to each visible unit's field.
        last = states_at(np.arange(branch_kernel.COLUMNS), model.hidden)
        self._columns = kernel.aligned((1 + len(linear)) * len(last)).reshape(-1, len(last))
        np.matmul(np.vstack([bias, weights.T]), last.T, out=self._columns)

        climbs = min(max(_FEWEST_CLIMBS, 1 << task_bits), _MOST_CLIMBS)
        slopes: Floats = np.random.default_rng(0).integers(0, 2, (climbs, model.hidden)).astype(np.float64)
        for _ in range(_CLIMB_STEPS):
            states = (slopes @ weights > -linear).astype(np.float64)
            slopes = sigmoid(inputs := states @ weights.T + bias)
        values = states @ linear + softplus(inputs).sum(axis=1)
        self._start_value, self._start = values.max(), states[values.argmax()]
        self._start_answer = self._answer(self._start)

        # The first calls may compile the kernels, which should not come out of the time limit.
        search, no_numbers, no_boxes = self._search(), np.empty(0, dtype=np.int64), np.empty((0, *whole.shape))
        branch_kernel.open_orthants(self._arrays, search, self._columns, 0, no_numbers, np.empty(0))
        branch_kernel.fill_orthants(self._arrays, search, no_numbers, no_boxes)
        branch_kernel.explore(self._arrays, search, no_boxes, 0, 0)
        self._time_limit, self._started = time_limit, time.monotonic()

    def mode(self, task: int) -> PartialSum:
        kernel, arrays, search = self._kernel, self._arrays, self._search()
        boxes, nodes = self._first_boxes(task, search), 1 + _CALL_ENTRIES // (arrays.weights.size + 1000)
        while len(boxes):
            if time.monotonic() - self._started > self._time_limit:
                raise LimitError(f"the mode was not found in {self._time_limit:g} s; raise it with --time-limit")
            stack = np.empty((len(boxes) + nodes, *arrays.whole.shape))
            stack[: len(boxes)] = boxes
            boxes = stack[: kernel.explore(arrays, search, stack, len(boxes), nodes)]
        return self._answer(search.best_state) if search.best[0] > self._start_value else self._start_answer

    def _search(self) -> "Search":
        scratch = *np.empty((2, len(self._start))), *np.empty((4, self._model.hidden))
        return self._kernel.Search(np.array([self._start_value]), self._start.copy(), *scratch)

    def _first_boxes(self, task: int, search: "Search") -> Floats:
        """Return the orthants that may hold a better state or, if those are many, one box around them all."""
        kernel, arrays = self._kernel, self._arrays
        numbers = np.empty(1 << self._model.hidden - self._task_bits, dtype=np.int64)
        room = np.empty(kernel.COLUMNS)
        count = kernel.open_orthants(arrays, search, self._columns, task * len(numbers), numbers, room)
        if 4 * count <= len(numbers):
            boxes = np.empty((count, *arrays.whole.shape))
            return boxes[: kernel.fill_orthants(arrays, search, numbers[:count], boxes)]
        box, signs = arrays.whole.copy(), states_at(np.array([task]), self._task_bits)[0]
        low, high = box[:2, : self._task_bits]
        np.maximum(low, 0, out=low, where=signs == 1)
        np.minimum(high, 0, out=high, where=signs == 0)
        return box[None]

    def _answer(self, padded: Floats) -> PartialSum:
        state = padded[: self._model.visible]
        log = self._model.log_weights(state[None].astype(np.uint8))[:, 0]
        return PartialSum(log, state, self._kernel.TOLERANCE + 2 * self._arrays.rounding)
