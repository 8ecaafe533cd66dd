"""The route for a model that no permutation of its visible units changes: one state stands for each level."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._exact.logs import largest, normalised, settle, sigmoid, softplus, summed
from hardplus._exact.part import CHUNK_ENTRIES, Part
from hardplus._exact.partials import Partial
from hardplus._exact.route import Request, Route
from hardplus._support.numerics import split

_SECONDS_A_TERM, _SECONDS_A_UNIT = 3e-8, 5e-6


def levels_route(part: Part, request: Request) -> Route | None:
    seconds = (_SECONDS_A_UNIT + _SECONDS_A_TERM * part.visible) * (part.hidden + 20)
    if seconds > request.seconds_to_beat or (orbits := _orbits(part)) is None:
        return None
    description = f"the {part.visible + 1} levels of a symmetric visible layer"
    return Route("symmetric", description, math.log10(seconds), partial(_Levels, part, orbits))


def _orbits(part: Part) -> Ints | None:
    """Number the sets of hidden units that permutations turn into each other, or return None if any is incomplete.

    Such units share a bias and their sorted weights. The model is symmetric if, in each set, every arrangement of
    those weights occurs equally often.
    """
    weights = part.weights
    degrees = np.bincount(weights.indices, minlength=part.visible)
    if np.any(part.visible_bias != part.visible_bias[:, :1]) or np.any(degrees != degrees[:1]):
        return None
    members: dict[tuple[bytes, float, float], list[int]] = defaultdict(list)
    spans = [slice(start, stop) for start, stop in zip(weights.indptr[:-1], weights.indptr[1:], strict=True)]
    for unit, (bias, lost) in enumerate(part.hidden_bias.T.tolist()):
        members[np.sort(weights.data[spans[unit]]).tobytes(), bias, lost].append(unit)

    orbits = np.empty(part.hidden, dtype=np.int64)
    for orbit, units in enumerate(members.values()):
        copies = Counter(weights.indices[spans[u]].tobytes() + weights.data[spans[u]].tobytes() for u in units)
        if len(set(copies.values())) > 1 or not _has_arrangements(weights.data[spans[units[0]]], part, len(copies)):
            return None
        orbits[units] = orbit
    return orbits


def _has_arrangements(entries: Floats, part: Part, count: int) -> bool:
    """Whether there are just `count` ways to place these weights on the visible units."""
    ways, places = 1, part.visible
    for repeats in np.unique(entries, return_counts=True)[1].tolist():
        ways, places = ways * math.comb(places, repeats), places - repeats
        if ways > count:
            return False
    return ways == count


class _Levels:
    def __init__(self, part: Part, orbits: Ints) -> None:
        self._part, self._orbits = part, orbits
        self._levels = np.arange(part.visible + 1)
        self._logs = part.linear[:, :1].sum(axis=1, keepdims=True) * self._levels
        for inputs in self._inputs():
            self._logs += summed(softplus(inputs))
            settle(self._logs, part.grid)
        steps = np.log(self._levels[:0:-1] / self._levels[1:])
        log_binomials = np.pad(split(steps, max(part.grid, 2.0**-20)).cumsum(axis=1), [(0, 0), (1, 0)])
        self._log_z, self._chances = normalised(self._logs + log_binomials)

    def log_z(self, task: int) -> Partial:
        return Partial(self._log_z)

    def marginals(self, task: int) -> Partial:
        size = self._part.visible
        visible = np.full(size, self._chances @ self._levels / max(size, 1))
        # A unit's mean over a level is its orbit's mean at any one state of that level.
        active = np.concatenate([[], *(self._chances @ sigmoid(inputs.sum(axis=0)) for inputs in self._inputs())])
        hidden = np.bincount(self._orbits, active) / np.bincount(self._orbits)
        return Partial(self._log_z, np.concatenate([visible, hidden[self._orbits]]))

    def mode(self, task: int) -> Partial:
        level = largest(self._logs)
        return Partial(self._logs[:, level], (self._levels[:-1] < level).astype(np.float64))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        levels = rng.choice(self._levels, count, p=self._chances)
        states = (self._levels[:-1] < levels[:, None]).view(np.uint8)
        return rng.permuted(states, axis=1, out=states)

    def _inputs(self) -> Iterator[Floats]:
        """Yield shape (2, levels, some units), for the states whose ones come first."""
        part = self._part
        step = max(1, CHUNK_ENTRIES // len(self._levels))
        for start in range(0, part.hidden, step):
            units = slice(start, start + step)
            rows = split(part.weights[:, units].toarray(order="C"), part.grid)
            yield np.concatenate([part.bias[:, None, units], rows], axis=1).cumsum(axis=1)
