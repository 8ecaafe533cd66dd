"""The CPU's backend of enumeration: packs a layer's numbers for the numba loops, and reads their answers."""

import math
import threading
from functools import cached_property

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._exact.kernel import COLUMNS, ROWS, STRIP, Tables, aligned, fill_panels, heavy_states, weigh_blocks
from hardplus._exact.layout import SATURATION, Layer, Moments, Shape, factoring
from hardplus._exact.logs import normalised
from hardplus._exact.moments_kernel import MomentSums

# The states that are left out hold less than this share of their task: of its sum, and of its moments and draws.
_LOST_FROM_SUM, _LOST_FROM_MOMENTS = 2.0**-53, 1e-12


class NumbaBackend:
    def __init__(self, layer: Layer, shape: Shape) -> None:
        self._layer, self._shape = layer, shape
        self._units, floors, ceilings, stops = factoring(layer, shape)
        self._weights, self._factored = np.ascontiguousarray(layer.weights[:, :, self._units]), len(floors)
        self._row_counts, row_priors = self._padded(shape.rows, ROWS)
        self._column_counts, column_priors = self._padded(shape.columns, COLUMNS)
        blocks = -(-layer.states(shape.blocks) // shape.tasks)
        self._size = blocks * len(self._row_counts) * len(self._column_counts)

        rows, columns = _tiled(self._row_counts, ROWS), _tiled(self._column_counts, COLUMNS)
        panels = aligned(len(columns) * self._factored * COLUMNS).reshape(len(columns), -1, COLUMNS)
        fill_panels(np.ascontiguousarray(self._weights[:, shape.columns, : self._factored]), columns, panels)
        by_unit = self._weights.swapaxes(1, 2)[:, None]
        direct = aligned(2 * len(columns) * (layer.units - self._factored) * COLUMNS).reshape(
            2, len(columns), -1, COLUMNS
        )
        np.matmul(by_unit[:, :, self._factored :, shape.columns], columns, out=direct)
        # The first pass leaves out the direct units' tails and fine parts, and the mantissa, and it rounds.
        fine = layer.copies @ np.abs(layer.weights[1]).sum(axis=1) + np.abs(layer.bias[1]).sum()
        self.rounding = float(fine + (layer.units + 8) * layer.grid)
        doubt = 2 * self.rounding + math.log(2) * (1 + layer.is_soft * (layer.units - self._factored))
        self._tables = Tables(
            row_inputs=np.ascontiguousarray(by_unit[..., shape.rows] @ rows + layer.bias[:, None, self._units, None]),
            row_priors=row_priors,
            column_priors=column_priors,
            panels=panels,
            direct_inputs=direct,
            floors=floors,
            ceilings=ceilings,
            segment_stops=stops,
            ln2=layer.ln2,
            saturation=SATURATION * layer.is_soft,
            depth=doubt + math.log(self._size / _LOST_FROM_SUM),
        )
        # Each thread writes its lists over its last ones: fresh pages would cost as much as filling them.
        self._scratch = threading.local()

    def log_sum(self, task: int) -> Floats:
        weights = np.empty((len(self._row_counts) * STRIP // COLUMNS, COLUMNS))
        strips = self._weigh(task, -math.inf, np.empty((0, 2), dtype=np.int64), weights)[0]
        return normalised(strips.T[:2], strips[:, 2])[0]

    def shares(self, task: int, floor: float = -math.inf) -> tuple[Floats, Ints, Floats]:
        """States whose log-weight is under `floor`, by their hardplus, may be left out."""
        log, (rows, columns), shares = self._heavy_states(task, floor - self.rounding)
        blocks, rows = np.divmod(rows, len(self._row_counts))
        layer, shape = self._layer, self._shape
        rows += (blocks + shape.blocks_of(layer, task).start) * layer.states(shape.rows)
        return log, rows * layer.states(shape.columns) + columns, shares

    def mode(self, task: int) -> tuple[Floats, int]:
        log, numbers, shares = self.shares(task)
        return log + np.array([0, math.log(shares.max())]), int(numbers[shares.argmax()])

    def moments(self, task: int) -> Moments:
        log, (rows, columns), shares = self._heavy_states(task, -math.inf)
        blocks, own = self._block_counts(task), self._row_counts
        row_counts = np.hstack([np.repeat(blocks, len(own), axis=0), np.tile(own, (len(blocks), 1))])
        return self._sums.of(log, row_counts, rows, columns, shares)

    @cached_property
    def _sums(self) -> MomentSums:
        return MomentSums(self._layer, self._shape)

    def _padded(self, digits: slice, tile: int) -> tuple[Floats, Floats]:
        """Return the counts and the priors of all states of some digits, and of weightless ones that fill a tile."""
        states = self._layer.states(digits)
        counts = self._layer.counts(np.arange(states + -states % tile), digits)
        priors = self._layer.priors(counts, digits)
        priors[0, states:] = -np.inf
        return counts, priors

    def _block_counts(self, task: int) -> Floats:
        blocks = self._shape.blocks_of(self._layer, task)
        return self._layer.counts(np.arange(blocks.start, blocks.stop), self._shape.blocks)

    def _weigh(self, task: int, floor: float, places: Ints, weights: Floats) -> tuple[Floats, Ints]:
        counts, digits = self._block_counts(task), self._shape.blocks
        bases = np.ascontiguousarray((counts @ self._weights[:, digits]).swapaxes(0, 1))
        return weigh_blocks(self._tables, bases, self._layer.priors(counts, digits), floor, places, weights)

    def _heavy_states(self, task: int, floor: float) -> tuple[Floats, Ints, Floats]:
        """Return the task's log-weight, and the rows, the columns and the shares of the states that count."""
        if not hasattr(self._scratch, "lists"):
            groups, size = self._size // COLUMNS, self._size + 1
            lists = np.empty((groups, 2), np.int64), np.empty((groups, COLUMNS)), np.empty((2, size), np.int64)
            self._scratch.lists = *lists, np.empty(size)
        places, weights, states, shares = self._scratch.lists
        strips, ends = self._weigh(task, floor, places, weights)
        if not len(strips):
            return np.array([-math.inf, 0]), states[:, :0], shares[:0]
        log, strip_shares = normalised(strips.T[:2], strips[:, 2])
        least = _LOST_FROM_MOMENTS / self._size
        count = heavy_states(places, weights, ends, strip_shares / strips[:, 2], least, states, shares)
        return log, states[:, :count], shares[:count]


def _tiled(counts: Floats, width: int) -> Floats:
    """Turn shape (states, digits) into (states / width, digits, width)."""
    return np.ascontiguousarray(counts.reshape(len(counts) // width, width, -1).swapaxes(1, 2))
