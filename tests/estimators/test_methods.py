"""Each projection method against its literal dense version, and against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from sklearn.base import is_classifier, is_regressor
from sklearn.decomposition import KernelPCA
from sklearn.linear_model import LinearRegression

import kerneldg as kdg
from helpers import assert_same_features, sites
from kerneldg import reference
from kerneldg._engine.exact import ExactSolver
from kerneldg._engine.moments import ResponseMap

problems = st.fixed_dictionaries(
    {
        "n": st.integers(30, 70),
        "classes": st.integers(2, 4),
        "domains": st.integers(1, 5),
        "seed": st.integers(0, 999),
    }
)
kernels = st.sampled_from(["rbf", "laplacian", "linear", "polynomial"])
weights = st.sampled_from([0.0, 1.0, 100.0])
ridges = st.sampled_from([1e-2, 1.0, 30.0])
NEW = sites(9, 5, seed=1000)[0]


def assert_agrees(model, expected, X):
    assert_allclose(model.eigenvalues_, expected.eigenvalues, rtol=1e-7)
    features = expected.transform(reference.gram(NEW, X, kernel=model.kernel))
    assert_same_features(model.transform(NEW), features, 1e-6)


def draw(problem, kernel):
    X, y, domain = sites(d=5, **problem)
    return X, y, domain, reference.gram(X, kernel=kernel)


def continuous(X):
    return np.sin(X[:, 0]) + X[:, 1]


@given(problems, kernels, ridges)
def test_kfd(problem, kernel, mu):
    X, y, _, K = draw(problem, kernel)
    assert_agrees(
        kdg.KFD(mu=mu, kernel=kernel, n_landmarks=None).fit(X, y), reference.kfd(K, y, mu=mu), X
    )


@given(problems, kernels, weights, weights)
def test_cidg(problem, kernel, alpha, gamma):
    X, y, domain, K = draw(problem, kernel)
    model = kdg.CIDG(alpha=alpha, gamma=gamma, kernel=kernel, n_landmarks=None).fit(X, y, domain)
    assert_agrees(model, reference.cidg(K, y, domain, alpha=alpha, gamma=gamma), X)


@given(problems, kernels, st.sampled_from([0.0, 0.3, 1.0]), weights, st.booleans())
def test_sca(problem, kernel, beta, delta, adapt):
    X, y, domain, K = draw(problem, kernel)
    labelled = np.arange(len(y)) < len(y) - 8 * adapt
    domain = np.where(labelled, domain, -1)
    q = problem["classes"] - 1 if beta == 1 else 4
    model = kdg.SCA(q, beta=beta, delta=delta, kernel=kernel, n_landmarks=None)
    model.fit(X, np.where(labelled, y, np.nan), sample_domain=domain)
    options = {"beta": beta, "delta": delta, "n_components": q, "labelled": labelled}
    assert_agrees(model, reference.sca(K, y, domain, **options), X)


@given(problems, kernels, ridges, weights)
def test_udica(problem, kernel, ridge, delta):
    X, _, domain, K = draw(problem, kernel)
    options = {"ridge": ridge, "delta": delta, "n_components": 4}
    model = kdg.UDICA(kernel=kernel, n_landmarks=None, **options).fit(X, groups=domain)
    assert_agrees(model, reference.udica(K, domain, **options), X)


@given(problems, kernels, ridges, st.sampled_from([0.0, 1.0]), ridges, st.booleans(), st.booleans())
def test_dica(problem, kernel, ridge, delta, epsilon, symmetric, regression):
    X, y, domain, K = draw(problem, kernel)
    y, q = (continuous(X), 2) if regression else (y, problem["classes"] - 1)
    options = {"ridge": ridge, "delta": delta, "epsilon": epsilon, "symmetric": symmetric}
    model = kdg.DICA(
        q,
        kernel=kernel,
        target="continuous" if regression else "classes",
        n_landmarks=None,
        **options,
    )
    expected = reference.dica(K, y, domain, n_components=q, continuous=regression, **options)
    assert_agrees(model.fit(X, y, domain), expected, X)


@given(problems, kernels, ridges, st.sampled_from([None, "classes", "continuous"]))
def test_stationary_ca(problem, kernel, ridge, target):
    X, y, domain, K = draw(problem, kernel)
    y = {None: None, "classes": y, "continuous": continuous(X)}[target]
    q = problem["classes"] - 1
    options = {"ridge": ridge, "epsilon": 0.01, "n_components": q}
    model = kdg.StationaryCA(kernel=kernel, target=target, n_landmarks=None, **options).fit(
        X, y, domain
    )
    expected = reference.stationary_ca(K, y, domain, continuous=target == "continuous", **options)
    assert_agrees(model, expected, X)


@pytest.mark.parametrize("method", [kdg.SCA, kdg.UDICA, kdg.StationaryCA])
@pytest.mark.parametrize(("d", "kernel"), [(2, "rbf"), (8, "rbf"), (8, "linear")])
def test_the_krylov_space_gives_what_the_whole_range_gives(monkeypatch, method, d, kernel):
    X, y, domain = sites(600, d, domains=2)
    with monkeypatch.context() as patch:
        patch.delattr(ExactSolver, "_whole_space")
        fast = method(5, kernel=kernel, n_landmarks=None).fit(X, y, domain)
    monkeypatch.setattr(ExactSolver, "_solve_in_krylov_space", lambda *_: None)
    slow = method(5, kernel=kernel, n_landmarks=None).fit(X, y, domain)
    assert_allclose(fast.eigenvalues_, slow.eigenvalues_, rtol=1e-9)
    assert_same_features(fast.transform(X + 0.1), slow.transform(X + 0.1), 1e-6)


def test_udica_on_one_domain_is_kernel_pca():
    X = sites(d=5)[0]
    model = kdg.UDICA(4, ridge=0, bandwidth=2.0, n_landmarks=None).fit(X, groups=np.zeros(len(X)))
    peer = KernelPCA(4, kernel="rbf", gamma=1 / 8).fit(X)
    assert_allclose(len(X) * model.eigenvalues_, peer.eigenvalues_)
    assert_same_features(model.transform(NEW), peer.transform(NEW), 1e-9)


def test_a_complex_pair_in_dica_gives_the_plane_of_its_eigenvectors():
    pairs = 0
    for seed in range(12):
        X, _, domain = sites(60, 5, domains=6, seed=seed)
        options = {"ridge": 0.01, "delta": 1000.0, "epsilon": 1e-3, "n_components": 6}
        model = kdg.DICA(target="continuous", n_landmarks=None, **options).fit(
            X, continuous(X), domain
        )
        K = reference.gram(X)
        expected = reference.dica(K, continuous(X), domain, continuous=True, **options)
        for i in np.flatnonzero(np.diff(model.eigenvalues_) == 0):
            ours, theirs = model.transform(X)[:, i : i + 2], expected.transform(K)[:, i : i + 2]
            assert subspace_angles(ours, theirs).max() < 1e-5
            pairs += 1
    assert pairs > 0


def test_the_bumps_factor_the_output_kernel_with_an_outlier_too():
    y = np.append(np.random.default_rng(0).normal(size=80), 1e4)
    response = ResponseMap.of(y)
    J = response(y)[:, :-1]
    assert_allclose(J @ J.T, reference.gram(y[:, None], bandwidth=response.bandwidth), atol=1e-11)


def test_regression_is_least_squares_on_the_features():
    X, _, domain = sites(d=5)
    model = kdg.DICA(4, target="continuous").fit(X, 1e3 + continuous(X), domain)
    peer = LinearRegression().fit(model.transform(X), 1e3 + continuous(X))
    assert_allclose(model.predict(NEW), peer.predict(model.transform(NEW)), rtol=1e-10)
    assert is_regressor(model)


@pytest.mark.parametrize("model", [kdg.UDICA(), kdg.StationaryCA()])
def test_unsupervised_methods_are_plain_transformers(model):
    X, _, domain = sites()
    assert model.fit_transform(X, groups=domain).shape == (len(X), 10)
    assert not is_classifier(model)
    assert not hasattr(model, "predict")
