"""A model as a quadratic function of both its layers together, over bits or over spins s = 2x - 1.

Summing out the hidden layer, or maximising over it, moves no value further than the quadratic function has moved. So
the errors of the coefficients add up to a bound on the error of g.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Floats, Ints
from hardplus._formats.libraries.sums import scaled, sums, total
from hardplus._model import RBM, DType, check_size, is_sparse_better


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
