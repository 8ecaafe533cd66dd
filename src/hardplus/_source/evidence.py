"""What given values mean for an answer: how likely they are, and whether a compiled model can be trusted under them.

A proof bounds the forbidden states' share of all the mass. Unlikely evidence may leave little else.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from hardplus._core.arrays import Bits
from hardplus._core.errors import UnsatisfiableError
from hardplus._exact.conditioning import Conditioned, condition
from hardplus._exact.queries import Job, exact_error, quick_log_z
from hardplus._exact.results import LogZ
from hardplus._source.queries import Posed
from hardplus._source.tolerance import GLANCE_SECONDS, glance_at, posed_by
from hardplus._support.arguments import DEFAULT_EPS
from hardplus._support.wording import counted, shortened
from hardplus._targets.restating import with_evidence

if TYPE_CHECKING:
    from hardplus._source.guarantee import Guarantee

_PROMISE = 0.01
# The evidence's probability may take this long, or this many times as long as the answer did.
_LEAST_SECONDS, _MOST_TIMES = 0.25, 2.0
_ASK_THE_TARGET = "For the exact answer, give the TARGET in place of the model, or model.target in Python"
_IMPOSSIBLE = (
    "no allowed state agrees with the evidence, so this answer is only about states that the target forbids. "
    "Check the given values"
)


class Weighed(NamedTuple):
    log_probability: float | None = None
    warnings: tuple[str, ...] = ()


class _Known(NamedTuple):
    """The logs of weights under the evidence, where they could be had."""

    own: float | None
    target: float | None = None
    # The evidence's share of the target's weight.
    probability: float | None = None
    # The target's weight of some state.
    one_state: float = -math.inf


def weigh_evidence(
    subject: Conditioned | Posed, job: Job, spent: float, log_z: LogZ | None = None, states: Bits | None = None
) -> Weighed:
    """Weigh it after an answer that took `spent` seconds, and found this log Z, or is about these whole states."""
    if not subject.given or (isinstance(subject, Conditioned) and not subject.whole.activation.is_soft):
        return Weighed()
    seconds = max(_LEAST_SECONDS, _MOST_TIMES * spent)
    if isinstance(subject, Posed):
        return Weighed(_under_target(subject, job, seconds, None if log_z is None else log_z.value))
    own = log_z.value if log_z and log_z.exact else quick_log_z(subject, job, seconds)
    whole = None if own is None else quick_log_z(condition(subject.whole), job, seconds)
    log_probability = None if own is None or whole is None else min(0.0, own - whole)
    if (posed := posed_by(subject)) is None:
        return Weighed(log_probability, _unchecked(subject, log_probability))

    # The model's own weight of the evidence often settles it, and shows that some allowed state agrees.
    if log_probability is None or _departure(subject, posed, _Known(own)):
        try:
            known = _looked_into(posed, job, max(seconds, GLANCE_SECONDS))._replace(own=own)
        except UnsatisfiableError:
            return Weighed(log_probability, (_IMPOSSIBLE,))
        log_probability = known.probability if log_probability is None else log_probability
        if warnings := _departure(subject, posed, known):
            return Weighed(log_probability, warnings)
    return Weighed(log_probability, _forbidden_rows(posed, states))


def _under_target(posed: Posed, job: Job, seconds: float, log_z: float | None) -> float | None:
    if log_z is None:
        log_z = glance_at(posed, job, seconds)
    whole = glance_at(replace(posed, given={}), job, seconds)
    return None if log_z is None or whole is None else min(0.0, log_z - whole)


def _looked_into(posed: Posed, job: Job, seconds: float) -> _Known:
    """Raise UnsatisfiableError if no allowed state agrees."""
    from hardplus._prover.witness import find_witness

    if (log_z := glance_at(posed, job, seconds)) == -math.inf:
        raise UnsatisfiableError
    if log_z is not None:
        return _Known(None, log_z, _under_target(posed, job, seconds, log_z))
    names = posed.target.names
    narrowed = with_evidence(posed.target, {names[unit]: bit for unit, bit in posed.given.items()})
    witness = find_witness(narrowed._graph)
    return _Known(None, one_state=-math.inf if witness is None else float(narrowed.log_weight(witness)))


def _departure(conditioned: Conditioned, posed: Posed, known: _Known) -> tuple[str, ...]:
    """Warn unless the answer is shown to be near the target's."""
    from hardplus._source.guarantee import guarantee_of

    if (guarantee := guarantee_of(conditioned.whole, posed.target)) is None:
        return (f"no proof ties this model's probabilities to those of its target. {_ASK_THE_TARGET}",)
    if guarantee.spread >= _PROMISE:
        size = shortened(guarantee.size, upward=True)
        cause = f"this model is only proved within {size} of its target, and so its answer may be over {_PROMISE} off"
        return (f"{cause}. {_ASK_THE_TARGET}, or compile with --eps {DEFAULT_EPS}",)
    leak = _leak(guarantee, len(conditioned.free), known)
    if guarantee.spread + leak <= _PROMISE:
        return ()
    share = f"{-math.expm1(-leak):.1%} of the model's probability"
    cause = f"hold about {share}" if None not in (known.own, known.target) else f"may hold up to {share}"
    return (
        f"the evidence is so unlikely that states which the target forbids {cause}, and so the answer may be far from "
        f"the target's. {_ASK_THE_TARGET}; or compile with --evidence",
    )


def _leak(guarantee: "Guarantee", free_bits: int, known: _Known) -> float:
    """Bound ln(1 + B / A), as in `Guarantee`, by whatever is known."""
    leaks = [math.inf]
    if known.own is not None and (log_share := guarantee.most_forbidden(free_bits) - known.own) < 0:
        leaks.append(-math.log(-math.expm1(log_share)))
    if (least := known.one_state if known.target is None else known.target) > -math.inf:
        allowed = guarantee.least_allowed(least - exact_error(least, "log_z"))
        leaks.append(guarantee.leak(free_bits, allowed, -math.inf if known.probability is None else known.probability))
        leaks += [] if known.own is None else [max(0.0, known.own - allowed)]
    return min(leaks)


def _forbidden_rows(posed: Posed, states: Bits | None) -> tuple[str, ...]:
    if states is None:
        return ()
    rows = states[:, : posed.target.visible]
    if not (count := int((posed.target.log_weight(rows) == -math.inf).sum())):
        return ()
    which = "this state" if len(rows) == 1 else f"{counted(count, 'row')} of the {len(rows):,}"
    return (f"the target forbids {which}, to which the model only gives a small weight. {_ASK_THE_TARGET}",)


def _unchecked(conditioned: Conditioned, log_probability: float | None) -> tuple[str, ...]:
    """For a compiled model without its target, whose claim alone says how much forbidden states may hold."""
    model = conditioned.whole
    claim = model._carried.claim
    if model.certificate is None and claim is None:
        return ()
    eps = claim.size if claim else DEFAULT_EPS
    if log_probability is not None and eps * (2 + math.exp(min(-log_probability, 700))) <= _PROMISE:
        return ()
    return (
        "this compiled model cannot be checked against its target here, and under unlikely evidence forbidden states "
        "may take over. For the exact answer, give the TARGET in place of the model; or compile with --evidence",
    )
