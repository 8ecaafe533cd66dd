"""Rounds a model's numbers to fixed point or to a narrower float, and finds what that has erased."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Floats, Ints, numbered_states
from hardplus._core.errors import LimitError
from hardplus._formats.libraries.pairwise import Pairwise
from hardplus._model import RBM, DType
from hardplus._support.arguments import DEFAULT_EPS
from hardplus._support.wording import listed, shortened

# From here on, the odds of two states may change by a fifth.
_LARGE_ERROR = 0.1
# Up to this many states times units, visiting every state takes a fraction of a second.
_VISITED_TERMS = 1 << 22


@dataclass(frozen=True)
class Rounding:
    """The number format of a result: fixed point of `bits` bits, stored as `dtype`. None leaves either as it is."""

    dtype: DType | None = None
    bits: int | None = None
    # Whether `bits` is about the parameters in spins, which is what Ising hardware stores.
    in_spins: bool = False

    def __bool__(self) -> bool:
        return self.dtype is not None or self.bits is not None

    def __str__(self) -> str:
        return " in ".join(filter(None, [f"{self.bits} bits" if self.bits else None, self.dtype]))

    @property
    def is_lossy(self) -> bool:
        return self.dtype not in (None, "float64") or self.bits is not None

    def steps(self, model: RBM) -> dict[str, float] | None:
        """Return for each tensor the least power of two whose signed multiples of `bits` bits cover it."""
        if self.bits is None:
            return None
        # The offset has none: it moves no probability, and is not a part of the hardware's sums.
        tensors = {name: values for name, values in model.parameters.items() if name != "offset"}
        if self.in_spins:
            spins = Pairwise.of(model).in_spins()
            tensors = {"biases": spins.fields, "weights": spins.couplings}
        sizes = {name: float(np.abs(values).max(initial=0)) for name, values in tensors.items()}
        most = 2 ** (self.bits - 1) - 1
        return {name: power_of_two_above(size / most) if size else 1.0 for name, size in sizes.items()}

    def __call__(self, model: RBM) -> RBM:
        steps = self.steps(model) or {}
        if steps and self.in_spins:
            return self._in_spins(model, steps, self.dtype or "float64")
        return _cast(model, steps, self.dtype or model.dtype)

    def _in_spins(self, model: RBM, steps: dict[str, float], dtype: DType) -> RBM:
        spins = Pairwise.of(model).in_spins()
        fields, couplings = snap(spins.fields, steps["biases"]), snap(spins.couplings, steps["weights"])
        in_bits = spins._replace(fields=fields, couplings=couplings).in_bits()
        result = _cast(in_bits.model(np.arange(model.visible), model.activation, model.names)[0], {}, dtype)
        # A bias over bits is a sum of many of these, and needs more digits than any of them.
        if np.any(Pairwise.of(result).in_spins().fields != fields):
            raise LimitError(f"{dtype} is too narrow for this model with {self.bits} bits in spins; give fewer bits")
        return result


def _cast(model: RBM, steps: dict[str, float], dtype: DType) -> RBM:
    """Round each number to a multiple of its tensor's step, if that has one, and then to the nearest in `dtype`."""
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


def power_of_two_above(number: float) -> float:
    """Return the least power of two that is not below a number."""
    fraction, exponent = math.frexp(max(number, math.ulp(0.0)))
    return math.ldexp(1.0, exponent - (fraction == 0.5))


def snap(values: Floats, step: float) -> Floats:
    """Round to multiples of a power of two. Adding zero turns -0 into 0."""
    with np.errstate(over="ignore"):
        multiples = values / step
    return np.where(np.isfinite(multiples), np.rint(multiples) * step, values) + 0.0


def erasure_warnings(source: RBM, rounded: RBM, error: float) -> tuple[str, ...]:
    """Return a warning if `rounded`, which is within `error` of `source`, may no longer prefer the same states.

    An objective is often far smaller than the penalties that set the step.
    """
    if error <= DEFAULT_EPS:
        return ()
    if erased := [source.names[number] for number in np.flatnonzero(_influence(rounded) < _influence(source))]:
        fault = f"erased the terms of {listed(erased)}"
    elif _has_a_worse_mode(source, rounded):
        fault = "erased the lead of the likeliest state"
    elif error >= _LARGE_ERROR:
        fault = "may have erased the smaller terms"
    else:
        return ()
    return (
        f"rounding {fault}: g moves by up to {shortened(error, upward=True)}, so the best state of the result may "
        "not be the optimum. Give more bits, or --eps to set a limit",
    )


def _influence(model: RBM) -> Ints:
    """For each visible unit: 2 if it has weights, 1 if it has only a bias, and 0 if it does not matter."""
    has_weights = np.diff(sparse.csr_array(model.weights).indptr) > 0
    return np.where(has_weights, 2, np.abs(model.visible_bias) > DEFAULT_EPS)


def _has_a_worse_mode(source: RBM, rounded: RBM) -> bool:
    if (source.visible + source.hidden + rounded.hidden) << min(source.visible, 64) > _VISITED_TERMS:
        return False
    states = numbered_states(0, 1 << source.visible, source.visible)
    before, after = source.log_weight(states), rounded.log_weight(states)
    # A compiled model puts states of equal worth up to twice its eps apart.
    return bool(before[after >= after.max() - DEFAULT_EPS].min() < before.max() - 3 * DEFAULT_EPS)
