"""The list of bounds. Each is a function that yields what it finds, or nothing if it is about other targets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hardplus._bounds.counting import counting, theorem_8
from hardplus._bounds.curvature import curvature
from hardplus._bounds.edges import edges
from hardplus._bounds.entropy import dual_total_correlation
from hardplus._bounds.findings import Finding, Silent
from hardplus._bounds.matching import matching
from hardplus._bounds.modes import modes
from hardplus._bounds.paper import theorem_9, theorem_10, theorem_17
from hardplus._bounds.problem import Problem
from hardplus._bounds.rank import rank
from hardplus._bounds.slopes import slopes
from hardplus._bounds.spectral import spectral
from hardplus._bounds.staircase import staircase
from hardplus._bounds.views import CHEAP, THOROUGH, Effort, views_of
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
    find: Callable[[Problem], Iterable[Finding]]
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


def all_bounds(
    target: FactorGraph,
    claim: Claim,
    activation: Activation,
    max_weight: float | None = None,
    max_output: float | None = None,
    witness: Bits | None = None,
    efforts: Iterable[Effort] = (THOROUGH, CHEAP),
) -> list[Bound]:
    """Try every bound. Sub-cubes of a large target are taken around `witness`, which had best be an allowed state.

    Each effort looks at other parts of the target.
    """
    # Infinite ends of intervals pass through the arithmetic on purpose.
    with np.errstate(all="ignore"):
        question = target, claim, activation, max_weight, max_output
        problems = [Problem(*question, views_of(target, claim, witness, effort), effort) for effort in efforts]
        found = (_best(row, problems) for row in BOUNDS)
        return [bound for bound in found if bound is not None]


def strongest(bounds: Iterable[Bound]) -> Bound:
    return max((bound for bound in bounds if bound.applies), key=lambda bound: bound.units)


def _best(row: _Row, problems: list[Problem]) -> Bound | None:
    findings, problem = [finding for problem in problems for finding in row.find(problem)], problems[0]
    if not findings and not row.is_specific:
        return None
    best = max(findings, key=lambda finding: finding.units, default=Finding(0, ""))
    reason = best.reason if best.units else "says nothing of this target at this size"
    if isinstance(best, Silent):
        reason = f"says nothing: {best.reason}"
    limits = {"weights": problem.max_weight, "outputs": problem.max_output} if row.uses_limits else {}
    stated = [f"{name} at most {limit:g}" for name, limit in limits.items() if limit is not None]
    assumptions = [f"{problem.activation} units", str(problem.claim), *(stated or ["any weights"]), best.extra]
    return Bound(row.name, best.units, ", ".join(filter(None, assumptions)), reason, row.is_specific and not best.extra)
