"""Runs a plan's tasks on an executor. Threads, clusters, GPUs and resumed jobs all share this path."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._core.network import Network
from hardplus._exact.checkpoint import Checkpoint
from hardplus._exact.executors import Executor, Threads
from hardplus._exact.logs import normalised
from hardplus._exact.planning import Plan
from hardplus._exact.route import MergeTree, PartialSum, Query, Route
from hardplus._support.budget import Progress

_SAVE_SECONDS = 2.0
_KEPT_SOLVERS = 2
# Every core gets at least this many batches, so that they all end at about the same time.
_BATCHES_A_CORE = 16
_BLOCK_BYTES, _FEWEST_ROWS = 1 << 27, 16
# Each block of draws runs the tasks again, so a plan of several seconds gets larger blocks, up to this many times.
_MOST_GROWTH = 8

# A component, its first task, and the number of tasks.
_Batch = tuple[int, int, int]


def run(plan: Plan, executor: Executor, checkpoint: Checkpoint, progress: Progress | None) -> list[PartialSum]:
    """Return each component's answer."""
    routes, trees, executor = plan.routes, checkpoint.trees, _suited(executor, plan)
    todo = (batch for n, route in enumerate(routes) for batch in _batches(n, route, executor, trees[n].done))
    total = sum(route.states for route in routes)
    done = sum(route.states * trees[n].done // route.tasks for n, route in enumerate(routes))
    saved = time.monotonic()
    checkpoint.save()
    try:
        with closing(executor.map(_Solvers(routes, plan.query).merged_answer, todo)) as answers:
            for (component, first, count), answer in answers:
                route, trees[component] = routes[component], trees[component].extended(answer, count)
                done += route.states * (first + count) // route.tasks - route.states * first // route.tasks
                if progress is not None:
                    progress(done, total)
                if (now := time.monotonic()) - saved > _SAVE_SECONDS:
                    checkpoint.save()
                    saved = now
    finally:
        checkpoint.save()
    return [tree.roots[0] for tree in trees]


def block_rows(model: Network) -> int:
    """Return how many samples to make at a time. A row costs its bits a few times over, and some integers."""
    return max(_FEWEST_ROWS, _BLOCK_BYTES // (128 + 3 * model.visible + model.hidden))


def draw(plan: Plan, count: int, seed: int, executor: Executor, progress: Progress | None = None) -> Iterator[Bits]:
    """Yield `count` independent states of the free units, in blocks. They depend on the plan and the seed alone.

    One pass weighs the tasks. Each row then picks a task by weight, and the tasks that were picked run again.
    """
    model, executor = plan.conditioned.model, _suited(executor, plan)
    size = block_rows(model) * int(min(max(plan.seconds, 1), _MOST_GROWTH))
    starts, shares = range(0, count, size), []
    total, done = sum(route.states for route in plan.routes) * (1 + len(starts)), 0

    def report(route: Route, finished: int, steps: int) -> None:
        if progress is not None:
            progress(done + route.states * finished // steps, total)

    for block, start in enumerate(starts):
        states = np.empty((min(size, count - start), model.visible), dtype=np.uint8)
        for number, (visible, _, route, _) in enumerate(plan.components):
            solvers = _Solvers([route], "log_z")
            if not block:
                shares.append(_task_shares(route, solvers, executor, partial(report, route)))
                done += route.states
            picks = np.random.default_rng([seed, number, 2 * block]).choice(route.tasks, len(states), p=shares[number])
            tasks, counts = np.unique(picks, return_counts=True)
            groups = np.split(np.argsort(picks, kind="stable"), counts.cumsum()[:-1])

            orders = zip(tasks.tolist(), counts.tolist(), strict=True)
            with closing(executor.map(partial(solvers.draws, [seed, number, 2 * block + 1]), orders)) as drawn:
                for position, (rows, bits) in enumerate(zip(groups, drawn, strict=True), start=1):
                    states[np.ix_(rows, visible)] = bits
                    report(route, position, len(groups))
            done += route.states
        yield states


class _Solvers:
    """Builds each component's solver where it is first needed. Only the routes travel to workers."""

    def __init__(self, routes: list[Route], query: Query) -> None:
        self._routes, self._query = routes, query
        self._built: dict[int, Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Solvers, (self._routes, self._query)

    def answers(self, batch: _Batch) -> list[PartialSum]:
        component, first, count = batch
        answer = getattr(self._solver(component), self._query)
        return [answer(task) for task in range(first, first + count)]

    def merged_answer(self, batch: _Batch) -> tuple[_Batch, PartialSum]:
        tree = MergeTree(self._query)
        for answer in self.answers(batch):
            tree = tree.extended(answer)
        return batch, tree.roots[0]

    def draws(self, seeds: list[int], order: tuple[int, int]) -> Any:
        """Draw from the first component. An order is a task, and how many rows have picked it."""
        task, count = order
        return self._solver(0).draws(task, count, np.random.default_rng([*seeds, task]))

    def _solver(self, component: int) -> Any:
        with self._lock:
            if component not in self._built:
                start = self._routes[component].start
                assert start is not None, "a route beyond any machine is refused before it runs"
                self._built = dict([*self._built.items(), (component, start())][-_KEPT_SOLVERS:])
            return self._built[component]


def _batches(component: int, route: Route, executor: Executor, first: int = 0) -> Iterator[_Batch]:
    """Cut the tasks from `first` on into whole subtrees, each about as long as the executor likes."""
    wanted = route.tasks * min(executor.batch_seconds / route.seconds, 1 / (_BATCHES_A_CORE * executor.cores))
    size = 1 << max(0, int(wanted).bit_length() - 1)
    while first < route.tasks:
        count = min(size, first & -first or size)
        yield component, first, count
        first += count


def _suited(executor: Executor, plan: Plan) -> Executor:
    """Keep a job that cannot be shared on the calling thread, where Ctrl-C reaches it."""
    is_serial = all(route.tasks == 1 for route in plan.routes)
    return Threads(1) if is_serial and isinstance(executor, Threads) else executor


def _task_shares(route: Route, solvers: _Solvers, executor: Executor, report: Callable[[int, int], None]) -> Floats:
    if route.tasks == 1:
        return np.ones(1)
    logs = []
    with closing(executor.map(solvers.answers, _batches(0, route, executor))) as results:
        for answers in results:
            logs += [answer.log for answer in answers]
            report(len(logs), route.tasks)
    return normalised(np.array(logs).T)[1]
