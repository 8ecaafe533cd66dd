"""The best allowed state of a problem, in its own variables."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from hardplus._api.arguments import Encodings, Evidence, TargetLike, as_problem
from hardplus._api.compiling import compile
from hardplus._core.arrays import Bits
from hardplus._core.errors import InputError, UnsatisfiableError
from hardplus._core.network import Network
from hardplus._model import Carried
from hardplus._solve.problem import Problem
from hardplus._solve.search import METHODS, Settings, search
from hardplus._support.arguments import Seed, as_seed, check_choice, positive, whole_number
from hardplus._support.assignments import Given
from hardplus._support.budget import Progress
from hardplus._support.display import Displayed
from hardplus._targets.numbers import as_plain
from hardplus._targets.target import Target


@dataclass(frozen=True, eq=False)
class Solution(Displayed):
    """The best allowed state that was found. If none was, `feasible` is false, and what would describe it is None.

    Attributes:
        target: the problem, as it was understood.
        values: the value of each of its variables, by their labels.
        objective: in the source's own sign and units: an int if it is whole, and otherwise the nearest float.
        optimal: whether an exact method showed that no allowed state is better.
        method: "exact" or "anneal".
        route: the solver that proved the answer, or else found it.
        state: the target's bits, uint8 of shape (visible,).
        seed: the annealer's, if it found the answer.
    """

    target: Target
    values: dict[Hashable, Any] | None
    objective: int | float | None
    feasible: bool
    optimal: bool
    method: str
    route: str | None
    state: Bits | None = field(repr=False)
    seed: int | None
    warnings: tuple[str, ...]


def solve(
    problem: TargetLike,
    *,
    method: str = "auto",
    given: Given = None,
    time_limit: float | None = None,
    seed: Seed = None,
    threads: int | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
    progress: Progress | None = None,
) -> Solution:
    """Find the best state that meets a problem's constraints. Every answer is checked in exact arithmetic.

    >>> import hardplus
    >>> result = hardplus.solve("multiplier:8", given={"product": 60491})
    >>> sorted(result.values.values()), result.optimal
    ([241, 251, 60491], True)

    Args:
        problem: a target, as in `compile`, or a model that carries one.
        method: "exact" works on the target. "anneal" moves by the energy of the model, which is compiled first if a
            target was given. "auto" is exact, with the annealer beside it.
        given: variables to fix, as "a=3,b=0" or {"a": 3, "b": 0}.
        time_limit: the seconds to search, after which the best state so far is returned, as it is on Ctrl-C. By
            default "exact" has an hour and the others 20 seconds, and "anneal" stops once it no longer gains.
        seed: for the annealer. Fresh by default.
        threads: the most cores to use; all by default.
        format, beta, pla_output, evidence, encoding: how to read a target, as in `load_target`.
        progress: called with the milliseconds gone and those in all.

    Raises:
        InputError: bad input, or a problem that allows no state. In that case its `conflict` has the labels of some
            constraints that cannot all hold.
    """
    check_choice(method, "method", METHODS)
    seconds = None if time_limit is None else min(positive(time_limit, "time_limit"), 1e9)
    threads, seed = None if threads is None else whole_number(threads, "threads", 1), as_seed(seed)
    target, model = as_problem(
        problem, format=format, beta=beta, pla_output=pla_output, evidence=evidence, encoding=encoding
    )
    settings = Settings(method, seconds, seed, threads, model._carrying(Carried()) if model else _compiled)
    found = search(Problem(target, target._codebook.fixed_bits(given)), settings, progress)
    best, warnings = found.best, target.warnings + found.warnings
    if best is None:
        return Solution(target, None, None, False, False, found.method, None, None, None, warnings)
    values, objective = target._codebook.values_at(best.state), as_plain(*best.objective.as_integer_ratio())
    seeded = seed if found.method == "anneal" else None
    return Solution(
        target, values, objective, True, found.is_optimal, found.method, best.route, best.state, seeded, warnings
    )


def _compiled(target: Target) -> Network:
    """An annealer sees no difference between the activations, and hardplus is the quickest to build and to run."""
    try:
        return compile(target, activation="hardplus", method="construct", bare=True).model
    except InputError as error:
        raise error.__cause__ if isinstance(error.__cause__, UnsatisfiableError) else error from None
