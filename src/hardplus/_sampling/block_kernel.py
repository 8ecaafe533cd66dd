"""The compiled loops of block Gibbs.

A unit turns on when its random number, uniform in [0, 1), is below the sigmoid of its float64 input. Nearly always
16 random bits, rounded weights and a float32 exponential are enough to know the outcome for sure. The few units that
they leave in doubt are settled in float64, so no shortcut changes a sample.

The inputs are sums of integers, which never drift, so a step only adds the rows of the units that changed.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numpy.typing import NDArray

from hardplus._core.arrays import Floats, Ints
from hardplus._support.simd import (
    F32,
    I16,
    I32,
    I64,
    ArrayView,
    Variable,
    Vector,
    compiled,
    generated,
    inlined,
    pair_of,
    philox,
    random_words,
    vectorised,
    wrapped,
)

Sums = NDArray[np.int32]

WORD = 64
# Each chain of a block fetches so many words' worth of the next tile ahead of time.
_PARTS_A_CHAIN = 3
_ROUNDER = 1.5 * 2.0**23
_TAYLOR = tuple(math.log(2) ** power / math.factorial(power) for power in range(5))
# Slots from here on give a unit the bits that follow its first 16.
_FINE_SLOTS = 1 << 31


class Tables(NamedTuple):
    """Units are numbered visible first, with each layer padded to whole words.

    At inverse temperature beta, a unit's input is fields + beta * (slopes + the weights of its active neighbours).
    The weights are in `dense` and `rows`, or else in the four arrays of a sparse matrix over all units.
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
    transposed: Floats
    # The rounded weights of the visible layer and then of the hidden one, in tiles: a word's worth of each unit's row.
    rows: Sums
    # Whether those have 16 bits. Number k of a tile's row then has weight 32 + k above, and 2^15 + weight k below.
    is_short: bool
    starts: Ints
    neighbours: NDArray[np.int32]
    values: Floats
    rounded: NDArray[np.int32]
    annealed: bool  # whether the kernel tracks the potential


class Scratch(NamedTuple):
    """Chains move in blocks, and all but `words` has a row for each chain of a block."""

    sums: Sums
    # How many more units turned on than off; then those that turned on, and backward from the end those that did not.
    changes: Sums
    # Rounded, in units of `Tables.step`.
    potentials: Ints
    # A layer's new bits, and those in doubt.
    words: Ints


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


def _listed(changes: ArrayView, first: Vector, step: int) -> Iterator[Vector]:
    """Emit a loop over a list that ends with -1. LLVM would unroll a counted loop, and run out of registers."""
    builder, place = first.builder, Variable(first)
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    unit = builder.sext(changes[place.get()].value, I64)
    builder.cbranch(builder.icmp_signed("<", unit, I64(0)), end, body)
    builder.position_at_end(body)
    yield Vector(builder, unit)
    place.set(place.get() + step)
    builder.branch(test)
    builder.position_at_end(end)


def _signed_sum(rows: ArrayView, origin: Vector, changes: ArrayView, count: int, shifts: Sequence[int]) -> list[Vector]:
    """Emit the sum over the changed units of `count` numbers of each one's row, shifted right by each amount."""
    totals = [Variable(rows.filled(0, count)) for _ in shifts]
    for first, step, join in ((origin.constant(1), 1, Vector.__add__), (changes.size - 1, -1, Vector.__sub__)):
        for unit in _listed(changes, first, step):
            row = rows.load(origin + unit * count, count)
            for total, shift in zip(totals, shifts, strict=True):
                shifted = row.builder.ashr(row.value, row.constant(shift).value)
                total.set(join(total.get(), Vector(row.builder, shifted)))
    return [total.get() for total in totals]


@vectorised()
def _add_long_rows(sums: ArrayView, at: Vector, rows: ArrayView, origin: Vector, changes: ArrayView) -> None:
    sums.add(at, *_signed_sum(rows, origin, changes, WORD, [0]))


