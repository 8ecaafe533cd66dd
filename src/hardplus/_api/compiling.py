"""Compiles a target, and calls nothing proved that the checker has not proved."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from hardplus._analysis.ising import Footprint, footprint_of
from hardplus._analysis.relaxation import relaxation_time
from hardplus._api.arguments import Encodings, Evidence, TargetLike, as_target, name_of
from hardplus._bounds.table import all_bounds, strongest
from hardplus._compiler.portfolio import AUXILIARY_ADVICE, METHODS, OBJECTIVES, Portfolio, default_budget
from hardplus._core.errors import InputError, LimitError, UnsatisfiableError
from hardplus._core.network import Activation
from hardplus._fitting.problem import CompileOptions
from hardplus._fitting.whole import refuse_slow_mixing
from hardplus._formats.atomic import check_distinct, write_atomically
from hardplus._formats.model_file import decode_model, encode_model, without_target
from hardplus._formats.models import check_destination
from hardplus._formats.source import PathLike
from hardplus._hardware.circuit import has_wide_sums, narrow_circuit
from hardplus._hardware.designs import HardwareOptions, Problem
from hardplus._hardware.search import best_model, hardware_budget
from hardplus._model import ACTIVATIONS, RBM, Carried
from hardplus._prover.rewrites import with_definitions
from hardplus._prover.witness import find_witness
from hardplus._support.arguments import Seed, as_claim, as_seed, check_choice, positive, whole_number
from hardplus._support.budget import Budget, Progress
from hardplus._support.display import Displayed
from hardplus._support.names import with_auxiliary
from hardplus._targets.storage import can_pack
from hardplus._targets.target import Target

# With `best_effort`, the share of the budget that goes to looking for a proved model first.
_PROOF_SHARE = 0.3
_HUGE_WEIGHT = 1e6


@dataclass(frozen=True)
class Compilation(Footprint, Displayed):
    """A model, and what the checker proved of it.

    Attributes:
        model: the model, as it is stored in its file.
        target: the target, as it was understood.
        verdict: "proved", or "unproved" for a best effort. Otherwise, where there is no proof, `compile` raises.
        error_bound: under eps, a proven bound on both the error and the forbidden probability. For a ground state,
            on how far its f is from the best.
        margin: under a margin claim, the proven margin.
        conditional: whether `error_bound` assumes that some state is allowed, none being known.
        lower_bound: a number of hidden units that no model meeting the claim can go below.
        relaxation_time: that of block Gibbs in sweeps, if mixing was optimized.
        kl_divergence: for a best effort, KL(target || model) in nats, summed over every state.
        total_variation: for a best effort, the total variation distance from the target.
        path: the file that was written, if one was.
        note: advice on the options, if there is any.
        spins, auxiliary, max_degree, max_coupling, max_field: of the Ising form, as in `inspect`.
        gap: for a ground state, how far below the greatest g every forbidden state lies, at least.
        scale: for a ground state, g is about this many times f, plus a constant, on the allowed states.
        penalty: for a ground state, what one violation costs, in units of f. None if nothing is forbidden.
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
    path: str | None = None
    note: str | None = None
    gap: float | None = None
    scale: float | None = None
    penalty: float | None = None

    @property
    def visible(self) -> int:
        """The model's number of visible units."""
        return self.model.visible

    @property
    def hidden(self) -> int:
        """The model's number of hidden units."""
        return self.model.hidden

    @property
    def activation(self) -> Activation:
        """The model's activation."""
        return self.model.activation

    @property
    def max_weight(self) -> float:
        """The model's largest absolute weight."""
        return self.model.max_weight

    @property
    def warnings(self) -> tuple[str, ...]:
        """What the user should know of how the target was read."""
        return self.target.warnings


