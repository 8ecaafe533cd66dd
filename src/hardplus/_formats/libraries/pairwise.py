"""A model as a quadratic function of both its layers together, over bits or over spins s = 2x - 1.

Summing out the hidden layer, or maximising over it, moves no value further than the quadratic function has moved. So
the errors of the coefficients add up to a bound on the error of g.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hardplus._core.arrays import Floats, Ints
from hardplus._core.errors import InputError, LimitError
from hardplus._model import RBM, DType, check_size, is_sparse_better
from hardplus._support.numerics import rounded_sum
from hardplus._support.wording import counted, listed, quoted


class Pairwise(NamedTuple):
    """The log-weight constant + fields . v + sum over edges (i, j) of coupling * v_i * v_j."""

    constant: float
    fields: Floats
    # Shape (edges, 2).
    edges: Ints
    couplings: Floats
    # A bound on the error of the log-weight, in any state.
    error: float = 0.0

    @classmethod
    def of(cls, model: RBM) -> "Pairwise":
        """Over bits, the visible units first."""
        entries = sparse.coo_array(model.weights)
        edges = np.column_stack([entries.row, entries.col.astype(np.int64) + model.visible]).astype(np.int64)
        return cls(model.offset, np.concatenate([model.visible_bias, model.hidden_bias]), edges, entries.data)

    def in_spins(self, dtype: DType = "float64", first: int = 0) -> "Pairwise":
        """Put (s + 1) / 2 for each bit from number `first` on. The constant stays in float64."""
        is_spin = np.arange(len(self.fields)) >= first
        ends = is_spin[self.edges]
        fields, of_fields = scaled(self.fields, -is_spin.astype(np.int32))
        shares, of_shares = scaled(self.couplings, -ends.sum(axis=1, dtype=np.int32))
        couplings, of_couplings = sums(np.arange(len(shares)), shares, len(shares), dtype)
        spins = self._gathered(
            [fields[is_spin], shares[ends.all(axis=1)]], fields, shares[:, None] * ends[:, ::-1], dtype
        )
        error = total([spins.error, 2 * of_fields, 4 * of_shares, of_couplings])
        # A coupling that has rounded to zero is no edge.
        return spins._replace(edges=self.edges[couplings != 0], couplings=couplings[couplings != 0], error=error)

    def in_bits(self, first: int = 0) -> "Pairwise":
        """Put 2x - 1 for each spin. The variables before number `first` are bits already."""
        is_spin = np.arange(len(self.fields)) >= first
        ends = is_spin[self.edges]
        fields = scaled(self.fields, is_spin.astype(np.int32))[0]
        shares = -scaled(self.couplings[:, None], ends.astype(np.int32))[0] * ends[:, ::-1]
        bits = self._gathered([-self.fields[is_spin], self.couplings[ends.all(axis=1)]], fields, shares)
        return bits._replace(couplings=scaled(self.couplings, ends.sum(axis=1, dtype=np.int32))[0])

    def plus(self, constants: Sequence[float], error: float = 0.0) -> "Pairwise":
        terms = np.array([self.constant, *constants])
        (constant,), rounding = sums(np.zeros(len(terms), dtype=np.int64), terms, 1)
        return self._replace(constant=float(constant), error=total([self.error, error, rounding]))

    def model(
        self, visible: Ints, activation: str = "softplus", names: Sequence[str] | None = None
    ) -> tuple[RBM, float]:
        """Take these bits, in this order, as the visible layer. Each edge with a coupling must have one end in it."""
        hidden = np.delete(np.arange(len(self.fields)), visible)
        ranks = np.argsort(np.concatenate([visible, hidden]))
        rows, columns = np.sort(ranks[self.edges[self.couplings != 0]], axis=1).T
        check_size(len(hidden), len(rows))
        # An edge may be given more than once.
        cells, groups = np.unique(rows * len(hidden) + columns - len(visible), return_inverse=True)
        entries, rounding = sums(groups, self.couplings[self.couplings != 0], len(cells))
        matrix = sparse.csc_array((entries, np.divmod(cells, len(hidden) or 1)), shape=(len(visible), len(hidden)))
        weights = matrix if is_sparse_better(len(visible), len(hidden), len(cells)) else matrix.toarray()
        biases = self.fields[visible], self.fields[hidden]
        return RBM(weights, *biases, self.constant, activation=activation, names=names), total([self.error, rounding])

    def _gathered(
        self, constants: list[Floats], own: Floats, from_edges: Floats, dtype: DType = "float64"
    ) -> "Pairwise":
        """Add to the constant, and give each variable its own term and its edges'. An edge has one for each end."""
        groups = np.concatenate([np.arange(len(own)), self.edges[:, 0], self.edges[:, 1]])
        fields, rounding = sums(groups, np.concatenate([own, *from_edges.T]), len(own), dtype)
        return self._replace(fields=fields).plus(np.concatenate(constants).tolist(), rounding)


