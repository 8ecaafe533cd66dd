"""Theorem 3 and Proposition 5: softplus to hardplus, by chords between evenly spaced knots."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hardplus._convert.columns import check_copies, copies
from hardplus._convert.request import Request
from hardplus._convert.swap import swap
from hardplus._core.network import Activation
from hardplus._model import RBM
from hardplus._support.numerics import softplus


def paper_units(hidden: int, eps: float) -> int:
    """Return how many hardplus units Theorem 3 takes for so many softplus units."""
    return hidden * int(_knots(hidden, eps))


def even_knots(model: RBM, request: Request) -> Iterator[RBM]:
    count = _knots(model.hidden, request.eps)
    if count == 1:
        yield from swap(model, request)
        return
    check_copies(model, np.full(model.hidden, count), "; the default method takes far fewer")
    reach = math.log(model.hidden / request.eps)
    knots, step = np.linspace(-reach, reach, int(count), retstep=True)
    # The chords' slopes are (softplus(q + step) - softplus(q)) / step, written so that nothing cancels.
    slopes = np.log1p(np.expm1(step) * np.exp(-softplus(-knots[:-1]))) / step
    bends = np.diff(slopes, prepend=0.0, append=1.0)
    units = np.repeat(np.arange(model.hidden), len(knots))
    yield replace(
        model,
        weights=copies(model, units, np.tile(bends, model.hidden)),
        hidden_bias=(bends * (model.hidden_bias[:, None] - knots)).reshape(-1),
        activation=Activation.HARDPLUS,
        certificate=None,
    )


def _knots(hidden: int, eps: float) -> float:
    """The printed count is 1 or less from m <= eps on, but a swap serves from m ln 2 <= eps on."""
    if hidden * math.log(2) <= eps:
        return 1.0
    return float(np.ceil(2 * hidden / eps * math.log(hidden / eps))) + 1
