"""The TARGET argument, and the options that say how to read it."""

import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

import hardplus
from hardplus._cli.options import together
from hardplus._formats.readers.table import FORMATS, USAGES

_Command = Callable[..., int | None]

_NAMES_HELP = textwrap.fill(USAGES, 78, initial_indent="  a name   ", subsequent_indent=" " * 11)
_FORMATS_HELP = "\n".join(f"  {row.name:<6} {' '.join(row.suffixes):<19} {row.summary}" for row in FORMATS.values())
TARGET_HELP = f"""\b
TARGET is one of:
  a file   in a format below, compressed or not, or - for standard input
{_NAMES_HELP}
  -e TEXT  an expression such as '2*a*b - c' or 'a + b + c <= 1'

\b
The formats of a TARGET:
{_FORMATS_HELP}"""

_target_options = together(
    click.option("--format", metavar="NAME", help="The format of TARGET's file, as listed below.  [default: detected]"),
    click.option("--beta", type=float, default=1.0, help="Costs and energies give f = -BETA * cost.  [default: 1]"),
    click.option("--pla-output", metavar="K", help="Take one output of a PLA, by its name or its index from 0."),
    click.option(
        "--encoding",
        default="auto",
        metavar="auto|binary|one-hot|domain-wall",
        help="How integers and categories become bits.  [default: auto, for each variable]",
    ),
    click.option(
        "--evidence",
        metavar="FILE|a=1,b=0|none",
        help="Forbid the states that disagree with these values.  [default: the .evid file beside a .uai]",
    ),
)


def takes_target(*, required: bool = True, metavar: str | None = None) -> Callable[[_Command], _Command]:
    """Give a command the argument `target`, from TARGET or -e, and the options of `load_target`."""

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def resolved(*, target: str | None, expression: str | None, **options: Any) -> int | None:
            if target is not None and expression is not None:
                raise click.UsageError("Give TARGET or -e EXPRESSION, not both.")
            if target is None and expression is None and required:
                raise click.UsageError(f"Missing argument '{metavar or 'TARGET'}', or -e EXPRESSION.")
            given = target if expression is None else hardplus.Target.from_expression(expression)
            return command(target=given, **options)

        return together(
            click.argument("target", required=False, metavar=metavar),
            click.option("-e", "--expression", metavar="TEXT", help="The target, in Python syntax over named bits."),
            _target_options,
        )(resolved)

    return decorate


takes_model_or_target = takes_target(metavar="MODEL|TARGET")