@vectorised()
def _add_short_rows(sums: ArrayView, at: Vector, rows: ArrayView, origin: Vector, changes: ArrayView) -> None:
    """Widening 16 bits to 32 is slow. So add up whole pairs, and their high halves, which leaves the low ones."""
    pairs, highs = _signed_sum(rows, origin, changes, WORD // 2, [0, 16])
    sums.add(at, pairs - (highs << 16) - (changes[0] << 15).repeat(WORD // 2))
    sums.add(at + WORD // 2, highs)


@vectorised()
def _prefetch(array: ArrayView, start: Vector) -> None:
    """Begin to fetch a word's worth of 32-bit numbers. They may lie past the array's end."""
    for line in range(0, WORD, 16):
        array.prefetch(start + line)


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
                total += tables.dense[unit, source - split] if other else tables.transposed[unit - split, source]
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
def _note_changes(tables: Tables, layer: int, old: Ints, new: Ints, sums: Sums, changes: Sums, afresh: Any) -> None:
    """Begin to bring the other layer's sums from this layer's old bits to its new ones, or else from nothing."""
    first, stop = tables.bounds[layer], tables.bounds[layer + 1]
    if afresh:
        at, end = tables.bounds[1 - layer], tables.bounds[2 - layer]
        targets, shifts = sums[at:end], tables.shifts[at:end]
        for unit in range(end - at):
            targets[unit] = shifts[unit]
    ons, offs = 1, len(changes)
    for word in range(first // WORD, stop // WORD):
        bits = new[word]
        changed = bits if afresh else bits ^ old[word]
        while changed:
            bit = _lowest_bit(changed)
            changed &= changed - 1
            unit, on = word * WORD + bit, bits >> bit & 1
            if tables.dense.size:
                # Written to both lists and kept in one, since a branch here would be a coin toss.
                changes[np.uint64(ons)] = changes[np.uint64(offs - 1)] = unit - first
                ons, offs = ons + on, offs - 1 + on
            else:
                for entry in range(tables.starts[unit], tables.starts[unit + 1]):
                    sums[tables.neighbours[entry]] += (2 * on - 1) * tables.rounded[entry]
    changes[0], changes[ons], changes[offs - 1] = (ons - 1) - (len(changes) - offs), -1, -1


@inlined
def _add_changes(tables: Tables, layer: int, scratch: Scratch, chains: int) -> None:
    """Finish that for a block of chains. They take each tile in turn, so that it is read from memory only once."""
    height, at = tables.bounds[layer + 1] - tables.bounds[layer], tables.bounds[1 - layer]
    width = tables.bounds[2] - height if tables.dense.size else 0
    for column in range(0, width, WORD):
        origin = (layer * width + column) * height
        for chain in range(chains):
            # The processor cannot foresee the next chain's sums, nor the next tile.
            _prefetch(scratch.sums[chain], tables.bounds[2] + at + column)
            for part in range(chain * _PARTS_A_CHAIN, (chain + 1) * _PARTS_A_CHAIN if chains > 1 else 0):
                _prefetch(tables.rows, ((origin + WORD * height) >> tables.is_short) + part * WORD)
            if tables.is_short:
                _add_short_rows(scratch.sums[chain], at + column, tables.rows, origin // 2, scratch.changes[chain])
            else:
                _add_long_rows(scratch.sums[chain], at + column, tables.rows, origin, scratch.changes[chain])


@inlined
def _sum_over(bits: int, values: Sums, word: int) -> int:
    total = 0
    while bits:
        total += values[word * WORD + _lowest_bit(bits)]
        bits &= bits - 1
    return total


@inlined
def _step(
    tables: Tables, layer: int, state: Ints, scratch: Scratch, row: int, beta: float, key: int, chain: int, clock: int
) -> None:
    """Draw one layer given the other, for the chain that has this row of the scratch."""
    new, doubts, sums = scratch.words[0], scratch.words[1], scratch.sums[row]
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
    _note_changes(tables, layer, state, new, sums, scratch.changes[row], active < changes)
    for word in range(first, stop):
        if tables.annealed:
            rise += _sum_over(new[word] & ~state[word], sums, word) - _sum_over(state[word] & ~new[word], sums, word)
        state[word] = new[word]
    scratch.potentials[row] += rise


@compiled
def run_chains(
    tables: Tables,
    states: Ints,
    betas: Floats,
    steps: int,
    streams: tuple[int, int, int],
    scratch: Scratch,
    potentials: Floats,
) -> None:
    """Draw the hidden and the visible layer in turn. The arguments are those of `Path.advance`, and its result."""
    key, first_chain, clock = streams
    for first in range(0, len(states), len(scratch.sums)):
        count = min(len(scratch.sums), len(states) - first)
        for layer in range(2):
            for row in range(count):
                state = states[first + row]
                _note_changes(tables, layer, state, state, scratch.sums[row], scratch.changes[row], np.bool_(True))
            _add_changes(tables, layer, scratch, count)
        for row in range(count):
            scratch.potentials[row] = 0
            for word in range(states.shape[1]):
                values = tables.shifts if word * WORD < tables.bounds[1] else scratch.sums[row]
                scratch.potentials[row] += _sum_over(states[first + row, word], values, word)
        for segment in range(len(betas) - 1):
            for step in range(steps):
                layer, now = 1 - step % 2, clock + segment * steps + step
                for chain in range(first, first + count):
                    potentials[1 + segment, chain] += scratch.potentials[chain - first]
                    begin, end = betas[segment, chain], betas[segment + 1, chain]
                    beta = begin + (end - begin) * ((step + 1) / steps)
                    _step(tables, layer, states[chain], scratch, chain - first, beta, key, first_chain + chain, now)
                _add_changes(tables, layer, scratch, count)
        for row in range(count):
            potentials[0, first + row] = scratch.potentials[row]
