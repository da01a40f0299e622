"""DomainScaler against weighted averages, StandardScaler and data built from known offsets."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import parametrize_with_checks

import kerneldg as kdg
from helpers import sites

X, y, domain = sites()


def balanced(with_scale=True):
    out = np.empty_like(X)
    for rows in domain == np.arange(3)[:, None]:
        weights = compute_sample_weight("balanced", y[rows])
        scaler = StandardScaler(with_std=with_scale).fit(X[rows], sample_weight=weights)
        out[rows] = scaler.transform(X[rows])
    return out


@pytest.mark.filterwarnings("ignore::kerneldg.DomainWarning")
@parametrize_with_checks(
    [kdg.DomainScaler(with_scale=True, min_rows=1)],
    expected_failed_checks=lambda _: {
        "check_methods_subset_invariance": "A row's output depends on its batch, by design."
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("with_scale", [False, True])
def test_sources_are_balanced_and_new_batches_are_plain(with_scale):
    scaler = kdg.DomainScaler(with_scale)
    assert_allclose(scaler.fit_transform(X, y, domain), balanced(with_scale))
    assert_allclose(scaler.transform(X), scale(X, with_std=with_scale))
    expected = scale(X[domain == 1], with_std=with_scale)
    assert_allclose(scaler.transform(X, groups=domain)[domain == 1], expected)
    assert_allclose(scaler.transform(X, sample_domain=-1 - domain)[domain == 1], expected)


@pytest.mark.parametrize("with_scale", [False, True])
def test_absent_classes_and_a_one_row_domain_recover_the_true_offsets(with_scale):
    rng = np.random.default_rng(0)
    classes, offsets = scale(rng.normal(size=(3, 2))), 10 * rng.normal(size=(4, 2))
    ids = np.repeat([0, 0, 1, 1, 2, 3], [9, 4, 3, 8, 12, 1])
    labels = np.repeat([0, 1, 1, 2, 0, 2], [9, 4, 3, 8, 12, 1])
    scaler = kdg.DomainScaler(with_scale)
    out = scaler.fit_transform(classes[labels] + offsets[ids], labels, ids)
    assert_allclose(scaler.means_[:3], offsets[:3])  # the one row is not kept
    assert_allclose(out, classes[labels])


def test_confounded_classes_warn_and_stay_apart():
    with pytest.warns(kdg.DomainWarning, match="confounded"):
        out = kdg.DomainScaler().fit_transform(X, y, y)
    assert_allclose(out, X - np.mean([X[y == j].mean(axis=0) for j in range(3)], axis=0))


def test_missing_ids_and_tiny_domains_warn():
    with pytest.warns(kdg.DomainWarning, match="groups=ids"):
        assert_allclose(kdg.DomainScaler(True).fit_transform(X), scale(X))
    with pytest.warns(kdg.DomainWarning, match="coarser"):
        kdg.DomainScaler().fit(X, y, np.arange(len(y)) // 2)


def test_rows_without_classes_use_plain_statistics():
    last = domain == 2
    for labels in (None, X[:, 0], np.zeros(len(y))):
        out = kdg.DomainScaler(True).fit_transform(X, labels, domain)
        assert_allclose(out[last], scale(X[last]))
    out = kdg.DomainScaler(True, balanced=False).fit_transform(X, y, domain)
    assert_allclose(out[last], scale(X[last]))
    labels, ids = np.where(last, np.nan, y), np.where(last, -1, domain)
    out = kdg.DomainScaler(True).fit_transform(X, labels, sample_domain=ids)
    assert_allclose(out[last], scale(X[last]))
    assert_allclose(out[~last], balanced()[~last])


@pytest.mark.parametrize("routing", [False, True])
def test_first_in_a_pipeline(routing):
    names = ["groups"] if routing else ["domainscaler__groups", "mda__groups"]
    with sklearn.config_context(enable_metadata_routing=routing):
        model = make_pipeline(kdg.DomainScaler(True), kdg.MDA())
        model.fit(X, y, **dict.fromkeys(names, domain))
        rows = domain == 0
        if routing:
            actual = model.predict_proba(X, groups=domain)[rows]
        else:
            actual = model.predict_proba(X[rows])
    expected = kdg.MDA().fit(balanced(), y, domain).predict_proba(scale(X[rows]))
    assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("convert", "tolerance"),
    [
        (sparse.csc_array, 1e-12),
        (np.asfortranarray, 1e-12),
        (pd.DataFrame, 1e-12),
        (np.float32, 1e-5),
        (lambda X: X * 1e-6, 1e-12),
        (lambda X: X + 1.7e9, 1e-5),
    ],
)
def test_types_units_names_and_order_do_not_matter(convert, tolerance):
    order = np.random.default_rng(0).permutation(len(y))
    labels, ids = pd.Categorical(np.array(list("zyx"))[y[order]]), -domain[order]
    given = convert(X[order])
    before = given.copy()
    out = kdg.DomainScaler(True).fit_transform(given, labels, ids)
    assert_allclose(out, balanced()[order], rtol=0, atol=tolerance)
    assert not np.asarray((given != before).sum()).any()


def test_constant_columns_become_zero():
    rows = np.c_[X, np.full(len(y), 0.1), np.where(domain == 0, 0.7, X[:, 0])]
    scaler = kdg.DomainScaler(True)
    for out in (scaler.fit_transform(rows, y, domain), scaler.transform(rows, domain)):
        assert_array_equal(out[:, 4], 0)
        assert_allclose(out[:, 5], np.where(domain == 0, 0, out[:, 0]), atol=1e-12)


def test_refusals_leave_the_earlier_fit():
    scaler = kdg.DomainScaler().fit(X, y, domain)
    means = scaler.means_.copy()
    for message, call in [
        ("the batch has 9", lambda: scaler.transform(X[:9])),
        ("domain 'b' has 1", lambda: scaler.transform(X[:11], ["a"] * 10 + ["b"])),
        ("SimpleImputer", lambda: scaler.fit(X * np.nan, y, domain)),
        ("y contains NaN", lambda: scaler.fit(X, y * np.nan, domain)),
        ("groups contains NaN", lambda: scaler.fit(X, y, domain * np.nan)),
        ("119 entries", lambda: scaler.fit(X, y, domain[1:])),
        ("min_rows must", lambda: kdg.DomainScaler(min_rows=0).fit(X, y, domain)),
        ("with_scale must", lambda: kdg.DomainScaler("yes").fit(X, y, domain)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_array_equal(scaler.means_, means)
