"""The numba loops of a pruned sum, which pruning.py describes. A subcube's states form 128 rows of 64 columns."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.core import types
from numpy.typing import NDArray

from hardplus._core.arrays import Floats, Ints
from hardplus._exact.kernel import aligned, set_aside
from hardplus._exact.layout import FREE_BITS
from hardplus._support.simd import (
    F32,
    F64,
    I32,
    I64,
    REGISTER_BYTES,
    ArrayView,
    Variable,
    Vector,
    allocating,
    exp,
    loop,
    vectorised,
)

Singles = NDArray[np.float32]

COLUMN_BITS = 6
ROW_BITS = FREE_BITS - COLUMN_BITS
# A row's factors are the product of two tables, for its first bits and for this many last ones.
LOW_ROW_BITS = 3
_ROWS, _COLUMNS, _LOW_ROWS = 1 << ROW_BITS, 1 << COLUMN_BITS, (1 << LOW_ROW_BITS) - 1
# Four registers of products keep the multipliers busy.
STEP_BYTES = 4 * REGISTER_BYTES
# Covers the roundings of `_scan`'s sum, which are under 200 of float32's.
_SUM_SAFETY = 1.001


class Parabolas(NamedTuple):
    """For each unit, and each cell in which its input at a subcube's centre may fall, a parabola above softplus."""

    coefficients: Floats  # (cells of all units, 3), of 1, y and y^2
    firsts: Ints  # (units,): where a unit's cells begin
    scales: Floats  # (units,): an input y is in the unit's cell y * scale + cells / 2, or else in the nearest
    cells: int


class Factors(NamedTuple):
    """For some units, in float32 or float64: e to the power of what each state of some free bits adds to each input."""

    high_rows: NDArray[Any]
    low_rows: NDArray[Any]
    columns: NDArray[Any]
    # The steps after which exponents are set aside.
    stops: Ints
    # What the rows and the columns add to the log-weight by themselves.
    row_linear: Floats
    column_linear: Floats


class Subcubes(NamedTuple):
    """At a state, the bound is `tops` + `row_terms` + `column_terms` + each row bit times its `cross_terms`."""

    inputs: Floats  # (subcubes, units), at the centre
    linear: Floats  # (subcubes,), at the centre
    tops: Floats  # (subcubes,)
    row_terms: Singles  # (subcubes, rows)
    column_terms: Singles  # (subcubes, columns)
    cross_terms: Singles  # (subcubes, row bits, columns)


@allocating
def expand(parabolas: Parabolas, inputs: Floats, variances: Floats, slopes: Singles, curvatures: Singles) -> Floats:
    """Fill in each unit's parabola around each centre, and return the mean of their sum over each subcube."""
    table, firsts, scales, cells = parabolas
    means = np.empty(len(inputs))
    for cube in range(len(inputs)):
        total = 0.0
        for unit in range(inputs.shape[1]):
            y = inputs[cube, unit]
            cell = np.uint64(firsts[unit] + int(min(max(y * scales[unit] + cells / 2, 0.0), cells - 1.0)))
            secant = table[cell, 1] + table[cell, 2] * y
            total += table[cell, 0] + secant * y + table[cell, 2] * variances[unit]
            slopes[cube, unit], curvatures[cube, unit] = secant + table[cell, 2] * y, table[cell, 2]
        means[cube] = total
    return means


