"""Draws exact samples by a plan."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.executors import Executor
from hardplus._exact.logs import normalised
from hardplus._exact.planning import Plan
from hardplus._exact.route import Route
from hardplus._exact.running import Solvers, batches, suited
from hardplus._model import RBM
from hardplus._support.budget import Progress

_BLOCK_BYTES, _FEWEST_ROWS = 1 << 27, 16
# Each block runs the tasks again, so a plan of several seconds gets blocks that are larger, up to this many times.
_MOST_GROWTH = 8


def block_rows(model: RBM) -> int:
    """Return how many samples to make at a time. A row costs its bits a few times over, and some integers."""
    return max(_FEWEST_ROWS, _BLOCK_BYTES // (128 + 3 * model.visible + model.hidden))


def draw(plan: Plan, count: int, seed: int, executor: Executor, progress: Progress | None = None) -> Iterator[Bits]:
    """Yield `count` independent states of the free units, in blocks. They depend on the plan and the seed alone.

    One pass weighs the tasks. Each row then picks a task by weight, and the tasks that were picked run again.
    """
    model, executor = plan.conditioned.model, suited(executor, plan)
    size = block_rows(model) * int(min(max(plan.seconds, 1), _MOST_GROWTH))
    starts, shares = range(0, count, size), []
    total, done = sum(piece.route.states for piece in plan.pieces) * (1 + len(starts)), 0

    def report(route: Route, finished: int, steps: int) -> None:
        if progress is not None:
            progress(done + route.states * finished // steps, total)

    for block, start in enumerate(starts):
        states = np.empty((min(size, count - start), model.visible), dtype=np.uint8)
        for number, (visible, _, route, _) in enumerate(plan.pieces):
            solvers = Solvers([route], "log_z")
            if not block:
                shares.append(_task_shares(route, solvers, executor, partial(report, route)))
                done += route.states
            picks = np.random.default_rng([seed, number, 2 * block]).choice(route.tasks, len(states), p=shares[number])
            tasks, counts = np.unique(picks, return_counts=True)
            groups = np.split(np.argsort(picks, kind="stable"), counts.cumsum()[:-1])

            orders = zip(tasks.tolist(), counts.tolist(), strict=True)
            job = partial(_draw_from_task, solvers, [seed, number, 2 * block + 1])
            with closing(executor.map(job, orders)) as drawn:
                for position, (rows, bits) in enumerate(zip(groups, drawn, strict=True), start=1):
                    states[np.ix_(rows, visible)] = bits
                    report(route, position, len(groups))
            done += route.states
        yield states


def _task_shares(route: Route, solvers: Solvers, executor: Executor, report: Callable[[int, int], None]) -> Floats:
    if route.tasks == 1:
        return np.ones(1)
    logs = []
    with closing(executor.map(solvers.answers, batches(0, route, executor))) as results:
        for answers in results:
            logs += [answer.log for answer in answers]
            report(len(logs), route.tasks)
    return normalised(np.array(logs).T)[1]


def _draw_from_task(solvers: Solvers, seeds: list[int], order: tuple[int, int]) -> Bits:
    task, count = order
    bits: Bits = solvers.solver(0).draws(task, count, np.random.default_rng([*seeds, task]))
    return bits
