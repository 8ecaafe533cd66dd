"""QUBO and Ising problems as Python holds them: in mappings from labels, or in arrays."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hardplus._core.errors import InputError
from hardplus._support.arguments import as_beta, as_floats
from hardplus._support.names import distinct_names
from hardplus._support.wording import counted
from hardplus._targets.codebook import SPIN
from hardplus._targets.numbers import as_exact
from hardplus._targets.objective import Objective
from hardplus._targets.outline import Outline

Quadratic = Mapping[Any, Any] | ArrayLike | sparse.sparray | sparse.spmatrix
# Products of labels, with their coefficients.
_Entries = list[tuple[tuple[Hashable, ...], Any]]


def quadratic_outline(
    linear: Any, quadratic: Any, offset: object, beta: float, names: Iterable[str] | None, *, in_spins: bool
) -> tuple[Outline, str]:
    """Return the energy and its description. Arrays number their variables from 0."""
    singles, length = ([], None) if linear is None else _singles(linear)
    pairs, side = _pairs(quadratic, "J" if in_spins else "Q")
    if None not in (length, side) and length != side:
        raise InputError(f"h has {length} entries, but J is {side} x {side}")
    entries, size = singles + pairs, max(length or 0, side or 0)
    labels = list(dict.fromkeys([*range(size), *(label for product, _ in entries for label in product)]))
    if not isinstance(linear, Mapping) and not isinstance(quadratic, Mapping):
        outline = Outline(size, names)
    elif names is None:
        outline = Outline(names=distinct_names(map(str, labels)), labels=labels)
    else:
        raise InputError("names are for arrays; the keys of a mapping name its variables")
    numbers, energy = (
        {label: number for number, label in enumerate(labels, start=1)},
        Objective("energy", as_beta(beta)),
    )
    for number in numbers.values() if in_spins else ():
        outline.declare(number, SPIN)
    costs = [([numbers[label] for label in product], as_exact(bias, "a coefficient")) for product, bias in entries]
    outline.add_costs(energy, [([], as_exact(offset, "the offset")), *costs])
    kind = "Ising problem, spin +1 is bit 1" if in_spins else "QUBO"
    return outline, f"{kind}, {outline.variables}, {counted(len(entries), 'term')}, each counted once; {energy}"


def _singles(biases: Any) -> tuple[_Entries, int | None]:
    if isinstance(biases, Mapping):
        return [((label,), bias) for label, bias in biases.items()], None
    if (vector := as_floats(biases, "h")).ndim != 1:
        raise InputError(f"h must be a mapping or a vector, but has shape {vector.shape}")
    return [((label,), bias) for label, bias in enumerate(vector.tolist()) if bias], len(vector) or None


def _pairs(biases: Any, name: str) -> tuple[_Entries, int | None]:
    if isinstance(biases, Mapping):
        for key in (key for key in biases if not isinstance(key, tuple) or len(key) != 2):
            raise InputError(f"the keys of {name} must be pairs of labels, but one is {key!r}")
        return list(biases.items()), None
    matrix: Any = biases if sparse.issparse(biases) else as_floats(biases, name)
    if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be a mapping or a square matrix, but has shape {matrix.shape}")
    entries = sparse.coo_array(matrix)
    places = np.column_stack([entries.row, entries.col]).tolist()
    return list(zip(map(tuple, places), as_floats(entries.data, name).tolist(), strict=True)), matrix.shape[0]
