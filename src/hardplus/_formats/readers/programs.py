"""Integer programs in LP and MPS files, as targets."""

import math
from collections import deque
from collections.abc import Iterator
from fractions import Fraction

from hardplus._core.errors import InputError
from hardplus._formats.readers.highs import Column, Program, Row, Sum, lp_program, mps_program
from hardplus._formats.readers.table import Options
from hardplus._formats.source import Source
from hardplus._support.wording import counted, listed
from hardplus._targets.codebook import MAX_LISTED_VALUES, MAX_VALUES
from hardplus._targets.numbers import Exact, as_meant
from hardplus._targets.objective import Objective
from hardplus._targets.outline import Outline
from hardplus._targets.target import Target

# The least and the greatest value, each of which may be infinite.
_Span = tuple[Exact | float, Exact | float]
# Bounds can creep inwards for ever, so each row is looked at only so many times, on average.
_VISITS = 20


def read_lp(source: Source, options: Options) -> Target:
    return _target(lp_program(source.text), "LP", options)


def read_mps(source: Source, options: Options) -> Target:
    return _target(mps_program(source.text), "MPS", options)


def _target(program: Program, kind: str, options: Options) -> Target:
    if not program.columns:
        raise InputError(f"this {kind} file has no variables")
    spans = _spans(program)
    outline, numbers = Outline(names=spans), {name: number for number, name in enumerate(spans, start=1)}
    for name, column in program.columns.items():
        outline.declare(numbers[name], _values(name, column, *spans[name]))

    def numbered(terms: Sum) -> list[tuple[list[int], Exact]]:
        return [([numbers[name] for name in product], coefficient) for product, coefficient in terms]

    objective = Objective("objective", options.beta, program.is_maximised)
    outline.add_costs(objective, numbered(program.objective))
    for row in program.rows:
        with outline.constraint(noun="row", label=row.name or None):
            for relation, bound in _sides(row):
                outline.require(numbered([*row.terms, ((), -bound)]), relation)
    outline.warnings += program.warnings
    description = f"{kind} file, {outline.variables}, {counted(len(program.rows), 'row')}; {objective}"
    return Target._of(outline, description, options.encoding)


def _sides(row: Row) -> list[tuple[str, Exact]]:
    lower, upper = row.lower, row.upper
    if lower == upper:
        return [("==", as_meant(lower, "a right-hand side"))]
    if math.isfinite(lower) and math.isfinite(upper):
        # HiGHS has found one end of this range by a sum in floats.
        places = 14 - math.floor(math.log10(max(abs(lower), abs(upper))))
        lower, upper = (
            round(end, places - 2) if round(end, places) == round(end, places - 2) else end for end in row[2:]
        )
    sides = [(">=", lower)] * (lower != -math.inf) + [("<=", upper)] * (upper != math.inf)
    return [(relation, as_meant(bound, "a right-hand side")) for relation, bound in sides]


def _values(name: str, column: Column, least: Exact | float, greatest: Exact | float) -> range | list[float]:
    if not column.is_integer:
        return [float(least)]
    if not column.is_semi or column.lower <= 0 <= column.upper:
        return range(int(least), int(greatest) + 1)
    others = range(math.ceil(max(least, column.lower)), math.floor(min(greatest, column.upper)) + 1)
    if len(others) >= MAX_LISTED_VALUES:
        raise InputError(f"the semi-integer {name} has more than the limit of {MAX_LISTED_VALUES:,} values")
    return [0, *others]


def _spans(program: Program) -> dict[str, _Span]:
    """Return each variable's bounds, which the rows supply where it has none, or refuse it."""
    spans = {name: _declared(name, column) for name, column in program.columns.items()}
    integers = {name for name, column in program.columns.items() if column.is_integer}
    loose = {name for name, (least, most) in spans.items() if most - least >= MAX_VALUES or name not in integers}
    _tighten(spans, loose, integers, program.rows)
    # One that is fixed, as modelling tools fix a constant, does no harm. It is named only along with the others.
    continuous = [name for name in spans if name not in integers]
    continuous *= any(spans[name][0] != spans[name][1] for name in continuous)
    unbounded = [name for name, (least, most) in spans.items() if math.inf in (-least, most)]
    for names, fault, advice in (
        (continuous, "continuous", "only integers are read, so declare whole numbers as such"),
        (unbounded, "unbounded", "give bounds, since the rows imply none"),
    ):
        if names:
            raise InputError(
                f"{counted(len(names), 'variable')} ({listed(names)}) {'are' if names[1:] else 'is'} {fault}: {advice}"
            )
    return spans


