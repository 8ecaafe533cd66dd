"""From a state, or a set of forbidden states, to "refuted". Each function returns None if it shows nothing."""

import numpy as np

from hardplus._checker.bounds import check_operands, require
from hardplus._checker.evaluation import exact_model, exact_target
from hardplus._checker.intervals import ZERO, Interval, exact, exact_array, float_above, float_below, log, probability
from hardplus._checker.leaves import partial_states, settled_values
from hardplus._checker.verdict import Statement, Verdict
from hardplus._core.arrays import Bits
from hardplus._core.cubes import Cube, Cubes
from hardplus._core.terms import Equation, Term


def refute_by_state(statement: Statement, state: Bits) -> Verdict | None:
    target, size = statement.claimed_target, exact(statement.claim.size)
    check_operands(statement.model, target)
    require(statement.claim.kind != "ground state", "a ground state has checks of its own")
    wanted = exact_target(target, state)
    value = exact_model(statement.model)(state) + Interval.between(-statement.rounding, statement.rounding)
    if statement.claim.kind == "margin":
        shortfall = value.low + size if wanted is None else size - value.high
        if not shortfall > 0 or statement.target.is_free(state[None])[0]:
            return None
        least, kind = float_below(shortfall), "a forbidden" if wanted is None else "an allowed"
        reason = f"g is {float_below(value.low):.6g} at {kind} state, which misses the margin by {least:.6g}"
    else:
        if wanted is None:
            return None
        error = max((value - wanted).low, (wanted - value).low) - exact(target.rounding)
        if not error > size:
            return None
        least = float_below(error)
        reason = f"g is {float_below(value.low):.9g} where f is {float_above(wanted.high):.9g}, an error of {least:.6g}"
    return Verdict("refuted", reason, counterexample=tuple(state.tolist()), least_error=least)


def refute_by_neighbours(statement: Statement, place: int, cube: Cube) -> Verdict | None:
    """Show that the forbidden states are too likely, because every allowed state is near one.

    Either the term at `place` forbids the cube, or it is an equation that any change of the cube's one variable breaks.
    So changing those k variables maps at most 2^k - 1 allowed states to each forbidden one, at a bounded loss of g.
    """
    model, target = statement.model, statement.claimed_target
    check_operands(model, target)
    cubes = Cubes(np.array(cube, dtype=np.int64), np.array([0, len(cube)]))
    require(statement.claim.kind == "eps" and cube and cubes.are_well_formed(model.visible), "the cube does not fit")
    if not _is_broken_nearby(target.terms[place], cubes, model.visible):
        return None
    rows = np.abs(cubes.literals) - 1
    weights = model.weights[rows] if isinstance(model.weights, np.ndarray) else model.weights[rows].toarray()
    # A threshold may lose its whole output. The other activations lose no more than their inputs.
    sizes = weights[weights != 0] if model.output_weights is None else model.output_weights[weights.any(axis=0)]
    loss = exact_array(np.abs(np.append(sizes, model.visible_bias[rows]))).sum(initial=ZERO)
    mass = probability(-loss - 2 * exact(statement.rounding) - log(2 ** len(cube) - 1).high).low
    if not mass > exact(statement.claim.size):
        return None
    least = float_below(mass)
    return Verdict("refuted", f"the forbidden states have a probability of at least {least:.6g}", least_error=least)


def _is_broken_nearby(term: Term, cube: Cubes, visible: int) -> bool:
    if isinstance(term, Equation) and len(cube.literals) == 1:
        variable = abs(int(cube.literals[0]))
        containing = [each for each in term.form() if variable in map(abs, each)]
        if containing in ([(variable,)], [(-variable,)]):
            return True
    return bool(settled_values(term, partial_states(cube, visible))[0] == -np.inf)
