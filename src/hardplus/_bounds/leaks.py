"""Under eps the forbidden states may hold some weight, with which a model can bury a few allowed neighbours."""

import math

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._support.numerics import log_sum

_ROUNDING = 1e-6


def spared(prices: Floats, counts: Floats, leak: float, reach: int) -> float:
    """Return how many states are left once the leak has buried all that it can. All but `reach` are logs.

    Args:
        prices: for each class of states, the weight that the forbidden neighbours of one need to bury it.
        counts: the number of states in each class.
        leak: the weight of all the forbidden states.
        reach: the number of states against which one forbidden state counts.
    """
    cheap = (prices <= leak) & (prices < np.inf)
    order = np.flatnonzero(cheap)[np.argsort(prices[cheap], kind="stable")]
    spent, funds = np.logaddexp.accumulate(prices[order] + counts[order]), leak + math.log(reach) + _ROUNDING
    first = int(np.searchsorted(spent, funds, side="right"))
    left = [log_sum(counts[~cheap]), log_sum(counts[order[first + 1 :]])]
    if first < len(order):
        left.append(spent[first] + math.log(-math.expm1(funds - spent[first])) - prices[order[first]])
    return log_sum(np.array(left))
