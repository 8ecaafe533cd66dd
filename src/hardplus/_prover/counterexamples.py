"""Looks for what would refute a statement. The checker confirms each find."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from hardplus._checker.enumeration import BLOCK_STATES, blocks
from hardplus._checker.evaluation import Encloser, enclose_target, exact_model, exact_target
from hardplus._checker.intervals import exact
from hardplus._checker.refutation import refute_by_neighbours, refute_by_state
from hardplus._checker.verdict import Statement, Verdict
from hardplus._core.arrays import Bits, Floats, Ints, Mask, states_at
from hardplus._core.claim import Claim
from hardplus._core.cubes import Cube, as_signs
from hardplus._core.terms import Clauses, CubeTerm, Equation, Inequality, Term

_POPULATION = 128
_MAX_STEPS = 1000
# Roughly the multiplications that one phase of the search may spend.
_WORK = 1 << 32
_MAX_CONFIRMATIONS = 8
# How many unit evaluations in exact arithmetic may go to states that floats leave in doubt.
_EXACT_BUDGET = 1 << 20
_MAX_TERMS_TRIED, _MAX_CUBE_WIDTH = 32, 8


def refute_by_search(statement: Statement, starts: Sequence[Bits]) -> Verdict | None:
    """Try the given states, extreme ones, and hill climbs from them. The same inputs give the same answer."""
    tried: set[bytes] = set()
    for states, excess in _Search(statement).batches(starts):
        state = np.array(states[excess.argmax()])
        if excess.max() > 0 and state.tobytes() not in tried:
            if (verdict := refute_by_state(statement, state)) is not None:
                return verdict
            tried.add(state.tobytes())
            if len(tried) == _MAX_CONFIRMATIONS:
                break
    return None


def refute_by_forbidden_mass(statement: Statement) -> Verdict | None:
    """A model that hardly heeds some narrow constraint leaves the forbidden states too likely."""
    if statement.claim.kind != "eps":
        return None
    cubes = ((place, cube) for place, term in enumerate(statement.target.terms) for cube in _breaking_cubes(term))
    verdicts = (refute_by_neighbours(statement, place, cube) for place, cube in islice(cubes, _MAX_TERMS_TRIED))
    return next(filter(None, verdicts), None)


def _breaking_cubes(term: Term) -> Iterator[Cube]:
    if isinstance(term, Clauses):
        yield from filter(None, term.cubes.take(np.argsort(term.cubes.widths, kind="stable")[:8]))
    elif isinstance(term, Equation):
        yield from islice((cube for cube in term.form() if len(cube) == 1), 8)
    elif isinstance(term, Inequality) and (linear := term.linear_form()) is not None:
        # The fewest variables that bring the level below zero, whatever the others do.
        steps, level = linear[0], linear[1] + sum(max(step, 0) for step in linear[0].values())
        heaviest = sorted(steps, key=lambda variable: -abs(steps[variable]))
        count = 1 + np.count_nonzero(np.cumsum([abs(steps[variable]) for variable in heaviest]) <= level)
        if count <= len(heaviest):
            yield tuple(each if steps[each] < 0 else -each for each in sorted(heaviest[:count]))
    elif 0 < len(scope := np.array(term.scope, dtype=np.int64)) <= _MAX_CUBE_WIDTH:
        signs = np.zeros((scope[-1], 1 << len(scope)), dtype=np.int8)
        signs[scope - 1] = as_signs(states_at(np.arange(1 << len(scope)), len(scope)))
        for column in np.flatnonzero(term.evaluate(signs) == -np.inf)[:1]:
            yield tuple((scope * signs[scope - 1, column]).tolist())


def scan(statement: Statement, *, sample: bool = False) -> Verdict | list[int]:
    """Go through every state, or a sample. Return a refutation, or the states that floats leave in doubt."""
    model, target, claim = statement.model, statement.claimed_target, statement.claim
    enclose, log_weight = Encloser(model), exact_model(model)
    chosen: Iterable[Ints] = blocks(target)
    if sample:
        chosen = [np.random.default_rng(0).integers(1 << model.visible, size=BLOCK_STATES)]
    doubtful: list[int] = []
    budget = 0 if sample else _EXACT_BUDGET // (model.hidden + 8)
    for numbers in chosen:
        states = states_at(numbers, model.visible)
        values, (wanted, allowed) = enclose(states), enclose_target(target, states)
        is_loose = ~(values[1] - values[0] <= 1e-6 * (1 + np.abs(values).min(axis=0)))
        possible = _excess(values, wanted, allowed, claim)
        certain = _excess(values[::-1], wanted[::-1], allowed, claim)
        suspects = np.flatnonzero((is_loose | ~(possible < 0)) & ~target.is_free(states))
        for index in suspects[np.argsort(-certain[suspects], kind="stable")][: max(1, budget - len(doubtful))]:
            value, entry, size = log_weight(states[index]), exact_target(target, states[index]), exact(claim.size)
            if claim.kind == "margin":
                is_broken = value.low > -size if entry is None else value.high < size
            else:
                is_broken = entry is not None and (value - entry).magnitude > size + exact(target.rounding)
            if is_broken and (verdict := refute_by_state(statement, states[index])) is not None:
                return verdict
            doubtful.append(int(numbers[index]))
    return doubtful


def _excess(values: Floats, wanted: Floats, allowed: Mask, claim: Claim) -> Floats:
    """Return how far the claim may be broken. With the rows of the enclosures swapped, how far it surely is."""
    if claim.kind == "margin":
        return np.asarray(np.where(allowed, -values[0], values[1]) + claim.size)
    return np.where(allowed, np.maximum(wanted[1] - values[0], values[1] - wanted[0]) - claim.size, -np.inf)


class _Search:
    def __init__(self, statement: Statement) -> None:
        self._model, self._target, self._claim = statement.model, statement.claimed_target, statement.claim
        self._random = np.random.default_rng(0)
        model, terms = self._model, self._target.terms
        cost = model.weights.size + 100 * (model.hidden + model.visible + 50 * len(terms))
        cost += sum(term.cubes.literals.size for term in terms if isinstance(term, CubeTerm))
        self._steps = int(np.clip(_WORK // (_POPULATION * cost), 8, _MAX_STEPS))

    def batches(self, starts: Sequence[Bits]) -> Iterator[tuple[Bits, Floats]]:
        """Yield states, with how far each seems to break the claim."""
        visible = self._model.visible
        population = self._with_ones(np.linspace(0, visible, _POPULATION).round())
        for row, start in enumerate(starts, start=1):
            population[row] = start
        for states in chain([population], self._levels(), self._unit_extremes(population)):
            yield states, self._assess(states)[0]
        yield from self._climb(population, toward_allowed=True)
        if self._claim.kind == "margin":
            yield from self._climb(population, toward_allowed=False)

    def _assess(self, states: Bits) -> tuple[Floats, Floats]:
        """Return how far each state seems to break the claim, and how far it is from being allowed."""
        signs, wanted, violation = as_signs(states), np.zeros(len(states)), np.zeros(len(states))
        for term in self._target.terms:
            if isinstance(term, Clauses | Equation | Inequality):
                levels = term.cubes.total(term.steps, signs)
                violation += np.where(term.at_levels(levels) > -np.inf, 0, np.abs(levels))
            else:
                wanted += (entries := term.evaluate(signs))
                violation += entries == -np.inf
        values = self._model.log_weight(states)
        excess = _excess(np.array([values] * 2), np.array([wanted] * 2), violation == 0, self._claim)
        return np.where(self._target.is_free(states), -np.inf, excess), violation

    def _with_ones(self, counts: Floats) -> Bits:
        ordered = np.arange(self._model.visible) < counts[:, None]
        return self._random.permuted(ordered.astype(np.uint8), axis=1)

    def _levels(self) -> Iterator[Bits]:
        """Yield a random state with each number of ones."""
        levels = self._random.permutation(self._model.visible + 1).astype(np.float64)
        for start in range(0, min(len(levels), 4 * self._steps * _POPULATION), _POPULATION):
            yield self._with_ones(levels[start : start + _POPULATION])

    def _unit_extremes(self, population: Bits) -> Iterator[Bits]:
        """Yield states that drive a unit to its highest or lowest input, since it may wake only there."""
        units = self._random.permutation(self._model.hidden)[: self._steps * _POPULATION]
        for start in range(0, len(units), _POPULATION):
            highest, lowest = population.copy(), population.copy()
            for row, unit in enumerate(units[start : start + _POPULATION]):
                variables, weights = self._model.connections(unit)
                highest[row, variables], lowest[row, variables] = weights > 0, weights < 0
            yield from (highest, lowest)

    def _climb(self, population: Bits, *, toward_allowed: bool) -> Iterator[tuple[Bits, Floats]]:
        """Flip one to three bits at a time, keeping what comes nearer to breaking the claim."""
        states, rows = population.copy(), np.arange(len(population))
        excess, violation = self._assess(states)
        for step in range(self._steps):
            moved = states.copy()
            for _ in range(1 + step % 3):
                moved[rows, self._random.integers(self._model.visible, size=len(rows))] ^= 1
            new_excess, new_violation = self._assess(moved)
            yield moved, new_excess
            if toward_allowed:
                keep = np.where(
                    violation > 0, new_violation <= violation, (new_violation == 0) & (new_excess >= excess)
                )
            else:
                keep = (new_violation > 0) & ((violation == 0) | (new_excess >= excess))
            states[keep], excess[keep], violation[keep] = moved[keep], new_excess[keep], new_violation[keep]
