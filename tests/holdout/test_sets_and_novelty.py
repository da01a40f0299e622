"""Prediction sets and novelty, against their definitions and at new domains."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from helpers import sites
from kerneldg._model.seen import HeldOut
from stored_models import STORED

ALL = sites(6000, 5, classes=4, domains=120, separation=0.8)
SOURCE = ALL[2] < 15
X, Y, DOMAIN = (part[SOURCE] for part in ALL)
NEW, Y_NEW = (part[~SOURCE] for part in ALL[:2])


@pytest.fixture(
    scope="module", params=[kdg.MDA(), kdg.MDA(n_landmarks=40), kdg.AutoClassifier()], ids=repr
)
def model(request):
    return request.param.fit(X, Y, DOMAIN)


def test_sets_are_nested_hold_the_likeliest_class_and_cover(model):
    probabilities = model.predict_proba(NEW)
    smaller = probabilities == probabilities.max(axis=1, keepdims=True)
    for coverage in 0.9, 0.95, 0.99:
        chosen = model.predict_set(NEW, coverage)
        assert (chosen >= smaller).all()
        for own in range(4):
            assert chosen[own == Y_NEW, own].mean() > coverage - 0.05
        assert chosen[np.arange(len(NEW)), Y_NEW].mean() > coverage - 0.03
        smaller = chosen
    assert model.predict_set(NEW, 1).all()
    assert (model.predict_set(NEW, 0.01).sum(axis=1) == 1).all()


def test_over_many_sources_sets_cover_about_what_is_asked(model):
    # One fit's coverage has a deviation of nearly 0.02, as each class has its own cutoff.
    asked, found = [0.9, 0.95, 0.99], []
    for source in np.arange(8)[:, np.newaxis] == ALL[2] // 15:
        own = clone(model).fit(*(part[source] for part in ALL))
        rows, y = (part[~source][::4] for part in ALL[:2])
        found.append([own.predict_set(rows, c)[np.arange(len(y)), y].mean() for c in asked])
    assert_allclose(np.mean(found, axis=0), asked, rtol=0, atol=0.03)


@pytest.mark.parametrize("n", [3, 9, 10, 19, 99, 250])
@pytest.mark.parametrize("percent", [50, 80, 90, 99])
def test_the_cutoff_is_split_conformal_predictions(n, percent):
    held_out = HeldOut(np.arange(1.0, n + 1), np.ones(n), np.zeros(n, int), True)
    assert held_out.cutoff(percent / 100) == ((100 - percent) * (n + 1) // 100 or -np.inf)


def test_coverage_by_domain_counts_weights():
    weights = np.array([0.5, 0.5, 1.5, 1.5])
    held_out = HeldOut(np.array([0.1, 0.2, 0.3, 0.4]), weights, np.array([7, 2, 7, 2]), True)
    assert_allclose(held_out.coverage_by_domain(0.8), [1, 0.75])


@pytest.mark.parametrize("coverage", [0, -0.1, 90, np.nan, "0.9", None])
def test_a_bad_coverage_is_refused(model, coverage):
    with pytest.raises((ValueError, TypeError), match="coverage"):
        model.predict_set(NEW, coverage)


def test_novelty_is_the_distance_to_the_nearest_average_in_the_held_out_rows_unit():
    # With one landmark for each class, the averages are the classes' means.
    def distances(rows, train):
        means = [X[train & (own == Y)].mean(axis=0) for own in range(4)]
        return cdist(rows, means, "seuclidean", V=X.var(axis=0)).min(axis=1)

    domain = DOMAIN % 5
    held_out = np.concatenate([distances(X[domain == s], domain != s) for s in range(5)])
    expected = distances(NEW, domain >= 0) / np.quantile(held_out, 0.99, method="inverted_cdf")
    assert_allclose(kdg.MDA(n_landmarks=4).fit(X, Y, domain).novelty(NEW), expected, rtol=1e-4)


def test_about_one_ordinary_row_in_a_hundred_is_novel(model):
    assert 0.003 < (model.novelty(NEW) > 1).mean() < 0.025


def test_an_unknown_class_is_novel_and_a_rare_one_is_not():
    rows, y, domain = sites(9000, 8, classes=4, domains=5, separation=3)
    train = (domain < 4) & ((y < 2) | ((y == 2) & (np.arange(9000) % 60 == 0)))
    model = kdg.MDA(n_landmarks=30).fit(rows[train], y[train], domain[train])
    novelty, y = model.novelty(rows[domain == 4]), y[domain == 4]
    assert roc_auc_score(y == 3, novelty) > 0.99
    assert np.median(novelty[y == 2]) < 1 < np.median(novelty[y == 3])


def test_novelty_ignores_the_columns_origins_and_a_shared_unit():
    origin = np.array([0, 1e7, 0, -5, 0])
    found = kdg.MDA().fit(1e9 * (X + origin), Y, DOMAIN).novelty(1e9 * (NEW + origin))
    assert_allclose(found, kdg.MDA().fit(X, Y, DOMAIN).novelty(NEW), rtol=1e-4)


def test_novelty_sees_every_column_whatever_its_unit():
    unit = np.array([1e-9, 1, 1e9, 3, 1])  # the averages are then grouped along one column
    model = kdg.MDA().fit(X * unit, Y, DOMAIN)
    assert 0.003 < (model.novelty(NEW * unit) > 1).mean() < 0.025
    for shift in np.diag(8 * X.std(axis=0)):
        assert (model.novelty((NEW + shift) * unit) > 1).mean() > 0.99


@pytest.mark.parametrize("value", [1e30, 1e200])
def test_an_absurd_value_is_novel(model, value):
    assert model.novelty(np.full((1, 5), value)) > 1


def test_pipelines_and_searches_reach_their_last_step():
    frame, new = (pd.DataFrame(rows, columns=list("abcde")) for rows in (X, NEW[:200]))
    pipeline = make_pipeline(StandardScaler(), "passthrough", make_pipeline(kdg.MDA()))
    search = GridSearchCV(pipeline, {}, cv=2).fit(frame, Y, pipeline__mda__sample_domain=DOMAIN)
    scaler = StandardScaler().fit(X)
    alone, rows = kdg.MDA().fit(scaler.transform(X), Y, DOMAIN), scaler.transform(NEW[:200])
    for model in search, search.best_estimator_:
        assert_allclose(kdg.novelty(model, new), alone.novelty(rows), rtol=1e-6)
        assert_array_equal(kdg.predict_set(model, new, 0.95), alone.predict_set(rows, 0.95))


@pytest.mark.parametrize("function", [kdg.predict_set, kdg.novelty, kdg.shift_report])
def test_a_model_that_kept_nothing_says_how_to_refit(function):
    for kind, remedy in [
        ("mda", "calibration='domains'"),
        ("mdacv", "calibration='domains'"),
        ("scalers", "calibration='domains'"),
        ("auto", "this version"),
    ]:
        with pytest.raises(NotFittedError, match=f"Refit it with {remedy}"):
            function(kdg.load(STORED / "v1" / f"{kind}.kdg"), X[:, :3])
    for other in kdg.load(STORED / "v1" / "dica-continuous.kdg"), LogisticRegression().fit(X, Y):
        with pytest.raises(NotFittedError, match=r"Refit with AutoClassifier, .*a calibrated"):
            function(other, X[:, :3])
    with pytest.raises(NotFittedError, match="not fitted"):
        function(kdg.MDA(), X)


@pytest.mark.parametrize("function", [kdg.predict_set, kdg.novelty])
def test_bad_rows_are_refused(model, function):
    with pytest.raises(ValueError, match="5 features"):
        function(model, NEW[:, :4])
    with pytest.raises(ValueError, match="NaN"):
        function(model, NEW * np.nan)
