"""Sets of a variable's values, and functions of them, as cubes over its bits. They are right on valid codes only."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Ints, Mask
from hardplus._core.cubes import Cube
from hardplus._core.variables import Variable
from hardplus._targets.draft import MAX_TABLE_VARIABLES
from hardplus._targets.numbers import Exact
from hardplus._targets.tables import covering_cubes

Sum = list[tuple[Cube, Exact]]


def has_bit_for_each(variable: Variable) -> bool:
    """Whether each value is told by one literal."""
    return variable.encoding == "one-hot" or len(variable.units) == 1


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
    if len(indices) < 2:
        return [cube_of(variable, index) for index in indices.tolist()]
    bits, inside = [unit + 1 for unit in variable.units], np.bincount(indices, minlength=variable.size) > 0
    if variable.encoding == "one-hot":
        return [tuple(-bit for bit, is_inside in zip(bits, inside, strict=True) if not is_inside)]
    if variable.encoding == "domain-wall":
        runs = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2).tolist()
        return [(*bits[max(low - 1, 0) : low], *(-bit for bit in bits[high - 1 : high])) for low, high in runs]
    wanted, avoided = (padded(each, [variable], False) for each in (inside, ~inside))
    return [cube[::-1] for cube in covering_cubes(wanted, avoided, bits[::-1])]


def cubes_between(variable: Variable, low: int, high: int) -> Iterator[Cube]:
    """Yield disjoint cubes for the indices from `low` to before `high`, in a binary code of any size."""
    bits = [unit + 1 for unit in variable.units]
    # Invalid codes may go with the last value.
    high = 1 << len(bits) if high == variable.size else high
    while low < high:
        free = min((low & -low or high).bit_length(), (high - low).bit_length()) - 1
        yield tuple(bit if low >> place & 1 else -bit for place, bit in enumerate(bits) if place >= free)
        low += 1 << free


def boxes(marked: Mask) -> Iterator[list[Ints]]:
    """Yield a few boxes, each some indices on every axis, that together are the marked entries of a table."""
    if marked.ndim < 2:
        yield from [[np.flatnonzero(marked)] * marked.ndim] * bool(marked.any())
        return
    rows = marked.reshape(len(marked), -1)
    for row in np.unique(rows[rows.any(axis=1)], axis=0):
        including = np.flatnonzero(rows[:, row].all(axis=1))
        yield from ([including, *box] for box in boxes(row.reshape(marked.shape[1:])))


def table_bits(variables: Sequence[Variable]) -> list[int] | None:
    """Return the bits, most significant first, if a table over these variables is best kept as one over them."""
    bits = [unit + 1 for variable in variables for unit in variable.units[::-1]]
    is_full = all(variable.size == 1 << len(variable.units) for variable in variables)
    is_binary = all(variable.encoding == "binary" for variable in variables)
    return bits if is_full or (is_binary and len(bits) <= MAX_TABLE_VARIABLES) else None


def padded(table: NDArray[Any], variables: Sequence[Variable], filler: object) -> NDArray[Any]:
    """Return a table over binary codes, with a filler for the invalid ones."""
    whole = np.full([1 << len(variable.units) for variable in variables], filler, dtype=table.dtype)
    whole[tuple(map(slice, table.shape))] = table
    return whole


def as_sum(variable: Variable, amounts: Mapping[int, Exact]) -> Sum:
    """Return a function of one variable, which is 0 but at these indices. It is linear, unless the code is binary."""
    if variable.encoding != "domain-wall":
        return [(cube_of(variable, index), amount) for index, amount in amounts.items() if amount]
    edges = sorted({0, *amounts, *(index + 1 for index in amounts)} - {variable.size})
    steps = ((edge, amounts.get(edge, 0) - amounts.get(edge - 1, 0)) for edge in edges)
    return [((variable.units[edge - 1] + 1,) if edge else (), step) for edge, step in steps if step]


def in_basis(variable: Variable, table: NDArray[Any], axis: int) -> tuple[NDArray[Any], list[Cube]]:
    """Return cubes that span the functions of a variable, and the table's coefficients on them along its axis."""
    if variable.encoding == "domain-wall":
        return np.diff(table, axis=axis, prepend=0), [(), *((unit + 1,) for unit in variable.units)]
    return table, [cube_of(variable, index) for index in range(variable.size)]
