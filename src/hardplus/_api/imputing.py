"""Fills in the missing cells of rows of data."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hardplus._api.arguments import Encodings, Evidence, TargetLike, name_of
from hardplus._api.jobs import as_job, as_subject, check_rows_output, read_rows
from hardplus._core.arrays import Floats
from hardplus._core.errors import InputError
from hardplus._exact.conditioning import Conditioned
from hardplus._formats.data import write_filled
from hardplus._formats.source import PathLike
from hardplus._sampling.imputing import estimate_chances
from hardplus._source.missing import complete
from hardplus._support.arguments import MISSING, Seed, as_seed, check_choice
from hardplus._support.budget import Progress
from hardplus._support.display import Displayed
from hardplus._support.wording import counted

# Where chains may stand in, exact sums get this long by default.
_OPTIONAL_SECONDS = 600.0


@dataclass(frozen=True, eq=False)
class Imputation(Displayed):
    """Rows of data, in which each missing cell holds its probability of being 1, given the rest of its row.

    Attributes:
        probabilities: shape (rows, visible), in the order of `names`. NumPy takes the result itself for this array.
        missing: the number of cells that were missing.
        method: "exact", or "gibbs" if any row was estimated.
        standard_error: for estimates, the root mean square over their cells, judged by how far the chains agree.
        seed: for estimates, the number that gives them again.
        path: the file that was written, if one was.
    """

    probabilities: Floats
    rows: int
    missing: int
    method: str = "exact"
    standard_error: float | None = None
    seed: int | None = None
    names: tuple[str, ...] = field(default=(), repr=False)
    path: str | None = None
    warnings: tuple[str, ...] = ()

    @property
    def exact(self) -> bool:
        """Whether every probability is exact."""
        return self.method == "exact"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.array(self.probabilities, dtype=dtype, copy=copy)


def impute(
    model: TargetLike,
    data: ArrayLike | PathLike,
    *,
    method: str = "auto",
    time_limit: float | None = None,
    seed: Seed = None,
    threads: int | None = None,
    output: PathLike | None = None,
    progress: Progress | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
) -> Imputation:
    """Return the data with each missing cell's probability of being 1. Exact ones are within 1e-9.

    >>> import hardplus
    >>> model = hardplus.RBM([[4.0], [4.0]], visible_bias=[-2.0, -2.0], hidden_bias=[-4.0])
    >>> hardplus.impute(model, [[1, None], [None, None]]).probabilities.round(2).tolist()
    [[1.0, 0.79], [0.5, 0.5]]

    Args:
        model: a softplus model or a target, as in `log_z`.
        data: as in `score`. A missing cell is NaN, None or masked, and in a file also empty, `?` or `NA`.
        method: "exact", "gibbs", or "auto", which runs chains only for rows whose sums are out of reach.
        time_limit: as in `sample`. It limits the estimated cost of exact sums, and is the work to spend on chains.
        seed: for the chains.
        threads: all cores by default. Any number gives the same bits.
        output: a .npy, .csv, .tsv or .txt file. Text keeps the header and the columns of text that was read.
        progress: called with the rows done and the rows in all.
        format, beta, pla_output, evidence, encoding: for a target, as in `load_target`.

    Raises:
        InputError: bad input, or a row that the target rules out.
        LimitError: exact sums were asked for, or are needed for a target, and are out of reach.
    """
    check_choice(method, "method", ("auto", "exact", "gibbs"))
    job, seed = as_job("auto", threads, "cpu", None, None, None, time_limit, progress), as_seed(seed)
    subject = as_subject(
        model,
        None,
        may_project=False,
        format=format,
        beta=beta,
        pla_output=pla_output,
        evidence=evidence,
        encoding=encoding,
    )
    check_rows_output(output, model, data)
    posed, table = subject.posed, read_rows(subject, data)
    rows, is_model = table.rows, isinstance(posed, Conditioned)
    if method == "gibbs":
        if not is_model:
            raise InputError("Markov chains run on a model, and this is a target: compile it", name_of(model))
        chances = np.where(rows == MISSING, np.nan, rows)
    else:
        may_skip = method == "auto" and is_model
        exact_job = replace(job, time_limit=job.time_limit or _OPTIONAL_SECONDS) if may_skip else job
        found = complete(posed, rows, exact_job, with_chances=True, may_skip=may_skip).chances
        assert found is not None
        chances = found
    # Auxiliary units are summed over, and not shown, unless the data has some of their values.
    added = posed.whole.auxiliary if isinstance(posed, Conditioned) else 0
    shown = slice(-added if added and np.all(rows[:, -added:] == MISSING) else None)
    table = table._replace(rows=rows[:, shown], names=table.names[shown])
    missing, warnings = int(np.count_nonzero(table.rows == MISSING)), posed.warnings + table.warnings
    result = Imputation(
        chances[:, shown], len(rows), missing, names=table.names, path=name_of(output), warnings=warnings
    )
    if len(left := np.flatnonzero(np.isnan(chances).any(axis=1))) and isinstance(posed, Conditioned):
        chances[left], error = estimate_chances(posed.whole, rows[left], job, seed)
        warning = (
            f"{counted(len(left), 'row')} had missing cells estimated by Gibbs chains, which can miss a whole mode"
        )
        result = replace(result, method="gibbs", standard_error=error, seed=seed, warnings=(*warnings, warning))
    if output is not None:
        write_filled(output, table, result.probabilities)
    return result
