"""The stages of MDA: our value of each, and theirs as other programs shape it."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone, is_classifier

from .._base import Array
from .._base.arrays import center_gram, gram, scatter_matrices
from .._base.checks import as_rows
from .._base.rows import dense, is_sparse
from .._base.system import require_memory
from .._base.text import LARGEST_NUMBER
from .._estimators.projection.base import KernelProjection, specification_of
from .._estimators.projection.mda import MDA

# Our value of each stage, computed when it is first needed.


SCATTERS = ("G", "F", "P", "Q")
# In the order of Algorithm 1.
STAGES = ("K", *SCATTERS, "K_centered", "eigenvalues", "eigenvectors", "features", "predictions")
_SQUARE_MATRICES = 20  # ours, a dense fit's, and those of one guess at a cause


class Stages:
    """An exact, uncalibrated fit of `estimator`. `X_new` has the rows to project, if not X."""

    def __init__(self, estimator: Any, X: Any, y: Any, groups: Any, X_new: Any = None) -> None:
        if not isinstance(estimator, KernelProjection):
            raise TypeError(
                "verify needs a projection method, such as MDA(formulation='paper'); got "
                f"{estimator!r}. For a search, pass its best_estimator_."
            )
        self.params: dict[str, Any] = estimator.get_params()
        if not isinstance(self.params["n_landmarks"], str | None):
            raise ValueError("verify compares exact fits. Leave n_landmarks at its default.")
        if self.params.get("class_weight") is not None:
            raise ValueError("verify compares unweighted fits. Leave class_weight at None.")
        rows = as_rows(X, "X")
        n = rows.shape[0]
        require_memory(_SQUARE_MATRICES * 8 * n * n, f"Verifying {n:,} rows", "Use fewer rows.")
        bare = {name: None for name in ("n_landmarks", "calibration") if name in self.params}
        self.model: Any = clone(estimator).set_params(**bare).fit(X, y, groups)
        self.X, self.y = dense(rows).astype(np.float64), np.asarray(y).ravel()
        self.groups = np.zeros(n) if groups is None else np.asarray(groups).ravel()
        self._given, self._new = (X, y, groups), X if X_new is None else X_new
        self.features: Array = np.asarray(self.model.transform(self._new))

    @property
    def names(self) -> list[str]:
        """The stages that this method has."""
        absent = [] if isinstance(self.model, MDA) else [*SCATTERS]
        absent += [] if is_classifier(self.model) else ["predictions"]
        return [name for name in STAGES if name not in absent]

    def variant(self, **changes: Any) -> "Stages":
        """The stages under other parameters."""
        with warnings.catch_warnings():  # the first fit has given them
            warnings.simplefilter("ignore")
            return Stages(clone(self.model).set_params(**changes), *self._given, self._new)

    @cached_property
    def whole(self) -> "Stages":
        """With every component, since a tie may reach past the last one kept."""
        return self if self.params["n_components"] is None else self.variant(n_components=None)

    def _kernel(self, rows: Any, others: Array | None = None) -> Array:
        if self.params["kernel"] == "precomputed":
            return dense(as_rows(rows, "X"))
        shape = {name: self.params[name] for name in ("kernel", "degree", "coef0")}
        return gram(rows, others, bandwidth=self.model.bandwidth_ or 1.0, **shape)

    @cached_property
    def K(self) -> Array:
        return self._kernel(self.X)

    def uncentered_features(self) -> Array:
        """What the features would be if the new rows' kernel were not centred."""
        return np.asarray(self._kernel(self._new, self.X) @ self.model.dual_coef_)

    @cached_property
    def K_centered(self) -> Array:
        return center_gram(self.K)

    @property
    def scattered(self) -> Array:
        """The kernel from which G, F, P and Q are built."""
        return self.K if self.params["formulation"] == "paper" else self.K_centered

    @cached_property
    def scatters(self) -> dict[str, Array]:
        matrices = scatter_matrices(self.scattered, self.y, self.groups)
        return dict(zip(SCATTERS, matrices, strict=True))

    @property
    def eigenvalues(self) -> Array:
        return np.asarray(self.model.eigenvalues_)

    @property
    def eigenvectors(self) -> Array:
        whitened = specification_of(self.model).method.whiten
        return np.asarray(self.model.dual_coef_ * (np.sqrt(self.eigenvalues) if whitened else 1))

    @cached_property
    def training_features(self) -> Array:
        return np.asarray(self.model.transform(self._given[0]))

    @cached_property
    def predictions(self) -> Array:
        return np.asarray(self.model.predict(self._new))

    def class_scores(self) -> Array:
        """What the head maximises, of shape (new rows, classes)."""
        if self.params["head"] == "1nn":
            classes = (self.training_features[self.y == label] for label in self.model.classes_)
            return -np.column_stack([cdist(self.features, rows).min(axis=1) for rows in classes])
        scores = np.asarray(self.model.decision_function(self._new))
        return scores if scores.ndim == 2 else np.column_stack([-scores, scores]) / 2

    def __getitem__(self, stage: str) -> Array:
        return self.scatters[stage] if stage in SCATTERS else np.asarray(getattr(self, stage))


