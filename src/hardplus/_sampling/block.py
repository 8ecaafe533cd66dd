"""Block Gibbs as a path: a state holds both layers, and a step draws one given the other."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._model import RBM
from hardplus._sampling.block_kernel import run_chains
from hardplus._sampling.paths import Streams
from hardplus._sampling.preparing import stored
from hardplus._sampling.tables import Tables, aligned, build_tables, packed, rounding_step, suits_short_rows, unpacked

# Below this share of nonzero weights, scattered additions beat whole rows.
_SPARSE_BELOW = 0.02


@dataclass(frozen=True, eq=False)
class BlockPath:
    """With `annealed`, the path leads to the model with rounded weights, whose gain the kernel can track exactly."""

    model: RBM
    fields: Floats
    annealed: bool = False

    moves = "block Gibbs"
    sweep = 2
    least_group = 1

    @cached_property
    def cost(self) -> float:
        model = self.model
        units = model.visible + model.hidden
        if self._is_sparse:
            return 1e-7 + 2e-9 * units + 6e-10 * model._nonzero_weights
        return 1e-7 + 6e-10 * units + 3e-12 * model.visible * model.hidden

    @cached_property
    def tables(self) -> Tables:
        model, is_short = self._layout()
        visible, pulls = model.visible, np.concatenate([model.visible_bias, model.hidden_bias]) - self.fields
        step = rounding_step(model, pulls, is_short)
        if self.annealed:
            biases = self.fields + np.rint(pulls / step) * step
            weights: Any = model.weights
            model = RBM(np.rint(weights / step) * step, biases[:visible], biases[visible:])
        return build_tables(model, self.fields, step, annealed=self.annealed)

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker lays the model out for itself, which is less to send and keeps the arrays aligned.
        return type(self), (self.model, self.fields, self.annealed)

    def advance(self, states: Bits, betas: Floats, steps: int, streams: Streams) -> Floats:
        words, units, gains = packed(states, self.model.visible), self.tables.bounds[2], np.empty(betas.shape)
        sums, scratch = aligned((units,), np.int32), np.empty(2 * words.shape[1] + units + 2, dtype=np.int64)
        run_chains(self.tables, words, np.ascontiguousarray(betas), steps, (*streams,), sums, scratch, gains)
        states[:] = unpacked(words, self.model.visible, self.model.hidden)
        return gains

    def exact_gain(self, states: Bits, reported: Floats) -> Floats:
        model, bits = self.model, states.astype(np.float64)
        visible, hidden = bits[:, : model.visible], bits[:, model.visible :]
        pairs: Floats = ((visible @ model.weights + model.hidden_bias) * hidden).sum(axis=1)
        return pairs + visible @ model.visible_bias - bits @ self.fields

    def own(self, units: Floats) -> Floats:
        return units

    def visible(self, states: Bits, rng: np.random.Generator) -> Bits:
        return states[:, : self.model.visible]

    @cached_property
    def _is_sparse(self) -> bool:
        return self.model._nonzero_weights < _SPARSE_BELOW * self.model.visible * self.model.hidden

    def _layout(self) -> tuple[RBM, bool]:
        """Return the model stored as the kernel should read it, and whether its weights get 16 bits."""
        model = stored(self.model, as_sparse=self._is_sparse)
        return model, suits_short_rows(model)
