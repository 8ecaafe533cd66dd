"""Writes a file whole or not at all. Pipes, devices and standard output are written to as they are."""

import os
import secrets
import shutil
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hardplus._core.errors import InputError
from hardplus._formats.source import PathLike, check_path

# By default these end Python at once, without running any `finally`.
_FATAL_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_DESCRIPTORS = ("/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_temporaries: set[Path] = set()


def check_writable(path: PathLike) -> None:
    """Refuse a hopeless destination before any work goes into filling it."""
    check_path(path)
    with _blaming_output(path):
        if path != "-" and Path(path).is_dir():
            raise InputError("cannot write it: it is a folder", path)
        if is_stream(path):
            return
        with _temporary_beside(path) as (destination, temporary):
            if not destination.parent.is_dir():
                raise InputError("cannot write it: its folder does not exist", path)
            # Only trying tells: permissions say nothing of a read-only disk.
            temporary.touch(exist_ok=False)


def check_distinct(path: PathLike, source: object, cause: str) -> None:
    """Refuse to write over `source`, if that is a file."""
    with suppress(OSError):
        if isinstance(source, str | os.PathLike) and Path(path).is_file() and Path(path).samefile(source):
            raise InputError(cause, path)


@contextmanager
def open_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a stream, which may be unable to seek. It becomes the file only if the block ends without an error."""
    with _blaming_output(path):
        if is_stream(path):
            # Standard output may be a socket, which cannot be opened by its name.
            with open(1, "wb", closefd=False) if is_standard_output(path) else Path(path).open("ab") as stream:
                yield stream
            return
        with _temporary_beside(path) as (destination, temporary):
            with temporary.open("xb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if destination.exists():
                shutil.copymode(destination, temporary)
            temporary.replace(destination)


def write_atomically(path: PathLike, data: bytes) -> None:
    with open_atomically(path) as stream:
        stream.write(data)


def is_standard_output(path: PathLike) -> bool:
    """Whether it is "-", or any name for the file or pipe that standard output goes to."""
    if path == "-":
        return True
    try:
        status = Path(path).stat()
        # Two writers to /dev/null, or to a terminal, spoil nothing.
        return os.path.samestat(status, os.fstat(1)) and not stat.S_ISCHR(status.st_mode)
    except OSError:
        return False


def is_stream(path: PathLike) -> bool:
    """Whether it is a device, a pipe or a file that is already open, all of which a rename would cut off."""
    if is_standard_output(path) or os.fspath(path).startswith(_DESCRIPTORS):
        return True
    try:
        return not stat.S_ISREG(Path(path).stat().st_mode)
    except OSError:
        return False


@contextmanager
def _blaming_output(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        name = "standard output" if path == "-" else path
        raise InputError(f"cannot write it: {error.strerror}", name) from error


@contextmanager
def _temporary_beside(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """Yield the file behind any links, and a name beside it that is free again afterwards, even after SIGTERM."""
    destination = Path(os.path.realpath(path))
    temporary = destination.parent / f".hardplus-{secrets.token_hex(8)}.tmp"
    # Only the main thread may set handlers, and those of the program that calls us stay.
    is_main_thread = threading.current_thread() is threading.main_thread()
    caught = [number for number in _FATAL_SIGNALS if is_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    try:
        _temporaries.add(temporary)
        for number in caught:
            signal.signal(number, _clean_up_and_end)
        yield destination, temporary
    finally:
        with suppress(OSError):
            temporary.unlink()
        _temporaries.discard(temporary)
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _clean_up_and_end(number: int, _frame: object) -> None:
    for temporary in list(_temporaries):
        with suppress(OSError):
            temporary.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
