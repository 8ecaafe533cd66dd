"""The errors that hardplus raises on purpose."""

import os
from collections.abc import Hashable


class HardplusError(Exception):
    """The base of every error that hardplus raises on purpose."""


class InputError(HardplusError, ValueError):
    """Bad input. The message names the cause, after the file and line where there are such."""

    def __init__(self, cause: str, file: str | os.PathLike[str] | None = None, line: int | None = None) -> None:
        self.cause = cause
        self.file = None if file is None else os.fspath(file)
        self.line = line
        place = self.file if line is None else f"{self.file}, line {line}"
        super().__init__(cause if file is None else f"{place}: {cause}")


class UnsatisfiableError(InputError):
    """The target has been shown to forbid every state. `conflict` may have the labels of constraints that do so."""

    def __init__(self, cause: str | None = None, conflict: tuple[Hashable, ...] | None = None) -> None:
        self.conflict = conflict
        super().__init__(
            cause or "the target is unsatisfiable: it allows no state, so there is no distribution to model"
        )


class ConventionWarning(UserWarning):
    """A model was read or written by a convention that changes its values, and that the caller did not state."""


class LimitError(HardplusError):
    """The input is fine, but no answer was found within the limits."""


class PrecisionError(LimitError):
    """Rounding to float64 breaks the claim. `achievable_eps` is an eps that compiles, if one was found."""

    def __init__(self, message: str, achievable_eps: float | None = None) -> None:
        self.achievable_eps = achievable_eps
        super().__init__(message)
