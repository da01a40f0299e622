import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneGroupOut,
    PredefinedSplit,
    StratifiedKFold,
    cross_val_predict,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier

import kerneldg as kdg
from helpers import sites
from kerneldg import MDA, MDACV, ProjectionCV
from kerneldg._engine import lapack as shifted
from kerneldg._estimators import sweep
from kerneldg._estimators.search import choose, distance_from

X, y, domain = sites(180, classes=4, separation=0.6)
GRID = {"alpha": [1.0, 300.0], "gamma": [0.0, 1e3], "n_components": [1, 0.9, None]}
SMALL = {"alphas": [30, 3000], "gammas": [0, 100], "bandwidth_scales": [0.5, 1], "n_landmarks": 30}


def spread_of_features(estimator, X, y):
    return estimator.transform(X[::2]).std()


@pytest.mark.parametrize(
    ("estimator", "scoring", "cv"),
    [
        (MDA(n_landmarks=40), None, LeaveOneGroupOut()),
        (MDA(head="1nn", n_landmarks=40), "f1_macro", LeaveOneGroupOut()),
        (MDA(formulation="paper", target_centering="batch"), "neg_log_loss", LeaveOneGroupOut()),
        (MDA(kernel="precomputed"), "roc_auc_ovr", StratifiedKFold(2)),
        (MDA(), spread_of_features, PredefinedSplit(np.where(domain == 1, 0, -1))),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_scores_equal_those_of_separate_fits(estimator, scoring, cv):
    rows = kdg.gram(X) if estimator.kernel == "precomputed" else X
    names, estimator = np.array(list("abcd"))[y], clone(estimator).set_params(calibration=None)
    ours = ProjectionCV(estimator, GRID, cv=cv, scoring=scoring).fit(rows, names, domain)
    peer = GridSearchCV(estimator, GRID, cv=cv, scoring=scoring, refit=False)
    peer.fit(rows, names, groups=domain, sample_domain=domain)
    assert ours.cv_results_["params"] == peer.cv_results_["params"]
    for column in ("split0_test_score", "mean_test_score", "std_test_score"):
        assert_allclose(ours.cv_results_[column], peer.cv_results_[column], atol=1e-8)


def test_chunks_batches_and_threads_do_not_change_scores(monkeypatch):
    expected = MDACV(**SMALL, n_jobs=1).fit(X, y, domain).cv_results_["mean_test_score"]
    monkeypatch.setattr(sweep, "_CHUNK_ROWS", 7)
    monkeypatch.setattr(sweep, "_BATCH_VALUES", 500)
    assert_allclose(
        MDACV(**SMALL, n_jobs=2).fit(X, y, domain).cv_results_["mean_test_score"], expected
    )


def test_one_factorisation_for_each_fold_bandwidth_and_alpha(monkeypatch):
    calls, solve = [], shifted.solve
    monkeypatch.setattr(shifted, "solve", lambda *a: calls.append(1) or solve(*a))
    grid = {"alphas": [1, 9], "betas": [0, 1], "gammas": [0, 1, 2], "bandwidth_scales": [1, 2]}
    MDACV(**grid, n_landmarks=None, refit=False).fit(X, y, domain)
    assert len(calls) == 3 * 2 * 2


def test_many_domains_share_five_folds_and_are_scored_one_by_one():
    X, y, domain = sites(300, domains=12, separation=0.6)
    search = MDACV(alphas=[50], gammas=[5], bandwidth_scales=[1], aggregate="worst")
    assert search.fit(X, y, domain).n_splits_ == 5
    train, test = np.flatnonzero(domain >= 4), np.flatnonzero(domain < 4)
    search.set_params(cv=[(train, test)]).fit(X, y, domain)
    model = MDA(alpha=50, gamma=5, calibration=None).fit(X[train], y[train], domain[train])
    scores = [model.score(X[domain == s], y[domain == s]) for s in range(4)]
    assert_allclose(search.best_score_, min(scores))
    assert_allclose(search.cv_results_["mean_test_score"], np.mean(scores))


def test_the_refit_is_the_chosen_setting_and_results_load_into_a_frame(capsys):
    search = MDACV(progress=True).fit(X, y, domain)
    assert "100%" in capsys.readouterr().err
    frame = pd.DataFrame(search.cv_results_)
    assert frame.loc[search.best_index_, "param_alpha"] == search.best_params_["alpha"]
    assert frame.loc[frame["mean_test_score"].idxmax(), "rank_test_score"] == 1
    expected = MDA(**search.best_params_).fit(X, y, domain)
    assert_array_equal(search.predict_proba(X), expected.predict_proba(X))


def test_the_papers_grid_has_500_weights_for_each_width_and_share():
    search = MDACV(grid="paper", bandwidth_scales=[1], n_components=[None], cv=2)
    results = search.set_params(n_landmarks=20).fit(X, y, domain).cv_results_
    assert len(results["params"]) == 500
    assert (results["param_alpha"].max(), results["param_gamma"].min()) == (1e9, 1e-3)
    assert np.isfinite(results["mean_test_score"]).all()


@pytest.mark.parametrize("routing", [False, True])
def test_labels_of_the_held_out_domain_cannot_change_the_choice(routing):
    X, y, domain = sites(200, domains=4, separation=0.6)
    corrupted = np.where(domain == 0, (y + 1) % 3, y)
    with sklearn.config_context(enable_metadata_routing=routing):
        ids = {"params": {"groups": domain}}
        if not routing:
            ids = {"groups": domain, "params": {"sample_domain": domain}}
        clean, dirty = (
            cross_validate(
                MDACV(**SMALL), X, labels, cv=LeaveOneGroupOut(), return_estimator=True, **ids
            )
            for labels in (y, corrupted)
        )
    assert clean["test_score"][0] != dirty["test_score"][0]
    first, second = clean["estimator"][0], dirty["estimator"][0]
    assert first.n_splits_ == 3
    assert first.best_params_ == second.best_params_
    assert_array_equal(first.cv_results_["mean_test_score"], second.cv_results_["mean_test_score"])


def test_labels_of_target_rows_are_never_read():
    ids = np.where(np.arange(len(y)) % 5 == 0, -1, domain)
    source = ids >= 0
    search = MDACV(**SMALL, cv=LeaveOneGroupOut()).fit(
        X, np.where(source, y, np.nan), sample_domain=ids
    )
    expected = MDACV(**SMALL).fit(X[source], y[source], ids[source])
    assert_allclose(search.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "balanced_accuracy"])
@pytest.mark.filterwarnings("ignore:3 of 3 held-out domains")
def test_a_domain_with_one_class_that_no_other_has(scoring):
    odd = np.where(domain == 2, 9, y)
    search = MDACV(**SMALL, scoring=scoring).fit(X, odd, domain)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()
    if scoring is None:
        assert_array_equal(search.cv_results_["worst_test_score"], 0)


def test_a_domain_where_the_score_is_undefined_is_pooled_with_the_others():
    binary = np.where(domain == 2, 1, y % 2)
    search = MDACV(scoring="roc_auc", alphas=[9], gammas=[1], bandwidth_scales=[1])
    with pytest.warns(kdg.DomainWarning, match="1 of 3 .* pooled"):
        search.fit(X, binary, domain)
    folds = {"groups": domain, "cv": LeaveOneGroupOut(), "params": {"sample_domain": domain}}
    p = cross_val_predict(
        MDA(alpha=9, gamma=1, calibration=None), X, binary, method="decision_function", **folds
    )
    pooled = roc_auc_score(binary, p)
    own = [roc_auc_score(binary[domain == s], p[domain == s]) for s in (0, 1)]
    assert_allclose(search.best_score_, pooled)
    assert_allclose(search.cv_results_["worst_test_score"], min(pooled, *own))


def test_a_domain_with_little_spread_does_not_decide_a_regression_search():
    target = np.where(domain == 0, 1e-3, 1) * (np.sin(X[:, 0]) + X[:, 1])
    model, grid = kdg.DICA(3, target="continuous", n_landmarks=None), {"bandwidth_scale": [0.01, 1]}
    options = {"cv": LeaveOneGroupOut(), "scoring": "neg_mean_squared_error"}
    peer = GridSearchCV(model, grid, **options).fit(X, target, groups=domain, sample_domain=domain)
    ours = ProjectionCV(model, grid, selection="best").fit(X, target, domain)
    expected = 1 + peer.cv_results_["mean_test_score"] / target.var()
    assert_allclose(ours.cv_results_["mean_test_score"], expected)
    assert ours.best_params_ == peer.best_params_


def test_a_bandwidth_too_narrow_for_the_landmarks_is_left_out_of_the_grid():
    with pytest.warns(UserWarning, match="1 of 2 settings .* Check the bandwidth"):
        search = ProjectionCV(MDA(), {"bandwidth_scale": [1e-3, 1]}).fit(X, y, domain)
    assert search.cv_results_["params"] == [search.best_params_] == [{"bandwidth_scale": 1}]
    assert search.best_score_ == ProjectionCV(MDA(), {}).fit(X, y, domain).best_score_
    with pytest.raises(ValueError, match="Check the bandwidth"):
        ProjectionCV(MDA(), {"bandwidth_scale": [1e-4, 1e-3]}).fit(X, y, domain)


def test_one_domain_says_what_it_does_instead():
    with pytest.warns(kdg.DomainWarning, match="5 folds of its rows"):
        assert MDACV(**SMALL).fit(X, y, np.zeros(len(y))).n_splits_ == 5


def test_a_noisy_lead_loses_to_the_default_and_a_steady_one_wins():
    distances = np.array([0.0, 1.0])
    noisy = np.array([[0.7, 0.7, 0.7], [0.9, 0.5, 0.73]])
    steady = np.array([[0.7, 0.7, 0.7], [0.71, 0.71, 0.712]])
    assert choose(noisy, noisy.mean(axis=1), distances, cautious=True) == 0
    assert choose(noisy, noisy.mean(axis=1), distances, cautious=False) == 1
    assert choose(steady, steady.mean(axis=1), distances, cautious=True) == 1
    assert choose(np.ones((2, 3)), np.ones(2), distances[::-1], cautious=False) == 1
    assert distance_from({"alpha": 10, "head": "1nn"}, {"alpha": 1e3, "head": "gaussian"}) == 3


@pytest.mark.parametrize(
    ("search", "message"),
    [
        (MDACV(alphas=[]), "alphas must be a list"),
        (MDACV(betas=[2]), "beta must be"),
        (MDACV(cv=1), "cv must be"),
        (MDACV(cv=[([0, 1], [999])]), "do not fit"),
        (MDACV(scoring=["accuracy"]), "one scorer"),
        (MDACV(aggregate="median"), "aggregate must be"),
        (ProjectionCV(MDA(), {"C": [1]}), "no parameter 'C'"),
    ],
)
def test_bad_parameters_are_named(search, message):
    with pytest.raises(ValueError, match=message):
        search.fit(X, y, domain)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (kdg.KFD(), {"mu": [0.1, 1]}),
        (kdg.CIDG(head="1nn"), {"alpha": [1, 1e3], "gamma": [0, 10]}),
        (kdg.SCA(), {"beta": [0.1, 1], "delta": [0, 100], "n_components": [None, 2, 0.99]}),
        (kdg.DICA(), {"ridge": [0.1, 1], "epsilon": [1e-3, 1], "symmetric": [False, True]}),
        (kdg.DICA(3, target="continuous"), {"ridge": [0.1, 1], "head": ["gaussian", "1nn"]}),
        (kdg.StationaryCA(target="classes"), {"ridge": [1e-3, 1]}),
    ],
)
def test_every_projection_method_searches_to_the_scores_of_separate_fits(estimator, grid):
    target = np.sin(X[:, 0]) + X[:, 1] if estimator._target == "continuous" else y
    estimator = clone(estimator).set_params(calibration=None, n_landmarks=40)
    options = {"cv": LeaveOneGroupOut(), "scoring": None if target is y else "r2", "refit": False}
    ours = ProjectionCV(estimator, grid, **options).fit(X, target, domain)
    peer = GridSearchCV(estimator, grid, **options)
    peer.fit(X, target, groups=domain, sample_domain=domain)
    assert_allclose(ours.cv_results_["mean_test_score"], peer.cv_results_["mean_test_score"])


