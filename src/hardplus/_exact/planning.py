"""Chooses, from the weights alone, the cheapest exact route for each connected component of a model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from hardplus._core.arrays import Bits, Ints
from hardplus._core.errors import InputError, LimitError
from hardplus._exact.branch_and_bound import branch_and_bound_route
from hardplus._exact.conditioning import Conditioned
from hardplus._exact.elimination import elimination_route
from hardplus._exact.enumeration import enumeration_route, equal_units_route
from hardplus._exact.layout import FREE_BITS
from hardplus._exact.logs import hardplus, sigmoid, softplus, summed
from hardplus._exact.ordering import MAX_WIDTH
from hardplus._exact.pairs import by_conditioning
from hardplus._exact.pruning import pruning_route
from hardplus._exact.route import PartialSum, Query, Requirements, Route, answer_of, on_hidden_layer
from hardplus._exact.submodel import Submodel, connected_components
from hardplus._exact.symmetric import counts_route, levels_route
from hardplus._support.numerics import split
from hardplus._support.wording import counted


class _Finder(NamedTuple):
    method: str
    find: Callable[[Submodel, Requirements], Route | None]
    # Whether it is also worth trying with the layers exchanged.
    on_either_layer: bool


# The quickest to rule out come first.
_FINDERS = (
    _Finder("enumerate", enumeration_route, True),
    _Finder("enumerate", equal_units_route, True),
    _Finder("enumerate", branch_and_bound_route, False),
    _Finder("symmetric", levels_route, True),
    _Finder("symmetric", counts_route, True),
    _Finder("eliminate", elimination_route, False),
    _Finder("enumerate", pruning_route, True),
)
METHODS = ("auto", *dict.fromkeys(finder.method for finder in _FINDERS))

# Looking any further would take longer than this.
_INSTANT_SECONDS = 1e-3
_YEAR = 365 * 86400
_GOALS = {
    "log_z": "log Z",
    "marginals": "marginalisation",
    "pairs": "marginalisation of pairs",
    "mode": "maximisation",
    "draws": "sampling",
}
_ALTERNATIVES = {
    "log_z": "For an estimate, use --method ais",
    "marginals": "For an estimate, average the rows of hardplus sample",
    "pairs": "For an estimate, use the rows of hardplus sample",
    "mode": "For likely states, use hardplus sample",
    "draws": "For a Markov chain, use --method auto",
}


class Component(NamedTuple):
    # Its units in the conditioned model.
    visible: Ints
    hidden: Ints
    route: Route
    rounding: float


# The method and the layout of each component, as a checkpoint has them.
Begun = Sequence[tuple[str, tuple[int, ...]]]


@dataclass(frozen=True)
class Work(ABC):
    """A route for each independent part of a question, about a model or a target."""

    query: Query
    components: list[Component]

    @property
    @abstractmethod
    def identity(self) -> tuple[Iterable[ArrayLike], Iterable[ArrayLike]]:
        """The numbers of what is asked about, and of what is given. A checkpoint must agree on both."""

    @property
    def alternative(self) -> str:
        """What to do if this is out of reach."""
        return _ALTERNATIVES[self.query]

    def as_begun(self, begun: Begun) -> Self:
        """Plan again, in the way of a checkpoint from a version of hardplus that had other estimates."""
        return self

    @property
    def routes(self) -> list[Route]:
        return [component.route for component in self.components]

    @property
    def method(self) -> str:
        linked = self._linked_routes
        return linked[0].method if len(linked) == 1 else "components"

    @property
    def description(self) -> str:
        linked = self._linked_routes
        if len(linked) <= 1:
            return self._costliest.description if not linked else linked[0].description
        return (
            f"{len(linked)} independent parts, the costliest by {self._costliest.method}: {self._costliest.description}"
        )

    @property
    def seconds(self) -> float:
        """An estimate for one core, or one H100. It may be infinite."""
        return sum(route.seconds for route in self.routes)

    @property
    def rounding(self) -> float:
        """An estimate of how far rounding may move log Z, or a state's log-weight."""
        return sum(component.rounding for component in self.components)

    @property
    def error_bound(self) -> float:
        """What pruning may cost, as it is known beforehand."""
        return sum(route.error_bound for route in self.routes)

    def check_reach(self, time_limit: float, cores: int, cards: int, card_speed: float, share_left: float = 1) -> None:
        """Refuse a job that is estimated to take over `time_limit` seconds, and say what it would take."""
        routes = self.routes
        logs = [r.log10_seconds - math.log10(cards * card_speed if r.on_gpu else r.threads(cores)) for r in routes]
        total = max(logs) + math.log10(sum(10 ** (log - max(logs)) for log in logs) * max(share_left, 1e-300))
        if total <= math.log10(time_limit) and all(route.start for route in routes):
            return
        count, thing = (cards, "GPU") if self._costliest.on_gpu else (self._costliest.threads(cores), "thread")
        message = (
            f"exact {_GOALS[self.query]} is out of reach: {self._costliest.description} would take an estimated "
            f"{_duration(total)} on {count} {thing}{'s' * (count > 1)}"
        )
        if total < math.log10(_YEAR):
            message += f". That is over the time limit of {time_limit:g} s; raise it with --time-limit"
        raise LimitError(f"{message}. {self.alternative}")

    @property
    def _linked_routes(self) -> list[Route]:
        return [route for route in self.routes if route.method != "components"]

    @property
    def _costliest(self) -> Route:
        return max(self.routes, key=lambda route: route.log10_seconds)


