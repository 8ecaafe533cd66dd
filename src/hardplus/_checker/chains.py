"""Proofs that go through another model or another target, and the exact step from hardplus to thresholds."""

import math
from dataclasses import dataclass

import numpy as np

from hardplus._checker.bounds import UNBOUNDED, Bounds, InvalidStepError, Proof, replay, require
from hardplus._checker.intervals import NOTHING, Interval, exact
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation, Network, magnitude
from hardplus._core.terms import ModelTerm


def as_target(model: Network) -> FactorGraph:
    return FactorGraph(model.visible, (ModelTerm(model),))


def source_of(target: FactorGraph) -> Network:
    if target.model_term is None or target.model_term.by_sign:
        raise InvalidStepError("the target is not a model's log-weight")
    return target.model_term.model


def close_to(difference: Interval) -> Bounds:
    """Return the bounds against a model's log-weight, which forbids no state."""
    return Bounds(difference, UNBOUNDED, None)


def _error(proof: Proof, model: Network, target: FactorGraph) -> Interval:
    """Enclose g - f over all states."""
    bounds = replay(proof, model, target)
    if bounds.error is None or bounds.forbidden is not None or target.free is not None:
        raise InvalidStepError("a difference is not known at every state")
    return bounds.error


def scaled(model: Network, factor: float) -> Network:
    """Return a hardplus model times a power of two that is at least 1, which is exact."""
    if factor == 1:
        return model
    is_power = factor > 1 and math.frexp(factor)[0] == 0.5
    require(is_power and model.activation is Activation.HARDPLUS, "only hardplus is scaled, by a power of two")
    require(magnitude(model) * factor < 2.0**1023, "the numbers add up to more than float64 can hold")
    weights, visible_bias, hidden_bias = model.weights * factor, model.visible_bias * factor, model.hidden_bias * factor
    return Network(weights, visible_bias, hidden_bias, model.offset * factor, model.activation, None)


@dataclass(frozen=True)
class Chain:
    """The model is near a multiple of `source`, by `link`. And `proof` bounds the source against the target."""

    source: Network
    link: Proof
    proof: Proof
    scale: float = 1.0

    @property
    def method(self) -> str:
        first = self.proof.method.removesuffix(" of its source")
        return first if self.link.method == self.proof.method else f"{first} of its source"

    def bounds(self, model: Network, target: FactorGraph) -> Bounds:
        difference = _error(self.link, model, as_target(scaled(self.source, self.scale)))
        inherited = replay(self.proof, self.source, target)
        if self.scale != 1:
            # Only the ranges of g survive.
            ranges = inherited.allowed, inherited.forbidden
            allowed, forbidden = (each and each.times(exact(self.scale)) for each in ranges)
            inherited = Bounds(allowed and allowed + UNBOUNDED, allowed, forbidden)
        return inherited.plus(difference)


@dataclass(frozen=True)
class Reversed:
    """The target is a model, and `proof` bounds that one against ours."""

    proof: Proof

    @property
    def method(self) -> str:
        return self.proof.method

    def bounds(self, model: Network, target: FactorGraph) -> Bounds:
        return close_to(NOTHING - _error(self.proof, source_of(target), as_target(model)))


@dataclass(frozen=True)
class Restated:
    """The target is a model. `theirs` shows that `other` says the same, and `ours` bounds our model against that."""

    other: FactorGraph
    theirs: Proof
    ours: Proof
    method = "a comparison of the two models' structure"

    def bounds(self, model: Network, target: FactorGraph) -> Bounds:
        if (term := target.model_term) is None or not term.by_sign:
            theirs = _error(self.theirs, source_of(target), self.other)
            return close_to(_error(self.ours, model, self.other) - theirs)
        require(self.other.free is None, "a sign is not known at every state")
        signs, ours = replay(self.theirs, term.model, self.other), replay(self.ours, model, self.other)
        require(signs.allowed is None or signs.allowed.low > 0, "the sign of the target's model was not shown")
        require(signs.forbidden is None or signs.forbidden.high <= 0, "the sign of the target's model was not shown")
        return Bounds(ours.allowed, ours.allowed, ours.forbidden)


@dataclass(frozen=True)
class Unfolded:
    """The model is a threshold network that spells out the target, a hardplus network, unit by unit.

    With y = b + w . x, hard(y) = b [y > 0] + sum_k w_k x_k [y > 0]. Where y > 0 forces x_k, that term is a multiple of
    the first. Any other is one threshold unit, whose input is y - Q (1 - x_k). Here Q is |w_k| more than the most that
    y can be where x_k = 0, so that this input is then below 0.
    """

    method = "a comparison of the two models' units"

    def bounds(self, model: Network, target: FactorGraph) -> Bounds:
        source = source_of(target)
        require(model.activation.is_step and source.activation is Activation.HARDPLUS, "it is not from hardplus")
        require(
            model.offset == source.offset and np.all(model.visible_bias == source.visible_bias), "the biases differ"
        )
        start = 0
        for unit in range(source.hidden):
            start = _spelled_out(model, start, source, unit)
        require(start == model.hidden, "it does not use each unit once")
        return close_to(NOTHING)


def _spelled_out(model: Network, start: int, source: Network, unit: int) -> int:
    """Check that the thresholds from `start` on add up to a unit of the source, and return where they stop."""
    (variables, weights), bias = source.connections(unit), source.hidden_bias[unit]
    # On this grid every sum below is exact.
    grid = math.ulp(2 * (abs(bias) + np.abs(weights).sum()))
    require(not np.fmod(bias, grid) and not np.fmod(weights, grid).any(), "a unit's sums are not exact")
    rises = np.maximum(weights, 0)
    is_free = np.abs(weights) < bias + rises.sum()
    free = np.flatnonzero(is_free)
    run = slice(start, start + 1 + len(free))
    biases = np.append(bias, rises[free] - rises.sum() - np.abs(weights[free]))
    outputs = np.append(bias + rises[~is_free].sum(), weights[free])
    fault = "the thresholds do not spell out a hardplus unit"
    require(model.output_weights is not None and np.array_equal(model.output_weights[run], outputs), fault)
    require(np.array_equal(model.hidden_bias[run], biases), fault)

    columns = np.repeat(weights[:, None], len(biases), axis=1)
    columns[free, 1 + np.arange(len(free))] += bias - biases[1:]
    block = model.weights[:, run]
    inside = block[variables] if isinstance(block, np.ndarray) else block[variables].toarray()
    require(np.array_equal(inside, columns) and block.astype(bool).sum() == np.count_nonzero(columns), fault)
    return int(run.stop)
