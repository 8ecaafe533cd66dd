"""Softplus to hardplus in about 1 / sqrt(eps) units each, by a broken line of tangents.

Lowered by their common sag, chords that sag alike are tangents. Each corner is one hardplus unit, and the first
piece goes into the visible biases. The line only covers the inputs that a unit can reach.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import entr

from hardplus._checker.matching import clearances, grouped
from hardplus._convert.units import Tolerance, check_copies, copies, swap, weight_sums
from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._core.errors import LimitError
from hardplus._core.network import Activation
from hardplus._model import RBM
from hardplus._prover.matchings import leaders_of, multiples_of
from hardplus._support.numerics import softplus, softplus_tail

# The counts to try for a unit, around its estimate.
_TRIALS = np.array([-1, 0, 1, 2])
_ROUNDS = 5
_ADVICE = "; a larger eps takes fewer"


def tangent(model: RBM, tolerance: Tolerance) -> Iterator[RBM]:
    """Yield models that leave ever more of the error to rounding."""
    for reserve in (2.0**-16, 2.0**-7, 0.5):
        # The sags are one-sided, so moving the offset halves them.
        yield _with_sags_up_to(2 * tolerance.eps * (1 - reserve), model)


def swap_or_tangent(model: RBM, tolerance: Tolerance) -> Iterator[RBM]:
    """Yield whichever has fewer units first."""
    curved = tangent(model, tolerance)
    try:
        first = next(curved)
    except LimitError:
        yield from swap(model, tolerance)
        raise
    yield from sorted([*swap(model, tolerance), first], key=lambda result: result.hidden)
    yield from curved


def _with_sags_up_to(budget: float, model: RBM) -> RBM:
    spans = np.array(weight_sums(model.weights))
    lows, highs = spans + model.hidden_bias
    tails = softplus_tail(clearances(model))
    counts, is_swapped = _share_error(model, lows, highs, tails, budget)
    swapped, curved = np.flatnonzero(is_swapped), np.flatnonzero(~is_swapped)
    units, factors, biases = [swapped], [np.ones(len(swapped))], [model.hidden_bias[swapped]]
    rates, offset = np.zeros(model.hidden), model.offset + tails[swapped].sum() / 2

    if len(curved):
        places, sags = _place_knots(lows[curved], highs[curved], counts[curved])
        knots = np.split(places, np.cumsum(counts[curved])[:-1])
        leaders = leaders_of(model, curved)
        ratios = multiples_of(model, curved, model, leaders).slopes
        offset -= sags.sum() / 2
        # Parallel units are one function of t, their leader's input less its bias, and share their knots.
        for members in grouped(leaders, np.unique(leaders)):
            leader, shifts = leaders[members[0]], model.hidden_bias[curved[members]]
            own = [(knots[member] - shift) / ratios[member] for member, shift in zip(members, shifts, strict=True)]
            corners, bends, rates[leader], constant = _broken_line(
                ratios[members], shifts, np.concatenate(own), *spans[:, leader]
            )
            units.append(np.full(len(corners), leader))
            factors.append(bends)
            biases.append(-bends * corners)
            offset += constant
    return replace(
        model,
        weights=copies(model, np.concatenate(units), np.concatenate(factors)),
        visible_bias=model.visible_bias + model.weights @ rates,
        hidden_bias=np.concatenate(biases),
        offset=offset,
        activation=Activation.HARDPLUS,
        certificate=None,
    )


def _broken_line(
    slopes: Floats, biases: Floats, knots: Floats, low: float, high: float
) -> tuple[Floats, Floats, float, float]:
    """Interpolate the sum of softplus(slope t + bias): return corners, bends, and the first piece's two numbers."""
    knots = np.sort(knots[(low < knots) & (knots < high)])
    knots = knots[np.diff(knots, prepend=low) * np.abs(slopes).max() > 1e-8]
    points = np.concatenate([[low], knots, [high]])
    values = sum((softplus(slope * points + bias) for slope, bias in zip(slopes, biases, strict=True)), 0 * points)
    chords = np.diff(values) / np.diff(points) if low < high else np.zeros(1)
    # Rounding must not bend the line the wrong way, which no unit could do.
    bends = np.diff(np.maximum.accumulate(chords))
    return knots[bends > 0], bends[bends > 0], chords[0], values[0] - chords[0] * low


