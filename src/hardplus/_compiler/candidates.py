"""Builds the promising plans and hands out finished models, the best first."""

import math
from collections.abc import Iterator
from dataclasses import replace

from hardplus._compiler.assembly import assemble
from hardplus._compiler.choices import build_promising
from hardplus._compiler.goal import Goal, largest_step, strict_floats
from hardplus._compiler.parts import Option
from hardplus._compiler.plans import plans
from hardplus._core.arrays import Bits
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._model import RBM
from hardplus._support.budget import Budget

# How many times the spare work a plan may take that is only a fallback.
_RESERVE_FACTOR = 20
# The ratio between the limits on weights that are tried in turn.
_RUNG = 4


def candidates(
    target: FactorGraph,
    claim: Claim,
    activation: Activation,
    witness: Bits | None,
    seed: int,
    *,
    max_weight: float = math.inf,
    lighten: bool = False,
    effort: Budget | None = None,
) -> Iterator[RBM]:
    """Yield models meant to meet the claim. Later ones are larger, but may survive rounding better.

    Args:
        max_weight: a limit that the models are built to keep. If none can, those built without it come instead.
        lighten: start from the smallest weights, and go on to models of fewer units and larger weights.
        effort: what may be spent on fitting groups of factors. Without it, nothing is fitted.
    """

    def models(goal: Goal) -> Iterator[RBM]:
        with strict_floats():
            options = [
                plan.then(lambda plan: assemble(plan, target.visible, goal, witness, seed))
                for plan in plans(target, goal, effort, seed)
            ]
        return _best_first(options, goal)

    with strict_floats():
        free = Goal.of(target, claim, activation)
    unlimited = models(free)
    first = next(unlimited, None)
    if first is None:
        return
    if lighten:
        # No unit can do with much less than the largest step in the target, so the limits start there.
        # They leave room for the gap that a million softplus units need, and for rounding a unit's weights up.
        limit = largest_step(target, free) + free.gap(1e6) + 3
        yield from models(replace(free, max_weight=min(limit, max_weight), shares_units=False))
        while limit < min(first.max_weight, max_weight):
            yield from models(replace(free, max_weight=limit))
            limit *= _RUNG
    if first.max_weight > max_weight:
        yield from models(replace(free, max_weight=max_weight))
    yield first
    yield from unlimited


def _best_first(options: list[Option[RBM]], goal: Goal) -> Iterator[RBM]:
    def size(model: RBM) -> float:
        if model.max_weight > goal.max_weight:
            return math.inf
        if not goal.shares_units:
            # Weights are to be small, and halving them is worth twice the units.
            return model.hidden * model.max_weight
        tie_break = (1 - 1 / (1 + model.max_weight)) / 2
        return model.hidden + tie_break

    with strict_floats():
        built, passed = build_promising(options, size, goal.spare_work)
    yield from (model for _, model in built)
    for option in sorted(passed, key=lambda option: option.work):
        if option.work <= _RESERVE_FACTOR * goal.spare_work:
            with strict_floats():
                model = option.build()
            if model is not None and size(model) < math.inf:
                yield model
