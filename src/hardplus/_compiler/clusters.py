"""Finds groups of factors that lie on few variables, since such a group may be cheaper as one table."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hardplus._core.arrays import Ints
from hardplus._core.terms import CubeTerm, Term
from hardplus._targets.tables import Factor, factors_of

MAX_WIDTH = 12
# Factors that only overlap are joined up to this many variables.
_JOINED_WIDTH = 6
# Only the latest clusters on a pair of variables are looked at, or a hub would cost quadratic time.
_RECENT = 8


def find_clusters(terms: Sequence[Term]) -> list[list[Factor]]:
    """Return disjoint groups: each small component whole, and in large ones the factors that overlap most."""
    scopes = [scope for term in terms for scope in _scopes(term)]
    # A factor on one variable costs nothing, and leaving it out makes more groups alike.
    members = [(factor, scope) for factor, scope in zip(factors_of(terms), scopes, strict=True) if len(scope) > 1]
    labels = component_labels([scope for _, scope in members])
    sizes = np.bincount(labels)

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


def component_labels(scopes: Sequence[Sequence[int]]) -> Ints:
    """Label each variable, by its number, so that those linked through scopes share a label."""
    firsts = [scope[0] for scope in scopes for _ in scope]
    others = [variable for scope in scopes for variable in scope]
    size = 1 + max(others, default=0)
    links = sparse.coo_array((np.ones(len(others), dtype=bool), (firsts, others)), shape=(size, size))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)


def _scopes(term: Term) -> list[tuple[int, ...]]:
    if isinstance(term, CubeTerm) and term.is_sum:
        return [tuple(map(abs, cube)) for cube in term.cubes]
    return [term.scope]
