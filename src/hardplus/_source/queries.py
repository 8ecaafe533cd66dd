"""The exact queries about a target."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hardplus._core.arrays import Bits
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._exact.queries import Job, carry_out
from hardplus._exact.route import PartialSum
from hardplus._source.planning import TargetPlan, plan_target
from hardplus._support.budget import Progress
from hardplus._targets.target import Target


class Best(NamedTuple):
    state: Bits
    # No allowed state's f, in the source's own numbers, is higher by more than this. It is 0 if nothing was rounded.
    error_bound: float
    # How it was found, in words.
    route: str


def best_state(
    target: Target,
    given: Mapping[int, int],
    seconds: float,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Best | None:
    """Return an allowed state of the greatest f among those that agree with the given bits, by their positions.

    Return None if that is estimated to take over `seconds`, and raise UnsatisfiableError if there is no such state.
    """
    try:
        chosen, answers = _run(
            plan_target(target, given, "mode", seconds),
            Job(threads=threads, time_limit=seconds, progress=progress),
            "mode",
        )
    except LimitError:
        return None
    (state,) = chosen.expand(np.concatenate([answer.values for answer in answers])[None].astype(np.uint8))
    return Best(state, 2 * (chosen.rounding + target._graph.rounding), chosen.description)


def _run(chosen: TargetPlan, job: Job, command: str) -> tuple[TargetPlan, list[PartialSum]]:
    chosen, answers = carry_out(chosen, job, command)
    if any(answer.log[0] == -math.inf for answer in answers):
        raise UnsatisfiableError
    return chosen, answers
