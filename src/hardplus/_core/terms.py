"""The terms that a target is a sum of. Each gives every state a number, or -inf to forbid it."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._core.cubes import Cube, Cubes, Renumbering, Signs
from hardplus._core.network import Network, is_well_formed

# A sum of distinct cubes with whole coefficients, none of them zero.
Form = dict[Cube, int]


class Term(ABC):
    """A sum of cubes has a *factor* for each cube, which can be taken apart from the rest. Any other term is one."""

    is_sum: ClassVar[bool] = False

    @property
    @abstractmethod
    def scope(self) -> tuple[int, ...]:
        """The variables that the term mentions, in rising order."""

    @abstractmethod
    def evaluate(self, signs: Signs) -> Floats:
        """Return the value in each state. It is exact, except for a `Polynomial` and a `ModelTerm`."""

    @abstractmethod
    def renumbered(self, numbers: Renumbering) -> Self: ...

    @abstractmethod
    def is_well_formed(self, visible: int) -> bool:
        """Whether the term keeps the promises of its type, on so many variables."""

    @property
    def numbers(self) -> Floats:
        """The numbers that its values on allowed states are made of."""
        return np.zeros(0)

    @property
    def has_values(self) -> bool:
        """Whether the term weights the states that it allows, and does not only forbid some."""
        return bool(self.numbers.any())

    def times(self, factor: float) -> Self:
        """Return a term that allows the same states, with its numbers multiplied. A model's stay as they are."""
        return self

    @property
    def factors(self) -> int:
        return 1

    def part(self, factors: Ints) -> Self:
        """Return the sum of some of the factors."""
        return self


@dataclass(frozen=True, eq=False)
class CubeTerm(Term):
    """A term that depends on which of some cubes hold."""

    cubes: Cubes

    @property
    def scope(self) -> tuple[int, ...]:
        return tuple(np.unique(np.abs(self.cubes.literals)).tolist())

    @property
    def factors(self) -> int:
        return len(self.cubes) if self.is_sum else 1

    def renumbered(self, numbers: Renumbering) -> Self:
        return replace(self, cubes=self.cubes.renumbered(numbers))


@dataclass(frozen=True, eq=False)
class Polynomial(CubeTerm):
    """The sum of the coefficients of the cubes that hold."""

    coefficients: Floats
    is_sum = True

    def evaluate(self, signs: Signs) -> Floats:
        return self.cubes.total(self.coefficients, signs)

    def is_well_formed(self, visible: int) -> bool:
        is_finite = bool(np.isfinite(self.coefficients).all())
        return self.cubes.are_well_formed(visible) and _are_values(self.coefficients, len(self.cubes)) and is_finite

    @property
    def numbers(self) -> Floats:
        return self.coefficients

    def times(self, factor: float) -> Self:
        return replace(self, coefficients=self.coefficients * factor)

    def part(self, factors: Ints) -> Self:
        return replace(self, cubes=self.cubes.take(factors), coefficients=self.coefficients[factors])


