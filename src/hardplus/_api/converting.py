"""Converts a model or hands it to another library, with the error that the checker proves of the result."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from hardplus._api.arguments import name_of
from hardplus._core.errors import InputError
from hardplus._core.network import Activation
from hardplus._formats import models
from hardplus._formats.atomic import check_distinct
from hardplus._formats.libraries.codec import Choices, Reading
from hardplus._formats.libraries.table import FORMATS, Format
from hardplus._formats.model_file import without_target
from hardplus._formats.models import Export
from hardplus._formats.source import PathLike
from hardplus._model import ACTIVATIONS, DTYPES, RBM, DType
from hardplus._support.arguments import as_claim, check_choice, whole_number
from hardplus._support.display import Displayed


@dataclass(frozen=True)
class Conversion(Displayed):
    """A converted model, and what the checker proved of it.

    Attributes:
        model: the result. It carries on the source's target, with the claim that now holds.
        error_bound: a proven bound on the change of g, in every state, from the source to `output` if there is one.
        margin: if one was given, the margin that the result has wherever the source has the given one.
        scale: what the source was multiplied by on the way; other than 1 only under a margin.
        steps: with `bits`, the power of two that each tensor's numbers are whole multiples of.
        claim: what `model` claims of the target that it carries, such as "eps = 0.011", or None.
        format, path: the format of `output` and its name, if there is one.
        visible, hidden, activation, max_weight, dtype: those of `model`.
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
    path: str | None = None

    @property
    def claim(self) -> str | None:
        return None if (claim := self.model._carried.claim) is None else str(claim)

    @property
    def visible(self) -> int:
        return self.model.visible

    @property
    def hidden(self) -> int:
        return self.model.hidden

    @property
    def activation(self) -> Activation:
        return self.model.activation

    @property
    def max_weight(self) -> float:
        return self.model.max_weight

    @property
    def dtype(self) -> DType:
        return self.model.dtype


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
    bare: bool = False,
) -> Conversion:
    """Change a model's activation, its numbers or its format, with a proven bound on the error.

    >>> import hardplus
    >>> rbm = hardplus.RBM([[2, -1], [1, 3]], [0, 0], [-1, 0])
    >>> result = hardplus.convert(rbm, to="hardplus", eps=0.01, dtype="float32")
    >>> result.activation, result.error_bound <= 0.01
    ('hardplus', True)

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
        format: the format of `output`, not of the source. By default its name decides.
        output: a file for the result. It is written only after a proof.
        source_format: the format of the source's file. By default its content decides.
        visible, update, total_sz: how to read the source, as in `load`.
        netket, hilbert, vartype, hidden_prefix: as in `load` and `export`.
        bare: leave out the target and the source models, through which `verify` proves the result.

    Raises:
        InputError: bad input.
        LimitError: the error cannot be kept within the limit, or the result would be too large.
    """
    # Imported late, so that `export` needs the checker's python-flint only where it rounds.
    from hardplus._convert.change import METHODS, Change
    from hardplus._convert.inheritance import inheriting
    from hardplus._convert.rounding import Rounding

    claim, dtype = as_claim(eps, margin), _as_dtype(dtype, bits)
    check_choice("softplus" if to is None else to, "to", ACTIVATIONS)
    check_choice(method, "method", METHODS)
    choices = Choices(visible, update, netket, hilbert, total_sz, vartype, hidden_prefix)
    written_as = _destination(output, format, model)
    read_as, reading = models.read(model, source_format, choices)
    models.check_choices(choices, read_as, written_as)
    source, row = reading.model, written_as or FORMATS["safetensors"]
    activation = Activation(to or source.activation)
    models.check_activation(activation, row)
    rounding = Rounding(dtype, bits, in_spins=row.name == "ising" or choices.vartype == "SPIN")
    change = Change(source, activation, method, rounding, claim, is_stated=(eps, margin) != (None, None))

    changed = change.run()
    new = without_target(changed.chain.model) if bare else inheriting(source, changed)
    built = models.build(new, row, choices)
    lost, cautions = _losses(source, new)
    changing = Reading(new, changed.error, warnings=(*changed.warnings, *cautions))
    result = models.after(models.after(built, changing), reading, lost)
    kept = change.margin_kept(changed, reading.error, built.error_bound)
    change.check_kept(result, kept)
    if output is not None:
        models.write(result, output)
    condition = [] if kept is None else [f"the margin holds only in states where the source has {claim}"]
    return Conversion(
        new,
        result.error_bound,
        kept,
        changed.scale,
        rounding.steps(new),
        format=written_as and written_as.name,
        error_bound_without_offset=result.error_bound_without_offset,
        dropped_offset=result.dropped_offset,
        lost=result.lost,
        notes=(*condition, *reading.warnings, *result.notes),
        warnings=result.warnings,
        path=name_of(output),
    )


