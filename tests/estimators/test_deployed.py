"""What is deployed is what `compare` scored, and it is saved and served."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import kerneldg as kdg
from estimator_checks import with_checks
from helpers import penalty
from kerneldg import PooledLogisticClassifier, PooledRidgeRegressor, PooledSVMClassifier


def rows(classes=2, n=180):
    rng = np.random.default_rng(0)
    y, site = rng.integers(classes, size=n), np.arange(n) % 3
    X = rng.normal(size=(n, 4)) + rng.normal(size=(classes, 4))[y] + 0.4 * site[:, None]
    return X * [1, 5, 0.2, 1] + 3, np.array(list("abcdef"))[y], site


def amounts():
    X, y, site = rows()
    return X, X[:, 0] - 4 * X[:, 2] + (y == "a"), site


@with_checks(
    [
        PooledSVMClassifier(C=10, standardize=True),
        PooledLogisticClassifier(C=1),
        PooledRidgeRegressor(alpha=0.1),
    ],
    lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Only the weights' ratios matter."
        for kind in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning", "ignore::kerneldg.ShiftWarning")
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("plain", [True, False])
def test_the_classifiers_answer_as_the_baselines_did(plain):
    X, y, site = rows(4 if plain else 2)
    own, study = {}, {}
    if not plain:
        own = {"scoring": "f1", "pos_label": "b", "class_weight": "balanced"}
        study = {"scoring": make_scorer(f1_score, pos_label="b"), "class_weight": "balanced"}
        study["sample_weight"] = np.random.default_rng(1).uniform(0.2, 3, len(y))
    methods = {
        "SVM": PooledSVMClassifier(**own),
        "logistic": PooledLogisticClassifier(class_weight=own.get("class_weight")),
    }
    result = kdg.compare(methods, X, y, site, **study)
    for name in methods:
        ours, theirs = result.predictions(name), result.predictions(f"pooled {name}")
        assert_array_equal(ours.prediction, theirs.prediction)
        assert_allclose(ours.probability_b, theirs.probability_b, atol=1e-12)


def test_the_svm_predicts_its_most_probable_class():
    result = kdg.compare({"SVM": PooledSVMClassifier()}, *rows(5))
    ours, theirs = result.predictions("SVM"), result.predictions("pooled SVM")
    assert_array_equal(theirs.iloc[:, 3:].idxmax(axis=1), "probability_" + theirs.prediction)
    assert_array_equal(ours.prediction, theirs.prediction)


def test_ridge_answers_as_the_baseline_did():
    result = kdg.compare({"ridge": PooledRidgeRegressor()}, *amounts())
    ours, theirs = result.predictions("ridge"), result.predictions("pooled ridge")
    assert_allclose(ours.prediction, theirs.prediction, atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_given_parameters_make_scikit_learns_svm(form):
    X, y, site = rows(5, 400)
    ours = PooledSVMClassifier(C=3, bandwidth=2, standardize=True).fit(form(X), y, groups=site)
    assert (ours.C_, ours.bandwidth_, ours.standardize_) == (3, 2, True)
    svm = make_pipeline(StandardScaler(), SVC(C=3, gamma=1 / 8)).fit(X, y)
    beats_all = svm.decision_function(X).max(axis=1) > 3.5
    assert beats_all.mean() > 0.95
    assert_array_equal(ours.predict(form(X))[beats_all], svm.predict(X)[beats_all])


def test_two_classes_are_ranked_by_the_margin_and_calibrated():
    X, y, site = rows(2, 900)
    seen = np.arange(900) < 300
    ours = PooledSVMClassifier(C=1, bandwidth=2, standardize=True)
    p = ours.fit(X[seen], y[seen], groups=site[seen]).predict_proba(X[~seen])
    svm = make_pipeline(StandardScaler(), SVC(gamma=1 / 8)).fit(X[seen], y[seen])
    expected = roc_auc_score(y[~seen], svm.decision_function(X[~seen]))
    assert roc_auc_score(y[~seen], p[:, 1]) == pytest.approx(expected)
    assert p.max(axis=1).mean() == pytest.approx(ours.score(X[~seen], y[~seen]), abs=0.05)


def test_a_logistic_tuned_for_ranking_still_classifies():
    rng = np.random.default_rng(0)
    y, site = rng.random(300) < 0.3, np.arange(300) % 3
    X = rng.normal(size=(300, 30)) + 0.4 * y[:, None]  # the heaviest penalty ranks best
    model = PooledLogisticClassifier(scoring="roc_auc").fit(X, y, groups=site)
    assert model.predict(X)[y].mean() > 0.5


@pytest.mark.parametrize("classes", [2, 4])
def test_the_logistic_is_tuned_by_scikit_learns_log_loss(classes):
    X, y, site = rows(classes, 60)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y))
    ours, theirs = (
        PooledLogisticClassifier(scoring=scoring).fit(X, y, groups=site, sample_weight=weights)
        for scoring in (None, "neg_log_loss")
    )
    assert (ours.C_, ours.standardize_) == (theirs.C_, theirs.standardize_)


def test_coefficients_are_in_the_columns_own_units():
    X, y, site = rows(3)
    ours = PooledLogisticClassifier(C=0.5, standardize=True).fit(X, y, groups=site)
    theirs = make_pipeline(StandardScaler(), LogisticRegression(**penalty(0.5))).fit(X, y)
    assert_allclose(X @ ours.coef_.T + ours.intercept_, theirs.decision_function(X), atol=1e-9)
    X, y, site = amounts()
    ours = PooledRidgeRegressor(alpha=7, standardize=True).fit(X, y, groups=site)
    theirs = make_pipeline(StandardScaler(), Ridge(7)).fit(X, y)
    assert_allclose(X @ ours.coef_ + ours.intercept_, theirs.predict(X), atol=1e-9)


@pytest.fixture(scope="module", params=["svm", "logistic", "ridge"])
def fitted(request):
    X, y, site = amounts() if request.param == "ridge" else rows(4)
    kinds = {"svm": PooledSVMClassifier, "logistic": PooledLogisticClassifier}
    model = kinds.get(request.param, PooledRidgeRegressor)().fit(X, y, groups=site)
    return model, X, "predict" if request.param == "ridge" else "predict_proba"


def test_it_is_saved(fitted, tmp_path):
    model, X, method = fitted
    kdg.save(
        model, tmp_path / "model.kdg", keep_training_data=isinstance(model, PooledSVMClassifier)
    )
    loaded, expected = kdg.load(tmp_path / "model.kdg"), getattr(model, method)(X)
    assert_array_equal(getattr(loaded, method)(X), expected)
    assert_array_equal(loaded.novelty(X), model.novelty(X))


def test_it_is_exported(fitted):
    runtime = pytest.importorskip("onnxruntime")
    model, X, method = fitted
    graph = kdg.to_onnx(model, keep_training_data=isinstance(model, PooledSVMClassifier))
    session = runtime.InferenceSession(graph.SerializeToString())
    (given,) = session.get_inputs()
    outputs = session.run(None, {given.name: X.astype(given.type[7:-1].replace("float", "f"))})
    assert_allclose(outputs[method != "predict"].squeeze(), getattr(model, method)(X), atol=1e-4)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"C": 0}, "C must be a finite number"),
        ({"bandwidth": "wide"}, "bandwidth must be .* or 'auto'"),
        ({"standardize": "yes"}, "standardize must be"),
        ({"scoring": "acuracy"}, "scoring must be a scikit-learn scorer"),
        ({"scoring": "f1"}, "needs pos_label, with one of"),
        ({"scoring": "r2"}, "scoring 'r2' cannot score this y"),
        ({"pos_label": "a"}, "pos_label applies only to"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        PooledSVMClassifier(**parameters).fit(*rows())
