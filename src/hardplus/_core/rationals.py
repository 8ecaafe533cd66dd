"""A source's own numbers, and the floats nearest to them."""

import math
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from numbers import Integral, Rational

import numpy as np

from hardplus._core.arrays import Floats, read_only
from hardplus._core.errors import InputError

Exact = int | Fraction
# None forbids.
Value = Exact | None

_COMPUTED_DIGITS = 15
# The most that a small fraction's numerator times its denominator can be. One float in 100,000 is near one by chance.
_SMALL_FRACTION = 10**10
_MAX_EXPONENT = 400


def as_exact(number: object, name: str) -> Exact:
    """Return the very number that was given, whatever its type."""
    try:
        if isinstance(number, Rational | np.bool_):
            return Fraction(int(number)) if isinstance(number, Integral | np.bool_) else Fraction(number)
        if isinstance(number, float | np.floating | Decimal) and abs(Decimal(str(number)).adjusted()) < _MAX_EXPONENT:
            return Fraction(*number.as_integer_ratio())
    except (ValueError, OverflowError) as error:
        raise InputError(f"{name} is {number}, but must be finite") from error
    raise InputError(f"{name} must be one real number in the range of float64, not {number!r}")


def as_meant(number: object, name: str) -> Exact:
    """As `as_exact`, but a float means its shortest decimal, so that 0.1 + 0.2 <= 0.3 holds.

    Nobody types 15 digits, so such a float was computed. It stands for a small fraction next to it, if there is one.
    """
    exact = as_exact(number, name)
    if not isinstance(number, float | np.floating):
        return exact
    decimal = Decimal(str(number))
    if len(decimal.normalize().as_tuple().digits) < _COMPUTED_DIGITS:
        return Fraction(decimal)
    simple = Fraction(exact).limit_denominator(1 + math.isqrt(_SMALL_FRACTION // abs(Fraction(exact))))
    return simple if abs(simple - exact) <= 2 * math.ulp(number) else Fraction(decimal)


def rounded(values: Iterable[Value]) -> tuple[Floats, float]:
    """Return the nearest floats, with -inf for None, and a bound on the error of each."""
    pairs = [(-math.inf, 0.0) if value is None else nearest(value) for value in values]
    floats = np.array([value for value, _ in pairs], dtype=np.float64)
    return read_only(floats), max((error for _, error in pairs), default=0.0)


def nearest(number: Exact) -> tuple[float, float]:
    """Return the nearest float, and a bound on its error."""
    try:
        value = float(number)
    except OverflowError as error:
        raise InputError("a log-weight is beyond the range of float64") from error
    is_exact = value.as_integer_ratio() == number.as_integer_ratio()
    return value, 0.0 if is_exact else max(math.ulp(value) / 2, math.ulp(0.0))
