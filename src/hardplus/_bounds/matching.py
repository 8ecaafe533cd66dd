"""Coupled pairs of bits that share no term are independent once the other bits are fixed, so their bounds add up."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.special import expit

from hardplus._bounds.entropy import binary_entropy, excused_bits
from hardplus._bounds.findings import Finding, Silent, at_least, bits_for
from hardplus._bounds.magnitudes import rounding_of
from hardplus._bounds.problem import Problem
from hardplus._core.arrays import Floats
from hardplus._core.terms import Polynomial, Table, Term
from hardplus._support.numerics import log_choose

# What looking at one pair of variables costs, in array entries.
_PAIR_COST = 400

_Pairs: TypeAlias = "sparse.csr_array[np.float64]"


def matching(problem: Problem) -> Iterator[Finding]:
    terms = problem.target.terms
    if problem.activation == "threshold" or problem.claim.kind != "eps" or not all(map(_is_local, terms)):
        yield Silent("it holds only for softplus and hardplus units, under eps, where no state is forbidden")
        return
    if not 0 < _PAIR_COST * sum(map(_pairs_in, terms)) <= problem.effort.entries:
        return
    rounding = rounding_of(problem.target)
    spread = problem.claim.size + rounding
    strengths = np.sort(_separate_pairs(*_couplings(terms, problem.target.visible), 4 * spread))[::-1] - 4 * rounding
    strengths = strengths[strengths > 4 * spread * (1 + 1e-9)]
    if not len(strengths):
        return
    separate = f"{len(strengths):,} coupled pairs of bits share no term"
    if problem.activation == "hardplus":
        yield Finding(len(strengths), f"{separate}, and each doubles the number of modes")
        return
    sizes = np.arange(1, len(strengths) + 1)
    if (distance := math.tanh(spread / 2)) <= 0.5:
        bits = np.cumsum(1 - binary_entropy(expit(strengths / 2)) - 1e-9) - excused_bits(2 * sizes, distance)
        yield Finding(at_least(bits.max()), f"{separate}, and their dual total correlations add up")
    # Among the strongest pairs, any `depth` give a singular value that the error cannot hide.
    depth = np.floor(np.fmin(math.log(math.tanh(spread)) / (np.log(np.tanh(strengths / 4)) - 1e-9) - 1e-9, sizes // 2))
    counts = np.where(depth > 0, log_choose(sizes, depth), 0.0)
    yield Finding(bits_for(counts.max(), len(sizes)), f"{separate}, and the ranks of their matrices multiply")


def _is_local(term: Term) -> bool:
    return isinstance(term, Polynomial) or (isinstance(term, Table) and term.values.min() > -np.inf)


def _pairs_in(term: Term) -> float:
    if isinstance(term, Polynomial):
        return 100 + float(np.sum(np.diff(term.cubes.starts) ** 2))
    assert isinstance(term, Table)
    return 3 * (1 + len(term.scope)) ** 2


def _couplings(terms: tuple[Term, ...], visible: int) -> tuple[_Pairs, _Pairs]:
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


def _separate_pairs(couplings: _Pairs, shared: _Pairs, least: float) -> Floats:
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
