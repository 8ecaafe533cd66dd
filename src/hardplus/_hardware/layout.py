"""Lays an Ising model out on two layers, within a device's limits.

The spins that it adds change no ground state. A *mediator* passes on couplings within a layer, or parts of those that
are too large. It is tied to its parent at least as strongly as to all else. A *pin* passes on part of a field.
A *readout* shows, in the visible layer, a variable of the source that lies in the hidden one.
"""

from __future__ import annotations

import heapq
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hardplus._checker.quadratic import PINNED, Folding
from hardplus._core.terms import Form
from hardplus._model import RBM, is_sparse_better

VISIBLE, HIDDEN = 1, -1
# How many times in all a variable's layer may be reconsidered, and the range of that for each variable.
_LAYERING_STEPS, _LEAST_SWEEPS, _MOST_SWEEPS = 200_000, 4, 100
# Measured on multipliers: what a mediated coupling costs, as it repels or attracts.
_REPELLING, _ATTRACTING = 1.5, 0.7


@dataclass(frozen=True)
class Limits:
    """The largest coupling, field and degree that a device takes. One that is not given is infinite."""

    coupling: float = math.inf
    field: float = math.inf
    degree: float = math.inf
    # No coefficient of the objective is cut into more than this.
    most_pieces = 16

    @property
    def pin(self) -> float:
        """The largest coupling of a pin. Its own field is larger where it can be, so that it does not waver."""
        return min(self.coupling, max(self.field - 1, 1))

    def pieces(self, coupling: int) -> int:
        return max(1, math.ceil(abs(coupling) / self.coupling))

    def pins(self, field: int) -> int:
        return max(1, math.ceil((abs(field) - self.field) / self.pin)) if abs(field) > self.field else 0


class Ising(NamedTuple):
    """g = constant + the sum of field * s + the sum of coupling * s * t, over spins that are numbered from 1."""

    constant: int
    fields: Counter[int]
    couplings: dict[tuple[int, int], int]

    @classmethod
    def of(cls, form: Form) -> Ising:
        constant, fields, couplings = 0, Counter[int](), {}
        for cube, size in form.items():
            share = size // (1 << len(cube))
            constant += share
            for variable in cube:
                fields[variable] += share
            if len(cube) == 2:
                couplings[cube[0], cube[1]] = share
        return cls(constant, fields, couplings)

    def extra_pieces(self, limits: Limits) -> int:
        """Return how many more couplings it takes to cut up the couplings and fields that are too large."""
        pieces = sum(map(limits.pieces, self.couplings.values())) + sum(map(limits.pins, self.fields.values()))
        return pieces - len(self.couplings)


class Manner(NamedTuple):
    """The choices of a layout. Strengths are shares of the coupling that a violation has."""

    # The strength of a readout's tie. At 0, the source's variables stay in the visible layer.
    readout: float = 0.0
    # What the choice of layers takes a readout to cost, where a mediated coupling costs about 1.
    reluctance: float = 0.5
    # The most couplings that one mediator takes, and whether they may have both signs.
    star: float = math.inf
    mixes_signs: bool = True
    # How much stronger than it needs to be a mediator's tie is, so that it does not waver.
    excess: float = 0.0
    seed: int = 0


