"""A model's Ising form, as a device takes it: g is a constant plus the best of fields . s + s . couplings . t."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._model import RBM


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """What a model asks of a device. A threshold network has no Ising form, so its last two are None."""

    spins: int = 0
    auxiliary: int = 0
    max_degree: int = 0
    max_coupling: float | None = None
    max_field: float | None = None


def fields_of(model: RBM) -> tuple[Floats, Floats]:
    """Return the visible and the hidden fields, where bit 1 is spin +1. A coupling is a quarter of its weight."""
    with np.errstate(all="ignore"):
        visible = model.visible_bias / 2 + model.weights @ np.full(model.hidden, 0.25)
        return visible, model.hidden_bias / 2 + model.weights.T @ np.full(model.visible, 0.25)


def footprint_of(model: RBM) -> Footprint:
    is_coupled: Any = model.weights != 0
    degree = max(is_coupled.sum(axis=axis).max(initial=0) for axis in (0, 1))
    field = float(np.nan_to_num(np.abs(np.concatenate(fields_of(model))), nan=sys.float_info.max).max(initial=0))
    return Footprint(
        spins=model.visible + model.hidden,
        auxiliary=model.auxiliary,
        max_degree=int(degree),
        max_coupling=None if model.activation.is_step else model.max_weight / 4,
        max_field=None if model.activation.is_step else field,
    )
