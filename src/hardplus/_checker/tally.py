"""Gathers enclosures of many states, held in floats, into bounds."""

import numpy as np

from hardplus._checker.bounds import Bounds
from hardplus._checker.intervals import Interval, exact, hull, log_sum
from hardplus._core.arrays import Floats, Mask

MAX_STATES = 1 << 16
# Covers the subtraction of the peak (750 ulps), exp (taken as 100 ulps), and a sum of MAX_STATES terms.
_MASS_ROUNDING = 2.0**-35


def add_outward(left: Floats, right: Floats) -> Floats:
    """Add enclosures of shape (2, states), low row first. Only an inexact sum is moved outward."""
    total = left + right
    # Knuth's two-sum: what the rounding lost, exactly.
    taken = total - left
    lost = (left - (total - taken)) + (right - taken)
    np.nextafter(total[0], -np.inf, out=total[0], where=~(lost[0] >= 0))
    np.nextafter(total[1], np.inf, out=total[1], where=~(lost[1] <= 0))
    return total


def subtract_outward(left: Floats, right: Floats) -> Floats:
    return add_outward(left, -right[::-1])


class Tally:
    """Takes each state exactly once, at most MAX_STATES at a time."""

    def __init__(self) -> None:
        self._error: Interval | None = None
        self._ranges: list[Interval | None] = [None, None]
        self._masses: list[list[tuple[int, Interval]]] = [[], []]
        self._peak = -np.inf

    def add(self, values: Floats, errors: Floats, allowed: Mask) -> None:
        """Take enclosures of g and g - f, each of shape (2, states)."""
        self._error = hull([self._error, _extent(errors[:, allowed])])
        self._peak = float(values[0, allowed].max(initial=self._peak))
        for side, members in enumerate((values[:, allowed], values[:, ~allowed])):
            if members.size:
                self._ranges[side] = hull([self._ranges[side], _extent(members)])
                self._masses[side].append((1, _log_mass(members)))

    def bounds(self) -> Bounds:
        allowed, forbidden = map(log_sum, self._masses)
        masses = (allowed, forbidden) if allowed and forbidden else None
        return Bounds(self._error, self._ranges[0], self._ranges[1], masses, exact(self._peak) if allowed else None)


def _extent(values: Floats) -> Interval | None:
    return Interval.between(float(values[0].min()), float(values[1].max())) if values.size else None


def _log_mass(values: Floats) -> Interval:
    peaks = values.max(axis=1)
    # Each total is at least 1, so what underflows is far inside the rounding allowance.
    logs = np.log(np.exp(values - peaks[:, None]).sum(axis=1)).tolist()
    return Interval.between(*peaks.tolist()) + Interval.between(logs[0] - _MASS_ROUNDING, logs[1] + _MASS_ROUNDING)
