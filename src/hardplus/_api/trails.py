"""Takes a model through conversions, and has the checker bound the error of each step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hardplus._checker.verdict import total_error
from hardplus._convert.request import Request
from hardplus._convert.table import Conversion
from hardplus._core.errors import LimitError
from hardplus._model import RBM
from hardplus._prover.verifying import proven_distance

# The share of the error that the last of two conversions may need. Snapping to a grid takes far less, as a rule.
_LAST_SHARE = 2.0**-10
# The bound from end to end is preferred while it is within this factor of the sum over the steps.
_NEARLY = 1.01


@dataclass(frozen=True)
class Trail:
    """A model that was reached from `source` in some steps, and is proved to be within `error` of it."""

    source: RBM
    model: RBM
    error: float
    steps: int

    @classmethod
    def start(cls, source: RBM) -> "Trail":
        return cls(source, source, 0.0, 0)

    def to(self, model: RBM, error: float | None = None) -> "Trail":
        """Add a step, whose error is found here unless it has been proved already."""
        error = proven_distance(model, self.model) if error is None else error
        if error == math.inf:
            raise LimitError("the model's numbers are too large for the error to be bounded in float64")
        return Trail(self.source, model, total_error(self.error, error), self.steps + 1)

    def from_end_to_end(self, limit: float) -> "Trail":
        """Prefer the bound that `verify` finds from the two ends alone, unless it is much weaker."""
        if self.steps < 2:
            return self
        direct = proven_distance(self.model, self.source)
        return replace(self, error=direct) if direct <= max(self.error, min(limit, _NEARLY * self.error)) else self


def converted(source: RBM, chain: Sequence[Conversion], request: Request) -> Trail:
    """Take the first result of each conversion that keeps the error within the request's."""
    trail = Trail.start(source)
    for position, conversion in enumerate(chain, start=1):
        limit, least = request.eps * (1 if position == len(chain) else 1 - _LAST_SHARE), math.inf
        for candidate in conversion(trail.model, replace(request, eps=limit - trail.error)):
            reached = trail.to(candidate)
            if reached.error <= limit:
                break
            least = min(least, reached.error)
        else:
            # Thresholds are snapped to the final number format, and the caller answers for that rounding.
            if candidate.activation != "threshold" or (request.dtype == "float64" and request.bits is None):
                raise LimitError(f"the least error proven is {least:.3g}, above {request.eps:g}")
        trail = reached
    return trail
