"""How long work is counted, and how it reports on itself."""

from collections.abc import Callable
from dataclasses import dataclass

# Called with the work done so far and the work in all.
Progress = Callable[[int, int], None]

_TICKS = 1000


@dataclass
class Budget:
    """Counts work in estimated seconds of one core, and never by the clock, so that a seed decides the whole run."""

    seconds: float
    progress: Progress | None
    spent: float = 0.0

    @property
    def left(self) -> float:
        return max(0.0, self.seconds - self.spent)

    def spend(self, seconds: float) -> None:
        self.spent += seconds
        if self.progress is not None:
            self.progress(int(min(_TICKS - 1, _TICKS * self.spent / self.seconds)), _TICKS)

    def expect(self, seconds: float) -> None:
        """Say how much work is left, now that it is known."""
        self.seconds = self.spent + max(seconds, 1e-9)

    def finish(self) -> None:
        if self.progress is not None:
            self.progress(_TICKS, _TICKS)
