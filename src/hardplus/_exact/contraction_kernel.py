"""The numba loop of a step of elimination. It does what `first_taken_out` does, to the sum of two tables."""

import math
from typing import Any

import numpy as np
from numba.core import types

from hardplus._core.arrays import Floats, Ints
from hardplus._exact.contraction import LOWEST
from hardplus._support.simd import allocating, bits_of, exp, float_of, generated

# The last axes make a run of about so many entries, whose sums stay in the first cache.
_RUN = 256
_RUNS_A_TURN, _SPINS = 8, 20_000
_BITS_OF_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))
_ARCTANH = tuple(2 / (2 * power + 1) for power in range(11))
_LOWEST_EXPONENT = -700.0


@generated
def _fetch_add(_context: Any, counters: Any, place: Any, amount: Any) -> Any:
    """Add to a counter that threads share, and return what it held."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        return builder.atomic_rmw("add", builder.gep(data, [arguments[1]]), arguments[2], "seq_cst")

    return types.int64(counters, types.int64, types.int64), generate


@allocating
def _log(x: float) -> float:
    """Return ln x to a few ulps, for x >= 1. Unlike libm's, it vectorises."""
    power = (bits_of(x) - _BITS_OF_ROOT_HALF) >> 52
    mantissa = float_of(bits_of(x) - (power << 52))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    c, square = _ARCTANH, ratio * ratio
    fourth = square * square
    low = (c[1] + c[2] * square) + (c[3] + c[4] * square) * fourth
    high = (c[5] + c[6] * square) + ((c[7] + c[8] * square) + (c[9] + c[10] * square) * fourth) * fourth
    series = c[0] + square * (low + fourth * fourth * high)
    return float(np.int32(power) * math.log(2) + ratio * series)


@allocating
def _place(number: int, sizes: Ints, strides: Ints) -> int:
    """Return where a table holds the numbered state of some axes."""
    place = 0
    for axis in range(len(sizes) - 1, -1, -1):
        place += number % sizes[axis] * strides[axis]
        number //= sizes[axis]
    return place


@allocating
def contract_pair(
    one: Floats,
    other: Floats,
    layout: Ints,
    is_summed: bool,
    grid: float,
    result: Floats,
    choices: Floats,
    counters: Ints,
) -> bool:
    """Fill in runs of the result until none is left to take, and return whether all are done.

    `layout` has each axis's size, and which tables have it. Threads share `counters`: the runs taken, and those done.
    """
    sizes, axes = layout[0], layout.shape[1]
    strides = np.empty((2, axes), np.int64)
    for table in range(2):
        stride = 1
        for axis in range(axes - 1, -1, -1):
            strides[table, axis] = stride * layout[1 + table, axis]
            stride *= sizes[axis] if layout[1 + table, axis] else 1
    split, run = axes, 1
    while split > 1 and (run * sizes[split - 1] <= _RUN or run < 8):
        split -= 1
        run *= sizes[split]
    # Unsigned, so that numba does not test each for a negative index.
    offsets, filled = np.zeros((2, run), np.uint64), 1
    for axis in range(axes - 1, split - 1, -1):
        for table in range(2):
            for entry in range(filled, filled * sizes[axis]):
                offsets[table, entry] = offsets[table, entry - filled] + np.uint64(strides[table, axis])
        filled *= sizes[axis]

    values, runs = sizes[0], result.shape[1] // run
    # For each value: its coarse and fine parts. For the values so far: the best one's parts, and the sum over the best.
    parts, so_far, ones = np.empty((values, 2, run)), np.empty((2, 3, run)), np.ones(run)
    taken = _fetch_add(counters, 0, _RUNS_A_TURN)
    while taken < runs:
        for number in range(taken, min(taken + _RUNS_A_TURN, runs)):
            first = _place(number, sizes[1:split], strides[0, 1:split])
            second = _place(number, sizes[1:split], strides[1, 1:split])
            for value in range(values):
                a, b = np.uint64(first + value * strides[0, 0]), np.uint64(second + value * strides[1, 0])
                for entry in range(run):
                    here, there = a + offsets[0, entry], b + offsets[1, entry]
                    parts[value, 0, entry] = one[0, here] + other[0, there]
                    parts[value, 1, entry] = one[1, here] + other[1, there]
            coarse, fine, total = parts[0, 0], parts[0, 1], ones
            for value in range(1, values):
                # Into other rows, or the compiler would make masked stores of it, which some processors are slow at.
                new = so_far[value % 2]
                _merge(coarse, fine, total, parts[value, 0], parts[value, 1], is_summed, new[0], new[1], new[2])
                coarse, fine, total = new[0], new[1], new[2]
            start = number * run
            _finish(coarse, fine, total, is_summed, grid, result[0, start:], result[1, start:])
            for value in range(len(choices)):
                _weigh(coarse, fine, total, parts[value, 0], parts[value, 1], is_summed, choices[value, start:])
        _fetch_add(counters, 1, _RUNS_A_TURN)
        taken = _fetch_add(counters, 0, _RUNS_A_TURN)
    # The other threads' last runs as a rule end sooner than this one could fall asleep and wake.
    spins = 0
    while spins < _SPINS and _fetch_add(counters, 1, 0) < runs:
        spins += 1
    return spins < _SPINS


@allocating
def _merge(
    coarse: Floats,
    fine: Floats,
    total: Floats,
    next_coarse: Floats,
    next_fine: Floats,
    is_summed: bool,
    new_coarse: Floats,
    new_fine: Floats,
    new_total: Floats,
) -> None:
    for entry in range(len(coarse)):
        c, f, next_c, next_f = coarse[entry], fine[entry], next_coarse[entry], next_fine[entry]
        # Where both are forbidden this is no number, and every comparison is false.
        lead = (next_c - c) + (next_f - f)
        new_coarse[entry], new_fine[entry] = (next_c if lead > 0 else c), (next_f if lead > 0 else f)
        if is_summed:
            ratio, before = _ratio(-abs(lead)), total[entry]
            new_total[entry] = before * ratio + 1.0 if lead > 0 else before + ratio


@allocating
def _finish(
    coarse: Floats, fine: Floats, total: Floats, is_summed: bool, grid: float, new_coarse: Floats, new_fine: Floats
) -> None:
    steps = 1 / grid
    for entry in range(len(coarse)):
        rest = fine[entry] + _log(total[entry]) if is_summed else fine[entry]
        carry = grid * np.rint(rest * steps)
        new_coarse[entry], new_fine[entry] = coarse[entry] + carry, rest - carry


@allocating
def _weigh(
    coarse: Floats, fine: Floats, total: Floats, own_coarse: Floats, own_fine: Floats, is_summed: bool, choices: Floats
) -> None:
    for entry in range(len(coarse)):
        top = coarse[entry]
        lead = (own_coarse[entry] - (top if top > LOWEST else LOWEST)) + (own_fine[entry] - fine[entry])
        choices[entry] = _ratio(lead) / total[entry] if is_summed else -lead


@allocating
def _ratio(lead: float) -> float:
    return float(exp(lead) * (lead > _LOWEST_EXPONENT))
