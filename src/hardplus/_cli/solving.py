"""The commands that answer in a problem's own variables."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import click

import hardplus
from hardplus._cli.options import given_option, json_option, seed_option
from hardplus._cli.output import NOT_FOUND, print_result
from hardplus._cli.targets import TARGET_HELP, takes_target
from hardplus._cli.terminal import progress_bar
from hardplus._support.wording import printable

# With more plain bits than this, only those that are 1 are listed.
_MOST_BITS_SHOWN = 12
_MOST_BROKEN_SHOWN = 3


@click.command("solve", epilog=TARGET_HELP)
@takes_target()
@click.option(
    "--method",
    default="auto",
    metavar="auto|exact|anneal",
    help="exact works on the target, and anneal on the compiled model. auto is exact, with the annealer beside it.",
)
@given_option
@click.option(
    "--time-limit",
    type=float,
    metavar="SECONDS",
    help="Search this long, and then give the best so far, as Ctrl-C does.  [default: 20, and 3600 for exact]",
)
@seed_option
@click.option("--threads", type=int, help="Use no more cores than this.  [default: all]")
@json_option
def solve_command(target: "str | hardplus.Target", as_json: bool, **options: Any) -> int:
    """Find the best state that meets the constraints of TARGET.

    TARGET may be a model that carries one. The exit code is 0 for a feasible answer, 3 if none was found, and 2 if
    there is none; the error then names constraints that conflict.

    \b
    Examples:
      hardplus solve problem.wcnf
      hardplus solve multiplier:8 --given product=60491
      hardplus solve formula.safetensors --method anneal --time-limit 5
    """
    with progress_bar("Solving") as progress:
        result = hardplus.solve(target, progress=progress, **options)
    problem, values = result.target, _by_name(result.target, result.values)
    fields = {"target": problem.description, "values": values}
    fields |= {
        key: getattr(result, key) for key in ("objective", "feasible", "optimal", "method", "route", "seed", "warnings")
    }
    summary = {
        "target": problem.description,
        "answer": _verdict(result),
        **_objective_row(problem, result.objective),
        "method": result.method + f", by {result.route}" * (result.method == "exact" and result.feasible),
        "seed": result.seed,
    }
    print_result(as_json, fields, summary)
    if values and not as_json:
        _print_values(problem, values)
    return 0 if result.feasible else NOT_FOUND


@click.command("decode")
@click.argument("model")
@click.argument("samples")
@click.option("-o", "--output", metavar="FILE", help="A .csv or .tsv for each row's values, objective and feasibility.")
@json_option
def decode_command(model: str, samples: str, output: str | None, as_json: bool) -> None:
    """Turn reads of MODEL into its problem's variables, and check each.

    SAMPLES has bits or spins: text, a .npy, or the JSON of a dimod SampleSet. Columns are matched by name, and those
    of hidden units are skipped.

    \b
    Example:
      hardplus decode formula.safetensors reads.csv -o checked.csv
    """
    with progress_bar("Decoding") as progress:
        result = hardplus.decode(model, samples, output=output, progress=progress)
    problem, best = result.target, result.best
    values = None if best is None else _by_name(problem, best.values)
    fields = {
        "target": problem.description,
        "rows": result.rows,
        "feasible": result.feasible,
        "best": best and {"values": values, "objective": best.objective, "row": best.row},
        "broken": {str(label): count for label, count in result.broken.items()},
        "path": output,
        "warnings": result.warnings,
    }
    summary = {
        "target": problem.description,
        "reads": f"{result.rows:,}, of which {result.feasible:,} feasible",
        "broken first": "; ".join(
            f"{label} in {count:,}" for label, count in islice(result.broken.items(), _MOST_BROKEN_SHOWN)
        )
        or None,
        "best": best and f"row {best.row + 1:,}",
        **_objective_row(problem, best.objective if best else None),
        "written to": output,
    }
    print_result(as_json, fields, summary)
    if values and not as_json:
        _print_values(problem, values)


def _verdict(result: "hardplus.Solution") -> str:
    if not result.feasible:
        return "not found: no feasible state was reached, though there may be one; a longer --time-limit may tell"
    if not result.target._objective.parts:
        return "feasible"
    return "feasible and optimal" if result.optimal else "feasible, and the best found; it is not proved optimal"


def _objective_row(problem: "hardplus.Target", value: float | None) -> dict[str, object]:
    objective = problem._objective
    if value is None or not objective.parts:
        return {}
    sense = "maximised" if objective.sign > 0 else "minimised"
    return {"objective": f"{value} ({f'the {objective.name}, ' * (objective.name != 'objective')}{sense})"}


def _by_name(problem: "hardplus.Target", values: Mapping[Any, Any] | None) -> dict[str, Any] | None:
    return None if values is None else dict(zip(problem._codebook.names, values.values(), strict=True))


def _print_values(problem: "hardplus.Target", values: Mapping[str, Any]) -> None:
    bits = [each.name for each in problem.variables if each.values == range(2)]
    folded = set(bits) if len(bits) > _MOST_BITS_SHOWN else set()
    rows = {name: value for name, value in values.items() if name not in folded}
    click.echo()
    width = max(map(len, map(printable, rows)), default=0)
    for name, value in rows.items():
        click.echo(f"{printable(name):<{width}} = {printable(str(value))}")
    if folded:
        ones = [name for name in bits if values[name]]
        click.echo(printable(f"{len(ones)} of {len(bits)} bits are 1" + ": " * bool(ones) + " ".join(ones)))
