"""The compile command."""

import sys
import time
from typing import Any

import click

import hardplus
from hardplus._cli.options import bare_option, claim_options, ground_state_option, json_option, threads_option
from hardplus._cli.output import ising_rows, mixing_fields, mixing_rows, model_rows, print_result, proof_rows
from hardplus._cli.targets import TARGET_HELP, takes_target
from hardplus._cli.terminal import progress_bar
from hardplus._support.wording import counted

_JSON_KEYS = (
    *("visible", "hidden", "activation", "max_weight"),
    *("verdict", "error_bound", "margin", "conditional", "lower_bound", "path", "warnings"),
    *("spins", "auxiliary", "max_degree", "max_coupling", "max_field", "gap", "scale", "penalty"),
)


@click.command("compile", epilog=TARGET_HELP)
@takes_target()
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@claim_options
@ground_state_option
@click.option("--bits", type=int, metavar="B", help="Whole couplings and fields in spins, of size below 2^(B-1).")
@click.option("--field-bits", type=int, metavar="B", help="The fields' own number of bits.")
@click.option("--max-degree", type=int, metavar="D", help="No spin has more than D couplings.")
@click.option("--penalty", type=float, metavar="P", help="Your own cost of a violation, in units of f.")
@click.option("--auxiliary", is_flag=True, help="Under --eps, add visible units for gates, carries and partial sums.")
@click.option("--activation", metavar="softplus|hardplus|threshold", help="[default: softplus; hardplus for hardware]")
@click.option(
    "--method",
    default="auto",
    metavar="auto|construct|fit|paper",
    help="auto takes the better of construct and fit; paper is the construction of Martens et al.  [default: auto]",
)
@click.option(
    "--optimize",
    default="units",
    metavar="units|weights|mixing",
    help="What to make small: the hidden units, the largest weight, or the relaxation time of Gibbs.  [default: units]",
)
@click.option("--max-units", type=int, help="Accept no more hidden units than this.")
@click.option("--max-weight", type=float, help="Accept no larger weight than this.")
@click.option(
    "--time-limit",
    type=float,
    metavar="SECONDS",
    help="Search this long for a better model. Ctrl-C keeps the best so far.",
)
@click.option("--best-effort", is_flag=True, help="Failing a proof, write the likeliest model of --max-units.")
@click.option("--seed", type=int, default=0, help="For the search.  [default: 0]")
@bare_option
@threads_option
@json_option
def compile_command(target: "hardplus.Target | str", output: str, as_json: bool, **options: Any) -> None:
    """Build a small model of TARGET and prove it.

    --bits, --field-bits, --max-degree and --penalty are for hardware, and imply --ground-state.

    \b
    Example:
      hardplus compile parity:64 --eps 1e-6 -o parity.safetensors
      hardplus compile multiplier:3 --max-weight 20 --time-limit 30 -o multiplier.safetensors
      hardplus compile multiplier:8 --bits 4 --max-degree 16 -o chip.safetensors
    """
    started = time.monotonic()

    def announce(model: "hardplus.RBM") -> None:
        found = f"{model.hidden} hidden units, weights up to {model.max_weight:.4g}"
        # Not click.echo: a progress bar can keep clear only of what goes through sys.stderr.
        print(f"{time.monotonic() - started:6.1f} s  proved with {found}", file=sys.stderr, flush=True)

    with progress_bar("Compiling") as progress:
        on_proved = announce if options["time_limit"] is not None and sys.stderr.isatty() else None
        result = hardplus.compile(target, output=output, progress=progress, on_proved=on_proved, **options)
    keys = _JSON_KEYS + ("kl_divergence", "total_variation") * (result.verdict == "unproved")
    fields = {"target": result.target.description} | {key: getattr(result, key) for key in keys}
    summary = {
        "target": result.target.description,
        **model_rows(result.model),
        **ising_rows(result),
        "scale": None if result.scale in (None, 1) else f"g is {result.scale:.6g} times f, plus a constant",
        "penalty": result.penalty and f"{result.penalty:.6g} for a violation, in units of f",
        "lower bound": counted(result.lower_bound, "hidden unit") if result.lower_bound else None,
        **proof_rows(result),
        **mixing_rows(result.relaxation_time),
        "KL divergence": None if result.kl_divergence is None else f"{result.kl_divergence:.6g} nats",
        "total variation": None if result.total_variation is None else f"{result.total_variation:.6g}",
        "written to": output,
        "note": result.note,
    }
    print_result(as_json, fields | mixing_fields(result.relaxation_time), summary)
