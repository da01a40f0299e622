"""Choosing a method's parameters, and scoring it. Test rows never reach the choice."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline, make_pipeline

from .._base import Array
from .._estimators.base import UsesDomains
from .._estimators.projection.base import KernelProjection
from .._estimators.search import ProjectionCV
from .methods import Recipe
from .sample import LabelledRows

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
