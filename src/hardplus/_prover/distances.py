"""Bounds the distance between two models, and hands a proof down from a model to those that were converted from it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hardplus._checker.bounds import Proof, require
from hardplus._checker.chains import Chain, as_target, scaled
from hardplus._checker.enumeration import AllStates
from hardplus._checker.verdict import Statement, Verdict, check
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._model import RBM, as_rbm
from hardplus._prover.counterexamples import scan
from hardplus._prover.restatements import comparisons

# Up to this many states times units, a visit is quick, and gives the true error.
_QUICK_TERMS = 1 << 24
_ANY_ERROR = Claim("eps", 2.0**1022)


class _Link(NamedTuple):
    error: float
    proof: Proof | None


def proven_distance(model: RBM, source: RBM) -> float:
    """Return a proven bound on how far a model's g is from another's, in any state, or else infinity."""
    return _closest(model, source, thorough=False).error


def proven_error(model: RBM, target: FactorGraph, proof: Proof | None = None) -> float:
    """Return the error that a proof shows, or else a visit to every state."""
    verdict = check(Statement(model, target, _ANY_ERROR), proof or _visit(model, target))
    return verdict.error_bound if verdict.verdict == "proved" and verdict.error_bound is not None else math.inf


def is_quick_to_visit(visible: int, hidden: int) -> bool:
    return (hidden + 32) << min(visible, 64) <= _QUICK_TERMS


def links_of(model: RBM, *, thorough: bool) -> list[Proof]:
    """Return for each of a model's sources the best proof that the next model is near it."""
    sources, links = model._carried.sources, []
    for (source, scale), later in zip(sources, [*(each.model for each in sources[1:]), model], strict=True):
        link = _closest(later, as_rbm(scaled(source, scale)), thorough=thorough).proof
        require(link is not None, "the model cannot be compared with the sources that it carries")
        links += [link] if link else []
    return links


def handed_down(proof: Proof, model: RBM, links: Sequence[Proof]) -> Proof:
    """Turn a proof about the first of a model's sources into one about the model."""
    for (source, scale), link in zip(model._carried.sources, links, strict=True):
        proof = Chain(source, link, proof, scale)
    return proof


def _closest(model: RBM, source: RBM, *, thorough: bool) -> _Link:
    best = _Link(math.inf, None)
    for proof in _candidates(model, source, thorough):
        if (error := proven_error(model, as_target(source), proof)) < best.error:
            best = _Link(error, proof)
        if not error:
            break
    return best


def _candidates(model: RBM, source: RBM, thorough: bool) -> Iterator[Proof]:
    yield from comparisons(model, source, thorough=thorough)
    if is_quick_to_visit(model.visible, model.hidden + source.hidden):
        yield _visit(model, as_target(source))


def _visit(model: RBM, target: FactorGraph) -> AllStates:
    doubtful = scan(Statement(model, target, _ANY_ERROR))
    return AllStates(() if isinstance(doubtful, Verdict) else doubtful)
