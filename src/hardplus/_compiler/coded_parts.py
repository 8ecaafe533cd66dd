"""Chooses which groups of a target get a code, and builds the rest part by part.

Without a code, a group needs a star at all its variables but one. Those stars serve other factors too, so a code
pays only where few of them would be needed anyway.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from hardplus._compiler.assembly import Block
from hardplus._compiler.clusters import MAX_WIDTH, component_labels, factor_scopes
from hardplus._compiler.codes import can_code, code_piece
from hardplus._compiler.goal import Goal
from hardplus._compiler.parts import Parts
from hardplus._compiler.pieces import MAX_WORK, Piece
from hardplus._compiler.polynomials import ZERO
from hardplus._core.arrays import Mask
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Term
from hardplus._targets.groups import Group, find_groups, first_factors

# A large target is not built twice for groups that make up less than this share of the work.
_LEAST_SHARE = 0.01


class CodedParts:
    """As `Parts`, with a code for each of some groups."""

    def __init__(self, terms: Sequence[Term], codes: dict[Group, Piece], goal: Goal) -> None:
        starts = first_factors(terms)
        is_left = np.split(_is_left(terms, codes), starts[1:-1])
        self._kept = [np.flatnonzero(each) for each in is_left]
        rest = [term.part(kept) if len(kept) else ZERO for term, kept in zip(terms, self._kept, strict=True)]
        self._rest = Parts(rest, goal)
        self.works = self._rest.works
        self._coded = []
        for group, piece in codes.items():
            places = np.searchsorted(starts, group.factors, side="right") - 1
            factors = zip(places.tolist(), (group.factors - starts[places]).tolist(), strict=True)
            self._coded.append(Block(list(factors), piece))

    def term_by_term(self) -> list[Block] | None:
        return self._completed(self._rest.term_by_term())

    def clustered(self) -> list[Block] | None:
        return self._completed(self._rest.clustered())

    def _completed(self, blocks: list[Block] | None) -> list[Block] | None:
        if blocks is None:
            return None
        return self._coded + [
            Block([(place, *self._kept[place][cube].tolist()) for place, *cube in factors], piece)
            for factors, piece in blocks
        ]


def ways_to_split(terms: Sequence[Term], goal: Goal) -> list[Parts | CodedParts]:
    """Return the parts with the codes that are sure to pay and, if there are more, with those that are likely to."""
    groups = find_groups(terms)
    is_alone = len(groups) == 1 and not _is_left(terms, groups).any()
    share = goal if is_alone else goal.shared_by(len(groups), 1)
    codes = {group: code_piece(group, share) for group in groups if can_code(group, share)}
    if not codes:
        return [Parts(terms, goal)]
    scopes = factor_scopes(terms)
    sure = _sure_to_pay(list(codes), scopes.take(np.flatnonzero(_is_left(terms, codes) & (scopes.widths > 1))))

    def split(chosen: set[Group]) -> Parts | CodedParts:
        pieces = {group: piece for group, piece in codes.items() if group in chosen}
        return CodedParts(terms, pieces, goal) if pieces else Parts(terms, goal)

    first, likely = split(sure), [group for group in codes if group not in sure]
    work, pairs = sum(first.works.values()), sum(len(group.literals) ** 2 for group in likely)
    if goal.spare_work < work <= MAX_WORK and pairs < _LEAST_SHARE * work:
        return [first]
    # Under a limit on weights, a star serves few pairs.
    if likely and goal.max_weight == math.inf:
        likely = _likely_to_pay(likely, _cliques_of(terms, scopes, _is_left(terms, codes)))
    return [first, split(sure.union(likely))] if likely else [first]


def _is_left(terms: Sequence[Term], groups: Collection[Group]) -> Mask:
    is_left = np.ones(first_factors(terms)[-1], dtype=bool)
    is_left[[factor for group in groups for factor in group.factors]] = False
    return is_left


def _sure_to_pay(groups: list[Group], other_scopes: Cubes) -> set[Group]:
    """A variable that is in no other factor takes a star for this group alone."""
    uses = Counter(variable for group in groups for variable in _variables(group))
    uses.update(np.unique(other_scopes.literals).tolist())

    def is_sure(group: Group) -> bool:
        size, private = len(group.literals), sum(uses[variable] == 1 for variable in _variables(group))
        # A narrow group may do better in one table with its neighbours.
        return private == size or (size > MAX_WIDTH and max(private - 1, 0) >= _excess(group))

    return set(filter(is_sure, groups))


def _likely_to_pay(groups: list[Group], other_cliques: list[Sequence[int]]) -> list[Group]:
    """Groups that overlap share their stars, so they may do better all without codes than each would by itself."""
    scopes = Cubes.of(map(_variables, groups))
    roots, labels = _roots(other_cliques, set(scopes.literals.tolist())), component_labels(scopes)
    overlapping: dict[int, list[Group]] = defaultdict(list)
    for group in sorted(groups, key=lambda group: len(group.literals)):
        overlapping[labels[abs(group.literals[0])]].append(group)
    chosen = []
    for members in overlapping.values():
        uncovered = [[variable for variable in _variables(group) if variable not in roots] for group in members]
        uses = Counter(variable for variables in uncovered for variable in variables)
        coded, stars = [], set[int]()
        for group, variables in zip(members, uncovered, strict=True):
            needed = sorted(set(variables) - stars, key=uses.__getitem__)[1:]
            if len(needed) > _excess(group):
                coded.append(group)
            else:
                stars.update(needed)
        if sum(map(_excess, coded)) + len(stars) < len(_roots(uncovered)):
            chosen += coded
    return chosen


def _excess(group: Group) -> int:
    """Return the code's units, less those that a wide "at least one" takes beside its stars."""
    size = len(group.literals)
    return group.units - (size // 2 - 1) * (group.has_demand and size > MAX_WIDTH)


def _variables(group: Group) -> list[int]:
    return list(map(abs, group.literals))


def _cliques_of(terms: Sequence[Term], scopes: Cubes, is_left: Mask) -> list[Sequence[int]]:
    """Return the sets of variables whose pairs need stars. A cube leaves one pair behind, and another term all."""
    is_cube = np.repeat([term.is_sum for term in terms], [term.factors for term in terms])
    places = np.flatnonzero(is_left & (scopes.widths > 1))
    return [scope[:2] if cube else scope for scope, cube in zip(scopes.take(places), is_cube[places], strict=True)]


def _roots(cliques: Sequence[Sequence[int]], preferred: Collection[int] = ()) -> set[int]:
    """Return few variables, among which are all but one of each clique's."""
    cliques_at: dict[int, list[int]] = defaultdict(list)
    for number, clique in enumerate(cliques):
        for variable in clique:
            cliques_at[variable].append(number)

    def rank(variable: int) -> tuple[int, bool, int]:
        return sum(len(cliques[number]) - 1 for number in cliques_at[variable]), variable in preferred, variable

    roots, spent = set(), set[int]()
    for variable in sorted(cliques_at, key=rank):
        if spent.isdisjoint(cliques_at[variable]):
            spent.update(cliques_at[variable])
        else:
            roots.add(variable)
    return roots
