"""The numba loops that weigh every state of some blocks, in the layout that layout.py describes.

The first pass takes a strip of states, a tile at a time. It multiplies the factors of the factored units, and adds up
the hardplus of the direct ones, which is as cheap. That puts each log-weight within ln 2 for each direct unit. The
second pass finishes only the groups of states, a row of a tile each, that come near to the heaviest so far.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.core import types

from hardplus._core.arrays import Floats, Ints
from hardplus._exact.layout import SATURATION
from hardplus._support.simd import (
    F64,
    I64,
    REGISTER_BYTES,
    ROUNDER,
    ArrayView,
    Variable,
    Vector,
    allocating,
    loop,
    vectorised,
    when,
)

# A tile of running products takes half of the vector registers.
ROWS = REGISTER_BYTES // 8
COLUMNS = 2 * ROWS
STRIP = 64

_BITS_OF_ROUNDER = int(np.float64(ROUNDER).view(np.int64))
# Exponentials stop at this many nats: it changes no sum, and keeps clear of subnormal numbers, which are slow.
_NEGLIGIBLE = 120.0


class Tables(NamedTuple):
    """What the loops read. Factored units come before direct ones; an axis of 2 holds coarse and fine parts."""

    row_inputs: Floats  # (2, rows / ROWS, units, ROWS)
    row_priors: Floats  # (2, rows)
    column_priors: Floats  # (2, columns)
    panels: Floats  # (columns / COLUMNS, factored units, COLUMNS), holding e^l
    direct_inputs: Floats  # (2, columns / COLUMNS, direct units, COLUMNS), holding l
    floors: Floats
    ceilings: Floats
    segment_stops: Ints
    ln2: Floats  # (2,)
    # A direct unit whose input is this far from zero adds its hardplus and no more.
    saturation: float
    # A state that the first pass puts this far below another does not count.
    depth: float


@allocating
def aligned(size: int) -> Floats:
    """Return room for floats that begins on a cache line, so that no vector lies across two."""
    room = np.empty(size + 7)
    start = -np.int64(room.ctypes.data) % 64 // 8
    return room[start : start + size]


def set_aside(product: Variable, power: Variable) -> None:
    """Move the exponents of positive floats into integers, and leave them between 1 and 2."""
    floats, integers = product.get(), power.get()
    fraction_bits, bias = (52, 1023) if floats.element == F64 else (23, 127)
    bits = floats.view(integers.element, floats.count)
    power.set(integers + (bits >> fraction_bits) - bias)
    product.set((bits & (1 << fraction_bits) - 1 | bias << fraction_bits).view(floats.element, floats.count))


def exp_of_parts(coarse: Vector, fine: Vector, ceiling: Vector | float) -> Vector:
    """Return e^min(coarse + fine, ceiling), with the last bits that adding the parts would lose."""
    whole = coarse + fine
    return whole.smaller(ceiling).exp() * ((coarse - whole) + fine + 1.0)


def _as_floats(integers: Vector) -> Vector:
    # AVX2 has no instruction for it.
    return (integers + _BITS_OF_ROUNDER).view(F64, integers.count) - ROUNDER


@vectorised()
def _fill_panel(weights: ArrayView, counts: ArrayView, panel: ArrayView, digits: Vector, units: Vector) -> None:
    for unit in loop(0, units):
        parts = [Variable(panel.filled(0.0, COLUMNS)) for _ in range(2)]
        for digit in loop(0, digits):
            for part, total in enumerate(parts):
                weight = weights[(digits * part + digit) * units + unit].repeat(COLUMNS)
                total.set(total.get() + weight * counts.load(digit * COLUMNS, COLUMNS))
        panel.store(unit * COLUMNS, exp_of_parts(parts[0].get(), parts[1].get(), 700.0))


@allocating
def fill_panels(weights: Floats, counts: Floats, panels: Floats) -> None:
    """Find e^l from shapes (2, digits, factored units) and (columns / COLUMNS, digits, COLUMNS)."""
    for tile in range(len(panels)):
        _fill_panel(weights, counts[tile], panels[tile], weights.shape[1], weights.shape[2])


@vectorised()
def _prepare_rows(
    base: ArrayView,
    coarse_inputs: ArrayView,
    fine_inputs: ArrayView,
    floors: ArrayView,
    ceilings: ArrayView,
    shifts: ArrayView,
    fine_shifts: ArrayView,
    terms: ArrayView,
) -> None:
    """For the rows of a tile, store e^-u of factored units and -u of direct ones, and add up u in three `terms`.

    They are the coarse and fine parts for the factored units, and the coarse part for the direct ones.
    """
    units = base.size >> 1
    sums = [Variable(terms.load(part * ROWS, ROWS)) for part in range(3)]

    def inputs(unit: Vector) -> tuple[Vector, Vector]:
        coarse = coarse_inputs.load(unit * ROWS, ROWS) + base[unit].repeat(ROWS)
        return coarse, fine_inputs.load(unit * ROWS, ROWS) + base[units + unit].repeat(ROWS)

    for unit in loop(0, floors.size):
        (coarse, fine), floor = inputs(unit), floors[unit].repeat(ROWS)
        coarse, fine = coarse.larger(floor), coarse.compare(">=", floor).choose(fine, 0.0)
        sums[0].set(sums[0].get() + coarse)
        sums[1].set(sums[1].get() + fine)
        shifts.store(unit * ROWS, exp_of_parts(-coarse.smaller(ceilings[unit].repeat(ROWS)), -fine, 700.0))
    for unit in loop(floors.size, units):
        coarse, fine = inputs(unit)
        sums[2].set(sums[2].get() + coarse)
        shifts.store(unit * ROWS, -coarse)
        fine_shifts.store(unit * ROWS, -fine)
    for part, total in enumerate(sums):
        terms.store(part * ROWS, total.get())


@vectorised(types.float64)
def first_pass(
    shifts: ArrayView,
    panel: ArrayView,
    direct_inputs: ArrayView,
    stops: ArrayView,
    terms: ArrayView,
    column_priors: ArrayView,
    tile: ArrayView,
) -> Vector:
    """Fill a tile, shape (3, ROWS, COLUMNS), with mantissas, exponents and rough log-weights. Return the largest.

    Written as vectors because the auto-vectoriser does not keep a tile in registers.
    """
    places = [[(plane * ROWS + row) * COLUMNS for row in range(ROWS)] for plane in range(3)]
    products = [Variable(tile.filled(1.0, COLUMNS)) for _ in range(ROWS)]
    powers = [Variable(tile.filled(0.0, COLUMNS).view(I64, COLUMNS)) for _ in range(ROWS)]
    done = Variable(stops.size.constant(0))
    for segment in loop(0, stops.size):
        for unit in loop(done.get(), stops[segment]):
            entries = panel.load(unit * COLUMNS, COLUMNS)
            for row, product in enumerate(products):
                product.set(product.get() * (entries + shifts[unit * ROWS + row].repeat(COLUMNS)))
        done.set(stops[segment])
        for product, power in zip(products, powers, strict=True):
            set_aside(product, power)

    logs = []
    for row in range(ROWS):
        exponents = _as_floats(powers[row].get())
        tile.store(places[0][row], products[row].get())
        tile.store(places[1][row], exponents)
        row_term = (terms[row] + terms[ROWS + row] + terms[2 * ROWS + row]).repeat(COLUMNS)
        logs.append(Variable(exponents * math.log(2) + column_priors.load(0, COLUMNS) + row_term))
    # max(u + l, 0) = u + max(l, -u).
    for unit in loop(done.get(), shifts.size >> ROWS.bit_length() - 1):
        entries = direct_inputs.load((unit - done.get()) * COLUMNS, COLUMNS)
        for row, log in enumerate(logs):
            log.set(log.get() + entries.larger(shifts[unit * ROWS + row].repeat(COLUMNS)))

    peak = logs[0].get()
    for row, log in enumerate(logs):
        tile.store(places[2][row], log.get())
        peak = peak.larger(log.get())
    return peak.fold(Vector.larger)


@vectorised(types.int64)
def _reaches(tile: ArrayView, row: Vector, floor: Vector) -> Vector:
    return tile.load((row + 2 * ROWS) * COLUMNS, COLUMNS).compare(">=", floor.repeat(COLUMNS)).mask()


@vectorised()
def _second_pass(
    shifts: ArrayView,
    fine_shifts: ArrayView,
    coarse_inputs: ArrayView,
    fine_inputs: ArrayView,
    terms: ArrayView,
    coarse_priors: ArrayView,
    fine_priors: ArrayView,
    ln2: ArrayView,
    saturation: Vector,
    tile: ArrayView,
    row: Vector,
    group: ArrayView,
) -> None:
    """Fill a group, shape (3, COLUMNS), with the coarse and fine logs and the mantissas of a row of a tile.

    A direct unit's softplus(y) is max(y, 0), added to the logs, and 1 + e^-|y|, multiplied into the mantissas.
    """
    coarse_log = Variable(coarse_priors.load(0, COLUMNS) + terms[row].repeat(COLUMNS))
    fine_log = Variable(fine_priors.load(0, COLUMNS) + terms[row + ROWS].repeat(COLUMNS))
    product, power = Variable(tile.load(row * COLUMNS, COLUMNS)), Variable(tile.filled(0.0, COLUMNS).view(I64, COLUMNS))
    direct = coarse_inputs.size >> COLUMNS.bit_length() - 1
    for unit in loop(0, direct):
        place = shifts.size - (direct - unit) * ROWS + row
        coarse = coarse_inputs.load(unit * COLUMNS, COLUMNS) - shifts[place].repeat(COLUMNS)
        fine = fine_inputs.load(unit * COLUMNS, COLUMNS) - fine_shifts[place].repeat(COLUMNS)
        y = coarse + fine
        is_on, distance = y.compare(">", 0.0), y.larger(-y)
        coarse_log.set(coarse_log.get() + is_on.choose(coarse, 0.0))
        fine_log.set(fine_log.get() + is_on.choose(fine, 0.0))
        with when(distance.compare("<", saturation.repeat(COLUMNS)).mask()):
            product.set(product.get() * ((-distance.smaller(2 * SATURATION)).exp() + 1.0))
            set_aside(product, power)
    exponents = tile.load((row + ROWS) * COLUMNS, COLUMNS) + _as_floats(power.get())
    for part, log in enumerate((coarse_log, fine_log)):
        group.store(part * COLUMNS, log.get() + exponents * ln2[part].repeat(COLUMNS))
    group.store(2 * COLUMNS, product.get())


def _leads(groups: ArrayView, group: Vector, coarse: Vector, fine: Vector) -> Vector:
    coarse_logs, fine_logs = (groups.load((group * 3 + part) * COLUMNS, COLUMNS) for part in range(2))
    return (coarse_logs - coarse.repeat(COLUMNS)) + (fine_logs - fine.repeat(COLUMNS))


@vectorised(types.int64)
def _is_above(groups: ArrayView, group: Vector, coarse: Vector, fine: Vector) -> Vector:
    return _leads(groups, group, coarse, fine).compare(">", 0.0).mask()


@vectorised(types.float64)
def _weigh_groups(groups: ArrayView, count: Vector, coarse: Vector, fine: Vector, weights: ArrayView) -> Vector:
    """Store the weights of some groups' states beside a peak, and return their sum."""
    total = Variable(weights.filled(0.0, COLUMNS))
    for group in loop(0, count):
        ratios = _leads(groups, group, coarse, fine).larger(-_NEGLIGIBLE).exp()
        products = ratios * groups.load((group * 3 + 2) * COLUMNS, COLUMNS)
        weights.store(group * COLUMNS, products)
        total.set(total.get() + products)
    return total.get().fold(Vector.__add__)


