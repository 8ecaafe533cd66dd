"""The question that every bound is asked, the form of its answer, and the rounding of a real number to that."""

import math
from dataclasses import dataclass

from hardplus._bounds.relaxations import Levels, Pairs, Relaxation, States, log_slack
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation

# A bound on more bits would leave float64, and the bound on a part holds for the whole.
MAX_BITS = 1000


@dataclass(eq=False)
class Question:
    """How many units a claim takes. `known` is the best answer so far, which a costly argument has to beat."""

    target: FactorGraph
    claim: Claim
    activation: Activation
    max_weight: float | None
    max_output: float | None
    relaxations: list[Relaxation]
    known: int = 0
    # Kept by the first bound that needs them, for the next.
    correlations: list[tuple[float, int, str]] | None = None

    @property
    def pairs(self) -> Pairs | None:
        """The target as an inner product, if it is one."""
        return next((each for each in self.relaxations if isinstance(each, Pairs)), None)

    @property
    def cubes(self) -> list[Levels | States]:
        """The relaxations in which a state's neighbours can be told."""
        return [each for each in self.relaxations if isinstance(each, Levels | States)]

    @property
    def plain_cubes(self) -> list[Levels | States]:
        """Those of the `cubes` that are enough for a bound which an affine part does not change."""
        return [each for each in self.cubes if not each.is_levelled]


@dataclass(frozen=True)
class Finding:
    """At least `units` are needed, because `reason`. `extra` is what that assumes beyond the question."""

    units: int
    reason: str
    extra: str = ""


class Silent(Finding):
    """The bound does not speak of such a question."""

    def __init__(self, why: str) -> None:
        super().__init__(0, f"says nothing: {why}")


NOT_FOR_THRESHOLDS = Silent("it does not hold for threshold units")
NEEDS_WEIGHT = Silent("it needs a largest weight")


def at_least(units: float) -> int:
    """Return the least whole number that a bound allows, whichever way its last digits were rounded."""
    return math.ceil(min(units, 2.0**MAX_BITS) * (1 - 1e-12)) if units > 0 else 0


def bits_for(log_count: float, size: int) -> int:
    """Return the least m with 2^m >= a count of states of `size` variables, given by its natural log."""
    return at_least((log_count - log_slack(size)) / math.log(2))


def count_in_words(log_count: float) -> str:
    """Round a count down."""
    if log_count > 20:
        return f"2^{math.floor(log_count / math.log(2) * 100 + 1e-6) / 100:.12g}"
    return f"{math.ceil(math.exp(log_count) * (1 - 1e-9) - 1e-6):,}"
