"""The entropy of the visible units: a sum over every state, or else a mean over exact draws."""

import math

import numpy as np

from hardplus._compare.distributions import Distribution
from hardplus._core.errors import LimitError
from hardplus._support.numerics import log_sum

_TABLE_SECONDS = 30.0
_DRAW_SECONDS, _FEWEST_DRAWS, _MOST_DRAWS = 2.0, 1000, 100_000


def entropy_of(distribution: Distribution) -> tuple[float, float]:
    """Return it in nats, with its standard error, which is 0 for a sum. The draws are always the same."""
    if distribution.table_seconds <= _TABLE_SECONDS:
        logs = distribution.table()
        logs = logs - logs.max()
        logs -= log_sum(logs)
        with np.errstate(under="ignore"):
            return max(0.0, -float(np.exp(logs) @ logs)), 0.0
    count = int(np.clip(_DRAW_SECONDS / distribution.state_seconds, _FEWEST_DRAWS, _MOST_DRAWS))
    try:
        states = distribution.draws(count, np.random.default_rng(0))
    except LimitError as error:
        cause = str(error).partition(". ")[0]
        raise LimitError(f"the entropy needs few visible units or exact samples, and {cause}") from error
    surprises = distribution.log_z() - distribution.log_weights(states)
    return float(surprises.mean()), float(surprises.std(ddof=1)) / math.sqrt(count)
