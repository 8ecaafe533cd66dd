"""Simulated annealing on a model's visible units, in runs that grow longer, at temperatures from its own scales.

A run cools by single flips. A compiled model's penalties are far larger than its objective, so single flips freeze
among the allowed states before they can tell good from bad. A run may therefore go on with kicks, which cross from
one allowed state to another, and cool again at the scale of those.
"""

import time
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import count

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Bits, Floats
from hardplus._core.network import Activation, Network
from hardplus._sampling.paths import aligned
from hardplus._solve.annealing_kernel import LANES, NOISE_SIZE, Chains, Weights, kick, sweep
from hardplus._solve.problem import Incumbent, Offer
from hardplus._support.budget import Budget

_NOISE = np.random.default_rng(0).permutation(-np.log((np.arange(NOISE_SIZE + LANES) + 0.5) / (NOISE_SIZE + LANES)))
# Temperatures are a share of what moves lose at local maxima, from a high quantile of those losses to a low one.
# The share of flips falls too, or a model whose losses take only a few values would never cool.
_STAGES = 32
_FLIP_SHARES, _KICK_SHARES = np.geomspace(0.22, 0.14, _STAGES), np.full(_STAGES, 0.22)
_FLIP_QUANTILES, _KICK_QUANTILES = np.linspace(0.9, 0.02, _STAGES), np.linspace(0.6, 0.02, _STAGES)
_QUENCH = np.zeros(6)
# A softplus model's g is off by about this much, so a smaller loss says nothing.
_SOFT_NOISE = 1e-3
# Kicks get so many times the work of the flips before them. Unless they are surely needed, one run in so many has any.
_KICK_WORK, _RUNS_A_KICK = 3, 4
# Without a time limit, a search ends once it has gone on so many times as long as its best state took, and has either
# reached that again in so many runs, or used so many weights.
_PATIENCE, _ENOUGH_RUNS, _ENOUGH_WORK = 10, 32, 3e9
_SECONDS_BETWEEN_LOOKS, _SECONDS_TO_STOP = 0.05, 0.5


class Annealer:
    """Makes runs, on any threads. The first of each kind also measures the model's scales, always in the same way."""

    def __init__(self, model: Network, fixed: Mapping[int, int], *, needs_kicks: bool) -> None:
        self._template = np.array([fixed.get(unit, 0) for unit in range(model.visible)], dtype=np.uint8)
        self._free, self._needs_kicks = np.delete(np.arange(model.visible), list(fixed)), needs_kicks
        whole = sparse.csr_array(model.weights)
        by_bit, visible_bias = whole[self._free], model.visible_bias[self._free]
        by_unit = by_bit.tocsc()
        order = np.lexsort((-np.abs(by_unit.data), np.repeat(np.arange(model.hidden), np.diff(by_unit.indptr))))
        self._by_unit, self._hidden_bias = by_unit.T, model.hidden_bias + self._template @ whole
        self._weights = Weights(
            starts=by_bit.indptr.astype(np.int64),
            places=LANES * by_bit.indices.astype(np.int64),
            values=by_bit.data,
            outputs=np.zeros(0) if model.output_weights is None else model.output_weights[by_bit.indices],
            is_soft=model.activation.is_soft,
            visible_bias=visible_bias,
            unit_starts=by_unit.indptr.astype(np.int64),
            unit_bits=by_unit.indices[order].astype(np.int64),
            unit_sizes=np.abs(by_unit.data[order]),
            rounding=2.0**-46 * float(max(np.abs(each).max(initial=0) for each in model.parameters.values())),
        )
        self._sweep_work = 1 + 4 * len(self._free) + by_bit.nnz
        self._stop = np.zeros(1, dtype=np.int64)
        self._schedules: dict[bool, Floats] = {}

    def work(self, number: int, repeats: int) -> int:
        return _STAGES * repeats * self._sweep_work * (1 + _KICK_WORK * self._has_kicks(number))

    def run(self, seed: int, number: int, repeats: int) -> Bits:
        """Return the state of the greatest g that each chain has seen, shape (LANES, visible)."""
        rng = np.random.default_rng([seed, number])
        chains = self._cooled(rng, self._temperatures(of_kicks=False), repeats)
        if self._has_kicks(number):
            self._kick(chains, rng, self._temperatures(of_kicks=True), _KICK_WORK * repeats)
        states = np.tile(self._template, (LANES, 1))
        states[:, self._free] = chains.best_signs.reshape(-1, LANES).T < 0
        return states

    def stop(self) -> None:
        """Make every run return at once."""
        self._stop[0] = 1

    def _has_kicks(self, number: int) -> bool:
        return bool(len(self._free)) and (self._needs_kicks or number % _RUNS_A_KICK == _RUNS_A_KICK - 1)

    def _temperatures(self, *, of_kicks: bool) -> Floats:
        if of_kicks not in self._schedules:
            rng = np.random.default_rng(0)
            if of_kicks:
                gains = self._kick(self._cooled(rng, self._temperatures(of_kicks=False), 1), rng, _QUENCH, 10)
            else:
                gains = self._cooled(rng, _QUENCH[:0], 1).gains
            losses = -gains[-gains > max(self._weights.rounding, _SOFT_NOISE * self._weights.is_soft)]
            shares, quantiles = (_KICK_SHARES, _KICK_QUANTILES) if of_kicks else (_FLIP_SHARES, _FLIP_QUANTILES)
            self._schedules[of_kicks] = shares * np.quantile(losses if len(losses) else 1.0, quantiles)
        return self._schedules[of_kicks]

    def _cooled(self, rng: np.random.Generator, temperatures: Floats, repeats: int) -> Chains:
        """Return chains that have gone from random states to local maxima."""
        size = len(self._free)
        bits = rng.integers(2, size=(size, LANES)).astype(np.float64)
        signs, gains, best_signs = aligned((3, size * LANES), np.float64)
        inputs = aligned((len(self._hidden_bias) * LANES,), np.float64)
        signs[:] = best_signs[:] = 1 - 2 * bits.ravel()
        inputs[:] = (self._by_unit @ bits + self._hidden_bias[:, None]).ravel()
        queue, marks = np.zeros(1 << size.bit_length(), dtype=np.int64), np.zeros((3, size), dtype=np.int64)
        chains = Chains(signs, inputs, gains, np.zeros(4 * LANES), best_signs, queue, *marks)
        sweep(self._weights, chains, temperatures, repeats, _NOISE, int(rng.integers(1 << 62)), self._stop)
        sweep(self._weights, chains, _QUENCH, 1, _NOISE, 0, self._stop)
        return chains

    def _kick(self, chains: Chains, rng: np.random.Generator, temperatures: Floats, sweeps: int) -> Floats:
        """Spend the work of so many sweeps at each temperature, and return the gains of the last kicks."""
        gains, random = np.zeros(128 * LANES), int(rng.integers(1 << 62))
        kick(self._weights, chains, temperatures, sweeps * self._sweep_work, _NOISE, random, self._stop, gains)
        return gains


