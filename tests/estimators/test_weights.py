"""A row of weight w counts as w rows, on every path."""

from functools import partial

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import compute_sample_weight

import kerneldg as kdg
from helpers import assert_same_features, sites

X, y, site = sites(150, separation=0.7)
W = np.random.default_rng(1).integers(4, size=len(y))
W[(y == 0) & (site == 1)] = 0  # a whole cell
NEW = X[:40] + np.random.default_rng(2).normal(scale=0.3, size=(40, 4))  # none is far out
REPEATED = [np.repeat(values, W, axis=0) for values in (X, y, site)]

MODELS = [
    kdg.MDA(),
    kdg.MDA(alpha=0),
    kdg.MDA(alpha=30, gamma=500, kernel="laplacian", head="1nn"),
    kdg.MDA(kernel="linear"),
    kdg.KFD(),
    kdg.KFD(mu=0, kernel="polynomial", degree=2),
    kdg.CIDG(),
    kdg.SCA(4),
    kdg.DICA(),
    kdg.DICA(symmetric=True),
    kdg.UDICA(3),
    kdg.StationaryCA(target="classes"),
]


def assert_same_model(actual, expected, rows=NEW):
    assert_allclose(actual.eigenvalues_, expected.eigenvalues_, rtol=1e-6)
    assert_same_features(actual.transform(rows), expected.transform(rows), 1e-6)
    if hasattr(expected, "predict_proba"):
        assert_allclose(actual.predict_proba(rows), expected.predict_proba(rows), atol=1e-6)


@pytest.mark.parametrize("landmarks", [None, X[:20]], ids=["exact", "landmarks"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_whole_weights_equal_repeated_rows(model, landmarks):
    model = clone(model).set_params(bandwidth=2.0, n_landmarks=landmarks)
    if "calibration" in model.get_params():
        model.set_params(calibration=None)
    assert_same_model(clone(model).fit(X, y, site, sample_weight=W), model.fit(*REPEATED))


def test_the_papers_formulation_and_a_precomputed_kernel():
    model = kdg.MDA(alpha=1, gamma=1, formulation="paper", bandwidth=2.0)
    assert_same_model(clone(model).fit(X, y, site, sample_weight=W), model.fit(*REPEATED))
    K, new = (kdg.gram(rows, X, bandwidth=2.0) for rows in (X, NEW))
    given = kdg.MDA(kernel="precomputed", calibration=None).fit(K, y, site, sample_weight=W)
    expected = kdg.MDA(bandwidth=2.0, n_landmarks=None, calibration=None).fit(*REPEATED)
    assert_allclose(given.predict_proba(new), expected.predict_proba(NEW), atol=1e-6)


def test_the_krylov_space_and_the_float32_factor():
    rows, labels, domains = sites(1600, 3)
    weights = 1 + (np.arange(1600) % 10 == 0)
    repeated = [np.repeat(values, weights, axis=0) for values in (rows, labels, domains)]
    for model in (kdg.UDICA(3), kdg.MDA(calibration=None)):
        model.set_params(bandwidth=2.0, n_landmarks=None)
        weighted = clone(model).fit(rows, labels, domains, sample_weight=weights)
        assert_same_model(weighted, model.fit(*repeated), rows[:50])


def test_a_continuous_target():
    values = y + 0.5  # the same median distance between values, however they are repeated
    model = kdg.DICA(2, target="continuous", bandwidth=2.0, n_landmarks=None)
    weighted = clone(model).fit(X, values, site, sample_weight=W)
    expected = model.fit(REPEATED[0], np.repeat(values, W), REPEATED[2])
    assert_allclose(weighted.predict(NEW), expected.predict(NEW), atol=1e-6)


def test_rows_of_no_weight_do_not_count_at_all():
    weights = (y != 2) * 2.5
    model = kdg.MDA().fit(np.where(weights[:, None], X, 1e6), y, site, sample_weight=weights)
    assert_array_equal(model.classes_, [0, 1])
    assert model.cell_counts_.sum() == np.count_nonzero(weights)
    assert model.bandwidth_ == kdg.median_bandwidth(X[y != 2])


@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_chunks_and_saved_models_keep_their_weights(first, tmp_path):
    options = {"bandwidth": 2.0, "class_weight": {0: 3}}
    model = kdg.MDA(n_landmarks=X[:20], **options)
    getattr(model, first)(X[:70], y[:70], site[:70], sample_weight=W[:70])
    kdg.save(model, tmp_path / "m.kdg", keep_training_data=True)
    model = kdg.load(tmp_path / "m.kdg")
    model.partial_fit(X[70:73], y[70:73], site[70:73], sample_weight=[0, 0, 0])
    model.partial_fit(X[70:], y[70:], site[70:], sample_weight=W[70:])
    assert_same_model(model, kdg.MDA(n_landmarks=X[:20], **options).fit(*REPEATED))


def test_rows_added_to_a_fit_that_had_too_few_for_averages():
    model = kdg.MDA(bandwidth=2.0, class_weight={1: 2}, calibration=None)
    assert model.fit(X[:9], y[:9], site[:9], sample_weight=W[:9]).landmarks_ is None
    model.partial_fit(X[9:], y[9:], site[9:], sample_weight=W[9:])
    whole = clone(model).set_params(n_landmarks=model.landmarks_).fit(*REPEATED)
    assert_same_model(model, whole)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 2.0, 2: 0.5}])  # none is rescaled
def test_dask(class_weight):
    da = pytest.importorskip("dask.array")
    model = kdg.MDA(n_landmarks=X[:20], class_weight=class_weight, calibration=None)
    lazy = clone(model).fit(da.from_array(X, chunks=(37, 4)), y, site, sample_weight=W)
    assert_same_model(lazy, model.fit(*REPEATED))


