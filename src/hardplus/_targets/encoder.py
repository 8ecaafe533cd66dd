"""Restates products, constraints and tables of a source's variables in the bits of their codes.

What comes out need only be right on valid codes, since `Variable._forbidding` rules out the others.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Floats
from hardplus._core.cubes import Cube
from hardplus._core.errors import InputError
from hardplus._core.variables import Variable
from hardplus._targets.codebook import BIT
from hardplus._targets.draft import MAX_TABLE_VARIABLES, Draft, as_cube
from hardplus._targets.numbers import Exact, as_meant
from hardplus._targets.objective import Objective

_MAX_PRODUCTS = 5_000_000


class Among(NamedTuple):
    """1 if a variable has one of the values at these indices, and otherwise 0."""

    variable: int
    indices: tuple[int, ...]


# A variable's number stands for its value, and a bit's negated number for 1 - x.
Products = Iterable[tuple[Sequence[int | Among], Exact]]
_Sum = list[tuple[Cube, Exact]]


class Encoder:
    """Adds to a draft over bits what is stated in the source's variables."""

    def __init__(self, draft: Draft, coded: Mapping[int, Variable], first_bits: Sequence[int]) -> None:
        self.draft = draft
        self._coded, self._first_bits = coded, first_bits
        self._products_left = _MAX_PRODUCTS

    def variable(self, number: int) -> Variable:
        return self._coded.get(number) or Variable("", "", BIT, "binary", (self._first_bits[number] - 1,))

    def add(self, products: Products) -> None:
        self.draft.add(self.in_bits(products))

    def add_costs(self, objective: Objective, products: Products) -> None:
        self.draft.add_costs(objective, self.in_bits(products))

    def require(self, products: Products, relation: str) -> None:
        self.draft.require(self.in_bits(products), relation)

    def in_bits(self, products: Products) -> _Sum:
        """Return a polynomial as a sum of distinct cubes."""
        sizes: dict[Cube, Exact] = {}
        for factors, coefficient in products:
            for literals, size in self._multiplied_out(factors, coefficient):
                if (cube := as_cube(literals)) is not None:
                    sizes[cube] = sizes[cube] + size if cube in sizes else size
        return list(sizes.items())

    def _multiplied_out(self, factors: Sequence[int | Among], coefficient: Exact) -> _Sum:
        parts: _Sum = [((), coefficient)]
        by_variable: dict[int, list[int | Among]] = {}
        for factor in factors:
            by_variable.setdefault(factor.variable if isinstance(factor, Among) else abs(factor), []).append(factor)
        for number in sorted(by_variable):
            for summands in self._sums(number, by_variable[number]):
                if len(parts) > 1:
                    self._spend(len(parts) * len(summands))
                parts = [((*cube, *more), size * step) for more, step in summands for cube, size in parts]
        return parts

    def _sums(self, number: int, factors: list[int | Among]) -> list[_Sum]:
        """Return sums whose product is that of some factors of one variable."""
        if number not in self._coded and (literals := [each for each in factors if isinstance(each, int)]) == factors:
            bit = self._first_bits[number]
            return [[(tuple(bit if literal > 0 else -bit for literal in literals), 1)]]
        variable = self.variable(number)
        power, values = factors.count(number), variable.values
        sets = [set(each.indices) if isinstance(each, Among) else {0} for each in factors if each != number]
        if power and isinstance(values, tuple) and any(isinstance(value, str) for value in values):
            raise InputError(f"{variable.name} is a category, and no number; compare it with one of its values")
        if isinstance(values, range) and variable.encoding == "binary" and not sets:
            steps: _Sum = [((unit + 1,), values.step << place) for place, unit in enumerate(variable.units)]
            return [steps + [((), values[0])] * bool(values[0])] * power
        indices = sorted(set.intersection(*sets)) if sets else range(variable.size)
        return [as_sum(variable, {k: _whole(as_meant(values[k], "")) ** power if power else 1 for k in indices})]

    def add_table(self, scope: Sequence[int], log_weights: Floats, error: float) -> None:
        variables = [self.variable(number) for number in scope]
        table = log_weights.reshape([variable.size for variable in variables])
        bits = [unit + 1 for variable in variables for unit in variable.units[::-1]]
        is_full = all(variable.size == 1 << len(variable.units) for variable in variables)
        if is_full or (all(each.encoding == "binary" for each in variables) and len(bits) <= MAX_TABLE_VARIABLES):
            padded = np.full([1 << len(variable.units) for variable in variables], -np.inf)
            padded[tuple(slice(variable.size) for variable in variables)] = table
            self.draft.add_table(bits, padded.reshape(-1), error)
        else:
            exact = [None if value == -math.inf else Fraction(value) for value in table.flat]
            self.add_entries(scope, np.array(exact, dtype=object).reshape(table.shape))
            self.draft.charge(error)

    def add_entries(self, scope: Sequence[int], table: NDArray[Any], objective: Objective | None = None) -> None:
        """Add exact log-weights, or an objective's costs, with an axis for each variable. None forbids."""
        variables = [self.variable(number) for number in scope]
        is_forbidden = np.equal(table, np.array(None))
        for indices in np.argwhere(is_forbidden).tolist():
            cubes = [cube_of(variable, index) for variable, index in zip(variables, indices, strict=True)]
            self.draft.forbid([chain.from_iterable(cubes)])
        if (table := np.where(is_forbidden, 0, table)).any():
            bases = []
            for axis, variable in enumerate(variables):
                table, basis = _in_basis(variable, table, axis)
                bases.append(basis)
            summands = zip(map(chain.from_iterable, product(*bases)), table.flat, strict=True)
            if objective is None:
                self.draft.add(summands)
            else:
                self.draft.add_costs(objective, summands)

    def _spend(self, products: int) -> None:
        self._products_left -= products
        if self._products_left < 0:
            raise InputError(f"in bits, the products of variables have more than the limit of {_MAX_PRODUCTS:,} terms")


