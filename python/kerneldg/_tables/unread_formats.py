"""Naming the formats that are not read, so that none is taken for delimited text."""

import re
import zipfile
from pathlib import Path

from .limits import TableError

START_BYTES = 4096
_EXPORT = "a format that kerneldg does not read. Save the table as CSV, xlsx or Parquet"

_R_DATA = "an R data file (RDS or RData)"
_R_START = rb"(RD[XAB][23]\n)?(X\n\0\0\0[\x02\x03]|A\n[23]\n\d{6}\n)"
_BINARY = {
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb"\$FL[23]@": "an SPSS file",
    rb"\0{12}\xc2\xea\x81|HEADER RECORD\*{7}": "a SAS file",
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
    "META-INF/manifest.xml": "an OpenDocument file (ods)",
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
