"""What a file's first bytes call for: unpacking it, or naming a format that is not read."""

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

START_BYTES = 4096
_EXPORT = "a format that kerneldg does not read. Save the table as CSV, xlsx or Parquet"

_R_DATA = "an R data file (RDS or RData)"
_R_START = rb"(RD[XAB][23]\n)?(X\n\0\0\0[\x02\x03]|A\n[23]\n\d{6}\n)"
_BINARY = {
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    _R_START: _R_DATA,
    rb"ARROW1\0|FEA1\0|\xff{4}..\0\0": "a Feather or Arrow file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"SQLite format 3\0": "an SQLite database",
    rb".{8}DUCK.\0": "a DuckDB database",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\0-\x08\x11]|ORC\n.\n?[\0-\x08]": "an ORC file",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*": "an image",
}
_PACKED = {
    rb"\x04\x22\x4d\x18": "LZ4",
    rb"7z\xbc\xaf": "7-Zip",
    rb"Rar!\x1a": "RAR",
}
_WITH_OWN_REMEDY = {
    b"\x93NUMPY": "one bare array (npy). Save it with numpy.savez",
    b"MuData (": "a MuData file (h5mu). Write one of its modalities with write_h5ad",
    b"%PDF": "a PDF file, not a table",
}
_MEMBERS = {
    "xl/workbook.bin": "a binary Excel workbook (xlsb)",
    "word/document.xml": "a Word document",
    "Index/Document.iwa": "an Apple Numbers file",
}
# Each must fail on any plausible header, such as "[mg],[kg]" or "<DATE> <TIME>".
_TEXT = {
    r"%%MatrixMarket": "a Matrix Market file",
    r"(#.*\s+)*+# name: .*\s+# type: ": "an Octave text file",
    r"<!doctype html|<html\b|<table[ >]": "an HTML page",
    r"<\?xml|<[!a-z][^<>]*>[\s\S]*(</[\w:.-]+>|/>)": "an XML or HTML file",
    r'[\[\s]*+\{\s*"[^"\n]*"\s*:|\[\s*\[\s*[-\d"]|\[ *\n|\[[-\d"][^]\n]*,[^]\n]*\],? *(\n|\Z)': (
        "a JSON or JSON Lines file"
    ),
    r"\(dp\d+\n|\(lp\d+\n|c[\w.]+\n\w+\np\d+\n\(": "a Python pickle",
    r"(---\s+)?- [\w\"']+: .*\n  [\w\"']+: ": "a YAML file",
}
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19]")
_MOST_CONTROL_SHARE = 0.02  # random bytes have 8%


def _unread(path: Path, kind: str) -> TableError:
    return TableError(f"{path} is {kind}, {_EXPORT}.")


def check_start(path: Path, start: bytes) -> None:
    """Refuse a file whose first bytes mark it as another format."""
    for mark, problem in _WITH_OWN_REMEDY.items():
        if start.startswith(mark):
            raise TableError(f"{path} is {problem}.")
    for mark, kind in _BINARY.items():
        if re.match(mark, start, re.DOTALL):
            raise _unread(path, kind)
    for mark, kind in _PACKED.items():
        if re.match(mark, start, re.DOTALL):
            raise TableError(f"{path} is compressed or packed with {kind}. Unpack it first.")


def check_members(path: Path, archive: zipfile.ZipFile) -> None:
    """Refuse a zip archive whose members mark it as another format."""
    for member in _MEMBERS.keys() & archive.namelist():
        raise _unread(path, _MEMBERS[member])


def check_text(path: Path, start: str) -> None:
    """Refuse text that is no delimited table, from its first characters."""
    start = re.sub(r"\r\n?", "\n", start).lstrip("\ufeff \t\n")
    if len(_CONTROL.findall(start)) > 1 + _MOST_CONTROL_SHARE * len(start):
        raise TableError(f"{path} is not text, xlsx, Parquet, npz or mat.")
    for pattern, kind in _TEXT.items():
        if re.match(pattern, start, re.IGNORECASE):
            raise _unread(path, kind)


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
_NOT_TEXT += (b"$FL2@", b"$FL3@", bytes(12) + b"\xc2\xea\x81", b"HEADER RECORD*******")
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
