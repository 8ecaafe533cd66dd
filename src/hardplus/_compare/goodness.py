"""Tests whether rows are independent draws of a model, by an exact permutation test.

If they are, each block of the sample can be swapped with the same block of a replica, and nothing changes. So the
sample must look like any of many sets whose blocks are picked at random, by whatever statistic. Its rank among those is
uniform, at any number of rows and of states, once ties are broken at random.
"""

import math
import zlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import betainc

from hardplus._compare.distributions import OfModel, OfTarget
from hardplus._compare.features import Check, Pool, Singles
from hardplus._compare.replicas import replicas_of
from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._source.guarantee import carried_target, guarantee_of
from hardplus._support.display import Displayed

# The sample, and so many less one that are mixed at random.
_SETS = 2000
# A finding is reported if chance alone gives one as strong, in any check, no more often than this.
SIGNIFICANCE = 0.01
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 1 << 20, 1 << 27, 30
_FINDINGS_A_CHECK = 3
# The slopes at which Chernoff's bound is tried, per standard deviation.
_TILTS = np.geomspace(0.5, 500, 32)


@dataclass(frozen=True)
class Misfit(Displayed):
    """One way in which samples differ from a model.

    Attributes:
        check: "forbidden", "bit", "temperature", "log-weights", "hidden unit", "mode", "coupling", "pair", "state",
            "repeats", "order" or "period".
        where: the unit, the state or the like that stands out.
        measure: what was measured of it.
        observed, expected: that measure in the samples, and in true draws.
        z_score: their difference, in standard errors. It is None for forbidden rows, whose `expected` is a bound.
        p_value: that of the whole check, with all the other checks allowed for.
    """

    check: str
    where: str
    measure: str
    observed: float
    expected: float
    z_score: float | None
    p_value: float


class Goodness(NamedTuple):
    p_value: float
    misfits: tuple[Misfit, ...]
    rows: int
    method: str
    warnings: tuple[str, ...]


class _Scored(NamedTuple):
    check: Check
    # Shape (2, sets): the largest squared deviation of a feature, and the sum of them all.
    statistics: Floats
    # For each feature, the sample's deviation in standard errors.
    deviations: Floats


@np.errstate(under="ignore")
def goodness_of_fit(distribution: OfModel, states: Bits, counts: Ints | None, in_order: bool, seed: int) -> Goodness:
    """`in_order` is false if the rows are known not to stand in the order in which they were read."""
    # With the rows in the seed, a sample that was drawn with this very seed does not meet itself as a replica.
    rng = np.random.default_rng(
        [seed, zlib.crc32(np.packbits(states).data), 0 if counts is None else zlib.crc32(counts.data)]
    )
    rows, warnings = _arranged(distribution, states, counts, in_order, rng)
    replicas = replicas_of(rows, distribution, rng)
    checks = [check for check in Pool(distribution.model, replicas.states, rng).checks() if check.sums.size]
    mixing = _mixing(len(replicas.states), checks[0].sums.shape[1], rng)
    scored = [_scored(check, mixing, len(rows)) for check in checks]
    p_value, adjusted = _combined(np.vstack([each.statistics for each in scored]), rng)

    # Ranks end at 1 / _SETS. Beyond that, proven bounds take over. Each allows for every check and feature, for
    # both signs, and for the bound on forbidden rows.
    misfits = _forbidden(distribution, rows)
    for each, own in zip(scored, adjusted.reshape(-1, 2).min(axis=1).tolist(), strict=True):
        if own <= SIGNIFICANCE:
            bound = 4 * len(checks) * each.check.sums.shape[2] * _tail_bound(each)
            misfits += _misfits(each, bound if bound < 1 / _SETS else max(own, p_value), len(rows))
    p_value = min([p_value, *(misfit.p_value for misfit in misfits if misfit.p_value < 1 / _SETS)])
    misfits.sort(key=_prominence, reverse=True)
    shown = tuple(misfits) if p_value <= SIGNIFICANCE else ()
    return Goodness(p_value, shown, len(rows), replicas.method, warnings + replicas.warnings)


