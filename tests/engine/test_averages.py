"""The default landmarks: what they are made of, what they depend on, and how many there are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import kerneldg as kdg
from helpers import sites
from kerneldg import MDA

# With more columns than rows, a landmark is a combination of the rows in one way or in none.
_rng = np.random.default_rng(7)  # not the fit's seed, whose noise would be these rows
WIDE = _rng.normal(size=(180, 300)) * (_rng.random((180, 300)) < 0.5)
LABEL, SITE = np.arange(180) % 2, np.arange(180) // 60


def is_free_of_rows(model):
    return model.model_.steps[0].free_of_rows


def groups_behind(model, distinct=WIDE):
    """Which rows each mean is of, found from the landmarks' values alone."""
    landmarks = model.landmarks_
    shares = landmarks @ np.linalg.pinv(distinct)
    is_mean = np.abs(shares @ distinct - landmarks).max(axis=1) < 1e-9
    members = np.abs(shares[is_mean]) > 1e-9
    assert members.sum(axis=1).min() >= 10
    assert_allclose(shares[is_mean], members / members.sum(axis=1, keepdims=True), atol=1e-9)
    assert members.sum(axis=0).max() == 1  # so no difference of two means is a row

    means, copies = landmarks[is_mean], landmarks[~is_mean]
    distances = cdist(copies, means)
    assert (distances.min(axis=1) < cdist(copies, distinct).min(axis=1)).all()
    noise = copies - means[distances.argmin(axis=1)]
    assert np.abs(1 - cdist(noise, distinct, "cosine")).max(initial=0) < 0.4
    assert is_free_of_rows(model)
    return members


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("count", ["auto", 8])
def test_each_landmark_is_a_mean_of_ten_rows_of_a_class_or_that_plus_noise(form, count):
    model = MDA(n_landmarks=count).fit(form(WIDE), LABEL, SITE)
    members = groups_behind(model)
    assert len(model.landmarks_) == (192 if count == "auto" else 8)
    assert members.any(axis=0).all()
    assert all(len(set(LABEL[group])) == 1 for group in members)


def test_copies_of_a_row_count_once():
    rows = np.repeat(np.arange(180), np.where(np.arange(180) % 7, 1, 15))
    groups_behind(MDA().fit(WIDE[rows], LABEL[rows], SITE[rows]))


@pytest.mark.parametrize("copies", [1, 5])
def test_a_class_of_under_ten_rows_shares_a_group(copies):
    rows = np.append(np.arange(180), np.tile([0, 61, 122], copies - 1))
    y = np.where(np.isin(rows, [0, 61, 122]), 2, LABEL[rows])
    members = groups_behind(MDA().fit(WIDE[rows], y, SITE[rows]))
    assert members[:, [0, 61, 122]].sum() == 3


def test_more_classes_than_landmarks_share_them():
    model = MDA(n_landmarks=5).fit(WIDE, np.arange(180) % 12, SITE)
    assert groups_behind(model).sum() == 180
    assert (len(model.landmarks_), len(model.classes_)) == (5, 12)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_landmarks_that_partial_fit_adds_are_averages_too(form):
    y = np.where(SITE == 2, 2, LABEL)
    model = MDA().partial_fit(WIDE[:120], y[:120], SITE[:120])
    model.partial_fit(form(WIDE[120:]), y[120:], SITE[120:])
    assert groups_behind(model).any(axis=0).all()


def test_a_new_class_of_one_repeated_row_does_not_become_a_landmark():
    model = MDA().fit(WIDE[1:], LABEL[1:], SITE[1:])
    groups_behind(model.partial_fit(WIDE[[0] * 12], [2] * 12, [0] * 12))


