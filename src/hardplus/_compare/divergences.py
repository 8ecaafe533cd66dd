"""The divergences between a model p and another distribution q: summed where that can be done, or else estimated.

Each is the mean, under the mixture (p + q) / 2, of a function of r = ln(q / p) that is never negative. So nothing
cancels when p and q are close, and draws from both serve all four measures.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from hardplus._compare.distributions import Distribution, OfModel
from hardplus._core.arrays import Bits, Floats
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._support.numerics import TOO_LARGE, log_sum

MEASURES = ("kl_divergence", "reverse_kl_divergence", "total_variation", "fidelity")
LEVEL = 0.99

_CHUNK = 1 << 16
# A table that takes no longer is not worth a search for something quicker.
_QUICK_SECONDS = 1.0
# Each side gets as many draws as take about so long to weigh.
_WEIGHING_SECONDS, _FEWEST_DRAWS, _MOST_DRAWS = 2.0, 200, 100_000
_MAY_BE_INFINITE = "it is not known whether the target forbids some state, which would make the reverse KL infinite"


class Divergences(NamedTuple):
    # In the order of `MEASURES`.
    values: tuple[float, ...]
    method: str
    # The model's probability of the states that the other forbids, or None if it forbids none.
    forbidden_probability: float | None = None
    intervals: dict[str, tuple[float, float]] | None = None
    draws: int | None = None
    warnings: tuple[str, ...] = ()


@np.errstate(under="ignore", over="ignore", invalid="ignore")
def divergences(model: OfModel, other: Distribution, rng: np.random.Generator) -> Divergences:
    if _differ_by_a_constant(model, other):
        return Divergences((0.0, 0.0, 0.0, 1.0), "identical")
    limit, seconds = model.job.time_limit or math.inf, model.table_seconds + other.table_seconds
    if seconds > _QUICK_SECONDS and (listed := other.listed()) and len(listed[0]) * model.state_seconds <= limit:
        try:
            return _over_listed(model, *listed)
        except LimitError as error:
            if seconds > limit:
                raise _refusal("the model", error) from error
    if seconds <= limit:
        return _summed(_normalised(model.table()), _normalised(other.table()), "enumerate")
    for name, side in (("the model", model), ("the other side", other)):
        try:
            side.check_draws()
        except LimitError as error:
            raise _refusal(name, error) from error
    return _estimated(model, other, rng)


def _differ_by_a_constant(model: OfModel, other: Distribution) -> bool:
    if not isinstance(other, OfModel):
        return False
    ours, theirs = model.model, other.model
    return (
        (ours.activation, ours.weights.shape) == (theirs.activation, theirs.weights.shape)
        and np.array_equal(ours.visible_bias, theirs.visible_bias)
        and np.array_equal(ours.hidden_bias, theirs.hidden_bias)
        and not sparse.csc_array(ours.weights - theirs.weights).count_nonzero()
    )


def _refusal(name: str, error: LimitError) -> LimitError:
    # The planner's own advice is about the options of other commands.
    cause = str(error).partition(". For ")[0]
    return LimitError(
        f"the states are too many to sum, and an estimate needs log Z and exact samples of both sides. For {name}, "
        f"{cause}. Instead, 'hardplus verify' can bound the distance of a compiled or converted model, and "
        "'hardplus score --method ais' can rank models by their likelihood of rows"
    )


def _normalised(table: Floats) -> Floats:
    if not (peak := float(table.max())) < math.inf:
        raise LimitError(TOO_LARGE)
    if peak == -math.inf:
        raise UnsatisfiableError
    table -= peak
    table -= log_sum(np.array([log_sum(table[span]) for span in _chunks(len(table))]))
    return table


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, count, _CHUNK))


def _over_listed(model: OfModel, states: Bits, log_weights: Floats) -> Divergences:
    log_p, log_q = model.log_weights(states) - model.log_z(), _normalised(log_weights.copy())
    if len(states) < 1 << model.visible:
        # The forbidden states count as one. Their mass is never zero, though it may be lost in rounding.
        rest = max(-math.expm1(log_sum(log_p)), 1e-300)
        log_p, log_q = np.append(log_p, math.log(rest)), np.append(log_q, -np.inf)
    return _summed(log_p, log_q, "list")


def _terms(log_ratios: Floats) -> Floats:
    """Return each state's part in each measure, shape (4, states). The last one's mean is the fidelity's root."""
    # A forbidden state's part in the reverse divergence is infinite, and left to the caller.
    finite, slopes = np.where(log_ratios > -np.inf, log_ratios, 0.0), np.tanh(log_ratios / 2)
    forward = 2 * (expit(log_ratios) * finite - slopes)
    reverse = 2 * (slopes - expit(-log_ratios) * finite)
    return np.maximum([forward, reverse, np.abs(slopes), 1 / np.cosh(log_ratios / 2)], 0)


def _measures(means: Floats, *, is_infinite: bool) -> tuple[float, ...]:
    forward, reverse, variation, overlap = np.clip(means, 0, [np.inf, np.inf, 1, 1]).tolist()
    return forward, math.inf if is_infinite else reverse, variation, overlap**2


def _summed(log_p: Floats, log_q: Floats, method: str) -> Divergences:
    means, forbidden, is_infinite = np.zeros(len(MEASURES)), 0.0, bool(log_q.min() == -np.inf)
    for span in _chunks(len(log_p)):
        p, q = np.exp(log_p[span]), np.exp(log_q[span])
        means += _terms(log_q[span] - log_p[span]) @ (p + q) / 2
        forbidden += float(p[log_q[span] == -np.inf].sum())
    return Divergences(_measures(means, is_infinite=is_infinite), method, min(forbidden, 1.0) if is_infinite else None)


def _estimated(model: OfModel, other: Distribution, rng: np.random.Generator) -> Divergences:
    """The intervals are empirical Bernstein bounds (Maurer and Pontil, 2009).

    They are rigorous for the total variation and the fidelity, whose terms are at most 1. Those of a KL divergence have
    no bound, so the largest that was drawn stands in for it.
    """
    affordable = _WEIGHING_SECONDS / (2 * (model.state_seconds + other.state_seconds))
    count, shift = int(min(max(affordable, _FEWEST_DRAWS), _MOST_DRAWS)), model.log_z() - other.log_z()
    states = np.vstack([model.draws(count, rng), other.draws(count, rng)])
    log_ratios = other.log_weights(states) - model.log_weights(states) + shift
    # The mean of a draw from each side is one independent term.
    terms = _terms(log_ratios).reshape(len(MEASURES), 2, count).mean(axis=1)
    ranges = np.maximum(terms.max(axis=1), [2, 2, 1, 1])
    surprise = math.log(4 / (1 - LEVEL))
    reach = np.sqrt(2 * surprise * terms.var(axis=1, ddof=1) / count) + 7 * surprise * ranges / (3 * (count - 1))

    forbidden = float(np.isneginf(log_ratios[:count]).mean())
    forbids, means = forbidden > 0 or other.forbids_any(), terms.mean(axis=1)
    lows = _measures(means - reach, is_infinite=forbids is True)
    highs = _measures(means + reach, is_infinite=forbids is not False)
    return Divergences(
        _measures(means, is_infinite=forbids is True),
        "sample",
        forbidden if forbids else None,
        dict(zip(MEASURES, zip(lows, highs, strict=True), strict=True)),
        count,
        (_MAY_BE_INFINITE,) * (forbids is None),
    )
