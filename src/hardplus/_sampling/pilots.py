"""Chooses the moves, the start and the schedule, by pilot runs of equal cost.

Every forward run estimates the same Z and errs low, so the best is the one that vouches for the largest Z. The poorer
ones drop out as the runs grow longer.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.executors import Executor
from hardplus._model import RBM
from hardplus._sampling.annealing import (
    SEGMENTS,
    Pass,
    Spend,
    better_knots,
    first_knots,
    forward,
    log_mean,
    lower_bound,
)
from hardplus._sampling.block import BlockPath
from hardplus._sampling.collapsed import CollapsedPath
from hardplus._sampling.paths import Path
from hardplus._sampling.preparing import rates_of

PILOT_CHAINS = 64
UNIFORM = "uniform"
_FIRST_SECONDS = 0.015
_GROWTH = 3
# How many go on after each round. The last figure holds for all later rounds.
_SURVIVORS = (6, 4, 2)
# A run is long enough when its weights are worth this share of equal ones.
_EVEN = 0.5
# The rounds that a uniform start gets to catch up.
_PATIENCE = 5


@dataclass(frozen=True, eq=False)
class Schedule:
    path: Path
    start: str
    knots: Floats
    steps: int = 0


@dataclass(frozen=True, eq=False)
class PilotRun:
    schedule: Schedule
    run: Pass

    @property
    def lower_limit(self) -> float:
        mean = log_mean(self.run.log_weights)
        return mean.value - 2 * mean.error

    @property
    def has_converged(self) -> bool:
        return log_mean(self.run.log_weights).effective >= _EVEN * PILOT_CHAINS

    def exceeds(self, other: "PilotRun") -> bool:
        mine, theirs = log_mean(self.run.log_weights), log_mean(other.run.log_weights)
        return bool(mine.value - theirs.value > 2 * np.hypot(mine.error, theirs.error))


class Choice(NamedTuple):
    schedule: Schedule
    floor: float  # ln Z all but surely exceeds it
    uniform: PilotRun  # the best run from a uniform start


def choose_schedule(
    model: RBM, starts: dict[str, Floats], longest: float, rng: np.random.Generator, executor: Executor, spend: Spend
) -> Choice:
    """Try all moves, from these starts and a uniform one. No run takes over `longest` seconds."""
    starts = {UNIFORM: np.zeros(model.visible + model.hidden)} | starts
    schedules = [
        Schedule(path, name, first_knots(path, rng))
        for name, fields in starts.items()
        for path in _paths(model, fields)
    ]
    schedules = [schedule for schedule in schedules if schedule.path.sweep <= 2 or _seconds_a_sweep(schedule) < longest]
    # A round says nothing of collapsed moves until it gives each bit a few.
    sweeps = [_seconds_a_sweep(schedule) for schedule in schedules if isinstance(schedule.path, CollapsedPath)]
    seconds = min(max(_FIRST_SECONDS, 2 * min(sweeps, default=0)), longest / _GROWTH**2)
    floor, rounds = -np.inf, 0
    while True:
        pilots = []
        for schedule in schedules:
            steps = max(2 * SEGMENTS, int(seconds / PILOT_CHAINS / schedule.path.cost))
            run = forward(schedule.path, schedule.knots, steps, PILOT_CHAINS, rng, executor, spend)
            pilots.append(PilotRun(replace(schedule, knots=better_knots(schedule.knots, run.work), steps=steps), run))
            floor = max(floor, lower_bound(run.log_weights))
        pilots = _ranked(pilots)
        leader, rounds = pilots[0], rounds + 1
        # A fitted start can converge quickly on one peak of several, so a uniform one is preferred and is given time.
        uniform = next(filter(_is_uniform, pilots))
        if rounds > 1 and uniform.has_converged and not leader.exceeds(uniform):
            return Choice(uniform.schedule, floor, uniform)
        if (leader.has_converged and rounds > _PATIENCE) or seconds >= longest:
            return Choice(leader.schedule, floor, uniform)
        schedules = [pilot.schedule for pilot in pilots[: _SURVIVORS[min(rounds, len(_SURVIVORS)) - 1]]]
        if rounds in (2, 3):
            schedules.append(_refitted(model, leader, rng))
        seconds = longest if seconds * _GROWTH**1.5 > longest else seconds * _GROWTH


def _paths(model: RBM, fields: Floats) -> list[Path]:
    layers = fields[: model.visible], fields[model.visible :]
    collapsed = [
        CollapsedPath(model, layer, bool(hidden), annealed=True) for hidden, layer in enumerate(layers) if len(layer)
    ]
    return [BlockPath(model, fields, annealed=True), *collapsed]


def _seconds_a_sweep(schedule: Schedule) -> float:
    return PILOT_CHAINS * schedule.path.sweep * schedule.path.cost


def _is_uniform(pilot: PilotRun) -> bool:
    return pilot.schedule.start == UNIFORM


def _ranked(pilots: list[PilotRun]) -> list[PilotRun]:
    """Put the best first, but keep a uniform start and a fitted one in the first two places, to check each other."""
    leader, *rest = sorted(pilots, key=lambda pilot: -pilot.lower_limit)
    check = [pilot for pilot in rest if _is_uniform(pilot) != _is_uniform(leader)][:1]
    return [leader, *check, *(pilot for pilot in rest if pilot not in check)]


def _refitted(model: RBM, pilot: PilotRun, rng: np.random.Generator) -> Schedule:
    """Return the same moves from the rates at which this run's chains ended."""
    ends: Bits = pilot.schedule.path.visible(pilot.run.states, rng)
    path = next(path for path in _paths(model, rates_of(model, ends)) if path.moves == pilot.schedule.path.moves)
    return Schedule(path, "pilot runs", first_knots(path, rng))
