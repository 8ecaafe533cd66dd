"""The ways to build a whole target: term by term, in clusters, as one table, or as one tree."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

from hardplus._compiler.assembly import Block, Plan
from hardplus._compiler.carries import with_carries
from hardplus._compiler.choices import cheapest, term_options
from hardplus._compiler.goal import Goal
from hardplus._compiler.leaves import tree_options
from hardplus._compiler.parts import MAX_WORK, Option, Piece
from hardplus._compiler.sites import Sites
from hardplus._compiler.symmetric_sums import symmetric_trades
from hardplus._compiler.tables import table_options
from hardplus._core.errors import LimitError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import (
    Cases,
    Clauses,
    CubeTerm,
    Equation,
    Inequality,
    ModelTerm,
    Polynomial,
    Ridge,
    Table,
    Term,
)
from hardplus._support.budget import Budget
from hardplus._targets.tables import Factor, factors_of, free_states, tabulate

# Targets are tabulated up to the first size, and up to the second where they have no good form of their own.
_TABULATED, _MAX_TABULATED = 16, 20
_MAX_EVALUATIONS = 1 << 28
# Under a limit on weights, a tree lists the solutions of a target of up to this many variables.
_MAX_SOLVED = 26
# How many times the spare work a tree of the whole target may take.
_TREE_EFFORT = 20

_WHY_COSTLY = {
    Ridge: "a function of a count, which takes 1.5 wide units for each variable counted, or about 2^k for k products",
    Inequality: "an inequality, which takes a unit for every two sums that it allows",
    Equation: "an equation, whose square has a term for each pair",
    Cases: "a list of cases, which takes a unit for each leaf of a decision tree",
    ModelTerm: "a model, which has to be tabulated (`convert` works unit by unit)",
}


def plans(target: FactorGraph, goal: Goal, effort: Budget | None, seed: int) -> list[Option[Plan]]:
    """Raises LimitError if every one is too large to build."""
    terms, factors = target.terms, factors_of(target.terms)
    if len(factors) == 1 and len(factors[0]) == 1:
        options = list(_of_one_term(target, factors[0], goal))
        works = [(min((option.work for option in options), default=math.inf), terms[factors[0][0]])]
    else:
        sites = Sites(terms, goal)
        options, works = list(_by_parts(sites, len(terms), goal, effort, seed)), sites.works
    options += _as_table(target, factors, goal)
    options += _as_tree(target, factors, goal)
    options += _by_carries(terms, goal, effort, seed)
    if not any(option.work <= MAX_WORK for option in options):
        raise _too_costly(works)
    return options


def _of_one_term(target: FactorGraph, factor: Factor, goal: Goal) -> Iterator[Option[Plan]]:
    term, count = target.terms[factor[0]], len(target.terms)
    is_table = isinstance(term, Table)
    is_tabulated = is_table and len(term.scope) == target.visible

    def plan(piece: Piece) -> Plan:
        # The rule for a narrow table counts no states, and a whole target's ceiling relies on that.
        checked = piece.visited() if is_table and "floor" in piece.hint else piece
        return Plan([Block([factor], checked)], count, is_tabulated=is_tabulated)

    yield from (option.then(plan) for option in term_options(term, goal))


def _by_parts(sites: Sites, terms: int, goal: Goal, effort: Budget | None, seed: int) -> Iterator[Option[Plan]]:
    work, plain = sum(work for work, _ in sites.works), cache(sites.term_by_term)

    def traded() -> list[Block] | None:
        blocks = plain() or []
        return blocks + trades if (trades := symmetric_trades(blocks, goal)) else None

    for build in (plain, traded, lambda: sites.clustered(effort, seed)):
        yield Option(0, work, build).then(lambda blocks: Plan(blocks, terms))


def _as_table(target: FactorGraph, factors: list[Factor], goal: Goal) -> Iterator[Option[Plan]]:
    terms = target.terms
    if len(factors) < 2 and any(isinstance(term, Table) and len(term.scope) == target.visible for term in terms):
        return
    if len(terms) == 1 and isinstance(terms[0], Ridge) and terms[0].cubes.are_variables and goal.max_weight == math.inf:
        return
    is_formless = any(isinstance(term, Cases | ModelTerm) for term in terms) or goal.max_weight < math.inf
    if target.visible > (_MAX_TABULATED if is_formless else _TABULATED):
        return
    if sum(map(_evaluations, terms)) << target.visible > _MAX_EVALUATIONS:
        return
    free = free_states(target) if goal.is_margin and target.free is not None else None
    table = Table(tabulate(target), tuple(range(1, target.visible + 1)))
    for option in table_options(table, goal, free):
        yield option.then(lambda piece: Plan([Block(factors, piece.visited())], len(terms), is_tabulated=True))


def _evaluations(term: Term) -> int:
    """Return about what it costs the checker to evaluate a term at one state."""
    if not isinstance(term, CubeTerm):
        return 8 + (term.model.hidden // 2 if isinstance(term, ModelTerm) else 0)
    return len(term.cubes) * (8 if isinstance(term, Polynomial) else 1)


def _as_tree(target: FactorGraph, factors: list[Factor], goal: Goal) -> Iterator[Option[Plan]]:
    """The outputs of a PLA are one function of its inputs, and a short list of solutions needs only small weights."""
    terms = target.terms
    is_relation = len(terms) > 1 and any(isinstance(term, Cases) for term in terms)
    is_solvable = goal.max_weight < math.inf and _MAX_TABULATED < target.visible <= _MAX_SOLVED

    def build() -> Plan | None:
        choice = cheapest(tree_options(terms, goal, math.inf, _TREE_EFFORT * goal.spare_work), goal, 1.0)
        return None if choice is None else Plan([Block(factors, choice.piece)], len(terms))

    if is_relation or (is_solvable and not any(isinstance(term, Clauses) for term in terms)):
        yield Option(1, goal.spare_work, build)


def _by_carries(terms: Sequence[Term], goal: Goal, effort: Budget | None, seed: int) -> Iterator[Option[Plan]]:
    replaced, digits = with_carries(terms)
    if digits:
        # One square takes about 3 units for each column, so this is for small weights, or for when it rounds too much.
        least_units = 4 * (len(replaced) - len(terms) + len(digits))
        sites = cache(lambda: Sites(replaced, goal))
        for build in (lambda: sites().term_by_term(), lambda: sites().clustered(effort, seed)):
            yield Option(least_units, goal.spare_work, build).then(lambda blocks: Plan(blocks, len(replaced), digits))


def _too_costly(works: list[tuple[float, Term]]) -> LimitError:
    work, (_, term) = sum(work for work, _ in works), max(works, key=lambda pair: pair[0])
    size = f"about {work:.2g}" if math.isfinite(work) else "more"
    why = _WHY_COSTLY.get(type(term), "a sum of cubes, each of which may take a unit for every literal")
    return LimitError(
        f"not found: the cheapest construction known for this target would handle {size} literals, and the limit is "
        f"{MAX_WORK:.3g}. Its costliest part, on {len(term.scope)} variables, is {why}"
    )
