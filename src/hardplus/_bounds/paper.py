"""The paper's bounds on inner product, with the constants that its proofs support. They assume more than the claim."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from hardplus._bounds.findings import MAX_BITS, Finding, Silent, at_least
from hardplus._bounds.problem import Problem
from hardplus._bounds.staircase import per_range
from hardplus._core.network import Activation


def theorem_9(problem: Problem) -> Iterator[Finding]:
    """Convert the model to thresholds, and bound those by the staircase, in place of Fact 16."""
    if (bits := _inner_product_bits(problem)) is None:
        return
    if (weight := problem.max_weight) is None:
        yield Silent("it needs a largest weight")
        return
    size, margin, is_soft = 2.0**bits, problem.claim.size, problem.activation == "softplus"
    strength = (margin / 2 if is_soft else margin) * math.sqrt(size) * ((size - 2) / (size - 1))

    def suffices(units: int) -> bool:
        largest = weight + (math.log(max(2 * units / margin, 1)) if is_soft else 0)
        return threshold_units(units, 2 * bits, margin, problem.activation) * largest * per_range(bits) >= strength

    outputs = "output weights" if problem.activation == "threshold" else "hidden biases"
    reason = "a smaller model would convert to a threshold network that is too small for inner product"
    yield Finding(_beyond_one(least_units(suffices)), reason, f"{outputs} at most {weight:g}")


def theorem_10(problem: Problem) -> Iterator[Finding]:
    """Theorem 17 for the largest output that bounded weights and biases allow."""
    if (bits := _inner_product_bits(problem)) is None:
        return
    if (weight := problem.max_weight) is None:
        yield Silent("it needs a largest weight")
        return
    highest = (problem.target.visible + 1) * weight
    output = {"softplus": float(np.logaddexp(0, highest)), "hardplus": highest, "threshold": weight}
    bounded = "output weights" if problem.activation == "threshold" else "hidden biases"
    yield _monotone(problem, bits, output[problem.activation], f"{bounded} at most {weight:g}, no visible biases")


def theorem_17(problem: Problem) -> Iterator[Finding]:
    if (bits := _inner_product_bits(problem)) is None:
        return
    if problem.max_output is None:
        yield Silent("it needs a largest output")
    else:
        yield _monotone(problem, bits, problem.max_output, "no visible biases")


def _monotone(problem: Problem, bits: int, output: float, extra: str) -> Finding:
    # Lemma 19's correlation, with the constant that its proof supports, and the imbalance of inner product.
    each = 6 * 2 ** (-bits / 4) + 2.0**-bits
    reason = f"any monotone unit with outputs up to {output:.4g} adds at most {output * each:.4g} to the margin"
    return Finding(_beyond_one(problem.claim.size / output / each), reason, extra)


def _beyond_one(units: float) -> int:
    """That inner product needs a unit is plain without a theorem."""
    return at_least(units) if units > 1 else 0


def _inner_product_bits(problem: Problem) -> int | None:
    """Return the length of the vectors, if the claim is a margin for inner product or for its negation."""
    view = problem.pairs
    if view is None or view.spread is not None or np.isfinite(view.low).all():
        return None
    return min(view.size // 2, MAX_BITS)


def threshold_units(units: int, visible: int, margin: float, activation: Activation) -> float:
    """Return at least the size of the threshold network that Proposition 5 and Theorem 6 make of a model."""
    if activation == "threshold":
        return float(units)
    fineness = 2 * units / margin
    swaps = activation == "hardplus" or fineness <= 1
    return float(units) * (1 if swaps else 2 * fineness * math.log(fineness) + 2) * (visible + 1)


def least_units(suffices: Callable[[int], bool]) -> int:
    """Bisect a test that, once true, stays true for more units."""
    too_few, enough = -1, 1 << MAX_BITS
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if suffices(middle) else (middle, enough)
    return enough
