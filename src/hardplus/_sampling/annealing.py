"""One pass of chains along a path, the schedule that it suggests for the next, and what its weights say about ln Z."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.executors import Executor, Threads
from hardplus._sampling.paths import Path, Streams, chain_groups, independent_bits
from hardplus._support.numerics import log_choose

SEGMENTS = 32
# The share of steps that stays where it was, in case a pass missed what happens there.
_INERTIA = 0.2
# The chance that `lower_bound` is wrong.
_RISK = 1e-6

# Called with the estimated seconds of the work just done.
Spend = Callable[[float], None]


@dataclass(frozen=True, eq=False)
class Pass:
    """Either way, `log_weights` are in terms of ln Z: forward e^w has mean Z, and in reverse e^-w has mean 1/Z."""

    log_weights: Floats  # (chains,)
    work: Floats  # (segments, chains): what each segment added
    states: Bits  # where the chains ended


def first_knots(path: Path, rng: np.random.Generator) -> Floats:
    """Return betas that cut the path into segments: geometric at first, if the potential varies widely there."""
    states = independent_bits(path.fields, 32, rng)
    spread = float(np.std(_potentials(path, states))) / np.sqrt(1 + len(path.fields)) + 1e-3
    knots: Floats = np.expm1(np.linspace(0, np.log1p(spread), SEGMENTS + 1))
    return np.asarray(knots / knots[-1])


def better_knots(knots: Floats, work: Floats) -> Floats:
    """Move the knots so that each segment adds the same variance, which makes the total least."""
    before = np.cumsum(work, axis=0) - work
    # Chains that have fallen far behind no longer count towards the estimate.
    leading = before >= np.quantile(before, 0.4, axis=1, keepdims=True)
    return equalised(knots, np.std(work, axis=1, where=leading), len(knots), _INERTIA)


def equalised(knots: Floats, lengths: Floats, count: int, inertia: float) -> Floats:
    """Return `count` knots with the same ends and equal lengths between them."""
    distances = np.concatenate([[0], np.cumsum(lengths + inertia * lengths.mean() + 1e-9)])
    return np.interp(np.linspace(0, distances[-1], count), distances, knots)


def forward(
    path: Path, knots: Floats, steps: int, chains: int, rng: np.random.Generator, executor: Executor, spend: Spend
) -> Pass:
    states, work = _anneal(path, knots, steps, independent_bits(path.fields, chains, rng), rng, executor, spend)
    return Pass(_log_weights(path, work.sum(axis=0), states), work, states)


def reverse(
    path: Path, knots: Floats, steps: int, starts: Bits, rng: np.random.Generator, executor: Executor, spend: Spend
) -> Pass:
    """Anneal from `starts`, which stand for draws from the model, back to independent bits."""
    states, work = _anneal(path, knots[::-1], steps, starts, rng, executor, spend)
    return Pass(_log_weights(path, -work.sum(axis=0), starts), work, states)


def _anneal(
    path: Path, knots: Floats, steps: int, starts: Bits, rng: np.random.Generator, executor: Executor, spend: Spend
) -> tuple[Bits, Floats]:
    if len(starts) * steps * path.cost < executor.batch_seconds and path.min_group == 1:
        # Too little to be worth handing over.
        executor = Threads(1)
    # Even, so that the reverse pass mirrors the forward one.
    each = 2 * max(1, round(steps / SEGMENTS / 2))
    groups = [(rows.start, starts[rows]) for rows in chain_groups(path, len(starts), each * SEGMENTS, executor)]
    ends, works = [], []
    for states, work in executor.map(partial(_anneal_group, path, knots, each, Streams.drawn(rng).key), groups):
        ends.append(states)
        works.append(work)
        spend(len(states) * each * SEGMENTS * path.cost)
    return np.vstack(ends), np.hstack(works)


def _anneal_group(path: Path, knots: Floats, each: int, key: int, group: tuple[int, Bits]) -> tuple[Bits, Floats]:
    first, states = group[0], group[1].copy()
    # Backwards the clock runs up to zero, so that a path that takes its bits in turn can retrace them.
    origin = 0 if knots[0] < knots[-1] else 2 - SEGMENTS * each
    betas = np.repeat(knots[:, None], len(states), axis=1)
    return states, np.diff(betas, axis=0) / each * path.advance(states, betas, each, Streams(key, first, origin))[1:]


def _potentials(path: Path, states: Bits) -> Floats:
    potentials: Floats = path.advance(states.copy(), np.ones((2, len(states))), 0, Streams(0))[0]
    return potentials


def _log_weights(path: Path, work: Floats, states: Bits) -> Floats:
    """Add ln Z of the start, and the step from the path's rounded model to the real one, at these states."""
    reported = _potentials(path, states)
    with np.errstate(under="ignore"):
        start = float(np.logaddexp(0, path.fields).sum())
    return start + work + (path.exact_potential(states, reported) - reported)


class Mean(NamedTuple):
    value: float
    error: float  # one standard error
    effective: float  # how many equal weights these are worth


def log_mean(log_weights: Floats) -> Mean:
    """Return the log of the mean weight."""
    with np.errstate(under="ignore"):
        weights = np.exp(log_weights - log_weights.max())
        error = weights.std(ddof=1) / weights.mean() / np.sqrt(len(weights))
        effective = weights.sum() ** 2 / np.sum(weights**2)
    return Mean(float(log_weights.max() + np.log(weights.mean())), float(error), float(effective))


def bennett(forward: Floats, reverse: Floats) -> Mean:
    """Return Bennett's acceptance ratio, the most precise use of equally many forward and reverse weights."""

    def shares(value: float) -> tuple[Mean, Mean]:
        return log_mean(special.log_expit(forward - value)), log_mean(special.log_expit(value - reverse))

    def imbalance(value: float) -> float:
        ahead, behind = shares(value)
        return ahead.value - behind.value

    both = np.concatenate([forward, reverse])
    value = float(optimize.brentq(imbalance, both.min() - 1, both.max() + 1, maxiter=1000))
    ahead, behind = shares(value)
    return Mean(value, float(np.hypot(ahead.error, behind.error)), min(ahead.effective, behind.effective))


def lower_bound(log_weights: Floats) -> float:
    """Return a number that ln Z is all but sure to exceed, however badly these forward chains mixed.

    By Markov's inequality a weight exceeds c Z with probability 1/c at most, so k of n do with C(n, k) / c^k at most.
    """
    count, ranks = len(log_weights), np.arange(1, len(log_weights) + 1)
    ways = log_choose(count, ranks)
    bound = float(np.max(np.sort(log_weights)[::-1] - (ways - np.log(_RISK / count)) / ranks))
    mean = log_mean(log_weights)
    # Where the weights are even enough, their mean is nearly normal.
    return max(bound, mean.value - 5 * mean.error) if mean.effective >= max(16, count / 4) else bound
