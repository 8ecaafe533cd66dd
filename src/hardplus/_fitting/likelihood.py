"""The likeliest model of a given size, for a target that so few units cannot be proved to represent.

The gradients are exact: every state of the smaller layer is summed at every step.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from hardplus._core.arrays import Bits, Floats, states_at
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._core.terms import ModelTerm
from hardplus._fitting.network import WEIGHT_SCALE, from_model, halves, parameter_limits, slopes_of, to_model, total
from hardplus._fitting.problem import CompileOptions, Problem
from hardplus._fitting.starts import Starts
from hardplus._fitting.whole import MAX_VARIABLES
from hardplus._model import RBM, as_rbm
from hardplus._support.budget import NANOSECOND, PATIENCE, Budget, SpentError
from hardplus._support.numerics import log_sum
from hardplus._targets.tables import listed_states, tabulate

_MAX_PARAMETERS = 1_000_000
# By default a fit gets this many steps, even if that takes more than the usual work, up to the most.
_LEAST_STEPS, _USUAL_WORK, _MOST_WORK = 150, 4.0, 30.0
_CHUNK, _KEPT_ENTRIES = 1024, 1 << 26
_STEPS = 2000
_LARGEST_EXPONENT = 600
# A sample's likelihood has no maximum as a rule: it rises for ever as weights grow to fit its accidents. So there the
# weights get a normal prior of this deviation.
_PRIOR_DEVIATION = 2.0


@dataclass(frozen=True, eq=False)
class Distribution:
    """Distinct states, shape (states, visible), and their log-weights. All other states have probability 0."""

    states: Bits
    log_weights: Floats
    # The number of rows, if this is a sample.
    rows: float = math.inf

    def chunks(self) -> Iterator[tuple[Floats, Floats]]:
        """Yield states as `spins`, and their log-probabilities."""
        return iter(self._kept) if self.states.size <= _KEPT_ENTRIES else self._converted()

    @cached_property
    def _kept(self) -> list[tuple[Floats, Floats]]:
        return list(self._converted())

    def _converted(self) -> Iterator[tuple[Floats, Floats]]:
        log_z = log_sum(self.log_weights)
        for start in range(0, len(self.states), _CHUNK):
            states = self.states[start : start + _CHUNK]
            inputs = np.ones((states.shape[1] + 1, len(states)))
            inputs[:-1] = 2.0 * states.T - 1
            yield inputs, self.log_weights[start : start + _CHUNK] - log_z


class Approximation(NamedTuple):
    model: RBM
    kl_divergence: float
    total_variation: float


def likeliest(options: CompileOptions, sample_size: int | None, timed: Budget | None) -> Approximation:
    """Fit `max_units` units within the time of `timed`, which Ctrl-C cuts short, or else with the default budget."""
    wanted, hidden = _distribution(options.target, sample_size or np.inf), int(options.max_units)
    visible, step = options.target.visible, _step_work(wanted, hidden)
    if min(visible, hidden) > MAX_VARIABLES or visible * hidden > _MAX_PARAMETERS:
        raise LimitError(
            f"{visible} variables and {hidden} hidden units are too many for exact gradients: one of the layers can "
            f"have {MAX_VARIABLES} units at most, and the two {_MAX_PARAMETERS:,} weights"
        )
    if step * _LEAST_STEPS > _MOST_WORK and (timed is None or timed.left < 10 * step):
        raise LimitError(
            f"each exact gradient would take about {step:.2g} s, and a fit takes hundreds: give a time limit "
            "that allows for them, or ask for fewer units"
        )
    budget = timed or Budget(max(_USUAL_WORK, _LEAST_STEPS * step), patience=PATIENCE)
    rng = np.random.default_rng(options.seed)
    networks: list[Floats] = []
    try:
        for network in _likelier_fits(wanted, hidden, options.max_weight, budget, rng, _start(options, rng)):
            networks[:] = [network]
    except KeyboardInterrupt:
        if not (timed and networks):
            raise
    return _measured(networks[0], wanted)


def _distribution(target: FactorGraph, rows: float) -> Distribution:
    if (listed := listed_states(target)) is not None:
        return Distribution(*listed, rows)
    if target.visible > MAX_VARIABLES:
        raise LimitError(
            f"exact gradients need every allowed state, so a best effort takes a sample, or a target of up to "
            f"{MAX_VARIABLES} variables; this one has {target.visible}"
        )
    with np.errstate(all="ignore"):
        table = tabulate(target)
    numbers = np.flatnonzero(np.isfinite(table))
    if not np.all(table < np.inf):
        raise LimitError("the target's log-weights are more than float64 can hold")
    if not len(numbers):
        raise UnsatisfiableError
    return Distribution(states_at(numbers, target.visible), table[numbers], rows)


def _start(options: CompileOptions, rng: np.random.Generator) -> Floats | None:
    """Return what is left of a model that is the target, once its least useful units are gone."""
    match options.target.terms:
        case [ModelTerm(model, False)] if model.activation.is_soft and model.hidden >= options.max_units:
            values = tabulate(options.target)
            return Starts(Problem(values, values), rng).pruned(
                from_model(as_rbm(model)), model.hidden - int(options.max_units)
            )
    return None


def _step_work(wanted: Distribution, hidden: int) -> float:
    smaller, larger = sorted((wanted.states.shape[1], hidden))
    data = len(wanted.states) * (6 * hidden + 40 + wanted.states.shape[1] * (1.5 + hidden / 10))
    return NANOSECOND * float(
        100_000 + (1.5 * larger + 25) * (1 << min(smaller, 99)) + data + 300 * (1 + smaller) * larger
    )


def _likelier_fits(
    wanted: Distribution, hidden: int, max_weight: float, budget: Budget, rng: np.random.Generator, start: Floats | None
) -> Iterator[Floats]:
    """Yield at least one network, each likelier than the last."""
    lowest, best = math.inf, np.zeros(0)
    shape = (1 + hidden, wanted.states.shape[1] + 1)
    limits = parameter_limits(shape, max_weight)
    stiffness = (WEIGHT_SCALE / _PRIOR_DEVIATION) ** 2 / wanted.rows
    means = sum(inputs @ np.exp(log_p) for inputs, log_p in wanted.chunks())

    def objective(flat: Floats) -> tuple[float, Floats]:
        nonlocal lowest, best
        if lowest < math.inf:
            budget.spend(_step_work(wanted, hidden))
        value, gradient = _cross_entropy(flat.reshape(shape), wanted)
        weights = flat.reshape(shape)[1:, :-1]
        value += stiffness * float(np.vdot(weights, weights)) / 2
        gradient[1:, :-1] += stiffness * weights
        if value < lowest:
            lowest, best = value, flat.reshape(shape).copy()
        return value, gradient.ravel()

    failures = 0
    for attempt in count():
        if attempt or start is None:
            # Small weights suit most data, but leave a target such as parity on a plateau.
            start = rng.normal(0, (0.1, 0.5)[attempt % 2] * min(4 / math.sqrt(shape[1]), 1), shape)
            start[0] = np.arctanh(0.99 * means)
        before, is_spent = lowest, True
        with suppress(SpentError, KeyboardInterrupt if budget.is_timed else SpentError):
            minimize(
                objective,
                np.clip(start, -limits, limits).ravel(),
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(-limits.ravel(), limits.ravel()),
                options={"maxiter": _STEPS, "maxcor": 30, "ftol": 1e-11, "gtol": 1e-7},
            )
            is_spent = False
        if lowest < before:
            yield best
        failures = 0 if lowest < before - 1e-4 else failures + 1
        if is_spent or not hidden or failures >= budget.patience / 10:
            return


def _measured(network: Floats, wanted: Distribution) -> Approximation:
    """Give the network the distribution's log Z, and measure how far apart the two are."""
    # Most compilations never get here, and need not wait for this import.
    from hardplus._exact.conditioning import condition
    from hardplus._exact.queries import Job, exact_log_z

    model, divergence, variation = to_model(network, Activation.SOFTPLUS), 0.0, 0.0
    log_z = exact_log_z(condition(model), Job(threads=1)).value
    for inputs, log_p in wanted.chunks():
        log_q = total(network @ inputs, 1.0) - log_z
        divergence += float(np.exp(log_p) @ (log_p - log_q))
        variation += float(np.maximum(np.exp(log_p) - np.exp(log_q), 0).sum())
    offset = model.offset + log_sum(wanted.log_weights) - log_z
    return Approximation(replace(model, offset=offset), max(divergence, 0.0), variation)


