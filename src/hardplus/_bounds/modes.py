"""Each setting of the hidden units accounts for one peak at most, so 2^m is at least the number of peaks.

For softplus a peak outweighs all its neighbours together, and for hardplus each of them.
Under eps the forbidden states may hold some weight, the leak, with which a model can hide a few peaks.
"""

import math
from collections.abc import Iterator
from itertools import count

import numpy as np

from hardplus._bounds.question import (
    NOT_FOR_THRESHOLDS,
    Finding,
    Question,
    bits_for,
    count_in_words,
)
from hardplus._bounds.relaxations import Levels, States, on_sub_cube
from hardplus._bounds.relaxing import rounding_of
from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._support.numerics import log_choose, log_sum
from hardplus._targets.groups import only_group

# The share of a peak's lead that its neighbours may use up. The rest is for rounding.
_ROOM = 1 - 1e-9
# The variables are ranked on about this many states.
_SAMPLE = 2000
# Beyond this many variables, or states that lead, only the whole cube is tried.
_LARGEST_SUB_CUBE, _MOST_SORTED = 24, 1 << 17


def modes(question: Question) -> Iterator[Finding]:
    if question.activation.is_step:
        yield NOT_FOR_THRESHOLDS
        return
    soft = question.activation.is_soft
    peaks = "outweigh all their neighbours together" if soft else "outweigh each of their neighbours"
    best = 0
    for ranges in question.cubes:
        counts = _of_levels(ranges, soft) if isinstance(ranges, Levels) else _of_states(ranges, soft, best)
        for log_count, size in counts:
            if (units := bits_for(log_count, ranges.size)) > best:
                best, place = units, ranges.place if size == ranges.size else on_sub_cube(size)
                reason = f"{count_in_words(log_count)} states {peaks}{place}, and m units give at most 2^m such states"
                yield Finding(units, reason)
    yield from _of_one_group(question)


def _of_one_group(question: Question) -> Iterator[Finding]:
    """One of N states all have the same neighbour, on which a small leak hides them all. But pairs then leak too."""
    claim, target = question.claim, question.target
    if claim.kind != "eps" or claim.size >= 1 or (group := only_group(target.terms)) is None:
        return
    # Weights are in units of a state with one literal.
    size, error = len(group.literals), np.exp(claim.size + rounding_of(target))
    none = np.exp(group.at_none - group.at_one)
    leak = claim.size / (1 - claim.size) * error * (size + none)
    shared = 2 * leak * (none * error if group.at_none > -np.inf else leak)
    units = next(m for m in count() if not 2**m * error + np.sqrt(2**m * shared) < size / error * _ROOM)
    reason = f"two of the {size:,} states with one literal can hardly share a state of the hidden units"
    yield Finding(units, f"{reason}, or the state with both literals would be likely too")


def _pressure(rise: Floats, pooled: Mask, soft: bool) -> Floats:
    """Return how much of a state's lead is used up by a neighbour that can be `rise` higher."""
    return np.where(pooled, 0.0, np.exp(np.minimum(rise, 0)) if soft else rise >= 0)


def _of_states(ranges: States, soft: bool, known: int) -> Iterator[tuple[float, int]]:
    """Yield the log of the peaks that some sub-cube must have, with its size, where that may beat `known` units."""
    states, sample, fixed, steps = ranges.allowed, ranges.some_allowed(_SAMPLE), -1, []
    if len(states) <= 1 << known:
        return
    order = sorted(range(ranges.size - 1, -1, -1), key=lambda variable: _flip(ranges, sample, variable, soft)[0].sum())
    used, exposed = np.zeros(len(states)), np.zeros(len(states), dtype=bool)
    # Free one more variable at a time, and keep the states that still lead.
    for size, variable in enumerate(order, start=1):
        pressure, pooled = _flip(ranges, states, variable, soft)
        used, exposed, fixed = used + pressure, exposed | pooled, fixed & ~ranges.bit(variable)
        if not (kept := used < _ROOM).all():
            states, used, exposed = states[kept], used[kept], exposed[kept]
        if len(states) <= 1 << known:
            break
        if (size <= _LARGEST_SUB_CUBE and len(states) <= _MOST_SORTED) or size == ranges.size:
            steps.append((size, fixed, states, used, exposed))
    for size, fixed, states, used, exposed in reversed(steps):
        if min(len(states), 1 << (size - 1)) <= 1 << known:
            continue
        prices = np.where(exposed, ranges.low[states] + np.log(_ROOM - used), np.inf)
        safe, sub_cubes = ~exposed | (prices > ranges.leak), ranges.numbers(states) & fixed
        found = math.log(np.unique_counts(sub_cubes[safe]).counts.max(initial=1))
        if not safe.all():
            left = unhidden(prices, np.zeros(len(states)), ranges.leak, size)
            found = max(found, left - math.log(len(np.unique_counts(sub_cubes).values)))
        known = max(known, bits_for(found, ranges.size))
        yield found, size


