"""Runs solvers side by side, each in a child process, since nothing short of killing them is sure to stop them.

This module is the child's program. It reads a function from standard input, and writes all that the function reports.
"""

import faulthandler
import os
import pickle
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import IO, Any, Literal, NamedTuple

from hardplus._core.errors import HardplusError
from hardplus._support.budget import Budget

_SECONDS_BETWEEN_LOOKS = 0.05
# A child whose parent is gone, and which has not noticed, ends so long after the time limit.
_GRACE_SECONDS = 5.0


class Entrant(NamedTuple):
    name: str
    # It is called with a function that takes its reports. It must pickle.
    run: Callable[[Callable[[Any], None]], None]
    # It starts only if the race lasts so long, or if the others have all left it.
    delay: float = 0.0


class Event(NamedTuple):
    name: str
    kind: Literal["report", "finished", "gave up", "failed"]
    value: Any = None


def race(entrants: Sequence[Entrant], budget: Budget, threads: int | None) -> Generator[Event, None, None]:
    """Yield what the entrants do, until all have ended or the time is up. Closing the iterator kills them."""
    events: SimpleQueue[Event] = SimpleQueue()
    waiting, running, started = sorted(entrants, key=lambda each: each.delay), 0, time.monotonic()
    cores = _some_cores(threads)
    with ExitStack() as children:
        while (waiting or running) and budget.left:
            budget.record(0.0)
            if waiting and (not running or waiting[0].delay <= time.monotonic() - started):
                _start(waiting.pop(0), budget.left, cores, events, children)
                running += 1
                continue
            with suppress(Empty):
                yield (event := events.get(timeout=min(budget.left, _SECONDS_BETWEEN_LOOKS)))
                running -= event.kind != "report"


def _some_cores(threads: int | None) -> list[int]:
    """Return the cores that the children are to share, if they may not have all. Other runs should get others."""
    cores = list(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    return random.SystemRandom().sample(cores, threads) if threads and threads < len(cores) else []


def _start(entrant: Entrant, seconds: float, cores: list[int], events: SimpleQueue[Event], children: ExitStack) -> None:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    command, pipe = [sys.executable, "-P", "-m", __name__, str(seconds + _GRACE_SECONDS)], subprocess.PIPE
    # In a group of its own, it does not get a terminal's Ctrl-C, which python-sat would meet in its own way.
    child = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=environment, process_group=0
    )
    children.callback(child.wait)
    children.callback(child.kill)
    if cores:
        os.sched_setaffinity(child.pid, cores)
    threading.Thread(target=_listen, args=(entrant.name, pickle.dumps(entrant.run), child, events), daemon=True).start()


def _listen(name: str, request: bytes, child: "subprocess.Popen[bytes]", events: SimpleQueue[Event]) -> None:
    assert child.stdin is not None
    assert child.stdout is not None
    try:
        with child.stdin, child.stdout:
            child.stdin.write(request)
            child.stdin.flush()
            while (event := Event(name, *pickle.load(child.stdout))).kind == "report":
                events.put(event)
    except (OSError, EOFError, pickle.UnpicklingError):
        event = Event(name, "failed", f"it ended with status {child.wait()}, and may be short of memory")
    events.put(event)


def _serve(output: IO[bytes]) -> None:
    def send(*event: object) -> None:
        output.write(pickle.dumps(event))
        output.flush()

    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    try:
        run = pickle.load(sys.stdin.buffer)
        threading.Thread(target=end_with_parent, daemon=True).start()
        run(lambda value: send("report", value))
        send("finished")
    except HardplusError as error:
        send("gave up", str(error))
    except Exception as error:
        send("failed", repr(error))


if __name__ == "__main__":
    faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
    with os.fdopen(os.dup(1), "wb") as answers:
        # Solvers print remarks of their own.
        os.dup2(2, 1)
        _serve(answers)
