"""Log-weights in two parts, coarse and fine, along the first axis of an array.

Coarse parts lie on a grid on which sums are exact, so huge log-weights may cancel and leave small ones intact.
"""

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._support.numerics import softplus_tail

_SMALL_TABLE = 1 << 14


def hardplus(inputs: Floats) -> Floats:
    outputs: Floats = inputs * (inputs[0] + inputs[1] > 0)
    return outputs


def softplus(inputs: Floats) -> Floats:
    whole = inputs[0] + inputs[1]
    outputs: Floats = inputs * (whole > 0)
    outputs[1] += softplus_tail(whole)
    return outputs


def summed(logs: Floats) -> Floats:
    """Sum the last axis. NumPy adds pairwise, which does not drift, only along contiguous memory."""
    sums: Floats = np.ascontiguousarray(logs).sum(axis=-1)
    return sums


def sigmoid(inputs: Floats) -> Floats:
    """Return probabilities from log-odds in one part."""
    with np.errstate(over="ignore", under="ignore"):
        chances: Floats = 1 / (1 + np.exp(-inputs))
    return chances


def largest(logs: Floats) -> int:
    """Return the position of the largest of shape (2, count)."""
    near = np.argmax(logs[0] + logs[1])
    return int(np.argmax((logs[0] - logs[0, near]) + (logs[1] - logs[1, near])))


def normalised(logs: Floats, factors: Floats | float = 1.0) -> tuple[Floats, Floats]:
    """Return the log of the sum of factors * e^logs, shape (2,), and each one's share of that sum."""
    coarse, fine = logs[:, largest(logs)]
    leads = (logs[0] - coarse) + (logs[1] - fine)
    # Zero, unless the fine parts are so large that rounding hid the largest.
    peak = leads.max()
    with np.errstate(under="ignore"):
        weights = factors * np.exp(leads - peak if peak else leads)
        total = weights.sum()
        return np.array([coarse, fine + peak + np.log(total)]), weights / total


def carry_over(logs: Floats, grid: float) -> None:
    """Move the bulk of the fine parts into the coarse parts, so that a long chain of sums does not drift."""
    # A large table moves only what its entries have in common, which is cheaper.
    carry = grid * np.rint((logs[1] if logs.size <= _SMALL_TABLE else logs[1].flat[0]) / grid)
    logs[0] += carry
    logs[1] -= carry