# Their arrays, as other programs shape them.


_IMAGINARY_ROUNDING = 1e-8  # what a general eigensolver leaves, as a share of the largest entry


class UnusableError(ValueError):
    """Their value cannot be compared. The message says why."""


def _numbers(array: Array) -> Array:
    if array.dtype.kind not in "fiubc":
        raise UnusableError(f"It holds {array.dtype.name} values, where numbers are expected.")
    if (bad := ~np.isfinite(array)).any():
        raise UnusableError(
            f"It holds NaN or infinity, in {bad.sum():,} of {bad.size:,} entries. Look for a "
            "division by zero, such as the mean of a class that a domain lacks."
        )
    if float(np.abs(array).max()) > LARGEST_NUMBER:
        raise UnusableError(f"It holds values beyond {LARGEST_NUMBER:g}. Look for an overflow.")
    if np.abs(array.imag).max() > _IMAGINARY_ROUNDING * np.abs(array).max():
        raise UnusableError("It holds complex numbers. Make the eigenproblem's matrices symmetric.")
    return array.real.astype(np.float64)


def _shaped(stage: str, array: Array, ours: Stages) -> Array:
    shape, given = ours[stage].shape, array.shape
    if stage == "eigenvalues" and array.ndim == 2 and given[0] == given[1] > 0:
        diagonal = array.diagonal()  # MATLAB's eig gives a diagonal matrix
        array = diagonal if np.count_nonzero(array) == np.count_nonzero(diagonal) else array
    if array.size == max(array.shape, default=1) and shape[1:] in ((), (1,)):
        array = array.reshape(-1, *shape[1:])
    # A dense solver gives all n eigenpairs.
    if stage == "eigenvalues" and array.ndim == 1 and len(array) > shape[0]:
        return array
    if stage == "eigenvectors" and array.ndim == 2:
        array = array[:, : shape[1]]
    if array.shape == shape:
        return array
    hint = ""
    if given == shape[::-1]:
        hint = " It is transposed."
    elif stage in ("features", "predictions") and array.shape[:1] != shape[:1]:
        hint = " It needs a row for each row of X_new or, without that, of X."
    elif stage in ("eigenvalues", "eigenvectors", "features") and array.shape[:-1] == shape[:-1]:
        hint = " The number of components is n_components, and never more than the rank."
    raise UnusableError(f"Its shape is {given}, where ours is {shape}.{hint}")


def read_stage(stage: str, value: Any, ours: Stages) -> Array:
    """Their value in the shape of ours, or `UnusableError`."""
    try:
        array = dense(value) if is_sparse(value) else np.asarray(value)
    except ValueError:
        raise UnusableError("It is not an array: its rows differ in length.") from None
    array = _shaped(stage, array, ours)
    return array if stage == "predictions" and array.dtype.kind != "f" else _numbers(array)