def test_a_plain_transformer_is_scored_by_the_nearest_neighbour():
    search = ProjectionCV(kdg.UDICA(3), {"delta": [100]}, cv=LeaveOneGroupOut()).fit(X, y, domain)
    seen = domain != 0
    model = kdg.UDICA(3, delta=100).fit(X[seen], groups=domain[seen])
    nearest = KNeighborsClassifier(1).fit(model.transform(X[seen]), y[seen])
    expected = nearest.score(model.transform(X[~seen]), y[~seen])
    assert_allclose(search.cv_results_["split0_test_score"], expected)
    assert not hasattr(search, "predict")


def test_a_splitter_sees_the_users_own_labels_and_ids():
    class HoldOutB:
        def split(self, X, y, groups):
            assert set(y) == set("wxyz")
            yield np.flatnonzero(groups != "b"), np.flatnonzero(groups == "b")

    labels, ids = np.array(list("wxyz"))[y], np.array(list("cab"))[domain]
    search = ProjectionCV(MDA(), {"beta": [0.5]}, cv=HoldOutB()).fit(X, labels, ids)
    out = ids == "b"
    assert search.best_score_ == MDA(calibration=None).fit(X[~out], y[~out], ids[~out]).score(
        X[out], y[out]
    )


def test_a_fold_whose_rows_are_all_alike_is_left_out():
    with pytest.warns(kdg.DomainWarning, match="1 of the folds"):
        assert MDACV(**SMALL).fit(np.where(domain[:, None] == 0, X, 1), y, domain).n_splits_ == 2


def test_a_grid_over_arrays_of_landmarks():
    search = ProjectionCV(MDA(), {"n_landmarks": [X[:2], X[:60]]}).fit(X, y, domain)
    assert len(search.best_estimator_.landmarks_) == 60


@pytest.mark.parametrize(
    "ids",
    [
        pd.Series(domain).map("site {}".format),
        domain.astype(np.uint8),
        domain.astype("M8[D]").astype(object),
    ],
    ids=["text", "unsigned", "dates"],
)
def test_a_splitter_takes_any_ids_when_some_rows_have_no_weight(ids):
    kept, search = np.arange(len(y)) >= 5, ProjectionCV(MDA(), {}, cv=LeaveOneGroupOut())
    expected = search.fit(X[kept], y[kept], domain[kept]).best_score_
    assert_allclose(search.fit(X, y, ids, sample_weight=1.0 * kept).best_score_, expected)
