"""A gap by a local argument: wherever a constraint is violated, flipping one of its variables raises g."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from flint import fmpq
from scipy import sparse

from hardplus._checker.auxiliary import Band
from hardplus._checker.bounds import InvalidStepError, require
from hardplus._checker.intervals import ZERO, exact
from hardplus._checker.quadratic import as_matrix
from hardplus._core.arrays import Floats
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Network
from hardplus._core.terms import Clauses, Comparison, Equation, Polynomial, Term


@dataclass(frozen=True)
class Repairs:
    # It sets the Lagrange multipliers. Any is sound, and the model's own does best.
    penalty: float = 0.0

    def least_gain(self, model: Network, target: FactorGraph) -> fmpq | None:
        return min(self.gains(*as_matrix(model)[1:], target.terms), default=None)

    def gains(self, linear: Floats, couplings: "sparse.csr_array[np.float64]", terms: Sequence[Term]) -> Iterator[fmpq]:
        """Yield numbers, the least of which some flip gains in each forbidden state of a quadratic function."""
        require(0 <= self.penalty < np.inf, "its penalty is out of range")
        weights = dict(couplings.todok().items())
        least, most = linear + couplings.minimum(0).sum(axis=1), linear + couplings.maximum(0).sum(axis=1)

        def gain(literal: int, given: Sequence[int] = (), pulls: Sequence[tuple[int, fmpq]] = ()) -> fmpq:
            """Bound the gain of making a literal false, where the given ones hold, less each pull times its bit."""
            bit, sign = abs(literal) - 1, -1 if literal > 0 else 1
            worst = exact(float(sign * (most if literal > 0 else least)[bit]))
            for other in given:
                weight = exact(float(sign * weights.get((bit, abs(other) - 1), 0)))
                worst += (weight if other > 0 else ZERO) - min(weight, ZERO)
            for other, pull in pulls:
                weight = exact(float(sign * weights.get((bit, other - 1), 0)))
                worst += min(weight - pull, ZERO) - min(weight, ZERO)
            return worst

        for term in terms:
            if isinstance(term, Clauses):
                yield from (max((gain(literal, cube) for literal in cube), default=ZERO) for cube in term.cubes)
            elif isinstance(term, Comparison):
                for steps, start in _excesses(term):
                    # Some variable then raises the excess. Which one is not known, so each must gain by a flip.
                    require(start + sum(min(step, 0) for step in steps.values()) < 0, "a constraint never holds")
                    for variable, own in steps.items():
                        multiplier = exact(self.penalty) * abs(own) * (2 if isinstance(term, Equation) else 1)
                        pulls = [(other, multiplier * step) for other, step in steps.items() if other != variable]
                        yield gain(variable if own > 0 else -variable, pulls=pulls) - multiplier * (start + max(own, 0))
            else:
                require(isinstance(term, Polynomial), "a term is no clause and no comparison")


def _excesses(term: Comparison) -> Iterator[tuple[dict[int, int], int]]:
    """Yield a linear sum for each way to violate a term. It is not negative just where the term is violated so."""
    if (linear := term.linear_form()) is None:
        raise InvalidStepError("a comparison is not linear")
    steps, at_zero = linear
    sides = [({variable: -step for variable, step in steps.items()}, -at_zero - 1)]
    if isinstance(term, Equation | Band):
        sides.append((steps, at_zero - (2 if isinstance(term, Band) else 1)))
    return (side for side in sides if side[1] + sum(max(step, 0) for step in side[0].values()) >= 0)
