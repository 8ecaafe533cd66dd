"""What a proof is to establish."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Claim:
    """A statement about a model's g and a target's f.

    "eps": |g - f| <= size on every allowed state, and the forbidden states together have probability <= size.
    "margin": g >= size on every allowed state, and g <= -size on every forbidden one.
    """

    kind: Literal["eps", "margin"]
    size: float
    # Whether every forbidden state must also lie below the best allowed one. `compile` asks that of its own models.
    keeps_mode: bool = False

    def __str__(self) -> str:
        return f"{self.kind} = {self.size:g}"
