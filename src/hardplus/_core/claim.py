"""What a proof is to establish."""

from dataclasses import dataclass
from typing import Literal

from hardplus._core.arguments import positive
from hardplus._core.errors import InputError

DEFAULT_EPS = 1e-3
# Models are built for no less. A wider margin than asked for is still right, and a narrow one would drown in rounding.
NARROWEST_MARGIN = 1 / 16


@dataclass(frozen=True)
class Claim:
    """Either values within `size` of the target's ("eps"), or signs with `size` to spare ("margin")."""

    kind: Literal["eps", "margin"]
    size: float
    # Whether every forbidden state must also lie below the best allowed one. `compile` asks that of its own models.
    keeps_mode: bool = False

    @classmethod
    def of(cls, eps: float | None, margin: float | None) -> "Claim":
        if margin is None:
            return cls("eps", positive(DEFAULT_EPS if eps is None else eps, "eps"))
        if eps is not None:
            raise InputError("give eps or margin, not both")
        return cls("margin", positive(margin, "margin"))

    def __str__(self) -> str:
        return f"{self.kind} = {self.size:g}"