def compile(
    target: TargetLike,
    *,
    eps: float | None = None,
    margin: float | None = None,
    ground_state: bool = False,
    bits: int | None = None,
    field_bits: int | None = None,
    max_degree: int | None = None,
    penalty: float | None = None,
    auxiliary: bool = False,
    activation: str | None = None,
    method: str = "auto",
    optimize: str = "units",
    max_units: int | None = None,
    max_weight: float | None = None,
    time_limit: float | None = None,
    best_effort: bool = False,
    seed: Seed = 0,
    threads: int | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
    output: PathLike | None = None,
    progress: Progress | None = None,
    on_proved: Callable[[RBM], None] | None = None,
    bare: bool = False,
) -> Compilation:
    """Build a small model of a target and prove it.

    >>> import hardplus
    >>> result = hardplus.compile("parity:8", eps=1e-6, method="construct")
    >>> result.verdict, result.hidden, result.error_bound <= 1e-6
    ('proved', 10, True)
    >>> chip = hardplus.compile("multiplier:3", bits=4, max_degree=6, method="construct")
    >>> chip.verdict, chip.max_coupling <= 7, chip.max_degree
    ('proved', True, 6)

    Args:
        target: a `Target`, a name such as "parity:64", a file, a model to shrink, or an array: a table of
            log-weights or of truth values or, in two dimensions, rows of bits.
        eps: the claim |g - f| <= eps, with probability at most eps on forbidden states. 1e-3 by default.
        margin: instead, the claim g >= margin on allowed states and g <= -margin on the others.
        ground_state: instead, the claim that each state of greatest g is allowed, with an f within eps of the best.
            The model may then have auxiliary visible units. Each of the next four arguments implies it.
        bits: in spins, couplings and fields are whole numbers of size at most 2^(bits - 1) - 1.
        field_bits: the same for the fields alone.
        max_degree: the most couplings that a spin may have.
        penalty: the cost of a violation, in units of f. By default it is chosen, from those that can be proved.
        auxiliary: under eps, break up wide terms with auxiliary visible units. Each allowed state has one extension,
            so Z is kept.
        activation: "softplus", "hardplus" or "threshold". By default the first, and for a ground state the second.
        method: "construct", "fit", "auto" for the better of the two, or "paper" for Martens et al.'s Theorem 7.
            For a ground state, "construct" takes the first design that fits, and "auto" the one that anneals best.
        optimize: what to make small: "units", "weights" (the largest) or "mixing" (the relaxation time of Gibbs).
        max_units: the most hidden units to accept.
        max_weight: the largest absolute weight to accept.
        time_limit: seconds to spend searching for a better model; a first construction may take longer. Ctrl-C
            then ends the search, and the best model so far is returned.
        best_effort: if no model of `max_units` units is proved, return the one of maximum likelihood.
        seed: for the search. Without a time limit, the same seed gives the same model.
        threads: the most threads to use. It never changes the result, and only a best effort uses more than one.
        format, beta, pla_output, evidence, encoding: how to read the target, as in `load_target`.
        output: a file for the model, which holds the very numbers that were checked.
        progress: under a time limit, called with the milliseconds gone and those in all.
        on_proved: called with each proved model that is the best so far.
        bare: leave the target out of the model. The rows of a sample are always left out.

    Raises:
        InputError: bad input, or a target that allows no state.
        PrecisionError: float64 cannot deliver the claim.
        LimitError: no model was found within the limits, or a lower bound shows that there is none.
    """
    ground_state = ground_state or (bits, field_bits, max_degree, penalty) != (None,) * 4
    claim = replace(as_claim(eps, margin, ground_state=ground_state), keeps_mode=True)
    activation = ("hardplus" if ground_state else "softplus") if activation is None else activation
    check_choice(activation, "activation", ACTIVATIONS)
    check_choice(method, "method", METHODS)
    check_choice(optimize, "optimize", OBJECTIVES)
    if threads is not None:
        whole_number(threads, "threads", 1)
    units = math.inf if max_units is None else whole_number(max_units, "max_units", 0)
    weight = math.inf if max_weight is None else positive(max_weight, "max_weight")
    hardware = HardwareOptions(
        claim.size,
        None if bits is None else _bits(bits, "bits"),
        None if field_bits is None else _bits(field_bits, "field_bits"),
        None if max_degree is None else whole_number(max_degree, "max_degree", 1),
        None if penalty is None else positive(penalty, "penalty"),
        units,
        weight,
    )
    if time_limit is None:
        budget = hardware_budget() if ground_state else default_budget()
    else:
        budget = Budget(time_limit=min(positive(time_limit, "time_limit"), 1e9), progress=progress)
    name, by_sign = name_of(target), claim.kind == "margin"
    loaded = as_target(
        target, format, beta=beta, pla_output=pla_output, evidence=evidence, encoding=encoding, by_sign=by_sign
    )
    options = CompileOptions(
        loaded._graph, claim, Activation(activation), method, optimize, units, weight, as_seed(seed)
    )
    _check_combination(options, best_effort, auxiliary)
    if output is not None:
        check_destination(output)
        check_distinct(output, name, "the model would overwrite its own target")

    # The last model that `on_proved` gets is the very one that is returned.
    @lru_cache(maxsize=1)
    def finished(model: RBM, *, is_proved: bool) -> RBM:
        variables = loaded._codebook if loaded._codebook.coded and not (bare or can_pack(loaded)) else None
        model = model._carrying(Carried(loaded, replace(claim, keeps_mode=False) if is_proved else None, (), variables))
        return without_target(model) if bare or not can_pack(loaded) else model

    # Threads would change the order of sums, and with it the course of a search.
    with threadpool_limits(1), np.errstate(under="ignore"):
        try:
            announce = on_proved and (lambda new: on_proved(finished(new, is_proved=True)))
            if ground_state:
                result = _for_hardware(loaded, options, hardware, budget, announce)
            elif auxiliary:
                result = _with_auxiliary(loaded, options, budget, announce)
            else:
                result = _search(loaded, options, budget, best_effort, threads, announce)
        except UnsatisfiableError as error:
            raise InputError(error.cause, name) from error
        sweeps = relaxation_time(result.model) if optimize == "mixing" else None
    result = replace(result, model=finished(result.model, is_proved=result.verdict == "proved"))
    if output is not None:
        write_atomically(output, _encoded(result.model))
    path = None if output is None else os.fspath(output)
    note = None if ground_state else _note(result.model, options)
    return replace(result, relaxation_time=sweeps, path=path, note=note, **vars(footprint_of(result.model)))


