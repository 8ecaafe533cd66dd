"""The numba loops that find, from a list of states and their shares, the mean of each digit times each unit.

A vector's lanes hold units here, not states, so that states of no weight cost nothing. A "bounded" unit, whose l is
small, is on with probability e^l / (e^-u + e^l). So the share over that denominator goes into a sum for the state's row
and one for its column, and those are then scaled and weighed by the digits. Other units take an exponential a state.
"""

import math

import numpy as np

from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._exact.kernel import aligned, exp_of_parts
from hardplus._exact.layout import SATURATION, Layer, Moments, Shape, factored_units
from hardplus._support.simd import (
    REGISTER_BYTES,
    ArrayView,
    Variable,
    Vector,
    allocating,
    loop,
    vectorised,
)

_LANES = REGISTER_BYTES // 8
# Division is slow, so four registers of units share one.
CHUNK = 4 * _LANES
# Four denominators within e^160 of 1 multiply without overflow. Cutting u off there changes no bounded unit.
_LOG_CAP = 160.0


class MomentSums:
    def __init__(self, layer: Layer, shape: Shape) -> None:
        self._column_counts = layer.counts(np.arange(layer.states(shape.columns)), shape.columns)
        is_bounded, padding = factored_units(layer, shape, _LOG_CAP - SATURATION), -layer.units % CHUNK
        order = np.argsort(~is_bounded, kind="stable")
        self._places = np.argsort(order)
        self._is_bounded = np.asarray(np.append(is_bounded[order], [True] * padding).reshape(-1, CHUNK).all(axis=1))
        # The bias is the weight of a first digit that is always 1.
        weights = np.concatenate([layer.bias[:, None], layer.weights], axis=1)[:, :, order]
        chunks = np.pad(weights, [(0, 0), (0, 0), (0, padding)]).reshape(2, 1 + layer.digits, -1, CHUNK)
        self._weights = np.ascontiguousarray(chunks.transpose(2, 1, 0, 3))

    def of(self, log: Floats, row_counts: Floats, rows: Ints, columns: Ints, shares: Floats) -> Moments:
        """`row_counts` has all digits but the columns'. It is quickest if the states of a row come together."""
        sides = np.hstack([np.ones((len(row_counts), 1)), row_counts]), self._column_counts
        counts, chunks = _mean_pairs(self._weights, self._is_bounded, *sides, rows, columns, shares)
        pairs = chunks.swapaxes(0, 1).reshape(len(counts), -1)[:, self._places]
        return Moments(log, counts[1:], pairs[0], pairs[1:])


@vectorised()
def _prepare(weights: ArrayView, counts: ArrayView, sign: Vector, is_bounded: Vector, entry: ArrayView) -> None:
    """Fill a row's or column's entry, shape (3, CHUNK): an empty sum, and e^(sign * input) or the input's parts."""
    parts = [Variable(entry.filled(0.0, CHUNK)) for _ in range(2)]
    for digit in loop(0, counts.size):
        for part, total in enumerate(parts):
            total.set(total.get() + weights.load((digit * 2 + part) * CHUNK, CHUNK) * counts[digit].repeat(CHUNK))
    coarse, fine = (total.get() for total in parts)
    factors = exp_of_parts(coarse * sign.repeat(CHUNK), fine * sign.repeat(CHUNK), _LOG_CAP)
    entry.store(0, entry.filled(0.0, CHUNK))
    entry.store(CHUNK, is_bounded.choose(factors.larger(math.exp(-_LOG_CAP)), coarse))
    entry.store(2 * CHUNK, fine)


@vectorised()
def _add_bounded(row: ArrayView, columns: ArrayView, places: ArrayView, shares: ArrayView) -> None:
    quarters = range(0, CHUNK, _LANES)
    shifts = [row.load(CHUNK + quarter, _LANES) for quarter in quarters]
    row_sums = [Variable(row.load(quarter, _LANES)) for quarter in quarters]
    for state in loop(0, shares.size):
        place = places[state] * (3 * CHUNK)
        a, b, c, d = (shifts[n] + columns.load(place + CHUNK + quarter, _LANES) for n, quarter in enumerate(quarters))
        ratio = shares[state].repeat(_LANES) / ((a * b) * (c * d))
        left, right = ratio * (c * d), ratio * (a * b)
        terms = (left, b), (left, a), (right, d), (right, c)
        for quarter, row_sum, (one, other) in zip(quarters, row_sums, terms, strict=True):
            row_sum.set(one.times_plus(other, row_sum.get()))
            columns.store(place + quarter, one.times_plus(other, columns.load(place + quarter, _LANES)))
    for quarter, row_sum in zip(quarters, row_sums, strict=True):
        row.store(quarter, row_sum.get())


