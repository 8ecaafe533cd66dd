"""Finds groups of factors that lie on few variables, since such a group may be cheaper as one table."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hardplus._compiler.polynomials import by_width, joined
from hardplus._core.arrays import Ints, Mask
from hardplus._core.cubes import Cubes
from hardplus._core.terms import CubeTerm, Term
from hardplus._targets.tables import Factor

MAX_WIDTH = 12
# Factors that only overlap are joined up to this many variables.
_JOINED_WIDTH = 6
# Only the latest clusters on a pair of variables are looked at, or a hub would cost quadratic time.
_RECENT = 8


def find_clusters(terms: Sequence[Term]) -> list[list[Factor]]:
    """Return disjoint groups: each small component whole, and in large ones the factors that overlap most."""
    scopes = factor_scopes(terms)
    labels = component_labels(scopes)
    sizes = np.bincount(labels)
    # A factor on one variable costs nothing, and leaving it out makes more groups alike.
    wide = np.flatnonzero(scopes.widths > 1)
    is_small = sizes[labels[scopes.literals[scopes.starts[wide]]]] <= MAX_WIDTH
    chosen = wide[is_small | _may_overlap(scopes.take(wide))]
    starts = np.cumsum([0, *(term.factors for term in terms)])
    places = np.searchsorted(starts, chosen, side="right") - 1
    pairs = zip(places.tolist(), (chosen - starts[places]).tolist(), strict=True)
    members = zip((pair if terms[pair[0]].is_sum else pair[:1] for pair in pairs), scopes.take(chosen), strict=True)

    small: dict[int, list[Factor]] = defaultdict(list)
    clusters: list[tuple[set[int], list[Factor]]] = []
    on_pair: dict[tuple[int, int], list[int]] = defaultdict(list)
    for factor, scope in sorted(members, key=lambda member: -len(member[1])):
        if sizes[labels[scope[0]]] <= MAX_WIDTH:
            small[labels[scope[0]]].append(factor)
        elif len(scope) <= MAX_WIDTH:
            near = {number for pair in combinations(scope, 2) for number in on_pair.get(pair, [])[-_RECENT:]}
            growths = [(len(set(scope) - clusters[number][0]), number) for number in near]
            fitting = [(new, at) for new, at in growths if not new or len(clusters[at][0]) + new <= _JOINED_WIDTH]
            if not fitting and len(scope) == 2:
                continue
            new, number = min(fitting, default=(len(scope), len(clusters)))
            if number == len(clusters):
                clusters.append((set(), []))
            variables, factors = clusters[number]
            factors.append(factor)
            for pair in combinations(sorted(variables.union(scope)), 2) if new else ():
                if not variables.issuperset(pair):
                    on_pair[pair].append(number)
            variables.update(scope)
    return [sorted(factors) for factors in (*small.values(), *(factors for _, factors in clusters)) if len(factors) > 1]


def _may_overlap(scopes: Cubes) -> Mask:
    """Whether each scope has two variables in one group of scopes that share pairs. In a large formula few have."""
    pairs, owners = [np.zeros((0, 2), dtype=np.int64)], [np.zeros(0, dtype=np.int64)]
    for places, rows in by_width(scopes):
        for columns in combinations(range(rows.shape[1]), 2) if rows.shape[1] <= MAX_WIDTH else ():
            pairs.append(rows[:, columns])
            owners.append(places)
    (first, second), owner = np.concatenate(pairs).T, np.concatenate(owners)
    _, kinds, counts = np.unique(first << 32 | second, return_inverse=True, return_counts=True)
    labels = component_labels(scopes.take(np.unique(owner[counts[kinds] > 1])), int(second.max(initial=0)))
    return np.bincount(owner[labels[first] == labels[second]], minlength=len(scopes)) > 0


def component_labels(cubes: Cubes, visible: int = 0) -> Ints:
    """Label each variable, by its number, so that those linked through cubes share a label."""
    variables = np.abs(cubes.literals)
    size = 1 + int(variables.max(initial=visible))
    ends = variables[cubes.starts[cubes.owners]], variables
    links = sparse.coo_array((np.ones(len(variables), dtype=bool), ends), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)


def factor_scopes(terms: Sequence[Term]) -> Cubes:
    """Return the variables of each factor."""
    return joined([_scopes(term) for term in terms])


def _scopes(term: Term) -> Cubes:
    if isinstance(term, CubeTerm) and term.is_sum:
        return Cubes(np.abs(term.cubes.literals), term.cubes.starts)
    return Cubes.of([term.scope])
