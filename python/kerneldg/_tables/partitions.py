"""One table stored in folders named COLUMN=VALUE, as Hive, Spark, Arrow and pandas write it."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from .._base.text import as_text, listed
from .chunks import Chunk, ReadOptions
from .limits import EmptyTable, TableError

_GAP = "__HIVE_DEFAULT_PARTITION__"


def is_partitioned(folder: Path) -> bool:
    return folder.is_dir() and any("=" in sub.name and sub.is_dir() for sub in folder.iterdir())


def _in_order(path: Path) -> list[str]:
    """Puts part.2 before part.10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name) for name in path.parts]


def parts_in(folder: Path) -> list[Path]:
    """The files of data, without the writers' marks, checksums and unfinished work."""

    def is_part(file: Path) -> bool:
        *folders, name = file.relative_to(folder).parts
        placed = bool(folders) and all("=" in sub for sub in folders)
        return placed and file.is_file() and not name.startswith((".", "_"))

    return sorted(filter(is_part, folder.rglob("*")), key=_in_order)


def read_partitions(
    folder: Path, options: ReadOptions, read: Callable[[Path, ReadOptions], Iterator[Chunk]]
) -> Iterator[Chunk]:
    """Read each part, and add what its folders say as text, so that 007 stays 007."""
    if (folder / "_delta_log").exists():
        raise TableError(
            f"{folder} is a Delta table, which keeps deleted rows. Save it as Parquet."
        )
    head = None
    for file in parts_in(folder):
        pairs = (sub.partition("=") for sub in file.relative_to(folder).parts[:-1])
        keys = {as_text(unquote(key)): unquote(value).replace(_GAP, "") for key, _, value in pairs}
        try:
            for cells in read(file, options):
                names, columns = list(cells.names), list(cells.columns)
                for key in (key for key in keys if key not in cells.names):
                    at = len(names) - len(cells.aside)
                    names.insert(at, key)
                    columns.insert(at, np.full(len(cells.lines), keys[key], object))
                head = head or replace(cells, names=names)
                if names != head.names:
                    if sorted(names) != sorted(head.names):
                        odd = listed(sorted(set(names) ^ set(head.names)))
                        raise TableError(f"Only one of {head.source} and {file} has {odd}.")
                    by_name = dict(zip(names, columns, strict=True))
                    columns = [by_name[name] for name in head.names]
                yield replace(cells, names=head.names, columns=columns)
        except EmptyTable:
            continue
    if head is None:
        raise TableError(f"{folder} is empty.")
