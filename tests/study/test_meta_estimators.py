"""Every part of a meta-estimator gets the ids and weights of the rows that it is fitted on."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    HistGradientBoostingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, RandomizedSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from helpers import sites
from kerneldg._estimators.routing import fit_with_ids

# The default final estimator of a stack warns of this in scikit-learn 1.6 with scipy 1.16.
pytestmark = pytest.mark.filterwarnings("ignore:scipy.optimize:DeprecationWarning")

X, y, site = sites(n=100, classes=2, domains=4, separation=0.6)
weights = np.random.default_rng(1).integers(1, 5, len(y)).astype(float)
FITS = []
BY_SITE = GroupKFold(2)


class Witness(ClassifierMixin, BaseEstimator):
    """Naive Bayes on the first columns. It records the last two, which are the site and weight."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y, sample_domain=None, sample_weight=None):
        FITS.append((X[:, -2], X[:, -1], sample_domain, sample_weight))
        self.model_ = GaussianNB().fit(X[:, :-2], y, sample_weight)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(X[:, :-2])

    def predict_proba(self, X):
        return self.model_.predict_proba(X[:, :-2])


def boosted(member=None):
    return AdaBoostClassifier(member, n_estimators=2, random_state=0)


def search(estimator, grid, **options):
    return GridSearchCV(estimator, grid, cv=BY_SITE, error_score="raise", **options)


def fits_of(estimator, given):
    FITS.clear()
    fit_with_ids(estimator, np.c_[X, site, weights], y, site, given)
    for expected, _, ids, _ in FITS:
        assert_array_equal(ids, expected)
    return FITS


PLAIN = [("nb", GaussianNB()), ("knn", KNeighborsClassifier())]
HOLDERS = {
    "stack": (StackingClassifier([("w", Witness()), *PLAIN], cv=BY_SITE), 3),
    "vote": (VotingClassifier([("w", Witness()), ("ada", boosted()), *PLAIN]), 1),
    "calibrated": (CalibratedClassifierCV(Witness(), cv=BY_SITE), 2),
    "one-vs-rest": (OneVsRestClassifier(Witness()), 1),
    "search": (search(Witness(), {"unused": [1]}, scoring="f1"), 3),
    "random search": (RandomizedSearchCV(Witness(), {"unused": [1]}, n_iter=1, cv=2), 3),
    "swapped in": (search(Pipeline([("c", GaussianNB())]), {"c": [Witness()]}), 3),
    "searched stack": (search(StackingClassifier([("w", Witness())], cv=2), {"w__unused": [1]}), 9),
}


@pytest.mark.parametrize("given", [None, weights], ids=["ids", "weights"])
@pytest.mark.parametrize("name", HOLDERS)
def test_each_inner_fit_gets_its_own_rows_ids_and_weights(name, given):
    estimator, count = HOLDERS[name]
    assert len(fits_of(sklearn.clone(estimator), given)) == count
    for _, expected, _, received in FITS:
        assert_array_equal(received, None if given is None else expected)


@pytest.mark.parametrize(
    "estimator",
    [
        boosted(Witness()),
        make_pipeline("passthrough", boosted(Witness())),
        BaggingClassifier(Witness(), 2, random_state=0),
        BaggingClassifier(make_pipeline(Witness()), 2, random_state=0),
    ],
)
def test_ensembles_that_make_their_own_weights_pass_on_the_ids(estimator):
    assert len(fits_of(sklearn.clone(estimator), None)) == 2


@pytest.mark.filterwarnings("ignore:OptunaSearchCV is experimental", "ignore:`optuna.terminator`")
def test_optunas_search_is_refused_where_it_would_lose_the_ids():
    optuna = pytest.importorskip("optuna")
    integration = pytest.importorskip("optuna_integration")
    space = {"unused": optuna.distributions.IntDistribution(0, 1)}
    tuned = integration.OptunaSearchCV(Witness(), space, cv=BY_SITE, n_trials=1)
    for estimator in (tuned, make_pipeline(tuned)):
        with pytest.raises(ValueError, match="OptunaSearchCV cannot pass the domain ids"):
            fits_of(estimator, None)