def test_dask_refuses_bad_weights():
    rows = pytest.importorskip("dask.array").from_array(X, chunks=(37, 4))
    model = kdg.MDA(n_landmarks=X[:20])
    with pytest.raises(ValueError, match="every sample_weight is zero"):
        model.fit(rows, y, site, sample_weight=0 * W)
    for bad in (-1, np.nan):
        with pytest.raises(ValueError, match=rf"row 3 has {bad}.*\n.*one Dask block"):
            model.fit(rows, y, site, sample_weight=np.where(np.arange(150) == 40, bad, W))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 4.0, 2: 0.3}])
@pytest.mark.parametrize("make", [kdg.MDA, kdg.CIDG, lambda **k: kdg.KFD(n_landmarks=20, **k)])
def test_class_weights_are_scikit_learns(make, class_weight):
    weights = compute_sample_weight(class_weight, y)
    expected = make().fit(X, y, site, sample_weight=weights)
    assert_same_model(make(class_weight=class_weight).fit(X, y, site), expected)


@pytest.mark.parametrize("landmarks", [None, X[:20]], ids=["exact", "landmarks"])
def test_a_search_weighs_its_fits_and_its_scores(landmarks):
    options = {"bandwidth": 2.0, "n_landmarks": landmarks, "class_weight": "balanced"}
    grid = {"alphas": [300], "gammas": [1], "bandwidth_scales": [1], "scoring": "accuracy"}
    search = kdg.MDACV(**grid, **options).fit(X, y, site, sample_weight=W)
    model, scores = kdg.MDA(alpha=300, gamma=1, calibration=None, **options), []
    for out in site == np.arange(3)[:, None]:
        model.fit(X[~out], y[~out], site[~out], sample_weight=W[~out])
        scores.append(accuracy_score(y[out], model.predict(X[out]), sample_weight=W[out]))
    assert_allclose(search.best_score_, np.mean(scores))
    assert_same_model(search.best_estimator_, model.set_params(calibration="auto").fit(*REPEATED))


def rare_class(seed, n=600):
    rng = np.random.default_rng(seed)
    labels = (rng.random(n) < 0.08).astype(int)
    return rng.normal(size=(n, 3)) + 0.7 * labels[:, None], labels, np.arange(n) % 4


@pytest.mark.parametrize(
    "make", [kdg.MDA, partial(kdg.MDACV, gammas=[1], bandwidth_scales=[1]), kdg.AutoClassifier]
)
def test_balancing_finds_a_rare_class(make):
    rows, truth, _ = rare_class(1, 20_000)
    plain, balanced = (
        balanced_accuracy_score(truth, make(class_weight=w).fit(*rare_class(0)).predict(rows))
        for w in (None, "balanced")
    )
    assert balanced > plain + 0.03  # on 20,000 rows, whose noise is 0.006


def test_only_the_ratios_of_weights_matter_to_the_ensemble():
    small, large = (kdg.AutoClassifier().fit(X, y, site, sample_weight=W * k) for k in (2**-20, 64))
    assert_allclose(small.predict_proba(NEW), large.predict_proba(NEW), atol=1e-6)
    plain = kdg.AutoClassifier().fit(X[W > 0], y[W > 0], site[W > 0])
    assert np.abs(small.predict_proba(NEW) - plain.predict_proba(NEW)).max() > 0.02


@pytest.mark.parametrize("routing", [False, True])
def test_a_pipeline_passes_them_on(routing):
    with sklearn.config_context(enable_metadata_routing=routing):
        scaler, prefix = StandardScaler(), "" if routing else "mda__"
        scaler = scaler.set_fit_request(sample_weight=False) if routing else scaler
        pipeline = make_pipeline(scaler, kdg.MDA())
        pipeline.fit(X, y, **{f"{prefix}groups": site, f"{prefix}sample_weight": W})
    assert_same_model(pipeline[-1], kdg.MDA().fit(scaler.transform(X), y, site, sample_weight=W))


@pytest.mark.parametrize("make", [kdg.MDA, kdg.UDICA, kdg.MDACV, kdg.AutoClassifier])
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.where(W > 2, -1, W), "not negative"),
        (np.where(W > 2, np.nan, W), "finite"),
        (np.where(W > 2, np.inf, W), "finite"),
        ([None] * len(y), "finite"),
        (np.ma.masked_equal(W, 3), "masked entries"),
        (0 * W, "Every sample_weight is zero"),
        (W[1:], "one entry for each"),
        (["heavy"] * len(y), "real numbers"),
    ],
)
def test_bad_weights_are_refused(make, weights, message):
    with pytest.raises(ValueError, match=message):
        make().fit(X, y, site, sample_weight=weights)


@pytest.mark.parametrize("make", [kdg.MDA, kdg.MDACV, kdg.AutoClassifier])
@pytest.mark.parametrize(
    "class_weight", ["balance", {0: -1}, {0: np.nan}, {0: 0, 1: 0, 2: 0}, {"0": 2}, [1, 2, 3]]
)
def test_bad_class_weights_are_refused(make, class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        make(class_weight=class_weight).fit(X, y, site)


def test_balancing_needs_all_the_rows_and_classes():
    with pytest.raises(ValueError, match="compute_class_weight"):
        kdg.MDA(class_weight="balanced").partial_fit(X, y, site)
    with pytest.raises(ValueError, match="needs target='classes'"):
        kdg.DICA(target="continuous", class_weight="balanced").fit(X, X[:, 0], site)
