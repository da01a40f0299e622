"""How many rows each class has in each domain."""

from typing import Any

import numpy as np

from .._base.result_table import ResultTable
from .._engine.training import Cells
from .arguments import (
    read_classes,
    read_codes,
)


def count_table(y: Any, groups: Any) -> ResultTable:
    """Count the rows of each class in each domain.

    Parameters
    ----------
    y : array-like of shape (n,)
        Class labels.
    groups : array-like of shape (n,)
        Domain ids.

    Returns
    -------
    ResultTable
        Domains by classes, both sorted. It has `values`, `index`, `columns` and `to_frame()`.

    Examples
    --------
    >>> count_table(["ill", "well", "well"], ["Oslo", "Oslo", "Rome"])
    Rows by domain (down) and class (across)
          ill  well
    Oslo    1     1
    Rome    0     1
    Empty cells: 1 of 4.
    """
    n_rows = len(np.atleast_1d(y))
    if n_rows == 0:
        raise ValueError("y is empty.")
    classes, labels = read_classes(y, n_rows)
    names, domains = read_codes(groups, "groups", n_rows)
    counts = Cells.of(labels, domains)[0].table
    empty = np.count_nonzero(counts == 0)
    notes = (f"Empty cells: {empty:,} of {counts.size:,}.",) if empty else ()
    return ResultTable(counts, names, classes, "Rows by domain (down) and class (across)", notes)
