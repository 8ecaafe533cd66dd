"""Any function of the number of ones X among n variables, exactly, in n - 1 + floor(n/2) units at most.

n stars, one for each variable, add up to

    X (v - s X)  +  (n - X) act(u - s X)  +  X act(w - s (n - X)),      with v = s n - w:

a parabola whose second difference is -2s, and a bump at each end. So what is left of the target has positive
second differences. The bumps supply the first and the last, and hinges the other n - 3, two to a unit.
Softplus differs from hardplus by tails, which are taken off the target until nothing changes.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import Piece, Units
from hardplus._compiler.polynomials import affine
from hardplus._compiler.units import inverse_activation
from hardplus._core.arrays import Floats, Ints
from hardplus._support.numerics import softplus_tail

# With second differences this large, the correction for tails converges.
_LEAST_BEND = 2.3
# How many levels from its corner a hinge's tail is computed.
_TAIL_REACH = 24
_MAX_ROUNDS = 200
_MAX_CURVATURES = 40


@dataclass(frozen=True)
class _Design:
    curvature: float  # s; 0 for no stars
    end_inputs: list[float]  # u and w
    # Hinge h has input slopes[h] * X + biases[h].
    slopes: Floats
    biases: Floats
    # The affine part: rate * X + constant.
    rate: float
    constant: float


def symmetric_piece(values: Floats, ceiling: float, scope: Ints, goal: Goal, *, bumps: bool) -> Piece | None:
    """Build `values[X]` over three or more variables, with levels at -inf anywhere up to `ceiling`.

    Without bumps it takes one unit more, and rounds about n times less at the two end levels.
    """
    if goal.activation.is_step:
        return _staircase(np.where(np.isfinite(values), values, ceiling), scope)
    solver = _Solver(values, ceiling, goal, bumps)
    for curvature in solver.curvatures():
        if (design := solver.solve(curvature)) is not None:
            return _piece(design, scope)
    return None


def _staircase(values: Floats, scope: Ints) -> Piece:
    levels = np.flatnonzero(steps := np.diff(values))
    units = Units(
        scope, np.broadcast_to(1.0, (len(levels), len(scope))), -0.5 - levels.astype(np.float64), steps[levels]
    )
    return Piece(affine(values[0]), units=[units], hint={"series": [values[0]]})


def _piece(design: _Design, scope: Ints) -> Piece:
    size, curvature, (first, last) = len(scope), design.curvature, design.end_inputs
    stars = np.full((size if curvature else 0, size), -curvature)
    np.fill_diagonal(stars, (curvature * size - last - first) - curvature)
    hinges = np.broadcast_to(design.slopes[:, None], (len(design.slopes), size))
    units = [Units(scope, stars, np.full(len(stars), first)), Units(scope, hinges, design.biases)]
    return Piece(
        affine(design.constant, scope, design.rate), units=units, hint={"series": [design.constant, design.rate]}
    )


class _Solver:
    """Matches the levels from the first allowed one to the last. Outside them the parabola falls freely."""

    def __init__(self, values: Floats, ceiling: float, goal: Goal, bumps: bool) -> None:
        self._goal = goal
        self._is_soft = goal.activation.is_soft
        self._size = size = len(values) - 1
        self._levels = np.arange(size + 1.0)
        allowed = np.flatnonzero(np.isfinite(values))
        first, last = int(allowed[0]), int(allowed[-1])
        self._wanted = np.where(np.isfinite(values), values, ceiling)
        self._wanted[:first] = min(ceiling, values[first])
        self._wanted[last + 1 :] = min(ceiling, values[last])
        self._ceiling = ceiling
        # An affine part needs two levels to hold on to.
        self._first, self._last = (first, last) if first < last else (min(first, size - 1), min(first + 1, size))
        self._bumps = [bumps and self._first == 0 and self._last > 1]
        self._bumps.append(bumps and self._last == size and self._first < size - 1)

    def curvatures(self) -> list[float]:
        """Return the values of s to try: none at all, the least that can work, then ever safer ones."""
        bends = np.diff(self._wanted, 2)
        spare = _LEAST_BEND + 0.8 if self._is_soft else 0.0
        least = max(0.0, -bends[max(self._first - 1, 0) : self._last].min()) / 2 + spare / 2
        # A bump must die away before the next level.
        ends = [bend / (self._size - 2) for bend, used in zip(bends[[0, -1]], self._bumps, strict=True) if used]
        least = max([least, *ends])
        return [0.0, least] + [(least + 1) * 1.25**attempt for attempt in range(_MAX_CURVATURES)]

    def solve(self, curvature: float) -> _Design | None:
        """Return a design with this s, or None if it does not come out."""
        size, wanted = self._size, self._wanted
        # On these grids every parameter is exact, so rounding cannot build up over the levels.
        largest = 2 * size * (2 * curvature + np.abs(np.diff(wanted, 2)).max() + 8) + 4 * np.abs(wanted).max()
        grid = 2 * math.ulp(largest)
        end_grid = math.ulp(size * (curvature + 8) + np.abs(np.diff(wanted)).max())
        if curvature:
            # Rounding the target can deepen a second difference by two steps.
            curvature = grid * (math.ceil(curvature / grid) + bool(np.any(wanted % grid)))
        bumps = [bool(curvature) and used for used in self._bumps]
        hinged = np.arange(self._first + 1 + bumps[0], self._last - bumps[1])

        heights, tails = [1 / size**2 if self._is_soft else 0.0] * 2, np.zeros(size + 1)
        for _ in range(_MAX_ROUNDS):
            inverses = inverse_activation(np.array(heights), self._goal.activation).tolist()
            end_inputs = [end_grid * round(inverse / end_grid) for inverse in inverses]
            ends = self._end_bumps(curvature, end_inputs) if curvature else 0.0
            sharp = grid * np.rint((wanted - ends - tails) / grid)
            bends = np.pad(np.diff(sharp, 2) + 2 * curvature, 1)
            slopes, biases, drift = self._hinges(hinged, bends)
            previous, tails = tails, self._tails(slopes, biases)
            missing = [float(bend) * used for bend, used in zip(bends[[1, -2]], bumps, strict=True)]
            heights = [height + bend / size for height, bend in zip(heights, missing, strict=True)]
            if drift > self._goal.tolerance or (self._is_soft and min(heights) <= 0):
                return None
            if np.abs(tails - previous).max() <= 4 * grid and max(map(abs, missing)) <= size * end_grid + 8 * grid:
                break
        else:
            return None

        # No hinge is active at the first two matched levels, so those settle the affine part.
        anchor = self._first + bumps[0]
        peak = Fraction(curvature * size - end_inputs[1]) if curvature else Fraction(0)
        rest = [Fraction(sharp[x]) - x * (peak - Fraction(curvature) * x) for x in (anchor, anchor + 1)]
        rate = rest[1] - rest[0]
        design = _Design(curvature, end_inputs, slopes, biases, float(rate), float(rest[0] - anchor * rate))
        return design if self._stays_low(design, ends + tails + float(peak) * self._levels) else None

    def _end_bumps(self, curvature: float, end_inputs: list[float]) -> Floats:
        first, last = (self._levels[::-1] * self._goal.activation(y - curvature * self._levels) for y in end_inputs)
        return first + last[::-1]

    def _hinges(self, hinged: Ints, bends: Floats) -> tuple[Floats, Floats, float]:
        """Return slopes, biases, and the error from second differences that are negative or too small to serve.

        A hinge with its corner between k and k + 1 adds to the second differences at both.
        """
        corners: list[int] = []
        for level in hinged[bends[hinged] > self._goal.tolerance / self._size**2].tolist():
            if not corners or level > corners[-1] + 1:
                corners.append(level)
        at = np.array(corners, dtype=np.int64)
        second = np.where(np.isin(at + 1, hinged), np.maximum(bends[at + 1], 0), 0.0)
        slopes = bends[at] + second
        unserved = bends.copy()
        unserved[at] = 0
        unserved[at + 1] -= second
        return slopes, -slopes * at - second, float(np.abs(unserved[hinged].cumsum().cumsum()).max(initial=0))

    def _tails(self, slopes: Floats, biases: Floats) -> Floats:
        if not self._is_soft or not len(slopes):
            return np.zeros(self._size + 1)
        near = np.floor(-biases / slopes).astype(np.int64)[:, None] + np.arange(-_TAIL_REACH, _TAIL_REACH + 1)
        inside = (near >= 0) & (near <= self._size)
        tails = softplus_tail(slopes[:, None] * near + biases[:, None])
        return np.bincount(near[inside], tails[inside], minlength=self._size + 1).astype(np.float64)

    def _stays_low(self, design: _Design, smooth: Floats) -> bool:
        """Whether the levels outside the matched ones are under the ceiling. `smooth` is all but the hinges."""
        built = smooth + (design.rate - design.curvature * self._levels) * self._levels + design.constant
        for slope, bias in zip(design.slopes, design.biases, strict=True):
            built += np.maximum(slope * self._levels + bias, 0)
        outside = np.delete(built, slice(self._first, self._last + 1))
        return bool(np.all(outside <= self._ceiling + self._goal.tolerance))
