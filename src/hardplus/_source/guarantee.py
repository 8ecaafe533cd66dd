"""How far a compiled model's answers can be from its target's, by a proof that the checker replays afresh.

Let g - f lie in [low, high] on the allowed states. Among the states that agree with the evidence, let the allowed ones
weigh A under the model and F under the target, and the forbidden ones B. Then ln A - ln F is in [low, high] as well, so

    ln Z - ln F = (ln A - ln F) + ln(1 + B / A)   lies in   [low, high + ln(1 + B / A)].

The total variation is at most (high - low) / 4 among the allowed states, plus the forbidden share B / (A + B). So
max(-low, high) + ln(1 + B / A) bounds the change in log Z, in a log-likelihood, and in any probability.
"""

import math
from dataclasses import dataclass
from typing import cast
from weakref import WeakKeyDictionary

from flint import fmpq
from threadpoolctl import threadpool_limits

from hardplus._checker.bounds import Bounds
from hardplus._checker.intervals import NOTHING, Interval, exact, float_above, float_below, log, log_sum
from hardplus._model import RBM
from hardplus._prover.verifying import proven_bounds
from hardplus._targets.target import Target

# A model is immutable, so a loop of queries pays for its proof once.
_PROVED: "WeakKeyDictionary[RBM, Guarantee | None]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Guarantee:
    """Each argument that is named `least_...` must be a lower bound, and may be -inf."""

    bounds: Bounds
    # Of g - f on the allowed states, and 0.
    error: Interval

    @property
    def size(self) -> float:
        """The most that g and f differ on an allowed state."""
        return float_above(self.error.magnitude)

    @property
    def spread(self) -> float:
        """The most that the log-odds of two allowed states differ between g and f."""
        return float_above(self.error.high - self.error.low)

    def least_allowed(self, least_target_log_z: float) -> float:
        """Return a lower bound on ln A, if some allowed state agrees with the evidence."""
        one_state = cast(Interval, self.bounds.allowed).low
        if least_target_log_z == -math.inf:
            return float_below(one_state)
        return float_below(max(one_state, exact(least_target_log_z) + self.error.low))

    def most_forbidden(self, free_bits: int) -> float:
        """Return an upper bound on ln B."""
        ceiling = self.bounds.forbidden
        return float_above(log(2).high * free_bits + ceiling.high) if ceiling else -math.inf

    def leak(self, free_bits: int, least_allowed: float, least_log_probability: float) -> float:
        """Return an upper bound on ln(1 + B / A). The probability is that of the evidence, under the target."""
        if not self.bounds.forbidden:
            return 0.0
        log_odds: fmpq = exact(self.most_forbidden(free_bits)) - exact(least_allowed)
        allowed, forbidden = self.bounds.allowed_mass, self.bounds.forbidden_mass
        if allowed and forbidden and least_log_probability > -math.inf:
            # B is at most the whole forbidden mass, and A is about the evidence's share of the whole allowed mass.
            log_share = exact(least_log_probability) + self.error.low - self.error.high
            log_odds = min(log_odds, forbidden.high - allowed.low - log_share)
        return float_above(log_sum([NOTHING, Interval.point(log_odds)]).high)


def carried_target(model: RBM) -> Target | None:
    """Return the target whose bits are the model's first ones, unless that is itself a model."""
    target = model.target
    is_usable = target and target._graph.model_term is None and target.names == model.names[: target.visible]
    return target if is_usable else None


def guarantee_of(model: RBM, target: Target) -> Guarantee | None:
    """Return None if no proof ties the model to the target that it carries, or that allows no state."""
    if model not in _PROVED:
        # The checker's products are small, and on a busy machine BLAS threads make them many times slower.
        with threadpool_limits(1):
            bounds = proven_bounds(model, target._graph)
        _PROVED[model] = None
        if bounds and bounds.error and bounds.allowed:
            _PROVED[model] = Guarantee(
                bounds, Interval(min(bounds.error.low, fmpq(0)), max(bounds.error.high, fmpq(0)))
            )
    return _PROVED[model]
