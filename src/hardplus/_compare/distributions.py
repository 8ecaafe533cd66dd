"""The two sides of a comparison. A model and a target answer the same few questions, each by its own exact routes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from hardplus._bounds.listing import allowed_states
from hardplus._core.arrays import Bits, Floats, numbered_states
from hardplus._core.errors import LimitError
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Clauses, CubeTerm, ModelTerm, Polynomial, Ridge, Table, Term
from hardplus._exact.conditioning import condition, condition_on
from hardplus._exact.planning import Work, plan
from hardplus._exact.queries import DEFAULT_SECONDS, Job, carry_out_draws, check_probabilities, exact_log_z
from hardplus._exact.route import Query
from hardplus._fitting.network import everywhere, from_model
from hardplus._model import RBM, as_rbm
from hardplus._source.queries import Posed, target_draws, target_log_z
from hardplus._support.budget import NANOSECOND
from hardplus._support.numerics import log_choose, log_sum
from hardplus._targets.tables import tabulate, tabulate_terms
from hardplus._targets.target import Target

# A table of log-weights then takes half a GiB.
_MOST_TABULATED = 26
# While the parameters add up to no more, plain sums keep g within 1e-11.
_MILD_TOTAL = 1e4
_SECONDS_TO_PLAN = 0.005
_SMALL_SCOPE, _PROBES = 16, 256
_CHUNK_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Distribution(ABC):
    """Over the bits that the user sees. Whatever is out of reach of the `job` raises LimitError."""

    job: Job

    @property
    @abstractmethod
    def visible(self) -> int: ...

    @property
    @abstractmethod
    def state_seconds(self) -> float:
        """An estimate of what `log_weights` takes for each state."""

    @property
    @abstractmethod
    def table_seconds(self) -> float:
        """An estimate of what `table` takes, which is infinite if it would not fit in memory."""

    @abstractmethod
    def table(self) -> Floats:
        """Return the log-weight of every state, up to a constant."""

    @abstractmethod
    def log_weights(self, states: Bits) -> Floats: ...

    @abstractmethod
    def log_z(self) -> float: ...

    @abstractmethod
    def _plan(self, query: Query) -> Work: ...

    @abstractmethod
    def _draw(self, count: int, seed: int, take: Callable[[Bits], None]) -> None: ...

    @cached_property
    def _drawing(self) -> Work:
        return self._plan("draws")

    def check_draws(self) -> None:
        """Refuse exact draws before any work is done. The threads have no say, so that a seed decides the result."""
        check_probabilities(self._drawing)
        self._drawing.check_reach(self.job.time_limit or DEFAULT_SECONDS, 1, 1, 1.0)

    def draws(self, count: int, rng: np.random.Generator) -> Bits:
        self.check_draws()
        blocks: list[Bits] = []
        self._draw(count, int(rng.integers(1 << 63)), lambda block: blocks.append(block[:, : self.visible]))
        return np.vstack(blocks)

    def listed(self) -> tuple[Bits, Floats] | None:
        """Return the allowed states and their log-weights, if they are few."""
        return None

    def forbids_any(self) -> bool | None:
        """Whether some state has probability 0, or None if that is not known."""
        return False


@dataclass(frozen=True, eq=False)
class OfModel(Distribution):
    """Any auxiliary units are summed out."""

    model: RBM

    @property
    def visible(self) -> int:
        return self.model.visible - self.model.auxiliary

    @property
    def state_seconds(self) -> float:
        model = self.model
        if model.auxiliary:
            return _SECONDS_TO_PLAN + plan(condition_on(model, dict.fromkeys(range(self.visible), 0)), "log_z").seconds
        return NANOSECOND * (100 + 5 * model.visible + 40 * model.hidden + model.weight_entries.size / 5)

    @property
    def table_seconds(self) -> float:
        if self.visible > _MOST_TABULATED:
            return math.inf
        if self.model.visible > _MOST_TABULATED:
            return self.state_seconds * 2.0**self.visible
        return NANOSECOND * (40 + (8 if self._is_mild else 50) * self.model.hidden) * 2.0**self.model.visible

    @cached_property
    def _is_mild(self) -> bool:
        model = self.model
        with np.errstate(over="ignore"):
            total = sum(np.abs(each).sum() for each in (model.weight_entries, model.visible_bias, model.hidden_bias))
        return model.activation.is_soft and bool(total <= _MILD_TOTAL)

    def table(self) -> Floats:
        model = self.model
        if model.visible > _MOST_TABULATED:
            return self.log_weights(numbered_states(0, 1 << self.visible, self.visible))
        if self._is_mild:
            values = everywhere(from_model(replace(model, offset=0.0)), 1.0)
        else:
            values = tabulate(FactorGraph(model.visible, (ModelTerm(model),)))
        return np.logaddexp.reduce(values.reshape(1 << self.visible, -1), axis=1) if model.auxiliary else values

    def log_weights(self, states: Bits) -> Floats:
        if not self.model.auxiliary:
            return self.model.log_weight(states)
        distinct, places = np.unique(states, axis=0, return_inverse=True)
        posed = (condition_on(self.model, dict(enumerate(state))) for state in distinct.tolist())
        job = replace(self.job, progress=None)
        return np.array([exact_log_z(each, job).value for each in posed])[places.ravel()]

    def log_z(self) -> float:
        return exact_log_z(condition(self.model), self.job).value

    def _plan(self, query: Query) -> Work:
        if not self.model.activation.is_soft:
            raise LimitError(
                f"a {self.model.activation} model has no exact sampler: "
                "convert it with 'hardplus convert --to softplus'"
            )
        return plan(condition(self.model), query)

    def _draw(self, count: int, seed: int, take: Callable[[Bits], None]) -> None:
        carry_out_draws(self._drawing, self.job, count, seed, take)


@dataclass(frozen=True, eq=False)
class OfTarget(Distribution):
    target: Target

    @property
    def visible(self) -> int:
        return self.target.visible

    @cached_property
    def _size(self) -> int:
        """The number of cubes and other terms."""
        return sum(len(term.cubes) if isinstance(term, CubeTerm) else 1 for term in self.target._graph.terms)

    @property
    def state_seconds(self) -> float:
        return NANOSECOND * (100 + 5 * self.visible + 10 * self._size)

    @property
    def table_seconds(self) -> float:
        if self.visible > _MOST_TABULATED:
            return math.inf
        terms = self.target._graph.terms
        # A cube touches only its own face of the table.
        faces = sum(float(np.exp2(-term.cubes.widths).sum()) for term in terms if isinstance(term, CubeTerm))
        return NANOSECOND * (20 + 5 * len(terms) + 5 * faces) * 2.0**self.visible

    def table(self) -> Floats:
        return tabulate(self.target._graph)

    def log_weights(self, states: Bits) -> Floats:
        step = max(1, _CHUNK_CELLS // (1 + self.visible))
        return np.concatenate([self.target.log_weight(states[at : at + step]) for at in range(0, len(states), step)])

    def log_z(self) -> float:
        return target_log_z(Posed(self.target, {}), self.job).value

    def _plan(self, query: Query) -> Work:
        return Posed(self.target, {}).plan(query, self.job)

    def _draw(self, count: int, seed: int, take: Callable[[Bits], None]) -> None:
        target_draws(Posed(self.target, {}), self.job, count, seed, take)

    def listed(self) -> tuple[Bits, Floats] | None:
        match self.target._graph.terms:
            case [Ridge(cubes, values)] if cubes.are_variables and len(cubes) == self.visible:
                levels = np.flatnonzero(values > -np.inf)
                if 0 <= log_sum(log_choose(self.visible, levels)) <= math.log(_CHUNK_CELLS / (1 + self.visible)):
                    states = np.vstack([_with_so_many_ones(self.visible, level) for level in levels.tolist()])
                    return states, self.log_weights(states)
        return allowed_states(self.target._graph)

    def forbids_any(self) -> bool | None:
        chances = np.linspace(0, 1, _PROBES)[:, None]
        probes = (np.random.default_rng(0).random((_PROBES, self.visible), dtype=np.float32) < chances).view(np.uint8)
        if np.isneginf(self.log_weights(probes)).any():
            return True
        answers = set(map(_forbids_any, self.target._graph.terms))
        return True if True in answers else None if None in answers else False


def _with_so_many_ones(visible: int, ones: int) -> Bits:
    places = np.array(list(combinations(range(visible), ones)), dtype=np.int64)
    states = np.zeros((len(places), visible), dtype=np.uint8)
    np.put_along_axis(states, places, 1, axis=1)
    return states


def _forbids_any(term: Term) -> bool | None:
    if isinstance(term, Polynomial) or (isinstance(term, Ridge) and np.isfinite(term.values).all()):
        return False
    if isinstance(term, Clauses):
        return len(term.cubes) > 0
    if isinstance(term, Table) or len(term.scope) <= _SMALL_SCOPE:
        return bool(np.isneginf(tabulate_terms([term], term.scope)).any())
    return True if isinstance(term, Ridge) and term.cubes.are_variables else None


def distribution_of(target: Target, job: Job) -> Distribution:
    """A target that is a model keeps that model's routes."""
    term = target._graph.model_term
    return OfTarget(job, target) if term is None or term.by_sign else OfModel(job, as_rbm(term.model))
