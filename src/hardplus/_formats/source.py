"""Gets bytes, lines and arrays out of a file, and says where in it an error lies. Nothing is ever unpickled."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import math
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from hardplus._core.errors import InputError

PathLike = str | os.PathLike[str]
Lines = Iterator[tuple[int, str]]

STANDARD_INPUT = "standard input"
MAX_UNPACKED_BYTES = 1 << 30
MAX_LINE_LENGTH = 1 << 26
PICKLE_REFUSAL = (
    "this is a pickle, and opening one can run any code. If you trust it, open it in Python with its own "
    "library, and pass the estimator or state dict to hardplus.load"
)
_CHUNK_BYTES = 1 << 22
_OPENERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
COMPRESSED = tuple(_OPENERS)
_MAGIC = {b"\x1f\x8b\x08": ".gz", b"BZh": ".bz2", b"\xfd7zXZ\x00": ".xz"}
# What editors and the joining of files leave behind. Not splitlines(), which also breaks lines inside comments.
_REPLACEMENTS = {
    "\r\r\n": "\n",
    "\r\n": "\n",
    "\r": "\n",
    "\N{ZERO WIDTH NO-BREAK SPACE}": "",
    "\N{ZERO WIDTH SPACE}": "",
    "\N{MINUS SIGN}": "-",
}
_LINE = re.compile(r"\S[^\n]*")
# Text that is no Unicode is from Windows.
_AS_WINDOWS = "hardplus-cp1252"


@dataclass(frozen=True)
class Source:
    name: str
    data: bytes

    @property
    def suffix(self) -> str:
        return suffix_of(self.name)

    @property
    def is_text(self) -> bool:
        """Whether the file begins as text does."""
        return "\x00" not in _decode(self.data[:4096])

    @cached_property
    def text(self) -> str:
        text = _decode(self.data).rstrip("\x1a")
        if "\x00" in text:
            raise InputError("expected text, but this is a binary file", self.name)
        for old, new in _REPLACEMENTS.items():
            text = text.replace(old, new)
        return text

    def lines(self) -> Lines:
        """Yield each line that is not blank, with its number and without space at its ends."""
        text, number, position = self.text, 1, 0
        for line in _LINE.finditer(text):
            number += text.count("\n", position, line.start())
            position = line.end()
            if position - line.start() > MAX_LINE_LENGTH:
                raise InputError(f"the line is longer than the limit of {MAX_LINE_LENGTH:,}", self.name, number)
            yield number, line[0].rstrip()


def read_source(path: PathLike, limit: int | None = None) -> Source:
    """Read a file, or standard input for "-". Without a `limit` on bytes, only streams and unpacking have one."""
    check_path(path)
    name = STANDARD_INPUT if path == "-" else os.fspath(path)
    with blaming(name):
        data = _read_bytes(path, limit)
        for magic, suffix in _MAGIC.items():
            if data.startswith(magic):
                data = decompressed(data, suffix, limit or MAX_UNPACKED_BYTES)
                break
        if not data:
            raise InputError("the file is empty")
    return Source(name, data)


def check_path(path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a path, not {type(path).__name__}")


def suffix_of(name: PathLike) -> str:
    """Return the extension in lower case, less that of any compression."""
    path = Path(os.fspath(name).lower())
    return path.with_suffix("").suffix if path.suffix in _OPENERS else path.suffix


def _read_bytes(path: PathLike, limit: int | None) -> bytes:
    try:
        if path == "-":
            return b"".join(_chunks(sys.stdin.buffer, limit or MAX_UNPACKED_BYTES, "it holds"))
        with Path(path).open("rb") as stream:
            if not Path(path).is_file():
                return b"".join(_chunks(stream, limit or MAX_UNPACKED_BYTES, "it holds"))
            if limit is not None and Path(path).stat().st_size > limit:
                raise InputError(f"it holds more than the limit of {limit:,} bytes")
            return stream.read()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from error


def _chunks(stream: IO[bytes], limit: int, verb: str) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        if (size := size + len(chunk)) > limit:
            raise InputError(f"{verb} more than the limit of {limit:,} bytes")
        yield chunk


def decompressed(data: bytes, suffix: str, limit: int) -> bytes:
    try:
        with _OPENERS[suffix](io.BytesIO(data)) as stream:  # type: ignore[operator]
            # Measured first, so that a small file cannot fill the memory before it is refused.
            size = sum(map(len, _chunks(stream, limit, "it unpacks to")))
            stream.seek(0)
            return bytes(stream.read(size))
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"the compressed data is damaged: {error}") from error


def _rest_as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start :].decode("cp1252", errors="replace"), len(error.object)


codecs.register_error(_AS_WINDOWS, _rest_as_windows)


def _decode(data: bytes) -> str:
    # Not charset-normalizer, which takes short files of ASCII or UTF-8 for UTF-16 or Windows-1252.
    return data.decode(json.detect_encoding(data), errors=_AS_WINDOWS)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Put a file's name on any InputError that has none."""
    try:
        yield
    except InputError as error:
        if error.file is not None:
            raise
        raise InputError(error.cause, name, error.line) from error


def read_npy(data: bytes) -> NDArray[Any]:
    stream = io.BytesIO(data)
    try:
        is_old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        # Checked first, since NumPy allocates whatever the header asks for.
        declared, found = math.prod(shape) * dtype.itemsize, len(data) - stream.tell()
        if declared == found or dtype.hasobject:
            return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # a damaged header fails in tokenize, ast or dtype
        raise InputError(f"not a readable .npy array: {error}") from error
    if declared < found:
        raise InputError("more data follows the array than its header declares")
    raise InputError(
        f"not a readable .npy array: its shape {shape} needs more than its {found:,} bytes; is it truncated?"
    )


def unzip(data: bytes, kind: str) -> dict[str, bytes]:
    """Return the members of a zip archive, with any ".npy" taken off their names."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) <= MAX_UNPACKED_BYTES:
                return {member.filename.removesuffix(".npy"): _read_member(archive, member) for member in members}
    except Exception as error:  # zipfile passes on each decompressor's own errors
        raise InputError(f"damaged {kind} file: {error}") from error
    raise InputError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes")


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # Only these two, and only with a size given, stop at the size that the archive declares.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{member.filename!r} is neither stored nor deflated")
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)


class Archive(Mapping[str, Any]):
    """The arrays of an .npz. Each is parsed when it is asked for, so that a pickle beside the model does no harm."""

    def __init__(self, data: bytes) -> None:
        self._members = unzip(data, ".npz")
        if any(name.endswith("data.pkl") for name in self._members):
            raise InputError(PICKLE_REFUSAL)

    def __getitem__(self, name: str) -> Any:
        return read_npy(self._members[name])

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)
