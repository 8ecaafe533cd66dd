"""What importance weights say about ln Z."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from hardplus._core.arrays import Floats
from hardplus._support.numerics import log_choose

# The chance that `lower_bound` is wrong.
_RISK = 1e-6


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
