"""Scores a model by annealing it as common annealers do: single flips by Metropolis' rule, on a geometric schedule.

It does not use the samplers' kernels, since it has to predict how others' annealers fare, ties and all.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from hardplus._analysis.ising import fields_of
from hardplus._core.arrays import Bits
from hardplus._core.graph import FactorGraph
from hardplus._model import RBM

_SWEEPS = 1000
# The share of allowed reads from which a target without values is also tried backwards.
_ENOUGH_EXAMPLES = 0.2
# Nothing happens yet at temperatures within this factor of the hottest.
_SKIPPED = 4.0
_DENSE_ENTRIES, _NOISE = 1 << 16, 1 << 16
# Estimated seconds: of one spin's update in one read, and of a sweep's calls.
_UPDATE_SECONDS, _SWEEP_SECONDS = 2e-9, 2e-5


def seconds_for(spins: int, reads: int) -> float:
    return _SWEEPS * (_SWEEP_SECONDS + _UPDATE_SECONDS * spins * reads)


class Trial:
    """Compares the models of one target. `best` is the highest f that is known."""

    def __init__(self, target: FactorGraph, best: float | None, typical: float, seed: int) -> None:
        self._target, self._best, self._typical = target, best, typical
        self._generator = np.random.default_rng(seed)
        self._examples: Bits | None = None

    def score(self, model: RBM, reads: int) -> float:
        """Return a number from 0, if no read is allowed, to 1, if each is the best there is."""
        target, half = self._target, self._target.visible // 2
        if target.has_values or self._examples is None:
            states = anneal(model, reads, self._generator)[:, : target.visible]
            is_allowed = (values := target.evaluate(states)) > -np.inf
            if target.has_values:
                return self._by_values(values[is_allowed], reads)
            if np.mean(is_allowed) < _ENOUGH_EXAMPLES:
                return float(np.mean(is_allowed)) ** 2 / 4
            self._examples = self._generator.permutation(np.unique(states[is_allowed, half:], axis=0))
        # Constraints alone are often run backwards: with the later variables, such as a circuit's outputs, held fixed.
        held = self._examples[np.arange(2 * reads // 3) % len(self._examples)]
        states = anneal(model, reads, self._generator, (half, held))[:, : target.visible]
        is_allowed = target.evaluate(states) > -np.inf
        return float(np.mean(is_allowed[len(held) :]) ** 0.5 * (0.02 + 0.98 * np.mean(is_allowed[: len(held)])))

    def _by_values(self, values: np.ndarray, reads: int) -> float:
        """Being allowed counts most, and a near miss counts a little, so that hard problems have a score too."""
        if not len(values):
            return 0.0
        self._best = float(values.max()) if self._best is None else self._best
        losses = np.maximum(self._best - values, 0) / self._typical
        return float(np.where(losses < 1e-9, 1.0, 0.2 / (1 + losses)).sum() / reads * (len(values) / reads) ** 2)


def anneal(model: RBM, reads: int, generator: np.random.Generator, held: tuple[int, Bits] | None = None) -> Bits:
    """Return each read's last visible state. `held` is a first unit, and the bits from there on of the first reads."""
    visible_fields, hidden_fields = fields_of(model)
    couplings: Any = sparse.csc_array(model.weights) / 4
    sizes = np.abs(np.concatenate([visible_fields, hidden_fields, couplings.data, couplings.data]))
    if not sizes.any():
        return generator.integers(2, size=(reads, model.visible), dtype=np.uint8)
    pulls = np.append(abs(visible_fields) + abs(couplings).sum(axis=1), abs(hidden_fields) + abs(couplings).sum(axis=0))
    # At first any spin flips half of the time. At last, few are excited by the least bias.
    least, most = sizes[sizes > 0].min(), pulls.max()
    betas = np.geomspace(math.log(2) / 2, math.log(100 * np.sum(sizes == least)) / 2 * most / least, _SWEEPS)

    matrix = (couplings / most).astype(np.float32)
    is_small = model.visible * model.hidden <= _DENSE_ENTRIES
    matrices = (matrix.toarray(), matrix.toarray().T) if is_small else map(sparse.csr_array, (matrix, matrix.T))
    fields = [
        np.repeat((each / most).astype(np.float32)[:, None], reads, axis=1) for each in (visible_fields, hidden_fields)
    ]
    spins = [generator.choice(np.array([-1, 1], dtype=np.float32), each.shape) for each in fields]
    if held is not None:
        first, bits = held
        fields[0][first : first + bits.shape[1], : len(bits)] = np.where(bits.T, 1e6, -1e6)
    noise = generator.standard_exponential(_NOISE + max(each.size for each in spins), dtype=np.float32)
    layers = list(zip(matrices, fields, spins, spins[::-1], strict=True))
    for beta in betas[betas >= _SKIPPED * betas[0]].tolist():
        for (weights, field, own, other), start in zip(layers, generator.integers(_NOISE, size=2), strict=True):
            # A spin stays if its loss by flipping is above the noise.
            margins = weights @ other
            margins += field
            margins *= own
            margins *= 2 * beta
            margins -= noise[start : start + own.size].reshape(own.shape)
            own *= np.copysign(np.float32(1), margins)
    return (spins[0].T > 0).astype(np.uint8)
