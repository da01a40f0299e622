"""MATLAB cell arrays that hold one matrix, or one vector of labels, for each domain."""

from math import prod
from typing import Any

import numpy as np
from scipy import sparse

from .._base.text import as_text
from .chunks import ReadOptions

Sizes = tuple[int, ...]  # the rows in each cell


def _is_vector(part: Any) -> bool:
    return bool(prod(part.shape) in (0, max(part.shape)))


def _stack(parts: list[Any], labels: set[Sizes], transpose: bool) -> tuple[Any, Sizes] | None:
    """One matrix of all the cells' rows, or None if their shapes do not agree."""
    filled = [part for part in parts if all(part.shape)]
    if any(part.ndim < 2 or part.dtype.kind not in "fiub" for part in filled):
        return None
    sizes = [tuple(p.shape[axis] if all(p.shape) else 0 for p in parts) for axis in (0, 1)]
    axes = [axis for axis in (0, 1) if len({part.shape[1 - axis] for part in filled}) == 1]
    if not axes:
        return None
    axis = max(axes, key=lambda axis: (sizes[axis] in labels, axis == transpose))
    filled = [part.T if axis else part for part in filled]
    stack = sparse.vstack if any(map(sparse.issparse, filled)) else np.vstack
    return stack(filled), sizes[axis]


def stack_cells(
    arrays: dict[str, Any], unread: dict[str, str], options: ReadOptions
) -> dict[str, Sizes]:
    """Replace each list in `arrays` by one array, or move it to `unread`. Return their sizes."""
    cells = {name: parts for name, parts in arrays.items() if isinstance(parts, list)}
    sizes = {}
    for name, parts in cells.items():
        if all(map(_is_vector, parts)):
            vectors = [(p.toarray() if sparse.issparse(p) else p).ravel() for p in parts]
            sizes[name] = tuple(map(len, vectors))
            if any(vector.dtype.kind == "U" for vector in vectors):
                vectors = [np.array([as_text(cell) for cell in v], str) for v in vectors]
            arrays[name] = np.concatenate(vectors)
    labels = {sizes[name] for name in options.expected if name in sizes}
    for name in [name for name in cells if name not in sizes]:
        if stacked := _stack(cells[name], labels, options.transpose):
            arrays[name], sizes[name] = stacked
        else:
            unread[name] = "cells of unlike shapes"
            del arrays[name]
    return sizes
