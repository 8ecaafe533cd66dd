"""Compiles a target, and calls nothing proved that the checker has not proved."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from hardplus._analysis.relaxation import relaxation_time
from hardplus._api.arguments import Evidence, TargetLike, as_target, name_of
from hardplus._api.contest import OBJECTIVES, Contest
from hardplus._bounds.table import all_bounds, strongest
from hardplus._core.errors import InputError, LimitError, UnsatisfiableError
from hardplus._core.network import Activation
from hardplus._fitting.best_effort import likeliest
from hardplus._fitting.options import CompileOptions
from hardplus._fitting.whole import refuse_slow_mixing
from hardplus._formats.atomic import check_distinct, write_atomically
from hardplus._formats.model_file import encode_model
from hardplus._formats.models import check_destination
from hardplus._formats.source import PathLike
from hardplus._model import ACTIVATIONS, RBM
from hardplus._prover.witness import find_witness
from hardplus._support.arguments import Seed, as_claim, as_seed, check_choice, positive, whole_number
from hardplus._support.budget import PATIENCE, Budget, Progress
from hardplus._support.display import Displayed
from hardplus._targets.target import Target

_DEFAULT_WORK = 3.0
# With `best_effort`, the share of the effort that goes to looking for a proved model first.
_PROOF_SHARE = 0.3


@dataclass(frozen=True)
class Compilation(Displayed):
    """A model, and what the checker proved of it.

    Attributes:
        model: the model, as it is stored in its file.
        target: the target, as it was understood.
        verdict: "proved", or "unproved" for a best effort. Otherwise, where there is no proof, `compile` raises.
        error_bound: under eps, a proven bound on both the error and the forbidden probability.
        margin: under a margin claim, the proven margin.
        conditional: whether `error_bound` assumes that some state is allowed, none being known.
        lower_bound: a number of hidden units that no model meeting the claim can go below.
        relaxation_time: that of block Gibbs in sweeps, if mixing was optimized.
        kl_divergence: for a best effort, KL(target || model) in nats, summed over every state.
        total_variation: for a best effort, the total variation distance from the target.
    """

    model: RBM
    target: Target
    verdict: Literal["proved", "unproved"]
    error_bound: float | None
    margin: float | None
    conditional: bool
    lower_bound: int = 0
    relaxation_time: float | None = None
    kl_divergence: float | None = None
    total_variation: float | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the user should know of how the target was read."""
        return self.target.warnings


def compile(
    target: TargetLike,
    *,
    eps: float | None = None,
    margin: float | None = None,
    activation: str = "softplus",
    method: str = "auto",
    optimize: str = "units",
    max_units: int | None = None,
    max_weight: float | None = None,
    time_limit: float | None = None,
    best_effort: bool = False,
    seed: Seed = 0,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    output: PathLike | None = None,
    progress: Progress | None = None,
    on_proved: Callable[[RBM], None] | None = None,
) -> Compilation:
    """Build a small model of a target and prove it.

    Args:
        target: a `Target`, a name such as "parity:64", a file, or a model to shrink.
        eps: the claim |g - f| <= eps, with probability at most eps on forbidden states. 1e-3 by default.
        margin: instead, the claim g >= margin on allowed states and g <= -margin on the others.
        activation: "softplus", "hardplus" or "threshold".
        method: "construct", "fit", "auto" for the better of the two, or "paper" for Martens et al.'s Theorem 7.
        optimize: what to make small: "units", "weights" (the largest) or "mixing" (the relaxation time of Gibbs).
        max_units: the most hidden units to accept.
        max_weight: the largest absolute weight to accept.
        time_limit: seconds to search for. Ctrl-C then ends the search, and the best model so far is returned.
        best_effort: if no model of `max_units` units is proved, return the one of maximum likelihood.
        seed: for the search. Without a time limit, the same seed gives the same model.
        format, beta, pla_output, evidence: as in `load_target`.
        output: a file for the very bytes that were checked.
        progress: under a time limit, called with the milliseconds gone and those in all.
        on_proved: called with each proved model that is the best so far.

    Raises:
        InputError: bad input, or a target that allows no state.
        PrecisionError: float64 cannot deliver the claim.
        LimitError: no model was found within the limits, or a lower bound shows that there is none.
    """
    claim = replace(as_claim(eps, margin), keeps_mode=True)
    check_choice(activation, "activation", ACTIVATIONS)
    check_choice(method, "method", ("auto", "construct", "fit", "paper"))
    check_choice(optimize, "optimize", OBJECTIVES)
    units = math.inf if max_units is None else whole_number(max_units, "max_units", 0)
    weight = math.inf if max_weight is None else positive(max_weight, "max_weight")
    effort = _effort(time_limit, progress)
    name = name_of(target)
    by_sign = claim.kind == "margin"
    understood = as_target(target, format, beta=beta, pla_output=pla_output, evidence=evidence, by_sign=by_sign)
    request = CompileOptions(
        understood._graph, claim, Activation(activation), method, optimize, units, weight, as_seed(seed)
    )
    _check_combination(request, best_effort)
    if output is not None:
        _check_output(output, name)

    # Threads would change the order of sums, and with it the course of a search.
    with threadpool_limits(1), np.errstate(under="ignore"):
        try:
            result, data = _search(understood, request, effort, best_effort, on_proved)
        except UnsatisfiableError as error:
            raise InputError(error.cause, name) from error
    if output is not None:
        write_atomically(output, data)
    return result


