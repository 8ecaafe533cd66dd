"""Converts a model, and reports the error that the checker proves of the result."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hardplus._api.changing import Change, Changed
from hardplus._checker.verdict import margin_left, total_error
from hardplus._core.claim import Claim
from hardplus._core.errors import InputError, LimitError
from hardplus._core.network import Activation
from hardplus._formats import models
from hardplus._formats.atomic import check_distinct
from hardplus._formats.libraries.codec import Choices, Reading
from hardplus._formats.libraries.table import FORMATS, Format
from hardplus._formats.models import Export
from hardplus._formats.source import PathLike
from hardplus._model import ACTIVATIONS, DTYPES, RBM, DType
from hardplus._support.arguments import as_claim, check_choice, whole_number
from hardplus._support.display import Displayed

_METHODS = ("auto", "tangent", "paper", "swap", "scale", "recompile")


@dataclass(frozen=True)
class Conversion(Displayed):
    """A converted model, and what the checker proved of it.

    Attributes:
        model: the result. It has no certificate, unless it is the very model that was given.
        error_bound: a proven bound on the change of g, in every state, from the source to `output` if there is one.
        margin: if one was given, the margin that the result has wherever the source has the given one.
        scale: what the source was multiplied by on the way; other than 1 only under a margin.
        steps: with `bits`, the power of two that each tensor's numbers are whole multiples of.
        format: the format of `output`.
        error_bound_without_offset, dropped_offset, lost, notes, warnings: as in `Export`.
    """

    model: RBM
    error_bound: float
    margin: float | None = None
    scale: float = 1.0
    steps: dict[str, float] | None = None
    format: str | None = None
    error_bound_without_offset: float = 0.0
    dropped_offset: float = 0.0
    lost: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def convert(
    model: RBM | PathLike,
    *,
    to: str | None = None,
    eps: float | None = None,
    margin: float | None = None,
    method: str = "auto",
    dtype: DType | None = None,
    bits: int | None = None,
    format: str | None = None,
    output: PathLike | None = None,
    source_format: str | None = None,
    visible: Sequence[Hashable] | None = None,
    update: int | None = None,
    netket: str | None = None,
    hilbert: str | None = None,
    total_sz: float | None = None,
    vartype: object = None,
    hidden_prefix: str | None = None,
) -> Conversion:
    """Change a model's activation, its numbers or its format, with a proven bound on the error.

    Args:
        model: an `RBM` or a model file.
        to: "softplus", "hardplus" or "threshold". By default the activation stays.
        eps: the most that g may change in any state. If neither this nor `margin` is given, a change of
            activation keeps within 1e-3, and the error of `dtype` and `bits` comes on top.
        margin: instead, keep g >= margin / 2 wherever g >= margin, and likewise below zero.
        method: "auto", "tangent", "paper", "swap", "scale" or "recompile".
        dtype: round to "float32" or "float16", and store that type.
        bits: round each tensor to signed whole numbers of this many bits, times a power of two. For Ising arrays
            and a SPIN BQM, these are the biases and the weights in spins.
        format: the format of `output`. By default its name decides.
        output: a file for the result. It is written only after a proof.
        source_format, visible, update, total_sz: how to read the source, as in `load`.
        netket, hilbert, vartype, hidden_prefix: as in `load` and `export`.

    Raises:
        InputError: bad input.
        LimitError: the error cannot be kept within the limit, or the result would be too large.
    """
    claim = as_claim(eps, margin)
    dtype = _dtype_name(dtype)
    _check_choices(to, method, dtype, bits)
    choices = Choices(visible, update, netket, hilbert, total_sz, vartype, hidden_prefix)
    written_as = _destination(output, format, model)
    read_as, reading = models.read(model, source_format, choices)
    models.check_choices(choices, read_as, written_as)
    source, row, is_stated = reading.model, written_as or FORMATS["safetensors"], (eps, margin) != (None, None)
    models.check_activation(to or source.activation, row)
    in_spins = row.name == "ising" or choices.vartype == "SPIN"
    with np.errstate(under="ignore"):
        changed = Change(
            source, Activation(to or source.activation), method, dtype, bits, claim, is_stated, in_spins
        ).run()

    built = models.build(changed.model, row, choices)
    change = Reading(changed.model, changed.error, warnings=changed.warnings)
    lost = ["certificate"] if source.certificate and not changed.model.certificate else []
    result = models.after(models.after(built, change), reading, lost)
    kept = _kept_margin(changed, reading.error, built)
    if is_stated and not (result.error_bound <= claim.size if kept is None else kept >= claim.size / 2):
        raise _broken(claim, result)
    if output is not None:
        models.write(result, output)
    condition = [] if kept is None else [f"the margin holds only in states where the source has {claim}"]
    return Conversion(
        changed.model,
        result.error_bound,
        kept,
        changed.scale,
        changed.steps,
        format=written_as and written_as.name,
        error_bound_without_offset=result.error_bound_without_offset,
        dropped_offset=result.dropped_offset,
        lost=result.lost,
        notes=(*condition, *reading.warnings, *result.notes),
        warnings=result.warnings,
    )


def _kept_margin(changed: Changed, reading_error: float, built: Export) -> float | None:
    if changed.margin is None:
        return None
    # The scale is a power of two, so its product is exact.
    return margin_left(changed.margin, total_error(changed.scale * reading_error, built.error_bound))


def _broken(claim: Claim, result: Export) -> LimitError:
    if abs(result.dropped_offset) <= result.error_bound_without_offset:
        return LimitError(f"the formats' rounding cannot keep {claim}: the error proven is {result.error_bound:.3g}")
    return LimitError(
        f"the format {result.format} has no offset, and dropping {result.dropped_offset:.6g} breaks {claim}. "
        f"That moves no probability: convert to safetensors first, and then to {result.format} without {claim.kind}"
    )


def _dtype_name(dtype: Any) -> Any:
    """NumPy's own types stand for their names."""
    return np.dtype(dtype).name if isinstance(dtype, np.dtype | type) else dtype


def _check_choices(to: str | None, method: str, dtype: DType | None, bits: int | None) -> None:
    check_choice("softplus" if to is None else to, "to", ACTIVATIONS)
    check_choice(method, "method", _METHODS)
    check_choice("float64" if dtype is None else dtype, "dtype", DTYPES)
    most = np.finfo(dtype or "float64").nmant + 2
    if bits is not None and whole_number(bits, "bits", 2) > most:
        raise InputError(f"{dtype or 'float64'} holds whole numbers of {most} bits at most, not {bits}")


def _destination(output: PathLike | None, format: str | None, source: RBM | PathLike) -> Format | None:
    if output is None:
        if format is not None:
            raise InputError("format is the format of the output file, and none was given")
        return None
    row = models.destination(output, format)
    check_distinct(output, source, "the result would overwrite its own source")
    return row
