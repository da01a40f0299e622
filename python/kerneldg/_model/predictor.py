"""A fitted model, frozen for serving."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from .._base import Array, native
from .._base.checks import as_rows, check_number
from .._base.frames import column_names, in_order
from .._base.rows import dense, is_sparse
from .fields import Writer
from .model import Model
from .schema import MODEL
from .steps import Arcsinh


@runtime_checkable
class Encoder(Protocol):
    """What reads a table's text and missing values for the first stage."""

    categories_: dict[str, list[str]]

    def coded(self, X: Any) -> Array: ...

    def limits(self) -> Array | None: ...


class Predictor:
    """A frozen, thread-safe copy of a fitted model. See `predictor`.

    Each method is one native call. It takes rows as an array of shape (n, d) in the training
    columns' order, and checks only that shape and that the values are finite. C-contiguous float64
    rows need no conversion. If the model was fitted on a data frame, the columns of a pandas,
    polars or Arrow table are found by name, which takes longer. A model that begins with a
    `TableEncoder` takes gaps and text as that does. `out`, if given, must be a C-contiguous array
    of the result's shape and type.
    """

    __slots__ = (
        "_arguments",
        "_classes",
        "_columns",
        "_compiled",
        "_encoder",
        "_limits",
        "_passes_gaps",
    )

    def __init__(self, stages: tuple[Model, ...], threads: int, encoder: Encoder | None) -> None:
        self._arguments = stages, threads, encoder
        self._columns, self._encoder = stages[0].columns, encoder
        self._limits = None if encoder is None else encoder.limits()
        self._passes_gaps = any(isinstance(step, Arcsinh) for step in stages[0].steps)
        classes = stages[-1].classes
        self._classes = None if classes is None else classes.copy()
        writer = Writer(str)
        nodes = [MODEL.write(stage, writer) for stage in stages]
        self._compiled = native.compile_predictor(nodes, writer.arrays, threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return Predictor, self._arguments

    @property
    def classes_(self) -> Array | None:
        """The labels, in the order of the probabilities' columns; None without classes."""
        return None if self._classes is None else self._classes.copy()

    def _rows(self, X: Any) -> Any:
        encoder = self._encoder
        if type(X) is np.ndarray and (
            encoder is None or (X.dtype.kind == "f" and not encoder.categories_)
        ):
            limits = self._limits
            if limits is None or X.ndim != 2 or X.shape[1] != limits.shape[1]:
                return X
            # Only a value this far out can be a missing-value code. The core refuses infinity.
            if not ((limits[0] >= X) | (limits[1] <= X)).any() or np.isinf(X).any():
                return X
        if encoder is not None:
            return encoder.coded(X)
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
