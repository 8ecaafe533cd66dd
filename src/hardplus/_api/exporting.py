"""Hands a model to another library."""

from hardplus._api.converting import convert
from hardplus._formats import models
from hardplus._formats.libraries.codec import Choices, Reading
from hardplus._formats.models import Export
from hardplus._formats.source import PathLike
from hardplus._model import RBM, DType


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

    Args:
        model: an `RBM`, or anything that `load` takes.
        format: "sklearn" for a `BernoulliRBM`, "dimod" for a BQM, "onnx" for a `ModelProto`; or "netket", "ising",
            "rbms", "qucumber", "learnergy", "mat" or "npz" for a dict of NumPy arrays under that library's names.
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
    rounded = convert(reading.model, dtype=dtype)
    rounding = Reading(rounded.model, rounded.error_bound, warnings=rounded.warnings)
    built = models.build(rounded.model, row, choices, for_file=False)
    return models.after(models.after(built, rounding, rounded.lost), reading)