@vectorised(types.float32)
def _scan(rows: ArrayView, columns: ArrayView, crosses: ArrayView, lead: Vector, masks: ArrayView) -> Vector:
    """Mark the states whose bound plus `lead` is positive, and return at least the sum of e^that for the others.

    Rows come in the order of a Gray code, so that each adds or takes away one bit's cross terms.
    """
    logs, total = Variable(columns.load(0, _COLUMNS)), Variable(columns.filled(0.0, _COLUMNS // 4))
    for bit in range(ROW_BITS):
        logs.set(logs.get() - crosses.load(bit * _COLUMNS, _COLUMNS) * 0.5)
    for step in loop(0, masks.size):
        row = step ^ (step >> 1)
        leads = logs.get() + (rows[row] + lead).repeat(_COLUMNS)
        is_kept = leads.compare(">", 0.0)
        masks.store(step, is_kept.mask())
        # The float whose bits are 2^23 (x + 127) lies on a chord of 2^x, and so above it.
        bits = (leads * (2**23 / math.log(2)) + (127.0 * 2**23 + 1024)).larger(2.0**26)
        weights = is_kept.choose(bits.constant(0.0), bits).convert("fptosi", I32).view(F32, _COLUMNS)
        a, b, c, d = (weights.pick(range(at, at + _COLUMNS // 4)) for at in range(0, _COLUMNS, _COLUMNS // 4))
        total.set(total.get() + ((a + b) + (c + d)))
        flip = ((step + 1) | _ROWS // 2).trailing_zeros()
        sign = ((row >> flip) & 1).convert("sitofp", F32) * -2.0 + 1.0
        logs.set(
            logs.get() + crosses.load((flip.constant(ROW_BITS - 1) - flip) * _COLUMNS, _COLUMNS) * sign.repeat(_COLUMNS)
        )
    return total.get().fold(Vector.__add__)


@vectorised(types.int64)
def _lowest_one(mask: Vector) -> Vector:
    return mask.trailing_zeros()


@vectorised(types.int64)
def _ones(mask: Vector) -> Vector:
    return Vector(mask.builder, mask.builder.ctpop(mask.value))


def _lanes(array: ArrayView) -> int:
    return STEP_BYTES // (8 if array[0].element == F64 else 4)


@vectorised()
def _fill_centre(inputs: ArrayView, centre: ArrayView) -> None:
    for unit in loop(0, inputs.size, 8):
        factors = inputs.load(unit, 8).exp()
        centre.store(unit, factors if centre[0].element == F64 else factors.convert("fptrunc", F32))


@vectorised()
def _fill_row(centre: ArrayView, high: ArrayView, low: ArrayView, row: ArrayView) -> None:
    lanes = _lanes(row)
    for unit in loop(0, row.size, lanes):
        row.store(unit, centre.load(unit, lanes) * high.load(unit, lanes) * low.load(unit, lanes))


@vectorised()
def _multiply(row: ArrayView, column: ArrayView, stops: ArrayView, result: ArrayView) -> None:
    """Store the product of each unit's 1 + row * column, as a number of at least 1 and a power of two."""
    lanes = _lanes(row)
    product = Variable(row.filled(1.0, lanes))
    power = Variable(row.filled(0.0, lanes).view(I64 if row[0].element == F64 else I32, lanes))
    done = Variable(stops.size.constant(0))
    for segment in loop(0, stops.size):
        for unit in loop(done.get(), stops[segment] * lanes, lanes):
            product.set(product.get() * (row.load(unit, lanes) * column.load(unit, lanes)) + product.get())
        done.set(stops[segment] * lanes)
        set_aside(product, power)
    result.store(0, product.get().fold(Vector.__mul__).convert("fpext", F64))
    result.store(1, power.get().fold(Vector.__add__).convert("sitofp", F64))


@allocating
def screen(
    singles: Factors, cubes: Subcubes, ledger: Floats, gain: float, rounding: float, keeps_light: bool, numbers: Ints
) -> int:
    """List the heavy states by their number among these subcubes, and return how many there are.

    The `ledger` has the error that may still be made, the number of subcubes that share it, the weight of the light
    states and the number of states that the bound did not drop.
    `rounding` bounds the relative error of a weight in float32, and is infinite if there are no such weights.
    """
    high_rows, low_rows, columns, stops, row_linear, column_linear = singles
    units = cubes.inputs.shape[1]
    centre, row_factors = aligned(units // 2).view(np.float32), aligned(units // 2).view(np.float32)
    masks, result, count = np.empty(_ROWS, np.int64), np.empty(2), 0
    error_share = rounding if keeps_light else 1.0 + rounding

    for cube in range(len(cubes.tops)):
        # No state may cause a larger error than this, and so no subcube can overspend.
        limit = ledger[0] * min(1.0, gain / ledger[1]) / (_ROWS * _COLUMNS * 1.01)
        lead = np.float32(cubes.tops[cube] - math.log(limit))
        terms = cubes.row_terms[cube], cubes.column_terms[cube], cubes.cross_terms[cube]
        error, light, kept = _scan(*terms, lead, masks) * limit * _SUM_SAFETY, 0.0, 0
        for step in range(_ROWS):
            kept += _ones(masks[step])
        if kept:
            _fill_centre(cubes.inputs[cube], centre)
        for step in range(_ROWS if kept else 0):
            mask, row = masks[step], step ^ (step >> 1)
            if not mask:
                continue
            _fill_row(centre, high_rows[row >> LOW_ROW_BITS], low_rows[row & _LOW_ROWS], row_factors)
            linear = cubes.linear[cube] + row_linear[row]
            while mask:
                column, mask = _lowest_one(mask), mask & (mask - 1)
                if rounding < 1:
                    _multiply(row_factors, columns[column], stops, result)
                    weight = result[0] * exp(min(result[1] * math.log(2) + linear + column_linear[column], 600.0))
                    if weight * error_share <= limit:
                        light, error = light + weight, error + weight * error_share
                        continue
                numbers[count] = (cube * _ROWS + row) * _COLUMNS + column
                count += 1
        ledger[0] -= error
        ledger[1] -= 1
        ledger[2] += light if keeps_light else 0.0
        ledger[3] += kept
    return count


@allocating
def weigh_states(doubles: Factors, inputs: Floats, linear: Floats, cubes: Ints, states: Ints) -> Floats:
    """Return the log-weights of some states of some subcubes, whose centres have these inputs and linear terms."""
    high_rows, low_rows, columns, stops, row_linear, column_linear = doubles
    centre, row_factors = aligned(inputs.shape[1]), aligned(inputs.shape[1])
    logs, result, last_cube, last_row = np.empty(len(states)), np.empty(2), -1, -1
    for place in range(len(states)):
        cube, row, column = cubes[place], states[place] >> COLUMN_BITS, states[place] & (_COLUMNS - 1)
        if cube != last_cube:
            _fill_centre(inputs[cube], centre)
        if cube != last_cube or row != last_row:
            _fill_row(centre, high_rows[row >> LOW_ROW_BITS], low_rows[row & _LOW_ROWS], row_factors)
        last_cube, last_row = cube, row
        _multiply(row_factors, columns[column], stops, result)
        logs[place] = (
            math.log(result[0]) + result[1] * math.log(2) + linear[cube] + row_linear[row] + column_linear[column]
        )
    return logs
