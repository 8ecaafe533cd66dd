"""Variable elimination. Visible and hidden units are nodes alike, so a hidden unit of wide scope is no wide table.

A mode sums over hidden units but maximises over visible ones, so there the hidden units must go first, and each
joins all that it sees. Where that is too wide, saturated units count as hardplus, which needs no such order. The
little that this drops, the slack, is made up for by trying every state that comes that near to the best.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Floats, Ints, numbered_states
from hardplus._exact.buckets import BucketElimination, Factors
from hardplus._exact.ordering import Order, could_beat, find_order
from hardplus._exact.route import Requirements, Route
from hardplus._exact.submodel import Submodel
from hardplus._support.numerics import split

_QUERY_COSTS = {"log_z": 1, "marginals": 2.5, "mode": 1, "draws": 1.5}
_MAX_SLACK, _MAX_ROOTS, _MAX_SUMS = 0.1, 6, 1 << 12
# A mode without slack is worth this long, or this many times longer.
_SURE_SECONDS, _SURE_FACTOR = 5.0, 4.0


class _Design(NamedTuple):
    factors: Factors
    order: Order
    slack: float = 0.0


def elimination_route(model: Submodel, needs: Requirements) -> Route | None:
    cost, nodes = _QUERY_COSTS[needs.query], model.visible + model.hidden
    seconds = needs.seconds_to_beat / cost
    if not could_beat(seconds, nodes, model.weights.nnz):
        return None
    first = range(model.visible, nodes) if needs.query == "mode" else ()
    factors = _factors(model, np.arange(model.hidden), [])
    order = find_order(factors.graph(), first, seconds)
    design = None if order is None else _Design(factors, order)
    seconds = min(seconds, order.seconds if order else math.inf)
    if needs.query == "mode" and seconds > _SURE_SECONDS:
        design = _with_slack(model, seconds / _SURE_FACTOR) or design
    if design is None:
        return None
    order = design.order
    repeats = f", {1 << len(order.cutset):,} times over" if order.cutset else ""
    return Route(
        "eliminate",
        f"{model.visible} + {model.hidden} units in tables of up to 2^{order.width} entries{repeats}",
        math.log10(order.seconds * cost),
        partial(BucketElimination, *design, model.log_weights),
        tasks=1 << len(order.cutset),
        states=order.entries,
        layout=order.cutset,
    )


def _factors(model: Submodel, units: Ints, tables: list[tuple[list[int], Floats]]) -> Factors:
    """Make nodes of the visible units, and then of these hidden ones."""
    pairs = model.weights[:, units].tocoo()
    biases, edges = np.hstack([model.linear, model.bias[:, units]]), np.c_[pairs.row, model.visible + pairs.col]
    return Factors(model.visible, biases, edges, split(pairs.data, model.grid), tables, model.grid)


def _with_slack(model: Submodel, seconds: float) -> _Design | None:
    tails, roots = np.array([_saturation(model, unit) for unit in range(model.hidden)]).reshape(-1, 2).T
    ranked = np.argsort(tails, kind="stable")
    is_saturated = np.isin(np.arange(model.hidden), ranked[tails[ranked].cumsum() <= _MAX_SLACK])
    is_star = is_saturated & (roots <= _MAX_ROOTS) & (roots + 1 < np.diff(model.weights.indptr))
    best = None
    # Stars are expanded into their terms, or else stay whole, as nodes that may go at any time.
    for is_expanded in [is_star, np.zeros_like(is_star)][: int(is_saturated.any()) + int(is_star.any())]:
        kept = np.flatnonzero(~is_expanded)
        tables = [
            table for unit in np.flatnonzero(is_expanded) for table in _as_tables(model, int(unit), int(roots[unit]))
        ]
        factors = _factors(model, kept, tables)
        nodes = model.visible + np.arange(len(kept))
        order = find_order(factors.graph(), nodes[~is_saturated[kept]].tolist(), seconds)
        if order is not None and order.seconds < seconds:
            is_late = np.isin(nodes, list(order.late_nodes))
            best = _Design(factors, order, float(tails[is_expanded].sum() + tails[kept[is_late]].sum()))
            seconds = order.seconds
    return best


def _saturation(model: Submodel, unit: int) -> tuple[float, int]:
    """Return a bound on a unit's softplus minus its hardplus, and its roots: how many weights settle its input's sign.

    It bounds the input away from zero, by branching on the largest weights first.
    """
    weights = _by_size(model, unit)[1]
    rounding = 2.0**-50 * (len(weights) + 1) * (abs(model.hidden_bias[0, unit]) + np.abs(weights).sum())
    lows, highs = (np.append(side(weights, 0)[::-1].cumsum()[::-1], 0) for side in (np.minimum, np.maximum))
    sums, least = model.hidden_bias[0, unit : unit + 1], math.inf
    for roots, (weight, low, high) in enumerate(zip(np.append(weights, 0), lows, highs, strict=True)):
        distances = np.maximum(sums + low, -(sums + high)) - rounding
        least = min(least, distances[distances > 0].min(initial=math.inf))
        sums = sums[distances <= 0]
        if not len(sums):
            return math.log1p(math.exp(-least)), roots
        if len(sums) > _MAX_SUMS:
            break
        sums = np.unique([sums, sums + weight])
    return math.log(2), len(weights)


def _as_tables(model: Submodel, unit: int, roots: int) -> list[tuple[list[int], Floats]]:
    """Return a saturated unit's hardplus as tables, each over its roots and one more variable at most.

    That gives back the terms that a star stands for, and with them the narrower graph of the model's source.
    """
    variables, weights = _by_size(model, unit)
    parts, shape = split(weights, model.grid), (2,) * (1 + roots)
    inputs = parts[:, :roots] @ numbered_states(0, 1 << roots, roots).T + model.bias[:, unit, None]
    is_on = inputs.sum(axis=0) + weights[roots:].sum() / 2 > 0
    tables = [(variables[:roots].tolist(), (inputs * is_on).reshape(shape))]
    for leaf in range(roots, len(variables)):
        table = parts[:, leaf, None, None] * np.outer(is_on, [0, 1])
        tables.append(([*variables[:roots].tolist(), int(variables[leaf])], table.reshape(*shape, 2)))
    return tables


def _by_size(model: Submodel, unit: int) -> tuple[Ints, Floats]:
    span = slice(*model.weights.indptr[unit : unit + 2])
    order = np.argsort(-np.abs(model.weights.data[span]), kind="stable")
    return model.weights.indices[span][order].astype(np.int64), model.weights.data[span][order]
