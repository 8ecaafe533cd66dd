"""The bound command."""

from dataclasses import asdict
from decimal import ROUND_FLOOR, Context
from typing import Any

import click

import hardplus
from hardplus._cli.options import claim_options, json_option
from hardplus._cli.output import print_result
from hardplus._cli.targets import TARGET_HELP, takes_target
from hardplus._cli.terminal import progress_bar


@click.command("bound", epilog=TARGET_HELP)
@takes_target()
@claim_options
@click.option("--activation", default="softplus", metavar="softplus|hardplus|threshold", help="[default: softplus]")
@click.option("--max-weight", type=float, help="Consider only models with no larger weight. Biases stay free.")
@click.option("--max-output", type=float, help="Consider only models in which no hidden unit puts out more.")
@json_option
def bound_command(target: "str | hardplus.Target", as_json: bool, **options: Any) -> None:
    """Prove that TARGET needs at least so many hidden units.

    \b
    Examples:
      hardplus bound parity:16
      hardplus bound ip:20 --margin 1 --max-weight 1
    """
    with progress_bar("Bounding"):
        result = hardplus.bound(target, **options)
    fields = {
        "target": result.target.description,
        "lower_bound": result.lower_bound,
        "bounds": [asdict(bound) for bound in result.bounds],
        "warnings": result.warnings,
    }
    summary = {"target": result.target.description, "lower bound": _units(result.lower_bound)}
    for bound in sorted(result.bounds, key=lambda bound: (not bound.units, not bound.applies, -bound.units)):
        lead = _units(bound.units) if bound.applies else f"not counted, as it assumes more: {_units(bound.units)}"
        summary[bound.name] = f"{lead} ({bound.assumptions}): {bound.reason}" if bound.units else bound.reason
    print_result(as_json, fields, summary)


def _units(count: int) -> str:
    digits = f"{count:,}" if count < 10**15 else f"{Context(prec=3, rounding=ROUND_FLOOR).create_decimal(count):g}"
    return f"{digits} hidden unit{'s' * (count != 1)}"
