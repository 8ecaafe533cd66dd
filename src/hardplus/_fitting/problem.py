"""What a fit has to achieve: a range for g at each state."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hardplus._core.arrays import Floats, Mask
from hardplus._core.claim import Claim
from hardplus._core.network import Activation
from hardplus._support.numerics import log_sum

# Models are built for no less. A wider margin than asked for is still right, and a narrow one would drown in rounding.
NARROWEST_MARGIN = 1 / 16
# What is held back from a claim for the rounding in the model's own form, and in the checker.
RESERVE = 1 - 2.0**-10
_LARGEST_VALUE, _NARROWEST_RANGE = 1e12, 1e-13
_BELOW_BEST, _POOL_LOSS = 0.5, 2.0


@dataclass(frozen=True, eq=False)
class Problem:
    """Asks for low <= g <= high at each of 2^n states, the first variable being the most significant.

    Attributes:
        low, high: either may be infinite.
        activation: "softplus" or "hardplus".
        max_weight: a limit on the model's weights.
        pooled: whether states with only an upper limit share it: then the mean of e^(g - high) is to be at most 1.
    """

    low: Floats
    high: Floats
    activation: Activation = Activation.SOFTPLUS
    max_weight: float = math.inf
    pooled: bool = False

    @classmethod
    def of(cls, values: Floats, free: Mask, claim: Claim, activation: Activation, max_weight: float) -> "Problem":
        """Pose a claim about a whole target, whose table has -inf where a state is forbidden."""
        allowed = np.isfinite(values)
        if claim.kind == "margin":
            margin = max(claim.size / RESERVE, NARROWEST_MARGIN)
            low, high = np.where(allowed & ~free, margin, -np.inf), np.where(allowed | free, np.inf, -margin)
            return cls(low, high, activation, max_weight)
        eps = claim.size * RESERVE
        odds = min(eps, 0.5) / (1 - min(eps, 0.5))
        pool, states = log_sum(values[allowed]) - eps + math.log(odds), math.log(int(np.sum(~allowed)) or 1)
        # No forbidden state may reach the best allowed one. Where a pool that small would cost much, each has a limit.
        top = float(values.max()) - eps - _BELOW_BEST
        is_pooled = pool < top + _POOL_LOSS and not allowed.all()
        ceiling = min(pool, top) - states if is_pooled else min(pool - states, top)
        return cls(values - eps, np.where(allowed, values + eps, ceiling), activation, max_weight, is_pooled)

    @property
    def visible(self) -> int:
        return len(self.low).bit_length() - 1

    @property
    def temperature(self) -> float:
        return float(self.activation == "softplus")

    @cached_property
    def pinned(self) -> Mask:
        """The states that have both limits."""
        return np.isfinite(self.low) & np.isfinite(self.high)

    @cached_property
    def capped(self) -> Mask:
        """The states that have only an upper limit."""
        return np.isinf(self.low) & np.isfinite(self.high)

    @cached_property
    def middle(self) -> Floats:
        """The middle of each state's range, its one limit, or 0 if it has none."""
        limits = np.array([self.low, self.high])
        finite = np.isfinite(limits)
        middle: Floats = (np.where(finite, limits, 0.0) / np.maximum(finite.sum(axis=0), 1)).sum(axis=0)
        return middle

    @cached_property
    def counted_units(self) -> int:
        """The least number of units that have as many parameters as there are pinned states."""
        return max(math.ceil(np.count_nonzero(self.pinned) / (self.visible + 1)) - 1, 0)

    @property
    def is_tractable(self) -> bool:
        """Whether the numbers are small enough to square, and the ranges wide enough to outlast rounding."""
        size = float(np.abs(self.middle).max())
        return size < _LARGEST_VALUE and bool(np.all(self.high - self.low > _NARROWEST_RANGE * (1 + size)))

    def is_met(self, values: Floats) -> bool:
        inside = (self.low <= values) & (values <= self.high)
        if not self.pooled:
            return bool(inside.all())
        return bool((inside | self.capped).all()) and self.pooled_excess(values) <= 0

    def pooled_excess(self, values: Floats) -> float:
        """Return the log of the capped states' total of e^g, over what is allowed them."""
        excess = (values - self.high)[self.capped]
        return log_sum(excess) - math.log(len(excess))
