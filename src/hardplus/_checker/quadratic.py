"""A hardplus model is the maximum, over its hidden bits, of a quadratic function of all its bits.

Bits are numbered from 0 here, the visible ones first. Every number must lie on a grid where all sums are exact.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hardplus._checker.bounds import UNBOUNDED, Bounds, require
from hardplus._checker.evaluation import enclose_target, split_on_grid
from hardplus._checker.intervals import Interval, exact
from hardplus._core.arrays import Bits, Floats, Ints
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation, Network, is_well_formed

# The parent of a bit that is best set to 1, whatever the others are.
PINNED = -1
_MAX_SEARCHED_BITS, _MAX_BRANCHES, _BLOCK = 62, 1 << 26, 1 << 13


class Quadratic:
    """constant + linear . x + the sum of pairs[i][j] x_i x_j over i < j. `pairs` is symmetric."""

    def __init__(self, model: Network) -> None:
        require(is_well_formed(model) and model.activation is Activation.HARDPLUS, "the model is no hardplus model")
        rest = split_on_grid(np.concatenate(list(model.parameters.values()), axis=None))[1]
        require(not rest.any(), "the model's numbers do not add up exactly")
        self.constant = model.offset
        self.linear = dict(enumerate([*model.visible_bias.tolist(), *model.hidden_bias.tolist()]))
        self.pairs: dict[int, dict[int, float]] = {bit: {} for bit in self.linear}
        entries = sparse.coo_array(model.weights)
        for row, column, weight in zip(entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), strict=True):
            self.couple(row, model.visible + column, weight)

    def couple(self, left: int, right: int, weight: float) -> None:
        self.pairs[left][right] = self.pairs[right][left] = self.pairs[left].get(right, 0.0) + weight

    def fold(self, bit: int, parent: int) -> None:
        """Maximise over a bit that does best to equal its parent, whatever the others are."""
        require(bit in self.linear and (parent == PINNED or parent in self.pairs[bit]), "a fold names no coupling")
        own, others = self.linear.pop(bit), self.pairs.pop(bit)
        for other in others:
            del self.pairs[other][bit]
        tie = others.pop(parent, 0.0)
        least, most = own + sum(min(w, 0) for w in others.values()), own + sum(max(w, 0) for w in others.values())
        require(least + tie >= 0 and (parent == PINNED or most <= 0), "a spin does not follow its parent")
        if parent == PINNED:
            self.constant += own
            self.linear.update({other: self.linear[other] + weight for other, weight in others.items()})
        else:
            self.linear[parent] += own + tie
            for other, weight in others.items():
                self.couple(parent, other, weight)


@dataclass(frozen=True)
class Folding:
    """Maximises over the bits that only pass on a coupling or a field, in either layer."""

    # Each bit to fold with its parent, in order.
    folds: Sequence[tuple[int, int]]
    # The bits that are left, in the order of the extended target's variables. Where another bit stands for one of the
    # source's, the source's own is its *readout*, and has no other coupling.
    variables: Sequence[int]


def folded(model: Network, source: int, folding: Folding) -> tuple[Network, float]:
    """Return the maximum over the folded bits, as a model with a hidden unit for each coupling that is left.

    Also return the least that is lost where a readout differs from the bit that it reads.
    """
    quadratic, variables, misreading = Quadratic(model), list(folding.variables), math.inf
    require(source <= min(model.visible, len(variables)), "the folds leave other spins than it names")
    for bit, read in enumerate(variables[:source]):
        if read != bit:
            require(list(quadratic.pairs[bit]) == [read], "a readout has another coupling")
            misreading = min(misreading, -quadratic.linear[bit], quadratic.linear[bit] + quadratic.pairs[bit][read])
            quadratic.fold(bit, read)
    for bit, parent in folding.folds:
        quadratic.fold(bit, parent)
    require(sorted(variables) == list(quadratic.linear), "the folds leave other spins than it names")
    places = {bit: place for place, bit in enumerate(variables)}
    edges = [(places[i], places[j], w) for i in variables for j, w in quadratic.pairs[i].items() if i < j and w]
    table = np.array(edges).reshape(-1, 3)
    ends, weights = table[:, :2].astype(np.int64), table[:, 2]
    # w x y is hardplus(w (x + y - 1)) if w > 0, and otherwise w x + hardplus(|w| (x - y)).
    biases = np.array([quadratic.linear[bit] for bit in variables], dtype=np.float64)
    np.add.at(biases, ends[:, 0], np.minimum(weights, 0))
    entries, units = np.column_stack([np.abs(weights), weights]).reshape(-1), np.arange(len(edges)).repeat(2)
    matrix = sparse.csc_array((entries, (ends.reshape(-1), units)), shape=(len(variables), len(edges)))
    return Network(matrix, biases, -np.maximum(weights, 0), quadratic.constant, Activation.HARDPLUS, None), misreading


def as_matrix(model: Network) -> tuple[float, Floats, "sparse.csr_array[np.float64]"]:
    """Return the constant, the linear part and the symmetric couplings of a model that `folded` made."""
    quadratic, size = Quadratic(model), model.visible
    for bit in range(size, size + model.hidden):
        quadratic.fold(bit, max(quadratic.pairs[bit], key=quadratic.pairs[bit].__getitem__, default=PINNED))
    table = np.array([(i, j, w) for i in range(size) for j, w in quadratic.pairs[i].items()]).reshape(-1, 3)
    matrix = sparse.csr_array((table[:, 2], table[:, :2].T.astype(np.int64)), shape=(size, size))
    return quadratic.constant, np.array(list(quadratic.linear.values()), dtype=np.float64), matrix


@dataclass(frozen=True)
class HighStates:
    """A ceiling by branch and bound, which visits every state whose g is above a threshold."""

    threshold: float
    method: str = "a search of the highest states"

    def bounds(self, model: Network, target: FactorGraph) -> Bounds:
        require(abs(self.threshold) < 2.0**1000, "its threshold is out of range")
        ceiling = self.threshold
        for states, values in states_above(*as_matrix(model), self.threshold):
            ceiling = values[~enclose_target(target, states)[1]].max(initial=ceiling)
        return Bounds(UNBOUNDED, UNBOUNDED, Interval(UNBOUNDED.low, exact(float(ceiling))))


def states_above(
    constant: float,
    linear: Floats,
    couplings: "sparse.csr_array[np.float64]",
    threshold: float,
    most_branches: int = _MAX_BRANCHES,
) -> Iterator[tuple[Bits, Floats]]:
    """Yield blocks of the states where a quadratic function is above a threshold, with its values."""
    require((size := len(linear)) <= _MAX_SEARCHED_BITS, "there are too many variables to search")
    matrix = couplings.toarray()
    # Partial states, as numbers with a bit for each variable. Each has its value, and the gain of each free variable.
    waiting: list[tuple[Ints, Floats, Floats]] = [(np.zeros(1, np.int64), np.array([constant]), linear[None])]
    while waiting:
        numbers, values, gains = waiting.pop()
        depth, most_branches = size - gains.shape[1], most_branches - len(numbers)
        require(most_branches >= 0, "the search is too long")
        # A positive coupling w x y adds at most w (x + y) / 2.
        spare = np.maximum(matrix[depth:, depth:], 0).sum(axis=1)
        is_open = 2 * values + np.maximum(2 * gains + spare, 0).sum(axis=1) > 2 * threshold
        numbers, values, gains = numbers[is_open], values[is_open], gains[is_open]
        if depth == size:
            yield (numbers[:, None] >> np.arange(size) & 1).astype(np.uint8), values
            continue
        numbers, values = np.append(numbers, numbers | 1 << depth), np.append(values, values + gains[:, 0])
        gains = np.vstack([gains[:, 1:], gains[:, 1:] + matrix[depth, depth + 1 :]])
        blocks = (slice(start, start + _BLOCK) for start in range(0, len(numbers), _BLOCK))
        waiting += ((numbers[block], values[block], gains[block]) for block in blocks)
