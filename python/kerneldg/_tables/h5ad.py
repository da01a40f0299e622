"""AnnData files. `obs` is read as a table, and the matrix beside it a band of cells at a time."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._base import Array, Rows
from .._base.checks import warn
from .._base.rows import is_sparse
from .._base.system import require
from .._base.text import LARGEST_NUMBER, as_text, listed
from .chunks import Chunk, ReadOptions
from .limits import TableError, TableNote, check_room, damaged_as_error
from .spelling import is_number
from .spillover import cannot_compensate

START = b"\x89HDF\r\n"
CELL = "cell"  # the column of the cells' names
_BAND_VALUES = 4_000_000
_MOST_BAND_ROWS = 20_000
_KIND = "an h5ad file"


def is_h5ad(path: Path) -> bool:
    """Whether a file is HDF5. MATLAB's have a header of their own in front."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(START)) == START


def are_h5ad(paths: Sequence[Path], options: ReadOptions) -> bool:
    """Whether the files are h5ad. Refuses a mixture, and options that would have no effect."""
    if not all(path.exists() for path in paths if str(path) != "-"):
        return False  # which reading will report
    others = [path for path in paths if not is_h5ad(path)]
    if others and len(others) < len(paths):
        raise TableError(
            f"{others[0]} is not an h5ad file, as others are. Give one kind at a time."
        )
    if others and (options.layer or options.obsm):
        raise TableError(
            f"--layer and --obsm choose from an h5ad file, and {others[0]} is not one."
        )
    if others:
        return False
    if options.transpose:
        raise TableError("An h5ad file has a row for each cell already. Leave out --transpose.")
    if options.compensate:
        raise cannot_compensate(paths[0])
    if codes := list(filter(is_number, options.missing)):
        warn(f"In h5ad, --missing {listed(codes)} applies to obs. The matrix's only gap is NaN.")
    return True


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    """anndata's readers, without their remarks on the age of a file."""
    with damaged_as_error(path, _KIND), warnings.catch_warnings(action="ignore"):
        yield require("anndata.io", "h5ad")


def _open(path: Path) -> Any:
    with _reading(path):
        file = require("h5py", "h5ad").File(path, "r")
    if "obs" not in file or "var" not in file:
        with file:
            raise TableError(
                f"{path} is an HDF5 file, but not h5ad: it has no obs and var, only "
                f"{listed(file) or 'nothing'}. Write it with AnnData's write_h5ad, or as CSV."
            )
    if file["obs"].attrs.get("encoding-type") == "dataframe":
        return file
    # Before version 0.7 the layout was another, which anndata reads only whole.
    file.close()
    check_room(10 * path.stat().st_size, path)
    anndata = require("anndata", "h5ad")
    with _reading(path) as io, anndata.settings.override(allow_write_nullable_strings=True):
        file = require("h5py", "h5ad").File(BytesIO(), "w")
        io.write_elem(file, "/", anndata.read_h5ad(path))
    return file


def _cells(column: Any) -> Array:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiu":
        return np.asarray(column)
    return np.where(pd.isna(column), "", np.asarray(column.astype(object), object))


def read_obs(path: Path, options: ReadOptions) -> Iterator[Chunk]:
    """The cells' names, and then their annotations."""
    with _open(path) as file, _reading(path) as io:
        obs = io.read_elem(file["obs"])
    if not len(obs):
        raise TableError(f"{path} has no cells.")
    names = [as_text(name) for name in obs.columns]
    columns = [_cells(obs.index), *(_cells(column) for _, column in obs.items())]
    first = "obs_names" if CELL in map(str.lower, names) else CELL
    yield Chunk(f"{path} (obs)", [first, *names], columns, np.arange(len(obs)) + 1, unit="cell")


