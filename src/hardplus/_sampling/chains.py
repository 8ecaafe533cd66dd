"""Draws samples from Markov chains: warms up until they mix, thins until draws are nearly independent, and reports."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._exact.drawing import block_rows
from hardplus._exact.executors import Executor
from hardplus._model import RBM
from hardplus._sampling.budget import Budget
from hardplus._sampling.collapsed import CollapsedPath
from hardplus._sampling.diagnostics import MIXED_BELOW, Diagnosis, diagnose
from hardplus._sampling.gibbs import block_path
from hardplus._sampling.preparing import check_precision, tamed
from hardplus._sampling.race import race
from hardplus._sampling.starts import mean_field
from hardplus._sampling.tempering import Ladders
from hardplus._sampling.walkers import Plain, Walkers
from hardplus._support.budget import Progress

DEFAULT_SECONDS = 30.0
DEFAULT_CHAINS = {"cpu": 16, "cuda": 4096}
# A window of the warm-up is judged by this many draws, of this many chains at most.
_WINDOW_DRAWS, _WINDOW_CHAINS = 128, 64
_FEWEST_DRAWS, _JUDGED_CHAINS = 16, 256
_LONGEST_WINDOW = 1 << 16
# Draws are two autocorrelation times apart, which leaves a correlation of about 2%.
_THINNING = 2


@dataclass(frozen=True)
class Request:
    count: int
    chains: int
    burn_in: int | None
    thin: int | None
    device: str


class Drawn(NamedTuple):
    method: str
    chains: int
    burn_in: int
    thin: int
    r_hat: float | None
    effective_size: float
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class _Setting:
    model: RBM
    peak: Floats
    request: Request
    rng: np.random.Generator
    executor: Executor
    budget: Budget


class _WarmUp(NamedTuple):
    method: str
    walkers: Walkers
    sweeps: int
    diagnosis: Diagnosis
    gap: int  # the sweeps between draws that this suggests


def _gibbs(setting: _Setting) -> Walkers:
    path = block_path(setting.model, setting.request.device)
    return Plain(path, setting.request.chains, setting.peak, setting.rng, setting.executor)


def _collapsed(setting: _Setting) -> Walkers:
    check_precision(setting.model, "collapsed moves")
    path = CollapsedPath(setting.model, np.zeros(setting.model.visible))
    return Plain(path, setting.request.chains, setting.peak, setting.rng, setting.executor)


def _tempering(setting: _Setting) -> Walkers:
    check_precision(setting.model, "tempering")
    longest = min(setting.budget.left / 60, 0.15)
    # From a uniform start only: a ladder that stands on one peak would hide the others from every chain alike.
    outcome = race(setting.model, {}, longest, setting.rng, setting.executor, setting.budget.spend)
    return Ladders(outcome.rival.plan, setting.request.chains, setting.peak, setting.rng, setting.executor)


# Cheapest first. Each comes with what to try if it fails.
METHODS: dict[str, tuple[Callable[[_Setting], Walkers], str]] = {
    "gibbs": (_gibbs, "--method collapsed, --method tempering or a larger --time-limit"),
    "collapsed": (_collapsed, "--method tempering or a larger --time-limit"),
    "tempering": (_tempering, "a larger --time-limit"),
}


def draw_from_chains(
    model: RBM,
    methods: list[str],
    request: Request,
    seed: int,
    seconds: float,
    executor: Executor,
    progress: Progress | None,
    take: Callable[[Bits], None],
) -> Drawn:
    """Use the first of `methods` that mixes in its warm-up, or else the closest. `take` gets the rows, in blocks."""
    model, rng, budget = tamed(model), np.random.default_rng(seed), Budget(seconds, progress)
    setting, tried = _Setting(model, mean_field(model, None, rng).start(), request, rng, executor, budget), []
    for method in methods:
        allowance = seconds / (3 if method == methods[-1] else 8)
        tried.append(_warm_up(method, setting, allowance))
        if _has_mixed(tried[-1].walkers, tried[-1].diagnosis):
            del tried[:-1]
            break
    chosen = min(reversed(tried), key=lambda attempt: np.nan_to_num(attempt.diagnosis.r_hat, nan=np.inf))

    # A few samples cannot be judged, so more may be drawn than are kept.
    length = max(-(-request.count // request.chains), min(max(1024 // request.chains, _FEWEST_DRAWS), _WINDOW_DRAWS))
    affordable = max(1, int(budget.left / chosen.walkers.cost / length))
    thin = min(chosen.gap, affordable) if request.thin is None else request.thin
    budget.expect(length * thin * chosen.walkers.cost)
    diagnosis = _draw(setting, chosen.walkers, length, thin, take)
    budget.finish()
    effective = min(request.count, diagnosis.effective_share * length * request.chains)
    advice = METHODS[methods[-1]][1]
    warnings = _warnings(chosen.walkers, diagnosis, effective, request.count, advice)
    r_hat = None if math.isnan(diagnosis.r_hat) else diagnosis.r_hat
    return Drawn(chosen.method, request.chains, chosen.sweeps, thin, r_hat, effective, warnings)


def _draw(setting: _Setting, walkers: Walkers, length: int, thin: int, take: Callable[[Bits], None]) -> Diagnosis:
    """Record `length` draws of each chain, in even blocks that are long enough to judge. The worst block counts."""
    model, chains, left = setting.model, setting.request.chains, setting.request.count
    blocks, diagnoses = max(1, min(-(-length * chains // block_rows(model)), length // _WINDOW_DRAWS)), []
    for block in range(blocks):
        draws = _record(walkers, (length + block) // blocks, thin, chains, setting.budget)
        diagnoses.append(diagnose(model, draws[:, :_JUDGED_CHAINS]))
        take(draws.reshape(len(draws) * chains, model.visible)[:left])
        left -= len(draws) * chains
    r_hats, shares = np.array(diagnoses).T
    return Diagnosis(float(np.fmax.reduce(r_hats)), float(shares.min()))


def _warm_up(method: str, setting: _Setting, allowance: float) -> _WarmUp:
    """Run windows that double in length, until one shows that the chains mix or the allowance is spent."""
    walkers, budget, burn_in = METHODS[method][0](setting), setting.budget, setting.request.burn_in
    deadline, sweeps = budget.spent + allowance, 0
    diagnosis, gap = Diagnosis(np.inf, 0.0), 1
    for window in _windows(burn_in):
        if sweeps:
            if burn_in is None and budget.spent + window * walkers.cost > deadline:
                break
            walkers.tune()
        length = min(window, _WINDOW_DRAWS)
        stride, sweeps = window // length, sweeps + window
        walkers.run(window % length)
        draws = _record(walkers, length, stride, _WINDOW_CHAINS, budget)
        if length < _FEWEST_DRAWS:
            continue
        diagnosis, gap = diagnose(setting.model, draws), stride
        if _has_mixed(walkers, diagnosis):
            gap = math.ceil(_THINNING * stride / diagnosis.effective_share)
            if burn_in is None and length == _WINDOW_DRAWS and sweeps > window:
                break
    return _WarmUp(method, walkers, sweeps, diagnosis, gap)


def _windows(burn_in: int | None) -> Iterator[int]:
    if burn_in is None:
        yield from (1 << power for power in range(_FEWEST_DRAWS.bit_length() - 1, _LONGEST_WINDOW.bit_length()))
    elif burn_in >= 2 * _FEWEST_DRAWS:
        yield from _windows(burn_in // 2)
        yield burn_in - burn_in // 2
    elif burn_in:
        yield burn_in


def _record(walkers: Walkers, length: int, stride: int, most_chains: int, budget: Budget) -> Bits:
    """Return shape (length, chains, visible)."""
    draws = np.empty((length, *walkers.run(0)[:most_chains].shape), dtype=np.uint8)
    for draw in draws:
        draw[:] = walkers.run(stride)[:most_chains]
        budget.spend(stride * walkers.cost)
    return draws


def _has_mixed(walkers: Walkers, diagnosis: Diagnosis) -> bool:
    if math.isnan(diagnosis.r_hat):
        # One state may hold all the mass, but only chains that have been elsewhere can vouch for that.
        return bool(walkers.has_roamed)
    return diagnosis.r_hat < MIXED_BELOW and walkers.has_roamed is not False


def _warnings(walkers: Walkers, diagnosis: Diagnosis, effective: float, count: int, advice: str) -> tuple[str, ...]:
    r_hat = diagnosis.r_hat
    if _has_mixed(walkers, diagnosis):
        if effective >= count / 4:
            return ()
        return (
            f"the samples are correlated: the {count:,} are worth about {effective:,.0f} independent ones. "
            "Raise --thin or --time-limit",
        )
    if math.isinf(r_hat):
        sign = "they are stuck in different states"
    elif math.isnan(r_hat):
        sign = "they all stand in one state, which is right only if it holds all the mass"
    elif r_hat >= MIXED_BELOW:
        sign = f"they disagree with each other (R-hat is {r_hat:.3g}, and should be below {MIXED_BELOW})"
    else:
        sign = "too few replicas have travelled the whole ladder"
    return (f"the chains have not mixed: {sign}. The samples may not follow the model. Try {advice}",)
