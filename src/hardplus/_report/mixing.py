"""Watches block Gibbs for about a second, and for a small model computes how fast it mixes."""

from typing import NamedTuple

import numpy as np

from hardplus._analysis.relaxation import relaxation_time
from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._exact.executors import Threads
from hardplus._model import RBM

CHAINS = 16
# Work is counted in weights visited. Beyond `_PEAK_WORK` a sweep, finding a peak to start from takes seconds.
_WORK, _PEAK_WORK, _WEIGHTS_PER_UNIT = 3e8, 1e6, 32
_FEWEST_SWEEPS, _MOST_SWEEPS, _MOST_BITS = 32, 2048, 1 << 23
_JUDGED_DRAWS, _LAGS = 64, 32
# The exact time of larger models takes seconds to minutes.
_SMALLER_LAYER, _LARGER_LAYER, _PRODUCT_BITS = 10, 18, 32


class Mixing(NamedTuple):
    sweeps: int  # those watched, after as many of warm-up
    lags: Ints
    correlations: Floats | None  # of the visible state at each lag; None if no bit ever differed
    r_hat: float
    have_mixed: bool
    relaxation_time: float | None


def measure_mixing(model: RBM, seed: int) -> Mixing:
    # Imported late, since they start numba.
    from hardplus._sampling.diagnostics import MIXED_BELOW, diagnose
    from hardplus._sampling.gibbs import block_path
    from hardplus._sampling.starts import mean_field
    from hardplus._sampling.walkers import Plain

    path, rng = block_path(model, "cpu"), np.random.default_rng(seed)
    work = 1 + model.weight_entries.size + _WEIGHTS_PER_UNIT * (model.visible + model.hidden)
    peak = mean_field(path.model, None, rng).start() if work <= _PEAK_WORK else path.fields
    chains = Plain(path, CHAINS, peak, rng, Threads(1))
    affordable = min(_WORK / work, _MOST_BITS / CHAINS / (1 + model.visible), _MOST_SWEEPS)
    sweeps = max(int(affordable) // _FEWEST_SWEEPS, 1) * _FEWEST_SWEEPS
    chains.run(sweeps)
    draws = np.array([np.array(chains.run(1)) for _ in range(sweeps)])
    r_hat = diagnose(model, draws[:: max(1, sweeps // _JUDGED_DRAWS)]).r_hat
    lags = np.unique(np.geomspace(1, sweeps // 2, _LAGS).round().astype(np.int64))

    smaller, larger = sorted((model.visible, model.hidden))
    is_small = smaller <= _SMALLER_LAYER and larger <= _LARGER_LAYER and 2 * smaller + larger <= _PRODUCT_BITS
    exact = relaxation_time(model) if is_small or not smaller else None
    return Mixing(sweeps, lags, _correlations(draws, lags), r_hat, r_hat < MIXED_BELOW, exact)


def _correlations(draws: Bits, lags: Ints) -> Floats | None:
    """The variance is taken over all chains, so chains that are stuck apart stay at 1."""
    means = draws.mean(axis=(0, 1))
    unrelated = float((2 * means * (1 - means)).sum())
    if not unrelated:
        return None
    changed = [np.count_nonzero(draws[lag:] != draws[:-lag]) / (CHAINS * (len(draws) - lag)) for lag in lags]
    return np.array([1 - count / unrelated for count in changed])
