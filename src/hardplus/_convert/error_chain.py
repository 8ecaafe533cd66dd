"""Takes a model through conversions, or compiles it afresh, and has the checker bound the error of each step."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from threadpoolctl import threadpool_limits

from hardplus._bounds.table import all_bounds, strongest
from hardplus._checker.bounds import Proof
from hardplus._checker.verdict import total_error
from hardplus._compiler.portfolio import Portfolio, default_budget
from hardplus._convert.units import Converter, Tolerance
from hardplus._core.arrays import numbered_states
from hardplus._core.claim import Claim
from hardplus._core.errors import LimitError
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._core.terms import Table
from hardplus._fitting.problem import CompileOptions
from hardplus._model import RBM
from hardplus._prover.distances import proven_distance, proven_error
from hardplus._prover.restatements import as_ridge, as_short_polynomial, as_signed_counts
from hardplus._prover.witness import find_witness

# The share of the error that the last of two conversions may need. Snapping to a grid takes far less, as a rule.
_LAST_SHARE = 2.0**-10
# The bound from end to end is preferred while it is within this factor of the sum over the steps.
_NEARLY = 1.01
_MAX_TABULATED = 20


@dataclass(frozen=True)
class ErrorChain:
    """A source and the model after each step. The last is proved to be within `error` of the first."""

    models: tuple[RBM, ...]
    error: float = 0.0

    @property
    def model(self) -> RBM:
        return self.models[-1]

    def to(self, model: RBM, known_error: float | None = None) -> "ErrorChain":
        """Add a step. `known_error` is a bound on it that the checker has proved another way."""
        error = min(proven_distance(model, self.model), math.inf if known_error is None else known_error)
        if error == math.inf:
            raise LimitError("the model's numbers are too large for the error to be bounded in float64")
        return ErrorChain((*self.models, model), total_error(self.error, error))

    def from_end_to_end(self, limit: float) -> "ErrorChain":
        """Prefer the bound that `verify` finds from the two ends alone, unless it is much weaker."""
        if len(self.models) <= 2:
            return self
        direct = proven_distance(self.model, self.models[0])
        is_enough = direct <= max(self.error, min(limit, _NEARLY * self.error))
        return ErrorChain((self.models[0], self.model), direct) if is_enough else self


def converted(source: RBM, converters: Sequence[Converter], tolerance: Tolerance) -> ErrorChain:
    """Take the first result of each converter that keeps the error within the tolerance."""
    chain = ErrorChain((source,))
    for position, converter in enumerate(converters, start=1):
        limit, least = tolerance.eps * (1 if position == len(converters) else 1 - _LAST_SHARE), math.inf
        for candidate in converter(chain.model, tolerance._replace(eps=limit - chain.error)):
            longer = chain.to(candidate)
            if longer.error <= limit:
                break
            least = min(least, longer.error)
        else:
            # Thresholds are snapped to the final number format, and the caller answers for that rounding.
            if not (candidate.activation.is_step and tolerance.rounding.is_lossy):
                raise LimitError(f"the least error proven is {least:.3g}, above {tolerance.eps:g}")
        chain = longer
    return chain


def recompiled(source: RBM, activation: Activation, eps: float) -> ErrorChain:
    """Compile the source's g as a target. The checker charges that target's distance from g as its rounding."""
    target, claim = _as_target(source, eps), Claim("eps", eps)
    options = CompileOptions(target, claim, activation, "auto", "units", math.inf, math.inf, seed=0)
    # Threads would change the order of sums, and with it the course of a search.
    with threadpool_limits(1):
        witness = find_witness(target)
        portfolio = Portfolio(options, source.names, witness)
        portfolio.search(strongest(all_bounds(target, claim, activation, witness=witness)).units, default_budget())
        if portfolio.best is None:
            raise portfolio.failure()
    model, verdict = portfolio.best
    return ErrorChain((source,)).to(replace(model, certificate=None), verdict.error_bound)


def _as_target(source: RBM, eps: float) -> FactorGraph:
    for graph, proof in _restatements(source):
        if (error := proven_error(source, graph, proof)) <= eps / 2:
            return replace(graph, rounding=error)
    if source.visible <= _MAX_TABULATED:
        raise LimitError(f"float64 cannot hold its values within {eps:g}")
    raise LimitError(
        f"{source.visible} variables are too many for a table ({_MAX_TABULATED} at most), "
        "and it is neither symmetric nor a short polynomial"
    )


def _restatements(source: RBM) -> Iterator[tuple[FactorGraph, Proof | None]]:
    """Yield targets near the source's g, the shortest first. A table is proved by visiting its states."""
    for restate in (as_ridge, partial(as_short_polynomial, parts=1)):
        if (found := restate(source)) is not None:
            yield found.target, found.proof_for(source)
    if (visible := source.visible) <= _MAX_TABULATED:
        table = Table(source.log_weight(numbered_states(0, 1 << visible, visible)), tuple(range(1, visible + 1)))
        yield FactorGraph(visible, (table,)), None
    elif (counts := as_signed_counts(source)) is not None:
        yield counts