class LevelTerm(CubeTerm):
    """A function of a whole number, the *level*: the sum of the steps of the cubes that hold."""

    @property
    def steps(self) -> Ints:
        """One for each cube. Their sizes add up to less than 2^63."""
        return np.ones(len(self.cubes), dtype=np.int64)

    @abstractmethod
    def at_levels(self, levels: Ints) -> Floats: ...

    @property
    def breaks(self) -> Ints:
        """The only levels at which the value may differ from that at the level below, in rising order."""
        return np.array([0, 1])

    def evaluate(self, signs: Signs) -> Floats:
        return self.at_levels(self.cubes.total(self.steps, signs))

    def is_well_formed(self, visible: int) -> bool:
        fits = len(self.steps) == len(self.cubes) and sum(map(abs, self.steps.tolist())) < 1 << 63
        return self.cubes.are_well_formed(visible) and fits and self.steps.dtype == np.int64

    def form(self) -> Form:
        """Return the level as a sum of distinct cubes."""
        form: Counter[Cube] = Counter()
        for cube, step in zip(self.cubes, self.steps.tolist(), strict=True):
            form[cube] += step
        return {cube: step for cube, step in form.items() if step}

    def linear_form(self) -> tuple[dict[int, int], int] | None:
        """Return what each variable adds to the level, in their order, and the level where all are 0."""
        form = self.form()
        if any(len(cube) > 1 for cube in form):
            return None
        scope = sorted({abs(literal) for cube in form for literal in cube})
        steps = {variable: form.get((variable,), 0) - form.get((-variable,), 0) for variable in scope}
        at_zero = form.get((), 0) + sum(form.get((-variable,), 0) for variable in scope)
        return {variable: step for variable, step in steps.items() if step}, at_zero

    def as_count(self) -> "Ridge | None":
        """Return the same function as a ridge, if it depends only on how many of its variables are 1."""
        if (linear := self.linear_form()) is None or len(set(linear[0].values())) != 1:
            return None
        steps, at_zero = linear
        return Ridge(Cubes.singles(steps), self.at_levels(at_zero + max(steps.values()) * np.arange(len(steps) + 1)))


@dataclass(frozen=True, eq=False)
class Clauses(LevelTerm):
    """Forbids every state in which one of the cubes holds. Each cube is a negated clause."""

    is_sum = True

    def at_levels(self, levels: Ints) -> Floats:
        return np.where(levels == 0, 0.0, -np.inf)

    def part(self, factors: Ints) -> Self:
        return replace(self, cubes=self.cubes.take(factors))


@dataclass(frozen=True, eq=False)
class Comparison(LevelTerm):
    """Compares a sum of cubes with zero. The empty cube carries the constant."""

    coefficients: Ints

    @property
    def steps(self) -> Ints:
        return self.coefficients


class Equation(Comparison):
    def at_levels(self, levels: Ints) -> Floats:
        return np.where(levels == 0, 0.0, -np.inf)


class Inequality(Comparison):
    def at_levels(self, levels: Ints) -> Floats:
        return np.where(levels >= 0, 0.0, -np.inf)

    @property
    def breaks(self) -> Ints:
        return np.array([0])


@dataclass(frozen=True, eq=False)
class Ridge(LevelTerm):
    """`values[level]`, where the level is the number of cubes that hold. A cube given twice counts twice."""

    values: Floats

    def at_levels(self, levels: Ints) -> Floats:
        return self.values[levels]

    @property
    def breaks(self) -> Ints:
        return 1 + np.flatnonzero(self.values[1:] != self.values[:-1])

    def as_count(self) -> "Ridge":
        return self

    def is_well_formed(self, visible: int) -> bool:
        return self.cubes.are_well_formed(visible) and _are_values(self.values, len(self.cubes) + 1)

    @property
    def numbers(self) -> Floats:
        return self.values[self.values > -np.inf]

    def times(self, factor: float) -> Self:
        return replace(self, values=_times(self.values, factor))


