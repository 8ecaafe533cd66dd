"""Learns a model from rows of bits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from hardplus._api.arguments import name_of
from hardplus._api.jobs import as_softplus
from hardplus._core.errors import InputError
from hardplus._exact.executors import open_executor
from hardplus._exact.results import LogZ
from hardplus._formats.atomic import check_distinct
from hardplus._formats.models import check_destination, save
from hardplus._formats.reads import Columns, read_reads, read_sample
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._support.arguments import Seed, as_seed, check_choice, positive, whole_number
from hardplus._support.budget import Budget, Progress
from hardplus._support.display import Displayed
from hardplus._support.names import default_names
from hardplus._targets.codebook import Codebook
from hardplus._train.moments import Distribution, from_model, to_model
from hardplus._train.problem import Problem
from hardplus._train.training import METHODS, check_size, choose_method, train_by_pcd, train_exactly

_HIDDEN = 16


@dataclass(frozen=True)
class Training(Displayed):
    """A trained model, and its likelihood in nats a row.

    Attributes:
        method: "exact" or "pcd", for the gradients.
        mean_log_likelihood: that of the training rows, as `score` gives it.
        validation_log_likelihood: that of the validation rows, if there were any.
        log_z: what both rest on. If it is not `exact`, they have the intervals `interval` and `validation_interval`.
        weight_decay: the one that was given, or inferred from the data.
        steps: the number of gradients that were taken.
        stopped: why: "converged", "validation" if those rows gained no more, "limit" or "interrupted".
        path: the file that was written, if one was.
    """

    model: RBM
    method: str
    mean_log_likelihood: float
    validation_log_likelihood: float | None
    log_z: LogZ
    rows: int
    weight_decay: float
    steps: int
    stopped: str
    seed: int
    path: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def visible(self) -> int:
        """The model's number of visible units."""
        return self.model.visible

    @property
    def hidden(self) -> int:
        """The model's number of hidden units."""
        return self.model.hidden

    @property
    def exact(self) -> bool:
        """Whether the likelihoods are exact, and not estimates."""
        return self.log_z.exact

    @property
    def interval(self) -> tuple[float, float] | None:
        """For an estimate, the 95% interval of `mean_log_likelihood`."""
        return self.log_z._interval_of(self.mean_log_likelihood)

    @property
    def validation_interval(self) -> tuple[float, float] | None:
        """For an estimate, the 95% interval of `validation_log_likelihood`."""
        value = self.validation_log_likelihood
        return None if value is None else self.log_z._interval_of(value)


def train(
    data: ArrayLike | PathLike,
    hidden: int | None = None,
    *,
    method: str = "auto",
    validation: ArrayLike | PathLike | None = None,
    start: RBM | PathLike | None = None,
    weight_decay: float | None = None,
    time_limit: float | None = None,
    seed: Seed = 0,
    threads: int | None = None,
    output: PathLike | None = None,
    progress: Progress | None = None,
    on_score: Callable[[float], None] | None = None,
) -> Training:
    """Learn an RBM from rows of bits, by maximum likelihood. Ctrl-C ends the run, and keeps the best model so far.

    >>> import hardplus
    >>> result = hardplus.train([[0, 0, 0], [1, 1, 1]] * 500, hidden=1)
    >>> result.method, result.exact, round(result.mean_log_likelihood, 1)
    ('exact', True, -0.7)

    Args:
        data: bits or spins of shape (rows, visible), a DataFrame, a dimod `SampleSet`, or a file of rows.
        hidden: the number of hidden units. By default 16, or those of `start`.
        method: "exact" sums the smaller layer for each gradient, and "pcd" runs Gibbs chains instead. "auto" is exact
            wherever that is in reach.
        validation: other rows. The model that is likeliest on them is kept, and the run ends when they gain no more.
        start: a model to go on from. Units are added to it, up to `hidden`.
        weight_decay: half this times the sum of the squared weights is taken off the mean log-likelihood. By default
            it is inferred from the data.
        time_limit: the seconds to search for, by the clock. A run that converges ends sooner. By default the work is
            counted, and comes to about a minute of one core at most.
        seed: without a time limit, the same seed gives the same model, at any number of threads.
        threads: all cores by default.
        output: a file for the model.
        progress: called with the amount done, and the most that there can be.
        on_score: called with the log-likelihood of each model that is the best so far, on `validation` if given.

    Raises:
        InputError: bad input, such as a cell that is no bit.
        LimitError: exact gradients were asked for and are out of reach, or the model would be too large.
    """
    check_choice(method, "method", METHODS)
    seed = as_seed(seed)
    if hidden is not None:
        hidden = whole_number(hidden, "hidden", 0)
    if weight_decay is not None:
        weight_decay = 0.0 if weight_decay == 0 else positive(weight_decay, "weight_decay, unless it is 0,")
    if time_limit is not None:
        time_limit = min(positive(time_limit, "time_limit"), 1e9)
    budget = Budget(time_limit=time_limit or np.inf, progress=progress)
    if output is not None:
        check_destination(output, "a trained model")
        for source in (data, validation):
            check_distinct(output, source, "the model would overwrite its own data")

    given = None if start is None else as_softplus(start)
    hidden = (_HIDDEN if given is None else given.hidden) if hidden is None else hidden
    if given is not None and given.hidden > hidden:
        raise InputError(f"the start has {given.hidden} hidden units, which is more than {hidden}", name_of(start))
    sample, names, warnings = _read(data, None if given is None else given.names)
    held_out, _, doubts = (None, None, ()) if validation is None else _read(validation, names)
    check_size(len(names), hidden)
    method = choose_method(method, len(names), hidden, time_limit)

    # BLAS's own threads would change the order of sums, and with it the course of a run.
    with open_executor(threads) as executor, threadpool_limits(1), np.errstate(under="ignore"):
        problem = Problem(
            sample, hidden, np.random.default_rng(seed), executor, held_out, weight_decay, report=on_score
        )
        parameters = None if given is None else from_model(given)
        if method == "exact":
            trained = train_exactly(problem, budget, parameters, restarts=given is None)
        else:
            trained = train_by_pcd(problem, budget, parameters)
        model = replace(to_model(trained.parameters), names=names)
        if output is not None:
            save(model, output)
        log_z = trained.log_z()
        likelihood = sample.mean_log_weight(trained.parameters, executor) - log_z.value
        held_out_likelihood = held_out.mean_log_weight(trained.parameters, executor) - log_z.value if held_out else None
    warnings += doubts + tuple(f"as to the likelihood, {doubt}" for doubt in log_z.warnings)
    warnings += ("training was interrupted, and this is the best model so far",) * (trained.stopped == "interrupted")
    course = trained.decay, trained.steps, trained.stopped, seed
    rows = int(sample.rows)
    return Training(model, method, likelihood, held_out_likelihood, log_z, rows, *course, name_of(output), warnings)


def _read(
    data: ArrayLike | PathLike, names: tuple[str, ...] | None
) -> tuple[Distribution, tuple[str, ...], tuple[str, ...]]:
    """Return the rows, the names of their columns, and any warnings. Names that are known pick the columns."""
    if names is None:
        reads, labels = read_sample(data)
        names = tuple(labels) or default_names(reads.states.shape[1])
    else:
        reads = read_reads(data, Columns(Codebook(len(names), names), [len(names)]))
    if not names:
        raise InputError("the data has no columns", name_of(data))
    return Distribution.of_rows(reads.states, reads.counts), names, reads.warnings
