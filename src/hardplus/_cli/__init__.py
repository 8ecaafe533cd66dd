"""The command line. It parses and prints; the work is in the public functions."""

import errno
import os
import sys
import traceback
import warnings
from contextlib import suppress
from threading import Event
from typing import NoReturn

import click

from hardplus._cli.commands import commands
from hardplus._cli.interrupts import watching_for_ctrl_c
from hardplus._cli.output import (
    BAD_INPUT,
    CLOSED_PIPE,
    INTERNAL_ERROR,
    INTERRUPTED,
    NOT_FOUND,
    print_error,
    print_warning,
    printing,
)
from hardplus._core.errors import ConventionWarning, InputError, LimitError, PrecisionError

# What a pipe, a socket or a file answers when it will take no more.
_WRITE_ERRORS = (errno.EPIPE, errno.ECONNRESET, errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EAGAIN, errno.EBADF)


def main(arguments: list[str] | None = None) -> NoReturn:
    with watching_for_ctrl_c() as pressed, warnings.catch_warnings(), printing():
        warnings.simplefilter("always", ConventionWarning)
        warnings.showwarning = lambda message, *_, **__: print_warning(str(message))
        try:
            code = _run(sys.argv[1:] if arguments is None else arguments, pressed)
        except KeyboardInterrupt:
            code = INTERRUPTED
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _WRITE_ERRORS:
                code = _abandon_output(error)
            else:
                # Python would exit with 1, which here means "refuted".
                traceback.print_exc()
                code = INTERNAL_ERROR
        if code == INTERRUPTED and pressed.is_set() and arguments is None:
            # All is cleaned up by now, but Python would wait for any thread that is still in a kernel or compiling one.
            os._exit(code)
    sys.exit(code)


def _abandon_output(error: OSError) -> int:
    with suppress(OSError):
        print_error(f"cannot write the output: {error.strerror}", as_json=False)
    # Python flushes once more on its way out, and would complain again.
    for stream in filter(None, (sys.stdout, sys.stderr)):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return CLOSED_PIPE if isinstance(error, BrokenPipeError) else BAD_INPUT


def _invoke(arguments: list[str], pressed: Event) -> int:
    try:
        # Not commands.main(), which has exit codes and messages of its own.
        with commands.make_context("hardplus", list(arguments)) as context:
            return int(commands.invoke(context) or 0)
    except Exception:
        if pressed.is_set():
            raise KeyboardInterrupt from None
        raise


def _run(arguments: list[str], pressed: Event) -> int:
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
        print_error(str(error), as_json, file=error.file, line=error.line)
        return BAD_INPUT
    except PrecisionError as error:
        print_error(str(error), as_json, verdict="unknown", achievable_eps=error.achievable_eps)
        return NOT_FOUND
    except LimitError as error:
        print_error(str(error), as_json)
        return NOT_FOUND
    except MemoryError:
        print_error("out of memory", as_json)
        return NOT_FOUND
    except KeyboardInterrupt:
        print_error("interrupted", as_json)
        return INTERRUPTED
