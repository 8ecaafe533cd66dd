"""Estimates the missing cells of many rows at once, by block Gibbs with each row's other cells held."""

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.executors import open_executor
from hardplus._exact.queries import Job
from hardplus._model import RBM
from hardplus._support.arguments import MISSING
from hardplus._support.budget import NANOSECOND

_SECONDS = 30.0
_CHAINS, _BLOCK_CELLS = 8, 1 << 16
_FEWEST_SWEEPS, _MOST_SWEEPS = 40, 4000
# This share of the sweeps is not counted.
_BURN_IN = 0.25


def estimate_chances(model: RBM, rows: Bits, job: Job, seed: int) -> tuple[Floats, float]:
    """Return each cell's probability of being 1, and the root mean square of the missing ones' standard errors."""
    units = model.visible + model.hidden
    sweep = NANOSECOND * _CHAINS * len(rows) * (15 * units + model.weight_entries.size / 10)
    sweeps = int(np.clip((job.time_limit or _SECONDS) / sweep, _FEWEST_SWEEPS, _MOST_SWEEPS))
    size = max(1, _BLOCK_CELLS // (_CHAINS * units))
    chances, variance = np.empty(rows.shape), 0.0

    def block(start: int) -> Floats:
        return _chain_means(model, rows[start : start + size], sweeps, np.random.default_rng([seed, start]))

    with open_executor(job.threads) as executor:
        starts = range(0, len(rows), size)
        for start, means in zip(starts, executor.map(block, starts), strict=True):
            chances[start : start + size] = means.mean(axis=0)
            variance += float(means.var(axis=0, ddof=1).sum()) / _CHAINS
            if job.progress is not None:
                job.progress(min(start + size, len(rows)), len(rows))
    return chances, float(np.sqrt(variance / np.count_nonzero(rows == MISSING)))


def _chain_means(model: RBM, rows: Bits, sweeps: int, rng: np.random.Generator) -> Floats:
    """Return shape (chains, rows, visible). Probabilities are averaged, since they vary less than the draws do."""
    columns, stacked = np.flatnonzero(rows.max(axis=0) == MISSING), np.tile(rows, (_CHAINS, 1))
    weights, bias, is_missing = model.weights[columns], model.visible_bias[columns], stacked[:, columns] == MISSING
    means: Floats = (stacked == 1).astype(np.float64)
    held, skipped = means @ model.weights + model.hidden_bias, int(_BURN_IN * sweeps)
    drawn, totals = np.zeros(is_missing.shape), np.zeros(is_missing.shape)
    for sweep in range(sweeps):
        # The missing cells gain their say by degrees, so that the cells that are there choose the valley.
        inputs = held + min(1.0, 2 * sweep / skipped) * (drawn @ weights)
        hidden = (2 * rng.random(inputs.shape) - 1 < np.tanh(inputs / 2)).astype(np.float64)
        chances = (0.5 + 0.5 * np.tanh((hidden @ weights.T + bias) / 2)) * is_missing
        drawn = (rng.random(chances.shape) < chances).astype(np.float64)
        if sweep >= skipped:
            totals += chances
    means[:, columns] += totals / (sweeps - skipped)
    return means.reshape(_CHAINS, *rows.shape)
