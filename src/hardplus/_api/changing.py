"""Changes a model's activation and rounds its numbers, within what the checker can prove."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hardplus._api.recompiling import recompiled
from hardplus._api.spin_grid import cast_in_spins, spin_steps
from hardplus._api.trails import Trail, converted
from hardplus._checker.bounds import InvalidStepError
from hardplus._checker.chains import scaled
from hardplus._checker.matching import clearances
from hardplus._checker.verdict import margin_left
from hardplus._convert.cast import cast, fixed_point_steps
from hardplus._convert.erasure import erasure_warnings
from hardplus._convert.request import Request
from hardplus._convert.swap import least_scale
from hardplus._convert.table import CONVERSIONS
from hardplus._core.claim import Claim
from hardplus._core.errors import InputError, LimitError
from hardplus._core.network import Activation
from hardplus._model import RBM, DType, as_rbm

_ATTEMPTS = 4
# Below this, the product of two of a model's sums does not overflow.
_MAX_MAGNITUDE = 1e150


class Changed(NamedTuple):
    """The fields are those of `Conversion`."""

    model: RBM
    error: float
    margin: float | None = None
    scale: float = 1.0
    steps: dict[str, float] | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Change:
    """What is to become of a model."""

    source: RBM
    activation: Activation
    method: str
    dtype: DType | None
    bits: int | None
    claim: Claim
    # Whether the claim was stated, and so binds the rounding too.
    is_stated: bool
    # Whether the result will be written in spins, so that `bits` is about the parameters there.
    in_spins: bool

    def run(self) -> Changed:
        self._check_method()
        source, margin = self.source, self.claim.size if self.claim.kind == "margin" else None
        request = Request(self.claim.size, clearances, self.dtype or "float64", self.bits)
        if not (self._changes_units or self._rounds):
            return Changed(source, 0.0, margin)
        with np.errstate(over="ignore"):
            if not sum(float(np.abs(values).sum()) for values in source.parameters.values()) < _MAX_MAGNITUDE:
                raise LimitError(f"the model's numbers add up to more than {_MAX_MAGNITUDE:g}, too much to convert")
        if margin is None:
            trail = self._within(source, request)
            # A stated eps says how much may be erased.
            warnings = erasure_warnings(source, trail.model, trail.error) if self._rounds and not self.is_stated else ()
            return Changed(trail.model, trail.error, steps=self._steps(trail.model), warnings=warnings)

        may_scale = (source.activation, self.activation) == ("hardplus", "softplus")
        scale = least_scale(source, margin, request) if may_scale and self.method not in ("swap", "recompile") else 1.0
        try:
            start = source if scale == 1 else replace(as_rbm(scaled(source, scale)), names=source.names)
        except InvalidStepError as error:
            raise LimitError(f"float64 cannot hold the multiple of this model that {self.claim} needs") from error
        trail = self._within(start, replace(request, eps=margin_left(margin, margin / 2, scale)))
        distance = trail.error if scale == 1 else Trail.start(source).to(trail.model).error
        return Changed(trail.model, distance, margin_left(margin, trail.error, scale), scale, self._steps(trail.model))

    @property
    def _changes_units(self) -> bool:
        return self.activation != self.source.activation or self.method == "recompile"

    @property
    def _rounds(self) -> bool:
        return self.dtype is not None or self.bits is not None

    def _check_method(self) -> None:
        ends = self.source.activation, self.activation
        methods = dict.fromkeys(["auto", *CONVERSIONS.get(ends, {}), "recompile"])
        if self.method not in methods:
            raise InputError(f"from {ends[0]} to {ends[1]} the methods are {', '.join(methods)}, not {self.method!r}")
        if self.method == "scale" and self.claim.kind != "margin":
            raise InputError("scaling keeps only the sign of g, so it needs a margin")

    def _within(self, start: RBM, request: Request) -> Trail:
        """Convert and round. If rounding takes the error past the limit, leave it more room and start again."""
        limit, least = request.eps, math.inf
        for _ in range(_ATTEMPTS):
            trail = self._with_new_units(start, request)
            if self._rounds:
                trail = trail.to(self._rounded(trail.model))
            trail = trail.from_end_to_end(limit if self.is_stated or not self._rounds else math.inf)
            if trail.error <= limit or not self.is_stated:
                return trail
            least = min(least, trail.error)
            # Take off somewhat more than the excess, since more units will round more.
            request = replace(request, eps=0.99 * request.eps - 1.5 * (trail.error - limit))
            if not self._changes_units or request.eps < limit / 16:
                break
        form = " in ".join(filter(None, [f"{self.bits} bits" if self.bits else None, self.dtype]))
        raise LimitError(f"rounding to {form} cannot keep {self.claim}: the error proven is {least:.3g}")

    def _with_new_units(self, start: RBM, request: Request) -> Trail:
        if not self._changes_units:
            return Trail.start(start)
        chain = CONVERSIONS.get((start.activation, self.activation), {}).get(self.method)
        if chain is None:
            return recompiled(start, self.activation, request.eps, "no conversion goes unit by unit from here")
        try:
            return converted(start, chain, request)
        except LimitError as error:
            if self.activation != "softplus" and self.method != "swap":
                raise
            cause = f"the units' inputs do not provably stay far enough from zero for a swap ({error})"
            if self.method != "auto":
                raise LimitError(cause) from error
        try:
            return recompiled(start, self.activation, request.eps, cause)
        except LimitError as error:
            raise LimitError(f"{error}. If only the sign of g matters, give a margin") from error

    def _rounded(self, model: RBM) -> RBM:
        if self.in_spins and self.bits is not None:
            return cast_in_spins(model, self.dtype or "float64", self.bits)
        return cast(model, self.dtype or model.dtype, self.bits)

    def _steps(self, model: RBM) -> dict[str, float] | None:
        return None if self.bits is None else (spin_steps if self.in_spins else fixed_point_steps)(model, self.bits)
