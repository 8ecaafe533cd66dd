"""Bounds from how g must change when one bit flips, or two."""

import math
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from hardplus._bounds.modes import unhidden
from hardplus._bounds.question import (
    NEEDS_WEIGHT,
    NOT_FOR_THRESHOLDS,
    Finding,
    Question,
    Silent,
    at_least,
    count_in_words,
)
from hardplus._bounds.relaxations import WORD_BITS, Levels, Listed, Relaxation, States, log_slack
from hardplus._core.arrays import Floats, Ints
from hardplus._support.numerics import log_binomials, log_sum

# The most states whose slopes are sorted, and the most squares of four states that are looked at.
_SORTED_STATES, _SQUARES = 1 << 16, 1 << 24


def slopes(question: Question) -> Iterator[Finding]:
    """With no unit, flipping a bit always changes g by one amount. With m threshold units, by one of 2^m amounts."""
    is_threshold = question.activation.is_step
    for ranges in question.plain_cubes:
        for least, most in _changes(ranges, _SORTED_STATES if is_threshold else len(ranges.low)):
            if not least.max() > most.min():
                continue
            if not is_threshold:
                yield Finding(1, "flipping one bit must change g by different amounts, so g is not affine")
                return
            count = _most_disjoint(least, most)
            reason = f"flipping one bit must change g by {count:,} different amounts, and m units give at most 2^m"
            yield Finding((count - 1).bit_length(), reason)


def _changes(ranges: Levels | States, most_states: int) -> Iterator[tuple[Floats, Floats]]:
    """Yield, for one variable after another, the least and the most that setting it can add to g at each state."""
    if isinstance(ranges, Levels):
        yield ranges.low[1:] - ranges.high[:-1], ranges.high[1:] - ranges.low[:-1]
        return
    states = ranges.some_allowed(most_states)
    for variable in range(ranges.size):
        neighbours, is_on = ranges.flipped(states, variable), ranges.is_on(states, variable)
        on, off = np.where(is_on, states, neighbours), np.where(is_on, neighbours, states)
        yield ranges.low[on] - ranges.high[off], ranges.high[on] - ranges.low[off]


def _most_disjoint(starts: Floats, ends: Floats) -> int:
    """Take intervals greedily by their ends, which is optimal."""
    order = np.argsort(ends)
    following = np.searchsorted(np.maximum.accumulate(starts[order]), ends[order], side="right")
    count = position = 0
    while position < len(order):
        count, position = count + 1, max(following[position], position + 1)
    return count


def edges(question: Question) -> Iterator[Finding]:
    """Along an edge that no threshold unit cuts, g changes by a visible bias. A plane cuts few of the edges."""
    if not question.activation.is_step:
        yield Silent("it holds only for threshold units")
        return
    for ranges in question.cubes:
        size, tops = ranges.size, ranges.allowed
        if isinstance(ranges, Levels):
            counts, ones, zeros = log_binomials(size - 1), tops[tops > 0], tops[tops < size]
            rising = _forced(ranges, ones, ones - 1, counts[ones - 1])
            falling = _forced(ranges, zeros, zeros + 1, counts[zeros])
            cut = math.log(size) + min(rising, falling)
        else:
            cut = log_sum(np.array([_edges_to_cut(ranges, variable) for variable in range(size)]))
        # O'Neil's count of the edges that one plane can cut.
        each = math.log(size - size // 2) + float(log_binomials(size).max())
        if units := at_least(math.exp(cut - each - log_slack(size))):
            reason = (
                f"the units must cut {count_in_words(cut)} edges of the cube{ranges.place}, "
                f"which is {math.exp(cut - each):.4g} times as many as one can"
            )
            yield Finding(units, reason)


def _edges_to_cut(ranges: States, variable: int) -> float:
    """A bias has one sign, so the units must cut either all the edges that fall with this bit, or all that rise."""
    is_on = ranges.is_on(ranges.allowed, variable)
    sides = ranges.allowed[is_on], ranges.allowed[~is_on]
    return min(_forced(ranges, side, ranges.flipped(side, variable), np.zeros(len(side))) for side in sides)


def _forced(ranges: Relaxation, tops: Ints, bottoms: Ints, counts: Floats) -> float:
    """Return the log of the number of these edges along which g must fall. No two of them share a state."""
    kept = ranges.pooled[bottoms] | (ranges.low[tops] > ranges.high[bottoms])
    prices = np.where(ranges.pooled[bottoms], ranges.low[tops], np.inf)
    return unhidden(prices[kept], counts[kept], ranges.leak, 1)


def curvature(question: Question) -> Iterator[Finding]:
    """With bounded weights, one unit adds only so much to the interaction of two bits."""
    if question.activation.is_step:
        yield NOT_FOR_THRESHOLDS
        return
    if (weight := question.max_weight) is None:
        yield NEEDS_WEIGHT
        return
    each = _softplus_interaction(weight) if question.activation.is_soft else weight
    needed = (size for ranges in question.plain_cubes for size in _interactions(ranges))
    if (most := max(needed, default=0.0)) > 0:
        reason = f"two bits must interact by {most:.4g}, and a unit supplies at most {each:.4g}"
        yield Finding(at_least(most / each), reason)


def _softplus_interaction(weight: float) -> float:
    """Return 2 ln cosh(weight / 2), without overflow or cancellation, and never zero."""
    if weight > 1:
        return weight + 2 * (math.log1p(math.exp(-weight)) - math.log(2))
    return max(math.log1p(math.sinh(weight / 2) ** 2), 1e-300)


def _interactions(ranges: Levels | States) -> Iterator[float]:
    """Yield for each two variables the largest |g(00) + g(11) - g(01) - g(10)| that the ranges force."""
    if isinstance(ranges, Levels):
        yield float(np.max(ranges.bends))
    elif ranges.size <= WORD_BITS:
        states = ranges.some_allowed(_SQUARES // (16 if isinstance(ranges, Listed) else 1) // math.comb(ranges.size, 2))
        numbers, floors = ranges.numbers(states), ranges.low[states]
        ceilings = [ranges.high[ranges.flipped(states, variable)] for variable in range(ranges.size)]
        for first, second in combinations(range(ranges.size), 2):
            opposite = ranges.find(numbers ^ (ranges.bit(first) | ranges.bit(second)))
            yield float((floors + ranges.low[opposite] - (ceilings[first] + ceilings[second])).max())
