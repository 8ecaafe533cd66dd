"""The forms in which bounds see a claim: ranges for g on classes of the states of a cube.

Each is a relaxation of the claim. A model of the target gives one that meets it, with no more units or larger weights.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits, Floats, Ints, Mask
from hardplus._core.claim import Claim
from hardplus._support.numerics import log_binomials, log_sum
from hardplus._targets.ranges import Ranges, margin_limits

# Each range is widened by this share of the largest value, which covers the few sums that a bound takes of its ends.
ROUNDING = 2.0**-44
# A state's number has its first variable most significant. Beyond this many variables it is a Python integer.
WORD_BITS = 62
Numbers = NDArray[Any]
_MODULUS = 10**18 + 9


@dataclass(frozen=True, eq=False, kw_only=True)
class Relaxation(Ranges):
    """A range for each class of the states of `size` variables.

    Attributes:
        spread: under eps, half the width of an allowed state's range. None under a margin.
        place: words for how this cube came from the target's.
        is_levelled: whether this is another relaxation with an affine function added.
    """

    size: int
    spread: float | None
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
        **fields: Any,
    ) -> Self:
        """Take f, known within `rounding`. For a sub-cube, `log_z` is at least the whole target's."""
        place = "" if log_z is None else on_sub_cube(size)
        allowed = values > -np.inf
        if claim.kind == "margin":
            low, high = margin_limits(values, np.zeros_like(allowed) if free is None else free, claim.size)
            return cls(low, high, size=size, spread=None, place=place, **fields)

        peak = float(values.max()) if allowed.any() else 0.0
        spread = claim.size + rounding + ROUNDING * (claim.size + float(np.abs(values[allowed]).max(initial=0.0)))
        values = values - peak
        leak = -math.inf if allowed.all() else math.inf
        if claim.size < 1 and not allowed.all():
            log_z = log_sum((values + cls.count(size))[allowed]) if log_z is None else log_z - peak
            leak = math.log(claim.size) - math.log1p(-claim.size) + spread + log_z + log_slack(size)
        high = np.where(allowed, values + spread, leak)
        return cls(values - spread, high, leak, size=size, spread=spread, place=place, **fields)

    @staticmethod
    def count(size: int) -> Floats:
        """Return the log of the number of states in each class."""
        return np.zeros(1)

    @cached_property
    def log_counts(self) -> Floats:
        return np.broadcast_to(self.count(self.size), self.low.shape)

    @cached_property
    def allowed(self) -> Ints:
        """The classes that have a floor."""
        return np.flatnonzero(self.low > -np.inf)

    @cached_property
    def log_z(self) -> float:
        """The log of the least that exp(g) can add up to."""
        return log_sum(self.low[self.allowed] + self.log_counts[self.allowed])

    @cached_property
    def typical(self) -> Floats:
        """A finite g that is about within the ranges. It only guides searches."""
        has_low = np.isfinite(self.low)
        if self.spread is None:
            return has_low.astype(np.float64) - np.isfinite(self.high)
        floor = min(self.low[has_low].min(initial=0.0) - 1, self.leak - self.size * math.log(2))
        return np.where(has_low, self.low, floor if math.isfinite(floor) else -1.0)

    def plus(self, affine: Floats) -> Self:
        """Add an affine function to ranges that are all pinned, which costs a model no units."""
        assert self.spread is not None
        extra = ROUNDING * float(np.abs(affine).max())
        low, high = self.low + affine - extra, self.high + affine + extra
        place = f"{self.place}, with the affine part taken out"
        return replace(self, low=low, high=high, spread=self.spread + extra, place=place, is_levelled=True)


class States(Relaxation):
    """A table: each state is a class, in the order of their numbers."""

    def numbers(self, states: Ints) -> Numbers:
        return states

    def find(self, numbers: Numbers) -> Ints:
        """Return the classes of the states that have these numbers."""
        return numbers

    def bit(self, variable: int) -> int:
        """Return what a variable, counted from 0, adds to a state's number."""
        return 1 << (self.size - 1 - variable)

    def is_on(self, states: Ints, variable: int) -> Mask:
        return (states & self.bit(variable)).astype(bool)

    def flipped(self, states: Ints, variable: int) -> Ints:
        """Return the classes that flipping a variable leads to, from allowed states."""
        return states ^ self.bit(variable)

    def some_allowed(self, most: int) -> Ints:
        """Return at most so many of the allowed states. An odd stride favours no variable."""
        return self.allowed[:: math.ceil(len(self.allowed) / most) | 1]

    def levelled(self) -> Self:
        """Take out the best affine fit."""
        affine = np.zeros(1)
        for variable in range(self.size):
            off, on = _halves(self.low, variable)
            affine = np.add.outer(affine, [0, off.mean() - on.mean()]).reshape(-1)
        return self.plus(affine)

    def narrowed(self, most_allowed: int) -> Self:
        """Fix the variables that matter least, each to the side with more allowed states, until those are few."""
        if len(self.allowed) <= most_allowed:
            return self
        states = self.some_allowed(4096)
        changes = (self.typical[states] - self.typical[self.flipped(states, each)] for each in range(self.size))
        variable = int(np.argmin([np.abs(change).mean() for change in changes]))
        lows, highs = _halves(self.low, variable), _halves(self.high, variable)
        side, size = int(np.argmax([np.isfinite(half).sum() for half in lows])), self.size - 1
        half = replace(self, size=size, low=lows[side].ravel(), high=highs[side].ravel(), place=on_sub_cube(size))
        return half.narrowed(most_allowed)


