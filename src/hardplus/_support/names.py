"""Variables: their names, their numbers, and how a model's are matched with a target's."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from unicodedata import normalize

import numpy as np

from hardplus._core.errors import InputError
from hardplus._support.wording import counted, listed, quoted

MAX_VARIABLES = 10_000_000

# A variable's number from 1 or its name. -3 and "~a" are negations.
GivenLiteral = int | str


class Variables:
    """A target's variables, numbered from 1. Unless `visible` or `names` fix them, each is added when it is named."""

    def __init__(self, visible: int | None = None, names: Iterable[str] | None = None) -> None:
        if visible is not None and not (isinstance(visible, int | np.integer) and 0 <= visible <= MAX_VARIABLES):
            raise InputError(f"the number of variables must be from 0 to {MAX_VARIABLES:,}, not {visible!r}")
        self.numbers = {} if names is None else _numbered(names)
        if names is not None and visible not in (None, len(self.numbers)):
            raise InputError(f"there are {len(self.numbers)} names for {visible} variables")
        self.is_closed = names is not None or visible is not None
        self._highest = int(visible or len(self.numbers))
        self._listed: list[str] = []

    @property
    def visible(self) -> int:
        return len(self.numbers) or self._highest

    @property
    def names(self) -> list[str] | None:
        return list(self.numbers) or None

    def name_of(self, number: int) -> str:
        if len(self._listed) != len(self.numbers):
            self._listed = list(self.numbers)
        return self._listed[number - 1] if self.numbers else f"x{number}"

    def __str__(self) -> str:
        return counted(self.visible, "variable") + (f" ({listed(list(self.numbers))})" if self.numbers else "")

    def literals(self, row: Iterable[GivenLiteral]) -> list[int]:
        if isinstance(row, str) or not isinstance(row, Iterable):
            raise InputError(f"expected a sequence of literals, not {row!r}")
        literals = [self._named(each) if isinstance(each, str) else self._counted(each) for each in row]
        if self.numbers and self._highest and not self.is_closed:
            raise InputError("to mix numbered and named variables, give all the names")
        return literals

    def _named(self, literal: str) -> int:
        name = literal if literal in self.numbers else literal.removeprefix("~")
        if name not in self.numbers and (self.is_closed or not name or name[0] in "-~!"):
            known = f"the names are {listed(list(self.numbers))}" if self.numbers else "no names were given"
            raise InputError(f"{quoted(literal)} is no literal: {known if self.is_closed else 'negate with one ~'}")
        return self.numbers.setdefault(name, len(self.numbers) + 1) * (1 if name == literal else -1)

    def _counted(self, literal: int) -> int:
        highest = self._highest if self.is_closed else MAX_VARIABLES
        if not isinstance(literal, int | np.integer) or not 0 < abs(int(literal)) <= highest:
            raise InputError(f"{literal!r} is no literal: the variables are numbered 1 to {highest}")
        self._highest = max(self._highest, abs(int(literal)))
        return int(literal)


def _numbered(names: Iterable[str]) -> dict[str, int]:
    if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable):
        raise InputError("names must be a list of strings")
    numbers: dict[str, int] = {}
    for number, name in enumerate(names, start=1):
        if not isinstance(name, str) or not name:
            raise InputError(f"names must be a list of strings, but one is {name!r}")
        if numbers.setdefault(str(name), number) != number:
            raise InputError(f"the name {name!r} is given to two variables")
    return numbers


@lru_cache(maxsize=2)
def default_names(visible: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, visible + 1))


def with_auxiliary(names: Sequence[str], count: int) -> tuple[str, ...]:
    """Append the names of so many auxiliary units. Those tell them apart in any format that keeps names."""
    taken, added = set(names), []
    for number in range(1, count + 1):
        name = f"_aux{number}"
        while name in taken:
            name += "_"
        added.append(name)
    return (*names, *added)


def count_auxiliary(names: Sequence[str]) -> int:
    """Return how many of the last names `with_auxiliary` has added."""
    last = re.fullmatch(r"_aux([1-9][0-9]{0,8})_*", names[-1]) if names else None
    count = int(last[1]) if last else 0
    return count if 0 < count <= len(names) and with_auxiliary(names[:-count], count) == tuple(names) else 0


def natural_order(name: str) -> list[str | int]:
    """A key that sorts x2 before x10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def distinct_names(labels: Iterable[str]) -> list[str]:
    """Name each unlabelled variable by its position, and add the position to a label that is taken."""
    names: dict[str, None] = {}
    for number, label in enumerate(labels, start=1):
        name = label or f"x{number}"
        while name in names:
            name += f"_{number}"
        names[name] = None
    return list(names)


def matched(model: Sequence[str], target: Sequence[str]) -> tuple[list[int] | None, tuple[str, ...]]:
    """Return the model's number for each variable of the target, or None if they go by position, and any warning."""
    if model == target:
        return None, ()
    ours, theirs = ({normalize("NFC", name): at for at, name in enumerate(names, start=1)} for names in (model, target))
    if ours.keys() == theirs.keys() and len(ours) == len(model) == len(target):
        return [ours[name] for name in theirs], ()
    sizes = f"the model has {len(model)} visible units, but the target has {len(target)} variables"
    if ours.keys() & theirs.keys():
        only = {"model": [name for name in ours if name not in theirs], "target": [n for n in theirs if n not in ours]}
        rest = " and ".join(f"only the {side} has {listed(names)}" for side, names in only.items() if names)
        raise InputError(f"{sizes if len(model) != len(target) else 'the variables are matched by name'}: {rest}")
    if len(model) != len(target):
        raise InputError(sizes)
    if default_names(len(model)) in (model, target):
        return None, ()
    pairs = listed([f"{left} = {right}" for left, right in zip(model, target, strict=True)])
    return None, (f"the model and the target share no name, so variables were matched by position: {pairs}",)