@dataclass(frozen=True, eq=False)
class Cases(CubeTerm):
    """The value of the first cube that holds, or `default` if none does: data rows, or an output of a PLA."""

    values: Floats
    default: float

    def evaluate(self, signs: Signs) -> Floats:
        first = np.full(signs.shape[1], len(self.cubes))
        if len(signs) and set(self.cubes.widths.tolist()) == {len(signs)}:
            # Each cube is a whole state, so sorting finds the equal ones.
            rows = np.vstack([self.cubes.literals.reshape(-1, len(signs)) > 0, signs.T > 0])
            keys = np.ascontiguousarray(np.packbits(rows, axis=1)).view(f"V{(len(signs) + 7) // 8}").reshape(-1)
            _, earliest, kinds = np.unique(keys, return_index=True, return_inverse=True)
            first = np.minimum(first, earliest[kinds[len(self.cubes) :]])
        else:
            for run, holds in self.cubes.holding(signs):
                first = np.where(holds.any(axis=0), np.minimum(first, run.start + holds.argmax(axis=0)), first)
        return np.take(np.append(self.values, self.default), first)

    def as_ridge(self) -> Ridge | None:
        """Return the same function as a ridge, if the cases are "all of some literals" and "none of them"."""
        if len(self.cubes) != 2:
            return None
        (none, at_none), (every, at_every) = sorted(zip(self.cubes, self.values.tolist(), strict=True))
        if not every or none != tuple(-literal for literal in every):
            return None
        return Ridge(Cubes.singles(every), np.array([at_none, *[self.default] * (len(every) - 1), at_every]))

    def is_well_formed(self, visible: int) -> bool:
        fits = _are_values(self.values, len(self.cubes)) and self.default < np.inf
        return self.cubes.are_well_formed(visible) and fits

    @property
    def numbers(self) -> Floats:
        values = np.append(self.values, self.default)
        return values[values > -np.inf]

    def times(self, factor: float) -> Self:
        return replace(self, values=_times(self.values, factor), default=float(_times(np.array(self.default), factor)))


@dataclass(frozen=True, eq=False)
class Table(Term):
    """One value for each state of some variables, which rise. The first is the most significant."""

    values: Floats
    variables: tuple[int, ...]

    @property
    def scope(self) -> tuple[int, ...]:
        return self.variables

    def evaluate(self, signs: Signs) -> Floats:
        index = np.zeros(signs.shape[1], dtype=np.int64)
        for variable in self.variables:
            index = 2 * index + (signs[variable - 1] > 0)
        return self.values[index]

    def renumbered(self, numbers: Renumbering) -> Self:
        variables = numbers(np.array(self.variables, dtype=np.int64))
        values = self.values.reshape((2,) * len(variables)).transpose(np.argsort(variables).tolist())
        return replace(self, values=values.reshape(-1), variables=tuple(sorted(variables.tolist())))

    def is_well_formed(self, visible: int) -> bool:
        in_order = np.all(np.diff([0, *self.variables, visible + 1]) > 0)
        return bool(in_order) and _are_values(self.values, 1 << len(self.variables))

    @property
    def numbers(self) -> Floats:
        return self.values[self.values > -np.inf]

    def times(self, factor: float) -> Self:
        return replace(self, values=_times(self.values, factor))


@dataclass(frozen=True, eq=False)
class ModelTerm(Term):
    """The g of a model, as a target's only term. `by_sign` instead allows just the states where g > 0."""

    model: Network
    by_sign: bool = False

    @property
    def scope(self) -> tuple[int, ...]:
        return tuple(range(1, self.model.visible + 1))

    def evaluate(self, signs: Signs) -> Floats:
        values = self.model.log_weight((signs.T > 0).astype(np.uint8))
        return np.where(values > 0, 0.0, -np.inf) if self.by_sign else values

    def renumbered(self, numbers: Renumbering) -> Self:
        order, model = np.argsort(numbers(np.arange(1, self.model.visible + 1))), self.model
        return replace(self, model=replace(model, weights=model.weights[order], visible_bias=model.visible_bias[order]))

    def is_well_formed(self, visible: int) -> bool:
        return self.model.visible == visible and is_well_formed(self.model)

    @property
    def numbers(self) -> Floats:
        return np.concatenate([values.reshape(-1) for values in self.model.parameters.values()])

    @property
    def has_values(self) -> bool:
        return not self.by_sign


def _are_values(values: Floats, count: int) -> bool:
    return len(values) == count and values.dtype == np.float64 and bool(np.all(values < np.inf))


def _times(values: Floats, factor: float) -> Floats:
    is_allowed = values > -np.inf
    return np.where(is_allowed, np.where(is_allowed, values, 0.0) * factor, -np.inf)
