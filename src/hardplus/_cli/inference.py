"""The commands that ask a model about its distribution."""

import math
from collections.abc import Sequence
from typing import Any

import click

import hardplus
from hardplus._cli.options import (
    cluster_options,
    device_option,
    given_option,
    json_option,
    seed_option,
    threads_option,
    together,
)
from hardplus._cli.output import print_result
from hardplus._cli.terminal import progress_bar
from hardplus._support.wording import shortened

_EXACT_METHODS = "auto|enumerate|eliminate|symmetric"


def _time_limit_option(more: str) -> Any:
    meaning = f"Refuse an exact job that is estimated to take longer. {more}"
    return click.option("--time-limit", type=float, metavar="SECONDS", help=meaning)


_job_options = together(
    given_option,
    threads_option,
    device_option,
    cluster_options,
    click.option("--checkpoint", metavar="FILE", help="Save here every few seconds, and resume from here."),
)
_sum_options = together(
    click.option("--method", default="auto", metavar=f"{_EXACT_METHODS}|ais", help="All are exact but ais."),
    _job_options,
    _time_limit_option("For ais, the work to spend, in estimated seconds of one core.  [default: 3600; 100 for ais]"),
    seed_option,
    json_option,
)
_exact_options = together(
    click.option("--method", default="auto", metavar=_EXACT_METHODS, help="auto takes the cheapest."),
    _job_options,
    _time_limit_option("Branch and bound, for a mode, also stops at this deadline.  [default: 3600]"),
    # So that one set of options serves all four commands. Nothing here is random.
    click.option("--seed", type=int, hidden=True, expose_value=False),
    json_option,
)


@click.command("logz")
@click.argument("model")
@_sum_options
def logz_command(model: str, as_json: bool, **options: Any) -> None:
    """Compute the log partition function of MODEL, exactly and by the cheapest route.

    \b
    Examples:
      hardplus logz trained.npz --threads 4
      hardplus logz formula.safetensors --given x1=1,x4=0
    """
    with progress_bar("Summing states") as progress:
        result = hardplus.log_z(model, progress=progress, **options)
    print_result(as_json, _log_z_fields(result), _log_z_rows(result))


@click.command("marginals")
@click.argument("model")
@_exact_options
def marginals_command(model: str, as_json: bool, **options: Any) -> None:
    """Compute each unit's exact probability of being 1 under MODEL.

    \b
    Example:
      hardplus marginals formula.safetensors --given x1=1
    """
    with progress_bar("Summing states") as progress:
        result = hardplus.marginals(model, progress=progress, **options)
    layers = {"visible": result.visible.tolist(), "hidden": result.hidden.tolist(), "names": result.names}
    visible = {f"p({name}=1)": f"{value:.9f}" for name, value in zip(result.names, result.visible, strict=True)}
    hidden = {f"hidden {unit}": f"{value:.9f}" for unit, value in enumerate(result.hidden, start=1)}
    print_result(as_json, layers | _log_z_fields(result.log_z), visible | hidden | _log_z_rows(result.log_z))


@click.command("mode")
@click.argument("model")
@_exact_options
def mode_command(model: str, as_json: bool, **options: Any) -> None:
    """Find the likeliest visible state of MODEL.

    \b
    Example, solving a weighted MaxSAT problem:
      hardplus compile problem.wcnf -o problem.safetensors
      hardplus mode problem.safetensors
    """
    with progress_bar("Searching states") as progress:
        result = hardplus.mode(model, progress=progress, **options)
    state = result.state.tolist()
    fields = {name: getattr(result, name) for name in ("log_weight", "method", "exact", "error_bound", "warnings")}
    standing = "exact" if result.exact else f"within {shortened(result.error_bound, upward=True)} of the best"
    summary = {
        "state": "".join(map(str, state)),
        "ones": " ".join(name for name, bit in zip(result.names, state, strict=True) if bit) or "none",
        "log-weight": f"{result.log_weight:.15g}",
        "method": f"{result.method}, {standing}",
        "route": result.route,
    }
    print_result(as_json, {"state": state, "names": result.names, **fields}, summary)


@click.command("score")
@click.argument("model")
@click.argument("data")
@_sum_options
def score_command(model: str, data: str, as_json: bool, **options: Any) -> None:
    """Compute the mean log-likelihood of DATA, rows of bits as text or .npy, under MODEL.

    \b
    Example:
      hardplus score trained.npz test.csv
    """
    with progress_bar("Summing states") as progress:
        result = hardplus.score(model, data, progress=progress, **options)
    fields = {"mean_log_likelihood": result.mean_log_likelihood, "rows": result.rows, **_log_z_fields(result.log_z)}
    if result.interval is not None:
        fields |= {"interval": result.interval, "log_z_interval": result.log_z_interval}
    summary = {"mean log-likelihood": _estimated(result.mean_log_likelihood, result.interval, 12), "rows": result.rows}
    print_result(as_json, fields, summary | _log_z_rows(result.log_z))


def _log_z_fields(result: "hardplus.LogZ") -> dict[str, object]:
    fields = {name: getattr(result, name) for name in ("log_z", "method", "exact", "warnings")}
    return fields if result.exact else {**fields, "interval": result.interval, **result.diagnostics}


def _log_z_rows(result: "hardplus.LogZ") -> dict[str, object]:
    return {
        "log Z": _estimated(result.value, result.interval, 15),
        # For a compiled formula, Z is the number of solutions.
        "Z": f"{math.exp(result.value):.8g}" if result.exact and abs(result.value) < 700 else None,
        "method": f"{result.method}, "
        + ("exact" if result.exact else f"an estimate with a {result.level:.0%} interval"),
        "route": result.route,
        "seed": result.seed,
    }


def _estimated(value: float, interval: Sequence[float] | None, digits: int) -> str:
    return f"{value:.{digits}g}" if interval is None else f"{value:.4f} ({interval[0]:.4f} to {interval[1]:.4f})"
