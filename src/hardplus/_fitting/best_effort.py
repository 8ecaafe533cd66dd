"""The likeliest model of a given size, for a target that so few units cannot be proved to represent."""

from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, states_at
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import ModelTerm
from hardplus._fitting.likelihood import Distribution, distances, likelier_fits, step_work
from hardplus._fitting.moves import Moves
from hardplus._fitting.network import from_model, to_model
from hardplus._fitting.options import CompileOptions
from hardplus._fitting.problem import Problem
from hardplus._fitting.whole import MAX_VARIABLES
from hardplus._model import RBM, as_rbm
from hardplus._support.budget import PATIENCE, Budget
from hardplus._targets.tables import listed_states, tabulate

_MAX_PARAMETERS = 1_000_000
# By default a fit gets this many steps, even if that takes more than the usual work, up to the most.
_LEAST_STEPS, _USUAL_WORK, _MOST_WORK = 150, 4.0, 30.0


class Approximation(NamedTuple):
    model: RBM
    kl_divergence: float
    total_variation: float


def likeliest(options: CompileOptions, sample_size: int | None, timed: Budget | None) -> Approximation:
    """Fit `max_units` units within the time of `timed`, which Ctrl-C cuts short, or else with the default budget."""
    wanted, hidden = _distribution(options.target, sample_size or np.inf), int(options.max_units)
    visible, step = options.target.visible, step_work(wanted, hidden)
    if min(visible, hidden) > MAX_VARIABLES or visible * hidden > _MAX_PARAMETERS:
        raise LimitError(
            f"{visible} variables and {hidden} hidden units are too many for exact gradients: one of the layers can "
            f"have {MAX_VARIABLES} units at most, and the two {_MAX_PARAMETERS:,} weights"
        )
    if step * _LEAST_STEPS > _MOST_WORK and (timed is None or timed.left < 10 * step):
        raise LimitError(
            f"each exact gradient would take about {step:.2g} s, and a fit takes hundreds: give a time limit "
            "that allows for them, or ask for fewer units"
        )
    budget = timed or Budget(max(_USUAL_WORK, _LEAST_STEPS * step), patience=PATIENCE)
    rng = np.random.default_rng(options.seed)
    networks: list[Floats] = []
    try:
        for network in likelier_fits(wanted, hidden, options.max_weight, budget, rng, _start(options, rng)):
            networks[:] = [network]
    except KeyboardInterrupt:
        if not (timed and networks):
            raise
    return Approximation(to_model(networks[0], options.activation), *distances(networks[0], wanted))


def _distribution(target: FactorGraph, rows: float) -> Distribution:
    if (listed := listed_states(target)) is not None:
        return Distribution(*listed, rows)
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
    return Distribution(states_at(numbers, target.visible), table[numbers], rows)


def _start(options: CompileOptions, rng: np.random.Generator) -> Floats | None:
    """Return what is left of a model that is the target, once its least useful units are gone."""
    match options.target.terms:
        case [ModelTerm(model, False)] if model.activation == "softplus" and model.hidden >= options.max_units:
            values = tabulate(options.target)
            return Moves(Problem(values, values), rng).pruned(
                from_model(as_rbm(model)), model.hidden - int(options.max_units)
            )
    return None
