"""Checks what callers pass to the `from_` methods of `Target`, and states it. Each returns that, and a description."""

import math
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hardplus._core.arrays import Floats, Ints, read_only
from hardplus._core.errors import InputError
from hardplus._core.variables import size_of
from hardplus._support.arguments import as_floats, as_rows, check_choice, check_unmasked
from hardplus._support.names import GivenLiteral
from hardplus._support.wording import counted, quoted
from hardplus._targets.cases import Cover, DistinctRows, pattern_cube
from hardplus._targets.codebook import MAX_LISTED_VALUES, index_of
from hardplus._targets.draft import MAX_TABLE_VARIABLES, RELATIONS, Draft
from hardplus._targets.encoder import Among
from hardplus._targets.numbers import Exact, Value, as_exact, as_meant, rounded
from hardplus._targets.objective import Objective
from hardplus._targets.outline import Outline

Number = float | Fraction | Decimal
# A product of literals, or one literal, and its coefficient.
Coefficients = Mapping[tuple[int, ...] | int, Number] | Mapping[tuple[str, ...] | str, Number]
Names = Iterable[str] | None
# The values of each variable that is no bit.
Declared = Mapping[str, Iterable[Any]] | None
Stated = tuple[Draft | Outline, str]

_TRUTHS = {bool, np.bool_}


def declaring(visible: int | None, names: Names, variables: Declared) -> Outline:
    """Without `names`, the declared variables come first."""
    outline = Outline(visible, names)
    if not isinstance(variables, Mapping | None) or not all(isinstance(name, str) for name in variables or ()):
        raise InputError("variables must map names to their values, as in {'x': range(5), 'c': ['red', 'green']}")
    for name, values in (variables or {}).items():
        [number] = outline.variables.literals([name])
        if number < 0:
            raise InputError(f"{quoted(name)} cannot name a variable")
        outline.declare(number, values)
    return outline


def table(values: ArrayLike, names: Names, variables: Declared) -> Stated:
    entries = as_floats(values, "the table", allow_forbidden=True)
    if variables:
        variables = {name: each if isinstance(each, range) else _listed(each) for name, each in variables.items()}
        outline = declaring(None, names, variables)
        if entries.shape not in (shape := _shape(outline), (math.prod(shape),)):
            raise InputError(f"a table over these variables has shape {shape}, but this one has {entries.shape}")
        entries = entries.reshape(shape)
        for name, given in variables.items():
            # Numbers are kept in rising order, however they were listed.
            number = outline.variables.numbers[name]
            entries = entries.take(np.argsort(_indices(outline, number, given)), axis=number - 1)
    else:
        outline = Outline(visible := max(entries.size - 1, 0).bit_length(), names)
        if entries.shape not in ((1 << visible,), (2,) * visible):
            raise InputError(f"a table has shape (2^n,) or (2,) * n, but this one has {entries.shape}")
    if np.asarray(values).dtype == bool:
        return _tabulated(outline, "truth table", read_only(np.where(entries, 0.0, -np.inf)))
    return _tabulated(outline, "table of log-weights", entries)


def function(f: Callable[[tuple[Any, ...]], Any], n: int | None, names: Names, variables: Declared) -> Stated:
    outline = declaring(n, names, variables)
    if not callable(f) or not (outline.variables.is_closed or variables):
        raise InputError("expected a function of a tuple of bits, and then the number of bits or their names")
    visible = outline.variables.visible
    if (sum(map(math.log2, _shape(outline))) if variables else visible) > MAX_TABLE_VARIABLES:
        raise InputError(
            f"a function is called on all 2^n states, and the limit is n = {MAX_TABLE_VARIABLES}, not "
            f"{f'{math.prod(_shape(outline)):,} states' if variables else visible}; "
            "write it as an expression, or combine functions of fewer variables"
        )
    domains = [outline.values_of(number) for number in range(1, visible + 1)]
    results = list(map(f, product(*domains)))
    kinds = set(map(type, results)) - {type(None)}
    values, error = rounded(map(_as_value, results, product(*domains)))
    if kinds & _TRUTHS and kinds - _TRUTHS:
        raise InputError("f returns both truth values and numbers: wrap it in bool(), or forbid with None")
    if all(issubclass(kind, int | np.integer) for kind in kinds) and set(values.tolist()) == {0, 1}:
        outline.warnings.append("f returns only 0 and 1, which are log-weights. To forbid with 0, wrap f in bool()")
    return _tabulated(outline, "function giving log-weights" if kinds - _TRUTHS else "Boolean function", values, error)


