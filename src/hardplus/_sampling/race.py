"""Chooses the moves, the start and the schedule, by trying them at equal cost.

Every forward run estimates the same Z and errs low, so the best is the one that vouches for the largest Z. The poorer
ones drop out as the runs grow longer.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.executors import Executor
from hardplus._model import RBM
from hardplus._sampling.annealing import SEGMENTS, Pass, Tick, better_knots, first_knots, forward
from hardplus._sampling.block import BlockPath
from hardplus._sampling.collapsed import CollapsedPath
from hardplus._sampling.paths import Path
from hardplus._sampling.starts import rates_of
from hardplus._sampling.weights import log_mean, lower_bound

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
class Plan:
    path: Path
    start: str
    knots: Floats
    steps: int = 0


@dataclass(frozen=True, eq=False)
class Trial:
    plan: Plan
    run: Pass

    @property
    def merit(self) -> float:
        mean = log_mean(self.run.log_weights)
        return mean.value - 2 * mean.error

    @property
    def is_settled(self) -> bool:
        return log_mean(self.run.log_weights).effective >= _EVEN * PILOT_CHAINS

    def exceeds(self, other: "Trial") -> bool:
        mine, theirs = log_mean(self.run.log_weights), log_mean(other.run.log_weights)
        return bool(mine.value - theirs.value > 2 * np.hypot(mine.error, theirs.error))


class Outcome(NamedTuple):
    plan: Plan
    floor: float  # ln Z all but surely exceeds it
    rival: Trial  # the best run from a uniform start


def race(
    model: RBM, starts: dict[str, Floats], longest: float, rng: np.random.Generator, executor: Executor, tick: Tick
) -> Outcome:
    """Find the best plan among all moves, from these starts and a uniform one. No run takes over `longest` seconds."""
    starts = {UNIFORM: np.zeros(model.visible + model.hidden)} | starts
    plans = [
        Plan(path, name, first_knots(path, rng)) for name, fields in starts.items() for path in _paths(model, fields)
    ]
    plans = [plan for plan in plans if plan.path.sweep <= 2 or _seconds_a_sweep(plan) < longest]
    # A round says nothing of collapsed moves until it gives each bit a few.
    sweeps = [_seconds_a_sweep(plan) for plan in plans if isinstance(plan.path, CollapsedPath)]
    seconds = min(max(_FIRST_SECONDS, 2 * min(sweeps, default=0)), longest / _GROWTH**2)
    floor, rounds = -np.inf, 0
    while True:
        trials = []
        for plan in plans:
            steps = max(2 * SEGMENTS, int(seconds / PILOT_CHAINS / plan.path.cost))
            run = forward(plan.path, plan.knots, steps, PILOT_CHAINS, rng, executor, tick)
            trials.append(Trial(replace(plan, knots=better_knots(plan.knots, run.work), steps=steps), run))
            floor = max(floor, lower_bound(run.log_weights))
        trials = _ranked(trials)
        leader, rounds = trials[0], rounds + 1
        # A fitted start can settle quickly on one peak of several, so a uniform one is preferred and is given time.
        uniform = next(filter(_is_uniform, trials))
        if rounds > 1 and uniform.is_settled and not leader.exceeds(uniform):
            return Outcome(uniform.plan, floor, uniform)
        if (leader.is_settled and rounds > _PATIENCE) or seconds >= longest:
            return Outcome(leader.plan, floor, uniform)
        plans = [trial.plan for trial in trials[: _SURVIVORS[min(rounds, len(_SURVIVORS)) - 1]]]
        if rounds in (2, 3):
            plans.append(_refitted(model, leader, rng))
        seconds = longest if seconds * _GROWTH**1.5 > longest else seconds * _GROWTH


def _paths(model: RBM, fields: Floats) -> list[Path]:
    layers = fields[: model.visible], fields[model.visible :]
    collapsed = [
        CollapsedPath(model, layer, bool(hidden), annealed=True) for hidden, layer in enumerate(layers) if len(layer)
    ]
    return [BlockPath(model, fields, annealed=True), *collapsed]


def _seconds_a_sweep(plan: Plan) -> float:
    return PILOT_CHAINS * plan.path.sweep * plan.path.cost


def _is_uniform(trial: Trial) -> bool:
    return trial.plan.start == UNIFORM


def _ranked(trials: list[Trial]) -> list[Trial]:
    """Sort by merit, but keep a uniform start and a fitted one in the first two places, to check each other."""
    leader, *rest = sorted(trials, key=lambda trial: -trial.merit)
    rival = [trial for trial in rest if _is_uniform(trial) != _is_uniform(leader)][:1]
    return [leader, *rival, *(trial for trial in rest if trial not in rival)]


def _refitted(model: RBM, trial: Trial, rng: np.random.Generator) -> Plan:
    """Return the same moves from the rates at which this run's chains ended."""
    ends: Bits = trial.plan.path.visible(trial.run.states, rng)
    path = next(path for path in _paths(model, rates_of(model, ends)) if path.moves == trial.plan.path.moves)
    return Plan(path, "pilot runs", first_knots(path, rng))
