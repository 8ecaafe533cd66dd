"""Holds the checker's bounds against brute force."""

from fractions import Fraction

import oracle

from hardplus._checker.bounds import InvalidStepError, replay
from hardplus._checker.chains import as_target
from hardplus._prover.restatements import comparisons

# The oracle's own rounding is below this.
SLACK = 1e-100


def real(number):
    return oracle.real(Fraction(int(number.p), int(number.q)))


def holds(interval, value):
    return interval is not None and real(interval.low) - SLACK <= value <= real(interval.high) + SLACK


def bounds_if_valid(proof, model, graph):
    """None where the checker refuses a step, which it may do for any reason."""
    try:
        return replay(proof, model, graph)
    except InvalidStepError:
        return None


def assert_bounds_hold(bounds, model, function):
    allowed, forbidden = [], []
    for state in oracle.states(model.visible):
        value, wanted = oracle.log_weight(model, state), function(state)
        (forbidden if wanted is None else allowed).append(value)
        assert holds(bounds.forbidden if wanted is None else bounds.allowed, value)
        assert wanted is None or holds(bounds.error, value - oracle.real(wanted))
    assert bounds.allowed_mass is None or allowed
    assert bounds.peak is None or real(bounds.peak) - SLACK <= max(allowed)
    if bounds.allowed_mass and bounds.forbidden_mass:
        assert holds(bounds.forbidden_mass - bounds.allowed_mass, oracle.log_sum(forbidden) - oracle.log_sum(allowed))


def enclosures(model, source):
    found = (bounds_if_valid(proof, model, as_target(source)) for proof in comparisons(model, source))
    return [bounds.error for bounds in found if bounds is not None]


def assert_enclosures_hold(model, source):
    gaps = [oracle.log_weight(model, x) - oracle.log_weight(source, x) for x in oracle.states(model.visible)]
    intervals = enclosures(model, source)
    assert intervals
    assert all(holds(interval, gap) for interval in intervals for gap in (min(gaps), max(gaps)))
