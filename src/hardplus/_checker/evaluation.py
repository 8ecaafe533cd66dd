"""Encloses g and f at given states: at one in exact arithmetic, and at many in floats with a bound on each rounding.

An enclosure in floats has the shape (2, states): lower bounds, then upper bounds. A sum of k floats is taken to be off
by k ulps of the sum of their sizes, which is twice what rounding can do, and NumPy's exp, log and log1p by 100 ulps.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from hardplus._checker.bounds import require
from hardplus._checker.intervals import NOTHING, ZERO, Interval, Rationals, exact, exact_array, softplus_tail
from hardplus._core.arrays import Bits, Floats, Ints, Mask
from hardplus._core.cubes import as_signs
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Network
from hardplus._core.terms import ModelTerm, Polynomial

ULP = 2.0**-52
DOWN_UP = np.array([[-1.0], [1.0]])
_BLOCK_ENTRIES = 1 << 15


def unit_outputs(model: Network, units: Ints, inputs: Rationals) -> tuple[Rationals, Rationals]:
    """Return lower and upper bounds on what each unit adds to g, at the input given for it."""
    if model.output_weights is not None:
        outputs = np.where(inputs > ZERO, exact_array(model.output_weights[units]), np.array(ZERO))
        return outputs, outputs
    hard = (inputs + np.abs(inputs)) / 2
    if not model.activation.is_soft:
        return hard, hard
    tails = [softplus_tail(y) for y in inputs]
    return hard + [tail.low for tail in tails], hard + [tail.high for tail in tails]


def exact_model(model: Network) -> Callable[[Bits], Interval]:
    """Return a function that encloses g at one state. Only the softplus tails are inexact."""
    columns = sparse.csc_array(model.weights)
    weights, hidden_bias = exact_array(columns.data), exact_array(model.hidden_bias)

    def log_weight(state: Bits) -> Interval:
        sums = np.cumsum(np.append(np.array(ZERO), weights * state[columns.indices].astype(object)))
        low, high = unit_outputs(model, np.arange(model.hidden), hidden_bias + np.diff(sums[columns.indptr]))
        affine = exact_array(model.visible_bias[state != 0]).sum(initial=exact(model.offset))
        return Interval(low.sum(initial=affine), high.sum(initial=affine))

    return log_weight


def exact_target(target: FactorGraph, state: Bits) -> Interval | None:
    """Enclose f at one state, or return None if that is forbidden."""
    require(state.shape == (target.visible,) and np.all((state == 0) | (state == 1)), "a state does not fit the target")
    value, signs = NOTHING, as_signs(state[None])
    for term in target.terms:
        if isinstance(term, Polynomial):
            for run, holds in term.cubes.holding(signs):
                value += Interval.point(exact_array(term.coefficients[run][holds[:, 0]]).sum(initial=ZERO))
        elif isinstance(term, ModelTerm):
            own = exact_model(term.model)(state)
            if term.by_sign and not _is_positive(own):
                return None
            value += NOTHING if term.by_sign else own
        elif (entry := float(term.evaluate(signs)[0])) > -np.inf:
            value += Interval.point(exact(entry))
        else:
            return None
    return value


def _is_positive(value: Interval) -> bool:
    require(value.low > 0 or value.high <= 0, "the target's model is too near zero at some state to tell its sign")
    return bool(value.low > 0)


def add_outward(left: Floats, right: Floats) -> Floats:
    """Add enclosures. Only an inexact sum is moved outward."""
    total = left + right
    # Knuth's two-sum: what the rounding lost, exactly.
    taken = total - left
    lost = (left - (total - taken)) + (right - taken)
    np.nextafter(total[0], -np.inf, out=total[0], where=~(lost[0] >= 0))
    np.nextafter(total[1], np.inf, out=total[1], where=~(lost[1] <= 0))
    return total


def split_on_grid(numbers: Floats) -> tuple[Floats, Floats]:
    """Return parts on a grid where every sum is exact, and the tiny rests, whose sums are all that will round."""
    grid = math.ldexp(1.0, max(math.frexp(float(np.abs(numbers).sum()))[1] - 52, -1074))
    coarse = np.trunc(numbers / grid) * grid
    return coarse, numbers - coarse


def row_sums(numbers: Floats) -> Rationals:
    """Add up each row exactly, a grid at a time."""
    sums = np.full(len(numbers), np.array(ZERO))
    while numbers.any():
        coarse, numbers = split_on_grid(numbers)
        sums += exact_array(coarse.sum(axis=1))
    return sums


def enclose_sums(coarse_sums: Floats, rest_sums: Floats, rest: Floats) -> Floats:
    """Enclose sums of some numbers that were split on a grid, given those sums of each part."""
    radius = (np.count_nonzero(rest) + 8) * ULP * np.abs(rest).sum()
    return add_outward(add_outward(DOWN_UP * radius, rest_sums), coarse_sums)


def enclose_target(target: FactorGraph, states: Bits) -> tuple[Floats, Mask]:
    """Return an enclosure of f, and which states are allowed."""
    values, allowed, signs = np.zeros((2, len(states))), np.ones(len(states), dtype=bool), as_signs(states)
    for term in target.terms:
        if isinstance(term, Polynomial):
            coarse, rest = split_on_grid(term.coefficients)
            own = enclose_sums(term.cubes.total(coarse, signs), term.cubes.total(rest, signs), rest)
        elif isinstance(term, ModelTerm):
            own = Encloser(term.model)(states)
            if term.by_sign:
                positive, doubtful = own[0] > 0, np.flatnonzero(~(own[0] > 0) & ~(own[1] <= 0))
                if len(doubtful):
                    positive[doubtful] = list(map(_is_positive, map(exact_model(term.model), states[doubtful])))
                allowed &= positive
                continue
        else:
            entries = term.evaluate(signs)
            allowed &= entries > -np.inf
            own = np.where(entries > -np.inf, entries, 0.0)
        if own.any():
            values = add_outward(values, own)
    return values, allowed


class Encloser:
    """Encloses a model's g. With its parameters split on one grid, only the sums of rests and the tails round."""

    def __init__(self, model: Network) -> None:
        self._activation = model.activation
        self._outputs = np.zeros(model.hidden) if model.output_weights is None else model.output_weights
        weights = model.weights if isinstance(model.weights, np.ndarray) else model.weights.toarray()
        # Row i holds variable i's parameters, and the last column is g's own. Then come the constants, and the outputs.
        rows = [[weights, model.visible_bias[:, None]], [model.hidden_bias, model.offset], [self._outputs, 0.0]]
        coarse, rest = split_on_grid(np.block(rows))  # type: ignore[arg-type]
        self._coarse, self._coarse_outputs = coarse[:-1], coarse[-1, :-1]
        self._rest, self._rest_outputs = rest[:-1], rest[-1, :-1]
        self._has_rest = bool(self._rest.any())

        additions = model.visible + model.hidden + 8
        self._input_errors = additions * ULP * np.abs(self._rest).sum(axis=0)
        # A rest's error enters its unit's linear piece, the sum over the units, its tail, and at a kink the choice
        # of piece: four times in all.
        self._radius = 4 * self._input_errors.sum() + additions * ULP * np.abs(self._rest_outputs).sum()
        # Rounding an input below 750 moves its tail by 750 ulps, and exp and log1p add theirs.
        self._tail_error = (1000 + additions) * ULP

    def __call__(self, states: Bits) -> Floats:
        padded = np.ones((len(states), states.shape[1] + 1))
        padded[:, :-1] = states
        step = max(8, _BLOCK_ENTRIES // self._coarse.shape[1])
        blocks = [self._sums(padded[start : start + step]) for start in range(0, len(states), step)]
        coarse, rest, tails, doubt = np.concatenate(blocks, axis=1)
        small = add_outward(rest, DOWN_UP * (self._radius + 2 * doubt))
        if self._activation.is_soft:
            # A tail under e^-700 was raised to that, and may have been as small as 0.
            floor = np.array([[self._coarse.shape[1] * 1e-303], [0.0]])
            small = add_outward(small, np.maximum(tails * (1 + DOWN_UP * self._tail_error) - floor, 0.0))
        return add_outward(small, coarse)

    def _sums(self, padded: Floats) -> Floats:
        """Return g's exact part, its sum of rests, its tails, and the weight of thresholds that may be wrong."""
        sums = np.zeros((4, len(padded)))
        coarse = padded @ self._coarse
        rest = padded @ self._rest if self._has_rest else np.zeros_like(coarse)
        inputs = (coarse + rest)[:, :-1]
        active = (inputs > 0).astype(np.float64)
        sums[0], sums[1] = coarse[:, -1], rest[:, -1]
        if self._activation.is_step:
            sums[0] += active @ self._coarse_outputs
            sums[1] += active @ self._rest_outputs
            sums[3] = (np.abs(inputs) < 2 * self._input_errors[:-1]) @ np.abs(self._outputs)
            return sums
        sums[0] += np.einsum("ij,ij->i", active, coarse[:, :-1])
        sums[1] += np.einsum("ij,ij->i", active, rest[:, :-1])
        if self._activation.is_soft:
            sums[2] = np.log1p(np.exp(np.maximum(-np.abs(inputs), -700.0))).sum(axis=1)
        return sums
