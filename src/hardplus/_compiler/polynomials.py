"""The terms that are sums of cubes already."""

from collections.abc import Iterator

import numpy as np

from hardplus._compiler.goal import Goal
from hardplus._compiler.parts import Option, Piece, collect
from hardplus._core.cubes import Cubes
from hardplus._core.terms import Clauses, Polynomial


def polynomial_options(term: Polynomial, goal: Goal) -> Iterator[Option[Piece]]:
    # A margin is about which states are allowed, and a polynomial allows all.
    summands = [] if goal.is_margin else list(zip(term.cubes, term.coefficients.tolist(), strict=True))
    yield Option(0, chain_work(term.cubes), lambda: Piece(collect(([cube], value) for cube, value in summands)))


def clause_options(term: Clauses, goal: Goal) -> Iterator[Option[Piece]]:
    def build() -> Piece:
        return Piece(collect(([cube], -goal.penalty) for cube in term.cubes), hint={"penalty": goal.penalty})

    yield Option(0, chain_work(term.cubes), build)


def chain_work(cubes: Cubes) -> float:
    """A cube of width k may take a unit at each width below, so about k^2 / 2 literals."""
    widths = np.diff(cubes.starts).astype(np.float64)
    return float(widths @ (widths + 1)) / 2
