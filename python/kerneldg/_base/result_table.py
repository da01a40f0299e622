"""A small labelled table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import Array

# A printed table keeps this many entries at each end of a long axis.
_EDGE_ROWS, _EDGE_COLUMNS = 15, 6


@dataclass(frozen=True, eq=False, repr=False)
class ResultTable:
    """A small table with labels. ``table[row, column]`` looks a value up by them.

    Attributes
    ----------
    values : ndarray of shape (len(index), len(columns))
        The numbers.
    index, columns : tuple
        The labels of the rows and of the columns.
    title : str
        What the numbers are.
    notes : tuple of str
        Printed below the numbers.
    """

    values: Array
    index: tuple[Any, ...]
    columns: tuple[Any, ...]
    title: str
    notes: tuple[str, ...] = ()

    def __getitem__(self, key: tuple[Any, Any]) -> Any:
        if not (isinstance(key, tuple) and len(key) == 2):
            raise TypeError(f"Give two labels, as in table[row, column]; got {key!r}.")
        for label, labels in zip(key, (self.index, self.columns), strict=True):
            if label not in labels:
                raise KeyError(f"{label!r} is not among {labels}.")
        return self.values[self.index.index(key[0]), self.columns.index(key[1])].item()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype) if copy else np.asarray(self.values, dtype)

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.values, list(self.index), list(self.columns), copy=True)

    def __repr__(self) -> str:
        rows, columns = _ends(len(self.index), _EDGE_ROWS), _ends(len(self.columns), _EDGE_COLUMNS)
        style = ".4g" if self.values.dtype.kind == "f" else "d"
        grid = [["", *("..." if j is None else str(self.columns[j]) for j in columns)]]
        for i in rows:
            texts = (
                "..." if i is None or j is None else format(self.values[i, j], style)
                for j in columns
            )
            grid.append(["..." if i is None else str(self.index[i]), *texts])
        return "\n".join([self.title, *aligned(grid), *self.notes])


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows of cells as lines, with the first column flush left and the others flush right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]


def _ends(size: int, edge: int) -> list[int | None]:
    """The positions to print, with None for a gap."""
    if size <= 2 * edge + 1:
        return [*range(size)]
    return [*range(edge), None, *range(size - edge, size)]
