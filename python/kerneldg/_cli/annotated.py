"""`predict -o FILE.h5ad`: a copy of an AnnData file, with the answers as new columns of `obs`."""

import hashlib
import shutil
import warnings
from collections.abc import Collection, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .._base import Array
from .._base.system import require
from .._base.text import counted, listed
from .._base.writing import FileKind, replacing
from .._tables.h5ad import is_h5ad
from .._tables.limits import check_room
from .._tables.writing import Columns
from .console import tell
from .outputs import check_output, files_of

# An attribute of obs. anndata drops it on saving, so a file that a user has worked on lacks it.
_MARK = "kerneldg-contents"


def _contents(file: Any) -> str:
    """A digest of the names in an HDF5 file, which changes when another program adds to it."""
    names: list[str] = []
    file.visit(names.append)
    return hashlib.sha256(repr(sorted(names)).encode()).hexdigest()


def _is_earlier_output(path: Path) -> bool:
    try:
        with require("h5py", "h5ad").File(path, "r") as file:
            return bool(file["obs"].attrs[_MARK] == _contents(file))
    except (OSError, KeyError):
        return False


def check_annotated_output(
    path: Path, files: Sequence[Path], inputs: Sequence[Path], *, overwrite: bool
) -> None:
    """Refuse what `write_annotated` could not write."""
    if len(files) > 1 or not is_h5ad(files[0]):
        files[0].stat()  # a mistyped name is the likelier cause
        cause = f"there are {len(files)}" if len(files) > 1 else f"{files[0]} is not h5ad"
        raise ValueError(
            f"{path.name} would be a copy of one h5ad input, but {cause}. Give one h5ad file, or "
            "name the output .csv or .tsv."
        )
    name = "an unchanged output of `kerneldg predict`"
    kind = FileKind(name, lambda _: _is_earlier_output(path))
    check_output(path, inputs, kind, overwrite=overwrite)


def _copy(source: Path, target: Path) -> None:
    """Byte for byte if columns can be added to its obs, and otherwise in today's layout."""
    h5py, anndata = require("h5py", "h5ad"), require("anndata", "h5ad")
    if source.is_file():
        with h5py.File(source, "r") as file:
            own = isinstance(file.get("obs", getlink=True), h5py.HardLink)  # not another file's
            current = own and file["obs"].attrs.get("encoding-version") == "0.2.0"
        if current:
            shutil.copyfile(source, target)
            return
    parts = source.rglob("*") if source.is_dir() else [source]
    check_room(10 * sum(part.stat().st_size for part in parts), source)
    with (
        warnings.catch_warnings(action="ignore"),  # of the file's age
        anndata.settings.override(allow_write_nullable_strings=True),
    ):
        cells = (anndata.read_zarr if source.is_dir() else anndata.read_h5ad)(source)
        cells.write_h5ad(target, compression="gzip")


def _free_names(wanted: Sequence[str], taken: Collection[str]) -> list[str]:
    """Names that HDF5 allows and obs lacks. One prefix for all keeps a run's columns together."""
    names: list[str] = []
    for name in wanted:
        name = name.replace("/", "_")
        while name in names:
            name += "_"
        names.append(name)
    prefixes = chain(["", "kerneldg_"], (f"kerneldg{n}_" for n in count(2)))
    prefix = next(p for p in prefixes if not any(p + name in taken for name in names))
    return [prefix + name for name in names]


def _typed(name: str, values: Array, classes: Array | None) -> Any:
    """A column as categories or floats, missing where a table's field would be empty."""
    values = values.astype(object)
    if name == "prediction_set":
        classes = np.array(sorted(set(values) - {""}), object)
    elif name != "prediction" or classes is None:
        return np.where(values == "", np.nan, values).astype(float)
    # Older versions of anndata cannot read pandas' own type for strings.
    categories = pd.Index(classes, dtype=object if classes.dtype.kind in "OU" else None)
    codes = categories.astype(object).get_indexer(pd.Index(values, dtype=object))
    return pd.Categorical.from_codes(codes, categories)


def write_annotated(
    answers: Columns, classes: Array | None, source: Path, path: Path, inputs: Sequence[Path]
) -> None:
    """Write the copy, which appears only once it is whole. `answers` has a row for each cell."""
    h5py, io = require("h5py", "h5ad"), require("anndata.io", "h5ad")
    with replacing(path, files_of(inputs)) as temporary:
        _copy(source, temporary)
        with h5py.File(temporary, "r+") as file:
            obs = file["obs"]
            names = _free_names([name for name, _ in answers], set(obs))
            for new, (name, values) in zip(names, answers, strict=True):
                io.write_elem(obs, new, _typed(name, values, classes))
            order = [*obs.attrs["column-order"], *names]
            obs.attrs["column-order"] = np.array(order, h5py.string_dtype())
            obs.attrs[_MARK] = _contents(file)
    cells = counted(len(answers[0][1]), "cell")
    tell(f"Wrote {cells} to {path}. New in obs: {listed(names)}.")
