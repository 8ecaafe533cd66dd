"""What a claim demands of g on a cube of states: an interval for each class of states, and a forbidden weight."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._core.claim import Claim
from hardplus._support.numerics import log_binomials, log_sum

# Each interval is widened by this share of the largest value, which covers the few sums that a bound takes of its ends.
ROUNDING = 2.0**-44


@dataclass(frozen=True, eq=False)
class Demands:
    """A model with few units must exist that has low <= g <= high, on a cube of `size` variables.

    Attributes:
        spread: under eps, half the width of an allowed state's interval. None under a margin.
        leak: under eps, the log of the most that exp(g) can add up to over the forbidden states.
        place: words for how this cube came from the target's.
        is_levelled: whether these are other demands with an affine function added.
    """

    size: int
    low: Floats
    high: Floats
    spread: float | None
    leak: float
    place: str = ""
    is_levelled: bool = False

    @classmethod
    def of(
        cls,
        size: int,
        values: Floats,
        claim: Claim,
        rounding: float,
        *,
        free: Mask | None = None,
        log_z: float | None = None,
        place: str = "",
    ) -> Self:
        """Take f, known within `rounding`. For a part of a target, `log_z` is at least the whole target's."""
        allowed = values > -np.inf
        if claim.kind == "margin":
            low, high = np.where(allowed, claim.size, -np.inf), np.where(allowed, np.inf, -claim.size)
            if free is not None:
                low[free], high[free] = -np.inf, np.inf
            return cls(size, low, high, None, math.inf, place)

        peak = float(values.max()) if allowed.any() else 0.0
        spread = claim.size + rounding + ROUNDING * (claim.size + float(np.abs(values[allowed]).max(initial=0.0)))
        values = values - peak
        leak = -math.inf if allowed.all() else math.inf
        if claim.size < 1 and not allowed.all():
            log_z = log_sum(values + cls.count(size)) if log_z is None else log_z - peak
            leak = math.log(claim.size) - math.log1p(-claim.size) + spread + log_z + log_slack(size)
        return cls(size, values - spread, np.where(allowed, values + spread, leak), spread, leak, place)

    @staticmethod
    def count(size: int) -> Floats:
        """Return the log of the number of states in each class."""
        return np.zeros(1)

    @cached_property
    def log_counts(self) -> Floats:
        return np.broadcast_to(self.count(self.size), self.low.shape)

    @cached_property
    def pooled(self) -> Mask:
        """The classes that share the weight exp(leak)."""
        return np.isinf(self.low) & (self.leak < math.inf)

    @cached_property
    def is_two_sided(self) -> bool:
        return bool(np.isfinite(self.low).all() and np.isfinite(self.high).all())

    @cached_property
    def log_z(self) -> float:
        """The log of the least that exp(g) can add up to."""
        return log_sum(self.low + self.log_counts)

    @cached_property
    def typical(self) -> Floats:
        """A finite g that about meets the demands. It only guides searches."""
        has_low, has_high = np.isfinite(self.low), np.isfinite(self.high)
        if self.spread is None:
            return has_low.astype(np.float64) - has_high
        floor = min(self.low[has_low].min(initial=0.0) - 1, self.leak - log_sum(self.log_counts[~has_low]))
        return np.where(has_low, self.low, floor if math.isfinite(floor) else -1.0)

    def plus(self, affine: Floats) -> Self:
        """Add an affine function to two-sided demands, which costs a model no units."""
        assert self.spread is not None
        extra = ROUNDING * float(np.abs(affine).max())
        low, high = self.low + affine - extra, self.high + affine + extra
        place = f"{self.place}, with the affine part taken out"
        return replace(self, low=low, high=high, spread=self.spread + extra, place=place, is_levelled=True)


class States(Demands):
    """One class for each state, with the first variable most significant."""

    def halves(self, array: Floats, axis: int) -> tuple[Floats, Floats]:
        """Return the entries where a variable is 0, and in the same order those where it is 1."""
        shaped = array.reshape(1 << axis, 2, -1)
        return shaped[:, 0], shaped[:, 1]

    def levelled(self) -> "States":
        """Take the best affine fit out of two-sided demands."""
        affine = np.zeros(len(self.low))
        for axis in range(self.size):
            off, on = self.halves(self.low, axis)
            self.halves(affine, axis)[1][...] += off.mean() - on.mean()
        return self.plus(affine)

    def narrowed(self, size: int) -> "States":
        """Fix the variables that matter least, each to the side with more allowed states, until `size` are left."""
        if self.size <= size:
            return self
        # Every seventh edge is enough to rank them, and an odd stride favours no variable.
        pairs = (self.halves(self.typical, axis) for axis in range(self.size))
        order = np.argsort([np.var((on - off).reshape(-1)[::7]) for off, on in pairs], kind="stable")
        low, high = self.low, self.high
        for axis in sorted(order[: self.size - size], reverse=True):
            lows, highs = self.halves(low, axis), self.halves(high, axis)
            side = int(np.argmax([np.isfinite(half).sum() for half in lows]))
            low, high = np.ravel(lows[side]), np.ravel(highs[side])
        return replace(self, size=size, low=low, high=high, place=on_sub_cube(size))


class Levels(Demands):
    """One class for each number of ones."""

    @staticmethod
    def count(size: int) -> Floats:
        return log_binomials(size)

    def levelled(self) -> "Levels":
        """Take the slope at the middle level out of two-sided demands."""
        below, above = (self.size - 1) // 2, self.size // 2 + 1
        slope = (self.low[above] - self.low[below]) / (above - below)
        return self.plus(-slope * np.arange(self.size + 1))

    @cached_property
    def bends(self) -> tuple[Floats, Floats]:
        """For levels 1 to size - 1, the least that the second difference of g is below zero, and above it."""
        low, high = self.low, self.high
        return 2 * low[1:-1] - high[:-2] - high[2:], low[:-2] + low[2:] - 2 * high[1:-1]


@dataclass(frozen=True, eq=False)
class Listed(Demands):
    """One class for each allowed state, and a last for the rest. `neighbours[i]` is where flipping bit i leads."""

    neighbours: Ints = field(default_factory=lambda: np.zeros((0, 0), dtype=np.int64))


class Pairs(Demands):
    """Two classes: the inner product of two vectors of size / 2 bits is even, or odd."""

    @staticmethod
    def count(size: int) -> Floats:
        excess = 0.5 ** (size // 2)
        with np.errstate(divide="ignore"):
            return (size - 1) * math.log(2) + np.log1p([excess, -excess])


def on_sub_cube(size: int) -> str:
    return f", on a sub-cube of {size} variables"


def log_slack(size: int) -> float:
    """Return far more than the rounding error in the log of a sum over 2^size states."""
    return 1e-9 + 1e-12 * size