def visible_side(graph: Pairwise, labels: Sequence[Hashable], chosen: Sequence[Hashable] | None) -> Ints:
    """Return the visible variables: the chosen ones, if they touch every edge, or else all on their side.

    Wherever nothing is chosen, the side of a connected part's first variable is visible.
    """
    named = np.zeros(0, dtype=np.int64) if chosen is None else _numbers(chosen, labels)
    coupled = graph.edges[graph.couplings != 0]
    if chosen is not None and np.all(np.isin(coupled, named).sum(axis=1) == 1):
        return named
    # An edge of weight zero still shows which side a variable is on, unless it contradicts the others.
    for edges in (graph.edges, coupled):
        own, opposite = _sides(edges, len(labels))
        if not (clashes := np.flatnonzero(own == opposite)).size:
            break
    else:
        raise InputError(
            f"it is not bipartite, so it is no RBM: {quoted(str(labels[clashes[0]]))} is joined to a cycle of odd "
            "length. `hardplus compile` takes it as a target"
        )
    if (clashes := named[np.isin(opposite[named], own[named])]).size:
        raise InputError(f"the visible variables lie on both sides, {quoted(str(labels[clashes[0]]))} against another")
    parts = np.minimum(own, opposite)
    candidates = np.concatenate([named, np.arange(len(labels))])
    leaders = candidates[np.unique(parts[candidates], return_index=True)[1]]
    return np.flatnonzero(np.isin(own, own[leaders]))


def with_known_hidden(graph: Pairwise, first: int) -> Pairwise:
    """Tell `visible_side` that the variables from `first` on are hidden, where they have no edge that shows it."""
    alone = np.setdiff1d(np.arange(first, len(graph.fields)), graph.edges)
    edges = np.concatenate([graph.edges, np.column_stack([np.zeros_like(alone), alone])])
    return graph._replace(edges=edges, couplings=np.concatenate([graph.couplings, np.zeros(len(alone))]))


def units_of(labels: Sequence[Hashable], visible: Ints) -> dict[Hashable, int]:
    """Return the unit that `Pairwise.model` makes of each variable, with the hidden units after the visible ones."""
    order = np.concatenate([visible, np.delete(np.arange(len(labels)), visible)])
    return dict(zip(labels, np.argsort(order).tolist(), strict=True))


def side_note(labels: Sequence[Hashable], visible: Ints) -> str:
    shown = listed([str(labels[number]) for number in visible.tolist()])
    return f"of {counted(len(labels), 'variable')}, these were read as visible: {shown or 'none'}"


def _sides(edges: Ints, size: int) -> tuple[Ints, Ints]:
    """Number the sides of every connected part. Return each variable's own side, and the one opposite."""
    # In the double cover, each edge joins a variable to the other copy of its neighbour.
    starts, ends = np.concatenate([edges, edges[:, ::-1]]).T
    cover = sparse.csr_array((np.ones(len(starts)), (starts, ends + size)), shape=(2 * size, 2 * size))
    sides = connected_components(cover, directed=False)[1].astype(np.int64)
    return sides[:size], sides[size:]


def _numbers(chosen: Sequence[Hashable], labels: Sequence[Hashable]) -> Ints:
    if isinstance(chosen, str | set | frozenset) or not isinstance(chosen, Iterable):
        raise InputError(f"visible must be a list of variables, not {chosen!r}")
    # The command line has only text, so a label is also known by how it prints.
    known: dict[Hashable, int] = {str(label): number for number, label in enumerate(labels)}
    known |= {label: number for number, label in enumerate(labels)}
    numbers: dict[int, None] = {}
    for label in chosen:
        if not isinstance(label, Hashable) or label not in known:
            raise InputError(f"there is no variable {label!r}, only {listed(list(map(str, labels)))}")
        if known[label] in numbers:
            raise InputError(f"the variable {label!r} is named twice")
        numbers[known[label]] = None
    return np.array(list(numbers), dtype=np.int64)


def total(bounds: Iterable[float]) -> float:
    """Add bounds, rounding up."""
    parts = list(bounds)
    rounded = rounded_sum(parts)
    return math.nextafter(rounded, math.inf) if rounded_sum([*parts, -rounded]) > 0 else rounded


def sums(groups: Ints, terms: Floats, count: int, dtype: DType = "float64") -> tuple[Floats, float]:
    """Add up the terms of each group, numbered from 0. Also return a bound on all the errors together."""
    order = np.argsort(groups, kind="stable")
    groups, terms = groups[order], _finite(terms[order], "float64")
    starts = np.searchsorted(groups, np.arange(count + 1))
    sizes, values, errors = np.diff(starts), np.zeros(count), []
    values[sizes == 1] = terms[starts[:-1][sizes == 1]]
    for group in np.flatnonzero(sizes > 1).tolist():
        parts = terms[starts[group] : starts[group + 1]].tolist()
        values[group] = rounded = rounded_sum(parts)
        # fsum rounds correctly, so only an exact sum leaves nothing.
        if rest := rounded_sum([*parts, -rounded]):
            errors.append(math.nextafter(abs(rest), math.inf))
    with np.errstate(over="ignore", under="ignore"):
        narrow = _finite(values.astype(dtype), dtype).astype(np.float64)
    # A float less its own rounding is exact.
    return narrow, total([*errors, *np.abs(narrow - values)[narrow != values].tolist()])


def scaled(values: Floats, power: int | NDArray[np.int32]) -> tuple[Floats, float]:
    """Multiply by 2^power, which only underflow makes inexact. Also return a bound on all the errors together."""
    with np.errstate(over="ignore", under="ignore"):
        result = _finite(np.ldexp(values, power), "float64")
        return result, int(np.count_nonzero(np.ldexp(result, -power) != values)) * math.ulp(0.0)


def _finite(values: Any, dtype: DType) -> Any:
    if not np.isfinite(values).all():
        raise LimitError(f"the model's parameters, in the other convention, are more than {dtype} can hold")
    return values