def _choose(file: Any, path: Path, options: ReadOptions) -> str:
    """The chosen matrix's place in the file."""
    keys = {("layer", "X"): "X", ("layer", "raw"): "raw/X"}
    for option, group in (("layer", "layers"), ("obsm", "obsm")):
        keys |= {(option, name): f"{group}/{name}" for name in file.get(group, ())}
    keys = {
        choice: key
        for choice, key in keys.items()
        if key in file and file[key].attrs.get("encoding-type") != "null"
    }
    choice = ("obsm", options.obsm) if options.obsm else ("layer", options.layer or "X")
    if choice not in keys:
        absent = "X" if choice == ("layer", "X") else f"{choice[0]} {choice[1]!r}"
        others = ", ".join(f"--{option} {name}" for option, name in keys)
        remedy = f"Choose from {others}." if others else "Nor has it a layer or an embedding."
        raise TableError(f"{path} has no {absent}. {remedy}")
    return keys[choice]


class Matrix:
    """X, a layer or an embedding of an open file."""

    def __init__(self, file: Any, path: Path, options: ReadOptions, n_cells: int) -> None:
        self.path, key = path, _choose(file, path, options)
        with _reading(path) as io:
            self._stored, kind = file[key], file[key].attrs.get("encoding-type")
            self._values = 0
            if kind == "dataframe":
                frame = io.read_elem(self._stored)
                self._stored, names = frame.to_numpy(np.float64, na_value=np.nan), frame.columns
            elif hasattr(self._stored, "keys"):
                self._values = len(self._stored["data"])
                self._stored = io.sparse_dataset(self._stored)
                if self._stored.format == "csc":  # a band of rows would take a pass over it all
                    check_room(24 * self._values, path)
                    self._stored = self._stored.to_memory()
                    self._stored.check_format()
                    self._stored = self._stored.tocsr()
            shape = tuple(map(int, self._stored.shape))
            self._var = pd.DataFrame()
            if not options.obsm:
                self._var = io.read_elem(file["raw/var" if key == "raw/X" else "var"])
                names = self._var.index
            elif kind != "dataframe":
                names = [f"{options.obsm}_{j + 1}" for j in range(shape[-1])]
        self.names, self.n_cells = [as_text(name) for name in names], n_cells
        if shape != (n_cells, len(names)) or not len(names):
            raise TableError(
                f"{path}: {key} has the shape {shape}, for {n_cells:,} cells and "
                f"{len(names):,} names."
            )
        if self._stored.dtype.kind not in "fiub":
            raise TableError(f"{path}: {key} holds {self._stored.dtype}, not real numbers.")
        self.is_sparse = hasattr(self._stored, "format")
        self.size = self._values if self.is_sparse else n_cells * len(names)

    def names_like(self, wanted: Collection[str]) -> list[str]:
        """`names` or, if they lack most of the wanted ones, a column of var that has most."""

        def has_most(names: list[str]) -> bool:
            return 2 * len(set(names).intersection(wanted)) >= len(wanted)

        for title, column in () if has_most(self.names) else self._var.items():
            if column.dtype.kind == "O" and has_most(names := [as_text(name) for name in column]):
                warn(f"{self.path}: genes are matched by the column {title!r} of var.", TableNote)
                return names
        return self.names

    def bands(self, dense_width: int = 0) -> Iterator[tuple[slice, Rows]]:
        """Consecutive cells as floats. `dense_width` columns of them will be made dense."""
        per_cell = max(1, self.size // self.n_cells, dense_width)
        step = int(np.clip(_BAND_VALUES // per_cell, 1, _MOST_BAND_ROWS))
        for start in range(0, self.n_cells, step):
            rows = slice(start, min(start + step, self.n_cells))
            with _reading(self.path):
                X = self._stored[rows]
                if is_sparse(X):
                    X.check_format()  # scipy's loops trust the indices
                    X = sparse.csr_array(X)
                X = X.astype(np.float64)
            if (np.abs(X.data if is_sparse(X) else X) > LARGEST_NUMBER).any():
                cell, j = (at[0] for at in (abs(X) > LARGEST_NUMBER).nonzero())
                raise TableError(
                    f"{self.path}, cell {start + cell + 1}, column {self.names[j]!r}: the value "
                    "is infinite or too large."
                )
            yield rows, X


@contextmanager
def open_matrix(path: Path, options: ReadOptions, n_cells: int) -> Iterator[Matrix]:
    with _open(path) as file:
        yield Matrix(file, path, options, n_cells)
