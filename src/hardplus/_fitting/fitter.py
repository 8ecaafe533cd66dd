"""One attempt at a problem from one start: descents over the states that matter, and a test on all of them."""

from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._fitting.descent import Descent, Rows
from hardplus._fitting.network import WEIGHT_SCALE, everywhere, spins
from hardplus._fitting.problem import Problem
from hardplus._fitting.starts import Starts, Symmetries
from hardplus._support.budget import NANOSECOND, Budget

_STEPS, _ROUND_STEPS = 400, 20
# How far inside a one-sided limit g is drawn, so that it crosses the limit after finitely many steps.
_SLACK = 0.25
# A descent works on about this many states, or so many for each parameter. One-sided ones are mostly idle, so cheap.
_WHOLE_STATES, _STATES_PER_PARAMETER = 1024, 6
# The share of a range that is left to errors, once they cannot all be driven to zero.
_LOOSE = 0.9
# Annealing jumps to the end from this share of the lowest starting temperature.
_COLDEST = 1 / 30


class Outcome(NamedTuple):
    network: Floats
    # The sum of the squared errors, or 0 if the problem is met.
    cost: float


class Fitter:
    """Makes attempts at one problem."""

    def __init__(self, problem: Problem, budget: Budget, rng: np.random.Generator) -> None:
        self.problem, self.budget, self.rng = problem, budget, rng
        self.starts = Starts(problem, rng)
        self.symmetries = Symmetries(problem, budget, rng)
        # The states that mattered last. They are likely to matter in the next attempt too.
        self._states = rng.integers(len(problem.low), size=_WHOLE_STATES)
        pinned = problem.pinned
        self._widths = np.where(pinned, problem.high - np.where(pinned, problem.low, 0.0), 0.0) / 2
        self._slack = _SLACK if pinned.any() else _SLACK / 2 * float(np.abs(problem.middle).max())

    def on(self, problem: Problem, budget: Budget | None = None) -> "Fitter":
        """Return a fitter for the same table under another limit, or with another budget."""
        other = Fitter(problem, budget or self.budget, self.rng)
        other._states = self._states
        return other

    def anneal(self, network: Floats, temperature: float) -> Outcome:
        """Descend with rounded units first, since sharp corners trap a descent, and then sharpen them by stages."""
        while temperature > max(1.5 * self.problem.temperature, _COLDEST * self.starts.temperatures[-1]):
            if (outcome := self.descend(network, temperature)).cost:
                return outcome
            network, temperature = outcome.network, temperature / 3
        return self.descend(network)

    def descend(self, network: Floats, temperature: float | None = None, looseness: float = 0.0) -> Outcome:
        """Descend until the problem is met or progress stops. `looseness` is the share of a range left to errors."""
        problem = self.problem
        temperature = problem.temperature if temperature is None else temperature
        descent = Descent(self.budget)
        count = max(_WHOLE_STATES, _STATES_PER_PARAMETER * network.size)
        is_whole = (1 if problem.pinned.all() else 4) * count >= len(problem.low)
        states = np.arange(len(problem.low)) if is_whole else self._states
        values = np.zeros(0) if is_whole else self._everywhere(network, temperature)
        lift = 0.0

        for _ in range(_STEPS // _ROUND_STEPS):
            limits = problem.limits + np.outer([0, lift], problem.pooled)
            aim = self._aim(limits, looseness)
            if not is_whole:
                states = self._states = self._working_set(states, np.maximum(aim[0] - values, values - aim[1]), count)
            bound = problem.max_weight / WEIGHT_SCALE
            rows = Rows(spins(states, problem.visible), aim[:, states], limits[:, states], temperature, bound)
            point, has_stalled = descent.run(network, rows, _ROUND_STEPS)
            network = point.network
            values = point.values if is_whole else self._everywhere(network, temperature)
            if problem.is_met(values):
                return Outcome(network, 0.0)
            earlier, lift = lift, self._lift(values)
            if has_stalled and lift < earlier + _SLACK / 4:
                if looseness or not self._is_close(point.errors, states):
                    break
                looseness = _LOOSE
        aim = self._aim(problem.limits, 0.0)
        return Outcome(network, float(np.sum((values - np.clip(values, *aim)) ** 2)))

    def _lift(self, values: Floats) -> float:
        """Return how far an even share of the leak can rise, since states far below theirs leave it to others."""
        if not self.problem.has_leak or self.problem.max_weight == np.inf:
            return 0.0
        excess = np.clip((values - self.problem.limits[1])[self.problem.pooled], -700.0, 100.0)
        shares, lift = np.exp(excess), 1.0
        for _ in range(4):
            lift /= max(float(np.minimum(shares, lift).mean()), lift / len(shares))
        return float(np.log(lift))

    def _aim(self, limits: Floats, looseness: float) -> Floats:
        middle, spread = self.problem.middle, looseness * self._widths
        inside = limits + np.array([[self._slack], [-self._slack]])
        return np.where(self.problem.pinned, [middle - spread, middle + spread], inside)

    def _is_close(self, errors: Floats, states: Ints) -> bool:
        """Whether the errors are small enough that spreading them evenly might bring all within range."""
        widths = self._widths[states]
        pinned = widths > 0
        return bool(pinned.any() and np.mean((errors[pinned] / widths[pinned]) ** 2) < 2)

    def _everywhere(self, network: Floats, temperature: float) -> Floats:
        self.budget.spend(NANOSECOND * ((2 * len(network) + 40) * len(self.problem.low)))
        return everywhere(network, temperature)

    def _working_set(self, states: Ints, excess: Floats, count: int) -> Ints:
        """Keep the tightest of the states in use, and add some of those out of range: the worst, and others."""
        pinned = self.problem.pinned
        kept = states[~pinned[states]]
        kept = kept[np.argsort(-excess[kept], kind="stable")[: 2 * count]]
        outside = worst = np.flatnonzero(excess > 0)
        if len(outside) > count:
            worst = outside[np.argpartition(-excess[outside], count // 8)[: count // 8]]
        chosen = [self._some(np.flatnonzero(pinned), count // 2), kept, worst, self._some(outside, count // 2)]
        return np.unique(np.concatenate(chosen))

    def _some(self, states: Ints, count: int) -> Ints:
        return states if len(states) <= count else self.rng.choice(states, count, replace=False)
