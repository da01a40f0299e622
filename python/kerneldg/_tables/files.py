"""Which files to read, and with which reader."""

import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from .._base.checks import warn
from .._base.text import as_text, listed
from .chunks import Chunk, ReadOptions
from .fcs import START as FCS_START
from .fcs import cannot_compensate, read_fcs
from .first_bytes import (
    STANDARD_INPUT,
    START_BYTES,
    check_members,
    check_start,
    is_packed,
    plain_name,
)
from .h5ad import START as HDF5_START
from .h5ad import is_zarr, read_obs
from .layout import transposed
from .limits import MOST_DOMAINS, TableError, TableNote, check_limit, damaged_as_error
from .matrices import read_mat, read_npz
from .parquet import is_partitioned, read_parquet, read_partitions
from .statistical import SAS_START, SPSS_START, XPORT_START, read_spss_or_sas, read_stata
from .text import read_text
from .workbooks import read_excel, read_ods, read_xls

Reader = Callable[[Path, ReadOptions], Iterator[Chunk]]

_READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".dat"), read_text),
    **dict.fromkeys((".xlsx", ".xlsm"), read_excel),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".arff", ".libsvm", ".svm", ".svmlight"), read_text),
    ".xls": read_text,  # a real one is known by its first bytes; instruments give text this name
    ".ods": read_ods,
    ".dta": read_stata,
    **dict.fromkeys((".sav", ".zsav"), partial(read_spss_or_sas, kind="sav")),
    ".sas7bdat": partial(read_spss_or_sas, kind="sas7bdat"),
    ".xpt": partial(read_spss_or_sas, kind="xport"),
    ".h5ad": read_obs,
    **dict.fromkeys((".fcs", ".lmd"), read_fcs),
    ".npz": read_npz,
    ".mat": read_mat,
}
_STARTS: dict[bytes, Reader] = {
    HDF5_START: read_obs,
    FCS_START: read_fcs,
    SPSS_START: _READERS[".sav"],
    SAS_START: _READERS[".sas7bdat"],
    XPORT_START: _READERS[".xpt"],
    rb"PAR1\x15": read_parquet,
    rb"MATLAB (5\.0|7\.3)": read_mat,
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": read_stata,
    rb"\xd0\xcf\x11\xe0|\x09[\0\x02\x04][\x04\x06]\0": read_xls,
}
_NOT_DATA = (".", "~$", "readme", "license", "licence")
# How Dask, Spark, Hadoop and Arrow name the pieces of one table.
_PART = re.compile(r"part[.-]([mr]-)?\d+\b|\d+\.part$|[0-9a-f]{32}-\d+\.")


def _reader(path: Path) -> Reader:
    """Go by the first bytes where they tell, as files are often misnamed."""
    if path == STANDARD_INPUT:
        return read_text
    if is_zarr(path):
        return read_obs
    if is_partitioned(path):
        return partial(read_partitions, read=read_cells)
    if not path.is_file():
        raise TableError(
            f"{path} {'is not a regular file' if path.exists() else 'does not exist'}."
        )
    with path.open("rb") as file:
        start = file.read(START_BYTES)
    if not start:
        raise TableError(f"{path} is empty.")
    check_start(path, start)
    if start.startswith(b"PK\x03\x04"):
        with damaged_as_error(path, "an xlsx or npz file"), zipfile.ZipFile(path) as archive:
            check_members(path, archive)
            members = archive.namelist()
        if "[Content_Types].xml" in members:
            return read_excel
        if "META-INF/manifest.xml" in members:
            return read_ods
        if any(name.endswith(".npy") for name in members):
            return read_npz
    if is_packed(start):
        return read_text
    for mark, reader in _STARTS.items():
        if re.match(mark, start):
            return reader
    return _READERS.get(path.suffix.lower(), read_text)


def read_cells(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Yield a file's table in one or more chunks, none of them empty."""
    reader = _reader(path)
    if options.compensate and reader is not read_fcs:
        raise cannot_compensate(path)
    if options.transpose and reader not in (read_mat, read_npz):  # which turn only their matrix
        return transposed(reader(path, replace(options, every_record=False)), path, options)
    return reader(path, options)


def holds_data(path: Path) -> bool:
    """Whether an entry of a folder is read as one of its tables."""
    known = (
        path.suffix.lower() in _READERS
        or _READERS.get(plain_name(path).suffix.lower()) is read_text
    )
    return (is_zarr(path) or (known and path.is_file())) and not path.name.lower().startswith(
        _NOT_DATA
    )


def list_files(paths: Sequence[Path]) -> list[Path]:
    """Replace each folder by the tables in it, unless it is one table in partitions."""
    files = []
    for path in paths:
        if not path.is_dir() or is_zarr(path) or is_partitioned(path):
            files.append(path)
            continue
        entries = sorted(path.iterdir())
        if not (tables := list(filter(holds_data, entries))):
            only = f", only {listed(entry.name for entry in entries)}" if entries else ""
            raise TableError(f"{path} has no file that ends in {', '.join(_READERS)}{only}.")
        others = set(entries) - set(tables)
        if skipped := sorted(entry.name for entry in others if entry.name[0] != "."):
            warn(f"{path}: skipped {listed(skipped)}.", TableNote)
        files += tables
    check_limit(len(files), MOST_DOMAINS, "files", "The input")
    if len({file.resolve() for file in files}) < len(files):
        raise TableError("One file is given twice, so its rows would count double.")
    return files


def domain_names(files: list[Path]) -> list[str]:
    """Each file's site, where no column gives it. The parts of one table share their folder's."""
    folders = {file: file.resolve().parent for file in files if _PART.match(file.name)}
    parts = Counter(folders.values())
    sites = [folders[file] if parts[folders.get(file, file)] > 1 else file for file in files]
    if len(files) > 1 and len(set(sites)) == 1:
        raise TableError(
            f"{listed((file.name for file in files), 2)} are parts of one table, not sites. Name "
            "the column of sites with --domain; or, if each file is a site, name it for that site."
        )
    distinct = len({plain_name(site).stem for site in sites}) == len(set(sites))
    return [as_text(plain_name(site).stem if distinct else str(site)) for site in sites]
