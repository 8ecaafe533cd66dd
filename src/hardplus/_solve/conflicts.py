"""Finds a few constraints that no state meets together, by dropping one after another while that stays so."""

from collections.abc import Callable, Hashable
from contextlib import closing, suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from hardplus._core.errors import LimitError
from hardplus._core.terms import Term
from hardplus._solve.milp import Linear, Program
from hardplus._solve.problem import Problem, can_forbid
from hardplus._solve.race import Entrant, race
from hardplus._support.budget import Budget
from hardplus._targets.clauses import Formula
from hardplus._targets.labels import label_places
from hardplus._targets.restating import stated_terms
from hardplus._targets.tables import factors_of, terms_of

# Takes the numbers of some constraints. Returns a part of them that conflicts, or None if they do not.
_Test = Callable[[list[int]], list[int] | None]
_Report = Callable[[list[int]], None]

# On a problem of up to this size, a SAT solver is first tried in this process, up to so many of its own conflicts.
_SMALL, _QUICK_CONFLICTS = 5000, 10_000
_MILP_DELAY = 1.0


class Conflict(NamedTuple):
    labels: tuple[Hashable, ...]
    # Whether none of them can be left out.
    is_minimal: bool


class _Constraints(NamedTuple):
    # What is not up for dropping: that each variable has a valid code.
    codes: tuple[Term, ...]
    labels: list[Hashable]
    terms: list[list[Term]]


def find_conflict(problem: Problem, budget: Budget, threads: int | None) -> Conflict:
    """Return the smallest conflict found in time in a problem that has no allowed state. It may be all there is."""
    constraints = _constraints_of(problem)
    found, is_minimal = [list(range(len(constraints.labels)))], False
    if problem.target._graph.model_term is None:
        with suppress(LimitError):
            if problem.size <= _SMALL:
                _by_sat(problem, constraints, found.append, _QUICK_CONFLICTS)
                is_minimal = True
        is_minimal = is_minimal or _by_race(problem, constraints, found, budget, threads)
    numbers = found[-1] if is_minimal else min(found, key=len)
    return Conflict(tuple(constraints.labels[number] for number in numbers), is_minimal)


def _by_race(
    problem: Problem, constraints: _Constraints, found: list[list[int]], budget: Budget, threads: int | None
) -> bool:
    """Add to the conflicts found, and return whether the last is minimal."""
    entrants = [Entrant("SAT", partial(_by_sat, problem, constraints))]
    entrants += [Entrant("HiGHS", partial(_by_milp, problem, constraints), _MILP_DELAY)]
    lasts = {}
    with closing(race(entrants, budget, threads)) as events:
        for name, kind, numbers in events:
            if kind == "report":
                lasts[name] = numbers
            elif kind == "finished":
                found.append(lasts[name])
                return True
    found += lasts.values()
    return False


def _constraints_of(problem: Problem) -> _Constraints:
    """Gather the factors that have one label, with the given values last."""
    target = problem.target
    terms, labels = stated_terms(target)
    factors = factors_of([term if can_forbid(term) else problem.given.part(np.arange(0)) for term in terms])
    groups: dict[object, list[tuple[int, ...]]] = {}
    for factor, label in sorted(
        zip(factors, labels.take(label_places(terms, factors)), strict=True), key=lambda pair: pair[1].rank
    ):
        groups.setdefault(label, []).append(factor)
    shown = target._labels_of(members[0] for members in groups.values())
    parts = [[term.times(0.0) for term in terms_of(terms, members).values()] for members in groups.values()]
    pairs, places = target._codebook.described(problem.fixed), dict[str, list[int]]()
    for place, unit in enumerate(problem.fixed):
        places.setdefault(f"the given {pairs[unit]}", []).append(place)
    parts += [[problem.given.part(np.array(own))] for own in places.values()]
    return _Constraints(target._graph.terms[len(terms) :], [*shown, *places], parts)


def _shrink(count: int, test: _Test, report: _Report) -> None:
    """Drop runs of constraints, and ever shorter ones."""
    if (kept := test(list(range(count)))) is None:
        raise LimitError("it finds no conflict")
    report(kept)
    for length in (1 << power for power in reversed(range(max(1, len(kept).bit_length() - 1)))):
        done = -1
        while run := [number for number in kept if number > done][:length]:
            done = run[-1]
            if (fewer := test([number for number in kept if not run[0] <= number <= done])) is not None:
                report(kept := fewer)


def _by_sat(problem: Problem, constraints: _Constraints, report: _Report, most_conflicts: int = 1 << 60) -> None:
    from pysat.solvers import Glucose4

    count = len(constraints.terms)
    # Each constraint has a variable that switches it on.
    formula, first = Formula(problem.visible + count), problem.visible + 1
    for switch, terms in [(None, constraints.codes), *enumerate(constraints.terms, start=first)]:
        start = len(formula.clauses)
        for term in terms:
            formula.add(term)
        for clause in formula.clauses[start:] if switch else ():
            clause.append(-(switch or 0))
    with Glucose4(bootstrap_with=formula.clauses) as solver:

        def test(numbers: list[int]) -> list[int] | None:
            solver.conf_budget(max(1, most_conflicts - solver.accum_stats()["conflicts"]))
            # Told to expect an interrupt, python-sat leaves Python's handler of Ctrl-C alone.
            is_satisfiable = solver.solve_limited([first + number for number in numbers], expect_interrupt=True)
            if is_satisfiable is None:
                raise LimitError("it takes too long")
            return None if is_satisfiable else sorted(switch - first for switch in solver.get_core() or ())

        _shrink(count, test, report)


def _by_milp(problem: Problem, constraints: _Constraints, report: _Report) -> None:
    def test(numbers: list[int]) -> list[int] | None:
        terms = [*constraints.codes, *(term for number in numbers for term in constraints.terms[number])]
        return numbers if Program(problem, terms).optimum(Linear(), lambda _: None) is None else None

    _shrink(len(constraints.terms), test, report)
