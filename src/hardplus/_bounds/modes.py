"""Each setting of the hidden units accounts for one peak at most, so 2^m is at least the number of peaks.

For softplus a peak outweighs all its neighbours together, and for hardplus each of them.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from hardplus._bounds.demands import Demands, Levels, Listed, on_sub_cube
from hardplus._bounds.findings import Finding, Silent, bits_for, count_in_words
from hardplus._bounds.leaks import spared
from hardplus._bounds.problem import Problem
from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._support.numerics import log_choose

# The share of a peak's lead that its neighbours may use up. The rest is for rounding.
_ROOM = 1 - 1e-9
# The variables are ranked on about this many states.
_SAMPLE = 2000


def modes(problem: Problem) -> Iterator[Finding]:
    if problem.activation == "threshold":
        yield Silent("it does not hold for threshold units")
        return
    soft = problem.activation == "softplus"
    peaks = "outweigh all their neighbours together" if soft else "outweigh each of their neighbours"
    for view in (*problem.sparse_views, *problem.listed):
        for log_count, size in _peaks(view, soft):
            if units := bits_for(log_count, view.size):
                place = view.place if size == view.size else on_sub_cube(size)
                reason = f"{count_in_words(log_count)} states {peaks}{place}, and m units give at most 2^m such states"
                yield Finding(units, reason)


def _peaks(view: Demands, soft: bool) -> Iterable[tuple[float, int]]:
    if isinstance(view, Listed):
        return [_of_list(view, soft)]
    if isinstance(view, Levels):
        return _of_levels(view, soft)
    return _of_table(view, soft)


def _pressure(rise: Floats, pooled: Mask, soft: bool) -> Floats:
    """Return how much of a state's lead is used up by a neighbour that can be `rise` higher."""
    return np.where(pooled, 0.0, np.exp(np.minimum(rise, 0)) if soft else rise >= 0)


def _of_table(view: Demands, soft: bool) -> Iterator[tuple[float, int]]:
    """Free one more variable at a time, and yield the log of the peaks that some sub-cube must have, with its size."""
    states = np.flatnonzero(view.low > -np.inf)
    sample = states[:: 1 + len(states) // _SAMPLE]

    def pressure(states: Ints, bit: int) -> Floats:
        return _pressure(view.high[states ^ bit] - view.low[states], view.pooled[states ^ bit], soft)

    bits = sorted((1 << place for place in range(view.size)), key=lambda bit: pressure(sample, bit).sum())
    used, exposed, fixed = np.zeros(len(states)), np.zeros(len(states), dtype=bool), -1
    for size, bit in enumerate(bits, start=1):
        used, exposed, fixed = used + pressure(states, bit), exposed | view.pooled[states ^ bit], fixed & ~bit
        kept = used < _ROOM
        states, used, exposed = states[kept], used[kept], exposed[kept]
        if not len(states):
            return
        prices = np.where(exposed, view.low[states] + np.log(_ROOM - used), np.inf)
        safe = prices > view.leak if view.pooled.any() else ~exposed
        yield math.log(np.unique_counts(states[safe] & fixed).counts.max(initial=1)), size
        if not safe.all():
            sub_cubes = len(np.unique_counts(states & fixed).values)
            yield spared(prices, np.zeros(len(states)), view.leak, size) - math.log(sub_cubes), size


def _of_list(view: Listed, soft: bool) -> tuple[float, int]:
    low = view.low[:-1]
    used = np.sum([_pressure(view.high[flip] - low, view.pooled[flip], soft) for flip in view.neighbours], axis=0)
    prices = np.where(view.pooled[view.neighbours].any(axis=0), low + np.log(_ROOM - used), np.inf)[used < _ROOM]
    return spared(prices, np.zeros(len(prices)), view.leak, view.size), view.size


def _of_levels(view: Levels, soft: bool) -> Iterator[tuple[float, int]]:
    """Yield the log of the mean number of peaks over the sub-cubes of each promising size, with that size."""
    levels = np.flatnonzero(view.low > -np.inf)
    high, pooled = np.pad(view.high, 1, constant_values=-np.inf), np.pad(view.pooled, 1)
    below, above = (_pressure(high[at] - view.low[levels], pooled[at], soft) for at in (levels, levels + 2))
    exposed = pooled[levels] | pooled[levels + 2]

    # The largest sub-cubes in which the middle level still leads, and in which the leak buries few peaks.
    middle = np.argmax(view.log_counts[levels])
    limits = np.array([1 / max(below[middle], above[middle]), np.exp(view.log_z - view.leak) / 2])
    sizes = {*np.minimum(limits * _ROOM, view.size).astype(int).tolist(), view.size}
    for size in sorted(sizes.union(1 << power for power in range(view.size.bit_length())) - {0}, reverse=True):
        # A sub-cube's variables hold the fewest ones that they can, or the most, in the worst case.
        ones = np.array([np.maximum(size - (view.size - levels), 0), np.minimum(levels, size)])
        used = (ones * below + (size - ones) * above).max(axis=0)
        kept = used < _ROOM
        prices = np.where(exposed[kept], view.low[levels[kept]] + np.log(_ROOM - used[kept]), np.inf)
        count = spared(prices, view.log_counts[levels[kept]], view.leak, size)
        yield count - (view.size - size) * math.log(2), size
    yield _of_one_level(view, soft)


def _of_one_level(view: Levels, soft: bool) -> tuple[float, int]:
    """A tilt makes peaks of a whole level at which g bends down, among `ones` ones and `zeros` zeros."""
    bend = view.bends[0]
    level = np.arange(1, view.size)
    ones, zeros = np.minimum(level, view.size - level), np.maximum(level, view.size - level)
    if soft:
        room = np.exp(np.minimum(bend, 100)) / 4 * _ROOM
        ones = np.minimum(ones, np.sqrt(room)).astype(np.int64)
        zeros = np.minimum(zeros, room / np.maximum(ones, 1)).astype(np.int64)
    counts = np.where(bend > 0, log_choose(ones + zeros, ones), 0.0)
    best = np.argmax(counts)
    return float(counts[best]), int(ones[best] + zeros[best])
