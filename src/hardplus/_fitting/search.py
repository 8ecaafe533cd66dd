"""Searches for the fewest units that meet a problem, by growing and then pruning, and for the lowest weights."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np
from threadpoolctl import threadpool_limits

from hardplus._core.arrays import Floats
from hardplus._core.network import Activation
from hardplus._fitting.fitter import Fitter, Outcome
from hardplus._fitting.network import largest_weight, to_model
from hardplus._fitting.problem import Problem
from hardplus._model import RBM
from hardplus._support.budget import Budget, SpentError

# A search starts afresh after this many moves that gain nothing, and accepts a move that loses less than this.
_STALE_MOVES, _UPHILL = 25, 1.1
# Failed attempts in a row may take this much work each, on average.
_WORK_PER_ATTEMPT = 0.01
# The share by which the limit falls at first, and the least that is worth another attempt.
_FIRST_CUT, _LEAST_CUT = 0.4, 0.02


def smaller_fits(fitter: Fitter, least: int, most: int, start: Floats | None = None) -> Iterator[Floats]:
    """Yield networks that meet the problem, each smaller than the last, with `least` to `most` units.

    `start` is a network of any size that meets it already, or nearly, and is worth pruning.
    """
    best = start
    if start is not None:
        if len(start) - 1 <= most and not (outcome := fitter.descend(start)).cost:
            yield (best := outcome.network)
        for best in _pruned_while_easy(fitter, start, least, fitter.starts.temperatures[-1]):
            if len(best) - 1 <= most:
                yield best
    most = most if best is None else min(most, len(best) - 2)
    hottest = fitter.starts.temperatures[0]
    for hidden in _rising_sizes(least, most, fitter.problem.counted_units):
        if not (outcome := fitter.anneal(fitter.starts.fresh(hidden, hottest), hottest)).cost:
            found: Floats | None = outcome.network
            break
    else:
        found = basin_hop(fitter, most, best) if most >= least else None
    while found is not None:
        yield (best := found)
        for best in _pruned_while_easy(fitter, found, least, hottest):
            yield best
        found = basin_hop(fitter, len(best) - 2, best) if len(best) - 1 > least else None


def basin_hop(fitter: Fitter, hidden: int, near: Floats | None = None) -> Floats | None:
    """Hop between local minima of one size until one meets the problem, or patience runs out.

    Searches of several kinds take turns, each with an equal share of the work. Some hops start from `near`.
    """
    budget = fitter.budget
    searches = [_hops(fitter, hidden, near, temperature) for temperature in fitter.starts.temperatures]
    spent = dict.fromkeys([*searches, _symmetric_starts(fitter, hidden)], 0.0)
    for attempt in count():
        if attempt >= (budget.patience if hidden else 1) or sum(spent.values()) > budget.patience * _WORK_PER_ATTEMPT:
            break
        search, before = min(spent, key=spent.__getitem__), budget.spent
        if (outcome := next(search, None)) is None:
            del spent[search]
        elif not outcome.cost:
            return outcome.network
        else:
            spent[search] += budget.spent - before
    return None


def _hops(fitter: Fitter, hidden: int, near: Floats | None, temperature: float) -> Iterator[Outcome]:
    starts = fitter.starts
    for episode in count():
        start = (
            starts.fresh(hidden, temperature)
            if near is None or episode % 2
            else starts.resized(near, hidden, temperature)
        )
        yield (current := fitter.anneal(start, temperature))
        stale = 0
        while stale < _STALE_MOVES:
            yield (outcome := fitter.anneal(starts.perturbed(current.network, temperature), temperature))
            stale = stale + 1 if outcome.cost > 0.98 * current.cost else 0
            if outcome.cost < _UPHILL * current.cost:
                current = outcome


def _symmetric_starts(fitter: Fitter, hidden: int) -> Iterator[Outcome]:
    while fitter.symmetries.may_exist:
        if (symmetry := fitter.symmetries.draw()) is not None:
            temperature = float(fitter.rng.choice(fitter.starts.temperatures))
            yield fitter.anneal(fitter.starts.symmetric(hidden, symmetry, temperature), temperature)


def _rising_sizes(least: int, most: int, counted: int) -> Iterator[int]:
    """Yield rising sizes. A table with no structure needs `counted`, so only small ones are tried below that.

    The first size above has a twentieth to spare, which makes a descent several times shorter.
    """
    hidden = least
    while hidden <= min(most, counted / 8):
        yield hidden
        hidden = 2 * hidden + 1
    hidden = max(hidden, min(counted + counted // 21, most))
    while hidden <= most:
        yield hidden
        hidden = min(math.ceil(1.5 * hidden + 0.5), most) if hidden < most else most + 1


def _pruned_while_easy(fitter: Fitter, network: Floats, least: int, temperature: float) -> Iterator[Floats]:
    counted = fitter.problem.counted_units
    stride = len(network)
    while (hidden := len(network) - 1) > least:
        floor = max(least, counted) if hidden > counted else least
        stride = max(min(stride, (hidden - floor + 1) // 3), 1)
        if not (outcome := fitter.anneal(fitter.starts.pruned(network, stride), temperature)).cost:
            yield (network := outcome.network)
        elif stride == 1:
            return
        else:
            stride //= 2


def lower_weight_fits(fitter: Fitter, hidden: int) -> Iterator[Floats]:
    """Yield networks of this size that meet the problem, each with a lower largest weight than the last."""
    found = basin_hop(fitter, hidden)
    while found is not None:
        yield (best := found)
        for best in lowered_weights(fitter, found):
            yield best
        found = basin_hop(_limited(fitter, best, _LEAST_CUT), hidden, best) if largest_weight(best) else None


def lowered_weights(fitter: Fitter, network: Floats, least_cut: float = _LEAST_CUT) -> Iterator[Floats]:
    """Yield networks with ever lower weights, by descents from one that meets the problem."""
    cut = _FIRST_CUT
    while cut >= least_cut and largest_weight(network):
        # Scaling keeps the proportions, on which a network with large weights depends; clipping would not.
        if (outcome := _limited(fitter, network, cut).descend((1 - cut) * network)).cost:
            cut /= 2
        else:
            yield (network := outcome.network)


def _limited(fitter: Fitter, network: Floats, cut: float) -> Fitter:
    return fitter.on(replace(fitter.problem, max_weight=(1 - cut) * largest_weight(network)))


def fit_table(
    low: Floats,
    high: Floats,
    *,
    max_units: int,
    activation: Activation = Activation.SOFTPLUS,
    max_weight: float = math.inf,
    seed: int = 0,
    budget: Budget,
) -> RBM | None:
    """Fit a part of a larger model: the smallest found with low <= g <= high at each state, up to rounding.

    Limits may be infinite. The activation is softplus or hardplus.
    """
    problem, best = Problem(low, high, activation=activation, max_weight=max_weight), None
    if not problem.is_tractable:
        return None
    # Threads would change the order of sums, and so the model.
    with threadpool_limits(1), np.errstate(under="ignore"), suppress(SpentError):
        for network in smaller_fits(Fitter(problem, budget, np.random.default_rng(seed)), 0, max_units):
            best = network
    return None if best is None else to_model(best, activation)
