"""The commands that measure distances: compare and tradeoff."""

import math
from dataclasses import asdict
from typing import Any

import click

import hardplus
from hardplus._cli.options import json_option, threads_option
from hardplus._cli.output import print_result
from hardplus._cli.targets import TARGET_HELP, takes_target
from hardplus._cli.terminal import progress_bar
from hardplus._support.wording import counted, shortened

_OF_SAMPLES = ("p_value", "misfits")
_OF_DISTRIBUTIONS = (
    *("kl_divergence", "reverse_kl_divergence", "total_variation", "fidelity"),
    *("forbidden_probability", "intervals", "level"),
)
_METHODS = {
    "enumerate": "exact, summed over every state",
    "list": "exact, summed over every allowed state",
    "identical": "exact, since the models differ only in their offsets",
    "sample": "estimated from {rows:,} exact samples of each side, with {level:.0%} intervals",
    "exact": "a permutation test against exact samples",
    "target": "a permutation test against chains that jump to exact samples of the model's target",
    "gibbs": "a permutation test against Gibbs chains from each row",
}
_SHOWN_MISFITS = 8


@click.command("compare", epilog=TARGET_HELP)
@click.argument("model")
@takes_target(metavar="OTHER")
@click.option(
    "--as",
    "kind",
    default="auto",
    metavar="auto|target|samples",
    help="What OTHER is. By default, rows of bits are samples, with or without counts.",
)
@click.option("--seed", type=int, default=0, help="For an estimate or a test.  [default: 0]")
@threads_option
@click.option(
    "--time-limit",
    type=float,
    metavar="SECONDS",
    help="Begin no exact work that is estimated to take longer.  [default: 600, and 60 for samples]",
)
@json_option
def compare_command(model: str, target: "str | hardplus.Target", as_json: bool, **options: Any) -> None:
    """Measure how far MODEL is from OTHER: a model, a TARGET, or samples.

    A model or a target gives divergences, in which constants do not count. Samples give a p-value, and where they
    do not fit. The exit code is 0 whatever the answer.

    \b
    Examples:
      hardplus compare student.safetensors teacher.npz
      hardplus compare trained.safetensors psi.txt
      hardplus compare model.safetensors reads.csv
    """
    with progress_bar("Comparing") as progress:
        result = hardplus.compare(model, target, progress=progress, **options)
    is_test = result.p_value is not None
    others = _OF_DISTRIBUTIONS if is_test else _OF_SAMPLES
    fields = {key: _finite(value) for key, value in asdict(result).items() if key not in others}
    rows = _test_rows(result) if is_test else result._in_words()
    method = _METHODS[result.method].format(rows=result.rows, level=result.level)
    print_result(as_json, fields, {**rows, "method": method, "other": result.other})


def _finite(value: Any) -> Any:
    """JSON has no infinity, so an infinite divergence, or end of an interval, is null."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return list(map(_finite, value))
    return None if value == math.inf else value


def _test_rows(result: "hardplus.Comparison") -> dict[str, object]:
    meaning = "the rows do not look like independent draws of the model" if result.misfits else "no misfit was found"
    rows: dict[str, object] = {"p-value": f"{result.p_value:.3g}: {meaning}"}
    for number, each in enumerate(result.misfits[:_SHOWN_MISFITS], start=1):
        expected = f"at most {each.expected:.3g}" if each.z_score is None else f"{each.expected:.4g}"
        distance = "" if each.z_score is None else f" ({each.z_score:+.1f} standard errors)"
        finding = f"{each.measure} {each.observed:.4g}, expected {expected}{distance}"
        rows[f"misfit {number}"] = f"{each.check}: {each.where}: {finding}"
    return rows


@click.command("tradeoff", epilog=TARGET_HELP)
@takes_target()
@click.option("-o", "--output", metavar="FILE", help="Write the plot to a .svg, .png or .pdf file.")
@click.option("--eps", type=float, multiple=True, help="An error to try. It may be repeated.  [default: 1 to 1e-4]")
@click.option("--activation", default="softplus", metavar="softplus|hardplus", help="[default: softplus]")
@click.option("--max-units", type=int, metavar="M", help="Accept no more hidden units, and lower the weights at M.")
@click.option("--time-limit", type=float, metavar="SECONDS", help="Search so long, or until Ctrl-C.  [default: 60]")
@click.option("--seed", type=int, default=0, help="For the search.  [default: 0]")
@json_option
def tradeoff_command(target: "str | hardplus.Target", eps: tuple[float, ...], as_json: bool, **options: Any) -> None:
    """Find how the error falls with the hidden units and the weights that a model of TARGET may have.

    Each error gets the smallest model and the smallest weights that are found and proved, beside a lower bound.

    \b
    Example:
      hardplus tradeoff ip:4 --time-limit 30 -o tradeoff.svg
    """
    with progress_bar("Searching") as progress:
        result = hardplus.tradeoff(target, eps=eps or None, progress=progress, **options)
    fields = {
        "target": result.target.description,
        **{
            key: [{name: getattr(each, name) for name in ("error_bound", "hidden", "max_weight")} for each in front]
            for key, front in (("by_units", result.by_units), ("by_weight", result.by_weight))
        },
        "lower_bounds": list(map(asdict, result.lower_bounds)),
        "max_units": result.max_units,
        "path": result.path,
        "warnings": result.warnings,
    }
    rows = {"target": result.target.description} | _tradeoff_rows(result) | {"written to": result.path}
    print_result(as_json, fields, rows)


def _tradeoff_rows(result: "hardplus.Tradeoff") -> dict[str, object]:
    def row(*cells: object) -> str:
        return "".join(f"{'-' if cell is None else cell:>12}" for cell in cells)

    rows: dict[str, object] = {"": row("units", "at least", "weight", "at least")}
    for floor in result.lower_bounds:
        units = next((each.hidden for each in result.by_units if each.error_bound <= floor.eps), None)
        weight = next((each.max_weight for each in result.by_weight if each.error_bound <= floor.eps), None)
        weights = shortened(weight, upward=True), shortened(floor.max_weight, upward=False)
        rows[f"eps = {floor.eps}"] = row(units, floor.hidden, *weights)
    return rows | {"weights": f"the largest, in a model of at most {counted(result.max_units, 'hidden unit')}"}
