"""Changes a model's activation and rounds its numbers, within what the checker can prove."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hardplus._checker.bounds import InvalidStepError
from hardplus._checker.chains import scaled
from hardplus._checker.verdict import margin_left, total_error
from hardplus._convert.error_chain import ErrorChain, converted, recompiled
from hardplus._convert.paper import even_knots, thresholds
from hardplus._convert.rounding import Rounding, erasure_warnings
from hardplus._convert.tangent import swap_or_tangent, tangent
from hardplus._convert.units import Converter, Tolerance, least_scale, swap
from hardplus._core.claim import Claim
from hardplus._core.errors import InputError, LimitError
from hardplus._core.network import Activation, magnitude
from hardplus._formats.models import Export
from hardplus._model import RBM, as_rbm

_SOFTPLUS, _HARDPLUS, _THRESHOLD = Activation.SOFTPLUS, Activation.HARDPLUS, Activation.THRESHOLD
_TO_HARDPLUS: dict[str, Converter] = {"auto": swap_or_tangent, "tangent": tangent, "paper": even_knots, "swap": swap}
# By the two activations and the method. Each converter takes the result of the one before it.
_CONVERSIONS: dict[tuple[Activation, Activation], dict[str, list[Converter]]] = {
    (_SOFTPLUS, _HARDPLUS): {method: [first] for method, first in _TO_HARDPLUS.items()},
    (_SOFTPLUS, _THRESHOLD): {method: [first, thresholds] for method, first in _TO_HARDPLUS.items()},
    (_HARDPLUS, _SOFTPLUS): {method: [swap] for method in ("auto", "paper", "swap", "scale")},
    (_HARDPLUS, _THRESHOLD): {method: [thresholds] for method in ("auto", "paper")},
}
METHODS = (*dict.fromkeys(method for methods in _CONVERSIONS.values() for method in methods), "recompile")

_ATTEMPTS = 4
# Below this, the product of two of a model's sums does not overflow.
_MAX_MAGNITUDE = 1e150


class Changed(NamedTuple):
    # It starts from the source times `scale`, a power of two.
    chain: ErrorChain
    scale: float
    # A proven bound on the distance from the source itself.
    error: float
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Change:
    """What is to become of a model."""

    source: RBM
    activation: Activation
    method: str
    rounding: Rounding
    claim: Claim
    # Whether the claim was stated, and so binds the rounding too.
    is_stated: bool

    @np.errstate(under="ignore")
    def run(self) -> Changed:
        source = self.source
        self._check_method()
        if not (self._changes_units or self.rounding):
            return Changed(ErrorChain((source,)), 1.0, 0.0)
        if not magnitude(source) < _MAX_MAGNITUDE:
            raise LimitError(f"the model's numbers add up to more than {_MAX_MAGNITUDE:g}, too much to convert")
        if self.claim.kind == "margin":
            return self._keeping_half_of(self.claim.size)
        chain = self._within(source, self.claim.size)
        # A stated eps says how much may be erased.
        warnings = erasure_warnings(source, chain.model, chain.error) if self.rounding and not self.is_stated else ()
        return Changed(chain, 1.0, chain.error, warnings)

    def margin_kept(self, changed: Changed, reading_error: float, writing_error: float) -> float | None:
        """Return the margin of the written result, wherever the source's file has the claimed one."""
        if self.claim.kind != "margin":
            return None
        as_read = margin_left(self.claim.size, reading_error)
        return margin_left(as_read, total_error(changed.chain.error, writing_error), changed.scale)

    def check_kept(self, result: Export, margin: float | None) -> None:
        """Refuse a result whose formats have broken the claim."""
        claim, name = self.claim, result.format
        if not self.is_stated or (result.error_bound <= claim.size if margin is None else margin >= claim.size / 2):
            return
        if abs(result.dropped_offset) <= result.error_bound_without_offset:
            raise LimitError(f"the formats' rounding cannot keep {claim}: the error proven is {result.error_bound:.3g}")
        raise LimitError(
            f"the format {name} has no offset, and dropping {result.dropped_offset:.6g} breaks {claim}. "
            f"That moves no probability: convert to safetensors first, and then to {name} without {claim.kind}"
        )

    @property
    def _ends(self) -> tuple[Activation, Activation]:
        return self.source.activation, self.activation

    @property
    def _changes_units(self) -> bool:
        return self.activation != self.source.activation or self.method == "recompile"

    def _check_method(self) -> None:
        methods = dict.fromkeys(["auto", *_CONVERSIONS.get(self._ends, {}), "recompile"])
        if self.method not in methods:
            raise InputError(
                f"from {' to '.join(self._ends)} the methods are {', '.join(methods)}, not {self.method!r}"
            )
        if self.method == "scale" and self.claim.kind != "margin":
            raise InputError("scaling keeps only the sign of g, so it needs a margin")

    def _keeping_half_of(self, margin: float) -> Changed:
        source = self.source
        may_scale = self._ends == (_HARDPLUS, _SOFTPLUS) and self.method not in ("swap", "recompile")
        scale = least_scale(source, margin) if may_scale else 1.0
        try:
            start = source if scale == 1 else replace(as_rbm(scaled(source, scale)), names=source.names)
        except InvalidStepError as error:
            raise LimitError(f"float64 cannot hold the multiple of this model that {self.claim} needs") from error
        chain = self._within(start, margin_left(margin, margin / 2, scale))
        return Changed(chain, scale, chain.error if scale == 1 else ErrorChain((source,)).to(chain.model).error)

    def _within(self, start: RBM, limit: float) -> ErrorChain:
        """Convert and round. If rounding takes the error past the limit, leave it more room and start again."""
        eps, least = limit, math.inf
        for _ in range(_ATTEMPTS):
            chain = self._with_new_units(start, eps) if self._changes_units else ErrorChain((start,))
            if self.rounding:
                chain = chain.to(self.rounding(chain.model))
            chain = chain.from_end_to_end(limit if self.is_stated or not self.rounding else math.inf)
            if chain.error <= limit or not self.is_stated:
                return chain
            least = min(least, chain.error)
            # Take off somewhat more than the excess, since more units will round more.
            eps = 0.99 * eps - 1.5 * (chain.error - limit)
            if not self._changes_units or eps < limit / 16:
                break
        raise LimitError(f"rounding to {self.rounding} cannot keep {self.claim}: the error proven is {least:.3g}")

    def _with_new_units(self, start: RBM, eps: float) -> ErrorChain:
        """Go unit by unit, and where that cannot be done, recompile."""
        cause, advice = "no conversion goes unit by unit from here", ""
        if converters := _CONVERSIONS.get(self._ends, {}).get(self.method):
            try:
                return converted(start, converters, Tolerance(eps, self.rounding))
            except LimitError as error:
                if converters[0] is not swap:
                    raise
                cause = f"the units' inputs do not provably stay far enough from zero for a swap ({error})"
                advice = ". If only the sign of g matters, give a margin"
                if self.method != "auto":
                    raise LimitError(cause) from error
        try:
            return recompiled(start, self.activation, eps)
        except LimitError as error:
            raise LimitError(f"{cause}, and it cannot be recompiled: {error}{advice}") from error
