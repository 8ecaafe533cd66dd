"""Along an edge of the cube that no threshold unit cuts, g changes by a visible bias. A plane cuts few of the edges."""

import math
from collections.abc import Iterator

import numpy as np

from hardplus._bounds.demands import Demands, Levels, log_slack
from hardplus._bounds.findings import Finding, Silent, at_least, count_in_words
from hardplus._bounds.leaks import spared
from hardplus._bounds.problem import Problem
from hardplus._core.arrays import Floats, Ints
from hardplus._support.numerics import log_binomials, log_sum


def edges(problem: Problem) -> Iterator[Finding]:
    if problem.activation != "threshold":
        yield Silent("it holds only for threshold units")
        return
    for view in problem.sparse_views:
        size, tops = view.size, np.flatnonzero(view.low > -np.inf)
        if isinstance(view, Levels):
            counts, ones, zeros = log_binomials(size - 1), tops[tops > 0], tops[tops < size]
            rising = _forced(view, ones, ones - 1, counts[ones - 1])
            falling = _forced(view, zeros, zeros + 1, counts[zeros])
            cut = math.log(size) + min(rising, falling)
        else:
            cut = log_sum(np.array([_cut_along(view, tops, 1 << place) for place in range(size)]))
        # O'Neil's count of the edges that one plane can cut.
        each = math.log(size - size // 2) + float(log_binomials(size).max())
        if units := at_least(math.exp(cut - each - log_slack(size))):
            reason = (
                f"the units must cut {count_in_words(cut)} edges of the cube{view.place}, "
                f"which is {math.exp(cut - each):.4g} times as many as one can"
            )
            yield Finding(units, reason)


def _cut_along(view: Demands, tops: Ints, bit: int) -> float:
    """A bias has one sign, so the units must cut either all the edges that fall with this bit, or all that rise."""
    sides = (tops[tops & bit == side] for side in (0, bit))
    return min(_forced(view, side, side ^ bit, np.zeros(len(side))) for side in sides)


def _forced(view: Demands, tops: Ints, bottoms: Ints, counts: Floats) -> float:
    """Return the log of the number of these edges along which g must fall. No two of them share a state."""
    kept = view.pooled[bottoms] | (view.low[tops] > view.high[bottoms])
    prices = np.where(view.pooled[bottoms], view.low[tops], np.inf)
    return spared(prices[kept], counts[kept], view.leak, 1)
