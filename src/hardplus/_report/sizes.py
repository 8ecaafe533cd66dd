"""The counts of hidden units that a model's size is set beside."""

from typing import NamedTuple

import numpy as np

from hardplus._bounds.table import Bound, all_bounds, strongest
from hardplus._core.arrays import Bits
from hardplus._core.claim import Claim
from hardplus._core.graph import FactorGraph
from hardplus._core.terms import Ridge
from hardplus._model import RBM
from hardplus._report.comparison import affordable_table
from hardplus._targets.tables import by_level


class Sizes(NamedTuple):
    hidden: int
    lower: Bound
    paper: int | None  # Theorem 7's, if the target is known to be symmetric
    allowed_states: int | None  # None if there are too many states to count


@np.errstate(all="ignore")
def sizes_of(model: RBM, target: FactorGraph, claim: Claim, witness: Bits | None) -> Sizes:
    lower = strongest(all_bounds(target, claim, model.activation, witness=witness))
    table, visible = affordable_table(target), target.visible
    match target.terms:
        case [Ridge(cubes, _)] if cubes.are_variables and len(cubes) == visible:
            is_symmetric = True
        case _ if table is not None:
            is_symmetric = by_level(table, 1e-12, relative=1e-12) is not None
        case _:
            is_symmetric = False
    allowed = None if table is None else int(np.count_nonzero(table > -np.inf))
    return Sizes(model.hidden, lower, visible**2 + 1 if is_symmetric else None, allowed)
