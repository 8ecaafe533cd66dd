"""Projects constraints onto some of their variables: a state is allowed if some values of the others complete it."""

import operator
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from hardplus._core.arrays import Bits, Mask, states_at
from hardplus._core.errors import LimitError
from hardplus._core.graph import joint_scope, places_in
from hardplus._core.terms import Polynomial, Term
from hardplus._targets.clauses import Formula
from hardplus._targets.draft import MAX_TABLE_VARIABLES, Draft, face_in
from hardplus._targets.labels import label_places
from hardplus._targets.tables import Factor, by_level, covering_cubes, factors_of, tabulate_terms, terms_of

# Effort is counted, not timed, so that a file is read alike on every machine.
_MAX_PROPAGATIONS, _MAX_CONFLICTS_PER_STATE, _MAX_BATCHED_CLAUSES = 300_000_000, 100_000, 10_000_000
_TOO_HARD = "the formula is too large or too hard for that"
# A batch takes about a bit for each of its states and each clause.
_MAX_BATCH, _MAX_BATCH_BITS = 1 << 14, 1 << 30
# Trying a solution on a whole batch costs about as much as asking the solver about so many states.
_SHARING_COST = 64
# A projection that takes more clauses than this is kept as a table.
_MAX_CLAUSES = 4096


def project(draft: Draft, shown: Sequence[int]) -> Draft:
    """Return the draft over the shown variables, which are in rising order, or raise LimitError with the reason."""
    if len(shown) > MAX_TABLE_VARIABLES:
        raise LimitError(f"the limit is {MAX_TABLE_VARIABLES}")
    (graph, objective, labels), names = draft.finish(), draft.variables.names
    inside, outside = _split(graph.terms, set(shown))
    kept, others = (list(terms_of(graph.terms, factors).values()) for factors in (inside, outside))
    if any(term.has_values for term in others):
        raise LimitError("the objective depends on others too")

    projected = Draft(names=[names[variable - 1] if names else f"x{variable}" for variable in shown])
    projected.objective, projected.warnings = draft.objective, draft.warnings
    constraints = [factor for factor in inside if not isinstance(graph.terms[factor[0]], Polynomial)]
    kept_labels = labels.take(label_places(graph.terms, constraints))
    projected.include(list(terms_of(graph.terms, constraints).values()), kept_labels, places_in(shown))
    # A formula's objective is a polynomial. At a beta of 0 it may depend on others, and is then left out.
    for part in (part for part in objective.parts if draft.objective and set(shown) >= set(part.term.scope)):
        moved = part.term.renumbered(places_in(shown))
        assert isinstance(moved, Polynomial)
        projected.add_costs(objective, zip(moved.cubes, (cost or 0 for cost in part.exact), strict=True))
    projected.name_next(label="the clauses on variables that are not shown")
    candidates = np.isfinite(tabulate_terms(kept, shown))
    allowed = _completable(others, graph.visible, shown, candidates)
    _forbid(projected, candidates & ~allowed, allowed, len(shown))
    return projected


def _split(terms: Sequence[Term], shown: set[int]) -> tuple[list[Factor], list[Factor]]:
    """Return the factors that mention only shown variables, and the rest."""
    kept: list[Factor] = []
    others: list[Factor] = []
    for factor in factors_of(terms):
        (kept if shown.issuperset(joint_scope(terms_of(terms, [factor]).values())) else others).append(factor)
    return kept, others


