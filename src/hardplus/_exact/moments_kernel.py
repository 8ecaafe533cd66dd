"""The numba loops that find, from a list of states and their shares, the mean of each digit times each unit.

A unit is on with probability 1 / (1 + e^-u e^-l). A vector's lanes hold units here, not states, so that states of no
weight cost nothing. Each term goes into a sum for its row and one for its column, and those are weighed by the digits.
"""

import numpy as np

from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._exact.kernel import exp_of_parts
from hardplus._support.simd import (
    F64,
    I32,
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
# Four denominators under this multiply without overflow, and a share divided by one has vanished.
_LOG_CAP = 138.0
# The words of 2^200, low first. The smaller of each caps a positive float, and leaves the multipliers free.
_CAP_WORDS = [2**31 - 1, (1023 + 200) << 20] * CHUNK


@vectorised()
def _prepare(weights: ArrayView, counts: ArrayView, is_factored: Vector, entry: ArrayView) -> None:
    """Fill an entry, shape (3, CHUNK), for a row or a column: its sum, and e^-input or else both parts of the input."""
    parts = [Variable(entry.filled(0.0, CHUNK)) for _ in range(2)]
    for digit in loop(0, counts.size):
        for part, total in enumerate(parts):
            total.set(total.get() - weights.load((digit * 2 + part) * CHUNK, CHUNK) * counts[digit].repeat(CHUNK))
    coarse, fine = (total.get() for total in parts)
    entry.store(0, entry.filled(0.0, CHUNK))
    entry.store(CHUNK, is_factored.choose(exp_of_parts(coarse, fine, 700.0), coarse))
    entry.store(2 * CHUNK, fine)


def _add_terms(row: ArrayView, columns: ArrayView, places: ArrayView, shares: ArrayView, is_factored: bool) -> None:
    quarters = range(0, CHUNK, _LANES)
    row_sums = [Variable(row.load(quarter, _LANES)) for quarter in quarters]
    first, second = row.load(CHUNK, CHUNK), row.load(2 * CHUNK, CHUNK)
    for state in loop(0, shares.size):
        place = places[state] * (3 * CHUNK)
        if is_factored:
            words = (first * columns.load(place + CHUNK, CHUNK) + 1.0).view(I32, 2 * CHUNK)
            denominators = words.smaller(words.constant(_CAP_WORDS)).view(F64, CHUNK)
        else:
            y = (first + columns.load(place + CHUNK, CHUNK)) + (second + columns.load(place + 2 * CHUNK, CHUNK))
            denominators = y.smaller(_LOG_CAP).exp() + 1.0
        a, b, c, d = (denominators.pick(range(quarter, quarter + _LANES)) for quarter in quarters)
        ratio = shares[state].repeat(_LANES) / ((a * b) * (c * d))
        left, right = ratio * (c * d), ratio * (a * b)
        for quarter, row_sum, term in zip(quarters, row_sums, (left * b, left * a, right * d, right * c), strict=True):
            row_sum.set(row_sum.get() + term)
            columns.add(place + quarter, term)
    for quarter, row_sum in zip(quarters, row_sums, strict=True):
        row.store(quarter, row_sum.get())


@vectorised()
def _add_factored(row: ArrayView, columns: ArrayView, places: ArrayView, shares: ArrayView) -> None:
    _add_terms(row, columns, places, shares, True)


@vectorised()
def _add_direct(row: ArrayView, columns: ArrayView, places: ArrayView, shares: ArrayView) -> None:
    _add_terms(row, columns, places, shares, False)


@vectorised()
def _collect(entry: ArrayView, counts: ArrayView, pairs: ArrayView) -> None:
    sums = entry.load(0, CHUNK)
    for digit in loop(0, counts.size):
        pairs.add(digit * CHUNK, sums * counts[digit].repeat(CHUNK))


@allocating
def mean_pairs(
    weights: Floats,
    is_factored: Mask,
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
    row_entries, column_entries = np.empty((len(row_counts), 3, CHUNK)), np.empty((len(column_counts), 3, CHUNK))
    sides = (row_counts, row_shares, row_entries, 0), (column_counts, column_shares, column_entries, first_column_digit)
    for counts, totals, _, first in sides:
        for place in range(len(counts)):
            for digit in range(counts.shape[1]):
                means[first + digit] += totals[place] * counts[place, digit]

    for chunk in range(chunks):
        for counts, totals, entries, first in sides:
            for place in range(len(counts)):
                if totals[place]:
                    _prepare(weights[chunk, first:], counts[place], is_factored[chunk], entries[place])
        for run in range(runs):
            start, stop = starts[run], starts[run + 1]
            arguments = row_entries[rows[start]], column_entries, columns[start:stop], shares[start:stop]
            if is_factored[chunk]:
                _add_factored(*arguments)
            else:
                _add_direct(*arguments)
        for counts, totals, entries, first in sides:
            for place in range(len(counts)):
                if totals[place]:
                    _collect(entries[place], counts[place], pairs[chunk, first:])
    return means, pairs
