"""Rigorous numbers: exact rationals, intervals of them, and Arb for exp and log."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from flint import arb, ctx, fmpq
from numpy.typing import NDArray

# An array of fmpq, for which NumPy has no type.
Rationals = Any

ZERO = fmpq(0)
_PRECISION = 128
# e^-750 is below the least positive float.
_UNDERFLOW = 750


def exact(number: float) -> fmpq:
    return fmpq(*number.as_integer_ratio())


def exact_array(numbers: NDArray[Any]) -> Rationals:
    distinct, places = np.unique(numbers.reshape(-1), return_inverse=True)
    return np.fromiter(map(exact, distinct.tolist()), dtype=object, count=len(distinct))[places].reshape(numbers.shape)


def float_above(number: fmpq) -> float:
    """Return the least float that is not below `number`."""
    try:
        nearest = int(number.p) / int(number.q)
    except OverflowError:
        return math.inf if number > 0 else math.nextafter(-math.inf, 0)
    return nearest if exact(nearest) >= number else math.nextafter(nearest, math.inf)


def float_below(number: fmpq) -> float:
    return 0.0 - float_above(-number)


@dataclass(frozen=True, slots=True)
class Interval:
    low: fmpq
    high: fmpq

    @classmethod
    def point(cls, number: fmpq) -> "Interval":
        return cls(number, number)

    @classmethod
    def between(cls, low: float, high: float) -> "Interval":
        return cls(exact(low), exact(high))

    @classmethod
    def around(cls, ball: arb) -> "Interval":
        """Enclose a ball of moderate size. NaN fails every comparison, and then the conversion."""
        low = high = float(ball)
        step = math.ulp(low)
        while math.isfinite(step) and not arb(low) <= ball <= arb(high):
            low, high, step = low - step, high + step, 2 * step
        return cls.between(low, high)

    @property
    def magnitude(self) -> fmpq:
        return max(-self.low, self.high)

    def __add__(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def __sub__(self, other: "Interval") -> "Interval":
        return Interval(self.low - other.high, self.high - other.low)

    def times(self, factor: int | fmpq) -> "Interval":
        """Multiply by a number that is not negative."""
        return Interval(self.low * factor, self.high * factor)


NOTHING = Interval.point(ZERO)


def hull(intervals: Iterable[Interval | None]) -> Interval | None:
    """Return the least interval that holds them all. None stands for the empty one."""
    present = [interval for interval in intervals if interval is not None]
    if not present:
        return None
    return Interval(min(interval.low for interval in present), max(interval.high for interval in present))


def subset_sums(numbers: Rationals) -> Interval:
    """Enclose the sum of any subset of the numbers."""
    total, size = numbers.sum(initial=ZERO), np.abs(numbers).sum(initial=ZERO)
    return Interval((total - size) / 2, (total + size) / 2)


def softplus_tail(y: fmpq) -> Interval:
    """Enclose softplus(y) - max(y, 0), which is ln(1 + e^-|y|)."""
    return _tail(abs(int(y.p)), int(y.q))


@lru_cache(maxsize=1 << 16)
def _tail(numerator: int, denominator: int) -> Interval:
    if numerator > _UNDERFLOW * denominator:
        return Interval.between(0.0, math.ulp(0.0))
    with ctx.workprec(_PRECISION):
        return Interval.around(arb(fmpq(-numerator, denominator)).exp().log1p())


def log(count: int) -> Interval:
    with ctx.workprec(_PRECISION):
        return Interval.around(arb(count).log())


def log_sum(logs: Sequence[Interval]) -> Interval:
    """Enclose the log of the sum of the exponentials. There is at least one."""
    return Interval(_log_sum([each.low for each in logs]).low, _log_sum([each.high for each in logs]).high)


def _log_sum(logs: Sequence[fmpq]) -> Interval:
    peak = max(logs)
    with ctx.workprec(_PRECISION):
        return Interval.around(sum((arb(each - peak).exp() for each in logs), arb(0)).log()) + Interval.point(peak)


def probability(log_odds: fmpq) -> Interval:
    """Enclose 1 / (1 + e^-log_odds)."""
    if abs(log_odds) > _UNDERFLOW:
        return Interval.between(0.0, math.ulp(0.0)) if log_odds < 0 else Interval.between(1 - 2.0**-53, 1.0)
    with ctx.workprec(_PRECISION):
        enclosure = Interval.around(1 / (1 + arb(-log_odds).exp()))
    return Interval(enclosure.low, min(enclosure.high, fmpq(1)))
