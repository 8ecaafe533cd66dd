"""Sums subcubes of 2^13 states within a budget of error, by a quadratic that lies above the log-weight on each.

Each state takes the cheapest of three treatments whose error is under a limit. It is dropped, and its bound counts as
error. Or it is "light": it is weighed in float32, and the bound on that rounding counts. Or it is weighed in float64.
"""

import math
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, Ints, numbered_states, states_at
from hardplus._exact.kernel import aligned
from hardplus._exact.layout import FREE_BITS, segment_stops
from hardplus._exact.logs import sigmoid, summed
from hardplus._exact.pruning_kernel import (
    COLUMN_BITS,
    LOW_ROW_BITS,
    ROW_BITS,
    STEP_BYTES,
    Factors,
    Parabolas,
    Singles,
    Subcubes,
    expand,
    screen,
    weigh_states,
)
from hardplus._exact.submodel import SAFE_SWING
from hardplus._support.numerics import softplus

_BATCH = 128
# The most that a product may rise in float32, in nats, and the largest input that leaves it room.
_SINGLE_SWING, _SINGLE_INPUT = 85.0, 80.0
# Lines stand in for the units that they fit within this many nats in all, where float32 does.
_LINE_ERROR = 2e-3
# The bias of the units that fill the last vector. They add 1e-26 nats each.
_SILENT = -60.0
_CELLS, _TAIL = 256, 18.0
# Units share parabolas if their radii are within this ratio, or under the least.
_RADIUS_RATIO, _LEAST_RADIUS = 1.05, 0.05
# A parabola touches softplus this share of the radius further from zero than the centre, which suits its skew.
_SKEW = 0.18


class Sum(NamedTuple):
    """The heavy states and their log-weights, and the light states' weight and the error, all over the budget."""

    numbers: Ints
    logs: Floats
    light: float
    error: float
    # How many states the bound did not drop.
    kept: float


