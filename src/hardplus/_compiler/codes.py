"""One of N literals, or at most one, in ceil(log2 N) units.

Literal i has the binary code of i. It adds w to the input of each unit at which its code has a 1, and -w to the
others. With the units in state h, it then adds to g a reward, less w for each place in which h is not its code.
No h is the code of two literals, so a second literal costs w less the reward.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from hardplus._compiler.goal import Goal
from hardplus._compiler.pieces import Construction, Piece, Units
from hardplus._compiler.polynomials import from_rows
from hardplus._core.arrays import numbered_states
from hardplus._core.terms import Term
from hardplus._targets.groups import Group, find_groups

# The share of the tolerance that the tails of a code's units may take.
_TAIL_SHARE = 1 / 16


def code_constructions(term: Term, goal: Goal) -> Iterator[Construction[Piece]]:
    """Among other terms, whether a code pays depends on them all, which `CodedParts` decides."""
    for group in find_groups([term]) if goal.is_whole else ():
        if can_code(group, goal):
            yield Construction(0, len(group.literals) * group.units, partial(code_piece, group, goal))


def can_code(group: Group, goal: Goal) -> bool:
    return not goal.activation.is_step and _design(group, goal)[2] <= goal.max_weight


def code_piece(group: Group, goal: Goal) -> Piece:
    constant, reward, weight = _design(group, goal)
    literals = np.array(group.literals)
    codes = numbered_states(0, len(literals), group.units).T.astype(np.float64)
    weights, coefficients = weight * (2 * codes - 1), reward - weight * codes.sum(axis=0)
    return Piece(
        from_rows(np.append(0, literals)[:, None], np.append(constant, coefficients)),
        units=[Units(np.abs(literals), weights * np.sign(literals), weights[:, literals < 0].sum(axis=1))],
        hint={"literals": group.literals, "constant": constant, "coefficients": coefficients.tolist()},
        proof="group",
    )


def _design(group: Group, goal: Goal) -> tuple[float, float, float]:
    """Return the constant, the reward and w."""
    at_none, at_one = values = goal.wanted(np.array([group.at_none, group.at_one]))
    # With no literal, every state of the units is as good, and softplus adds them all up.
    all_states = group.units * math.log(2)
    slack = at_rest = all_states * goal.activation.is_soft
    ceiling = goal.ceiling(values, None)
    if goal.is_whole and goal.log_odds is not None:
        # The checker weighs the forbidden states: for each state of the units, about as many pairs as there are units.
        allowed = np.logaddexp(at_none, at_one + math.log(len(group.literals)))
        ceiling = min(allowed + goal.log_odds - math.log(group.units), values.max()) - 1
        slack = all_states
    constant = at_none - at_rest if at_none > -math.inf else np.floor(ceiling - slack)
    reward = at_one - constant
    # Two literals stay under the ceiling, more fall away quickly, and one alone leaves small tails.
    least = [
        constant + slack + 2 * reward - ceiling,
        max(reward, 0) + math.log(group.units) + 2,
        goal.gap(group.units / _TAIL_SHARE),
    ]
    return float(constant), float(reward), float(np.ceil(max(least)))
