"""Compares a model with a model, a target or samples."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from hardplus._api.arguments import NO_TARGET_OPTIONS, Encodings, Evidence, TargetLike, as_reading, as_target, name_of
from hardplus._api.jobs import as_job, as_subject
from hardplus._api.sampling import Samples
from hardplus._compare.distributions import OfModel, distribution_of
from hardplus._compare.divergences import LEVEL, MEASURES, divergences
from hardplus._compare.goodness import Misfit, goodness_of_fit
from hardplus._core.errors import InputError, UnsatisfiableError
from hardplus._exact.queries import Job
from hardplus._formats.reads import Columns, read_reads
from hardplus._formats.source import PathLike
from hardplus._formats.targets import opened_once, samples_or_target
from hardplus._model import RBM, as_rbm
from hardplus._support.arguments import Seed, as_seed, check_choice
from hardplus._support.budget import Progress
from hardplus._support.display import Displayed
from hardplus._support.wording import counted
from hardplus._targets.codebook import Codebook
from hardplus._targets.target import Target

# The default time limits. Samples get less, since chains can stand in for exact draws.
_SECONDS = {"target": 600.0, "samples": 60.0}
_LABELS = ("KL(other || model)", "KL(model || other)", "total variation", "fidelity")


@dataclass(frozen=True)
class Comparison(Displayed):
    """How far a model p is from a distribution q, or from samples. What does not apply is None.

    Attributes:
        kind: what the other side was taken for: "model", "target" or "samples".
        other: what it was understood to say.
        method: for a distribution, "enumerate" (every state), "list" (every allowed state), "identical" (the two differ
            only in their offsets) or "sample". For samples, what they were held against: "exact" draws, or chains
            with the help of the model's "target", or plain "gibbs" chains.
        exact: whether the divergences are sums and not estimates. For samples, whether the method is "exact".
        kl_divergence: the mean of ln(q / p) under q, in nats.
        reverse_kl_divergence: the mean of ln(p / q) under p. It is infinite if q forbids any state.
        total_variation: half the sum of |p - q|.
        fidelity: the square of the sum of sqrt(p q).
        forbidden_probability: if q forbids any state, the probability of all those under p.
        intervals: for estimates, by the name of each of the four measures, the range that holds it.
        level: the confidence of each interval.
        p_value: for samples. It is uniform between 0 and 1 if they are independent draws of the model.
        misfits: for samples with a p-value of 0.01 or less, what stands out, the furthest first.
        rows: how many rows were tested, or drawn from each side for an estimate.
        seed: the number that gives this result again.
    """

    kind: str
    other: str
    method: str
    exact: bool
    kl_divergence: float | None = None
    reverse_kl_divergence: float | None = None
    total_variation: float | None = None
    fidelity: float | None = None
    forbidden_probability: float | None = None
    intervals: Mapping[str, tuple[float, float]] | None = None
    level: float | None = None
    p_value: float | None = None
    misfits: tuple[Misfit, ...] = ()
    rows: int | None = None
    seed: int = 0
    warnings: tuple[str, ...] = ()

    def _in_words(self) -> dict[str, str]:
        """Return each divergence under its label, for the command and the report."""
        rows = {}
        for name, label in zip(MEASURES, _LABELS, strict=True):
            if (value := getattr(self, name)) == math.inf:
                share = f"{self.forbidden_probability:.3g}" if self.forbidden_probability else "nearly 0"
                rows[label] = (
                    f"infinite, since the other forbids some states. The model gives those probability {share}"
                )
            elif self.intervals is None:
                rows[label] = f"{value:.8g}"
            else:
                rows[label] = "{:.5g}, from {:.5g} to {:.5g}".format(value, *self.intervals[name])
        return rows


def compare(
    model: RBM | PathLike,
    other: TargetLike | Samples | ArrayLike,
    *,
    kind: str = "auto",
    seed: Seed = 0,
    threads: int | None = None,
    time_limit: float | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
    progress: Progress | None = None,
) -> Comparison:
    """Measure how far a softplus model is from a model or a target, or test whether samples are draws of it.

    >>> import hardplus
    >>> model = hardplus.RBM([[2.0], [-1.0]], visible_bias=[0.0, 0.5], hidden_bias=[-1.0])
    >>> result = hardplus.compare(model, "symmetric:0,0,0")
    >>> result.exact, round(result.total_variation, 4)
    (True, 0.1841)
    >>> rows = hardplus.sample(model, 1000, seed=0).states
    >>> rows[:, 1] = 0
    >>> result = hardplus.compare(model, rows)
    >>> result.p_value < 1e-6, result.misfits[0].where
    (True, 'x2')

    Args:
        model: an `RBM` or a model file. Any auxiliary units are summed out.
        other: a model or a target, as in `verify`; or samples, as in `decode` or as `sample` returns them.
        kind: "target" or "samples" says what `other` is. By default, rows of bits are samples, with or without counts,
            and a table with any other column of values is a target.
        seed: for an estimate or a test.
        threads: all cores by default. Any number gives the same result.
        time_limit: in estimated seconds of one core, and not a deadline. No sum and no exact draws that would take
            longer are begun. 600 by default, and 60 for samples.
        format, beta, pla_output, evidence, encoding: for a target, as in `load_target`.
        progress: called with the states done and the states in all, for each sum in turn.

    Raises:
        InputError: bad input, a model that is not softplus, or a target that allows no state.
        LimitError: the states are too many to sum, and one side has no exact samples.
    """
    check_choice(kind, "kind", ("auto", "target", "samples"))
    options: dict[str, Any] = {
        "format": format,
        "beta": beta,
        "pla_output": pla_output,
        "evidence": evidence,
        "encoding": encoding,
    }
    reading, seed = as_reading(model), as_seed(seed)
    codebook = as_subject(reading.model, None).codebook
    source = other.states if isinstance(other, Samples) else opened_once(other)
    kind, doubts = samples_or_target(source, format, codebook.names) if kind == "auto" else (kind, ())
    job = as_job(
        "auto", threads, "cpu", None, None, None, _SECONDS[kind] if time_limit is None else time_limit, progress
    )
    # Threads would change the order of sums, and on a busy machine they slow small products down.
    with threadpool_limits(1):
        if kind == "samples":
            if options | {"format": None} != NO_TARGET_OPTIONS:
                cause = (
                    "the target options do not apply to samples; to take their frequencies as a target, add --as target"
                )
                raise InputError(cause, name_of(other))
            return _with_samples(reading.model, codebook, source, job, seed, reading.warnings)
        try:
            return with_target(reading.model, as_target(source, **options), job, seed, reading.warnings + doubts)
        except UnsatisfiableError as error:
            raise InputError(error.cause, name_of(other)) from error


def with_target(model: RBM, target: Target, job: Job, seed: int, warnings: tuple[str, ...] = ()) -> Comparison:
    term, ours = target._graph.model_term, OfModel(job, model)
    # Another model's auxiliary units are its own affair, and stay in their places.
    theirs = 0 if term is None else as_rbm(term.model).auxiliary
    names = model.names[: ours.visible] + target.names[target.visible - theirs :]
    matched = target._in_order_of(names, None if theirs else model._carried.codebook)
    found = divergences(ours, distribution_of(matched, job), np.random.default_rng(seed))
    measures: dict[str, Any] = dict(zip(MEASURES, found.values, strict=True))
    return Comparison(
        "target" if term is None else "model",
        matched.description,
        found.method,
        found.intervals is None,
        **measures,
        forbidden_probability=found.forbidden_probability,
        intervals=found.intervals,
        level=None if found.intervals is None else LEVEL,
        rows=found.draws,
        seed=seed,
        warnings=tuple(dict.fromkeys(warnings + matched.warnings + found.warnings)),
    )


def _with_samples(
    model: RBM, codebook: Codebook, samples: Any, job: Job, seed: int, warnings: tuple[str, ...]
) -> Comparison:
    if not codebook.visible:
        raise InputError("the model has no visible units, so there is nothing to test")
    reads = read_reads(samples, Columns(codebook, [codebook.visible, model.visible, model.visible + model.hidden]))
    states = np.ascontiguousarray(reads.states)
    found = goodness_of_fit(OfModel(job, model), states, reads.counts, reads.in_order, seed)
    total = len(states) if reads.counts is None else int(reads.counts.sum())
    return Comparison(
        "samples",
        f"samples, {counted(codebook.visible, 'bit')}, {counted(total, 'row')}",
        found.method,
        found.method == "exact",
        p_value=found.p_value,
        misfits=found.misfits,
        rows=found.rows,
        seed=seed,
        warnings=warnings + reads.warnings + found.warnings,
    )
