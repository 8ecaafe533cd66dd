"""A device's reads, in the variables of the problem."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardplus._api.arguments import TargetLike, as_problem, name_of
from hardplus._core.arrays import Bits, Ints
from hardplus._formats.atomic import check_distinct, open_atomically
from hardplus._formats.data import cells_of, check_table_destination, inert, write_rows
from hardplus._formats.reads import Columns, read_reads
from hardplus._formats.source import PathLike
from hardplus._solve.decoding import chunks, judge
from hardplus._support.budget import Progress
from hardplus._support.display import Displayed
from hardplus._support.names import distinct_names
from hardplus._targets.target import Target


@dataclass(frozen=True)
class BestRead(Displayed):
    """The feasible read with the best objective. `values` and `objective` are as in `Solution`; `row` is from 0."""

    values: dict[Hashable, Any]
    objective: int | float
    row: int

    def __getitem__(self, key: str) -> Any:
        """As in the JSON object."""
        return vars(self)[key]


@dataclass(frozen=True, eq=False)
class Decoding(Displayed):
    """What some reads say in the variables of a problem. The last four fields have an entry for each row of the input.

    Attributes:
        target: the problem.
        rows, feasible: the number of reads, and of those that meet every constraint. A row counts as often as it
            was read, and one with a count of 0 is left out.
        best: None if no read is feasible.
        broken: for the label of each constraint, how many reads break it first; the most often broken comes first.
        path: the file that was written, if one was.
        states: the target's bits, uint8 of shape (rows, visible).
        counts: how often each row was read.
        objectives: Python numbers, with None where a variable has no valid code or a table has no value.
        first_broken: the label of the first constraint that the row breaks, or None if it is feasible.
    """

    target: Target
    rows: int
    feasible: int
    best: BestRead | None
    broken: dict[Hashable, int]
    path: str | None
    warnings: tuple[str, ...]
    states: Bits = field(repr=False)
    counts: Ints = field(repr=False)
    objectives: NDArray[Any] = field(repr=False)
    first_broken: tuple[Hashable | None, ...] = field(repr=False)

    @cached_property
    def values(self) -> dict[Hashable, NDArray[Any]]:
        """For each variable its value in each row, or None for an invalid code. `pandas.DataFrame` takes this."""
        return dict(zip(self.target._codebook.labels, self.target._codebook.decode(self.states)[0].T, strict=True))

    def _facts(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ("rows", "feasible", "best", "broken", "path", "warnings")}


def decode(
    model: TargetLike,
    samples: ArrayLike | PathLike,
    *,
    output: PathLike | None = None,
    progress: Progress | None = None,
) -> Decoding:
    """Turn reads of a model into rows of its problem's variables, and check each in exact arithmetic.

    >>> import hardplus
    >>> model = hardplus.compile(hardplus.Target.from_expression("2*a + b; a + b <= 1"), method="construct").model
    >>> result = hardplus.decode(model, [[0, 1], [1, 1], [1, 0]])
    >>> result.rows, result.feasible, result.best.values, result.best.objective
    (3, 2, {'a': 1, 'b': 0}, 2)

    Args:
        model: a model that carries its target, or a target.
        samples: bits or spins, as an array, a DataFrame, a dimod `SampleSet` or a file of one of these. Columns are
            matched by name, and may also be the problem's own variables. Without names, a row has the visible units
            in order, and may go on with the hidden ones.
        output: a .csv or .tsv file for each row's values, its objective, and the first constraint that it breaks.
    """
    target, carrier = as_problem(model)
    if output is not None:
        check_table_destination(output)
        check_distinct(output, model, "the rows would overwrite their own model")
        check_distinct(output, samples, "the rows would overwrite their own samples")
    widths = [target.visible, *([carrier.visible, carrier.visible + carrier.hidden] if carrier else [])]
    states, counts, warnings, _ = read_reads(samples, Columns(target._codebook, widths))
    counts = np.ones(len(states), dtype=np.int64) if counts is None else counts
    objectives, labels, row = judge(target, states, progress)
    broken = Counter[Hashable]()
    for label, count in zip(labels, counts.tolist(), strict=True):
        broken[label] += count
    rows, feasible = broken.total(), broken.pop(None, 0)
    result = Decoding(
        target,
        rows,
        feasible,
        None if row is None else BestRead(target._codebook.values_at(states[row]), objectives[row], row),
        dict(broken.most_common()),
        name_of(output),
        target.warnings + warnings,
        *(states, counts, objectives, tuple(labels)),
    )
    if output is not None:
        with open_atomically(output) as stream:
            _write(result, stream, output)
    return result


def _write(result: Decoding, stream: BinaryIO, path: PathLike) -> None:
    codebook = result.target._codebook
    texts = {label: inert(str(label)) for label in result.broken}
    added = {
        "objective": result.objectives.tolist(),
        "feasible": [int(label is None) for label in result.first_broken],
        "broken": [*map(texts.get, result.first_broken)],
    } | ({"num_occurrences": result.counts.tolist()} if result.rows > len(result.counts) else {})
    write_rows(stream, path, [map(inert, distinct_names([*codebook.names, *added]))])
    for rows in chunks(result.states):
        values = cells_of(codebook, result.states[rows]).T.tolist()
        write_rows(stream, path, zip(*values, *(column[rows] for column in added.values()), strict=True))