def cube_of(variable: Variable, index: int) -> Cube:
    """Return a short cube that, among valid codes, holds at this value alone."""
    bits = [unit + 1 for unit in variable.units]
    if variable.encoding == "one-hot":
        return (bits[index],)
    if variable.encoding == "domain-wall":
        return (*bits[max(index - 1, 0) : index], *(-bit for bit in bits[index : index + 1]))
    # A 0 goes without saying where a 1 would pass the last value.
    needed = (place for place in range(len(bits)) if index | 1 << place < variable.size)
    return tuple(bits[place] if index >> place & 1 else -bits[place] for place in needed)


def as_sum(variable: Variable, amounts: Mapping[int, Exact]) -> _Sum:
    """Return a function of one variable, which is 0 but at these indices. It is linear, unless the code is binary."""
    if variable.encoding != "domain-wall":
        return [(cube_of(variable, index), amount) for index, amount in amounts.items() if amount]
    edges = sorted({0, *amounts, *(index + 1 for index in amounts)} - {variable.size})
    steps = ((edge, amounts.get(edge, 0) - amounts.get(edge - 1, 0)) for edge in edges)
    return [((variable.units[edge - 1] + 1,) if edge else (), step) for edge, step in steps if step]


def _in_basis(variable: Variable, table: NDArray[Any], axis: int) -> tuple[NDArray[Any], list[Cube]]:
    """Return cubes that span the functions of a variable, and the table's coefficients on them along its axis."""
    if variable.encoding == "domain-wall":
        return np.diff(table, axis=axis, prepend=0), [(), *((unit + 1,) for unit in variable.units)]
    return table, [cube_of(variable, index) for index in range(variable.size)]


def _whole(number: Exact) -> Exact:
    return number.numerator if number.denominator == 1 else number
