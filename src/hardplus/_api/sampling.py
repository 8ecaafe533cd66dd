"""Samples of a model's visible layer."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hardplus._api.arguments import Encodings, Evidence, TargetLike, name_of
from hardplus._api.jobs import as_job, as_softplus, as_subject, naming_the_cause
from hardplus._core.arrays import Bits
from hardplus._core.errors import InputError, LimitError
from hardplus._exact.conditioning import Conditioned
from hardplus._exact.executors import open_executor
from hardplus._exact.gpu import DEVICES, GIBBS_CAPABILITY, require_gpu
from hardplus._exact.queries import Job, exact_draws
from hardplus._exact.results import Evidenced, LogZ
from hardplus._formats.atomic import check_distinct, open_atomically
from hardplus._formats.data import check_destination, sample_writer
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._source.evidence import weigh_evidence
from hardplus._source.queries import Posed, target_draws
from hardplus._source.tolerance import naming_a_tolerance, posed_by, shortcut
from hardplus._support.arguments import Seed, as_seed, as_states, check_choice, whole_number
from hardplus._support.assignments import Given
from hardplus._support.budget import Progress
from hardplus._targets.codebook import Codebook

_CHAIN_METHODS = ("gibbs", "collapsed", "tempering")
_MOST_BITS = 1 << 36


@dataclass(frozen=True, eq=False)
class Samples(Evidenced):
    """Visible states, and how far to trust them. The fields from `r_hat` to `thin` are None for exact draws.

    Attributes:
        states: uint8, shape (count, visible), or no rows without `keep_states`. Row i is from chain i mod `chains`.
            A model's auxiliary units are left out.
        exact: whether the rows are independent draws from the model itself.
        warnings: in plain words, such as that the chains have not mixed.
        r_hat: the largest split R-hat. Infinite for chains stuck apart, and None if nothing varies.
        effective_size: how many independent draws the rows are worth, for the quantity that mixes worst.
        burn_in, thin: the sweeps before the first draw, and between draws.
        seed: the number that draws these samples again.
        samples, path: how many rows were drawn, and the file that they went to, if any.
        error_bound: under a tolerance, a proven bound on the total variation between a row and the model.
    """

    states: Bits = field(repr=False)
    method: str
    exact: bool
    warnings: tuple[str, ...] = ()
    r_hat: float | None = None
    effective_size: float | None = None
    chains: int | None = None
    burn_in: int | None = None
    thin: int | None = None
    seed: int | None = None
    samples: int | None = None
    path: str | None = None
    error_bound: float | None = None
    log_evidence_probability: float | None = None
    _codebook: Codebook | None = field(default=None, repr=False)

    @property
    def values(self) -> dict[Hashable, list[Any]]:
        """Each of the source's variables, by its label, with its value in each row, or None where it has no code."""
        codebook = self._codebook or Codebook(self.states.shape[1])
        return dict(zip(codebook.labels, codebook.decode(self.states)[0].T.tolist(), strict=True))


def sample(
    model: TargetLike,
    count: int,
    *,
    output: PathLike | None = None,
    keep_states: bool = True,
    method: str = "auto",
    given: Given = None,
    seed: Seed = None,
    chains: int | None = None,
    burn_in: int | None = None,
    thin: int | None = None,
    time_limit: float | None = None,
    threads: int | None = None,
    device: str = "cpu",
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    tolerance: float | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
) -> Samples:
    """Draw `count` visible states of a softplus model, or allowed states of a target.

    Args:
        model: a model or a target, as in `log_z`. A target's draws are always exact.
        output: a .npy file of bits to write, or a .csv or .tsv file in the source's variables.
        keep_states: if false, the rows go only to `output`, so that memory does not grow with `count`.
        method: "exact", "gibbs", "collapsed" or "tempering". "auto" is exact where that is in reach, and otherwise
            the first of the others whose chains mix.
        given: variables or bits to fix, as "x1=1,x4=0" or {"x1": 1, "x4": 0}.
        seed: a number or a NumPy generator, which decides the samples at any number of threads. Fresh by default.
        chains: 16 by default, and 4,096 on a GPU.
        burn_in: sweeps to discard. By default, as many as it takes to mix.
        thin: sweeps between draws. By default, enough to make them nearly independent.
        time_limit: in estimated seconds, and not a deadline. For chains it is the work of one core to spend, 30 by
            default. Exact draws that would take longer are not begun: 600 by default, and 3,600 under "exact".
        device: "cpu", or "cuda" for exact draws and "gibbs".
        workers, scheduler: a cluster for exact draws, as in `log_z`. Chains always run on this machine.
        tolerance: in total variation, as in `log_z`. No chain can keep one.
        format, beta, pla_output, evidence, encoding: for a target, as in `load_target`.

    Raises:
        InputError: bad input, or a model that is not softplus.
        LimitError: exact draws were asked for and are out of reach.

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> result = hardplus.sample(model, 1000, given="x2=1", seed=0)
        >>> result.exact, result.states.shape, int(result.states[:, 1].sum())
        (True, (1000, 2), 1000)
    """
    check_choice(method, "method", ("auto", "exact", *_CHAIN_METHODS))
    count, seed = whole_number(count, "the number of samples", 1), as_seed(seed)
    chains = None if chains is None else whole_number(chains, "chains", 1)
    burn_in = None if burn_in is None else whole_number(burn_in, "burn_in", 0)
    thin = None if thin is None else whole_number(thin, "thin", 1)
    if method == "exact" and (chains, burn_in, thin) != (None, None, None):
        raise InputError("chains, burn_in and thin are for Markov chains, and exact draws have none")
    if device == "cuda" and method in ("collapsed", "tempering"):
        raise InputError(f"method {method} runs on the CPU only")
    if (workers, scheduler) != (None, None) and method in _CHAIN_METHODS:
        raise InputError(f"method {method} runs on this machine: workers and scheduler are for exact draws")
    if tolerance is not None and method in _CHAIN_METHODS:
        raise InputError(f"a tolerance asks for a proven bound, and method {method} has none")
    job = as_job("auto", threads, device, workers, scheduler, None, time_limit, progress, tolerance)
    subject = as_subject(
        model, given, format=format, beta=beta, pla_output=pla_output, evidence=evidence, encoding=encoding
    )
    posed, codebook, start = subject.posed, subject.codebook, time.monotonic()
    if isinstance(posed, Posed) and (method in _CHAIN_METHODS or (chains, burn_in, thin) != (None, None, None)):
        raise InputError("Markov chains run on a model, and this is a target: compile it, or take exact draws")
    if max(count, chains or 0) * (1 + codebook.visible) > _MOST_BITS:
        raise LimitError("that many samples or chains would fill the memory or the disk: the limit is 2^36 bits")
    if output is not None:
        check_destination(output, codebook.names)
        check_distinct(output, model, "the samples would overwrite their own model")
    elif not keep_states:
        raise InputError("with keep_states=False the samples need an output")

    states, done = np.empty((count if keep_states else 0, codebook.visible), dtype=np.uint8), 0
    with ExitStack() as stack, naming_the_cause(subject, model):
        writer = None
        if output is not None:
            writer = sample_writer(stack.enter_context(open_atomically(output)), output, codebook, count)

        def take(block: Bits) -> None:
            nonlocal done
            rows = block[:, : codebook.visible]
            if keep_states:
                states[done : done + len(rows)] = rows
            if writer is not None:
                writer.write(rows)
            done += len(rows)

        fields, log_z = _draw(posed, job, take, method, count, seed, chains, burn_in, thin)
    # Draws from a model's target cannot part from it.
    drawn_from = (fields["method"] == "target" and isinstance(posed, Conditioned) and posed_by(posed)) or posed
    log_probability, doubts = weigh_evidence(drawn_from, job, time.monotonic() - start, log_z)
    fields["warnings"] = (
        (log_z or posed).warnings + fields.get("warnings", ()) + doubts + (writer.warnings if writer else ())
    )
    return Samples(
        states,
        **fields,
        seed=seed,
        samples=count,
        path=name_of(output),
        log_evidence_probability=log_probability,
        _codebook=codebook,
    )


