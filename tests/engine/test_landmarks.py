import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import GridSearchCV, LeaveOneGroupOut, StratifiedKFold

import kerneldg as kdg
from helpers import assert_same_features, sites
from kerneldg import MDA
from kerneldg._engine.moments import Moments
from kerneldg._estimators import baselines

X, y, domain = sites(400, 5, separation=0.8)
NEW = X[:30] + np.random.default_rng(1).normal(scale=0.5, size=(30, 5))
UNCALIBRATED = partial(MDA, calibration=None)
METHODS = [
    MDA,
    partial(MDA, kernel="laplacian", head="1nn"),
    partial(MDA, kernel="linear"),
    kdg.KFD,
    kdg.CIDG,
    partial(kdg.SCA, 4),
    partial(kdg.UDICA, 4),
    kdg.DICA,
    partial(kdg.DICA, symmetric=True),
    partial(kdg.DICA, 3, target="continuous"),
    partial(kdg.StationaryCA, 4),
    partial(kdg.StationaryCA, target="classes"),
]


@pytest.mark.parametrize("make", METHODS)
def test_with_every_row_a_landmark_results_are_exact(make):
    target = X[:, 0] + np.sin(X[:, 1]) if make()._target == "continuous" else y
    if "calibration" in make().get_params():
        make = partial(make, calibration=None)
    exact = make(n_landmarks=None).fit(X, target, domain)
    model = make(n_landmarks=X).fit(X, target, domain)
    assert exact.landmarks_ is None
    assert model.landmarks_.shape == X.shape
    assert_allclose(model.eigenvalues_, exact.eigenvalues_, rtol=1e-7)
    expected = exact.transform(NEW)
    assert_allclose(model.transform(NEW), expected, atol=1e-6 * np.abs(expected).max())
    if hasattr(model, "predict"):
        assert_allclose(model.predict(NEW), exact.predict(NEW), atol=1e-6)


def test_sca_adapts_to_unlabelled_rows_on_landmarks_too():
    ids = domain - 1
    exact = kdg.SCA(4, n_landmarks=None, calibration=None).fit(X, y, sample_domain=ids)
    model = kdg.SCA(4, n_landmarks=X, calibration=None)
    for part in (ids < 0, ids >= 0):
        model.partial_fit(X[part], y[part], sample_domain=ids[part])
    assert_same_features(model.transform(NEW), exact.transform(NEW), 1e-6)


def test_landmarks_are_a_linear_fit_on_nystroem_features():
    model = UNCALIBRATED(n_landmarks=X[:40], bandwidth=2.0).fit(X, y, domain)
    features = Nystroem(gamma=1 / 8, n_components=40).fit(X[:40])
    peer = UNCALIBRATED(kernel="linear", n_landmarks=None).fit(features.transform(X), y, domain)
    assert_allclose(
        model.predict_proba(NEW), peer.predict_proba(features.transform(NEW)), atol=1e-8
    )


def test_duplicate_landmarks_change_nothing():
    once = MDA(n_landmarks=X[:30], bandwidth=2.0).fit(X, y, domain)
    twice = MDA(n_landmarks=np.tile(X[:30], (2, 1)), bandwidth=2.0).fit(X, y, domain)
    assert_allclose(twice.transform(NEW), once.transform(NEW), atol=1e-9)


@pytest.mark.parametrize(
    "stored",
    [
        lambda X: X.astype(np.float32),
        lambda X: X + 1e9,
        lambda X: X * 1e-60,
        lambda X: np.where(np.arange(len(X))[:, np.newaxis] == 77, 1e100, X),
    ],
    ids=["float32", "far from zero", "in a tiny unit", "a wild row"],
)
def test_a_long_pass_gives_nearly_the_float64_model(monkeypatch, stored):
    X, y, domain = sites(30_000, 5, separation=0.8)
    X = stored(X)
    model = UNCALIBRATED(n_landmarks=X[100::150].astype(float))
    exact = clone(model).fit(X, y, domain)
    monkeypatch.setattr("kerneldg._engine.moments._FLOAT32_FROM_FLOPS", 0)
    fast = model.fit(X, y, domain)
    ours, theirs = fast.fit_state_.moments.second, exact.fit_state_.moments.second
    assert 0 < np.linalg.norm(ours - theirs) < np.finfo(np.float32).eps * np.linalg.norm(theirs)
    X, y = X[100:], y[100:]
    assert np.abs(fast.predict_proba(X) - exact.predict_proba(X)).mean() < 1e-3
    assert np.mean(fast.predict(X) == exact.predict(X)) > 0.999
    assert abs(fast.score(X, y) - exact.score(X, y)) < 1e-3


def test_landmarks_too_far_apart_for_float32_are_summed_in_float64(monkeypatch):
    apart = X + 1e5 * (domain == 0)[:, np.newaxis]
    model = UNCALIBRATED(n_landmarks=apart[::5], bandwidth=2.0)
    exact = clone(model).fit(apart, y, domain)
    monkeypatch.setattr("kerneldg._engine.moments._FLOAT32_FROM_FLOPS", 0)
    assert_array_equal(model.fit(apart, y, domain).dual_coef_, exact.dual_coef_)


@pytest.mark.parametrize("order", ["shuffled", "by class", "by domain"])
def test_chunks_in_any_order_equal_one_fit(order):
    names, places = np.array(["b", "a", "long"])[y], np.array([30, -2, 10])[domain]
    expected = MDA(n_landmarks=X[:60]).fit(X, names, places)
    key = {"shuffled": np.random.default_rng(0).random(len(y)), "by class": y, "by domain": domain}
    model = MDA(n_landmarks=X[:60])
    for i, rows in enumerate(np.array_split(np.argsort(key[order]), 7)):
        model.partial_fit(X[rows], names[rows].tolist(), places[rows])
        if order == "by class" and i == 0:
            with pytest.raises(NotFittedError):
                model.predict(NEW)
    assert_array_equal(model.cell_counts_, expected.cell_counts_)
    assert_allclose(model.predict_proba(NEW), expected.predict_proba(NEW), atol=1e-8)


