"""Lemma 2: softplus exceeds hardplus by at most ln(1 + e^-C) where the input stays C away from zero."""

import math
from collections.abc import Iterator
from dataclasses import replace

from hardplus._convert.request import Request
from hardplus._core.network import Activation
from hardplus._model import RBM
from hardplus._support.numerics import softplus_tail


def swap(model: RBM, request: Request) -> Iterator[RBM]:
    """Yield the same numbers under the other activation, and then with the offset moved to halve the error."""
    is_soft = model.activation == "softplus"
    swapped = replace(model, activation=Activation.HARDPLUS if is_soft else Activation.SOFTPLUS, certificate=None)
    yield swapped
    excess = float(softplus_tail(request.clearances(model)).sum())
    yield replace(swapped, offset=model.offset + (excess if is_soft else -excess) / 2)


def least_scale(model: RBM, margin: float, request: Request) -> float:
    """Return the least power of two by which to multiply a hardplus model, for its swap to keep half the margin."""
    clearances, scale = request.clearances(model), 1.0
    while scale < math.inf and softplus_tail(scale * clearances).sum() > 0.99 * (scale - 0.5) * margin:
        scale *= 2
    return scale
