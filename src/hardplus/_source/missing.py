"""Rows with missing cells: the total weight of each row's completions, and each cell's probability of being 1.

Each distinct row takes the cheapest of three exact ways. Two of them do many rows at once: listing the completions,
and summing over the states of a small hidden layer. The third is a query of its own, given the cells that are there.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from hardplus._core.arrays import Bits, Floats, Ints, numbered_states
from hardplus._core.errors import InputError, LimitError, UnsatisfiableError
from hardplus._exact.conditioning import Conditioned, condition_on
from hardplus._exact.executors import open_executor
from hardplus._exact.queries import DEFAULT_SECONDS, Job, exact_log_z, exact_marginals
from hardplus._model import RBM
from hardplus._source.queries import Posed, target_log_z, target_marginals
from hardplus._support.arguments import MISSING
from hardplus._support.budget import NANOSECOND
from hardplus._support.numerics import distinct_rows, softplus
from hardplus._support.wording import counted
from hardplus._targets.target import Target

_QUERY_SECONDS = 4e-3
_BLOCK_CELLS, _BLOCK_ROWS, _BLOCK_STATES = 1 << 20, 1024, 512
# While the parameters add up to no more, plain sums are as exact as a query.
_MILD_TOTAL = 1e5


class Completed(NamedTuple):
    """Shapes (rows,) and, if they were asked for, (rows, visible). A row that was out of reach has NaN in both."""

    log_weights: Floats
    chances: Floats | None


def complete(
    subject: Conditioned | Posed, rows: Bits, job: Job, *, with_chances: bool = False, may_skip: bool = False
) -> Completed:
    """Rows hold bits or `MISSING`. Those out of reach are refused, unless it `may_skip` them."""
    whole = subject.target if isinstance(subject, Posed) else subject.whole
    has_gaps = rows.max(axis=1, initial=0) == MISSING
    logs, chances = np.empty(len(rows)), rows.astype(np.float64) if with_chances else None
    logs[~has_gaps] = whole.log_weight(rows[~has_gaps] if has_gaps.any() else rows)
    if len(gapped := np.flatnonzero(has_gaps)):
        firsts, groups = distinct_rows(rows[gapped])
        own_logs, own_chances = _complete_distinct(whole, rows[gapped[firsts]], job, with_chances, may_skip)
        logs[gapped] = own_logs[groups]
        if chances is not None and own_chances is not None:
            chances[gapped] = own_chances[groups]
    for row in np.flatnonzero(logs == -np.inf)[:1]:
        assert isinstance(whole, Target)
        cause = (
            "no allowed state agrees with it" if has_gaps[row] else f"it breaks {whole._first_broken(rows[[row]])[0]}"
        )
        raise InputError(f"row {row + 1} has probability 0 under the target, since {cause}")
    return Completed(logs, chances)


def _complete_distinct(whole: RBM | Target, rows: Bits, job: Job, with_chances: bool, may_skip: bool) -> Completed:
    logs, chances = np.full(len(rows), np.nan), np.full(rows.shape, np.nan) if with_chances else None
    counts = (rows == MISSING).sum(axis=1)
    hidden = whole.hidden if isinstance(whole, RBM) else 0
    listing = _state_seconds(whole) * 2.0 ** np.minimum(counts, 99)
    ways = np.argmin(np.broadcast_arrays(listing, _hidden_seconds(whole, rows), _QUERY_SECONDS * (1 + hidden / 100)), 0)

    def batch(task: tuple[int, Ints]) -> tuple[Ints, Completed]:
        way, places = task
        with np.errstate(under="ignore"):
            if way and isinstance(whole, RBM):
                return places, _over_hidden_states(whole, rows[places], with_chances)
            return places, _over_completions(whole, rows[places])

    def answers() -> Iterator[tuple[Ints, Completed]]:
        # The hardest come first, so that a refusal is quick.
        hard = np.flatnonzero(ways == 2)
        hard = hard[np.argsort(counts[hard] * (1 if may_skip else -1), kind="stable")]
        limit = job.time_limit or DEFAULT_SECONDS
        each = Job(threads=job.threads, time_limit=limit / max(len(hard), 1))
        for place in hard:
            try:
                yield np.array([place]), _by_query(whole, rows[place], each, with_chances)
            except LimitError as error:
                if may_skip:
                    break
                raise LimitError(
                    f"a row with {counted(int(counts[place]), 'missing cell')} cannot be summed out, since "
                    f"{str(error).partition('. ')[0]}. The --time-limit is {limit:g} s, for "
                    f"{counted(len(hard), 'such row')}: raise it, or leave out the rows that lack the most"
                ) from error
        with open_executor(job.threads) as executor:
            yield from executor.map(batch, _batches(ways, counts, rows.shape[1] + hidden))

    done = 0
    for places, answer in answers():
        logs[places], done = answer.log_weights, done + len(places)
        if chances is not None and answer.chances is not None:
            chances[places] = np.where(rows[places] == MISSING, answer.chances, rows[places])
        if job.progress is not None:
            job.progress(done, len(rows))
    return Completed(logs, chances)


def _state_seconds(whole: RBM | Target) -> float:
    """Estimate the time for one state's log-weight."""
    if isinstance(whole, Target):
        return NANOSECOND * (100 + 10 * whole.visible + 20 * sum(term.factors for term in whole._graph.terms))
    return NANOSECOND * (100 + 10 * whole.visible + 50 * whole.hidden + whole.weight_entries.size / 5)


