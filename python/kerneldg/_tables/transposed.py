"""Tables with a row for each feature and a column for each sample."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.text import as_text, counted, listed, position_names
from .chunks import Chunk, ReadOptions
from .limits import MOST_CELLS, MOST_COLUMNS, TableError, TableNote, check_limit, check_room
from .spelled import turned
from .spelling import is_word

_BYTES_PER_CELL = 100  # as Python objects


def _columns(chunks: Iterable[Chunk], path: Path) -> tuple[list[str], list[list[Array]]]:
    """The file's first row and its columns' parts, with a stored index in front."""
    held, rows = [], 0
    for cells in chunks:
        held.append(cells)
        rows += len(cells.lines)
        check_limit(rows, MOST_COLUMNS, "rows to turn into columns", path)
        check_limit(rows * len(cells.names), MOST_CELLS, "cells", path)
        check_room(_BYTES_PER_CELL * rows * len(cells.names), path)
    head = held[0]
    unnamed = position_names(len(head.names))
    top = ["" if name == other else name for name, other in zip(head.names, unnamed, strict=True)]
    order = sorted(range(len(top)), key=lambda j: head.names[j] not in head.aside)
    columns = [[cells.columns[j] for cells in held] for j in order]
    while len(columns) > 1 and not top[order[-1]] and not any(map(as_text, chain(*columns[-1]))):
        del columns[-1], order[-1]  # left by a trailing separator
    return [top[j] for j in order], columns


def _holds_names(top: list[str], first: list[str]) -> bool:
    """Whether the first column names the features. It may do so by numbers, such as wavelengths."""
    if not top[0] or 2 * sum(map(is_word, first)) > len(first):
        return True
    corner, *samples = (re.sub(r"\d+", "", name) for name in top)
    return is_word(top[0]) and corner not in samples and len(set(first)) == len(first)


def transposed(chunks: Iterable[Chunk], path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Turn a table whose first row was read as its names, whatever that row holds."""
    top, columns = _columns(chunks, path)
    first = [as_text(cell) for cell in chain(*columns[0])]
    named = _holds_names(top, first) if options.header is None else options.header
    names = position_names(len(first) + 1)
    if named:
        names = [name or other for name, other in zip([top[0], *first], names, strict=True)]
        top, columns = top[1:], columns[1:]
    if not columns:
        raise TableError(f"{path} has one column, so --transpose leaves no rows.")
    warn(
        f"{path} is read as {counted(len(top), 'sample')} with the columns {listed(names, 3)}.",
        TableNote,
    )
    lines = 1 + named + np.arange(len(top))
    samples = np.array(top, object)
    yield Chunk(str(path), names, [samples, *turned(columns)], lines, "file column", named)
