"""Decides where work runs: on threads, or on Dask workers. Results come back in the order asked, wherever that is."""

import logging
import operator
import os
import pickle
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from multiprocessing import resource_tracker
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from hardplus._core.errors import InputError, LimitError
from hardplus._support.arguments import require, whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_WORKER_WAIT_SECONDS = 60
_RECOUNT_SECONDS = 5
# Nobody reads a private cluster's diagnostics, and they take a few per cent of its cores.
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.tick.interval": "500ms",
}


class Executor(Protocol):
    @property
    def cores(self) -> int:
        """How many items make progress at once."""

    @property
    def batch_seconds(self) -> float:
        """How long an item should take, so that handing it over costs little."""

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """Yield the results in order. The function is sent once, must pickle, and may see an item twice."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def open_executor(
    threads: int | None = None, workers: int | None = None, scheduler: str | None = None
) -> Iterator[Executor]:
    """Check a caller's options, and yield what they ask for. A cluster starts on first use."""
    threads = None if threads is None else whole_number(threads, "threads", 1)
    workers = None if workers is None else whole_number(workers, "workers", 1)
    if workers is None and scheduler is None:
        yield Threads(threads or available_cores())
        return
    if workers is not None and scheduler is not None:
        raise InputError("workers starts a cluster and scheduler joins one: give only one of them")

    with ExitStack() as resources:
        yield Cluster(threads, workers, scheduler, resources)


@dataclass(frozen=True)
class Threads:
    count: int
    batch_seconds = 0.02

    @property
    def cores(self) -> int:
        return min(self.count, available_cores())

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        # BLAS gets one thread, as on a Dask worker. More would compete with ours, and could change the order of a sum.
        with _libraries().limit(limits=1, user_api="blas"):
            if self.count == 1:
                yield from map(function, items)
                return
            pool = ThreadPoolExecutor(self.count)
            try:
                yield from _in_order((pool.submit(function, item) for item in items), lambda: 4 * self.count)
            finally:
                # A thread that is compiling a kernel would keep Ctrl-C waiting for seconds.
                pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def _in_order(futures: Iterable[Any], window: Callable[[], int]) -> Iterator[Any]:
    """Yield the futures' results, drawing only a few futures ahead."""
    queued: deque[Any] = deque()
    for future in futures:
        queued.append(future)
        if len(queued) > window():
            yield queued.popleft().result()
    while queued:
        yield queued.popleft().result()


class Cluster:
    """Dask workers: new ones on loopback, or those of a scheduler. `resources` closes whatever it opens."""

    batch_seconds = 1.0

    def __init__(self, threads: int | None, workers: int | None, scheduler: str | None, resources: ExitStack) -> None:
        if scheduler is not None and not (isinstance(scheduler, str) and scheduler.strip()):
            raise InputError(f"scheduler must be an address such as tcp://127.0.0.1:8786, not {scheduler!r}")
        self._dask = require("distributed", "cluster", "a cluster")
        self._workers, self._scheduler = workers, scheduler
        self._threads = threads or max(1, available_cores() // (workers or 1))
        self._resources = resources
        self._slots, self._counted_at = 0, -float("inf")

    @property
    def cores(self) -> int:
        if self._workers is None:
            return self._count_slots()
        return min(self._workers * self._threads, available_cores())

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        client = self._client
        try:
            # A task, since the scheduler can make that again when a worker dies, and scattered data it cannot.
            shared = client.submit(pickle.loads, pickle.dumps(function), pure=False)
            futures = (client.submit(operator.call, shared, item, pure=False) for item in items)
            yield from _in_order(futures, lambda: 4 * self._count_slots())
        except self._dask.KilledWorker as error:
            raise LimitError("the same piece of work killed several workers: they may be short of memory") from error
        except (CancelledError, OSError, self._dask.client.ClosedClientError) as error:
            raise LimitError("lost the connection to the scheduler") from error

    def _count_slots(self) -> int:
        """Return the workers' threads. Workers come and go, so count again now and then."""
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            self._slots = max(1, sum(self._client.nthreads().values()))
            self._counted_at = time.monotonic()
        return self._slots

    @cached_property
    def _client(self) -> Any:
        if self._workers is None:
            return self._join()
        with _ctrl_c_held_back():
            return self._start()

    def _start(self) -> Any:
        self._resources.enter_context(require("dask", "cluster", "a cluster").config.set(_QUIET))
        try:
            cluster = self._dask.LocalCluster(
                n_workers=self._workers,
                threads_per_worker=self._threads,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
        except RuntimeError as error:
            raise InputError(
                f"the workers did not start: {error} They import the main script, so a script must make this call "
                'under if __name__ == "__main__":'
            ) from error
        self._resources.enter_context(cluster)
        client = self._dask.Client(cluster, set_as_default=False)
        self._resources.callback(client.close)
        return client

    def _join(self) -> Any:
        try:
            client = self._dask.Client(self._scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {self._scheduler}: {error}") from error
        self._resources.callback(client.close)
        try:
            client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
        except TimeoutError as error:
            raise LimitError(f"the scheduler at {self._scheduler} has no workers") from error
        try:
            client.run(exec, "import hardplus", {})
        except ImportError as error:
            raise InputError(f"a worker of {self._scheduler} does not have hardplus installed") from error
        return client


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """A terminal interrupts the workers too, and a half-started cluster ends in pages of tracebacks.

    So Ctrl-C takes effect after the block, and the processes that start in it inherit a mask that keeps it from them.
    """
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "pthread_sigmask"):
        yield
        return
    # Starting it clears the mask.
    resource_tracker.ensure_running()
    pressed = threading.Event()
    handler = signal.signal(signal.SIGINT, lambda *_: pressed.set())
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if pressed.is_set():
        signal.raise_signal(signal.SIGINT)
