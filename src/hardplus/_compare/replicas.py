"""Replicas of a sample: sets of rows that cannot be told from it, if its rows are independent draws of the model."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hardplus._compare.distributions import OfModel, OfTarget
from hardplus._core.arrays import Bits
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._source.guarantee import carried_target

_FEWEST, _MOST = 3, 63
# The replicas together get about so many rows, and so many units in all.
_ROWS, _CELLS = 1 << 15, 1 << 23
_CHAIN_SECONDS, _FEWEST_SWEEPS, _MOST_SWEEPS = 5.0, 5, 500
_BY_CHAINS = (
    "exact samples of this model are out of reach, so the rows were held against {} Gibbs sweeps from each. The "
    "p-value is valid all the same, but a missed mode shows only if such chains reach it"
)


class Replicas(NamedTuple):
    # Shape (1 + replicas, rows, visible). The sample itself comes first.
    states: Bits
    # "exact", "target" or "gibbs".
    method: str
    warnings: tuple[str, ...] = ()


def replicas_of(rows: Bits, distribution: OfModel, rng: np.random.Generator) -> Replicas:
    model = distribution.model
    count = min(_ROWS, _CELLS // (model.visible + model.hidden)) // len(rows)
    count = min(max(count, _FEWEST), _MOST)
    try:
        drawn = distribution.draws(count * len(rows), rng)
    except LimitError as error:
        if model.auxiliary:
            cause = str(error).partition(". For ")[0]
            raise LimitError(f"a model with auxiliary units is tested against exact samples, but {cause}") from error
        return _by_chains(rows, distribution, count, rng)
    return Replicas(np.vstack([rows, drawn]).reshape(1 + count, *rows.shape), "exact")


def _by_chains(rows: Bits, distribution: OfModel, count: int, rng: np.random.Generator) -> Replicas:
    """Run a chain backwards from each row to a hub, and then several forwards from there (Besag and Clifford, 1989).

    The row and those ends are exchangeable however badly the chain mixes. Gibbs hardly moves a compiled model, so
    each end also has a Metropolis jump to an exact draw of the model's target.
    """
    # Imported late, since it starts numba.
    from hardplus._sampling.chains import advance_chains, block_path

    model, path, proposals = distribution.model, block_path(distribution.model, "cpu"), None
    affordable = _CHAIN_SECONDS / (path.sweep * path.cost * (1 + count) * len(rows))
    sweeps = int(min(max(affordable, _FEWEST_SWEEPS), _MOST_SWEEPS))
    if (carried := carried_target(model)) is not None:
        target = OfTarget(replace(distribution.job, progress=None), carried)
        with suppress(LimitError, UnsatisfiableError):
            proposals = target.draws((1 + count) * len(rows), rng).reshape(1 + count, *rows.shape)

    def swept(states: Bits) -> Bits:
        with distribution.job.executor() as executor:
            return advance_chains(model, states, sweeps, int(rng.integers(1 << 63)), "cpu", executor)

    def jumped(states: Bits, number: int) -> Bits:
        if proposals is None:
            return states
        before, after = (model.log_weight(each) - target.log_weights(each) for each in (states, proposals[number]))
        is_taken = rng.exponential(size=len(states)) > before - after
        return np.where(is_taken[:, None], proposals[number], states)

    hubs = swept(jumped(rows, 0))
    states = np.array([rows, *(jumped(swept(hubs), number) for number in range(1, 1 + count))])
    return Replicas(states, "gibbs", (_BY_CHAINS.format(sweeps),)) if proposals is None else Replicas(states, "target")
