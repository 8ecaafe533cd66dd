"""Finds the GPU, and says what it can do."""

import sys
from typing import Any

from hardplus._core.errors import InputError
from hardplus._support.arguments import require

DEVICES = ("cpu", "cuda")
# Compute capabilities are written as CuPy writes them: 75 is 7.5. Block Gibbs needs tensor cores for int8.
GIBBS_CAPABILITY = 75
# Routes are priced for an H100, so that every card takes the same ones. These are its float64 operations a second.
_REFERENCE_RATE = 132 * 64 * 1.98e9
_INSTALL = "pip install 'hardplus[gpu]' for CUDA 12, or 'hardplus[gpu-cuda13]' for CUDA 13"


def require_gpu(capability: int = 0) -> Any:
    """Return CuPy, or say why there is no GPU that can run the kernels."""
    cupy = require("cupy", "gpu", "device cuda")
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise InputError(f"device cuda needs an NVIDIA GPU and its driver, and CuPy found none: {error}") from error
    if not count:
        raise InputError("device cuda needs an NVIDIA GPU, and CuPy found none")
    try:
        oldest = min(cupy.cuda.nvrtc.getSupportedArchs())
    except RuntimeError as error:
        raise InputError(f"device cuda needs the compiler NVRTC, and CuPy found none: {_INSTALL}") from error
    own = int(own_gpu(cupy).compute_capability)
    if own < capability:
        raise InputError(
            f"block Gibbs on a GPU needs compute capability {capability / 10}, and this card has {own / 10}: "
            "use --device cpu"
        )
    if own < oldest:
        raise InputError(
            f"this card has compute capability {own / 10}, and the installed CUDA compiles for {oldest / 10} or later. "
            "CUDA 12, which 'hardplus[gpu]' installs, goes back to 5.0"
        )
    return cupy


def own_gpu(cupy: Any) -> Any:
    """Return this process's card. A local cluster numbers its workers, and they take the cards in turn."""
    try:
        name = sys.modules["distributed"].get_worker().name
    except (KeyError, ValueError):
        name = None
    return cupy.cuda.Device(name % cupy.cuda.runtime.getDeviceCount() if isinstance(name, int) else None)


def float64_rate() -> float:
    """Return the most float64 operations that this process's card can do in a second."""
    card = own_gpu(require_gpu())
    facts = card.attributes
    float32_lanes = 64 if card.compute_capability in ("60", "70", "72", "75", "80") else 128
    lanes = facts["MultiProcessorCount"] * float32_lanes / facts["SingleToDoublePrecisionPerfRatio"]
    return float(lanes * facts["ClockRate"] * 1e3)


def relative_speed(_item: object = None) -> float:
    """Return the card's speed over that for which routes are priced. The argument lets an executor call it."""
    return float64_rate() / _REFERENCE_RATE
