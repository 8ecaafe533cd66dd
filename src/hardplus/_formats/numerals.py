"""Numbers as people write them, read exactly."""

import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

from hardplus._core.errors import InputError
from hardplus._support.wording import quoted
from hardplus._targets.numbers import Exact

# For a count that has no limit of its own, since nothing is allocated by it.
MAX_COUNT = 10**18
_MAX_LENGTH = 1000
# Beyond float64 either way, and still cheap as a fraction.
_MAX_EXPONENT = 1000
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_FRACTION = re.compile(r"([+-]?[0-9]+)/([1-9][0-9]*)")
_LITERAL = re.compile(r"[+-]?0{0,20}[1-9][0-9]{0,17}|0")


def _style(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:e[+-]?[0-9]{{1,9}})?", re.IGNORECASE)


_STYLES = {".": _style(".", ","), ",": _style(",", ".")}
_PLAIN = {
    ".": str.maketrans("", "", "," + _SPACES),
    ",": str.maketrans(",", ".", "." + _SPACES),
}


def is_number(text: str) -> bool:
    return len(text) <= _MAX_LENGTH and any(style.fullmatch(text) for style in _STYLES.values())


def decimal_mark(cells: Sequence[tuple[int, str]]) -> str:
    """Tell from all of a file's numbers, each with its line, whether its decimal mark is a point or a comma."""
    commas = [(line, text) for line, text in cells if "," in text and is_number(text)]
    if not commas:
        return "."
    for _, text in cells:
        if is_number(text) and len(marks := [mark for mark, style in _STYLES.items() if style.fullmatch(text)]) == 1:
            return marks[0]
    raise ambiguous(*commas[0])


def ambiguous(line: int, text: str) -> InputError:
    return InputError(
        f"{quoted(text)} may have decimals or grouped thousands: write it without grouping, or with a fourth decimal",
        line=line,
    )


def read_decimal(text: str, what: str, line: int, mark: str = ".") -> Decimal:
    if len(text) > _MAX_LENGTH or not _STYLES[mark].fullmatch(text):
        advice = f", since other numbers here have {mark!r} before their decimals" if is_number(text) else ""
        raise InputError(f"expected {what}, not {quoted(text)}{advice}", line=line)
    return Decimal(text.translate(_PLAIN[mark]))


def read_exact(text: str, what: str, line: int, mark: str | None = None) -> Exact:
    """Read one number. Without a `mark`, the number must show its own."""
    if len(text) < 20 and text.isascii() and text.isdigit():
        return int(text)
    number = read_decimal(text, what, line, mark or decimal_mark([(line, text)]))
    if abs(number.adjusted()) > _MAX_EXPONENT:
        raise InputError(f"{quoted(text)} is far beyond the range of float64", line=line)
    fraction = Fraction(number)
    return fraction.numerator if fraction.denominator == 1 else fraction


def read_ratio(text: str, what: str, line: int, mark: str | None = None) -> Exact:
    """Read one number, which may be a fraction such as 1/3."""
    if len(text) <= _MAX_LENGTH and (fraction := _FRACTION.fullmatch(text)):
        return Fraction(int(fraction[1]), int(fraction[2]))
    return read_exact(text, what, line, mark)


def read_literal(text: str, line: int) -> int:
    """Read a literal of DIMACS, or the 0 that ends a list of them."""
    if not _LITERAL.fullmatch(text):
        raise InputError(f"expected a literal or 0, not {quoted(text)}", line=line)
    return int(text)


def read_count(text: str, what: str, line: int, limit: int) -> int:
    """Read a whole number from 0 to `limit`."""
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"expected {what}, not {quoted(text)}", line=line)
    if len(text) > 40 or int(text) > limit:
        raise InputError(f"{what} is {text[:40]}, which is more than the limit of {limit:,}", line=line)
    return int(text)
