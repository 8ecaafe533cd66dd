"""How the error that can be reached falls with the hidden units and with the weights, and what no model can beat.

Both sides are proved. The compiler's models go to the checker, and the floors come from the lower bounds.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from hardplus._bounds.table import all_bounds, least_weight, strongest
from hardplus._checker.verdict import Statement, Verdict
from hardplus._compiler.portfolio import Portfolio
from hardplus._core.arrays import numbered_states
from hardplus._core.claim import Claim
from hardplus._core.errors import LimitError
from hardplus._fitting.problem import CompileOptions
from hardplus._model import RBM
from hardplus._prover.verifying import decide
from hardplus._prover.witness import find_witness
from hardplus._support.budget import Budget
from hardplus._support.display import Displayed
from hardplus._support.numerics import log_sum
from hardplus._targets.tables import tabulate

# In an order that spans the range soon, in case the time runs out.
ERRORS = (0.01, 0.3, 1e-4, 0.1, 1.0, 0.001, 0.03)
# Of the time that is left at each stage.
_UNITS_SHARE, _LIKELIEST_SHARE = 0.5, 0.2
_MOST_TABULATED, _MOST_SIZES = 16, 8


@dataclass(frozen=True)
class Reached(Displayed):
    """A model that was found, with the error that the checker proved of it."""

    error_bound: float
    hidden: int
    max_weight: float
    model: RBM = field(repr=False, compare=False)


@dataclass(frozen=True)
class Floor(Displayed):
    """What every model with an error of at most `eps` needs.

    Attributes:
        hidden: so many hidden units, whatever its weights.
        max_weight: a weight larger than this, if it has no more than the trade-off's `max_units`. None if that was
            not worked out, or if those units are too few for any weights.
    """

    eps: float
    hidden: int
    max_weight: float | None = None


class Sweep:
    """Holds what has been found at every moment, so that Ctrl-C may end it."""

    def __init__(self, options: CompileOptions, names: tuple[str, ...], budget: Budget) -> None:
        self._options, self._names, self._budget = options, names, budget
        self._witness = find_witness(options.target)
        self._found: list[Reached] = []
        self._floors: dict[float, Floor] = {}
        self._failure: LimitError | None = None
        self.is_complete = True

    def run(self, errors: Sequence[float]) -> None:
        """Raise LimitError if no model is found at all."""
        try:
            self._run(errors)
        except KeyboardInterrupt:
            self.is_complete = False
            if not self._found:
                raise
        if not self._found:
            raise self._failure or LimitError(
                f"impossible: each of these errors needs more than {self.max_units} hidden units"
            )

    @property
    def max_units(self) -> int:
        limit = self._options.max_units
        return int(limit) if math.isfinite(limit) else self.by_units[-1].hidden

    @property
    def by_units(self) -> tuple[Reached, ...]:
        return _front(self._found, lambda each: each.hidden)

    @property
    def by_weight(self) -> tuple[Reached, ...]:
        return _front([each for each in self._found if each.hidden <= self.max_units], lambda each: each.max_weight)

    @property
    def floors(self) -> tuple[Floor, ...]:
        """What a larger error needs, a smaller one needs too."""
        floors: list[Floor] = []
        for floor in sorted(self._floors.values(), key=lambda floor: -floor.eps):
            weights = [each.max_weight or 0.0 for each in (floor, *floors)]
            hidden = max(each.hidden for each in (floor, *floors))
            floors.append(Floor(floor.eps, hidden, None if floor.max_weight is None else max(weights)))
        return tuple(floors)

    def _run(self, errors: Sequence[float]) -> None:
        target, activation, budget = self._options.target, self._options.activation, self._budget
        for eps, share in self._in_turn(errors, budget.part(_UNITS_SHARE)):
            bounds = all_bounds(target, Claim("eps", eps), activation, witness=self._witness)
            self._floors[eps] = Floor(eps, strongest(bounds).units)
            self._search(eps, "units", share)
        if not self._found:
            return
        if activation.is_soft and target.visible <= _MOST_TABULATED:
            self._fill_in(max(errors), budget.part(_LIKELIEST_SHARE))
        # Enough units make up for any limit on the weights, so those are lowered at one size.
        self._options = replace(self._options, max_units=self.max_units)
        within = [eps for eps, floor in self._floors.items() if floor.hidden <= self.max_units]
        for eps, share in self._in_turn(within, budget):
            weight = least_weight(target, Claim("eps", eps), activation, self.max_units, self._witness)
            self._floors[eps] = replace(self._floors[eps], max_weight=weight)
            self._search(eps, "weights", share)

    def _in_turn(self, errors: Sequence[float], budget: Budget) -> Iterator[tuple[float, Budget]]:
        """Give each error an even share of the time that is left. Until some model is found, time is no object."""
        for done, eps in enumerate(errors):
            if self._found and not budget.left:
                self.is_complete = False
                return
            yield eps, budget.part(1 / (len(errors) - done))

    def _search(self, eps: float, objective: str, budget: Budget) -> None:
        if (least := self._floors[eps].hidden) > self._options.max_units:
            return
        options = replace(self._options, claim=Claim("eps", eps), optimize=objective)
        portfolio = Portfolio(options, self._names, self._witness)
        with suppress(LimitError):
            portfolio.search(least, budget)
        if portfolio.best is not None:
            self._keep(*portfolio.best)
        elif not self._found:
            self._failure = self._failure or portfolio.failure()
        if portfolio.was_interrupted:
            raise KeyboardInterrupt

    def _fill_in(self, largest: float, budget: Budget) -> None:
        """Try the likeliest models of the sizes that are missing. They do better where the error is large."""
        # Imported late, since it starts numba.
        from hardplus._train.best_effort import likeliest

        missing = sorted(set(range(self.by_units[-1].hidden)) - {each.hidden for each in self.by_units})
        sizes, target = missing[:: -(-len(missing) // _MOST_SIZES) or 1], self._options.target
        wanted, states = tabulate(target), numbered_states(0, 1 << target.visible, target.visible)
        allowed = wanted > -np.inf
        for done, hidden in enumerate(sizes):
            with suppress(LimitError):
                work = Budget(budget.left / (len(sizes) - done))
                model = likeliest(replace(self._options, max_units=hidden), None, work, 1).model
                values = model.log_weight(states)
                errors = values[allowed] - wanted[allowed]
                model = replace(model, offset=model.offset - (errors.max() + errors.min()) / 2, names=self._names)
                error = max(float(np.ptp(errors)) / 2, math.exp(log_sum(values[~allowed]) - log_sum(values)))
                if error < largest:
                    verdict = decide(Statement(model, target, Claim("eps", 1.01 * error + 1e-9)), lambda: self._witness)
                    self._keep(model, verdict)
            if not budget.left:
                return

    def _keep(self, model: RBM, verdict: Verdict) -> None:
        if verdict.verdict == "proved" and verdict.error_bound is not None:
            self._found.append(Reached(verdict.error_bound, model.hidden, model.max_weight, model))


def _front(found: list[Reached], cost: Callable[[Reached], float]) -> tuple[Reached, ...]:
    """Keep, by rising cost, each model whose error is lower than that of every cheaper one."""
    front: list[Reached] = []
    for each in sorted(found, key=lambda each: (cost(each), each.error_bound)):
        if not front or each.error_bound < front[-1].error_bound:
            front.append(each)
    return tuple(front)
