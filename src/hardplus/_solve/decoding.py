"""Judges many states of a problem: the objective of each, and the first constraint that it breaks."""

from collections.abc import Hashable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hardplus._core.arrays import Bits
from hardplus._support.budget import Progress
from hardplus._targets.numbers import as_plain
from hardplus._targets.target import Target

_CHUNK_ENTRIES = 1 << 21


class Judged(NamedTuple):
    # Python numbers. None where a code is invalid, or a table of values has no entry.
    objectives: NDArray[Any]
    # Labels, and None for an allowed state.
    broken: list[Hashable | None]
    # The first of the best allowed rows.
    best: int | None


def chunks(states: Bits) -> Iterator[slice]:
    step = max(1, _CHUNK_ENTRIES // max(32, states.shape[1]))
    return (slice(start, start + step) for start in range(0, len(states), step))


def judge(target: Target, states: Bits, progress: Progress | None) -> Judged:
    objectives = np.empty(len(states), dtype=object)
    broken: list[Hashable | None] = []
    # The best allowed row of each chunk, after its exact gain.
    leaders, sign = [], target._objective.sign
    for rows in chunks(states):
        broken += (own := target._first_broken(states[rows]))
        above, below, is_known = target._objective.quotients(states[rows])
        plain = {each: as_plain(each, below) for each in set(above.tolist())}
        objectives[rows] = np.where(
            is_known & target._codebook.are_valid(states[rows]),
            np.array([*map(plain.get, above)], dtype=object),
            np.array(None),
        )
        if len(allowed := np.flatnonzero([label is None for label in own])):
            row = allowed[np.argmax(sign * above[allowed])]
            leaders.append((Fraction(sign * above[row], below), -int(rows.start + row)))
        if progress is not None:
            progress(len(broken), len(states))
    return Judged(objectives, broken, -max(leaders)[1] if leaders else None)
