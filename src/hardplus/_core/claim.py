"""What a proof is to establish."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Claim:
    """A statement about a model's g and a target's f.

    "eps": |g - f| <= size on every allowed state, and the forbidden states together have probability <= size.
    "margin": g >= size on every allowed state, and g <= -size on every forbidden one.
    "ground state": each state of greatest g is allowed, with f within size of the best, and each forbidden state lies
        some gap below that greatest g. A state's auxiliary units play no part in whether it is allowed, or in its f.
    """

    kind: Literal["eps", "margin", "ground state"]
    size: float
    # Whether every forbidden state must also lie below the best allowed one. `compile` asks that of its own models.
    keeps_mode: bool = False

    def __str__(self) -> str:
        return f"{'ground state, eps' if self.kind == 'ground state' else self.kind} = {self.size:g}"
