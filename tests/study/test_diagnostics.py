"""The diagnostics against literal formulas on explicit features and dense kernels."""

import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from helpers import sites
from kerneldg import reference

X, y, site = sites(n=60)
KERNELS = ["rbf", "laplacian", "linear", "polynomial"]


def features_of(K):
    values, vectors = np.linalg.eigh(K)
    return vectors * np.sqrt(np.maximum(values, 0))


def literal_measures(Z, y, site):
    classes, domains = np.unique(y), np.unique(site)
    share = np.array([[np.mean(y[site == s] == j) for j in classes] for s in domains])
    mu = {(s, j): Z[(site == s) & (y == j)].mean(axis=0) for s, j in np.argwhere(share)}
    u = np.zeros((len(classes), Z.shape[1]))
    for (s, j), mean in mu.items():
        u[j] += share[s, j] / share[:, j].sum() * mean
    add = np.mean([np.sum((mu[a] - mu[b]) ** 2) for a, b in combinations(mu, 2) if a[1] == b[1]])
    acd = np.mean([np.sum((a - b) ** 2) for a, b in combinations(u, 2)])
    mbs = np.sum((u[y] - share.mean(axis=0) @ u) ** 2) / len(y)
    mws = np.sum((Z - u[y]) ** 2) / len(y)
    return [add, acd, mbs, mws, (acd + mbs) / (add + mws)]


def test_counts_equal_crosstab():
    names = np.array(["c", "a", "b"])[site]
    table = kdg.count_table(y, names)
    pd.testing.assert_frame_equal(table.to_frame(), pd.crosstab(names, y), check_names=False)
    assert table["a", 2] == np.sum((site == 1) & (y == 2))
    with pytest.raises(KeyError, match="not among"):
        table["z", 2]


def test_tables_print_aligned_and_short():
    assert str(kdg.count_table(["ill", "well", "well"], ["Oslo", "Oslo", "Rome"])).split("\n") == [
        "Rows by domain (down) and class (across)",
        "      ill  well",
        "Oslo    1     1",
        "Rome    0     1",
        "Empty cells: 1 of 4.",
    ]
    lines = str(kdg.count_table(range(100), range(100))).split("\n")
    assert len(lines) == 34
    assert lines[-2].split() == ["99", *"000000", "...", *"000001"]


@pytest.mark.parametrize("kernel", KERNELS)
def test_mmd_variance_and_measures_equal_dense_formulas(kernel):
    K = reference.gram(X, kernel=kernel)
    Z = features_of(K)
    means = np.array([Z[site == s].mean(axis=0) for s in range(3)])
    for rows, name in [(X, kernel), (sparse.coo_array(X), kernel), (K, "precomputed")]:
        mmd = kdg.domain_mmd(rows, site, kernel=name)
        np.testing.assert_allclose(mmd.values, cdist(means, means), rtol=1e-10)
        variance = kdg.distributional_variance(rows, site, kernel=name)
        assert variance == pytest.approx(means.var(axis=0).sum(), rel=1e-10)
        measures = kdg.scatter_measures(rows, y, site, kernel=name)
        np.testing.assert_allclose(measures.values[:, 0], literal_measures(Z, y, site), rtol=1e-10)


def test_an_offset_costs_the_linear_kernel_no_digits():
    expected = np.var([X[site == s].mean(axis=0) for s in range(3)], axis=0).sum()
    actual = kdg.distributional_variance(X + 1e6, site, kernel="linear")
    assert actual == pytest.approx(expected, rel=1e-8)


