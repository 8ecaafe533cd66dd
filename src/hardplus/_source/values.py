"""The marginals of a model by its source's variables. A value that takes several bits needs a sum of its own."""

import math
import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hardplus._core.arrays import Floats
from hardplus._core.errors import LimitError, UnsatisfiableError
from hardplus._core.variables import Variable
from hardplus._exact.conditioning import Conditioned, condition_on
from hardplus._exact.queries import Job, exact_log_z
from hardplus._exact.results import Marginals
from hardplus._source.queries import by_variable, target_marginals
from hardplus._source.tolerance import posed_by
from hardplus._targets.codebook import Codebook

# Those sums may take this long in all, or this many times as long as the bits' marginals did.
_LEAST_SECONDS, _MOST_TIMES = 20.0, 10.0
_SECONDS_A_SUM, _TRIAL_SUMS = 2e-3, 256
_FROM_THE_TARGET = (
    "a sum for each value would take too long, so `variables` has the target's marginals, and not the model's"
)


def with_variables(
    result: Marginals, conditioned: Conditioned, codebook: Codebook, job: Job, spent: float
) -> Marginals:
    """Add them to marginals that took `spent` seconds."""
    wide = [variable for variable in codebook.coded.values() if len(variable.units) > 1]
    seconds, of_values = max(_LEAST_SECONDS, _MOST_TIMES * spent), {}
    job = Job(threads=job.threads, device=job.device, time_limit=seconds)
    deadline = time.monotonic() + seconds
    if _SECONDS_A_SUM * sum(variable.size for variable in wide) <= seconds:
        with suppress(LimitError):
            for variable in wide:
                of_values[variable] = _of_values(variable, conditioned, job, result.log_z.value, deadline)
    variables, warnings = by_variable(codebook, result.visible, of_values)
    if warnings and (posed := posed_by(conditioned)):
        with suppress(LimitError, UnsatisfiableError):
            of_target = target_marginals(posed, replace(job, tolerance=None))
            variables, warnings = dict(of_target.variables), (_FROM_THE_TARGET, *of_target.warnings)
    return replace(result, variables=variables, log_z=replace(result.log_z, warnings=result.warnings + warnings))


def _of_values(variable: Variable, conditioned: Conditioned, job: Job, log_z: float, deadline: float) -> Floats:
    chances, given = np.zeros(variable.size), conditioned.given
    start = time.monotonic()
    for index, code in enumerate(variable._codes(np.arange(variable.size)).tolist()):
        # The first values show whether all of them can be done in time.
        spent = time.monotonic() - start
        if start + spent * (variable.size / index if index >= _TRIAL_SUMS else 1) > deadline:
            raise LimitError
        if all(given.get(unit, bit) == bit for unit, bit in zip(variable.units, code, strict=True)):
            narrower = condition_on(conditioned.whole, given | dict(zip(variable.units, code, strict=True)))
            chances[index] = math.exp(min(0.0, exact_log_z(narrower, job).value - log_z))
    return chances
