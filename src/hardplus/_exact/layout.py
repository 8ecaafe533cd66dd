"""Lays a layer out for the CPU and CUDA kernels, choosing from its weights how each unit is summed.

A state is a number. Its last digits pick a column, those before them a row, and the rest a block. A unit's input is
u + l, with u from the block and the row and l from the column, so its factor is 1 + e^(u + l) = e^u (e^-u + e^l): one
addition and one multiplication for each state. Such a unit is "factored". One whose e^l would overflow is "direct".
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._exact.submodel import SAFE_SWING, Submodel
from hardplus._support.numerics import split

# Beyond this distance from zero, softplus is hardplus to 4e-18.
SATURATION = 40.0
# ln 2 to 21 bits, so that its product with an exponent is exact, and the rest.
_LN2 = 0.6931471824645996, -1.904654299957768e-09
_MOST_COPIES = 1023
# The bits of a state's number, and the last ones of them, which make a subcube of a pruned sum.
MAX_BITS, FREE_BITS = 62, 13


@dataclass(frozen=True, eq=False)
class Layer:
    """A dense model whose visible units are enumerated, and whose other units are summed out.

    A digit stands for some equal visible units, as a rule just one, and counts those of them that are on.
    Z = sum over counts s of binomials(s) exp(linear . s + sum_i softplus(bias[i] + s . weights[:, i])).
    Each array's first axis holds the coarse and the fine part, so sums of inputs never drift.
    """

    weights: Floats  # (2, digits, units)
    bias: Floats  # (2, units)
    linear: Floats  # (2, digits)
    grid: float
    # The visible units, digit by digit from the most significant, and how many each digit has.
    order: Ints
    copies: Ints
    # If not, hardplus takes the place of softplus.
    is_soft: bool

    @classmethod
    def of(cls, model: Submodel, groups: list[Ints] | None = None) -> "Layer":
        """Give a digit to each group of equal visible units, or else to each unit."""
        groups = list(np.arange(model.visible)[:, None]) if groups is None else groups
        firsts, copies = np.array([(group[0], len(group)) for group in groups], dtype=np.int64).reshape(-1, 2).T
        weights = model.weights.toarray()[firsts]
        # The kernels exponentiate the last digits' weights, so put the smallest there.
        ranks = np.argsort(-np.abs(weights).max(axis=1, initial=0.0) * copies, kind="stable")
        order = np.concatenate([firsts[:0], *(groups[rank] for rank in ranks)])
        parts = split(np.ascontiguousarray(weights[ranks]), model.grid)
        return cls(parts, model.bias, model.linear[:, firsts[ranks]], model.grid, order, copies[ranks], model.is_soft)

    @property
    def digits(self) -> int:
        return int(self.weights.shape[1])

    @property
    def units(self) -> int:
        return int(self.weights.shape[2])

    @property
    def ln2(self) -> Floats:
        return np.asarray(split(np.array(_LN2[0]), self.grid) + np.array([0, _LN2[1]]))

    @cached_property
    def digit_of_unit(self) -> Ints:
        return np.repeat(np.arange(self.digits), self.copies)[np.argsort(self.order)]

    def by_unit(self, moments: "Moments", with_pairs: bool) -> Floats:
        """Return the `values` of a partial sum."""
        values = [(moments.counts / self.copies)[self.digit_of_unit], moments.hidden]
        if with_pairs:
            values.append((moments.pairs / self.copies[:, None])[self.digit_of_unit].ravel())
        return np.concatenate(values)

    def states(self, digits: slice = slice(None)) -> int:
        return math.prod((self.copies[digits] + 1).tolist())

    def counts(self, numbers: Ints, digits: slice = slice(None)) -> Floats:
        """Return the values of some digits in the states that they number, shape (numbers, digits)."""
        radices = self.copies[digits] + 1
        places = np.cumprod(radices[::-1])[::-1] // radices
        return (numbers[:, None] // places % radices).astype(np.float64)

    def priors(self, counts: Floats, digits: slice = slice(None)) -> Floats:
        """Return what these counts add to the log-weight apart from the other layer, shape (2, len(counts))."""
        logs = self.linear[:, digits] @ counts.T
        if len(self.order) > self.digits:
            logs[1] += np.take_along_axis(self._log_binomials[:, digits], counts.astype(np.int64), 0).sum(axis=1)
        return logs

    def span(self, digits: slice) -> Floats:
        """Return the least and the greatest that these digits add to each input, shape (2, units)."""
        weights = self.weights[:, digits].sum(axis=0)
        return np.stack([self.copies[digits] @ side(weights, 0) for side in (np.minimum, np.maximum)])

    @cached_property
    def _log_binomials(self) -> Floats:
        sizes = self.copies.tolist()
        return np.array([[math.log(math.comb(size, count) or 1) for size in sizes] for count in range(max(sizes) + 1)])


def equal_units(model: Submodel) -> list[Ints]:
    """Group the visible units that have the same bias and weights."""
    rows, groups = model.weights.tocsr(), dict[bytes, list[int]]()
    for unit in range(model.visible):
        span = slice(*rows.indptr[unit : unit + 2])
        numbers = model.visible_bias[:, unit] + 0.0, rows.indices[span], rows.data[span]
        groups.setdefault(b"".join(array.tobytes() for array in numbers), []).append(unit)
    return [np.array(g[at : at + _MOST_COPIES]) for g in groups.values() for at in range(0, len(g), _MOST_COPIES)]


class Shape(NamedTuple):
    """The digits that pick a block, a row and a column. Each of the tasks is a run of whole blocks."""

    blocks: slice
    rows: slice
    columns: slice
    tasks: int

    @classmethod
    def of(cls, layer: Layer, row_digits: int, column_digits: int, tasks: int) -> "Shape":
        rows = slice(layer.digits - column_digits - row_digits, layer.digits - column_digits)
        return cls(slice(0, rows.start), rows, slice(rows.stop, layer.digits), tasks)

    def blocks_of(self, layer: Layer, task: int) -> range:
        blocks = layer.states(self.blocks)
        return range(task * blocks // self.tasks, (task + 1) * blocks // self.tasks)


class Moments(NamedTuple):
    """A backend's answer for a task's states: their log-weight in two parts, and some means among them."""

    log: Floats
    counts: Floats  # (digits,)
    hidden: Floats  # (units,)
    pairs: Floats  # (digits, units), of a count times a unit


class Factoring(NamedTuple):
    units: Ints  # the layer's units, with the factored before the direct
    floors: Floats  # (factored units,): a u below this makes the factor 1
    ceilings: Floats  # (factored units,): a u above this makes e^-u vanish
    segment_stops: Ints  # the factored units after which exponents are set aside


def factored_units(layer: Layer, shape: Shape, largest_l: float = SAFE_SWING - SATURATION - 1) -> Mask:
    # The kernels add floors to coarse parts, so whole numbers must be on the grid, and fine parts small.
    factored: Mask = (np.abs(layer.span(shape.columns)).max(axis=0) <= largest_l) & (
        layer.grid <= 2.0**-21 and layer.is_soft
    )
    return factored


def factoring(layer: Layer, shape: Shape) -> Factoring:
    factored = factored_units(layer, shape)
    lowest_l, highest_l = layer.span(shape.columns)[:, factored]
    lowest_u, highest_u = (layer.span(slice(shape.columns.start)) + layer.bias.sum(axis=0))[:, factored]
    floors, ceilings = -np.ceil(highest_l + SATURATION), np.ceil(SATURATION - lowest_l)
    # How far, in nats, one factor e^-u + e^l can lift or sink a product.
    with np.errstate(under="ignore"):
        rise = np.logaddexp(-np.clip(lowest_u, floors, ceilings), highest_l)
        fall = -np.logaddexp(-np.clip(highest_u, floors, ceilings), lowest_l)
    return Factoring(np.argsort(~factored, kind="stable"), floors, ceilings, segment_stops(SAFE_SWING, rise, fall))


def segment_stops(limit: float, *swings: Floats) -> Ints:
    """Cut some factors into the longest runs in which each kind of swing adds up to less than the limit."""
    reach = [np.concatenate([[0.0], np.cumsum(np.maximum(swing, 0))]) for swing in swings]
    stops = [0]
    while stops[-1] < len(swings[0]):
        stops.append(min(int(np.searchsorted(total, total[stops[-1]] + limit)) - 1 for total in reach))
    return np.array(stops[1:], dtype=np.int64)
