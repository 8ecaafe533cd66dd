"""A polynomial with exact coefficients, and an interval for whatever is not polynomial."""

import math
from collections import defaultdict
from collections.abc import Iterable

from flint import fmpq

from hardplus._checker.hints import BadHintError
from hardplus._checker.intervals import NOTHING, ZERO, Interval, exact, or_zero
from hardplus._core.model import RBM
from hardplus._core.terms import Cube

# Cubes up to this width are multiplied out, so they cancel however they were written.
# Wider ones cancel only against the very same cube.
_EXPANDED_WIDTH = 8


class Ledger:
    """Stands for a function that is the sum of its cubes plus, at each state, some number in `slack`."""

    def __init__(self, room: float = math.inf) -> None:
        """`room` is how many cubes products may add. A short hint can ask for more than any memory holds."""
        self._room = room
        self.cubes: dict[Cube, fmpq] = {}
        self.slack = NOTHING

    def add(self, cube: Cube, coefficient: fmpq) -> None:
        total = self.cubes.pop(cube, ZERO) + coefficient
        if total:
            self.cubes[cube] = total

    def add_affine_part(self, model: RBM) -> None:
        self.add((), exact(model.offset))
        for index in model.visible_bias.nonzero()[0].tolist():
            self.add((index + 1,), exact(model.visible_bias[index]))

    def add_product(self, cubes: Iterable[Cube], coefficient: fmpq) -> None:
        literals = {literal for cube in cubes for literal in cube}
        if not any(-literal in literals for literal in literals):
            held = len(self.cubes)
            self.add(tuple(sorted(literals, key=abs)), coefficient)
            self._room -= len(self.cubes) - held
            if self._room < 0:
                raise BadHintError("it multiplies out far more cubes than the model and the target could cancel")

    def add_extension(self, root: Cube, variable: int, coefficient: fmpq) -> None:
        """Add coefficient * root * variable, or the same as root * (1 - not variable) if that leaves less."""
        plain = tuple(sorted((*root, variable), key=abs))
        position = plain.index(variable)
        negated = (*plain[:position], -variable, *plain[position + 1 :])
        if negated in self.cubes and self._left_after(negated, -coefficient) < self._left_after(plain, coefficient):
            self.add(negated, -coefficient)
            self.add(root, coefficient)
        else:
            self.add(plain, coefficient)

    def reduced(self) -> dict[Cube, fmpq]:
        """Return the cubes, with the narrow ones multiplied out."""
        reduced: dict[Cube, fmpq] = defaultdict(fmpq)
        for cube, coefficient in self.cubes.items():
            pieces = [(cube, coefficient)]
            if len(cube) <= _EXPANDED_WIDTH and min(cube, default=1) < 0:
                pieces = _monomials(cube, coefficient)
            for piece, share in pieces:
                reduced[piece] += share
        return reduced

    def enclosure(self) -> Interval:
        """Enclose the function over all states."""
        reduced = self.reduced()
        constant = Interval.point(reduced.pop((), ZERO))
        return sum((or_zero(share) for share in reduced.values() if share), self.slack + constant)

    def _left_after(self, cube: Cube, coefficient: fmpq) -> fmpq:
        return abs(self.cubes.get(cube, ZERO) + coefficient)


def _monomials(cube: Cube, coefficient: fmpq) -> list[tuple[Cube, fmpq]]:
    pieces: list[tuple[Cube, fmpq]] = [((), coefficient)]
    for literal in cube:
        if literal > 0:
            pieces = [((*piece, literal), share) for piece, share in pieces]
        else:
            pieces += [((*piece, -literal), -share) for piece, share in pieces]
    return pieces
