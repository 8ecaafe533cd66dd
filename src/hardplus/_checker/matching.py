"""Bounds a model against another, unit by unit, whatever the number of variables.

Any matching is sound: how far a unit is from its match is computed and charged, since softplus and hardplus rise no
faster than their inputs. All of it is in floats, with the bounds on rounding that `evaluation` states.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from hardplus._checker.bounds import Bounds, require
from hardplus._checker.chains import close_to, source_of
from hardplus._checker.decomposition import is_partition
from hardplus._checker.evaluation import ULP, split_on_grid
from hardplus._checker.intervals import Interval, exact
from hardplus._core.arrays import Floats, Ints
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation, Network

# Below this, the slopes of any number of units add up inside float64.
MAX_SLOPE = 2.0**960
_RUN_ENTRIES = 1 << 20
# How many partial sums one unit's clearance may take: at least, and shared among all units.
_LEAST_SUMS, _SHARED_SUMS = 1 << 12, 1 << 21
_clearances: "WeakKeyDictionary[Network, Floats]" = WeakKeyDictionary()


class Multiples(NamedTuple):
    """Units whose weights are nearly a multiple, the slope, of those of a unit of the source, their leader."""

    units: Ints
    leaders: Ints
    slopes: Floats


@dataclass(frozen=True)
class Matching:
    """Some units of the model have a partner in the source. The other units of both are multiples of leaders."""

    units: Ints
    partners: Ints
    ours: Multiples
    theirs: Multiples
    method = "a comparison of the two models' units"

    def bounds(self, model: Network, target: FactorGraph) -> Bounds:
        source, multiples = source_of(target), (self.ours, self.theirs)
        require(is_partition([self.units, self.ours.units], model.hidden), "it does not use each unit once")
        require(is_partition([self.partners, self.theirs.units], source.hidden), "it does not use each unit once")
        require(len(self.units) == len(self.partners), "a unit has no partner")
        for units, leaders, slopes in multiples:
            require(units.shape == leaders.shape == slopes.shape, "a unit has no leader")
            require(np.all((leaders >= 0) & (leaders < source.hidden) & (np.abs(slopes) < MAX_SLOPE)), "no such leader")
        if model.activation.is_step or source.activation.is_step:
            is_paired = len(self.units) == model.hidden == source.hidden
            require(is_paired and model.activation == source.activation, "a threshold needs a threshold as its partner")

        # What overflows or is undefined ends as inf or NaN, and is dropped.
        with np.errstate(all="ignore"):
            found = [ends.tolist() for ends in self._enclosures(model, source) if np.isfinite(ends).all()]
        require(found, "the numbers add up to more than float64 can hold")
        difference = Interval.between(max(low for low, _ in found), min(high for _, high in found))
        return close_to(difference + Interval.point(exact(model.offset) - exact(source.offset)))

    def _enclosures(self, model: Network, source: Network) -> Iterator[Floats]:
        """Yield the two ends of enclosures of the difference, without the offsets.

        With t the input of a leader less its bias, and any rate for each leader, the difference is the sum of:
        each unit less its partner; each multiple less a true multiple of t (its drift); for each leader, the curve of
        its true multiples less rate * t; and an affine part, the difference of the visible biases plus each rate * t.
        """
        ours, theirs = self.ours, self.theirs
        paired = _pairs(model, self.units, source, self.partners)
        drifts = np.hstack([_drifts(model, ours, source), -_drifts(source, theirs, source)[::-1]])
        leaders = np.union1d(ours.leaders, theirs.leaders)
        columns = source.weights[:, leaders]
        spans, curves = _affine_ranges(columns, 0.0), []
        groups = zip(grouped(ours.leaders, leaders), grouped(theirs.leaders, leaders), strict=True)
        for (low, high), (own, other) in zip(spans.T.tolist(), groups, strict=True):
            added = _Bundle(1, model.activation, ours.slopes[own], model.hidden_bias[ours.units[own]])
            taken = _Bundle(-1, source.activation, theirs.slopes[other], source.hidden_bias[theirs.units[other]])
            curves.append(_curve([added, taken], low, high))

        # Any multiple of a leader's input may be moved to the affine part. A conversion that has dropped units which
        # are always on leaves a slope at the low end.
        shift = model.visible_bias - source.visible_bias
        for rates in (np.zeros(len(leaders)), np.array([curve.first_slope() for curve in curves])):
            along = np.reshape([curve.enclosure(rate) for curve, rate in zip(curves, rates, strict=True)], (-1, 2)).T
            rounding = (len(leaders) + 8) * ULP * (np.abs(rates) @ (spans[1] - spans[0]) + np.abs(shift).sum())
            rounding += 1e-300 * len(leaders)
            affine = _affine_ranges((shift + columns @ rates)[:, None], 0.0)
            ends = np.hstack([paired, drifts, along, affine, [[-rounding], [rounding]]])
            yield ends.sum(axis=1) + (ends.shape[1] + 8) * ULP * np.abs(ends).sum(axis=1) * [-1, 1]


def _pairs(model: Network, units: Ints, source: Network, partners: Ints) -> Floats:
    """Enclose each unit's output less its partner's: shape (2, units)."""
    drifts = np.hstack(
        [
            _affine_ranges(
                model.weights[:, units[run]] - source.weights[:, partners[run]],
                model.hidden_bias[units[run]] - source.hidden_bias[partners[run]],
            )
            for run in runs(model, len(units))
        ]
    )
    if model.output_weights is not None and source.output_weights is not None:
        ours, theirs = model.output_weights[units], source.output_weights[partners]
        reach = np.abs(drifts).max(axis=0)
        agree = (reach == 0) | (reach < (clearances(source)[partners] if reach.any() else 0))
        return np.where(agree, _or_zero(ours - theirs), _or_zero(ours) + _or_zero(-theirs))
    if model.activation == source.activation or not len(units):
        return _or_zero(drifts)
    tails = Activation.SOFTPLUS.tail(clearances(source)[partners]) * (1 + 256 * ULP) + 1e-300
    return _or_zero(drifts) + _or_zero(tails if model.activation.is_soft else -tails)


def _drifts(model: Network, multiples: Multiples, source: Network) -> Floats:
    """Enclose how far each unit's output is from that of a true multiple. The curve covers the product's rounding."""
    units, leaders, slopes = multiples
    differences = (
        model.weights[:, units[run]] - source.weights[:, leaders[run]] * slopes[run] for run in runs(model, len(units))
    )
    return _or_zero(np.hstack([_affine_ranges(difference, 0.0) for difference in differences]))


def _affine_ranges(weights: Any, biases: Floats | float) -> Floats:
    """Enclose bias + x . column, as shape (2, columns). Each number given may itself have been rounded once."""
    sizes = abs(weights)
    low, high = (weights - sizes).sum(axis=0) / 2, (weights + sizes).sum(axis=0) / 2
    rounding = (weights.shape[0] + 8) * ULP * (high - low + np.abs(biases))
    return np.array([biases + low - rounding, biases + high + rounding])


def _or_zero(values: Floats) -> Floats:
    """Widen numbers, or enclosures of shape (2, k), to enclosures that hold 0."""
    ends = np.atleast_2d(values)
    return np.array([np.minimum(ends[0], 0), np.maximum(ends[-1], 0)])


def grouped(keys: Ints, distinct: Ints) -> list[Ints]:
    """Return for each of the distinct keys, which rise, the positions that hold it."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.searchsorted(keys[order], distinct[1:])) if len(distinct) else []


