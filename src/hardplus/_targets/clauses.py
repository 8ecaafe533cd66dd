"""Writes a target's constraints as clauses for a SAT solver. The spare variables never reach a model."""

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import compress, count

import numpy as np

from hardplus._core.cubes import Cube
from hardplus._core.terms import Cases, Clauses, Equation, Inequality, Ridge, Table, Term
from hardplus._targets.tables import state_cubes

# A unary counter lets the solver see much further than a binary adder, but grows with the bound.
_MAX_COUNTER = 20_000


class Formula:
    """Its solutions, cut to the first variables, are the states that the added terms allow."""

    def __init__(self, visible: int) -> None:
        self._spare = count(visible + 1)
        self._true = next(self._spare)
        self.clauses: list[list[int]] = [[self._true]]

    def add(self, term: Term) -> None:
        match term:
            case Clauses():
                self._forbid(term.cubes)
            case Equation() | Inequality():
                self._add_form(term)
            case Ridge() if not np.isfinite(term.values).all():
                self._add_ridge(term)
            case Table():
                self._add_table(term)
            case Cases():
                self._add_cases(term)

    def _forbid(self, cubes: Iterable[Cube]) -> None:
        self.clauses += [[-literal for literal in cube] for cube in cubes]

    def holding(self, cube: Cube) -> int:
        """Return a literal that holds just where the cube does."""
        if len(cube) < 2:
            return cube[0] if cube else self._true
        output = next(self._spare)
        self.clauses += [[output, *(-literal for literal in cube)], *([-output, literal] for literal in cube)]
        return output

    def firsts(self, term: Cases) -> list[Cube]:
        """Return for each case, and then for the default, a cube that holds just where that one counts."""
        firsts, none_yet = [], Cube()
        for cube in term.cubes:
            holds = self.holding(cube)
            firsts.append((*none_yet, holds))
            none_yet = (self.holding((*none_yet, -holds)),)
        return [*firsts, none_yet]

    def levels(self, term: Ridge) -> list[Cube]:
        """Return for each level a cube that holds just there."""
        bits = self._sum((self.holding(cube), 1) for cube in term.cubes)
        return [_spelling(bits, level) for level in range(len(term.values))]

    def _xor(self, left: int, right: int) -> int:
        output = next(self._spare)
        self._forbid([(left, right, output), (-left, -right, output), (left, -right, -output), (-left, right, -output)])
        return output

    def _majority(self, a: int, b: int, c: int) -> int:
        output = next(self._spare)
        self._forbid((sign * x, sign * y, -sign * output) for x, y in ((a, b), (a, c), (b, c)) for sign in (1, -1))
        return output

    def _sum(self, summands: Iterable[tuple[int, int]]) -> list[int]:
        """Return the bits, low first, of a sum of literals with positive coefficients."""
        columns: dict[int, deque[int]] = defaultdict(deque)
        for literal, coefficient in summands:
            for bit in range(coefficient.bit_length()):
                columns[bit].extend([literal] * (coefficient >> bit & 1))
        bits: list[int] = []
        while columns:
            column = columns.pop(len(bits), deque())
            while len(column) > 1:
                a, b, c = column.popleft(), column.popleft(), column.popleft() if column else -self._true
                column.append(self._xor(self._xor(a, b), c))
                columns[len(bits) + 1].append(self._majority(a, b, c))
            bits.append(column[0] if column else -self._true)
        return bits

    def _add_form(self, term: Equation | Inequality) -> None:
        pairs = list(zip(term.cubes, term.coefficients.tolist(), strict=True))
        # A negative coefficient is a positive one on the negation, less a constant.
        summands = [
            (self.holding(cube) * (1 if value > 0 else -1), abs(value)) for cube, value in pairs if cube and value
        ]
        needed = -sum(value for cube, value in pairs if not cube or value < 0)
        if isinstance(term, Inequality) and needed <= min((value for _, value in summands), default=0):
            self.clauses += [[literal for literal, _ in summands]] * (needed > 0)
            return
        counter = len(summands) * min(needed, len(summands) - needed)
        if all(value == 1 for _, value in summands) and 0 < counter <= _MAX_COUNTER:
            self._add_count([literal for literal, _ in summands], needed, isinstance(term, Equation))
            return
        bits = self._sum(summands)
        if needed < 0 or needed >> len(bits):
            self.clauses.append([])
        elif isinstance(term, Equation):
            self.clauses += [[literal] for literal in _spelling(bits, needed)]
        else:
            # Where the bound has a 1, so has the sum, unless it has one higher up where the bound has none.
            for place in (place for place in range(len(bits)) if needed >> place & 1):
                higher = (bits[at] for at in range(place, len(bits)) if not needed >> at & 1)
                self.clauses.append([bits[place], *higher])

    def _add_count(self, literals: list[int], needed: int, exactly: bool) -> None:
        from pysat.card import CardEnc

        top = next(self._spare)
        encoded = (CardEnc.equals if exactly else CardEnc.atleast)(literals, needed, top_id=top)
        self.clauses += encoded.clauses
        self._spare = count(max(top, encoded.nv) + 1)

    def _add_ridge(self, term: Ridge) -> None:
        allowed = np.isfinite(term.values)
        if is_parity(term):
            odd = -self._true
            for literal in [self.holding(cube) for cube in term.cubes]:
                odd = self._xor(odd, literal)
            self.clauses.append([-odd if allowed[0] else odd])
        else:
            self._forbid(compress(self.levels(term), ~allowed))

    def _add_table(self, term: Table) -> None:
        allowed = np.isfinite(term.values)
        if allowed.all():
            return
        is_sparse = allowed.sum() * (len(term.scope) + 2) < (~allowed).sum()
        cubes = state_cubes(np.flatnonzero(allowed if is_sparse else ~allowed), term.scope)
        if is_sparse:
            self.clauses.append([self.holding(cube) for cube in cubes])
        else:
            self._forbid(cubes)

    def _add_cases(self, term: Cases) -> None:
        # From the last case back: whether the cases from here on allow the state.
        allows = self._true if term.default != -np.inf else -self._true
        for cube, value in zip(list(term.cubes)[::-1], term.values[::-1], strict=True):
            holds = self.holding(cube)
            allows = self.holding((-holds, allows)) if value == -np.inf else -self.holding((-holds, -allows))
        self.clauses.append([allows])


def is_parity(term: Ridge) -> bool:
    """Whether the term allows just every second level."""
    allowed = np.isfinite(term.values)
    return bool(np.all(allowed[1:] != allowed[:-1]))


def _spelling(bits: list[int], number: int) -> Cube:
    return tuple(literal if number >> place & 1 else -literal for place, literal in enumerate(bits))
