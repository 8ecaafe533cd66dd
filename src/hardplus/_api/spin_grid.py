"""Rounds a model so that its parameters in spins are fixed point, which is what Ising hardware stores."""

import numpy as np

from hardplus._convert.cast import cast, fixed_point_step, snap
from hardplus._core.errors import LimitError
from hardplus._formats.libraries.pairwise import Pairwise
from hardplus._model import RBM, DType


def cast_in_spins(model: RBM, dtype: DType, bits: int) -> RBM:
    spins, steps = Pairwise.of(model).in_spins(), spin_steps(model, bits)
    wanted = spins._replace(
        fields=snap(spins.fields, steps["biases"]), couplings=snap(spins.couplings, steps["weights"])
    )
    result = cast(wanted.in_bits().model(np.arange(model.visible), model.activation, model.names)[0], dtype, None)
    # A bias over bits is a sum of many of these, and needs more digits than any of them.
    if np.any(Pairwise.of(result).in_spins().fields != wanted.fields):
        raise LimitError(f"{dtype} is too narrow for this model with {bits} bits in spins; give fewer bits")
    return result


def spin_steps(model: RBM, bits: int) -> dict[str, float]:
    spins = Pairwise.of(model).in_spins()
    return {"biases": fixed_point_step(spins.fields, bits), "weights": fixed_point_step(spins.couplings, bits)}
