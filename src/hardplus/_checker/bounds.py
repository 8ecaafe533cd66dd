"""What a proof establishes: bounds on a function g against a target, over all states."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
from flint import fmpq

from hardplus._checker.intervals import NOTHING, Interval, hull, log, log_sum
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Network, is_well_formed, magnitude

# Below this total, no sum that the checker takes in floats can overflow.
_MAX_MAGNITUDE = 2.0**1000
# Holds any g, any f, and their difference.
UNBOUNDED = Interval.between(-(2.0**1023), 2.0**1023)
_Step = TypeVar("_Step")


class InvalidStepError(Exception):
    """A step does not fit the model and the target. That proves nothing either way."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise InvalidStepError(fault)


def ours(step: _Step) -> _Step:
    """Refuse a step whose code lies outside the checker, as the prover may supply only data."""
    require(type(step).__module__.startswith(f"{__package__}."), "a step is not one of the checker's")
    return step


@dataclass(frozen=True, slots=True)
class Bounds:
    """Each interval holds at every state of its kind. None means that there is no such state."""

    error: Interval | None  # g - f, on the allowed states
    allowed: Interval | None  # g, on the allowed states
    forbidden: Interval | None  # g, on the forbidden states

    # The rest is known only where the states were counted.
    # The logs of the totals of e^g over each kind of state, up to a factor that both share.
    allowed_mass: Interval | None = None
    forbidden_mass: Interval | None = None
    # A value that g reaches on some allowed state.
    peak: fmpq | None = None

    @classmethod
    def at(cls, value: Interval, wanted: Interval | None, count: int | None = None) -> "Bounds":
        """Describe states at which g is in `value`, and f in `wanted` or else forbidden. A count is at least 1."""
        mass = None if count is None else value + log(count)
        if wanted is None:
            return cls(None, None, value, forbidden_mass=mass)
        return cls(value - wanted, value, None, allowed_mass=mass, peak=None if count is None else value.low)

    def plus(self, rest: Interval) -> "Bounds":
        """Return the bounds after each state's g has gained some number in `rest`."""
        intervals = self.error, self.allowed, self.forbidden, self.allowed_mass, self.forbidden_mass
        error, allowed, forbidden, allowed_mass, forbidden_mass = (each and each + rest for each in intervals)
        peak = None if self.peak is None else self.peak + rest.low
        return Bounds(error, allowed, forbidden, allowed_mass, forbidden_mass, peak)


def union(parts: Sequence[Bounds]) -> Bounds:
    """Join the bounds on sets that hold each state once. Either all of the sets are counted, or none is."""
    allowed_masses = [part.allowed_mass for part in parts if part.allowed_mass]
    forbidden_masses = [part.forbidden_mass for part in parts if part.forbidden_mass]
    return Bounds(
        error=hull(part.error for part in parts),
        allowed=hull(part.allowed for part in parts),
        forbidden=hull(part.forbidden for part in parts),
        allowed_mass=log_sum(allowed_masses) if allowed_masses else None,
        forbidden_mass=log_sum(forbidden_masses) if forbidden_masses else None,
        peak=max((part.peak for part in parts if part.peak is not None), default=None),
    )


def total(parts: Sequence[Bounds]) -> Bounds:
    """Bound a sum of functions against the sum of their targets."""
    if len(parts) == 1:
        return parts[0]
    extents = [hull([part.allowed, part.forbidden]) or NOTHING for part in parts]
    extent = sum(extents, NOTHING)
    # A forbidden state violates some part, and the other parts may then take any of their values.
    forbidden = hull(
        Interval(extent.low - own.low, extent.high - own.high) + part.forbidden
        for part, own in zip(parts, extents, strict=True)
        if part.forbidden
    )
    errors, allowed = [part.error for part in parts if part.error], [part.allowed for part in parts if part.allowed]
    if len(allowed) < len(parts):
        return Bounds(None, None, forbidden)
    return Bounds(sum(errors, NOTHING), sum(allowed, NOTHING), forbidden)


class Proof(Protocol):
    """Data from the prover. Whatever its fields hold, it gives true bounds or raises an error."""

    @property
    def method(self) -> str:
        """What it goes by, in words."""

    def bounds(self, model: Network, target: FactorGraph) -> Bounds:
        """Bound g against the terms as stored. The states in `target.free` may be left out."""


def replay(proof: Proof, model: Network, target: FactorGraph) -> Bounds:
    check_operands(model, target)
    with np.errstate(under="ignore"):
        return ours(proof).bounds(model, target)


def check_operands(model: Network, target: FactorGraph) -> None:
    require(is_well_formed(model) and target.is_well_formed, "a model or a target is not well formed")
    require(model.visible == target.visible, "the target does not fit the model")
    with np.errstate(over="ignore"):
        size = magnitude(model) + sum(float(np.abs(term.numbers).sum()) for term in target.terms)
    require(size < _MAX_MAGNITUDE, "the numbers add up to more than float64 can hold")
