"""Shortens the relaxation time of block Gibbs, with the problem as constraints, by sequential quadratic programming."""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from scipy.optimize import Bounds, minimize

from hardplus._core.arrays import Floats
from hardplus._fitting.fitter import Fitter
from hardplus._fitting.network import parameter_limits, slopes_of, spins, total
from hardplus._fitting.search import basin_hop, lowered_weights
from hardplus._support.budget import NANOSECOND, Budget, SpentError
from hardplus._support.numerics import log_sum

# Each step handles the joint table of both layers, and has a constraint or two for each visible state.
MAX_VISIBLE, MAX_UNITS = 11, 21
# The slowest times enter by their norm of this order, since the largest alone has a corner where two meet.
_ORDER = 16
_LEAST_GAP = 1e-14
_STEPS = 300
# The share of each range that the optimiser is kept out of, because its steps overshoot a little.
_CLEARANCE = 0.01


def faster_fits(fitter: Fitter, hidden: int, start: Floats | None) -> Iterator[Floats]:
    """Yield networks of this size that meet the problem, each faster than the last. `start` may be smaller."""
    best, shortest, failures = start, math.inf, 0
    # A run that gains nothing costs as much as many attempts at a fit.
    while failures < fitter.budget.patience / 5:
        if (network := basin_hop(fitter, hidden, best if failures % 2 else None)) is None:
            if start is None:
                return
            network = np.vstack([start, fitter.rng.normal(0, 0.01, (1 + hidden - len(start), start.shape[1]))])
        # Starts with large weights lead to more varied optima, but their gap is often lost in rounding.
        if best is start or fitter.rng.random() < 0.5:
            network = [network, *lowered_weights(fitter, network, least_cut=0.2)][-1]
        run = _Run(fitter, network)
        with suppress(SpentError):
            run.descend()
        failures = 0 if run.shortest < shortest - 0.01 else failures + 1
        if run.best is not None and run.shortest < shortest:
            best, shortest = run.best, run.shortest
            yield best


def log_time(network: Floats, budget: Budget) -> tuple[float, Floats]:
    """Return a smooth stand-in for the log of the relaxation time, and its gradient."""
    hidden, visible = len(network) - 1, network.shape[1] - 1
    smaller = 1 << min(hidden, visible)
    budget.spend(
        NANOSECOND * (150_000 + (15 + smaller / 15) * 2 ** (hidden + visible) + smaller**2 * (60 + smaller / 8))
    )
    inputs, outputs = spins(np.arange(1 << visible), visible), spins(np.arange(1 << hidden), hidden)[::-1]
    energies = outputs.T @ network @ inputs
    by_row, by_column = _normalised(energies, 1), _normalised(energies, 0)
    # The singular values of this matrix are the roots of a sweep's eigenvalues.
    mixed = np.sqrt(by_row * by_column)
    wide = mixed if hidden <= visible else mixed.T
    # The eigenvalue 1 is taken out by its known vector, since rounding may not tell it from the next.
    marginal = np.exp(np.maximum(energies - energies.max(), -300.0)).sum(axis=int(hidden <= visible))
    root = np.sqrt(marginal / marginal.sum())
    eigenvalues, vectors = np.linalg.eigh(wide @ wide.T - np.outer(root, root))
    times = 1 / np.maximum(1 - eigenvalues, _LEAST_GAP)
    shares = (times / times[-1]) ** _ORDER
    vectors -= np.outer(root, root @ vectors)
    pull = (vectors * (shares * times / shares.sum())) @ vectors.T @ wide * wide
    pull = pull if hidden <= visible else pull.T
    slopes = 2 * pull - pull.sum(axis=1, keepdims=True) * by_row - pull.sum(axis=0) * by_column
    return math.log(times[-1]) + math.log(shares.sum()) / _ORDER, outputs @ slopes @ inputs.T


def _normalised(energies: Floats, axis: int) -> Floats:
    weights: Floats = np.exp(np.maximum(energies - energies.max(axis=axis, keepdims=True), -300.0))
    weights /= weights.sum(axis=axis, keepdims=True)
    return weights


class _Run:
    """One descent. It remembers the best network on its way that meets the problem."""

    def __init__(self, fitter: Fitter, start: Floats) -> None:
        self.best: Floats | None = None
        self.shortest = math.inf
        self._fitter, self._start = fitter, start
        self._problem = problem = fitter.problem
        self._inputs = spins(np.arange(len(problem.low)), problem.visible)
        self._floors = np.isfinite(problem.low)
        self._ceilings = np.isfinite(problem.high) & ~problem.pooled
        self._clearance = _CLEARANCE * np.minimum(problem.high - problem.low, 0.5)

    def descend(self) -> None:
        limits = parameter_limits(self._start.shape, self._problem.max_weight)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Values in x were outside bounds")
            found = minimize(  # type: ignore[call-overload]
                self._objective,
                self._start.ravel(),
                jac=True,
                method="SLSQP",
                bounds=Bounds(-limits.ravel(), limits.ravel()),
                constraints={"type": "ineq", "fun": self._room, "jac": self._room_slopes},
                options={"maxiter": _STEPS, "ftol": 1e-4},
            )
        if np.isfinite(found.x).all():
            self._objective(self._fitter.descend(found.x.reshape(self._start.shape), looseness=0.95).network.ravel())

    def _objective(self, flat: Floats) -> tuple[float, Floats]:
        network = flat.reshape(self._start.shape)
        value, gradient = log_time(network, self._fitter.budget)
        if value < self.shortest and self._problem.is_met(total(network @ self._inputs, 1.0)):
            self.best, self.shortest = network.copy(), value
        return value, gradient.ravel()

    def _room(self, flat: Floats) -> Floats:
        """Return the distance to each limit, which is negative beyond it."""
        problem, values = self._problem, total(flat.reshape(self._start.shape) @ self._inputs, 1.0)
        above, below = values - problem.low - self._clearance, problem.high - values - self._clearance
        shared = [problem.leak - log_sum(values[problem.pooled]) - _CLEARANCE / 2] if problem.has_leak else []
        return np.concatenate([above[self._floors], below[self._ceilings], shared])

    def _room_slopes(self, flat: Floats) -> Floats:
        problem, sums = self._problem, flat.reshape(self._start.shape) @ self._inputs
        slopes = slopes_of(sums)
        jacobian = (slopes[:, None] * self._inputs).reshape(len(flat), -1).T
        rows = [jacobian[self._floors], -jacobian[self._ceilings]]
        if problem.has_leak:
            pooled = total(sums, 1.0)[problem.pooled]
            rows.append(-np.exp(pooled - log_sum(pooled))[None] @ jacobian[problem.pooled])
        self._fitter.budget.spend(NANOSECOND * (100_000 + len(flat) ** 2 * (sum(map(len, rows)) + len(flat))))
        return np.vstack(rows)
