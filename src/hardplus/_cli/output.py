"""Prints results, warnings and errors. Whatever a user may have named is escaped on the way."""

import errno
import io
import json
import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import cast

import click

import hardplus
from hardplus._support.wording import counted, printable, shortened

BAD_INPUT, NOT_FOUND = 2, 3
EXIT_CODES = {"proved": 0, "refuted": 1, "unknown": NOT_FOUND}

# A warning may be given while the work goes on, and stand in its result as well.
_warned: set[str] = set()


@contextmanager
def printing() -> Iterator[None]:
    """Set up the standard streams for one command."""
    _warned.clear()
    stdout = sys.stdout
    if isinstance(getattr(stdout, "buffer", None), io.FileIO):
        # Under PYTHONUNBUFFERED, Python drops whatever a write could not take. A buffer tries again, and so fails.
        stdout = open(stdout.fileno(), "w", encoding=stdout.encoding, closefd=False)  # noqa: SIM115
    for stream in (stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A name may have letters that the terminal's encoding lacks.
            stream.reconfigure(errors="backslashreplace")
    with redirect_stdout(stdout):
        yield


def keep_clear_of(_context: click.Context, _option: click.Parameter, output: str | None) -> str | None:
    """Where the file of `-o` is standard output, print everything else on standard error."""
    from hardplus._formats.atomic import is_standard_output

    if output is not None and is_standard_output(output):
        sys.stdout = sys.stderr
    return output


def print_result(as_json: bool, fields: Mapping[str, object], summary: Mapping[str, object]) -> None:
    """Print `fields` as one JSON object, or else the rows of `summary` that are not None, and the warnings."""
    if as_json:
        if sys.stdout is None:
            raise OSError(errno.EBADF, "standard output is closed")
        click.echo(json.dumps(fields, allow_nan=False))
        return
    rows = {printable(label): value for label, value in summary.items() if value is not None}
    width = max(map(len, rows))
    for label, value in rows.items():
        click.echo(f"{label:<{width}}  {printable(str(value))}")
    for warning in cast("Sequence[str]", fields.get("warnings", ())):
        print_warning(warning)


def print_error(message: str, as_json: bool, **fields: object) -> None:
    click.echo(f"error: {printable(message)}", err=True)
    if as_json:
        try:
            click.echo(json.dumps({"error": message, **fields}))
        except OSError:
            # The error may have been about this very stream, and one is enough.
            discard_output()


def discard_output() -> None:
    """Python flushes the standard streams once more on its way out, and would complain again of one that failed."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def print_warning(message: str) -> None:
    if message in _warned:
        return
    _warned.add(message)
    # Not click.echo: a progress bar can keep clear only of what goes through sys.stderr.
    print(f"warning: {printable(message)}", file=sys.stderr, flush=True)


def model_rows(model: "hardplus.RBM | hardplus.Inspection") -> dict[str, object]:
    return {
        "units": f"{model.visible} visible, {model.hidden} hidden ({model.activation})",
        "largest weight": f"{model.max_weight:.6g}",
    }


def proof_rows(result: "hardplus.Compilation | hardplus.Verification") -> dict[str, object]:
    is_proved = result.verdict == "proved"
    condition = ", conditional on some state being allowed (none is known)" * (is_proved and result.conditional)
    return {
        "verdict": result.verdict + condition,
        "proven error": shortened(result.error_bound, upward=True) if is_proved else None,
        "proven margin": shortened(result.margin, upward=False),
        "proven gap": shortened(result.gap, upward=False) if is_proved else None,
    }


def ising_rows(result: "hardplus.Compilation | hardplus.Inspection") -> dict[str, object]:
    if result.max_coupling is None:
        return {}
    auxiliary = f" ({result.auxiliary} auxiliary)" * bool(result.auxiliary)
    sizes = f"couplings to {result.max_coupling:.6g}, fields to {result.max_field:.6g}"
    return {"Ising form": f"{counted(result.spins, 'spin')}{auxiliary}, degree {result.max_degree}, {sizes}"}


def asked_fields(result: object, options: Mapping[str, object]) -> dict[str, object]:
    """Return the keys that --given and --tolerance add."""
    keys = {"given": ("evidence_probability", "log_evidence_probability"), "tolerance": ("error_bound",)}
    return {key: getattr(result, key) for option in keys if options.get(option) is not None for key in keys[option]}


def evidence_rows(log_probability: float | None) -> dict[str, object]:
    if log_probability is None:
        return {}
    is_a_float = log_probability > -700
    return {"p(evidence)": f"{math.exp(log_probability):.8g}" if is_a_float else f"e^{log_probability:.8g}"}


def mixing_rows(sweeps: float | None) -> dict[str, object]:
    if sweeps is None:
        return {}
    return {"relaxation time": f"{f'{sweeps:.4g}' if math.isfinite(sweeps) else 'over 1e250'} sweeps of block Gibbs"}


def mixing_fields(sweeps: float | None) -> dict[str, object]:
    """JSON has no infinity, so a time too long to compute is null."""
    return {} if sweeps is None else {"relaxation_time": sweeps if math.isfinite(sweeps) else None}


def estimated(value: float, interval: Sequence[float] | None, digits: int) -> str:
    return f"{value:.{digits}g}" if interval is None else f"{value:.4f} ({interval[0]:.4f} to {interval[1]:.4f})"
