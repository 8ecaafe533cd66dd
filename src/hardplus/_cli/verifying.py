"""The commands that check a model against a target: verify and report."""

import re
from dataclasses import asdict
from typing import Any

import click

import hardplus
from hardplus._cli.options import claim_options, ground_state_option, json_option
from hardplus._cli.output import EXIT_CODES, print_result, proof_rows
from hardplus._cli.targets import TARGET_HELP, takes_target
from hardplus._cli.terminal import progress_bar
from hardplus._support.wording import as_pairs, shortened


@click.command("verify", epilog=TARGET_HELP)
@click.argument("model")
@takes_target(required=False)
@claim_options
@ground_state_option
@click.option("--threads", type=int, help="Use no more than this. It never changes the result.")
@json_option
def verify_command(model: str, target: "str | hardplus.Target | None", as_json: bool, **options: Any) -> int:
    """Prove or refute that MODEL represents TARGET.

    Without TARGET, it checks the target and the claim that MODEL carries.

    \b
    Examples:
      hardplus verify parity.safetensors
      hardplus verify parity.safetensors parity:64 --eps 1e-6
      hardplus verify converted.safetensors original.npz --eps 0.1
    """
    with progress_bar("Checking") as progress:
        result = hardplus.verify(model, target, progress=progress, **options)
    state = None if result.counterexample is None else "".join(map(str, result.counterexample))
    grounds = {"by" if result.verdict == "proved" else "because": result.reason, "counterexample": state}
    grounds["values"] = as_pairs(result.values)
    print_result(
        as_json, _fields(result), _verdict_rows(result) | grounds | _question_rows(result, is_carried=target is None)
    )
    return EXIT_CODES[result.verdict]


def _image_shape(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int] | str | None:
    if sides := re.fullmatch(r"([0-9]{1,9})[x,]([0-9]{1,9})", text):
        return int(sides[1]), int(sides[2])
    if text not in ("auto", "none"):
        raise click.BadParameter(f"expected rows and columns such as 28x28, auto or none, not {text!r}.")
    return None if text == "none" else text


@click.command("report", epilog=TARGET_HELP)
@click.argument("model")
@takes_target(required=False, metavar="[TARGET|DATA]")
@click.option("-o", "--output", required=True, metavar="FILE.html", help="The page to write.")
@claim_options
@ground_state_option
@click.option(
    "--image-shape",
    default="auto",
    callback=_image_shape,
    metavar="ROWSxCOLUMNS|auto|none",
    help="Draw each hidden unit's weights as an image.  [default: auto]",
)
@click.option("--seed", type=int, default=0, help="For the samples and the chains.  [default: 0]")
@json_option
def report_command(
    model: str, target: "str | hardplus.Target | None", output: str, as_json: bool, **options: Any
) -> None:
    """Write a page with pictures about MODEL, and how it meets TARGET or the target that it carries.

    A trained model's page has its log Z, its likelihood of the rows of DATA, samples, and the use of its hidden units.
    The exit code is 0 once the page is written, whatever verdict is on it.

    \b
    Examples:
      hardplus report parity.safetensors -o parity.html
      hardplus report trained.npz test.csv -o trained.html
    """
    with progress_bar("Reporting") as progress:
        result = hardplus.report(model, target, output=output, progress=progress, **options)
    checked = result.verification
    fields = {"verdict": None} if checked is None else {**_fields(checked), "lower_bound": result.lower_bound}
    summary: dict[str, object] = {"verdict": "none, as there is no target"} if result.log_z is None else {}
    if checked is not None:
        is_carried = target is None or result.mean_log_likelihood is not None
        summary = _verdict_rows(checked) | _question_rows(checked, is_carried=is_carried)
    if result.log_z is not None:
        fields |= {key: getattr(result, key) for key in ("log_z", "mean_log_likelihood", "exact")}
        standing = "exact" if result.exact else "estimated"
        for label, value in (("log Z", result.log_z), ("log-likelihood", result.mean_log_likelihood)):
            summary[label] = None if value is None else f"{value:.10g} ({standing})"
    print_result(as_json, {**fields, "path": output, "warnings": result.warnings}, {**summary, "written to": output})


def _fields(result: "hardplus.Verification") -> dict[str, Any]:
    return asdict(result) | {"values": result.values and {str(label): each for label, each in result.values.items()}}


def _verdict_rows(result: "hardplus.Verification") -> dict[str, object]:
    label = "shortfall" if str(result.claim).startswith("margin") else "error"
    least = shortened(result.least_error, upward=False)
    return proof_rows(result) | {label: least and f"at least {least}"}


def _question_rows(result: "hardplus.Verification", *, is_carried: bool) -> dict[str, object]:
    return {"carried target" if is_carried else "target": result.target, "claim": result.claim}
