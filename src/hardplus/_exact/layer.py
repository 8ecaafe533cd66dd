"""A part laid out for enumeration: its visible units are the bits, and the others are summed out."""

from dataclasses import dataclass

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._exact.part import Part
from hardplus._support.numerics import split


@dataclass(frozen=True, eq=False)
class Layer:
    """Z = sum over states s of exp(linear . s + sum_i softplus(bias[i] + s . weights[:, i])).

    Each array's first axis holds the coarse and the fine part, so sums of inputs never drift.
    """

    weights: Floats  # (2, bits, units)
    bias: Floats  # (2, units)
    linear: Floats  # (2, bits)
    grid: float
    # The visible unit that each bit stands for, the most significant first.
    order: Ints

    @classmethod
    def of(cls, part: Part) -> "Layer":
        weights = part.weights.toarray()
        # The kernels exponentiate the last bits' weights, so put the mildest there.
        order = np.argsort(-np.abs(weights).max(axis=1, initial=0.0), kind="stable")
        parts = split(np.ascontiguousarray(weights[order]), part.grid)
        return cls(parts, part.bias, part.linear[:, order], part.grid, order)

    @property
    def bits(self) -> int:
        return int(self.weights.shape[1])

    @property
    def units(self) -> int:
        return int(self.weights.shape[2])
