"""A claim as a range for g at each state. Fits aim inside such ranges, and lower bounds argue from them."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hardplus._core.arrays import Floats, Mask


@dataclass(frozen=True, eq=False)
class Ranges:
    """Asks for low <= g <= high at each state, where either may be infinite.

    Attributes:
        leak: the log of the most that exp(g) may add up to over the states that have no floor.
    """

    low: Floats
    high: Floats
    leak: float = math.inf

    @cached_property
    def pinned(self) -> Mask:
        """The states that have both a floor and a ceiling."""
        return np.isfinite(self.low) & np.isfinite(self.high)

    @cached_property
    def pooled(self) -> Mask:
        """The states that share the weight exp(leak)."""
        return np.isinf(self.low) & (self.leak < math.inf)


def margin_limits(values: Floats, free: Mask, margin: float) -> tuple[Floats, Floats]:
    """Return the floors and ceilings of a margin, for log-weights that are -inf where a state is forbidden."""
    allowed = values > -np.inf
    return np.where(allowed & ~free, margin, -np.inf), np.where(allowed | free, np.inf, -margin)
