"""The rows that several summaries share."""

import math

import hardplus
from hardplus._support.wording import shortened


def model_rows(model: "hardplus.RBM | hardplus.Inspection") -> dict[str, object]:
    return {
        "units": f"{model.visible} visible, {model.hidden} hidden ({model.activation})",
        "largest weight": f"{model.max_weight:.6g}",
    }


def proof_rows(result: "hardplus.Compilation | hardplus.Verification") -> dict[str, object]:
    is_proved = result.verdict == "proved"
    condition = ", conditional on some state being allowed (none is known)" * (is_proved and result.conditional)
    return {
        "verdict": result.verdict + condition,
        "proven error": shortened(result.error_bound, upward=True) if is_proved else None,
        "proven margin": shortened(result.margin, upward=False),
    }


def mixing_rows(sweeps: float | None) -> dict[str, object]:
    if sweeps is None:
        return {}
    return {"relaxation time": f"{f'{sweeps:.4g}' if math.isfinite(sweeps) else 'over 1e250'} sweeps of block Gibbs"}


def mixing_fields(sweeps: float | None) -> dict[str, object]:
    """JSON has no infinity, so a time too long to compute is null."""
    return {} if sweeps is None else {"relaxation_time": sweeps if math.isfinite(sweeps) else None}
