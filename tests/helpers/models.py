"""Models and targets that the tests of conversions and of comparisons share."""

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import hardplus
from hardplus import RBM


def random_model(visible, hidden, scale=1.0, activation="softplus", seed=0):
    random = np.random.default_rng(seed)
    weights, biases = scale * random.normal(size=(visible, hidden)), scale * random.normal(size=hidden)
    return RBM(weights, random.normal(size=visible), biases, random.normal(), activation=activation)


def far_from_zero(visible, hidden, activation):
    """Every input is an odd multiple of 15, and takes both signs."""
    weights = 30.0 * np.random.default_rng(0).integers(-3, 4, size=(visible, hidden))
    weights[:2] = [[30], [-30]]
    return RBM(weights, np.ones(visible), np.full(hidden, 15.0), activation=activation)


@st.composite
def small_models(draw, activation):
    visible, hidden = draw(st.integers(0, 3)), draw(st.integers(0, 4))
    numbers = st.sampled_from([0.0, 1.0, -1.0, 0.7, -2.1, 1e-9, 1e-200, 40.0, -300.0]) | st.floats(-8, 8)
    table = np.reshape(draw(st.lists(numbers, min_size=20, max_size=20)), (4, 5))
    weights = table[:visible, :hidden]
    weights = sparse.csc_array(weights) if draw(st.booleans()) else weights
    return RBM(weights, table[:visible, 4], table[3, :hidden], table[3, 4], activation=activation)


def ring_formula(size):
    return hardplus.Target.from_clauses([[i + 1, -((i + 1) % size + 1), (i + 7) % size + 1] for i in range(size)], size)
