"""The source's variables of a target: which bits hold each, what those bits are called, and what they decode to."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from numbers import Integral, Real
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits, Mask
from hardplus._core.errors import InputError
from hardplus._core.terms import Term
from hardplus._core.variables import ENCODINGS, Values, Variable, size_of, width_of
from hardplus._support.arguments import BIT_SPELLINGS
from hardplus._support.assignments import Given, by_name, read_bit, read_pairs
from hardplus._support.names import default_names
from hardplus._support.wording import counted, listed
from hardplus._targets.numbers import Exact, as_meant

# Each of these takes one bit, which has the variable's own name.
BIT, SPIN = range(2), range(-1, 2, 2)
MAX_VALUES = 1 << 48
# Of a list, and of a range in any encoding but binary.
MAX_LISTED_VALUES = 10_000
_SPELLED_OUT = 24


@dataclass(frozen=True, eq=False)
class Codebook:
    """The variables in the source's order. A plain bit has no entry, and is a variable under its own name.

    Attributes:
        coded: the other variables, by their places in that order. The plain bits fill the places between them.
        given_names: the name of each bit. None stands for x1 ... xn.
        given_labels: the label of each bit, if the source had any that are not text.
    """

    visible: int
    given_names: tuple[str, ...] | None = None
    given_labels: tuple[Hashable, ...] | None = None
    coded: Mapping[int, Variable] = field(default_factory=dict)

    @property
    def bit_names(self) -> tuple[str, ...]:
        return self.given_names or default_names(self.visible)

    @cached_property
    def entries(self) -> Sequence[Variable | int]:
        """Each variable in order, with a plain bit as just its position from 0."""
        if not self.coded:
            return range(self.visible)
        taken = {unit for variable in self.coded.values() for unit in variable.units}
        plain = (unit for unit in range(self.visible) if unit not in taken)
        count = self.visible - len(taken) + len(self.coded)
        return [self.coded[place] if place in self.coded else next(plain) for place in range(count)]

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        """Each variable in order, the plain bits too."""
        return tuple(
            Variable(name, label, BIT, "binary", (entry,)) if isinstance(entry, int) else entry
            for entry, name, label in zip(self.entries, self.names, self.labels, strict=True)
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each variable."""
        names = self.bit_names
        return tuple(names[entry] if isinstance(entry, int) else entry.name for entry in self.entries)

    @cached_property
    def labels(self) -> tuple[Hashable, ...]:
        """The label of each variable."""
        labels = self.given_labels or self.bit_names
        return tuple(labels[entry] if isinstance(entry, int) else entry.label for entry in self.entries)

    @cached_property
    def with_own_bits(self) -> list[Variable]:
        """The variables whose bits are named for their code, unlike those of a spin or of an adder's integers."""
        names = self.bit_names
        return [each for each in self.coded.values() if is_encoded(each) and not is_plain_name(names[each.units[0]])]

    def forbidding(self) -> list[tuple[Variable, Term]]:
        """Return each variable some of whose bits' states are no code, with the term that forbids those."""
        return [(each, each._forbidding()) for each in self.coded.values() if each.size < 1 << len(each.units)]

    def summary(self) -> str:
        """Say how the variables are encoded, as the end of a description."""
        encoded = [each for each in self.coded.values() if is_encoded(each)]
        names = {encoding: [each.name for each in encoded if each.encoding == encoding] for encoding in ENCODINGS}
        groups = [f"{encoding} ({listed(own)})" for encoding, own in names.items() if own]
        return f"; {counted(self.visible, 'bit')}, encoded as {' and '.join(groups)}" * bool(groups)

    def decode(self, states: Bits) -> tuple[NDArray[Any], Mask]:
        """Return the values, shape (rows, variables), with None for an invalid code, and which rows have none such.

        If all variables are plain bits, the values are the states themselves. Otherwise they are Python objects.
        """
        is_valid = np.ones(len(states), dtype=bool)
        if not self.coded:
            return states, is_valid
        values = np.empty((len(states), len(self.entries)), dtype=object)
        for place, entry in enumerate(self.entries):
            if isinstance(entry, int):
                values[:, place] = states[:, entry].tolist()
            else:
                indices = entry._indices(states)
                values[:, place] = [None if index < 0 else entry.values[index] for index in indices.tolist()]
                is_valid &= indices >= 0
        return values, is_valid

    def encode(self, columns: Sequence[NDArray[Any]], option: str) -> Bits:
        """Undo `decode`, for a column of values or their text for each variable. "" stands for an invalid code."""
        states = np.zeros((len(columns[0]), self.visible), dtype=np.uint8)
        for variable, column in zip(self.variables, columns, strict=True):
            texts, kinds = np.unique(column.astype(str), return_inverse=True)
            codes = [
                variable._codes([index_of(variable.name, variable.values, text, option)])[0]
                if text or variable.size == 1 << len(variable.units)
                else np.arange(len(variable.units)) >= (variable.encoding == "domain-wall")
                for text in texts.tolist()
            ]
            states[:, list(variable.units)] = np.array(codes)[kinds]
        return states

    def are_valid(self, states: Bits) -> Mask:
        """Return which rows have no invalid code."""
        is_valid = np.ones(len(states), dtype=bool)
        for variable, _ in self.forbidding():
            is_valid &= variable._indices(states) >= 0
        return is_valid

    def values_at(self, state: Bits | Sequence[int], *, by_name: bool = False) -> dict[Any, Any]:
        """Return each variable's value in one state, or None for an invalid code. JSON needs them by name."""
        values, _ = self.decode(np.array([state[: self.visible]], dtype=np.uint8))
        return dict(zip(self.names if by_name else self.labels, values[0].tolist(), strict=True))

    def fixed_bits(self, given: Given, option: str = "given") -> dict[int, int]:
        """Return the bits, by position, that text or a mapping fixes. It may name variables, and single bits."""
        variables, bit_names = list(self.coded.values()), self.bit_names
        fixed: dict[int, int] = {}
        seen: dict[int, int] = {}
        names = [*bit_names, *(each.name for each in variables)]
        given = by_name(given, bit_names, option)
        for position, stated in read_pairs(given, names, option, "variable", self.names if variables else None):
            if position < self.visible:
                bits = {position: read_bit(stated, names[position], option, "bit", is_text=isinstance(given, str))}
            else:
                variable = variables[position - self.visible]
                index = index_of(variable.name, variable.values, stated, option)
                if (earlier := seen.setdefault(position, index)) != index:
                    both = f"{variable.values[earlier]} and {variable.values[index]}"
                    raise InputError(f"{option} sets {variable.name} to both {both}")
                bits = dict(zip(variable.units, variable._codes([index])[0].tolist(), strict=True))
            for unit, bit in bits.items():
                if fixed.setdefault(unit, bit) != bit:
                    raise InputError(f"{option} sets {bit_names[unit]} to both 0 and 1")
        return fixed

    def described(self, fixed: Mapping[int, int]) -> dict[int, str]:
        """Return for each fixed bit a pair such as "x=3", which names the variable if all its bits are fixed."""
        state = np.zeros((1, self.visible), dtype=np.uint8)
        state[0, list(fixed)] = list(fixed.values())
        pairs = {unit: f"{self.bit_names[unit]}={bit}" for unit, bit in fixed.items()}
        for variable in self.coded.values():
            if variable.units and fixed.keys() >= set(variable.units) and (index := variable._indices(state)[0]) >= 0:
                pairs |= dict.fromkeys(variable.units, f"{variable.name}={variable.values[index]}")
        return pairs

    def reordered(self, positions: Sequence[int], names: tuple[str, ...]) -> Codebook:
        """Return the same variables, with each bit moved to its new position from 0, where it has these names."""
        coded = {
            place: replace(each, units=tuple(positions[unit] for unit in each.units))
            for place, each in self.coded.items()
        }
        labels = self.given_labels and tuple(self.given_labels[unit] for unit in np.argsort(positions).tolist())
        return Codebook(self.visible, names, labels, coded)


