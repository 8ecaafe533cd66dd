"""Whether chains have mixed: split R-hat and the effective sample size (Vehtari et al., 2021).

Both are taken for every visible bit, the number of ones and the rank of the log-weight, and the worst counts.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import fft, special

from hardplus._core.arrays import Bits, Floats
from hardplus._model import RBM

MIXED_BELOW = 1.05
_MOST_BATCHES = 256
_CHUNK_ENTRIES = 1 << 21


class Diagnosis(NamedTuple):
    r_hat: float  # inf if chains stand still in different states, and NaN if they all stand in the same one
    effective_share: float  # the effective sample size over the number of draws


def diagnose(model: RBM, draws: Bits) -> Diagnosis:
    """Judge draws of shape (draws of a chain, chains, visible)."""
    r_hats, shares = np.hstack([judge(series) for series in _series(model, draws)])
    return Diagnosis(float(r_hats.max()), float(shares.min())) if len(r_hats) else Diagnosis(np.nan, 1.0)


def judge(series: Floats) -> Floats:
    """Return R-hat and the effective share, shape (2, columns), for each column that is not constant.

    `series` has shape (draws of a chain, chains, columns).
    """
    half = len(series) // 2
    halves = np.concatenate([series[:half], series[len(series) - half :]], axis=1)
    halves = halves[:, :, halves.min(axis=(0, 1)) < halves.max(axis=(0, 1))]
    within, between = halves.var(axis=0, ddof=1).mean(axis=0), halves.mean(axis=0).var(axis=0, ddof=1)
    pooled = within * (half - 1) / half + between
    with np.errstate(divide="ignore"):
        r_hat = np.sqrt(pooled / within)
    # The mean of long chains is that of their batches' means, which are cheaper to correlate.
    size = -(-half // _MOST_BATCHES)
    batches = halves[: half // size * size].reshape(half // size, size, *halves.shape[1:]).mean(axis=1)
    return np.array([r_hat, pooled / np.maximum(size * _long_run_variance(batches), pooled)])


def _long_run_variance(series: Floats) -> Floats:
    """Return the sum of the autocovariances at all lags, cut off by Geyer's initial monotone sequence."""
    length, means = len(series), series.mean(axis=0)
    power = np.abs(fft.rfft(series - means, 2 * length, axis=0)) ** 2
    covariances = fft.irfft(power.mean(axis=1), 2 * length, axis=0)[: length // 2 * 2] / length
    # Chains that disagree are correlated at every lag.
    covariances += means.var(axis=0, ddof=1) - covariances[0] / (length - 1)
    covariances[0] = series.var(axis=0).mean(axis=0) + means.var(axis=0, ddof=1)
    pairs = np.minimum.accumulate(np.maximum(covariances[::2] + covariances[1::2], 0), axis=0)
    return np.asarray(2 * pairs.sum(axis=0) - covariances[0])


def _series(model: RBM, draws: Bits) -> Iterator[Floats]:
    length, chains, visible = draws.shape
    log_weights = model.log_weight(draws.reshape(length * chains, visible))
    # Differences this small are rounding, or too slight to matter.
    _, groups, counts = np.unique(np.round(log_weights, 6), return_inverse=True, return_counts=True)
    scores = special.ndtri((np.cumsum(counts) - counts / 2) / len(log_weights))[groups]
    yield np.stack([scores.reshape(length, chains), draws.sum(axis=2)], axis=2)
    width = max(1, _CHUNK_ENTRIES // (length * chains))
    for first in range(0, visible, width):
        yield draws[:, :, first : first + width].astype(np.float64)
