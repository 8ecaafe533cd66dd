"""Decides where work runs. Results come back in the order asked, so they do not depend on the place."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeVar

from threadpoolctl import ThreadpoolController

from hardplus._core.errors import InputError
from hardplus._support.arguments import whole_number

Item = TypeVar("Item")
Result = TypeVar("Result")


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
    from hardplus._exact.cluster import Cluster

    cluster = Cluster(threads, workers, scheduler)
    try:
        yield cluster
    finally:
        cluster.close()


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
                yield from in_order((pool.submit(function, item) for item in items), lambda: 4 * self.count)
            finally:
                # A thread that is compiling a kernel would keep Ctrl-C waiting for seconds.
                pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


@cache
def _libraries() -> Any:
    return ThreadpoolController()


def in_order(futures: Iterable[Any], window: Callable[[], int]) -> Iterator[Any]:
    """Yield the futures' results, drawing only a few futures ahead."""
    queued: deque[Any] = deque()
    for future in futures:
        queued.append(future)
        if len(queued) > window():
            yield queued.popleft().result()
    while queued:
        yield queued.popleft().result()
