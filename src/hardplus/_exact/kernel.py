"""The numba backend of enumeration, and its loops over the tables that layout.py describes.

All their compiled code stays in this file, because numba's cache does not notice changes in another.
"""

import math
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._exact.layout import SATURATION, Layer, Shape, Tables, lay_out
from hardplus._exact.logs import normalised

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _has_avx512() -> bool:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return "+avx512f" in features


# A tile of running products takes half of the vector registers.
_LANES = 8 if _has_avx512() else 4
_TILE_ROWS = _LANES
_TILE_COLUMNS = 2 * _LANES
_MARGINAL_ROWS = 8
_STRIP_COLUMNS = 128

_FRACTION_MASK = (1 << 52) - 1
_BITS_OF_ONE = 1023 << 52
# ln 2 in two parts; the first has 21 bits, so its product with an exponent is exact.
_LN2_COARSE = 0.6931471824645996
_LN2_FINE = -1.904654299957768e-09
_ROUNDER = 1.5 * 2.0**52
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13))
# Exponentials stop at this many nats: it changes no sum, and keeps clear of subnormal numbers, which are slow.
_NEGLIGIBLE = 120.0
_NEGLIGIBLE_SHARE = 1e-22
# Eight of these multiply without overflow, and a state divided by one has vanished.
_FACTOR_CAP = 2.0**120
# A unit is bounded if e^l stays within this factor of 1, so that capping e^-u alone changes nothing.
_BOUNDED_FACTOR = 2.0**64


class NumbaBackend:
    def __init__(self, layer: Layer, shape: Shape) -> None:
        self._shape = shape
        self._tables = lay_out(layer, shape, _TILE_COLUMNS)
        # Each thread writes its shares over its last ones: fresh pages would cost as much as filling them.
        self._scratch = threading.local()

    def log_sum(self, start: int) -> Floats:
        return normalised(*_weigh_blocks(self._tables, *self._shape.blocks(start), np.empty(0)))[0]

    def shares(self, start: int) -> tuple[Floats, Floats]:
        return self._weigh(start)[:2]

    def marginals(self, start: int) -> tuple[Floats, Floats, Floats]:
        log, shares, is_live = self._weigh(start)
        first, stop = self._shape.blocks(start)
        by_row = stop - first, 1 << self._shape.row_bits, -1
        sums = _block_marginals(self._tables, self._inverses, first, shares.reshape(by_row), is_live.reshape(by_row))
        return log, shares, np.concatenate([part.sum(axis=1) for part in sums])[self._tables.places]

    @cached_property
    def _inverses(self) -> Floats:
        panels = self._tables.panels
        is_bounded = panels.min(initial=1) > 1 / _BOUNDED_FACTOR and panels.max(initial=1) < _BOUNDED_FACTOR
        return panels[:0] if is_bounded else 1 / panels

    def _weigh(self, start: int) -> tuple[Floats, Floats, Mask]:
        """Also return which strips of states have a share that counts. The others' is set to zero."""
        if not hasattr(self._scratch, "buffer"):
            self._scratch.buffer = np.empty(1 << self._shape.range_bits)
        peaks, weights = _weigh_blocks(self._tables, *self._shape.blocks(start), self._scratch.buffer)
        strips = weights.reshape(peaks.shape[1], -1)
        totals = np.einsum("ij->i", strips)
        log, strip_shares = normalised(peaks, totals)
        is_live = strip_shares > _NEGLIGIBLE_SHARE
        strips *= np.where(is_live, strip_shares / totals, 0.0)[:, None]
        return log, weights, is_live


def _compiled(function: _Function) -> _Function:
    # "contract" allows fused multiply-adds and nothing else: no reordering, no assumption of finite values.
    options = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # there is no writable folder for the cache
        return cast(_Function, numba.njit(**options)(function))


def _generated(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(typer))


def _bitcast(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))


@_generated
def _bits_of(_context: Any, number: Any) -> Any:
    return types.int64(types.float64), _bitcast


@_generated
def _float_of(_context: Any, bits: Any) -> Any:
    return types.float64(types.int64), _bitcast


