"""Checks any model against a target."""

from hardplus._api.arguments import Evidence, TargetLike
from hardplus._api.questions import Question
from hardplus._formats.source import PathLike
from hardplus._model import RBM
from hardplus._prover.verifying import Verification
from hardplus._support.budget import Progress


def verify(
    model: RBM | PathLike,
    target: TargetLike,
    *,
    eps: float | None = None,
    margin: float | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    progress: Progress | None = None,
) -> Verification:
    """Prove or refute that a model represents a target.

    The model's certificate is tried first, and a target that is a model is compared with it unit by unit.
    Failing that, every state is visited, for 24 variables at least; beyond those, a search may find a
    counterexample, and otherwise the verdict is "unknown".

    Args:
        model: an `RBM` or a model file.
        target: a `Target`, a name such as "parity:64", a file, or a model. Under a margin, a model stands
            for the states where its g > 0.
        eps: as in `compile`; 1e-3 by default.
        margin: as in `compile`.
        format, beta, pla_output, evidence: as in `load_target`.
        progress: called with the states visited and the states in all.
    """
    return Question.of(model, target, eps, margin, format, beta, pla_output, evidence).verify(progress)
