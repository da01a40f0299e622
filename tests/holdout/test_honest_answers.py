"""By default risks are right, sets cover each class, and a hopeless row gets no sure answer."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from helpers import sites

pytestmark = pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")
both = pytest.mark.parametrize("make", [kdg.MDA, kdg.AutoClassifier])


def rare(n, seed=0):
    """An outcome in 6% of the rows, at four sites."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n) < 0.06 * n
    return rng.normal(size=(n, 4)) + 0.5 * y[:, None], y.astype(int), np.arange(n) % 4


RARE, (NEW, TRUTH, _) = rare(1500), rare(8000, 1)
X, Y, SITE = sites(240, separation=0.8)


def mean_risk(model):
    return model.predict_proba(NEW)[:, 1].mean()


@pytest.fixture(scope="module", params=[kdg.MDA, kdg.AutoClassifier])
def model(request):
    return request.param().fit(*RARE)


def test_the_mean_risk_of_a_rare_outcome_is_its_rate(model):
    assert mean_risk(model) == pytest.approx(0.06, rel=1 / 6)


@both
def test_weights_undo_the_thinning_of_a_common_class(make):
    rows, y, site = rare(3000)
    kept = (y == 1) | (np.arange(3000) % 5 == 0)
    model = make().fit(rows[kept], y[kept], site[kept], sample_weight=np.where(y[kept], 1, 5))
    assert mean_risk(model) == pytest.approx(0.06, rel=1 / 6)


@both
def test_balanced_classes_get_the_risks_of_equal_shares(make):
    risk = make(class_weight="balanced").fit(*RARE).predict_proba(NEW)[:, 1]
    assert (risk[TRUTH == 0].mean() + risk[TRUTH == 1].mean()) / 2 == pytest.approx(0.5, abs=0.06)


def test_a_sample_that_favours_the_rare_class_does_not_inflate_its_risk():
    model = kdg.MDA(n_landmarks=20).fit(*rare(60_000))
    assert model.model_.seen.held_out.n_rows < 30_000
    assert mean_risk(model) == pytest.approx(0.06, rel=0.1)


def test_the_label_is_the_most_probable_class_near_and_far(model):
    rows = np.r_[NEW[:2000], 5 * NEW[:200]]
    assert_array_equal(model.predict(rows), model.predict_proba(rows).argmax(axis=1))


def test_sets_cover_the_rare_class_as_well_as_the_common_one(model):
    chosen = model.predict_set(NEW, 0.9)
    assert chosen[TRUTH == 1, 1].mean() > 0.84
    assert chosen[TRUTH == 0, 0].mean() > 0.88
    assert not chosen.all()


@both
def test_a_class_of_one_domain_is_in_every_set(make):
    y = np.where((SITE == 0) & (Y == 2), 3, Y)
    chosen = make().fit(X, y, SITE).predict_set(X)
    assert chosen.all(axis=0).tolist() == [False, False, False, True]


@both
@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning")
def test_sets_need_ids_but_one_named_domain_will_do(make):
    with pytest.raises(NotFittedError, match=r"without domain ids.*groups=ids"):
        make().fit(X, Y).predict_set(X)
    chosen = make().fit(X, Y, ["Leeds"] * len(Y)).predict_set(X)
    assert chosen[np.arange(len(Y)), Y].mean() > 0.88
    assert chosen.mean() < 0.7


@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning")
def test_intervals_need_ids_but_one_named_domain_will_do():
    values = X[:, 0] + np.random.default_rng(0).normal(size=len(X))
    with pytest.raises(NotFittedError, match=r"without domain ids.*groups=ids"):
        kdg.AutoRegressor().fit(X, values).predict_interval(X)
    bounds = kdg.AutoRegressor().fit(X, values, ["Leeds"] * len(X)).predict_interval(X, 0.9)
    assert_allclose(bounds[:, 1] - bounds[:, 0], 2 * 1.645, rtol=0.2)