def test_dask_makes_the_same_averages_of_blocks_smaller_than_a_group():
    da, X = pytest.importorskip("dask.array"), WIDE[:60]
    model = MDA().fit(da.from_array(X, chunks=(9, 300)), LABEL[:60], np.arange(60) // 20)
    groups_behind(model, X)
    assert_array_equal(model.landmarks_, MDA().fit(X, LABEL[:60], np.arange(60) // 20).landmarks_)


def test_under_ten_rows_the_fit_is_exact_and_says_that_it_holds_them():
    for model in (
        MDA().fit(WIDE[:9], LABEL[:9], [0] * 9),
        MDA().partial_fit(WIDE[:9], LABEL[:9], [0] * 9),
    ):
        assert not is_free_of_rows(model)


def test_given_landmarks_that_are_training_rows_are_flagged():
    X, y, site = sites(120, 4)
    others = X[:20] + 0.01
    assert is_free_of_rows(MDA(n_landmarks=others).fit(X, y, site))
    for row in (X[77], X[77].astype(np.float32)):
        given = np.vstack([others, row])
        assert not is_free_of_rows(MDA(n_landmarks=given).fit(X, y, site))
        assert not is_free_of_rows(MDA(n_landmarks=given).fit(sparse.csr_array(X), y, site))
        model = MDA(n_landmarks=given)
        found = [
            is_free_of_rows(model.partial_fit(X[part], y[part], site[part]))
            for part in np.split(np.arange(120), 3)
        ]
        assert found == [True, False, False]


# The sample has 12,288 rows by default, and 4,000 for a small count.
@pytest.mark.parametrize(("n", "count"), [(150, "auto"), (4500, 40), (12_600, "auto")])
def test_predictions_depend_on_the_content_of_the_rows_alone(n, count):
    X, _, _ = sites(n, 3)
    y, site = np.arange(n) % 3, np.arange(n) // 3 % 5  # equal sizes leave only content to go by
    X[:, 0] += y
    X[-20:] = X[:20]
    new, order = X[:50] + 0.1, np.random.default_rng(0).permutation(n)

    landmarks = []

    def answer(X, y, site, new=new, **params):
        model = MDA(n_landmarks=count, **params).fit(X, y, site)
        landmarks.append(model.landmarks_[:, np.ptp(X, axis=0) > 0])
        return model.predict_proba(new)

    expected = answer(X, y, site)
    assert_allclose(answer(X[order], y[order], site[order]), expected, atol=1e-6)
    renamed = answer(X, np.array(list("cba"))[y], np.array([7, 3, 9, 1, 5])[site])
    assert_allclose(renamed[:, ::-1], expected, atol=1e-6)
    for place in (0, 2, 3) if n < 10_000 else (1,):
        wider, new_wider = (np.insert(rows, place, 7.3, axis=1) for rows in (X, new))
        assert_allclose(answer(wider, y, site, new_wider), expected, atol=1e-6)
    for other in landmarks[1:]:
        assert_allclose(other, landmarks[0], rtol=0, atol=1e-12)
    if n < 10_000:
        assert np.abs(answer(X, y, site, random_state=1) - expected).max() > 1e-5


def blobs(n, centre=0.0, seed=0):
    """Two classes on either side of `centre`, which the second column tells apart."""
    y = np.arange(n) % 2
    X = np.random.default_rng(seed).normal(size=(n, 4)) + np.outer(y - 0.5, [0, 5, 0, 0])
    return X + np.multiply(centre, [1, 0, 1, 0]), y


def test_a_small_domain_that_lies_apart_and_a_rare_class_are_learned():
    (X, y), (far, far_y), (rare, _) = blobs(20_000), blobs(60, 15), blobs(30, -10)
    site = np.r_[np.arange(20_000) % 4, [4] * 60, np.arange(30) % 4]
    model = MDA().fit(np.vstack([X, far, rare]), np.r_[y, 1 - far_y, [2] * 30], site)
    new, new_y = blobs(200, 15, seed=1)
    assert model.score(new, 1 - new_y) > 0.9
    assert model.score(blobs(200, -10, seed=1)[0], [2] * 200) > 0.9


def test_partial_fit_after_fit_learns_a_far_site_and_a_new_class():
    X, y = blobs(600)
    model = MDA().fit(X, y, np.arange(600) % 3)
    count = len(model.landmarks_)
    assert len(model.partial_fit(*blobs(200, seed=1), [3] * 200).landmarks_) == count
    far, far_y = blobs(200, 15)
    model.partial_fit(far, 1 - far_y, [4] * 200)
    model.partial_fit(blobs(100, -15)[0], [2] * 100, np.arange(100) % 3)
    new, new_y = blobs(200, 15, seed=2)
    assert model.score(new, 1 - new_y) > 0.95
    assert model.score(blobs(200, -15, seed=2)[0], [2] * 200) > 0.95
    assert model.score(*blobs(200, seed=2)) > 0.95


@pytest.mark.parametrize(("n", "count"), [(40, 48), (90, 96), (150, 192), (1600, 384)])
def test_few_rows_take_few_landmarks(n, count):
    assert len(MDA().fit(*blobs(n), np.arange(n) % 3).landmarks_) == count


def test_a_hard_boundary_takes_more_landmarks():
    rng = np.random.default_rng(0)
    X, site = rng.normal(size=(3000, 36)), np.arange(3000) % 3
    # A quadratic form in 36 columns has over 600 terms.
    values = np.einsum("ni,ij,nj->n", X, np.triu(rng.normal(size=(36, 36)), 1), X)
    assert len(MDA().fit(X, values > 0, site).landmarks_) > 384
    assert (
        len(kdg.DICA(2, target="continuous").fit(X[:1600, :2], X[:1600, 0], site[:1600]).landmarks_)
        == 384
    )


def test_a_simple_boundary_in_very_many_rows_takes_fewer():
    assert len(MDA().fit(*blobs(100_000), np.arange(100_000) % 3).landmarks_) == 192
