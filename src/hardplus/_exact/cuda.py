"""The CUDA backend: hands the tables to kernel.cu through CuPy."""

import math
import queue
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._exact.gpu import own_gpu, require_gpu
from hardplus._exact.layout import Layer, Moments, Shape, factoring
from hardplus._exact.logs import normalised

# As in kernel.cu: a thread block of 128 takes a tile of 64 x 64 states.
_THREADS, _TILE_BITS = 128, 6
_TILE = 1 << _TILE_BITS
_MAX_COLUMN_BITS, _PANEL_ENTRY_BITS = 11, 21
# A range is a few milliseconds and some twenty waves of thread blocks, with 256 MB of row factors at most.
_MAX_RANGE_BITS, _ROW_ENTRY_BITS = 25, 24
# While one stream's range ends and is merged on the host, the other's keeps the card busy.
_STREAMS = 2
_KERNELS = "prepare_blocks", "sum_tiles", "weigh_tiles", "normalise", "unit_marginals"


def shape_for(layer: Layer) -> Shape | None:
    """Return None for a layer that does not fill one tile, or has too many units for a tile's tables."""
    unit_bits = layer.units.bit_length()
    if layer.digits < 2 * _TILE_BITS or not 0 < unit_bits <= _ROW_ENTRY_BITS - _TILE_BITS:
        return None
    column_bits = max(_TILE_BITS, min(_MAX_COLUMN_BITS, layer.digits // 2, _PANEL_ENTRY_BITS - unit_bits))
    range_bits = min(layer.digits, _MAX_RANGE_BITS, column_bits + _ROW_ENTRY_BITS - unit_bits)
    return Shape.of(layer, _TILE_BITS, column_bits, 1 << layer.digits - range_bits)


def source() -> str:
    return resources.files(__package__).joinpath("kernel.cu").read_text(encoding="utf-8")


class _Tables(NamedTuple):
    """What the kernels read. Factored units come before direct ones; an axis of 2 holds coarse and fine parts."""

    block_weights: Floats  # (2, bits that pick a block, units)
    block_linear: Floats  # (2, bits that pick a block)
    row_inputs: Floats  # (2, units, rows of a block)
    row_linear: Floats  # (2, rows of a block)
    column_linear: Floats  # (2, columns)
    panels: Floats  # (columns / panel width, factored units, panel width), holding e^l
    direct_inputs: Floats  # (2, direct units, columns), holding l
    floors: Floats
    ceilings: Floats
    segment_stops: Ints
    ln2: Floats  # (2,)
    places: Ints  # (units,): where each unit of the layer has gone


def _lay_out(layer: Layer, shape: Shape) -> _Tables:
    units, floors, ceilings, segment_stops = factoring(layer, shape)
    weights, factored = layer.weights[:, :, units], len(floors)
    rows, columns = (layer.counts(np.arange(layer.states(digits)), digits) for digits in (shape.rows, shape.columns))
    tables = _Tables(
        block_weights=weights[:, shape.blocks],
        block_linear=layer.linear[:, shape.blocks],
        row_inputs=weights[:, shape.rows].swapaxes(1, 2) @ rows.T + layer.bias[:, units, None],
        row_linear=layer.priors(rows, shape.rows),
        column_linear=layer.priors(columns, shape.columns),
        panels=_panels(np.exp(weights[:, shape.columns, :factored].sum(axis=0)), _TILE),
        direct_inputs=weights[:, shape.columns, factored:].swapaxes(1, 2) @ columns.T,
        floors=floors,
        ceilings=ceilings,
        segment_stops=segment_stops,
        ln2=layer.ln2,
        places=np.argsort(units),
    )
    return _Tables._make(np.ascontiguousarray(table) for table in tables)


def _panels(factors: Floats, width: int) -> Floats:
    """Turn e^w, shape (bits, units), into e^l. Products keep the last bits that a large exponent would lose."""
    bits, units = factors.shape
    panels = np.ones(((1 << bits) // width, units, width))
    for bit, factor in enumerate(factors[::-1, :, None]):
        size = 1 << bit
        if size < width:
            np.multiply(panels[0, :, :size], factor, out=panels[0, :, size : 2 * size])
        else:
            size //= width
            np.multiply(panels[:size], factor, out=panels[size : 2 * size])
    return panels


class _Workspace(NamedTuple):
    stream: Any
    base: Any  # (blocks, 2, units)
    shifts: Any  # (blocks, factored units, rows)
    row_terms: Any  # (blocks, 2, rows)
    totals: Any  # (3, tiles): a peak in two parts, and the weight beside it


class CudaBackend:
    def __init__(self, layer: Layer, shape: Shape) -> None:
        self._cupy = cupy = require_gpu()
        self._card, self._layer, self._size = own_gpu(cupy), layer, layer.states() // shape.tasks
        tables = _lay_out(layer, shape)
        self._places, self._units, factored = tables.places, layer.units, len(tables.floors)
        self._blocks, self._tiles = len(shape.blocks_of(layer, 0)), self._size // _TILE**2
        sizes = layer.units, factored, layer.states(shape.columns), tables.block_linear.shape[1], self._tiles
        self._workspaces: queue.SimpleQueue[_Workspace] = queue.SimpleQueue()
        with self._card:
            self._module = cupy.RawModule(code=source(), options=("--std=c++17",))
            self._kernels = {name: self._module.get_function(name) for name in _KERNELS}
            # Every kernel's first arguments, as in PARAMETERS in kernel.cu.
            self._tables = (*(cupy.asarray(table) for table in tables[:-1]), *map(np.int32, sizes))
            for _ in range(_STREAMS):
                shapes = (self._blocks, 2, layer.units), (self._blocks, factored, _TILE), (self._blocks, 2, _TILE)
                buffers = (cupy.empty(size) for size in (*shapes, (3, self._tiles)))
                self._workspaces.put(_Workspace(cupy.cuda.Stream(non_blocking=True), *buffers))
            self._card.synchronize()

    def log_sum(self, task: int) -> Floats:
        with self._workspace(task) as space:
            self._launch("sum_tiles", self._tiles, space, space.totals)
            totals = space.totals.get()
        return normalised(totals[:2], totals[2])[0]

    def shares(self, task: int) -> tuple[Floats, Ints, Floats]:
        with self._workspace(task) as space:
            log, shares = self._shares(space)
            return log, task * self._size + np.arange(self._size), shares.get()

    def mode(self, task: int) -> tuple[Floats, int]:
        with self._workspace(task) as space:
            log, shares = self._shares(space)
            best = int(shares.argmax())
            return log + np.array([0, math.log(float(shares[best]))]), task * self._size + best

    def moments(self, task: int) -> Moments:
        """Without the pairs."""
        with self._workspace(task) as space:
            log, shares = self._shares(space)
            active = self._cupy.empty((self._blocks, self._units))
            self._launch("unit_marginals", self._blocks * -(-self._units // _THREADS), space, shares, active)
            matrix = shares.reshape(-1, _TILE**2)
            rows, columns = matrix.sum(axis=1).get(), matrix.sum(axis=0).get()
            hidden = active.get().sum(axis=0)[self._places]
        counts = rows @ self._layer.counts(task * self._size + np.arange(len(rows)) * len(columns))
        counts += columns @ self._layer.counts(np.arange(len(columns)))
        return Moments(log, counts, hidden, np.zeros((self._layer.digits, 0)))

    def _shares(self, space: _Workspace) -> tuple[Floats, Any]:
        shares, fine = (self._cupy.empty(self._size) for _ in range(2))
        self._launch("weigh_tiles", self._tiles, space, space.totals, shares, fine)
        totals = space.totals.get()
        log = normalised(totals[:2], totals[2])[0]
        self._launch("normalise", self._tiles, space, shares, fine, *map(np.float64, log))
        space.stream.synchronize()
        return log, shares

    @contextmanager
    def _workspace(self, task: int) -> Iterator[_Workspace]:
        """Wait for a free stream, and fill its buffers with the rows of the range."""
        space = self._workspaces.get()
        try:
            self._card.use()
            with space.stream:
                self._launch("prepare_blocks", self._blocks, space, np.int64(task * self._blocks))
                yield space
        finally:
            self._workspaces.put(space)

    def _launch(self, name: str, thread_blocks: int, space: _Workspace, *arguments: Any) -> None:
        everything = *self._tables, space.base, space.shifts, space.row_terms, *arguments
        self._kernels[name]((thread_blocks,), (_THREADS,), everything)
