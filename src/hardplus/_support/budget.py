"""How long a search or a run may go on, and how it reports its progress.

Work is counted in estimated seconds of one core, not read off the clock, so that a seed decides the whole run. Only
a time limit brings in the clock.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable

# Called with the amount done so far and the amount in all.
Progress = Callable[[int, int], None]

NANOSECOND = 1e-9
# The patience of a search that has no time limit.
PATIENCE = 40
_TICKS, _SECONDS_BETWEEN_REPORTS = 1000, 0.05


class SpentError(Exception):
    """The budget is used up. Searches stop by this, and keep what they have yielded."""


class Budget:
    """An amount of work, or of time.

    A search calls `spend` before each step, and is stopped. A run that plans its own length calls `record` after each.

    Args:
        work: the work allowed.
        time_limit: the seconds allowed on the clock, from now.
        patience: how many attempts in a row may fail before a search gives up.
        progress: called with the milliseconds gone of a time limit, or else with the thousandths done of the work.
    """

    def __init__(
        self,
        work: float = math.inf,
        *,
        time_limit: float = math.inf,
        patience: float = math.inf,
        progress: Progress | None = None,
    ) -> None:
        self.work, self.spent, self.patience = work, 0.0, patience
        self.is_timed = math.isfinite(time_limit)
        self._started, self._time_limit = time.monotonic(), time_limit
        self._deadline = self._started + time_limit
        self._progress, self._reported = progress, -math.inf
        self._whole: Budget | None = None

    @property
    def left(self) -> float:
        """About how much more work can be done."""
        return max(0.0, min(self.work - self.spent, self._deadline - time.monotonic()))

    def part(self, share: float, patience: float = math.inf, *, most: float = math.inf) -> Budget:
        """Return a share of what is left, but at `most` so much work. What it spends is spent of this too."""
        work, seconds = share * (self.work - self.spent), share * (self._deadline - time.monotonic())
        part = Budget(min(work, most), time_limit=seconds, patience=min(patience, self.patience))
        part._whole = self
        return part

    def shorten(self, share: float) -> None:
        """Give up this share of what is left."""
        self.work = self.spent + (1 - share) * (self.work - self.spent)
        self._deadline = (now := time.monotonic()) + (1 - share) * (self._deadline - now)

    def expect(self, work: float) -> None:
        """Say how much work is left, now that it is known."""
        self.work = self.spent + max(work, NANOSECOND)

    def spend(self, work: float) -> None:
        """Pay for a step before taking it, or raise `SpentError`."""
        if work > self.left:
            raise SpentError
        self.record(work)

    def record(self, work: float) -> None:
        """Count work, even beyond the budget."""
        self.spent += work
        if self._whole is not None:
            self._whole.record(work)
        if self._progress is None:
            return
        if not self.is_timed:
            self._progress(int(min(_TICKS - 1, _TICKS * self.spent / self.work)), _TICKS)
        elif (elapsed := time.monotonic() - self._started) > self._reported + _SECONDS_BETWEEN_REPORTS:
            self._reported = elapsed
            self._progress(math.ceil(1000 * min(elapsed, self._time_limit)), math.ceil(1000 * self._time_limit))

    def finish(self) -> None:
        """Report that all the work is done."""
        if self._progress is not None:
            self._progress(_TICKS, _TICKS)
