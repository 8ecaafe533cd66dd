"""Takes a target apart into factors, and tabulates terms in plain floats. The checker does not use this."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits, Floats, Ints, Mask, numbered_states, states_at
from hardplus._core.cubes import Cube, Cubes, as_signs, face_of
from hardplus._core.graph import FactorGraph, places_in
from hardplus._core.terms import Cases, LevelTerm, Polynomial, Table, Term

# A term's place in the target and, where the term is a sum of cubes, a cube's place in it. Otherwise (term,).
Factor = tuple[int, ...]
_CHUNK = 1 << 14


def factors_of(terms: Sequence[Term]) -> list[Factor]:
    return [
        (place, factor) if term.is_sum else (place,)
        for place, term in enumerate(terms)
        for factor in range(term.factors)
    ]


def terms_of(terms: Sequence[Term], factors: Iterable[Factor]) -> dict[int, Term]:
    """Return what the factors make up of each term, by the term's place."""
    cubes_of: dict[int, list[int]] = defaultdict(list)
    for place, *cube in factors:
        cubes_of[place] += cube
    return {place: terms[place].part(np.array(cubes, dtype=np.int64)) for place, cubes in cubes_of.items()}


def tabulate(target: FactorGraph) -> Floats:
    """Return f for all 2^n states, flat, with the first variable most significant and -inf where forbidden."""
    return tabulate_terms(target.terms, range(1, target.visible + 1))


def free_states(target: FactorGraph) -> Mask:
    """Return which of the 2^n states a margin claim leaves free."""
    if target.free is None:
        return np.zeros(1 << target.visible, dtype=bool)
    return np.isfinite(tabulate_terms([target.free], range(1, target.visible + 1)))


def tabulate_terms(terms: Iterable[Term], scope: Sequence[int]) -> Floats:
    """Return the sum of the terms for each state of a rising scope, which holds all their variables."""
    total = np.zeros((2,) * len(scope))
    for term in terms:
        total += _everywhere(term.renumbered(places_in(scope)), len(scope))
    return total.reshape(-1)


def by_level(table: Floats, tolerance: float, relative: float = 0.0) -> Floats | None:
    """Return a flat table's value for each number of ones, or None if it depends on more than that."""
    levels = table[(1 << np.arange(len(table).bit_length())) - 1]
    ones = np.bitwise_count(np.arange(len(table), dtype=np.uint32))
    return levels if np.allclose(levels[ones], table, rtol=relative, atol=tolerance) else None


def listed_states(target: FactorGraph) -> tuple[Bits, Floats] | None:
    """Return the allowed states, in rising order, and their f, if the target is a list of whole states."""
    match target.terms:
        case [Cases(cubes, values, default)] if default == -np.inf:
            if len(cubes.literals) == len(cubes) * target.visible > 0:
                rows, firsts = np.unique((cubes.literals > 0).reshape(len(cubes), -1), axis=0, return_index=True)
                allowed = values[firsts] > -np.inf
                return rows[allowed].astype(np.uint8), values[firsts[allowed]]
    return None


def state_cubes(numbers: Ints, scope: Sequence[int]) -> Iterator[Cube]:
    """Yield for each numbered state of the scope the cube that holds there alone."""
    variables = np.array(scope, dtype=np.int64)
    return map(tuple, np.where(states_at(numbers, len(scope)), variables, -variables).tolist())


def covering_cubes(wanted: Mask, avoided: Mask, scope: Sequence[int]) -> Iterator[Cube]:
    """Yield short cubes that hold in all of some states and in none of others. Both are flat tables over the scope."""
    left, shape = wanted.copy(), (2,) * len(scope)
    first = 0
    while left[first := first + int(left[first:].argmax())]:
        face: list[int | slice] = [first >> place & 1 for place in reversed(range(len(scope)))]
        for axis, bit in enumerate(list(face)):
            if not avoided.reshape(shape)[(*face[:axis], int(not bit), *face[axis + 1 :])].any():
                face[axis] = slice(None)
        left.reshape(shape)[tuple(face)] = False
        yield tuple(each if bit else -each for each, bit in zip(scope, face, strict=True) if isinstance(bit, int))


def _everywhere(term: Term, visible: int) -> Floats:
    """Return what broadcasts to the term's table. Going by the faces of cubes is quicker than going by states."""
    shape = (2,) * visible
    if isinstance(term, Table):
        return term.values.reshape([1 + (variable in term.scope) for variable in range(1, visible + 1)])
    if isinstance(term, Cases):
        values = np.full(shape, term.default)
        for cube, value in zip(list(term.cubes)[::-1], term.values[::-1], strict=True):
            values[face_of(cube, visible)] = value
        return values
    if isinstance(term, Polynomial):
        return _sums(term.cubes, term.coefficients, visible)
    if isinstance(term, LevelTerm):
        return term.at_levels(_sums(term.cubes, term.steps, visible))
    starts = range(0, 1 << visible, _CHUNK)
    chunks = (numbered_states(start, min(start + _CHUNK, 1 << visible), visible) for start in starts)
    return np.concatenate([term.evaluate(as_signs(states)) for states in chunks]).reshape(shape)


def _sums(cubes: Cubes, amounts: NDArray[Any], visible: int) -> NDArray[Any]:
    sums = np.zeros((2,) * visible, dtype=amounts.dtype)
    for cube, amount in zip(cubes, amounts, strict=True):
        sums[face_of(cube, visible)] += amount
    return sums
