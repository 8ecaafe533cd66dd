"""The commands that learn from rows of data."""

from typing import Any

import click

import hardplus
from hardplus._cli.options import json_option, seed_option, threads_option
from hardplus._cli.output import estimated, model_rows, print_result
from hardplus._cli.targets import TARGET_HELP, takes_model_or_target
from hardplus._cli.terminal import progress_bar
from hardplus._support.wording import counted

_JSON_KEYS = (
    *("visible", "hidden", "rows", "method", "mean_log_likelihood", "validation_log_likelihood", "exact"),
    *("interval", "validation_interval", "weight_decay", "steps", "stopped", "seed", "path", "warnings"),
)
_METHODS = {"exact": "exact gradients", "pcd": "persistent contrastive divergence"}
_ENDS = {
    "converged": "it converged",
    "validation": "the validation rows gained no more",
    "limit": "its time was up; a larger --time-limit may gain more",
    "interrupted": "it was interrupted",
}


@click.command("train")
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--hidden", type=int, metavar="M", help="The number of hidden units.  [default: 16, or those of --start]")
@click.option(
    "--method",
    default="auto",
    metavar="auto|exact|pcd",
    help="Exact gradients, or those of Gibbs chains. auto is exact up to about 22 units in the smaller layer.",
)
@click.option("--validation", metavar="DATA", help="Keep the model that is likeliest on these rows, and stop early.")
@click.option("--start", metavar="MODEL", help="Go on from this model, with units added up to --hidden.")
@click.option("--weight-decay", type=float, help="The penalty on the squared weights.  [default: inferred from DATA]")
@click.option(
    "--time-limit",
    type=float,
    metavar="SECONDS",
    help="Train for this long at most, by the clock.  [default: about a minute of counted work]",
)
@click.option("--seed", type=int, default=0, help="Without a time limit, it decides the model.  [default: 0]")
@threads_option
@json_option
def train_command(data: str, as_json: bool, **options: Any) -> None:
    """Learn a model of DATA, rows of bits as text or .npy. Ctrl-C keeps the best model so far.

    \b
    Example:
      hardplus train train.csv --hidden 20 --validation valid.csv -o trained.safetensors
      hardplus score trained.safetensors test.csv
    """
    note = [""]

    def show(likelihood: float) -> None:
        note[0] = f" at most, {'validation ' * (options['validation'] is not None)}log-likelihood {likelihood:.4f}"

    with progress_bar("Training", lambda: note[0]) as progress:
        result = hardplus.train(data, progress=progress, on_score=show, **options)
    held_out = result.validation_log_likelihood
    summary = {
        "data": counted(result.rows, "row"),
        **model_rows(result.model),
        "method": f"{_METHODS[result.method]}, with a weight decay of {result.weight_decay:.3g}",
        "stopped": f"after {counted(result.steps, 'step')}, since {_ENDS[result.stopped]}",
        "log-likelihood": estimated(result.mean_log_likelihood, result.interval, 8),
        "on validation": None if held_out is None else estimated(held_out, result.validation_interval, 8),
        "scored": "exactly" if result.exact else "by AIS, with a 95% interval",
        "written to": result.path,
    }
    print_result(as_json, {key: getattr(result, key) for key in _JSON_KEYS} | {"log_z": result.log_z.value}, summary)


@click.command("impute", epilog=TARGET_HELP)
@takes_model_or_target
@click.argument("data")
@click.option("-o", "--output", required=True, metavar="FILE", help="The .npy, .csv, .tsv or .txt file to write.")
@click.option(
    "--method", default="auto", metavar="auto|exact|gibbs", help="auto runs chains only where sums are out of reach."
)
@click.option(
    "--time-limit",
    type=float,
    metavar="SECONDS",
    help="The most that exact sums may cost, and the work to spend on chains.  [default: 600, or 3600 for exact; 30]",
)
@seed_option
@threads_option
@json_option
def impute_command(target: "str | hardplus.Target", data: str, as_json: bool, **options: Any) -> None:
    """Write DATA with each missing cell's probability of being 1, given the rest of its row, under MODEL or TARGET.

    A missing cell is empty, ?, NA or NaN.

    \b
    Example:
      hardplus impute trained.safetensors survey.csv -o filled.csv
    """
    with progress_bar("Filling in rows") as progress:
        result = hardplus.impute(target, data, progress=progress, **options)
    keys = "rows", "missing", "method", "exact", "standard_error", "seed", "path", "warnings"
    summary = {
        "rows": result.rows,
        "missing cells": result.missing,
        "method": "exact" if result.exact else f"Gibbs chains, with a standard error near {result.standard_error:.2g}",
        "seed": result.seed,
        "written to": result.path,
    }
    print_result(as_json, {key: getattr(result, key) for key in keys}, summary)