def _flip(ranges: States, states: Ints, variable: int, soft: bool) -> tuple[Floats, Mask]:
    """Return the pressure of each state's neighbour along a variable, and whether that shares the leak."""
    neighbours = ranges.flipped(states, variable)
    pooled = ranges.pooled[neighbours]
    return _pressure(ranges.high[neighbours] - ranges.low[states], pooled, soft), pooled


def _of_levels(ranges: Levels, soft: bool) -> Iterator[tuple[float, int]]:
    """Yield the log of the mean number of peaks over the sub-cubes of each promising size, with that size."""
    levels = ranges.allowed
    high, pooled = np.pad(ranges.high, 1, constant_values=-np.inf), np.pad(ranges.pooled, 1)
    below, above = (_pressure(high[at] - ranges.low[levels], pooled[at], soft) for at in (levels, levels + 2))
    exposed = pooled[levels] | pooled[levels + 2]

    # The largest sub-cubes in which the middle level still leads, and in which the leak hides few peaks.
    middle = np.argmax(ranges.log_counts[levels])
    limits = np.array([1 / max(below[middle], above[middle]), np.exp(ranges.log_z - ranges.leak) / 2])
    sizes = {*np.minimum(limits * _ROOM, ranges.size).astype(int).tolist(), ranges.size}
    for size in sorted(sizes.union(1 << power for power in range(ranges.size.bit_length())) - {0}, reverse=True):
        # A sub-cube's variables hold the fewest ones that they can, or the most, in the worst case.
        ones = np.array([np.maximum(size - (ranges.size - levels), 0), np.minimum(levels, size)])
        used = (ones * below + (size - ones) * above).max(axis=0)
        kept = used < _ROOM
        prices = np.where(exposed[kept], ranges.low[levels[kept]] + np.log(_ROOM - used[kept]), np.inf)
        count = unhidden(prices, ranges.log_counts[levels[kept]], ranges.leak, size)
        yield count - (ranges.size - size) * math.log(2), size
    yield _of_one_level(ranges, soft)


def _of_one_level(ranges: Levels, soft: bool) -> tuple[float, int]:
    """A tilt makes peaks of a whole level at which g bends down, among `ones` ones and `zeros` zeros."""
    bend = ranges.bends[0]
    level = np.arange(1, ranges.size)
    ones, zeros = np.minimum(level, ranges.size - level), np.maximum(level, ranges.size - level)
    if soft:
        room = np.exp(np.minimum(bend, 100)) / 4 * _ROOM
        ones = np.minimum(ones, np.sqrt(room)).astype(np.int64)
        zeros = np.minimum(zeros, room / np.maximum(ones, 1)).astype(np.int64)
    counts = np.where(bend > 0, log_choose(ones + zeros, ones), 0.0)
    best = np.argmax(counts)
    return float(counts[best]), int(ones[best] + zeros[best])


def unhidden(prices: Floats, counts: Floats, leak: float, reach: int) -> float:
    """Return how many states are left once the leak has hidden all that it can. All but `reach` are logs.

    Args:
        prices: for each class of states, the weight that the forbidden neighbours of one need to hide it.
        counts: the number of states in each class.
        leak: the weight of all the forbidden states.
        reach: the number of states against which one forbidden state counts.
    """
    cheap = (prices <= leak) & (prices < np.inf)
    order = np.flatnonzero(cheap)[np.argsort(prices[cheap], kind="stable")]
    spent, funds = np.logaddexp.accumulate(prices[order] + counts[order]), leak + math.log(reach) + 1e-6
    first = int(np.searchsorted(spent, funds, side="right"))
    left = [log_sum(counts[~cheap]), log_sum(counts[order[first + 1 :]])]
    if first < len(order):
        left.append(spent[first] + math.log(-math.expm1(funds - spent[first])) - prices[order[first]])
    return log_sum(np.array(left))
