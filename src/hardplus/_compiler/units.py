"""Single hidden units that compute a cube, or a cube times an affine function.

`gap` is how far from zero a softplus input is kept, so that its tail is e^-gap; it is 0 otherwise.
A root's weights are strictly the largest of their unit, which is how the checker finds the root.
"""

import math

from hardplus._compiler.pieces import Unit
from hardplus._core.cubes import Cube
from hardplus._core.network import Activation


def inverse_activation(output: float, activation: Activation) -> float:
    """Return the input at which softplus or hardplus gives this positive output."""
    return output + math.log(-math.expm1(-output)) if activation.is_soft else output


def cube_unit(root: Cube, leaf: int, value: float, activation: Activation, gap: float) -> Unit:
    """Return a unit worth `value` where the root and the leaf hold, else 0. Only thresholds go negative."""
    peak = 0.5 if activation.is_step else inverse_activation(value, activation)
    drop = float(max(1, math.ceil(peak + gap)))
    weights = [math.copysign(drop + 1, literal) for literal in root] + [math.copysign(drop, leaf)]
    bias = math.fsum([peak, *(-weight for weight in weights if weight > 0)])
    return Unit([*map(abs, root), abs(leaf)], weights, bias, output_weight=value)


def pair_unit(first: int, second: int, value: float, activation: Activation) -> tuple[Unit, dict[Cube, float]]:
    """Return a unit worth `value` where both literals hold, exactly and with the least weights, and its affine rest."""
    weight, rest = value, {}
    if activation.is_soft:
        # The input is w (first + second - 1), whose outputs have a second difference of 2 ln cosh(w / 2).
        weight = value + 2 * math.log1p(math.sqrt(-math.expm1(-value)))
        neither = math.log1p(math.exp(-weight))
        rest = {(): neither, (first,): math.log(2) - neither, (second,): math.log(2) - neither}
    bias = weight * ((first < 0) + (second < 0) - 1)
    return Unit([abs(first), abs(second)], [math.copysign(weight, first), math.copysign(weight, second)], bias), rest


def star_unit(root: Cube, leaves: dict[int, float], lift: float, gap: float) -> tuple[Unit, float]:
    """Return a unit worth root * (K + sum of coefficient * leaf), and that K.

    The bracket is never below `lift`, which must be at least `gap`.
    """
    slopes = [coefficient if leaf > 0 else -coefficient for leaf, coefficient in leaves.items()]
    drop = float(math.floor(math.fsum([lift, gap, *map(abs, slopes)])) + 1)
    on_root = drop * sum(literal > 0 for literal in root)
    lowest = [on_root, *(slope for slope in slopes if slope < 0)]
    bias = lift - math.fsum(lowest)
    # Rounding must not take the lowest input below zero.
    while math.fsum([bias, *lowest]) < 0:
        bias += math.ulp(max(map(abs, [bias, *lowest])))
    constant = math.fsum([bias, on_root, *(-coefficient for leaf, coefficient in leaves.items() if leaf < 0)])
    weights = [math.copysign(drop, literal) for literal in root] + slopes
    return Unit([*map(abs, root), *map(abs, leaves)], weights, bias), constant
