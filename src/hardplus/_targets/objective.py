"""What a source asks to minimise or maximise, in its own sign and units, and in exact arithmetic."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits, Mask, read_only
from hardplus._core.cubes import Renumbering, Signs, as_signs
from hardplus._core.terms import Cases, Polynomial, Ridge, Table, Term
from hardplus._targets.numbers import Exact, Value, rounded

LOG_WEIGHT = "log-weight"
# Sums of up to 2^29 digits of this size are exact in float64.
_DIGIT_BITS = 24


class Quotients(NamedTuple):
    """A number for each of some states: Python integers over one denominator."""

    above: NDArray[Any]
    below: int
    is_known: Mask


class Part(NamedTuple):
    """A summand of an objective: a term, with other numbers in place of its own.

    Attributes:
        numbers: one for each coefficient of a `Polynomial`, or each value of a `Ridge`, `Table` or `Cases`, with None
            where that forbids. Without them, the term's own floats count.
    """

    term: Term
    numbers: Sequence[Value] | None = None

    @property
    def exact(self) -> Sequence[Value]:
        """The numbers, whether given or the term's own. A model has none."""
        if self.numbers is not None:
            return self.numbers
        term = self.term
        own = term.values if isinstance(term, Ridge | Table | Cases) else term.numbers
        return [None if value == -math.inf else Fraction(value) for value in own.tolist()]

    def in_floats(self) -> Term:
        """Return the part as a term of its own, to the nearest floats."""
        if self.numbers is None:
            return self.term
        floats, _ = rounded(self.numbers)
        if isinstance(self.term, Polynomial):
            return replace(self.term, coefficients=floats)
        assert isinstance(self.term, Ridge | Table | Cases)
        return replace(self.term, values=floats)

    def times(self, factor: Exact) -> "Part":
        return self if factor == 1 else Part(self.term, [each and each * factor for each in self.exact])

    def renumbered(self, numbers: Renumbering) -> "Part":
        if self.numbers is None or not isinstance(self.term, Table):
            return Part(self.term.renumbered(numbers), self.numbers)
        places = _with_places(self.term).renumbered(numbers).values.astype(np.int64).tolist()
        return Part(self.term.renumbered(numbers), [self.numbers[place] for place in places])

    def at(self, signs: Signs) -> Quotients:
        if isinstance(self.term, Polynomial):
            return _totals(self.term, [each or 0 for each in self.exact], signs)
        values = self.term.evaluate(signs)
        keys = values
        if self.numbers is not None and isinstance(self.term, Ridge | Table | Cases):
            keys = _with_places(self.term).evaluate(signs)
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        exact = np.where(values[firsts] > -math.inf, values[firsts], 0.0).tolist()
        if self.numbers is not None and keys is not values:
            # Where no case holds, the value is the default.
            places = keys[firsts].astype(np.int64).tolist()
            exact = [(self.numbers[at] or 0) if at >= 0 else own for at, own in zip(places, exact, strict=True)]
        above, below = over_one_denominator(exact)
        return Quotients(above[kinds], below, values > -math.inf)


