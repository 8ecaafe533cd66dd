"""Runs h5py and SciPy's `loadmat` in a child process, since each crashes or loops for ever on some damaged files.

The child takes the file on standard input, and gives its arrays as an .npz on standard output. This module is that
program, so it imports little.
"""

import faulthandler
import importlib
import io
import json
import os
import re
import subprocess
import sys
from typing import Any

import numpy as np

from hardplus._core.errors import InputError
from hardplus._formats.source import MAX_UNPACKED_BYTES, Archive
from hardplus._support.wording import listed, quoted

BERNOULLI, ISING = "BBRBM", "IIRBM"
RBMS_PARAMETERS = ("weight_matrix", "vbias", "hbias")
CSC_PARTS = ("data", "indices", "indptr", "shape")
# Reading may take this long, and one second more for each 10 MB.
_SECONDS = 5.0
# The exit code that goes with a cause on standard output.
_REFUSED = 2


def read_in_child(kind: str, data: bytes, wanted: object) -> Archive:
    """Return the arrays of a file, by one of the `_READERS`, which is told what is `wanted`."""
    command = [sys.executable, "-P", "-m", __name__, json.dumps([kind, _SECONDS + len(data) / 1e7, wanted])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.run(command, input=data, capture_output=True, env=environment, check=False)
    if child.returncode == _REFUSED:
        raise InputError(child.stdout.decode())
    if child.returncode:
        raise InputError(f"damaged {kind} file: the library that reads it crashed, or did not finish")
    return Archive(child.stdout)


def rbms_type(model_type: Any) -> str:
    """Return the name of the model's class, which HDF5 gives as bytes."""
    name = model_type.decode(errors="replace") if isinstance(model_type, bytes) else str(model_type)
    if name not in (BERNOULLI, ISING):
        raise InputError(
            f"of the models of rbms, only {BERNOULLI} and {ISING} are read, not {quoted(name)}: "
            "both layers must have units of two values"
        )
    return name


def _read_rbms(h5py: Any, stream: io.BytesIO, wanted: int | None) -> dict[str, Any]:
    """Return the type and the parameters of one update, by default the last."""
    archive = h5py.File(stream, "r")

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

    with archive:
        model_type = rbms_type(member("model_type"))
        updates = sorted(int(name[len("update_") :]) for name in archive if re.fullmatch("update_[0-9]{1,18}", name))
        if not updates or wanted not in (None, *updates):
            held = f"only {listed(list(map(str, updates)))}" if updates else "none"
            raise InputError(f"there is no update{'' if wanted is None else f' {wanted}'}: it holds {held}")
        update = updates[-1] if wanted is None else wanted
        parameters = {name: member(f"update_{update}/params/{name}") for name in RBMS_PARAMETERS}
    return {"model_type": model_type, "update": update, **parameters}


def _read_mat(scipy_io: Any, stream: io.BytesIO, wanted: list[str]) -> dict[str, Any]:
    """Return those of the wanted variables that are there. A sparse one comes as its `CSC_PARTS`."""
    if sys.platform == "linux":
        import resource

        # loadmat unpacks whatever size a variable declares.
        if resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (3 * MAX_UNPACKED_BYTES,) * 2)
    variables = scipy_io.loadmat(stream, variable_names=wanted)
    arrays: dict[str, Any] = {}
    for name in filter(variables.__contains__, wanted):
        if (matrix := variables[name]).dtype.kind not in "biuf":
            raise InputError(f"the variable {name!r} must be a matrix of real numbers")
        is_dense = isinstance(matrix, np.ndarray)
        arrays |= {name: matrix} if is_dense else {f"{name}.{part}": getattr(matrix, part) for part in CSC_PARTS}
    return arrays


# For each kind of file, its library and the function that calls that.
_READERS: dict[str, tuple[str, Any]] = {"HDF5": ("h5py", _read_rbms), ".mat": ("scipy.io", _read_mat)}


def _main(kind: str, seconds: float, wanted: object) -> int:
    module, read = _READERS[kind]
    library, stream = importlib.import_module(module), io.BytesIO(sys.stdin.buffer.read())
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        np.savez(result := io.BytesIO(), **read(library, stream, wanted))
    except Exception as error:  # both libraries raise many kinds
        cause = error.cause if isinstance(error, InputError) else f"damaged {kind} file: {error!r}"
        if isinstance(error, MemoryError):
            cause = f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes"
        sys.stdout.buffer.write(cause.encode(errors="replace"))
        return _REFUSED
    faulthandler.cancel_dump_traceback_later()
    sys.stdout.buffer.write(result.getbuffer())
    return 0


if __name__ == "__main__":
    sys.exit(_main(*json.loads(sys.argv[1])))