def _emitters(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Callable[..., Any], ...]:
    def address(argument: int, *indices: Any, step: int = 0, vector: Any = None) -> Any:
        kind = signature.args[argument]
        array = context.make_array(kind)(context, builder, arguments[argument])
        pointer = builder.gep(cgutils.get_item_pointer(context, builder, kind, array, indices), [index(step)])
        return pointer if vector is None else builder.bitcast(pointer, vector.as_pointer())

    def index(value: int) -> Any:
        return context.get_constant(types.intp, value)

    def broadcast(scalar: Any) -> Any:
        single = builder.insert_element(ir.VectorType(ir.DoubleType(), _LANES)(ir.Undefined), scalar, index(0))
        return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), _LANES)(0))

    return address, index, broadcast


@_generated
def _multiply_tile(
    _context: Any, shifts: Any, panel: Any, stops: Any, mantissas: Any, exponents: Any, row: Any, column: Any
) -> Any:
    """Store the product over i of shifts[i, row + r] + panel[i, c] at [row + r, column + c], for one tile.

    Written as LLVM vectors because the auto-vectoriser does not keep a tile in registers.
    """
    signature = types.void(shifts, panel, stops, mantissas, exponents, types.intp, types.intp)
    floats, integers = ir.VectorType(ir.DoubleType(), _LANES), ir.VectorType(ir.IntType(64), _LANES)
    cells = [(r, c) for r in range(_TILE_ROWS) for c in range(0, _TILE_COLUMNS, _LANES)]

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address, index, broadcast = _emitters(context, builder, signature, arguments)

        def update(slot: Any, operation: Any, operand: Any) -> None:
            builder.store(operation(builder.load(slot), operand), slot)

        first_row, first_column = arguments[5:]
        products = {cell: cgutils.alloca_once_value(builder, floats(1.0)) for cell in cells}
        powers = {cell: cgutils.alloca_once_value(builder, integers(0)) for cell in cells}
        start = cgutils.alloca_once_value(builder, index(0))
        segments = context.make_array(signature.args[2])(context, builder, arguments[2]).nitems

        with cgutils.for_range(builder, segments) as segment:
            stop = builder.load(address(2, segment.index))
            with cgutils.for_range(builder, stop, start=builder.load(start)) as unit:
                for r, c in cells:
                    shift = broadcast(builder.load(address(0, unit.index, first_row, step=r)))
                    entry = builder.load(address(1, unit.index, index(c), vector=floats), align=8)
                    update(products[r, c], builder.fmul, builder.fadd(shift, entry))
            builder.store(stop, start)
            for cell in cells:
                bits = builder.bitcast(builder.load(products[cell]), integers)
                update(powers[cell], builder.add, builder.sub(builder.lshr(bits, integers(52)), integers(1023)))
                mantissa = builder.or_(builder.and_(bits, integers(_FRACTION_MASK)), integers(_BITS_OF_ONE))
                builder.store(builder.bitcast(mantissa, floats), products[cell])

        for r, c in cells:
            corner = builder.add(first_row, index(r)), first_column
            builder.store(builder.load(products[r, c]), address(3, *corner, step=c, vector=floats), align=8)
            builder.store(builder.load(powers[r, c]), address(4, *corner, step=c, vector=integers), align=8)

    return signature, generate