@dataclass(frozen=True, eq=False, kw_only=True)
class Listed(States):
    """A list: each of the `rows` is an allowed state, and a last class holds all the forbidden ones."""

    rows: Bits

    def numbers(self, states: Ints) -> Numbers:
        return self._numbers[states]

    def find(self, numbers: Numbers) -> Ints:
        found = self._order[np.searchsorted(self._sorted, numbers) % len(self.rows)]
        return np.where(self._numbers[found] == numbers, found, len(self.rows))

    def is_on(self, states: Ints, variable: int) -> Mask:
        return np.take(self.rows[:, variable], states).astype(bool)

    def flipped(self, states: Ints, variable: int) -> Ints:
        return np.take(self._neighbours[variable], states)

    @cached_property
    def _numbers(self) -> Numbers:
        if self.size <= WORD_BITS:
            return np.asarray(np.einsum("sv,v->s", self.rows, 1 << np.arange(self.size)[::-1]))
        packed = np.packbits(self.rows, axis=1)
        return np.array([int.from_bytes(row.tobytes()) >> -self.size % 8 for row in packed], dtype=object)

    @cached_property
    def _order(self) -> Ints:
        return np.argsort(self._numbers)

    @cached_property
    def _sorted(self) -> Numbers:
        return self._numbers[self._order]

    @cached_property
    def _neighbours(self) -> Ints:
        found = np.full((self.size, len(self.rows)), len(self.rows))
        # Long numbers are slow to look up, so their remainders are looked up first.
        remainders = (self._sorted % _MODULUS).astype(np.int64)
        known = np.sort(remainders)
        for variable, column in enumerate(np.ascontiguousarray(self.rows[self._order].T)):
            places = np.flatnonzero(column)
            wanted = (remainders[places] - self.bit(variable) % _MODULUS) % _MODULUS
            ones = self._order[places[known[np.searchsorted(known, wanted) % len(known)] == wanted]]
            found[variable, ones] = zeros = self.find(self._numbers[ones] - self.bit(variable))
            found[variable, zeros[zeros < len(known)]] = ones[zeros < len(known)]
        return found


class Levels(Relaxation):
    """One class for each number of ones."""

    @staticmethod
    def count(size: int) -> Floats:
        return log_binomials(size)

    def levelled(self) -> Self:
        """Take out the slope at the middle level."""
        below, above = (self.size - 1) // 2, self.size // 2 + 1
        slope = (self.low[above] - self.low[below]) / (above - below)
        return self.plus(-slope * np.arange(self.size + 1))

    @cached_property
    def bends(self) -> tuple[Floats, Floats]:
        """For levels 1 to size - 1, the least that the second difference of g is below zero, and above it."""
        low, high = self.low, self.high
        return 2 * low[1:-1] - high[:-2] - high[2:], low[:-2] + low[2:] - 2 * high[1:-1]


class Pairs(Relaxation):
    """Two classes: the inner product of two vectors of size / 2 bits is even, or odd."""

    @staticmethod
    def count(size: int) -> Floats:
        excess = 0.5 ** (size // 2)
        with np.errstate(divide="ignore"):
            return (size - 1) * math.log(2) + np.log1p([excess, -excess])


def _halves(table: Floats, variable: int) -> tuple[Floats, Floats]:
    """Return the entries where a variable is 0, and in the same order those where it is 1."""
    shaped = table.reshape(1 << variable, 2, -1)
    return shaped[:, 0], shaped[:, 1]


def on_sub_cube(size: int) -> str:
    return f", on a sub-cube of {size} variables"


def log_slack(size: int) -> float:
    """Return far more than the rounding error in the log of a sum over 2^size states."""
    return 1e-9 + 1e-12 * size
