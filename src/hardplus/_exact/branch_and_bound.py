"""The mode of a model with few hidden units and many visible ones, by branch and bound.

A node is a box of hidden inputs. On it each softplus lies under its chord, which makes g linear in x, so the bound's
maximum takes one sign for each variable. Lagrange multipliers tilt the chords against states outside the box.
"""

import math
import time
from functools import partial

import numpy as np

from hardplus._core.arrays import Floats, numbered_states
from hardplus._core.errors import LimitError
from hardplus._exact.logs import sigmoid
from hardplus._exact.route import PartialSum, Requirements, Route
from hardplus._exact.submodel import Submodel
from hardplus._support.numerics import softplus

_MAX_UNITS = 62
_UNITS_A_TASK, _UNITS_A_ROW = 12, 6
_BATCH_ENTRIES = 1 << 17
_CLIMBS, _CLIMB_STEPS = 256, 30
_DUAL_STEPS = 3
_TOLERANCE = 1e-11
# A guess: trained models take a few times less, and those with very small weights can take far more.
_SECONDS_AN_ENTRY, _ENTRIES_A_NODE, _LEAST_SECONDS = 5e-9, 400, 0.05

# Boxes have shape (count, 3, hidden): the low ends, the high ends, and the duals, or Lagrange multipliers.
_LOW, _HIGH, _DUAL = range(3)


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
        self._model, self._time_limit, self._started = model, time_limit, time.monotonic()
        self._weights = model.weights.toarray(order="C")
        self._sizes = np.abs(self._weights)
        self._linear, self._bias = model.visible_bias[0], model.hidden_bias[0]
        self._task_bits, self._free_bits = task_bits, model.hidden - task_bits
        # The search is in plain floats, so its bounds are only this good.
        self._rounding = 2.0**-50 * (self._sizes.sum() + np.abs(self._linear).sum() + np.abs(self._bias).sum())
        ends = [side(self._weights, 0).sum(axis=0) + self._bias for side in (np.minimum, np.maximum)]
        self._whole = np.stack([ends[0] - self._rounding, ends[1] + self._rounding, np.zeros(model.hidden)])

        slopes = np.random.default_rng(0).integers(0, 2, (_CLIMBS, model.hidden)).astype(np.float64)
        for _ in range(_CLIMB_STEPS):
            states, inputs, values = self._best_states(slopes)
            slopes = sigmoid(inputs)
        self._start = float(values.max()), states[values.argmax()]

    def mode(self, task: int) -> PartialSum:
        best, pending = self._start, [self._first_boxes(task)]
        batch = max(1, _BATCH_ENTRIES // (self._model.visible + self._model.hidden))
        while pending:
            if time.monotonic() - self._started > self._time_limit:
                raise LimitError(f"the mode was not found in {self._time_limit:g} s; raise it with --time-limit")
            boxes = pending.pop()
            if len(boxes) > batch:
                pending.append(boxes[batch:])
            best, boxes, inputs = self._bound(self._narrowed(boxes[:batch]), best)
            if len(boxes):
                pending.append(_halves(boxes, inputs))
        log = self._model.log_weights(best[1][None].astype(np.uint8))[:, 0]
        return PartialSum(log, best[1], _TOLERANCE + 2 * self._rounding)

    def _first_boxes(self, task: int) -> Floats:
        """Return the orthants that may hold a better state or, if those are many, one box around them all.

        In the orthant of hidden state h, g is at most the best energy with that h, and ln 2 for each unit.
        """
        signs = numbered_states(task << self._free_bits, (task + 1) << self._free_bits, self._model.hidden)
        width = 1 << min(self._free_bits, _UNITS_A_ROW)
        rows = signs[::width] @ self._weights.T + self._linear
        columns = (signs[:width] - signs[0]) @ self._weights.T
        # max(r + c, 0) is max(r, -c) + c, which is one pass less.
        scratch, against = np.empty_like(columns), -columns
        energies = np.array([np.maximum(row, against, out=scratch).sum(axis=1) for row in rows]) + columns.sum(axis=1)
        bounds = energies.ravel() + signs @ self._bias + self._model.hidden * math.log(2)
        signs = signs[bounds + self._rounding > self._start[0]]
        if 4 * len(signs) > len(bounds):
            signs = signs[:1, : self._task_bits]
        boxes = np.tile(self._whole, (len(signs), 1, 1))
        low, high = boxes[:, _LOW, : signs.shape[1]], boxes[:, _HIGH, : signs.shape[1]]
        np.maximum(low, 0, out=low, where=signs == 1)
        np.minimum(high, 0, out=high, where=signs == 0)
        return boxes

    def _best_states(self, slopes: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the state that is best if each softplus were a line of this slope, with its inputs and its g."""
        states = (slopes @ self._weights.T > -self._linear).astype(np.float64)
        inputs = states @ self._weights + self._bias
        return states, inputs, states @ self._linear + softplus(inputs).sum(axis=1)

    def _bound(self, boxes: Floats, best: tuple[float, Floats]) -> tuple[tuple[float, Floats], Floats, Floats]:
        """Return the best state so far, the boxes that may hold a better one, and the inputs at their bounds."""
        inputs = boxes[:, _LOW]
        for _ in range(_DUAL_STEPS):
            if not len(boxes):
                break
            low, high, duals = boxes.swapaxes(0, 1)
            slopes = _chords(low, high)
            states, inputs, values = self._best_states(slopes + duals)
            if values.max() > best[0]:
                best = float(values.max()), states[values.argmax()]
            outside = inputs - np.where(duals < 0, high, np.where(duals > 0, low, np.clip(inputs, low, high)))
            heights = np.maximum(softplus(low) - slopes * low, softplus(high) - slopes * high)
            leads = values - best[0] + (heights + slopes * inputs - softplus(inputs) + duals * outside).sum(axis=1)
            # Polyak's step, toward a bound no higher than the best state.
            steps = 1.5 * leads / np.maximum((outside**2).sum(axis=1), 1e-30)
            moved = np.clip(duals - steps[:, None] * outside, -1, 1)
            duals[:] = np.where(moved * duals < 0, 0, moved)
            is_open = leads > _TOLERANCE + self._rounding
            boxes, inputs = boxes[is_open], inputs[is_open]
        return best, boxes, inputs

    def _narrowed(self, boxes: Floats) -> Floats:
        """Shrink the small boxes to where a mode could be, and drop those that are empty.

        g is convex, so at a mode each variable follows the sign of g's gradient. A small box settles most signs.
        """
        low, high = sigmoid(boxes[:, _LOW]), sigmoid(boxes[:, _HIGH])
        small = np.flatnonzero((high - low).max(axis=1, initial=0) < 0.3)
        fields = (low + high)[small] / 2 @ self._weights.T + self._linear
        is_free = np.abs(fields) <= (high - low)[small] / 2 @ self._sizes.T + self._rounding
        middles = np.where(is_free, 0.5, fields > 0) @ self._weights + self._bias
        radii = is_free.astype(np.float64) @ self._sizes / 2 + self._rounding
        boxes[small, _LOW] = np.maximum(boxes[small, _LOW], middles - radii)
        boxes[small, _HIGH] = np.minimum(boxes[small, _HIGH], middles + radii)
        # Where the chords are as good as exact, a dual could only keep the box open.
        is_flat = (high - low) * (boxes[:, _HIGH] - boxes[:, _LOW]) < _TOLERANCE
        boxes[is_flat.all(axis=1), _DUAL] = 0
        return boxes[np.all(boxes[:, _LOW] <= boxes[:, _HIGH], axis=1)]


def _chords(low: Floats, high: Floats) -> Floats:
    slopes: Floats = np.clip((softplus(high) - softplus(low)) / np.maximum(high - low, 1e-300), 0, 1)
    return slopes


def _halves(boxes: Floats, inputs: Floats) -> Floats:
    """Split each box along the unit whose chord is worst, at the place where that is furthest from softplus."""
    low, high = boxes[:, _LOW], boxes[:, _HIGH]
    slopes = np.clip(_chords(low, high), 1e-15, 1 - 1e-15)
    margin = np.minimum((high - low) / 4, 0.5)
    points = np.clip(np.log(slopes / (1 - slopes)), low + margin, high - margin)
    here, worst = (softplus(low) + slopes * (y - low) - softplus(y) for y in (np.clip(inputs, low, high), points))
    rows, units = np.arange(len(boxes)), (2 * here + worst).argmax(axis=1)
    lower, upper = boxes.copy(), boxes.copy()
    lower[rows, _HIGH, units] = upper[rows, _LOW, units] = points[rows, units]
    return np.concatenate([lower, upper])
