"""Proof by visiting every state: of the whole target, or of the few variables of one of its parts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from hardplus._checker.bounds import Bounds, require, union
from hardplus._checker.decomposition import Part
from hardplus._checker.evaluation import (
    Encloser,
    add_outward,
    enclose_sums,
    enclose_target,
    exact_model,
    exact_target,
    split_on_grid,
)
from hardplus._checker.intervals import Interval, exact, exact_array
from hardplus._core.arrays import Floats, Ints, Mask, states_at
from hardplus._core.cubes import Cubes, face_of
from hardplus._core.graph import FactorGraph, joint_scope, places_in
from hardplus._core.network import Network
from hardplus._core.terms import Polynomial, Table

BLOCK_STATES = 1 << 13
_MAX_SCOPE = 24
# Covers the subtraction of the peak (750 ulps), exp, the sum of a block, and log.
_MASS_ROUNDING = 2.0**-35


@dataclass(frozen=True)
class AllStates:
    """Encloses g in floats, but in exact arithmetic at the states whose numbers are in `precisely`."""

    precisely: Sequence[int] = ()
    progress: Callable[[int, int], None] | None = field(default=None, compare=False)

    @property
    def method(self) -> str:
        return "a visit to every state"

    def bounds(self, model: Network, target: FactorGraph) -> Bounds:
        precisely, count = np.unique(np.array(self.precisely, dtype=np.int64)), 1 << model.visible
        require(np.all((precisely >= 0) & (precisely < count)), "it names a state that there is not")
        enclose, log_weight, parts = Encloser(model), exact_model(model), []
        for state in states_at(precisely, model.visible):
            parts.append(Bounds.at(log_weight(state), exact_target(target, state), 1))
        for numbers in blocks(target):
            if len(rest := numbers[~np.isin(numbers, precisely)]):
                states = states_at(rest, model.visible)
                parts.append(_summary(enclose(states), *enclose_target(target, states)))
            if self.progress is not None:
                self.progress(int(numbers[-1]) + 1, count)
        return union(parts)


@dataclass(frozen=True)
class Enumerate:
    """A rule whose stand-in is any polynomial plus any units, all on the variables of a scope."""

    scope: Sequence[int]
    polynomial: Polynomial

    def bounds(self, part: Part) -> Bounds:
        scope, model, polynomial = sorted(set(self.scope)), part.model, self.polynomial
        tables = [len(term.scope) for term in part.terms if isinstance(term, Table)]
        require(len(scope) <= max([_MAX_SCOPE, *tables]), "a group has too many variables to visit")
        require(polynomial.is_well_formed(model.visible), "its polynomial is not on the model's variables")
        require(np.abs(polynomial.coefficients / 2.0**1000).sum() < 1, "its polynomial is too large for float64")
        is_inside = set(joint_scope([*part.terms, polynomial])) <= set(scope) and min(scope, default=1) > 0
        require(is_inside, "a group has variables outside its scope")
        part.remainder.add(polynomial.cubes, -exact_array(polynomial.coefficients))

        weights = np.zeros((len(scope), len(part.units)))
        for column, unit in enumerate(part.units):
            weights[:, column] = part.weights_on(scope, unit)
        outputs = None if model.output_weights is None else model.output_weights[part.units]
        units = Network(weights, np.zeros(len(scope)), model.hidden_bias[part.units], 0.0, model.activation, outputs)
        enclose = Encloser(units) if units.hidden else None

        free = part.free if part.free and set(part.free.scope) <= set(scope) else None
        group = FactorGraph(len(scope), tuple(part.terms), free=free).renumbered(places_in(scope))
        cubes = polynomial.cubes.renumbered(places_in(scope))
        coarse, rest = split_on_grid(polynomial.coefficients)
        coarse_sums, rest_sums = _tabulate(cubes, coarse, len(scope)), _tabulate(cubes, rest, len(scope))
        parts = []
        for numbers in blocks(group):
            states = states_at(numbers, len(scope))
            values = enclose_sums(coarse_sums[numbers], rest_sums[numbers], rest)
            values = values if enclose is None else add_outward(values, enclose(states))
            parts.append(_summary(values, *enclose_target(group, states)))
        return union(parts)


def blocks(target: FactorGraph) -> Iterator[Ints]:
    """Yield the number of each state that is no don't-care, a block at a time."""
    for start in range(0, 1 << target.visible, BLOCK_STATES):
        numbers = np.arange(start, min(start + BLOCK_STATES, 1 << target.visible))
        if target.free is not None:
            numbers = numbers[~target.is_free(states_at(numbers, target.visible))]
        if len(numbers):
            yield numbers


def _summary(values: Floats, wanted: Floats, allowed: Mask) -> Bounds:
    """Return the bounds on a block, from enclosures of g and f."""
    inside, outside = values[:, allowed], values[:, ~allowed]
    errors = add_outward(inside, -wanted[::-1, allowed])
    peak = exact(float(inside[0].max())) if inside.size else None
    return Bounds(_extent(errors), _extent(inside), _extent(outside), _log_mass(inside), _log_mass(outside), peak)


def _extent(values: Floats) -> Interval | None:
    return Interval.between(float(values[0].min()), float(values[1].max())) if values.size else None


def _log_mass(values: Floats) -> Interval | None:
    if not values.size:
        return None
    peaks = values.max(axis=1)
    # Each total is at least 1, so what underflows is far inside the allowance for rounding.
    logs = np.log(np.exp(values - peaks[:, None]).sum(axis=1)).tolist()
    return Interval.between(*peaks.tolist()) + Interval.between(logs[0] - _MASS_ROUNDING, logs[1] + _MASS_ROUNDING)


def _tabulate(cubes: Cubes, amounts: Floats, visible: int) -> Floats:
    """Add up, in every state, the amounts of the cubes that hold."""
    sums, owners, ones = np.zeros(1 << visible), cubes.owners, cubes.literals > 0
    least_states = np.bincount(owners[ones], 1 << (visible - cubes.literals[ones]), len(cubes)).astype(np.int64)
    is_monomial = np.bincount(owners[~ones], minlength=len(cubes)) == 0
    is_state = ~is_monomial & (cubes.widths == visible)
    # A monomial goes to its least state, and passes from there to every state above it.
    np.add.at(sums, least_states[is_monomial], amounts[is_monomial])
    for variable in range(visible):
        halves = sums.reshape(1 << variable, 2, -1)
        halves[:, 1] += halves[:, 0]
    np.add.at(sums, least_states[is_state], amounts[is_state])
    others = np.flatnonzero(~is_monomial & ~is_state)
    for cube, amount in zip(cubes.take(others), amounts[others], strict=True):
        sums.reshape((2,) * visible)[face_of(cube, visible)] += amount
    return sums
