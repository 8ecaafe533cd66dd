"""A target as the checker sees it: a sum of terms over numbered bits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hardplus._core.arrays import Bits, Floats, Mask
from hardplus._core.cubes import Renumbering, as_signs
from hardplus._core.terms import Cases, ModelTerm, Term


@dataclass(frozen=True, eq=False)
class FactorGraph:
    """Gives each state a log-weight f, the sum of its terms, which is -inf where the state is forbidden."""

    visible: int
    terms: tuple[Term, ...]
    # How far f, as stored in float64, can be from the source's own numbers. The checker charges it.
    rounding: float = 0.0
    # The don't-care states are those that this does not forbid. The terms allow them; a margin leaves them free.
    free: Cases | None = None

    def evaluate(self, states: Bits) -> Floats:
        """Return f for each row, in plain floats."""
        signs = as_signs(states)
        return sum((term.evaluate(signs) for term in self.terms), np.zeros(len(states)))

    def is_free(self, states: Bits) -> Mask:
        return (
            np.zeros(len(states), dtype=bool) if self.free is None else self.free.evaluate(as_signs(states)) > -np.inf
        )

    @property
    def model_term(self) -> ModelTerm | None:
        """The only term, if the target is a model."""
        return self.terms[0] if len(self.terms) == 1 and isinstance(self.terms[0], ModelTerm) else None

    @property
    def has_values(self) -> bool:
        return any(term.has_values for term in self.terms)

    @cached_property
    def is_well_formed(self) -> bool:
        terms = [*self.terms, *filter(None, [self.free])]
        is_mixed = self.model_term is None and any(isinstance(term, ModelTerm) for term in terms)
        return 0 <= self.rounding < np.inf and not is_mixed and all(term.is_well_formed(self.visible) for term in terms)

    def renumbered(self, numbers: Renumbering) -> "FactorGraph":
        terms = tuple(term.renumbered(numbers) for term in self.terms)
        return replace(self, terms=terms, free=self.free and self.free.renumbered(numbers))


def joint_scope(terms: Iterable[Term]) -> list[int]:
    """Return the variables that any of the terms mentions, in rising order."""
    return sorted({variable for term in terms for variable in term.scope})


def places_in(scope: Sequence[int]) -> Renumbering:
    """Number variables from 1, by their places in a rising scope that holds them all."""
    return lambda variables: np.searchsorted(scope, variables) + 1
