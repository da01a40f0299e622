"""Calibration changes the scores, as folds fitted by hand would, and not the features."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import log_loss

import kerneldg as kdg
from helpers import sites
from kerneldg._holdout.calibration import inverse_temperature
from kerneldg._model.seen import HeldOut

ALL = sites(400, 5, domains=4, separation=0.8)
X, Y, DOMAIN = (part[ALL[2] < 3] for part in ALL)
NEW, Y_NEW = (part[ALL[2] == 3] for part in ALL[:2])
WEIGHTS = np.arange(len(Y)) % 4 / 2

CLASSIFIERS = [
    kdg.MDA(),
    kdg.KFD(),
    kdg.CIDG(),
    kdg.SCA(),
    kdg.DICA(),
    kdg.DICA(symmetric=True),
    kdg.StationaryCA(target="classes"),
]
VARIANTS = [
    kdg.MDA(head="1nn"),
    kdg.MDA(head="1nn", n_landmarks=30),
    kdg.MDA(formulation="paper"),
    kdg.MDA(formulation="paper", head="1nn", target_centering="batch"),
    kdg.MDA(target_centering="batch"),
    kdg.MDA(kernel="linear"),
    kdg.MDA(kernel="linear", n_landmarks=20),
    kdg.MDA(kernel="polynomial"),
    kdg.MDA(kernel="laplacian", n_components=1),
    kdg.MDA(class_weight="balanced"),
    kdg.MDA(class_weight={0: 4}, n_landmarks=30),
    kdg.MDA(n_landmarks=X[:25]),
    kdg.MDACV(alphas=[1, 100], gammas=[1], bandwidth_scales=[1]),
]


def calibrated(estimator):
    return clone(estimator).set_params(calibration="domains")


def assert_only_the_temperature_differs(plain, ours, rows):
    assert_array_equal(ours.transform(rows), plain.transform(rows))
    head, sure = ours.model_.head, ours.model_.sureness(rows)[:, None]
    scores = head.factor * plain.model_.scores(rows) + (0 if head.offsets is None else head.offsets)
    expected = sure * softmax(scores, axis=1) + (1 - sure) / scores.shape[1]
    assert_allclose(ours.predict_proba(rows), expected, atol=1e-6)
    assert_array_equal(ours.predict(rows), ours.classes_[ours.predict_proba(rows).argmax(axis=1)])
    assert ours.predict_set(rows)[np.arange(len(scores)), scores.argmax(axis=1)].all()


def fit_both(estimator, *arguments, **options):
    plain = clone(estimator).set_params(calibration=None)
    return [m.fit(*arguments, **options) for m in (plain, calibrated(estimator))]


@pytest.mark.parametrize("landmarks", [None, 30])
@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_every_classifier_predicts_its_most_probable_class(estimator, landmarks):
    estimator = clone(estimator).set_params(n_landmarks=landmarks)
    assert_only_the_temperature_differs(*fit_both(estimator, X, Y, DOMAIN), NEW)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("estimator", VARIANTS, ids=lambda e: repr(e)[:60])
def test_every_variant_predicts_its_most_probable_class(estimator, weights):
    if estimator.get_params().get("formulation") == "paper":
        weights = None if weights is None else weights > 0
    models = fit_both(estimator, X, Y, DOMAIN, sample_weight=weights)
    assert_only_the_temperature_differs(*models, NEW)


@pytest.mark.parametrize("landmarks", [None, X[:30]], ids=["exact", "landmarks"])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, np.float32])
def test_sparse_and_single_rows_calibrate_as_dense_ones(form, landmarks):
    estimator = kdg.MDA(n_landmarks=landmarks)
    plain, ours = fit_both(estimator, form(X), Y, DOMAIN)
    assert_only_the_temperature_differs(plain, ours, form(NEW))
    dense = calibrated(estimator).fit(X, Y, DOMAIN)
    assert_allclose(ours.predict_proba(form(NEW)), dense.predict_proba(NEW), atol=5e-3)
    assert_allclose(ours.novelty(form(NEW)), dense.novelty(NEW), rtol=1e-4)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_a_precomputed_kernel_calibrates_as_its_rows_do(weights):
    K, new = kdg.gram(X, bandwidth=3.0), kdg.gram(NEW, X, bandwidth=3.0)
    plain, ours = fit_both(kdg.MDA(kernel="precomputed"), K, Y, DOMAIN, sample_weight=weights)
    assert_only_the_temperature_differs(plain, ours, new)
    from_rows = calibrated(kdg.MDA(bandwidth=3.0, n_landmarks=None))
    from_rows.fit(X, Y, DOMAIN, sample_weight=weights)
    assert_allclose(ours.predict_proba(new), from_rows.predict_proba(NEW), atol=1e-6)
    for function in kdg.novelty, kdg.shift_report:
        with pytest.raises(ValueError, match="has a precomputed kernel"):
            function(ours, new)


@pytest.mark.parametrize("landmarks", [None, 30])
@pytest.mark.parametrize("method", [kdg.MDA, kdg.SCA])
@pytest.mark.filterwarnings("ignore:MDA leaves out the 99 rows")
def test_the_labels_of_target_rows_are_never_read(method, landmarks):
    rows, y, domain = ALL
    ids, estimator = np.where(domain == 3, -1, domain), method(n_landmarks=landmarks)
    plain, ours = fit_both(estimator, rows, y, sample_domain=ids)
    assert_only_the_temperature_differs(plain, ours, NEW)
    other = calibrated(estimator).fit(rows, np.where(ids < 0, 0, y), sample_domain=ids)
    assert_array_equal(other.predict_proba(NEW), ours.predict_proba(NEW))
    assert ours.model_.seen.held_out.n_rows == ours.model_.seen.columns.n_rows == len(Y)


def test_dask_rows_calibrate_as_those_in_memory():
    da = pytest.importorskip("dask.array")
    estimator = kdg.MDA(n_landmarks=X[:25], bandwidth=3.0)
    plain, ours = fit_both(estimator, *(da.from_array(a, chunks=100) for a in (X, Y, DOMAIN)))
    assert_only_the_temperature_differs(plain, ours, NEW)
    in_memory, lazy = calibrated(estimator).fit(X, Y, DOMAIN), da.from_array(NEW, chunks=40)
    assert_allclose(ours.predict_proba(lazy).compute(), in_memory.predict_proba(NEW), atol=1e-6)
    assert_allclose(ours.novelty(lazy).compute(), in_memory.novelty(NEW), rtol=1e-6)
    assert_array_equal(ours.predict_set(lazy, 0.99).compute(), ours.predict_set(NEW, 0.99))
    frame = pytest.importorskip("dask.dataframe").from_dask_array(lazy)
    assert_allclose(kdg.novelty(ours, frame).compute(), ours.novelty(NEW))
    assert_array_equal(kdg.predict_set(ours, frame, 0.99).compute(), ours.predict_set(NEW, 0.99))


def test_a_search_calibrates_its_choice():
    plain, ours = (
        kdg.ProjectionCV(estimator, {"mu": [0.01, 1, 100]}).fit(X, Y, DOMAIN)
        for estimator in (kdg.KFD(calibration=None), kdg.KFD())
    )
    assert ours.best_params_ == plain.best_params_
    assert_array_equal(ours.transform(NEW), plain.transform(NEW))
    alone = calibrated(kdg.KFD(**ours.best_params_)).fit(X, Y, DOMAIN)
    assert_allclose(ours.predict_proba(NEW), alone.predict_proba(NEW), atol=1e-6)
    assert_array_equal(ours.predict_set(NEW, 0.95), alone.predict_set(NEW, 0.95))
    assert_allclose(ours.novelty(NEW), alone.novelty(NEW))


@pytest.mark.parametrize("weights", [np.ones(len(Y)), WEIGHTS + 0.5], ids=["plain", "weighted"])
@pytest.mark.parametrize("landmarks", [None, X[:40]], ids=["exact", "landmarks"])
def test_the_temperature_is_that_of_folds_fitted_by_hand(landmarks, weights):
    estimator = kdg.MDA(bandwidth=1.5, n_landmarks=landmarks, calibration=None)
    scores = np.empty((len(Y), 3))
    for test in np.arange(3)[:, None] == DOMAIN:
        fold = clone(estimator).fit(X[~test], Y[~test], DOMAIN[~test], sample_weight=weights[~test])
        scores[test] = fold.decision_function(X[test])

    model = calibrated(estimator).fit(X, Y, DOMAIN, sample_weight=weights).model_

    def of_true_class(factor):
        return softmax(factor * scores + model.head.offsets, axis=1)[np.arange(len(Y)), Y]

    best = min(np.geomspace(0.01, 7, 600), key=lambda f: -np.log(of_true_class(f) + 1e-3) @ weights)
    assert model.head.factor == pytest.approx(best, rel=0.03)
    expected = HeldOut.of(of_true_class(model.head.factor), weights, DOMAIN, True)
    assert_allclose(model.seen.held_out.values[1:], expected.values[1:], 1e-5)


@pytest.mark.parametrize("factor", [1e-4, 0.03, 1, 3])
def test_the_factor_that_made_the_labels_is_found(factor):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(5000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    found = inverse_temperature(logits / factor, labels, np.ones(5000))
    assert found == pytest.approx(factor, rel=0.08)


@pytest.mark.parametrize("step", [1, 3])
def test_offsets_within_sampling_error_do_not_decide_the_labels(step):
    """No held-out domain of these is answered above chance, so probabilities are nearly flat."""
    X, y, site = (part[::step] for part in kdg.datasets.make_synthetic(random_state=0))
    ours, plain = (kdg.MDA(calibration=kind).fit(X, y, site) for kind in ("auto", None))
    assert ours.predict_proba(X).max() < 0.5
    assert_array_equal(ours.predict(X), plain.predict(X))


def test_a_tight_fit_loses_its_false_certainty():
    plain, ours = fit_both(kdg.MDA(bandwidth_scale=0.3, alpha=1e4), X, Y, DOMAIN)
    before, after = (log_loss(Y_NEW, model.predict_proba(NEW)) for model in (plain, ours))
    assert after < min(np.log(3), before / 2)


@pytest.mark.parametrize(
    "estimator",
    [kdg.AutoClassifier(), *map(calibrated, (kdg.MDA(), kdg.MDA(head="1nn"), VARIANTS[-1]))],
    ids=repr,
)
def test_a_file_a_pickle_and_the_predictor_answer_alike(estimator, tmp_path):
    model = clone(estimator).fit(X, Y, DOMAIN)
    kdg.save(model, tmp_path / "model.kdg", keep_training_data=getattr(model, "head", "") == "1nn")
    for copy in kdg.load(tmp_path / "model.kdg"), pickle.loads(pickle.dumps(model)):
        for method in "predict_proba", "predict_set", "novelty":
            assert_array_equal(getattr(copy, method)(NEW), getattr(model, method)(NEW))
        assert str(kdg.shift_report(copy, NEW)) == str(kdg.shift_report(model, NEW))
        with pytest.warns(kdg.ShiftWarning):
            copy.predict(NEW + 100)
    if hasattr(model, "predictor"):
        predictor, out = pickle.loads(pickle.dumps(model.predictor())), np.empty((len(NEW), 3))
        assert predictor.predict_proba(NEW, out=out) is out
        assert_allclose(out, model.predict_proba(NEW), atol=1e-9)
        assert_array_equal(predictor.predict(NEW), model.predict(NEW))


@pytest.mark.parametrize("estimator", [calibrated(kdg.KFD()), kdg.AutoClassifier()], ids=repr)
@pytest.mark.parametrize(("domain", "cause"), [(0 * Y, "One domain is too few"), (Y, "No domain")])
def test_with_too_few_domains_rows_are_held_out_and_it_says_so(estimator, domain, cause):
    with pytest.warns(kdg.DomainWarning) as caught:
        model = clone(estimator).fit(X, Y, domain)
    assert sum(cause in str(w.message) and "folds of the rows" in str(w.message) for w in caught)
    held_out = model.model_.seen.held_out
    assert not held_out.whole_domains
    assert held_out.n_rows == len(Y)


@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning", "ignore::kerneldg.ShiftWarning")
@pytest.mark.parametrize("estimator", [*CLASSIFIERS, kdg.MDA(n_landmarks=2)], ids=repr)
@pytest.mark.parametrize(("n", "domains"), [(2, 1), (2, 2), (3, 3), (4, 1), (5, 3), (7, 7)])
def test_tiny_inputs_give_finite_answers(estimator, n, domains):
    y, domain = np.arange(n) % 2, np.arange(n) % domains
    plain, ours = fit_both(estimator, X[:n, :2], y, domain)
    assert_only_the_temperature_differs(plain, ours, NEW[:, :2])
    assert ours.predict_set(NEW[:, :2], 0.9).all()  # so few rows vouch for nothing
    assert np.isfinite(ours.novelty(NEW[:, :2])).all()


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match=r"calibration.*domains"):
        kdg.MDA(calibration=True).fit(X, Y, DOMAIN)
    with pytest.raises(ValueError, match="calibration needs target='classes'"):
        calibrated(kdg.DICA(target="continuous")).fit(X, X[:, 0], DOMAIN)
