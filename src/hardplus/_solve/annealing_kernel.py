"""The compiled loops of the annealer. It flips visible units, with the hidden ones summed or maximised out.

Several chains move in step, one in each lane of a vector, and each keeps the inputs of all hidden units. So a flip
costs a few instructions for each of the unit's weights, in all the chains together.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numpy.polynomial import Chebyshev, Polynomial

from hardplus._core.arrays import Floats, Ints
from hardplus._support.simd import F64, I64, ArrayView, Variable, Vector, compiled, inlined, loop, vectorised, when

LANES = 8
NOISE_SIZE = 2048
_ALL_LANES = (1 << LANES) - 1
# Softplus is hardplus plus a tail. That is a polynomial up to here, and a constant beyond, which is within 5e-4.
_SATURATION = 8.0
_TAIL: Any = Chebyshev.interpolate(lambda y: np.log1p(np.exp(-y)), 8, [0, _SATURATION]).convert(kind=Polynomial).coef
# Where each vector lies in `Chains.totals`.
_NOW, _BEST, _BEFORE_KICK, _SCRATCH = (place * LANES for place in range(4))


class Weights(NamedTuple):
    """A network's weights by visible unit, and then the visible units that each hidden one sees."""

    starts: Ints
    # Where the input of each weight's hidden unit lies: at its number, times the lanes.
    places: Ints
    values: Floats
    # For thresholds, the output weight of each weight's hidden unit; otherwise empty.
    outputs: Floats
    is_soft: bool
    visible_bias: Floats
    unit_starts: Ints
    # Each unit's bits, and the sizes of their weights, the largest first.
    unit_bits: Ints
    unit_sizes: Floats
    # A gain of up to this may be rounding.
    rounding: float


class Chains(NamedTuple):
    """The arrays of floats are flat, and have a vector of `LANES` for each unit."""

    # What a flip adds to a bit: 1 where it is 0, and -1 where it is 1.
    signs: Floats
    inputs: Floats
    # What a flip of each bit would have added to g, when it was last weighed.
    gains: Floats
    # Four vectors. The first two are g and its best so far, less g at the start.
    totals: Floats
    best_signs: Floats
    # For a kick: a ring of the bits to look at, whether each is in it, the bits that moved, and in which lanes.
    queue: Ints
    is_queued: Ints
    moved: Ints
    moved_lanes: Ints


def _changes(bit: Vector, *arrays: ArrayView) -> Iterator[tuple[Vector, Vector, Vector]]:
    """Emit a loop over a bit's weights, with the input of each one's unit before and after a flip."""
    starts, places, values, signs, inputs = arrays
    sign = signs.load(bit * LANES, LANES)
    for entry in loop(starts[bit], starts[bit + 1]):
        before = inputs.load(places[entry], LANES)
        yield entry, before, before + sign * values[entry].repeat(LANES)


def _size(y: Vector) -> Vector:
    return (y.view(I64, LANES) & (1 << 63) - 1).view(F64, LANES)


def _among(lanes: Vector) -> Vector:
    """Return the bits of an integer as a vector of truth values."""
    return Vector(lanes.builder, lanes.builder.trunc(lanes.value, ir.IntType(LANES))).view(ir.IntType(1), LANES)


@vectorised()
def _start_gain(bit: Vector, signs: ArrayView, bias: ArrayView, gains: ArrayView) -> None:
    gains.store(bit * LANES, signs.load(bit * LANES, LANES) * bias[bit].repeat(LANES))


@vectorised()
def _add_hardplus(bit: Vector, starts: Any, places: Any, values: Any, signs: Any, inputs: Any, gains: Any) -> None:
    rise = Variable(gains.load(bit * LANES, LANES))
    for _, before, after in _changes(bit, starts, places, values, signs, inputs):
        rise.set(rise.get() + (after.larger(0.0) - before.larger(0.0)))
    gains.store(bit * LANES, rise.get())


