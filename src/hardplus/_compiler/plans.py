"""The ways to build a whole target: part by part, as one table, as one tree, or after restating its terms."""

import math
from collections.abc import Iterator
from functools import cache, partial
from itertools import product

from hardplus._compiler.assembly import Block, Plan
from hardplus._compiler.carries import columns_of, with_carries
from hardplus._compiler.coded_parts import CodedParts, ways_to_split
from hardplus._compiler.codes import code_constructions
from hardplus._compiler.constructions import CONSTRUCTIONS, cheapest, term_constructions
from hardplus._compiler.goal import Goal
from hardplus._compiler.parts import Parts
from hardplus._compiler.pieces import MAX_WORK, Construction, Piece, least_work
from hardplus._compiler.symmetric_sums import symmetric_substitutions
from hardplus._compiler.tables import table_constructions
from hardplus._compiler.trees import tree_constructions
from hardplus._core.errors import LimitError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, Clauses, CubeTerm, ModelTerm, Polynomial, Ridge, Table, Term
from hardplus._targets.tables import factors_of, free_states, tabulate

# Targets are tabulated up to the first size, and up to the second where they have no good form of their own.
_TABULATED, _MAX_TABULATED = 16, 20
_MAX_EVALUATIONS = 1 << 28
# Under a limit on weights, a tree lists the solutions of a target of up to this many variables.
_MAX_SOLVED = 26
# How many times the spare work a tree of the whole target may take.
_TREE_FACTOR = 20


def plans(target: FactorGraph, goal: Goal) -> list[Construction[Plan]]:
    """Raises LimitError if every one is too large to build."""
    places = [place for place, term in enumerate(target.terms) if term.factors]
    if len(places) == 1 and not target.terms[places[0]].is_sum:
        found = list(_of_one_term(target, places[0], goal))
        works = {target.terms[places[0]]: least_work(found)}
    else:
        ways = ways_to_split(target.terms, goal)
        found, works = [plan for parts in ways for plan in _by_parts(parts, len(target.terms), goal)], ways[-1].works
    found += (plan for planner in _WHOLE_PLANNERS for plan in planner(target, goal))
    if least_work(found) > MAX_WORK:
        raise _too_costly(works)
    return found + [plan for planner in _RESTATING_PLANNERS for plan in planner(target, goal)]


def _of_one_term(target: FactorGraph, place: int, goal: Goal) -> Iterator[Construction[Plan]]:
    term = target.terms[place]

    def plan(piece: Piece) -> Plan:
        # The rule for a narrow table counts no states, and a whole target's ceiling relies on that.
        checked = piece.enumerated() if isinstance(term, Table) and "floor" in piece.hint else piece
        return Plan([Block([(place,)], checked)], len(target.terms), is_tabulated=_is_full_table(term, target))

    yield from (each.then(plan) for each in [*code_constructions(term, goal), *term_constructions(term, goal)])


def _is_full_table(term: Term, target: FactorGraph) -> bool:
    return isinstance(term, Table) and len(term.scope) == target.visible


def _by_parts(parts: Parts | CodedParts, terms: int, goal: Goal) -> Iterator[Construction[Plan]]:
    plain = cache(parts.term_by_term)

    def substituted() -> list[Block] | None:
        blocks = plain() or []
        return blocks + extra if (extra := symmetric_substitutions(blocks, goal)) else None

    for build in (plain, substituted, parts.clustered):
        yield Construction(0, sum(parts.works.values()), build).then(lambda blocks: Plan(blocks, terms))


def _as_table(target: FactorGraph, goal: Goal) -> Iterator[Construction[Plan]]:
    terms, is_limited = target.terms, goal.max_weight < math.inf
    is_formless = is_limited or any(isinstance(term, Cases | ModelTerm) for term in terms)
    if target.visible > (_MAX_TABULATED if is_formless else _TABULATED):
        return
    factors = factors_of(terms)
    if len(factors) < 2 and any(_is_full_table(term, target) for term in terms):
        return
    if len(terms) == 1 and isinstance(terms[0], Ridge) and terms[0].cubes.are_variables and not is_limited:
        return
    if sum(map(_evaluations, terms)) << target.visible > _MAX_EVALUATIONS:
        return
    free = free_states(target) if goal.is_margin and target.free is not None else None
    for each in table_constructions(Table(tabulate(target), tuple(range(1, target.visible + 1))), goal, free):
        yield each.then(lambda piece: Plan([Block(factors, piece.enumerated())], len(terms), is_tabulated=True))


def _evaluations(term: Term) -> int:
    """Return about what it costs the checker to evaluate a term at one state."""
    if not isinstance(term, CubeTerm):
        return 8 + (term.model.hidden // 2 if isinstance(term, ModelTerm) else 0)
    return len(term.cubes) * (8 if isinstance(term, Polynomial) else 1)


def _as_tree(target: FactorGraph, goal: Goal) -> Iterator[Construction[Plan]]:
    """The outputs of a PLA are one function of its inputs, and a short list of solutions needs only small weights."""
    terms = target.terms
    is_relation = len(terms) > 1 and any(isinstance(term, Cases) for term in terms)
    is_solvable = goal.max_weight < math.inf and _MAX_TABULATED < target.visible <= _MAX_SOLVED

    def build() -> Plan | None:
        choice = cheapest(tree_constructions(terms, goal, math.inf, _TREE_FACTOR * goal.spare_work), goal, 1.0)
        return None if choice is None else Plan([Block(factors_of(terms), choice.piece)], len(terms))

    if is_relation or (is_solvable and not any(isinstance(term, Clauses) for term in terms)):
        yield Construction(1, goal.spare_work, build)


def _by_carries(target: FactorGraph, goal: Goal) -> Iterator[Construction[Plan]]:
    restated = cache(lambda: with_carries(target.terms))
    ways = cache(lambda: ways_to_split(restated()[0], goal))

    def build(way: int, *, is_clustered: bool) -> Plan | None:
        terms, digits = restated()
        if not digits or way >= len(ways()):
            return None
        blocks = ways()[way].clustered() if is_clustered else ways()[way].term_by_term()
        return None if blocks is None else Plan(blocks, len(terms), digits)

    columns = sum(map(columns_of, target.terms))
    for way, is_clustered in product((0, 1), (False, True)) if columns else ():
        # One square takes about 3 units for each column, so this is for small weights, or for when it rounds too much.
        yield Construction(4 * columns, goal.spare_work, partial(build, way, is_clustered=is_clustered))


# Each yields its plans for a target, or none if it is about other targets.
_WHOLE_PLANNERS = (_as_table, _as_tree)
# These first restate the terms as an equivalent set, which the certificate then has to justify.
_RESTATING_PLANNERS = (_by_carries,)


def _too_costly(works: dict[Term, float]) -> LimitError:
    work, term = sum(works.values()), max(works, key=works.__getitem__)
    size = f"about {work / MAX_WORK:.3g} times" if math.isfinite(work) else "far beyond"
    return LimitError(
        f"not found: the cheapest construction known for this target is {size} the largest that is built. "
        f"Its costliest part, on {len(term.scope)} variables, is {CONSTRUCTIONS[type(term)].why_costly}"
    )
