"""Looks for the fewest units that meet a problem: climbs to a first fit, then prunes."""

import math
from collections.abc import Iterator
from itertools import count

from hardplus._core.arrays import Floats
from hardplus._fitting.attempt import Fitter, Outcome

# A walker starts afresh after this many moves that gain nothing, and accepts a move that loses less than this.
_STALE_MOVES, _UPHILL = 25, 1.1
# Failed attempts in a row may take this much work each, on average.
_WORK_PER_ATTEMPT = 0.01


def smaller_fits(fitter: Fitter, least: int, most: int, start: Floats | None = None) -> Iterator[Floats]:
    """Yield networks that meet the problem, each smaller than the last, with `least` to `most` units.

    `start` is a network of any size that meets it already, or nearly, and is worth pruning.
    """
    best = start
    if start is not None:
        if len(start) - 1 <= most and not (outcome := fitter.settle(start)).cost:
            yield (best := outcome.network)
        for best in _pruned_while_easy(fitter, start, least, fitter.moves.temperatures[-1]):
            if len(best) - 1 <= most:
                yield best
    most = most if best is None else min(most, len(best) - 2)
    hottest = fitter.moves.temperatures[0]
    for hidden in _ladder(least, most, fitter.problem.counted_units):
        if not (outcome := fitter.anneal(fitter.moves.fresh(hidden, hottest), hottest)).cost:
            found: Floats | None = outcome.network
            break
    else:
        found = walk(fitter, most, best) if most >= least else None
    while found is not None:
        yield (best := found)
        for best in _pruned_while_easy(fitter, found, least, hottest):
            yield best
        found = walk(fitter, len(best) - 2, best) if len(best) - 1 > least else None


def walk(fitter: Fitter, hidden: int, near: Floats | None = None) -> Floats | None:
    """Hop between local minima of one size until one meets the problem, or patience runs out.

    Walkers of several kinds take turns, each with an equal share of the work. Some hops start from `near`.
    """
    budget = fitter.budget
    walkers = [_hops(fitter, hidden, near, temperature) for temperature in fitter.moves.temperatures]
    spent = dict.fromkeys([*walkers, _symmetric_starts(fitter, hidden)], 0.0)
    for attempt in count():
        if attempt >= (budget.patience if hidden else 1) or sum(spent.values()) > budget.patience * _WORK_PER_ATTEMPT:
            break
        walker, before = min(spent, key=spent.__getitem__), budget.spent
        if (outcome := next(walker, None)) is None:
            del spent[walker]
        elif not outcome.cost:
            return outcome.network
        else:
            spent[walker] += budget.spent - before
    return None


def _hops(fitter: Fitter, hidden: int, near: Floats | None, temperature: float) -> Iterator[Outcome]:
    moves = fitter.moves
    for episode in count():
        start = (
            moves.fresh(hidden, temperature)
            if near is None or episode % 2
            else moves.resized(near, hidden, temperature)
        )
        yield (current := fitter.anneal(start, temperature))
        stale = 0
        while stale < _STALE_MOVES:
            yield (outcome := fitter.anneal(moves.shaken(current.network, temperature), temperature))
            stale = stale + 1 if outcome.cost > 0.98 * current.cost else 0
            if outcome.cost < _UPHILL * current.cost:
                current = outcome


def _symmetric_starts(fitter: Fitter, hidden: int) -> Iterator[Outcome]:
    while fitter.symmetries.may_exist:
        if (symmetry := fitter.symmetries.draw()) is not None:
            temperature = float(fitter.rng.choice(fitter.moves.temperatures))
            yield fitter.anneal(fitter.moves.symmetric(hidden, symmetry, temperature), temperature)


def _ladder(least: int, most: int, counted: int) -> Iterator[int]:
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
        if not (outcome := fitter.anneal(fitter.moves.pruned(network, stride), temperature)).cost:
            yield (network := outcome.network)
        elif stride == 1:
            return
        else:
            stride //= 2
