"""Bounds from how much the bits depend on each other: over the whole cube, and over separate pairs of them."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import entr, expit

from hardplus._bounds.question import (
    Finding,
    Question,
    Silent,
    at_least,
    bits_for,
)
from hardplus._bounds.relaxations import Levels, Pairs, Relaxation, States, log_slack
from hardplus._bounds.relaxing import rounding_of
from hardplus._core.arrays import Floats
from hardplus._core.terms import Polynomial, Table, Term
from hardplus._support.numerics import log_choose

_MOST_PAIRS = 1e6
_Sparse: TypeAlias = "sparse.csr_array[np.float64]"


def dual_total_correlation(question: Question) -> Iterator[Finding]:
    """Given the hidden units the bits are independent, so m is at least their dual total correlation in bits."""
    if not question.activation.is_soft or question.claim.kind != "eps":
        yield Silent("it holds only for softplus units under eps")
        return
    for ranges in question.relaxations:
        assert ranges.spread is not None
        # The total variation between the model and the target.
        distance = float(np.exp(ranges.leak - ranges.log_z)) + math.tanh(ranges.spread / 2)
        if distance <= 0.5:
            bits = _in_nats(ranges) / math.log(2)
            lost = float(_excused_bits(ranges.size, distance))
            reason = (
                f"the target's dual total correlation is {bits:.6g} bits{ranges.place}, "
                f"the error excuses {lost:.3g}, and a unit supplies at most one"
            )
            yield Finding(at_least(bits - lost - 4 * ranges.size * log_slack(ranges.size)), reason)


def _binary_entropy(chance: ArrayLike) -> Floats:
    chance = np.asarray(chance, dtype=np.float64)
    return np.asarray((entr(chance) + entr(1 - chance)) / math.log(2))


def _excused_bits(size: ArrayLike, distance: float) -> Floats:
    """Return how far a total variation of at most 1/2 can move the dual total correlation of `size` bits."""
    return np.asarray(np.multiply(size, distance) + np.add(size, 1) * _binary_entropy(distance))


def _in_nats(ranges: Relaxation) -> float:
    """Return H(x) minus the sum of H(x_i | the rest)."""
    logs, allowed = ranges.low - ranges.log_z, ranges.allowed
    own, shares = logs[allowed], np.exp(logs[allowed] + ranges.log_counts[allowed])

    def surprise(neighbours: Floats) -> Floats:
        return np.logaddexp(0, neighbours - own)

    if isinstance(ranges, States):
        # Sums of plain probabilities are several times as fast, and a state too rare for them adds nothing.
        chances = np.zeros(len(logs))
        chances[allowed] = shares
        sums = (shares + chances[ranges.flipped(allowed, variable)] for variable in range(ranges.size))
        doubts = sum(np.log(np.maximum(each, 1e-300)) for each in sums) - ranges.size * own
    elif isinstance(ranges, Levels):
        padded = np.pad(logs, 1)
        doubts = allowed * surprise(padded[allowed]) + (ranges.size - allowed) * surprise(padded[allowed + 2])
    else:
        # A bit whose partner is 0 changes nothing, and the other pairs then decide the class.
        idle = np.exp(math.log(2) + Pairs.count(ranges.size - 2) - ranges.log_counts)[allowed]
        doubts = ranges.size * (idle * math.log(2) + (1 - idle) * surprise(logs[1 - allowed]))
    return float(shares @ (-own - doubts))


def matching(question: Question) -> Iterator[Finding]:
    """Coupled pairs that share no term are independent once the other bits are fixed, so their bounds add up."""
    terms = question.target.terms
    if question.activation.is_step or question.claim.kind != "eps" or not all(map(_is_local, terms)):
        yield Silent("it holds only for softplus and hardplus units, under eps, where no state is forbidden")
        return
    if not 0 < sum(map(_pairs_in, terms)) <= _MOST_PAIRS:
        return
    rounding = rounding_of(question.target)
    spread = question.claim.size + rounding
    strengths = np.sort(_separate_pairs(*_couplings(terms, question.target.visible), 4 * spread))[::-1] - 4 * rounding
    strengths = strengths[strengths > 4 * spread * (1 + 1e-9)]
    if not len(strengths):
        return
    separate = f"{len(strengths):,} coupled pairs of bits share no term"
    if not question.activation.is_soft:
        yield Finding(len(strengths), f"{separate}, and each doubles the number of modes")
        return
    sizes = np.arange(1, len(strengths) + 1)
    if (distance := math.tanh(spread / 2)) <= 0.5:
        bits = np.cumsum(1 - _binary_entropy(expit(strengths / 2)) - 1e-9) - _excused_bits(2 * sizes, distance)
        yield Finding(at_least(bits.max()), f"{separate}, and their dual total correlations add up")
    # Among the strongest pairs, any `depth` give a singular value that the error cannot hide.
    depth = np.floor(np.fmin(math.log(math.tanh(spread)) / (np.log(np.tanh(strengths / 4)) - 1e-9) - 1e-9, sizes // 2))
    counts = np.where(depth > 0, log_choose(sizes, depth), 0.0)
    yield Finding(bits_for(counts.max(), len(sizes)), f"{separate}, and the ranks of their matrices multiply")


def _is_local(term: Term) -> bool:
    return isinstance(term, Polynomial) or (isinstance(term, Table) and term.values.min() > -np.inf)


def _pairs_in(term: Term) -> float:
    """Return about how many pairs of variables could be looked at in the time that this term takes."""
    return 100 + float(np.sum(term.cubes.widths**2)) if isinstance(term, Polynomial) else 3 * (1 + len(term.scope)) ** 2


def _couplings(terms: tuple[Term, ...], visible: int) -> tuple[_Sparse, _Sparse]:
    """Return each pair's interaction where the other bits are 0, above the diagonal, and which pairs share a term."""
    entries = [
        (first - 1, second - 1, _table_coupling(term, first, second))
        for term in terms
        if isinstance(term, Table)
        for first, second in combinations(term.scope, 2)
    ]
    rows, columns, values = np.reshape(entries, (-1, 3)).T
    places, shape = (rows.astype(np.int64), columns.astype(np.int64)), (visible, visible)
    couplings = sparse.csr_array((values, places), shape=shape)
    shared = sparse.csr_array((np.ones(len(values)), places), shape=shape)
    for term in terms:
        if isinstance(term, Polynomial):
            literals, starts = term.cubes.literals, term.cubes.starts
            signs = sparse.csr_array(
                (np.sign(literals), np.abs(literals) - 1, starts), shape=(len(starts) - 1, visible)
            )
            ones, zeros = signs.maximum(0), signs.minimum(0)
            # A cube counts for a pair if the pair holds all of its positive literals.
            for count, left, right in [(0, zeros, zeros), (1, ones, zeros), (1, zeros, ones), (2, ones, ones)]:
                weights = sparse.diags_array(term.coefficients * (ones.sum(axis=1) == count))
                couplings = couplings + left.T @ weights @ right
            shared = shared + abs(signs).T @ abs(signs)
    return sparse.csr_array(sparse.triu(couplings, 1)), sparse.csr_array(shared + shared.T)


def _table_coupling(table: Table, first: int, second: int) -> float:
    one, other = (1 << (len(table.scope) - 1 - table.scope.index(variable)) for variable in (first, second))
    return float(table.values[one + other] + table.values[0] - table.values[one] - table.values[other])


def _separate_pairs(couplings: _Sparse, shared: _Sparse, least: float) -> Floats:
    """Take pairs greedily, strong ones with few neighbours first, and return the sizes of their couplings."""
    pairs, degrees = couplings.tocoo(), np.diff(shared.indptr)
    sizes = np.abs(pairs.data)
    order = np.argsort(-np.tanh(sizes / 4) / (degrees[pairs.row] + degrees[pairs.col]), kind="stable")
    order = order[sizes[order] > least]
    blocked, taken = np.zeros(len(degrees), dtype=bool), []
    for pair, first, second in zip(order.tolist(), pairs.row[order].tolist(), pairs.col[order].tolist(), strict=True):
        if not blocked[first] and not blocked[second]:
            taken.append(pair)
            for variable in (first, second):
                blocked[shared.indices[shared.indptr[variable] : shared.indptr[variable + 1]]] = True
    return np.asarray(sizes[np.array(taken, dtype=np.int64)])