def _tile_marginals(is_bounded: bool) -> Callable[..., Any]:
    """Make the routine that adds one tile's share * sigmoid(u + l) into the lanes of sums[i], for each factored unit i.

    Division is slow, so a column's eight fractions go over one denominator first, which must not overflow. For bounded
    units the sigmoid is e^l / (e^-u + e^l). For others the panel holds e^-l, and 1 + e^-u e^-l is capped.
    """

    def typer(_context: Any, shifts: Any, panel: Any, shares: Any, sums: Any, row: Any, column: Any) -> Any:
        return types.void(shifts, panel, shares, sums, types.intp, types.intp), generate

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, index, broadcast = _emitters(context, builder, signature, arguments)
        add, multiply = (partial(operation, flags=["contract"]) for operation in (builder.fadd, builder.fmul))
        floats, columns = ir.VectorType(ir.DoubleType(), _LANES), range(0, _TILE_COLUMNS, _LANES)
        first_row, first_column = arguments[4:]
        rows = [builder.add(first_row, index(r)) for r in range(_MARGINAL_ROWS)]
        tops = [
            builder.load(address(2, r, first_column, step=c, vector=floats), align=8) for c in columns for r in rows
        ]
        units = builder.extract_value(context.make_array(signature.args[0])(context, builder, arguments[0]).shape, 0)

        def denominator(shift: Any, entry: Any) -> Any:
            if is_bounded:
                return add(shift, entry)
            factor, cap = add(multiply(shift, entry), floats(1.0)), floats(_FACTOR_CAP)
            return builder.select(builder.fcmp_ordered("<", factor, cap), factor, cap)

        with cgutils.for_range(builder, units) as unit:
            shifts = [broadcast(builder.load(address(0, unit.index, row))) for row in rows]
            entries = [builder.load(address(1, unit.index, index(c), vector=floats), align=8) for c in columns]
            fractions = list(zip(tops, [denominator(s, entry) for entry in entries for s in shifts], strict=True))
            while len(fractions) > len(entries):
                (a, b), (c, d), *rest = fractions
                fractions = [*rest, (add(multiply(a, d), multiply(c, b)), multiply(b, d))]
            slot = address(3, unit.index, index(0), vector=floats)
            total = builder.load(slot, align=8)
            for entry, fraction in zip(entries, fractions, strict=True):
                total = add(total, multiply(entry, builder.fdiv(*fraction)) if is_bounded else builder.fdiv(*fraction))
            builder.store(total, slot, align=8)

    return _generated(typer)


_bounded_marginals, _capped_marginals = _tile_marginals(True), _tile_marginals(False)


@_compiled
def _exp(x: float) -> float:
    """Return e^x to a few ulps for x <= 700, and no less than e^-700. Unlike libm's, it vectorises."""
    x = x if x > -700.0 else -700.0
    rounded = x * (1 / math.log(2)) + _ROUNDER
    power = rounded - _ROUNDER
    rest = (x - power * _LN2_COARSE) - power * _LN2_FINE
    # Estrin's scheme: Horner's would be one long chain, and the loop would wait on it.
    c, square = _TAYLOR, rest * rest
    fourth = square * square
    low = (c[1] + c[2] * rest) + (c[3] + c[4] * rest) * square
    middle = (c[5] + c[6] * rest) + (c[7] + c[8] * rest) * square
    high = (c[9] + c[10] * rest) + (c[11] + c[12] * rest) * square
    series = c[0] + rest * (low + fourth * (middle + fourth * high))
    return float(_float_of(_bits_of(series) + (_bits_of(rounded) << 52)))


@_compiled
def _prepare_block(tables: Tables, block: int, base: Floats, shifts: Floats, row_terms: Floats) -> None:
    """Fill in the block's share of each input, e^-u for each row and factored unit, and each row's log factor."""
    bits, units = tables.block_weights.shape[1:]
    rows = shifts.shape[1]
    for part in range(2):
        linear = 0.0
        for unit in range(units):
            base[part, unit] = 0.0
        for bit in range(bits):
            if block >> (bits - 1 - bit) & 1:
                linear += tables.block_linear[part, bit]
                for unit in range(units):
                    base[part, unit] += tables.block_weights[part, bit, unit]
        for row in range(rows):
            row_terms[part, row] = tables.row_linear[part, row] + linear

    row_inputs = tables.row_inputs
    for unit in range(len(shifts)):
        floor, ceiling = tables.floors[unit], tables.ceilings[unit]
        base_coarse, base_fine = base[0, unit], base[1, unit]
        for row in range(rows):
            coarse = base_coarse + row_inputs[0, unit, row]
            fine = base_fine + row_inputs[1, unit, row]
            if coarse < floor:
                coarse, fine = floor, 0.0
            row_terms[0, row] += coarse
            row_terms[1, row] += fine
            u = coarse + fine
            lost = (coarse - u) + fine
            shifts[unit, row] = _exp(-(u if u < ceiling else ceiling)) * (1.0 - lost)


