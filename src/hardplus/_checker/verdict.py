"""From a proof to a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from hardplus._checker.bounds import Bounds, InvalidStepError, Proof, replay, require
from hardplus._checker.evaluation import exact_target
from hardplus._checker.intervals import NOTHING, ZERO, Interval, exact, float_above, float_below, log, probability
from hardplus._checker.rewriting import Rewrite, rewritten
from hardplus._core.arrays import Bits
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Network


@dataclass(frozen=True)
class Verdict:
    """The checker's answer. `hardplus.Verification` describes the fields."""

    verdict: Literal["proved", "refuted", "unknown"]
    reason: str
    error_bound: float | None = None
    margin: float | None = None
    conditional: bool = False
    counterexample: tuple[int, ...] | None = None
    least_error: float | None = None
    gap: float | None = None


@dataclass(frozen=True)
class Statement:
    """That a model meets a claim about a target."""

    model: Network
    target: FactorGraph
    claim: Claim
    # How far g may be from that of the user's model, where reading its file took rounding.
    rounding: float = 0.0
    # They define the model's auxiliary units, if it has any. The claim is then about the extended target.
    rewrites: Sequence[Rewrite] = ()

    @cached_property
    def claimed_target(self) -> FactorGraph:
        """A margin is only about which states are allowed. Only a margin leaves the don't-care states free."""
        target = rewritten(self.target, self.rewrites)
        if self.claim.kind == "margin":
            require(target.visible == self.target.visible, "a margin leaves no room for auxiliary variables")
            return replace(target, terms=tuple(term.times(0.0) for term in target.terms))
        return target if target.free is None else replace(target, free=None)


def check(statement: Statement, proof: Proof, witness: Bits | None = None) -> Verdict:
    """Decide a statement. `witness` is a state that may show that the target allows one."""
    try:
        require(statement.claim.kind != "ground state", "a ground state has checks of its own")
        target = statement.claimed_target
        bounds = replay(proof, statement.model, target).plus(Interval.between(-statement.rounding, statement.rounding))
        if statement.claim.kind == "margin":
            return _judge_margin(bounds, statement.claim, proof.method)
        is_witnessed = witness is not None and exact_target(statement.target, witness) is not None
    except InvalidStepError as error:
        return Verdict("unknown", f"{proof.method} is of no use: {error}")
    return _judge_values(bounds, statement, proof.method, is_witnessed=is_witnessed)


def _judge_margin(bounds: Bounds, claim: Claim, method: str) -> Verdict:
    sides = ([bounds.allowed.low] if bounds.allowed else []) + ([-bounds.forbidden.high] if bounds.forbidden else [])
    # Where every state is a don't-care, any margin holds.
    margin = min(sides, default=exact(claim.size))
    if margin >= exact(claim.size):
        return Verdict("proved", method, margin=float_below(margin))
    return Verdict("unknown", f"{method} shows no more than a margin of {float_below(margin):.6g}")


def _judge_values(bounds: Bounds, statement: Statement, method: str, *, is_witnessed: bool) -> Verdict:
    size = exact(statement.claim.size)
    if bounds.error is None or bounds.allowed is None:
        if size >= 1 and not statement.claim.keeps_mode:
            return Verdict("proved", method, error_bound=1.0)
        reason = "the target allows no state, so the forbidden ones have probability 1"
        return Verdict("refuted", reason, least_error=1.0)

    if bounds.forbidden is None:
        mass = NOTHING
    elif bounds.allowed_mass and bounds.forbidden_mass:
        log_odds = bounds.forbidden_mass - bounds.allowed_mass
        mass = Interval(probability(log_odds.low).low, probability(log_odds.high).high)
    else:
        # At worst one state is allowed, and fewer than 2^n are forbidden.
        log_states = log(2).high * statement.model.visible
        mass = Interval(ZERO, probability(log_states + bounds.forbidden.high - bounds.allowed.low).high)
    if mass.low > size:
        least = float_below(mass.low)
        return Verdict("refuted", f"the forbidden states have probability {least:.6g}", least_error=least)

    error = max(bounds.error.magnitude + exact(statement.claimed_target.rounding), mass.high)
    conditional = bounds.forbidden is not None and bounds.allowed_mass is None and not is_witnessed
    if not error <= size:
        bound = float_above(error)
        reason = f"{method} shows no more than an error within {bound:.6g}"
        return Verdict("unknown", reason, bound if math.isfinite(bound) else None, conditional=conditional)
    peak = bounds.allowed.low if bounds.peak is None else bounds.peak
    if statement.claim.keeps_mode and bounds.forbidden and not bounds.forbidden.high < peak:
        return Verdict("unknown", f"{method} does not show that the likeliest state is allowed")
    return Verdict("proved", method, float_above(error), conditional=conditional)


def total_error(*errors: float) -> float:
    """Add up the proven errors of several steps."""
    return math.inf if math.inf in errors else float_above(sum(map(exact, errors), ZERO))


def margin_left(margin: float, error: float, scale: float = 1.0) -> float:
    """Return what remains of a margin, once g has been multiplied by `scale` and then moved by up to `error`."""
    return float_below(exact(margin) * exact(scale) - exact(error))
