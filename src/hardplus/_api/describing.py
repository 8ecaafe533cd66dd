"""Asks for what the report shows of a model as a distribution, with a few seconds for each answer."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from hardplus._api.comparing import Comparison, with_target
from hardplus._api.inference import log_z, marginals, score
from hardplus._api.jobs import as_subject
from hardplus._api.sampling import sample
from hardplus._api.verifying import verify
from hardplus._core.arrays import Bits
from hardplus._core.errors import InputError, LimitError
from hardplus._exact.queries import Job
from hardplus._formats.data import read_data
from hardplus._formats.reads import Columns, is_sample_set, read_reads
from hardplus._formats.targets import samples_or_target
from hardplus._model import RBM
from hardplus._report.trained import Trained
from hardplus._support.arguments import DEFAULT_EPS, MISSING
from hardplus._targets.codebook import Codebook
from hardplus._targets.target import Target

_EXACT_SECONDS, _ESTIMATE_SECONDS, _CHAIN_SECONDS, _DISTANCE_SECONDS = 20.0, 10.0, 5.0, 2.0
_SAMPLES, _FEWEST_SAMPLES, _SAMPLED_UNITS = 1000, 50, 1 << 22


def rows_to_score(model: RBM, source: Any, format: str | None) -> tuple[Bits, tuple[str, ...]] | None:
    """Return the rows and any warnings. Return None for a target, and for a sample that the model is proved to meet."""
    if not model.activation.is_soft:
        return None
    codebook = as_subject(model, None).codebook
    if samples_or_target(source, format, codebook.names)[0] != "samples":
        return None
    rows, warnings = _rows_of(source, codebook)
    return None if _is_proved_of(model, source, format, rows) else (rows, warnings)


def _rows_of(source: Any, codebook: Codebook) -> tuple[Bits, tuple[str, ...]]:
    """Read rows as `score` does, with their missing cells, or else as `decode` does, with their counts."""
    if not is_sample_set(source):
        with suppress(InputError):
            data = read_data(source, codebook.bit_names, codebook)
            return data.rows, data.warnings
    reads = read_reads(source, Columns(codebook, [codebook.visible]))
    return reads.repeated(), reads.warnings


def _is_proved_of(model: RBM, source: Any, format: str | None, rows: Bits) -> bool:
    """The first row spares nearly every trained model the checker."""
    if model.auxiliary or MISSING in rows[0]:
        return False
    error = float(model.log_weight(rows[0])) - math.log(np.count_nonzero((rows == rows[0]).all(axis=1)))
    # A column of counts is taken as it is, and plain rows by their shares.
    if min(abs(error), abs(error + math.log(len(rows)))) > DEFAULT_EPS:
        return False
    with suppress(InputError):
        return verify(model, source, format=format).verdict == "proved"
    return False


def described(model: RBM, rows: Bits | None, path: str | None, seed: int) -> Trained:
    exact = None
    with suppress(LimitError):
        exact = marginals(model, time_limit=_EXACT_SECONDS)
    how: dict[str, Any] = {} if exact else {"method": "ais", "time_limit": _ESTIMATE_SECONDS, "seed": seed}
    scored = None
    if rows is not None:
        whole = np.pad(rows, [(0, 0), (0, model.auxiliary)], constant_values=MISSING)
        scored = score(model, np.ma.masked_equal(whole, MISSING), **how)
    total = scored.log_z if scored else exact.log_z if exact else log_z(model, **how)
    count = min(max(_SAMPLED_UNITS // (1 + model.visible + model.hidden), _FEWEST_SAMPLES), _SAMPLES)
    drawn = sample(model, count, seed=seed, time_limit=4 * _EXACT_SECONDS if exact else _CHAIN_SECONDS)
    return Trained(
        total, drawn.states, drawn.method, drawn.warnings, exact.hidden if exact else None, rows, scored, path
    )


def distance(model: RBM, target: Target, seed: int) -> Comparison | None:
    """Return how far apart the two are as distributions, if that is quick to find."""
    with suppress(InputError, LimitError):
        return with_target(model, target, Job(time_limit=_DISTANCE_SECONDS), seed) if model.activation.is_soft else None
    return None
