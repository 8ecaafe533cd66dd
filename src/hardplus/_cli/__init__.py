"""The command line. It parses and prints; the work is in the public functions.

No module here imports NumPy before a command runs, so that `--help` answers at once.
"""

import atexit
import errno
import gc
import os
import sys
import traceback
import warnings
from contextlib import suppress
from threading import Event
from typing import NoReturn

import click

import hardplus
from hardplus._cli.bounding import bound_command
from hardplus._cli.comparing import compare_command, tradeoff_command
from hardplus._cli.compiling import compile_command
from hardplus._cli.converting import convert_command
from hardplus._cli.inference import logz_command, marginals_command, mode_command, score_command
from hardplus._cli.inspecting import inspect_command
from hardplus._cli.learning import impute_command, train_command
from hardplus._cli.output import (
    BAD_INPUT,
    NOT_FOUND,
    discard_output,
    keep_clear_of,
    print_error,
    print_warning,
    printing,
)
from hardplus._cli.sampling import sample_command
from hardplus._cli.solving import decode_command, solve_command
from hardplus._cli.terminal import watching_for_ctrl_c
from hardplus._cli.verifying import report_command, verify_command
from hardplus._core.errors import ConventionWarning, InputError, LimitError, PrecisionError, UnsatisfiableError

_COMMANDS = (
    bound_command,
    compare_command,
    compile_command,
    convert_command,
    decode_command,
    impute_command,
    inspect_command,
    logz_command,
    marginals_command,
    mode_command,
    report_command,
    sample_command,
    score_command,
    solve_command,
    tradeoff_command,
    train_command,
    verify_command,
)
_INTERNAL_ERROR, _INTERRUPTED, _CLOSED_PIPE = 70, 130, 141
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
# What a pipe, a socket or a file answers when it will take no more.
_WRITE_ERRORS = (errno.EPIPE, errno.ECONNRESET, errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EAGAIN, errno.EBADF)


@click.group(commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(hardplus.__version__, prog_name="hardplus")
def commands() -> None:
    """Compile, prove and exactly evaluate restricted Boltzmann machines.

    \b
    Example, counting a formula's solutions:
      hardplus compile formula.cnf -o formula.safetensors
      hardplus logz formula.safetensors

    Exit codes: 0 done or proved, 1 refuted, 2 bad input, 3 unknown or not found.
    """


for _option in (option for command in _COMMANDS for option in command.params if option.name == "output"):
    _option.callback = keep_clear_of


def main(arguments: list[str] | None = None) -> NoReturn:
    if arguments is None:
        # SciPy and numba make so many objects that collecting among them, and again at the exit, takes 0.4 s.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    with watching_for_ctrl_c() as pressed, warnings.catch_warnings(), printing():
        warnings.simplefilter("always", ConventionWarning)
        warnings.showwarning = lambda message, *_, **__: print_warning(str(message))
        try:
            code = _run(sys.argv[1:] if arguments is None else arguments, pressed)
        except KeyboardInterrupt:
            code = _INTERRUPTED
        except Exception as error:
            code = _report_unexpected(error)
        if code == _INTERRUPTED and pressed.is_set() and arguments is None:
            # All is cleaned up by now, but Python would wait for any thread that is still in a kernel or compiling one.
            os._exit(code)
    sys.exit(code)


def _run(arguments: list[str], pressed: Event) -> int:
    """Run a command, and turn each error that is raised on purpose into one line and an exit code."""
    as_json = "--json" in arguments
    try:
        return _invoke(arguments, pressed)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return BAD_INPUT
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "hardplus"
        print_error(f"{error.format_message()} See '{command} --help'.", as_json)
        return BAD_INPUT
    except InputError as error:
        conflict = error.conflict if isinstance(error, UnsatisfiableError) else None
        extra = {} if conflict is None else {"feasible": False, "conflict": list(map(str, conflict))}
        print_error(str(error), as_json, file=error.file, line=error.line, **extra)
        return BAD_INPUT
    except PrecisionError as error:
        print_error(str(error), as_json, verdict="unknown", achievable_eps=error.achievable_eps)
        return NOT_FOUND
    except (LimitError, MemoryError) as error:
        print_error("out of memory" if isinstance(error, MemoryError) else str(error), as_json)
        return NOT_FOUND
    except KeyboardInterrupt:
        print_error("interrupted", as_json)
        return _INTERRUPTED


def _invoke(arguments: list[str], pressed: Event) -> int:
    try:
        # Not commands.main(), which has exit codes and messages of its own.
        with commands.make_context("hardplus", list(arguments)) as context:
            return int(commands.invoke(context) or 0)
    except Exception:
        if pressed.is_set():
            raise KeyboardInterrupt from None
        raise


def _report_unexpected(error: Exception) -> int:
    if not (isinstance(error, OSError) and error.errno in _WRITE_ERRORS):
        # Python would exit with 1, which here means "refuted".
        traceback.print_exception(error)
        return _INTERNAL_ERROR
    with suppress(OSError):
        print_error(f"cannot write the output: {error.strerror}", as_json=False)
    discard_output()
    return _CLOSED_PIPE if isinstance(error, BrokenPipeError) else BAD_INPUT
