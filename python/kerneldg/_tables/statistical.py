"""Stata, SPSS and SAS files, with their value labels and declared missing codes."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base import Array
from .._base.checks import warn
from .._base.text import as_text
from .chunks import Chunk, ReadOptions
from .limits import MOST_COLUMNS, TableError, TableNote, check_limit, chunk_rows, damaged_as_error


def _tell_labels_apart(reader: Any) -> None:
    """pandas refuses codes that share a label, so repeats get spaces, which `as_text` removes."""
    with suppress(StopIteration):
        reader.read(0)  # once the labels are read, it no longer loads the long strings
    for labels in reader.value_labels().values():
        seen: Counter[str] = Counter()
        for code, label in labels.items():
            text = as_text(label) or str(code)
            labels[code] = text + " " * seen[text]
            seen[text] += 1


def _column(series: Any) -> Array:
    if series.dtype.kind in "fiu":
        return np.asarray(series)
    return np.array([as_text(cell) for cell in series], object)


def read_stata(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read values as Stata shows them: a code as its label, a date as a date, .a to .z as gaps."""
    start, indexed = 0, False
    with damaged_as_error(path, "a Stata file"), pd.read_stata(path, iterator=True) as reader:
        names = [as_text(name) for name in reader.variable_labels()]
        check_limit(len(names), MOST_COLUMNS, "columns", path)
        _tell_labels_apart(reader)
        with suppress(StopIteration):
            while len(frame := reader.read(chunk_rows(len(names)))):
                columns = [_column(series) for _, series in frame.items()]
                if not start and names[0] == "index":  # which pandas writes unless told not to
                    indexed = frame.iloc[:, 0].is_unique and columns[0].dtype.kind != "f"
                    if indexed and not options.every_record:
                        warn(f"{path}: the stored index is no feature.", TableNote)
                lines = 1 + np.arange(start, start := start + len(frame))
                first = int(indexed)
                yield Chunk(
                    str(path),
                    names[first:] + names[:first],
                    columns[first:] + columns[:first],
                    lines,
                    aside=frozenset(names[:first]),
                )
    if not start:
        raise TableError(f"{path} is empty.")
