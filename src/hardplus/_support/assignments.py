"""Values that a caller gives to variables, as in `--given x1=1,x4=0` and `--evidence`."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from hardplus._core.errors import InputError
from hardplus._support.arguments import BIT_SPELLINGS, MISSING, as_rows
from hardplus._support.wording import listed, quoted

# "x1=1,x4=0", or {"x1": 1, "x4": 0}. A key may also be the label, such as 0 or (2, 3), whose text is the name.
# An array has an entry for each bit, which is NaN, None or masked where that is free.
Given = str | Mapping[Any, Any] | Sequence[float | None] | NDArray[Any] | None


def read_given(given: Given, names: Sequence[str], option: str = "given", noun: str = "visible unit") -> dict[int, int]:
    """Return the bit that is given to each variable, by its position. `option` and `noun` word the errors."""
    bits: dict[int, int] = {}
    for position, stated in read_pairs(by_name(given, names, option), names, option, noun):
        value = read_bit(stated, names[position], option, noun, is_text=isinstance(given, str))
        if bits.setdefault(position, value) != value:
            raise InputError(f"{option} sets {names[position]} to both 0 and 1")
    return bits


def by_name(given: Given, names: Sequence[str], option: str) -> Given:
    """Turn an array into a mapping. A row of a DataFrame goes by its labels, if those are all among the names."""
    entries: Any = given
    if hasattr(entries, "dropna") and set(map(str, entries.index)) <= set(names):
        return dict(entries.dropna())
    if not isinstance(given, list | tuple) and not hasattr(given, "__array__"):
        return given
    cells: NDArray[Any] = np.ma.array(entries, dtype=object)
    if cells.shape != (len(names),):
        raise InputError(
            f"{option} as an array needs an entry for each of the {len(names)} bits, and NaN for a free one"
        )
    try:
        bits = as_rows([cells], may_miss=True)[0].tolist()
    except InputError as error:
        raise InputError(f"{option} must hold 0, 1 or NaN, but {error.cause.partition('row 1, ')[2]}") from error
    return {name: bit for name, bit in zip(names, bits, strict=True) if bit != MISSING}


def read_bit(stated: Any, name: str, option: str, noun: str, *, is_text: bool) -> int:
    value = BIT_SPELLINGS.get(stated.lower(), stated) if is_text else stated
    if np.ndim(value) or value not in (0, 1):
        raise InputError(f"{option} sets {name} to {value!r}, but a {noun} is 0 or 1")
    return int(value)


def read_pairs(
    given: Given, names: Sequence[str], option: str, noun: str, shown: Sequence[str] | None = None
) -> Iterator[tuple[int, Any]]:
    """Yield the position of each name that is given, and its value as stated. A wrong name gets `shown` as a hint."""
    if given is None:
        return
    if not isinstance(given, str | Mapping):
        raise InputError(
            f"{option} must be text such as 'x1=1,x4=0', a mapping from names to values, or an array, not {given!r}"
        )
    positions = {normalize("NFC", name): position for position, name in enumerate(names)}
    positions |= {name: position for position, name in enumerate(names)}
    for label, value in split_pairs(given, list(positions), option) if isinstance(given, str) else given.items():
        spellings = str(label), normalize("NFC", str(_builtin(label)))
        if (name := next((each for each in spellings if each in positions), None)) is None:
            raise InputError(f"{option} names {label!r}, which is no {noun}: {_hint(spellings[1], shown or names)}")
        yield positions[name], value


def split_pairs(text: str, names: Sequence[str], option: str) -> Iterator[tuple[str, str]]:
    """Yield the text of each name and value. Commas, semicolons or spaces stand between the pairs.

    A pair is cut at its first `=`, so `CO2=>=7.5` sets CO2. Only one of `names` that itself holds `=`, a comma or a
    semicolon, such as `city=Oslo` or `(2, 3)`, is kept whole.
    """
    whole = sorted((name for name in names if re.search("[=,;]", name) and name in text), key=len, reverse=True)
    known = "".join(f"{re.escape(name)}|" for name in whole)
    end_of_value = rf"\s*(?:[,;]|$)|\s+(?:{known}[^,;=]+)\s*="
    pair = re.compile(rf"({known}[^=]+?)\s*=\s*([^\s,;][^,;]*?)(?={end_of_value})[\s,;]*")
    start = len(text) - len(re.sub(r"^[\s,;]+", "", text))
    while start < len(text):
        if not (match := pair.match(text, start)):
            raise InputError(f"{option} must look like 'x1=1,x4=0', but has {quoted(text[start:])}")
        yield match[1], match[2]
        start = match.end()


def _builtin(label: object) -> object:
    """Inside a tuple, NumPy's numbers print with their type, though the label is the same."""
    if isinstance(label, tuple):
        return tuple(map(_builtin, label))
    return label.item() if isinstance(label, np.generic) else label


def _hint(name: str, names: Sequence[str]) -> str:
    if not names:
        return "there are none"
    close = difflib.get_close_matches(name, names, n=1) if len(names) > 8 else []
    return f"the names are {listed(names)}" + (f". Did you mean {close[0]}?" if close else "")