def runs(model: Network, count: int) -> list[slice]:
    """Cut `count` units into runs whose weights fit a temporary array. There is at least one run."""
    step = max(1, _RUN_ENTRIES * model.hidden // (model.weights.size + model.hidden + 1))
    return [slice(start, start + step) for start in range(0, max(count, 1), step)]


def clearances(model: Network) -> Floats:
    """Return for each unit a distance from zero that its input keeps in every state."""
    if model not in _clearances:
        limit = max(_LEAST_SUMS, _SHARED_SUMS // (1 + model.hidden))
        found, known = np.zeros(model.hidden), dict[tuple[float, bytes], float]()
        for unit, bias in enumerate(model.hidden_bias.tolist()):
            weights = np.sort(model.connections(unit)[1])
            if (key := (bias, weights.tobytes())) not in known:
                known[key] = _clearance(bias, weights, limit)
            found[unit] = known[key]
        _clearances[model] = found
    return _clearances[model]


def _clearance(bias: float, weights: Floats, limit: int) -> float:
    """Branch on how many of the largest weights are on, then of the next, until the input's sign is settled."""
    values, counts = np.unique(weights, return_counts=True)
    order = np.argsort(-np.abs(values))
    values, counts = np.append(values[order], 0.0), np.append(counts[order], 0)
    falls, rises = (np.cumsum(part(values * counts, 0)[::-1])[::-1] for part in (np.minimum, np.maximum))

    sums, nearest = np.array([bias]), math.inf
    for value, count, fall, rise in zip(values, counts, falls, rises, strict=True):
        distances = np.maximum(sums + fall, -(sums + rise))
        nearest = min(nearest, float(distances.min(where=distances >= 0, initial=math.inf)))
        sums = sums[distances < 0]
        if not len(sums):
            break
        if len(sums) * (count + 1) > limit:
            return 0.0
        sums = np.unique(sums[:, None] + value * np.arange(count + 1))
    return max(0.0, nearest - (2 * len(values) + 8) * ULP * float(abs(bias) + rises[0] - falls[0]))


class _Bundle(NamedTuple):
    """Parallel units, as a function of their leader's input t: sign * the sum of act(slopes * t + biases)."""

    sign: int
    activation: Activation
    slopes: Floats
    biases: Floats


class _Curve(NamedTuple):
    """A function of t whose chord between neighbouring points is at most `under` above it and `over` below it."""

    points: Floats
    values: Floats
    under: Floats
    over: Floats
    rounding: float

    def first_slope(self) -> float:
        slope = (self.values[1] - self.values[0]) / (self.points[1] - self.points[0])
        return float(slope) if np.isfinite(slope) else 0.0

    def enclosure(self, rate: float) -> Floats:
        """Enclose the function less rate * t."""
        values = self.values - rate * self.points
        rounding = self.rounding + 8 * ULP * abs(rate) * np.abs(self.points).max()
        low = (np.minimum(values[:-1], values[1:]) - self.under).min()
        high = (np.maximum(values[:-1], values[1:]) + self.over).max()
        return np.array([low - rounding, high + rounding])


def _curve(bundles: list[_Bundle], low: float, high: float) -> _Curve:
    """Between two corners the hardplus units add up to a line, and a softplus unit sags below its chord."""
    corners = np.concatenate([[], *(-each.biases / each.slopes for each in bundles if not each.activation.is_soft)])
    points = np.concatenate([[low], np.unique(corners[(low < corners) & (corners < high)]), [high]])
    values, sags = np.zeros(len(points)), {1: np.zeros(len(points) - 1), -1: np.zeros(len(points) - 1)}
    # Every number below is at most `size`, and a result has taken fewer than `steps` roundings of such numbers. Some
    # 32 cover an input, a misplaced corner, a sag and the drift's product. Each softplus unit adds its own to two sums.
    size, steps = 0.0, 32.0
    for sign, activation, slopes, biases in bundles:
        # The constant covers whatever underflows, in a product or in a corner.
        size += float(np.abs(slopes).sum() * (max(-low, high) + 1e-290) + np.abs(biases).sum()) + 1e-290
        if not activation.is_soft:
            values += sign * _sum_hinges(slopes, biases, points)
            # Only the rests round in those sums: k of them, each below an ulp of the size, in up to 4 k additions.
            steps += 16 * len(slopes) ** 2 * ULP
            continue
        for slope, bias in zip(slopes, biases, strict=True):
            inputs = slope * points + bias
            outputs = activation(inputs)
            values += sign * outputs
            sags[sign] += _sags(inputs, outputs)
        # The results of exp and log are below 1, so 32 times the 32 steps covers their 100 ulps each.
        size += 32 * len(slopes)
        steps += 4 * len(slopes)
    return _Curve(points, values, sags[1], sags[-1], steps * ULP * size)


def _sum_hinges(slopes: Floats, biases: Floats, points: Floats) -> Floats:
    """A hinge is active on one run of points, so record where each run starts and stops, then accumulate."""
    corners, falls = np.searchsorted(points, -biases / slopes), np.signbit(slopes)
    starts, stops = np.where(falls, 0, corners), np.where(falls, corners, len(points))

    def active(numbers: Floats) -> Floats:
        total = np.zeros(len(points))
        # The coarse parts add up exactly, so that rounding does not grow with the number of hinges.
        for part in split_on_grid(numbers):
            changes = np.bincount(starts, part, len(points) + 1) - np.bincount(stops, part, len(points) + 1)
            total += np.cumsum(changes[:-1])
        return total

    return active(slopes) * points + active(biases)


def _sags(inputs: Floats, outputs: Floats) -> Floats:
    """For any p in [0, 1], softplus(y) >= p y + H(p). Also, softplus bends by at most 1/4."""
    widths = np.diff(inputs)
    p = np.clip(np.nan_to_num(np.diff(outputs) / widths), 0, 1)
    entropy = -p * np.log(np.maximum(p, 1e-300)) - (1 - p) * np.log(np.maximum(1 - p, 1e-300))
    above = np.maximum(outputs[:-1] - p * inputs[:-1], outputs[1:] - p * inputs[1:])
    return np.asarray(np.minimum(above - entropy, widths**2 / 32))
