"""Low-rank exemplar SVMs against their formulas, the paper's alternation and scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from helpers import sites
from kerneldg import DomainWarning
from kerneldg._base import system as _memory
from kerneldg._estimators.exemplar_svm import ExemplarLoss, LowRankExemplarSVM

X, Y, GROUPS = sites(24, d=3, separation=0.7)
ROWS = np.c_[X, np.ones(len(X))]
WEIGHTS = {"C1": 3.0, "C2": 0.5, "lambda1": 2.0, "lambda2": 4.0}


def shrunk(G):
    U, sigma, Vt = np.linalg.svd(G)
    return U * np.maximum(sigma - WEIGHTS["lambda1"] / (2 * WEIGHTS["lambda2"]), 0) @ Vt


def papers_objective(W, F, label):
    own, others = ROWS[label == Y], ROWS[label != Y]
    return (
        (W**2).sum()
        + WEIGHTS["C1"] * np.logaddexp(0, -np.diag(own @ W)).sum()
        + WEIGHTS["C2"] * np.logaddexp(0, others @ W).sum()
        + WEIGHTS["lambda1"] * np.linalg.norm(F, "nuc")
        + WEIGHTS["lambda2"] * ((F - expit(own @ W)) ** 2).sum()
    )


def weights_of(model):
    return np.c_[model.coef_, model.intercept_]


@pytest.mark.parametrize("size", [0.5, 1000])
def test_the_loss_is_the_papers_at_the_best_F(size):
    own = ROWS[Y == 0]
    W = size * np.random.default_rng(0).normal(size=own.T.shape)
    value, _ = ExemplarLoss(own, ROWS[Y != 0], **WEIGHTS)(W)
    expected = papers_objective(W, shrunk(expit(own @ W)), 0) - (W**2).sum()
    assert_allclose(value, expected, rtol=1e-10)


def test_the_gradient_matches_finite_differences():
    loss = ExemplarLoss(ROWS[Y == 0], ROWS[Y != 0], **WEIGHTS)
    W = np.random.default_rng(0).normal(size=loss.positives.T.shape)
    nudges = 1e-5 * np.eye(W.size).reshape(-1, *W.shape)
    expected = [(loss(W + nudge)[0] - loss(W - nudge)[0]) / 2e-5 for nudge in nudges]
    assert_allclose(loss(W)[1].ravel(), expected, atol=1e-7)


@pytest.mark.parametrize("columns", [3, 40])
@pytest.mark.parametrize("off", ["lambda1", "lambda2"])
def test_without_the_penalty_each_exemplar_is_a_logistic_regression(off, columns):
    rows, y, _ = sites(24, d=columns)
    model = LowRankExemplarSVM(**WEIGHTS | {off: 0}, radius=None, tol=0).fit(rows, y)
    rows = np.c_[rows, np.ones(len(y))]
    for j in range(4):
        chosen = np.r_[j, np.flatnonzero(y != y[j])]
        expected = LogisticRegression(fit_intercept=False, solver="newton-cg", tol=1e-9)
        expected.fit(rows[chosen], chosen == j, np.where(chosen == j, 3.0, 0.5) / 2)
        assert_allclose(weights_of(model)[j], expected.coef_[0], atol=1e-6)


def test_one_descent_reaches_the_optimum_of_the_papers_alternation():
    model = LowRankExemplarSVM(**WEIGHTS, radius=None, tol=0).fit(X, Y)
    label = np.bincount(Y).argmin()
    own = ROWS[label == Y]
    start = LowRankExemplarSVM(**WEIGHTS | {"lambda2": 0}, radius=None).fit(X, Y)
    W = weights_of(start)[label == Y].T

    def at_fixed_F(flat, F):
        return papers_objective(flat.reshape(own.T.shape), F, label)

    for _ in range(25):
        W = minimize(at_fixed_F, W.ravel(), shrunk(expit(own @ W)), "L-BFGS-B").x.reshape(W.shape)
    assert_allclose(weights_of(model)[label == Y].T, W, atol=1e-3)


def test_the_objective_is_the_papers_and_falls_with_every_step():
    values = []
    for steps in range(1, 6):
        with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
            model = LowRankExemplarSVM(**WEIGHTS, radius=None, tol=0, max_iter=steps).fit(X, Y)
        each = [weights_of(model)[j == Y].T for j in range(3)]
        parts = [
            papers_objective(W, shrunk(expit(ROWS[j == Y] @ W)), j) for j, W in enumerate(each)
        ]
        assert_allclose(model.objective_, sum(parts), rtol=1e-10)
        values.append(sum(parts))
    assert (np.diff(values) < 0).all()


def test_a_score_is_the_mean_of_the_best_outputs_even_in_a_small_class(monkeypatch):
    monkeypatch.setattr("kerneldg._model.heads._BLOCK_VALUES", 5 * len(X))
    y = np.r_[3, 3, Y[2:]]
    model = LowRankExemplarSVM(radius=None).fit(X, y)
    outputs = expit(ROWS @ weights_of(model).T)
    expected = [[np.sort(row[y == j])[-5:].mean() for j in range(4)] for row in outputs]
    assert_allclose(model.decision_function(X), expected, rtol=1e-12)
    assert_array_equal(model.predict(X), np.argmax(expected, axis=1))


def test_radius_centres_and_scales_by_one_factor():
    scaled = 2 * (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).sum())
    expected = LowRankExemplarSVM(radius=None).fit(scaled, Y).decision_function(scaled)
    assert_allclose(LowRankExemplarSVM(radius=2).fit(X, Y).decision_function(X), expected)


@pytest.mark.parametrize("ids", [GROUPS, Y], ids=["crossed", "confounded"])
def test_ids_change_nothing_and_never_warn(ids):
    expected = LowRankExemplarSVM().fit(X, Y).coef_
    assert_array_equal(LowRankExemplarSVM().fit(X, Y, groups=ids).coef_, expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [("C1", 0), ("C2", np.nan), ("lambda1", -1), ("n_exemplars", 2.5), ("radius", 0), ("tol", "a")],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        LowRankExemplarSVM(**{name: value}).fit(X, Y)


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_rows_beyond_floating_point_are_refused(factor):
    with pytest.raises(ValueError, match="Scale X first"):
        LowRankExemplarSVM().fit(factor * X, Y)


def test_a_fit_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 1e8)
    with pytest.raises(MemoryError, match=r"5,000 rows needs .* GB"):
        LowRankExemplarSVM().fit(*sites(5000))


@parametrize_with_checks([LowRankExemplarSVM()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_negative_ids_are_reported_as_by_the_other_estimators():
    rows, y, site = sites(36)
    with pytest.warns(DomainWarning, match=f"leaves out the {sum(site == 0)} rows"):
        LowRankExemplarSVM().fit(rows, y, sample_domain=site - 1)
    with pytest.raises(ValueError, match="Every sample_domain is negative"):
        LowRankExemplarSVM().fit(rows, y, sample_domain=-1 - site)