@dataclass(frozen=True, eq=False)
class Objective:
    """The sum of `parts`, such as an "energy". On allowed states f is `scale` times that, but for rounding.

    For a source that states log-weights, or only constraints, it is f itself.

    Attributes:
        is_maximised: what the source asks for. A negative beta asks for the opposite, which `sign` heeds.
    """

    name: str = LOG_WEIGHT
    beta: float = 1.0
    is_maximised: bool = False
    parts: tuple[Part, ...] = ()

    @property
    def is_log_weight(self) -> bool:
        return self.name == LOG_WEIGHT

    @property
    def scale(self) -> Exact:
        """The log-weight of one unit of the objective."""
        size = Fraction(1 if self.is_log_weight else self.beta if self.is_maximised else -self.beta)
        return size.numerator if size.denominator == 1 else size

    @property
    def sign(self) -> int:
        """1 if higher is better, and -1 if lower is. At a beta of 0, that is as the source asks."""
        return 1 if self.scale > 0 or (self.scale == 0 and self.is_maximised) else -1

    def __str__(self) -> str:
        if self.beta < 0:
            return f"f = {float(self.scale)!r} * {self.name}, so {'higher' if self.sign > 0 else 'lower'} is likelier"
        if self.is_maximised:
            return f"f = {self.beta!r} * {self.name}, which is to be maximised"
        factor = "" if self.beta == 1 else f"{self.beta!r} * "
        return f"f = -{factor}{self.name}" + ", so lower is likelier" * (self.beta > 0)

    def at(self, states: Bits) -> list[Fraction | None]:
        """Return the value in each state, allowed or not, or None where a table of values has no entry for it."""
        above, below, is_known = self.quotients(states)
        return [Fraction(each, below) if known else None for each, known in zip(above, is_known, strict=True)]

    def quotients(self, states: Bits) -> Quotients:
        """As `at`, in a form that suits many states."""
        signs = as_signs(states)
        above, below, is_known = np.zeros(len(states), dtype=object), 1, np.ones(len(states), dtype=bool)
        for part in self.parts:
            more = part.at(signs)
            common = math.lcm(below, more.below)
            above = above * (common // below) + more.above * (common // more.below)
            below, is_known = common, is_known & more.is_known
        return Quotients(above, below, is_known)

    def renumbered(self, numbers: Renumbering) -> "Objective":
        return replace(self, parts=tuple(part.renumbered(numbers) for part in self.parts))


def log_weight_of(terms: Iterable[Term]) -> Objective:
    """Return f, as it is stored, as the objective."""
    return Objective(parts=tuple(Part(term) for term in terms if term.has_values))


def joint_objective(objectives: Sequence[Objective]) -> Objective:
    """Return the sum: of the costs if they are all in the same sense and at the same beta, and otherwise of f."""
    stated = [each for each in objectives if each.parts or not each.is_log_weight]
    if len({(each.is_log_weight, each.beta, each.is_maximised) for each in stated}) == 1:
        name = stated[0].name if len({each.name for each in stated}) == 1 else "objective"
        return replace(stated[0], name=name, parts=tuple(part for each in stated for part in each.parts))
    return Objective(parts=tuple(part.times(each.scale) for each in stated for part in each.parts))


def _with_places(term: Ridge | Table | Cases) -> Ridge | Table | Cases:
    """Return a term that gives the place of this one's value, and -1 for a default."""
    places = read_only(np.arange(len(term.values), dtype=np.float64))
    return replace(term, values=places, default=-1.0) if isinstance(term, Cases) else replace(term, values=places)


def over_one_denominator(numbers: Iterable[Exact | float]) -> tuple[NDArray[Any], int]:
    """Return the numerators, as Python integers, and the least common denominator."""
    ratios = [each.as_integer_ratio() for each in numbers]
    common = math.lcm(*{below for _, below in ratios})
    return np.array([above * (common // below) for above, below in ratios], dtype=object), common


def _totals(term: Polynomial, coefficients: Sequence[Exact], signs: Signs) -> Quotients:
    """Add up exactly, as whole numbers over one denominator, a digit at a time."""
    whole, below = over_one_denominator(coefficients)
    sizes, totals = np.abs(whole), np.zeros(signs.shape[1], dtype=object)
    shifts = range(0, int(sizes.max(initial=1)).bit_length(), _DIGIT_BITS)
    digits = np.array([np.sign(whole) * (sizes >> shift & (1 << _DIGIT_BITS) - 1) for shift in shifts], dtype=float)
    sums = np.zeros((len(shifts), signs.shape[1]))
    for run, holds in term.cubes.holding(signs):
        sums += digits[:, run] @ holds
    for shift, row in zip(shifts, sums, strict=True):
        totals += row.astype(np.int64).astype(object) << shift
    return Quotients(totals, below, np.ones(len(totals), dtype=bool))
