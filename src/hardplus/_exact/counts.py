"""The route for a model whose units each see a running count, and one more variable.

In some order of the visible units, each hidden unit sees the first few, with one weight for all but the last. That is
the shape of the smallest models of symmetric quadratics, such as "exactly k", whose weights are not symmetric.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._exact.logs import hardplus, largest, normalised, settle, sigmoid, softplus, summed
from hardplus._exact.part import Part
from hardplus._exact.partials import Partial
from hardplus._exact.route import Request, Route
from hardplus._support.numerics import split

_MAX_TERMS = 1 << 29
_MAX_STEP_TERMS = 1 << 24
_SECONDS_A_TERM, _SECONDS_A_STEP = 5e-8, 6e-5


def counts_route(part: Part, request: Request) -> Route | None:
    weights, sizes = part.weights, np.diff(part.weights.indptr)
    # Nested scopes put the most seen variable first.
    order = np.argsort(-np.bincount(weights.indices, minlength=part.visible), kind="stable")
    places = np.argsort(order)[weights.indices]
    ends = np.repeat(sizes - 1, sizes)
    if not part.hidden or not sizes.all() or np.any(places > ends):
        return None
    common, last = weights.data[places == 0], weights.data[places == ends]
    terms = part.visible**2 // 2 + int(sizes.sum())
    if np.any((weights.data != np.repeat(common, sizes)) & (places != ends)):
        return None
    if terms > _MAX_TERMS or np.bincount(sizes, sizes).max() > _MAX_STEP_TERMS:
        return None
    return Route(
        "symmetric",
        f"the {part.visible + 1} levels of a running count of the visible layer",
        math.log10(_SECONDS_A_STEP * part.visible + _SECONDS_A_TERM * terms),
        partial(_Counts, part, order, common, last),
    )


class _Counts:
    """Step i takes the i-th variable of the order, and the units that end on it."""

    def __init__(self, part: Part, order: Ints, common: Floats, last: Floats) -> None:
        self._part, self._order = part, order
        self._common, self._last = split(common, part.grid), split(last, part.grid)
        sizes = np.diff(part.weights.indptr)
        self._units = np.split(np.argsort(sizes, kind="stable"), np.bincount(sizes, minlength=len(order)).cumsum())[1:]

    def log_z(self, task: int) -> Partial:
        return Partial(normalised(self._forward(softplus, keep=False)[0])[0])

    def marginals(self, task: int) -> Partial:
        logs, odds = self._forward(softplus)
        log_z, chances = normalised(logs)
        visible, hidden = np.empty(self._part.visible), np.empty(self._part.hidden)
        for step in reversed(range(len(odds))):
            # By the variable's value, and the count before it.
            joint = np.stack([(chances * sigmoid(-odds[step]))[:-1], (chances * sigmoid(odds[step]))[1:]])
            visible[self._order[step]] = joint[1].sum()
            hidden[self._units[step]] = np.tensordot(joint, sigmoid(self._inputs(step).sum(axis=0)))
            chances = joint.sum(axis=0)
        return Partial(log_z, np.concatenate([visible, hidden]))

    def mode(self, task: int) -> Partial:
        logs, odds = self._forward(hardplus)
        level = largest(logs)
        (state,) = self._backward(odds, np.array([level]), lambda odds: odds > 0)
        return Partial(logs[:, level], state.astype(np.float64))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        logs, odds = self._forward(softplus)
        levels = rng.choice(len(odds) + 1, count, p=normalised(logs)[1])
        return self._backward(odds, levels, lambda odds: rng.random(count) < sigmoid(odds))

    def _inputs(self, step: int) -> Floats:
        """Return shape (2, value of the variable, count before it, units)."""
        units = self._units[step]
        off = self._part.bias[:, None, units] + self._common[:, None, units] * np.arange(step + 1)[:, None]
        return np.stack([off, off + self._last[:, None, units]], axis=1)

    def _forward(self, join: Callable[[Floats], Floats], keep: bool = True) -> tuple[Floats, list[Floats]]:
        """Return each level's log-weight, and each variable's log-odds given the count that includes it."""
        logs, odds = np.zeros((2, 1)), []
        for step, variable in enumerate(self._order):
            gains = summed(softplus(self._inputs(step)))
            off, on = logs + gains[:, 0], logs + gains[:, 1] + self._part.linear[:, variable, None]
            lead = on[:, :-1] - off[:, 1:]
            logs = np.concatenate([off[:, :1], off[:, 1:] + join(lead), on[:, -1:]], axis=1)
            settle(logs, self._part.grid)
            if keep:
                odds.append(np.concatenate([[-np.inf], lead[0] + lead[1], [np.inf]]))
        return logs, odds

    def _backward(self, odds: list[Floats], levels: Ints, choose: Callable[[Floats], np.ndarray]) -> Bits:
        states = np.empty((len(odds), len(levels)), dtype=np.uint8)
        for step in reversed(range(len(odds))):
            states[self._order[step]] = choose(odds[step][levels])
            levels = levels - states[self._order[step]]
        return states.T
