"""Parquet files."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
from pyarrow import types

from .._base import Array
from .._base.checks import warn
from .._base.text import as_text, listed, loose
from .chunks import Chunk, ReadOptions
from .limits import (
    MOST_COLUMNS,
    EmptyTable,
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
