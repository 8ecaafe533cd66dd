"""Fits a whole target: decides whether that is worth trying, and with how many units."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import LimitError
from hardplus._fitting import mixing
from hardplus._fitting.fitter import Fitter
from hardplus._fitting.levels import level_fits
from hardplus._fitting.network import from_model, to_model
from hardplus._fitting.problem import CompileOptions, Problem
from hardplus._fitting.search import lower_weight_fits, lowered_weights, smaller_fits
from hardplus._model import RBM
from hardplus._support.budget import PATIENCE, Budget, SpentError
from hardplus._targets.tables import free_states, tabulate

# A fit is proved by visiting every state. These many variables are fitted always; by default, where a gain is likely;
# with a time limit; and on demand.
_ALWAYS, _IF_PROMISING, _IF_TIMED, MAX_VARIABLES = 16, 20, 22, 24
_MAX_UNITS = 2048
# Longer lists and larger constructions are slower to prune than a fit is to find afresh.
_LONGEST_LIST, _LARGEST_PRUNED = 100, 12
_LOWERING_SHARE, _LOWERING_WORK = 0.12, 0.05
# Spare units are added only up to this many parameters, or this many units in both layers for mixing.
_SPARE_PARAMETERS, _SPARE_MIXING_UNITS = 1500, 16


def whole_fits(options: CompileOptions, incumbent: RBM | None, least: int, budget: Budget) -> Iterator[RBM]:
    """Yield ever better models, until the budget is spent. `incumbent` is the best so far; `least` a lower bound."""
    if options.optimize == "units":
        with suppress(SpentError):
            for model in level_fits(options, _most_units(options, incumbent), budget.part(0.3)):
                if model.max_weight <= options.max_weight:
                    yield (incumbent := model)
    if incumbent is not None and incumbent.hidden <= (least if options.optimize == "units" else 0):
        return
    if (problem := _problem_of(options, incumbent, budget)) is None:
        return
    most = min(_most_units(options, incumbent), _MAX_UNITS)
    if options.optimize == "units" and incumbent is not None and problem.counted_units > most and not budget.is_timed:
        # The construction has beaten the count of parameters, by a structure that a search will seldom find.
        budget = budget.part(0.5)
    fitter = Fitter(problem, budget, np.random.default_rng(options.seed))
    search = _smallest if options.optimize == "units" else _with_spare_units
    with suppress(SpentError):
        yield from (
            to_model(network, options.activation) for network in search(options, fitter, incumbent, least, most)
        )


def most_variables(options: CompileOptions, budget: Budget) -> int:
    return MAX_VARIABLES if options.method == "fit" else _IF_TIMED if budget.is_timed else _IF_PROMISING


def refuse_slow_mixing(visible: int, hidden: int) -> None:
    if visible > mixing.MAX_VISIBLE or visible + hidden > mixing.MAX_UNITS:
        needs = f" and {hidden} hidden units in the smallest model found" * (visible <= mixing.MAX_VISIBLE)
        raise LimitError(
            f"the target is too large to optimize mixing, since every step computes the relaxation time exactly: it "
            f"has {visible} variables{needs}, and the limits are {mixing.MAX_VISIBLE} variables and "
            f"{mixing.MAX_UNITS} units in both layers"
        )


def _most_units(options: CompileOptions, incumbent: RBM | None) -> int:
    return int(min(options.max_units, sys.maxsize if incumbent is None else incumbent.hidden - 1))


def _problem_of(options: CompileOptions, incumbent: RBM | None, budget: Budget) -> Problem | None:
    target = options.target
    if target.visible > most_variables(options, budget) or options.activation.is_step:
        return None
    with np.errstate(all="ignore"):
        values = tabulate(target)
        allowed = np.count_nonzero(np.isfinite(values))
        # A few passes over a large table gain much only where it allows few states, or is a model to prune.
        is_promising = (
            incumbent is None or _own_network(options) is not None or allowed <= incumbent.hidden * target.visible / 4
        )
        if target.visible > _ALWAYS and not (budget.is_timed or is_promising):
            return None
        if not np.all(values < np.inf) or (not allowed and options.claim.kind == "eps"):
            return None
        problem = Problem.of(values, free_states(target), options)
        return problem if problem.is_tractable else None


def _own_network(options: CompileOptions) -> Floats | None:
    """Return the target as a network, if it is a model."""
    model = options.model
    return None if model is None or model.activation.is_step or model.hidden > _MAX_UNITS else from_model(model)


def _start(options: CompileOptions, fitter: Fitter, incumbent: RBM | None, most: int) -> Floats | None:
    """Return a network to prune: a list of the allowed states if they are few, the target itself, or a construction."""
    problem = fitter.problem
    if problem.has_leak and np.count_nonzero(problem.pinned) <= min(most, _LONGEST_LIST):
        return fitter.starts.one_for_each(np.flatnonzero(problem.pinned))
    if (own := _own_network(options)) is None and incumbent is not None and incumbent.hidden <= _LARGEST_PRUNED:
        return from_model(incumbent)
    return own


def _smallest(
    options: CompileOptions, fitter: Fitter, incumbent: RBM | None, least: int, most: int
) -> Iterator[Floats]:
    """Find the fewest units, and spend the last of the budget on lowering their weights."""
    best = None
    first = fitter.on(fitter.problem, fitter.budget.part(1.0))
    with suppress(SpentError):
        for network in smaller_fits(first, least, most, _start(options, fitter, incumbent, most)):
            if best is None:
                first.budget.shorten(_LOWERING_SHARE)
            yield (best := network)
    if best is not None:
        rest = fitter.budget.part(1.0, most=first.budget.spent + _LOWERING_WORK)
        yield from lowered_weights(first.on(fitter.problem, rest), best)


def _with_spare_units(
    options: CompileOptions, fitter: Fitter, incumbent: RBM | None, least: int, most: int
) -> Iterator[Floats]:
    """Find a small model, then spend units: as many as are allowed, or by default as many again and two."""
    smallest = None
    with suppress(SpentError):
        first = fitter.on(fitter.problem, fitter.budget.part(0.3, PATIENCE // 4))
        for smallest in smaller_fits(first, least, most, _start(options, fitter, incumbent, most)):
            yield smallest
    if smallest is None and incumbent is not None:
        smallest = from_model(incumbent)
    visible = fitter.problem.visible
    size = max(least, fitter.problem.counted_units) if smallest is None else len(smallest) - 1
    wanted = int(options.max_units) if math.isfinite(options.max_units) else 2 * size + 2
    if options.optimize == "mixing":
        refuse_slow_mixing(visible, min(size, wanted))
        spare = _SPARE_MIXING_UNITS + 2 * fitter.budget.is_timed
        yield from mixing.faster_fits(fitter, min(wanted, max(size, spare - visible)), smallest)
    elif size:
        yield from lower_weight_fits(fitter, min(wanted, max(size, _SPARE_PARAMETERS // (visible + 1))))
