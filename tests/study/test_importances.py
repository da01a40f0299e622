"""Permutation importance, on data whose outcome comes from known columns."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

import kerneldg as kdg
from kerneldg._study import importances

X = np.random.default_rng(0).normal(size=(300, 3))
domain = np.arange(300) % 3
STUMP = {"stump": DecisionTreeClassifier(max_depth=1)}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_shuffle_adds_twice_the_variance_that_a_column_explains(form, monkeypatch):
    monkeypatch.setattr(importances, "MOST_COLUMNS", 2)
    options = {"scoring": "neg_mean_squared_error", "importances": "line"}
    result = kdg.compare({"line": LinearRegression()}, form(X), X @ [1, 0, 3], domain, **options)
    table = result.importances("line")
    assert table.index == (2, 0)
    assert_allclose(table.values[:, 0], 2 * X.var(axis=0)[[2, 0]] * [9, 1], rtol=0.1)
    assert "Of 3 columns" in table.notes[-1]
    with pytest.raises(ValueError, match="importances='pooled ridge'"):
        result.importances("pooled ridge")


def test_the_best_method_is_measured_on_the_columns_before_the_preprocessor():
    frame = pd.DataFrame({"age": X[:, 0], "smoker": np.where(X[:, 1] > 0, "yes", "no")})
    options = {"preprocessor": kdg.TableEncoder(), "importances": True}
    result = kdg.compare(STUMP, frame, X[:, 1] > 0, domain, **options)
    table = result.importances(result.best)
    assert table.index == ("smoker", "age")
    assert_allclose(table.values[:, 0], [0.5, 0], atol=0.05)


def test_domains_of_one_class_are_shuffled_together():
    patient = np.arange(300) % 4
    rows = np.c_[X[:, 0], patient % 2]
    result = kdg.compare(STUMP, rows, patient % 2, patient, scoring="f1", importances="stump")
    table = result.importances("stump")
    assert_allclose([table[1, "importance"], table[0, "importance"]], [0.5, 0], atol=0.05)
