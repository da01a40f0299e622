"""Compressed text and standard input give what the plain file gives."""

import gzip
import io
import sys
import zipfile

import pandas as pd
import pyarrow as pa
import pytest

from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.limits import TableError
from kerneldg._tables.training import Roles, read_training

TABLE = pd.DataFrame({"x": [0.1, 2.5, -3, 8], "y": list("pqpq"), "site": list("ééaa")})
TEXT = TABLE.to_csv(index=False).encode()


def read(path):
    data = read_training([path], Roles("y", "site"), ReadOptions())
    return data.X.assign(y=data.y, site=data.groups).to_dict("list")


@pytest.mark.parametrize("ending", ["gz", "bz2", "xz", "zst", "zip", "tar", "tar.gz"])
def test_compressed_text_is_read_whole_or_refused(tmp_path, ending):
    path = tmp_path / f"t.csv.{ending}"
    if ending == "zst":
        path.write_bytes(pa.compress(TEXT, "zstd", asbytes=True))
    else:
        TABLE.to_csv(path, index=False)
    assert read(path) == TABLE.to_dict("list")
    path.write_bytes(path.read_bytes()[: 530 if ending == "tar" else -9])
    with pytest.raises(TableError, match="damaged"):
        read(path)


@pytest.mark.parametrize("content", [TEXT, gzip.compress(TEXT, mtime=0)], ids=["plain", "gzip"])
def test_standard_input(monkeypatch, tmp_path, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert read(type(tmp_path)("-")) == TABLE.to_dict("list")


def test_a_folder_of_compressed_files_names_its_sites(tmp_path):
    for name in ("north.csv.gz", "south.csv"):
        TABLE[["x", "y"]].to_csv(tmp_path / name, index=False)
    assert set(read_training([tmp_path], Roles("y"), ReadOptions()).groups) == {"north", "south"}


def test_too_much_text_and_several_files_are_refused(tmp_path):
    path = tmp_path / "t"
    path.write_bytes(gzip.compress(b"\n" * 2**22) * 1000)
    # The limit follows the bytes read so far, and from Python 3.14 gzip reads twice as far ahead.
    limit = "6" if sys.version_info < (3, 14) else "12"
    with pytest.raises(TableError, match=f"unpacked data or more; the limit is {limit}"):
        read(path)
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("a.csv", "b.csv", "__MACOSX/._a.csv"):
            archive.writestr(name, TEXT)
    with pytest.raises(TableError, match="holds 2 files"):
        read(path)