@dataclass(frozen=True)
class Plan(Work):
    conditioned: Conditioned
    replan: Callable[[Begun], "Plan"]
    has_tolerance: bool = False

    @property
    def identity(self) -> tuple[Iterable[ArrayLike], Iterable[ArrayLike]]:
        model, weights = self.conditioned.whole, sparse.csc_array(self.conditioned.whole.weights)
        numbers = weights.indptr, weights.indices, weights.data, model.visible_bias, model.hidden_bias, [model.offset]
        return numbers, (self.conditioned.free, self.conditioned.template)

    @property
    def alternative(self) -> str:
        route, is_compiled = self._costliest, self.conditioned.whole.target is not None
        may_prune = route.method == "enumerate" and route.start and self.query != "mode" and not route.on_gpu
        if is_compiled or self.has_tolerance or not may_prune:
            return super().alternative
        return f"A trained model is often many times faster with --tolerance 1e-6. {super().alternative}"

    def as_begun(self, begun: Begun) -> "Plan":
        return self.replan(begun) if len(begun) == len(self.components) else self


def plan(
    conditioned: Conditioned,
    query: Query,
    method: str = "auto",
    device: str = "cpu",
    time_limit: float = math.inf,
    begun: Begun = (),
    seconds_to_beat: float = math.inf,
    tolerance: float | None = None,
) -> Plan:
    """Plan a query, whatever it would cost. A method other than "auto" takes the model whole.

    No time is spent on looking for a route that would take over `seconds_to_beat`.
    """
    needs = Requirements(query, device, time_limit, seconds_to_beat, tolerance=tolerance)
    again = partial(plan, conditioned, query, method, device, time_limit, tolerance=tolerance)
    components = _components(Submodel.of(conditioned), needs, method, begun)
    return Plan(query, components, conditioned, again, has_tolerance=tolerance is not None)


def _components(whole: Submodel, needs: Requirements, method: str = "auto", begun: Begun = ()) -> list[Component]:
    everything, components = (np.arange(whole.visible), np.arange(whole.hidden)), []
    parts = list(connected_components(whole)) if method == "auto" else [everything]
    if needs.tolerance is not None:
        needs = replace(
            needs, tolerance=needs.tolerance / max(1, sum(min(map(len, part)) > FREE_BITS for part in parts))
        )
    for number, (visible, hidden) in enumerate(parts):
        is_whole = (len(visible), len(hidden)) == (whole.visible, whole.hidden)
        model = whole if is_whole else whole.restricted(visible, hidden)
        if method == "auto" and not model.weights.nnz:
            route = _independent_route(model)
        elif begun and begun[number][0] in METHODS and method in ("auto", begun[number][0]):
            route = _cheapest(model, replace(needs, layout=begun[number][1]), begun[number][0])
        else:
            route = _cheapest(model, needs, method)
        components.append(Component(visible, hidden, route, model.rounding()))
    return components


