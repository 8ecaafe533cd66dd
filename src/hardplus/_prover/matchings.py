"""Guesses which units of two models belong together: as twins, as parallel units, or as a unit and its thresholds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hardplus._checker.bounds import Proof
from hardplus._checker.chains import Chain, Reversed, Unfolded
from hardplus._checker.matching import MAX_SLOPE, Matching, Multiples, runs
from hardplus._core.arrays import Floats, Ints
from hardplus._model import RBM

_SKETCH_SIZE = 8
_PARALLEL = 1e-9
# Twins may differ by a cast to float32, but not as a softplus unit differs from its best single hinge.
_TWIN_RELATIVE, _TWIN_ABSOLUTE = 1e-5, 1e-3
_NO_UNITS = np.zeros(0, dtype=np.int64)
_NO_MULTIPLES = Multiples(_NO_UNITS, _NO_UNITS, np.zeros(0))


def matchings(model: RBM, source: RBM) -> Iterator[Proof]:
    """Yield proofs of how far a model is from a source, the cheaper first."""
    ours, theirs = model.activation, source.activation
    if model.hidden == source.hidden and ours.is_step == theirs.is_step:
        units = np.arange(model.hidden)
        yield Matching(units, units, _NO_MULTIPLES, _NO_MULTIPLES)
        if ours == theirs and not ours.is_step and _look_alike(model, source):
            return
    if ours.is_step:
        folded = _folded(model)
        yield from (Chain(folded, Unfolded(), proof) for proof in matchings(folded, source))
    elif theirs.is_step:
        yield from map(Reversed, matchings(source, model))
    elif (theirs.is_soft, -source.hidden) >= (ours.is_soft, -model.hidden):
        yield from _by_direction(model, source)
    else:
        yield from map(Reversed, _by_direction(source, model))


def _folded(model: RBM) -> RBM:
    """Return the hardplus network that a threshold network spells out, if it does: each unit heads a run."""
    heads, unit = [], 0
    while unit < model.hidden:
        heads.append(unit)
        weights = model.connections(unit)[1]
        unit += 1 + int(np.sum(np.abs(weights) < model.hidden_bias[unit] + np.maximum(weights, 0).sum()))
    kept = np.array(heads, dtype=np.int64)
    return RBM(model.weights[:, kept], model.visible_bias, model.hidden_bias[kept], model.offset, activation="hardplus")


@np.errstate(all="ignore")
def _by_direction(model: RBM, source: RBM) -> list[Matching]:
    """Pair the twins, and give each other unit the leader among the source's that is nearest in direction."""
    units, partners = _twins(model, source)
    ours, theirs = np.delete(np.arange(model.hidden), units), np.delete(np.arange(source.hidden), partners)
    if len(ours) and not source.hidden:
        return []
    their_leaders = leaders_of(source, theirs)
    among = np.unique(their_leaders) if len(theirs) else np.arange(source.hidden)
    our_leaders = among[_nearest(_directions(model)[ours], _directions(source)[among])] if len(ours) else ours
    multiples = multiples_of(model, ours, source, our_leaders), multiples_of(source, theirs, source, their_leaders)
    return [Matching(units, partners, *multiples)]


@np.errstate(all="ignore")
def multiples_of(model: RBM, units: Ints, source: RBM, leaders: Ints) -> Multiples:
    """Return for each unit the multiple of its leader that is nearest to it."""
    slopes = []
    for run in runs(model, len(units)):
        columns: Any = model.weights[:, units[run]]
        references: Any = source.weights[:, leaders[run]]
        ratios = np.asarray((columns * references).sum(axis=0) / (references * references).sum(axis=0))
        slopes.append(np.where(np.abs(ratios) < MAX_SLOPE, ratios, 0.0))
    return Multiples(units, leaders, np.concatenate(slopes))


def _look_alike(model: RBM, other: RBM) -> bool:
    """Whether two models of one size seem to have the same units in the same order."""
    ours, theirs = _sketches(model, with_bias=True), _sketches(other, with_bias=True)
    return bool(np.abs(ours - theirs).sum() <= np.abs(theirs).sum() / 4)


def _twins(model: RBM, other: RBM) -> tuple[Ints, Ints]:
    """Return units of each model that are nearly the same, in pairs."""
    if not model.hidden or not other.hidden:
        return _NO_UNITS, _NO_UNITS
    ours = _sketches(model, with_bias=True)
    kinds, their_kinds = np.unique(_sketches(other, with_bias=True), axis=0, return_inverse=True)
    our_kinds = _nearest(ours, kinds)
    allowance = np.minimum(_TWIN_RELATIVE * np.abs(ours).max(axis=1), _TWIN_ABSOLUTE)
    close = np.flatnonzero(np.abs(ours - kinds[our_kinds]).max(axis=1) <= allowance)
    # Copies of one unit pair off in their order.
    tickets = [kind + len(kinds) * _occurrence(kind) for kind in (our_kinds[close], their_kinds.reshape(-1))]
    _, units, partners = np.intersect1d(tickets[0], tickets[1], return_indices=True)
    return close[units], partners


def leaders_of(model: RBM, units: Ints) -> Ints:
    """Return for each of these units one that stands for all of them that are parallel to it."""
    cells = np.rint(_directions(model)[units] / _PARALLEL).astype(np.int64)
    # The first of about the largest, so that no ratio to it overflows.
    order = np.argsort(-np.frexp(np.abs(_sketches(model, with_bias=False)[units]).max(axis=1))[1], kind="stable")
    _, first, kinds = np.unique(cells[order], axis=0, return_index=True, return_inverse=True)
    return units[order[first[kinds.reshape(-1)]]][np.argsort(order)]


def _sketches(model: RBM, *, with_bias: bool) -> Floats:
    """Project each unit on a few fixed random vectors: shape (hidden, _SKETCH_SIZE)."""
    vectors = np.random.default_rng(0).standard_normal((model.visible + 1, _SKETCH_SIZE))
    return np.asarray(model.weights.T @ vectors[1:] + with_bias * np.outer(model.hidden_bias, vectors[0]))


def _directions(model: RBM) -> Floats:
    sketches = _sketches(model, with_bias=False)
    scales = np.copysign(np.abs(sketches).max(axis=1), sketches[:, 0])
    return np.asarray(sketches / np.where(scales == 0, 1.0, scales)[:, None])


def _nearest(points: Floats, among: Floats) -> Ints:
    from scipy.spatial import KDTree

    return np.asarray(KDTree(among).query(points, p=np.inf)[1], dtype=np.int64)


def _occurrence(values: Ints) -> Ints:
    """Return how often each value has come before."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), dtype=np.int64)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
