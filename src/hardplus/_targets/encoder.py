"""Restates products, constraints and tables of a source's variables in the bits of their codes.

What comes out need only be right on valid codes, since `Variable._forbidding` rules out the others.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import chain, groupby, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._core.cubes import Cube
from hardplus._core.errors import InputError
from hardplus._core.variables import Variable
from hardplus._targets.choice import Use, changes_in, may_be_listed
from hardplus._targets.codebook import BIT, is_encoded, numbers_of
from hardplus._targets.draft import RELATIONS, Draft, as_cube
from hardplus._targets.indicators import (
    Sum,
    as_sum,
    boxes,
    cube_of,
    cubes_of,
    has_bit_for_each,
    in_basis,
    padded,
    table_bits,
)
from hardplus._targets.numbers import Exact
from hardplus._targets.objective import Objective
from hardplus._targets.tables import covering_cubes

_MAX_PRODUCTS = 5_000_000
_MAX_CLAUSES = 16
_MAX_PAIR_ENTRIES, _MAX_ONE_HOT_ENTRIES = 4096, 1 << 20


class Among(NamedTuple):
    """1 if a variable has one of the values at these indices, and otherwise 0."""

    variable: int
    indices: tuple[int, ...]


# A variable's number stands for its value, and a bit's negated number for 1 - x.
Products = Iterable[tuple[Sequence[int | Among], Exact]]


class Encoder:
    """Adds to a draft over bits what is stated in the source's variables.

    Attributes:
        uses: for each variable, how often it has been used in each way.
    """

    def __init__(self, draft: Draft, coded: Mapping[int, Variable], first_bits: Sequence[int]) -> None:
        self.draft = draft
        self._coded, self._first_bits = coded, first_bits
        self._has_choice = any(map(is_encoded, coded.values()))
        self.uses: dict[int, Counter[Use]] = defaultdict(Counter)
        self._known: dict[tuple[int | Among, ...], list[Sum]] = {}
        self._products_left = _MAX_PRODUCTS

    def variable(self, number: int) -> Variable:
        return self._coded.get(number) or Variable("", "", BIT, "binary", (self._first_bits[number] - 1,))

    def codes(self, indices: NDArray[Any]) -> Bits:
        """Return the states in which the variables have the values at these indices, shape (rows, variables)."""
        if not self._coded:
            return indices.astype(np.uint8, copy=False)
        return np.hstack([self.variable(number)._codes(column) for number, column in enumerate(indices.T, start=1)])

    def note(self, scope: Iterable[int], use: Use, times: int = 1) -> None:
        for number in self._coded.keys() & scope:
            self.uses[number][use] += times

    def add(self, products: Products, costs: Objective | None = None) -> None:
        """Add a polynomial to the log-weight, or to an objective's costs."""
        products = list(products)
        if self._has_choice:
            for each in {each for factors, _ in products for each in factors if isinstance(each, Among)}:
                self.note([each.variable], Use.CHANGE)
            self._note_factors(
                {each for factors, _ in products if len(_scope(factors)) > 1 for each in factors}, Use.MATCH
            )
        self._add_in_bits(self.in_bits(products), costs)

    def _add_in_bits(self, summands: Sum, costs: Objective | None) -> None:
        if costs is None:
            self.draft.add(summands)
        else:
            self.draft.add_costs(costs, summands)

    def require(self, products: Products, relation: str) -> None:
        products = list(products)
        factors = {each for factors, _ in products for each in factors}
        if relation != "==" and self.is_short(scope := _scope(factors)):
            holds = RELATIONS[relation](self._tabulated(products, scope), 0)
            self.add_entries(scope, np.where(holds, 0, np.array(None)))
        else:
            self._note_factors(factors, Use.COUNT)
            self.draft.require(self.in_bits(products), relation)

    def is_short(self, scope: Sequence[int]) -> bool:
        """Whether an inequality on these variables takes fewer units, and smaller weights, as the pairs it forbids."""
        variables = [self.variable(number) for number in scope] if len(scope) <= 2 else []
        most = _MAX_ONE_HOT_ENTRIES if all(map(has_bit_for_each, variables)) else _MAX_PAIR_ENTRIES
        return any(map(is_encoded, variables)) and math.prod(each.size for each in variables) <= most

    def _note_factors(self, factors: Collection[int | Among], use_of_sets: Use) -> None:
        self.note({abs(each) for each in factors if not isinstance(each, Among)}, Use.NUMBER)
        self.note({each.variable for each in factors if isinstance(each, Among)}, use_of_sets)

    def _tabulated(self, products: Products, scope: Sequence[int]) -> NDArray[Any]:
        variables = [self.variable(number) for number in scope]
        indices = dict(zip(scope, np.ix_(*(np.arange(each.size) for each in variables)), strict=True))
        table = np.zeros([each.size for each in variables], dtype=object)
        for factors, coefficient in products:
            term: Any = np.array(coefficient, dtype=object)
            for factor in factors:
                if isinstance(factor, Among):
                    term = term * np.isin(indices[factor.variable], factor.indices).astype(object)
                else:
                    values = np.array(numbers_of(self.variable(abs(factor))), dtype=object)[indices[abs(factor)]]
                    term = term * (values if factor > 0 else 1 - values)
            table = table + term
        return table

    def in_bits(self, products: Products) -> Sum:
        """Return a polynomial as a sum of distinct cubes."""
        sizes: dict[Cube, Exact] = {}
        for factors, coefficient in products:
            parts: Sum = [((), coefficient)]
            for summands in self._sums(factors):
                if len(parts) > 2:
                    self._spend(len(parts) * len(summands))
                parts = [
                    (cube + more, size if step == 1 else size * step) for more, step in summands for cube, size in parts
                ]
            for literals, size in parts:
                if (cube := as_cube(literals) if len(literals) > 1 else literals) is not None:
                    sizes[cube] = sizes[cube] + size if cube in sizes else size
        return list(sizes.items())

    def _sums(self, factors: Sequence[int | Among]) -> Iterator[Sum]:
        """Yield sums whose product is that of the factors."""
        by_variable: dict[int, list[int | Among]] = {}
        for factor in factors:
            by_variable.setdefault(factor.variable if isinstance(factor, Among) else abs(factor), []).append(factor)
        for number in sorted(by_variable):
            if (key := tuple(by_variable[number])) not in self._known:
                self._known[key] = self._sums_of_one(number, key)
            yield from self._known[key]

    def _sums_of_one(self, number: int, factors: Sequence[int | Among]) -> list[Sum]:
        variable, power = self.variable(number), factors.count(number)
        values = numbers_of(variable) if power else ()
        sets = [set(each.indices) if isinstance(each, Among) else {0} for each in factors if each != number]
        if isinstance(values, range) and variable.encoding == "binary" and not sets:
            steps: Sum = [((unit + 1,), values.step << place) for place, unit in enumerate(variable.units)]
            return [steps + [((), values[0])] * bool(values[0])] * power
        indices = sorted(set.intersection(*sets)) if sets else range(variable.size)
        return [as_sum(variable, {index: values[index] ** power if power else 1 for index in indices})]

    def conjunction(self, literals: Iterable[int]) -> Cube | None:
        """As `as_cube`, but shorter, or None, where a code lets a variable have just one 1, or just one wall."""
        if (cube := as_cube(literals)) is None or len(cube) < 2:
            return cube
        kept: list[int] = []
        for owner, group in groupby(cube, key=lambda literal: self._owners.get(abs(literal))):
            own = list(group)
            ones, zeros = [each for each in own if each > 0], [each for each in own if each < 0]
            if owner is None:
                kept += own
            elif self._coded[owner].encoding == "one-hot":
                if len(ones) > 1:
                    return None
                kept += ones or zeros
            elif ones and zeros and ones[-1] > -zeros[0]:
                return None
            else:
                kept += ones[-1:] + zeros[:1]
        return tuple(kept)

    @cached_property
    def _owners(self) -> dict[int, int]:
        """The variable of each bit of a code that is not binary."""
        unary = ((number, each) for number, each in self._coded.items() if each.encoding != "binary")
        return {unit + 1: number for number, variable in unary for unit in variable.units}

    def add_table(self, scope: Sequence[int], log_weights: Floats, error: float) -> None:
        variables = [self.variable(number) for number in scope]
        table = log_weights.reshape([variable.size for variable in variables])
        if (bits := table_bits(variables)) is not None:
            self._note_table(scope, table, is_match=False)
            self.draft.add_table(bits, padded(table, variables, -np.inf).reshape(-1), error)
        else:
            exact = [None if value == -math.inf else Fraction(value) for value in table.flat]
            self.add_entries(scope, np.array(exact, dtype=object).reshape(table.shape))
            self.draft.charge(error)

    def add_entries(self, scope: Sequence[int], table: NDArray[Any], costs: Objective | None = None) -> None:
        """Add exact log-weights, or an objective's costs, with an axis for each variable. None forbids."""
        variables = [self.variable(number) for number in scope]
        is_forbidden = np.equal(table, np.array(None))
        values, bits = np.where(is_forbidden, 0, table), table_bits(variables)
        self._note_table(scope, table, not values.any() and is_forbidden.sum() <= max(table.shape, default=0))
        if bits is not None and (values.any() or costs is not None):
            self.draft.add_exact_table(bits, padded(table, variables, None).flat, costs)
            return
        if bits is not None:
            forbidden, allowed = (padded(each, variables, False).reshape(-1) for each in (is_forbidden, ~is_forbidden))
            self.draft.forbid(covering_cubes(forbidden, allowed, bits))
            return
        if len(scope) == 2 and all(map(has_bit_for_each, variables)):
            first, second = variables
            self.draft.forbid(cube_of(first, i) + cube_of(second, j) for i, j in np.argwhere(is_forbidden).tolist())
        else:
            for box in boxes(is_forbidden):
                self._forbid_box(dict(zip(scope, box, strict=True)))
        if values.any() or costs is not None:
            self._add_in_bits(self.table_in_bits(scope, values), costs)

    def _note_table(self, scope: Sequence[int], table: NDArray[Any], is_match: bool) -> None:
        if len(scope) > 1:
            self.note(scope, Use.MATCH if is_match else Use.TABLE)
        for axis, number in enumerate(scope) if is_match or len(scope) == 1 else ():
            self.note([number], Use.CHANGE, changes_in(np.moveaxis(table, axis, 0)))

    def forbid(self, products: Iterable[Sequence[int | Among]]) -> None:
        for factors in products:
            box: dict[int, Ints] = {}
            for factor in factors:
                number, indices = factor if isinstance(factor, Among) else (abs(factor), (int(factor > 0),))
                box[number] = np.intersect1d(indices, box.get(number, indices)).astype(np.int64)
            self.forbid_box(box)

    def forbid_box(self, box: Mapping[int, Ints]) -> None:
        """Forbid the states in which each of these variables has a value at one of its indices."""
        for number, indices in box.items() if len(box) > 1 else ():
            self.note([number], Use.MATCH if len(indices) in (1, self.variable(number).size - 1) else Use.TABLE)
        for number, indices in box.items():
            if may_be_listed(size := self.variable(number).size):
                self.note([number], Use.CHANGE, changes_in(np.bincount(indices, minlength=size)))
        self._forbid_box(box)

    def _forbid_box(self, box: Mapping[int, Ints]) -> None:
        covers = [cubes_of(self.variable(number), indices) for number, indices in box.items()]
        for place, (number, indices) in enumerate(box.items()):
            variable, others = self.variable(number), covers[:place] + covers[place + 1 :]
            # A clause for each value is short, and they all share one star.
            if variable.encoding == "one-hot" and all(len(cover) == 1 for cover in others):
                covers[place] = [cube_of(variable, index) for index in indices.tolist()]
        if math.prod(map(len, covers)) <= max(_MAX_CLAUSES, sum(map(len, covers))):
            self.draft.forbid(map(chain.from_iterable, product(*covers)))
        else:
            inside = [((Among(number, tuple(indices.tolist())),), 1) for number, indices in box.items()]
            self.draft.require(self.in_bits([*inside, ((), -len(box))]), "<")

    def table_in_bits(self, scope: Sequence[int], table: NDArray[Any]) -> Sum:
        """Return a table of exact numbers as a polynomial."""
        [(commonest, _)] = Counter(table.flat).most_common(1)
        table, bases = table - commonest, []
        for axis, number in enumerate(scope):
            table, basis = in_basis(self.variable(number), table, axis)
            bases.append(basis)
        cubes = (tuple(sorted(chain.from_iterable(parts), key=abs)) for parts in product(*bases))
        return [(cube, size) for cube, size in [((), commonest), *zip(cubes, table.flat, strict=True)] if size]

    def _spend(self, products: int) -> None:
        self._products_left -= products
        if self._products_left < 0:
            raise InputError(f"in bits, the products of variables have more than the limit of {_MAX_PRODUCTS:,} terms")


def _scope(factors: Iterable[int | Among]) -> list[int]:
    return sorted({each.variable if isinstance(each, Among) else abs(each) for each in factors})
