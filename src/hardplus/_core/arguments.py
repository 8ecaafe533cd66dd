"""Checks on the numbers and choices that callers pass."""

import secrets
import sys
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from hardplus._core.errors import InputError

BIT_SPELLINGS = {"0": 0, "1": 1, "false": 0, "true": 1}

Seed = int | np.random.Generator | None


def positive(value: object, name: str) -> float:
    """Return an argument that has to be a positive, finite float64."""
    # NumPy would cast the largest float64 to the scalar's own type, and warn of the overflow.
    if isinstance(value, Real) and (as_builtin := getattr(value, "item", None)):
        value = as_builtin()
    if isinstance(value, bool) or not isinstance(value, Real) or value <= 0 or not value <= sys.float_info.max:
        raise InputError(f"{name} must be a positive, finite number, not {value!r}")
    if float(value) != value:
        raise InputError(f"{name} must be a number that float64 stores exactly, not {value!r}")
    return float(value)


def whole_number(value: object, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def as_seed(seed: Seed) -> int:
    """Return the number that decides a run: the one given, the next of a generator, or for None a fresh one."""
    if seed is None:
        # No more bits than a reader of JSON is sure to keep.
        return secrets.randbits(53)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(1 << 63))
    return whole_number(seed, "seed", 0)


def check_choice(value: str, name: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