def clauses(
    given: Iterable[Iterable[GivenLiteral]], visible: int | None, weights: Any, names: Names, variables: Declared
) -> Stated:
    source = _source(visible, names, variables)
    falsified = [_factors(source, clause, is_negated=True) for clause in given]
    contents, hard = counted(len(falsified), "clause"), np.ones(len(falsified), dtype=bool)
    if weights is not None:
        if np.shape(weights) != (len(falsified),):
            raise InputError(f"expected one weight for each of the {contents}")
        check_unmasked(weights, "the list of weights")
        hard = np.asarray(weights) == np.inf
    source.forbid([])
    for cube, is_hard in zip(falsified, hard.tolist(), strict=True):
        source.name_next("clause")
        source.forbid([cube] * is_hard)
    if weights is None:
        return source, f"CNF, {source.variables}, {contents}"
    costs = as_floats(np.where(hard, False, weights), "the list of weights").tolist()
    source.add_costs(objective := Objective("falsified weight"), zip(falsified, map(Fraction, costs), strict=True))
    return source, f"weighted CNF, {source.variables}, {contents}; {objective}"


def polynomial(coefficients: Coefficients, visible: int | None, names: Names, variables: Declared) -> Stated:
    source = _source(visible, names, variables)
    source.add(_products(coefficients, source, as_exact))
    return (
        source,
        f"polynomial log-weight, {source.variables}, {counted(len(coefficients), 'term')}; higher is likelier",
    )


def constraint(
    coefficients: Coefficients, relation: str, bound: Number, visible: int | None, names: Names, variables: Declared
) -> Stated:
    check_choice(relation, "relation", RELATIONS)
    source = _source(visible, names, variables)
    left = _products(coefficients, source, as_meant)
    source.name_next(label=(statement := f"a sum of {counted(len(left), 'term')} {relation} {bound}"))
    source.require([*left, ([], -as_meant(bound, "the bound"))], relation)
    return source, f"constraint, {source.variables}, {statement}"


def rows(given: Any, log_weights: ArrayLike | None, names: Names, variables: Declared) -> Stated:
    if variables:
        outline, cells = declaring(None, names, variables), np.array(given, dtype=object)
        check_unmasked(given, "the data")
        if cells.ndim != 2 or cells.shape[1] != outline.variables.visible or not len(cells):
            raise InputError(f"expected rows with a value for each of the {outline.variables}, not shape {cells.shape}")
        indices = [_indices(outline, number, column) for number, column in enumerate(cells.T.tolist(), start=1)]
        distinct = DistinctRows(np.column_stack(indices))
    else:
        distinct = DistinctRows(bits := as_rows(given))
        outline = Outline(bits.shape[1], names)
    if log_weights is None:
        distinct.add_frequencies(outline)
        return outline, f"sample, {outline.variables}, {distinct}; f = ln of each row's relative frequency"
    values = as_floats(log_weights, "log_weights", allow_forbidden=True)
    if values.shape != distinct.groups.shape:
        raise InputError(f"log_weights has shape {values.shape}, but there are {len(distinct.groups)} rows")
    for first, second in distinct.disagreements(values.tolist()):
        raise InputError(f"rows {first + 1} and {second + 1} are the same state, with different log-weights")
    distinct.add_values(outline, values[distinct.firsts], 0.0)
    return outline, f"rows with log-weights, {outline.variables}, {distinct}"