def _hidden_seconds(whole: RBM | Target, rows: Bits) -> float:
    """Estimate the time that `_over_hidden_states` takes for each of these rows."""
    if isinstance(whole, Target):
        return math.inf
    parameters = np.abs(np.concatenate([whole.weight_entries.ravel(), whole.visible_bias, whole.hidden_bias]))
    if np.minimum(parameters, _MILD_TOTAL).sum() >= _MILD_TOTAL:
        return math.inf
    columns = int((rows.max(axis=0) == MISSING).sum())
    return NANOSECOND * (15 + columns / 15 + 30 * columns / min(len(rows), _BLOCK_ROWS)) * 2.0 ** min(whole.hidden, 99)


def _batches(ways: Ints, counts: Ints, units: int) -> Iterator[tuple[int, Ints]]:
    """Yield each way with some of its rows. Those whose completions are listed have equally many."""
    groups = [(1, ways == 1, _BLOCK_ROWS)] + [
        (0, (ways == 0) & (counts == count), max(1, _BLOCK_CELLS // units >> count))
        for count in np.unique(counts[ways == 0]).tolist()
    ]
    for way, is_member, size in groups:
        places = np.flatnonzero(is_member)
        yield from ((way, places[start : start + size]) for start in range(0, len(places), size))


def _over_completions(whole: RBM | Target, rows: Bits) -> Completed:
    is_missing = rows == MISSING
    count = int(is_missing[0].sum())
    fillings = numbered_states(0, 1 << count, count)
    states = np.tile(rows, (len(fillings), 1, 1))
    states[:, is_missing] = np.tile(fillings, len(rows))
    logs = whole.log_weight(states.reshape(-1, rows.shape[1])).reshape(len(fillings), -1)
    peaks = logs.max(axis=0)
    weights = np.exp(logs - np.where(peaks > -np.inf, peaks, 0))
    # The likeliest completion has the weight 1, unless all are forbidden.
    totals, chances = np.maximum(weights.sum(axis=0), 1), np.zeros(rows.shape)
    chances[is_missing] = ((weights / totals).T @ fillings).ravel()
    return Completed(peaks + np.log(totals), np.minimum(chances, 1))


def _over_hidden_states(model: RBM, rows: Bits, with_chances: bool) -> Completed:
    """Given the hidden units, the missing cells are independent."""
    weights, columns = model.dense_weights(), np.flatnonzero(rows.max(axis=0) == MISSING)
    ones, gaps = (rows == 1).astype(np.float64), (rows[:, columns] == MISSING).astype(np.float64)
    inputs = ones @ weights + model.hidden_bias
    peaks, totals, sums = np.full(len(rows), -np.inf), np.zeros(len(rows)), np.zeros(gaps.shape)
    for start in range(0, 1 << model.hidden, _BLOCK_STATES):
        hidden = numbered_states(start, min(start + _BLOCK_STATES, 1 << model.hidden), model.hidden).astype(np.float64)
        fields = hidden @ weights[columns].T + model.visible_bias[columns]
        logs = inputs @ hidden.T + gaps @ softplus(fields).T
        highest = np.maximum(peaks, logs.max(axis=1))
        # Lower exponents give subnormal numbers, which are slow.
        scales, shares, peaks = np.exp(peaks - highest), np.exp(np.maximum(logs - highest[:, None], -300)), highest
        totals = totals * scales + shares.sum(axis=1)
        if with_chances:
            sums = sums * scales[:, None] + shares @ expit(fields)
    chances = np.zeros(rows.shape)
    chances[:, columns] = np.minimum(sums / totals[:, None], 1)
    return Completed(model.offset + ones @ model.visible_bias + peaks + np.log(totals), chances)


def _by_query(whole: RBM | Target, row: Bits, job: Job, with_chances: bool) -> Completed:
    given = {unit: bit for unit, bit in enumerate(row.tolist()) if bit != MISSING}
    if isinstance(whole, RBM):
        posed = condition_on(whole, given)
        log_z, marginals = partial(exact_log_z, posed), partial(exact_marginals, posed)
    else:
        log_z, marginals = partial(target_log_z, Posed(whole, given)), partial(target_marginals, Posed(whole, given))
    try:
        if not with_chances:
            return Completed(np.array([log_z(job).value]), None)
        result = marginals(job)
    except UnsatisfiableError:
        return Completed(np.array([-np.inf]), np.zeros((1, len(row))))
    return Completed(np.array([result.log_z.value]), result.visible[None])
