"""Gathers the commands. Each module of this package adds those that it defines."""

import importlib
import pkgutil
from pathlib import Path

import click

import hardplus
from hardplus._cli.output import keep_clear_of


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(hardplus.__version__, prog_name="hardplus")
def commands() -> None:
    """Compile, prove and exactly evaluate restricted Boltzmann machines.

    \b
    Example, counting a formula's solutions:
      hardplus compile formula.cnf -o formula.safetensors
      hardplus logz formula.safetensors

    Exit codes: 0 done or proved, 1 refuted, 2 bad input, 3 unknown or not found.
    """


for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    for _member in list(vars(importlib.import_module(f"{__package__}.{_module.name}")).values()):
        if type(_member) is click.Command:
            commands.add_command(_member)
            for _option in _member.params:
                if _option.name == "output":
                    _option.callback = keep_clear_of