def _bits(value: int, name: str) -> int:
    if (bits := whole_number(value, name, 2)) > 64:
        raise InputError(f"{name} must be from 2 to 64, not {bits}")
    return bits


def _check_combination(options: CompileOptions, best_effort: bool, auxiliary: bool) -> None:
    if options.claim.kind == "ground state":
        if options.activation is not Activation.HARDPLUS:
            raise InputError("an annealer minimises over the hidden spins, so a ground state takes hardplus units")
        if best_effort or options.method in ("fit", "paper") or options.optimize != "units":
            raise InputError(
                "a model for hardware is constructed, and chosen by how well it anneals, so it takes no best effort, "
                "no choice of optimize, and only the methods auto and construct"
            )
    elif auxiliary and (best_effort or options.claim.kind == "margin"):
        raise InputError(f"{'a best effort' if best_effort else 'a margin'} leaves no room for auxiliary variables")
    if options.method == "fit" and options.activation.is_step:
        raise InputError("threshold units have no slope to fit by: fit hardplus units, and convert the model")
    if not options.activation.is_soft and (best_effort or options.optimize == "mixing"):
        raise InputError(f"{'a best effort' if best_effort else 'mixing'} is about RBMs, so it takes softplus units")
    if best_effort and not math.isfinite(options.max_units):
        raise InputError("a best effort needs max_units, the size of the model to fit")
    if best_effort and (options.claim.kind == "margin" or options.optimize == "mixing"):
        raise InputError("a best effort maximises the likelihood, so it cannot aim at a margin or at mixing")
    if options.optimize == "mixing":
        refuse_slow_mixing(options.target.visible, 0)


