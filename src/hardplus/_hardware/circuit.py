"""Rewrites a target into small terms over auxiliary variables, by the checker's own rewrites."""

from __future__ import annotations

import copy
import heapq
import math
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hardplus._checker.auxiliary import Band, Define, Gather, Identify, Join, SpellOut, Substitute, Tabulate
from hardplus._checker.bounds import InvalidStepError
from hardplus._checker.rewriting import Digits, Rewrite, System
from hardplus._core.arrays import Bits
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.errors import LimitError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import (
    Cases,
    Clauses,
    Comparison,
    CubeTerm,
    Equation,
    Form,
    Inequality,
    LevelTerm,
    ModelTerm,
    Polynomial,
    Ridge,
    Table,
)
from hardplus._hardware.tables import as_clauses_and_polynomial
from hardplus._prover.penalties import extremes, monomials
from hardplus._prover.rewrites import extended_state

_Sum = TypeVar("_Sum", Equation, Inequality, Polynomial)
# Each is a factor, a cube and the place of an equation, as `Substitute` takes them.
Multiples = list[tuple[float, Cube, int]]
# The ordinary compiler does well on a term of so many variables, whatever it is.
_NARROW = 5
_MAX_TABLE = 16


class Style(NamedTuple):
    """Which linear constraints stay whole: those with no more variables, and no larger coefficient, than this."""

    width: float
    coefficient: float


WHOLE, GATES = Style(math.inf, math.inf), Style(5, 2)


class Circuit:
    """A target, with the rewrites so far. Each allowed state of the target has one allowed extension here."""

    def __init__(self, target: FactorGraph) -> None:
        self.source, self.system, self.rewrites = target.visible, System(target), list[Rewrite]()

    @property
    def terms(self) -> list[Any]:
        return self.system.terms

    @property
    def size(self) -> int:
        return self.system.visible

    def apply(self, rewrite: Rewrite) -> None:
        with np.errstate(all="ignore"):
            rewrite.apply(self.system)
        self.rewrites.append(rewrite)

    def then(self, rewrite: Rewrite) -> Circuit:
        later = copy.copy(self)
        later.system, later.rewrites = copy.copy(self.system), list(self.rewrites)
        later.system.terms = list(self.terms)
        later.apply(rewrite)
        return later

    def extend(self, state: Bits) -> Bits:
        return extended_state(state, self.rewrites)


def quadratic_circuit(target: FactorGraph, style: Style) -> Circuit:
    """Leave one quadratic objective, and only constraints that have a quadratic penalty."""
    return _Builder(target, style, is_quadratic=True).build()


def narrow_circuit(target: FactorGraph) -> Circuit:
    """Break up the wide clauses, products and sums, and leave the rest to the ordinary compiler."""
    return _Builder(target, GATES, is_quadratic=False).build()


def has_wide_sums(target: FactorGraph) -> bool:
    return any(isinstance(term, Comparison | Ridge) and len(term.scope) > _NARROW for term in target.terms)


def as_term(kind: type[_Sum], summands: Iterable[tuple[Cube, float]]) -> _Sum:
    pairs = list(summands)
    numbers: Any = np.array([size for _, size in pairs], dtype=np.float64 if kind is Polynomial else np.int64)
    return kind(Cubes.of(cube for cube, _ in pairs), numbers)


