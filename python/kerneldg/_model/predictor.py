"""A fitted model, frozen for serving."""

import os
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

from .._base import Array, native
from .._base.checks import as_rows, check_number
from .._base.frames import column_names, in_order
from .._base.rows import dense, is_sparse
from .._base.text import position_names
from .archive import opened
from .coding import Coder, GeneCoder, records_in
from .fields import Reader

_CODERS = {"TableEncoder": Coder, "GeneEncoder": GeneCoder}


def _parts(node: Any, reader: Reader) -> Iterator[Any]:
    """The estimators in a header that a row passes through. A search stands for its choice."""
    if not isinstance(node, dict):  # a step that was switched off
        return
    if node["class"] == "Pipeline":
        for _, step in reader.value(node["parameters"]["steps"]):
            yield from _parts(step, reader)
    elif chosen := node["attributes"].get("best_estimator_"):
        yield from _parts(chosen, reader)
    else:
        yield node


class Predictor:
    """A frozen, thread-safe copy of a fitted model, from `Predictor.load` or `predictor`.

    Each method takes rows as an array of shape (n, d) in the training columns' order, as a pandas,
    polars or Arrow table, as a list of dicts, or as one dict. Columns with names are found by name,
    and others are ignored. A model that begins with a `TableEncoder` reads text, missing values and
    their codes as that does. Any other checks only the shape, and that the values are finite.

    C-contiguous float64 rows need no conversion. `out`, if given, must be a C-contiguous array of
    the result's shape and type.

    Notes
    -----
    A column that no dict has a key for is refused. A new category counts as missing. Missing values
    lower `sureness` only if the last step directly follows the `TableEncoder`. Genes that are given
    by name load scikit-learn.
    """

    __slots__ = (
        "_arguments",
        "_classes",
        "_coder",
        "_columns",
        "_compiled",
        "_limits",
        "_of_records",
        "_passes_gaps",
    )

    def __init__(
        self, stages: list[Any], arrays: list[Array], threads: int, coder: Coder | None
    ) -> None:
        self._compiled = native.compile_predictor(stages, arrays, threads)
        self._arguments = stages, arrays, threads, coder
        first, classes = stages[0], stages[-1].get("classes")
        self._columns, self._coder = first.get("columns"), coder
        self._limits = None if coder is None else coder.limits
        names = self._columns or position_names(first["n_inputs"])
        self._of_records = coder or Coder({"columns_": names, "numeric_": names, "categories_": {}})
        self._passes_gaps = any(step["kind"] == "arcsinh" for step in first["steps"])
        self._classes: Array | None = None
        if classes is not None:
            self._classes = Reader(arrays, dict).value(classes["values"]).copy()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Predictor":
        """Open a model file for serving, with numpy and the compiled core alone.

        Only a file of format version 1 needs scikit-learn. Loading and saving it converts it.

        Parameters
        ----------
        path : path-like
            A file that `save` or ``kerneldg fit`` wrote.

        Returns
        -------
        Predictor
            It answers as ``kerneldg.predictor(kerneldg.load(path))`` does.

        Raises
        ------
        ValueError
            For a file that `load` refuses, or a model that `predictor` refuses.
        """
        with opened(path) as archive:
            if archive.version != 1:
                stages, arrays = archive.header["stages"], archive.arrays()
                reader = Reader(arrays, dict)
                parts = list(_parts(archive.header["estimator"], reader))
                first, coder = parts[0], None
                if kind := _CODERS.get(first["class"]):
                    coder = kind(reader.fields(first["parameters"] | first["attributes"]))
                threads = native.threads_from(parts[-1]["parameters"].get("n_jobs"))
        if archive.version == 1:  # only the estimators can migrate it
            package = import_module("kerneldg")
            migrated: Predictor = package.predictor(package.load(path))
            return migrated
        if None in stages:
            raise ValueError(f"{path} holds a search without refit, which has no model to serve.")
        return cls(stages, arrays, threads, coder)

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, self._arguments

    @property
    def classes_(self) -> Array | None:
        """The labels, in the order of the probabilities' columns; None without classes."""
        return None if self._classes is None else self._classes.copy()

    def _rows(self, X: Any) -> Any:
        coder = self._coder
        if type(X) is np.ndarray and (
            coder is None or (X.dtype.kind == "f" and not coder.categories)
        ):
            limits = self._limits
            if limits is None or X.ndim != 2 or X.shape[1] != limits.shape[1]:
                return X
            # Only a value this far out can be a missing-value code. The core refuses infinity.
            if not ((limits[0] >= X) | (limits[1] <= X)).any() or np.isinf(X).any():
                return X
        if records := records_in(X):
            return self._of_records.coded_records(records)
        if coder is not None:
            return coder.coded(X)
        X = in_order(X, self._columns)
        if is_sparse(X):
            return dense(X)
        if not (column_names(X) and len(X)):
            return X
        # Booleans beside numbers would reach the core as objects.
        return np.asarray(X, np.float64) if self._passes_gaps else as_rows(X)

    def transform(self, X: Any, out: Array | None = None) -> Array:
        """Return the features, float64 of shape (n, n_components)."""
        return self._compiled.transform(self._rows(X), out)

    def predict_proba(self, X: Any, out: Array | None = None) -> Array:
        """Return the class probabilities, float64 of shape (n, n_classes)."""
        return self._compiled.probabilities(self._rows(X), out)

    def predict(self, X: Any, out: Array | None = None) -> Array:
        """Return the labels or values, of shape (n,) and of the training targets' type."""
        if self._classes is None:
            return self._compiled.values(self._rows(X), out)
        chosen = self._compiled.choose(self._rows(X))
        if out is not None and (out.shape, out.dtype) != (chosen.shape, self._classes.dtype):
            raise ValueError(f"out must have shape {chosen.shape} and type {self._classes.dtype}.")
        return self._classes.take(chosen, out=out)

    def novelty(self, X: Any, out: Array | None = None) -> Array:
        """Return a calibrated model's `novelty`, float64 of shape (n,)."""
        return self._compiled.novelty(self._rows(X), out)

    def sureness(self, X: Any, out: Array | None = None) -> Array:
        """Return how sure the model is of each row, float64 of shape (n,).

        It is 1 for an ordinary row, and near 0 for one that is far from the training rows or lacks
        the columns that matter. As it falls, probabilities flatten, and sets and intervals widen.
        """
        return self._compiled.sureness(self._rows(X), out)

    def predict_set(self, X: Any, coverage: float = 0.9) -> Array:
        """Return the classes that each row may belong to, booleans of shape (n, n_classes)."""
        check_number("coverage", coverage, 0, 1, strict=True)
        return self._compiled.sets(self._rows(X), coverage)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Return the lower and upper bounds on each row's value, float64 of shape (n, 2)."""
        check_number("coverage", coverage, 0, 1, strict=True)
        return self._compiled.intervals(self._rows(X), coverage)