@allocating
def weigh_blocks(
    tables: Tables, bases: Floats, block_priors: Floats, floor: float, places: Ints, weights: Floats
) -> tuple[Floats, Ints]:
    """Return, for each strip that counts, a peak in two parts and the weight beside it; and where its groups end.

    `bases` has the blocks' shares of the inputs, shape (blocks, 2, units). States that the first pass puts below
    `floor` do not count. Unless `places` is empty, it takes each group's row among all blocks and its first column, and
    `weights` takes those of the group's states, beside their strip's peak.
    """
    row_tiles, units = tables.row_inputs.shape[1:3]
    rows, columns = row_tiles * ROWS, tables.column_priors.shape[1]
    shifts, terms = np.empty((2, row_tiles, units, ROWS)), np.empty((row_tiles, 3, ROWS))
    tiles = aligned(3 * rows * STRIP).reshape(row_tiles, -1, 3, ROWS, COLUMNS)
    groups = aligned(3 * rows * STRIP).reshape(-1, 3, COLUMNS)
    strips = np.empty((len(bases) * -(-columns // STRIP), 3))
    ends = np.empty(len(strips), np.int64)
    row_inputs, direct_inputs, panels, stops = (
        tables.row_inputs,
        tables.direct_inputs,
        tables.panels,
        tables.segment_stops,
    )
    priors, rough_priors = tables.column_priors, tables.column_priors[0] + tables.column_priors[1]
    coarse, fine, strip, kept = -np.inf, 0.0, 0, 0

    for block in range(len(bases)):
        for r in range(row_tiles):
            for row in range(ROWS):
                for part in range(2):
                    terms[r, part, row] = tables.row_priors[part, r * ROWS + row] + block_priors[part, block]
                terms[r, 2, row] = 0.0
            inputs, limits = (row_inputs[0, r], row_inputs[1, r]), (tables.floors, tables.ceilings)
            _prepare_rows(bases[block], *inputs, *limits, shifts[0, r], shifts[1, r], terms[r])

        for first in range(0, columns // COLUMNS, STRIP // COLUMNS):
            width, peak = min(STRIP // COLUMNS, columns // COLUMNS - first), -np.inf
            for c in range(first, first + width):
                panel, inputs_of_columns, rough = panels[c], direct_inputs[0, c], rough_priors[c * COLUMNS :]
                for r in range(row_tiles):
                    tile = tiles[r, c - first]
                    peak = max(peak, first_pass(shifts[0, r], panel, inputs_of_columns, stops, terms[r], rough, tile))
            if peak < floor:
                continue
            floor, count = max(floor, peak - tables.depth), 0
            for number in range(rows):
                r, row = number // ROWS, number % ROWS
                for c in range(first, first + width):
                    if not _reaches(tiles[r, c - first], row, floor):
                        continue
                    of_rows = shifts[0, r], shifts[1, r]
                    of_columns = direct_inputs[0, c], direct_inputs[1, c]
                    linear = terms[r], priors[0, c * COLUMNS :], priors[1, c * COLUMNS :]
                    constants = tables.ln2, tables.saturation
                    _second_pass(*of_rows, *of_columns, *linear, *constants, tiles[r, c - first], row, groups[count])
                    if coarse == -np.inf or _is_above(groups, count, coarse, fine):
                        for column in range(COLUMNS):
                            if (groups[count, 0, column] - coarse) + (groups[count, 1, column] - fine) > 0.0:
                                coarse, fine = groups[count, 0, column], groups[count, 1, column]
                    if len(places):
                        places[kept + count, 0], places[kept + count, 1] = block * rows + number, c * COLUMNS
                    count += 1
            total = _weigh_groups(groups, count, coarse, fine, weights[kept:])
            kept += count if len(places) else 0
            strips[strip, 0], strips[strip, 1], strips[strip, 2], ends[strip] = coarse, fine, total, kept
            strip += 1
    return strips[:strip], ends[:strip]


@allocating
def heavy_states(
    places: Ints, weights: Floats, ends: Ints, scales: Floats, least: float, states: Ints, shares: Floats
) -> int:
    """List the row, the column and the share of each state whose weight, times its strip's scale, is over `least`."""
    count, group = 0, 0
    for strip in range(len(ends)):
        while group < ends[strip]:
            for column in range(COLUMNS):
                share = weights[group, column] * scales[strip]
                states[0, count], states[1, count], shares[count] = places[group, 0], places[group, 1] + column, share
                count += share > least
            group += 1
    return count
