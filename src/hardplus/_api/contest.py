"""Puts constructed and fitted models to the checker, and keeps the best that it proves."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

from hardplus._analysis.relaxation import relaxation_time
from hardplus._checker.verdict import Statement, Verdict
from hardplus._compiler.candidates import candidates
from hardplus._compiler.paper import paper_models
from hardplus._core.arrays import Bits
from hardplus._core.errors import LimitError, PrecisionError
from hardplus._fitting.options import CompileOptions
from hardplus._fitting.whole import MAX_VARIABLES, most_variables, whole_fits
from hardplus._formats.model_file import decode_model, encode_model
from hardplus._model import RBM
from hardplus._prover.verifying import by_certificate, decide
from hardplus._support.budget import Budget

_EPS_RETRIES = 5
_SMALLER_WEIGHTS = "State it with more variables and smaller coefficients, such as one for each carry"
_NO_SCORE = (math.inf, math.inf, math.inf)
# What the fits of a large target's parts get at first.
_PART_WORK, _PART_PATIENCE = 0.5, 4


class Entry(NamedTuple):
    """A model as read back from the bytes of its file, and what the checker says of it."""

    model: RBM
    data: bytes
    proof: Verdict


def _relaxation_if_known(model: RBM) -> float:
    with suppress(LimitError):
        return relaxation_time(model)
    return math.inf


# What each choice of `optimize` makes small. Ties go to the model with fewer units, and then to smaller weights.
OBJECTIVES: dict[str, Callable[[RBM], float]] = {
    "units": lambda model: model.hidden,
    "weights": lambda model: model.max_weight,
    "mixing": _relaxation_if_known,
}


class Contest:
    def __init__(
        self,
        request: CompileOptions,
        names: tuple[str, ...],
        witness: Bits | None,
        announce: Callable[[RBM], None] | None = None,
    ) -> None:
        self.best: Entry | None = None
        self._request, self._witness, self._announce = request, witness, announce
        self._names, self._score = names, _NO_SCORE
        # Why there may be no winner: the construction with the least error, the first beyond the limits, a refusal.
        self._imprecise: Entry | None = None
        self._too_large: RBM | None = None
        self._refusal: LimitError | None = None

    def run(self, least: int, effort: Budget) -> None:
        """Try what the method allows. `least` is a lower bound on the units."""
        request = self._request
        if request.method in ("construct", "paper"):
            self._construct(None)
            return
        is_small = request.target.visible <= most_variables(request, effort)
        if request.method == "fit" and is_small:
            self._fit(least, effort)
            return
        # Even under a time limit the first model comes soon, so that there is one to keep.
        parts = effort.part(1.0, _PART_PATIENCE, most=_PART_WORK)
        self._construct(parts)
        if request.method == "fit" and not parts.spent:
            # Nothing in it was fitted.
            self.best, self._score, self._imprecise, self._too_large = None, _NO_SCORE, None, None
            self._refusal = LimitError(
                f"not found: a target is fitted whole only up to {MAX_VARIABLES} variables, and this one has "
                f"{request.target.visible} and no small part worth fitting; the method auto would construct it"
            )
        longer, earlier = effort.part(0.2 if is_small else 1.0), 0.0
        # Try ever more patience, for as long as the parts make use of it.
        while effort.is_timed and earlier < parts.spent < longer.left:
            earlier, parts = parts.spent, longer.part(1.0, 8 * parts.patience)
            self._construct(parts)
        self._fit(least, effort)

    def _construct(self, effort: Budget | None) -> None:
        request = self._request
        for candidate in self._constructions(effort):
            if candidate.hidden > request.max_units or candidate.max_weight > request.max_weight:
                self._too_large = self._too_large or candidate
                if request.optimize == "units" and candidate.hidden > request.max_units:
                    break
            elif (entry := self._enter(candidate)) is not None and entry is not self.best:
                self._imprecise = min(self._imprecise or entry, entry, key=_error_of)
            elif request.optimize != "mixing":
                # They come best first.
                break
        if (own := request.model) is not None and own.activation == request.activation and request.method != "paper":
            self._enter(replace(own, certificate=None))

    def _fit(self, least: int, effort: Budget) -> None:
        fits = whole_fits(self._request, self.best and self.best.model, least, effort)
        if effort.is_timed:
            # Each is proved at once, so that there is one to keep at any moment.
            for model in fits:
                self._enter(model)
            return
        for model in reversed(list(fits)):
            self._enter(model)

    def failure(self) -> LimitError:
        """Explain why nothing was proved."""
        if self._imprecise is not None:
            return self._precision_error(self._imprecise)
        if (model := self._too_large) is not None:
            return LimitError(
                f"not found within the limits, though such a model may exist: the first construction has "
                f"{model.hidden} hidden units and weights up to {model.max_weight:.6g}"
            )
        if self._request.method == "fit" and self._refusal is None:
            return LimitError("not found: no fit met the claim, though a longer search or a construction may")
        return self._refusal or self._precision_error(None)

    def _enter(self, candidate: RBM) -> Entry | None:
        """Check a model, unless it would be no gain."""
        request = self._request
        score = (OBJECTIVES[request.optimize](candidate), candidate.hidden, candidate.max_weight)
        if score >= self._score or candidate.hidden > request.max_units or candidate.max_weight > request.max_weight:
            return None
        data = encode_model(replace(candidate, names=self._names))
        model = decode_model(data)
        statement = Statement(model, request.target, request.claim)
        proof = decide(statement, lambda: self._witness) if model.certificate is None else by_certificate(statement)
        entry = Entry(model, data, proof)
        if proof.verdict == "proved":
            self.best, self._score = entry, score
            if self._announce is not None:
                self._announce(model)
        return entry

    def _constructions(self, effort: Budget | None) -> Iterator[RBM]:
        request = self._request
        arguments = request.target, request.claim, request.activation, self._witness
        try:
            if request.method == "paper":
                yield from paper_models(*arguments)
            else:
                lighten = request.optimize != "units"
                yield from candidates(
                    *arguments, request.seed, max_weight=request.max_weight, lighten=lighten, effort=effort
                )
        except (OverflowError, FloatingPointError):
            # Targets near the end of float64's range overflow on the way, which leaves no more candidates.
            return
        except LimitError as refusal:
            self._refusal = refusal

    def _precision_error(self, failed: Entry | None) -> PrecisionError:
        """Explain a failure, with an eps that has itself been compiled and proved."""
        claim = self._request.claim
        cause = f"float64 cannot deliver {claim} for this target"
        eps = claim.size
        for _ in range(_EPS_RETRIES if claim.kind == "eps" else 0):
            if failed is None or not math.isfinite(_error_of(failed)):
                break
            eps = float(Context(prec=2, rounding=ROUND_CEILING).create_decimal(max(1.5 * _error_of(failed), 2 * eps)))
            retry = Contest(replace(self._request, claim=replace(claim, size=eps)), self._names, self._witness)
            retry._construct(None)
            if retry.best is not None:
                return PrecisionError(f"{cause}; it can deliver eps = {eps:g}", eps)
            failed = retry._imprecise
        return PrecisionError(f"{cause}: its weights are too large to round. {_SMALLER_WEIGHTS}")


def _error_of(entry: Entry) -> float:
    return math.inf if entry.proof.error_bound is None else entry.proof.error_bound