def _cross_entropy(network: Floats, wanted: Distribution) -> tuple[float, Floats]:
    value, gradient = _model_moments(network)
    for inputs, log_p in wanted.chunks():
        sums, weights = network @ inputs, np.exp(log_p)
        value -= float(weights @ total(sums, 1.0))
        gradient -= slopes_of(sums) * weights @ inputs.T
    return value, gradient


def _model_moments(network: Floats) -> tuple[float, Floats]:
    """Return the model's part of the cross entropy, and its gradient: the moments of the pairs of units."""
    if len(network) < network.shape[1]:
        # Reversed and transposed, the array is the same machine with its layers swapped.
        value, gradient = _model_moments(network[::-1, ::-1].T)
        return value, gradient.T[::-1, ::-1]
    low_inputs, high_inputs = halves(network.shape[1] - 1)
    low_sums, high_sums = network[:, len(high_inputs) :] @ low_inputs, network[:, : len(high_inputs)] @ high_inputs
    is_mild = 2 * np.abs(network[1:]).sum() < _LARGEST_EXPONENT
    peaks, moments = [], []
    for values, slopes in (_by_products if is_mild else _by_logs)(low_sums, high_sums):
        peaks.append(values.max())
        moments.append(slopes @ (low_inputs * np.exp(np.maximum(values - peaks[-1], -700.0))).T)
    shares = np.exp(np.array(peaks) - max(peaks))
    weighted = np.array(moments) * shares[:, None, None]
    gradient = np.hstack([(high_inputs @ weighted[:, :, -1]).T, weighted.sum(axis=0)])
    return float(max(peaks) + np.log(gradient[0, -1])), gradient / gradient[0, -1]


def _by_logs(low_sums: Floats, high_sums: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Yield g and its slopes for each block of states."""
    for column in high_sums.T:
        sums = low_sums + column[:, None]
        yield total(sums, 1.0), slopes_of(sums)


def _by_products(low_sums: Floats, high_sums: Floats) -> Iterator[tuple[Floats, Floats]]:
    """The same with no exp in the loop, since 2 cosh z = e^z (1 + e^-2z), and e^-2z is a product over the halves."""
    tails, linear = np.exp(-2 * low_sums[1:]), low_sums.sum(axis=0)
    slopes = np.ones_like(low_sums)
    factors = slopes[1:]
    for scales, shift in zip(np.exp(-2 * high_sums[1:].T), high_sums.sum(axis=0), strict=True):
        np.multiply(tails, scales[:, None], out=factors)
        factors += 1
        values = np.log(factors.prod(axis=0)) + linear + shift
        np.divide(2, factors, out=factors)
        factors -= 1
        yield values, slopes
