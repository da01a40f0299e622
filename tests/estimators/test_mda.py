from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier

import kerneldg as kdg
from helpers import assert_same_features, sites
from kerneldg import MDA, DomainWarning, reference
from kerneldg._engine import lapack
from kerneldg._engine import lapack as shifted


@pytest.mark.parametrize("name", ["balanced", "unbalanced"])
@pytest.mark.parametrize("setting", range(3))
def test_paper_formulation_matches_the_authors_program(name, setting):
    golden = np.load(Path(__file__).parents[1] / "golden" / f"{name}.npz")
    with golden:
        alpha, beta, gamma = golden["alpha_beta_gamma"][setting]
        model = MDA(alpha=alpha, beta=beta, gamma=gamma, formulation="paper")
        model.fit(golden["X"], golden["y"], golden["domain"])
        assert_allclose(model.bandwidth_, golden["bandwidth"], rtol=1e-14)
        assert_allclose(model.eigenvalues_, golden["eigenvalues"][setting], rtol=1e-7)
        directions = model.dual_coef_ / np.linalg.norm(model.dual_coef_, axis=0)
        assert_same_features(directions, golden["eigenvectors"][setting], 1e-5)


@given(
    n=st.integers(30, 70),
    classes=st.integers(2, 4),
    domains=st.integers(1, 5),
    seed=st.integers(0, 999),
    kernel=st.sampled_from(["rbf", "laplacian", "linear", "polynomial"]),
    alpha=st.sampled_from([0, 1, 100, 1e4]),
    beta=st.floats(0, 1),
    gamma=st.sampled_from([0, 1, 1e3]),
    formulation=st.sampled_from(["centered", "paper"]),
    centering=st.sampled_from(["source", "batch"]),
)
def test_agrees_with_the_dense_reference(
    n, classes, domains, seed, kernel, formulation, centering, alpha, beta, gamma
):
    X, y, domain = sites(n, 5, classes, domains, seed)
    new = sites(9, 5, seed=seed + 1)[0]
    weights = {"alpha": alpha, "beta": beta, "gamma": gamma, "formulation": formulation}
    model = MDA(kernel=kernel, n_landmarks=None, target_centering=centering, **weights)
    model.set_params(calibration=None).fit(X, y, domain)
    expected = reference.mda(reference.gram(X, kernel=kernel), y, domain, **weights)
    assert_allclose(model.eigenvalues_, expected.eigenvalues, rtol=1e-7)
    features = expected.transform(reference.gram(new, X, kernel=kernel), centering)
    assert_same_features(model.transform(new), features, 1e-6)


def test_defaults_scale_with_the_rows():
    X, y, domain = sites()
    explicit = MDA(alpha=240, gamma=24, bandwidth=reference.median_bandwidth(X))
    assert_allclose(
        MDA().fit_transform(X, y, groups=domain), explicit.fit_transform(X, y, groups=domain)
    )


@pytest.mark.parametrize("formulation", ["centered", "paper"])
def test_features_are_the_centred_kernel_times_dual_coef(formulation):
    X, y, domain = sites()
    model = MDA(formulation=formulation, bandwidth_scale=2, n_landmarks=None).fit(X, y, domain)
    assert_allclose(model.bandwidth_, 2 * reference.median_bandwidth(X))
    K = reference.center_gram(reference.gram(X, bandwidth=model.bandwidth_))
    assert_allclose(model.transform(X), K @ model.dual_coef_, atol=1e-9)


def test_heads_are_lda_and_one_nearest_neighbour_on_the_features():
    X, y, domain = sites(200, separation=0.7)
    new = sites(50, seed=1)[0]
    model = MDA(n_landmarks=None, calibration=None).fit(X, y, domain)
    Z, Z_new = model.transform(X), model.transform(new)
    lda = LinearDiscriminantAnalysis(solver="lsqr").fit(Z, y)
    assert_allclose(model.predict_proba(new), lda.predict_proba(Z_new), atol=1e-9)
    assert_allclose(model.decision_function(new), lda.decision_function(Z_new), atol=1e-8)
    nearest = KNeighborsClassifier(1).fit(Z, y).predict(Z_new)
    assert_array_equal(
        MDA(head="1nn", n_landmarks=None, calibration=None).fit(X, y, domain).predict(new), nearest
    )


