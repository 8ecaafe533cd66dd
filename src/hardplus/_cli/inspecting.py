"""The inspect command."""

import heapq

import click

import hardplus
from hardplus._cli.options import json_option
from hardplus._cli.output import ising_rows, mixing_fields, mixing_rows, model_rows, print_result
from hardplus._cli.terminal import progress_bar
from hardplus._support.wording import counted, shortened

_SHOWN_COUPLINGS = 40


@click.command("inspect")
@click.argument("model")
@click.option("--couplings", type=int, metavar="ORDER", help="List the interactions of up to ORDER visible units.")
@click.option("--mixing", is_flag=True, help="Give the exact relaxation time of block Gibbs, for a small model.")
@click.option("--entropy", is_flag=True, help="Give the entropy of the visible units, exactly or from exact samples.")
@json_option
def inspect_command(model: str, couplings: int | None, mixing: bool, entropy: bool, as_json: bool) -> None:
    """Show the size and shape of MODEL, and on request what it encodes and how it mixes.

    Couplings are the coefficients of the log-weight as a polynomial in bits that are 0 or 1.

    \b
    Example:
      hardplus inspect adder.safetensors --couplings 2 --mixing
    """
    with progress_bar("Inspecting"):
        result = hardplus.inspect(model, couplings=couplings, mixing=mixing, entropy=entropy)
    fields = {key: value for key, value in vars(result).items() if key not in ("couplings", "relaxation_time")}
    summary = {
        **model_rows(result),
        "nonzero weights": f"{result.nonzero_weights}, stored {'sparse' if result.sparse else 'dense'}",
        **ising_rows(result),
        "carried target": result.target or "none",
        "claim": result.claim,
        "proven gap": shortened(result.gap, upward=False),
        "sources": f"{counted(result.sources, 'earlier model')}, for 'hardplus verify'" if result.sources else None,
        "certificate": "present; 'hardplus verify' checks it" if result.has_certificate else "none",
        **mixing_rows(result.relaxation_time),
    }
    if error := result.entropy_standard_error:
        summary["entropy"] = f"{result.entropy:.6g} nats, with a standard error of {error:.2g}"
    elif entropy:
        summary["entropy"] = f"{result.entropy:.12g} nats"
    if result.couplings is not None and as_json:
        fields["couplings"] = [
            {"variables": variables, "names": [result.names[number - 1] for number in variables], "value": value}
            for variables, value in result.couplings.items()
        ]
    elif result.couplings is not None:
        summary |= _coupling_rows(result.couplings, result.names)
    print_result(as_json, fields | mixing_fields(result.relaxation_time), summary)


def _coupling_rows(couplings: dict[tuple[int, ...], float], names: tuple[str, ...]) -> dict[str, object]:
    shown = set(heapq.nlargest(_SHOWN_COUPLINGS, couplings, key=lambda variables: abs(couplings[variables])))
    more = f"; these are the {len(shown)} largest, and --json gives all" * (len(shown) < len(couplings))
    return {"couplings": f"{len(couplings)} not zero{more}"} | {
        "  " + (" * ".join(_label(names[number - 1]) for number in variables) or "(constant)"): f"{value: .6g}"
        for variables, value in couplings.items()
        if variables in shown
    }


def _label(name: str) -> str:
    return name if name.isidentifier() else ascii(name)