def _search(
    target: Target,
    options: CompileOptions,
    budget: Budget,
    best_effort: bool,
    threads: int | None,
    on_proved: Callable[[RBM], None] | None,
) -> Compilation:
    witness = find_witness(options.target)
    max_weight = options.max_weight if math.isfinite(options.max_weight) else None
    bound = strongest(all_bounds(options.target, options.claim, options.activation, max_weight, witness=witness))
    portfolio = Portfolio(options, target.names, witness, on_proved)
    if bound.units <= options.max_units:
        portfolio.search(bound.units, budget.part(_PROOF_SHARE) if best_effort else budget)
    elif not best_effort:
        raise LimitError(
            f"impossible: every model needs at least {bound.units} hidden units ({bound.assumptions}), "
            f"because {bound.reason}"
        )

    if portfolio.best is not None:
        model, proof = portfolio.best
        return Compilation(model, target, "proved", proof.error_bound, proof.margin, proof.conditional, bound.units)
    if not best_effort:
        raise portfolio.failure()
    # Most compilations never get here, and need not wait for this import.
    from hardplus._train.best_effort import likeliest

    fitted, divergence, variation = likeliest(options, target._rows, budget if budget.is_timed else None, threads)
    model = replace(fitted, names=target.names)
    return Compilation(model, target, "unproved", None, None, False, bound.units, None, divergence, variation)


def _for_hardware(
    target: Target,
    options: CompileOptions,
    hardware: HardwareOptions,
    budget: Budget,
    on_proved: Callable[[RBM], None] | None,
) -> Compilation:
    problem, search = Problem(options.target, find_witness(options.target)), options.method == "auto"
    model, proof, scale, penalty = best_model(problem, hardware, target.names, budget if search else None, options.seed)
    if on_proved is not None:
        on_proved(model)
    return Compilation(
        model, target, "proved", proof.error_bound, None, proof.conditional, gap=proof.gap, scale=scale, penalty=penalty
    )


def _with_auxiliary(
    target: Target, options: CompileOptions, budget: Budget, on_proved: Callable[[RBM], None] | None
) -> Compilation:
    """Compile the target's circuit. The lower bounds are about models without auxiliary units, so none is given."""
    circuit, witness = narrow_circuit(options.target), find_witness(options.target)
    names = with_auxiliary(target.names, circuit.size - target.visible)
    portfolio = Portfolio(
        replace(options, target=circuit.system.as_graph()),
        names,
        None if witness is None else circuit.extend(witness),
        on_proved and (lambda model: on_proved(with_definitions(model, circuit.rewrites))),
    )
    portfolio.search(0, budget)
    if portfolio.best is None:
        raise portfolio.failure()
    model, proof = portfolio.best
    model = with_definitions(model, circuit.rewrites)
    return Compilation(model, target, "proved", proof.error_bound, None, proof.conditional)


def _encoded(model: RBM) -> bytes:
    """Return the bytes of the model's file. A proof holds for them only if they read back as this very model."""

    def contents(each: RBM) -> object:
        places = [] if isinstance(each.weights, np.ndarray) else [each.weights.indices, each.weights.indptr]
        arrays = [*each.parameters.values(), *(array.astype(np.int64) for array in places)]
        return [(array.shape, array.tobytes()) for array in arrays], each.activation, each.names, each.certificate

    data = encode_model(model)
    if contents(decode_model(data)) != contents(model):
        raise LimitError("the model does not read back from its file as it was checked, so nothing was written")
    return data


def _note(model: RBM, options: CompileOptions) -> str | None:
    if options.claim.kind == "margin" and options.target.has_values:
        return "a margin is only about which states are allowed, so the target's log-weights were ignored; see --eps"
    can_narrow = options.claim.kind == "eps" and not model.auxiliary and has_wide_sums(options.target)
    if model.max_weight > _HUGE_WEIGHT and can_narrow:
        return f"weights this large defeat float32 and samplers; {AUXILIARY_ADVICE}, and --bits fits a device"
    if model.max_weight > _HUGE_WEIGHT and options.optimize == "units":
        return "weights this large defeat float32 and samplers; --optimize weights spends units to lower them"
    return None
