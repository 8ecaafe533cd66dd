"""The linear relaxation of a quadratic objective under constraints. Its duals are Lagrange multipliers."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Bits, Floats
from hardplus._core.cubes import Cube
from hardplus._core.terms import Form
from hardplus._prover.penalties import Constraint, extremes, monomials

Objective = Mapping[Cube, float]
# Nodes make the answer repeatable. The clock only stops a problem that is far too large.
_MAX_NODES, _MAX_SECONDS = 500, 10.0


class Multiple(NamedTuple):
    """A cube times the equation at a place. On allowed states that equals `row`, which is zero there."""

    cube: Cube
    place: int
    row: Form
    # What the product has beside `row`: forbidden cubes, each with its coefficient and the place that forbids it.
    forbidden: list[tuple[int, Cube, int]]


class Bound(NamedTuple):
    """With a penalty of at least `multipliers`, no forbidden state has a g above `value` less the penalty."""

    value: float
    multipliers: list[float]
    # Cubes with negative coefficients. The objective less these, and with its multipliers, is bounded term by term.
    stand_in: dict[Cube, float]


def multiples_of(objective: Objective, constraints: Sequence[Constraint]) -> list[Multiple]:
    """Return each equation, and its products with the variables that the objective couples to most of its own.

    Such a product takes from the distances of a tour what every way out of one city costs.
    """
    neighbours, groups = defaultdict(list), defaultdict(set)
    for left, right in (cube for cube in objective if len(cube) == 2):
        neighbours[left].append(right)
        neighbours[right].append(left)
    for each in filter(_allows_one, constraints):
        for cube in filter(None, each.level):
            groups[cube[0]].add(each.place)

    multiples = []
    for each in (each for each in constraints if each.kind == "equation"):
        multiples.append(Multiple((), each.place, each.level, []))
        steps = {cube[0]: step for cube, step in each.level.items() if cube}
        for variable, count in sorted(Counter(other for own in steps for other in neighbours[own]).items()):
            if variable in steps or count < 2 or 2 * count < len(steps):
                continue
            row: Form = {(variable,): each.level.get((), 0)}
            forbidden: list[tuple[int, Cube, int]] = []
            for own, step in steps.items():
                pair = min(own, variable), max(own, variable)
                if common := groups[own] & groups[variable]:
                    forbidden.append((step, pair, min(common)))
                else:
                    row[pair] = step
            multiples.append(Multiple((variable,), each.place, row, forbidden))
    return multiples


def _allows_one(constraint: Constraint) -> bool:
    """Whether it says that at most one of its variables is 1."""
    sign = constraint.level.get((), 0)
    is_comparison = constraint.kind in ("equation", "inequality") and sign in (1, -1)
    is_unit = all(step == -sign for cube, step in constraint.level.items() if cube)
    return is_comparison and is_unit and (constraint.kind == "equation" or extremes(constraint.level)[1] == 1)


def recentring(objective: Objective, constraints: Sequence[Constraint], multiples: Sequence[Multiple]) -> Floats:
    """Return how much of each multiple to add to the objective, so that little is gained by breaking an equation."""
    solved = _Program(objective, [each.row for each in multiples], _inequalities(constraints)).solve()
    return np.zeros(len(multiples)) if solved is None else solved.duals[: len(multiples)]


def good_state(objective: Objective, constraints: Sequence[Constraint], size: int) -> Bits | None:
    """Return the best state that a short branch and bound finds."""
    equations = [each.row for each in multiples_of(objective, constraints)]
    program = _Program(objective, equations, _inequalities(constraints))
    if (solved := program.solve(is_whole=True)) is None:
        return None
    values = dict(zip(program.columns, solved.values.tolist(), strict=True))
    return np.array([values.get((variable,), 0) > 0.5 for variable in range(1, size + 1)], dtype=np.uint8)


def forbidden_bound(objective: Objective, constraints: Sequence[Constraint]) -> Bound:
    """Maximise the objective where the constraints may be broken by 1 in all. The dual of that bounds every state."""
    rows = [(row, each.kind == "equation") for each in constraints for row in each.rows]
    sides = [{cube: sign * size for cube, size in row.items()} for row, both in rows for sign in (1, -1)[: 1 + both]]
    # A negated literal names the column of a row's own breach.
    elastic = [side | {(-number,): 1} for number, side in enumerate(sides, start=1)]
    program = _Program(objective, [], [*elastic, {(): 1} | {(-number,): -1 for number in range(1, len(sides) + 1)}])
    solved = program.solve() if any(filter(None, objective)) else None
    duals = np.zeros(len(program.rows)) if solved is None else np.maximum(solved.duals, 0)

    own = iter(duals.tolist())
    multipliers = [next(own) - (next(own) if both else 0) for _, both in rows]
    stand_in = {
        cube: -dual for cube, dual in zip(program.corners, duals[len(sides) + 1 :].tolist(), strict=True) if dual
    }
    added = (
        (cube, factor * size) for (row, _), factor in zip(rows, multipliers, strict=True) for cube, size in row.items()
    )
    rest = monomials([*objective.items(), *added, *((cube, -size) for cube, size in stand_in.items())])
    value = sum(max(size, 0) if cube else size for cube, size in rest.items()) + max(map(abs, multipliers), default=0)
    return Bound(value, multipliers, stand_in)


def _inequalities(constraints: Sequence[Constraint]) -> list[Form]:
    return [row for each in constraints if each.kind != "equation" for row in each.rows]


class _Solution(NamedTuple):
    values: Floats
    # The objective plus each row times its dual has no slope that is left to gain by.
    duals: Floats


class _Program:
    """Has a column for each monomial. After the rows that are given come those that tie a product to its factors."""

    def __init__(self, objective: Objective, equations: Sequence[Form], inequalities: Sequence[Form]) -> None:
        pairs = sorted({cube for form in (objective, *equations) for cube in form if len(cube) == 2})
        self.corners: list[Cube] = [corner for x, y in pairs for corner in ((x, -y), (-x, y), (-x, -y))]
        self.rows = [*equations, *inequalities, *(monomials([(corner, 1)]) for corner in self.corners)]
        cubes = sorted({cube for form in (objective, *self.rows) for cube in form if cube})
        self.columns = {cube: column for column, cube in enumerate(cubes)}
        self._objective, self._equations = objective, len(equations)

    def _entries(self) -> Iterator[tuple[float, int, int]]:
        for number, row in enumerate(self.rows):
            yield from ((size, number, self.columns[cube]) for cube, size in row.items() if cube)

    def solve(self, *, is_whole: bool = False) -> _Solution | None:
        import highspy

        if not (entries := np.array(list(self._entries()), dtype=np.float64)).size:
            return None
        shape = len(self.rows), len(self.columns)
        rows, columns = entries[:, 1:].T.astype(np.int64)
        matrix = sparse.csc_array((entries[:, 0], (rows, columns)), shape=shape)
        costs = -np.array([self._objective.get(cube, 0) for cube in self.columns], dtype=np.float64)
        unit, lower = np.abs(costs).max() or 1.0, -np.array([row.get((), 0) for row in self.rows], dtype=np.float64)

        program = highspy.HighsLp()
        program.num_row_, program.num_col_ = shape
        program.col_cost_, program.col_lower_ = costs / unit, np.zeros(shape[1])
        program.col_upper_ = np.array([1.0 if cube[0] > 0 else np.inf for cube in self.columns])
        program.row_lower_, program.row_upper_ = lower, np.where(np.arange(shape[0]) < self._equations, lower, np.inf)
        program.a_matrix_.start_, program.a_matrix_.index_ = matrix.indptr.tolist(), matrix.indices.tolist()
        program.a_matrix_.value_ = matrix.data.tolist()
        if is_whole:
            kinds = highspy.HighsVarType
            program.integrality_ = [kinds.kInteger if len(cube) == 1 else kinds.kContinuous for cube in self.columns]

        solver = highspy.Highs()  # type: ignore[no-untyped-call]
        options = {"output_flag": False, "mip_max_nodes": _MAX_NODES, "mip_rel_gap": 0.0, "time_limit": _MAX_SECONDS}
        for name, value in options.items():
            solver.setOptionValue(name, value)
        solver.passModel(program)
        solver.run()
        solution = solver.getSolution()
        if not (solution.value_valid if is_whole else solver.getModelStatus() == highspy.HighsModelStatus.kOptimal):
            return None
        return _Solution(np.array(solution.col_value), unit * np.array(solution.row_dual))
