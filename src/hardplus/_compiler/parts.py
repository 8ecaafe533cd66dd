"""Builds a target of many terms part by part. Parts that are alike but for their variables are built once."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hardplus._compiler.assembly import Block
from hardplus._compiler.clusters import MAX_WIDTH, find_clusters
from hardplus._compiler.constructions import Choice, cheapest, cost_of, term_constructions
from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import Construction, Piece, Units, count_of, least_work, merge
from hardplus._compiler.polynomials import affine
from hardplus._compiler.stars import covered
from hardplus._compiler.tables import table_constructions
from hardplus._core.cubes import Cubes
from hardplus._core.graph import joint_scope, places_in
from hardplus._core.terms import CubeTerm, Table, Term
from hardplus._fitting.search import fit_table
from hardplus._targets.tables import Factor, tabulate_terms, terms_of

# How many different clusters are tried as tables, the commonest first.
_MAX_PATTERNS = 100
# Below this cost, no table or fit is likely to do better.
_LEAST_COST = 2
_MAX_REPEATED_CUBES, _NEARLY_DISJOINT = 500_000, 0.8


class _Part(NamedTuple):
    factors: list[Factor]
    scope: list[int]

    def block(self, piece: Piece) -> Block:
        return Block(self.factors, piece.moved(self.scope))


@dataclass(frozen=True, eq=False)
class _Pattern:
    """What alike parts have in common: their terms, on variables from 1."""

    terms: list[Term]
    width: int
    parts: list[_Part] = field(default_factory=list)

    @cached_property
    def table(self) -> Table:
        scope = tuple(range(1, self.width + 1))
        return Table(tabulate_terms(self.terms, scope), scope)

    def as_table(self, goal: Goal) -> list[Construction[Piece]]:
        return [each.then(Piece.enumerated) for each in table_constructions(self.table, goal)]

    def fitted(self, cost: float, goal: Goal) -> Piece | None:
        """Return a numerical fit of fewer units than `cost`, if one is found."""
        if goal.budget is None or not goal.budget.left > 0 or goal.activation.is_step:
            return None
        if self.width > MAX_WIDTH or cost <= _LEAST_COST:
            return None
        wanted = goal.wanted(self.table.values)
        model = fit_table(
            wanted - goal.tolerance,
            np.where(np.isfinite(wanted), wanted + goal.tolerance, goal.ceiling(wanted, None)),
            max_units=math.ceil(min(cost, 1 << self.width)) - 1,
            activation=goal.activation,
            max_weight=goal.max_weight,
            seed=goal.seed,
            budget=goal.budget,
        )
        if model is None:
            return None
        scope = np.array(self.table.scope)
        units = Units(scope, model.dense_weights().T, model.hidden_bias)
        return Piece(affine(model.offset, scope, model.visible_bias), units=[units], proof="enumerate")


class Parts:
    """Each term that is no sum of cubes is a part. So is each cluster of factors, where that takes fewer units."""

    def __init__(self, terms: Sequence[Term], goal: Goal) -> None:
        self._terms, self._whole_goal, self._factors = terms, goal, sum(term.factors for term in terms)
        patterns = _patterns(terms, [[(place,)] for place, term in enumerate(terms) if not term.is_sum])
        self._count = sum(len(pattern.parts) for pattern in patterns)
        self._goal = goal.shared_by(self._count, len(patterns))
        self._constructions = {pattern: self._constructions_for(pattern) for pattern in patterns}
        sums = [term for term in terms if isinstance(term, CubeTerm) and term.is_sum]
        # The more often variables recur, the likelier it is that their pairs are covered anyway.
        uses = sum(each.width * len(each.parts) for each in patterns) + sum(len(t.cubes.literals) / 4 for t in sums)
        self._pair_price = min(1.0, len(joint_scope(terms)) / max(uses, 1))
        # The least work that each sum and each pattern takes.
        self.works: dict[Term, float] = {term: least_work(term_constructions(term, goal)) for term in sums}
        for pattern, constructions in self._constructions.items():
            self.works[pattern.terms[0]] = len(pattern.parts) * least_work(constructions)

    def term_by_term(self) -> list[Block] | None:
        return None if self._chosen is None else self._completed([], self._chosen)

    def clustered(self) -> list[Block] | None:
        """Return blocks that use clusters and fits, or None if those gain nothing."""
        if self._chosen is None:
            return None
        blocks = self._cluster_blocks(self._chosen)
        taken = {factor for block in blocks for factor in block.factors}
        fitted: dict[_Pattern, Choice] = {}
        for pattern, choice in self._chosen.items():
            is_needed = any(part.factors[0] not in taken for part in pattern.parts)
            if is_needed and (piece := pattern.fitted(choice.cost, self._goal)) is not None:
                fitted[pattern] = Choice(count_of(piece.units), piece)
        return self._completed(blocks, self._chosen | fitted) if blocks or fitted else None

    def _constructions_for(self, pattern: _Pattern) -> list[Construction[Piece]]:
        term, goal = pattern.terms[0], self._goal
        is_small = pattern.width <= MAX_WIDTH and (1 << pattern.width) <= goal.spare_work
        as_table = pattern.as_table(goal) if is_small and not isinstance(term, Table) else []
        return term_constructions(term, goal) + as_table

    @cached_property
    def _chosen(self) -> dict[_Pattern, Choice] | None:
        chosen = {}
        for pattern, constructions in self._constructions.items():
            if (choice := cheapest(constructions, self._goal, self._pair_price)) is None:
                return None
            cubes = (len(pattern.parts) - 1) * len(choice.piece.polynomial.cubes)
            if cubes > _MAX_REPEATED_CUBES and self._pair_price > _NEARLY_DISJOINT and choice.piece.proof == "term":
                # The parts could hardly share stars, so one cover serves them all. Its tails get a share of the error.
                choice = Choice(choice.cost, covered(choice.piece, self._goal.shared_by(4, 1)))
            chosen[pattern] = choice
        return chosen

    def _cluster_blocks(self, chosen: dict[_Pattern, Choice]) -> list[Block]:
        clusters = [factors for factors in find_clusters(self._terms) if self._is_promising(factors)]
        patterns = _patterns(self._terms, clusters)[:_MAX_PATTERNS]
        goal = self._whole_goal.shared_by(len(clusters) + self._count, len(patterns))
        alone = {part.factors[0]: (part, choice.piece) for pattern, choice in chosen.items() for part in pattern.parts}
        blocks = []
        for pattern in patterns:
            factors = pattern.parts[0].factors
            apart = [part.block(piece) for part, piece in (alone[factor] for factor in factors if factor in alone)]
            sums = terms_of(self._terms, (factor for factor in factors if factor not in alone))
            cost = cost_of(
                merge([*(block.piece for block in apart), *map(self._sum_piece, sums.values())]), goal, self._pair_price
            )
            if cost < _LEAST_COST or not np.isfinite(pattern.table.values).any():
                continue
            choice = cheapest(pattern.as_table(goal), goal, self._pair_price)
            cost, piece = choice if choice is not None and choice.cost < cost else (cost, None)
            if (piece := pattern.fitted(cost, goal) or piece) is not None:
                blocks += [part.block(piece) for part in pattern.parts]
        return blocks

    def _is_promising(self, factors: list[Factor]) -> bool:
        """A few cubes are cheap as they are, and the whole target has plans of its own."""
        return len(factors) < self._factors and (len(factors) > 3 or any(len(factor) == 1 for factor in factors))

    def _completed(self, blocks: list[Block], chosen: dict[_Pattern, Choice]) -> list[Block]:
        """Add a block for every factor that has none yet."""
        taken = {factor for block in blocks for factor in block.factors}
        parts = ((part, choice) for pattern, choice in chosen.items() for part in pattern.parts)
        alone = [part.block(choice.piece) for part, choice in parts if part.factors[0] not in taken]
        is_left = {place: np.ones(term.factors, dtype=bool) for place, term in enumerate(self._terms) if term.is_sum}
        for place, cube in (factor for factor in taken if len(factor) > 1):
            is_left[place][cube] = False
        sums = {place: self._terms[place].part(np.flatnonzero(left)) for place, left in is_left.items() if left.any()}
        return blocks + alone + [Block([(place,)], self._sum_piece(term)) for place, term in sums.items()]

    def _sum_piece(self, term: Term) -> Piece:
        return term_constructions(term, self._goal)[0].build() or Piece()


def _patterns(terms: Sequence[Term], groups: list[list[Factor]]) -> list[_Pattern]:
    """Sort groups of factors by their patterns, the commonest first."""
    patterns: dict[Hashable, _Pattern] = {}
    for factors in groups:
        members = terms_of(terms, factors).values()
        scope = joint_scope(members)
        local = [term.renumbered(places_in(scope)) for term in members]
        key = tuple(map(_signature, local))
        patterns.setdefault(key, _Pattern(local, len(scope))).parts.append(_Part(factors, scope))
    return sorted(patterns.values(), key=lambda pattern: -len(pattern.parts))


def _signature(value: object) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, Term | Cubes):
        return type(value).__name__, *map(_signature, vars(value).values())
    return value