def test_more_rows_join_a_fit_that_had_too_few_for_averages():
    model = MDA().fit(X[:9], y[:9], domain[:9])
    assert model.landmarks_ is None
    model.partial_fit(X[9:], y[9:], domain[9:])
    assert_allclose(model.predict_proba(NEW), MDA().fit(X, y, domain).predict_proba(NEW), atol=1e-6)


def test_a_bad_chunk_leaves_the_model_whole():
    model = MDA(n_landmarks=40).partial_fit(X, y, domain)
    before = model.predict_proba(NEW)
    with pytest.raises(ValueError, match="mix types"):
        model.partial_fit(X, y.astype(str), domain)
    with pytest.raises(ValueError, match="not among classes"):
        model.partial_fit(X, y + 1, domain, classes=[0, 1, 2])
    with pytest.raises(ValueError, match="parameters have changed"):
        model.set_params(bandwidth=9).partial_fit(X, y, domain)
    assert_array_equal(model.predict_proba(NEW), before)
    assert model.cell_counts_.sum() == len(X)
    assert not hasattr(MDA(head="1nn"), "partial_fit")


def test_a_memory_map_is_never_copied_whole(tmp_path, capsys):
    X, y, domain = sites(100_000, 200)
    y[domain == 0] = -1
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for calibration, share in (None, 1 / 3), ("auto", 0.4):  # its folds copy parts of the sample
        model = MDA(n_landmarks=50, progress=True, calibration=calibration)
        tracemalloc.start()
        model.fit(mapped, y, sample_domain=domain - 1)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < share * mapped.nbytes
    assert model.cell_counts_.sum() == np.count_nonzero(domain)
    assert "100%" in capsys.readouterr().err


@pytest.fixture
def rows_seen(monkeypatch):
    counts, of = [], Moments.of
    monkeypatch.setattr(Moments, "of", lambda *a: counts.append(len(a[1].labels)) or of(*a))
    return counts


@pytest.mark.parametrize("cv", [LeaveOneGroupOut(), StratifiedKFold(3)])
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_search_takes_one_pass_for_each_fold_and_bandwidth_and_equals_separate_fits(
    cv, rows_seen
):
    grid = {"bandwidth": [1.0, 3.0], "alpha": [10.0, 1e3], "head": ["gaussian", "1nn"]}
    options = {"cv": cv, "refit": False}
    ours = kdg.ProjectionCV(UNCALIBRATED(n_landmarks=50), grid, **options).fit(X, y, domain)
    assert sum(rows_seen) == 2 * 2 * len(X)  # two of the three folds train on each row
    peer = GridSearchCV(UNCALIBRATED(n_landmarks=50), grid, **options)
    peer.fit(X, y, groups=domain, sample_domain=domain)
    assert_allclose(ours.cv_results_["mean_test_score"], peer.cv_results_["mean_test_score"])


def test_held_out_labels_do_not_reach_the_landmarks_in_compare(monkeypatch):
    monkeypatch.setattr(baselines, "COSTS", (1.0,))

    def first_probability(model, X, y):
        return model.predict_proba(NEW)[0, 0]

    def score(labels, **params):
        model = {"MDA": MDA(n_landmarks=50, **params)}
        return kdg.compare(model, X, labels, domain, scoring=first_probability).scores[0, 0]

    clean = score(y)
    assert_allclose(score(np.where(domain == 0, (y + 1) % 2, y)), clean, rtol=1e-7)
    alone = MDA(n_landmarks=50, bandwidth=2.0).fit(X[domain > 0], y[domain > 0], domain[domain > 0])
    assert_allclose(score(y, bandwidth=2.0), first_probability(alone, None, None), rtol=1e-7)


def test_an_unlike_held_out_domain_does_not_set_the_bandwidth():
    wide = np.where(domain[:, None] == 2, 4 * X, X)
    model, options = (
        UNCALIBRATED(n_landmarks=40),
        {"cv": LeaveOneGroupOut(), "scoring": "neg_log_loss"},
    )
    ours = kdg.ProjectionCV(model, {"beta": [0.5]}, **options).fit(wide, y, domain)
    peer = GridSearchCV(model, {"beta": [0.5]}, **options)
    peer.fit(wide, y, groups=domain, sample_domain=domain)
    assert_allclose(ours.cv_results_["split2_test_score"], peer.cv_results_["split2_test_score"])


@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning")
def test_too_many_cells_for_memory_are_refused(monkeypatch):
    monkeypatch.setattr("kerneldg._base.system.available_bytes", lambda: 4e7)
    X, y, _ = sites(8000, 2)
    with pytest.raises(MemoryError, match="name domains rather than rows"):
        MDA(n_landmarks=200).fit(X, y, np.arange(8000))


def test_a_first_chunk_that_misleads_about_a_continuous_target_is_named():
    model = kdg.DICA(target="continuous", n_landmarks=X[:40])
    with pytest.raises(ValueError, match="constant in the first chunk"):
        model.partial_fit(X, np.ones(len(X)), domain)
    model.partial_fit(X, X[:, 0], domain)
    with pytest.warns(UserWarning, match="far outside"):
        model.partial_fit(X, X[:, 0] + 100, domain)
