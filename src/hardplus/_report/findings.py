"""Measures what a report shows: the model beside its target, its size beside the bounds, and how it mixes.

All of it is in plain floats. It illustrates a verdict and decides none.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hardplus._analysis.relaxation import relaxation_time
from hardplus._bounds.table import Bound, all_bounds, strongest
from hardplus._checker.verdict import Statement
from hardplus._core.arrays import Bits, Floats, Ints, Mask, numbered_states, states_at
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, ModelTerm, Ridge
from hardplus._exact.executors import Threads
from hardplus._model import RBM
from hardplus._targets.tables import by_level, tabulate

_FEWEST_STATES, _MOST_STATES = 128, 4096
# In units evaluated, and in entries of a table updated: each about a second.
_MODEL_WORK, _TABLE_WORK = 1 << 23, 1 << 29
_MOST_TABULATED = 20
# What an axis can span without overflowing.
LARGEST_DRAWN = 1e300

CHAINS = 16
# Work is counted in weights visited. Beyond `_PEAK_WORK` a sweep, finding a peak to start from takes seconds.
_WORK, _PEAK_WORK, _WEIGHTS_PER_UNIT = 3e8, 1e6, 32
_FEWEST_SWEEPS, _MOST_SWEEPS, _MOST_BITS = 32, 2048, 1 << 23
_JUDGED_DRAWS, _LAGS = 64, 32
# The exact time of larger models takes seconds to minutes.
_SMALLER_LAYER, _LARGER_LAYER, _PRODUCT_BITS = 10, 18, 32


class Comparison(NamedTuple):
    claim: Claim
    model: Floats  # g
    target: Floats  # f, and -inf where forbidden
    is_counterexample: Mask
    is_complete: bool  # whether every state that the claim is about is here
    shift: float = 0.0  # the median of g - f, if that is beyond eps on the same side in every allowed state

    @property
    def allowed(self) -> Mask:
        return self.target > -np.inf


@np.errstate(all="ignore")
def compare(statement: Statement, witness: Bits | None, counterexample: Sequence[int] | None = None) -> Comparison:
    model, target, claim = statement.model, statement.target, statement.claim
    count = min(max(_MODEL_WORK // (1 + model.visible + model.hidden), _FEWEST_STATES), _MOST_STATES)
    is_complete = 1 << model.visible <= count
    if is_complete:
        states = numbered_states(0, 1 << model.visible, model.visible)
    else:
        known = [np.array([state], dtype=np.uint8) for state in (witness, counterexample) if state is not None]
        chosen = np.vstack([*known, *_chosen_states(target, witness, count, np.random.default_rng(0))])
        states = chosen[list({row.tobytes(): index for index, row in enumerate(chosen)}.values())]
    if claim.kind == "margin":
        states = states[~target.is_free(states)]
    values, wanted = model.log_weight(states), target.evaluate(states)
    marked = np.zeros(len(states), dtype=bool) if counterexample is None else (states == counterexample).all(axis=1)
    drawn = (np.abs(values) < LARGEST_DRAWN) & ((np.abs(wanted) < LARGEST_DRAWN) | (wanted == -np.inf))
    values, wanted = values[drawn], wanted[drawn]
    shift = _shift((values - wanted)[wanted > -np.inf], claim.size) if claim.kind == "eps" else 0.0
    return Comparison(claim, values, wanted, marked[drawn], is_complete and bool(drawn.all()), shift)


def _shift(errors: Floats, eps: float) -> float:
    """A model that was trained has its own log Z, which would hide how its shape differs."""
    is_one_sided = len(errors) > 1 and (errors.min() > eps or errors.max() < -eps)
    return float(np.median(errors)) if is_one_sided else 0.0


def _affordable_table(target: FactorGraph) -> Floats | None:
    """Return f for every state, if that takes about a second at most."""
    # A cube updates a part of the table, and a unit takes a logarithm for every entry.
    passes = sum(
        64 * term.model.hidden if isinstance(term, ModelTerm) else 1 + len(getattr(term, "cubes", ())) // 4
        for term in target.terms
    )
    return tabulate(target) if target.visible <= _MOST_TABULATED and passes << target.visible <= _TABLE_WORK else None


def _chosen_states(target: FactorGraph, witness: Bits | None, count: int, rng: np.random.Generator) -> Iterator[Bits]:
    """Uniform states would nearly all be forbidden, and far from the target's interesting ones."""
    visible, share = target.visible, count // 4

    def bits(chances: Floats) -> Bits:
        return (rng.random((len(chances), visible), dtype=np.float32) < chances[:, None]).view(np.uint8)

    yield bits(np.linspace(0, 1, share))
    if witness is not None:
        yield witness ^ bits(np.geomspace(0.5 / visible, 0.5, share))
    if (table := _affordable_table(target)) is not None:
        numbers = rng.permutation(np.flatnonzero(table > -np.inf))[: 2 * share]
        yield states_at(numbers, visible)
        return
    states = bits(np.full(share, 0.5))
    match target.terms:
        case [Cases(cubes, _, _)]:
            for state, cube in zip(states, cubes.take(rng.permutation(len(cubes))[:share]), strict=False):
                literals = np.array(cube, dtype=np.int64)
                state[np.abs(literals) - 1] = literals > 0
        case [Ridge(cubes, _)] if cubes.are_variables:
            levels = np.linspace(0, len(cubes), share).round()
            states[:, cubes.literals - 1] = rng.permuted(np.arange(len(cubes)) < levels[:, None], axis=1)
    yield states


