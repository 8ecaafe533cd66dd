"""Fits one small table, as a part of a larger model."""

import math
from contextlib import suppress

import numpy as np
from threadpoolctl import threadpool_limits

from hardplus._core.arrays import Floats
from hardplus._core.network import Activation
from hardplus._fitting.attempt import Fitter
from hardplus._fitting.network import to_model
from hardplus._fitting.problem import Problem
from hardplus._fitting.search import smaller_fits
from hardplus._model import RBM
from hardplus._support.budget import Budget, SpentError


def fit_table(
    low: Floats,
    high: Floats,
    *,
    max_units: int,
    activation: Activation = Activation.SOFTPLUS,
    max_weight: float = math.inf,
    seed: int = 0,
    budget: Budget,
) -> RBM | None:
    """Return the smallest model found with low <= g <= high at each of the 2^n states, up to rounding.

    Limits may be infinite. The activation is softplus or hardplus.
    """
    problem, best = Problem(low, high, activation, max_weight), None
    if not problem.is_tractable:
        return None
    # Threads would change the order of sums, and so the model.
    with threadpool_limits(1), np.errstate(under="ignore"), suppress(SpentError):
        for network in smaller_fits(Fitter(problem, budget, np.random.default_rng(seed)), 0, max_units):
            best = network
    return None if best is None else to_model(best, activation)
