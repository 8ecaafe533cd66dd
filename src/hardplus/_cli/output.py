"""Prints results, warnings and errors. Whatever a user may have named is escaped on the way."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import cast

import click

from hardplus._core.wording import printable

BAD_INPUT, NOT_FOUND, INTERNAL_ERROR, INTERRUPTED, CLOSED_PIPE = 2, 3, 70, 130, 141
EXIT_CODES = {"proved": 0, "refuted": 1, "unknown": NOT_FOUND}


def print_result(as_json: bool, fields: Mapping[str, object], summary: Mapping[str, object]) -> None:
    """Print `fields` as one JSON object, or else the rows of `summary` that are not None, and the warnings."""
    if as_json:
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
        click.echo(json.dumps({"error": message, **fields}))


def print_warning(message: str) -> None:
    # Not click.echo: a progress bar can keep clear only of what goes through sys.stderr.
    print(f"warning: {printable(message)}", file=sys.stderr, flush=True)
