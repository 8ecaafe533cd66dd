"""What every sampler moves along: a line of distributions from independent bits to the model."""

import math
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.executors import Executor

_LONGEST_CALL = 0.2
# A kernel may move up to so many chains together, if a call has them.
BLOCK_CHAINS = 128


class Streams(NamedTuple):
    """Where a call's random numbers come from. Its chains are numbered from `chain`, and its steps from `clock`."""

    key: int
    chain: int = 0
    clock: int = 0

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Streams":
        return cls(int(rng.integers(-(1 << 63), 1 << 63)))


class Path(Protocol):
    """At inverse temperature beta a state s weighs exp(fields.s + beta potential(s)).

    At beta = 1 that is the model. The model's offset is left out.
    """

    @property
    def moves(self) -> str:
        """A name for the moves, for people."""

    @property
    def fields(self) -> Floats:
        """Shape (bits of a state,)."""

    @property
    def sweep(self) -> int:
        """The steps in a sweep."""

    @property
    def cost(self) -> float:
        """The seconds that one core takes for a step, guessed from the model alone so that a seed decides a run."""

    @property
    def min_group(self) -> int:
        """The fewest chains worth a call of `advance`."""

    def advance(self, states: Bits, betas: Floats, steps: int, streams: Streams) -> Floats:
        """Move states, shape (chains, bits), in place, taking `steps` from each row of `betas` to the next.

        `betas` has shape (segments + 1, chains), and so has the result: the potentials at the end, then for each
        segment their sum before each step. Beta changes just before a step. With `steps` even, the process read
        backwards is that of the reversed betas and the negated clock.
        """

    def exact_potential(self, states: Bits, reported: Floats) -> Floats:
        """Return the model's own potential, where `advance` reported that of rounded weights."""

    def own_entries(self, units: Floats) -> Floats:
        """Return the entries of shape (visible + hidden,) that stand for the bits of a state."""

    def visible(self, states: Bits, rng: np.random.Generator) -> Bits:
        """Turn draws at beta = 1 into draws of the model's visible layer."""


def independent_bits(inputs: Floats, count: int, rng: np.random.Generator) -> Bits:
    """Return `count` rows of bits with these log-odds."""
    return (rng.logistic(size=(count, inputs.shape[-1])) < inputs).view(np.uint8)


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return zeros that begin on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, dtype=np.uint8)
    skip = -memory.ctypes.data % 64
    return memory[skip : skip + size].view(dtype).reshape(shape)


def chain_groups(path: Path, chains: int, steps: int, executor: Executor) -> list[slice]:
    """Cut the chains into groups for an executor. A chain's result does not depend on the group that it is in."""
    seconds = max(steps, 1) * path.cost
    shared = max(-(-chains // executor.cores), int(executor.batch_seconds / 10 / seconds))
    size = max(path.min_group, min(shared, int(10 * executor.batch_seconds / seconds)))
    return [slice(first, first + size) for first in range(0, chains, size)]


def advance_all(path: Path, states: Bits, betas: Floats, steps: int, streams: Streams, executor: Executor) -> Floats:
    """Move states in place, on this machine, each at its own fixed beta. Return their potentials."""
    potentials, ends = np.empty(len(states)), np.stack([betas, betas])
    # Short calls, since a kernel cannot be interrupted.
    together = max(path.min_group, min(len(states), BLOCK_CHAINS))
    longest = 2 * max(1, int(_LONGEST_CALL / path.cost / together / 2))

    def run(done: int, group: slice) -> None:
        own = Streams(streams.key, streams.chain + group.start, streams.clock + done)
        potentials[group] = path.advance(states[group], ends[:, group], min(longest, steps - done), own)[0]

    groups = chain_groups(path, len(states), min(longest, steps), executor)
    for done in range(0, steps, longest):
        job = partial(run, done)
        list(executor.map(job, groups) if len(groups) > 1 and path.min_group == 1 else map(job, groups))
    return potentials
