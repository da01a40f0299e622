"""AnnData files, h5ad or zarr. `obs` is a table, and the matrix comes a band of cells at a time.

The layer `raw` stands for raw.X or a layer of that name; with both, say raw.X or layers/raw. An
embedding's columns are NAME_1, NAME_2 and so on, and are never taken for counts. Predicting holds
`obs` and one band of cells at a time, but reads a CSC matrix whole. A model from an h5ad file also
predicts a table of its genes, and one from a table looks in `obs` for columns that are not genes.
"""

import re
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._base import Array, Rows
from .._base.checks import warn
from .._base.genes import unfiltered
from .._base.rows import is_sparse
from .._base.system import require
from .._base.text import LARGEST_NUMBER, as_text, listed
from .chunks import Chunk, ReadOptions
from .fcs import cannot_compensate
from .limits import TableError, TableNote, check_room, damaged_as_error
from .spelling import is_number

START = b"\x89HDF\r\n"
CELL = "cell"  # the column of the cells' names
_BAND_VALUES = 4_000_000
_MOST_BAND_ROWS = 20_000
_KIND = "an h5ad file"


def is_zarr(path: Path) -> bool:
    """Whether a folder is a zarr store, of version 2 or 3."""
    return any((path / mark).is_file() for mark in (".zgroup", "zarr.json"))


def is_h5ad(path: Path) -> bool:
    """Whether a file is HDF5, or a folder zarr. MATLAB's have a header of their own in front."""
    if not path.is_file():
        return is_zarr(path)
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
        try:
            yield require("anndata.io", "h5ad")
        except OSError as error:
            if not re.search("read data.*(filter.*not registered|plugin|directory)", str(error)):
                raise
            raise TableError(
                f"{path} is compressed with an HDF5 filter that is not installed. For zstd, Blosc "
                "or LZ4, run `pip install hdf5plugin`; or write the file again with gzip."
            ) from None


def _open(path: Path) -> Any:
    """A context that gives the root group."""
    with _reading(path):
        if path.is_dir():
            file = require("zarr", "h5ad").open_group(path, mode="r")
            if "obs" not in file or "var" not in file:
                raise TableError(
                    f"{path} is a zarr store, but not AnnData's: it has no obs or var."
                )
            return nullcontext(file)
        with suppress(ImportError):
            import_module("hdf5plugin")  # which registers zstd and the like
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


def _choose(file: Any, path: Path, options: ReadOptions) -> tuple[str, str]:
    """The chosen matrix's place in the file, and a name for it that can mean no other."""
    keys = {("layer", "X"): "X", ("layer", "raw.X"): "raw/X"}
    for option, group in (("layer", "layers"), ("obsm", "obsm")):
        for name in file.get(group, ()):
            key = f"{group}/{name}"
            keys[option, key if option == "layer" and name in ("X", "raw", "raw.X") else name] = key
    keys = {
        choice: key
        for choice, key in keys.items()
        if key in file and file[key].attrs.get("encoding-type") != "null"
    }
    option, name = ("obsm", options.obsm) if options.obsm else ("layer", options.layer or "X")
    meant = ["raw.X", "layers/raw"] if (option, name) == ("layer", "raw") else [name]
    found = [each for each in meant if (option, each) in keys]
    if len(found) > 1:
        raise TableError(
            f"{path} has both raw.X and a layer 'raw'. Pass --layer raw.X or --layer layers/raw."
        )
    if not found:
        absent = "X" if (option, name) == ("layer", "X") else f"{option} {name!r}"
        others = ", ".join(f"--{option} {name}" for option, name in keys)
        remedy = f"Choose from {others}." if others else "Nor has it a layer or an embedding."
        raise TableError(f"{path} has no {absent}. {remedy}")
    return keys[option, found[0]], found[0]


def exact_layer(path: Path, layer: str | None) -> str | None:
    """What --layer means in this file, for a model to remember."""
    if layer is None:
        return None
    with _open(path) as file:
        return _choose(file, path, ReadOptions(layer=layer))[1]


class Matrix:
    """X, a layer or an embedding of an open file."""

    def __init__(self, file: Any, path: Path, options: ReadOptions, n_cells: int) -> None:
        key, self.title = _choose(file, path, options)
        self.path, words = path, []
        with _reading(path) as io:
            self._stored, kind = file[key], file[key].attrs.get("encoding-type")
            self._values = 0
            if kind == "dataframe":
                frame = io.read_elem(self._stored)
                words = [name for name, column in frame.items() if column.dtype.kind not in "fiub"]
                frame = frame.drop(columns=words)
                self._stored, names = frame.to_numpy(np.float64, na_value=np.nan), frame.columns
            elif hasattr(self._stored, "keys"):
                self._values = self._stored["data"].shape[0]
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
        if words and not len(names):
            raise TableError(f"{path}: {key} has no numbers, only text in {listed(words)}.")
        if words:
            warn(f"{path}: left out {listed(words)} of {key}, as text.")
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
        self._held: Array | None = None
        if key == "X" and len(held := unfiltered(self._var)) < len(names):
            self._held, self._var = held, self._var.iloc[held]
            self.names = [self.names[j] for j in held]
            warn(
                f"{path}: X lacks the {len(names) - len(held):,} genes that var marks in "
                "feature_is_filtered.",
                TableNote,
            )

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
                X = (X if self._held is None else X[:, self._held]).astype(np.float64)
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
