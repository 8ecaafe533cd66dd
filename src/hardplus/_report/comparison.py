"""Evaluates a model and its target side by side, in plain floats. It illustrates a verdict and decides none."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Floats, Mask, numbered_states, states_at
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Cases, ModelTerm, Ridge
from hardplus._model import RBM
from hardplus._report.style import LARGEST_DRAWN
from hardplus._targets.tables import tabulate

_FEWEST_STATES, _MOST_STATES = 128, 4096
# In units evaluated, and in entries of a table updated: each about a second.
_MODEL_WORK, _TABLE_WORK = 1 << 23, 1 << 29
_MOST_TABULATED = 20


class Comparison(NamedTuple):
    claim: Claim
    model: Floats  # g
    target: Floats  # f, and -inf where forbidden
    is_counterexample: Mask
    is_complete: bool  # whether every state that the claim is about is here

    @property
    def allowed(self) -> Mask:
        return self.target > -np.inf


@np.errstate(all="ignore")
def compare(
    model: RBM, target: FactorGraph, claim: Claim, witness: Bits | None, counterexample: Sequence[int] | None
) -> Comparison:
    count = min(max(_MODEL_WORK // (1 + model.visible + model.hidden), _FEWEST_STATES), _MOST_STATES)
    is_complete = 1 << model.visible <= count
    if is_complete:
        states = numbered_states(0, 1 << model.visible, model.visible)
    else:
        known = [np.array([state], dtype=np.uint8) for state in (witness, counterexample) if state is not None]
        chosen = np.vstack([*known, *_chosen_states(target, witness, count, np.random.default_rng(0))])
        states = chosen[list({row.tobytes(): index for index, row in enumerate(chosen)}.values())]
    if claim.kind == "margin" and target.free is not None:
        states = states[~target.is_free(states)]
    values, wanted = model.log_weight(states), target.evaluate(states)
    marked = np.zeros(len(states), dtype=bool) if counterexample is None else (states == counterexample).all(axis=1)
    drawn = (np.abs(values) < LARGEST_DRAWN) & ((np.abs(wanted) < LARGEST_DRAWN) | (wanted == -np.inf))
    return Comparison(claim, values[drawn], wanted[drawn], marked[drawn], is_complete and bool(drawn.all()))


def affordable_table(target: FactorGraph) -> Floats | None:
    """Return f for every state, if that takes about a second at most."""
    # A cube updates a part of the table, and a unit takes a logarithm for every entry.
    passes = sum(
        64 * term.model.hidden if isinstance(term, ModelTerm) else 1 + len(getattr(term, "cubes", ())) // 4
        for term in target.terms
    )
    return tabulate(target) if target.visible <= _MOST_TABULATED and passes << target.visible <= _TABLE_WORK else None


def _chosen_states(target: FactorGraph, witness: Bits | None, count: int, rng: np.random.Generator) -> Iterator[Bits]:
    """Uniform states would nearly all be forbidden, and far from the target's interesting ones."""
    visible, share = target.visible, count // 4

    def bits(chances: Floats) -> Bits:
        return (rng.random((len(chances), visible), dtype=np.float32) < chances[:, None]).view(np.uint8)

    yield bits(np.linspace(0, 1, share))
    if witness is not None:
        yield witness ^ bits(np.geomspace(0.5 / visible, 0.5, share))
    if (table := affordable_table(target)) is not None:
        numbers = rng.permutation(np.flatnonzero(table > -np.inf))[: 2 * share]
        yield states_at(numbers, visible)
        return
    states = bits(np.full(share, 0.5))
    match target.terms:
        case [Cases(cubes, _, _)]:
            for state, cube in zip(states, cubes.take(rng.permutation(len(cubes))[:share]), strict=False):
                literals = np.array(cube, dtype=np.int64)
                state[np.abs(literals) - 1] = literals > 0
        case [Ridge(cubes, _)] if cubes.are_variables:
            levels = np.linspace(0, len(cubes), share).round()
            states[:, cubes.literals - 1] = rng.permuted(np.arange(len(cubes)) < levels[:, None], axis=1)
    yield states
