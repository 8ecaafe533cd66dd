"""Block Gibbs from states that the caller holds."""

import hashlib
from weakref import WeakKeyDictionary

import numpy as np

from hardplus._core.arrays import Bits
from hardplus._exact.executors import Executor
from hardplus._model import RBM
from hardplus._sampling.block import BlockPath
from hardplus._sampling.paths import Streams
from hardplus._sampling.preparing import tamed
from hardplus._sampling.running import hold

# Laying a model out takes as long as thousands of sweeps, and callers come back with the same one.
_paths: "WeakKeyDictionary[RBM, dict[str, BlockPath]]" = WeakKeyDictionary()


def block_path(model: RBM, device: str) -> BlockPath:
    paths = _paths.setdefault(model, {})
    if device not in paths:
        # A copy, since a path that held the model itself would keep it, and this entry, alive for ever.
        copy = tamed(RBM(model.weights, model.visible_bias, model.hidden_bias))
        fields = np.zeros(model.visible + model.hidden)
        if device == "cuda":
            from hardplus._sampling.cuda import CudaPath

            paths[device] = CudaPath(copy, fields)
        else:
            paths[device] = BlockPath(copy, fields)
    return paths[device]


def advance_chains(model: RBM, visible: Bits, sweeps: int, seed: int, device: str, executor: Executor) -> Bits:
    states = np.hstack([visible, np.zeros((len(visible), model.hidden), dtype=np.uint8)])
    streams = Streams(stream_key(seed, visible))
    hold(block_path(model, device), states, np.ones(len(states)), 2 * sweeps, streams, executor)
    return np.ascontiguousarray(states[:, : model.visible])


def stream_key(seed: int, visible: Bits) -> int:
    """Mix the states into the seed, or a loop that passes one seed would get the same noise at every turn."""
    digest = hashlib.blake2b(f"{seed:x} ".encode() + np.packbits(visible).tobytes(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)
