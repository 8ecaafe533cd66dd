"""The spectral and staircase bounds: g must correlate with some pattern across a cut, and a unit supplies little.

A pattern is an N1 x N2 matrix whose rows and columns sum to zero, so that no function of one side counts. The strength
of a correlation is <pattern, g> / (sqrt(N1 N2) times the pattern's spectral norm).
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hardplus._bounds.cuts import Cut, cuts_of
from hardplus._bounds.question import (
    MAX_BITS,
    NEEDS_WEIGHT,
    NOT_FOR_THRESHOLDS,
    Finding,
    Question,
    Silent,
    at_least,
)
from hardplus._bounds.relaxations import Pairs, log_slack
from hardplus._core.arrays import Floats, Mask
from hardplus._support.numerics import log_sum

_BALANCING_STEPS = 300
_BALANCED = 1e-11
_ROUNDING = 1e-10
# Singular directions count as leading down to each of these shares of the largest, in turn.
_LEADING_SHARES = (0.3, 0.03, 1e-6)
_MOST_ENTRIES = 1 << 16


def spectral(question: Question) -> Iterator[Finding]:
    """With bounded weights, one unit correlates only so much with a pattern."""
    if question.activation.is_step:
        yield NOT_FOR_THRESHOLDS
    elif question.max_weight is None:
        yield NEEDS_WEIGHT
    else:
        for strength, side, words in _correlations(question):
            each = side * question.max_weight / 4
            reason = f"the target has a correlation of {strength:.4g} {words}, and a unit supplies at most {each:.4g}"
            yield Finding(at_least(4 * strength / (side * question.max_weight)), reason)


def staircase(question: Question) -> Iterator[Finding]:
    """A monotone unit is an average of staircases, and a staircase correlates little with any pattern."""
    ranges: list[tuple[float, str]] = []
    if question.max_output is not None:
        ranges.append((question.max_output, ""))
    if question.max_weight is not None and not question.activation.is_step:
        ranges.append((question.target.visible * question.max_weight, ""))
    elif question.max_weight is not None and not ranges:
        ranges.append((question.max_weight, f"output weights at most {question.max_weight:g}"))
    if not ranges:
        yield Silent("it needs a largest weight or a largest output")
        return
    output_range, extra = min(ranges)
    for strength, side, words in _correlations(question):
        each = output_range * per_range(side)
        reason = (
            f"the target has a correlation of {strength:.4g} {words}, "
            f"and any monotone unit of range {output_range:g} supplies at most {each:.4g}"
        )
        yield Finding(at_least(strength / per_range(side) / output_range), reason, extra)


def per_range(side: int) -> float:
    """Return the most strength that a monotone unit of range 1 has, with `side` variables on one side of the cut."""
    return (1 + 2 / math.pi * side * math.log(2)) / 2


def _correlations(question: Question) -> list[tuple[float, int, str]]:
    """Return strengths, each with the number of variables on the smaller side of its cut, and words for the cut."""
    if question.correlations is not None:
        return question.correlations
    found = [(_of_cut(cut), min(cut.sides), cut.words) for cut in cuts_of(question.plain_cubes, _MOST_ENTRIES)]
    if question.pairs is not None:
        bits = min(question.pairs.size // 2, MAX_BITS)
        found.insert(0, (_of_pairs(question.pairs, bits), bits, f"between two {bits}-bit vectors"))
    question.correlations = [each for each in found if each[0] > 0]
    return question.correlations


def _of_pairs(ranges: Pairs, bits: int) -> float:
    """Take the signs of the inner product of nonzero vectors of `bits` bits, each shifted by 1 / (N - 1)."""
    low, high, size = ranges.low, ranges.high, 2.0**bits
    if ranges.pooled.any():
        # By Jensen's inequality, for the forbidden entries of the sub-cube that has the least of the leak.
        entries = math.log(size - 1) + math.log(size / 2 - 1)
        leak = ranges.leak - (ranges.size // 2 - bits) * math.log(4)
        high = np.where(ranges.pooled, leak - entries + log_slack(ranges.size), high)
    half_gap = float(max(low[0] - high[1], low[1] - high[0])) / 2
    return half_gap * math.sqrt(size) * ((size - 2) / (size - 1))


def _of_cut(cut: Cut) -> float:
    """Return a strength that every g meeting the ranges reaches with one pattern."""
    low, high = cut.ranges.low[cut.classes], cut.ranges.high[cut.classes]
    row_shares, column_shares = (np.exp(logs - log_sum(logs)) for logs in (cut.rows, cut.columns))
    roots = np.sqrt(np.outer(row_shares, column_shares))
    # An entry may be positive where g has a floor, and negative where it has a ceiling.
    rises, falls = _on_cycles(np.isfinite(low), np.isfinite(high))
    if not rises.any():
        return 0.0
    best = 0.0
    for guess in _guesses(cut.ranges.typical[cut.classes], row_shares, column_shares):
        # A little flow on every one-way entry keeps each cycle open, without which no balance exists.
        trickle = 0.02 * np.abs(guess).max()
        up = np.where(rises, np.maximum(guess, np.where(falls, 0, trickle)), 0) * roots**2
        down = np.where(falls, np.maximum(-guess, np.where(rises, 0, trickle)), 0) * roots**2
        best = max(best, _strength(_balanced(up, down), cut, low, high, roots))
    return best


def _on_cycles(rises: Mask, falls: Mask) -> tuple[Mask, Mask]:
    """Read a positive entry as a flow from its row to its column, and a negative one as a flow back.

    A pattern is then a circulation, so it can only use the entries that lie on a cycle.
    """
    forth, back = (sparse.csr_array(arcs.astype(np.float64)) for arcs in (rises, falls.T))
    graph = sparse.block_array([[None, forth], [back, None]], format="csr")
    parts = connected_components(graph, connection="strong")[1]
    inside = np.equal.outer(parts[: len(rises)], parts[len(rises) :])
    return rises & inside, falls & inside


def _guesses(typical: Floats, row_shares: Floats, column_shares: Floats) -> Iterator[Floats]:
    """Yield the centred target, and its leading singular directions with equal weights."""
    centred = typical - row_shares @ typical
    centred -= (centred @ column_shares)[:, None]
    if not (largest := np.abs(centred).max()) > 0:
        return
    roots = np.sqrt(np.outer(row_shares, column_shares))
    yield centred / largest
    left, values, right = np.linalg.svd(centred / largest * roots, full_matrices=False)
    for rank in sorted({int(np.count_nonzero(values > share * values[0])) for share in _LEADING_SHARES}):
        yield left[:, :rank] @ right[:rank] / roots


def _balanced(up: Floats, down: Floats) -> Floats:
    """Scale the flows by a potential on each row and column until as much enters each as leaves it."""
    rows, columns = np.ones(up.shape[0]), np.ones(up.shape[1])
    for _ in range(_BALANCING_STEPS):
        rows, before = _root_of_ratio(down @ columns, up @ (1 / columns)), rows
        columns = _root_of_ratio(rows @ up, (1 / rows) @ down)
        if np.abs(rows / before - 1).max() < _BALANCED:
            break
    scales = np.divide.outer(rows, columns)
    return np.asarray(up * scales - down / scales)


def _root_of_ratio(above: Floats, below: Floats) -> Floats:
    ratio: Floats = np.where((above > 0) & (below > 0), above / below, 1.0)
    return np.asarray(np.sqrt(ratio.clip(1e-60, 1e60)))


def _strength(flow: Floats, cut: Cut, low: Floats, high: Floats, roots: Floats) -> float:
    """`flow` is the pattern, summed over the states of each entry. It need only be nearly balanced."""
    total = float(np.abs(flow).sum())
    if not 0 < total < math.inf:
        return 0.0
    flow = flow / total
    pooled = cut.ranges.pooled[cut.classes] & (flow < 0)
    ceilings = high.copy()
    if pooled.any():
        # The forbidden states do the most harm with the leak shared out in proportion to the pattern.
        shares = flow[pooled] / flow[pooled].sum()
        ceilings[pooled] = cut.ranges.leak + np.log(shares) - cut.log_counts[pooled] + log_slack(cut.ranges.size)
    terms = flow * np.where(flow > 0, low, np.where(flow < 0, ceilings, 0))

    # Flow along paths makes the balance exact. This is the most that it takes, and it is charged twice.
    imbalance = np.abs(flow.sum(axis=0)).sum() + np.abs(flow.sum(axis=1)).sum() + 2.0**-50 * sum(flow.shape)
    repair = imbalance * min(flow.shape)
    largest = max(np.abs(ends[np.isfinite(ends)]).max() for ends in (low, high))
    value = terms.sum() - _ROUNDING * np.abs(terms).sum() - repair * largest
    scaled = flow / roots
    gram = scaled @ scaled.T if len(scaled) <= len(scaled.T) else scaled.T @ scaled
    norm = math.sqrt(np.linalg.eigvalsh(gram)[-1]) + repair / roots.min()
    return float(value / norm / (1 + log_slack(cut.ranges.size)))
