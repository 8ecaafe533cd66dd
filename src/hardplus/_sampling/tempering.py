"""Replica exchange on a ladder that tunes itself (Syed, Bouchard-Cote, Deligiannidis and Doucet, 2022).

Even and odd pairs of rungs swap in turn, so a replica keeps its direction and crosses the ladder in linear time. The
rungs move until all swaps are rejected equally often, and multiply until that is less than half of the time.
"""

import math
from dataclasses import replace

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.executors import Executor
from hardplus._sampling.annealing import equalised
from hardplus._sampling.block import BlockPath
from hardplus._sampling.chains import first_states
from hardplus._sampling.paths import Streams, advance_all, independent_bits
from hardplus._sampling.pilots import Schedule

_FIRST_RUNGS, _FEWEST_RUNGS, _MOST_RUNGS = 12, 3, 200
_RUNGS_A_REJECTION = 2.5
# The fewest steps between swaps, so that a round's fixed costs do not dominate.
_BLOCK_STEPS, _COLLAPSED_STEPS = 8, 16
_ROUND_SECONDS = 1e-4


class ParallelTempering:
    """A ladder for each chain, all with the same rungs. The last rung is the model, and the first independent bits."""

    _rounds: int
    _arrivals: int

    def __init__(
        self, schedule: Schedule, chains: int, peak: Floats, rng: np.random.Generator, executor: Executor
    ) -> None:
        path = schedule.path
        is_block = isinstance(path, BlockPath)
        # Samples must come from the model itself, and not from its rounded weights.
        self._path = replace(path, annealed=False) if isinstance(path, BlockPath) else path
        self._steps = _BLOCK_STEPS if is_block else max(path.sweep, _COLLAPSED_STEPS)
        self._rng, self._executor, self._streams = rng, executor, Streams.drawn(rng)
        self.betas = equalised(schedule.knots, np.ones(len(schedule.knots) - 1), _FIRST_RUNGS, 0.0)
        self._states = independent_bits(path.fields, _FIRST_RUNGS * chains, rng).reshape(_FIRST_RUNGS, chains, -1)
        self._states[-1] = first_states(path, chains, peak, rng)
        self._forget()

    @property
    def cost(self) -> float:
        # Setting up a replica and weighing it cost about as much as its steps.
        return _ROUND_SECONDS + 2 * self._fresh.size * self._steps * self._path.cost

    @property
    def can_cross_barriers(self) -> bool:
        """Whether replicas drawn afresh at the bottom have reached the top, twice for each ladder."""
        return bool(self._arrivals >= 2 * self._fresh.shape[1])

    def run(self, sweeps: int) -> Bits:
        rungs, chains, bits = self._states.shape
        flat, betas = self._states.reshape(rungs * chains, bits), np.repeat(self.betas, chains)
        for _ in range(sweeps):
            self._states[0], self._fresh[0] = independent_bits(self._path.fields, chains, self._rng), True
            potentials = advance_all(self._path, flat, betas, self._steps, self._streams, self._executor)
            self._streams = self._streams._replace(clock=self._streams.clock + self._steps)
            self._swap(self._path.exact_potential(flat, potentials).reshape(rungs, chains))
        return self._path.visible(self._states[-1], self._rng)

    def tune(self) -> None:
        rejections = self._rejections / max(self._rounds, 1)
        rungs = min(max(math.ceil(_RUNGS_A_REJECTION * rejections.sum()) + 1, _FEWEST_RUNGS), _MOST_RUNGS)
        betas = equalised(self.betas, rejections, rungs, 0.1)
        self._states, self.betas = self._states[np.searchsorted(self.betas[:-1], betas)], betas
        self._forget()

    def _swap(self, potentials: Floats) -> None:
        with np.errstate(under="ignore"):
            chances = np.exp(np.minimum(0, -np.diff(self.betas)[:, None] * np.diff(potentials, axis=0)))
        self._rejections += 1 - chances.mean(axis=1)
        first, self._rounds = self._rounds % 2, self._rounds + 1
        pairs, chains = np.nonzero(self._rng.random(chances[first::2].shape) < chances[first::2])
        lower, upper = (first + 2 * pairs, chains), (first + 2 * pairs + 1, chains)
        for array in (self._states, self._fresh):
            array[lower], array[upper] = array[upper], array[lower]
        self._arrivals += int(self._fresh[-1].sum())
        self._fresh[-1] = False

    def _forget(self) -> None:
        # Which replicas have been at the bottom since they were last at the top.
        self._fresh = np.zeros(self._states.shape[:2], dtype=bool)
        self._rejections, self._rounds, self._arrivals = np.zeros(len(self.betas) - 1), 0, 0
