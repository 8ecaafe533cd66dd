"""Places the knots of a broken line along softplus, so that all its chords sag alike.

In the angle atan(sinh(y / 2)), which runs from -pi/2 to pi/2, a short chord of width h sags by h^2 / 8 wherever it
lies. So the knots start evenly spaced in that angle, and a few rounds even out what is left.
"""

import numpy as np
from scipy.special import entr

from hardplus._core.arrays import Floats, Ints
from hardplus._support.numerics import softplus

_ROUNDS = 5


def angle(inputs: Floats) -> Floats:
    return np.arctan(np.sinh(np.clip(inputs, -100, 100) / 2))


def place_knots(lows: Floats, highs: Floats, counts: Ints) -> tuple[Floats, Floats]:
    """Return the knots of all the units in one array, and for each unit the greatest sag over its range."""
    # Each unit's points are its two ends, and its knots between them.
    owners = np.repeat(np.arange(len(counts)), counts + 2)
    lasts = np.cumsum(counts + 2) - 1
    firsts = lasts - counts - 1
    shares = (np.arange(len(owners)) - firsts[owners]) / (counts + 1)[owners]
    angles = angle(lows)[owners] * (1 - shares) + angle(highs)[owners] * shares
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
