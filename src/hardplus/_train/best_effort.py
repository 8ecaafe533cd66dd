"""The likeliest model of a given size, for a target that so few units cannot be proved to represent."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Floats, states_at
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._exact.executors import open_executor
from hardplus._fitting import network, problem
from hardplus._fitting.starts import Starts
from hardplus._fitting.whole import MAX_VARIABLES
from hardplus._model import RBM
from hardplus._support.budget import Budget
from hardplus._support.numerics import log_sum
from hardplus._targets.tables import listed_states, tabulate
from hardplus._train.moments import Distribution, from_model, to_model
from hardplus._train.problem import Problem
from hardplus._train.training import check_size, choose_method, train_exactly

# Without a time limit, restarts end when so many in a row have gained nothing.
_PATIENCE = 4


class Approximation(NamedTuple):
    model: RBM
    kl_divergence: float
    total_variation: float


def likeliest(
    options: problem.CompileOptions, sample_size: int | None, timed: Budget | None, threads: int | None
) -> Approximation:
    """Fit `max_units` units within the time of `timed`, which Ctrl-C cuts short, or else with the default budget."""
    hidden, rng = int(options.max_units), np.random.default_rng(options.seed)
    check_size(options.target.visible, hidden)
    choose_method("exact", options.target.visible, hidden, timed.left if timed else None)
    states, values = _allowed_states(options.target)
    log_shares = values - (target_log_z := log_sum(values))
    wanted = Distribution(states, np.exp(log_shares), sample_size or math.inf)
    with open_executor(threads) as executor:
        task = Problem(wanted, hidden, rng, executor, max_weight=options.max_weight)
        trained = train_exactly(
            task, timed or Budget(), _pruned(options, rng), patience=math.inf if timed else _PATIENCE
        )
        if trained.stopped == "interrupted" and not (timed and timed.is_timed):
            raise KeyboardInterrupt
        log_z = trained.log_z().value
        found = wanted.log_weights(trained.parameters, executor) - log_z
    divergence = float(wanted.shares @ np.maximum(log_shares - found, -1e300))
    variation = float(np.maximum(wanted.shares - np.exp(found), 0).sum())
    model = replace(to_model(trained.parameters), offset=target_log_z - log_z)
    return Approximation(model, max(divergence, 0.0), variation)


def _allowed_states(target: FactorGraph) -> tuple[Bits, Floats]:
    if (listed := listed_states(target)) is not None:
        return listed
    if target.visible > MAX_VARIABLES:
        raise LimitError(
            f"exact gradients need every allowed state, so a best effort takes a sample, or a target of up to "
            f"{MAX_VARIABLES} variables; this one has {target.visible}"
        )
    with np.errstate(all="ignore"):
        table = tabulate(target)
    numbers = np.flatnonzero(np.isfinite(table))
    if not np.all(table < np.inf):
        raise LimitError("the target's log-weights are more than float64 can hold")
    if not len(numbers):
        raise UnsatisfiableError
    return states_at(numbers, target.visible), table[numbers]


def _pruned(options: problem.CompileOptions, rng: np.random.Generator) -> Floats | None:
    """Return what is left of a model that is the target, once its least useful units are gone."""
    model = options.model
    if model is None or not model.activation.is_soft or model.hidden < options.max_units:
        return None
    values = tabulate(options.target)
    starts = Starts(problem.Problem(values, values), rng)
    rest = starts.pruned(network.from_model(model), model.hidden - int(options.max_units))
    return from_model(network.to_model(rest, Activation.SOFTPLUS))