def export(
    model: RBM | PathLike,
    format: str,
    *,
    dtype: DType | None = None,
    vartype: object = None,
    hidden_prefix: str | None = None,
    netket: str | None = None,
    hilbert: str | None = None,
) -> Export:
    """Return a model as another library's object, in `value`, with what was lost and a bound on it.

    >>> import hardplus
    >>> result = hardplus.export(hardplus.RBM([[0.1], [2]], [0, 0], [-1]), "npz", dtype="float32")
    >>> result.value["weights"].shape, result.lost
    ((2, 1), ('precision',))

    Args:
        model: an `RBM`, or anything that `load` takes.
        format: the format of the result: "sklearn" for a `BernoulliRBM`, "dimod" for a BQM, "onnx" for a
            `ModelProto`; or "netket", "ising", "rbms", "qucumber", "learnergy", "mat" or "npz" for a dict of NumPy
            arrays under that library's names. A large sparse model is filled in for "mat" and "npz" too, after a
            warning of its size; `save` keeps those files sparse.
        dtype: round to the type that the other side computes in, such as "float32", and count that in the bound.
        vartype: for dimod, "BINARY" (the default) or "SPIN", or dimod's own values for them.
        hidden_prefix: for dimod, text to put before the hidden labels h1, h2, ..., so that BQMs can be added.
        netket: whether exp(g) is to be NetKet's "psi" (the default), or "psi-squared", which NetKet samples.
        hilbert: NetKet's sites: "spin" (the default) for Spin(1/2), or "qubit".

    Raises:
        InputError: the format cannot hold this kind of model.
        LimitError: it cannot hold these numbers, or this many.
    """
    row = models.named(format)
    choices = Choices(netket=netket, hilbert=hilbert, vartype=vartype, hidden_prefix=hidden_prefix)
    read_as, reading = models.read(model, None, choices)
    models.check_choices(choices, read_as, row)
    rounded = Conversion(reading.model, 0.0) if dtype is None else convert(reading.model, dtype=dtype)
    rounding = Reading(rounded.model, rounded.error_bound, warnings=rounded.warnings)
    built = models.build(rounded.model, row, choices, for_file=False)
    return models.after(models.after(built, rounding, rounded.lost), reading)


def _losses(source: RBM, new: RBM) -> tuple[list[str], list[str]]:
    """Return what the source had and the new model has not, and a warning if that is its claim."""
    had_proof, has_proof = (bool(each.certificate or each._carried.sources) for each in (source, new))
    lost = ["certificate"] * (had_proof and not has_proof) + ["target"] * (source.target is not None and not new.target)
    if not new.target or new._carried.claim or not source._carried.claim:
        return lost, []
    return lost, [f"the source's claim about its target ({source._carried.claim}) is not known to survive this change"]


def _as_dtype(given: Any, bits: int | None) -> DType | None:
    """Return the name of a type that can hold so many bits. NumPy's own types stand for their names."""
    dtype: Any = np.dtype(given).name if isinstance(given, np.dtype | type) else given
    check_choice("float64" if dtype is None else dtype, "dtype", DTYPES)
    most = np.finfo(dtype or "float64").nmant + 2
    if bits is not None and whole_number(bits, "bits", 2) > most:
        raise InputError(f"{dtype or 'float64'} holds whole numbers of {most} bits at most, not {bits}")
    return cast("DType | None", dtype)


def _destination(output: PathLike | None, format: str | None, source: RBM | PathLike) -> Format | None:
    if output is None:
        if format is not None:
            raise InputError("format is the format of the output file, and none was given")
        return None
    row = models.destination(output, format)
    check_distinct(output, source, "the result would overwrite its own source")
    return row
