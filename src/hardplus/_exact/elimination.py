"""Variable elimination. Visible and hidden units are nodes alike, so a hidden unit of wide scope is no wide table.

A mode sums over hidden units but maximises over visible ones, so there the hidden units must go first, and each
joins all that it sees. Where that is too wide, saturated units count as hardplus, which needs no such order. The
little that this drops, the slack, is made up for by trying every state that comes that near to the best.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Floats, Ints, numbered_states
from hardplus._exact.buckets import BucketElimination, Factors, query_cost, route_of
from hardplus._exact.contraction import Table
from hardplus._exact.logs import largest
from hardplus._exact.ordering import Order, could_beat, find_order
from hardplus._exact.route import ALONE, Crew, PartialSum, Requirements, Route
from hardplus._exact.submodel import Submodel
from hardplus._support.numerics import split

_MAX_SLACK, _MAX_ROOTS, _MAX_SUMS = 0.1, 6, 1 << 12
# A mode without slack is worth this long, or this many times longer.
_SURE_SECONDS, _SURE_FACTOR = 5.0, 4.0


class _Design(NamedTuple):
    factors: Factors
    order: Order
    # For a mode, the factors may fall short of g by up to this.
    slack: float = 0.0


def elimination_route(model: Submodel, needs: Requirements) -> Route | None:
    nodes, seconds = model.visible + model.hidden, needs.seconds_to_beat / query_cost(needs.query)
    if not could_beat(seconds, nodes, model.weights.nnz):
        return None
    first = range(model.visible, nodes) if needs.query == "mode" and model.is_soft else ()
    # The numbers of hidden nodes depend on the design, so a mode cannot take those from a checkpoint.
    cutset = None if first and max(needs.layout or [0]) >= model.visible else needs.layout
    factors = _factors(model, np.arange(model.hidden), [])
    order = find_order(factors.graph(), factors.sizes, seconds, first, cutset)
    design = None if order is None else _Design(factors, order)
    seconds = min(seconds, order.seconds if order else math.inf)
    if needs.query == "mode" and seconds > _SURE_SECONDS:
        design = _with_slack(model, seconds / _SURE_FACTOR, cutset) or design
    if design is None:
        return None
    units = f"{model.visible} + {model.hidden} units"
    return route_of(design.order, needs.query, units, partial(_Elimination, model, design))


class _Elimination:
    def __init__(self, model: Submodel, design: _Design) -> None:
        self._model, self._design = model, design
        self._buckets = BucketElimination(design.factors, design.order)

    def log_z(self, task: int, crew: Crew = ALONE) -> PartialSum:
        return self._buckets.log_z(task, crew)

    def marginals(self, task: int, crew: Crew = ALONE) -> PartialSum:
        answer = self._buckets.marginals(task, crew)
        return PartialSum(answer.log, answer.values[1::2])

    def mode(self, task: int, crew: Crew = ALONE) -> PartialSum:
        model, (factors, order, slack) = self._model, self._design
        early_units = set(range(model.visible, len(factors.sizes))) - order.late_nodes if model.is_soft else set()
        top, states, least_dropped = self._buckets.maxima(task, crew, sums=early_units, slack=slack)
        candidates = states[: model.visible].T.astype(np.uint8)
        logs = model.log_weights(candidates)
        best = largest(logs)
        gap = float((top - logs[:, best]).sum()) + slack - least_dropped
        return PartialSum(logs[:, best], candidates[best].astype(np.float64), max(0.0, gap))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        return self._buckets.draws(task, count, rng)[: self._model.visible].T.astype(np.uint8)


def _factors(model: Submodel, units: Ints, tables: list[Table]) -> Factors:
    """Make nodes of the visible units, and then of these hidden ones."""
    pairs = model.weights[:, units].tocoo()
    biases, weights = np.zeros((model.visible + len(units), 2, 2)), np.zeros((pairs.nnz, 2, 2, 2))
    biases[:, :, 1] = np.hstack([model.linear, model.bias[:, units]]).T
    weights[:, :, 1, 1] = split(pairs.data, model.grid).T
    edges = zip(pairs.row.tolist(), (model.visible + pairs.col).tolist(), strict=True)
    own = [Table((node,), biases[node]) for node in np.flatnonzero(biases.any(axis=(1, 2))).tolist()]
    return Factors([2] * len(biases), [*own, *map(Table, edges, weights), *tables], model.grid)


def _with_slack(model: Submodel, seconds: float, cutset: tuple[int, ...] | None) -> _Design | None:
    tails, roots = np.array([_saturation(model, unit) for unit in range(model.hidden)]).reshape(-1, 2).T
    tails *= model.is_soft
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
        order = find_order(factors.graph(), factors.sizes, seconds, nodes[~is_saturated[kept]].tolist(), cutset)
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


def _as_tables(model: Submodel, unit: int, roots: int) -> list[Table]:
    """Return a saturated unit's hardplus as tables, each over its roots and one more variable at most.

    That gives back the terms that a star stands for, and with them the narrower graph of the model's source.
    """
    variables, weights = _by_size(model, unit)
    parts, shape = split(weights, model.grid), (2,) * (1 + roots)
    inputs = parts[:, :roots] @ numbered_states(0, 1 << roots, roots).T + model.bias[:, unit, None]
    is_on = inputs.sum(axis=0) + weights[roots:].sum() / 2 > 0
    tables = [Table(tuple(variables[:roots].tolist()), (inputs * is_on).reshape(shape))]
    for leaf in range(roots, len(variables)):
        table = parts[:, leaf, None, None] * np.outer(is_on, [0, 1])
        tables.append(Table((*variables[:roots].tolist(), int(variables[leaf])), table.reshape(*shape, 2)))
    return tables


def _by_size(model: Submodel, unit: int) -> tuple[Ints, Floats]:
    span = slice(*model.weights.indptr[unit : unit + 2])
    order = np.argsort(-np.abs(model.weights.data[span]), kind="stable")
    return model.weights.indices[span][order].astype(np.int64), model.weights.data[span][order]
