"""Fits a smooth function of the number of ones X among many variables, on its n + 1 levels alone.

A hinge weighs all variables alike. Construction gives one to every two levels, but where the target bends gently a few
broad ones will do. Hinges only bend upwards, so a target that bends down also gets a ring: one unit for each variable,
which add up to a falling parabola in X.
"""

import json
import math
from collections.abc import Iterator

import numpy as np

from hardplus._core.arrays import Floats, Ints
from hardplus._core.terms import Ridge
from hardplus._fitting.descent import Descent, Rows
from hardplus._fitting.network import total
from hardplus._fitting.problem import RESERVE, CompileOptions
from hardplus._model import RBM
from hardplus._support.budget import Budget

_FEWEST_VARIABLES, _MOST_VARIABLES = 12, 2048
# With a larger mean second difference, each hinge is too sharp to serve more than two levels.
_GENTLE = 1.5
_EXTRA_SLOPES = (0.006, 0.03, 0.15, 0.5)
_STEPS = 200
# How far from its corner a unit of the ring stays. Its tails are small enough there to be smooth, and are fitted.
_RING_GAP = 8.0


def level_fits(options: CompileOptions, most: int, budget: Budget) -> Iterator[RBM]:
    """Yield ever smaller models of at most `most` units, if the target is such a function."""
    match options.target.terms:
        case [Ridge(cubes, values)] if cubes.are_variables and _FEWEST_VARIABLES <= len(cubes) <= _MOST_VARIABLES:
            pass
        case _:
            return
    if options.claim.kind != "eps" or not options.activation.is_soft or not np.abs(values).max() < 1e9:
        return
    size, eps, bends = len(cubes), options.claim.size * RESERVE, np.diff(values, 2)
    # The ring has the second difference -2s. A hinge that bends little is broad, so a sharp feature needs extra.
    least = max(-float(bends.min()), 0.0) / 2
    for slope in [0.0] * bool(bends.min() > -eps) + [least + extra for extra in _EXTRA_SLOPES]:
        ring_units, rest = (size, values - _ring(size, slope)) if slope else (0, values)
        if np.diff(rest, 2).mean() <= _GENTLE:
            for network in _fewer_hinges(rest, eps, min(most - ring_units, size // 2), budget):
                most = ring_units + len(network) - 2
                yield _model(options.target.visible, cubes.literals - 1, network, slope)


def _fewer_hinges(values: Floats, eps: float, most: int, budget: Budget) -> Iterator[Floats]:
    """Double the hinges until they suffice, then bisect."""
    too_few, hinges, enough = 0, 1, most + 1
    while too_few < hinges < enough:
        if (network := _fitted(values, eps, hinges, budget)) is None:
            too_few = hinges
        else:
            enough = hinges
            yield network
        hinges = min(2 * hinges, most) if enough > most else (too_few + enough) // 2


def _fitted(values: Floats, eps: float, hinges: int, budget: Budget) -> Floats | None:
    """Return a network on the input 2X/n - 1."""
    inputs = np.array([np.linspace(-1, 1, len(values)), np.ones(len(values))])
    # Where the second difference is b, hinges of slope s lie s / b levels apart, and blend if s is near the root of b.
    bends = np.maximum(np.diff(values, 2), 1e-300)
    shares = np.cumsum(np.sqrt(bends))
    marks = np.searchsorted(shares, np.linspace(0, shares[-1], 2 * hinges + 1)[:-1])
    slopes = np.diff(np.cumsum(bends)[[*marks[::2], -1]]) * (len(values) - 1) / 4
    network = np.vstack([[0, 0], np.column_stack([slopes, -slopes * inputs[0, 1 + marks[1::2]]])])
    network[0] = np.linalg.lstsq(inputs.T, values - total(network @ inputs, 1.0))[0]

    descent, limits = Descent(budget), values + np.array([[-eps], [eps]])
    for aim in (np.array([values, values]), 0.2 * values + 0.8 * limits):
        point = descent.run(network, Rows(inputs, aim, limits, 1.0, math.inf), _STEPS)[0]
        network, error = point.network, np.abs(point.values - values).max()
        if not eps < error < 5 * eps:
            break
    return network if error <= eps else None


def _ring(size: int, slope: float) -> Floats:
    """Return the ring's sum at each level. Unit i has the input (s n + 2 gap) x_i - s X - gap."""
    levels = np.arange(size + 1.0)
    when_one, when_zero = slope * (size - levels) + _RING_GAP, -slope * levels - _RING_GAP
    sums: Floats = levels * np.logaddexp(0, when_one) + (size - levels) * np.logaddexp(0, when_zero)
    return sums


def _model(visible: int, scope: Ints, network: Floats, slope: float) -> RBM:
    size = len(scope)
    rates, constants = 2 * network[:, 0] / size, network[:, 1] - network[:, 0]
    ring = (slope * size + 2 * _RING_GAP) * np.eye(size, size if slope else 0) - slope
    weights, visible_bias = np.zeros((visible, ring.shape[1] + len(network) - 1)), np.zeros(visible)
    weights[scope] = np.hstack([ring, np.tile(2 * rates[1:], (size, 1))])
    visible_bias[scope] = rate = float(rates[0] - rates[1:].sum())
    constant = float(constants[0] - constants[1:].sum())
    hidden_bias = np.append(np.full(ring.shape[1], -_RING_GAP), 2 * constants[1:])
    # The same hint as for the symmetric construction: the checker sums these units level by level.
    hints = {"terms": [{"series": [constant, rate], "units": [0, len(hidden_bias)]}], "witness": "0" * visible}
    return RBM(weights, visible_bias, hidden_bias, constant, certificate=json.dumps(hints))