class _Units:
    """A model in plain floats, for the kernels. The last 13 bits are free and count as -1/2 or 1/2."""

    def __init__(self, weights: Floats, bias: Floats, linear: Floats, offset: float) -> None:
        order = np.argsort(-bias - np.maximum(weights, 0).sum(axis=0), kind="stable")
        padding = -len(bias) % (STEP_BYTES // 4) if len(bias) else STEP_BYTES // 4
        weights = np.pad(weights[:, order], [(0, 0), (0, padding)])
        bias = np.pad(bias[order], (0, padding), constant_values=_SILENT)
        self.free, self.free_linear = weights[-FREE_BITS:], linear[-FREE_BITS:]
        self._highest = bias + np.maximum(weights, 0).sum(axis=0)
        self.reach = float(np.maximum(self._highest, np.abs(weights).sum(axis=0) - self._highest).max())
        # The first bit is always 1.
        self._fixed = np.vstack([bias + self.free.sum(axis=0) / 2, weights[:-FREE_BITS]])
        self._fixed_linear = np.append(offset + self.free_linear.sum() / 2, linear[:-FREE_BITS])

    def at_centres(self, subcubes: Ints, out: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the inputs and the linear terms."""
        bits = len(self._fixed)
        states = states_at(subcubes | 1 << bits - 1, bits).astype(np.float64)
        return np.matmul(states, self._fixed, out=out), states @ self._fixed_linear

    def factors(self, dtype: np.dtype[Any], swing: float, scale: float = 1.0) -> Factors:
        tables = []
        for weights in np.split(scale * self.free, [ROW_BITS - LOW_ROW_BITS, ROW_BITS]):
            values = np.exp(_halves(len(weights)) @ weights)
            tables.append(aligned(values.size).view(dtype)[: values.size].reshape(values.shape))
            tables[-1][:] = values
        stops = segment_stops(swing, softplus(scale * self._highest[:: STEP_BYTES // dtype.itemsize]))
        rows, columns = (_halves(len(linear)) @ linear for linear in np.split(self.free_linear, [ROW_BITS]))
        return Factors(tables[0], tables[1], tables[2], stops, rows, columns)


class SubcubeSums:
    def __init__(self, weights: Floats, bias: Floats, linear: Floats) -> None:
        """Take a model whose inputs stay within 600 of their middles, with the bits that will be free last."""
        self.rounding = rounding_of(weights, bias, linear)
        # softplus(y) = y + softplus(-y), so turn each unit to be mostly off, which keeps products small.
        middles = bias + weights.sum(axis=0) / 2
        linear, offset = linear + summed(weights[:, middles > 0]), math.fsum(bias[middles > 0])
        weights, bias = (np.where(middles > 0, -array, array) for array in (weights, bias))
        self._all = _Units(weights, bias, linear, offset)
        self._doubles = self._all.factors(np.dtype(np.float64), SAFE_SWING)

        # A unit lies above its tangent at the middle, and is furthest from it at an end.
        middles, radii = -np.abs(middles), np.abs(weights).sum(axis=0) / 2
        values, slopes = softplus(middles), sigmoid(middles)
        errors = np.maximum(*(softplus(middles + step) - values - slopes * step for step in (radii, -radii))) / 2
        ranks = np.argsort(errors, kind="stable")
        quiet, loud = np.split(ranks, [np.count_nonzero(errors[ranks].cumsum() <= _LINE_ERROR)])
        offset += math.fsum((values + errors + slopes * (bias - middles))[quiet])
        self._loud = _Units(weights[:, loud], bias[loud], linear + summed((weights * slopes)[:, quiet]), offset)
        self.units, has_singles = self._loud.free.shape[1], self._loud.reach <= _SINGLE_INPUT
        self._singles = self._loud.factors(np.dtype(np.float32), _SINGLE_SWING, has_singles)
        log_error = float(errors[quiet].sum()) + 2 * self.rounding
        # A unit takes four conversions and three products, and then one fused step or two plain ones.
        self._single_error = math.expm1(log_error + 2.0**-24 * (9 * self.units + 128)) if has_singles else math.inf
        self._quadratics = _Quadratics(self._loud, log_error)

    def sum(self, subcubes: Ints, log_budget: float, gain: float, keeps_light: bool) -> Sum:
        """Spend the budget evenly. `gain` is the limit on one state's error over the mean that is left for each."""
        ledger, found = np.array([1.0, len(subcubes), 0, 0]), []
        room = np.empty(min(len(subcubes), _BATCH) << FREE_BITS, dtype=np.int64)
        inputs, terms = np.empty((_BATCH, self.units)), np.empty((2, _BATCH, self.units), dtype=np.float32)
        for start in range(0, len(subcubes), _BATCH):
            batch = subcubes[start : start + _BATCH]
            centres, linear = self._loud.at_centres(batch, inputs[: len(batch)])
            cubes = self._quadratics.around(centres, linear - log_budget, terms)
            count = screen(self._singles, cubes, ledger, gain, self._single_error, keeps_light, room)
            found.append(room[:count] + (start << FREE_BITS))
        places, states = np.divmod(np.concatenate(found), 1 << FREE_BITS)
        live, cubes_of_states = np.unique(places, return_inverse=True)
        centres, linear = self._all.at_centres(subcubes[live])
        logs = weigh_states(self._doubles, centres, linear - log_budget, cubes_of_states, states)
        error = 1 - ledger[0] + 2.0**-52 * len(subcubes)
        return Sum(subcubes[places] << FREE_BITS | states, logs, ledger[2], error, ledger[3])

    def bounds(self, subcubes: Ints) -> Subcubes:
        terms = np.empty((2, len(subcubes), self.units), dtype=np.float32)
        return self._quadratics.around(*self._loud.at_centres(subcubes), terms)


class _Quadratics:
    """Adds up each unit's parabola, as a polynomial in the free bits. Its products of matrices are in float32."""

    def __init__(self, units: _Units, log_error: float) -> None:
        free, radii = units.free, np.abs(units.free).sum(axis=0) / 2
        self._parabolas, self._variances = parabolas_above(radii), (free**2).sum(axis=0) / 4
        row_pairs, column_pairs = (np.array(list(combinations(range(bits), 2))) for bits in (ROW_BITS, COLUMN_BITS))
        crosses = list(product(range(ROW_BITS), range(ROW_BITS, FREE_BITS)))
        pairs = np.vstack([row_pairs, column_pairs + ROW_BITS, crosses])
        self._cuts = len(row_pairs), len(row_pairs) + len(column_pairs)
        rows, columns = _halves(ROW_BITS), _halves(COLUMN_BITS)
        self._free, self._products, self._rows, self._columns, self._linear = (
            np.ascontiguousarray(array.T, dtype=np.float32)
            for array in (
                free,
                2 * free[pairs].prod(axis=1),
                np.hstack([rows, rows[:, row_pairs].prod(axis=2)]),
                np.hstack([columns, columns[:, column_pairs].prod(axis=2)]),
                units.free_linear,
            )
        )
        # No slope is over 1 + radius and no curvature over 1/8, and no number goes through more roundings than this.
        size = float((radii * (1 + 1.125 * radii)).sum() + np.abs(units.free_linear).sum())
        self._margin = log_error + 2.0**-24 * (len(radii) + 512) * 1.01 * size + 1e-3

    def around(self, inputs: Floats, linear: Floats, room: Singles) -> Subcubes:
        slopes, curvatures = room[:, : len(inputs)]
        tops = expand(self._parabolas, inputs, self._variances, slopes, curvatures) + (linear + self._margin)
        firsts, seconds, (one, other) = slopes @ self._free + self._linear, curvatures @ self._products, self._cuts
        crosses = (seconds[:, other:].reshape(-1, COLUMN_BITS) @ self._columns[:COLUMN_BITS]).reshape(
            len(tops), ROW_BITS, -1
        )
        rows = np.hstack([firsts[:, :ROW_BITS], seconds[:, :one]]) @ self._rows
        columns = np.hstack([firsts[:, ROW_BITS:], seconds[:, one:other]]) @ self._columns
        return Subcubes(inputs, linear, tops, rows, columns, crosses)


def rounding_of(weights: Floats, bias: Floats, linear: Floats) -> float:
    """Bound the error of a log-weight in float64: a few sums of all the numbers, and a few ulps for each unit."""
    size = float(np.abs(weights).sum() + np.abs(bias).sum() + np.abs(linear).sum()) + len(bias)
    return 2.0**-52 * ((len(linear) + 32 + math.log2(len(bias) + 1)) * size + 32 * len(bias))


def parabolas_above(radii: Floats) -> Parabolas:
    """For inputs within a radius of their cell. docs/theory.md shows that these lie above softplus there."""
    levels, firsts = np.unique(
        np.ceil(np.log(np.maximum(radii / _LEAST_RADIUS, 1)) / math.log(_RADIUS_RATIO)), return_inverse=True
    )
    radius = _LEAST_RADIUS * _RADIUS_RATIO ** levels[:, None] * (1 + 1e-9)
    width = (radius + _TAIL) / (_CELLS / 2 - 1)
    centres = (np.arange(_CELLS // 2) - _CELLS / 2 + 0.5) * width
    touch = centres - _SKEW * radius
    step = np.minimum(centres + width * 0.501 + radius - touch, -2 * touch)
    value, slope = softplus(touch), sigmoid(touch)
    curvature = (softplus(touch + step) - value - slope * step) / step**2 * (1 + 1e-9)
    left = np.stack([value - slope * touch + curvature * touch**2, slope - 2 * curvature * touch, curvature], axis=2)
    left[:, 0] = math.exp(-_TAIL) * 1.01, 0, 0
    # softplus(y) = y + softplus(-y).
    right = left[:, ::-1] * [1, -1, 1] + [0, 1, 0]
    return Parabolas(np.hstack([left, right]).reshape(-1, 3), firsts * _CELLS, 1 / width[firsts, 0], _CELLS)


def _halves(bits: int) -> Floats:
    return numbered_states(0, 1 << bits, bits).astype(np.float64) - 0.5
