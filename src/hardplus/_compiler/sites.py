"""Builds a target of many terms part by part. Parts that are alike but for their variables are built once."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hardplus._compiler.assembly import Block
from hardplus._compiler.choices import Choice, cheapest, cost_of, term_options
from hardplus._compiler.clusters import MAX_WIDTH, find_clusters
from hardplus._compiler.fits import fitted_piece
from hardplus._compiler.goal import Goal
from hardplus._compiler.parts import Option, Piece, merge
from hardplus._compiler.tables import table_options
from hardplus._core.arrays import Floats
from hardplus._core.cubes import Cubes
from hardplus._core.graph import joint_scope, places_in
from hardplus._core.terms import Clauses, Polynomial, Table, Term
from hardplus._support.budget import Budget
from hardplus._targets.tables import Factor, factors_of, tabulate_terms, terms_of

# How many different clusters are tried as tables, the commonest first.
_MAX_KINDS = 100
# Below this cost, no table or fit is likely to do better.
_LEAST_COST = 2


@dataclass(frozen=True, eq=False)
class _Kind:
    """What alike sites have in common: their terms, on variables from 1."""

    terms: list[Term]
    width: int
    sites: list["_Site"] = field(default_factory=list)

    @cached_property
    def values(self) -> Floats:
        return tabulate_terms(self.terms, range(1, self.width + 1))

    def table_options(self, goal: Goal) -> list[Option[Piece]]:
        options = table_options(Table(self.values, tuple(range(1, self.width + 1))), goal)
        return [option.then(Piece.visited) for option in options]


@dataclass(frozen=True, eq=False)
class _Site:
    factors: list[Factor]
    scope: list[int]

    def block(self, piece: Piece) -> Block:
        return Block(self.factors, piece.moved(self.scope))


class Sites:
    """Each term that is no sum of cubes is a site. So is each cluster of factors, where that takes fewer units."""

    def __init__(self, terms: Sequence[Term], goal: Goal) -> None:
        self._terms, self._factors = terms, factors_of(terms)
        self._kinds = _kinds(terms, [[factor] for factor in self._factors if len(factor) == 1])
        self._whole_goal = goal
        self._goal = goal.shared_by(sum(len(kind.sites) for kind in self._kinds), len(self._kinds))
        self._options = {kind: self._term_options(kind) for kind in self._kinds}
        sums = [term for term in terms if isinstance(term, Polynomial | Clauses)]
        # The more often variables recur, the likelier it is that their pairs are covered anyway.
        uses = sum(kind.width * len(kind.sites) for kind in self._kinds) + sum(len(t.cubes.literals) / 4 for t in sums)
        self._pair_price = min(1.0, len(joint_scope(terms)) / max(uses, 1))
        self.works = [(term_options(term, goal)[0].work, term) for term in sums] + [
            (len(kind.sites) * min((option.work for option in options), default=math.inf), kind.terms[0])
            for kind, options in self._options.items()
        ]

    def term_by_term(self) -> list[Block] | None:
        return None if self._chosen is None else self._completed([], self._chosen)

    def clustered(self, effort: Budget | None, seed: int) -> list[Block] | None:
        """Return blocks that use clusters and fits, or None if those gain nothing."""
        if self._chosen is None:
            return None
        blocks = self._cluster_blocks(self._chosen, effort, seed)
        taken = {factor for block in blocks for factor in block.factors}
        fitted: dict[_Kind, Choice] = {}
        for kind in self._kinds:
            if any(site.factors[0] not in taken for site in kind.sites):
                piece = self._fit(kind, self._chosen[kind].cost, self._goal, effort, seed)
                fitted |= {} if piece is None else {kind: Choice(piece, len(piece.units))}
        return self._completed(blocks, self._chosen | fitted) if blocks or fitted else None

    def _term_options(self, kind: _Kind) -> list[Option[Piece]]:
        options = term_options(kind.terms[0], self._goal)
        is_small = kind.width <= MAX_WIDTH and (1 << kind.width) <= self._goal.spare_work
        return options + (kind.table_options(self._goal) if is_small and not isinstance(kind.terms[0], Table) else [])

    @cached_property
    def _chosen(self) -> dict[_Kind, Choice] | None:
        chosen = {}
        for kind, options in self._options.items():
            if (choice := cheapest(options, self._goal, self._pair_price)) is None:
                return None
            chosen[kind] = choice
        return chosen

    def _cluster_blocks(self, chosen: dict[_Kind, Choice], effort: Budget | None, seed: int) -> list[Block]:
        clusters = [factors for factors in find_clusters(self._terms) if self._is_promising(factors)]
        kinds = _kinds(self._terms, clusters)[:_MAX_KINDS]
        goal = self._whole_goal.shared_by(len(clusters) + sum(len(kind.sites) for kind in self._kinds), len(kinds))
        alone = {site.factors[0]: (site, chosen[kind].piece) for kind in self._kinds for site in kind.sites}
        blocks = []
        for kind in kinds:
            factors = kind.sites[0].factors
            pieces = [site.block(piece).piece for site, piece in (alone[f] for f in factors if f in alone)]
            pieces += [block.piece for block in self._sum_blocks([f for f in factors if f not in alone])]
            cost = cost_of(merge(pieces), goal, self._pair_price)
            if cost < _LEAST_COST or not np.isfinite(kind.values).any():
                continue
            choice = cheapest(kind.table_options(goal), goal, self._pair_price)
            piece, cost = choice if choice is not None and choice.cost < cost else (None, cost)
            if (piece := self._fit(kind, cost, goal, effort, seed) or piece) is not None:
                blocks += [site.block(piece) for site in kind.sites]
        return blocks

    def _is_promising(self, factors: list[Factor]) -> bool:
        """A few cubes are cheap as they are, and the whole target has options of its own."""
        return len(factors) < len(self._factors) and (len(factors) > 3 or any(len(factor) == 1 for factor in factors))

    def _fit(self, kind: _Kind, cost: float, goal: Goal, effort: Budget | None, seed: int) -> Piece | None:
        if effort is None or kind.width > MAX_WIDTH or cost <= _LEAST_COST or not effort.left > 0:
            return None
        return fitted_piece(kind.values, goal, math.ceil(min(cost, 1 << kind.width)) - 1, effort, seed)

    def _completed(self, blocks: list[Block], chosen: dict[_Kind, Choice]) -> list[Block]:
        """Add a block for every factor that has none yet."""
        taken = {factor for block in blocks for factor in block.factors}
        sites = ((site, choice) for kind, choice in chosen.items() for site in kind.sites)
        alone = [site.block(choice.piece) for site, choice in sites if site.factors[0] not in taken]
        return blocks + alone + self._sum_blocks([f for f in self._factors if len(f) > 1 and f not in taken])

    def _sum_blocks(self, factors: list[Factor]) -> list[Block]:
        options = {place: term_options(term, self._goal)[0] for place, term in terms_of(self._terms, factors).items()}
        return [Block([(place,)], option.build() or Piece()) for place, option in options.items()]


def _kinds(terms: Sequence[Term], groups: list[list[Factor]]) -> list[_Kind]:
    """Sort groups of factors into kinds, the commonest first."""
    kinds: dict[Hashable, _Kind] = {}
    for factors in groups:
        members = terms_of(terms, factors).values()
        scope = joint_scope(members)
        local = [term.renumbered(places_in(scope)) for term in members]
        key = tuple(map(_signature, local))
        kinds.setdefault(key, _Kind(local, len(scope))).sites.append(_Site(factors, scope))
    return sorted(kinds.values(), key=lambda kind: -len(kind.sites))


def _signature(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, Term | Cubes):
        return type(value).__name__, *map(_signature, vars(value).values())
    return value
