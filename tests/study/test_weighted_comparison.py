"""Weights in compare reach the fits, the scores, the baseline and the report."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.metrics import accuracy_score, f1_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import kerneldg as kdg
from helpers import sites
from kerneldg._cli.main import main

X, three, site = sites(n=120, separation=0.5)
y = (three == 0).astype(int)
weights = np.random.default_rng(2).integers(1, 4, len(y)) * np.where(y, 4, 1)
TESTS = site == np.arange(3)[:, None]


def accuracies(fit, weights):
    """`fit` makes a model from a mask of training rows."""
    return [accuracy_score(y[t], fit(~t).predict(X[t]), sample_weight=weights[t]) for t in TESTS]


def svm(train, costs=None, **options):
    model = SVC(gamma=1 / np.median(pdist(X[train], "sqeuclidean")), **options)
    return model.fit(X[train], y[train], costs)


def test_whole_weights_equal_repeated_rows_and_zero_drops_a_row():
    given = np.where(np.arange(len(y)) % 7, weights, 0)
    methods = {
        "MDA": kdg.MDA(bandwidth=2.0, n_landmarks=None),
        "landmarks": kdg.MDA(bandwidth=2.0, n_landmarks=X[:20]),
        "pipeline": make_pipeline(StandardScaler(), GaussianNB()),
    }
    result = kdg.compare(methods, X, y, site, sample_weight=given)
    expected = kdg.compare(methods, *(np.repeat(a, given, axis=0) for a in (X, y, site)))
    assert_allclose(result.scores[:4], expected.scores[:4])


def assert_the_svm_is(fit, result):
    """Calibration moves the threshold, and keeps the log odds linear in the SVM's margin."""
    risk = result.predictions("pooled SVM").probability_1.to_numpy()
    for test in TESTS:
        margin = fit(~test).decision_function(X[test])
        assert np.corrcoef(np.log(risk / (1 - risk))[test], margin)[0, 1] > 1 - 1e-6


def test_the_svm_takes_the_weights_of_rows_and_of_classes():
    result = kdg.compare({}, X, y, site, sample_weight=1000 * weights)
    assert_the_svm_is(lambda rows: svm(rows, weights[rows] / weights[rows].mean()), result)
    result = kdg.compare({}, X, y, site, class_weight="balanced")
    assert_the_svm_is(lambda rows: svm(rows, class_weight="balanced"), result)
    result, costs = kdg.compare({}, X, y, site, class_weight={1: 6}), np.where(y, 6, 1)
    assert_the_svm_is(lambda rows: svm(rows, costs[rows] / costs[rows].mean()), result)


def test_a_pooled_score_is_weighted():
    labels, predicted = np.where(site == 0, 0, y), np.empty_like(y)
    result = kdg.compare({"NB": GaussianNB()}, X, labels, site, scoring="f1", sample_weight=weights)
    for test in TESTS:
        predicted[test] = GaussianNB().fit(X[~test], labels[~test], weights[~test]).predict(X[test])
    assert_allclose(result.mean[0], f1_score(labels, predicted, sample_weight=weights))


def test_notes_name_what_takes_no_weights_and_the_domains_that_have_none():
    model = make_pipeline(StandardScaler(), KNeighborsClassifier())
    result = kdg.compare({"knn": model}, X, y, site, sample_weight=weights * (site != 1))
    assert result.domains.tolist() == [0, 2]
    assert "In 'knn', KNeighborsClassifier cannot take weights." in result.notes
    assert "Domains [1] are left out" in result.notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample_weight": -weights}, "not negative"),
        ({"sample_weight": 0 * weights}, "is zero"),
        ({"sample_weight": weights[1:]}, "each of the 120 rows"),
        ({"sample_weight": weights, "scoring": lambda model, X, y: 0}, "must take sample_weight"),
        ({"class_weight": {"ill": 2}}, "the classes are"),
    ],
)
def test_bad_weights_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        kdg.compare({}, X, y, site, **options)


def test_the_command_weighs_the_methods_the_svm_and_the_score_of_guessing(tmp_path, capsys):
    table, page = tmp_path / "t.csv", tmp_path / "r.html"
    pd.DataFrame(X, columns=list("abcd")).assign(y=y, s=site, w=weights).to_csv(table, index=False)
    options = (
        "--label y --domain s --weight w --class-weight balanced --no-scale --json --methods mda"
    )
    assert not main(["compare", str(table), *options.split(), f"--report={page}"])
    result = json.loads(capsys.readouterr().out)

    def mda(rows):
        model = kdg.MDA(class_weight="balanced")
        return model.fit(X[rows], y[rows], site[rows], sample_weight=weights[rows])

    def balanced_svm(rows):
        model = kdg.PooledSVMClassifier(class_weight="balanced")
        return model.fit(X[rows], y[rows], site[rows], sample_weight=weights[rows])

    assert_allclose(result["methods"]["mda"]["scores"], accuracies(mda, weights))
    assert_allclose(result["methods"]["pooled SVM"]["scores"], accuracies(balanced_svm, weights))
    assert "--scoring balanced_accuracy" in result["notes"][0]
    share = np.mean([np.average(y[test], weights=weights[test]) for test in TESTS])
    assert y.mean() < 0.5 < share
    assert f"would score {share:.1%}" in page.read_text(encoding="utf-8")