def _declared(name: str, column: Column) -> _Span:
    least, most = (end if math.isinf(end) else as_meant(end, f"a bound of {name}") for end in column[:2])
    least, most = _inwards(least, most) if column.is_integer else (least, most)
    if not (least <= most and least < math.inf and most > -math.inf):
        raise InputError(f"no value of {name} lies between its bounds, {column.lower:g} and {column.upper:g}")
    return (min(least, 0), max(most, 0)) if column.is_semi else (least, most)


def _inwards(least: Exact | float, most: Exact | float) -> _Span:
    return least if isinstance(least, float) else math.ceil(least), most if isinstance(most, float) else math.floor(
        most
    )


def _tighten(spans: dict[str, _Span], loose: set[str], integers: set[str], rows: list[Row]) -> None:
    """Narrow the loose variables to what the rows imply. That is done exactly, so no solution is lost."""
    sums = [each for row in rows if any(loose.intersection(product) for product, _ in row.terms) for each in _sums(row)]
    mentions: dict[str, list[int]] = {name: [] for name in loose}
    for place, terms in enumerate(sums):
        for name in sorted(loose.intersection(name for product, _ in terms for name in product)):
            mentions[name].append(place)
    queue, waiting = deque(range(len(sums))), set(range(len(sums)))
    for _ in range(_VISITS * len(sums)):
        if not queue:
            break
        waiting.remove(place := queue.popleft())
        for name, (least, most) in _implied(sums[place], spans, loose):
            old = spans[name]
            least, most = _inwards(least, most) if name in integers else (least, most)
            # Where the bounds would cross, the rows allow no state, and will say so on any span.
            spans[name] = min(max(old[0], least), old[1]), max(min(old[1], most), old[0])
            if spans[name] != old:
                queue.extend(each for each in mentions[name] if each not in waiting)
                waiting.update(mentions[name])


def _sums(row: Row) -> Iterator[Sum]:
    """Yield sums that the row keeps at or below zero."""
    for relation, bound in _sides(row):
        for sign in {"<=": [1], ">=": [-1], "==": [1, -1]}[relation]:
            yield [(product, sign * coefficient) for product, coefficient in [*row.terms, ((), -bound)]]


def _implied(terms: Sum, spans: dict[str, _Span], loose: set[str]) -> Iterator[tuple[str, _Span]]:
    """Yield the bounds that follow for single variables if a sum is at most zero."""
    floors = [_least(product, coefficient, spans) for product, coefficient in terms]
    total, unbounded = sum(each for each in floors if each is not None), floors.count(None)
    for (product, coefficient), floor in zip(terms, floors, strict=True):
        if unbounded == (floor is None) and len(set(product)) == 1 and product[0] in loose and coefficient:
            limit = Fraction((floor or 0) - total) / coefficient
            if len(product) == 1:
                yield product[0], (-math.inf, limit) if coefficient > 0 else (limit, math.inf)
            elif coefficient > 0:
                root = math.isqrt(max(math.ceil(limit), 0)) + 1
                yield product[0], (-root, root)


def _least(product: tuple[str, ...], coefficient: Exact, spans: dict[str, _Span]) -> Exact | None:
    """Return a number that a term does not fall below, or None if there is none."""
    ends: list[Exact | float] = [coefficient]
    for name in product:
        ends = [end * factor if end and factor else 0 for end in ends for factor in spans[name]]
    least = max(min(ends), 0) if len(product) == 2 and len(set(product)) == 1 and coefficient > 0 else min(ends)
    return None if isinstance(least, float) else least
