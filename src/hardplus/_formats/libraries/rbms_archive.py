"""A program that turns an rbms archive on standard input into an .npz on standard output.

Its arguments are the seconds that it may take, and the update to read or "None" for the last.
"""

import faulthandler
import io
import re
import sys
from typing import Any

import numpy as np

from hardplus._core.errors import InputError
from hardplus._formats.source import MAX_UNPACKED_BYTES
from hardplus._support.arguments import require
from hardplus._support.wording import listed, quoted

BERNOULLI, ISING = "BBRBM", "IIRBM"
PARAMETERS = ("weight_matrix", "vbias", "hbias")
# The exit code that goes with a cause on standard output.
REFUSED = 2


def checked_type(model_type: Any) -> str:
    """Return the name of the model's class, which HDF5 gives as bytes."""
    name = model_type.decode(errors="replace") if isinstance(model_type, bytes) else str(model_type)
    if name not in (BERNOULLI, ISING):
        raise InputError(
            f"of the models of rbms, only {BERNOULLI} and {ISING} are read, not {quoted(name)}: "
            "both layers must have units of two values"
        )
    return name


def _parameters(h5py: Any, archive: Any, wanted: int | None) -> dict[str, Any]:
    def member(path: str) -> Any:
        found = archive
        for name in path.split("/"):
            if not isinstance(found, h5py.Group) or (link := found.get(name, getlink=True)) is None:
                raise InputError(f"{path} is missing; of HDF5 files, only the archives of rbms are read")
            if not isinstance(link, h5py.HardLink):
                raise InputError(f"{path} is a link, and links are not followed")
            found = found[name]
        if not isinstance(found, h5py.Dataset) or found.is_virtual or found.external:
            raise InputError(f"{path} must be an array that is stored in the file itself")
        if found.size * max(8, found.dtype.itemsize) > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} has shape {found.shape}, more than the limit of {MAX_UNPACKED_BYTES:,} bytes")
        return found[()]

    model_type = checked_type(member("model_type"))
    updates = sorted(int(name.removeprefix("update_")) for name in archive if re.fullmatch("update_[0-9]{1,18}", name))
    if not updates or wanted not in (None, *updates):
        held = f"only {listed(list(map(str, updates)))}" if updates else "none"
        raise InputError(f"there is no update{'' if wanted is None else f' {wanted}'}: it holds {held}")
    update = updates[-1] if wanted is None else wanted
    parameters = {name: member(f"update_{update}/params/{name}") for name in PARAMETERS}
    return {"model_type": model_type, "update": update, **parameters}


def _main(seconds: str, update: str) -> int:
    h5py, data, result = require("h5py", "interop", "An rbms file"), sys.stdin.buffer.read(), io.BytesIO()
    faulthandler.dump_traceback_later(float(seconds), exit=True)
    try:
        with h5py.File(io.BytesIO(data), "r") as archive:
            np.savez(result, **_parameters(h5py, archive, None if update == "None" else int(update)))
    except Exception as error:  # h5py maps the library's errors to many kinds
        cause = error.cause if isinstance(error, InputError) else f"damaged HDF5 file: {error}"
        sys.stdout.buffer.write(cause.encode(errors="replace"))
        return REFUSED
    faulthandler.cancel_dump_traceback_later()
    sys.stdout.buffer.write(result.getbuffer())
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