def test_a_share_keeps_the_fewest_components_that_reach_it():
    X, y, domain = sites(classes=6)
    eigenvalues = MDA().fit(X, y, domain).eigenvalues_
    share = eigenvalues[:2].sum() / eigenvalues.sum()
    counts = [MDA(s).fit(X, y, domain).n_components_ for s in (share - 1e-6, share + 1e-6, 1.0, 1)]
    assert counts == [2, 3, 5, 1]


def test_precomputed_kernel_with_target_rows_equals_the_source_rows_alone():
    X, y, domain = sites()
    source, ids = domain > 0, domain - 1
    K = kdg.gram(X, bandwidth=2.0)
    model = MDA(kernel="precomputed").fit(K, np.where(source, y, np.nan), sample_domain=ids)
    expected = MDA(bandwidth=2.0, n_landmarks=None).fit(X[source], y[source], ids[source])
    assert_allclose(model.transform(K), expected.transform(X), atol=1e-10)


@pytest.mark.parametrize("n", [2, 3, 130])
@pytest.mark.parametrize("solve", [shifted.solve_directly, shifted.solve_by_refinement])
def test_shifted_solves_are_right_and_keep_the_lower_triangle(n, solve):
    rng = np.random.default_rng(0)
    original, right = kdg.gram(rng.normal(size=(n, 3))), rng.normal(size=(n, 4))
    K = original.copy()
    for shift in (0.5, 0.05):
        expected = np.linalg.solve(original + shift * np.eye(n), right)
        assert_allclose(solve(K, shift, right), expected, atol=1e-7)
        assert_array_equal(np.tril(K), np.tril(original))


@pytest.mark.parametrize(("alpha", "refines"), [("auto", True), (1e9, False)])
def test_refinement_equals_the_direct_solve_or_falls_back_to_it(monkeypatch, alpha, refines):
    X, y, domain = sites(1600)
    results, refine = [], shifted.solve_by_refinement

    def recording(*arguments):
        results.append(refine(*arguments))
        return results[-1]

    monkeypatch.setattr(shifted, "solve_by_refinement", recording)
    model = MDA(alpha=alpha, n_landmarks=None, calibration=None)
    features = model.fit_transform(X, y, groups=domain)
    assert [result is not None for result in results] == [refines]
    monkeypatch.setattr(shifted, "solve", shifted.solve_directly)
    assert_same_features(features, model.fit_transform(X, y, groups=domain), 1e-8)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_landmarks": None},
        {"formulation": "paper"},
        {"kernel": "linear", "alpha": 1e15, "n_landmarks": None},
    ],
)
def test_long_lapack_calls_equal_scipys_wrappers(monkeypatch, params):
    X, y, domain = sites(60, 8, separation=0.3)
    expected = MDA(**params).fit_transform(X, y, groups=domain)
    monkeypatch.setattr(lapack, "_LONG_EIGENPROBLEM", 0)
    monkeypatch.setattr(lapack, "_LONG_CHOLESKY", 0)
    assert_same_features(MDA(**params).fit_transform(X, y, groups=domain), expected, 1e-7)


def test_a_huge_linear_kernel_tends_to_fishers_discriminant():
    X, y, _ = sites()
    features = MDA(kernel="linear", beta=0).fit_transform(1e8 * X, y, groups=np.zeros(len(y)))
    expected = LinearDiscriminantAnalysis().fit_transform(X, y)
    assert_same_features(features / features.std(axis=0), expected / expected.std(axis=0), 1e-7)


def test_a_kernel_that_rounding_makes_constant_is_refused():
    with pytest.raises(ValueError, match=r"bandwidth.*scale X"):
        MDA(bandwidth=1e10).fit(*sites())


def test_leaving_out_rows_that_look_labelled_draws_a_warning():
    X, y, site = sites()
    ids = site - 1
    with pytest.warns(DomainWarning, match=f"leaves out the {sum(ids < 0)} rows"):
        model = MDA().fit(X, y, sample_domain=ids)
    masked = MDA().fit(X, np.where(ids < 0, -1, y), sample_domain=ids)
    assert_array_equal(model.transform(X), masked.transform(X))


def test_a_text_column_is_named():
    X, y, site = sites()
    table = pd.DataFrame({"age": X[:, 0], "arm": "left"})
    with pytest.raises(ValueError, match=r"columns \['arm'\]\. kerneldg\.TableEncoder"):
        MDA().fit(table, y, groups=site)
