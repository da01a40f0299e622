"""Matching the columns of a cell-by-gene matrix by name, without making it dense."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from . import Array, Rows
from .checks import warn
from .rows import is_sparse
from .text import listed


def single_names(names: Sequence[str]) -> dict[str, int]:
    """The place of each name that stands for exactly one column."""
    counts = Counter(names)
    return {name: j for j, name in enumerate(names) if name and counts[name] == 1}


def find_genes(names: Sequence[str], wanted: Sequence[str], source: object) -> Array:
    """Each wanted gene's place, or -1. Warns of those, and refuses if they are the majority."""
    place = single_names(names)
    places = np.array([place.get(name, -1) for name in wanted], np.intp)
    if absent := [name for name in wanted if name not in place]:
        problem = (
            f"{source} lacks {len(absent):,} of the {len(wanted):,} columns that the model reads: "
            f"{listed(absent)}."
        )
        if repeated := sorted(set(absent) & set(names)):
            problem += f" A name that it repeats counts as absent: {listed(repeated)}."
        if 2 * len(absent) > len(wanted):
            raise ValueError(
                f"{problem} Its own are {listed(names)}. Both must name genes in the same way, "
                "such as by symbol or by Ensembl id."
            )
        warn(f"{problem} Every cell gets the training median there.")
    return places


def gather(X: Rows, places: Array, fill: Array) -> Rows:
    """The columns at `places`, and that column's `fill` where a place is -1."""
    absent = places < 0
    if not is_sparse(X):
        return np.where(absent, fill, X[:, places])
    out = sparse.csr_array(X)[:, np.where(absent, 0, places)].astype(np.float64)
    out.data[absent[out.indices]] = 0
    filled = sparse.csr_array(np.where(absent, fill, 0)[np.newaxis])
    return out + filled[np.zeros(X.shape[0], np.intp)]
