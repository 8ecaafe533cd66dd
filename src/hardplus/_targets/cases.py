"""Targets that list cases: the cubes of a Boolean function, or rows of data."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints, read_only
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.errors import InputError
from hardplus._core.terms import Cases
from hardplus._support.names import MAX_VARIABLES
from hardplus._support.wording import counted
from hardplus._targets.draft import Draft
from hardplus._targets.encoder import Encoder
from hardplus._targets.numbers import Value, logarithms
from hardplus._targets.objective import Objective
from hardplus._targets.outline import Outline

Outcome = Literal["on", "off", "free"]
MAX_LITERALS = 50_000_000


class Cover(NamedTuple):
    """The outcome of the first group that has a cube that holds, or else `default`."""

    groups: Sequence[tuple[Outcome, Sequence[Cube]]]
    default: Outcome

    def add_to(self, draft: Draft) -> None:
        """Add it as a Boolean function: forbid the states that are off, and note those that are free."""
        draft.add_term(self._allowing("on", "free"))
        if self.default == "free" or any(outcome == "free" and cubes for outcome, cubes in self.groups):
            draft.free = self._allowing("free")

    def as_relation(self, output: int) -> Cases:
        """Forbid the states where a further, later variable differs from the outcome."""
        cases: list[tuple[Cube, bool]] = []
        for outcome, cubes in [*self.groups, (self.default, [()])]:
            if outcome != "free":
                cases += (((*cube, -output if outcome == "on" else output), False) for cube in cubes)
            cases += ((cube, True) for cube in cubes)
        return decision_list(cases[:-1], default=True)

    def _allowing(self, *outcomes: Outcome) -> Cases:
        cases = [(cube, outcome in outcomes) for outcome, cubes in self.groups for cube in cubes]
        return decision_list(cases, default=self.default in outcomes)


def decision_list(cases: Sequence[tuple[Cube, bool]], *, default: bool) -> Cases:
    """Allow a state if the first cube that holds says so."""
    stop = len(cases)
    while stop and cases[stop - 1][1] == default:
        stop -= 1
    values = np.array([0.0 if allowed else -math.inf for _, allowed in cases[:stop]], dtype=np.float64)
    return Cases(Cubes.of(cube for cube, _ in cases[:stop]), read_only(values), 0.0 if default else -math.inf)


def pattern_cube(pattern: str) -> Cube:
    """Return the cube that a string such as "1-0" stands for."""
    return tuple(index if mark == "1" else -index for index, mark in enumerate(pattern, start=1) if mark in "01")


class DistinctRows:
    """Rows of bits, or of the indices of values, sorted and without repeats.

    Attributes:
        firsts: for each distinct row, where it first stands among those given.
        groups: for each row given, which distinct row it is.
    """

    def __init__(self, rows: Bits | Ints) -> None:
        if not 0 < rows.shape[1] <= MAX_VARIABLES:
            raise InputError(f"rows must have from 1 to {MAX_VARIABLES:,} bits, not {rows.shape[1]}")
        packed = np.ascontiguousarray(np.packbits(rows, axis=1) if rows.dtype == np.uint8 else rows.astype(">u8"))
        keys = packed.view(f"V{packed[0].nbytes}").reshape(-1)
        _, self.firsts, self.groups = np.unique(keys, return_index=True, return_inverse=True)
        _check_size(len(self.firsts), rows.shape[1])
        self._rows = rows[self.firsts]

    def __str__(self) -> str:
        return f"{counted(len(self.groups), 'row')} ({len(self.firsts)} distinct, other states forbidden)"

    def disagreements(self, values: Sequence[object]) -> Iterator[tuple[int, int]]:
        """Yield the pairs of rows that are the same state but have different values."""
        return ((first, row) for row, first in enumerate(self.firsts[self.groups]) if values[first] != values[row])

    def add_frequencies(self, outline: Outline) -> None:
        outline.sample_size = len(self.groups)
        counts = np.bincount(self.groups).tolist()
        self.add_values(outline, *logarithms(Fraction(count, len(self.groups)) for count in counts))

    def add_values(self, outline: Outline, values: Floats, error: float) -> None:
        """Give each distinct row its log-weight."""
        allowed = np.isfinite(values)
        outline.later(_add_values, self._rows[allowed], read_only(values[allowed]), error)

    def add_exact(self, outline: Outline, values: Sequence[Value], costs: Objective | None) -> None:
        """Give each distinct row its value, as in `Draft.add_exact`."""
        allowed = np.array([value is not None for value in values])
        outline.later(_add_exact, self._rows[allowed], list(compress(values, allowed)), costs)


def _add_values(encoder: Encoder, rows: Bits | Ints, values: Floats, error: float) -> None:
    encoder.draft.add_term(_listing(encoder, rows, values), error)


def _add_exact(encoder: Encoder, rows: Bits | Ints, values: Sequence[Value], costs: Objective | None) -> None:
    encoder.draft.add_exact(_listing(encoder, rows, np.zeros(0)), values, costs)


def _listing(encoder: Encoder, rows: Bits | Ints, values: Floats) -> Cases:
    encoder.draft.name_next(label="the listed rows")
    _check_size(len(rows), width := encoder.draft.variables.visible)
    variables = np.arange(1, width + 1, dtype=np.int64)
    literals = np.where(encoder.codes(rows), variables, -variables).reshape(-1)
    return Cases(Cubes(read_only(literals), read_only(width * np.arange(len(rows) + 1))), values, -np.inf)


def _check_size(rows: int, width: int) -> None:
    if rows * width > MAX_LITERALS:
        raise InputError(f"the distinct rows hold more than the limit of {MAX_LITERALS:,} bits")
