"""Enumeration under a tolerance: states are left out, or weighed coarsely, while their proven errors fit a budget.

The budget is a share of a lower bound on Z, which comes from summing some heavy subcubes. Each task has an equal part
of it, and subcubes from all over the layer, so that tasks are alike and none depends on another. A poor lower bound or
a poor pilot run costs time, and never the proof.
"""

import heapq
import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints, states_at
from hardplus._exact.layout import FREE_BITS, MAX_BITS, Layer, Shape
from hardplus._exact.logs import normalised, sigmoid
from hardplus._exact.route import PartialSum, Requirements, Route
from hardplus._exact.submodel import Submodel
from hardplus._support.numerics import log_sum, softplus

if TYPE_CHECKING:
    from hardplus._exact.moments_kernel import MomentSums
    from hardplus._exact.subcubes import SubcubeSums, Sum

# The most that an input may lie from its middle.
_LARGEST_RADIUS = 600.0
_TASK_SUBCUBES = 2048
# The lower bound and the pilot run each take one subcube in so many, within these limits.
_SAMPLED, _FEWEST, _MOST_HEAVY, _MOST_PROBED = 128, 8, 4096, 512
_CLIMBS, _CLIMB_STEPS = 32, 12
# The best gain is about this over the share of states that the bound does not drop.
_PILOT_GAIN, _GAIN_TIMES_KEPT = 30.0, 2.5
# Of the tolerance, the share for the budget, and the most for float64's rounding.
_BUDGET_SHARE, _ROUNDING_SHARE = 0.9, 0.02
_COLUMN_BITS = 10

# For estimates, in the terms of the exact sum: a subcube, a state that is kept, and one that is heavy.
_LEAST_SECONDS, _SECONDS_A_TERM = 0.4, 1e-10
_SUBCUBE_TERMS, _KEPT_TERMS, _OVERHEAD_UNITS = 110, 1.0, 200
_HEAVY_TERMS = {"log_z": 3, "marginals": 8, "pairs": 8, "draws": 6}


def pruning_route(model: Submodel, needs: Requirements) -> Route | None:
    if needs.tolerance is None or needs.query == "mode" or not FREE_BITS < model.visible <= min(model.hidden, MAX_BITS):
        return None
    subcubes, term = 1 << model.visible - FREE_BITS, _SECONDS_A_TERM * (model.hidden + _OVERHEAD_UNITS)
    least_seconds = _LEAST_SECONDS + subcubes * _SUBCUBE_TERMS * term
    if least_seconds > needs.seconds_to_beat:
        return None
    layer = _smallest_last(Layer.of(model))
    if np.abs(layer.weights[0]).sum(axis=0).max(initial=0) / 2 > _LARGEST_RADIUS:
        return None
    sums, tolerance = _sums_of(layer), min(needs.tolerance, 1.0)
    if sums.rounding > _ROUNDING_SHARE * tolerance:
        return None

    # An error of this share of Z moves log Z, or any probability, by less than its share of the tolerance.
    share = 1 / (1 - 1 / math.expm1(-_BUDGET_SHARE * tolerance))
    log_budget = _log_lower_bound(layer, sums) + math.log(share / subcubes)
    design = _Design(layer, log_budget, _PILOT_GAIN, keeps_light=needs.query == "log_z")
    probes = _sample_size(subcubes, _MOST_PROBED)
    pilot = design.sum(sums, 0, probes)
    gain = _GAIN_TIMES_KEPT * (probes << FREE_BITS) / (pilot.kept + 16 * probes)
    terms = (_KEPT_TERMS * pilot.kept + _HEAVY_TERMS[needs.query] * len(pilot.logs)) / probes
    size = min(subcubes, _TASK_SUBCUBES)
    return Route(
        "enumerate",
        f"a pruned sum of the 2^{model.visible} states of the visible layer x {model.hidden} units",
        math.log10(least_seconds + subcubes * terms * term),
        partial(_Pruned, replace(design, gain=gain), size),
        tasks=subcubes // size,
        states=1 << model.visible,
        layout=(*layer.order.tolist(), *tolerance.as_integer_ratio()),
        error_bound=(_BUDGET_SHARE + 4 * _ROUNDING_SHARE) * tolerance,
    )


@dataclass(frozen=True)
class _Design:
    layer: Layer
    # For each subcube.
    log_budget: float
    gain: float
    # Only a total can count the light states: its other answers are about the heavy ones.
    keeps_light: bool

    def sum(self, sums: "SubcubeSums", first: int, count: int) -> "Sum":
        """Sum a run of subcubes in a scattered order. Multiplying by an odd number permutes them."""
        subcubes = 1 << self.layer.digits - FREE_BITS
        stride = np.uint64(int(subcubes * (math.sqrt(5) - 1) / 2) | 1)
        scattered = (np.arange(first, first + count, dtype=np.uint64) * stride).astype(np.int64) & subcubes - 1
        return sums.sum(scattered, self.log_budget + math.log(count), self.gain, self.keeps_light)


