"""One file of training data, held whole."""

from copy import copy
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Self

import numpy as np

from .._base import Array
from .._base.checks import warn
from .._base.text import as_text, counted, position_names
from .chunks import Chunk, ReadOptions
from .columns import find_columns, is_position
from .files import read_cells
from .likely_mistakes import are_row_names
from .limits import MOST_CELLS, TableError, check_limit, check_room
from .spelling import is_word
from .values import Values, texts


class WholeFile:
    """A file's chunks. It must have the columns `required`; `held` cells are in memory already."""

    values: Values  # set once every file's columns are known, since --missing may name any

    def __init__(self, path: Path, required: list[str], options: ReadOptions, held: int) -> None:
        self.path, self.size, self.transposed = path, 0, options.transpose
        self.chunks: list[Chunk] = []
        self.taken: set[int] = set()  # columns with another role than a feature's
        names = [name for name in required if not is_position(name)]
        for cells in read_cells(path, replace(options, expected=(*names, *options.expected))):
            if not self.chunks:  # so that a wrong name is reported before a long read
                find_columns(cells, required)
            self.chunks.append(cells)
            self.size += len(cells.lines) * len(cells.names)
            check_limit(held + self.size, MOST_CELLS, "cells", "The input")
            check_room(24 * (held + self.size), path)  # the floats, the frame and the features
        self.head = self._without_padding()

    def __len__(self) -> int:
        return sum(len(cells.lines) for cells in self.chunks)

    def _without_padding(self) -> Chunk:
        """The first chunk, less the empty unnamed columns on either side of the table."""
        head = self.chunks[0]
        width, unnamed = len(head.names), position_names(len(head.names))

        def is_padding(j: int) -> bool:
            cells = (cell for part in self.chunks for cell in part.columns[j])
            return head.names[j] == unnamed[j] and not any(map(as_text, cells))

        while width > 1 and is_padding(width - 1):
            width -= 1
        # Those on the left keep their places, which the names of unnamed columns count.
        margin = takewhile(is_padding, range(width - 1 if head.named else 0))
        aside = head.aside | {unnamed[j] for j in margin}
        return replace(head, names=head.names[:width], columns=head.columns[:width], aside=aside)

    def text(self, j: int) -> Array:
        return np.concatenate([texts(c.columns[j], self.values.missing[j]) for c in self.chunks])

    def numbers(self, j: int, remedy: str = "") -> Array:
        self.values.settle_mark(self.chunks, [j])
        return np.concatenate([self.values.numbers(part, j, remedy) for part in self.chunks])

    def weights(self, j: int) -> Array:
        """Each row's weight. A row whose weight is a gap, or negative, is refused."""
        weights = self.numbers(j)
        if (bad := ~(weights >= 0)).any():
            line = np.concatenate([part.lines for part in self.chunks])[bad.argmax()]
            fault = "missing" if np.isnan(weights[bad.argmax()]) else "negative"
            raise TableError(
                f"{self.path}, {self.head.unit} {line}: the weight in "
                f"{self.head.names[j]!r} is {fault}. Each row needs one, from 0 up."
            )
        return weights

    def has_row_names(self) -> bool:
        """Whether the first column is an unnamed index, as R and pandas write by default."""
        first, *others = self.head.names
        unnamed = self.head.named and first in ("column1", "Unnamed: 0") and "column2" not in others
        if self.transposed and 0 not in self.taken:
            # The corner may have any name, and then only words are sure to be no measurements.
            unnamed = unnamed or is_word(self.text(0)[0])
        return unnamed and 0 not in self.taken and are_row_names(self.text(0))

    def report_left_out(self, keep: Array, why: str) -> None:
        """Warn of the rows that a mask leaves out, or refuse if it leaves out all."""
        if not keep.any():
            raise TableError(f"{self.path}: every row has {why}.")
        if len(lines := np.concatenate([cells.lines for cells in self.chunks])[~keep]):
            warn(
                f"{self.path}: left out {counted(len(lines), 'row')} with {why}, the first at "
                f"{self.head.unit} {lines[0]}."
            )

    def keep_rows(self, keep: Array) -> None:
        if keep.all():
            return
        masks = np.split(keep, np.cumsum([len(cells.lines) for cells in self.chunks])[:-1])
        self.chunks = [
            replace(
                cells, columns=[column[mask] for column in cells.columns], lines=cells.lines[mask]
            )
            for cells, mask in zip(self.chunks, masks, strict=True)
        ]

    def at(self, rows: Array) -> Self:
        """A copy with these rows, in this order."""
        by_column = zip(*(cells.columns for cells in self.chunks), strict=True)
        columns = [
            np.concatenate(parts, dtype=object if len({p.dtype for p in parts}) > 1 else None)[rows]
            for parts in by_column
        ]
        lines = np.concatenate([cells.lines for cells in self.chunks])[rows]
        other = copy(self)
        other.chunks = [replace(self.chunks[0], columns=columns, lines=lines)]
        return other
