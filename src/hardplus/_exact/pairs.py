"""The probability that a visible and a hidden unit are both 1: for a gradient, and on routes that do not find it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Floats
from hardplus._exact.enumeration import enumeration_route
from hardplus._exact.executors import Executor, Threads
from hardplus._exact.route import PartialSum, Requirements, Route, answer_of, on_hidden_layer
from hardplus._exact.submodel import Submodel

_MOST_TASKS = 16
_SECONDS_TO_PLAN = 2e-3
# A unit that is on less often than this is in no pair that counts.
_NEVER = 1e-13


class ExactMoments(NamedTuple):
    """The gradient of log Z: `visible` by the visible biases, `hidden` by the hidden ones, `pairs` by the weights."""

    log_z: float
    visible: Floats
    hidden: Floats
    pairs: Floats


def exact_moments(
    weights: Floats, visible_bias: Floats, hidden_bias: Floats, executor: Executor | None = None
) -> ExactMoments:
    """Enumerate the smaller layer of a softplus model without an offset, on one thread unless given `Threads(n)`.

    This is for a loop that trains, so it checks no number and no time limit. The entropy of both layers together is
    log_z - visible_bias @ visible - hidden_bias @ hidden - (weights * pairs).sum().

    >>> moments = exact_moments(np.array([[2.0], [-1.0]]), np.array([0.0, 0.5]), np.array([-1.0]))
    >>> round(moments.log_z, 4), moments.pairs.round(3).tolist()
    (2.3278, [[0.426], [0.183]])
    """
    visible, hidden = weights.shape
    biases = [np.stack([bias, np.zeros(len(bias))]) for bias in (visible_bias, hidden_bias)]
    model, needs = (
        Submodel(sparse.csc_array(weights, dtype=np.float64), biases[0], biases[1]),
        Requirements("pairs", "cpu", math.inf),
    )
    if visible <= hidden:
        route = enumeration_route(model, needs)
    else:
        route = on_hidden_layer(enumeration_route(model := model.transposed(), needs), model)
    answer = answer_of(route, "pairs", (executor or Threads(1)).map)
    ones, active, pairs = np.split(answer.values, [visible, visible + hidden])
    return ExactMoments(float(answer.log.sum()), ones, active, pairs.reshape(visible, hidden))


def by_conditioning(route: Route, model: Submodel, marginals_of: Callable[[Submodel], PartialSum]) -> Route:
    """Turn a route for marginals into one for pairs, which asks again with each visible unit on."""
    tasks = min(_MOST_TASKS, 1 << (model.visible // 8).bit_length() >> 1 or 1)
    return replace(
        route,
        description=f"{route.description}, and again with each visible unit on",
        log10_seconds=math.log10((model.visible + tasks) * (route.seconds + _SECONDS_TO_PLAN)),
        start=partial(_EachUnitOn, model, tasks, marginals_of),
        tasks=tasks,
        states=tasks,
        is_stepwise=False,
    )


class _EachUnitOn:
    """Each task finds some rows. Tasks are merged as a mean, so each takes an equal share of Z, and scales its rows."""

    def __init__(self, model: Submodel, tasks: int, marginals_of: Callable[[Submodel], PartialSum]) -> None:
        self._model, self._tasks, self._marginals_of = model, tasks, marginals_of
        self._whole = marginals_of(model)

    def pairs(self, task: int) -> PartialSum:
        model, chances = self._model, self._whole.values
        pairs = np.zeros((model.visible, model.hidden))
        for unit in range(task, model.visible, self._tasks):
            if chances[unit] > _NEVER:
                given = self._marginals_of(model.with_unit_on(unit)).values[model.visible - 1 :]
                pairs[unit] = self._tasks * chances[unit] * given
        return PartialSum(self._whole.log - [0, math.log(self._tasks)], np.append(chances, pairs))
