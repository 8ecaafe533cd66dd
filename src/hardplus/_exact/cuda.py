"""The CUDA backend: hands the tables to kernel.cu through CuPy."""

import queue
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._exact.gpu import own_gpu, require_gpu
from hardplus._exact.layout import Layer, Shape, lay_out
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
    if layer.bits < 2 * _TILE_BITS or not 0 < unit_bits <= _ROW_ENTRY_BITS - _TILE_BITS:
        return None
    column_bits = max(_TILE_BITS, min(_MAX_COLUMN_BITS, layer.bits // 2, _PANEL_ENTRY_BITS - unit_bits))
    range_bits = min(layer.bits, _MAX_RANGE_BITS, column_bits + _ROW_ENTRY_BITS - unit_bits)
    return Shape(_TILE_BITS, column_bits, range_bits)


def source() -> str:
    return resources.files(__package__).joinpath("kernel.cu").read_text(encoding="utf-8")


class _Workspace(NamedTuple):
    stream: Any
    base: Any  # (blocks, 2, units)
    shifts: Any  # (blocks, factored units, rows)
    row_terms: Any  # (blocks, 2, rows)
    totals: Any  # (3, tiles): a peak in two parts, and the weight beside it


class CudaBackend:
    def __init__(self, layer: Layer, shape: Shape) -> None:
        self._cupy = cupy = require_gpu()
        self._card, self._shape = own_gpu(cupy), shape
        tables = lay_out(layer, shape, _TILE)
        self._places, self._units, factored = tables.places, layer.units, len(tables.floors)
        self._blocks = shape.blocks(0)[1]
        self._tiles = self._blocks << (shape.column_bits - _TILE_BITS)
        sizes = layer.units, factored, 1 << shape.column_bits, tables.block_linear.shape[1], self._tiles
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

    def log_sum(self, start: int) -> Floats:
        with self._workspace(start) as space:
            self._launch("sum_tiles", self._tiles, space, space.totals)
            totals = space.totals.get()
        return normalised(totals[:2], totals[2])[0]

    def shares(self, start: int) -> tuple[Floats, Any]:
        with self._workspace(start) as space:
            return self._shares(space)

    def marginals(self, start: int) -> tuple[Floats, Any, Floats]:
        with self._workspace(start) as space:
            log, shares = self._shares(space)
            active = self._cupy.empty((self._blocks, self._units))
            self._launch("unit_marginals", self._blocks * -(-self._units // _THREADS), space, shares, active)
            return log, shares, active.get().sum(axis=0)[self._places]

    def _shares(self, space: _Workspace) -> tuple[Floats, Any]:
        shares, fine = (self._cupy.empty(1 << self._shape.range_bits) for _ in range(2))
        self._launch("weigh_tiles", self._tiles, space, space.totals, shares, fine)
        totals = space.totals.get()
        log = normalised(totals[:2], totals[2])[0]
        self._launch("normalise", self._tiles, space, shares, fine, *map(np.float64, log))
        space.stream.synchronize()
        return log, shares

    @contextmanager
    def _workspace(self, start: int) -> Iterator[_Workspace]:
        """Wait for a free stream, and fill its buffers with the rows of the range."""
        space = self._workspaces.get()
        try:
            # Not `with`: the caller goes on to work with the shares, on the same card.
            self._card.use()
            with space.stream:
                self._launch("prepare_blocks", self._blocks, space, np.int64(self._shape.blocks(start)[0]))
                yield space
        finally:
            self._workspaces.put(space)

    def _launch(self, name: str, thread_blocks: int, space: _Workspace, *arguments: Any) -> None:
        everything = *self._tables, space.base, space.shifts, space.row_terms, *arguments
        self._kernels[name]((thread_blocks,), (_THREADS,), everything)
