"""What is known of a function against a target, and the verdict that follows from it."""

import math
from dataclasses import dataclass
from typing import Literal

from flint import fmpq

from hardplus._checker.intervals import ZERO, Interval, exact, float_above, float_below, probability
from hardplus._core.claim import Claim
from hardplus._core.display import Displayed

Verdict = Literal["proved", "refuted", "unknown"]


@dataclass(frozen=True)
class Verification(Displayed):
    """The checker's answer.

    Attributes:
        verdict: "proved", "refuted" or "unknown".
        reason: how that was reached, in a sentence.
        error_bound: under eps, a proven bound on both the error and the forbidden probability.
        margin: under a margin claim, the proven margin.
        conditional: whether `error_bound` assumes that some state is allowed.
        counterexample: a state of the model that breaks the claim. None if only the forbidden mass is too large.
        warnings: where the target may not have been read, or matched with the model, as it was meant.
    """

    verdict: Verdict
    reason: str
    error_bound: float | None = None
    margin: float | None = None
    conditional: bool = False
    counterexample: tuple[int, ...] | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Bounds:
    """Enclosures of a function g over a target's states. None means that there is no such state."""

    error: Interval | None  # g - f on the allowed states
    allowed: Interval | None  # g on the allowed states
    forbidden: Interval | None  # g on the forbidden states
    # The log of the total of e^g over the allowed states, and over the forbidden ones, if both were summed.
    log_masses: tuple[Interval, Interval] | None = None
    # A value that g reaches on some allowed state, if more is known than the low end of `allowed`.
    peak: fmpq | None = None


def judge(bounds: Bounds, claim: Claim, visible: int, rounding: float, *, witnessed: bool, how: str) -> Verification:
    """Decide a claim. `rounding` bounds the error in f; `witnessed` says that an allowed state was seen."""
    size = exact(claim.size)
    if claim.kind == "margin":
        sides = [bounds.allowed.low] if bounds.allowed else []
        # Where every state is a don't-care, any margin holds.
        margin = min(sides + ([-bounds.forbidden.high] if bounds.forbidden else []), default=size)
        if margin >= size:
            return Verification("proved", how, margin=float_below(margin))
        return Verification("unknown", f"{how} shows no more than a margin of {float_below(margin):.6g}")

    if bounds.error is None or bounds.allowed is None:
        if size >= 1:
            return Verification("proved", how, error_bound=1.0)
        return Verification("refuted", "the target allows no state, so the forbidden ones have probability 1")
    mass = _forbidden_probability(bounds.allowed, bounds.forbidden, bounds.log_masses, visible)
    error = max(bounds.error.magnitude + exact(rounding), mass.high)
    conditional = bounds.forbidden is not None and bounds.log_masses is None and not witnessed
    peak = bounds.allowed.low if bounds.peak is None else bounds.peak
    if error <= size and claim.keeps_mode and bounds.forbidden and not bounds.forbidden.high < peak:
        return Verification("unknown", f"{how} does not show that the likeliest state is allowed")
    if error <= size:
        return Verification("proved", how, float_above(error), conditional=conditional)
    if mass.low > size:
        return Verification("refuted", f"the forbidden states have probability {float_below(mass.low):.6g}")
    bound = float_above(error)
    reason = f"{how} shows no more than an error within {bound:.6g}"
    return Verification("unknown", reason, bound if math.isfinite(bound) else None, conditional=conditional)


def _forbidden_probability(
    allowed: Interval, forbidden: Interval | None, log_masses: tuple[Interval, Interval] | None, visible: int
) -> Interval:
    if forbidden is None:
        return Interval(ZERO, ZERO)
    if log_masses is not None:
        log_odds = log_masses[1] - log_masses[0]
        return Interval(probability(log_odds.low).low, probability(log_odds.high).high)
    # At worst one state is allowed, and fewer than 2^n are forbidden. The constant is ln 2, rounded up.
    return Interval(ZERO, probability(visible * exact(0.6931471805599454) + forbidden.high - allowed.low).high)
