"""A source's own numbers, their logarithms, and the floats nearest to them, each with a bound on its error."""

import math
from collections.abc import Iterable
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from fractions import Fraction
from functools import lru_cache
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
_WIDE = Context(prec=25, Emin=MIN_EMIN, Emax=MAX_EMAX)


def as_exact(number: object, name: str) -> Exact:
    """Return the very number that was given, whatever its type."""
    if isinstance(number, float) and math.isfinite(number):
        return Fraction(number)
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


def as_plain(above: int, below: int) -> int | float:
    """Return a quotient as results give it: exactly if it is whole, and otherwise as the nearest float, if any."""
    whole, rest = divmod(above, below)
    return above / below if rest and whole.bit_length() < 1000 else whole


def rounded(values: Iterable[Value | float]) -> tuple[Floats, float]:
    """Return the nearest floats, with -inf for None, and a bound on the error of each."""
    return _gathered([(-math.inf, 0.0) if value is None else nearest(value) for value in values])


def logarithms(numbers: Iterable[Decimal | Fraction | int]) -> tuple[Floats, float]:
    """Return ln of numbers that are not negative, with -inf for zero alone, and a bound on the error of each."""
    return _gathered(list(map(_logarithm, numbers)))


def _gathered(pairs: list[tuple[float, float]]) -> tuple[Floats, float]:
    floats = np.array([value for value, _ in pairs], dtype=np.float64)
    return read_only(floats), max((error for _, error in pairs), default=0.0)


def nearest(number: Exact | float) -> tuple[float, float]:
    """Return the nearest float, and a bound on its error."""
    if type(number) is int and number.bit_length() <= 53:
        return float(number), 0.0
    try:
        value = float(number)
    except OverflowError as error:
        raise InputError("a log-weight is beyond the range of float64") from error
    is_exact = value.as_integer_ratio() == number.as_integer_ratio()
    return value, 0.0 if is_exact else max(math.ulp(value) / 2, math.ulp(0.0))


@lru_cache(maxsize=1024)
def _logarithm(number: Decimal | Fraction | int) -> tuple[float, float]:
    if number == 0 or number == 1:
        return 0.0 if number else -math.inf, 0.0
    near = number if isinstance(number, Decimal) else _WIDE.divide(number.numerator, number.denominator)
    # Outside this range a float loses digits or underflows, which would forbid an allowed state.
    value = math.log(near) if abs(near.adjusted()) < 300 else float(_WIDE.ln(near))
    # Rounding the argument moves the result by about 2^-53, and the C library's log is within one ulp.
    return value, 2.0**-52 + 2 * math.ulp(value)
