"""Fixes some visible units of a softplus or hardplus model, which leaves a model over the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._core.errors import InputError
from hardplus._model import RBM
from hardplus._support.assignments import Given, read_given
from hardplus._support.numerics import rounded_sum


@dataclass(frozen=True, eq=False)
class Conditioned:
    """What a query is about: a model, some of whose visible units may be given."""

    whole: RBM
    # Over the free visible units, with the hidden units and the log-weights of the whole.
    model: RBM
    free: Ints
    # The given bits in their places, and zeros elsewhere.
    template: Bits
    # What float64 dropped from the model's hidden biases. Exact routes add it back.
    lost_bias: Floats
    # The numbers whose rounded sum is the model's offset.
    offsets: list[float]
    # What every answer must repeat, such as the assumptions of reading the model.
    warnings: tuple[str, ...]

    def expand(self, states: Bits) -> Bits:
        """Turn shape (..., free units) into shape (..., visible units), with the given bits filled in."""
        if len(self.free) == len(self.template):
            return states
        whole = np.tile(self.template, (*states.shape[:-1], 1))
        whole[..., self.free] = states
        return whole

    @property
    def given(self) -> dict[int, int]:
        """The given bits, by their positions."""
        fixed = np.delete(np.arange(len(self.template)), self.free)
        return dict(zip(fixed.tolist(), self.template[fixed].tolist(), strict=True))


def fill_in_given(states: Bits, given: Mapping[int, int], names: Sequence[str], file: str | None) -> None:
    """Write the given bits into rows where they are missing, and refuse a row that disagrees with them."""
    fixed = sorted(given)
    bits = np.array([given[unit] for unit in fixed], dtype=np.uint8)
    for row, column in np.argwhere(states[:, fixed] == 1 - bits)[:1]:
        name, bit = names[fixed[column]], given[fixed[column]]
        raise InputError(f"row {row + 1} has {name}={1 - bit}, which is impossible given {name}={bit}", file)
    states[:, fixed] = bits


def condition(model: RBM, given: Given = None, warnings: tuple[str, ...] = ()) -> Conditioned:
    return condition_on(model, read_given(given, model.names), warnings)


def condition_on(model: RBM, bits: dict[int, int], warnings: tuple[str, ...] = ()) -> Conditioned:
    """Fix these bits, by their positions."""
    template = np.zeros(model.visible, dtype=np.uint8)
    template[list(bits)] = list(bits.values())
    free = np.delete(np.arange(model.visible), list(bits))
    if not bits:
        return Conditioned(model, model, free, template, np.zeros(model.hidden), [model.offset], warnings)

    ones = np.flatnonzero(template)
    added = sparse.csc_array(model.weights[ones])
    bias, lost_bias = model.hidden_bias.copy(), np.zeros(model.hidden)
    for unit in np.flatnonzero(np.diff(added.indptr)):
        entries = added.data[added.indptr[unit] : added.indptr[unit + 1]]
        terms = [bias[unit], *entries.tolist()]
        bias[unit] = rounded_sum(terms)
        lost_bias[unit] = rounded_sum([*terms, -bias[unit]])
    offsets = [model.offset, *model.visible_bias[ones].tolist()]
    names = [model.names[variable] for variable in free]
    smaller = RBM(
        model.weights[free],
        model.visible_bias[free],
        bias,
        rounded_sum(offsets),
        activation=model.activation,
        names=names,
    )
    return Conditioned(model, smaller, free, template, lost_bias, offsets, warnings)
