"""Turns a model's certificate, a few hints in JSON, into the checker's steps."""

import json
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from hardplus._checker.bounds import InvalidStepError, Proof, require
from hardplus._checker.decomposition import Decomposition, Itself, Rule, Step
from hardplus._checker.enumeration import Enumerate
from hardplus._checker.leaves import EachCase, EachEntry, Tree
from hardplus._checker.levels import Parabola, Series
from hardplus._checker.one_hot import OneHot
from hardplus._checker.rewriting import Digits, Rewrite
from hardplus._core.arrays import Bits, Ints
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.graph import FactorGraph, joint_scope
from hardplus._core.terms import Cases, Clauses, Comparison, Equation, Inequality, Polynomial, Ridge, Table, Term
from hardplus._model import RBM
from hardplus._prover.expansions import as_polynomial, common_slopes, expansions_of, flips_for

# Sums of numbers below this stay inside float64.
_MAX_NUMBER = 2.0**960


class _Hint:
    """One JSON object of a certificate. Each rule reads the fields that it needs."""

    def __init__(self, entry: object, model: RBM) -> None:
        if not isinstance(entry, dict):
            raise InvalidStepError("a hint is no JSON object")
        self._entry, self.model = entry, model
        start, stop = map(_whole, _pair(entry.get("units", [0, 0])))
        require(0 <= start <= stop <= model.hidden, "it names units that the model does not have")
        self.units = range(start, stop)

    def items(self, key: str) -> list[object]:
        return _list(self._entry.get(key, []))

    def number(self, key: str) -> float:
        return _number(self._entry.get(key, 0))

    def numbers(self, key: str) -> list[float]:
        return list(map(_number, self.items(key)))


# A rule, and the units that it takes.
_Choice = tuple[Rule, range]
_NO_UNITS = range(0)


def certified_rewrites(model: RBM) -> Sequence[Rewrite]:
    """Return the steps that lead from the target to the one that the certificate's other hints are about."""
    pairs = map(_pair, _list(certificate_fields(model).get("digits", [])))
    digits = [_digits(_whole(place), entries, model) for place, entries in pairs]
    # From the last place back, since each moves the terms after it.
    return sorted(digits, key=lambda each: -each.place)


def certified_proof(model: RBM, target: FactorGraph) -> Proof:
    """Raises InvalidStepError where the certificate is missing, or is plainly about another target."""
    fields = certificate_fields(model)
    return _as_one_polynomial(model, target) if fields.get("whole") is True else _term_by_term(fields, model, target)


def certified_witness(model: RBM, visible: int | None = None) -> Bits | None:
    """Return the state that the certificate says is allowed, if it names one: of the model, or of so many bits."""
    try:
        text = certificate_fields(model).get("witness")
    except InvalidStepError:
        return None
    if (
        not isinstance(text, str)
        or len(text) != (model.visible if visible is None else visible)
        or set(text) - {"0", "1"}
    ):
        return None
    return np.frombuffer(text.encode(), dtype=np.uint8) - np.uint8(ord("0"))


def _as_one_polynomial(model: RBM, target: FactorGraph) -> Decomposition:
    expansions = expansions_of(model, np.arange(model.hidden))
    rule = Enumerate(range(1, model.visible + 1), as_polynomial(model, expansions))
    factors = {place: np.arange(term.factors) for place, term in enumerate(target.terms) if term.factors}
    return Decomposition([Step(rule, factors)], expansions)


def _term_by_term(fields: dict[str, Any], model: RBM, target: FactorGraph) -> Decomposition:
    hints, groups = ([_Hint(entry, model) for entry in _list(fields.get(key, []))] for key in ("terms", "groups"))
    require(len(hints) == len(target.terms), "it was written for a target of another shape")
    steps = [_group_step(hint, target) for hint in groups]
    is_left = [np.ones(term.factors, dtype=bool) for term in target.terms]
    for step in steps:
        for place, factors in step.factors.items():
            is_left[place][factors] = False
    for place, (term, hint) in enumerate(zip(target.terms, hints, strict=True)):
        if is_left[place].any():
            rule, units = _RULES.get(type(term), _no_rule)(term, hint)
            steps.append(Step(rule, {place: np.flatnonzero(is_left[place])}, units))

    is_taken = np.zeros(model.hidden, dtype=bool)
    for step in steps:
        is_taken[list(step.units)] = True
    expansions = expansions_of(model, np.flatnonzero(~is_taken))
    return Decomposition(steps, [*expansions, *flips_for(steps, expansions, model, target)])


