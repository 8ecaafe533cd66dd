"""The error that can be reached against a model's size, as numbers and as a plot."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from hardplus._api.arguments import Encodings, Evidence, TargetLike, as_target, name_of
from hardplus._compare.tradeoff import ERRORS, Floor, Reached, Sweep
from hardplus._core.claim import Claim
from hardplus._core.errors import InputError, UnsatisfiableError
from hardplus._core.network import Activation
from hardplus._fitting.problem import CompileOptions
from hardplus._formats.atomic import check_distinct, check_writable, write_atomically
from hardplus._formats.source import PathLike, suffix_of
from hardplus._report.plots import as_picture, matplotlib
from hardplus._report.tradeoff import SIZE, draw_tradeoff
from hardplus._support.arguments import Seed, as_seed, check_choice, positive, whole_number
from hardplus._support.budget import Budget, Progress
from hardplus._support.display import Displayed
from hardplus._targets.target import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SECONDS = 60.0
_PICTURES = (".svg", ".png", ".pdf")


@dataclass(frozen=True)
class Tradeoff(Displayed):
    """How small a model's error can be made, and what that takes. The error is the one that `eps` bounds.

    Attributes:
        target: the target, as it was understood.
        by_units: the models found, by rising size, each with a lower error than any that has no more hidden units.
        by_weight: the same by the largest weight, among the models with at most `max_units`.
        lower_bounds: for each error that was tried, from the largest down, what every model needs.
        max_units: the size at which the weights were lowered.
        path: the file that the plot was written to, if any.
    """

    target: Target
    by_units: tuple[Reached, ...]
    by_weight: tuple[Reached, ...]
    lower_bounds: tuple[Floor, ...]
    max_units: int
    path: str | None = None
    warnings: tuple[str, ...] = ()


def tradeoff(
    target: TargetLike,
    *,
    eps: float | Iterable[float] | None = None,
    activation: str = "softplus",
    max_units: int | None = None,
    time_limit: float | None = None,
    seed: Seed = 0,
    output: PathLike | None = None,
    format: str | None = None,
    beta: float = 1.0,
    pla_output: int | str | None = None,
    evidence: Evidence = None,
    encoding: Encodings = "auto",
    progress: Progress | None = None,
) -> Tradeoff:
    """Find how many hidden units, and how large weights, each of several errors takes: at most, and at least.

    >>> import hardplus
    >>> result = hardplus.tradeoff("parity:3", eps=0.01, time_limit=0.1)
    >>> result.lower_bounds[0].hidden
    2
    >>> result.by_units[-1].error_bound <= 0.01
    True

    Args:
        target: as in `compile`.
        eps: the errors to try. By default seven, from 1 down to 1e-4.
        activation: "softplus" or "hardplus".
        max_units: the most hidden units to accept. By default the weights are lowered at the size of the largest
            model that the search for few units ends with.
        time_limit: seconds to spend searching, 60 by default. A construction or a bound that has begun may take longer.
            Ctrl-C ends the search, and what was found is returned.
        seed: for the search.
        output: a .svg, .png or .pdf file for the plot, which needs the plot extra.
        format, beta, pla_output, evidence, encoding: as in `load_target`.
        progress: called with the milliseconds gone and those in all.

    Raises:
        InputError: bad input, or a target that allows no state.
        LimitError: no model was found for any of the errors.
    """
    given = ERRORS if eps is None else list(eps) if isinstance(eps, Iterable) and not isinstance(eps, str) else [eps]
    if not (errors := list(dict.fromkeys(positive(each, "eps") for each in given))):
        raise InputError("eps must hold at least one error")
    check_choice(activation, "activation", ("softplus", "hardplus"))
    units = math.inf if max_units is None else whole_number(max_units, "max_units", 0)
    seconds = _SECONDS if time_limit is None else min(positive(time_limit, "time_limit"), 1e9)
    if output is not None:
        check_writable(output)
        check_distinct(output, target, "the plot would overwrite its own target")
        if suffix_of(output) not in _PICTURES:
            raise InputError(
                f"the plot is written to {', '.join(_PICTURES)}: give the file one of these endings", output
            )
        matplotlib("figure")
    loaded = as_target(target, format, beta=beta, pla_output=pla_output, evidence=evidence, encoding=encoding)
    options = CompileOptions(
        loaded._graph, Claim("eps", errors[0]), Activation(activation), "auto", "units", units, math.inf, as_seed(seed)
    )
    # Threads would change the order of sums, and with it the course of a search.
    with threadpool_limits(1), np.errstate(under="ignore"):
        try:
            sweep = Sweep(options, loaded.names, Budget(time_limit=seconds, progress=progress))
            sweep.run(errors)
        except UnsatisfiableError as error:
            raise InputError(error.cause, name_of(target)) from error
    warnings = loaded.warnings + ("the search ended before every error was tried",) * (not sweep.is_complete)
    result = Tradeoff(loaded, sweep.by_units, sweep.by_weight, sweep.floors, sweep.max_units, name_of(output), warnings)
    if output is not None:
        picture = as_picture(lambda figure: plot_tradeoff(result, figure), SIZE, suffix_of(output)[1:])
        write_atomically(output, picture)
    return result


def plot_tradeoff(result: Tradeoff, figure: Figure | None = None) -> Figure:
    """Draw the error against the hidden units and against the largest weight, beside the lower bounds.

    >>> import hardplus
    >>> result = hardplus.tradeoff("parity:3", eps=0.01, time_limit=0.1)
    >>> hardplus.plot_tradeoff(result).axes[0].get_xlabel()
    'hidden units'

    Args:
        result: what `tradeoff` returned.
        figure: the matplotlib figure to add the two axes to. By default, a new one of pyplot's.
    """
    if not isinstance(result, Tradeoff):
        raise InputError(f"expected the result of hardplus.tradeoff, not a {type(result).__name__}")
    drawn: Figure = matplotlib("pyplot").figure(figsize=SIZE, layout="constrained") if figure is None else figure
    if not issubclass(type(drawn), matplotlib("figure").FigureBase):
        raise InputError(f"this plot has two axes, so it takes a matplotlib figure, not a {type(figure).__name__}")
    draw_tradeoff(drawn, result.by_units, result.by_weight, result.lower_bounds, result.max_units)
    return drawn
