"""Reads which visible units a caller has fixed, and to what."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hardplus._core.errors import InputError
from hardplus._support.arguments import BIT_SPELLINGS

# "x1=1,x4=0", or {"x1": 1, "x4": 0}. A key may also be the label, such as 0 or (2, 3), whose text is the name.
Given = str | Mapping[Any, int] | None
_ASSIGNMENT = re.compile(r"[\s,]*(.+?)\s*=\s*([^\s,=]+)(?=[\s,]|$)[\s,]*")


def read_given(given: Given, names: Sequence[str]) -> dict[int, int]:
    """Return the given bit of each visible unit, by its position."""
    if given is None:
        return {}
    if not isinstance(given, str | Mapping):
        raise InputError(f"given must be text such as 'x1=1,x4=0', or a mapping from names to bits, not {given!r}")
    positions = {name: position for position, name in enumerate(names)}
    bits: dict[int, int] = {}
    for label, value in _assignments(given) if isinstance(given, str) else given.items():
        name = str(label) if str(label) in positions else str(_builtin(label))
        if name not in positions:
            raise InputError(f"given names {label!r}, which is no visible unit: {_suggestion(name, names)}")
        if np.ndim(value) or value not in (0, 1):
            raise InputError(f"given sets {name} to {value!r}, but a unit is 0 or 1")
        if bits.setdefault(positions[name], int(value)) != value:
            raise InputError(f"given sets {name} to both 0 and 1")
    return bits


def _builtin(label: object) -> object:
    """Inside a tuple, NumPy's numbers print with their type, though the label is the same."""
    if isinstance(label, tuple):
        return tuple(map(_builtin, label))
    return label.item() if isinstance(label, np.generic) else label


def _assignments(text: str) -> Iterator[tuple[str, int | str]]:
    position = 0
    while position < len(text.rstrip()):
        if not (match := _ASSIGNMENT.match(text, position)):
            raise InputError(f"given must look like 'x1=1,x4=0', but has {text[position:][:40]!r}")
        yield match[1], BIT_SPELLINGS.get(match[2].lower(), match[2])
        position = match.end()


def _suggestion(name: str, names: Sequence[str]) -> str:
    if not names:
        return "the model has none"
    if len(names) <= 8:
        return f"the model has {', '.join(names)}"
    close = difflib.get_close_matches(name, names, n=1)
    return f"the model has {names[0]}, {names[1]}, ..., {names[-1]}" + (f". Did you mean {close[0]}?" if close else "")
