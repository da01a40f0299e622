"""A cell-by-gene matrix: what its values are, and its columns by name, without making it dense."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from . import Array, Rows
from .checks import warn
from .rows import is_sparse
from .text import listed

# The sum of fewer columns tells more of a cell's type than of its depth.
FEWEST_GENES = 20
_LARGEST_LOGARITHM = 20  # log2 of a million


def _nonzero(X: Rows) -> Array:
    values = X.data if is_sparse(X) else np.ravel(X)
    return np.asarray(values[np.abs(values) > 0])


def are_counts(X: Rows) -> bool:
    """Whether the values are whole and not negative, and more than 0 and 1."""
    values = _nonzero(X)
    return bool(values.max(initial=0) > 1 and values.min() > 0 and (values == values.round()).all())


def are_logarithms(X: Rows) -> bool:
    """Whether the values are small fractions, as logged or scaled counts are."""
    values = _nonzero(X)
    fractions = np.count_nonzero(values != values.round())
    return bool(fractions > 0.9 * len(values) and values.max() < _LARGEST_LOGARITHM)


def unfiltered(var: Any) -> Array:
    """The places of the genes that X holds. CELLxGENE marks the others, and sets them to 0."""
    marks = var.get("feature_is_filtered")
    if marks is None:
        return np.arange(len(var))
    return np.flatnonzero([str(mark).lower() not in ("true", "1") for mark in marks])


def single_names(names: Sequence[str]) -> dict[str, int]:
    """The place of each name that stands for exactly one column."""
    counts = Counter(names)
    return {name: j for j, name in enumerate(names) if name and counts[name] == 1}


def find_genes(
    names: Sequence[str],
    wanted: Sequence[str],
    source: object,
    relied_on: Callable[[Array], str] | None = None,
) -> Array:
    """Each wanted gene's place, or -1. Warns of those, and refuses if they are the majority.

    `relied_on` takes the mask of the absent genes, and gives a reason to refuse, or "".
    """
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
        if relied_on and (reason := relied_on(places < 0)):
            raise ValueError(f"{problem} {reason}")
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