def _completable(terms: Iterable[Term], visible: int, shown: Sequence[int], candidates: Mask) -> Mask:
    """Return which of the candidates, a flat table over the shown variables, extend to a solution."""
    from pysat.solvers import Minisat22

    formula = Formula(visible)
    for term in terms:
        formula.add(term)
    allowed, undecided = np.zeros_like(candidates), candidates.copy()
    size = min(_MAX_BATCH, _MAX_BATCH_BITS // len(formula.clauses))
    with Minisat22(bootstrap_with=formula.clauses) as solver:
        solver.prop_budget(_MAX_PROPAGATIONS)
        for _ in range(_MAX_BATCHED_CLAUSES // len(formula.clauses)):
            if not len(places := np.flatnonzero(undecided)[:size]):
                return allowed
            states = states_at(places, len(shown))
            batch = _Batch(formula.clauses, shown, states)
            undecided[places[batch.refuted()]] = False
            pause = wait = 0
            for place, literals in zip(places.tolist(), np.where(states, shown, np.negative(shown)), strict=True):
                if not undecided[place]:
                    continue
                undecided[place] = False
                if not _solve(solver, literals.tolist()):
                    undecided.reshape((2,) * len(shown))[face_in(solver.get_core() or [], shown)] = False
                    continue
                allowed[place] = True
                if (wait := wait - 1) < 0:
                    solved = places[batch.solved_by(solver.get_model()) & undecided[places]]
                    allowed[solved], undecided[solved] = True, False
                    pause = wait = 0 if len(solved) >= _SHARING_COST else 2 * pause + 1
    raise LimitError(_TOO_HARD)


def _solve(solver: Any, literals: list[int]) -> bool:
    solver.conf_budget(_MAX_CONFLICTS_PER_STATE)
    # Told to expect an interrupt, python-sat leaves Python's handler of Ctrl-C alone.
    if (satisfiable := solver.solve_limited(literals, expect_interrupt=True)) is None:
        raise LimitError(_TOO_HARD)
    return bool(satisfiable)


class _Batch:
    """Unit propagation from many states at once, which settles a circuit. A set of states is the bits of an int."""

    def __init__(self, clauses: list[list[int]], shown: Sequence[int], states: Bits) -> None:
        self._size, self._all, self._refuted = len(states), (1 << len(states)) - 1, 0
        # The states that imply each literal.
        self._implied: dict[int, int] = defaultdict(int)
        for variable, column in zip(shown, states.T, strict=True):
            ones = int.from_bytes(np.packbits(column, bitorder="little").tobytes(), "little")
            self._implied[variable], self._implied[-variable] = ones, self._all ^ ones
        self._propagate(clauses)
        # Each clause that is not yet satisfied in all states, with those in which it is.
        pairs = ((clause, self._refuted | _union(self._implied[each] for each in clause)) for clause in clauses)
        self._open = [(clause, satisfied) for clause, satisfied in pairs if satisfied != self._all]

    def refuted(self) -> Mask:
        return self._as_mask(self._refuted)

    def solved_by(self, solution: list[int]) -> Mask:
        """Return the states that become solutions if what they leave open is set as in this one."""
        holding, solved = set(solution), self._all ^ self._refuted
        for clause, satisfied in self._open:
            solved &= satisfied | _union(self._all ^ self._implied[-each] for each in clause if each in holding)
        return self._as_mask(solved)

    def _propagate(self, clauses: list[list[int]]) -> None:
        containing = defaultdict(list)
        for number, clause in enumerate(clauses):
            for literal in clause:
                containing[literal].append(number)
        queue = OrderedDict.fromkeys(range(len(clauses)))
        while queue:
            clause = clauses[queue.popitem(last=False)[0]]
            # The states in which all the clause's literals are false, and all but at most one.
            falsified = unit = self._all ^ self._refuted
            for literal in clause:
                unit = falsified | unit & self._implied[-literal]
                falsified &= self._implied[-literal]
            self._refuted |= falsified
            for literal in clause if unit else ():
                if fresh := unit ^ unit & (self._implied[literal] | self._implied[-literal]):
                    self._implied[literal] |= fresh
                    queue.update(dict.fromkeys(containing[-literal]))

    def _as_mask(self, states: int) -> Mask:
        packed = np.frombuffer(states.to_bytes(_MAX_BATCH // 8, "little"), dtype=np.uint8)
        return np.unpackbits(packed, count=self._size, bitorder="little").view(bool)


def _union(sets: Iterable[int]) -> int:
    return reduce(operator.or_, sets, 0)


def _forbid(draft: Draft, forbidden: Mask, allowed: Mask, width: int) -> None:
    """Forbid these states by clauses, from which the compiler makes far smaller models than from a wide table."""
    scope = range(1, width + 1)
    # A function of the number of ones takes fewer units still.
    most = _MAX_CLAUSES if by_level(allowed.astype(np.float64), 0.0) is None else width
    cubes = list(islice(covering_cubes(forbidden, allowed, scope), most + 2))
    if len(cubes) > most + 1:
        draft.add_table(scope, np.where(allowed, 0.0, -np.inf), 0.0)
    else:
        draft.forbid(cubes)