@_compiled
def _add_direct_units(
    tables: Tables, base: Floats, row: int, first: int, logs: Floats, mantissas: Floats, exponents: Ints
) -> None:
    """Take softplus(y) as max(y, 0), added to `logs`, and 1 + e^-|y|, multiplied into `mantissas`."""
    width = len(mantissas)
    factored, direct = len(tables.floors), tables.direct_inputs.shape[1]
    coarse_logs, fine_logs = logs[0], logs[1]
    for number in range(direct):
        unit = factored + number
        row_coarse = base[0, unit] + tables.row_inputs[0, unit, row]
        row_fine = base[1, unit] + tables.row_inputs[1, unit, row]
        coarse_inputs, fine_inputs = (
            tables.direct_inputs[0, number, first:],
            tables.direct_inputs[1, number, first:],
        )
        unsaturated = 0
        for column in range(width):
            coarse = row_coarse + coarse_inputs[column]
            fine = row_fine + fine_inputs[column]
            y = coarse + fine
            coarse_logs[column] += coarse if y > 0.0 else 0.0
            fine_logs[column] += fine if y > 0.0 else 0.0
            unsaturated += abs(y) < SATURATION
        if unsaturated:
            for column in range(width):
                y = (row_coarse + coarse_inputs[column]) + (row_fine + fine_inputs[column])
                mantissas[column] *= 1.0 + _exp(-abs(y))
        if number % 512 == 511 or number == direct - 1:
            for column in range(width):
                bits = _bits_of(mantissas[column])
                exponents[column] += (bits >> 52) - 1023
                mantissas[column] = _float_of(bits & _FRACTION_MASK | _BITS_OF_ONE)


@_compiled
def _accumulate(logs: Floats, mantissas: Floats, peaks: Floats, sums: Floats) -> None:
    """Add a strip of states to running sums, one for each column so that nothing is reordered."""
    for column in range(len(sums)):
        coarse, fine, peak_coarse, peak_fine = logs[0, column], logs[1, column], peaks[0, column], peaks[1, column]
        lead = (coarse - peak_coarse) + (fine - peak_fine)
        total, mantissa, ratio = sums[column], mantissas[column], _exp(-abs(lead))
        sums[column] = total * ratio + mantissa if lead > 0.0 else total + mantissa * ratio
        peaks[0, column] = coarse if lead > 0.0 else peak_coarse
        peaks[1, column] = fine if lead > 0.0 else peak_fine


@_compiled
def _keep(logs: Floats, mantissas: Floats, peaks: Floats, weights: Floats, strip: int) -> None:
    """Store the peak so far, and the weights of a strip's states beside it."""
    width = len(mantissas)
    coarse, fine = peaks[0, max(strip - 1, 0)], peaks[1, max(strip - 1, 0)]
    higher = 0
    for column in range(width):
        higher += (logs[0, column] - coarse) + (logs[1, column] - fine) > 0.0
    for column in range(width if higher else 0):
        if (logs[0, column] - coarse) + (logs[1, column] - fine) > 0.0:
            coarse, fine = logs[0, column], logs[1, column]
    peaks[0, strip], peaks[1, strip] = coarse, fine
    kept = weights[strip * width :]
    for column in range(width):
        lead = (logs[0, column] - coarse) + (logs[1, column] - fine)
        kept[column] = mantissas[column] * _exp(lead if lead > -_NEGLIGIBLE else -_NEGLIGIBLE)