@vectorised()
def _add_others(row: ArrayView, columns: ArrayView, places: ArrayView, shares: ArrayView) -> None:
    for state in loop(0, shares.size):
        place = places[state] * (3 * CHUNK)
        coarse, fine = (row.load(part, CHUNK) + columns.load(place + part, CHUNK) for part in (CHUNK, 2 * CHUNK))
        terms = shares[state].repeat(CHUNK) / ((-(coarse + fine)).smaller(_LOG_CAP).exp() + 1.0)
        row.add(0, terms)
        columns.add(place, terms)


@vectorised()
def _collect(
    entry: ArrayView, counts: ArrayView, sign: Vector, share: Vector, is_bounded: Vector, pairs: ArrayView
) -> None:
    """Times its own factor, a column's sum is the share in which a unit is on, and a row's that where it is off."""
    sums = entry.load(0, CHUNK)
    scaled = sums * entry.load(CHUNK, CHUNK)
    active = is_bounded.choose(sign.compare(">", 0.0).choose(scaled, share.repeat(CHUNK) - scaled), sums)
    for digit in loop(0, counts.size):
        pairs.add(digit * CHUNK, active * counts[digit].repeat(CHUNK))


@allocating
def _mean_pairs(
    weights: Floats,
    is_bounded: Mask,
    row_counts: Floats,
    column_counts: Floats,
    rows: Ints,
    columns: Ints,
    shares: Floats,
) -> tuple[Floats, Floats]:
    """Return each digit's mean, and that of its product with each unit, shape (chunks, digits, CHUNK).

    `weights` has shape (chunks, digits, 2, CHUNK), where the rows' digits come first. Each state has an entry in
    `rows`, `columns` and `shares`.
    """
    chunks, digits, first_column_digit = len(weights), weights.shape[1], row_counts.shape[1]
    row_shares, column_shares = np.zeros(len(row_counts)), np.zeros(len(column_counts))
    starts, runs = np.empty(len(shares) + 1, np.int64), 0
    for state in range(len(shares)):
        row_shares[rows[state]] += shares[state]
        column_shares[columns[state]] += shares[state]
        if not state or rows[state] != rows[state - 1]:
            starts[runs], runs = state, runs + 1
    starts[runs] = len(shares)

    means, pairs = np.zeros(digits), np.zeros((chunks, digits, CHUNK))
    room = aligned((len(row_counts) + len(column_counts)) * 3 * CHUNK).reshape(-1, 3, CHUNK)
    row_entries, column_entries = room[: len(row_counts)], room[len(row_counts) :]
    sides = (
        (row_counts, row_shares, row_entries, 0, -1.0),
        (column_counts, column_shares, column_entries, first_column_digit, 1.0),
    )
    for counts, totals, _, first, _ in sides:
        for place in range(len(counts)):
            for digit in range(counts.shape[1]):
                means[first + digit] += totals[place] * counts[place, digit]

    for chunk in range(chunks):
        for counts, totals, entries, first, sign in sides:
            for place in range(len(counts)):
                if totals[place]:
                    _prepare(weights[chunk, first:], counts[place], sign, is_bounded[chunk], entries[place])
        for run in range(runs):
            start, stop = starts[run], starts[run + 1]
            arguments = row_entries[rows[start]], column_entries, columns[start:stop], shares[start:stop]
            if is_bounded[chunk]:
                _add_bounded(*arguments)
            else:
                _add_others(*arguments)
        for counts, totals, entries, first, sign in sides:
            for place in range(len(counts)):
                if totals[place]:
                    _collect(
                        entries[place], counts[place], sign, totals[place], is_bounded[chunk], pairs[chunk, first:]
                    )
    return means, pairs
