"""Office+Caltech, VLCS and the authors' synthetic data, from MATLAB files as distributed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from .._base import Array
from .methods import LabelledRows, concatenate


def _find(folder: Path, prefix: str) -> Path:
    files = sorted(path for path in folder.iterdir() if path.suffix.lower() == ".mat")
    found = [path for path in files if path.name.lower().startswith(prefix.lower())]
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise ValueError(f"{folder} must hold one file named {prefix}*.mat; found {names}.")
    return found[0]


def _load(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            return dict(loadmat(file))
        except Exception as error:  # a damaged file can raise almost any type
            raise ValueError(f"it is not a MATLAB file of version 7 or older ({error})") from error


def _matrix(variables: dict[str, Any], *names: str) -> Array:
    """The first of `names` that the file holds."""
    name = next((name for name in names if name in variables), None)
    if name is None:
        raise ValueError(f"it has no variable {' or '.join(map(repr, names))}")
    matrix = np.asarray(variables[name])
    if matrix.dtype.kind not in "iuf" or matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"{name!r} is not a dense, non-empty matrix of numbers")
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name!r} contains NaN or infinity")
    return matrix.astype(np.float64)


def _read(
    folder: Path, prefixes: tuple[str, ...], split: Callable[[dict[str, Any]], tuple[Array, Array]]
) -> LabelledRows:
    """A domain's id is the first letter of its file's name, as in the paper's tables."""
    samples: list[LabelledRows] = []
    for path in [_find(folder, prefix) for prefix in prefixes]:
        try:
            X, y = split(_load(path))
            if len(X) != len(y) or not X.size:
                raise ValueError(f"it has {len(y)} labels and features of shape {X.shape}")
            if (y % 1).any():
                raise ValueError("its labels are not whole numbers")
            if samples and X.shape[1] != (width := samples[0].X.shape[1]):
                raise ValueError(f"it has {X.shape[1]} features, but {prefixes[0]} has {width}")
        except ValueError as error:
            raise ValueError(f"Cannot use {path}: {error}.") from error
        samples.append(LabelledRows(X, y.astype(np.int64), np.full(len(y), path.name[0].upper())))
    return concatenate(samples)


def read_office_caltech(folder: Path) -> LabelledRows:
    """Read files that hold `labels`, and the features as `fts` (SURF) or `feas` (DeCAF6)."""

    def split(variables: dict[str, Any]) -> tuple[Array, Array]:
        return _matrix(variables, "fts", "feas"), _matrix(variables, "labels").ravel()

    return _read(folder, ("amazon", "caltech", "dslr", "webcam"), split)


def read_vlcs(folder: Path) -> LabelledRows:
    """Read files that hold one matrix `data`, whose last column is the label."""

    def split(variables: dict[str, Any]) -> tuple[Array, Array]:
        data = _matrix(variables, "data")
        return data[:, :-1], data[:, -1]

    return _read(folder, ("VOC2007", "LabelMe", "Caltech101", "SUN09"), split)


def _cells(variables: dict[str, Any], name: str) -> list[Array]:
    """The matrices of a cell array."""
    if name not in variables or variables[name].dtype != object:
        raise ValueError(f"it has no cell array {name!r}")
    named = {f"{name}{{{i}}}": cell for i, cell in enumerate(variables[name].flat, 1)}
    return [_matrix(named, key) for key in named]


def _uncentered(variables: dict[str, Any], n_domains: int) -> list[Array]:
    """`X_cl` and `Y_cl` have a cell for each class of each domain, domain by domain."""
    rows, labels = _cells(variables, "X_cl"), _cells(variables, "Y_cl")
    if [(len(X), 1) for X in rows] != [y.shape for y in labels] or len(rows) % n_domains:
        raise ValueError(f"'X_cl' and 'Y_cl' do not hold the same rows of {n_domains} domains")
    cells, each = list(map(np.hstack, zip(rows, labels, strict=True))), len(rows) // n_domains
    return [np.vstack(cells[i * each : (i + 1) * each]) for i in range(n_domains)]


def read_authors(path: Path, n_domains: int, *, uncentered: bool = False) -> LabelledRows:
    """Read `XY_cell`: a matrix for each domain, whose last column is the label. Ids start at 1."""
    try:
        variables = _load(path)
        parts = _uncentered(variables, n_domains) if uncentered else _cells(variables, "XY_cell")
        if len(parts) != n_domains:
            raise ValueError(f"it has {len(parts)} domains, and the split needs {n_domains}")
        if len(widths := {part.shape[1] for part in parts}) > 1 or min(widths) < 3:
            raise ValueError("every domain needs the same two or more features, and then a label")
        data = np.vstack(parts)
        if (data[:, -1] % 1).any():
            raise ValueError("its labels, in the last column, are not whole numbers")
    except ValueError as error:
        raise ValueError(f"Cannot use {path}: {error}.") from error
    domain = np.repeat(np.arange(1, n_domains + 1), [len(part) for part in parts])
    return LabelledRows(data[:, :-1], data[:, -1].astype(np.int64), domain)
