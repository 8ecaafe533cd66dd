"""What every exact route offers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from hardplus._core.arrays import Bits
from hardplus._exact.logs import sigmoid
from hardplus._exact.part import Part
from hardplus._exact.partials import Partial, Query


class Solver(Protocol):
    """Answers for one task, a share of the states. It keeps nothing between calls, and threads call it at once."""

    def log_z(self, task: int) -> Partial: ...

    def marginals(self, task: int) -> Partial: ...

    def mode(self, task: int) -> Partial: ...

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        """Return independent visible states from among the task's, shape (count, visible)."""


@dataclass(frozen=True)
class Request:
    query: Query
    device: str
    # For a route whose estimate is only a guess, and which therefore watches the clock.
    time_limit: float
    # The cost of the best route so far, which says how much thought another is worth.
    seconds_to_beat: float = math.inf


@dataclass(frozen=True)
class Route:
    method: str
    description: str
    # An estimate for one core, or one H100. Its log, since 2^5000 is no float.
    log10_seconds: float
    # Builds a `Solver`, or as much of one as the query needs. It pickles, and is called where the work runs.
    # None for a route that is only an estimate, being beyond any machine.
    start: Callable[[], Any] | None
    # A power of two. How the states are cut into tasks depends on the weights and the device alone.
    tasks: int = 1
    # For the progress bar.
    states: int = 1
    # What else gives a task's number its meaning. A checkpoint must agree on it.
    layout: tuple[int, ...] = ()
    on_gpu: bool = False

    @property
    def seconds(self) -> float:
        return 10**self.log10_seconds if self.log10_seconds < 300 else math.inf


def on_hidden_layer(route: Route, transposed: Part) -> Route:
    """Turn a route for a transposed part into one for the part itself. It finds no mode."""
    return replace(
        route,
        description=route.description.replace("visible", "hidden"),
        start=None if route.start is None else partial(_Transposed, route.start, transposed),
        layout=(-1, *route.layout),
    )


class _Transposed:
    def __init__(self, start: Callable[[], Solver], transposed: Part) -> None:
        self._solver, self._part = start(), transposed

    def log_z(self, task: int) -> Partial:
        return self._solver.log_z(task)

    def marginals(self, task: int) -> Partial:
        answer = self._solver.marginals(task)
        return replace(answer, values=np.roll(answer.values, -self._part.visible))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        chunks = self._part.in_chunks(self._solver.draws(task, count, rng))
        chances = (sigmoid(self._part.inputs(hidden).sum(axis=0)) for hidden in chunks)
        return np.concatenate([rng.random(chance.shape) < chance for chance in chances]).view(np.uint8)