def _share_error(model: RBM, lows: Floats, highs: Floats, tails: Floats, budget: float) -> tuple[Ints, Mask]:
    """Return each unit's number of knots, and whether to swap it instead, for the fewest units in all.

    Error is given a price in units, and each unit takes what costs it least. That is done first on estimated
    sags, and then on the true ones near the estimate.
    """
    if not model.hidden:
        return np.zeros(0, dtype=np.int64), np.zeros(0, dtype=bool)
    full_sags = (_angle(highs) - _angle(lows)) ** 2 / 8

    def estimates(price: float) -> Floats:
        counts = np.maximum(np.rint(np.cbrt(2 * price * full_sags)), 1) - 1
        return _cheapest(np.array([[counts, np.ones_like(tails)], [full_sags / (counts + 1) ** 2, tails]]), price)

    estimate = _within(budget, estimates)[0]
    check_copies(model, estimate, _ADVICE)
    trials = np.maximum(estimate.astype(np.int64) + _TRIALS[:, None], 0)
    sags = [_place_knots(lows, highs, counts)[1] for counts in trials]
    options = np.array([[np.ones_like(tails), *trials], [tails, *sags]])
    counts, errors = _within(budget, lambda price: _cheapest(options, price))
    return counts.astype(np.int64), (counts == 1) & (errors == tails)


def _cheapest(options: Floats, price: float) -> Floats:
    """From counts and errors of shape (2, options, units), take each unit's cheapest: shape (2, units)."""
    return options[:, np.argmin(options[0] + price * options[1], axis=0), np.arange(options.shape[2])]


def _within(budget: float, choose: Callable[[float], Floats]) -> Floats:
    """Return the counts and errors at the lowest price that keeps within the budget."""
    # Bisect the price's logarithm.
    low, high = -20.0, 200.0
    for _ in range(40):
        middle = (low + high) / 2
        low, high = (low, middle) if choose(2.0**middle)[1].sum() <= budget else (middle, high)
    careful, bold = choose(2.0**high), choose(2.0**low)
    # Like units change their choice at the same price, so what is left of the budget goes to the first of them.
    return np.where(np.cumsum(bold[1] - careful[1]) <= budget - careful[1].sum(), bold, careful)


def _angle(inputs: Floats) -> Floats:
    return np.arctan(np.sinh(np.clip(inputs, -100, 100) / 2))


def _place_knots(lows: Floats, highs: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Return the knots of all the units in one array, and for each unit the greatest sag over its range.

    In the angle atan(sinh(y / 2)), which runs from -pi/2 to pi/2, a short chord of width h sags by h^2 / 8 wherever it
    lies. So the knots start evenly spaced in that angle, and a few rounds even out what is left.
    """
    # Each unit's points are its two ends, and its knots between them.
    owners = np.repeat(np.arange(len(counts)), counts + 2)
    lasts = np.cumsum(counts + 2) - 1
    firsts = lasts - counts - 1
    shares = (np.arange(len(owners)) - firsts[owners]) / (counts + 1)[owners]
    angles = _angle(lows)[owners] * (1 - shares) + _angle(highs)[owners] * shares
    for _ in range(_ROUNDS):
        points = np.clip(2 * np.arcsinh(np.tan(angles)), lows[owners], highs[owners])
        points[firsts], points[lasts] = lows, highs
        sags = np.append(0.0, _sags(points[:-1], points[1:]))
        sags[firsts] = 0
        lengths = np.sqrt(sags + 1e-300)
        covered = np.cumsum(lengths / np.add.reduceat(lengths, firsts)[owners])
        angles = np.interp(2 * owners + shares, 2 * owners + covered - covered[firsts][owners], angles)
    return np.delete(points, np.concatenate([firsts, lasts])), np.maximum.reduceat(sags, firsts)


def _sags(starts: Floats, stops: Floats) -> Floats:
    """A chord of slope p lies above the parallel tangent, which is p y + H(p), by this much."""
    # A chord and its mirror image sag alike, and left of zero less cancels.
    left = np.minimum(starts, -stops)
    widths = np.maximum(stops - starts, 1e-300)
    p = np.clip((softplus(left + widths) - softplus(left)) / widths, 0, 1)
    return np.clip(softplus(left) - p * left - entr(p) - entr(1 - p), 0, np.minimum(widths, 1e100) ** 2 / 32)