def is_encoded(variable: Variable) -> bool:
    """Whether there is a choice of encodings for a variable's values."""
    return variable.size > 1 and variable.values not in (BIT, SPIN)


def is_category(values: Values) -> bool:
    return isinstance(values, tuple) and any(isinstance(value, str) for value in values)


def numbers_of(variable: Variable) -> Sequence[Exact]:
    """Return a variable's values for exact arithmetic."""
    if is_category(variable.values):
        raise InputError(f"{variable.name} is a category, and no number; compare it with one of its values")
    values = variable.values
    return (
        values if isinstance(values, range) else [v if isinstance(v, int) else as_meant(v, "a value") for v in values]
    )


def is_plain_name(name: str) -> bool:
    """Whether a bit's name is such as x3, and so states no code."""
    return name.isalnum()


def as_values(name: str, values: Iterable[Any]) -> Values:
    """Check the values of a variable. Numbers are sorted, and become a range if they are whole and evenly spaced."""
    if isinstance(values, range):
        if not values:
            raise InputError(f"{name} has no value: {values} is empty")
        if size_of(values) > MAX_VALUES:
            raise InputError(f"{name} has {size_of(values):,} values, beyond the limit of 2^48; give it tighter bounds")
        return values if values.step > 0 else values[::-1]
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise InputError(f"the values of {name} must be a range or a list, not {values!r}")
    given = [_as_value(name, value) for value in values]
    if not 0 < len(given) <= MAX_LISTED_VALUES:
        raise InputError(f"{name} must have from 1 to {MAX_LISTED_VALUES:,} values in its list, not {len(given):,}")
    if len(set(map(str, given))) < len(given):
        raise InputError(f"{name} has the same value twice")
    if any(isinstance(value, str) for value in given):
        return tuple(given)
    given.sort()
    steps = {high - low for low, high in pairwise(given)} or {1}
    if len(steps) == 1 and all(isinstance(value, int) for value in given):
        return range(given[0], given[-1] + 1, steps.pop())
    return tuple(given)