def _search(
    target: Target, request: CompileOptions, effort: Budget, best_effort: bool, on_proved: Callable[[RBM], None] | None
) -> tuple[Compilation, bytes]:
    witness = find_witness(request.target)
    max_weight = request.max_weight if math.isfinite(request.max_weight) else None
    bound = strongest(all_bounds(request.target, request.claim, request.activation, max_weight, witness=witness))
    contest = Contest(request, target.names, witness, on_proved)
    if bound.units <= request.max_units:
        try:
            contest.run(bound.units, effort.part(_PROOF_SHARE) if best_effort else effort)
        except KeyboardInterrupt:
            if not effort.is_timed or contest.best is None:
                raise
    elif not best_effort:
        raise LimitError(
            f"impossible: every model needs at least {bound.units} hidden units ({bound.assumptions}), "
            f"because {bound.reason}"
        )

    if contest.best is not None:
        model, data, proof = contest.best
        result = Compilation(model, target, "proved", proof.error_bound, proof.margin, proof.conditional, bound.units)
    elif best_effort:
        fitted, divergence, variation = likeliest(request, target._rows, effort if effort.is_timed else None)
        model = replace(fitted, names=target.names)
        result = Compilation(model, target, "unproved", None, None, False, bound.units, None, divergence, variation)
        data = encode_model(model)
    else:
        raise contest.failure()
    return replace(result, relaxation_time=relaxation_time(model) if request.optimize == "mixing" else None), data


def _effort(time_limit: float | None, progress: Progress | None) -> Budget:
    if time_limit is None:
        return Budget(_DEFAULT_WORK, patience=PATIENCE)
    return Budget(time_limit=min(positive(time_limit, "time_limit"), 1e9), progress=progress)


def _check_combination(request: CompileOptions, best_effort: bool) -> None:
    if request.method == "fit" and request.activation == "threshold":
        raise InputError("threshold units have no slope to fit by: fit hardplus units, and convert the model")
    if request.activation != "softplus" and (best_effort or request.optimize == "mixing"):
        raise InputError(f"{'a best effort' if best_effort else 'mixing'} is about RBMs, so it takes softplus units")
    if best_effort and not math.isfinite(request.max_units):
        raise InputError("a best effort needs max_units, the size of the model to fit")
    if best_effort and (request.claim.kind == "margin" or request.optimize == "mixing"):
        raise InputError("a best effort maximises the likelihood, so it cannot aim at a margin or at mixing")
    if request.optimize == "mixing":
        refuse_slow_mixing(request.target.visible, 0)


def _check_output(output: PathLike, source: str | None) -> None:
    check_destination(output)
    check_distinct(output, source, "the model would overwrite its own target")
