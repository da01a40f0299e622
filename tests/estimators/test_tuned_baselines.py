"""The linear and boosted baselines against grid searches, and a continuous outcome."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from helpers import penalty, sites
from kerneldg._cli.main import main
from kerneldg._estimators import baselines as tuned

X, y, domain = sites(separation=0.7)
amount = X @ [1, 2, 0, 0] + np.random.default_rng(0).normal(size=len(y))
RMSE = "neg_root_mean_squared_error"
UNITS = [1, 1e-3, 1e4, 1]  # which only standardizing undoes


def short_grids(monkeypatch):
    monkeypatch.setattr(tuned, "ROUNDS", (1, 6))
    monkeypatch.setattr(tuned, "PENALTIES", (1e4, 3.0))


def searched(model, grid, X, y, scoring):
    return GridSearchCV(model, grid, cv=GroupKFold(3), scoring=scoring).fit(X, y, groups=domain)


def test_ridge_and_logistic_regression_equal_a_grid_search(monkeypatch):
    monkeypatch.setattr(tuned, "PENALTIES", (1e4, 3.0))
    rows = X * UNITS
    ours = kdg.PooledRidgeRegressor().fit(rows, amount, domain)
    model = make_pipeline(StandardScaler(), Ridge())
    theirs = searched(model, {"ridge__alpha": [1e4, 3]}, rows, amount, RMSE)
    assert_allclose(ours.predict(rows), theirs.predict(rows))
    ours = kdg.PooledLogisticClassifier(scoring="neg_log_loss").fit(rows, y, domain)
    model = make_pipeline(StandardScaler(), LogisticRegression())
    grid = {"logisticregression": [LogisticRegression(**penalty(C)) for C in (1e-4, 1 / 3)]}
    theirs = searched(model, grid, rows, y, "neg_log_loss")
    assert_allclose(ours.predict_proba(rows), theirs.predict_proba(rows))


def test_boosting_equals_a_grid_search(monkeypatch):
    monkeypatch.setattr(tuned, "ROUNDS", (1, 6))
    ours = tuned.PooledBoosting(scoring=get_scorer("neg_log_loss")).fit(X, y == 0, domain)
    model = HistGradientBoostingClassifier(max_leaf_nodes=4, min_samples_leaf=7)
    theirs = searched(model, {"max_iter": [1, 6]}, X, y == 0, "neg_log_loss")
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))


def test_held_out_labels_reach_no_baseline(monkeypatch):
    monkeypatch.setattr(tuned, "BOOSTED_COLUMNS", 2)
    short_grids(monkeypatch)
    rows, changed = sparse.csr_array(X), np.where(domain == 0, (y + 1) % 3, y)
    first, second = (kdg.compare({}, rows, own, domain, baselines="all") for own in (y, changed))
    assert first.baselines == ("pooled 1-NN", "pooled SVM", "pooled logistic", "pooled boosting")
    assert_array_equal(first.scores[:3], kdg.compare({}, rows, y, domain).scores)
    for method in first.methods:
        a, b = (result.predictions(method)[domain == 0].iloc[:, 2:] for result in (first, second))
        assert a.shape[1] == 4
        assert_array_equal(a, b)


def test_regressors_are_scored_by_rmse_beside_three_baselines(monkeypatch):
    short_grids(monkeypatch)
    result = kdg.compare({"line": LinearRegression()}, X, amount, domain, scoring=[None, "r2"])
    assert result.baselines == ("pooled ridge", "pooled boosting", "pooled mean")
    assert (result.task, result.scoring) == ("regression", RMSE)
    for row, model in ((0, LinearRegression()), (3, DummyRegressor())):
        expected = cross_val_score(
            model, X, amount, groups=domain, cv=LeaveOneGroupOut(), scoring=RMSE
        )
        assert_allclose(result.scores[row], expected)
    frame = result.predictions("line")
    assert list(frame) == ["domain", "label", "prediction"]
    squares = (frame["prediction"] - amount) ** 2
    assert_allclose(-np.sqrt(squares.groupby(frame["domain"]).mean()), result.scores[0])
    assert "own spread" in result.by_score("r2").notes[0]


@pytest.mark.parametrize("ids", [np.arange(120) // 60, np.minimum(np.arange(120), 1)])
def test_the_mean_is_weighted_and_one_source_or_one_row_will_do(ids, monkeypatch):
    short_grids(monkeypatch)
    weights = 1.0 + np.arange(120) % 3
    result = kdg.compare({}, X, amount, ids, task="regression", sample_weight=weights)
    mean = np.average(amount[ids == 1], weights=weights[ids == 1])
    error = np.average((amount[ids == 0] - mean) ** 2, weights=weights[ids == 0])
    assert_allclose(result.scores[2, 0], -np.sqrt(error))


def test_the_command_compares_regressors(tmp_path, capsys, monkeypatch):
    short_grids(monkeypatch)
    table = tmp_path / "t.csv"
    pd.DataFrame(X, columns=list("abcd")).assign(y=amount, site=domain).to_csv(table, index=False)
    options = "--label y --domain site --task regression --methods dica --json"
    assert not main(["compare", str(table), *options.split()])
    methods, encoder = {"dica": kdg.DICA(target="continuous")}, kdg.TableEncoder()
    expected = kdg.compare(methods, X, amount, domain, preprocessor=encoder)
    result = json.loads(capsys.readouterr().out)
    assert_allclose([own["scores"] for own in result["methods"].values()], expected.scores)
