"""Refutes a model whose penalties are too weak, by weighing it against its target's exact Z.

Such a model is right in every allowed state, so no one state refutes it. Unlike the checker's refutations, this one
rests on the exact inference that finds Z.
"""

import heapq
import math
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logsumexp

from hardplus._checker.verdict import Statement, Verdict
from hardplus._core.arrays import Bits
from hardplus._exact.conditioning import condition_on
from hardplus._exact.queries import Job, exact_error, quick_log_z
from hardplus._model import RBM, as_rbm
from hardplus._source.queries import Posed
from hardplus._source.tolerance import glance_at
from hardplus._support.wording import shortened
from hardplus._targets.target import Target

_SECONDS = 2.0
# Roughly the multiplications that the search for heavy states may spend, and the most states that it goes on from.
_WORK, _MOST_EXPANSIONS = 1 << 31, 500


def refute_by_weighing(statement: Statement, target: Target, witness: Bits | None) -> Verdict | None:
    """The claim must be one of eps."""
    model, size, job = as_rbm(statement.model), statement.claim.size, Job(threads=1)
    if target.visible != model.visible or target._graph.model_term is not None:
        return None
    if (theirs := glance_at(Posed(target, {}), job, _SECONDS)) is None or theirs == -math.inf:
        return None
    ours = quick_log_z(condition_on(model, {}), job, _SECONDS) if model.activation.is_soft else None
    states = _heavy_states(model, [] if witness is None else [witness])
    forbidden = logsumexp(np.append(model.log_weight(states[target.log_weight(states) == -np.inf]), -np.inf))
    # Far more than any of these sums is off by.
    ceiling = theirs + 100 * exact_error(theirs, "log_z") + statement.rounding + target._graph.rounding

    def leak(error: float) -> float:
        """Return the least probability of the forbidden states, if g is within this error on the others."""
        listed = float(expit(forbidden - ceiling - error))
        return listed if ours is None else max(listed, -math.expm1(min(ceiling + error - ours, 0.0)))

    # Either the error is above `error`, or the probability is what follows from that.
    error = (size + leak(size)) / 2
    if not (least := min(error, leak(error))) > size:
        return None
    reason = (
        f"by the target's exact log Z of {theirs:.6g}, the forbidden states have a probability of at least "
        f"{shortened(leak(size), upward=False)}, unless g is off by more than {size:g} on an allowed one"
    )
    return Verdict("refuted", reason, least_error=least)


def _heavy_states(model: RBM, starts: Sequence[Bits]) -> Bits:
    """Return distinct states, found by going on from the heaviest so far to all of its neighbours."""
    visible = model.visible
    cost = visible * (model.weights.size + 100 * (model.hidden + visible))
    states = np.array([*starts, np.zeros(visible), np.ones(visible)], dtype=np.uint8)
    seen: set[bytes] = set()
    frontier: list[tuple[float, bytes]] = []
    for expansions_left in range(min(_WORK // max(cost, 1), _MOST_EXPANSIONS), -1, -1):
        for value, key in zip(model.log_weight(states).tolist(), map(bytes, states), strict=True):
            if key not in seen:
                seen.add(key)
                heapq.heappush(frontier, (-value, key))
        if not (frontier and expansions_left):
            break
        states = np.frombuffer(heapq.heappop(frontier)[1], dtype=np.uint8) ^ np.eye(visible, dtype=np.uint8)
    return np.frombuffer(b"".join(sorted(seen)), dtype=np.uint8).reshape(len(seen), visible)
