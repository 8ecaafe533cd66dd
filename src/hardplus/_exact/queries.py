"""Puts the pieces' answers together, and refuses those that rounding would spoil."""

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import LimitError
from hardplus._exact.partials import Partial
from hardplus._exact.planning import Plan

_CAUSE = "it is a small difference of parameters that are very large or very many"
_PROBABILITY_ERROR = 1e-9


def log_terms(plan: Plan, answers: list[Partial]) -> list[float]:
    """Return numbers that add up to log Z, or to the mode's log-weight. Large ones may cancel."""
    return [*plan.conditioned.offsets, *(number for answer in answers for number in answer.log.tolist())]


def check_rounding(plan: Plan, name: str, value: float, tolerance: float = 9e-12) -> None:
    if not plan.rounding <= tolerance * max(10.0, abs(value)):
        raise LimitError(
            f"{name} is near {value:.6g}, but rounding may move it by {plan.rounding:.1g}, "
            f"too much to call it exact: {_CAUSE}"
        )


def check_probabilities(plan: Plan) -> None:
    rounding = max(piece.rounding for piece in plan.pieces)
    if not rounding <= _PROBABILITY_ERROR:
        raise LimitError(f"rounding may move a state's log-probability by {rounding:.1g}, too much for exact: {_CAUSE}")


def layer_values(plan: Plan, answers: list[Partial]) -> tuple[Floats, Floats]:
    """Return the marginals of both layers, given units included; or the mode, and no hidden values."""
    conditioned = plan.conditioned
    visible, hidden = conditioned.template.astype(np.float64), np.zeros(conditioned.model.hidden)
    for piece, answer in zip(plan.pieces, answers, strict=True):
        visible[conditioned.free[piece.visible]], rest = np.split(answer.values, [len(piece.visible)])
        hidden[piece.hidden[: len(rest)]] = rest
    return np.clip(visible, 0, 1), np.clip(hidden, 0, 1)
