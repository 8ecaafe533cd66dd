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

from hardplus._core.arrays import Bits, Floats, Ints, Mask
from hardplus._core.cubes import Cube
from hardplus._core.errors import InputError
from hardplus._core.variables import Variable
from hardplus._targets.choice import Use
from hardplus._targets.codebook import BIT, is_encoded, numbers_of
from hardplus._targets.draft import MAX_TABLE_VARIABLES, RELATIONS, Draft, as_cube
from hardplus._targets.numbers import Exact
from hardplus._targets.objective import Objective
from hardplus._targets.tables import covering_cubes

_MAX_PRODUCTS = 5_000_000
_MAX_CLAUSES = 16
_MAX_PAIR_ENTRIES = 4096


class Among(NamedTuple):
    """1 if a variable has one of the values at these indices, and otherwise 0."""

    variable: int
    indices: tuple[int, ...]


# A variable's number stands for its value, and a bit's negated number for 1 - x.
Products = Iterable[tuple[Sequence[int | Among], Exact]]
_Sum = list[tuple[Cube, Exact]]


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
        self._known: dict[tuple[int | Among, ...], list[_Sum]] = {}
        self._products_left = _MAX_PRODUCTS

    def variable(self, number: int) -> Variable:
        return self._coded.get(number) or Variable("", "", BIT, "binary", (self._first_bits[number] - 1,))

    def codes(self, indices: NDArray[Any]) -> Bits:
        """Return the states in which the variables have the values at these indices, shape (rows, variables)."""
        if not self._coded:
            return indices.astype(np.uint8, copy=False)
        return np.hstack([self.variable(number)._codes(column) for number, column in enumerate(indices.T, start=1)])

    def note(self, scope: Iterable[int], use: Use) -> None:
        for number in self._coded.keys() & scope:
            self.uses[number][use] += 1

    def add(self, products: Products, costs: Objective | None = None) -> None:
        """Add a polynomial to the log-weight, or to an objective's costs."""
        products = list(products)
        if self._has_choice:
            self._note_factors(
                {each for factors, _ in products if len(_scope(factors)) > 1 for each in factors}, Use.MATCH
            )
        self._add_in_bits(self.in_bits(products), costs)

    def _add_in_bits(self, summands: _Sum, costs: Objective | None) -> None:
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
        return any(map(is_encoded, variables)) and math.prod(each.size for each in variables) <= _MAX_PAIR_ENTRIES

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

    def in_bits(self, products: Products) -> _Sum:
        """Return a polynomial as a sum of distinct cubes."""
        sizes: dict[Cube, Exact] = {}
        for factors, coefficient in products:
            parts: _Sum = [((), coefficient)]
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

    def _sums(self, factors: Sequence[int | Among]) -> Iterator[_Sum]:
        """Yield sums whose product is that of the factors."""
        by_variable: dict[int, list[int | Among]] = {}
        for factor in factors:
            by_variable.setdefault(factor.variable if isinstance(factor, Among) else abs(factor), []).append(factor)
        for number in sorted(by_variable):
            if (key := tuple(by_variable[number])) not in self._known:
                self._known[key] = self._sums_of_one(number, key)
            yield from self._known[key]

    def _sums_of_one(self, number: int, factors: Sequence[int | Among]) -> list[_Sum]:
        variable, power = self.variable(number), factors.count(number)
        values = numbers_of(variable) if power else ()
        sets = [set(each.indices) if isinstance(each, Among) else {0} for each in factors if each != number]
        if isinstance(values, range) and variable.encoding == "binary" and not sets:
            steps: _Sum = [((unit + 1,), values.step << place) for place, unit in enumerate(variable.units)]
            return [steps + [((), values[0])] * bool(values[0])] * power
        indices = sorted(set.intersection(*sets)) if sets else range(variable.size)
        return [_as_sum(variable, {index: values[index] ** power if power else 1 for index in indices})]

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
        if (bits := _table_bits(variables)) is not None:
            self._note_table(scope, np.isinf(table), has_values=True)
            self.draft.add_table(bits, _padded(table, variables, -np.inf).reshape(-1), error)
        else:
            exact = [None if value == -math.inf else Fraction(value) for value in table.flat]
            self.add_entries(scope, np.array(exact, dtype=object).reshape(table.shape))
            self.draft.charge(error)

    def add_entries(self, scope: Sequence[int], table: NDArray[Any], costs: Objective | None = None) -> None:
        """Add exact log-weights, or an objective's costs, with an axis for each variable. None forbids."""
        variables = [self.variable(number) for number in scope]
        is_forbidden = np.equal(table, np.array(None))
        values, bits = np.where(is_forbidden, 0, table), _table_bits(variables)
        self._note_table(scope, is_forbidden, bool(values.any()))
        if bits is not None and (values.any() or costs is not None):
            self.draft.add_exact_table(bits, _padded(table, variables, None).flat, costs)
            return
        if bits is not None:
            forbidden, allowed = (_padded(each, variables, False).reshape(-1) for each in (is_forbidden, ~is_forbidden))
            self.draft.forbid(covering_cubes(forbidden, allowed, bits))
            return
        for box in _boxes(is_forbidden):
            self._forbid_box(dict(zip(scope, box, strict=True)))
        if values.any() or costs is not None:
            self._add_in_bits(self.table_in_bits(scope, values), costs)

    def _note_table(self, scope: Sequence[int], is_forbidden: Mask, has_values: bool) -> None:
        if len(scope) > 1:
            is_match = not has_values and np.count_nonzero(is_forbidden) <= max(is_forbidden.shape)
            self.note(scope, Use.MATCH if is_match else Use.TABLE)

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
        self._forbid_box(box)

    def _forbid_box(self, box: Mapping[int, Ints]) -> None:
        covers = [cubes_of(self.variable(number), indices) for number, indices in box.items()]
        if math.prod(map(len, covers)) <= max(_MAX_CLAUSES, sum(map(len, covers))):
            self.draft.forbid(map(chain.from_iterable, product(*covers)))
        else:
            inside = [((Among(number, tuple(indices.tolist())),), 1) for number, indices in box.items()]
            self.draft.require(self.in_bits([*inside, ((), -len(box))]), "<")

    def table_in_bits(self, scope: Sequence[int], table: NDArray[Any]) -> _Sum:
        """Return a table of exact numbers as a polynomial."""
        [(commonest, _)] = Counter(table.flat).most_common(1)
        table, bases = table - commonest, []
        for axis, number in enumerate(scope):
            table, basis = _in_basis(self.variable(number), table, axis)
            bases.append(basis)
        cubes = (tuple(sorted(chain.from_iterable(parts), key=abs)) for parts in product(*bases))
        return [(cube, size) for cube, size in [((), commonest), *zip(cubes, table.flat, strict=True)] if size]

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