def _draw(
    posed: Conditioned | Posed, job: Job, take: Callable[[Bits], None], method: str, count: int, seed: int, *chain: Any
) -> tuple[dict[str, Any], LogZ | None]:
    """Return the fields of `Samples` that tell how they were drawn, and any log Z that was found on the way."""
    if isinstance(posed, Posed):
        log_z = target_draws(posed, replace(job, tolerance=None), count, seed, take)
        return {"method": "exact", "exact": True, "error_bound": job.exact_error(0.0, "draws")}, log_z
    if way := shortcut(posed, job, "draws"):
        target_draws(way.posed, way.job, count, seed, take)
        return {"method": "target", "exact": False, "error_bound": way.log_z.error_bound}, way.log_z

    def take_free(block: Bits) -> None:
        take(posed.expand(block))

    # With no free units there is one state, and nothing for a chain to do.
    method = method if posed.model.visible and job.tolerance is None else "exact"
    error_bound = job.exact_error(0.0, "draws")
    with naming_a_tolerance(posed, job, "draws"):
        is_optional = method == "auto"
        if method not in _CHAIN_METHODS and (
            chosen := exact_draws(posed, job, count, seed, take_free, optional=is_optional)
        ):
            if chosen.error_bound:
                return {
                    "method": "pruned",
                    "exact": False,
                    "error_bound": max(chosen.error_bound, error_bound or 0),
                }, None
            return {"method": "exact", "exact": True, "error_bound": error_bound}, None
    # Imported late, since it starts numba.
    from hardplus._sampling.mcmc import ChainOptions, draw_from_chains

    drawn = draw_from_chains(posed.model, job, ChainOptions(method, count, seed, *chain), take_free)
    return {"exact": False, **drawn._asdict()}, None


def gibbs(
    model: RBM | PathLike,
    states: ArrayLike,
    sweeps: int = 1,
    *,
    seed: Seed = None,
    threads: int | None = None,
    device: str = "cpu",
) -> Bits:
    """Return new visible states, after `sweeps` of block Gibbs from each of `states`. It does not judge their mixing.

    Args:
        model: an `RBM` or a model file, softplus.
        states: bits of shape (chains, visible), or (visible,) for one chain. The result is uint8 of the same shape.
        sweeps: each draws the hidden layer and then the visible one.
        seed: fresh by default. A number and `states` decide the result, at any number of threads. To repeat a whole
            loop of calls, pass one NumPy generator to them all.
        device: "cpu" or "cuda".

    Example:
        >>> import hardplus
        >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
        >>> hardplus.gibbs(model, [[0, 0], [1, 1], [0, 1]], sweeps=10, seed=0).shape
        (3, 2)
    """
    sweeps, seed = whole_number(sweeps, "sweeps", 0), as_seed(seed)
    check_choice(device, "device", DEVICES)
    if device == "cuda":
        require_gpu(GIBBS_CAPABILITY)
    loaded = as_softplus(model)
    bits = as_states(states, loaded.visible)
    from hardplus._sampling.chains import advance_chains

    with open_executor(threads) as executor:
        return advance_chains(loaded, np.atleast_2d(bits), sweeps, seed, device, executor).reshape(bits.shape)
