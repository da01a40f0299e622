"""The paper's ten methods with their grids from Appendix E, and the choice among those."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import KernelPCA
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.svm import SVC

from .._base import Array
from .._base.arrays import gram, median_bandwidth
from .._engine.problem import count_components
from .._estimators.base import UsesDomains
from .._estimators.ccsa import CCSA
from .._estimators.exemplar_svm import LowRankExemplarSVM
from .._estimators.projection.base import KernelProjection
from .._estimators.projection.cidg import CIDG
from .._estimators.projection.dica import DICA
from .._estimators.projection.kfd import KFD
from .._estimators.projection.mda import MDA
from .._estimators.projection.sca import SCA
from .._estimators.search import ProjectionCV

# Labelled rows with their domains.


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Rows of shape (n, d), with a class and a domain for each."""

    X: Array
    y: Array
    domain: Array

    def __getitem__(self, rows: Array) -> "LabelledRows":
        return LabelledRows(self.X[rows], self.y[rows], self.domain[rows])


def concatenate(samples: list[LabelledRows]) -> LabelledRows:
    """The samples' rows, in order."""
    return LabelledRows(
        np.concatenate([sample.X for sample in samples]),
        np.concatenate([sample.y for sample in samples]),
        np.concatenate([sample.domain for sample in samples]),
    )


# The paper's ten methods, each with its grid from Appendix E.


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
    exact: dict[str, Any] = {"head": "1nn", "n_landmarks": None, "calibration": None}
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


# Choosing a method's parameters, and scoring it. Test rows never reach the choice.


Setting: TypeAlias = list[dict[str, Any]]  # the parameters of each step
Splits: TypeAlias = Sequence[tuple[Array, Array]]


def _fit_step(
    estimator: Any, params: dict[str, Any], train: LabelledRows
) -> tuple[Any, LabelledRows]:
    """The fitted step, and the rows for the next one."""
    model = clone(estimator).set_params(**params)
    if not hasattr(model, "predict"):
        return model, LabelledRows(model.fit_transform(train.X), train.y, train.domain)
    ids = {"groups": train.domain} if isinstance(model, UsesDomains) else {}
    return model.fit(train.X, train.y, **ids), train


def _scores(
    method: Recipe, train: LabelledRows, X: Array, y: Array
) -> Iterator[tuple[Setting, float]]:
    """Every setting's accuracy. A step is fitted once for all the settings of later steps."""
    (estimator, grid), *later = method
    for params in ParameterGrid(grid):
        model, features = _fit_step(estimator, params, train)
        if later:
            for setting, score in _scores(later, features, model.transform(X), y):
                yield [params, *setting], score
        else:
            yield [params], model.score(X, y)


def choose(method: Recipe, data: LabelledRows, splits: Splits) -> Setting:
    """The setting with the best mean accuracy over the splits of `data`.

    A tie goes to the setting nearest a projection method's defaults, or else to the first.
    """
    grids = [ParameterGrid(step.grid) for step in method]
    if all(len(grid) == 1 for grid in grids):
        return [grid[0] for grid in grids]
    if isinstance(method[0].estimator, KernelProjection):
        search = ProjectionCV(*method[0], cv=splits, selection="best", refit=False)
        return [search.fit(data.X, data.y, data.domain).best_params_]
    folds = [
        list(_scores(method, data[train], data.X[held], data.y[held])) for train, held in splits
    ]
    means = np.mean([[score for _, score in fold] for fold in folds], axis=0)
    return folds[0][int(means.round(12).argmax())][0]


def fit(method: Recipe, setting: Setting, train: LabelledRows) -> Pipeline:
    """The method, fitted with one setting."""
    steps = []
    for step, params in zip(method, setting, strict=True):
        model, train = _fit_step(step.estimator, params, train)
        steps.append(model)
    return make_pipeline(*steps)


def percent_correct(model: Pipeline, test: LabelledRows) -> float:
    """The accuracy over all rows. Each domain is predicted as a batch of its own."""
    batches = (test[test.domain == domain] for domain in np.unique(test.domain))
    correct = sum(np.count_nonzero(model.predict(batch.X) == batch.y) for batch in batches)
    return float(100 * correct / len(test.y))