class Wrapper(ClassifierMixin, BaseEstimator):
    def __init__(self, inner):
        self.inner = inner

    def fit(self, X, y):
        self.inner_ = sklearn.clone(self.inner).fit(X, y)
        return self


def test_a_wrapper_without_routing_is_refused_only_if_something_would_be_lost():
    with pytest.raises(ValueError, match="Wrapper cannot pass the domain ids"):
        fit_with_ids(Wrapper(Witness()), X, y, site)
    with pytest.raises(ValueError, match="Wrapper cannot pass the weights"):
        fit_with_ids(make_pipeline(Wrapper(GaussianNB())), X, y, site, weights)
    fitted = fit_with_ids(Wrapper(GaussianNB()), X, y, site)
    assert_allclose(fitted.inner_.theta_, GaussianNB().fit(X, y).theta_)


def test_ids_pass_by_a_boosted_regressor():
    boosting = AdaBoostRegressor(n_estimators=2, random_state=0)
    scaled = kdg.DomainScaler().fit_transform(X, groups=site)
    expected = sklearn.clone(boosting).fit(scaled, X[:, 0]).predict(scaled)
    fitted = fit_with_ids(make_pipeline(kdg.DomainScaler(), boosting), X, X[:, 0], site)
    assert_allclose(fitted[-1].predict(scaled), expected)


def by_hand(estimator, given=None, ids=None):
    """Each site's accuracy, from plain fits with `groups` under the keyword `ids`."""
    scores = []
    for test in site == np.arange(4)[:, None]:
        keywords = {} if ids is None else {ids: site[~test]}
        if given is not None:
            keywords["sample_weight"] = given[~test]
        model = sklearn.clone(estimator).fit(X[~test], y[~test], **keywords)
        hits = model.predict(X[test]) == y[test]
        scores.append(np.average(hits, weights=None if given is None else given[test]))
    return scores


SCALED_KNN = make_pipeline(StandardScaler(), KNeighborsClassifier(1))


@pytest.mark.parametrize(
    ("estimator", "given", "ids"),
    [
        (StackingClassifier([("nb", GaussianNB())], GaussianNB(), cv=2), weights, None),
        (BaggingClassifier(SCALED_KNN, 3, random_state=0), None, None),
        (OneVsRestClassifier(boosted()), None, None),
        (CalibratedClassifierCV(boosted(), cv=2), weights, None),
        (HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5), weights, None),
        (RFECV(RidgeClassifier(), cv=BY_SITE), None, "groups"),
        (GridSearchCV(RidgeClassifier(), {"alpha": [1, 1e3]}, cv=2), None, None),
    ],
)
def test_scores_equal_those_of_plain_fits(estimator, given, ids):
    result = kdg.compare({"it": estimator}, X, y, site, sample_weight=given)
    assert_allclose(result.scores[0], by_hand(estimator, given, ids))


def test_weights_pass_a_wrapper_whose_member_cannot_route():
    result = kdg.compare({"it": OneVsRestClassifier(boosted())}, X, y, site, sample_weight=weights)
    assert_allclose(result.scores[0], by_hand(boosted(), weights))


def test_an_inner_search_weighs_its_scores():
    tuned = fit_with_ids(search(GaussianNB(), {}, scoring="f1"), X, y, site, weights)
    train, test = next(BY_SITE.split(X, y, site))
    predicted = GaussianNB().fit(X[train], y[train], weights[train]).predict(X[test])
    expected = sklearn.metrics.f1_score(y[test], predicted, sample_weight=weights[test])
    assert_allclose(tuned.cv_results_["split0_test_score"], expected)


def test_the_callers_estimators_are_left_as_they_were():
    stack = StackingClassifier([("nb", GaussianNB())], GaussianNB(), cv=2).fit(X, y)
    before = repr(stack)
    kdg.compare({"stack": stack, "frozen": FrozenEstimator(stack)}, X, y, site)
    assert repr(stack) == before
