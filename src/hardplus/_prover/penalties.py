"""The quadratic penalty of each constraint in a hardware model. The compiler builds it, and the prover expects it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, Literal

from hardplus._checker.auxiliary import Band
from hardplus._checker.bounds import InvalidStepError, require
from hardplus._core.cubes import Cube
from hardplus._core.terms import Clauses, Comparison, Equation, Form, Polynomial, Term


@dataclass(frozen=True)
class Constraint:
    """A factor of a target, as a linear `level`: it holds at level 0, and unless it is an equation also at level 1.

    Forms are sums of monomials here: they hold no negated variable.
    """

    kind: Literal["equation", "inequality", "band", "clause", "gate"]
    place: int
    factor: int
    level: Form
    # Linear sums that are not negative where it holds, or for an equation zero. Each may get a Lagrange multiplier.
    rows: Sequence[Form]
    # A gate's two inputs, and its output.
    wires: Sequence[int] = ()

    @cached_property
    def penalty(self) -> Form:
        """Zero where it holds, and otherwise at least 1: level^2, or else level (level - 1) / 2."""
        constant, is_square = self.level.get((), 0), self.kind == "equation"
        steps = sorted((cube[0], step) for cube, step in self.level.items() if cube)

        def at(level: int) -> int:
            return level * level if is_square else level * (level - 1) // 2

        pairs: Form = {(u, v): (1 + is_square) * a * b for (u, a), (v, b) in combinations(steps, 2)}
        return {(): at(constant), **{(v,): at(constant + step) - at(constant) for v, step in steps}, **pairs}

    @property
    def surcharge(self) -> Form:
        """What a circuit may pay on top: an equation's penalty again, and 2 for each input that a gate's 1 lacks."""
        if self.kind != "gate":
            return self.penalty if self.kind == "equation" else {}
        *inputs, output = self.wires
        return monomials((tuple(sorted((-each, output), key=abs)), 2) for each in inputs if abs(each) != abs(output))


def constraints_of(terms: Sequence[Term]) -> list[Constraint]:
    constraints = []
    for place, term in enumerate(terms):
        if isinstance(term, Clauses):
            for factor, cube in enumerate(term.cubes):
                level = monomials([((), -1), *(((-literal,), 1) for literal in cube)])
                constraints.append(Constraint("clause", place, factor, level, [level]))
        elif isinstance(term, Comparison):
            constraints.append(_of_comparison(term, place))
        elif not isinstance(term, Polynomial):
            raise InvalidStepError("it was written for a target of another shape")
    return constraints


def _of_comparison(term: Comparison, place: int) -> Constraint:
    form = term.form()
    if any(len(cube) > 1 for cube in form):
        is_gate = isinstance(term, Equation) and [*map(len, form)] == [2, 1] and [*form.values()] == [1, -1]
        require(is_gate, "it was written for a target of another shape")
        (x, y), (z,) = form
        rows = [[((x,), 1), ((z,), -1)], [((y,), 1), ((z,), -1)], [((z,), 1), ((x,), -1), ((-y,), 1)]]
        level = monomials([((x,), 1), ((y,), 1), ((z,), -2)])
        return Constraint("gate", place, 0, level, list(map(monomials, rows)), (x, y, z))
    level = monomials(form.items())
    if isinstance(term, Equation):
        return Constraint("equation", place, 0, level, [level])
    if isinstance(term, Band):
        return Constraint("band", place, 0, level, [level, monomials([((), 1), *((c, -s) for c, s in level.items())])])
    # An inequality that always holds has no penalty.
    level = level if extremes(form)[0] < 0 else {}
    return Constraint("inequality", place, 0, level, [level])


def extremes(form: Form) -> tuple[int, int]:
    """Return the least and the greatest value of a sum, as if its cubes were independent."""
    constant, steps = form.get((), 0), [step for cube, step in form.items() if cube]
    return constant + sum(min(step, 0) for step in steps), constant + sum(max(step, 0) for step in steps)


def monomials(summands: Iterable[tuple[Cube, Any]]) -> dict[Cube, Any]:
    """Add up short cubes with their coefficients, and put 1 - x for each negated variable."""
    total: dict[Cube, Any] = defaultdict(int)
    for cube, coefficient in summands:
        parts: list[tuple[Cube, Any]] = [((), coefficient)]
        for literal in cube:
            products = [((*part, abs(literal)), size if literal > 0 else -size) for part, size in parts]
            parts = products if literal > 0 else parts + products
        for part, size in parts:
            total[part] += size
    return {cube: coefficient for cube, coefficient in total.items() if coefficient}
