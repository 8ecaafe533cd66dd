"""The compiled loops of block Gibbs.

A unit turns on when its random number, uniform in [0, 1), is below the sigmoid of its float64 input. Nearly always
16 random bits, rounded weights and a float32 exponential are enough to know the outcome for sure. The few units that
they leave in doubt are settled in float64, so no shortcut changes a sample.

The inputs are sums of integers, which never drift, so a step only adds the rows of the units that changed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numpy.typing import NDArray

from hardplus._core.arrays import Floats, Ints
from hardplus._support.simd import (
    F32,
    I16,
    I32,
    I64,
    Variable,
    Vector,
    compiled,
    generated,
    inlined,
    pair_of,
    philox,
    random_words,
    wrapped,
)

Sums = NDArray[np.int32]

WORD = 64
_ROUNDER = 1.5 * 2.0**23
_TAYLOR = tuple(math.log(2) ** power / math.factorial(power) for power in range(5))
# Slots from here on give a unit the bits that follow its first 16.
_FINE_SLOTS = 1 << 31


class Tables(NamedTuple):
    """Units are numbered visible first, with each layer padded to whole words.

    At inverse temperature beta, a unit's input is fields + beta * (slopes + the weights of its active neighbours).
    The weights are in `dense` and one kind of rows, or else in the four arrays of a sparse matrix over all units.
    """

    bounds: tuple[int, int, int]  # where each layer begins, and the second ends
    real: Ints  # (words,): the bits that are units and not padding
    step: float  # what one integer is worth
    fields: Floats
    slopes: Floats
    floors: NDArray[np.float32]  # -fields / ln 2
    shifts: NDArray[np.int32]  # slopes / step
    slack: NDArray[np.float32]  # the factor by which the fast path's odds can be off
    dense: Floats  # (visible, hidden)
    short_rows: NDArray[np.int16]  # each visible unit's row, then each hidden unit's
    long_rows: NDArray[np.int32]
    starts: Ints
    neighbours: NDArray[np.int32]
    values: Floats
    rounded: NDArray[np.int32]
    annealed: bool  # whether the kernel tracks the potential


@generated
def _lowest_bit(_context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, words: builder.cttz(words[0], ir.IntType(1)(1))


@generated
def _count_bits(_context: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, words: builder.ctpop(words[0])


@generated
def _draw_fast(
    _context: Any, sums: Any, floors: Any, slack: Any, scale: Any, first: Any, key: Any, chain: Any, clock: Any
) -> Any:
    """Return two masks over the 64 units from `first`: those that surely turn on, and those in doubt."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, floors, slack, scale, first, key, chain, clock = wrapped(context, builder, signature, arguments)
        slots = (first >> 3).repeat(8) + Vector(builder, ir.VectorType(I64, 8)(list(range(8))))
        low, high = philox(key.repeat(8), slots, chain.repeat(8), clock.repeat(8))
        interleaved = low.pick([lane + half for lane in range(8) for half in (0, 8)], high)
        draws = interleaved.view(I16, WORD).convert("uitofp", F32)

        power = sums.load(first, WORD).convert("sitofp", F32) * scale.repeat(WORD) + floors.load(first, WORD)
        power = power.at_least(-100.0).at_most(100.0)
        rounded = power + _ROUNDER
        fraction = (power - (rounded - _ROUNDER)).polynomial(_TAYLOR)
        odds_off = (fraction.view(I32, WORD) + (rounded.view(I32, WORD) << 23)).view(F32, WORD)

        factor, rest = slack.load(first, WORD), draws.constant(65535.0) - draws
        on = ((draws + 1.0) * odds_off * factor).compare("<", rest).view(I64, None)
        off = (draws * odds_off).compare(">", (rest + 1.0) * factor).view(I64, None)
        return context.make_tuple(builder, signature.return_type, [on.value, ((on | off) ^ -1).value])

    return pair_of(types.int64)(sums, floors, slack, types.float32, *[types.int64] * 4), generate


