"""Phrases that messages and summaries share. It imports no numerics, so the command line can start with it."""

from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

_NAMES_SHOWN, _PAIRS_SHOWN = 8, 64


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + "s" * (count != 1)


def listed(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= _NAMES_SHOWN else [*names[: _NAMES_SHOWN - 2], "...", names[-1]])


def as_pairs(values: Mapping[Any, Any] | None) -> str | None:
    """Return a state in the user's variables, unless that only says again what its bits x1 ... xn are."""
    named = list((values or {}).items())
    if all(label == f"x{number}" and value in (0, 1) for number, (label, value) in enumerate(named, start=1)):
        return None
    pairs = [f"{label}={'(no valid code)' if value is None else value}" for label, value in named[:_PAIRS_SHOWN]]
    return ", ".join(pairs) + ", ..." * (len(named) > _PAIRS_SHOWN)


def quoted(text: str) -> str:
    """Quote a piece of input for a message, cut short and with control characters escaped."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def shortened(bound: float | None, *, upward: bool) -> str | None:
    """Return a bound in three digits, rounded so that it is still a bound."""
    if bound is None:
        return None
    return f"{float(Context(prec=3, rounding=ROUND_CEILING if upward else ROUND_FLOOR).create_decimal(bound)):g}"


def printable(text: str) -> str:
    """Escape what a file's name or content could use to steer a terminal, or to reorder the text around it."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
