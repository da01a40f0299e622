"""The ensembles' members, and what their landmarks may depend on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression

import kerneldg as kdg
from helpers import penalty, sites
from kerneldg._engine import linear as logistic
from kerneldg._engine.training import Names, Training
from kerneldg._estimators.ensemble.members import LINEAR, RBF, Bases, Member, fit_members
from kerneldg._model.record import through
from kerneldg._model.steps import Expansion

X, y, domain = sites(180, domains=4, separation=0.7)
VALUES = np.sin(2 * X[:, 0]) + X[:, 1]
WEIGHTS = np.tile([0.5, 1.5], 90)
# Too many columns to whiten.
WIDE = np.hstack([3 * X, sparse.random(180, 420, 0.1, random_state=0).toarray()])


def bases_of(rows, weights=None):
    n, names = rows.shape[0], Names(np.unique(y), np.unique(domain))
    return Bases.of(Training(rows, y[:n], domain[:n], weights=weights, names=names), None, 0, 1)


def logistic_member(basis, rows):
    """Its probabilities, its features, and the rows as it sees them."""
    bases = bases_of(rows, WEIGHTS)
    on, rows = bases.whole(basis), bases.units(rows)
    (member,) = fit_members([Member(basis, cost=5)], on, 1)
    return softmax(member.scores(rows), axis=1), on.features, sparse.csr_array(rows).toarray()


@pytest.mark.parametrize(
    ("basis", "rows", "form"),
    [
        (RBF, X, np.array),
        *((LINEAR, r, f) for r in (X, WIDE) for f in (np.array, sparse.csr_array)),
    ],
    ids=["kernel", "dense", "sparse", "wide and dense", "wide and sparse"],
)
def test_logistic_members_are_scikit_learns(monkeypatch, basis, rows, form):
    found, features, scaled = logistic_member(basis, form(rows))
    if features is None:
        Z = scaled / np.sqrt(2 * scaled.var(axis=0).sum())
    else:
        gamma, landmarks = 0.5 / features.kernel.bandwidth**2, features.rows
        Z = Nystroem(gamma=gamma, n_components=len(landmarks)).fit(landmarks).transform(scaled)
    peer = LogisticRegression(**penalty(5), tol=1e-9, max_iter=1000).fit(
        Z, y, sample_weight=WEIGHTS
    )
    assert_allclose(found, peer.predict_proba(Z), atol=0.02)  # it stops early
    monkeypatch.setattr(logistic, "_MOST_STEPS", 1000)
    monkeypatch.setattr(logistic, "_TOLERANCE", 0)
    monkeypatch.setattr(logistic, "_JITTER", 1e-12)
    assert_allclose(logistic_member(basis, form(rows))[0], peer.predict_proba(Z), atol=1e-4)


@pytest.mark.parametrize("rows", [X, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_linear_member_ignores_the_unit_and_a_constant_timestamp(rows, form):
    expected = logistic_member(LINEAR, rows)[0]
    for changed in 1e-6 * rows, 1e6 * rows, np.c_[rows, np.full(len(rows), 1.7e9)]:
        assert_allclose(logistic_member(LINEAR, form(changed))[0], expected, atol=1e-6)


def answers(model, rows):
    values = getattr(model, "predict_proba", model.predict)(rows).reshape(rows.shape[0], -1)
    return np.c_[values, model.novelty(rows)]


@pytest.fixture(
    scope="module",
    params=[kdg.AutoClassifier(), kdg.AutoClassifier(use_target_batch=True), kdg.AutoRegressor()],
    ids=repr,
)
def case(request):
    target = y if hasattr(request.param, "predict_proba") else VALUES
    return clone(request.param).fit(X, target, domain), target


def test_the_order_of_the_rows_and_all_names_change_nothing(case):
    (model, target), order = case, np.random.default_rng(0).permutation(len(X))
    expected = answers(model, X)
    if target is y:
        target, expected = np.array(list("cab"))[y], expected[:, [1, 2, 0, 3]]
    other = clone(model).fit(X[order], target[order], np.array(list("zwyx"))[domain[order]])
    assert_allclose(answers(other, X), expected, atol=1e-6)


def test_a_constant_column_changes_nothing(case):
    (model, target), rows = case, np.insert(X, 1, 7.1, axis=1)
    other = clone(model).fit(rows, target, domain)
    assert_allclose(answers(other, rows), answers(model, X), atol=1e-6)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_constant_columns_do_not_change_a_linear_fits_penalty(form):
    target, padded = X[:, 0] + np.random.default_rng(0).normal(size=180), np.c_[X, 0 * X, 0 * X + 7]
    plain, other = (kdg.AutoRegressor().fit(form(rows), target, domain) for rows in (X, padded))
    assert_allclose(other.scores_, plain.scores_, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "target"), [(kdg.AutoClassifier(), y), (kdg.AutoRegressor(), VALUES)], ids=["y", "f"]
)
def test_sparse_rows_are_as_dense_ones(model, target):
    rows = np.where(np.abs(X) > 0.7, X, 0)
    dense, other = (clone(model).fit(f(rows), target, domain) for f in (np.array, sparse.csr_array))
    assert_allclose(answers(other, sparse.csr_array(rows)), answers(dense, rows), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "target"), [(kdg.AutoClassifier(), y), (kdg.AutoRegressor(), VALUES)], ids=["y", "f"]
)
def test_the_members_share_one_set_of_landmarks(model, target):
    units = X * [1, 1, 1, 5]
    model = clone(model).fit(units, target, domain)
    seen, compared = model.model_.seen.neighbors, []
    landmarks = seen.rows * seen.scale
    for part in model.model_.head.walk():
        *scaling, last = getattr(part, "steps", None) or [None]
        if isinstance(last, Expansion):
            scaled = through((*model.model_.steps, *scaling), landmarks)
            assert_allclose(last.rows, scaled, atol=1e-9)
            compared.append(bool(scaling))
    assert set(compared) == {False, True}
    assert not np.isclose(landmarks[:, np.newaxis], units).all(axis=2).any()


@pytest.mark.parametrize("n", [60, 180], ids=["across folds", "within folds"])
def test_a_folds_landmarks_have_nothing_of_its_held_out_rows(n):
    # Each row has a column of its own, which shows the landmarks that it has gone into.
    bases = bases_of(np.eye(n))
    trial = bases.grouping.trial
    for fold, on in zip(trial.folds, bases.folds(RBF), strict=True):
        held_out = trial.data.X[np.concatenate(fold.tests)].any(axis=0)
        landmarks = on.features.rows - bases.units(np.zeros((1, n)))  # without the centering
        assert (landmarks[:, ~held_out] > 1e-3).any(axis=1).all()
        assert_allclose(landmarks[:, held_out], 0, atol=1e-12)


@pytest.mark.filterwarnings("ignore:On held-out source domains the members did no better")
@pytest.mark.parametrize("classes", [2, 12])
@pytest.mark.parametrize(
    "form", [np.array, lambda X: sparse.csr_array(X > 2)], ids=["dense", "sparse"]
)
def test_on_wide_noise_held_out_accuracy_is_at_chance(form, classes):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(240, 500)), rng.permutation(240) % classes
    scores = kdg.AutoClassifier().fit(form(rows), labels, np.arange(240) % 3).scores_
    error = np.sqrt((classes - 1) / classes**2 / 240)
    assert scores.max() < 1 / classes + 3 * error