def cubes_of(variable: Variable, indices: Ints) -> list[Cube]:
    """Return a few cubes of which, among valid codes, one holds just at the values with these indices."""
    bits, inside = [unit + 1 for unit in variable.units], np.isin(np.arange(variable.size), indices)
    if len(indices) < 2:
        return [cube_of(variable, index) for index in indices.tolist()]
    if variable.encoding == "one-hot":
        return [tuple(-bit for bit, is_inside in zip(bits, inside, strict=True) if not is_inside)]
    if variable.encoding == "domain-wall":
        runs = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2).tolist()
        return [(*bits[max(low - 1, 0) : low], *(-bit for bit in bits[high - 1 : high])) for low, high in runs]
    wanted, avoided = (_padded(each, [variable], False) for each in (inside, ~inside))
    return [cube[::-1] for cube in covering_cubes(wanted, avoided, bits[::-1])]


def _boxes(marked: Mask) -> Iterator[list[Ints]]:
    """Yield a few boxes, each some indices on every axis, that together are the marked entries of a table."""
    if marked.ndim < 2:
        yield from [[np.flatnonzero(marked)] * marked.ndim] * bool(marked.any())
        return
    rows = marked.reshape(len(marked), -1)
    for row in np.unique(rows[rows.any(axis=1)], axis=0):
        including = np.flatnonzero(rows[:, row].all(axis=1))
        yield from ([including, *box] for box in _boxes(row.reshape(marked.shape[1:])))


def _table_bits(variables: Sequence[Variable]) -> list[int] | None:
    """Return the bits, most significant first, if a table over these variables is best kept as one over them."""
    bits = [unit + 1 for variable in variables for unit in variable.units[::-1]]
    is_full = all(variable.size == 1 << len(variable.units) for variable in variables)
    is_binary = all(variable.encoding == "binary" for variable in variables)
    return bits if is_full or (is_binary and len(bits) <= MAX_TABLE_VARIABLES) else None


def _padded(table: NDArray[Any], variables: Sequence[Variable], filler: object) -> NDArray[Any]:
    """Return a table over binary codes, with a filler for the invalid ones."""
    padded = np.full([1 << len(variable.units) for variable in variables], filler, dtype=table.dtype)
    padded[tuple(map(slice, table.shape))] = table
    return padded


def _as_sum(variable: Variable, amounts: Mapping[int, Exact]) -> _Sum:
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


def _scope(factors: Iterable[int | Among]) -> list[int]:
    return sorted({each.variable if isinstance(each, Among) else abs(each) for each in factors})
