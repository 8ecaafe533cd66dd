"""The command that draws samples."""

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
    tolerance_option,
)
from hardplus._cli.output import asked_fields, evidence_rows, print_result
from hardplus._cli.targets import TARGET_HELP, takes_model_or_target
from hardplus._cli.terminal import progress_bar
from hardplus._support.wording import shortened

_KEYS = "method", "exact", "warnings", "samples", "r_hat", "effective_size", "chains", "burn_in", "thin", "seed", "path"


@click.command("sample", epilog=TARGET_HELP)
@takes_model_or_target
@click.option("-n", "--count", type=int, required=True, help="The number of samples.")
@click.option("-o", "--output", required=True, metavar="FILE", help="A .npy of bits, or a .csv or .tsv of variables.")
@click.option(
    "--method",
    default="auto",
    metavar="auto|exact|gibbs|collapsed|tempering",
    help="auto is exact where that is in reach, and otherwise the first of the others that mixes.",
)
@given_option
@tolerance_option
@seed_option
@click.option("--chains", type=int, help="Independent Markov chains.  [default: 16, and 4096 on a GPU]")
@click.option("--burn-in", type=int, metavar="SWEEPS", help="Discard these first.  [default: until the chains mix]")
@click.option("--thin", type=int, metavar="SWEEPS", help="Between draws.  [default: until nearly independent]")
@click.option(
    "--time-limit",
    type=float,
    metavar="SECONDS",
    help="By estimate, and no deadline: the work of one core for chains to spend, or the most that exact draws may "
    "need.  [default: 30 for chains; 600 for exact draws, or 3600 if asked for]",
)
@threads_option
@device_option
@cluster_options
@json_option
def sample_command(target: "str | hardplus.Target", count: int, output: str, as_json: bool, **options: Any) -> None:
    """Draw visible states of MODEL or TARGET, and say whether to trust them.

    \b
    Example:
      hardplus sample formula.safetensors -n 1000 --given x1=1,x4=0 -o solutions.csv
    """
    with progress_bar("Sampling") as progress:
        result = hardplus.sample(target, count, output=output, keep_states=False, progress=progress, **options)
    fields = {name: getattr(result, name) for name in _KEYS} | asked_fields(result, options)
    # JSON has no infinity.
    fields["r_hat"] = None if result.r_hat == math.inf else result.r_hat
    summary: dict[str, object] = {"samples": f"{count:,}", "method": "exact, independent draws"}
    if not result.exact and result.error_bound is not None:
        distance = shortened(result.error_bound, upward=True)
        source = "a pruned sum" if result.method == "pruned" else "the model's target"
        summary["method"] = f"independent draws from {source}, within {distance} of the model in total variation"
    elif not result.exact:
        summary |= {
            "method": f"{result.method}, approximate",
            "chains": f"{result.chains:,}, with a burn-in of {result.burn_in:,} sweeps and {result.thin:,} a draw",
            "R-hat": None if result.r_hat is None else f"{result.r_hat:.3f}",
            "effective size": f"{result.effective_size:,.0f}",
        }
    print_result(
        as_json,
        fields,
        summary | evidence_rows(result.log_evidence_probability) | {"seed": result.seed, "written to": output},
    )
