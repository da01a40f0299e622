"""Parquet files, and folders of partitions that are one table."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from pyarrow import types

from .._base import Array
from .._base.checks import warn
from .._base.text import as_text, listed, loose
from .chunks import Chunk, ReadOptions
from .limits import (
    MOST_COLUMNS,
    EmptyTable,
    TableError,
    TableNote,
    Unreadable,
    check_limit,
    check_room,
    chunk_rows,
    damaged_as_error,
    most_unpacked,
)

_TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def _column(array: Any, where: str) -> Array:
    array.validate(full=True)
    if types.is_nested(getattr(array.type, "storage_type", array.type)):
        problem = f"{where} holds lists or records. Give each value a column, or leave it out."
        return np.full(len(array), Unreadable(problem), object)
    if types.is_duration(array.type):
        ticks = array.cast("int64").to_numpy(zero_copy_only=False)
        return np.asarray(ticks / _TICKS_PER_SECOND[array.type.unit])
    if types.is_floating(array.type) or (types.is_integer(array.type) and not array.null_count):
        return np.asarray(array.to_numpy(zero_copy_only=False))
    # Not through floats, which would round long ids.
    plain = (str, int, float, Decimal)
    cells = (v if v is None or type(v) in plain else as_text(v) for v in array.to_pylist())
    return np.fromiter(cells, object, len(array))


def _index(schema: Any, rows: int) -> tuple[set[str], dict[str, range]]:
    """The columns that hold pandas' index, and a named range, which is stored as its ends."""
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    stored = {name for name in schema.names if name in levels or name.startswith("__index_level_")}
    ranges = {
        as_text(level["name"]): range(level["start"], level["stop"], level["step"])
        for level in levels
        if isinstance(level, dict) and level["name"] not in (None, *schema.names)
    }
    return stored, {name: values for name, values in ranges.items() if len(values) == rows}


def read_parquet(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read a file a batch at a time."""
    from pyarrow import parquet

    start = 0
    with (
        damaged_as_error(path, "a Parquet file"),
        parquet.ParquetFile(path, page_checksum_verification=True) as file,
    ):
        about = file.metadata
        check_limit(about.num_columns, MOST_COLUMNS, "columns", path)
        check_limit(about.num_rows * about.num_columns, most_unpacked(path), "cells", path)
        sizes = (about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        check_room(max(sizes, default=0), path)
        own = file.schema_arrow.names
        stored, ranges = _index(file.schema_arrow, about.num_rows)
        order = sorted(range(len(own)), key=lambda j: own[j] in stored)
        names = [*(as_text(own[j]) for j in order), *ranges]
        aside = frozenset([*map(as_text, stored), *ranges])
        wanted = set(map(loose, options.expected))
        unused = sorted(name for name in stored if name[:2] != "__" and loose(name) not in wanted)
        if unused and not options.every_record:
            warn(f"{path}: the stored index {listed(unused)} is no feature.", TableNote)
        for batch in file.iter_batches(chunk_rows(len(names))):
            rows = slice(start, start := start + batch.num_rows)
            columns = [_column(batch.column(j), f"{path}, column {own[j]!r}") for j in order]
            columns += [np.array(values[rows]) for values in ranges.values()]
            yield Chunk(str(path), names, columns, np.arange(rows.start, start) + 1, aside=aside)
        if start != about.num_rows:
            raise ValueError(f"it holds {start:,} of its {about.num_rows:,} rows")
    if not start or not names:
        raise EmptyTable(f"{path} is empty.")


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
