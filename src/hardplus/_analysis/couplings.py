"""The coefficients of g as a polynomial in the bits, up to a given order.

The coefficient of a set S is the alternating sum of g over the states whose ones lie within S. It needs nothing of
higher orders, and a hidden unit adds only to the sets that it sees all of.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from itertools import chain, combinations, pairwise

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Floats, Ints
from hardplus._core.errors import LimitError
from hardplus._core.network import Activation
from hardplus._model import RBM
from hardplus._support.numerics import split_fully

_MAX_SETS, _MAX_TERMS = 5_000_000, 2_000_000_000
_CHUNK_ENTRIES = 1 << 16


def couplings(model: RBM, order: int) -> dict[tuple[int, ...], float]:
    """Return the coefficients that are not zero, by order and then by variables, which are numbered from 1."""
    # Units that see the same variables are taken together.
    weights = sparse.csc_array(model.weights)
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for unit, (start, stop) in enumerate(pairwise(weights.indptr)):
        groups[tuple((weights.indices[start:stop] + 1).tolist())].append(unit)
    _refuse_if_too_many({scope: len(units) for scope, units in groups.items()}, order)

    outputs = np.zeros(model.hidden) if model.output_weights is None else model.output_weights
    affine = np.append(model.offset, model.visible_bias)[: 1 if order == 0 else None]
    # Coarse and fine parts are summed apart, and joined only at the end.
    numbers = weights.data, np.stack([model.hidden_bias, outputs]), affine
    entries, own, affine = split_fully(*numbers, rest=model._harmless_rest)
    places: dict[tuple[int, ...], int] = {(number,) if number else (): number for number in range(affine.shape[1])}
    found = [(list(places.values()), affine.T)]
    for scope, units in groups.items():
        rows = np.hstack([entries[:, weights.indptr[units] + np.arange(len(scope))[:, None]], own[:, :, units]])
        sets = [_subsets(len(scope), size) for size in range(min(order, len(scope)) + 1)]
        values = [np.concatenate(list(_evaluated(subsets, rows, model.activation))) for subsets in sets]
        _take_differences(values, sets, len(scope))
        for size, coefficients in enumerate(values):
            found.append(([places.setdefault(each, len(places)) for each in combinations(scope, size)], coefficients))
    sums = np.zeros((len(places), len(entries)))
    for positions, coefficients in found:
        sums[positions] += coefficients
    totals = reduce(np.add, sums.T).tolist()
    in_order = sorted(places, key=lambda variables: (len(variables), variables))
    return {variables: value for variables in in_order if (value := totals[places[variables]])}


def _refuse_if_too_many(units_by_scope: dict[tuple[int, ...], int], order: int) -> None:
    sets = terms = 0
    for scope, units in units_by_scope.items():
        for size in range(min(order, len(scope)) + 1):
            sets += math.comb(len(scope), size)
            terms += math.comb(len(scope), size) * units
            if sets > _MAX_SETS or terms > _MAX_TERMS:
                raise LimitError(
                    f"this model has too many couplings up to order {order} to list: ask for a lower order"
                )


def _subsets(count: int, size: int) -> Ints:
    """Return the subsets of range(count) that have this size, as rows in lexicographic order."""
    flat = np.fromiter(chain.from_iterable(combinations(range(count), size)), dtype=np.int64)
    return flat.reshape(math.comb(count, size), size)


def _evaluated(subsets: Ints, rows: Floats, activation: Activation) -> Iterator[Floats]:
    """Yield the units' total where just a subset is on, in parts. `rows` has their weights, biases and outputs."""
    step = max(1, _CHUNK_ENTRIES // rows.shape[2])
    for start in range(0, len(subsets), step):
        chunk = subsets[start : start + step]
        parts = np.repeat(rows[:, -2:-1], len(chunk), axis=1)
        for column in chunk.T:
            parts += rows[:, column]
        inputs = reduce(np.add, parts)
        sums = ((rows[:, -1:] if activation.is_step else parts) * (inputs > 0)).sum(axis=2)
        if activation.is_soft:
            sums[-1] += activation.tail(inputs).sum(axis=1)
        yield sums.T


def _take_differences(values: list[Floats], sets: list[Ints], count: int) -> None:
    """Turn values into coefficients in place, differencing by each set's first variable, then its second, and so on."""
    choose = np.array([[math.comb(above, size) for size in range(len(sets))] for above in range(count)], dtype=np.int64)
    for position in range(len(sets) - 1):
        for size in range(len(sets) - 1, position, -1):
            rest = np.delete(sets[size], position, axis=1)
            later_sets = choose[count - 1 - rest, np.arange(size - 1, 0, -1)].sum(axis=1)
            values[size] -= values[size - 1][-1 - later_sets]
