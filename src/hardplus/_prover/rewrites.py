"""Writes the rewrites that define a model's auxiliary units into its certificate, and reads them back."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hardplus._checker.auxiliary import Band, Copy, Define, Gather, Identify, Join, SpellOut, Substitute, Tabulate
from hardplus._checker.bounds import InvalidStepError, require
from hardplus._checker.rewriting import Digits, Rewrite, rewritten
from hardplus._checker.verdict import Statement
from hardplus._core.arrays import Bits
from hardplus._core.cubes import Cubes
from hardplus._core.network import Network
from hardplus._core.terms import Clauses, CubeTerm, Equation, Inequality, Polynomial, Ridge
from hardplus._model import RBM, as_rbm
from hardplus._prover.certificates import certificate_fields

_TERMS = {kind.__name__: kind for kind in (Polynomial, Clauses, Equation, Inequality, Band, Ridge)}
_MULTIPLES = [(float, [int], int)]
# The shape of each field, as `parsed` takes it.
_REWRITES: dict[Any, tuple[Any, ...]] = {
    Define: ([int], CubeTerm, int | None, int | None, int),
    Substitute: (int, CubeTerm, _MULTIPLES, _MULTIPLES),
    Copy: ({int: int}, [CubeTerm]),
    Identify: ({int: (int, int)},),
    Tabulate: (int, [CubeTerm]),
    Digits: (int, [(int, CubeTerm)]),
    SpellOut: (int,),
    Join: (int, int),
    Gather: (),
}


def as_json(value: Any) -> Any:
    """Return rewrites, terms and their fields as lists. A rewrite or a term starts with the name of its kind."""
    if type(value) in _REWRITES or isinstance(value, CubeTerm):
        return [type(value).__name__, *map(as_json, vars(value).values())]
    if isinstance(value, np.ndarray):
        return [None if number == -np.inf else number for number in value.tolist()]
    if isinstance(value, Mapping):
        return as_json(list(value.items()))
    return list(map(as_json, value)) if isinstance(value, Sequence | Cubes) else value


def with_definitions(model: RBM, rewrites: Sequence[Rewrite]) -> RBM:
    """Return a model of a rewritten target, with a certificate that leads there from the user's target."""
    fields = {} if model.certificate is None else certificate_fields(model)
    return replace(model, certificate=json.dumps(fields | {"auxiliary": as_json(rewrites)}))


def as_compiled(model: Network) -> RBM:
    """Return the model whose certificate to read. A converted one has that in its first source."""
    sources = as_rbm(model)._carried.sources
    return sources[0].model if sources else as_rbm(model)


def certified_definitions(model: RBM) -> list[Rewrite]:
    """Return the rewrites that lead from the model's target to one with its auxiliary units."""
    kinds, rewrites = {kind.__name__: kind for kind in _REWRITES}, []
    for entry in parsed(certificate_fields(model).get("auxiliary", []), [list]):
        kind = _kind_of(entry, kinds)
        rewrites.append(kind(*parsed(entry[1:], _REWRITES[kind])))
    return rewrites


def extended(statement: Statement) -> Statement:
    """Return the same statement about the target that has the model's auxiliary units."""
    require(statement.claim.kind == "eps", "a margin leaves no room for auxiliary variables")
    target = rewritten(statement.target, certified_definitions(as_compiled(statement.model)))
    require(target.visible == statement.model.visible, "it does not define the model's auxiliary units")
    return replace(statement, target=target)


def extended_state(state: Bits, rewrites: Sequence[Rewrite]) -> Bits:
    """Give an allowed state its auxiliary variables, by rewrites that the checker has accepted."""
    bits = state.tolist()
    for rewrite in rewrites:
        if isinstance(rewrite, Define):
            form = rewrite.total.form().items()
            total = sum(step for cube, step in form if all(bits[abs(each) - 1] == (each > 0) for each in cube))
            bits += (total >> (place + bool(rewrite.is_halved)) & 1 for place in range(len(rewrite.variables)))
        elif isinstance(rewrite, Identify):
            bits = [bit for variable, bit in enumerate(bits, start=1) if variable not in rewrite.equals]
        elif isinstance(rewrite, Copy):
            for parent in rewrite.parents.values():
                bits.append(bits[parent - 1])
    return np.array(bits, dtype=np.uint8)


def parsed(value: Any, shape: Any) -> Any:
    """Check JSON against a shape: a type, [shape] for any number, a tuple of shapes, or {shape: shape} for pairs."""
    if shape is CubeTerm:
        return _term(value)
    if isinstance(shape, dict):
        return dict(parsed(value, list(shape.items())))
    if isinstance(shape, list | tuple):
        require(isinstance(value, list) and (isinstance(shape, list) or len(value) == len(shape)), "a hint is no list")
        return tuple(map(parsed, value, shape * len(value) if isinstance(shape, list) else shape))
    number = float(value) if shape in (float, float | None) and type(value) is int and abs(value) < 2**960 else value
    require(isinstance(number, shape), "a hint is of the wrong type")
    limit = 2**62 if isinstance(number, int) else 2.0**960
    require(not isinstance(number, int | float) or abs(number) <= limit, "a hint is not a number in range")
    return int(number) if isinstance(number, int) else number


def _term(entry: Any) -> CubeTerm:
    kind = _kind_of(parsed(entry, list), _TERMS)
    if kind is Clauses:
        return Clauses(Cubes.of(*parsed(entry[1:], ([[int]],))))
    is_whole = kind in (Equation, Inequality, Band)
    cubes, numbers = parsed(entry[1:], ([[int]], [int if is_whole else float | None]))
    values = np.array([-np.inf if each is None else each for each in numbers], np.int64 if is_whole else np.float64)
    term: CubeTerm = kind(Cubes.of(cubes), values)
    return term


def _kind_of(entry: list[Any], kinds: Mapping[str, Any]) -> Any:
    if not entry or not isinstance(entry[0], str) or entry[0] not in kinds:
        raise InvalidStepError("a hint is of no known kind")
    return kinds[entry[0]]
