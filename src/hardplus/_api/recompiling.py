"""Compiles a model's function afresh, where no conversion goes unit by unit."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from hardplus._api.compiling import compile
from hardplus._api.trails import Trail
from hardplus._checker.bounds import Proof
from hardplus._core.arrays import numbered_states
from hardplus._core.errors import LimitError
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._core.terms import Table
from hardplus._model import RBM
from hardplus._prover.restatements import as_ridge, as_short_polynomial
from hardplus._prover.verifying import proven_distance, proven_error
from hardplus._targets.target import Target

_MAX_TABULATED = 20


def recompiled(source: RBM, activation: Activation, eps: float, cause: str) -> Trail:
    """`cause` says why nothing simpler serves."""
    try:
        result = compile(_as_target(source, eps), eps=eps, activation=activation)
    except LimitError as error:
        raise LimitError(f"{cause}, and it cannot be recompiled: {error}") from error
    assert result.error_bound is not None
    model = replace(result.model, names=source.names, certificate=None)
    return Trail.start(source).to(model, min(result.error_bound, proven_distance(model, source)))


def _as_target(source: RBM, eps: float) -> Target:
    for graph, proof in _restatements(source):
        if (error := proven_error(source, graph, proof)) <= eps / 2:
            return Target(replace(graph, rounding=error), "a model's log-weight")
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
