"""The estimators as scikit-learn citizens."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from estimator_checks import with_checks
from helpers import sites

ESTIMATORS = [
    kdg.MDA(),
    kdg.ArcsinhTransformer(),
    kdg.MDA(head="1nn", formulation="paper"),
    kdg.MDA(kernel="precomputed"),
    kdg.MDACV(alphas=[100], gammas=[1], bandwidth_scales=[1], cv=2),
    kdg.AutoClassifier(),
    kdg.AutoRegressor(),
    kdg.MDA(bandwidth=2.0, n_landmarks=None),
    kdg.MDA(calibration="domains"),
    kdg.KFD(bandwidth=2.0, n_landmarks=None),
    kdg.CIDG(bandwidth=2.0, n_landmarks=None),
    kdg.KFD(),
    kdg.CIDG(),
    kdg.SCA(),
    kdg.UDICA(),
    kdg.DICA(),
    kdg.DICA(target="continuous"),
    kdg.StationaryCA(),
    kdg.StationaryCA(target="classes"),
]


def expected_failures(estimator):
    failures, params = {}, estimator.get_params()
    if (
        "class_weight" in params
        and params.get("calibration") != "domains"  # which restores the weighted shares
        and not isinstance(estimator, kdg.AutoClassifier | kdg.StationaryCA)
    ):
        failures["check_class_weight_classifiers"] = (
            "A weight of 1000 stands for 1000 rows, so the fit follows that class's rows closely "
            "and gives it only their surroundings."
        )
    if params.get("kernel") == "precomputed":
        indefinite = "The check's kernel is not positive semidefinite, and is refused."
        return failures | {
            "check_estimators_dtypes": indefinite,
            "check_positive_only_tag_during_fit": indefinite,
            "check_estimators_nan_inf": "It gives predict a kernel of the wrong width.",
            "check_decision_proba_consistency": "It passes rows in place of a kernel.",
        }
    if params.get("bandwidth", "median") == "median":
        for form in ("dense", "sparse"):
            failures[f"check_sample_weight_equivalence_on_{form}_data"] = (
                "The median bandwidth counts each row once, whatever its weight."
            )
    return failures


@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning")
@with_checks(ESTIMATORS, expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("routing", [False, True])
def test_grid_search_over_a_pipeline_hands_each_fit_its_ids(routing):
    X, y, domain = sites(150, separation=0.6)
    pipeline = make_pipeline(StandardScaler(), kdg.MDA(gamma=1e4))
    search = GridSearchCV(
        pipeline, {"mda__alpha": [5]}, cv=LeaveOneGroupOut(), scoring="neg_log_loss"
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        search.fit(X, y, groups=domain, **({} if routing else {"mda__sample_domain": domain}))
    seen = domain != 0
    scaler = StandardScaler().fit(X[seen])
    model = kdg.MDA(alpha=5, gamma=1e4).fit(scaler.transform(X[seen]), y[seen], domain[seen])
    probabilities = model.predict_proba(scaler.transform(X[~seen]))
    expected = np.log(probabilities[np.arange((~seen).sum()), y[~seen]]).mean()
    assert_allclose(search.cv_results_["split0_test_score"], expected)


def test_pandas_output_names_and_pickle():
    X, y, domain = sites()
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X)) + 7)
    model = kdg.MDA().set_output(transform="pandas").fit(frame, y, domain)
    features = pickle.loads(pickle.dumps(model)).transform(frame)
    assert list(features.columns) == ["mda0", "mda1"]
    assert_array_equal(features.index, frame.index)
    assert_array_equal(model.feature_names_in_, list("abcd"))
    assert_allclose(features, kdg.MDA().fit(X, y, domain).transform(X))
