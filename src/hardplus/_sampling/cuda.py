"""Block Gibbs on an NVIDIA GPU, through CuPy. The kernel is block.cu."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._core.errors import LimitError
from hardplus._exact.gpu import GIBBS_CAPABILITY, own_gpu, require_gpu
from hardplus._model import RBM
from hardplus._sampling.block import BlockPath, stored, suits_short_rows
from hardplus._sampling.block_kernel import Tables
from hardplus._sampling.paths import Path, Streams

# As in block.cu.
_SIDE, _BLOCK_THREADS, _BLOCK_CHAINS, _BLOCK_UNITS = 16, 128, 128, 64
_MOST_WEIGHTS = 1 << 27

_uploads: "WeakKeyDictionary[CudaPath, list[tuple[Any, ...]]]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class CudaPath(BlockPath):
    moves = "block Gibbs, on a GPU"
    min_group = 16384

    @cached_property
    def cost(self) -> float:
        return 1e-9 + 2e-14 * self.model.visible * self.model.hidden

    def advance(self, states: Bits, betas: Floats, steps: int, streams: Streams) -> Floats:
        if not (steps and self.model.visible and self.model.hidden):
            return super().advance(states, betas, steps, streams)
        cupy = require_gpu(GIBBS_CAPABILITY)
        with own_gpu(cupy):
            return self._advance_on(cupy, states, betas, steps, streams)

    def _advance_on(self, cupy: Any, states: Bits, betas: Floats, steps: int, streams: Streams) -> Floats:
        if self not in _uploads:
            _uploads[self] = [tuple(map(cupy.asarray, _operands(self.tables, layer))) for layer in range(2)]
        tables, operands, count = self.tables, _uploads[self], len(states)
        chains = -(-count // _BLOCK_CHAINS) * _BLOCK_CHAINS
        sizes, widths = (self.model.visible, self.model.hidden), np.diff(tables.bounds).tolist()
        whole, ends = cupy.asarray(states), cupy.zeros((chains, 2), np.float64)
        parts, layers = (whole[:, : sizes[0]], whole[:, sizes[0] :]), []
        for part, width in zip(parts, widths, strict=True):
            bits = cupy.zeros((chains, width), np.uint8)
            bits[:count, : part.shape[1]] = part
            layers.append(_tiled(bits))
        potentials = cupy.zeros(chains, np.int64)

        def launch(layer: int, depth: int, progress: float, clock: int) -> None:
            shape = map(np.int32, (depth, widths[layer], sizes[layer], tables.bounds[layer], self.annealed))
            numbers = np.float64(tables.step), np.float64(progress)
            counters = np.int64(streams.key), np.uint32(streams.chain), np.int64(clock)
            arrays = layers[1 - layer], layers[layer], *operands[layer], ends, potentials
            arguments = *arrays, *shape, *numbers, *counters
            _kernel(cupy)((chains // _BLOCK_CHAINS * (widths[layer] // _BLOCK_UNITS),), (_BLOCK_THREADS,), arguments)

        if self.annealed:
            # The potential at the start. Only the hidden layer's sums take in the weights, so that they count once.
            launch(0, 0, 0.0, 0)
            launch(1, widths[0], 0.0, 0)
        results = np.zeros(betas.shape)
        for segment in range(len(betas) - 1):
            ends[:count], totals = cupy.asarray(betas[segment : segment + 2].T.copy()), cupy.zeros(chains, np.float64)
            for step in range(steps):
                if self.annealed:
                    totals += potentials
                launch(1 - step % 2, widths[step % 2], (step + 1) / steps, streams.clock + segment * steps + step)
            results[1 + segment] = totals.get()[:count]
        results[0] = potentials.get()[:count]
        for part, tiles in zip(parts, layers, strict=True):
            part[:] = tiles.transpose(0, 2, 1, 3).reshape(chains, -1)[:count, : part.shape[1]]
        states[:] = whole.get()
        return results * tables.step

    def _layout(self) -> tuple[RBM, bool]:
        if self.model.visible * self.model.hidden > _MOST_WEIGHTS:
            raise LimitError("the GPU kernel stores all weights, zeros too, and this model has too many: use the CPU")
        return stored(self.model, as_sparse=False), True


def moved_to_gpu(path: Path) -> Path:
    """Return the same annealing path on a GPU, if it is block Gibbs and 16 bits are enough for its weights."""
    if not isinstance(path, BlockPath) or path.model.visible * path.model.hidden > _MOST_WEIGHTS:
        return path
    is_fit = suits_short_rows(stored(path.model, as_sparse=False))
    return CudaPath(path.model, path.fields, path.annealed) if is_fit else path


@cache
def _kernel(cupy: Any) -> Any:
    source = resources.files(__package__).joinpath("block.cu").read_text(encoding="utf-8")
    return cupy.RawModule(code=source).get_function("draw_layer")


def _tiled(matrix: Any) -> Any:
    rows, columns = matrix.shape
    return matrix.reshape(rows // _SIDE, _SIDE, columns // _SIDE, _SIDE).transpose(0, 2, 1, 3).copy()


def _operands(tables: Tables, layer: int) -> tuple[Any, ...]:
    """Return what the kernel reads of the model when it draws this layer."""
    width = tables.bounds[layer + 1] - tables.bounds[layer]
    exact, weights = tables.dense.T if layer else tables.dense, np.zeros((width, tables.bounds[2] - width))
    weights[: exact.shape[0], : exact.shape[1]] = exact
    rounded = np.rint(weights / tables.step).astype(np.int16)
    high = (rounded + 128) >> 8
    planes = np.stack([_tiled(rounded - (high << 8)), _tiled(high)], axis=1).astype(np.int8)
    return planes, weights, tables.shifts, tables.floors, tables.slack, tables.fields, tables.slopes
