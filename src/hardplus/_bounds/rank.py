"""Across any cut, exp(g) of a softplus model is a sum of 2^m matrices of rank one."""

import math
from collections.abc import Iterator

import numpy as np

from hardplus._bounds.cuts import Cut, cuts_of
from hardplus._bounds.question import (
    MAX_BITS,
    Finding,
    Question,
    Silent,
    at_least,
    count_in_words,
)
from hardplus._bounds.relaxations import Pairs, Relaxation, log_slack
from hardplus._core.arrays import Floats
from hardplus._support.numerics import log_sum

_BALANCING_STEPS = 8
# A square matrix of this many entries can show that 2^9 is too low a rank.
_MOST_ENTRIES = 640**2
# Cuts of so few variables are cheap enough to try even where they cannot beat another bound.
_CHEAP_SIZE = 12


def rank(question: Question) -> Iterator[Finding]:
    by_sign, activation = question.claim.kind == "margin", question.activation
    if activation.is_step or not (activation.is_soft or by_sign):
        yield Silent("it holds only for softplus units, and for hardplus under a margin")
        return
    best = Finding(0, "") if question.pairs is None else _finding(_of_pairs(question.pairs), "between the two vectors")
    is_beaten = False

    def is_worthwhile(ranges: Relaxation, side: int) -> bool:
        nonlocal is_beaten
        if not by_sign and ranges.leak >= ranges.log_z:
            return False
        most = min((side + 1) // 2 if by_sign else side, (len(ranges.allowed) - 1).bit_length())
        is_hopeless = ranges.size > _CHEAP_SIZE and most <= question.known
        is_beaten |= is_hopeless and most > best.units
        return most > best.units and not is_hopeless

    for cut in cuts_of(question.plain_cubes, _MOST_ENTRIES, is_worthwhile):
        found = _finding(_of_signs(cut) if by_sign else _of_weights(cut), cut.words)
        best = found if found.units > best.units else best
    if best.units:
        yield best
    elif is_beaten:
        yield Silent("it cannot beat the bounds that are already found")


def _finding(least: int, words: str) -> Finding:
    least = max(least, 1)
    reason = f"exp(g) has rank {count_in_words(math.log(least))} or more {words}, and m units give at most 2^m"
    return Finding((least - 1).bit_length(), reason)


def _of_signs(cut: Cut) -> int:
    """exp(g) - 1 has the target's signs, so Forster's bound on their rank applies."""
    positive, negative = np.isfinite(cut.ranges.low[cut.classes]), np.isfinite(cut.ranges.high[cut.classes])
    if not np.all(positive | negative):
        return 0
    return at_least(math.sqrt(positive.size) / np.linalg.norm(2.0 * positive - 1, 2) * (1 - 1e-9)) - 1


def _of_weights(cut: Cut) -> int:
    ranges, counts = cut.ranges, cut.log_counts
    assert ranges.spread is not None
    logs = ranges.low[cut.classes] + ranges.spread
    if not ranges.leak < math.inf or not np.isfinite(logs).any():
        return 0
    if ranges.leak == -math.inf:
        logs, counts = _balanced(logs), np.zeros(logs.shape)
    peak = float((logs + counts / 2).max())
    values = np.linalg.svd(np.exp(logs + counts / 2 - peak), compute_uv=False)
    error, leak = math.tanh(ranges.spread) + log_slack(ranges.size), np.exp(ranges.leak - peak)

    # The sum of the singular values beyond the rank is paid for by the leak, and by the error of each or of all.
    each = np.cumsum(np.maximum(values - error * values[0], 0)[::-1]) > leak
    total = np.cumsum(values[::-1]) > leak + error * np.exp(log_sum(logs + counts) - peak)
    return int(np.count_nonzero(each | total))


def _balanced(logs: Floats) -> Floats:
    """Scale rows and columns, which lifts small singular values and changes neither the rank nor a relative error."""
    logs = logs - logs.max(axis=1, keepdims=True)
    logs -= logs.max(axis=0)
    matrix, columns = np.exp(logs), np.ones(len(logs.T))
    for _ in range(_BALANCING_STEPS):
        rows = 1 / (matrix @ columns)
        columns = 1 / (rows @ matrix)
    return np.asarray(logs + np.add.outer(np.log(rows), np.log(columns)))


def _of_pairs(ranges: Pairs) -> int:
    """On d of the pairs, the matrix is a constant plus a multiple of Hadamard's, of order N = 2^d."""
    most = min(ranges.size // 2, MAX_BITS)
    if ranges.spread is None:
        differ = np.isfinite(ranges.low[0]) != np.isfinite(ranges.low[1])
        return at_least(2 ** (most / 2)) - 1 if differ else 0
    even, odd = np.exp(ranges.low - ranges.low.max())
    sizes = 2.0 ** np.arange(1, min(most, 200) + 1)
    # N - 1 singular values reach `value`, and some such sub-cube has no more than its share of the leak.
    value, weight = abs(even - odd) / 2 * np.sqrt(sizes), (even + odd) / 2 * sizes**2 + abs(even - odd) / 2 * sizes
    error, leak = math.tanh(ranges.spread) + log_slack(ranges.size), np.exp(ranges.leak - ranges.log_z) * weight
    lead = value - error * max(even, odd) * sizes
    excused = np.fmin(np.where(lead > 0, leak / lead, np.inf), (leak + error * weight) / value)
    return at_least(float((sizes - 1 - excused * (1 + 1e-9)).max()))
