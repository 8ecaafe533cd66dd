"""What a format's module provides."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from hardplus._core.errors import InputError
from hardplus._formats.source import Source
from hardplus._model import RBM
from hardplus._support.arguments import check_choice, require, whole_number


@dataclass(frozen=True)
class Choices:
    """What a format leaves to the user. None asks for the default."""

    visible: Sequence[Hashable] | None = None
    update: int | None = None
    netket: str | None = None
    hilbert: str | None = None
    total_sz: float | None = None
    vartype: object = None
    hidden_prefix: str | None = None

    def __post_init__(self) -> None:
        if self.update is not None:
            whole_number(self.update, "update", 0)
        if self.netket is not None:
            check_choice(self.netket, "netket", ("psi", "psi-squared"))
        if self.hilbert is not None:
            check_choice(self.hilbert, "hilbert", ("spin", "qubit"))
        if not isinstance(self.total_sz, Real | None):
            raise InputError(f"total_sz must be a number, not {self.total_sz!r}")
        if not isinstance(self.hidden_prefix, str | None):
            raise InputError(f"hidden_prefix must be text, not {self.hidden_prefix!r}")
        if self.vartype is not None:
            object.__setattr__(self, "vartype", _vartype_name(self.vartype))


def _vartype_name(vartype: object) -> str:
    dimod = require("dimod", "interop", "A BQM")
    try:
        return str(dimod.as_vartype(vartype.upper() if isinstance(vartype, str) else vartype).name)
    except TypeError as error:
        raise InputError(f"vartype must be one of BINARY, SPIN, not {vartype!r}") from error


class Reading(NamedTuple):
    model: RBM
    # A bound on how far rounding has moved g from what the source says.
    error: float = 0.0
    notes: tuple[str, ...] = ()
    # Assumptions that the user did not state, and that change the distribution.
    warnings: tuple[str, ...] = ()


class Built(NamedTuple):
    """A model as another library holds it. In every state, its g plus `dropped_offset` is within `error` of ours."""

    value: Any
    dropped_offset: float = 0.0
    error: float = 0.0
    notes: tuple[str, ...] = ()


class Codec(NamedTuple):
    """Goes between a file, the library's own object, and a model."""

    read: Callable[[Any, Choices], Reading]
    build: Callable[[RBM, Choices], Built]
    decode: Callable[[Source, Choices], Any]
    encode: Callable[[Any], bytes]
    is_file: Callable[[bytes], bool] = lambda _: False
    is_object: Callable[[Any], bool] = lambda _: False
