"""Goes between a flat table and the coefficients of its polynomial, by the Moebius transform.

Coefficient k belongs to the product of the variables that are 1 in state k.
"""

from collections.abc import Sequence

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.cubes import Cube
from hardplus._targets.tables import state_cubes


def coefficients_of(table: Floats) -> Floats:
    return _along_each_variable(table, np.subtract)


def table_of(coefficients: Floats) -> Floats:
    return _along_each_variable(coefficients, np.add)


def monomials(coefficients: Floats, scope: Sequence[int]) -> dict[Cube, float]:
    """Return those that are not zero, by their products."""
    present = np.flatnonzero(coefficients)
    products = (tuple(literal for literal in cube if literal > 0) for cube in state_cubes(present, scope))
    return dict(zip(products, coefficients[present].tolist(), strict=True))


def _along_each_variable(values: Floats, operation: np.ufunc) -> Floats:
    result = values.copy()
    for variable in range(len(values).bit_length() - 1):
        halves = result.reshape(1 << variable, 2, -1)
        operation(halves[:, 1], halves[:, 0], out=halves[:, 1])
    return result
