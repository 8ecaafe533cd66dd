"""Checks on the numbers, arrays and choices that callers pass, and on the extras that they have installed."""

import importlib
import secrets
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardplus._core.arrays import Bits, Floats, Mask, read_only
from hardplus._core.claim import Claim
from hardplus._core.errors import InputError
from hardplus._support.wording import quoted

DEFAULT_EPS = 1e-3
# Among bits, this stands for a cell that is missing.
MISSING = 2
ONLY_WHOLE_ROWS = "only score and impute take missing cells, so fill it in or drop the row"
BIT_SPELLINGS = {"0": 0, "1": 1, "false": 0, "true": 1}
_BLOCK_CELLS = 1 << 20

Seed = int | np.random.Generator | None


def positive(value: object, name: str) -> float:
    """Return an argument that has to be a positive, finite float64."""
    # NumPy would cast the largest float64 to the scalar's own type, and warn of the overflow.
    if isinstance(value, Real) and (as_builtin := getattr(value, "item", None)):
        value = as_builtin()
    if isinstance(value, bool) or not isinstance(value, Real) or value <= 0 or not value <= sys.float_info.max:
        raise InputError(f"{name} must be a positive, finite number, not {value!r}")
    if float(value) != value:
        raise InputError(f"{name} must be a number that float64 stores exactly, not {value!r}")
    return float(value)


def whole_number(value: object, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def as_seed(seed: Seed) -> int:
    """Return the number that decides a run: the one given, the next of a generator, or for None a fresh one."""
    if seed is None:
        # No more bits than a reader of JSON is sure to keep.
        return secrets.randbits(53)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(1 << 63))
    return whole_number(seed, "seed", 0)