@vectorised()
def _add_softplus(bit: Vector, starts: Any, places: Any, values: Any, signs: Any, inputs: Any, gains: Any) -> None:
    """The units of a constructed model are saturated, so the tails are seldom needed."""
    rise, nearest = Variable(gains.load(bit * LANES, LANES)), Variable(gains.filled(_SATURATION, LANES))
    for _, before, after in _changes(bit, starts, places, values, signs, inputs):
        rise.set(rise.get() + (after.larger(0.0) - before.larger(0.0)))
        nearest.set(_size(before).smaller(_size(after)).smaller(nearest.get()))
    with when(nearest.get().compare("<", _SATURATION).mask()):
        for _, *ends in _changes(bit, starts, places, values, signs, inputs):
            before, after = (_size(y).smaller(_SATURATION).polynomial(_TAIL.tolist()) for y in ends)
            rise.set(rise.get() + (after - before))
    gains.store(bit * LANES, rise.get())


@vectorised()
def _add_steps(
    bit: Vector, starts: Any, places: Any, values: Any, signs: Any, inputs: Any, gains: Any, outputs: Any
) -> None:
    for entry, *ends in _changes(bit, starts, places, values, signs, inputs):
        before, after = (y.compare(">", 0.0).choose(outputs[entry].repeat(LANES), 0.0) for y in ends)
        gains.add(bit * LANES, after - before)


@vectorised()
def _apply(
    bit: Vector, lanes: Vector, starts: Any, places: Any, values: Any, signs: Any, inputs: Any, gains: Any, totals: Any
) -> None:
    is_chosen, sign = _among(lanes), signs.load(bit * LANES, LANES)
    step = is_chosen.choose(sign, 0.0)
    signs.store(bit * LANES, sign - (step + step))
    totals.add(_NOW, is_chosen.choose(gains.load(bit * LANES, LANES), 0.0))
    for entry in loop(starts[bit], starts[bit + 1]):
        inputs.add(places[entry], step * values[entry].repeat(LANES))


@vectorised(types.int64)
def _lanes_above(values: ArrayView, at: Vector, bars: ArrayView, start: Vector, scale: Vector) -> Vector:
    return values.load(at, LANES).compare(">", bars.load(start, LANES) * scale.repeat(LANES)).mask()


@vectorised(types.float64)
def _distance(lanes: Vector, bit: Vector, entry: Vector, places: Any, values: Any, signs: Any, inputs: Any) -> Vector:
    """Return how far from zero a unit's input has stayed during a flip that has just been made in some lanes."""
    after = inputs.load(places[entry], LANES)
    before = after + signs.load(bit * LANES, LANES) * values[entry].repeat(LANES)
    return _among(lanes).choose(before.smaller(after).larger(-before.larger(after)), np.inf).fold(Vector.smaller)


@vectorised()
def _copy(lanes: Vector, source: ArrayView, count: Vector, result: ArrayView, shift: Vector) -> None:
    is_chosen = _among(lanes)
    for at in loop(0, count, LANES):
        result.store(at + shift, is_chosen.choose(source.load(at, LANES), result.load(at + shift, LANES)))


@inlined
def _weigh(model: Weights, chains: Chains, bit: int) -> None:
    """Put into `gains` what a flip would add to g."""
    _start_gain(bit, chains.signs, model.visible_bias, chains.gains)
    arrays = model.starts, model.places, model.values, chains.signs, chains.inputs, chains.gains
    if model.outputs.size:
        _add_steps(bit, *arrays, model.outputs)
    elif model.is_soft:
        _add_softplus(bit, *arrays)
    else:
        _add_hardplus(bit, *arrays)


@inlined
def _flip(model: Weights, chains: Chains, bit: int, lanes: int) -> None:
    """Flip in some lanes a bit that has just been weighed."""
    signs, inputs = chains.signs, chains.inputs
    _apply(bit, lanes, model.starts, model.places, model.values, signs, inputs, chains.gains, chains.totals)


@inlined
def _keep_best(chains: Chains) -> None:
    lanes = _lanes_above(chains.totals, _NOW, chains.totals, _BEST, 1.0)
    if lanes:
        _copy(lanes, chains.totals, LANES, chains.totals, _BEST)
        _copy(lanes, chains.signs, chains.signs.size, chains.best_signs, 0)


@inlined
def _advanced(random: int) -> int:
    """Knuth's linear congruential generator. A search needs no better."""
    return random * 6364136223846793005 + 1442695040888963407


@inlined
def _below(random: int, count: int) -> int:
    return (random >> 32 & 0xFFFFFFFF) * count >> 32