def load_kernels() -> None:
    """The first time, this compiles them, which should not come out of a time limit."""
    model = Network(np.ones((1, 1)), np.ones(1), np.ones(1), 0.0, Activation.HARDPLUS, None)
    Annealer(model, {}, needs_kicks=True).run(0, 0, 1)


def repeats_of(number: int) -> int:
    """How long a run needs to be is unknown, so each is longer than the last."""
    return 1 + number**2 // 4


def anneal(
    incumbent: Incumbent,
    model: Network,
    budget: Budget,
    threads: int,
    seed: int,
    *,
    may_rest: bool,
    on_better: Offer,
) -> None:
    """Offer the incumbent each run's states, in order, so that any number of threads gives the same answer.

    This goes on until the time is up or the incumbent is unbeatable, or with `may_rest` until it stops gaining.
    """
    problem = incumbent.problem
    annealer = Annealer(model, problem.fixed, needs_kicks=problem.has_objective and problem.has_constraints)
    numbers, running = count(), deque[tuple[int, Future[Bits]]]()
    work = work_to_best = returns = 0

    def take(states: Bits) -> None:
        nonlocal work_to_best, returns
        before = incumbent.best
        # Auxiliary units come last.
        returns += incumbent.offer(states[:, : problem.visible], "anneal")
        if incumbent.best is not None and incumbent.best is not before:
            work_to_best, returns = work, 0
            on_better(incumbent.best.state)

    def is_done() -> bool:
        is_tried = work > _PATIENCE * work_to_best and (returns >= _ENOUGH_RUNS or work > _ENOUGH_WORK)
        return incumbent.is_unbeatable or (may_rest and is_tried and incumbent.best is not None)

    pool, started = ThreadPoolExecutor(threads), time.monotonic()
    try:
        while budget.left and not is_done():
            while len(running) < threads:
                repeats = repeats_of(number := next(numbers))
                if work:
                    # A run that is cut short is still hot, and so is of no use.
                    affordable = 0.8 * budget.left * work / (time.monotonic() - started) / threads
                    repeats = max(1, min(repeats, int(affordable / annealer.work(number, 1))))
                running.append((annealer.work(number, repeats), pool.submit(annealer.run, seed, number, repeats)))
            budget.record(0.0)
            if wait([running[0][1]], _SECONDS_BETWEEN_LOOKS).done:
                work += running[0][0]
                take(running.popleft()[1].result())
    finally:
        annealer.stop()
        pool.shutdown(wait=False)
        for _, future in () if is_done() else running:
            if wait([future], _SECONDS_TO_STOP).done:
                take(future.result())
