"""Compressed text and standard input, each unpacked once into a temporary file."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from .limits import TableError, check_limit, damaged_as_error, most_unpacked_from
from .unread_formats import START_BYTES, check_start

STANDARD_INPUT = Path("-")
SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar")
_BLOCK = 2**20
_NOT_TEXT: tuple[bytes, ...] = (
    b"PK\x03\x04",
    b"PAR1\x15",
    b"MATLAB 5.0",
    b"<stata_dta>",
    b"\xd0\xcf\x11\xe0",
)
_NOT_TEXT += (b"MATLAB 7.3", b"\x89HDF", b"FCS2.0 ", b"FCS3.0 ", b"FCS3.1 ", b"FCS3.2 ")


def _only_file(names: list[str]) -> str:
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    if len(names) != 1:
        raise LookupError(f"it holds {len(names):,} files. Unpack it first")
    return names[0]


def _from_zip(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    return archive.open(_only_file([m.filename for m in archive.infolist() if not m.is_dir()]))


@contextmanager
def _from_tar(file: IO[bytes]) -> Iterator[IO[bytes] | None]:
    with tarfile.open(fileobj=file, mode="r:") as archive:
        yield archive.extractfile(_only_file([m.name for m in archive if m.isfile()]))


# By first bytes, and in the order in which one may hold another.
_LAYERS: dict[bytes, tuple[str, Callable[[Any], Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh[1-9]1AY": ("bz2", bz2.open),
    rb"\xfd7zXZ\0": ("xz", lzma.open),
    rb"\x28\xb5\x2f\xfd": ("zstd", lambda file: pa.CompressedInputStream(file, "zstd")),
    rb"PK\x03\x04": ("zip", _from_zip),
    rb"(?s).{257}ustar(\x0000|  \0)": ("tar", _from_tar),
}


def is_packed(start: bytes) -> bool:
    return any(re.match(mark, start) for mark in _LAYERS)


def plain_name(path: Path) -> Path:
    """The path without the endings that compression added."""
    while path.suffix.lower() in SUFFIXES:
        path = path.with_suffix("")
    return path


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(START_BYTES)
    file.seek(0)
    return start


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    """The bytes of a text, in a file that can be read more than once."""
    with ExitStack() as stack:
        file: IO[bytes]
        if path == STANDARD_INPUT:
            file = stack.enter_context(tempfile.TemporaryFile())
            file.writelines(iter(lambda: sys.stdin.buffer.read(_BLOCK), b""))
        else:
            file = stack.enter_context(path.open("rb"))
        size = file.seek(0, io.SEEK_END)
        for mark, (kind, opener) in _LAYERS.items():
            if not re.match(mark, _start(file)):
                continue
            packed, file = file, stack.enter_context(tempfile.TemporaryFile())
            with damaged_as_error(path, f"one text packed with {kind}"):
                stream = stack.enter_context(opener(packed))
            while True:
                with damaged_as_error(path, f"one text packed with {kind}"):
                    block = stream.read(_BLOCK)
                if not block:
                    break
                file.write(block)
                # Against what has been read so far, so that a large file is refused early too.
                most = most_unpacked_from(min(size, packed.tell()))
                check_limit(file.tell(), most, "bytes of unpacked data", path)
        if not (start := _start(file)):
            raise TableError(f"{path} is empty.")
        check_start(path, start)
        if start.startswith(_NOT_TEXT) or is_packed(start):
            raise TableError(f"{path} holds no text. Save what it holds as a file, and give that.")
        yield file