@_compiled
def _weigh_blocks(tables: Tables, start: int, stop: int, buffer: Floats) -> tuple[Floats, Floats]:
    """Return peaks, shape (2, groups), and weights. The states of these blocks weigh sum(weights * e^peaks).

    If `buffer` is empty there is one weight for each group. Otherwise it takes each state's, in equal groups.
    """
    units, rows = tables.row_inputs.shape[1:]
    columns = tables.column_linear.shape[1]
    width = min(columns, _STRIP_COLUMNS)
    base, row_terms, logs = np.empty((2, units)), np.empty((2, rows)), np.empty((2, width))
    shifts = np.empty((len(tables.floors), rows))
    mantissas, exponents = np.empty((rows, width)), np.empty((rows, width), dtype=np.int64)
    each_state = len(buffer) > 0
    peaks = np.zeros((2, len(buffer) // width if each_state else width))
    peaks[0] = -np.inf
    weights = buffer if each_state else np.zeros(width)
    column_linear, ln2_coarse, ln2_fine = tables.column_linear, tables.ln2[0], tables.ln2[1]

    for block in range(start, stop):
        _prepare_block(tables, block, base, shifts, row_terms)
        for first in range(0, columns, width):
            for column in range(0, width, _TILE_COLUMNS):
                panel = tables.panels[(first + column) // _TILE_COLUMNS]
                for row in range(0, rows, _TILE_ROWS):
                    _multiply_tile(shifts, panel, tables.segment_stops, mantissas, exponents, row, column)
            for row in range(rows):
                for part in range(2):
                    row_term, column_terms = row_terms[part, row], column_linear[part, first:]
                    for column in range(width):
                        logs[part, column] = row_term + column_terms[column]
                if units > len(shifts):
                    _add_direct_units(tables, base, row, first, logs, mantissas[row], exponents[row])
                for column in range(width):
                    power = float(exponents[row, column])
                    logs[0, column] += power * ln2_coarse
                    logs[1, column] += power * ln2_fine
                if each_state:
                    strip = (((block - start) * rows + row) * columns + first) // width
                    _keep(logs, mantissas[row], peaks, weights, strip)
                else:
                    _accumulate(logs, mantissas[row], peaks, weights)
    return peaks, weights


@_compiled
def _direct_marginals(tables: Tables, base: Floats, row: int, first: int, shares: Floats, sums: Floats) -> None:
    factored, row_inputs, direct_inputs = len(tables.floors), tables.row_inputs, tables.direct_inputs
    for number in range(len(sums)):
        row_coarse = base[0, factored + number] + row_inputs[0, factored + number, row]
        row_fine = base[1, factored + number] + row_inputs[1, factored + number, row]
        coarse_inputs, fine_inputs = direct_inputs[0, number, first:], direct_inputs[1, number, first:]
        for column in range(len(shares)):
            y = (row_coarse + coarse_inputs[column]) + (row_fine + fine_inputs[column])
            sums[number, column] += shares[column] / (1.0 + _exp(max(-_NEGLIGIBLE, min(-y, _NEGLIGIBLE))))


@_compiled
def _block_marginals(
    tables: Tables, inverses: Floats, start: int, shares: Floats, is_live: Mask
) -> tuple[Floats, Floats]:
    """Return the factored and the direct units' marginals, each still to be summed along its second axis.

    `shares` has shape (blocks, rows, columns), and `is_live` says which strips of it count. `inverses` is
    1 / panels, or empty if all factored units are bounded.
    """
    units, factored = tables.row_inputs.shape[1], len(tables.floors)
    blocks, rows, columns = shares.shape
    width = columns // is_live.shape[2]
    base, row_terms, shifts = np.empty((2, units)), np.empty((2, rows)), np.empty((factored, rows))
    factored_sums, direct_sums = np.zeros((factored, _LANES)), np.zeros((units - factored, width))
    panels = inverses if len(inverses) else tables.panels
    live = np.empty(rows // _MARGINAL_ROWS, dtype=np.bool_)

    for block in range(blocks):
        _prepare_block(tables, start + block, base, shifts, row_terms)
        block_shares = shares[block]
        if not len(inverses):
            np.clip(shifts, 1 / _FACTOR_CAP, _FACTOR_CAP, shifts)
        for strip, first in enumerate(range(0, columns, width)):
            live[:] = False
            for row in range(rows):
                live[row // _MARGINAL_ROWS] |= is_live[block, row, strip]
            for column in range(first, first + width, _TILE_COLUMNS):
                panel = panels[column // _TILE_COLUMNS]
                for row in range(0, rows, _MARGINAL_ROWS):
                    if not live[row // _MARGINAL_ROWS]:
                        continue
                    if len(inverses):
                        _capped_marginals(shifts, panel, block_shares, factored_sums, row, column)
                    else:
                        _bounded_marginals(shifts, panel, block_shares, factored_sums, row, column)
            for row in range(rows if units > factored else 0):
                if is_live[block, row, strip]:
                    _direct_marginals(tables, base, row, first, block_shares[row, first : first + width], direct_sums)
    return factored_sums, direct_sums
