"""The compiled loop of Metropolis moves on one layer, with the other summed out. All in float64.

A move flips one bit, swaps a one and a zero, or flips several bits that share units. Each is as likely as its reverse.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import cgutils, types

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._support.simd import (
    F64,
    I16,
    I64,
    Variable,
    Vector,
    compiled,
    generated,
    inlined,
    pair_of,
    random_words,
    wrapped,
)

LANES = 16
MAX_FLIPS = 8
# Beyond this distance from zero, softplus is hardplus to 4e-18.
SATURATION = 40.0
# A product of this many factors of at most 2 stays finite.
_RUN = 62 * LANES
_BITS_OF_ONE, _BITS_OF_TWO_TO_52 = 1023 << 52, 1075 << 52
_ROUNDER = 1.5 * 2.0**52
_TAYLOR = tuple(math.log(2) ** power / math.factorial(power) for power in range(12))


class Tables(NamedTuple):
    """At inverse temperature beta, bits x weigh exp(fields.x + beta potential(x)).

    potential(x) = slopes.x + sum_j softplus(bias[j] + x.weights[:, j]). The weights are in `rows`, or else sparse.
    Where no input can overflow e^y, a chain keeps e^y in place of y. A flip then multiplies, and takes no exponential.
    """

    fields: Floats
    slopes: Floats
    bias: Floats  # padded to whole vectors with units that are off
    softplus_at_zero: float  # the sum of softplus with all bits off
    rows: Floats  # (2 bits, padded units): for each bit, what turning it off does, and turning it on
    exponentiated: bool  # whether `bias` and `rows` are
    systematic: bool  # whether single flips take the bits in turn, and other moves are rare
    starts: Ints  # the weights by bit
    units: Ints
    values: Floats
    unit_starts: Ints  # and their bits by unit
    unit_bits: Ints


class Scratch(NamedTuple):
    inputs: Floats
    trial: Floats  # the inputs after the proposed flips
    flips: Ints
    order: Ints  # the bits that are on, then those that are off
    places: Ints  # the inverse of `order`


def _add_input(y: Vector, hard: Variable, product: Variable) -> None:
    """Take softplus(y) as max(y, 0) and the factor 1 + e^-|y|."""
    hard.set(hard.get() + y.at_least(0.0))
    size = (y.view(I64, LANES) & (1 << 63) - 1).view(F64, LANES)
    near = size.compare("<", SATURATION).view(I16, None).value
    with y.builder.if_then(y.builder.icmp_unsigned("!=", near, I16(0))):
        power = size.at_most(SATURATION) * (-1 / math.log(2))
        rounded = power + _ROUNDER
        fraction = (power - (rounded - _ROUNDER)).polynomial(_TAYLOR)
        tail = (fraction.view(I64, LANES) + (rounded.view(I64, LANES) << 52)).view(F64, LANES)
        product.set(product.get() * (tail + 1.0))


def _add_odds(odds: Vector, hard: Variable, product: Variable) -> None:
    """Take 1 + e^y as a power of two and a factor below 2."""
    bits = (odds + 1.0).view(I64, LANES)
    exponent = ((bits >> 52) | _BITS_OF_TWO_TO_52).view(F64, LANES) - (2.0**52 + 1023)
    hard.set(hard.get() + exponent * math.log(2))
    product.set(product.get() * (bits & (1 << 52) - 1 | _BITS_OF_ONE).view(F64, LANES))


def _row_applier(
    join: Callable[[Vector, Vector], Vector], add: Callable[[Vector, Variable, Variable], None]
) -> Callable[..., Any]:
    @generated
    def apply(_context: Any, source: Any, row: Any, result: Any, first: Any, stop: Any) -> Any:
        """Join source and row into result, from `first` to `stop`. Softplus adds up to hard + ln(product) there."""

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            source, row, result, first, stop = wrapped(context, builder, signature, arguments)
            zeros = Vector(builder, F64(0.0)).repeat(LANES)
            hard, product = Variable(zeros), Variable(zeros + 1.0)
            with cgutils.for_range_slice(builder, first.value, stop.value, I64(LANES)) as (index, _):
                at = Vector(builder, index)
                joined = join(source.load(at, LANES), row.load(at, LANES))
                result.store(at, joined)
                add(joined, hard, product)
            totals = hard.get().fold(Vector.__add__), product.get().fold(Vector.__mul__)
            return context.make_tuple(builder, signature.return_type, [total.value for total in totals])

        return pair_of(types.float64)(source, row, result, types.int64, types.int64), generate

    return apply


_add_row, _multiply_row = _row_applier(Vector.__add__, _add_input), _row_applier(Vector.__mul__, _add_odds)


@inlined
def _softplus(y: float) -> float:
    return max(y, 0.0) + (math.log1p(math.exp(-abs(y))) if abs(y) < SATURATION else 0.0)


@inlined
def _flip(model: Tables, bit: int, on: int, source: Floats, result: Floats, soft: float) -> float:
    """Put a flip's effect on the inputs into `result`, and return their sum of softplus, which was `soft`.

    With sparse weights, `result` must begin as a copy of `source`.
    """
    if not model.rows.size:
        for entry in range(model.starts[bit], model.starts[bit + 1]):
            before = result[model.units[entry]]
            result[model.units[entry]] = after = before + (2 * on - 1) * model.values[entry]
            soft += _softplus(after) - _softplus(before)
        return soft
    row, soft = model.rows[2 * bit + on], 0.0
    for first in range(0, len(row), _RUN):
        if model.exponentiated:
            hard, product = _multiply_row(source, row, result, first, min(first + _RUN, len(row)))
        else:
            hard, product = _add_row(source, row, result, first, min(first + _RUN, len(row)))
        soft += hard + math.log(product)
    return soft


@inlined
def _pick(word: int, count: int) -> int:
    return (word & 0xFFFFFFFF) * count >> 32


@inlined
def _propose(model: Tables, scratch: Scratch, ones: int, choice: int, word: int, streams: tuple[int, int, int]) -> int:
    """Fill in `scratch.flips` and return their number: one with probability 1/2, a swap with 1/8."""
    bits, flips = len(model.slopes), scratch.flips
    if model.systematic and choice >> 9:
        flips[0] = abs(streams[2]) % bits
        return 1
    if choice & 7 == 4 and 0 < ones < bits:
        flips[0], flips[1] = scratch.order[_pick(word, ones)], scratch.order[ones + _pick(word >> 32, bits - ones)]
        return 2
    if choice & 7 == 4:
        return 0
    flips[0], count = _pick(word, bits), 1
    # Two flips or more, with each further one half as likely.
    while choice & 7 > 4 and count < MAX_FLIPS and (count == 1 or choice >> (count + 1) & 1):
        word, _ = random_words(streams[0], count, streams[1], streams[2])
        first, stop = model.starts[flips[count - 1]], model.starts[flips[count - 1] + 1]
        if first == stop:
            flips[count] = _pick(word, bits)
        else:
            unit = model.units[first + _pick(word, stop - first)]
            first, stop = model.unit_starts[unit], model.unit_starts[unit + 1]
            flips[count] = model.unit_bits[first + _pick(word >> 32, stop - first)]
        count += 1
    return count


@inlined
def _reorder(scratch: Scratch, bit: int, ones: int) -> int:
    """Move a bit to the other part of `order`, and return the new number of ones."""
    place = scratch.places[bit]
    edge = ones - 1 if place < ones else ones
    other = scratch.order[edge]
    scratch.order[place], scratch.places[other] = other, place
    scratch.order[edge], scratch.places[bit] = bit, edge
    return ones - 1 if place < ones else ones + 1


@compiled
def run_chains(
    model: Tables,
    states: Bits,
    betas: Floats,
    steps: int,
    streams: tuple[int, int, int],
    scratch: Scratch,
    potentials: Floats,
) -> None:
    """Make one proposal a step. The arguments are those of `Path.advance`, and its result."""
    key, first_chain, clock = streams
    inputs, trial = scratch.inputs, scratch.trial
    for chain in range(len(states)):
        state, ones, linear, soft = states[chain], 0, 0.0, model.softplus_at_zero
        for unit in range(len(inputs)):
            inputs[unit] = model.bias[unit]
        for bit in range(len(state)):
            scratch.order[bit] = scratch.places[bit] = bit
            if state[bit]:
                ones = _reorder(scratch, bit, ones)
                linear, soft = linear + model.slopes[bit], _flip(model, bit, state[bit], inputs, inputs, soft)
        for unit in range(len(inputs)):
            trial[unit] = inputs[unit]

        segment, done = 0, 0
        for step in range(steps * (len(betas) - 1)):
            segment, done = (segment + 1, 1) if done == steps else (segment, done + 1)
            potentials[1 + segment, chain] += linear + soft
            beta = betas[segment, chain] + (betas[segment + 1, chain] - betas[segment, chain]) * (done / steps)
            low, high = random_words(key, 0, first_chain + chain, clock + step)
            count = _propose(model, scratch, ones, low >> 53 & 0x7FF, high, (key, first_chain + chain, clock + step))
            field, slope, proposed = 0.0, 0.0, soft
            for flip in range(count):
                bit = scratch.flips[flip]
                state[bit] ^= 1
                sign = 2.0 * state[bit] - 1.0
                field, slope = field + sign * model.fields[bit], slope + sign * model.slopes[bit]
                proposed = _flip(model, bit, state[bit], trial if flip else inputs, trial, proposed)
            ratio = field + beta * (slope + (proposed - soft))
            accepted = ratio >= 0 or ((low & (1 << 53) - 1) + 0.5) * 2.0**-53 < math.exp(ratio)
            if accepted and count:
                linear, soft, inputs, trial = linear + slope, proposed, trial, inputs
            for flip in range(count):
                bit = scratch.flips[flip]
                if accepted:
                    ones = _reorder(scratch, bit, ones)
                else:
                    state[bit] ^= 1
                for entry in range(model.starts[bit], model.starts[bit + 1]):
                    trial[model.units[entry]] = inputs[model.units[entry]]
        potentials[0, chain] = linear + soft
