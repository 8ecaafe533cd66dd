"""What every exact route offers: tasks that each answer for some of the states, and a fixed order to merge them in."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits, Floats
from hardplus._core.errors import LimitError
from hardplus._exact.logs import sigmoid
from hardplus._exact.submodel import Submodel

Query = Literal["log_z", "marginals", "pairs", "mode", "draws"]
Memory = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class PartialSum:
    # The log of the states' total weight or, for a mode, of the best one's. Coarse and fine parts.
    log: Floats
    # The marginals among these states, visible and then hidden, and then any pairs by rows; or the best state.
    values: Floats = field(default_factory=lambda: np.zeros(0))
    # For a mode: no state's log-weight exceeds the best one's by more than this. For a pruned sum: the true weight
    # differs from the one found by this share of the latter at most.
    gap: float = 0.0


def _merged(first: PartialSum, second: PartialSum, query: Query) -> PartialSum:
    if second.log[0] == -math.inf:
        return first
    lead = float((first.log[0] - second.log[0]) + (first.log[1] - second.log[1]))
    heavy, light = (first, second) if lead >= 0 else (second, first)
    if query == "mode":
        return replace(heavy, gap=max(heavy.gap, light.gap - abs(lead)))
    ratio = math.exp(-abs(lead))
    log = np.array([heavy.log[0], heavy.log[1] + math.log1p(ratio)])
    with np.errstate(under="ignore"):
        return PartialSum(
            log, (heavy.values + ratio * light.values) / (1 + ratio), (heavy.gap + ratio * light.gap) / (1 + ratio)
        )


@dataclass(frozen=True)
class MergeTree:
    """Merges 2^k tasks along a binary tree, so that error and memory grow with k alone.

    A worker may merge any whole subtree and hand in its root: the bits are the same.
    """

    query: Query
    done: int = 0
    # One root for each binary one of `done`, the largest subtree first.
    roots: tuple[PartialSum, ...] = ()

    def extended(self, root: PartialSum, tasks: int = 1) -> "MergeTree":
        roots, done = list(self.roots), self.done + tasks
        while len(roots) >= done.bit_count():
            root = _merged(roots.pop(), root, self.query)
        return MergeTree(self.query, done, (*roots, root))


class Pause(NamedTuple):
    """A task between two of its moves. Only a solver with the same `plan` can go on from it."""

    plan: int
    moves: int
    share_done: float
    memory: Memory


@dataclass(frozen=True)
class Crew:
    """What a stepwise task is given: threads to share a step among, a pause to go on from, and where to report."""

    threads: int = 1
    # All threads but the calling one.
    pool: ThreadPoolExecutor | None = None
    paused: Pause | None = None
    reach: Callable[[Pause], None] = lambda _: None

    def share(self, work: Callable[[], bool], most: int) -> None:
        """Call `work` on up to so many threads. It takes what is left to do, and returns whether all is done."""
        others = [self.pool.submit(work) for _ in range(1, min(self.threads, most)) if self.pool]
        if not work():
            for other in others:
                other.result()


ALONE = Crew()


class Solver(Protocol):
    """Answers for one task, a subset of the states. It keeps nothing between calls, and threads call it at once."""

    def log_z(self, task: int) -> PartialSum: ...

    def marginals(self, task: int) -> PartialSum: ...

    def pairs(self, task: int) -> PartialSum: ...

    def mode(self, task: int) -> PartialSum: ...

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        """Return independent visible states from among the task's, shape (count, visible)."""


@dataclass(frozen=True)
class Requirements:
    """What a route is sought for."""

    query: Query
    device: str
    # For a route whose estimate is only a guess, and which therefore watches the clock.
    time_limit: float
    # The cost of the best route so far, which says how much thought another is worth.
    seconds_to_beat: float = math.inf
    # The layout of a checkpoint's route, which a route that has the choice must take again.
    layout: tuple[int, ...] | None = None
    # The absolute error that a route may trade for time.
    tolerance: float | None = None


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
    # Whether tasks are long, and so take a `Crew` and run one after another.
    is_stepwise: bool = False
    # Known beforehand: no log Z, probability or total variation is off by more than this, apart from rounding.
    error_bound: float = 0.0

    @property
    def seconds(self) -> float:
        return 10**self.log10_seconds if self.log10_seconds < 300 else math.inf

    def threads(self, cores: int) -> int:
        """Return how many of these cores it keeps busy."""
        return cores if self.is_stepwise and self.seconds > 1 else min(cores, self.tasks)


def answer_of(route: Route, query: Query, map_in_order: Callable[..., Iterable[PartialSum]] = map) -> PartialSum:
    """Run a route's tasks, with no progress and no checkpoint."""
    if route.start is None:
        raise LimitError(f"{route.description} are out of reach")
    tree = MergeTree(query)
    for answer in map_in_order(getattr(route.start(), query), range(route.tasks)):
        tree = tree.extended(answer)
    return tree.roots[0]


def on_hidden_layer(route: Route, transposed: Submodel) -> Route:
    """Turn a route for a transposed model into one for the model itself. It finds no mode of softplus."""
    return replace(
        route,
        description=route.description.replace("visible", "hidden"),
        start=None if route.start is None else partial(_Transposed, route.start, transposed),
        layout=(-1, *route.layout),
    )


class _Transposed:
    def __init__(self, start: Callable[[], Solver], transposed: Submodel) -> None:
        self._solver, self._model = start(), transposed

    def log_z(self, task: int) -> PartialSum:
        return self._solver.log_z(task)

    def marginals(self, task: int) -> PartialSum:
        answer = self._solver.marginals(task)
        return replace(answer, values=np.roll(answer.values, -self._model.visible))

    def pairs(self, task: int) -> PartialSum:
        answer, (rows, columns) = self._solver.pairs(task), self._model.weights.shape
        hidden, visible, pairs = np.split(answer.values, [rows, rows + columns])
        return replace(answer, values=np.concatenate([visible, hidden, pairs.reshape(rows, columns).T.ravel()]))

    def mode(self, task: int) -> PartialSum:
        """Hardplus is a maximum over the hidden units, so the best state of either layer gives the other's."""
        answer = self._solver.mode(task)
        (inputs,) = self._model.inputs(answer.values[None].astype(np.uint8)).sum(axis=0)
        return replace(answer, values=(inputs > 0).astype(np.float64))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        chunks = self._model.in_chunks(self._solver.draws(task, count, rng))
        chances = (sigmoid(self._model.inputs(hidden).sum(axis=0)) for hidden in chunks)
        return np.concatenate([rng.random(chance.shape) < chance for chance in chances]).view(np.uint8)
