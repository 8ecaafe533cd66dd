"""The numba loops of the search for a mode, which branch_and_bound.py describes."""

import math
from typing import NamedTuple

import numpy as np
from numba.core import types

from hardplus._core.arrays import Floats, Ints
from hardplus._support.simd import ArrayView, Variable, Vector, compiled, inlined, loop, vectorised

LANES, COLUMNS = 16, 32
TOLERANCE = 1e-11
_STEPS, _TAIL_STEPS = 4, 8
# A box has shape (3, hidden): the low ends, the high ends, and the duals, or Lagrange multipliers.
LOW, HIGH, DUAL = range(3)


class Model(NamedTuple):
    """The visible units are padded to whole vectors."""

    weights: Floats  # (hidden, visible)
    linear: Floats
    bias: Floats
    # The root mean square of each unit's weights.
    scales: Floats
    # The box of all states.
    whole: Floats
    # The search is in plain floats, so its bounds are only this good.
    rounding: float


class Search(NamedTuple):
    best: Floats  # (1,): the g of `best_state`
    best_state: Floats
    # The rest is scratch, for each visible unit and then for each hidden one.
    fields: Floats
    state: Floats
    inputs: Floats
    slopes: Floats
    gaps: Floats
    outside: Floats


@vectorised()
def _add_multiple(total: ArrayView, start: ArrayView, row: ArrayView, factor: Vector) -> None:
    for at in loop(0, total.size, LANES):
        total.store(at, start.load(at, LANES) + row.load(at, LANES) * factor.repeat(LANES))


@vectorised(types.float64)
def _dot(first: ArrayView, second: ArrayView) -> Vector:
    total = Variable(first.filled(0.0, LANES))
    for at in loop(0, first.size, LANES):
        total.set(total.get() + first.load(at, LANES) * second.load(at, LANES))
    return total.get().fold(Vector.__add__)


@vectorised(types.float64)
def _hardplus_sum(start: ArrayView, row: ArrayView, factor: Vector) -> Vector:
    total = Variable(start.filled(0.0, LANES))
    for at in loop(0, start.size, LANES):
        total.set(total.get() + (start.load(at, LANES) + row.load(at, LANES) * factor.repeat(LANES)).larger(0.0))
    return total.get().fold(Vector.__add__)


@vectorised()
def _hardplus_sums(start: ArrayView, columns: ArrayView, sums: ArrayView) -> None:
    """Sum max(s + c, 0) for each column, as max(c, -s) + s, which shares an addition among all."""
    total, shared = Variable(sums.filled(0.0, COLUMNS)), Variable(sums[0].constant(0.0))
    for bit in loop(0, start.size):
        total.set(total.get() + columns.load(bit * COLUMNS, COLUMNS).larger((-start[bit]).repeat(COLUMNS)))
        shared.set(shared.get() + start[bit])
    sums.store(0, total.get() + shared.get().repeat(COLUMNS))


@vectorised(types.float64)
def _reach(row: ArrayView, sign: Vector, fields: ArrayView, lead: Vector, price: Vector) -> Vector:
    """Bound what flips add to sign * an input, where each costs the size of its field and `lead` may be spent."""
    total = Variable(row.filled(0.0, LANES))
    for at in loop(0, row.size, LANES):
        field, weight = fields.load(at, LANES), row.load(at, LANES) * sign.repeat(LANES)
        cost, gain = field.larger(-field), field.compare(">", 0.0).choose(-weight, weight)
        profit = (gain - cost * price.repeat(LANES)).larger(0.0)
        total.set(total.get() + cost.compare("<", lead.repeat(LANES)).choose(profit, 0.0))
    return total.get().fold(Vector.__add__) + price * lead


@inlined
def _softplus(y: float) -> float:
    return max(y, 0.0) + math.log(1 + math.exp(-abs(y))) if abs(y) < 37 else max(y, 0.0)


@inlined
def _chord(low: float, high: float) -> tuple[float, float]:
    """Return the slope and the height at zero of a line that is above softplus between these inputs."""
    at_low, at_high = _softplus(low), _softplus(high)
    # Rounding would decide the slope of a very short chord.
    slope = (at_high - at_low) / (high - low) if high - low > 0.01 else 1 / (1 + math.exp(-(low + high) / 2))
    slope = min(max(slope, 0.0), 1.0)
    return slope, max(at_low - slope * low, at_high - slope * high)


@inlined
def _fill_fields(model: Model, slopes: Floats, fields: Floats) -> None:
    for unit in range(len(slopes)):
        if slopes[unit] or not unit:
            _add_multiple(fields, fields if unit else model.linear, model.weights[unit], slopes[unit])


@compiled
def open_orthants(model: Model, search: Search, columns: Floats, first: int, numbers: Ints, energies: Floats) -> int:
    """List the hidden states from `first` on whose best energy is within ln 2 for each unit of the best g."""
    units, count = len(model.bias), 0
    for row in range(0, len(numbers), COLUMNS):
        for unit in range(units):
            search.slopes[unit] = first + row >> units - 1 - unit & 1
        _fill_fields(model, search.slopes, search.fields)
        _hardplus_sums(search.fields, columns[1:], energies)
        base = units * math.log(2) + model.rounding
        for unit in range(units):
            base += search.slopes[unit] * model.bias[unit]
        for column in range(min(COLUMNS, len(numbers))):
            numbers[count] = first + row + column
            count += base + energies[column] + columns[0, column] > search.best[0]
    return count


