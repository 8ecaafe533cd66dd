"""What is asked of a fit: the options of a compilation, and the range for g at each state that they come to."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hardplus._core.arrays import Floats, Mask
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._model import RBM, as_rbm
from hardplus._support.numerics import log_sum
from hardplus._targets.ranges import Ranges, margin_limits

# Models are built for no less. A wider margin than asked for is still right, and a narrow one would drown in rounding.
NARROWEST_MARGIN = 1 / 16
# What is held back from a claim for the rounding in the model's own form, and in the checker.
RESERVE = 1 - 2.0**-10
_LARGEST_VALUE, _NARROWEST_RANGE = 1e12, 1e-13
_BELOW_BEST, _POOL_LOSS = 0.5, 2.0


@dataclass(frozen=True)
class CompileOptions:
    """The arguments of `hardplus.compile`, checked. A limit that was not given is infinite."""

    target: FactorGraph
    claim: Claim
    activation: Activation
    method: str
    optimize: str
    max_units: float
    max_weight: float
    seed: int

    @property
    def model(self) -> RBM | None:
        """The model that is the target, if one is."""
        return None if self.target.model_term is None else as_rbm(self.target.model_term.model)


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem(Ranges):
    """Ranges for each of 2^n states, the first variable being the most significant, and the units to meet them with."""

    activation: Activation = Activation.SOFTPLUS
    max_weight: float = math.inf

    @classmethod
    def of(cls, values: Floats, free: Mask, options: CompileOptions) -> "Problem":
        """Return ranges that imply the claim, for a whole target whose table has -inf where a state is forbidden."""
        claim, allowed, leak = options.claim, np.isfinite(values), math.inf
        if claim.kind == "margin":
            low, high = margin_limits(values, free, max(claim.size / RESERVE, NARROWEST_MARGIN))
        else:
            eps = claim.size * RESERVE
            odds = min(eps, 0.5) / (1 - min(eps, 0.5))
            pool, states = log_sum(values[allowed]) - eps + math.log(odds), math.log(int(np.sum(~allowed)) or 1)
            # No forbidden state may reach the best allowed one. Where so small a leak costs much, each has a ceiling.
            top = float(values.max()) - eps - _BELOW_BEST
            ceiling = min(pool - states, top)
            if pool < top + _POOL_LOSS and not allowed.all():
                ceiling = leak = min(pool, top)
            low, high = values - eps, np.where(allowed, values + eps, ceiling)
        return cls(low, high, leak, activation=options.activation, max_weight=options.max_weight)

    @property
    def visible(self) -> int:
        return len(self.low).bit_length() - 1

    @property
    def temperature(self) -> float:
        return float(self.activation.is_soft)

    @property
    def has_leak(self) -> bool:
        return self.leak < math.inf

    @cached_property
    def limits(self) -> Floats:
        """The floors and the ceilings, shape (2, states), with the leak shared out evenly."""
        return np.array([self.low, self.high - self.pooled * math.log(np.count_nonzero(self.pooled) or 1)])

    @cached_property
    def middle(self) -> Floats:
        """The middle of each state's range, its one limit, or 0 if it has none."""
        finite = np.isfinite(self.limits)
        middle: Floats = (np.where(finite, self.limits, 0.0) / np.maximum(finite.sum(axis=0), 1)).sum(axis=0)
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
        inside = bool(np.all((self.low <= values) & (values <= self.high)))
        return inside and log_sum(values[self.pooled]) <= self.leak
