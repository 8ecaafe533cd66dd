"""Annealed importance sampling: an estimate of ln Z, an interval, and the reasons to doubt them."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._exact.executors import Executor
from hardplus._model import RBM
from hardplus._sampling.annealing import forward, reverse
from hardplus._sampling.budget import Budget
from hardplus._sampling.preparing import check_precision, tamed
from hardplus._sampling.race import PILOT_CHAINS, Trial, race
from hardplus._sampling.starts import Peaks, mean_field, rates_of
from hardplus._sampling.weights import bennett, log_mean
from hardplus._support.budget import Progress

LEVEL = 0.95
DEFAULT_SECONDS = 100.0
_CHAINS = {"cpu": 256, "cuda": 16384}
# The race costs about this many times its longest run.
_RACE_COST = 3.5
# Below this share of effective chains, a few weights carry the mean and its standard error is itself a guess.
_LEAST_EFFECTIVE = 0.125
# A state is far from the chains if their rates make it this many nats less likely than any of them. Mass found there
# is negligible below the given share.
_FAR, _NEGLIGIBLE = 15.0, 0.05
_HARMLESS_ROUNDING = 0.01


@dataclass(frozen=True)
class Estimate:
    """An estimate of ln Z. It can be trusted if there are no `warnings`.

    Attributes:
        value: from the forward and the reverse runs together.
        interval: for ln Z, at the confidence `level`.
        forward: from the forward runs alone, which err low.
        reverse: from the reverse runs alone, which err high.
        effective_chains: how many chains of equal weight the forward ones are worth.
        moves, start, chains, sweeps: what the pilot runs chose.
    """

    value: float
    interval: tuple[float, float]
    level: float
    warnings: tuple[str, ...]
    forward: float
    reverse: float
    effective_chains: float
    moves: str
    start: str
    chains: int
    sweeps: int


def estimate_log_z(
    model: RBM,
    executor: Executor,
    *,
    data: Bits | None = None,
    seed: int = 0,
    seconds: float = DEFAULT_SECONDS,
    device: str = "cpu",
    progress: Progress | None = None,
) -> Estimate:
    """Estimate ln Z of a softplus model, in about `seconds` of one core at most. `data` only suggests starts."""
    constants = np.concatenate([[abs(model.offset)], model.visible_bias, model.hidden_bias])
    model, rng, budget = tamed(model), np.random.default_rng(seed), Budget(seconds, progress)
    check_precision(model, "an estimate")
    peaks = mean_field(model, data, rng)
    starts = {"mean field": peaks.start()} | ({} if data is None else {"data": rates_of(model, data)})
    longest = seconds / (_RACE_COST + 2 * _CHAINS["cpu"] / PILOT_CHAINS)
    plan, floor, rival = race(model, starts, longest, rng, executor, budget.spend)

    path = plan.path
    if device == "cuda":
        from hardplus._sampling.cuda import moved_to_gpu

        path = moved_to_gpu(path)
    chains = _CHAINS["cpu" if path is plan.path else "cuda"]
    budget.expect(2 * chains * plan.steps * path.cost)
    # Fresh chains, so that choosing the best pilot run does not flatter the result.
    ahead = forward(path, plan.knots, plan.steps, chains, rng, executor, budget.spend)
    chosen = _resampled(ahead.log_weights, rng)
    back = reverse(path, plan.knots, plan.steps, ahead.states[chosen], rng, executor, budget.spend)
    budget.finish()

    rising, falling = log_mean(ahead.log_weights), log_mean(-back.log_weights)
    unseen = _unseen_mass(path.visible(ahead.states, rng), rising.value, rival, peaks, rng)
    value, (low, high), warnings = conclude(ahead.log_weights, back.log_weights, max(floor, peaks.bounds.max()), unseen)
    # Rounding, which shows only beside a huge offset, or huge biases that taming has moved into it.
    margin = 1e-15 * float(np.maximum(constants, 0).sum())
    if margin > _HARMLESS_ROUNDING:
        warnings += (f"the offset or the biases are so large that rounding may move this estimate by {margin:.1g}",)
    return Estimate(
        value=value + model.offset,
        interval=(low + model.offset - margin, high + model.offset + margin),
        level=LEVEL,
        warnings=warnings,
        forward=rising.value + model.offset,
        reverse=-falling.value + model.offset,
        effective_chains=rising.effective,
        moves=path.moves,
        start=plan.start,
        chains=chains,
        sweeps=max(1, plan.steps // path.sweep),
    )


def conclude(
    ahead: Floats, back: Floats, floor: float, unseen: float
) -> tuple[float, tuple[float, float], tuple[str, ...]]:
    """Return the value, the interval and the warnings.

    They come from both runs' log-weights, a lower bound on ln Z, and the log of the mass found where no run went.
    """
    rising, falling, both = log_mean(ahead), log_mean(-back), bennett(ahead, back)
    # The reverse runs begin where forward ones ended, so the errors are not independent: span all three estimates.
    # However even the weights, a fate that befalls under 3 in n chains may not have shown itself.
    ends = [-falling.value, both.value - 3 / len(ahead), both.value + 3 / len(ahead)]
    for mean in (rising, both):
        reach = float(special.stdtrit(max(mean.effective - 1, 2), (1 + LEVEL) / 2)) * mean.error
        ends += [mean.value - reach, mean.value + reach]
    low, high = min(ends), max(ends)

    doubts = []
    if rising.effective < _LEAST_EFFECTIVE * len(ahead):
        doubts.append(f"a few chains carry all the weight ({len(ahead)} are worth {rising.effective:.1f})")
    gap = abs(rising.value + falling.value)
    if gap > 0.1 + 3 * np.hypot(rising.error, falling.error):
        doubts.append(f"the forward and reverse runs differ by {gap:.3g} nats")
    if floor > high + 1e-6 * (1 + abs(high)):
        doubts.append(f"the chains missed some of the mass, since log Z is known to be {floor - both.value:.3g} higher")
        low, high = floor, floor + (high - low) + (floor - both.value)
    elif unseen > both.value + np.log(_NEGLIGIBLE):
        doubts.append("there seems to be more mass where these chains never went")
        high = float(np.logaddexp(high, unseen + 1))
    warning = (
        f"this estimate cannot be trusted, and log Z may lie above the interval: {'; '.join(doubts)}. "
        "A larger --time-limit may help"
    )
    return max(both.value, float(low)), (float(low), float(high)), (warning,) if doubts else ()


def _unseen_mass(ends: Bits, value: float, rival: Trial, peaks: Peaks, rng: np.random.Generator) -> float:
    """Return the log of the mass that other searches found far outside the cloud of these visible states."""
    direction = special.logit((ends.sum(axis=0) + 0.5) / (len(ends) + 1))
    own = ends @ direction
    edge = own.min() - 3 * own.std() - _FAR
    strays = rival.run.log_weights[rival.plan.path.visible(rival.run.states, rng) @ direction < edge]
    found = np.logaddexp.reduce(strays, initial=-np.inf) - np.log(PILOT_CHAINS)
    # A peak's bound may fall far short of its mass. Guess that it falls as short as that of the peak that was seen.
    is_far = peaks.visible @ direction < edge
    shortfall = 0.0 if is_far.all() else max(0.0, value - peaks.bounds[~is_far].max())
    return float(max(found, peaks.bounds[is_far].max(initial=-np.inf) + shortfall * (not rival.is_settled)))


def _resampled(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Return as many indices as there are weights, each about as often as its weight says."""
    with np.errstate(under="ignore"):
        edges = np.cumsum(special.softmax(log_weights))
    return np.searchsorted(edges[:-1], (np.arange(len(edges)) + rng.random()) / len(edges), side="right")