def _prominence(misfit: Misfit) -> tuple[bool, float]:
    """A stuck bit comes first, since it would cause many other findings."""
    is_stuck = misfit.check == "bit" and misfit.observed in (0, 1)
    return is_stuck, math.inf if misfit.z_score is None else abs(misfit.z_score)


def _arranged(
    distribution: OfModel, states: Bits, counts: Ints | None, in_order: bool, rng: np.random.Generator
) -> tuple[Bits, tuple[str, ...]]:
    """Return the reads one by one: as they came, or shuffled if that order is lost."""
    model, total = distribution.model, len(states) if counts is None else int(counts.sum())
    size = min(total, _MOST_ROWS, max(_MOST_CELLS // (model.visible + model.hidden), _FEWEST_ROWS))
    warnings = [f"only {size:,} of the {total:,} rows were tested"] * (size < total)
    warnings += [f"with only {total} of them, few faults in the rows can show"] * (total < _FEWEST_ROWS)
    if counts is None and in_order and not _is_sorted(distribution, states):
        return states[:size], tuple(warnings)
    if total >= _FEWEST_ROWS and (states != states[0]).any():
        warnings.append("the rows are sorted or counted, so the order in which they were read was not tested")
    picks = rng.choice(total, size, replace=False)
    return states[picks if counts is None else np.searchsorted(counts.cumsum(), picks, side="right")], tuple(warnings)


def _is_sorted(distribution: OfModel, states: Bits) -> bool:
    """Whether the rows rise or fall: as binary numbers, from either end, or in log-weight."""
    changes = np.diff(states.view(np.int8), axis=0)
    steps = [each[np.arange(len(each)), (each != 0).argmax(axis=1)] for each in (changes, changes[:, ::-1])]
    if not distribution.model.auxiliary:
        rises = np.diff(distribution.log_weights(states))
        # Rows of one weight are in no order by it.
        steps += [np.round(rises, 9)] * bool(np.round(rises, 9).any())
    return any(np.all(each >= 0) or np.all(each <= 0) for each in steps)


def _mixing(sets: int, blocks: int, rng: np.random.Generator) -> "sparse.csr_array[np.float32]":
    """Return the matrix that adds up one of each block. Its first row takes the sample's own."""
    picks = rng.integers(sets, size=(_SETS, blocks))
    picks[0] = 0
    places, starts = (picks * blocks + np.arange(blocks)).ravel(), np.arange(_SETS + 1) * blocks
    return sparse.csr_array((np.ones(picks.size, np.float32), places, starts), shape=(_SETS, sets * blocks))


def _variances(sums: Singles) -> Singles:
    """That of each feature over the mixed sets. One count more keeps rare features from drowning the others."""
    variances: Singles = sums.var(axis=0).sum(axis=0) + 1
    return variances


def _scored(check: Check, mixing: "sparse.csr_array[np.float32]", rows: int) -> _Scored:
    means = check.sums.mean(axis=0)
    excess = mixing @ (check.sums - means).reshape(mixing.shape[1], -1)
    signs = np.sign(excess[0])
    squares = _deviances(excess, means.sum(axis=0), rows) if check.is_count else np.square(excess, out=excess)
    squares /= _variances(check.sums)
    statistics = np.array([squares.max(axis=1), squares.sum(axis=1)], dtype=np.float64)
    return _Scored(check, statistics, np.sqrt(squares[0], dtype=np.float64) * signs)


def _deviances(excess: Singles, expected: Singles, rows: int) -> Singles:
    """Return the binomial deviance, scaled to be near the squared excess. It gives a count of 0 its due weight."""
    means = [np.maximum(each, 1e-3) for each in (expected, rows - expected)]
    ones, zeros = (
        (mean + more) * np.log1p(np.maximum(more / mean, 1e-6 - 1))
        for mean, more in zip(means, (excess, -excess), strict=True)
    )
    deviances: Singles = np.maximum(ones + zeros, 0) * (2 * means[0] * means[1] / rows)
    return deviances


def _combined(statistics: Floats, rng: np.random.Generator) -> tuple[float, Floats]:
    """Rank the sets by their best rank in any statistic. Return the sample's p-value, and that of each statistic."""
    ranks = np.array([_SETS - np.searchsorted(np.sort(row), row) for row in statistics])
    best = ranks.min(axis=0)
    # Each statistic has a set in first place. Among those, the one that stands out furthest leads.
    leads = (statistics - statistics.mean(axis=1, keepdims=True)) / (statistics.std(axis=1, keepdims=True) + 1e-30)
    place = int(np.argmin(np.lexsort((rng.random(_SETS), -leads.max(axis=0), best))))
    p_value = (place + 1) / _SETS
    adjusted = (best <= ranks[:, :1]).mean(axis=1)
    return p_value, np.where(ranks[:, 0] == best[0], p_value, adjusted)


def _tail_bound(scored: _Scored) -> float:
    """Return Chernoff's bound on the chance that random blocks move the feature that stands out most as far."""
    feature = int(np.abs(scored.deviations).argmax())
    sums = scored.check.sums[:, :, feature]
    values = sums.astype(np.float64) * np.sign(scored.deviations[feature]) / math.sqrt(_variances(sums))
    exponents = _TILTS[:, None, None] * (values - values[0])
    logs = np.logaddexp.reduce(exponents, axis=1) - math.log(len(values))
    return math.exp(min(float(logs.sum(axis=1).min()), 0.0))


def _misfits(scored: _Scored, p_value: float, rows: int) -> list[Misfit]:
    check = scored.check
    totals = check.sums.sum(axis=1, dtype=np.float64)
    observed, expected = (each / rows * check.scale + check.shift for each in (totals[0], totals[1:].mean(axis=0)))
    # The replicas alone give the spread, which the sample's own fault would widen.
    sets, _, features = check.sums.shape
    variance = check.sums[1:].var(axis=0, ddof=1, dtype=np.float64).sum(axis=0) * sets / (sets - 1)
    scores = (totals[0] - totals[1:].mean(axis=0)) / np.sqrt(variance + 1)
    # Beside the first, only those that chance would hardly give among so many.
    first, *others = np.argsort(-np.abs(scores), kind="stable")[:_FINDINGS_A_CHECK].tolist()
    least = max(math.sqrt(2 * math.log(features / SIGNIFICANCE)), abs(scores[first]) / 2)
    chosen = [first, *(at for at in others if abs(scores[at]) > least)]
    figures = np.array([observed, expected, scores]).T[chosen].tolist()
    return [
        Misfit(check.name, check.where(at), check.measure, seen, wanted, score, p_value)
        for at, (seen, wanted, score) in zip(chosen, figures, strict=True)
    ]


def _forbidden(distribution: OfModel, rows: Bits) -> list[Misfit]:
    """A compiled model's proof bounds how often it breaks a constraint. Chains that are stuck would not show that."""
    model = distribution.model
    if (target := carried_target(model)) is None or target.visible != rows.shape[1]:
        return []
    broken = rows[np.isneginf(OfTarget(distribution.job, target).log_weights(rows))]
    if not len(broken) or (guarantee := guarantee_of(model, target)) is None:
        return []
    share = min(guarantee.leak(model.visible, guarantee.least_allowed(-math.inf), 0.0), 1.0)
    # The binomial tail, doubled since the other bounds have the other half.
    bound = 2 * float(betainc(len(broken), len(rows) - len(broken) + 1, share))
    where = f"rows that break a constraint, such as {target._first_broken(broken[:1])[0]}"
    found = Misfit("forbidden", where, "share of rows", len(broken) / len(rows), share, None, bound)
    return [found] * (bound < 1 / _SETS)
