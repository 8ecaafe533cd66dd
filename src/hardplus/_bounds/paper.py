"""The paper's bounds on inner product, with the constants that its proofs support, and two counts of models.

None counts for a target: the former assume more than the claim, and the latter speak only of most functions.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from hardplus._bounds.correlation import per_range
from hardplus._bounds.question import (
    MAX_BITS,
    NEEDS_WEIGHT,
    Finding,
    Question,
    Silent,
    at_least,
)
from hardplus._core.network import Activation

_MOST = "most Boolean functions of this many bits, not this one"


def theorem_8(question: Question) -> Iterator[Finding]:
    """Count threshold networks. s units and the visible biases give 2^(s (n^2 + n) + n^2 + 1) functions at most."""
    if question.claim.kind == "margin" and (bits := min(question.target.visible, MAX_BITS)) > 1:
        needed = (2.0**bits - bits**2 - 2) / (bits**2 + bits)
        units = _least_units(lambda m: _threshold_units(m, bits, question.claim.size, question.activation) >= needed)
        reason = "smaller models convert to threshold networks too few to compute half of all Boolean functions"
        yield Finding(at_least(units), reason, _MOST)


def counting(question: Question) -> Iterator[Finding]:
    """Count parameters for values, and for signs the patterns that polynomials in the parameters can take."""
    bits, is_threshold = min(question.target.visible, MAX_BITS), question.activation.is_step
    if question.claim.kind == "eps":
        each = 1 if is_threshold else bits + 1
        reason = f"a table has 2^{bits} numbers, the affine part {bits + 1}, and a unit {each} more"
        yield Finding(-((bits + 1 - 2**bits) // each), reason, "a generic table with no error at all, not this target")
    elif not is_threshold:
        parameters = (2.0**bits - 1) / (bits + math.log2(4 * math.e))
        reason = "by Warren's count of sign patterns, smaller models compute under half of all Boolean functions"
        yield Finding(at_least(parameters / (bits + 1) - 1), reason, _MOST)


def theorem_9(question: Question) -> Iterator[Finding]:
    """Convert the model to thresholds, and bound those by the staircase, in place of Fact 16."""
    if (bits := _inner_product_bits(question)) is None:
        return
    if (weight := question.max_weight) is None:
        yield NEEDS_WEIGHT
        return
    size, margin, is_soft = 2.0**bits, question.claim.size, question.activation.is_soft
    strength = (margin / 2 if is_soft else margin) * math.sqrt(size) * ((size - 2) / (size - 1))

    def suffices(units: int) -> bool:
        largest = weight + (math.log(max(2 * units / margin, 1)) if is_soft else 0)
        return _threshold_units(units, 2 * bits, margin, question.activation) * largest * per_range(bits) >= strength

    reason = "a smaller model would convert to a threshold network that is too small for inner product"
    yield Finding(_beyond_one(_least_units(suffices)), reason, _further_limit(question))


def theorem_10(question: Question) -> Iterator[Finding]:
    """Theorem 17 for the largest output that bounded weights and biases allow."""
    if (bits := _inner_product_bits(question)) is None:
        return
    if (weight := question.max_weight) is None:
        yield NEEDS_WEIGHT
        return
    highest = (question.target.visible + 1) * weight
    output = weight if question.activation.is_step else float(question.activation(np.array(highest)))
    yield _monotone(question, bits, output, f"{_further_limit(question)}, no visible biases")


def theorem_17(question: Question) -> Iterator[Finding]:
    if (bits := _inner_product_bits(question)) is None:
        return
    if question.max_output is None:
        yield Silent("it needs a largest output")
    else:
        yield _monotone(question, bits, question.max_output, "no visible biases")


def _further_limit(question: Question) -> str:
    return f"{'output weights' if question.activation.is_step else 'hidden biases'} at most {question.max_weight:g}"


def _monotone(question: Question, bits: int, output: float, extra: str) -> Finding:
    # Lemma 19's correlation, with the constant that its proof supports, and the imbalance of inner product.
    each = 6 * 2 ** (-bits / 4) + 2.0**-bits
    reason = f"any monotone unit with outputs up to {output:.4g} adds at most {output * each:.4g} to the margin"
    return Finding(_beyond_one(question.claim.size / output / each), reason, extra)


def _beyond_one(units: float) -> int:
    """That inner product needs a unit is plain without a theorem."""
    return at_least(units) if units > 1 else 0


def _inner_product_bits(question: Question) -> int | None:
    """Return the length of the vectors, if the claim is a margin for inner product or for its negation."""
    ranges = question.pairs
    if ranges is None or ranges.spread is not None or np.isfinite(ranges.low).all():
        return None
    return min(ranges.size // 2, MAX_BITS)


def _threshold_units(units: int, visible: int, margin: float, activation: Activation) -> float:
    """Return at least the size of the threshold network that Proposition 5 and Theorem 6 make of a model."""
    if activation.is_step:
        return float(units)
    fineness = 2 * units / margin
    swaps = not activation.is_soft or fineness <= 1
    return float(units) * (1 if swaps else 2 * fineness * math.log(fineness) + 2) * (visible + 1)


def _least_units(suffices: Callable[[int], bool]) -> int:
    """Bisect a test that, once true, stays true for more units."""
    too_few, enough = -1, 1 << MAX_BITS
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if suffices(middle) else (middle, enough)
    return enough
