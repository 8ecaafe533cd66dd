"""Rounds a model's numbers to fixed point, or to a narrower float."""

import math

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import LimitError
from hardplus._model import RBM, DType


def cast(model: RBM, dtype: DType, bits: int | None) -> RBM:
    """Round each number to the nearest that `bits` bits can give, if stated, and then to the nearest in `dtype`."""
    steps = {} if bits is None else fixed_point_steps(model, bits)
    rounded = {}
    for name, values in model.parameters.items():
        with np.errstate(over="ignore"):
            rounded[name] = (snap(values, steps[name]) if name in steps else values).astype(dtype).astype(np.float64)
        if not np.isfinite(rounded[name]).all():
            raise LimitError(f"{dtype} cannot hold {name}, whose numbers reach {np.abs(values).max():.6g}")
    return RBM(
        model._with_entries(rounded["weights"]),
        rounded["visible_bias"],
        rounded["hidden_bias"],
        rounded["offset"],
        activation=model.activation,
        output_weights=rounded.get("output_weights"),
        names=model.names,
        dtype=dtype,
    )


def fixed_point_steps(model: RBM, bits: int) -> dict[str, float]:
    """Return for each tensor the least power of two whose signed multiples of `bits` bits cover it.

    The offset has none: it moves no probability, and is not a part of the hardware's sums.
    """
    return {name: fixed_point_step(values, bits) for name, values in model.parameters.items() if name != "offset"}


def fixed_point_step(values: Floats, bits: int) -> float:
    size = float(np.abs(values).max(initial=0))
    return power_of_two_above(size / (2 ** (bits - 1) - 1)) if size else 1.0


def power_of_two_above(number: float) -> float:
    """Return the least power of two that is not below a number."""
    fraction, exponent = math.frexp(max(number, math.ulp(0.0)))
    return math.ldexp(1.0, exponent - (fraction == 0.5))


def snap(values: Floats, step: float) -> Floats:
    """Round to multiples of a power of two. Adding zero turns -0 into 0."""
    with np.errstate(over="ignore"):
        multiples = values / step
    return np.where(np.isfinite(multiples), np.rint(multiples) * step, values) + 0.0