@both
def test_two_tiny_sites_beside_a_huge_one_do_not_spoil_the_probabilities(make):
    rows, y, _ = sites(2000, classes=4, domains=1, separation=0.9)
    lopsided, even = (
        log_loss(y[800:], make().fit(rows[:800], y[:800], ids).predict_proba(rows[800:]))
        for ids in (np.minimum(np.arange(800) // 8, 2), np.arange(800) % 3)
    )
    assert lopsided < 1.1 * even


@pytest.mark.parametrize("way", ["fit", "exact", "partial_fit", "dask", "search"])
def test_weights_that_sum_to_one_fit_as_those_that_average_one(way):
    def probabilities(weights):
        model, rows = kdg.MDA(n_landmarks=None if way == "exact" else X[:20]), X
        if way == "search":
            model = kdg.MDACV(gammas=[1], bandwidth_scales=[1], n_landmarks=X[:20])
        elif way == "dask":
            rows = pytest.importorskip("dask.array").from_array(X, chunks=(100, 4))
        if way == "partial_fit":
            for part in slice(100), slice(100, None):
                model.partial_fit(X[part], Y[part], SITE[part], sample_weight=weights[part])
        else:
            model.fit(rows, Y, SITE, sample_weight=weights)
        return model.predict_proba(X)

    weights = 1.0 + np.arange(len(Y)) % 3
    weights /= (np.bincount(SITE, weights) / np.bincount(SITE))[SITE]  # and so in each fold
    assert_allclose(probabilities(weights / len(Y)), probabilities(weights), atol=1e-6)


def test_far_rows_get_flat_probabilities_and_every_class(model):
    far = NEW[:50] - 30
    assert_allclose(model.predict_proba(far), 0.5, atol=0.011)
    assert model.predict_set(far).all()


def test_intervals_widen_with_the_distance():
    model = kdg.AutoRegressor().fit(X, X[:, 0] + np.sin(X[:, 1]), SITE)
    rows = X.mean(axis=0) + np.outer(np.arange(30), [1, 0, 0, 0])
    widths = np.diff(model.predict_interval(rows)).ravel()
    assert widths[1] == pytest.approx(widths[0])
    assert (np.diff(widths) > -1e-9).all()
    assert widths[-1] > 10 * widths[0]


@both
def test_a_row_that_lacks_the_deciding_column_is_unsure(make):
    rng, y = np.random.default_rng(0), np.arange(300) % 4 == 0
    rows = rng.normal(size=(300, 3)) + np.outer(y, [6, 0, 0])
    model = make_pipeline(kdg.TableEncoder(), make())
    model.fit(rows, y, **{f"{make.__name__.lower()}__groups": np.arange(300) % 3})
    without_first, without_last = (np.where(np.arange(3) == j, np.nan, rows) for j in (0, 2))
    assert model.predict_proba(without_first).max() < 0.6
    assert kdg.predict_set(model, without_first).all()
    assert model.predict_proba(without_last).max(axis=1).mean() > 0.95


def test_a_stream_calibrates_on_a_bounded_sample_that_no_pickle_holds():
    rows, y, site = rare(15_000)
    model = kdg.MDA(n_landmarks=20)
    for part in np.split(np.arange(15_000), 3):
        model.partial_fit(rows[part], y[part], site[part])
    assert model.model_.seen.held_out.n_rows <= 4000
    assert mean_risk(model) == pytest.approx(0.06, rel=1 / 6)
    pickled = pickle.dumps(model)
    assert not any(value.tobytes() in pickled for value in rows[y == 1, 0][:50])
    copy = pickle.loads(pickled).partial_fit(*RARE)
    assert mean_risk(copy) == pytest.approx(0.06, rel=1 / 6)
    assert copy.predict_set(NEW)[TRUTH == 1, 1].mean() > 0.84
    with pytest.raises(ValueError, match="no rows on which to calibrate a new class"):
        copy.partial_fit(RARE[0], 2 * RARE[1], RARE[2])