def check_choice(value: str, name: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def require(module: str, extra: str, purpose: str) -> Any:
    """Return a module of one of the package's extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs {module.partition('.')[0]}: pip install 'hardplus[{extra}]'") from error


def as_claim(eps: float | None, margin: float | None, *, ground_state: bool = False) -> Claim:
    if ground_state and margin is not None:
        raise InputError("a ground state is claimed with eps, not with a margin")
    if margin is None:
        return Claim("ground state" if ground_state else "eps", positive(DEFAULT_EPS if eps is None else eps, "eps"))
    if eps is not None:
        raise InputError("give eps or margin, not both")
    return Claim("margin", positive(margin, "margin"))


def as_beta(beta: float) -> float:
    if isinstance(beta, Real) and beta < 0:
        return -positive(-beta, "the size of beta")
    return 0.0 if beta == 0 else positive(beta, "beta, unless it is 0 or negative,")


def as_floats(values: ArrayLike, name: str, *, allow_forbidden: bool = False) -> Floats:
    """Return a read-only float64 copy of exactly these numbers, all finite or, if allowed, -inf."""
    given = _as_numbers(values, name)
    with np.errstate(over="ignore", invalid="ignore"):
        floats = np.array(given, dtype=np.float64, order="C")
        # A proof is about the numbers as given, so a cast must not change them.
        changed = given.dtype != np.float64 and bool(np.any(floats.astype(given.dtype) != given))
    if not isinstance(values, np.ndarray) and np.any(np.abs(floats) >= 2.0**53):
        # Beside floats in a list, a large integer was rounded before it got here.
        changed |= bool(np.any(np.array(values, dtype=object) != floats.astype(object)))
    bad = ~np.isfinite(floats)
    if allow_forbidden:
        bad &= floats != -np.inf
    if bad.any():
        where = np.argwhere(bad)[0].tolist()
        raise InputError(f"{name} holds {floats[bad][0]}" + (f" at index {where}" if where else ""))
    if changed:
        raise InputError(f"{name} holds numbers that float64 cannot store exactly")
    return read_only(floats)


def as_states(values: ArrayLike, visible: int) -> Bits:
    """Return one state, shape (visible,), or several, shape (rows, visible), as checked bits."""
    given = _as_numbers(values, "the data")
    if given.ndim not in (1, 2):
        raise InputError(f"the data must be rows of bits, but has shape {given.shape}")
    if given.shape[-1] != visible:
        raise InputError(f"the data has {given.shape[-1]} columns, but the model has {visible} visible units")
    bad = np.atleast_2d((given != 0) & (given != 1))
    if bad.any():
        raise _no_bit(np.atleast_2d(given), bad)
    return given.astype(np.uint8)


def as_rows(values: ArrayLike, visible: int | None = None, *, may_miss: bool = False) -> Bits:
    """Return at least one row of bits or of spins, shape (rows, visible), as checked bits.

    With `may_miss`, a cell that is NaN, None or masked becomes `MISSING`.
    """
    rows = _cells_of(values)
    if rows.ndim != 2:
        raise InputError(f"the data must be rows of bits, but has shape {rows.shape}")
    if not len(rows):
        raise InputError("there are no rows of bits")
    if visible not in (None, rows.shape[1]):
        raise InputError(f"the data has {rows.shape[1]} columns, but the model has {visible} visible units")
    bits, size = np.empty(rows.shape, dtype=np.uint8), max(1, _BLOCK_CELLS // max(1, rows.shape[1]))
    # The value of a bit that is off: 0 or -1, whichever prevails in the first rows that have either.
    low = None
    for start in range(0, len(rows) if rows.size else 0, size):
        cells, is_missing = _with_gaps(rows[start : start + size])
        if low is None:
            zeros, spins = (np.count_nonzero((cells == each) & ~is_missing) for each in (0, -1))
            low = -int(spins > zeros) if zeros or spins else None
        is_one = cells == 1
        if (is_bad := ~(is_one | is_missing | (cells == (low or 0)))).any():
            raise _no_bit(cells, is_bad, start)
        if not may_miss and is_missing.any():
            row, column = np.argwhere(is_missing)[0]
            raise InputError(f"row {start + row + 1}, column {column + 1} is missing; {ONLY_WHOLE_ROWS}")
        bits[start : start + size] = np.where(is_missing, np.uint8(MISSING), is_one)
    return bits


def _cells_of(values: Any) -> NDArray[Any]:
    """Return a masked array whose cells can be compared with numbers. An array is not copied."""
    if hasattr(values, "tocsr"):
        # Bits become bytes before the zeros are filled in.
        matrix = values.tocsr()
        values = (matrix.astype(np.uint8) if np.isin(matrix.data, (0, 1)).all() else matrix).toarray()
    if hasattr(values, "isna"):
        frame, values = values, values.to_numpy()
        # pandas' own NA is neither equal nor unequal to anything.
        values = np.where(frame.isna(), None, values) if values.dtype == object else values
    try:
        cells: NDArray[Any] = np.ma.asanyarray(np.asarray(values) if isinstance(values, np.matrix) else values)
    except ValueError as error:
        raise InputError("the data is not a rectangular array") from error
    if cells.dtype.kind in "SU":
        # One word in a list has made text of all its numbers.
        cells = np.ma.array(values, dtype=object)
    if cells.dtype.kind not in "biufO":
        raise InputError(f"the data must hold real numbers, not {cells.dtype}")
    return cells


def _with_gaps(block: NDArray[Any]) -> tuple[NDArray[Any], Mask]:
    cells = np.ma.getdata(block)
    is_missing = np.ma.getmaskarray(block) | (cells != cells)
    return cells, is_missing | np.equal(cells, None) if cells.dtype == object else is_missing  # type: ignore[call-overload]


def _no_bit(cells: NDArray[Any], is_bad: Mask, rows_above: int = 0) -> InputError:
    row, column = np.unravel_index(is_bad.argmax(), cells.shape)
    value = quoted(cell) if isinstance(cell := cells[row, column], str) else cell
    return InputError(f"the data must be 0 or 1, but row {rows_above + row + 1}, column {column + 1} holds {value}")


def indices_fit(indices: NDArray[Any], starts: NDArray[Any], size: int) -> bool:
    """Whether a compressed sparse matrix points only at its own entries, and at positions below `size`.

    SciPy's routines trust this, and its own check skips the pointers of a matrix that has no entries.
    """
    in_order = starts[0] == 0 and starts[-1] <= len(indices) and np.all(starts[1:] >= starts[:-1])
    return bool(in_order and np.all((indices >= 0) & (indices < size)))


def check_unmasked(values: object, name: str) -> None:
    """Refuse masked entries, which a conversion to an array would replace with whatever lies under the mask."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries, which are not supported here: fill them in or drop them")
    if isinstance(values, list | tuple) and values and isinstance(values[0], list | tuple | np.ndarray):
        for row in values:
            check_unmasked(row, name)


def _as_numbers(values: ArrayLike, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} is not a rectangular array") from error
    check_unmasked(values, name)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array
