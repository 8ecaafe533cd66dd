"""Runs a plan's tasks on an executor. Threads, clusters, GPUs and resumed jobs all share this path."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.checkpoint import Checkpoint
from hardplus._exact.executors import Executor, Threads
from hardplus._exact.logs import normalised
from hardplus._exact.planning import Work
from hardplus._exact.route import Crew, MergeTree, PartialSum, Pause, Query, Route
from hardplus._support.budget import Progress

# Saves are further apart where they would take more than this share of the time.
_SAVE_SECONDS, _SAVING_SHARE = 2.0, 0.1
# A stepwise task reports each time that it has done this much more.
_PAUSE_SHARE = 1 / 512
_KEPT_SOLVERS = 2
# Every core gets at least this many batches, so that they all end at about the same time.
_BATCHES_A_CORE = 16
_BLOCK_BYTES, _FEWEST_ROWS = 1 << 27, 16
# Each block of draws runs the tasks again, so a plan of several seconds gets larger blocks, up to this many times.
_MOST_GROWTH = 8

# A component, its first task, and the number of tasks.
_Batch = tuple[int, int, int]


def run(executor: Executor, checkpoint: Checkpoint[Any], progress: Progress | None) -> list[PartialSum]:
    """Return each component's answer."""
    plan, log = checkpoint.plan, _Log(checkpoint, progress)
    routes, trees, solvers = plan.routes, checkpoint.trees, _Solvers(plan.routes, plan.query)
    is_local, sharer = isinstance(executor, Threads), _suited(executor, plan)
    log.save()
    try:
        for is_stepwise, numbers in groupby(range(len(routes)), lambda n: is_local and routes[n].is_stepwise):
            if is_stepwise:
                _run_stepwise(numbers, solvers, executor.cores, log)
                continue
            todo = (batch for n in numbers for batch in _batches(n, routes[n], sharer, trees[n].done))
            with closing(sharer.map(solvers.merged_answer, todo)) as answers:
                for batch, answer in answers:
                    log.finish(batch, answer)
    finally:
        checkpoint.save()
    return [tree.roots[0] for tree in trees]


class _Log:
    """Enters work in the checkpoint, saves that now and then, and reports the progress."""

    def __init__(self, checkpoint: Checkpoint[Any], progress: Progress | None) -> None:
        self.checkpoint, self._routes, self._progress = checkpoint, checkpoint.plan.routes, progress
        pairs = zip(self._routes, checkpoint.trees, strict=True)
        self._done = sum(route.states * tree.done // route.tasks for route, tree in pairs)
        self._total = sum(route.states for route in self._routes)
        self._save_at, self._paused_share = 0.0, 0.0

    def finish(self, batch: _Batch, answer: PartialSum) -> None:
        (component, first, count), trees = batch, self.checkpoint.trees
        route, trees[component] = self._routes[component], trees[component].extended(answer, count)
        self.checkpoint.paused, self._paused_share = None, 0.0
        self._done += route.states * (first + count) // route.tasks - route.states * first // route.tasks
        self._report(self._done)

    def pause(self, component: int, task: int, pause: Pause) -> None:
        if not self._paused_share + _PAUSE_SHARE <= pause.share_done < 1:
            return
        self._paused_share, route = pause.share_done, self._routes[component]
        if self.checkpoint.file is not None:
            self.checkpoint.paused = component, task, pause._replace(memory=dict(pause.memory))
        self._report(self._done + int(route.states // route.tasks * pause.share_done))

    def save(self) -> None:
        start = time.monotonic()
        self.checkpoint.save()
        now = time.monotonic()
        self._save_at = now + max(_SAVE_SECONDS, (now - start) / _SAVING_SHARE)

    def _report(self, done: int) -> None:
        if self._progress is not None:
            self._progress(done, self._total)
        if time.monotonic() > self._save_at:
            self.save()


def _run_stepwise(components: Iterable[int], solvers: "_Solvers", threads: int, log: _Log) -> None:
    checkpoint = log.checkpoint
    with ThreadPoolExecutor(max(1, threads - 1)) as pool:
        for component in components:
            for task in range(checkpoint.trees[component].done, checkpoint.plan.components[component].route.tasks):
                paused = (
                    checkpoint.paused[2] if checkpoint.paused and checkpoint.paused[:2] == (component, task) else None
                )
                crew = Crew(threads, pool, paused, partial(log.pause, component, task))
                log.finish((component, task, 1), solvers.answer(component)(task, crew))


def block_rows(visible: int, hidden: int) -> int:
    """Return how many samples to make at a time. A row costs its bits a few times over, and some integers."""
    return max(_FEWEST_ROWS, _BLOCK_BYTES // (128 + 3 * visible + hidden))


def draw(plan: Work, count: int, seed: int, executor: Executor, progress: Progress | None = None) -> Iterator[Bits]:
    """Yield `count` independent states of the free units, in blocks. They depend on the plan and the seed alone.

    One pass weighs the tasks. Each row then picks a task by weight, and the tasks that were picked run again.
    """
    width, executor = sum(len(component.visible) for component in plan.components), _suited(executor, plan)
    size = block_rows(width, sum(len(component.hidden) for component in plan.components)) * int(
        min(max(plan.seconds, 1), _MOST_GROWTH)
    )
    starts, shares = range(0, count, size), []
    total, done = sum(route.states for route in plan.routes) * (1 + len(starts)), 0

    def report(route: Route, finished: int, steps: int) -> None:
        if progress is not None:
            progress(done + route.states * finished // steps, total)

    for block, start in enumerate(starts):
        states = np.empty((min(size, count - start), width), dtype=np.uint8)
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

    def answer(self, component: int) -> Callable[..., PartialSum]:
        method: Callable[..., PartialSum] = getattr(self._solver(component), self._query)
        return method

    def answers(self, batch: _Batch) -> list[PartialSum]:
        component, first, count = batch
        return list(map(self.answer(component), range(first, first + count)))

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


def _suited(executor: Executor, plan: Work) -> Executor:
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
