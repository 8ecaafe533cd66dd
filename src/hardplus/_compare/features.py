"""What is counted in a sample and in its replicas. Each check has features that one kind of fault would move.

The rows are cut into blocks, and a feature is summed over each block. Whatever is chosen or centred here treats the
sample and its replicas alike, or the test would not be exact.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.special import expit

from hardplus._core.arrays import Bits, Floats, Ints, Mask
from hardplus._model import RBM

Singles = NDArray[np.float32]

_BLOCKS = 32
_MOST_UNITS, _MOST_PAIRED, _MOST_COUPLINGS, _MOST_CELLS, _MOST_LAGS = 4096, 64, 1 << 14, 1024, 128
_MOST_WATCHED = 16
_QUANTILES = (0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99)
_MOST_BITS_SHOWN = 64


class Check(NamedTuple):
    name: str
    # Shape (sets, blocks, features), where a row adds about 1 at most.
    sums: Singles
    # Names a feature, and says what was measured of it.
    where: Callable[[int], str]
    measure: str
    # What turns a feature's mean over the rows into that measure: it is multiplied by the one, and gets the other.
    scale: Floats | float = 1.0
    shift: Floats | float = 0.0
    # Whether each feature counts the rows of some kind.
    is_count: bool = False


class Pool:
    """A sample and its replicas, shape (sets, rows, visible)."""

    def __init__(self, model: RBM, states: Bits, rng: np.random.Generator) -> None:
        self._model, self._states, self._rng = model, states, rng
        self._sets, self._rows, visible = states.shape
        self._edges = np.linspace(0, self._rows, 1 + min(_BLOCKS, self._rows)).astype(np.int64)
        self._rates = states.sum(axis=(0, 1), dtype=np.int64) / (self._sets * self._rows)
        self._by_variance = np.argsort(np.abs(self._rates - 0.5), kind="stable")
        # Without a model's auxiliary units, rows say nothing of its log-weight or its hidden units.
        self._is_whole = visible == model.visible

    def checks(self) -> Iterator[Check]:
        yield self._bits()
        if self._is_whole:
            yield from self._by_weights()
        yield self._pairs()
        yield from self._by_state()
        bits = self._by_variance[:_MOST_PAIRED]
        yield from self._in_order([block[:, :, bits] for block in self._blocks()], "correlation of the bits")

    def _blocks(self) -> Iterator[Bits]:
        return (self._states[:, start:stop] for start, stop in pairwise(self._edges))

    def _summed(self, values: NDArray[Any]) -> Singles:
        """Take a value for each set, row and feature."""
        return np.add.reduceat(values, self._edges[:-1], axis=1, dtype=np.float64).astype(np.float32)

    def _centred(self, block: Bits, bits: Ints) -> Singles:
        centred: Singles = block[:, :, bits] - self._rates[bits].astype(np.float32)
        return centred

    def _bits(self) -> Check:
        sums = np.stack([block.sum(axis=1, dtype=np.float32) for block in self._blocks()], axis=1)
        return Check("bit", sums, self._model.names.__getitem__, "share of ones", is_count=True)

    def _pairs(self) -> Check:
        bits, names = np.sort(self._by_variance[:_MOST_PAIRED]), self._model.names
        left, right = np.triu_indices(len(bits), 1)
        centred = (self._centred(block, bits) for block in self._blocks())
        sums = np.stack([(each.mT @ each)[:, left, right] for each in centred], axis=1)
        return Check("pair", sums, lambda at: f"{names[bits[left[at]]]} and {names[bits[right[at]]]}", "covariance")

    def _by_weights(self) -> Iterator[Check]:
        """These are the gradients of the log-likelihood, and so the best tests of a wrong parameter."""
        model, (sets, rows, visible) = self._model, self._states.shape
        weights: Any = model.weights
        strengths = abs(weights).sum(axis=0)
        units = np.sort(np.argsort(-strengths, kind="stable")[:_MOST_UNITS])
        # Of a large model's couplings, those between the bits that vary most and the strongest units.
        coupled = np.sort(np.argsort(-strengths[units], kind="stable")[: max(128, _MOST_COUPLINGS // visible)])
        bits = np.sort(self._by_variance[: _MOST_COUPLINGS // max(len(coupled), 1)])
        strongest = np.argsort(-strengths[units], kind="stable")[:_MOST_WATCHED]
        levels, likeliest, watched, activities, products = [], [], [], [], []
        for block in self._blocks():
            flat = block.reshape(-1, visible).astype(np.float64)
            inputs = flat @ model.weights + model.hidden_bias
            chances = expit(inputs)
            energies = -(flat @ model.visible_bias + (inputs * chances).sum(axis=1))
            levels.append(np.column_stack([model.log_weight(flat), energies]).reshape(sets, -1, 2))
            chances = chances[:, units].reshape(*block.shape[:2], len(units)).astype(np.float32)
            likeliest.append(chances > 0.5)
            watched.append(chances[:, :, strongest])
            activities.append(chances.sum(axis=1))
            products.append(self._centred(block, bits).mT @ chances[:, :, coupled])
        yield from self._temperature(np.hstack(levels))

        activity = np.stack(activities, axis=1)
        yield Check("hidden unit", activity, lambda at: f"hidden unit {units[at] + 1}", "mean activity")
        # The rows of one mode share their likeliest hidden state.
        modes, _ = self._counts("mode", np.hstack(likeliest).view(np.uint8))
        yield modes._replace(where=lambda at: f"hidden state {modes.where(at)}")
        excess = np.stack([self._centred(block, bits).sum(axis=1) for block in self._blocks()], axis=1)
        means = activity.sum(axis=(0, 1))[coupled] / (sets * rows)
        covariances = (np.stack(products, axis=1) - excess[..., None] * means).reshape(*activity.shape[:2], -1)

        def coupling(at: int) -> str:
            bit, unit = divmod(at, len(coupled))
            return f"{model.names[bits[bit]]} and hidden unit {units[coupled[unit]] + 1}"

        yield Check("coupling", covariances, coupling, "covariance")
        # Where bits are many, a chain's memory is in its hidden units, and hardly shows in any one bit.
        yield from self._in_order(watched, "correlation of the hidden units")

    def _temperature(self, both: Floats) -> Iterator[Check]:
        """Take each row's log-weight and mean energy: the visible layer alone may be too hot or, as on a chip, both."""
        logs = both[:, :, 0]
        means = both.mean(axis=(0, 1))
        # The floor keeps rounding from passing for a difference between states of equal weight.
        scales = 2 * both.std(axis=(0, 1)) + 1e-9 * (1 + np.abs(means))
        sums = self._summed((both - means) / scales)
        yield Check("temperature", sums, ("log-weight", "energy").__getitem__, "mean", scales, means)
        limits = np.unique(np.quantile(logs, _QUANTILES, method="lower")) + 1e-9 * (1 + abs(means[0]))
        sums = self._summed(logs[:, :, None] <= limits)
        yield Check(
            "log-weights", sums, lambda at: f"log-weight up to {limits[at]:.6g}", "share of rows", is_count=True
        )

    def _by_state(self) -> Iterator[Check]:
        """Repeated reads scatter the counts of states, or where states never recur by chance, make some recur."""
        check, recurs = self._counts("state", self._states)
        yield check
        sums = self._summed(recurs[:, :, None])
        yield Check("repeats", sums, lambda _: "states that occur again, here or in the replicas", "share of rows")

    def _counts(self, name: str, patterns: Bits) -> tuple[Check, Mask]:
        """Count the commonest patterns, and the rest in cells that they share. Also return which rows recur."""
        packed, keys = np.packbits(patterns, axis=2), np.zeros(patterns.shape[:2], dtype=np.uint64)
        for place, codes in enumerate(self._rng.integers(1 << 64, size=(packed.shape[2], 256), dtype=np.uint64)):
            keys ^= codes[packed[:, :, place]]
        _, firsts, groups, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        groups, order = groups.reshape(keys.shape), np.argsort(-counts, kind="stable")
        ranks, cells = np.argsort(order), min(len(counts), _MOST_CELLS)
        own = cells if len(counts) == cells else cells // 2
        places = np.where(ranks < own, ranks, own + ranks % (cells - own or 1))[groups]
        spans = list(pairwise(self._edges))
        sums = np.array([[np.bincount(row[a:b], minlength=cells) for a, b in spans] for row in places], np.float32)

        def where(at: int) -> str:
            if at >= own:
                return "(some rare ones)"
            bits = patterns[divmod(int(firsts[order[at]]), self._rows)]
            return "".join(map(str, bits[:_MOST_BITS_SHOWN])) + "..." * (len(bits) > _MOST_BITS_SHOWN)

        return Check(name, sums, where, "share of rows", is_count=True), (counts > 1)[groups]

    def _in_order(self, blocks: Sequence[NDArray[Any]], measure: str) -> Iterator[Check]:
        """Chains that are read too soon make neighbours alike, or if they take turns, rows a fixed distance apart."""
        lengths, total = np.diff(self._edges), self._sets * self._rows
        means = np.sum([block.sum(axis=(0, 1), dtype=np.float64) for block in blocks], axis=0) / total
        lags = np.arange(min(int(lengths.min()), _MOST_LAGS + 1))
        size, products = fft.next_fast_len(int(lengths.max()) + len(lags), real=True), []
        for block in blocks:
            spectra = fft.rfft(block - means.astype(np.float32), size, axis=1)
            products.append(fft.irfft((spectra.real**2 + spectra.imag**2).sum(axis=2), size)[:, lags])
        sums = np.stack(products, axis=1)
        variance = float(sums[:, :, 0].sum()) / total or 1.0
        scales = self._rows / (variance * (self._rows - lags * len(lengths)))
        yield Check("order", sums[:, :, 1:2], lambda _: "consecutive rows", measure, scales[1:2])
        yield Check("period", sums[:, :, 2:], lambda at: f"{at + 2} rows apart", measure, scales[2:])
