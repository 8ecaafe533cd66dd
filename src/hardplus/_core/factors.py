"""Takes a target's terms apart, so that a group of their factors can be treated as a small target of its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from hardplus._core.terms import Clauses, Cubes, Network, Polynomial, Table, Term, scope_of

# A term's place in the target and, where the term is a sum of cubes, a cube's place in it. Otherwise (term,).
Factor = tuple[int, ...]


def factors_of(terms: Sequence[Term]) -> list[Factor]:
    factors: list[Factor] = []
    for place, term in enumerate(terms):
        if isinstance(term, Polynomial | Clauses):
            factors += [(place, cube) for cube in range(len(term.cubes))]
        else:
            factors.append((place,))
    return factors


def terms_of(terms: Sequence[Term], factors: Iterable[Factor]) -> dict[int, Term]:
    """Return what the factors make up of each term, by the term's place."""
    cubes_of: dict[int, list[int]] = defaultdict(list)
    for place, *cube in factors:
        cubes_of[place] += cube
    return {place: _part(terms[place], cubes) for place, cubes in cubes_of.items()}


def _part(term: Term, cubes: list[int]) -> Term:
    places = np.array(cubes, dtype=np.int64)
    if isinstance(term, Polynomial):
        return Polynomial(term.cubes.take(places), term.coefficients[places])
    return Clauses(term.cubes.take(places)) if isinstance(term, Clauses) else term


def joint_scope(terms: Iterable[Term]) -> list[int]:
    """Return the variables that any of the terms mentions, in rising order."""
    return sorted({variable for term in terms for variable in scope_of(term)})


def renumbered(term: Term, scope: Sequence[int]) -> Term:
    """Number the variables from 1, by their places in a rising scope that holds them all."""
    if isinstance(term, Network):
        return term
    if isinstance(term, Table):
        return Table(term.values, tuple((np.searchsorted(scope, term.scope) + 1).tolist()))
    literals = term.cubes.literals
    numbers = np.searchsorted(scope, np.abs(literals)) + 1
    return replace(term, cubes=Cubes(np.sign(literals) * numbers, term.cubes.starts))


def permuted(term: Term, numbers: Sequence[int]) -> Term:
    """Give variable i the number `numbers[i - 1]`."""
    if isinstance(term, Network):
        order, model = np.argsort(numbers), term.model
        moved = replace(model, weights=model.weights[order], visible_bias=model.visible_bias[order])
        return replace(term, model=moved)
    if isinstance(term, Table):
        scope = [numbers[variable - 1] for variable in term.scope]
        values = term.values.reshape((2,) * len(scope)).transpose(np.argsort(scope).tolist())
        return Table(values.flatten(), tuple(sorted(scope)))
    cubes = ([numbers[each - 1] if each > 0 else -numbers[-each - 1] for each in cube] for cube in term.cubes)
    return replace(term, cubes=Cubes.of(cubes))
