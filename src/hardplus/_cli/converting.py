"""The convert command."""

from typing import Any

import click

import hardplus
from hardplus._cli.options import bare_option, json_option
from hardplus._cli.output import model_rows, print_result
from hardplus._cli.terminal import progress_bar
from hardplus._formats.libraries.table import FORMATS
from hardplus._support.wording import printable, shortened

_MODEL_KEYS = ("visible", "hidden", "activation", "max_weight", "dtype")
_PROOF_KEYS = ("error_bound", "margin", "scale", "steps", "claim")
_FILE_KEYS = ("path", "format", "lost", "dropped_offset", "error_bound_without_offset", "notes", "warnings")
_FORMATS_HELP = "\n  ".join(
    ["\b\nFormats, which every command reads as MODEL:"]
    + [f"{row.name:<12} {row.endings[0]:<15} {row.summary}" for row in FORMATS.values()]
)


@click.command("convert", epilog=_FORMATS_HELP)
@click.argument("model")
@click.option("-o", "--output", required=True, metavar="OUT", help="The new model file, written only after a proof.")
@click.option("--to", metavar="softplus|hardplus|threshold", help="The new activation.  [default: unchanged]")
@click.option("--eps", type=float, help="Change g by at most EPS.  [default: 1e-3 for --to, no limit for rounding]")
@click.option("--margin", type=float, help="Instead, keep half of this margin wherever MODEL has it.")
@click.option(
    "--method",
    default="auto",
    metavar="auto|tangent|paper|swap|scale|recompile",
    help="How to change the activation; paper is the construction of Martens et al.  [default: auto]",
)
@click.option("--dtype", metavar="float64|float32|float16", help="Round to this type, and store it.")
@click.option("--bits", type=int, metavar="B", help="Round each tensor to signed fixed point of B bits.")
@click.option("--format", metavar="NAME", help="The format of OUT, not of MODEL.  [default: by its name]")
@click.option("--from", "source_format", metavar="NAME", help="The format of MODEL.  [default: by its content]")
@click.option(
    "--visible",
    callback=lambda _context, _option, text: None if text is None else [name.strip() for name in text.split(",")],
    metavar="NAME,...",
    help="In a bqm, ising or uai MODEL, the visible variables, or one of them.  [default: the first one's side]",
)
@click.option("--update", type=int, metavar="N", help="In an rbms MODEL, the update to read.  [default: the last]")
@click.option(
    "--netket",
    metavar="psi|psi-squared",
    help="What exp(g) is in a NetKet file. NetKet samples psi-squared.  [default: psi]",
)
@click.option("--hilbert", metavar="spin|qubit", help="The sites of a NetKet file.  [default: as its chains, or spin]")
@click.option("--total-sz", type=float, metavar="SZ", help="Keep a NetKet MODEL to the states of this total Sz.")
@click.option("--vartype", metavar="BINARY|SPIN", help="Of a bqm OUT.  [default: BINARY]")
@click.option("--hidden-prefix", metavar="TEXT", help="Put this before the hidden labels of a bqm OUT, to add BQMs.")
@bare_option
@json_option
def convert_command(model: str, output: str, as_json: bool, **options: Any) -> None:
    """Change MODEL's activation, numbers or format.

    The error bound is proved, for every state, and includes whatever the format of OUT loses.

    \b
    Examples:
      hardplus convert trained.h5 --vartype SPIN -o annealer.bqm
      hardplus convert rbm.npz --to hardplus --eps 0.1 --dtype float32 -o relu.safetensors
    """
    with progress_bar("Converting"):
        result = hardplus.convert(model, output=output, **options)
    kept = shortened(result.margin, upward=False)
    losses = {"offset": f"the offset {result.dropped_offset!r} (it moves ln Z, and no probability)"}
    summary = {
        **model_rows(result.model),
        "numbers": result.dtype,
        "steps": result.steps and ", ".join(f"{name} {step:g}" for name, step in result.steps.items()),
        "scaled by": f"{result.scale:g}" if result.scale != 1 else None,
        "proven error": shortened(result.error_bound, upward=True),
        "without offset": shortened(result.error_bound_without_offset, upward=True) if result.dropped_offset else None,
        "proven margin": kept and f"{kept}, wherever the source has {options['margin']:g}",
        "claim": f"{result.claim}, about its target" if result.claim and result.format == "safetensors" else None,
        "lost": ", ".join(map(losses.get, result.lost, result.lost)) or None,
        "written to": f"{output}, as {result.format}",
    }
    print_result(as_json, {key: getattr(result, key) for key in _MODEL_KEYS + _PROOF_KEYS + _FILE_KEYS}, summary)
    for note in () if as_json else result.notes:
        if note not in result.warnings:
            click.echo(f"note: {printable(note)}")