@generated
def _add_rows(_context: Any, sums: Any, at: Any, rows: Any, column: Any, starts: Any, ons: Any, offs: Any) -> Any:
    """Add to 64 sums from `at` the rows that begin at starts[:ons], and subtract those that begin at starts[offs:]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sums, at, rows, column, starts, ons, offs = wrapped(context, builder, signature, arguments)
        end = context.make_array(signature.args[4])(context, builder, arguments[4]).nitems
        tile = Variable(sums.load(at, WORD))
        for first, stop, join in ((I64(0), ons.value, Vector.__add__), (offs.value, end, Vector.__sub__)):
            with cgutils.for_range(builder, stop, start=first) as loop:
                start = starts.load(Vector(builder, loop.index), 1).view(I64, None)
                tile.set(join(tile.get(), rows.load(start + column, WORD).convert("sext", I32)))
        sums.store(at, tile.get())

    return types.void(sums, types.int64, rows, types.int64, starts, types.int64, types.int64), generate


@inlined
def _draw_exactly(tables: Tables, state: Ints, unit: int, beta: float, key: int, chain: int, clock: int) -> bool:
    """Draw one unit from its float64 input and 69 random bits."""
    total, split = tables.slopes[unit], tables.bounds[1]
    if tables.dense.size:
        other = 1 if unit < split else 0
        for word in range(tables.bounds[other] // WORD, tables.bounds[other + 1] // WORD):
            bits = state[word]
            while bits:
                source = word * WORD + _lowest_bit(bits)
                total += tables.dense[unit, source - split] if other else tables.dense[source, unit - split]
                bits &= bits - 1
    for entry in range(tables.starts[unit], tables.starts[unit + 1]):
        source = tables.neighbours[entry]
        total += tables.values[entry] * (state[source >> 6] >> (source & 63) & 1)
    low, high = random_words(key, unit >> 3, chain, clock)
    coarse = (high if unit & 4 else low) >> 16 * (unit & 3) & 0xFFFF
    fine = (random_words(key, _FINE_SLOTS + unit, chain, clock)[0] & (1 << 53) - 1) * 2.0**-53
    odds_off = math.exp(-(tables.fields[unit] + beta * total))
    return bool((coarse + fine) * odds_off < (65535 - coarse) + (1.0 - fine))


@inlined
def _update_sums(tables: Tables, layer: int, old: Ints, new: Ints, sums: Sums, starts: Ints, afresh: Any) -> None:
    """Bring the other layer's sums from this layer's old bits to its new ones, or else build them from nothing."""
    first, stop = tables.bounds[layer], tables.bounds[layer + 1]
    at, width = tables.bounds[1 - layer], tables.bounds[2] - (stop - first)
    if afresh:
        targets, shifts = sums[at : at + width], tables.shifts[at : at + width]
        for unit in range(width):
            targets[unit] = shifts[unit]
    ons, offs = 0, len(starts)
    for word in range(first // WORD, stop // WORD):
        bits = new[word]
        changed = bits if afresh else bits ^ old[word]
        while changed:
            bit = _lowest_bit(changed)
            changed &= changed - 1
            unit, on = word * WORD + bit, bits >> bit & 1
            if tables.dense.size:
                # Written to both lists and kept in one, since a branch here would be a coin toss.
                starts[ons] = starts[offs - 1] = (unit - first) * width
                ons, offs = ons + on, offs - 1 + on
            else:
                for entry in range(tables.starts[unit], tables.starts[unit + 1]):
                    sums[tables.neighbours[entry]] += (2 * on - 1) * tables.rounded[entry]
    origin = layer * (stop - first) * width
    for column in range(0, width, WORD):
        if tables.short_rows.size:
            _add_rows(sums, at + column, tables.short_rows, origin + column, starts, ons, offs)
        elif tables.long_rows.size:
            _add_rows(sums, at + column, tables.long_rows, origin + column, starts, ons, offs)


@inlined
def _sum_over(bits: int, values: Sums, word: int) -> int:
    total = 0
    while bits:
        total += values[word * WORD + _lowest_bit(bits)]
        bits &= bits - 1
    return total


@inlined
def _step(
    tables: Tables, layer: int, state: Ints, sums: Sums, scratch: Ints, beta: float, key: int, chain: int, clock: int
) -> int:
    """Draw one layer given the other. Return the change in the rounded potential, in units of `tables.step`."""
    new, doubts, starts = scratch[: len(state)], scratch[len(state) : 2 * len(state)], scratch[2 * len(state) :]
    first, stop = tables.bounds[layer] // WORD, tables.bounds[layer + 1] // WORD
    scale = np.float32(-beta * tables.step / math.log(2))
    for word in range(first, stop):
        new[word], doubts[word] = _draw_fast(sums, tables.floors, tables.slack, scale, word * WORD, key, chain, clock)
    active = changes = rise = 0
    for word in range(first, stop):
        bits, doubt = new[word] & tables.real[word], doubts[word] & tables.real[word]
        while doubt:
            bit = _lowest_bit(doubt)
            doubt &= doubt - 1
            bits |= np.int64(_draw_exactly(tables, state, word * WORD + bit, beta, key, chain, clock)) << bit
        new[word] = bits
        active += _count_bits(bits)
        changes += _count_bits(bits ^ state[word])
    if changes:
        _update_sums(tables, layer, state, new, sums, starts, active < changes)
    for word in range(first, stop):
        if tables.annealed:
            rise += _sum_over(new[word] & ~state[word], sums, word) - _sum_over(state[word] & ~new[word], sums, word)
        state[word] = new[word]
    return rise


@compiled
def run_chains(
    tables: Tables,
    states: Ints,
    betas: Floats,
    steps: int,
    streams: tuple[int, int, int],
    sums: Sums,
    scratch: Ints,
    potentials: Floats,
) -> None:
    """Draw the hidden and the visible layer in turn. The arguments are those of `Path.advance`, and its result."""
    key, first_chain, clock = streams
    for chain in range(len(states)):
        state = states[chain]
        for layer in range(2):
            _update_sums(tables, layer, state, state, sums, scratch[2 * len(state) :], np.bool_(True))
        potential = 0
        for word in range(len(state)):
            potential += _sum_over(state[word], tables.shifts if word * WORD < tables.bounds[1] else sums, word)
        for segment in range(len(betas) - 1):
            total, begin, end = 0.0, betas[segment, chain], betas[segment + 1, chain]
            for step in range(steps):
                total += potential
                beta, now = begin + (end - begin) * ((step + 1) / steps), clock + segment * steps + step
                potential += _step(tables, 1 - step % 2, state, sums, scratch, beta, key, first_chain + chain, now)
            potentials[1 + segment, chain] = total * tables.step
        potentials[0, chain] = potential * tables.step