def _group_step(hint: _Hint, target: FactorGraph) -> Step:
    """A factor is written as its term's place and, in a sum, its cube's."""
    chosen: dict[int, list[int]] = {}
    for factor in hint.items("factors"):
        place, cube, *_ = [*map(_whole, _list(factor)), 0, 0]
        is_there = 0 <= place < len(target.terms) and 0 <= cube < target.terms[place].factors
        require(is_there, "it names a factor that the target does not have")
        chosen.setdefault(place, []).append(cube)
    factors = {place: np.array(cubes) for place, cubes in chosen.items()}
    if not factors:
        scope = list(map(abs, _cube(hint.items("scope"), hint.model)))
        return Step(_series(np.array(scope, dtype=np.int64), hint, scope), factors, hint.units)
    if literals := _cube(hint.items("literals"), hint.model):
        rule = OneHot(np.array(literals), hint.number("constant"), np.array(hint.numbers("coefficients"), np.float64))
        return Step(rule, factors, hint.units)
    if nodes := hint.items("tree"):
        return Step(Tree(list(map(_whole, nodes)), hint.number("background"), hint.number("floor")), factors)

    cubes, coefficients = _summands(hint.items("polynomial"), hint.model)
    polynomial = Polynomial(cubes, np.array(coefficients, dtype=np.float64))
    scope = joint_scope([polynomial, *(target.terms[place].part(each) for place, each in factors.items())])
    scope += (variable + 1 for unit in hint.units for variable in hint.model.connections(unit)[0].tolist())
    return Step(Enumerate(scope, polynomial), factors, hint.units)


def _series(variables: Ints, hint: _Hint, scope: list[int] | None = None) -> Series:
    return Series(hint.numbers("series"), common_slopes(hint.model, variables, hint.units), scope or ())


def _for_levels(term: Comparison | Ridge, hint: _Hint) -> _Choice:
    parabola = hint.numbers("parabola")
    is_series = not parabola if isinstance(term, Ridge) else hint.items("series")
    if is_series and (count := term.as_count()) is not None:
        return _series(np.array(count.scope, dtype=np.int64), hint), hint.units
    if isinstance(term, Equation):
        return Parabola(0, 0, -hint.number("penalty"), lists_levels=False), _NO_UNITS
    require(len(parabola) == 3, "a parabola has three coefficients")
    constant, slope, bend = parabola
    return Parabola(constant, slope, bend, lists_levels=bool(bend or hint.units or isinstance(term, Ridge))), hint.units


def _for_table(term: Table, hint: _Hint) -> _Choice:
    if hint.items("series") or hint.units:
        return _series(np.array(term.scope, dtype=np.int64), hint), hint.units
    return EachEntry(hint.number("background"), hint.number("floor")), _NO_UNITS


def _for_cases(term: Cases, hint: _Hint) -> _Choice:
    if hint.units and (ridge := term.as_ridge()) is not None:
        return _for_levels(ridge, hint)
    return EachCase(hint.number("floor")), _NO_UNITS


def _no_rule(_term: Term, _hint: _Hint) -> _Choice:
    raise InvalidStepError("no rule fits one of the target's terms")


_RULES: dict[type, Callable[[Any, _Hint], _Choice]] = {
    Polynomial: lambda _term, _hint: (Itself(), _NO_UNITS),
    Clauses: lambda _term, hint: (Parabola(0, -hint.number("penalty"), 0, lists_levels=False), _NO_UNITS),
    Equation: _for_levels,
    Inequality: _for_levels,
    Ridge: _for_levels,
    Table: _for_table,
    Cases: _for_cases,
}


def _digits(place: int, entries: object, model: RBM) -> Digits:
    digits = []
    for value, summands in map(_pair, _list(entries)):
        cubes, shares = _summands(summands, model)
        is_whole = all(share == int(share) for share in shares) and sum(map(abs, shares)) < 2**62
        require(is_whole, "a digit's coefficients are not whole numbers in range")
        digits.append((_whole(value), Equation(cubes, np.array(shares, dtype=np.int64))))
    return Digits(place, digits)


def certificate_fields(model: RBM) -> dict[str, Any]:
    if model.certificate is None:
        raise InvalidStepError("the model has none")
    try:
        fields = json.loads(model.certificate)
    except (ValueError, RecursionError) as error:
        raise InvalidStepError("it is not JSON") from error
    if not isinstance(fields, dict):
        raise InvalidStepError("it is not a JSON object")
    return fields


def _summands(value: object, model: RBM) -> tuple[Cubes, list[float]]:
    pairs = list(map(_pair, _list(value)))
    return Cubes.of(_cube(cube, model) for cube, _ in pairs), [_number(coefficient) for _, coefficient in pairs]


def _cube(value: object, model: RBM) -> Cube:
    cube = tuple(map(_whole, _list(value)))
    in_order = all(left < right for left, right in pairwise([0, *map(abs, cube), model.visible + 1]))
    require(in_order, "a cube's variables are not the model's, in rising order")
    return cube


def _list(value: object) -> list[object]:
    if not isinstance(value, list):
        raise InvalidStepError("a hint that should be a list is none")
    return value


def _pair(value: object) -> tuple[object, object]:
    require(len(members := _list(value)) == 2, "a hint that should be a pair is none")
    return members[0], members[1]


def _whole(value: object) -> int:
    if not isinstance(value, int):
        raise InvalidStepError("a hint is not a whole number")
    return int(value)


def _number(value: object) -> float:
    if not isinstance(value, int | float) or not abs(value) < _MAX_NUMBER:
        raise InvalidStepError("a hint is not a number in range")
    return value
