"""Finds the *groups* of a target: literals of which at most one may hold, however the target says so."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.graph import joint_scope
from hardplus._core.terms import Clauses, LevelTerm, Term

# A code takes fewer units than stars from four literals on. With three it still has smaller weights.
_LEAST_SIZE, _LEAST_CLIQUE = 3, 4
# A literal's neighbours are ranked by how many of a sample this large they exclude too.
_SAMPLE = 32
# A group with more factors than this is taken to have one for each pair.
_MOST_COUNTS = 8
_EXCLUSION = [0.0, 0.0, -np.inf]


@dataclass(eq=False)
class Group:
    # In the order of their variables.
    literals: Cube
    # What its factors add up to where none of the literals holds, and where one does.
    at_none: float = 0.0
    at_one: float = 0.0
    # Numbered through all the terms.
    factors: list[int] = field(default_factory=list)
    # Whether some of them rule out two literals at once.
    is_exclusive: bool = False
    # Whether "at least one" is a factor of its own.
    has_demand: bool = False

    @property
    def units(self) -> int:
        return (len(self.literals) - 1).bit_length()

    def add_count(self, factor: int, values: Floats) -> None:
        """Add a factor that has these values, by how many of the literals hold."""
        is_exclusive = bool(np.all(values[2:] == -np.inf))
        self.factors.append(factor)
        self.at_none += float(values[0])
        self.at_one += float(values[1])
        self.is_exclusive |= is_exclusive
        self.has_demand |= not is_exclusive


def find_groups(terms: Sequence[Term]) -> list[Group]:
    """Groups may share literals, but no factor."""
    groups: dict[Cube, Group] = {}
    # A row for each factor that excludes a pair: its number, and the two literals.
    pairs = [np.zeros((0, 3), dtype=np.int64)]
    clauses: list[tuple[int, Cubes]] = []
    for first, term in zip(first_factors(terms).tolist(), terms, strict=False):
        if isinstance(term, Clauses):
            clauses.append((first, term.cubes))
            places = np.flatnonzero(term.cubes.widths == 2)
            pairs.append(np.column_stack([first + places, term.cubes.take(places).literals.reshape(-1, 2)]))
        for literals, values in _as_counts(term):
            if len(literals) >= _LEAST_SIZE:
                groups.setdefault(literals, Group(literals)).add_count(first, values)
            elif values.tolist() == _EXCLUSION:
                pairs.append(np.array([[first, *literals]]))

    if not len(rows := np.concatenate(pairs)) and not any(group.is_exclusive for group in groups.values()):
        return []
    demands: dict[Cube, list[int]] = defaultdict(list)
    for first, cubes in clauses:
        places = np.flatnonzero(cubes.widths >= _LEAST_SIZE)
        for place, cube in zip(places.tolist(), cubes.take(places), strict=True):
            demands[tuple(-literal for literal in cube)].append(first + place)
    for literals, factors in _Exclusions(rows).cliques([*groups, *demands]):
        group = groups.setdefault(literals, Group(literals))
        group.factors += factors
        group.is_exclusive = True
    for literals in demands.keys() & groups.keys():
        for factor in demands[literals]:
            groups[literals].add_count(factor, np.append(-np.inf, np.zeros(len(literals))))
    return [group for group in groups.values() if group.is_exclusive and group.at_one > -np.inf]


def only_group(terms: Sequence[Term]) -> Group | None:
    """Return the group that is all of a target, if it is one."""
    factors = first_factors(terms)[-1]
    if _MOST_COUNTS < factors < math.comb(len(joint_scope(terms)), 2):
        return None
    return next((group for group in find_groups(terms) if len(group.factors) == factors), None)


def first_factors(terms: Sequence[Term]) -> Ints:
    """Return the number of each term's first factor, and then that of all factors."""
    return np.cumsum([0, *(term.factors for term in terms)])


def _as_counts(term: Term) -> Iterator[tuple[Cube, Floats]]:
    """Yield literals such that the term depends only on how many of them hold, and its value at each count."""
    if term.is_sum or not isinstance(term, LevelTerm) or (linear := term.linear_form()) is None:
        return
    steps, at_zero = linear
    if len(sizes := set(map(abs, steps.values()))) == 1:
        lowest = at_zero + sum(min(step, 0) for step in steps.values())
        values = term.at_levels(lowest + sizes.pop() * np.arange(len(steps) + 1))
        literals = tuple(variable if step > 0 else -variable for variable, step in steps.items())
        yield literals, values
        yield tuple(-literal for literal in literals), values[::-1]


class _Exclusions:
    """The graph in which two literals are neighbours if they may not both hold. A clique takes its edges out."""

    def __init__(self, rows: Ints) -> None:
        _, firsts, edges = np.unique((rows[:, 1] << 32) + rows[:, 2], return_index=True, return_inverse=True)
        # The factors that state each edge, as a source may repeat one.
        self._factors = Cubes(rows[edges.argsort(), 0], np.append(0, np.bincount(edges).cumsum()))
        self._edges: dict[int, dict[int, int]] = defaultdict(dict)
        for edge, (first, second) in enumerate(rows[firsts, 1:].tolist()):
            self._edges[first][second] = self._edges[second][first] = edge

    def cliques(self, likely: Iterable[Cube]) -> Iterator[tuple[Cube, list[int]]]:
        """Yield cliques with their factors: first those among the likely ones, and then some grown greedily."""
        edges = self._edges
        degrees = {literal: len(neighbours) for literal, neighbours in edges.items()}
        for literals in likely:
            if all(first in edges and second in edges[first] for first, second in combinations(literals, 2)):
                yield self._taken(literals)
        for literal in sorted(degrees, key=degrees.__getitem__):
            while len(edges[literal]) >= _LEAST_CLIQUE - 1:
                # A clique with few of a literal's edges spares it no star, and dense graphs are full of those.
                if len(clique := self._grown(literal)) < _LEAST_CLIQUE or len(clique) ** 2 <= degrees[literal]:
                    break
                yield self._taken(tuple(sorted(clique, key=abs)))

    def _grown(self, start: int) -> list[int]:
        edges, clique, left = self._edges, [start], set(self._edges[start])
        sample = set(islice(edges[start], 0, None, 1 + len(left) // _SAMPLE))
        for literal in sorted(left, key=lambda each: -len(sample & edges[each].keys()) - (each in sample)):
            if literal in left:
                clique.append(literal)
                left &= edges[literal].keys()
        return clique

    def _taken(self, literals: Cube) -> tuple[Cube, list[int]]:
        taken = []
        for first, second in combinations(literals, 2):
            taken.append(self._edges[first].pop(second))
            del self._edges[second][first]
        return literals, self._factors.take(np.array(taken)).literals.tolist()
