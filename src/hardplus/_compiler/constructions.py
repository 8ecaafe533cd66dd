"""The constructions for each kind of term, and the choice among them."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hardplus._compiler.goal import Goal
from hardplus._compiler.levels import (
    count_constructions,
    equation_constructions,
    inequality_constructions,
    ridge_constructions,
    valley_constructions,
)
from hardplus._compiler.pieces import MAX_WORK, Construction, Piece, build_promising, count_of, least_work
from hardplus._compiler.polynomials import ZERO
from hardplus._compiler.stars import cover_with_stars
from hardplus._compiler.tables import table_constructions
from hardplus._compiler.trees import case_constructions, tree_constructions
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, ModelTerm, Polynomial, Ridge, Table, Term

# Beyond this many cubes, a quadratic is taken to need a unit for nearly every variable.
_DENSE_QUADRATIC = 100
# The cubes of a sum need no multiplying out, which makes their literals this many times cheaper than others.
_CHAIN_DISCOUNT = 3


def _polynomial_constructions(term: Polynomial, goal: Goal) -> Iterator[Construction[Piece]]:
    # A margin is about which states are allowed, and a polynomial allows all.
    yield Construction(0, _chain_work(term.cubes), lambda: Piece(ZERO if goal.is_margin else term))


def _clause_constructions(term: Clauses, goal: Goal) -> Iterator[Construction[Piece]]:
    penalties = Polynomial(term.cubes, np.full(len(term.cubes), -goal.penalty))
    yield Construction(0, _chain_work(term.cubes), lambda: Piece(penalties, hint={"penalty": goal.penalty}))


def _opposite_case_constructions(term: Cases, goal: Goal) -> Iterable[Construction[Piece]]:
    return () if (ridge := term.as_ridge()) is None else valley_constructions(ridge, goal)


def _chain_work(cubes: Cubes) -> float:
    """A cube of width k may take a unit at each width below, so about k^2 / 2 literals."""
    widths = cubes.widths.astype(np.float64)
    return float(widths @ (widths + 1)) / 2 / _CHAIN_DISCOUNT


class _Row(NamedTuple):
    # Each yields the constructions that it has for a term. Where two promise as few units, the earlier is built first.
    builders: list[Callable[[Any, Goal], Iterable[Construction[Piece]]]]
    # What the user is told where such a term is too large to build.
    why_costly: str
    # The most work for a decision tree, which is all that cases have. It seldom helps a count.
    tree_work: float = 0


_SUM = (
    "a sum of clauses or products, each of which may take a unit for every literal. "
    "Cut the wide ones into short ones, with a new variable for each cut"
)
CONSTRUCTIONS: dict[type[Term], _Row] = {
    Polynomial: _Row([_polynomial_constructions], _SUM),
    Clauses: _Row([_clause_constructions], _SUM),
    Equation: _Row([count_constructions, equation_constructions], "an equation, whose square has a term for each pair"),
    Inequality: _Row(
        [count_constructions, inequality_constructions],
        "an inequality, which takes a unit for every two sums that it allows",
        MAX_WORK // 10,
    ),
    Ridge: _Row(
        [ridge_constructions],
        "a function of a count, which takes 1.5 wide units for each variable counted, or about 2^k for k products",
        MAX_WORK // 100,
    ),
    Table: _Row([table_constructions], "a table, which takes up to a unit for each entry"),
    Cases: _Row(
        [_opposite_case_constructions, case_constructions],
        "a list of cases, which takes a unit for each leaf of a decision tree",
        MAX_WORK,
    ),
    ModelTerm: _Row([], "a model, which has to be tabulated (`convert` works unit by unit)"),
}


def term_constructions(term: Term, goal: Goal) -> list[Construction[Piece]]:
    row = CONSTRUCTIONS[type(term)]
    found = [each for builder in row.builders for each in builder(term, goal)]
    if row.tree_work:
        # A tree is worth growing only while it may beat what there is.
        rivals = [each for each in found if each.work <= MAX_WORK]
        least_units = min((each.least_units for each in rivals), default=math.inf)
        work = min(max(goal.spare_work, least_work(rivals)), row.tree_work)
        found += tree_constructions([term], goal, 4 * (least_units + len(term.scope)), work)
    return found


class Choice(NamedTuple):
    cost: float
    piece: Piece


def cheapest(constructions: Iterable[Construction[Piece]], goal: Goal, pair_price: float) -> Choice | None:
    built, _ = build_promising(constructions, lambda piece: cost_of(piece, goal, pair_price), goal.spare_work)
    return Choice(*built[0]) if built else None


def cost_of(piece: Piece, goal: Goal, pair_price: float) -> float:
    """Estimate the units that a piece adds to a model. Those for pairs cost less, as other pieces may share them."""
    if any(np.abs(units.weights).max(initial=0) > goal.max_weight for units in piece.units):
        return math.inf
    cubes, own = piece.polynomial.cubes, count_of(piece.units)
    is_plain = not goal.activation.is_step and goal.max_weight == math.inf
    is_dense = len(cubes) > _DENSE_QUADRATIC and cubes.widths.max() == 2
    if is_plain and is_dense and not len(piece.rewards.cubes) and not piece.adjacent:
        return own + pair_price * (len(piece.polynomial.scope) - 1)
    if (stars := cover_with_stars(piece, goal, None)) is None:
        return math.inf
    return own + len(stars) - (1 - pair_price) * stars.for_pairs * is_plain