def _as_value(name: str, value: object) -> Any:
    if isinstance(value, str):
        return normalize("NFC", value)
    if isinstance(value, Integral):
        return int(value)
    with suppress(OverflowError):
        if isinstance(value, Real) and math.isfinite(number := float(value)):
            return int(number) if number.is_integer() else number
    raise InputError(f"the values of {name} must be finite numbers or strings, but one is {value!r}")


def shown(values: Values) -> str:
    if isinstance(values, range) and values.step == 1 and size_of(values) > 2:
        return f"{values[0]} to {values[-1]}"
    return listed([str(value) for value in (values if size_of(values) <= 20 else (*values[:10], values[-1]))])


def index_of(name: str, values: Values, stated: object, option: str) -> int:
    """Return the index of a value, which may be given as its text, in any letter case that leaves no doubt."""
    text = normalize("NFC", str(stated)).strip()
    if isinstance(values, tuple):
        texts, bare = list(map(str, values)), text.strip("'\"")
        for spelling, known in (text, texts), (bare, texts), (bare.casefold(), list(map(str.casefold, texts))):
            if known.count(spelling) == 1:
                return known.index(spelling)
    with suppress(ValueError, InputError):
        spelling = str(BIT_SPELLINGS.get(text.lower(), text))
        number = int(spelling) if re.fullmatch(r"[+-]?[0-9]+", spelling) else _as_value("", float(spelling))
        if isinstance(number, int) or isinstance(values, tuple):
            # A spin's bit goes by the same name, so 0 stands for -1.
            return 0 if values == SPIN and number == 0 else values.index(number)
    raise InputError(f"{option} sets {name} to {stated!r}, but its values are {shown(values)}")


def bit_names(name: str, values: Values, encoding: str) -> list[str]:
    """Name the bits of a code, so that no other encoding, and no other values, give the same names."""
    if values in (BIT, SPIN):
        return [name]
    is_run = isinstance(values, range) and values.step == 1
    if encoding == "one-hot":
        return [f"{name}={value}" for value in values]
    if encoding == "domain-wall":
        return [f"{name}>={high}" if is_run else f"{name}:{low}<{high}" for low, high in pairwise(values)]
    if isinstance(values, range):
        stem = f"{values[0]}..{values[-1]}" + f":{values.step}" * (not is_run)
    else:
        stem = "/".join(texts := list(map(str, values)))
        if len(stem) > _SPELLED_OUT or not all(re.fullmatch(r"\w+", text) for text in texts):
            stem = "#" + hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]
    return [f"{name}[{stem}].{place}" for place in range(width_of(size_of(values), encoding))]
