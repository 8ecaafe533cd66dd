"""The likeliest model of a given size, for a target that so few units cannot be proved to represent."""

from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, states_at
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import ModelTerm
from hardplus._fitting.effort import PATIENCE, SECOND, Effort
from hardplus._fitting.likelihood import Distribution, distances, likelier_fits, step_work
from hardplus._fitting.moves import Moves
from hardplus._fitting.network import from_model, to_model
from hardplus._fitting.problem import Problem
from hardplus._fitting.request import Request
from hardplus._fitting.whole import MAX_VARIABLES
from hardplus._model import RBM, as_rbm
from hardplus._targets.tables import listed_states, tabulate

_MAX_PARAMETERS = 1_000_000
# By default a fit gets this many steps, even if that takes more than the usual work, up to the most.
_LEAST_STEPS, _USUAL_WORK, _MOST_WORK = 150, 4 * SECOND, 30 * SECOND


class Approximation(NamedTuple):
    model: RBM
    kl_divergence: float
    total_variation: float


def likeliest(request: Request, sample_size: int | None, timed: Effort | None) -> Approximation:
    """Fit `max_units` units within the time of `timed`, which Ctrl-C cuts short, or else with the default effort."""
    wanted, hidden = _distribution(request.target, sample_size or np.inf), int(request.max_units)
    visible, step = request.target.visible, step_work(wanted, hidden)
    if min(visible, hidden) > MAX_VARIABLES or visible * hidden > _MAX_PARAMETERS:
        raise LimitError(
            f"{visible} variables and {hidden} hidden units are too many for exact gradients: one of the layers can "
            f"have {MAX_VARIABLES} units at most, and the two {_MAX_PARAMETERS:,} weights"
        )
    if step * _LEAST_STEPS > _MOST_WORK and (timed is None or timed.left < 10 * step):
        raise LimitError(
            f"each exact gradient would take about {step / SECOND:.2g} s, and a fit takes hundreds: give a time limit "
            "that allows for them, or ask for fewer units"
        )
    effort = timed or Effort(max(_USUAL_WORK, _LEAST_STEPS * step), patience=PATIENCE)
    rng = np.random.default_rng(request.seed)
    networks: list[Floats] = []
    try:
        for network in likelier_fits(wanted, hidden, request.max_weight, effort, rng, _start(request, rng)):
            networks[:] = [network]
    except KeyboardInterrupt:
        if not (timed and networks):
            raise
    return Approximation(to_model(networks[0], request.activation), *distances(networks[0], wanted))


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


def _start(request: Request, rng: np.random.Generator) -> Floats | None:
    """Return what is left of a model that is the target, once its least useful units are gone."""
    match request.target.terms:
        case [ModelTerm(model, False)] if model.activation == "softplus" and model.hidden >= request.max_units:
            values = tabulate(request.target)
            return Moves(Problem(values, values), rng).pruned(
                from_model(as_rbm(model)), model.hidden - int(request.max_units)
            )
    return None
