"""Two routes whose cost is polynomial, since they follow only the level of a state: its number of ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._exact.logs import carry_over, hardplus, largest, normalised, sigmoid, softplus, summed
from hardplus._exact.route import PartialSum, Requirements, Route
from hardplus._exact.submodel import CHUNK_ENTRIES, Submodel
from hardplus._support.numerics import split

_SECONDS_A_TERM, _SECONDS_A_UNIT = 3e-8, 5e-6
_SECONDS_A_COUNT_TERM, _SECONDS_A_STEP = 5e-8, 6e-5
_MAX_TERMS, _MAX_STEP_TERMS = 1 << 29, 1 << 24


def levels_route(model: Submodel, needs: Requirements) -> Route | None:
    """For a model that no permutation of its visible units changes, so that one state stands for each level."""
    seconds = (_SECONDS_A_UNIT + _SECONDS_A_TERM * model.visible) * (model.hidden + 20)
    if seconds > needs.seconds_to_beat or (orbits := _orbits(model)) is None:
        return None
    description = f"the {model.visible + 1} levels of a symmetric visible layer"
    return Route("symmetric", description, math.log10(seconds), partial(_Levels, model, orbits))


def _orbits(model: Submodel) -> Ints | None:
    """Number the sets of hidden units that permutations turn into each other, or return None if any is incomplete.

    Such units share a bias and their sorted weights. The model is symmetric if, in each set, every arrangement of
    those weights occurs equally often.
    """
    weights = model.weights
    degrees = np.bincount(weights.indices, minlength=model.visible)
    if np.any(model.visible_bias != model.visible_bias[:, :1]) or np.any(degrees != degrees[:1]):
        return None
    members: dict[tuple[bytes, float, float], list[int]] = defaultdict(list)
    spans = [slice(start, stop) for start, stop in zip(weights.indptr[:-1], weights.indptr[1:], strict=True)]
    for unit, (bias, lost) in enumerate(model.hidden_bias.T.tolist()):
        members[np.sort(weights.data[spans[unit]]).tobytes(), bias, lost].append(unit)

    orbits = np.empty(model.hidden, dtype=np.int64)
    for orbit, units in enumerate(members.values()):
        copies = Counter(weights.indices[spans[u]].tobytes() + weights.data[spans[u]].tobytes() for u in units)
        if len(set(copies.values())) > 1 or not _has_arrangements(weights.data[spans[units[0]]], model, len(copies)):
            return None
        orbits[units] = orbit
    return orbits


def _has_arrangements(entries: Floats, model: Submodel, count: int) -> bool:
    """Whether there are just `count` ways to place these weights on the visible units."""
    ways, places = 1, model.visible
    for repeats in np.unique(entries, return_counts=True)[1].tolist():
        ways, places = ways * math.comb(places, repeats), places - repeats
        if ways > count:
            return False
    return ways == count


class _Levels:
    def __init__(self, model: Submodel, orbits: Ints) -> None:
        self._model, self._orbits = model, orbits
        self._levels = np.arange(model.visible + 1)
        self._logs = model.linear[:, :1].sum(axis=1, keepdims=True) * self._levels
        for inputs in self._inputs():
            self._logs += summed(model.activated(inputs))
            carry_over(self._logs, model.grid)
        steps = np.log(self._levels[:0:-1] / self._levels[1:])
        log_binomials = np.pad(split(steps, max(model.grid, 2.0**-20)).cumsum(axis=1), [(0, 0), (1, 0)])
        self._log_z, self._chances = normalised(self._logs + log_binomials)

    def log_z(self, task: int) -> PartialSum:
        return PartialSum(self._log_z)

    def marginals(self, task: int) -> PartialSum:
        size = self._model.visible
        visible = np.full(size, self._chances @ self._levels / max(size, 1))
        # A unit's mean over a level is its orbit's mean at any one state of that level.
        active = np.concatenate([[], *(self._chances @ sigmoid(inputs.sum(axis=0)) for inputs in self._inputs())])
        hidden = np.bincount(self._orbits, active) / np.bincount(self._orbits)
        return PartialSum(self._log_z, np.concatenate([visible, hidden[self._orbits]]))

    def mode(self, task: int) -> PartialSum:
        level = largest(self._logs)
        return PartialSum(self._logs[:, level], (self._levels[:-1] < level).astype(np.float64))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        levels = rng.choice(self._levels, count, p=self._chances)
        states = (self._levels[:-1] < levels[:, None]).view(np.uint8)
        return rng.permuted(states, axis=1, out=states)

    def _inputs(self) -> Iterator[Floats]:
        """Yield shape (2, levels, some units), for the states whose ones come first."""
        model = self._model
        step = max(1, CHUNK_ENTRIES // len(self._levels))
        for start in range(0, model.hidden, step):
            units = slice(start, start + step)
            rows = split(model.weights[:, units].toarray(order="C"), model.grid)
            yield np.concatenate([model.bias[:, None, units], rows], axis=1).cumsum(axis=1)


def counts_route(model: Submodel, needs: Requirements) -> Route | None:
    """For a model whose hidden units each see the first few visible ones, with one weight for all but the last.

    That is the shape of the smallest models of symmetric quadratics, such as "exactly k".
    """
    weights, sizes = model.weights, np.diff(model.weights.indptr)
    # Nested scopes put the most seen variable first.
    order = np.argsort(-np.bincount(weights.indices, minlength=model.visible), kind="stable")
    places = np.argsort(order)[weights.indices]
    ends = np.repeat(sizes - 1, sizes)
    if not model.hidden or not sizes.all() or np.any(places > ends):
        return None
    common, last = weights.data[places == 0], weights.data[places == ends]
    terms = model.visible**2 // 2 + int(sizes.sum())
    if np.any((weights.data != np.repeat(common, sizes)) & (places != ends)):
        return None
    if terms > _MAX_TERMS or np.bincount(sizes, sizes).max() > _MAX_STEP_TERMS:
        return None
    return Route(
        "symmetric",
        f"the {model.visible + 1} levels of a running count of the visible layer",
        math.log10(_SECONDS_A_STEP * model.visible + _SECONDS_A_COUNT_TERM * terms),
        partial(_Counts, model, order, common, last),
    )


class _Counts:
    """Step i takes the i-th variable of the order, and the units that end on it."""

    def __init__(self, model: Submodel, order: Ints, common: Floats, last: Floats) -> None:
        self._model, self._order = model, order
        self._common, self._last = split(common, model.grid), split(last, model.grid)
        sizes = np.diff(model.weights.indptr)
        self._units = np.split(np.argsort(sizes, kind="stable"), np.bincount(sizes, minlength=len(order)).cumsum())[1:]

    def log_z(self, task: int) -> PartialSum:
        return PartialSum(normalised(self._forward(softplus, keep=False)[0])[0])

    def marginals(self, task: int) -> PartialSum:
        logs, odds = self._forward(softplus)
        log_z, chances = normalised(logs)
        visible, hidden = np.empty(self._model.visible), np.empty(self._model.hidden)
        for step in reversed(range(len(odds))):
            # By the variable's value, and the count before it.
            joint = np.stack([(chances * sigmoid(-odds[step]))[:-1], (chances * sigmoid(odds[step]))[1:]])
            visible[self._order[step]] = joint[1].sum()
            hidden[self._units[step]] = np.tensordot(joint, sigmoid(self._inputs(step).sum(axis=0)))
            chances = joint.sum(axis=0)
        return PartialSum(log_z, np.concatenate([visible, hidden]))

    def mode(self, task: int) -> PartialSum:
        logs, odds = self._forward(hardplus)
        level = largest(logs)
        (state,) = self._backward(odds, np.array([level]), lambda odds: odds > 0)
        return PartialSum(logs[:, level], state.astype(np.float64))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        logs, odds = self._forward(softplus)
        levels = rng.choice(len(odds) + 1, count, p=normalised(logs)[1])
        return self._backward(odds, levels, lambda odds: rng.random(count) < sigmoid(odds))

    def _inputs(self, step: int) -> Floats:
        """Return shape (2, value of the variable, count before it, units)."""
        units = self._units[step]
        off = self._model.bias[:, None, units] + self._common[:, None, units] * np.arange(step + 1)[:, None]
        return np.stack([off, off + self._last[:, None, units]], axis=1)

    def _forward(self, join: Callable[[Floats], Floats], keep: bool = True) -> tuple[Floats, list[Floats]]:
        """Return each level's log-weight, and each variable's log-odds given the count that includes it."""
        logs, odds = np.zeros((2, 1)), []
        for step, variable in enumerate(self._order):
            gains = summed(self._model.activated(self._inputs(step)))
            off, on = logs + gains[:, 0], logs + gains[:, 1] + self._model.linear[:, variable, None]
            lead = on[:, :-1] - off[:, 1:]
            logs = np.concatenate([off[:, :1], off[:, 1:] + join(lead), on[:, -1:]], axis=1)
            carry_over(logs, self._model.grid)
            if keep:
                odds.append(np.concatenate([[-np.inf], lead[0] + lead[1], [np.inf]]))
        return logs, odds

    def _backward(self, odds: list[Floats], levels: Ints, choose: Callable[[Floats], np.ndarray]) -> Bits:
        states = np.empty((len(odds), len(levels)), dtype=np.uint8)
        for step in reversed(range(len(odds))):
            states[self._order[step]] = choose(odds[step][levels])
            levels = levels - states[self._order[step]]
        return states.T
