"""Turns a claim into what the constructions need: an error budget, and how low to put forbidden states."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from hardplus._core.arrays import Floats
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._core.terms import Polynomial, Ridge, Table, Term
from hardplus._fitting.problem import NARROWEST_MARGIN
from hardplus._support.budget import Budget

# Up to this many different parts each get all the spare work. More have to share it, but none gets less than the least.
_FULL_KINDS, _LEAST_SPARE_WORK = 10, 300


@dataclass(frozen=True)
class Goal:
    activation: Activation
    # The error that softplus tails may cause, and that dropping small coefficients may cause besides.
    tolerance: float
    # How far below a term's allowed values a violation must fall, whatever the other terms do.
    penalty: float
    # Under eps, the log of the greatest odds of forbidden against allowed states. None under a margin.
    log_odds: float | None
    # Added to g, so that a margin lies evenly about zero.
    offset: float
    # Whether what is being built is the whole target, so that no other term can lift a forbidden state.
    is_whole: bool = True
    max_weight: float = math.inf
    # Whether a star may serve several cubes, which takes fewer units and larger weights.
    shares_units: bool = True
    # What may be spent on a further construction once there is one in hand, unless that cost more.
    spare_work: float = 100_000
    # What may be spent on fitting small parts of the target. Without it, nothing is fitted.
    budget: Budget | None = None
    seed: int = 0

    @classmethod
    def of(cls, target: FactorGraph, claim: Claim, activation: Activation) -> "Goal":
        if claim.kind == "margin":
            margin = max(claim.size, NARROWEST_MARGIN)
            # Values lie an eighth beyond the margin, which leaves room for the tolerance a few times over.
            tolerance = min(margin / 32, 0.25)
            height = round_up(margin * (1 + 1 / 8))
            return cls(activation, tolerance, 2 * height, None, height)
        # The errors multiply the odds by e^eps at most, so odds of eps / 2 leave room for them.
        eps = min(claim.size, 0.5)
        log_odds = math.log(eps) - math.log(2)
        # At worst one state is allowed, at the lowest log-weight, and 2^n are forbidden, at the highest.
        spread = 0.0 if target.model_term else sum(map(_spread, target.terms))
        penalty = target.visible * math.log(2) - log_odds + spread
        return cls(activation, max(eps / 4, math.ulp(0.0)), float(np.ceil(penalty)), log_odds, 0.0)

    @property
    def is_margin(self) -> bool:
        return self.log_odds is None

    def shared_by(self, parts: int, kinds: int) -> "Goal":
        """Return the goal for one of so many parts of the target, of which so many are different."""
        spare = min(self.spare_work, max(_LEAST_SPARE_WORK, _FULL_KINDS * self.spare_work / max(kinds, 1)))
        tolerance = max(self.tolerance / max(parts, 1), math.ulp(0.0))
        return replace(self, tolerance=tolerance, is_whole=False, spare_work=spare)

    def gap(self, units: float) -> float:
        """Return how far from zero the inputs of so many units must stay, for their tails not to matter."""
        return float(math.ceil(math.log(units) - math.log(self.tolerance))) if self.activation.is_soft else 0.0

    def wanted(self, values: Floats) -> Floats:
        """Return the values that matter: under a margin, only whether each is allowed."""
        return np.where(np.isfinite(values), 0.0, values) if self.is_margin else values

    def ceiling(self, values: Floats, log_counts: Floats | None) -> float:
        """Return the highest value that a term's forbidden entries may take.

        Where the term is the whole target and the states of each entry are counted, that is far higher
        than the general penalty makes it, which keeps weights small.
        """
        allowed = np.isfinite(values)
        if self.log_odds is None or log_counts is None or not self.is_whole or allowed.all():
            return float(np.floor(values.max()) - self.penalty)
        with np.errstate(under="ignore"):
            room = logsumexp(values[allowed] + log_counts[allowed]) - logsumexp(log_counts[~allowed])
        # A few forbidden states could otherwise hide among many allowed ones, and be the likeliest of all.
        return float(np.floor(min(room, values.max()) + self.log_odds))


def largest_step(target: FactorGraph, goal: Goal) -> float:
    """Return about the most that one factor changes the log-weight by."""

    def step(term: Term) -> float:
        match term:
            case Polynomial():
                return 0.0 if goal.is_margin else float(np.abs(term.numbers).max(initial=0))
            case Ridge() | Table() if np.isfinite(term.values).all():
                return _spread(term)
        return goal.penalty

    return max(map(step, target.terms), default=0.0)


def _spread(term: Term) -> float:
    """Return a bound on how far the term's allowed values lie apart."""
    return float(np.abs(term.numbers).sum() if term.is_sum or not len(term.numbers) else np.ptp(term.numbers))


def round_up(number: float) -> float:
    """Round up to five binary digits, so that sums of such numbers stay exact."""
    fraction, exponent = np.frexp(number)
    return float(np.ldexp(np.ceil(fraction * 32), exponent - 5))


def strict_floats() -> np.errstate:
    """Make overflow raise FloatingPointError, so that a target near the end of float64's range yields no model."""
    return np.errstate(over="raise", invalid="raise", under="ignore")
