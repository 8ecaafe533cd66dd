"""How large a target's values can be, and so how far rounding can move them."""

import math
from typing import Any

import numpy as np

from hardplus._bounds.demands import ROUNDING
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import ModelTerm, Polynomial, Term


def magnitude_of(term: Term) -> float:
    """Return a bound on the term's absolute value, and on every partial sum on the way to it."""
    if isinstance(term, Polynomial):
        return float(np.abs(term.coefficients).sum())
    if isinstance(term, ModelTerm):
        model = term.model
        parts: tuple[Any, ...] = model.weights, model.visible_bias, model.hidden_bias, model.output_weights
        return abs(model.offset) + model.hidden + sum(float(abs(part).sum()) for part in parts if part is not None)
    return float(np.abs(term.numbers).max(initial=0.0))


def rounding_of(target: FactorGraph) -> float:
    """Return how far a tabulated value can be from the source's."""
    terms = target.terms
    additions = len(terms) + sum(len(term.cubes) for term in terms if isinstance(term, Polynomial))
    return target.rounding + (ROUNDING + additions * 2.0**-52) * sum(map(magnitude_of, terms))


def most_log_z(target: FactorGraph) -> float:
    """Return an upper bound on the log of the target's Z."""
    peaks = (
        magnitude_of(term) if isinstance(term, Polynomial | ModelTerm) else term.numbers.max(initial=0.0)
        for term in target.terms
    )
    return float(target.visible * math.log(2) + sum(peaks) + rounding_of(target))
