"""Sets of Markov chains that can be run and looked at, and block Gibbs from states that the caller holds."""

import hashlib
from typing import Protocol
from weakref import WeakKeyDictionary

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.executors import Executor
from hardplus._model import RBM
from hardplus._sampling.block import BlockPath
from hardplus._sampling.cuda import CudaPath
from hardplus._sampling.paths import Path, Streams, advance_all, independent_bits
from hardplus._sampling.preparing import clipped

# Laying a model out takes as long as thousands of sweeps, and callers come back with the same one.
_paths: "WeakKeyDictionary[RBM, dict[str, BlockPath]]" = WeakKeyDictionary()


class Chains(Protocol):
    @property
    def cost(self) -> float:
        """The estimated seconds of one core for a sweep of all the chains."""

    @property
    def can_cross_barriers(self) -> bool | None:
        """Whether the chains have shown that they can cross barriers, or None if these have no way to."""

    def run(self, sweeps: int) -> Bits:
        """Move on, and return the visible states, shape (chains, visible)."""

    def tune(self) -> None:
        """Adapt to the sweeps since the last call. Only the warm-up calls it."""


class IndependentChains:
    """Chains at beta = 1 that do not interact."""

    can_cross_barriers = None

    def __init__(self, path: Path, chains: int, peak: Floats, rng: np.random.Generator, executor: Executor) -> None:
        self._path, self._rng, self._executor = path, rng, executor
        self._states, self._streams = first_states(path, chains, peak, rng), Streams.drawn(rng)
        self.cost = chains * path.sweep * path.cost

    def run(self, sweeps: int) -> Bits:
        steps = sweeps * self._path.sweep
        advance_all(self._path, self._states, np.ones(len(self._states)), steps, self._streams, self._executor)
        self._streams = self._streams._replace(clock=self._streams.clock + steps)
        return self._path.visible(self._states, self._rng)

    def tune(self) -> None:
        pass


def block_path(model: RBM, device: str) -> BlockPath:
    paths = _paths.setdefault(model, {})
    if device not in paths:
        # A copy, since a path that held the model itself would keep it, and this entry, alive for ever.
        copy = clipped(RBM(model.weights, model.visible_bias, model.hidden_bias))
        paths[device] = (CudaPath if device == "cuda" else BlockPath)(copy, np.zeros(model.visible + model.hidden))
    return paths[device]


def advance_chains(model: RBM, visible: Bits, sweeps: int, seed: int, device: str, executor: Executor) -> Bits:
    states = np.hstack([visible, np.zeros((len(visible), model.hidden), dtype=np.uint8)])
    streams = Streams(stream_key(seed, visible))
    advance_all(block_path(model, device), states, np.ones(len(states)), 2 * sweeps, streams, executor)
    return np.ascontiguousarray(states[:, : model.visible])


def stream_key(seed: int, visible: Bits) -> int:
    """Mix the states into the seed, or a loop that passes one seed would get the same noise at every turn."""
    digest = hashlib.blake2b(f"{seed:x} ".encode() + np.packbits(visible).tobytes(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def first_states(path: Path, chains: int, peak: Floats, rng: np.random.Generator) -> Bits:
    """Return random states, but every eighth near a peak: chains from noise can all fall into one wrong valley."""
    states = independent_bits(path.fields, chains, rng)
    states[1::8] = independent_bits(path.own_entries(peak), len(states[1::8]), rng)
    return states
