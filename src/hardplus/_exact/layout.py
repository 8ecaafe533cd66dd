"""Lays a layer out for the CPU and CUDA kernels, choosing from its weights how each unit is summed.

States form a matrix: the high bits pick a row and the low bits a column. A unit's input is u + l, with u
from the row and l from the column, so its factor is 1 + e^(u + l) = e^u (e^-u + e^l): one addition and one
multiplication for each state. Such a unit is "factored". One whose e^l would overflow is "direct", and takes an
exponential for each state instead.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, Ints, Mask
from hardplus._exact.submodel import SAFE_SWING, Submodel
from hardplus._support.numerics import split

# Beyond this distance from zero, softplus is hardplus to 4e-18.
SATURATION = 40.0
# ln 2 to 21 bits, so that its product with an exponent is exact, and the rest.
_LN2 = 0.6931471824645996, -1.904654299957768e-09


@dataclass(frozen=True, eq=False)
class Layer:
    """A dense model whose visible units, the bits, are enumerated, and whose other units are summed out.

    Z = sum over states s of exp(linear . s + sum_i softplus(bias[i] + s . weights[:, i])).
    Each array's first axis holds the coarse and the fine part, so sums of inputs never drift.
    """

    weights: Floats  # (2, bits, units)
    bias: Floats  # (2, units)
    linear: Floats  # (2, bits)
    grid: float
    # The visible unit that each bit stands for, the most significant first.
    order: Ints

    @classmethod
    def of(cls, model: Submodel) -> "Layer":
        weights = model.weights.toarray()
        # The kernels exponentiate the last bits' weights, so put the smallest there.
        order = np.argsort(-np.abs(weights).max(axis=1, initial=0.0), kind="stable")
        parts = split(np.ascontiguousarray(weights[order]), model.grid)
        return cls(parts, model.bias, model.linear[:, order], model.grid, order)

    @property
    def bits(self) -> int:
        return int(self.weights.shape[1])

    @property
    def units(self) -> int:
        return int(self.weights.shape[2])


class Shape(NamedTuple):
    """How many bits pick a row of a block, a column, and a state of a range. A range is whole blocks."""

    row_bits: int
    column_bits: int
    range_bits: int

    def blocks(self, start: int) -> tuple[int, int]:
        """Return the first block of the range that begins at state `start`, and the block after its last."""
        block_bits = self.row_bits + self.column_bits
        return start >> block_bits, (start + (1 << self.range_bits)) >> block_bits


class Tables(NamedTuple):
    """What a kernel reads. Factored units come before direct ones; an axis of 2 holds coarse and fine parts."""

    block_weights: Floats  # (2, bits that pick a block, units)
    block_linear: Floats  # (2, bits that pick a block)
    row_inputs: Floats  # (2, units, rows of a block)
    row_linear: Floats  # (2, rows of a block)
    column_linear: Floats  # (2, columns)
    panels: Floats  # (columns / panel width, factored units, panel width), holding e^l
    direct_inputs: Floats  # (2, direct units, columns), holding l
    floors: Floats  # (factored units,): a u below this makes the factor 1
    ceilings: Floats  # (factored units,): a u above this makes e^-u vanish
    segment_stops: Ints  # the factored units after which exponents are set aside
    ln2: Floats  # (2,)
    places: Ints  # (units,): where each unit of the layer has gone


def factored_units(layer: Layer, column_bits: int) -> Mask:
    spans = _span(layer.weights[:, layer.bits - column_bits :].sum(axis=0))
    # The kernels add floors to coarse parts, so whole numbers must be on the grid, and fine parts small.
    factored: Mask = (np.ceil(np.abs(spans).max(axis=0) + SATURATION) <= SAFE_SWING - 1) & (layer.grid <= 2.0**-21)
    return factored


def lay_out(layer: Layer, shape: Shape, panel_width: int) -> Tables:
    first_column_bit = layer.bits - shape.column_bits
    blocks = slice(0, first_column_bit - shape.row_bits)
    rows, columns = slice(blocks.stop, first_column_bit), slice(first_column_bit, None)

    weights = layer.weights.sum(axis=0)
    lowest_l, highest_l = _span(weights[columns])
    lowest_u, highest_u = _span(weights[:first_column_bit]) + layer.bias.sum(axis=0)
    floors, ceilings = -np.ceil(highest_l + SATURATION), np.ceil(SATURATION - lowest_l)
    # How far, in nats, one factor e^-u + e^l can lift or sink a product.
    with np.errstate(under="ignore"):
        rise = np.logaddexp(-np.clip(lowest_u, floors, ceilings), highest_l)
        fall = -np.logaddexp(-np.clip(highest_u, floors, ceilings), lowest_l)

    factored = factored_units(layer, shape.column_bits)
    ordered = np.concatenate([np.flatnonzero(factored), np.flatnonzero(~factored)])
    tables = Tables(
        block_weights=layer.weights[:, blocks][:, :, ordered],
        block_linear=layer.linear[:, blocks],
        row_inputs=_subset_sums(layer.weights[:, rows][:, :, ordered]) + layer.bias[:, ordered, None],
        row_linear=_subset_sums(layer.linear[:, rows, None])[:, 0],
        column_linear=_subset_sums(layer.linear[:, columns, None])[:, 0],
        panels=_panels(np.exp(weights[columns][:, factored]), panel_width),
        direct_inputs=_subset_sums(layer.weights[:, columns][:, :, ~factored]),
        floors=floors[factored],
        ceilings=ceilings[factored],
        segment_stops=_segment_stops(rise[factored], fall[factored]),
        ln2=split(np.array(_LN2[0]), layer.grid) + np.array([0, _LN2[1]]),
        places=np.argsort(ordered),
    )
    return Tables._make(np.ascontiguousarray(table) for table in tables)


def _span(weights: Floats) -> Floats:
    """Return the least and the greatest sum of rows, shape (2, units)."""
    return np.stack([np.minimum(weights, 0).sum(axis=0), np.maximum(weights, 0).sum(axis=0)])


def _subset_sums(weights: Floats) -> Floats:
    """Turn shape (2, bits, units) into the sum for each state of those bits, shape (2, units, 2^bits)."""
    _, bits, units = weights.shape
    sums = np.zeros((2, units, 1 << bits))
    for bit in range(bits):
        np.add(sums[..., : 1 << bit], weights[:, -1 - bit, :, None], out=sums[..., 1 << bit : 2 << bit])
    return sums


def _panels(factors: Floats, width: int) -> Floats:
    """Turn e^w, shape (bits, units), into e^l. Products keep the last bits that a large exponent would lose."""
    bits, units = factors.shape
    panels = np.ones(((1 << bits) // width, units, width))
    for bit, factor in enumerate(factors[::-1, :, None]):
        size = 1 << bit
        if size < width:
            np.multiply(panels[0, :, :size], factor, out=panels[0, :, size : 2 * size])
        else:
            size //= width
            np.multiply(panels[:size], factor, out=panels[size : 2 * size])
    return panels


def _segment_stops(rise: Floats, fall: Floats) -> Ints:
    """Cut the units into the longest runs whose product cannot leave the range of float64."""
    reach = [np.concatenate([[0.0], np.cumsum(np.maximum(swing, 0))]) for swing in (rise, fall)]
    stops = [0]
    while stops[-1] < len(rise):
        stops.append(min(int(np.searchsorted(total, total[stops[-1]] + SAFE_SWING)) - 1 for total in reach))
    return np.array(stops[1:], dtype=np.int64)
