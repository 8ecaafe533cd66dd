"""The public results of inference. Each key of a command's JSON is an attribute."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hardplus._core.arrays import Bits, Floats
from hardplus._support.display import Displayed


def _diagnostic(name: str) -> property:
    return property(lambda result: result.diagnostics.get(name), doc=f"`diagnostics[{name!r}]`, or None if exact.")


class Evidenced(Displayed):
    """A result that may rest on given values."""

    log_evidence_probability: float | None

    @property
    def evidence_probability(self) -> float | None:
        """That of the given values. None without any, or where it would have cost much more than the answer."""
        return None if self.log_evidence_probability is None else math.exp(self.log_evidence_probability)


class _Diagnosed(Evidenced):
    """Has each of its `diagnostics` as an attribute."""

    level, seed, forward, reverse = map(_diagnostic, ("level", "seed", "forward", "reverse"))
    moves, start, chains, sweeps = map(_diagnostic, ("moves", "start", "chains", "sweeps"))
    effective_chains = _diagnostic("effective_chains")


@dataclass(frozen=True)
class LogZ(_Diagnosed):
    """The natural log of a partition function, how it was found, and whether it is exact.

    Attributes:
        value: ln Z. So are `log_z`, and `float` of the result.
        method: "enumerate", "eliminate", "symmetric", "components" or "ais"; for a target, also "sweep", "list" or
            "count".
        route: what that came to for this model, in words.
        interval: for an estimate, the range that holds ln Z with the confidence `level`.
        warnings: what was assumed in reading the model, and reasons to doubt an estimate.
        diagnostics: of an estimate, and each also an attribute: its `level` and `seed`; the `forward` runs' value,
            which errs low, and the `reverse` runs', which errs high; the `effective_chains` that the forward runs are
            worth; and the `moves`, `start`, `chains` and `sweeps` that pilot runs chose.
        error_bound: under a tolerance, a proven bound on the absolute error, and otherwise None.
        log_evidence_probability: ln of `evidence_probability`, which may be too small for a float.
    """

    value: float
    method: str
    exact: bool
    route: str = field(default="", compare=False)
    interval: tuple[float, float] | None = None
    warnings: tuple[str, ...] = ()
    diagnostics: Mapping[str, float | str] = field(default_factory=dict, compare=False)
    error_bound: float | None = None
    log_evidence_probability: float | None = field(default=None, compare=False)

    @property
    def log_z(self) -> float:
        return self.value

    def __float__(self) -> float:
        return self.value

    def _interval_of(self, likelihood: float) -> tuple[float, float] | None:
        """Return the range that `interval` leaves for a log-likelihood that rests on `value`."""
        if self.interval is None:
            return None
        return likelihood + (self.value - self.interval[1]), likelihood + (self.value - self.interval[0])


class _Normalised(Evidenced):
    """A result that rests on a log Z, and has its standing."""

    log_z: LogZ

    @property
    def method(self) -> str:
        return self.log_z.method

    @property
    def exact(self) -> bool:
        return self.log_z.exact

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.log_z.warnings

    @property
    def error_bound(self) -> float | None:
        return self.log_z.error_bound

    @property
    def log_evidence_probability(self) -> float | None:  # type: ignore[override]
        return self.log_z.log_evidence_probability


@dataclass(frozen=True)
class Score(_Normalised, _Diagnosed):
    """The mean of ln p(x) over rows of data, with the log Z that it rests on, whose other attributes it shares.

    Attributes:
        log_likelihoods: each row's, shape (rows,).
        missing: the number of cells that were missing, and were summed out.
        path: the file that the rows' scores were written to, if they were.
    """

    mean_log_likelihood: float
    rows: int
    log_z: LogZ
    log_likelihoods: Floats = field(default_factory=lambda: np.zeros(0), compare=False, repr=False)
    missing: int = 0
    path: str | None = None

    @property
    def standard_error(self) -> float | None:
        """That of the mean, from how the rows vary. It leaves out any error of log Z, and is None for one row."""
        if (count := len(self.log_likelihoods)) < 2:
            return None
        # Unlike a sum of squares, hypot does not overflow.
        deviations = (self.log_likelihoods - self.mean_log_likelihood) / math.sqrt(count * (count - 1))
        return float(np.hypot.reduce(deviations))

    @property
    def interval(self) -> tuple[float, float] | None:
        """For an estimate, the range that the interval of log Z leaves."""
        return self.log_z._interval_of(self.mean_log_likelihood)

    @property
    def log_z_interval(self) -> tuple[float, float] | None:
        return self.log_z.interval

    @property
    def diagnostics(self) -> Mapping[str, float | str]:
        return self.log_z.diagnostics


@dataclass(frozen=True, eq=False)
class Marginals(_Normalised):
    """Each unit's probability of being 1, shapes (visible,) and (hidden,), and the log Z found on the way.

    Attributes:
        hidden: empty for a target, and for a model that was answered through its target.
        names: those of `visible`.
        variables: for each of the source's variables, by its label, the probability of each of its values.
        pairs: if asked for, shape (visible, hidden): the probability that both units are 1.
    """

    visible: Floats
    hidden: Floats
    log_z: LogZ
    names: tuple[str, ...] = field(default=(), repr=False)
    variables: Mapping[Hashable, Mapping[Any, float]] = field(default_factory=dict, repr=False)
    pairs: Floats | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Mode(Evidenced):
    """The likeliest visible state, with the hidden units summed out.

    Attributes:
        state: shape (visible,), given units included, in the order of `names`.
        log_weight: g of that state.
        exact: false only where there were too many near ties to try them all, or the weights are too large to tell.
        error_bound: no state's g is above `log_weight` by more than this. If `exact`, rounding is left out of it.
        values: each of the source's variables, by its label, with its value, or None if its bits are no code.
    """

    state: Bits
    log_weight: float
    method: str
    exact: bool
    error_bound: float
    route: str
    names: tuple[str, ...] = field(default=(), repr=False)
    warnings: tuple[str, ...] = ()
    values: Mapping[Hashable, Any] = field(default_factory=dict, repr=False)
    log_evidence_probability: float | None = None
