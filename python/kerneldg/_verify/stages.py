"""Our value of each stage, computed when it is first needed."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone, is_classifier

from .._base import Array
from .._base.arrays import center_gram, gram, scatter_matrices
from .._base.checks import as_rows
from .._base.rows import dense
from .._base.system import require_memory
from .._estimators.projection.base import KernelProjection
from .._estimators.projection.mda import MDA

SCATTERS = ("G", "F", "P", "Q")
# In the order of Algorithm 1.
STAGES = ("K", *SCATTERS, "K_centered", "eigenvalues", "eigenvectors", "features", "predictions")
_SQUARE_MATRICES = 20  # ours, a dense fit's, and those of one guess at a cause


class Stages:
    """An exact fit of a clone of `estimator`. `X_new` has the rows to project, if X does not."""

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
        self.model: Any = clone(estimator).set_params(n_landmarks=None).fit(X, y, groups)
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
        whitened = self.model.specification().method.whiten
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