def cubes(on: Iterable[str], free: Iterable[str], names: Names) -> Stated:
    if isinstance(on, str) or isinstance(free, str):
        raise InputError("expected a list of cubes such as ['1-0', '011']")
    ons, frees = list(on), list(free)
    for pattern in (patterns := ons + frees):
        if not isinstance(pattern, str) or set(pattern) - set("01-") or len(pattern) != len(patterns[0]):
            raise InputError(f"cubes are strings of 0, 1 and -, all of one length, but one is {pattern!r}")
    draft = Draft(len(patterns[0]) if patterns else None, names)
    Cover([("free", list(map(pattern_cube, frees))), ("on", list(map(pattern_cube, ons)))], "off").add_to(draft)
    return draft, f"Boolean function, {draft.variables}, {counted(len(ons), 'cube')} on and {len(frees)} free"


def _source(visible: int | None, names: Names, variables: Declared) -> Draft | Outline:
    """A draft takes products of bits as they are, which is quicker."""
    return Draft(visible, names) if variables is None else declaring(visible, names, variables)


def _shape(outline: Outline) -> tuple[int, ...]:
    return tuple(size_of(outline.values_of(number)) for number in range(1, outline.variables.visible + 1))


def _listed(values: Any) -> Any:
    """Let an iterator be read twice, and leave anything else to be checked."""
    return list(values) if hasattr(values, "__next__") else values


def _indices(outline: Outline, number: int, given: Iterable[Any]) -> Ints:
    name, values, texts = outline.variables.name_of(number), outline.values_of(number), list(map(str, given))
    known = {text: index_of(name, values, text, "the data") for text in dict.fromkeys(texts)}
    return np.array([known[text] for text in texts], dtype=np.int64)


def _tabulated(outline: Outline, kind: str, entries: Floats, error: float = 0.0) -> Stated:
    outline.add_table(range(1, outline.variables.visible + 1), entries.reshape(-1), error)
    forbidden = np.count_nonzero(np.isinf(entries))
    return outline, f"{kind}, {outline.variables}, {forbidden} of {entries.size} states forbidden"


def _products(
    coefficients: Coefficients, source: Draft | Outline, read: Callable[[object, str], Exact]
) -> list[tuple[list[Any], Exact]]:
    if not isinstance(coefficients, Mapping):
        raise InputError(f"expected a mapping from products to coefficients, not {type(coefficients).__name__}")
    return [
        (_factors(source, [key] if isinstance(key, str | int | np.integer) else key), read(value, "a coefficient"))
        for key, value in coefficients.items()
    ]


def _factors(source: Draft | Outline, literals: Iterable[GivenLiteral], *, is_negated: bool = False) -> list[Any]:
    if isinstance(source, Outline) and isinstance(literals, Iterable) and not isinstance(literals, str):
        return [_factor(source, literal, is_negated) for literal in literals]
    numbers = source.variables.literals(literals)
    return [-number for number in numbers] if is_negated else numbers


def _factor(outline: Outline, literal: GivenLiteral, is_negated: bool) -> int | Among:
    """Read a bit's literal, an integer's name, or a value such as "c=red" or "~c=red"."""
    name, has_value, value = literal.removeprefix("~").partition("=") if isinstance(literal, str) else ("", "", "")
    if has_value and (number := outline.variables.numbers.get(name)) and literal not in outline.variables.numbers:
        if (size := size_of(values := outline.values_of(number))) > MAX_LISTED_VALUES:
            raise InputError(
                f"{name} has too many values for a literal such as {quoted(str(literal))}; use an expression"
            )
        index, is_other = index_of(name, values, value, "a literal"), str(literal).startswith("~") != is_negated
        return Among(number, tuple(each for each in range(size) if (each == index) != is_other))
    [number] = outline.variables.literals([literal])
    if abs(number) in outline.domains and (number < 0 or is_negated):
        name, first = outline.variables.name_of(abs(number)), outline.domains[abs(number)][0]
        raise InputError(f"{name} is no bit, so it is neither true nor false; name a value, as in '{name}={first}'")
    return -number if is_negated else number


def _as_value(result: object, state: tuple[Any, ...]) -> Value | float:
    """Return the log-weight that a user's function means by its result."""
    if isinstance(result, float) and math.isfinite(result):
        return result
    if type(result) in _TRUTHS:
        return 0 if result else None
    if result is None or (isinstance(result, float | np.floating | Decimal) and result == -np.inf):
        return None
    try:
        return as_exact(result, "its value")
    except InputError as error:
        raise InputError(f"f at {state}: {error.cause}") from error
