"""The commands that ask a model or a target about its distribution."""

import math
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
    tolerance_option,
)
from hardplus._cli.output import asked_fields, estimated, evidence_rows, print_result
from hardplus._cli.targets import TARGET_HELP, takes_model_or_target
from hardplus._cli.terminal import progress_bar
from hardplus._support.wording import shortened

_EXACT_METHODS = "auto|enumerate|eliminate|symmetric"
_VALUES_SHOWN = 12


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
    tolerance_option,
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


@click.command("logz", epilog=TARGET_HELP)
@takes_model_or_target
@_sum_options
def logz_command(target: "str | hardplus.Target", as_json: bool, **options: Any) -> None:
    """Compute the log partition function of MODEL or TARGET, exactly and by the cheapest route.

    \b
    Examples:
      hardplus logz trained.npz --threads 4
      hardplus logz formula.cnf --given x1=1,x4=0
      hardplus logz formula.safetensors --tolerance 0.01
    """
    with progress_bar("Summing states") as progress:
        result = hardplus.log_z(target, progress=progress, **options)
    print_result(as_json, _log_z_fields(result, options), _log_z_rows(result))


@click.command("marginals", epilog=TARGET_HELP)
@takes_model_or_target
@click.option("--pairs", is_flag=True, help="Also the probability that both are 1, for each visible and hidden unit.")
@tolerance_option
@_exact_options
def marginals_command(target: "str | hardplus.Target", as_json: bool, **options: Any) -> None:
    """Compute the exact probability of each variable's values under MODEL or TARGET.

    \b
    Examples:
      hardplus marginals formula.safetensors --given x1=1
      hardplus marginals multiplier:4 --given product=12
    """
    with progress_bar("Summing states") as progress:
        result = hardplus.marginals(target, progress=progress, **options)
    layers = {"visible": result.visible.tolist(), "hidden": result.hidden.tolist(), "names": result.names}
    variables = {str(label): {str(value): p for value, p in each.items()} for label, each in result.variables.items()}
    rows = {
        f"p({name}={value})": f"{chance:.9f}"
        for name, chances in variables.items()
        for value, chance in chances.items()
        # A bit needs one row, and a wide range only the values that can occur.
        if not (value == "0" and list(chances) == ["0", "1"]) and (chance or len(chances) <= _VALUES_SHOWN)
    }
    hidden = {f"hidden {unit}": f"{value:.9f}" for unit, value in enumerate(result.hidden, start=1)}
    fields = layers | {"variables": variables} | _log_z_fields(result.log_z, options)
    if result.pairs is not None:
        fields["pairs"] = result.pairs.tolist()
        for name, chances in zip(result.names, () if as_json else result.pairs, strict=False):
            hidden[f"{name} with each hidden"] = " ".join(f"{chance:.9f}" for chance in chances)
    print_result(as_json, fields, rows | hidden | _log_z_rows(result.log_z))


@click.command("mode", epilog=TARGET_HELP)
@takes_model_or_target
@_exact_options
def mode_command(target: "str | hardplus.Target", as_json: bool, **options: Any) -> None:
    """Find the likeliest visible state of MODEL or TARGET.

    \b
    Example, solving a weighted MaxSAT problem:
      hardplus compile problem.wcnf -o problem.safetensors
      hardplus mode problem.safetensors
    """
    from hardplus._support.names import count_auxiliary

    with progress_bar("Searching states") as progress:
        result = hardplus.mode(target, progress=progress, **options)
    state = result.state.tolist()
    fields = {
        name: getattr(result, name) for name in ("log_weight", "method", "exact", "error_bound", "warnings")
    } | asked_fields(result, options)
    values = {str(label): value for label, value in result.values.items()}
    is_coded = list(values.items()) != list(zip(result.names, state, strict=False))[: len(values)]
    standing = "exact" if result.exact else f"within {shortened(result.error_bound, upward=True)} of the best"
    own = state[: len(state) - count_auxiliary(result.names)]
    summary = {
        "state": "".join(map(str, own)),
        "ones": " ".join(name for name, bit in zip(result.names, own, strict=False) if bit) or "none",
        "values": ", ".join(f"{name}={value}" for name, value in values.items()) if is_coded else None,
        "log-weight": f"{result.log_weight:.15g}",
        "method": f"{result.method}, {standing}",
        "route": result.route,
    }
    print_result(
        as_json,
        {"state": state, "names": result.names, "values": values, **fields},
        summary | evidence_rows(result.log_evidence_probability),
    )


@click.command("score", epilog=TARGET_HELP)
@takes_model_or_target
@click.argument("data")
@click.option("-o", "--output", metavar="FILE", help="Write each row's score to a .npy, .csv, .tsv or .txt file.")
@_sum_options
def score_command(target: "str | hardplus.Target", data: str, as_json: bool, **options: Any) -> None:
    """Compute the mean log-likelihood of DATA, rows of bits as text or .npy, under MODEL or TARGET.

    A missing cell, which is empty, ?, NA or NaN, is summed out.

    \b
    Example:
      hardplus score trained.npz test.csv
    """
    with progress_bar("Summing states") as progress:
        result = hardplus.score(target, data, progress=progress, **options)
    fields = {
        **{key: getattr(result, key) for key in ("mean_log_likelihood", "standard_error", "rows", "missing", "path")},
        **_log_z_fields(result.log_z, options),
    }
    if result.interval is not None:
        fields |= {"interval": result.interval, "log_z_interval": result.log_z_interval}
    summary = {
        "mean log-likelihood": estimated(result.mean_log_likelihood, result.interval, 12),
        "standard error": None if result.standard_error is None else f"{result.standard_error:.3g}",
        "rows": result.rows,
        "missing cells": result.missing or None,
    }
    print_result(as_json, fields, summary | _log_z_rows(result.log_z) | {"written to": result.path})


def _log_z_fields(result: "hardplus.LogZ", options: dict[str, Any]) -> dict[str, object]:
    fields = {name: getattr(result, name) for name in ("log_z", "method", "exact", "warnings")}
    fields |= asked_fields(result, options)
    return fields if result.interval is None else {**fields, "interval": result.interval, **result.diagnostics}


def _log_z_rows(result: "hardplus.LogZ") -> dict[str, object]:
    standing = "exact" if result.exact else f"proved to be within {shortened(result.error_bound, upward=True)}"
    if result.interval is not None:
        standing = f"an estimate with a {result.level:.0%} interval"
    return {
        "log Z": estimated(result.value, result.interval, 15),
        # For a formula, Z is the number of solutions.
        "Z": f"{math.exp(result.value):.8g}" if result.interval is None and abs(result.value) < 700 else None,
        **evidence_rows(result.log_evidence_probability),
        "method": f"{result.method}, {standing}",
        "route": result.route,
        "seed": result.seed,
    }
