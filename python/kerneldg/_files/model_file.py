"""Saving and loading an estimator, in whichever version a file is."""

import json
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .. import __version__
from .._base.checks import check_choice, warn
from .._base.writing import FileKind, replacing
from .._model.archive import FORMAT_VERSION, opened, write_archive
from .contents import extras_held, refuse_rows, rows_held
from .estimators import Description, restore
from .version1 import migrate

# By its first entry, so that a truncated file, or one of a later version, is known too.
MODEL_FILE = FileKind.starting(
    "a kerneldg model", rb'PK\x03\x04.{26}model\.json.*?"format":\s*"kerneldg model"'
)


@dataclass(frozen=True, eq=False)
class Stored:
    model: Any
    metadata: dict[str, Any]
    format_version: int
    written_by: str  # the version of kerneldg
    kept_training_data: bool  # as every file did before version 3

    @property
    def training_data(self) -> list[str]:
        """What the file holds of single rows and domains, in plain words."""
        return rows_held(self.model) + extras_held(self.model) * self.kept_training_data


def save(
    model: Any,
    path: str | os.PathLike[str],
    *,
    metadata: dict[str, Any] | None = None,
    keep_training_data: bool = False,
    overwrite: bool = False,
) -> None:
    """Write a fitted model to a file that every later version can load.

    Unless you ask, the file holds no training row, and its domains are numbered from 0.
    The write is atomic, so a failure leaves an older file whole.

    Parameters
    ----------
    model : estimator
        Any fitted kerneldg estimator, or a ``Pipeline`` of them and ``StandardScaler``.
    path : path-like
        By convention it ends in ``.kdg``.
    metadata : dict, optional
        JSON values to keep in the file's header, as they are.
    keep_training_data : bool
        Allow a model that holds training rows, and keep the domains' names and what
        ``partial_fit`` needs. Guard such a file as you do the data.
    overwrite : bool
        Replace any file. Otherwise only an empty file or a kerneldg model is replaced.

    Raises
    ------
    ValueError
        If the model cannot do without training rows: an exact fit, a 1-NN head, an SVM, landmarks
        that are training rows, a fit to under 10 rows, or a kernel model from an older format.
    FileExistsError
        If `path` is a file of another kind.

    Notes
    -----
    A splitter given as ``cv`` is stored as None, with a warning. Parameters and `metadata` are
    stored as given, except that lists of folds and a pipeline's ``memory`` need
    `keep_training_data`.
    """
    check_choice("keep_training_data", keep_training_data, (False, True))
    check_choice("overwrite", overwrite, (False, True))
    if not overwrite:
        MODEL_FILE.check_replaceable(Path(path), "overwrite=True")
    write(model, Path(path), metadata, keep_training_data=bool(keep_training_data))


def write(
    model: Any,
    path: Path,
    metadata: dict[str, Any] | None,
    *,
    keep_training_data: bool,
    sources: Iterable[Path] = (),
) -> None:
    """`save`, over any file, and no more readable than the files in `sources`."""
    description = Description(model, keep_training_data=keep_training_data)
    check_is_fitted(model)
    if not keep_training_data:
        refuse_rows(rows_held(model))
    try:
        metadata = json.loads(json.dumps(dict(metadata or {}), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise ValueError(f"metadata must be a dict of JSON values: {error}") from None
    if description.dropped:
        names = " and ".join(sorted(description.dropped))
        warn(f"The file cannot hold the objects given as {names}, and has None in their place.")
    if description.writer.as_text:
        warn("The domain ids are neither numbers nor strings, so the file has them as text.")
    header = {"format_version": FORMAT_VERSION, "written_by": __version__, "metadata": metadata}
    header["keep_training_data"] = keep_training_data
    with replacing(path, sources) as temporary:
        write_archive(temporary, header | description.header, description.writer.arrays)


def read(path: str | os.PathLike[str]) -> Stored:
    """The model in a file, with the file's header."""
    with warnings.catch_warnings(action="ignore"), opened(path) as archive:
        header = archive.header
        model = (migrate if archive.version == 1 else restore)(header, archive.arrays())
        check_is_fitted(model)
        kept = bool(header.get("keep_training_data", True))
        return Stored(model, dict(header["metadata"]), archive.version, archive.written_by, kept)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or ``kerneldg fit`` wrote.

    The file holds only arrays and JSON, so loading it runs no code from it.

    Parameters
    ----------
    path : path-like
        The model file.

    Returns
    -------
    estimator
        It predicts exactly as the saved one did. To serve it and no more, `Predictor.load` is
        much faster.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, not a model, or from a newer format version.
    """
    return read(path).model


def load_metadata(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the `metadata` that was given to `save`. The whole file is checked, as by `load`."""
    return read(path).metadata
