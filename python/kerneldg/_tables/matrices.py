"""npz and mat files: a matrix of features, with vectors such as the labels beside it."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse, vstack

from .._base import Array
from .._base.checks import warn
from .._base.text import as_text, listed, loose, position_names
from .chunks import Chunk, ReadOptions
from .limits import (
    MOST_CELLS,
    MOST_COLUMNS,
    TableError,
    TableNote,
    check_archive,
    check_limit,
    chunk_rows,
    damaged_as_error,
)
from .matlab import load_matlab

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
    stack = vstack if any(map(issparse, filled)) else np.vstack
    return stack(filled), sizes[axis]


def stack_cells(
    arrays: dict[str, Any], unread: dict[str, str], options: ReadOptions
) -> dict[str, Sizes]:
    """Replace each list in `arrays` by one array, or move it to `unread`. Return their sizes."""
    cells = {name: parts for name, parts in arrays.items() if isinstance(parts, list)}
    sizes = {}
    for name, parts in cells.items():
        if all(map(_is_vector, parts)):
            vectors = [(p.toarray() if issparse(p) else p).ravel() for p in parts]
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


_USUAL_MATRICES = ("x", "data", "features", "fts", "feas", "xy", "xy_cell")
_NPZ_REMEDY = "Save matrices and vectors of numbers or text"
_MAT_REMEDY = "Convert with double, cellstr or table2array, and save each as a variable of its own"


def _choose_matrix(arrays: dict[str, Array], path: Path, chosen: str | None) -> str | None:
    matrices = [name for name, array in arrays.items() if array.ndim == 2]
    if chosen is not None:
        if chosen not in matrices:
            raise TableError(f"{path} has no matrix {chosen!r}. It holds {listed(arrays)}.")
        return chosen
    matrices = [name for name in matrices if name.lower() in _USUAL_MATRICES] or [
        name for name in matrices if min(arrays[name].shape) > 1
    ]
    if len(matrices) > 1:
        raise TableError(f"{path} holds the matrices {listed(matrices)}. Choose one with --matrix.")
    return matrices[0] if matrices else None


def _report_unread(
    unread: dict[str, str], arrays: dict[str, Any], path: Path, options: ReadOptions, remedy: str
) -> None:
    """Name the variables that are not read. Refuse if one of them may be what is wanted."""
    if not unread:
        return
    wanted = {loose(name) for name in (*options.expected, options.sheet or "")}
    if options.sheet is None and not any(a.ndim == 2 and min(a.shape) > 1 for a in arrays.values()):
        wanted.update(_USUAL_MATRICES)
    needed = [name for name in unread if loose(name) in wanted]
    names = listed(f"{name} ({unread[name]})" for name in needed or unread)
    message = f"{path} holds {names}, which kerneldg cannot read. {remedy}."
    if needed or not arrays:
        raise TableError(message)
    warn(message)


def _choose_with_cells(
    arrays: dict[str, Any], sizes: dict[str, Sizes], path: Path, options: ReadOptions
) -> str | None:
    """Choose the matrix. If it came from cells, drop the vectors whose cells have other sizes."""
    labels = {sizes[n] for n in options.expected if n in sizes and arrays[n].ndim == 1}
    fitting = {name: array for name, array in arrays.items() if sizes.get(name) in labels}
    narrowed = options.sheet is None and any(array.ndim == 2 for array in fitting.values())
    chosen = _choose_matrix(fitting if narrowed else arrays, path, options.sheet)
    if chosen in sizes:
        warn(f"{path}: reading the {len(sizes[chosen]):,} cells of {chosen!r}.", TableNote)
        for name in [name for name in sizes if sizes[name] != sizes[chosen]]:
            if name in options.expected:
                raise TableError(f"{path}: the cells of {name!r} and {chosen!r} differ in size.")
            arrays.pop(name, None)
    return chosen


def _dense(array: Any) -> Any:
    return array.toarray() if issparse(array) else array


def _table(
    arrays: dict[str, Any], unread: dict[str, str], path: Path, options: ReadOptions, remedy: str
) -> Iterator[Chunk]:
    sizes = stack_cells(arrays, unread, options)
    arrays = {n: a for n, a in arrays.items() if a.ndim and all(a.shape) and a.dtype.itemsize}
    for name, array in arrays.items():
        if array.dtype.kind not in "fiubUS":
            unread[name] = array.dtype.name
        elif array.ndim > 2 and prod(array.shape) > max(array.shape):
            unread[name] = f"{array.ndim} dimensions"
    arrays = {name: array for name, array in arrays.items() if name not in unread}
    _report_unread(unread, arrays, path, options, remedy)
    chosen = _choose_with_cells(arrays, sizes, path, options)
    used = {n: a for n, a in arrays.items() if n == chosen or prod(a.shape) == max(a.shape)}
    check_limit(sum(prod(array.shape) for array in used.values()), MOST_CELLS, "cells", path)
    vectors = {name: _dense(array).ravel() for name, array in used.items() if name != chosen}
    given = vectors.pop("feature_names", None)
    lengths = {len(vector) for vector in vectors.values()}
    if chosen is None and len(lengths) != 1:
        raise TableError(f"{path} holds neither a matrix nor vectors of one length.")
    matrix: Any = np.empty((max(lengths), 0)) if chosen is None else arrays[chosen]
    wanted = {len(vectors[name]) for name in options.expected if name in vectors}
    site = None
    if chosen in sizes:
        site = "cell"
        vectors.setdefault(site, np.repeat(1 + np.arange(len(sizes[chosen])), sizes[chosen]))
    elif options.transpose and chosen is not None:
        matrix = matrix.T
    elif matrix.shape[0] not in wanted and matrix.shape[1] in wanted:
        warn(f"{path}: {chosen!r} has a column for each label, so it is transposed.", TableNote)
        matrix = matrix.T
    n, d = matrix.shape
    check_limit(d + len(vectors), MOST_COLUMNS, "columns", path)
    for name in options.expected:
        if name in vectors and len(vectors[name]) != n:
            raise TableError(f"{path} has {n:,} rows, but {len(vectors[name]):,} in {name!r}.")
    if given is not None and len(given) != d:
        raise TableError(f"{path} has {d:,} columns, but {len(given):,} feature_names.")
    vectors = {name: vector for name, vector in vectors.items() if len(vector) == n}
    names = [*(position_names(d) if given is None else map(as_text, given)), *vectors]
    matrix = matrix.tocsr() if issparse(matrix) else matrix
    aside, named = frozenset(vectors if d else ()), given is not None or not d
    step = chunk_rows(len(names))
    for start in range(0, n, step):
        rows = slice(start, start + step)
        part = [*_dense(matrix[rows]).T, *(vector[rows] for vector in vectors.values())]
        lines = start + 1 + np.arange(len(part[0]))
        yield Chunk(str(path), names, part, lines, named=named, aside=aside, site=site)


def read_npz(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read a NumPy archive. Arrays of Python objects are refused, as loading them runs code."""
    with damaged_as_error(path, "an npz file of plain arrays"), path.open("rb") as file:
        check_archive(path)
        with np.load(file, allow_pickle=False) as archive:
            arrays = {name: np.asarray(archive[name]) for name in archive.files}
    if {"format", "shape", "data"} <= arrays.keys() and not arrays["format"].ndim:
        raise TableError(f"{path} is a SciPy sparse matrix. Save it and its labels as a mat file.")
    yield from _table(arrays, {}, path, options, _NPZ_REMEDY)


def read_mat(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """Read a MATLAB file."""
    yield from _table(*load_matlab(path), path, options, _MAT_REMEDY)
