"""What a person at a terminal needs during long work: a progress bar, and a Ctrl-C that always stops it."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from traceback import walk_stack
from types import FrameType

from hardplus._support.budget import Progress

# A bar that lasted any less would only flicker.
_QUIET_SECONDS = 0.7
_RETRY_SECONDS = 0.05


@contextmanager
def progress_bar(label: str, note: Callable[[], str] = str) -> Iterator[Progress | None]:
    """Show the time gone, and once the work reports on itself, its share done, the time left and a note."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    from rich import progress as columns
    from rich.console import Console

    bar = columns.Progress(
        label,
        columns.BarColumn(),
        columns.TaskProgressColumn(),
        columns.TimeElapsedColumn(),
        columns.TimeRemainingColumn(),
        "{task.description}",
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )

    def show() -> None:
        # A Ctrl-C that this thread or the bar's took would not wake the main thread from a call that blocks.
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        bar.start()

    task, timer = bar.add_task("", total=None), threading.Timer(_QUIET_SECONDS, show)
    try:
        timer.start()
        with _first_notice(partial(bar.console.print, highlight=False)):
            yield lambda done, total: bar.update(task, completed=done, total=total, description=f"left{note()}")
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        if bar.live.is_started:
            bar.stop()


@contextmanager
def _first_notice(show: Callable[[str], None]) -> Iterator[None]:
    """Show why a job is slow to start, if the kernels say that they are being compiled."""
    logger = logging.getLogger("hardplus.kernels")

    class Once(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            logger.removeHandler(self)
            show(record.getMessage())

    logger.setLevel(logging.INFO)
    logger.addHandler(handler := Once())
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def watching_for_ctrl_c() -> Iterator[threading.Event]:
    """Yield whether it was pressed. A library may turn a KeyboardInterrupt into an error of its own."""
    pressed, usual_hook = threading.Event(), sys.unraisablehook
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed
        return

    def interrupt(_signal: int, frame: FrameType | None) -> None:
        pressed.set()
        # Compiled modules may swallow any exception while they load.
        if not any(caller.f_globals.get("__name__") == "importlib._bootstrap" for caller, _ in walk_stack(frame)):
            raise KeyboardInterrupt
        _press_again()

    def retry(unraisable: "sys.UnraisableHookArgs") -> None:
        # In a finalizer or in a callback from C, as while numba compiles, Python would print the exception and go on.
        if unraisable.exc_type is KeyboardInterrupt:
            _press_again()
        elif not pressed.is_set():
            usual_hook(unraisable)

    signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = retry
    try:
        yield pressed
    finally:
        sys.unraisablehook = usual_hook
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _press_again() -> None:
    def press() -> None:
        # Only a signal to the main thread itself wakes it from a call that blocks.
        if hasattr(signal, "pthread_kill") and (main := threading.main_thread().ident):
            signal.pthread_kill(main, signal.SIGINT)
        else:
            signal.raise_signal(signal.SIGINT)

    timer = threading.Timer(_RETRY_SECONDS, press)
    timer.daemon = True
    timer.start()
