"""Fits a small table that is one part of a larger target."""

import numpy as np

from hardplus._compiler.goal import Goal
from hardplus._compiler.parts import Piece, Unit
from hardplus._core.arrays import Floats
from hardplus._core.cubes import Cube
from hardplus._fitting.tables import fit_table
from hardplus._support.budget import Budget


def fitted_piece(values: Floats, goal: Goal, max_units: int, effort: Budget, seed: int) -> Piece | None:
    if goal.activation == "threshold":
        return None
    wanted = goal.wanted(values)
    low = wanted - goal.tolerance
    high = np.where(np.isfinite(wanted), wanted + goal.tolerance, goal.ceiling(wanted, None))
    model = fit_table(
        low, high, max_units=max_units, activation=goal.activation, max_weight=goal.max_weight, seed=seed, budget=effort
    )
    if model is None:
        return None
    scope = range(1, model.visible + 1)
    affine: dict[Cube, float] = {(): model.offset} | {
        (variable,): bias for variable, bias in zip(scope, model.visible_bias.tolist(), strict=True)
    }
    columns = zip(model.dense_weights().T, model.hidden_bias.tolist(), strict=True)
    return Piece(affine, units=[Unit(scope, weights, bias) for weights, bias in columns], proof="visit")