@compiled
def sweep(
    model: Weights, chains: Chains, temperatures: Floats, repeats: int, noise: Floats, random: int, stop: Ints
) -> None:
    """Offer each bit a flip by Metropolis's rule, so many times at each temperature.

    `noise` has exponential variates in random order. Another thread can end the loop by setting `stop[0]`.
    """
    for step in range(len(temperatures) * repeats):
        temperature = temperatures[step // repeats]
        for bit in range(len(model.visible_bias)):
            _weigh(model, chains, bit)
            random = _advanced(random)
            lanes = _lanes_above(chains.gains, bit * LANES, noise, _below(random, NOISE_SIZE), -temperature)
            if lanes:
                _flip(model, chains, bit, lanes)
        _keep_best(chains)
        if stop[0]:
            return


@inlined
def _enqueue(model: Weights, chains: Chains, bit: int, lanes: int, end: int, random: int) -> int:
    """Queue the bits whose gains a flip may have changed, each unit's from a random place on. Return the ring's end."""
    for entry in range(model.starts[bit], model.starts[bit + 1]):
        unit = model.places[entry] // LANES
        # To a weight that cannot bring its input near zero, the unit is linear.
        least = _distance(lanes, bit, entry, model.places, model.values, chains.signs, chains.inputs)
        least, first, count = least - _SATURATION / 2 * model.is_soft, model.unit_starts[unit], 0
        while first + count < model.unit_starts[unit + 1] and model.unit_sizes[first + count] >= least:
            count += 1
        place = _below(random, count)
        for _ in range(count):
            other, place = model.unit_bits[first + place], place + 1 if place + 1 < count else 0
            chains.queue[end & len(chains.queue) - 1] = other
            end, chains.is_queued[other] = end + 1 - chains.is_queued[other], 1
    return end


@inlined
def _flip_and_climb(model: Weights, chains: Chains, first: int, random: int, stop: Ints) -> tuple[int, int]:
    """Flip a bit in every lane, and then any near it that gain. Return how many bits moved, and the work."""
    for lane in range(LANES):
        chains.totals[_SCRATCH + lane] = model.rounding
    _weigh(model, chains, first)
    bit, lanes, chains.is_queued[first] = first, _ALL_LANES, 1
    start = end = moved = work = 0
    while True:
        work += 4 + model.starts[bit + 1] - model.starts[bit]
        if lanes:
            _flip(model, chains, bit, lanes)
            if not chains.moved_lanes[bit]:
                chains.moved[moved], moved = bit, moved + 1
            # The bit above the lanes says that it is listed, even if it has moved back.
            chains.moved_lanes[bit] = chains.moved_lanes[bit] ^ lanes | 1 << LANES
            random = _advanced(random)
            end = _enqueue(model, chains, bit, lanes, end, random)
        chains.is_queued[bit] = bit == first
        if start == end or stop[0]:
            chains.is_queued[first] = 0
            return moved, work
        bit, start = chains.queue[start & len(chains.queue) - 1], start + 1
        _weigh(model, chains, bit)
        lanes = _lanes_above(chains.gains, bit * LANES, chains.totals, _SCRATCH, 1.0)


@compiled
def kick(
    model: Weights,
    chains: Chains,
    temperatures: Floats,
    work: int,
    noise: Floats,
    random: int,
    stop: Ints,
    record: Floats,
) -> None:
    """Force a flip, let the bits around it climb, and keep or undo all that by Metropolis's rule.

    It uses so many weights at each temperature, and notes the gains of the last kicks in `record`.
    """
    totals, spent, noted = chains.totals, 0, 0
    while spent < work * len(temperatures) and not stop[0]:
        temperature, random = temperatures[spent // work], _advanced(random)
        _copy(_ALL_LANES, totals, LANES, totals, _BEFORE_KICK)
        moved, cost = _flip_and_climb(model, chains, _below(random, len(model.visible_bias)), ~random, stop)
        _keep_best(chains)
        for lane in range(LANES):
            record[noted + lane] = totals[_SCRATCH + lane] = totals[_NOW + lane] - totals[_BEFORE_KICK + lane]
        random, spent, noted = _advanced(random), spent + cost, (noted + LANES) % len(record)
        kept = _lanes_above(totals, _SCRATCH, noise, _below(random, NOISE_SIZE), -temperature)
        for bit in chains.moved[:moved]:
            lanes, chains.moved_lanes[bit] = chains.moved_lanes[bit] & ~kept & _ALL_LANES, 0
            if lanes:
                _weigh(model, chains, bit)
                _flip(model, chains, bit, lanes)
