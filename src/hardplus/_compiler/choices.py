"""Lists the options for a term, and picks among options by building the promising ones."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hardplus._compiler.forms import equation_options, inequality_options
from hardplus._compiler.goal import Goal
from hardplus._compiler.leaves import case_options, tree_options
from hardplus._compiler.parts import MAX_WORK, Option, Piece
from hardplus._compiler.polynomials import clause_options, polynomial_options
from hardplus._compiler.ridges import ridge_options
from hardplus._compiler.stars import cover_with_stars
from hardplus._compiler.tables import table_options
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, Polynomial, Ridge, Table, Term

_OPTIONS: dict[type, Callable[[Any, Goal], Iterator[Option[Piece]]]] = {
    Polynomial: polynomial_options,
    Clauses: clause_options,
    Equation: equation_options,
    Inequality: inequality_options,
    Ridge: ridge_options,
    Table: table_options,
    Cases: case_options,
}
# The most work for a tree, which is all that cases have. It seldom helps a count, so those are refused sooner.
_TREE_WORK = {Cases: MAX_WORK, Inequality: MAX_WORK // 10, Ridge: MAX_WORK // 100}
# Beyond this many cubes, a quadratic is taken to need a unit for nearly every variable.
_DENSE_QUADRATIC = 100

_Built = TypeVar("_Built")


class Choice(NamedTuple):
    piece: Piece
    cost: float


def term_options(term: Term, goal: Goal) -> list[Option[Piece]]:
    options = list(_OPTIONS[type(term)](term, goal)) if type(term) in _OPTIONS else []
    if isinstance(term, Equation | Inequality) and (count := term.as_count()) and np.isfinite(count.values).any():
        # Only a series is in terms of the count. A parabola would be read as one in the term's own form.
        counting = ridge_options(count, goal)
        options = [o.then(lambda piece: piece if "series" in piece.hint else None) for o in counting] + options
    if type(term) in _TREE_WORK:
        # A tree can serve any of these, but is worth growing only while it may beat what there is.
        rivals = [option for option in options if option.work <= MAX_WORK]
        least = min((option.least_units for option in rivals), default=math.inf)
        work = max(goal.spare_work, min((option.work for option in rivals), default=math.inf))
        work = min(work, _TREE_WORK[type(term)])
        options += tree_options([term], goal, 4 * (least + len(term.scope)), work)
    return options


def build_promising(
    options: Iterable[Option[_Built]], size: Callable[[_Built], float], spare_work: float
) -> tuple[list[tuple[float, _Built]], list[Option[_Built]]]:
    """Return what was built, smallest first and with its size, and the options passed over. Size inf is a failure."""
    built: list[tuple[float, _Built]] = []
    passed: list[Option[_Built]] = []
    for option in sorted((option for option in options if option.work <= MAX_WORK), key=lambda o: o.least_units):
        if built and (option.work > spare_work or option.least_units >= min(units for units, _ in built)):
            passed.append(option)
        elif (result := option.build()) is not None and (units := size(result)) < math.inf:
            built.append((units, result))
            spare_work = max(spare_work, option.work)
    return sorted(built, key=lambda pair: pair[0]), passed


def cheapest(options: Iterable[Option[Piece]], goal: Goal, pair_price: float) -> Choice | None:
    built, _ = build_promising(options, lambda piece: cost_of(piece, goal, pair_price), goal.spare_work)
    return Choice(built[0][1], built[0][0]) if built else None


def cost_of(piece: Piece, goal: Goal, pair_price: float) -> float:
    """Estimate the units that a piece adds to a model. Those for pairs cost less, as other pieces may share them."""
    if any(np.abs(unit.weights).max(initial=0) > goal.max_weight for unit in piece.units):
        return math.inf
    is_quadratic = max(map(len, piece.polynomial), default=0) == 2 and not piece.rewards and not piece.twins
    is_plain = goal.activation != "threshold" and goal.max_weight == math.inf
    if is_quadratic and is_plain and len(piece.polynomial) > _DENSE_QUADRATIC:
        variables = {abs(literal) for cube in piece.polynomial for literal in cube}
        return len(piece.units) + pair_price * (len(variables) - 1)
    if (stars := cover_with_stars(piece, goal, None)) is None:
        return math.inf
    return len(piece.units) + len(stars.units) - (1 - pair_price) * stars.for_pairs * is_plain
