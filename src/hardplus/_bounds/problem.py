"""The question that every bound is asked."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hardplus._bounds.correlation import correlation, pair_correlation
from hardplus._bounds.cuts import Cut, cuts_of
from hardplus._bounds.demands import Demands, Levels, Listed, Pairs, States
from hardplus._bounds.findings import MAX_BITS
from hardplus._bounds.views import Effort
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.network import Activation


class Correlation(NamedTuple):
    """How strongly g has to correlate with a pattern across a cut that has `side` variables on its smaller side."""

    strength: float
    side: int
    words: str


@dataclass(frozen=True)
class Problem:
    target: FactorGraph
    claim: Claim
    activation: Activation
    max_weight: float | None
    max_output: float | None
    views: list[Demands]
    effort: Effort

    @property
    def pairs(self) -> Pairs | None:
        """The target as an inner product, if it is one."""
        return next((view for view in self.views if isinstance(view, Pairs)), None)

    @property
    def listed(self) -> list[Listed]:
        return [view for view in self.views if isinstance(view, Listed)]

    @property
    def cubes(self) -> list[Levels | States]:
        """The demands that say something of each state of a cube, forbidden ones included."""
        return [view for view in self.views if isinstance(view, Levels | States)]

    @cached_property
    def dense_views(self) -> list[Levels | States]:
        """Demands small enough for bounds that work on every state, and that an affine part does not change."""
        views = (view for view in self.cubes if not view.is_levelled)
        return [view.narrowed(self.effort.dense) if isinstance(view, States) else view for view in views]

    @cached_property
    def sparse_views(self) -> list[Levels | States]:
        """Demands small enough for bounds that work on the allowed states."""
        most = 2 << self.effort.dense
        return [
            view.narrowed(self.effort.dense)
            if isinstance(view, States) and np.isfinite(view.low).sum() > most
            else view
            for view in self.cubes
        ]

    @cached_property
    def cuts(self) -> list[Cut]:
        views = self.dense_views
        return [cut for view in views for cut in cuts_of(view, self.effort.search / len(views))]

    @cached_property
    def correlations(self) -> list[Correlation]:
        found = [Correlation(correlation(cut), min(cut.sides), cut.words) for cut in self.cuts]
        return [each for each in (*self._pair_correlations(), *found) if each.strength > 0]

    def _pair_correlations(self) -> Iterator[Correlation]:
        if self.pairs is not None:
            bits = min(self.pairs.size // 2, MAX_BITS)
            yield Correlation(pair_correlation(self.pairs, bits), bits, f"between two {bits}-bit vectors")
