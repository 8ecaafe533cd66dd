"""Whether a model meets a claim about a target: read once, for the checker, the report and the plots."""

from dataclasses import dataclass
from functools import cached_property

from threadpoolctl import threadpool_limits

from hardplus._api.arguments import Evidence, TargetLike, as_reading, as_target
from hardplus._checker.verdict import Statement
from hardplus._core.arrays import Bits
from hardplus._core.claim import Claim
from hardplus._core.errors import UnsatisfiableError
from hardplus._formats.libraries.codec import Reading
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._prover.verifying import Verification, decide
from hardplus._prover.witness import find_witness
from hardplus._support.arguments import as_claim
from hardplus._support.budget import Progress
from hardplus._targets.target import Target


@dataclass(frozen=True)
class Question:
    model: RBM
    target: Target
    claim: Claim
    # How far `model` may be from what its file says.
    rounding: float = 0.0

    @classmethod
    def of(
        cls,
        model: Reading | RBM | PathLike,
        target: TargetLike,
        eps: float | None,
        margin: float | None,
        format: str | None = None,
        beta: float = 1.0,
        pla_output: int | str | None = None,
        evidence: Evidence = None,
    ) -> "Question":
        claim = as_claim(eps, margin)
        reading, by_sign = as_reading(model), claim.kind == "margin"
        understood = as_target(target, format, beta=beta, pla_output=pla_output, evidence=evidence, by_sign=by_sign)
        return cls(reading.model, understood._in_order_of(reading.model.names), claim, reading.error)

    @cached_property
    def witness(self) -> Bits | None:
        """An allowed state, if one is found."""
        try:
            return find_witness(self.target._graph)
        except UnsatisfiableError:
            # A margin can be met with no allowed state; a claim about probability cannot.
            if self.claim.kind == "eps":
                raise
            return None

    def verify(self, progress: Progress | None) -> Verification:
        statement = Statement(self.model, self.target._graph, self.claim, self.rounding)
        # The checker's products are small, and on a busy machine BLAS threads make them many times slower.
        with threadpool_limits(1):
            verdict = decide(statement, lambda: self.witness, progress)
        return Verification(**vars(verdict), warnings=self.target.warnings)
