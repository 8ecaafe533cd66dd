"""Puts constructed and fitted models to the checker, and keeps the best that it proves."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

from hardplus._analysis.relaxation import relaxation_time
from hardplus._checker.verdict import Statement, Verdict
from hardplus._compiler.assembly import assemble
from hardplus._compiler.goal import Goal, largest_step, strict_floats
from hardplus._compiler.paper import paper_models
from hardplus._compiler.pieces import build_promising
from hardplus._compiler.plans import plans
from hardplus._core.arrays import Bits
from hardplus._core.errors import LimitError, PrecisionError
from hardplus._fitting.problem import CompileOptions
from hardplus._fitting.whole import MAX_VARIABLES, most_variables, whole_fits
from hardplus._model import RBM
from hardplus._prover.verifying import by_certificate, decide
from hardplus._support.budget import PATIENCE, Budget

METHODS = ("auto", "construct", "fit", "paper")

_EPS_RETRIES = 5
AUXILIARY_ADVICE = "--auxiliary lowers them with a variable for each gate and carry"
_NO_SCORE = (math.inf, math.inf, math.inf)
_DEFAULT_WORK = 3.0
# What the fits of a large target's parts get at first.
_PART_WORK, _PART_PATIENCE = 0.5, 4
# How many times the spare work a plan may take that is only a fallback.
_FALLBACK_FACTOR = 20
# The ratio between the limits on weights that are tried in turn.
_LIMIT_RATIO = 4


def default_budget() -> Budget:
    """Return what a search gets without a time limit."""
    return Budget(_DEFAULT_WORK, patience=PATIENCE)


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


class Proved(NamedTuple):
    model: RBM
    verdict: Verdict


class Portfolio:
    """`witness` is an allowed state, if one is known. `on_proved` is called with each model that becomes `best`."""

    def __init__(
        self,
        options: CompileOptions,
        names: tuple[str, ...],
        witness: Bits | None,
        on_proved: Callable[[RBM], None] | None = None,
    ) -> None:
        self.best: Proved | None = None
        self.was_interrupted = False
        self._options, self._names, self._witness, self._on_proved = options, names, witness, on_proved
        self._score = _NO_SCORE
        # Why nothing may be proved: the least error of a construction, and the first limit that stood in the way.
        self._least_error: float | None = None
        self._refusal: LimitError | None = None

    def search(self, least_units: int, budget: Budget) -> None:
        """Try what the method allows. Under a time limit, Ctrl-C ends the search once there is a model to keep."""
        try:
            self._search(least_units, budget)
        except KeyboardInterrupt:
            if not budget.is_timed or self.best is None:
                raise
            self.was_interrupted = True

    def failure(self) -> LimitError:
        """Explain why nothing was proved."""
        if self._least_error is None and self._refusal is not None:
            return self._refusal
        if self._least_error is None and self._options.method == "fit":
            return LimitError("not found: no fit met the claim, though a longer search or a construction may")
        cause = f"float64 cannot deliver {self._options.claim} for this target"
        if (eps := self._achievable_eps()) is not None:
            return PrecisionError(f"{cause}; it can deliver eps = {eps:g}", eps)
        return PrecisionError(f"{cause}: its weights are too large to round; {AUXILIARY_ADVICE}")

    def _search(self, least_units: int, budget: Budget) -> None:
        options = self._options
        is_small = options.target.visible <= most_variables(options, budget)
        if options.method in ("construct", "paper"):
            self._construct(None)
            return
        if options.method == "auto" or not is_small:
            self._construct_with_fitted_parts(budget, 0.2 if is_small else 1.0)
        fits = whole_fits(options, self.best and self.best.model, least_units, budget)
        # Under a time limit each is proved at once, so that there is one to keep at any moment.
        for model in fits if budget.is_timed else reversed(list(fits)):
            self._check(model)

    def _construct_with_fitted_parts(self, budget: Budget, share: float) -> None:
        # Even under a time limit the first model comes soon, so that there is one to keep.
        parts = budget.part(1.0, _PART_PATIENCE, most=_PART_WORK)
        self._construct(parts)
        if self._options.method == "fit" and not parts.spent:
            self.best, self._score, self._least_error = None, _NO_SCORE, None
            self._refusal = LimitError(
                f"not found: a target is fitted whole only up to {MAX_VARIABLES} variables, and this one has "
                f"{self._options.target.visible} and no small part worth fitting; the method auto would construct it"
            )
        longer, earlier = budget.part(share), 0.0
        # Try ever more patience, for as long as the parts make use of it.
        while budget.is_timed and earlier < parts.spent < longer.left:
            earlier, parts = parts.spent, longer.part(1.0, 8 * parts.patience)
            self._construct(parts)

    def _construct(self, budget: Budget | None) -> None:
        options = self._options
        for model in self._constructed(budget):
            if not self._is_within_limits(model):
                self._refusal = self._refusal or LimitError(
                    f"not found within the limits, though such a model may exist: the first construction has "
                    f"{model.hidden} hidden units and weights up to {model.max_weight:.6g}"
                )
                if options.optimize == "units" and model.hidden > options.max_units:
                    break
            elif (verdict := self._check(model)) is not None and verdict.verdict != "proved":
                self._least_error = min(self._least_error or math.inf, verdict.error_bound or math.inf)
            elif options.optimize != "mixing":
                # They come best first.
                break
        if (own := options.model) is not None and own.activation == options.activation and options.method != "paper":
            self._check(replace(own, certificate=None))

    def _is_within_limits(self, model: RBM) -> bool:
        return model.hidden <= self._options.max_units and model.max_weight <= self._options.max_weight

    def _check(self, model: RBM) -> Verdict | None:
        """Put a model to the checker, unless it would be no gain."""
        options = self._options
        score = (OBJECTIVES[options.optimize](model), model.hidden, model.max_weight)
        if score >= self._score or not self._is_within_limits(model):
            return None
        model = replace(model, names=self._names)
        statement = Statement(model, options.target, options.claim)
        verdict = decide(statement, lambda: self._witness) if model.certificate is None else by_certificate(statement)
        if verdict.verdict == "proved":
            self.best, self._score = Proved(model, verdict), score
            if self._on_proved is not None:
                self._on_proved(model)
        return verdict

    def _achievable_eps(self) -> float | None:
        """Return an eps that has itself been compiled and proved."""
        claim, error = self._options.claim, self._least_error
        for _ in range(_EPS_RETRIES if claim.kind == "eps" else 0):
            if error is None or not math.isfinite(error):
                break
            eps = Context(prec=2, rounding=ROUND_CEILING).create_decimal(max(1.5 * error, 2 * claim.size))
            claim = replace(claim, size=float(eps))
            retry = Portfolio(replace(self._options, claim=claim), self._names, self._witness)
            retry._construct(None)
            if retry.best is not None:
                return claim.size
            error = retry._least_error
        return None

    def _constructed(self, budget: Budget | None) -> Iterator[RBM]:
        """Yield models meant to meet the claim. `budget` is for fitting parts of the target."""
        options = self._options
        try:
            with strict_floats():
                goal = replace(
                    Goal.of(options.target, options.claim, options.activation), budget=budget, seed=options.seed
                )
            if options.method == "paper":
                yield from paper_models(options.target, goal, self._witness)
            else:
                yield from self._by_weight_limit(goal)
        except (OverflowError, FloatingPointError):
            # Targets near the end of float64's range overflow on the way, which leaves no more candidates.
            return
        except LimitError as refusal:
            self._refusal = self._refusal or refusal

    def _by_weight_limit(self, free: Goal) -> Iterator[RBM]:
        """Yield models that are built to keep `max_weight`, and then those built without a limit.

        Unless units are to be few, start from the smallest weights, and go on to fewer units and larger weights.
        """
        unlimited, max_weight = self._best_first(free), self._options.max_weight
        if (first := next(unlimited, None)) is None:
            return
        if self._options.optimize != "units":
            # No unit can do with much less than the largest step in the target, so the limits start there.
            # They leave room for the gap that a million softplus units need, and for rounding a unit's weights up.
            limit = largest_step(self._options.target, free) + free.gap(1e6) + 3
            yield from self._best_first(replace(free, max_weight=min(limit, max_weight), shares_units=False))
            while limit < min(first.max_weight, max_weight):
                yield from self._best_first(replace(free, max_weight=limit))
                limit *= _LIMIT_RATIO
        if first.max_weight > max_weight:
            yield from self._best_first(replace(free, max_weight=max_weight))
        yield first
        yield from unlimited

    def _best_first(self, goal: Goal) -> Iterator[RBM]:
        """Later models are larger, but may survive rounding better."""
        target = self._options.target
        with strict_floats():
            models = [
                each.then(lambda plan: assemble(plan, target.visible, goal, self._witness))
                for each in plans(target, goal)
            ]
            built, passed = build_promising(models, lambda model: _size(model, goal), goal.spare_work)
        yield from (model for _, model in built)
        for each in sorted(passed, key=lambda each: each.work):
            with strict_floats():
                model = each.build() if each.work <= _FALLBACK_FACTOR * goal.spare_work else None
            if model is not None and _size(model, goal) < math.inf:
                yield model


def _size(model: RBM, goal: Goal) -> float:
    if model.max_weight > goal.max_weight:
        return math.inf
    if not goal.shares_units:
        # Weights are to be small, and halving them is worth twice the units.
        return model.hidden * model.max_weight
    tie_break = (1 - 1 / (1 + model.max_weight)) / 2
    return model.hidden + tie_break
