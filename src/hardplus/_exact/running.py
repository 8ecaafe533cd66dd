"""Runs a plan's tasks on an executor. Threads, clusters, GPUs and resumed jobs all share this path."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

from hardplus._exact.executors import Executor, Threads
from hardplus._exact.partials import Partial, Query, Tree
from hardplus._exact.planning import Plan
from hardplus._exact.route import Route
from hardplus._support.budget import Progress

_SAVE_SECONDS = 2.0
_KEPT_SOLVERS = 2
# Every core gets at least this many batches, so that they all end at about the same time.
_BATCHES_A_CORE = 16

# A piece, its first task, and the number of tasks.
Batch = tuple[int, int, int]


@dataclass
class Journal:
    """The work done so far: a tree for each piece that has begun. `save` is called now and then, and at any end."""

    trees: list[Tree] = field(default_factory=list)
    save: Callable[[list[Tree]], None] = lambda _trees: None

    def done(self, piece: int) -> int:
        return self.trees[piece].done if piece < len(self.trees) else 0

    def share_left(self, plan: Plan) -> float:
        if not self.trees:
            return 1.0
        routes = [piece.route for piece in plan.pieces]
        return sum(route.seconds * (1 - self.done(n) / route.tasks) for n, route in enumerate(routes)) / plan.seconds


class Solvers:
    """Builds each piece's solver where it is first needed. Only the routes travel to workers."""

    def __init__(self, routes: list[Route], query: Query) -> None:
        self._routes, self._query = routes, query
        self._built: dict[int, Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Solvers, (self._routes, self._query)

    def solver(self, piece: int) -> Any:
        with self._lock:
            if piece not in self._built:
                start = self._routes[piece].start
                assert start is not None, "a route beyond any machine is refused before it runs"
                self._built = dict([*self._built.items(), (piece, start())][-_KEPT_SOLVERS:])
            return self._built[piece]

    def answers(self, batch: Batch) -> list[Partial]:
        piece, first, count = batch
        answer = getattr(self.solver(piece), self._query)
        return [answer(task) for task in range(first, first + count)]

    def merged_answer(self, batch: Batch) -> tuple[Batch, Partial]:
        tree = Tree(self._query)
        for partial in self.answers(batch):
            tree = tree.extended(partial)
        return batch, tree.roots[0]


def batches(piece: int, route: Route, executor: Executor, first: int = 0) -> Iterator[Batch]:
    """Cut the tasks from `first` on into whole subtrees, each about as long as the executor likes."""
    wanted = route.tasks * min(executor.batch_seconds / route.seconds, 1 / (_BATCHES_A_CORE * executor.cores))
    size = 1 << max(0, int(wanted).bit_length() - 1)
    while first < route.tasks:
        count = min(size, first & -first or size)
        yield piece, first, count
        first += count


def suited(executor: Executor, plan: Plan) -> Executor:
    """Keep a job that cannot be shared on the calling thread, where Ctrl-C reaches it."""
    is_serial = all(piece.route.tasks == 1 for piece in plan.pieces)
    return Threads(1) if is_serial and isinstance(executor, Threads) else executor


def run(plan: Plan, executor: Executor, journal: Journal, progress: Progress | None) -> list[Partial]:
    """Return each piece's answer."""
    routes, executor = [piece.route for piece in plan.pieces], suited(executor, plan)
    todo = (batch for n, route in enumerate(routes) for batch in batches(n, route, executor, journal.done(n)))
    total = sum(route.states for route in routes)
    done = sum(route.states * journal.done(n) // route.tasks for n, route in enumerate(routes))
    saved = time.monotonic()
    journal.save(journal.trees)
    try:
        with closing(executor.map(Solvers(routes, plan.query).merged_answer, todo)) as answers:
            for (piece, first, count), answer in answers:
                route = routes[piece]
                journal.trees[piece:] = [(journal.trees[piece] if first else Tree(plan.query)).extended(answer, count)]
                done += route.states * (first + count) // route.tasks - route.states * first // route.tasks
                if progress is not None:
                    progress(done, total)
                if (now := time.monotonic()) - saved > _SAVE_SECONDS:
                    journal.save(journal.trees)
                    saved = now
    finally:
        journal.save(journal.trees)
    return [tree.roots[0] for tree in journal.trees]
