"""What is asked of a conversion."""

from collections.abc import Callable
from dataclasses import dataclass

from hardplus._core.arrays import Floats
from hardplus._model import RBM, DType


@dataclass(frozen=True)
class Request:
    """The error that a conversion may cause, and the number format that its result will be rounded to."""

    eps: float
    # Gives for each unit of a model a distance from zero that its input is known to keep.
    clearances: Callable[[RBM], Floats]
    dtype: DType = "float64"
    bits: int | None = None