class _Pruned:
    def __init__(self, design: _Design, size: int) -> None:
        self._design, self._layer, self._size, self._sums = design, design.layer, size, _sums_of(design.layer)

    def log_z(self, task: int) -> PartialSum:
        return self._weigh(task)[0]

    def marginals(self, task: int, with_pairs: bool = False) -> PartialSum:
        total, numbers, shares = self._weigh(task)
        row_numbers, rows = np.unique(numbers >> _COLUMN_BITS, return_inverse=True)
        row_counts = self._layer.counts(row_numbers, slice(-_COLUMN_BITS))
        moments = self._moment_sums.of(total.log, row_counts, rows, numbers % (1 << _COLUMN_BITS), shares)
        return replace(total, values=self._layer.by_unit(moments, with_pairs))

    def pairs(self, task: int) -> PartialSum:
        return self.marginals(task, with_pairs=True)

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        _, numbers, shares = self._weigh(task)
        return states_at(rng.choice(numbers, count, p=shares), self._layer.digits)[:, self._layer.digit_of_unit]

    @cached_property
    def _moment_sums(self) -> "MomentSums":
        from hardplus._exact.moments_kernel import MomentSums

        return MomentSums(self._layer, Shape.of(self._layer, 0, _COLUMN_BITS, 1))

    def _weigh(self, task: int) -> tuple[PartialSum, Ints, Floats]:
        """Return the total, and the numbers and the shares of the heavy states."""
        found = self._design.sum(self._sums, task * self._size, self._size)
        # A speck of weight, which counts as error, gives a task without states a total and a relative error.
        speck = 1e-30
        logs = np.append(found.logs, math.log(found.light + speck))
        log, shares = normalised(np.stack([logs, np.zeros(len(logs))]))
        gap = (found.error + speck) * math.exp(-log.sum()) + 2 * self._sums.rounding
        log[1] += self._design.log_budget + math.log(self._size)
        return PartialSum(log, gap=gap), found.numbers, shares[:-1]


def _smallest_last(layer: Layer) -> Layer:
    """The smaller the free bits' weights are, the closer is the bound."""
    ranks = np.argsort(-np.square(layer.weights[0]).sum(axis=1), kind="stable")
    return replace(layer, weights=layer.weights[:, ranks], linear=layer.linear[:, ranks], order=layer.order[ranks])


def _sums_of(layer: Layer) -> "SubcubeSums":
    # Imported late, since numba takes a second to start.
    from hardplus._exact.subcubes import SubcubeSums

    return SubcubeSums(layer.weights.sum(axis=0), layer.bias.sum(axis=0), layer.linear.sum(axis=0))


def _sample_size(subcubes: int, most: int) -> int:
    return min(subcubes, max(_FEWEST, min(subcubes // _SAMPLED, most)))


def _log_lower_bound(layer: Layer, sums: "SubcubeSums") -> float:
    """Sum the subcubes that seem heaviest, going from some peaks to their neighbours, the heaviest first."""
    peaks, log_peak = _peaks(layer)
    flips, count = 1 << np.arange(layer.digits - FREE_BITS), _sample_size(1 << layer.digits - FREE_BITS, _MOST_HEAVY)
    seen, chosen, waiting, new = set[int](), list[int](), list[tuple[float, int]](), peaks >> FREE_BITS
    while len(chosen) < count:
        if fresh := sorted(set(new.tolist()) - seen):
            seen.update(fresh)
            cubes = sums.bounds(np.array(fresh))
            heights = cubes.tops + cubes.row_terms.max(axis=1) + cubes.column_terms.max(axis=1)
            for entry in zip((-heights).tolist(), fresh, strict=True):
                heapq.heappush(waiting, entry)
        best = [heapq.heappop(waiting)[1] for _ in range(min(len(waiting), 1 + len(chosen) // 8, 32))]
        chosen, new = chosen + best, np.bitwise_xor.outer(best, flips).ravel()
    found = sums.sum(np.array(chosen[:count]), log_peak, 1.0, keeps_light=True)
    # The error is at most the peak's weight, and Z is at least that.
    log_total = log_sum(np.append(found.logs, math.log(found.light + 1e-30)))
    log_excess = log_total + math.log1p(-found.error * math.exp(-log_total)) if log_total > math.log(2) else 0.0
    return log_peak + log_excess - 2 * sums.rounding


def _peaks(layer: Layer) -> tuple[Ints, float]:
    """Return the numbers of some states that mean field climbs to, and the best log-weight among them."""
    weights, bias, linear = (array.sum(axis=0) for array in (layer.weights, layer.bias, layer.linear))
    chances = np.random.default_rng(0).integers(0, 2, (_CLIMBS, layer.digits)).astype(np.float64)
    for _ in range(_CLIMB_STEPS):
        chances = sigmoid(sigmoid(chances @ weights + bias) @ weights.T + linear)
    states = chances > 0.5
    logs = softplus(states @ weights + bias).sum(axis=1) + states @ linear
    return states @ (1 << np.arange(layer.digits)[::-1]), float(logs.max())