def _cheapest(model: Submodel, needs: Requirements, method: str) -> Route:
    best: Route | None = None
    sides = [model] if needs.query == "mode" and model.is_soft else [model, model.transposed()]
    for finder in _FINDERS:
        if best is not None and best.seconds < _INSTANT_SECONDS and needs.layout is None:
            break
        for side in sides[: 1 + finder.on_either_layer] if method in ("auto", finder.method) else ():
            if (found := _find(finder, side, needs)) is None:
                continue
            route = found if side is model else on_hidden_layer(found, side)
            if route.layout == needs.layout:
                return route
            if best is None or route.log10_seconds < best.log10_seconds:
                best = route
                # A checkpoint's route is wanted whatever it costs.
                if needs.layout is None:
                    needs = replace(needs, seconds_to_beat=min(needs.seconds_to_beat, best.seconds))
    if best is not None:
        return best
    if method == "symmetric":
        raise InputError("method symmetric does not apply: exchanging two visible units changes this model")
    raise LimitError(
        f"exact {_GOALS[needs.query]} is out of reach by elimination: every order tried has a table of over "
        f"2^{MAX_WIDTH} entries. Use --method auto"
    )


def _find(finder: _Finder, model: Submodel, needs: Requirements) -> Route | None:
    if needs.query != "pairs" or finder.method == "enumerate":
        return finder.find(model, needs)
    route = finder.find(
        model, replace(needs, query="marginals", seconds_to_beat=needs.seconds_to_beat / (model.visible + 1))
    )
    return route and by_conditioning(route, model, _marginals)


def _marginals(model: Submodel) -> PartialSum:
    log, values = np.zeros(2), np.empty(model.visible + model.hidden)
    for visible, hidden, route, _ in _components(model, Requirements("marginals", "cpu", math.inf)):
        answer = answer_of(route, "marginals")
        log += split(answer.log, model.grid).sum(axis=1)
        values[np.append(visible, model.visible + hidden)] = answer.values
    return PartialSum(log, values)


def _duration(log10_seconds: float) -> str:
    for unit, seconds in (("seconds", 1), ("minutes", 60), ("hours", 3600), ("days", 86400)):
        if log10_seconds < math.log10(100 * seconds):
            return f"{float(f'{10**log10_seconds / seconds:.2g}'):g} {unit}"
    log10_years = log10_seconds - math.log10(_YEAR)
    return f"{10**log10_years:.3g} years" if log10_years < 3 else f"10^{log10_years:.0f} years"


def _independent_route(model: Submodel) -> Route:
    """For units that have no weights."""
    units, start = model.visible + model.hidden, partial(_Independent, model)
    return Route("components", f"{counted(units, 'unit')} without weights", math.log10(units + 1) - 7, start)


class _Independent:
    def __init__(self, model: Submodel) -> None:
        self._model = model
        self._biases = np.concatenate([model.linear, model.bias], axis=1)

    def log_z(self, task: int) -> PartialSum:
        return PartialSum(summed(softplus(self._biases)))

    def marginals(self, task: int) -> PartialSum:
        return PartialSum(self.log_z(task).log, sigmoid(self._biases.sum(axis=0)))

    def pairs(self, task: int) -> PartialSum:
        answer = self.marginals(task)
        return PartialSum(
            answer.log, np.append(answer.values, np.outer(*np.split(answer.values, [self._model.visible])))
        )

    def mode(self, task: int) -> PartialSum:
        log = summed(hardplus(self._model.linear)) + summed(self._model.activated(self._model.bias))
        return PartialSum(log, (self._model.linear.sum(axis=0) > 0).astype(np.float64))

    def draws(self, task: int, count: int, rng: np.random.Generator) -> Bits:
        states = np.empty((count, self._model.visible), dtype=np.uint8)
        chances = sigmoid(self._model.linear.sum(axis=0))
        for rows in self._model.in_chunks(states):
            rows[:] = rng.random(rows.shape) < chances
        return states
