"""Draws samples from Markov chains: warms up until they mix, thins until draws are nearly independent, and reports."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits
from hardplus._exact.executors import Executor, open_executor
from hardplus._exact.queries import Job
from hardplus._exact.running import block_rows
from hardplus._model import RBM
from hardplus._sampling.chains import Chains, IndependentChains, block_path
from hardplus._sampling.collapsed import CollapsedPath
from hardplus._sampling.diagnostics import MIXED_BELOW, Diagnosis, diagnose
from hardplus._sampling.pilots import choose_schedule
from hardplus._sampling.preparing import check_precision, clipped, mean_field
from hardplus._sampling.tempering import ParallelTempering
from hardplus._support.budget import Budget

_SECONDS = 30.0
_CHAINS = {"cpu": 16, "cuda": 4096}
# A window of the warm-up is judged by this many draws, of this many chains at most.
_WINDOW_DRAWS, _WINDOW_CHAINS = 128, 64
_FEWEST_DRAWS, _JUDGED_CHAINS = 16, 256
_LONGEST_WINDOW = 1 << 16
# Draws are two autocorrelation times apart, which leaves a correlation of about 2%.
_THINNING = 2


@dataclass(frozen=True)
class ChainOptions:
    """The arguments of `hardplus.sample`."""

    method: str
    count: int
    seed: int
    chains: int | None
    burn_in: int | None
    thin: int | None


class ChainReport(NamedTuple):
    method: str
    chains: int
    burn_in: int
    thin: int
    r_hat: float | None
    effective_size: float
    warnings: tuple[str, ...]


class _WarmUp(NamedTuple):
    method: str
    chains: Chains
    sweeps: int
    diagnosis: Diagnosis
    thin: int  # the sweeps between draws that this suggests


class _Sampler:
    def __init__(self, model: RBM, job: Job, options: ChainOptions, executor: Executor) -> None:
        self.model, self.rng = clipped(model), np.random.default_rng(options.seed)
        self.options, self.device, self.executor = options, job.device, executor
        self.chain_count = options.chains or _CHAINS[job.device]
        self.budget = Budget(job.time_limit or _SECONDS, progress=job.progress)
        self.peak = mean_field(self.model, None, self.rng).start()

    def gibbs(self) -> Chains:
        return IndependentChains(
            block_path(self.model, self.device), self.chain_count, self.peak, self.rng, self.executor
        )

    def collapsed(self) -> Chains:
        check_precision(self.model, "collapsed moves")
        path = CollapsedPath(self.model, np.zeros(self.model.visible))
        return IndependentChains(path, self.chain_count, self.peak, self.rng, self.executor)

    def tempering(self) -> Chains:
        check_precision(self.model, "tempering")
        longest = min(self.budget.left / 60, 0.15)
        # From a uniform start only: a ladder that stands on one peak would hide the others from every chain alike.
        choice = choose_schedule(self.model, {}, longest, self.rng, self.executor, self.budget.record)
        return ParallelTempering(choice.uniform.schedule, self.chain_count, self.peak, self.rng, self.executor)

    def warm_up(self, method: str, allowance: float) -> _WarmUp:
        """Run windows that double in length, until one shows that the chains mix or the allowance is spent."""
        chains, budget, burn_in = _METHODS[method][0](self), self.budget, self.options.burn_in
        deadline, sweeps = budget.spent + allowance, 0
        diagnosis, thin = Diagnosis(np.inf, 0.0), 1
        for window in _windows(burn_in):
            if sweeps:
                if burn_in is None and budget.spent + window * chains.cost > deadline:
                    break
                chains.tune()
            length = min(window, _WINDOW_DRAWS)
            stride, sweeps = window // length, sweeps + window
            chains.run(window % length)
            draws = self._record(chains, length, stride, _WINDOW_CHAINS)
            if length < _FEWEST_DRAWS:
                continue
            diagnosis, thin = diagnose(self.model, draws), stride
            if _has_mixed(chains, diagnosis):
                thin = math.ceil(_THINNING * stride / diagnosis.effective_share)
                if burn_in is None and length == _WINDOW_DRAWS and sweeps > window:
                    break
        return _WarmUp(method, chains, sweeps, diagnosis, thin)

    def draw(self, warm: _WarmUp, advice: str, take: Callable[[Bits], None]) -> ChainReport:
        """Record draws of each chain, in even blocks that are long enough to judge. The worst block counts."""
        model, chains, chain_count, count = self.model, warm.chains, self.chain_count, self.options.count
        # A few samples cannot be judged, so more may be drawn than are kept.
        length = max(-(-count // chain_count), min(max(1024 // chain_count, _FEWEST_DRAWS), _WINDOW_DRAWS))
        thin = self.options.thin or min(warm.thin, max(1, int(self.budget.left / chains.cost / length)))
        self.budget.expect(length * thin * chains.cost)
        blocks = max(
            1, min(-(-length * chain_count // block_rows(model.visible, model.hidden)), length // _WINDOW_DRAWS)
        )
        diagnoses, left = [], count
        for block in range(blocks):
            draws = self._record(chains, (length + block) // blocks, thin, chain_count)
            diagnoses.append(diagnose(model, draws[:, :_JUDGED_CHAINS]))
            take(draws.reshape(len(draws) * chain_count, model.visible)[:left])
            left -= len(draws) * chain_count
        self.budget.finish()

        r_hats, shares = np.array(diagnoses).T
        worst = Diagnosis(float(np.fmax.reduce(r_hats)), float(shares.min()))
        effective = min(count, worst.effective_share * length * chain_count)
        r_hat = None if math.isnan(worst.r_hat) else worst.r_hat
        warnings = _warnings(chains, worst, effective, count, advice)
        return ChainReport(warm.method, chain_count, warm.sweeps, thin, r_hat, effective, warnings)

    def _record(self, chains: Chains, length: int, stride: int, most_chains: int) -> Bits:
        """Return shape (length, chains, visible)."""
        draws = np.empty((length, *chains.run(0)[:most_chains].shape), dtype=np.uint8)
        for draw in draws:
            draw[:] = chains.run(stride)[:most_chains]
            self.budget.record(stride * chains.cost)
        return draws


# Cheapest first. Each comes with what to try if it fails.
_METHODS: dict[str, tuple[Callable[[_Sampler], Chains], str]] = {
    "gibbs": (_Sampler.gibbs, "--method collapsed, --method tempering or a larger --time-limit"),
    "collapsed": (_Sampler.collapsed, "--method tempering or a larger --time-limit"),
    "tempering": (_Sampler.tempering, "a larger --time-limit"),
}


def draw_from_chains(model: RBM, job: Job, options: ChainOptions, take: Callable[[Bits], None]) -> ChainReport:
    """Hand rows to `take`, in blocks. "auto" uses the first method that mixes in its warm-up, or else the closest."""
    methods = [options.method] if options.method != "auto" else ["gibbs"] if job.device == "cuda" else list(_METHODS)
    with open_executor(job.threads) as executor:
        sampler, tried = _Sampler(model, job, options, executor), []
        for method in methods:
            tried.append(sampler.warm_up(method, sampler.budget.work / (3 if method == methods[-1] else 8)))
            if _has_mixed(tried[-1].chains, tried[-1].diagnosis):
                del tried[:-1]
                break
        chosen = min(reversed(tried), key=lambda warm: np.nan_to_num(warm.diagnosis.r_hat, nan=np.inf))
        return sampler.draw(chosen, _METHODS[methods[-1]][1], take)


def _windows(burn_in: int | None) -> Iterator[int]:
    if burn_in is None:
        yield from (1 << power for power in range(_FEWEST_DRAWS.bit_length() - 1, _LONGEST_WINDOW.bit_length()))
    elif burn_in >= 2 * _FEWEST_DRAWS:
        yield from _windows(burn_in // 2)
        yield burn_in - burn_in // 2
    elif burn_in:
        yield burn_in


def _has_mixed(chains: Chains, diagnosis: Diagnosis) -> bool:
    if math.isnan(diagnosis.r_hat):
        # One state may hold all the mass, but only chains that have been elsewhere can vouch for that.
        return bool(chains.can_cross_barriers)
    return diagnosis.r_hat < MIXED_BELOW and chains.can_cross_barriers is not False


def _warnings(chains: Chains, diagnosis: Diagnosis, effective: float, count: int, advice: str) -> tuple[str, ...]:
    r_hat = diagnosis.r_hat
    if _has_mixed(chains, diagnosis):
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
