"""Persistent contrastive divergence: chains that follow the model as it changes stand in for its moments.

Gradients are centred. They are also damped along the data's few strongest directions, which would otherwise force a
step so short that nothing else is learned. The learning rate follows from how much the hidden units vary together.
"""

import math

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits, Floats
from hardplus._sampling.block import BlockPath
from hardplus._sampling.paths import Streams
from hardplus._train.moments import to_model, with_ones
from hardplus._train.problem import Centring, Problem

_Singles = NDArray[np.float32]

# Each group has so many chains, and as many rows of the data. A thread takes whole groups.
_GROUPS, _GROUP_ROWS = 2, 128
_SWEEPS = 3
# The learning rate is at most the first, and at most the second over the hidden layer's largest variance.
_MOST_RATE, _RATE_BY_VARIANCE = 1.0, 3.0
_MOMENTUM = 0.5
# Chains that find a false mode give a huge gradient. Its square is cut to so many times the usual.
_LONGEST_STEP = 2.0
_RAMP_STEPS, _STEPS_A_PRIOR = 20, 100
_DAMPED_DIRECTIONS, _POWER_ITERATIONS = 50, 3
# Added to a bit's variance, so that a rare bit takes no wild steps.
_LEAST_VARIANCE = 0.02
# With fewer parameters, handing a step to threads takes longer than doing it.
_SHARED_SIZE = 10_000
_TINY = 1e-12


class Persistent:
    """A run in progress. Its result is `average`, a running mean of the last tenth or so of its steps."""

    def __init__(self, problem: Problem, start: Floats) -> None:
        data, rng = problem.data, problem.rng
        self._problem, self.decay, self.steps = problem, problem.first_decay, 0
        self._parameters, self._average = start.astype(np.float32), start.astype(np.float32)
        self._velocity = np.zeros_like(self._parameters)
        self._centring = Centring(data.rates.astype(np.float32), problem.hidden_rates(start).astype(np.float32))
        self._damping = _Damping(problem)
        self._chains = self._fresh_chains()
        self._key = Streams.drawn(rng).key
        # The direction in which the hidden units vary most. Its length is that variance.
        self._axis = rng.standard_normal(problem.hidden, np.float32) / np.float32(1 + problem.hidden)
        self._usual_size, self._caution = math.inf, 1.0

    @property
    def average(self) -> Floats:
        return self._average.astype(np.float64)

    def step(self, share_left: float) -> None:
        """Take a step. They grow shorter over the second half of the run."""
        gradient = self._gradient()
        gradient[:-1, :-1] -= np.float32(self.decay) * self._parameters[:-1, :-1]
        centred = self._centring.gradient(gradient)
        direction = self._damping(centred)
        self.steps += 1
        rate = self._caution * min(_MOST_RATE, _RATE_BY_VARIANCE / (float(np.linalg.norm(self._axis)) + _TINY))
        rate *= self._cut(float(np.vdot(centred, direction))) * min(1, 2 * share_left, self.steps / _RAMP_STEPS)
        direction *= rate * (1 - _MOMENTUM)
        self._velocity *= _MOMENTUM
        self._velocity += self._centring.change(direction)
        self._parameters += self._velocity
        self._average += min(1, 20 / self.steps) * (self._parameters - self._average)
        if not self.steps % _STEPS_A_PRIOR:
            self.decay = self._problem.next_decay(self.average, self.decay)

    def retreat(self, parameters: Floats) -> None:
        """Go on from an earlier model, with fresh chains and shorter steps."""
        self._parameters[:], self._average[:], self._velocity[:] = parameters, parameters, 0
        self._chains, self._caution = self._fresh_chains(), self._caution / 2

    def _fresh_chains(self) -> Bits:
        problem = self._problem
        rows = problem.data.draw(_GROUPS * _GROUP_ROWS, problem.rng)
        return np.pad(rows, [(0, 0), (0, problem.hidden)]).reshape(_GROUPS, _GROUP_ROWS, -1)

    def _cut(self, size: float) -> float:
        """Return the share to take of a step whose squared length is `size`."""
        allowed = min(size, _LONGEST_STEP * self._usual_size + _TINY)
        self._usual_size = (
            allowed if self.steps <= _RAMP_STEPS else self._usual_size + 0.03 * (allowed - self._usual_size)
        )
        return math.sqrt(allowed / size) if allowed < size else 1.0

    def _gradient(self) -> _Singles:
        problem, parameters, visible = self._problem, self._parameters, self._problem.data.visible
        path = BlockPath(to_model(parameters.astype(np.float64)), np.zeros(visible + problem.hidden))
        path.tables  # noqa: B018 (laid out once, before the threads want it)
        batches = problem.data.draw(_GROUPS * _GROUP_ROWS, problem.rng).reshape(_GROUPS, _GROUP_ROWS, -1)

        def of_group(group: int) -> tuple[_Singles, _Singles]:
            chains, streams = self._chains[group], Streams(self._key, group * _GROUP_ROWS, 2 * _SWEEPS * self.steps)
            path.advance(chains, np.ones((2, _GROUP_ROWS)), 2 * _SWEEPS, streams)
            inputs = with_ones(np.vstack([batches[group], chains[:, :visible]]), np.float32)
            chances = 0.5 + 0.5 * np.tanh(inputs @ parameters / 2)
            chances[:, -1] = 1
            chances[_GROUP_ROWS:] *= -1
            return inputs.T @ (chances / (_GROUPS * _GROUP_ROWS)), chances[:_GROUP_ROWS, :-1]

        mapping = problem.executor.map if parameters.size > _SHARED_SIZE else map
        gradients, actives = zip(*mapping(of_group, range(_GROUPS)), strict=True)
        deviations = np.vstack(actives) - self._centring.hidden
        self._centring.hidden[:] += 0.1 * deviations.mean(axis=0)
        # One step of power iteration.
        along = deviations @ (self._axis / (np.linalg.norm(self._axis) + _TINY))
        self._axis += 0.3 * (along @ deviations / len(along) - self._axis)
        total: _Singles = sum(gradients[1:], gradients[0])
        return total


class _Damping:
    """Multiplies a gradient by about the inverse of the data's covariance: exactly so in its strongest directions."""

    def __init__(self, problem: Problem) -> None:
        data, rows = problem.data, problem.stand_in
        scales = data.varies / np.sqrt(data.rates * (1 - data.rates) + _LEAST_VARIANCE)
        scaled = ((rows.states - data.rates) * scales * np.sqrt(rows.shares)[:, None]).astype(np.float32)
        basis = problem.rng.standard_normal((data.visible, _DAMPED_DIRECTIONS), np.float32)
        for _ in range(_POWER_ITERATIONS):
            basis = np.linalg.qr(scaled.T @ (scaled @ basis))[0]
        _, spreads, turns = np.linalg.svd(scaled @ basis, full_matrices=False)
        # All other directions vary no more than this.
        rest = max(1.0, float(spreads[-1]) ** 2)
        self._directions = (scales[:, None] * (basis @ turns.T)).astype(np.float32)
        self._cuts = (1 / np.maximum(spreads**2, rest) - 1 / rest)[:, None].astype(np.float32)
        self._diagonal = np.append(scales**2 / rest, 1)[:, None].astype(np.float32)

    def __call__(self, gradient: _Singles) -> _Singles:
        damped = gradient * self._diagonal
        damped[:-1] += self._directions @ (self._cuts * (self._directions.T @ gradient[:-1]))
        # The unit that is always on has four times the mean square of any other, once that is centred.
        damped[:, -1] /= 4
        return damped
