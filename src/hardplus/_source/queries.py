"""The exact queries about a target."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hardplus._core.arrays import Bits, Floats, read_only
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._core.variables import Variable
from hardplus._exact.queries import (
    DEFAULT_SECONDS,
    Job,
    carry_out,
    carry_out_draws,
    check_probabilities,
    check_rounding,
)
from hardplus._exact.results import LogZ, Marginals, Mode
from hardplus._exact.route import PartialSum, Query
from hardplus._source.counter import HASHING
from hardplus._source.planning import TargetPlan, plan_target
from hardplus._source.problem import Node, indices_of
from hardplus._support.budget import Progress
from hardplus._support.numerics import rounded_sum
from hardplus._support.wording import listed
from hardplus._targets.codebook import Codebook
from hardplus._targets.target import Target

# For each variable, by its label, the probability of each value.
ByVariable = dict[Hashable, Mapping[Any, float]]


@dataclass(frozen=True, eq=False)
class Posed:
    """What a query is about: a target, some of whose bits may be given."""

    target: Target
    given: Mapping[int, int]
    warnings: tuple[str, ...] = ()
    # If only these bits count, and the others need just complete them.
    shown: tuple[int, ...] | None = None
    # Whether the model counter may be tried, whose cost cannot be foreseen.
    may_count: bool = True

    @property
    def codebook(self) -> Codebook:
        """That of the answers."""
        whole = self.target._codebook
        return whole if self.shown is None else Codebook(len(self.shown), tuple(whole.bit_names[n] for n in self.shown))

    @property
    def columns(self) -> slice | list[int]:
        return slice(None) if self.shown is None else list(self.shown)

    def plan(self, query: Query, job: Job) -> TargetPlan:
        seconds = job.time_limit or DEFAULT_SECONDS
        return plan_target(self.target, self.given, query, seconds, job.method, self.shown, may_count=self.may_count)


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
    job = Job(threads=threads, time_limit=seconds, progress=progress)
    try:
        chosen, answers = _run(Posed(target, given).plan("mode", job), job, "mode")
    except LimitError:
        return None
    return Best(_state(chosen, answers), 2 * (chosen.rounding + target._graph.rounding), chosen.description)


def target_log_z(posed: Posed, job: Job) -> LogZ:
    return _log_z(posed, *_run(posed.plan("log_z", job), job, "logz"), job)


def target_marginals(posed: Posed, job: Job) -> Marginals:
    check_probabilities(chosen := posed.plan("marginals", job))
    chosen, answers = _run(chosen, job, "marginals")
    pairs: list[tuple[Node, Floats]] = [(node, np.ones(1)) for node in chosen.forced]
    for nodes, answer in zip(chosen.nodes, answers, strict=True):
        pairs += zip(nodes, np.split(answer.values, np.cumsum([len(node.codes) for node in nodes])), strict=False)
    ones, variables = np.zeros(posed.target.visible), {each.units: each for each in posed.codebook.coded.values()}
    of_values: dict[Variable, Any] = {}
    for (units, codes, _), chances in pairs:
        ones[list(units)] = chances @ codes
        if (variable := variables.get(units)) and variable.size <= MAX_LISTED_CHANCES:
            of_values[variable] = np.bincount(indices_of(variable, codes), chances, variable.size)
    ones = read_only(np.clip(ones[posed.columns], 0, 1))
    by_label, warnings = by_variable(posed.codebook, ones, of_values)
    log_z = _log_z(posed, chosen, answers, job)
    log_z = replace(log_z, warnings=log_z.warnings + warnings)
    return Marginals(ones, ones[:0], log_z, posed.codebook.bit_names, by_label)


def target_mode(posed: Posed, job: Job) -> Mode:
    chosen, answers = _run(replace(posed, shown=None).plan("mode", job), job, "mode")
    value, doubt = _total(answers), 2 * chosen.rounding
    check_rounding(chosen, "the mode's log-weight", value)
    state, names = read_only(_state(chosen, answers)), posed.target.names
    return Mode(state, value, chosen.method, doubt <= 1e-8, doubt, chosen.description, names, posed.warnings)


def target_draws(posed: Posed, job: Job, count: int, seed: int, take: Callable[[Bits], None]) -> LogZ:
    """Hand draws of the shown bits to `take`, in blocks, and return the log Z found on the way."""
    check_probabilities(chosen := posed.plan("draws", job))
    log_z = _log_z(posed, *_run(replace(chosen, query="log_z"), job, "logz"), job)
    carry_out_draws(chosen, job, count, seed, lambda block: take(chosen.expand(block)[:, posed.columns]))
    return log_z


# A variable with more values is reported bit by bit.
MAX_LISTED_CHANCES = 1 << 16


def by_variable(
    codebook: Codebook, ones: Floats, of_values: Mapping[Variable, Floats]
) -> tuple[ByVariable, tuple[str, ...]]:
    """Put together the probabilities of bits and of whole values, with a warning if some of the latter are missing."""
    result: ByVariable = {}
    split, chances = [], ones.tolist()
    for entry, label in zip(codebook.entries, codebook.labels, strict=True):
        if isinstance(entry, int):
            result[label] = {0: 1 - chances[entry], 1: chances[entry]}
        elif entry in of_values:
            result[label] = dict(zip(entry.values, np.clip(of_values[entry], 0, 1).tolist(), strict=True))
        elif entry.encoding != "one-hot" and entry.size <= 2:
            last = chances[entry.units[0]] if entry.units else 1.0
            result[label] = {entry.values[0]: 1 - last} | {entry.values[-1]: last}
        else:
            split.append(entry.name)
            result |= {codebook.bit_names[unit]: {0: 1 - chances[unit], 1: chances[unit]} for unit in entry.units}
    warning = f"there are too many values to go through for {listed(split)}, so only the bits' marginals are given"
    return result, (warning,) * bool(split)


def _run(chosen: TargetPlan, job: Job, command: str) -> tuple[TargetPlan, list[PartialSum]]:
    chosen, answers = carry_out(chosen, job, command)
    if any(answer.log[0] == -math.inf for answer in answers):
        raise UnsatisfiableError
    return chosen, answers


def _total(answers: list[PartialSum]) -> float:
    return rounded_sum(number for answer in answers for number in answer.log.tolist())


def _state(chosen: TargetPlan, answers: list[PartialSum]) -> Bits:
    state: Bits = chosen.expand(np.concatenate([answer.values for answer in answers])[None].astype(np.uint8))[0]
    return state


def _log_z(posed: Posed, chosen: TargetPlan, answers: list[PartialSum], job: Job) -> LogZ:
    check_rounding(chosen, "log Z", value := _total(answers))
    warnings = posed.warnings + (HASHING,) * any(route.method == "count" for route in chosen.routes)
    error_bound = job.exact_error(value, chosen.query)
    return LogZ(value, chosen.method, True, chosen.description, warnings=warnings, error_bound=error_bound)