@compiled
def fill_orthants(model: Model, search: Search, numbers: Ints, boxes: Floats) -> int:
    """Stack a box for each of these hidden states that may be the likeliest given a better state. Return how many."""
    signs, leads, units, count = search.slopes, search.gaps, len(model.bias), 0
    for number in numbers:
        base, tails = model.rounding - search.best[0], units * math.log(2)
        for unit in range(units):
            signs[unit] = number >> units - 1 - unit & 1
            base += signs[unit] * model.bias[unit]
        _fill_fields(model, signs, search.fields)
        for unit in range(units):
            flip = 1 - 2 * signs[unit]
            leads[unit] = base + flip * model.bias[unit] + _hardplus_sum(search.fields, model.weights[unit], flip)
        lead = base + _hardplus_sum(search.fields, model.linear, 0.0)
        for _ in range(_TAIL_STEPS):
            before, tails = tails, model.rounding
            for unit in range(units):
                tails += _softplus(min(0.0, leads[unit] + before))
            if lead + tails < 0:
                break
        else:
            for unit in range(units):
                box, least = boxes[count], max(0.0, -leads[unit] - tails)
                box[LOW, unit] = max(model.whole[LOW, unit], least if signs[unit] else -np.inf)
                box[HIGH, unit] = min(model.whole[HIGH, unit], np.inf if signs[unit] else -least)
                box[DUAL, unit] = 0.0
            count += 1
    return count


@inlined
def _bound(model: Model, search: Search, box: Floats) -> float:
    """Weigh the state that is best for the tilted chords, and return the lead of their bound over the best g."""
    units = len(model.bias)
    for unit in range(units):
        if box[LOW, unit] > box[HIGH, unit]:
            return -np.inf
        search.slopes[unit], search.gaps[unit] = _chord(box[LOW, unit], box[HIGH, unit])
        search.outside[unit] = search.slopes[unit] + box[DUAL, unit]
    _fill_fields(model, search.outside, search.fields)
    for bit in range(len(search.state)):
        search.state[bit] = search.fields[bit] > 0
    value, excess = _dot(model.linear, search.state), 0.0
    for unit in range(units):
        low, high, dual = box[LOW, unit], box[HIGH, unit], box[DUAL, unit]
        y = search.inputs[unit] = model.bias[unit] + _dot(model.weights[unit], search.state)
        output = _softplus(y)
        search.outside[unit] = y - (high if dual < 0 else low if dual > 0 else min(max(y, low), high))
        value += output
        excess += search.gaps[unit] + search.slopes[unit] * y - output + dual * search.outside[unit]
    if value > search.best[0]:
        search.best[0] = value
        for bit in range(len(search.state)):
            search.best_state[bit] = search.state[bit]
    return float(value - search.best[0] + excess)


@inlined
def _tighten(model: Model, search: Search, box: Floats, lead: float) -> None:
    """Shrink the box to where the bound is above the best g, and take Polyak's step with the duals."""
    cheap, norm = 0, 1e-30
    for bit in range(len(search.fields)):
        cheap += abs(search.fields[bit]) < lead
    for unit in range(len(model.bias)):
        norm += search.outside[unit] ** 2
    for unit in range(len(model.bias)):
        # Any price gives a bound. This one is the best for normal weights and evenly spread fields.
        price = model.scales[unit] * math.sqrt(cheap) / (2 * lead) if cheap > 4 else 0.0
        row, y = model.weights[unit], search.inputs[unit]
        box[LOW, unit] = max(box[LOW, unit], y - _reach(row, -1.0, search.fields, lead, price) - model.rounding)
        box[HIGH, unit] = min(box[HIGH, unit], y + _reach(row, 1.0, search.fields, lead, price) + model.rounding)
        moved = min(max(box[DUAL, unit] - 1.5 * lead / norm * search.outside[unit], -1.0), 1.0)
        box[DUAL, unit] = 0.0 if moved * box[DUAL, unit] < 0 else moved


@inlined
def _split(search: Search, box: Floats, other: Floats, lead: float) -> None:
    """Split along the unit whose chord is worst, at the place where that is furthest from softplus."""
    worst, chosen, cut, total = -np.inf, 0, 0.0, 0.0
    for unit in range(len(search.inputs)):
        low, high = box[LOW, unit], box[HIGH, unit]
        (slope, height), margin = _chord(low, high), min((high - low) / 4, 0.5)
        point = min(max(math.log(slope / (1 - slope)), low + margin), high - margin)
        y = min(max(search.inputs[unit], low), high)
        there, here = height + slope * point - _softplus(point), height + slope * y - _softplus(y)
        total += there
        if there + 2 * here > worst:
            worst, chosen, cut = there + 2 * here, unit, point
    for unit in range(len(search.inputs)):
        # Without duals the lead is at most the chords' errors. So small boxes close, and the search ends.
        box[DUAL, unit] *= lead < total
        other[LOW, unit], other[HIGH, unit], other[DUAL, unit] = box[LOW, unit], box[HIGH, unit], box[DUAL, unit]
    box[HIGH, chosen] = other[LOW, chosen] = cut


@compiled
def explore(model: Model, search: Search, boxes: Floats, count: int, nodes: int) -> int:
    """Take so many boxes off a stack of `count`, which has room for as many more. Return its new height."""
    for _ in range(nodes):
        if not count:
            break
        box = boxes[count - 1]
        for _ in range(_STEPS):
            lead = _bound(model, search, box)
            if lead <= TOLERANCE + model.rounding:
                count -= 1
                break
            _tighten(model, search, box, lead + 2 * model.rounding)
        else:
            _split(search, box, boxes[count], lead)
            count += 1
    return count
