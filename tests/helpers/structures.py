"""Models with the structure that each exact route needs, and the answers by brute force."""

import functools
from dataclasses import dataclass, replace
from itertools import combinations

import mpmath
import numpy as np
import oracle
from scipy import linalg

from hardplus import RBM


def dense(visible, hidden, scale, seed=0):
    draw = functools.partial(np.random.default_rng(seed).normal, 0, scale)
    return RBM(draw((visible, hidden)), draw(visible), draw(hidden), draw())


def thinned(visible, hidden, scale, share=0.3, seed=0):
    model = dense(visible, hidden, scale, seed)
    return replace(model, weights=model.weights * (np.random.default_rng(seed).random((visible, hidden)) < share))


def symmetric(size, scale, seed=0):
    """Units that see all variables alike, units with a variable of their own, and one for each pair."""
    a, b, c, d, e, f, g, h = np.random.default_rng(seed).normal(0, scale, 8)
    pairs = np.array([np.isin(np.arange(size), pair) for pair in combinations(range(size), 2)]).T
    weights = np.hstack([np.full((size, 1), a), np.where(np.eye(size), b, c / size), d / size * pairs])
    return RBM(weights, np.full(size, e), np.repeat([f, g, h], [1, size, pairs.shape[1]]))


def counting(size, scale, seed=0):
    rng = np.random.default_rng(seed)
    ends = np.r_[np.arange(size), 3, size - 1, size - 1]
    common, own = rng.normal(0, scale, (2, len(ends)))
    rows = np.arange(size)[:, None]
    weights = common / 3 * (rows < ends) + own * (rows == ends)
    return RBM(rng.permutation(weights), rng.normal(0, scale, size), rng.normal(0, scale, len(ends)))


def repeated(visible, copies, scale, seed=0):
    """Each hidden unit as many times as `copies` says, in a shuffled order."""
    model = dense(visible, len(copies), scale, seed)
    units = np.random.default_rng(seed).permutation(np.repeat(np.arange(len(copies)), copies))
    return RBM(model.weights[:, units], model.visible_bias, model.hidden_bias[units], model.offset)


def transposed(model):
    return RBM(model.weights.T, model.hidden_bias, model.visible_bias, model.offset)


def side_by_side(*models):
    return RBM(
        linalg.block_diag(*(model.dense_weights() for model in models)),
        np.concatenate([model.visible_bias for model in models]),
        np.concatenate([model.hidden_bias for model in models]),
        sum(model.offset for model in models),
    )


@dataclass
class Truth:
    log_z: mpmath.mpf
    visible: np.ndarray
    hidden: np.ndarray
    pairs: np.ndarray
    # Of every visible state, in order. Those that disagree with the given bits are at -inf.
    log_probabilities: np.ndarray


def truth(model, given=None):
    """Sums are in integers, so they are exact at any scale. It shares no code with the package."""
    numbers = [model.dense_weights(), model.visible_bias, model.hidden_bias, np.array([model.offset])]
    unit = max(value.as_integer_ratio()[1] for array in numbers for value in array.ravel().tolist())
    whole = np.frompyfunc(lambda value: value.as_integer_ratio()[0] * (unit // value.as_integer_ratio()[1]), 1, 1)
    weights, linear, bias, offset = (whole(array) for array in numbers)

    inputs, sharp = bias[None], offset
    for variable in reversed(range(model.visible)):
        inputs, sharp = np.vstack([inputs, inputs + weights[variable]]), np.r_[sharp, sharp + linear[variable]]
    sharp = sharp + np.maximum(inputs, 0).sum(axis=1)
    inputs = (inputs / unit).astype(float)
    states = np.array(oracle.states(model.visible)).reshape(len(sharp), -1)
    agrees = np.ones(len(states), bool)
    for name, bit in (given or {}).items():
        agrees &= states[:, model.names.index(name)] == bit

    top = max(sharp[agrees])
    logs = ((sharp - top) / unit).astype(float) + np.log1p(np.exp(-np.abs(inputs))).sum(axis=1) * (
        model.activation == "softplus"
    )
    logs[~agrees] = -np.inf
    total = logs.max() + np.log(np.exp(logs - logs.max()).sum())
    chances = np.exp(logs - total)
    active = chances[:, None] * np.exp(-np.logaddexp(0, -inputs))
    return Truth(mpmath.mpf(top) / unit + total, chances @ states, active.sum(axis=0), states.T @ active, logs - total)


def number_of(states):
    return states @ (1 << np.arange(states.shape[-1])[::-1])