def _choose_layers(ising: Ising, size: int, source: int, limits: Limits, manner: Manner, typical: float) -> list[int]:
    """Anneal for layers that leave few couplings to mediate. Those below a `typical` size count for less."""
    neighbours: list[list[tuple[int, float]]] = [[] for _ in range(size + 1)]
    pulls = [-manner.reluctance * (variable <= source) for variable in range(size + 1)]
    for (left, right), coupling in ising.couplings.items():
        cost = (_ATTRACTING if coupling > 0 else _REPELLING) * min(1.0, 0.1 + abs(coupling) / typical)
        # Between layers, each further piece of a large coupling takes two mediators, and within a layer one.
        cost *= max(2.2 - limits.pieces(coupling), -1.0) / 1.2
        for own, other in ((left, right), (right, left)):
            neighbours[own].append((other, cost))
            pulls[own] += cost

    layers, generator = [VISIBLE] * (size + 1), random.Random(manner.seed)
    free = range(1 if manner.readout else source + 1, size + 1)
    sweeps = min(max(_LAYERING_STEPS // (1 + len(free) + len(ising.couplings) // 8), _LEAST_SWEEPS), _MOST_SWEEPS)
    for temperature in (*np.geomspace(3.0, 0.2, sweeps - 2).tolist(), 0.0, 0.0):
        for variable in free:
            if -2 * layers[variable] * pulls[variable] < temperature * generator.expovariate(1.0):
                layers[variable] *= -1
                for other, cost in neighbours[variable]:
                    pulls[other] += 2 * layers[variable] * cost
    return layers


class Layout:
    """Spins, the first `size` of which are the variables, and the first `source` of those the source's. 0 is none.

    `typical` is the coupling of which a manner's strengths are shares.
    """

    def __init__(self, ising: Ising, size: int, source: int, limits: Limits, manner: Manner, typical: float) -> None:
        self._size, self._limits, self._manner = size, limits, manner
        self._excess = math.ceil(manner.excess * typical)
        layers = _choose_layers(ising, size, source, limits, manner, typical)
        self._layers, self._constant = list(layers), ising.constant
        self._fields = [ising.fields[spin] for spin in range(size + 1)]
        self._couplings: list[dict[int, int]] = [{} for _ in layers]
        self._parents: dict[int, int] = {}
        tie = int(min(math.ceil(manner.readout * typical), limits.coupling))
        # The spin that shows each of the source's variables.
        self._shown = [spin if layers[spin] == VISIBLE else self._tied(spin, tie) for spin in range(1, source + 1)]

        within: dict[int, dict[int, int]] = defaultdict(dict)
        for (left, right), coupling in ising.couplings.items():
            if layers[left] == layers[right]:
                within[left][right] = within[right][left] = coupling
                continue
            direct, *rest = _shares(coupling, limits.pieces(coupling))
            self._couple(left, right, direct)
            for share in rest:
                mediator = self._mediator(right, {}, abs(share))
                within[left][mediator] = within[mediator][left] = share
        for root, leaves in _cover(within, most_first=manner.star > 1):
            for group in self._groups(leaves):
                self._mediator(root, group, sum(map(abs, group.values())))
        for spin in range(1, len(layers)):
            self._pin(spin)

    @property
    def spins(self) -> int:
        return len(self._layers) - 1

    def crowded(self) -> list[int]:
        """Return the spins that have too many couplings."""
        return [spin for spin, own in enumerate(self._couplings) if len(own) > self._limits.degree]

    def relieve(self) -> bool:
        """Move each crowded spin's weakest couplings to mediators, two deep to keep their layer. Say if all fit."""
        limits, shown = self._limits, {spin for spin in self._shown if spin > self._size}
        for spin in self.crowded():
            own = self._couplings[spin]
            while len(own) > limits.degree:
                count = int(min(limits.degree - 1, len(own) - limits.degree + 1))
                movable = sorted((abs(size), other) for other, size in own.items() if other not in shown)
                weakest = [other for _, other in movable[:count]]
                while sum(abs(own[other]) for other in weakest) > limits.coupling:
                    weakest.pop()
                if len(weakest) < 2:
                    return False
                moved = {other: own.pop(other) for other in weakest}
                strength = sum(map(abs, moved.values()))
                relay = self._mediator(self._mediator(spin, {}, strength), moved, strength)
                for other in moved:
                    del self._couplings[other][spin]
                    self._parents |= {other: relay} if self._parents.get(other) == spin else {}
        return True

    def as_model(self, unit: float) -> tuple[RBM, Folding]:
        """Return the model over bits, times `unit`, and how to fold it back into its variables."""
        visible, hidden = (
            [s for s, own in enumerate(self._layers) if s and own == layer] for layer in (VISIBLE, HIDDEN)
        )
        visible = list(dict.fromkeys(self._shown + visible))
        bits = {spin: bit for bit, spin in enumerate(visible + hidden)} | {PINNED: PINNED}
        entries = [
            (4 * size, bits[s], bits[t] - len(visible)) for s in visible for t, size in self._couplings[s].items()
        ]
        table, shape = np.array(entries, dtype=np.int64).reshape(-1, 3), (len(visible), len(hidden))
        weights = sparse.csc_array((unit * table[:, 0], (table[:, 1], table[:, 2])), shape=shape)
        biases = [2 * unit * (self._fields[spin] - sum(self._couplings[spin].values())) for spin in visible + hidden]
        offset = unit * (self._constant - sum(self._fields) + int(table[:, 0].sum()) // 4)
        matrix = weights if is_sparse_better(*shape, len(entries)) else weights.toarray()
        model = RBM(matrix, biases[: len(visible)], biases[len(visible) :], offset, activation="hardplus")
        folds = [
            (bits[spin], bits[self._parents[spin]]) for spin in sorted(self._parents, key=self._depth, reverse=True)
        ]
        return model, Folding(folds, [bits[spin] for spin in range(1, self._size + 1)])

    def _depth(self, spin: int) -> float:
        parent = self._parents.get(spin)
        return 0 if parent is None else math.inf if parent == PINNED else 1 + self._depth(parent)

    def _couple(self, left: int, right: int, coupling: int) -> None:
        self._couplings[left][right] = self._couplings[right][left] = coupling

    def _new_spin(self, beside: int, coupling: int, field: int = 0) -> int:
        self._layers.append(-self._layers[beside])
        self._fields.append(field)
        self._couplings.append({})
        self._couple(self.spins, beside, coupling)
        # At its best it agrees with its field, which g is not to count.
        self._constant -= field
        return self.spins

    def _tied(self, parent: int, tie: int) -> int:
        self._constant -= tie
        return self._new_spin(parent, tie)

    def _mediator(self, parent: int, leaves: Mapping[int, int], strength: int) -> int:
        excess = min(self._excess, (strength + 2) // 4, self._limits.coupling - strength)
        spin = self._tied(parent, strength + int(excess))
        self._parents[spin] = parent
        for other, coupling in leaves.items():
            self._couple(spin, other, coupling)
        return spin

    def _pin(self, spin: int) -> None:
        if count := self._limits.pins(field := self._fields[spin]):
            self._fields[spin] = int(math.copysign(self._limits.field, field))
            for share in _shares(field - self._fields[spin], count):
                self._parents[self._new_spin(spin, share, int(min(2 * abs(share), self._limits.field)))] = PINNED

    def _groups(self, leaves: Mapping[int, int]) -> Iterator[dict[int, int]]:
        """Pack couplings, in pieces where they are large, into groups that one tie can hold."""
        limits, manner, group, strength, last = self._limits, self._manner, dict[int, int](), 0, 0
        for leaf, coupling in sorted(leaves.items(), key=lambda item: item[1]):
            for share in _shares(coupling, limits.pieces(coupling)):
                is_full = len(group) >= min(manner.star, limits.degree - 1) or strength + abs(share) > limits.coupling
                if group and (is_full or leaf in group or (last * share < 0 and not manner.mixes_signs)):
                    yield group
                    group, strength = {}, 0
                group[leaf], strength, last = share, strength + abs(share), share
        yield group


def _shares(number: int, count: int) -> list[int]:
    return [(number + piece) // count for piece in range(count)]


def _cover(edges: dict[int, dict[int, int]], *, most_first: bool) -> Iterator[tuple[int, dict[int, int]]]:
    """Use up a graph, by taking one node after another with the edges that it has left."""
    sign = -1 if most_first else 1
    waiting = [(sign * len(own), node) for node, own in edges.items()]
    heapq.heapify(waiting)
    while waiting:
        key, node = heapq.heappop(waiting)
        if (own := edges[node]) and key == sign * len(own):
            edges[node] = {}
            for other in own:
                del edges[other][node]
                heapq.heappush(waiting, (sign * len(edges[other]), other))
            yield node, own
