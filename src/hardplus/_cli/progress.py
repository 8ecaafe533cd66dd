"""Shows that long work is under way, on a terminal only."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from hardplus._support.budget import Progress

# A bar that lasted any less would only flicker.
_QUIET_SECONDS = 0.7


@contextmanager
def progress_bar(label: str) -> Iterator[Progress | None]:
    """Show the time gone, and once the work reports on itself, its share done and the time left."""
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
        yield lambda done, total: bar.update(task, completed=done, total=total, description="left")
    finally:
        timer.cancel()
        if timer.is_alive():
            timer.join()
        if bar.live.is_started:
            bar.stop()
