"""Finds what a rounding has erased. An objective is often far smaller than the penalties that set the step."""

import numpy as np
from scipy import sparse

from hardplus._core.arrays import Ints
from hardplus._model import RBM
from hardplus._support.arguments import DEFAULT_EPS
from hardplus._support.wording import listed, shortened

# From here on, the odds of two states may change by a fifth.
_LARGE_ERROR = 0.1
# Up to this many states times units, visiting every state takes a fraction of a second.
_VISITED_TERMS = 1 << 22


def erasure_warnings(source: RBM, rounded: RBM, error: float) -> tuple[str, ...]:
    """Return a warning if `rounded`, which is within `error` of `source`, may no longer prefer the same states."""
    if error <= DEFAULT_EPS:
        return ()
    if erased := [source.names[number] for number in np.flatnonzero(_reach(rounded) < _reach(source))]:
        fault = f"erased the terms of {listed(erased)}"
    elif _has_a_worse_mode(source, rounded):
        fault = "erased the lead of the likeliest state"
    elif error >= _LARGE_ERROR:
        fault = "may have erased the smaller terms"
    else:
        return ()
    return (
        f"rounding {fault}: g moves by up to {shortened(error, upward=True)}, so the best state of the result may "
        "not be the optimum. Give more bits, or --eps to set a limit",
    )


def _reach(model: RBM) -> Ints:
    """For each visible unit: 2 if it has weights, 1 if it has only a bias, and 0 if it does not matter."""
    has_weights = np.diff(sparse.csr_array(model.weights).indptr) > 0
    return np.where(has_weights, 2, np.abs(model.visible_bias) > DEFAULT_EPS)


def _has_a_worse_mode(source: RBM, rounded: RBM) -> bool:
    if (source.visible + source.hidden + rounded.hidden) << min(source.visible, 64) > _VISITED_TERMS:
        return False
    states = np.arange(1 << source.visible)[:, None] >> np.arange(source.visible) & 1
    before, after = source.log_weight(states), rounded.log_weight(states)
    # A compiled model puts states of equal worth up to twice its eps apart.
    return bool(before[after >= after.max() - DEFAULT_EPS].min() < before.max() - 3 * DEFAULT_EPS)
