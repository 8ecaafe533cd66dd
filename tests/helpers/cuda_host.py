"""A stand-in for the little of CuPy that hardplus uses. It compiles CUDA source with g++ and runs it on the CPU.

It checks indexing, barriers, argument types and arithmetic. It says nothing of speed, drivers or real streams.
"""

import contextlib
import ctypes
import functools
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import MappingProxyType, SimpleNamespace

import numpy as np

CARDS = 2
launches = []


def install(monkeypatch):
    import pytest

    if not shutil.which("g++") or sys.platform != "linux":
        pytest.skip("running CUDA source on the CPU takes Linux and g++")
    monkeypatch.setitem(sys.modules, "cupy", sys.modules[__name__])


class Array:
    """Like a CuPy array, it does not pass for a NumPy one."""

    def __init__(self, values):
        self.values = np.asarray(values)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def get(self):
        return self.values.copy()

    def reshape(self, *shape):
        return Array(self.values.reshape(*shape))

    def sum(self, axis=None):
        return Array(self.values.sum(axis))

    def argmax(self):
        return Array(self.values.argmax())

    def __getitem__(self, index):
        return Array(self.values[index])

    def __setitem__(self, index, other):
        self.values[index] = other.values

    def __iadd__(self, other):
        self.values += other.values
        return self

    def transpose(self, *axes):
        return Array(self.values.transpose(*axes))

    def copy(self):
        return Array(self.values.copy())

    @property
    def shape(self):
        return self.values.shape

    def __int__(self):
        return int(self.values)

    def __float__(self):
        return float(self.values)


def asarray(values, dtype=None):
    return Array(np.array(values, dtype))


def zeros(shape, dtype=np.float64):
    return Array(np.zeros(shape, dtype))


def empty(shape, dtype=np.float64):
    """Every bit is set, so that a float that is read before it is written is NaN."""
    values = np.empty(shape, dtype)
    values.view(np.uint8)[...] = 0xFF
    return Array(values)


@functools.cache
def _compiled(code):
    launchers = (
        f'extern "C" int launch_{name}(int blocks, int threads, void **values, const char *signature) '
        f"{{ return host::launch({name}, blocks, threads, values, signature); }}"
        for name in re.findall(r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", code)
    )
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernels.so")
        flags = ["-std=c++17", "-O1", "-fno-strict-aliasing", "-shared", "-fPIC", "-w"]
        command = ["g++", *flags, "-include", Path(__file__).with_suffix(".h"), "-x", "c++", "-", "-o", library]
        subprocess.run(command, input="\n".join([code, *launchers]), text=True, check=True)
        return ctypes.CDLL(str(library))


class RawModule:
    def __init__(self, *, code, options=()):
        self._library = _compiled(code)

    def get_function(self, name):
        launcher = getattr(self._library, f"launch_{name}")

        def launch(grid, block, arguments):
            (blocks,), (threads,) = grid, block
            assert 0 < blocks < 2**31
            assert 0 < threads <= 1024
            cells, signature = [], b""
            for argument in arguments:
                if isinstance(argument, Array):
                    assert argument.values.flags.c_contiguous
                    cells.append(np.array(argument.values.ctypes.data, np.uintp))
                    signature += b"p" + bytes([argument.values.itemsize])
                else:
                    assert isinstance(argument, np.generic), "a kernel takes device arrays and NumPy scalars"
                    cells.append(np.array(argument))
                    signature += (b"f" if argument.dtype.kind == "f" else b"i") + bytes([argument.itemsize])
            pointers = (ctypes.c_void_p * len(cells))(*(cell.ctypes.data for cell in cells))
            launches.append(name)
            outcome = launcher(blocks, threads, pointers, signature)
            assert outcome == 0, f"{name}: {['', 'wrong arguments', 'threads missed a barrier'][outcome]}"

        return launch


class _Device(contextlib.nullcontext):
    """An H100."""

    compute_capability = "90"
    attributes = MappingProxyType(
        {"MultiProcessorCount": 132, "SingleToDoublePrecisionPerfRatio": 2, "ClockRate": 1_980_000}
    )

    def __init__(self, device=None):
        super().__init__(self)
        self.id = device or 0
        assert 0 <= self.id < CARDS

    def use(self):
        return self

    def synchronize(self):
        """Every launch has ended by the time that it returns."""


class _Stream(_Device):
    def __init__(self, non_blocking=False):
        super().__init__()


cuda = SimpleNamespace(
    Device=_Device,
    Stream=_Stream,
    runtime=SimpleNamespace(getDeviceCount=lambda: CARDS),
    nvrtc=SimpleNamespace(getSupportedArchs=lambda: (50, 70, 75, 90)),
)