class _Builder:
    def __init__(self, target: FactorGraph, style: Style, *, is_quadratic: bool) -> None:
        self._circuit, self._style, self._is_quadratic = Circuit(target), style, is_quadratic
        self._widest_cube = 2 if is_quadratic else _NARROW
        # For each cube that has a gate, its output and its equation. Rewrites move terms, so places are looked up.
        self._gates: dict[Cube, tuple[int, Equation]] = {}
        self._gate_places: dict[Cube, int] = {}
        self._widest_gates: list[tuple[int, Cube]] = []

    def build(self) -> Circuit:
        circuit = self._circuit
        try:
            # From the last place back, since a rewrite moves the terms after it.
            for place in reversed(range(len(circuit.terms))):
                self._spell_out(place)
            if self._is_quadratic:
                self._join_ranges()
            sums = [place for place, term in enumerate(circuit.terms) if self._needs_circuit(term)]
            for place in sums:
                self._linearise(place)
            for place in reversed(sums):
                self._narrow(place)
            if self._is_quadratic:
                circuit.apply(Gather())
            self._shorten_cubes()
            self._identify()
        except (InvalidStepError, OverflowError) as error:
            raise LimitError(f"a constraint's numbers are too large for a circuit of adders: {error}") from error
        return circuit

    def _needs_circuit(self, term: object) -> bool:
        if not isinstance(term, Comparison | Ridge):
            return False
        return self._is_quadratic or len(term.scope) > _NARROW

    def _spell_out(self, place: int) -> None:
        term = self._circuit.terms[place]
        if isinstance(term, Table | ModelTerm | Cases) and self._is_quadratic:
            # Rows that are few among their states are best left as rows.
            if not (isinstance(term, Cases) and 16 * len(term.cubes) < 1 << len(term.scope) and self._spelled(place)):
                self._tabulate(place)
        elif isinstance(term, Comparison) and self._is_quadratic and term.cubes.widths.max(initial=0) == 2:
            # Such as x y = 0, which needs no gate.
            if len(term.scope) == 2:
                self._tabulate(place)
        elif isinstance(term, Ridge) and self._needs_circuit(term):
            is_range = self._spelled(place)
            if not is_range and len(term.scope) <= 2:
                self._tabulate(place)

    def _join_ranges(self) -> None:
        """Find the sums that two inequalities keep within one value, or two."""
        terms, places, joins = self._circuit.terms, dict[frozenset[Any], int](), []
        for place, term in enumerate(terms):
            if isinstance(term, Inequality) and self._fits(form := term.form()):
                opposite = frozenset((cube, -step) for cube, step in form.items() if cube)
                if opposite in places and terms[places[opposite]].form().get((), 0) + form.get((), 0) in (0, 1):
                    joins.append((places.pop(opposite), place))
                else:
                    places[frozenset((cube, step) for cube, step in form.items() if cube)] = place
        gone: list[int] = []
        for first, second in joins:
            self._circuit.apply(Join(first - bisect_left(gone, first), second - len(gone)))
            gone.append(second)

    def _fits(self, form: Form, slack_bits: int = 0) -> bool:
        sizes = [abs(step) for cube, step in form.items() if cube] + [2 << bit for bit in range(slack_bits)]
        return len(sizes) <= self._style.width and max(sizes, default=0) <= self._style.coefficient

    def _spelled(self, place: int) -> bool:
        with suppress(InvalidStepError):
            self._circuit.apply(SpellOut(place))
            return True
        return False

    def _tabulate(self, place: int, most: int = _MAX_TABLE) -> None:
        term = self._circuit.terms[place]
        if len(term.scope) <= most:
            self._circuit.apply(Tabulate(place, as_clauses_and_polynomial(term)))
        elif not (isinstance(term, Cases) and self._spelled(place)):
            kind = "model" if isinstance(term, ModelTerm) else "table"
            raise LimitError(
                f"a {kind} of {len(term.scope)} variables is too large to become a circuit, where the limit is {most}; "
                "state the target as a sum of smaller terms"
            )

    def _define(self, total: Form, bits: int, **options: Any) -> list[int]:
        variables = list(range(self._circuit.size + 1, self._circuit.size + bits + 1))
        self._circuit.apply(Define(variables, as_term(Equation, total.items()), **options))
        return variables

    def _gate(self, cube: Cube, factor: float, times: Cube, multiples: Multiples) -> Cube:
        """Return one literal that equals a cube. Note what it takes to put that in factor * times * cube."""
        if len(cube) < 2:
            return cube
        if cube not in self._gates:
            self._gate_places[cube] = len(self._circuit.terms)
            self._gates[cube] = self._define({cube: 1}, 1)[0], self._circuit.terms[-1]
            heapq.heappush(self._widest_gates, (-len(cube), cube))
        multiples.append((-float(factor), times, self._gate_places[cube]))
        return (self._gates[cube][0],)

    def _substitute_cubes(self, place: int, cubes: Sequence[Cube], multiples: Multiples) -> None:
        if multiples:
            result = replace(self._circuit.terms[place], cubes=Cubes.of(cubes))
            self._circuit.apply(Substitute(place, result, multiples))

    def _linearise(self, place: int) -> None:
        term, multiples = self._circuit.terms[place], Multiples()
        summands = zip(term.cubes, term.steps.tolist(), strict=True)
        self._substitute_cubes(place, [self._gate(cube, step, (), multiples) for cube, step in summands], multiples)

    def _shorten_cubes(self) -> None:
        """Halve each wide cube. A gate comes after all that may use it, which are the wider ones."""
        terms = self._circuit.terms
        places = {id(term): place for place, term in enumerate(terms)}
        self._gate_places = {cube: places[id(equation)] for cube, (_, equation) in self._gates.items()}
        sums = [place for place, term in enumerate(terms) if isinstance(term, Clauses | Polynomial)]
        triples = (cube for place in sums for cube in terms[place].cubes if len(cube) == 3)
        shared = Counter(pair for cube in triples for pair in combinations(cube, 2))
        for place in sums:
            self._halve(place, shared)
        while self._widest_gates:
            self._halve(self._gate_places[heapq.heappop(self._widest_gates)[1]], shared)

    def _halve(self, place: int, shared: Counter[Any]) -> None:
        term, multiples, cubes = self._circuit.terms[place], Multiples(), []
        sizes = term.steps if isinstance(term, LevelTerm) else term.coefficients
        for cube, size in zip(term.cubes, sizes.tolist(), strict=True):
            if len(cube) <= self._widest_cube:
                cubes.append(cube)
                continue
            left = cube[: (len(cube) + 1) // 2]
            if len(cube) == 3:
                left = max(combinations(cube, 2), key=lambda pair: (pair in self._gates, shared[pair]))
            right = tuple(sorted(set(cube) - set(left), key=abs))
            first = self._gate(left, size, right, multiples)
            cubes.append(first + self._gate(right, size, first, multiples))
        self._substitute_cubes(place, cubes, multiples)

    def _narrow(self, place: int) -> None:
        """Bring a linear constraint, or a function of a count, within the style."""
        term = self._circuit.terms[place]
        if isinstance(term, Ridge):
            self._count(place)
            return
        form = term.form()
        (lowest, highest), is_equation = extremes(form), isinstance(term, Equation)
        if not isinstance(term, Inequality):
            slack_bits = 0
        elif lowest >= 0:
            # It always holds, which shows once its cubes are added up.
            self._circuit.apply(Substitute(place, as_term(Inequality, form.items()), []))
            return
        elif self._spelled(place):
            return
        else:
            slack_bits = max(highest, 1).bit_length() - 1
        is_count = all(abs(step) == 1 for cube, step in form.items() if cube)
        if self._fits(form, slack_bits) or isinstance(term, Band):
            if slack_bits:
                self._define(form, slack_bits, slack_of=place, is_halved=True)
        elif len(term.scope) <= 3:
            self._tabulate(place)
        elif is_count and (highest == 1 or (is_equation and lowest == -1)):
            self._split_one_hot(place)
        else:
            if not is_equation:
                self._define(form, slack_bits + 1, slack_of=place)
            self._add_up(place)

    def _split_one_hot(self, place: int) -> None:
        """At most one of some literals holds, so the sum of each group of them takes one bit."""
        term, width = self._circuit.terms[place], int(self._style.width)
        form = Counter(term.form())
        summands = [(cube, step) for cube, step in form.items() if cube]
        if len(summands) <= width:
            return
        sign, count = 1 if extremes(form)[1] == 1 else -1, min(width, math.ceil(len(summands) / (width - 1)))
        multiples = Multiples()
        for number in range(count):
            group = summands[number * len(summands) // count : (number + 1) * len(summands) // count]
            if len(group) > 1:
                total = {cube: -sign * step for cube, step in group} | {(): sum(sign * step > 0 for _, step in group)}
                multiples.append((sign, (), len(self._circuit.terms)))
                self._define(total, 1, capped_by=place)
                form.update({cube: sign * step for cube, step in self._circuit.terms[-1].form().items()})
        result = as_term(type(term), ((cube, step) for cube, step in form.items() if step))
        self._circuit.apply(Substitute(place, result, multiples))
        for _, _, partial_sum in multiples:
            self._split_one_hot(partial_sum)

    def _add_up(self, place: int) -> None:
        """Write an equation as sum = number, where the number is in binary. Adders bring the sum to binary too."""
        form = monomials(self._circuit.terms[place].form().items())

        def number_for(sign: int) -> dict[int, Cube]:
            powers = ((cube, -sign * step) for cube, step in sorted(form.items()) if cube)
            return {size.bit_length() - 1: cube for cube, size in powers if size > 0 and size.bit_count() == 1}

        sign = max((1, -1), key=lambda sign: len(number_for(sign)))
        number, summands, constant = number_for(sign), {}, sign * form.get((), 0)
        for cube in sorted(form.keys() - {(), *number.values()}):
            step = sign * form[cube]
            summands[cube if step > 0 else (-cube[0],)], constant = abs(step), constant + min(step, 0)
        # Both sides gain what makes the constant positive, in places that the number does not have.
        room = 1 << max(number, default=-1) + 1
        gain = max(0, -(constant // room)) * room
        number |= {bit: () for bit in range(gain.bit_length()) if gain >> bit & 1}
        outputs, multiples = self._adders(summands | {(): constant + gain}, sign)

        digits = []
        for bit in sorted(outputs.keys() | number.keys()):
            sides = [(side[bit], size) for side, size in ((outputs, 1), (number, -1)) if bit in side]
            digits.append((sign << bit, sides))
        whole = as_term(Equation, ((cube, value * size) for value, sides in digits for cube, size in sides))
        self._circuit.apply(Substitute(place, whole, multiples))
        self._circuit.apply(Digits(place, [(value, as_term(Equation, sides)) for value, sides in digits]))

    def _count(self, place: int) -> None:
        """Make a function of a count one of the count's bits."""
        ridge = self._circuit.terms[place]
        outputs, multiples = self._adders(ridge.form(), 1)
        cubes = Cubes.of(cube for bit, cube in outputs.items() for _ in range(1 << bit))
        # No count reaches the levels that are new. Repeating earlier values lets a function ignore its highest bit.
        levels = np.arange(len(cubes) + 1)
        while (is_new := levels >= len(ridge.values)).any():
            levels[is_new] -= 1 << (np.frexp(levels[is_new])[1] - 1)
        self._circuit.apply(Substitute(place, Ridge(cubes, ridge.values[levels]), multiples))
        self._tabulate(place, most=20)

    def _adders(self, summands: Form, sign: int) -> tuple[dict[int, Cube], Multiples]:
        """Return the bits of a sum of literals, by place, and what it takes to put them in `sign` times that sum."""
        columns: dict[int, deque[Cube]] = defaultdict(deque)
        for cube, size in summands.items():
            for bit in range(size.bit_length()):
                columns[bit].extend([cube] * (size >> bit & 1))
        outputs, multiples, bit = dict[int, Cube](), Multiples(), 0
        while columns:
            column = columns.pop(bit, deque())
            while len(column) > 1:
                # A column of an even height takes one half adder, and anneals better if that comes first.
                inputs = [column.popleft() for _ in range(2 + len(column) % 2)]
                if len(inputs) == 2 and () in inputs:
                    # x + 1 = (not x) + 2 x
                    carry = max(inputs, key=len)
                    low = (-carry[0],)
                else:
                    multiples.append((-float(sign << bit), (), len(self._circuit.terms)))
                    low, carry = ((variable,) for variable in self._define(Counter(inputs), 2))
                column.append(low)
                columns[bit + 1].append(carry)
            outputs |= {bit: column[0]} if column else {}
            bit += 1
        return outputs, multiples

    def _identify(self) -> None:
        """Drop each auxiliary variable that only has to equal another, such as the output of a circuit."""
        terms, equals = self._circuit.terms, dict[int, tuple[int, int]]()
        cubes = (cube for term in terms if isinstance(term, CubeTerm) for cube in term.cubes if len(cube) > 1)
        kept = {abs(literal) for cube in cubes for literal in cube}
        for place, term in enumerate(terms):
            linear = term.linear_form() if isinstance(term, Equation) and len(term.cubes) == 2 else None
            if linear and not linear[1] and sorted(linear[0].values()) == [-1, 1]:
                other, variable = linear[0]
                if variable > self._circuit.source and variable not in kept and not equals.keys() & {other, variable}:
                    equals[variable] = other, place
                    kept.add(other)
        if equals:
            self._circuit.apply(Identify(equals))
