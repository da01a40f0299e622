"""The paper's ten methods, each with its grid from Appendix E."""

import math
from collections.abc import Collection, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import KernelPCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from .._base import Array
from .._base.arrays import gram, median_bandwidth
from .._engine.problem import count_components
from .._estimators.ccsa import CCSA
from .._estimators.exemplar_svm import LowRankExemplarSVM
from .._estimators.projection.cidg import CIDG
from .._estimators.projection.dica import DICA
from .._estimators.projection.kfd import KFD
from .._estimators.projection.mda import MDA
from .._estimators.projection.sca import SCA

# Multiples m of the median squared distance d_M, in the kernel exp(-|x - x'|^2 / (m d_M)).
_WIDTHS = (0.1, 0.2, 0.5, 1, 2, 5)
_SHARES = (0.2, 0.4, 0.6, 0.8, 0.92, 0.94, 0.96, 0.98)
_BETAS = (0.1, 0.3, 0.5, 0.7, 0.9)


class Stage(NamedTuple):
    """An unfitted estimator, and its grid in the form that ``ParameterGrid`` takes."""

    estimator: Any
    grid: Any


# Transformers, then a classifier.
Recipe = list[Stage]


class MedianKernel(TransformerMixin, BaseEstimator):
    """The RBF kernel against the training rows, with the projection methods' bandwidth rule."""

    def __init__(self, bandwidth_scale: float = 1.0) -> None:
        self.bandwidth_scale = bandwidth_scale

    def fit(self, X: Array, y: Any = None) -> Self:
        self.rows_, self.bandwidth_ = X, self.bandwidth_scale * median_bandwidth(X)
        return self

    def transform(self, X: Array) -> Array:
        return gram(X, None if X is self.rows_ else self.rows_, bandwidth=self.bandwidth_)


class LeadingComponents(TransformerMixin, BaseEstimator):
    """Keep a count of principal components, or a share of their variance."""

    def __init__(self, n_components: float | None = None) -> None:
        self.n_components = n_components

    def fit(self, X: Array, y: Any = None) -> Self:
        self.n_components_ = count_components(np.var(X, axis=0), self.n_components)
        return self

    def transform(self, X: Array) -> Array:
        return X[:, : self.n_components_]


def _decades(low: int, high: int) -> list[float]:
    return [10.0**power for power in range(low, high + 1)]


def paper_methods(*, n_components: int | None, quick: bool) -> dict[str, Recipe]:
    """The methods by name.

    Parameters
    ----------
    n_components : int or None
        The dimension of every projection. None searches Appendix E's shares of the eigenvalues.
    quick : bool
        Keep every third value of each parameter, from the second.
    """

    def grid(**values: Sequence[float]) -> dict[str, list[float]]:
        return {name: list(given[1::3] if quick else given) for name, given in values.items()}

    widths = grid(bandwidth_scale=[math.sqrt(multiple) for multiple in _WIDTHS])
    sizes = {"n_components": [n_components]} if n_components else grid(n_components=_SHARES)
    exemplar = grid(C1=_decades(-1, 1), C2=_decades(-1, 1), low=_decades(-1, 1), ratio=(0.5, 1, 2))
    lambdas, ratios = exemplar.pop("low"), exemplar.pop("ratio")
    exemplar_grid = [
        exemplar | {"lambda1": [value], "lambda2": [ratio * value for ratio in ratios]}
        for value in lambdas
    ]
    # CIDG's beta is left out: it scales all features alike, which 1-NN cannot see.
    weights = grid(alpha=_decades(0, 9), gamma=_decades(-3, 6))
    nearest = Stage(KNeighborsClassifier(1), {})
    exact: dict[str, Any] = {"head": "1nn", "n_landmarks": None}
    batch: dict[str, Any] = exact | {"target_centering": "batch"}  # as in Algorithm 1
    return {
        "1NN": [nearest],
        "SVM": [
            Stage(MedianKernel(), {}),
            Stage(SVC(kernel="precomputed"), grid(C=(0.1, 0.5, 1, 2, 5, 10))),
        ],
        "KPCA": [
            Stage(MedianKernel(), widths),
            Stage(KernelPCA(n_components, kernel="precomputed", eigen_solver="dense"), {}),
            Stage(LeadingComponents(), sizes),
            nearest,
        ],
        "KFD": [Stage(KFD(**exact), widths | sizes)],
        "L-SVM": [Stage(LowRankExemplarSVM(radius=None), exemplar_grid)],
        "CCSA": [Stage(CCSA(), grid(learning_rate=(0.5, 1, 1.5), alpha=(0.1, 0.25, 0.4)))],
        "DICA": [
            Stage(DICA(**batch), grid(ridge=_decades(-3, 3), epsilon=_decades(-3, 3)) | sizes)
        ],
        "SCA": [Stage(SCA(**batch), grid(beta=_BETAS, delta=_decades(-3, 6)) | sizes)],
        "CIDG": [Stage(CIDG(**batch), weights | sizes)],
        "MDA": [Stage(MDA(**batch), grid(beta=_BETAS) | weights | sizes)],
    }


def pick_methods(wanted: Sequence[str] | None, known: Collection[str]) -> list[str]:
    """The `wanted` names, in any letter case, in the paper's order. None takes all that can run."""
    has_torch = find_spec("torch") is not None
    if wanted is None:
        return [name for name in known if has_torch or name != "CCSA"]
    upper = [name.upper() for name in wanted]
    if not upper or not set(upper) <= set(known):
        raise ValueError(f"The methods must be among {' '.join(known)}; got {list(wanted)}.")
    if "CCSA" in upper and not has_torch:
        raise ValueError("CCSA needs PyTorch. Install kerneldg with the extra 'torch'.")
    return [name for name in known if name in upper]
