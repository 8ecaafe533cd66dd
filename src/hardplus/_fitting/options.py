"""The options of a compilation."""

from dataclasses import dataclass

from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation
from hardplus._model import RBM, as_rbm


@dataclass(frozen=True)
class CompileOptions:
    """The arguments of `hardplus.compile`, checked. A limit that was not given is infinite."""

    target: FactorGraph
    claim: Claim
    activation: Activation
    method: str
    optimize: str
    max_units: float
    max_weight: float
    seed: int

    @property
    def model(self) -> RBM | None:
        """The model that is the target, if one is."""
        return None if self.target.model_term is None else as_rbm(self.target.model_term.model)
