"""The conversions of Martens et al. (2013): softplus to hardplus by even knots, and hardplus to thresholds."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from hardplus._convert.rounding import Rounding, power_of_two_above, snap
from hardplus._convert.units import Tolerance, check_copies, copies, swap, weight_sums
from hardplus._core.arrays import Floats
from hardplus._core.network import Activation
from hardplus._model import RBM
from hardplus._support.numerics import softplus


def paper_units(hidden: int, eps: float) -> int:
    """Return how many hardplus units Theorem 3 takes for so many softplus units."""
    return hidden * int(_knot_count(hidden, eps))


def even_knots(model: RBM, tolerance: Tolerance) -> Iterator[RBM]:
    """Theorem 3 and Proposition 5: chords between evenly spaced knots."""
    count = _knot_count(model.hidden, tolerance.eps)
    if count == 1:
        yield from swap(model, tolerance)
        return
    check_copies(model, np.full(model.hidden, count), "; the default method takes far fewer")
    reach = math.log(model.hidden / tolerance.eps)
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


def _knot_count(hidden: int, eps: float) -> float:
    """The printed count is 1 or less from m <= eps on, but a swap serves from m ln 2 <= eps on."""
    if hidden * math.log(2) <= eps:
        return 1.0
    return float(np.ceil(2 * hidden / eps * math.log(hidden / eps))) + 1


def thresholds(model: RBM, tolerance: Tolerance) -> Iterator[RBM]:
    """Theorem 6, corrected: hardplus to thresholds, in at most n + 1 units each.

    With y = b + w . x and Q_k = |w_k| + the highest y at x_k = 0,

        hard(y) = b [y > 0] + sum_k w_k [y - Q_k (1 - x_k) > 0].

    A tie must come out the same in every one of these units, so the numbers are first snapped to a binary grid on which
    plain floating point makes no error. In the first result every sum is exact. The second is closer to the source,
    and only its units' inputs are exact.
    """
    grids = {_grid(model, tolerance.rounding, with_outputs=choice): choice for choice in (False, True)}
    for grid, with_outputs in sorted(grids.items(), reverse=True):
        yield _expand(_snapped(model, grid, with_outputs))


def _grid(model: RBM, rounding: Rounding, *, with_outputs: bool) -> float:
    """Return the finest grid on which the requested number format holds the network's numbers and their sums."""
    form = np.finfo(rounding.dtype or "float64")

    def needed(model: RBM) -> float:
        falls, rises = weight_sums(model.weights)
        sizes = np.abs(model.hidden_bias) + rises - falls
        total = sizes.sum() + np.abs(model.visible_bias).sum() + abs(model.offset)
        # The numbers of one threshold unit add up to at most four times its source's.
        least = float(max(4 * sizes.max(initial=0), total * with_outputs)) / 2.0 ** (form.nmant + 1)
        largest = float((sizes + falls).max(initial=0)) + 2 * model.max_weight
        return max(least, largest / (2 ** (rounding.bits - 1) - 1) if rounding.bits else 0.0)

    grid = power_of_two_above(max(needed(model), float(form.smallest_subnormal)))
    while needed(_snapped(model, grid, with_outputs)) > grid:
        grid *= 2
    return grid


def _snapped(model: RBM, grid: float, with_outputs: bool) -> RBM:
    affine_grid = grid if with_outputs else math.ulp(0.0)
    return replace(
        model,
        weights=model._with_entries(snap(model.weight_entries, grid)),
        hidden_bias=snap(model.hidden_bias, grid),
        visible_bias=snap(model.visible_bias, affine_grid),
        offset=float(snap(np.array(model.offset), affine_grid)),
    )


def _expand(model: RBM) -> RBM:
    entries = sparse.csc_array(model.weights)
    owners, weights = np.repeat(np.arange(model.hidden), np.diff(entries.indptr)), entries.data
    gains: Floats = np.maximum(weights, 0)
    rises = np.bincount(owners, gains, model.hidden)
    # Where y > 0 forces x_k, the unit for k would repeat the first one, or never fire.
    is_free = np.abs(weights) < (model.hidden_bias + rises)[owners]
    counts = 1 + np.bincount(owners[is_free], minlength=model.hidden)
    units = np.repeat(np.arange(model.hidden), counts)
    matrix = copies(model, units, np.ones(len(units)))

    followers = np.delete(np.arange(len(units)), np.cumsum(counts) - counts)
    biases = model.hidden_bias[units]
    outputs = (model.hidden_bias + np.bincount(owners, gains * ~is_free, model.hidden))[units]
    outputs[followers] = weights[is_free]
    lifts = biases[followers] + (rises[owners] - gains + np.abs(weights))[is_free]
    biases[followers] -= lifts
    places = entries.indices[is_free], followers
    if isinstance(matrix, np.ndarray):
        matrix[places] += lifts
    else:
        matrix = matrix + sparse.csc_array((lifts, places), shape=matrix.shape)
    return replace(
        model,
        weights=matrix,
        hidden_bias=biases,
        output_weights=outputs,
        activation=Activation.THRESHOLD,
        certificate=None,
    )