def test_variance_stores_no_kernel_matrix():
    rows, _, groups = sites(n=3000)
    tracemalloc.start()
    kdg.distributional_variance(rows, groups, bandwidth=1.0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 3000**2 / 50


def test_measures_with_a_search_a_frame_and_an_empty_cell():
    groups = np.where((y == 0) & (site == 0), 1, site)
    frame = pd.DataFrame(X, columns=list("abcd"))
    search = GridSearchCV(kdg.MDA(bandwidth=2.0), {"bandwidth_scale": [1.5]}, cv=2)
    search.fit(frame, y, sample_domain=groups)
    table = kdg.scatter_measures(frame, y, groups, search).to_frame()
    before = features_of(reference.gram(X, bandwidth=3.0))
    np.testing.assert_allclose(table["before"], literal_measures(before, y, groups), rtol=1e-10)
    after = search.transform(frame)
    np.testing.assert_allclose(table["after"], literal_measures(after, y, groups), rtol=1e-10)


def test_sampling_keeps_small_cells_and_full_weights():
    # A cell's rows are all alike, so any sample of them gives the exact answer.
    cell = np.repeat(np.arange(4), [1, 3, 50, 200])
    rows, labels, groups = X[cell], cell % 2, cell // 2
    table = kdg.scatter_measures(rows, labels, groups, kernel="linear", max_rows=20)
    np.testing.assert_allclose(table.values[:, 0], literal_measures(rows, labels, groups))
    assert "a sample of 20 from 254 rows" in str(table)


def test_sampling_follows_its_seed():
    a, b, c = (kdg.distributional_variance(X, site, max_rows=30, random_state=s) for s in (1, 1, 2))
    assert a == b != c
    assert kdg.distributional_variance(X, site, max_rows=60) == kdg.distributional_variance(X, site)


def test_bounds_equal_the_theorems_on_a_dense_solution():
    groups, n, m, each = np.arange(60) % 3, 60, 3, 20
    model = kdg.MDA(alpha=5.0, gamma=2.0, n_landmarks=None).fit(X, y, groups)
    K = reference.center_gram(reference.gram(X))
    G, F, P, Q = reference.scatter_matrices(K, y, groups)
    # The constant vector is in every matrix's null space, and ones/n fills it.
    values, B = scipy.linalg.eigh((F + P) / 2, 2 * G + 5 * Q + K + 1 / n, subset_by_index=[58, 59])
    trace = np.trace(B.T @ K @ B)
    bounds = kdg.risk_bounds(
        model,
        delta=0.1,
        loss_lipschitz=2,
        loss_bound=0.5,
        kernel_bound=3,
        embedding_bound=5,
        domain_kernel_bound=7,
        domain_kernel_lipschitz=11,
    )
    c1, c2 = 2 * np.sqrt(2) * 2 * 3 * 11 * 5, 2 * 2 * 3 * 7
    second = 4 * 2 * 11 * 5 * 3 * np.sqrt(trace / n) + np.sqrt(2 * np.log(20) / n)
    third = 0.5 * (np.sqrt(np.log(20) / (2 * m * each)) + np.sqrt(np.log(10) / (2 * m)))
    third += np.sqrt(trace) * (c1 * np.sqrt(np.log(20 * m) / each) + c2 * (n**-0.5 + m**-0.5))
    assert (bounds.excess_risk, bounds.generalization_error) == pytest.approx((second, third))
    assert bounds.notes == ()
    scaled = kdg.risk_bounds(model, scaled=True)
    assert scaled.distortion == pytest.approx(np.sum(np.diag(B.T @ K @ B) / values))


def test_bounds_on_landmarks_take_the_projections_norm_and_all_rows():
    model, exact = (kdg.MDA(n_landmarks=count).fit(X, y, site) for count in ("auto", None))
    K = reference.gram(model.landmarks_, bandwidth=model.bandwidth_)
    W = model.expansion_.weights
    assert kdg.risk_bounds(model, scaled=True).distortion == pytest.approx(np.trace(W.T @ K @ W))
    ours, theirs = kdg.risk_bounds(model), kdg.risk_bounds(exact)
    assert ours.excess_risk == pytest.approx(theirs.excess_risk, rel=0.05)
    assert ours.generalization_error == pytest.approx(theirs.generalization_error, rel=0.05)
    assert ours.notes == theirs.notes


def test_averages_do_not_bound_an_unbounded_kernel():
    model, exact = (kdg.MDA(kernel="linear", n_landmarks=n).fit(X, y, site) for n in ("auto", None))
    with pytest.raises(ValueError, match="Pass kernel_bound"):
        kdg.risk_bounds(model)
    ours, theirs = (kdg.risk_bounds(own, kernel_bound=9) for own in (model, exact))
    assert ours.excess_risk == pytest.approx(theirs.excess_risk, rel=1e-4)


def test_bounds_say_where_they_fail():
    one = kdg.risk_bounds(kdg.MDA(alpha=1e4).fit(X, y, np.zeros(60)))
    # With one domain, the term sqrt(log(1 / 0.05) / 2) alone is above 1.
    assert (one.excess_risk_vacuous, one.generalization_error_vacuous) == (False, True)
    assert ["vacuous" in line for line in str(one).split("\n")[1:3]] == [False, True]
    exact = kdg.MDA(kernel="linear", n_landmarks=None).fit(X, y, site)
    notes = " ".join(kdg.risk_bounds(exact).notes)
    assert f"kernel_bound={np.linalg.norm(X - X.mean(axis=0), axis=1).max():.4g}" in notes
    assert f"the smallest, {np.bincount(site).min()} rows" in notes


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: kdg.count_table([], []), ValueError, "empty"),
        (lambda: kdg.count_table(X[:, 0], site), ValueError, "continuous"),
        (lambda: kdg.count_table(y, site[1:]), ValueError, "59 entries"),
        (lambda: kdg.domain_mmd(X, None), ValueError, "groups is None"),
        (lambda: kdg.domain_mmd(X * np.nan, site), ValueError, "NaN"),
        (lambda: kdg.domain_mmd(X, site, kernel="precomputed"), ValueError, "square"),
        (lambda: kdg.domain_mmd(X, site, max_rows=5), ValueError, "at least 6"),
        (lambda: kdg.domain_mmd(X, site, random_state="a"), ValueError, "random_state"),
        (lambda: kdg.scatter_measures(X, y * 0, site), ValueError, "1 class"),
        (lambda: kdg.scatter_measures(X, y, site, kdg.MDA(), bandwidth=1), ValueError, "supplies"),
        (lambda: kdg.risk_bounds(kdg.MDA()), NotFittedError, "not fitted"),
        (lambda: kdg.risk_bounds(StandardScaler().fit(X)), TypeError, "projection"),
        (lambda: kdg.risk_bounds(kdg.MDA(), delta=1), ValueError, "delta"),
        (
            lambda: kdg.risk_bounds(kdg.MDA(kernel="precomputed").fit(X @ X.T, y, site)),
            ValueError,
            "pass kernel_bound",
        ),
    ],
)
def test_bad_input_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()
