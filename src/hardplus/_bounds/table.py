"""The list of bounds. Each is a function that yields what it finds, or nothing if it is about other targets."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hardplus._bounds.correlation import spectral, staircase
from hardplus._bounds.differences import curvature, edges, slopes
from hardplus._bounds.entropy import dual_total_correlation, matching
from hardplus._bounds.modes import modes
from hardplus._bounds.paper import counting, theorem_8, theorem_9, theorem_10, theorem_17
from hardplus._bounds.question import (
    Finding,
    Question,
    Silent,
)
from hardplus._bounds.rank import rank
from hardplus._bounds.relaxing import relaxations_of
from hardplus._core.arrays import Bits
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._support.display import Displayed


@dataclass(frozen=True)
class Bound(Displayed):
    """One argument that a model needs many hidden units.

    Attributes:
        name: the argument's name in docs/theory.md.
        units: no model that meets the assumptions has fewer. 0 where the argument says nothing.
        assumptions: the activation, the claim, the limits on the parameters, and the targets that it is about.
        reason: why, or why it says nothing.
        applies: whether it assumes no more than was asked, and so counts for `lower_bound`.
    """

    name: str
    units: int
    assumptions: str
    reason: str
    applies: bool


class _Row(NamedTuple):
    name: str
    find: Callable[[Question], Iterable[Finding]]
    # A bound on this very target is listed even where it finds nothing.
    is_specific: bool = True
    uses_limits: bool = False


BOUNDS = (
    _Row("modes", modes),
    _Row("dual total correlation", dual_total_correlation),
    _Row("rank", rank),
    _Row("matching", matching),
    _Row("slopes", slopes),
    _Row("edges", edges),
    _Row("spectral", spectral, uses_limits=True),
    _Row("curvature", curvature, uses_limits=True),
    _Row("staircase", staircase, uses_limits=True),
    _Row("Theorem 9", theorem_9, is_specific=False, uses_limits=True),
    _Row("Theorem 10", theorem_10, is_specific=False, uses_limits=True),
    _Row("Theorem 17", theorem_17, is_specific=False, uses_limits=True),
    _Row("Theorem 8", theorem_8, is_specific=False),
    _Row("counting", counting, is_specific=False),
)

# The limits on weights that `least_weight` searches between, to about one part in a hundred.
_LIGHTEST, _HEAVIEST, _BISECTIONS = 1e-4, 1e8, 12


def all_bounds(
    target: FactorGraph,
    claim: Claim,
    activation: Activation,
    max_weight: float | None = None,
    max_output: float | None = None,
    witness: Bits | None = None,
) -> list[Bound]:
    """Try every bound. Sub-cubes of a large target are taken around `witness`, which had best be an allowed state."""
    bounds = []
    # Infinite ends of ranges pass through the arithmetic on purpose.
    with np.errstate(all="ignore"):
        question = Question(target, claim, activation, max_weight, max_output, relaxations_of(target, claim, witness))
        for row in BOUNDS:
            if (bound := _best(row, question)) is not None:
                bounds.append(bound)
                question.known = strongest(bounds).units
    return bounds


def least_weight(target: FactorGraph, claim: Claim, activation: Activation, units: int, witness: Bits | None) -> float:
    """Return a limit on the weights under which the bounds rule out so many units, or 0 if none is found."""
    impossible, possible = 0.0, _HEAVIEST
    with np.errstate(all="ignore"):
        question = Question(target, claim, activation, None, None, relaxations_of(target, claim, witness))
        rows = [row for row in BOUNDS if row.uses_limits and row.is_specific]
        for _ in range(_BISECTIONS):
            question.max_weight = weight = (max(impossible, _LIGHTEST) * possible) ** 0.5
            if any(bound.applies and bound.units > units for row in rows if (bound := _best(row, question))):
                impossible = weight
            else:
                possible = weight
    return impossible


def strongest(bounds: Iterable[Bound]) -> Bound:
    return max((bound for bound in bounds if bound.applies), key=lambda bound: bound.units)


def _best(row: _Row, question: Question) -> Bound | None:
    findings = list(row.find(question))
    if not findings and not row.is_specific:
        return None
    best = max(findings, key=lambda finding: finding.units, default=Finding(0, ""))
    reason = best.reason if best.units or isinstance(best, Silent) else "says nothing of this target at this size"
    limits = {"weights": question.max_weight, "outputs": question.max_output} if row.uses_limits else {}
    stated = [f"{name} at most {limit:g}" for name, limit in limits.items() if limit is not None]
    assumptions = [f"{question.activation} units", str(question.claim), *(stated or ["any weights"]), best.extra]
    return Bound(row.name, best.units, ", ".join(filter(None, assumptions)), reason, row.is_specific and not best.extra)