class Sizes(NamedTuple):
    hidden: int
    lower: Bound
    paper: int | None  # Theorem 7's, if the target is known to be symmetric
    allowed_states: int | None  # None if there are too many states to count


@np.errstate(all="ignore")
def sizes_of(statement: Statement, witness: Bits | None) -> Sizes:
    model, target = statement.model, statement.target
    lower = strongest(all_bounds(target, statement.claim, model.activation, witness=witness))
    table = _affordable_table(target)
    paper = target.visible**2 + 1 if _is_symmetric(target, table) else None
    return Sizes(model.hidden, lower, paper, None if table is None else int(np.count_nonzero(table > -np.inf)))


def _is_symmetric(target: FactorGraph, table: Floats | None) -> bool:
    match target.terms:
        case [Ridge(cubes, _)] if cubes.are_variables and len(cubes) == target.visible:
            return True
    return table is not None and by_level(table, 1e-12, relative=1e-12) is not None


class Mixing(NamedTuple):
    sweeps: int  # those watched, after as many of warm-up
    lags: Ints
    correlations: Floats | None  # of the visible state at each lag; None if no bit ever differed
    r_hat: float
    have_mixed: bool
    relaxation_time: float | None


def measure_mixing(model: RBM, seed: int) -> Mixing:
    """Watch block Gibbs for about a second, and for a small model compute how fast it mixes."""
    # Imported late, since they start numba.
    from hardplus._sampling.chains import IndependentChains, block_path
    from hardplus._sampling.diagnostics import MIXED_BELOW, diagnose
    from hardplus._sampling.preparing import mean_field

    path, rng = block_path(model, "cpu"), np.random.default_rng(seed)
    work = 1 + model.weight_entries.size + _WEIGHTS_PER_UNIT * (model.visible + model.hidden)
    peak = mean_field(path.model, None, rng).start() if work <= _PEAK_WORK else path.fields
    chains = IndependentChains(path, CHAINS, peak, rng, Threads(1))
    affordable = min(_WORK / work, _MOST_BITS / CHAINS / (1 + model.visible), _MOST_SWEEPS)
    sweeps = max(int(affordable) // _FEWEST_SWEEPS, 1) * _FEWEST_SWEEPS
    chains.run(sweeps)
    draws = np.array([np.array(chains.run(1)) for _ in range(sweeps)])
    r_hat = diagnose(model, draws[:: max(1, sweeps // _JUDGED_DRAWS)]).r_hat
    lags = np.unique(np.geomspace(1, sweeps // 2, _LAGS).round().astype(np.int64))

    smaller, larger = sorted((model.visible, model.hidden))
    is_small = smaller <= _SMALLER_LAYER and larger <= _LARGER_LAYER and 2 * smaller + larger <= _PRODUCT_BITS
    exact = relaxation_time(model) if is_small or not smaller else None
    return Mixing(sweeps, lags, _correlations(draws, lags), r_hat, r_hat < MIXED_BELOW, exact)


def _correlations(draws: Bits, lags: Ints) -> Floats | None:
    """The variance is taken over all chains, so chains that are stuck apart stay at 1."""
    means = draws.mean(axis=(0, 1))
    unrelated = float((2 * means * (1 - means)).sum())
    if not unrelated:
        return None
    changed = [np.count_nonzero(draws[lag:] != draws[:-lag]) / (CHAINS * (len(draws) - lag)) for lag in lags]
    return np.array([1 - count / unrelated for count in changed])
