import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.svm import SVC

import kerneldg as kdg
from helpers import sites
from kerneldg import _native
from kerneldg._engine import fit, specification
from kerneldg._engine.data.training import Training
from kerneldg._ensemble import auto, knots, members
from kerneldg._ensemble.weighing import Weighing
from kerneldg._native import Kernel

X, y, domain = sites(300, separation=0.7)


@pytest.mark.parametrize("c", [3, 25])
def test_svm_margins_are_scikit_learns(c):
    y = np.arange(len(X)) % c
    svm = members.fit_svm(_native.Kernel("rbf", 2.0), Training(X, y, domain), 3.0, 0)
    margins = np.concatenate(list(svm.machines.margins(X)))
    peer = SVC(C=3, gamma=1 / 8, decision_function_shape="ovo").fit(X, y)
    assert_allclose(margins[:, *np.triu_indices(c, 1)], peer.decision_function(X), atol=5e-3)


def test_quantiles_are_mid_ranks_even_with_ties():
    rng = np.random.default_rng(0)
    rows = np.c_[rng.standard_cauchy(2000), rng.integers(3, size=2000), np.ones(2000)]
    levels = knots.quantiles_of(rows)(rows)
    assert_allclose(levels[:, :2], rankdata(rows[:, :2], axis=0) / 2000, atol=1 / 32)
    assert_array_equal(levels[:, 2], 0)


def test_the_blend_undoes_overconfidence_and_shrinks_toward_equal_weights():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 3))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)  # drawn from their softmax
    scores = np.array([10 * logits, rng.normal(size=logits.shape)])
    blend = Weighing.fit(scores, labels, np.ones(len(labels)))
    assert_allclose(blend.factors[0], 0.1, rtol=0.05)
    assert 0.05 < blend.weights[1] < 0.3
    assert np.abs(blend.probabilities(scores) - softmax(logits, axis=1)).mean() < 0.015


def test_a_members_score_is_its_accuracy_on_held_out_domains():
    model = kdg.AutoClassifier().fit(X, y, domain)
    member = kdg.MDA(kernel="laplacian", bandwidth=kdg.median_bandwidth(X, kernel="laplacian"))
    scores = [
        member.fit(X[~out], y[~out], domain[~out]).score(X[out], y[out])
        for out in domain == np.arange(3)[:, None]
    ]
    assert_allclose(model.summary()["MDA, Laplacian", "held-out accuracy"], np.mean(scores))
    assert_allclose(model.weights_.sum(), 1)


def test_the_quantile_member_rescues_unscaled_columns():
    noise = 1e4 * np.random.default_rng(0).normal(size=(300, 1))
    model = kdg.AutoClassifier().fit(np.hstack([X, noise]), y, domain)
    assert model.members_[model.weights_.argmax()] == "MDA, Laplacian on quantiles"


@pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")
def test_only_the_explicit_option_uses_the_batch():
    rows, labels, site = kdg.datasets.make_synthetic(random_state=0)
    seen = site < 3
    source = rows[seen], labels[seen], site[seen]
    with pytest.warns(kdg.DomainWarning, match="no better than chance"):
        plain = kdg.AutoClassifier().fit(*source)
    adaptive = kdg.AutoClassifier(use_target_batch=True).fit(*source)
    assert_allclose(plain.predict_proba(rows[~seen])[:3], plain.predict_proba(rows[~seen][:3]))
    assert plain.score(rows[~seen], labels[~seen]) < 0.7
    assert adaptive.score(rows[~seen], labels[~seen]) > 0.9
    assert_allclose(adaptive.predict_proba(rows[:1]).sum(), 1)


def test_large_data_takes_landmarks_and_samples(monkeypatch):
    exact = kdg.AutoClassifier().fit(X, y, domain)
    for module, name, value in (
        (specification, "EXACT_UP_TO", 200),
        (specification, "DEFAULT_LANDMARKS", 60),
        (auto, "WEIGHING_ROWS", 150),
        (auto, "BASELINE_ROWS", 200),
    ):
        monkeypatch.setattr(module, name, value)
    model = kdg.AutoClassifier().fit(X, y, domain)
    assert len(model.model_.feature_steps[-1].rows) == 60
    assert np.mean(model.predict(X) == exact.predict(X)) > 0.9


@pytest.mark.parametrize("count", [40, None])
def test_the_members_share_one_choice_of_landmarks(monkeypatch, count):
    asked = []
    monkeypatch.setattr(specification, "EXACT_UP_TO", len(X) - 1)
    monkeypatch.setattr(fit, "count_landmarks", lambda *given: asked.append(given[-1]) or count)
    chains = kdg.AutoClassifier().fit(X, y, domain).model_.head.head.members
    assert asked == [4]
    rows, (quantiles, expansion) = chains[0].steps[0].rows, chains[3].steps
    assert len(rows) == (count or len(X))
    assert chains[1].steps[0].rows is chains[2].steps[0].rows is rows
    assert_array_equal(expansion.rows, quantiles(rows))


def test_where_no_domain_can_be_held_out_rows_are():
    with pytest.warns(kdg.DomainWarning) as caught:
        model = kdg.AutoClassifier().fit(X[y < 2], y[y < 2], y[y < 2])
    assert "calibration uses 3 folds of the rows" in str(caught[-1].message)
    assert not model.model_.seen.held_out.whole_domains
    assert model.model_.seen.held_out.n_rows == (y < 2).sum()


def test_with_no_usable_fold_the_weights_are_equal():
    with pytest.warns(kdg.DomainWarning):
        model = kdg.AutoClassifier().fit([[0.0], [1.0]], [0, 1], [0, 1])
    assert_allclose(model.weights_, 1 / 6)
    assert model.predict_set([[0.0]]).all()


def test_flat_probabilities_draw_a_warning():
    rng, site = np.random.default_rng(1), np.arange(200) // 100
    y = (rng.random(200) < np.array([0.05, 0.95])[site]).astype(int)
    X = rng.normal(size=(200, 4)) + 1.5 * np.eye(4)[y]
    with pytest.warns(kdg.DomainWarning, match="no better than chance"):
        model = kdg.AutoClassifier().fit(X, y, groups=site)
    assert_allclose(model.predict_proba(X), 0.5, atol=0.01)


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(3)])
def test_small_data_is_fitted_without_chance(random_state):
    X, y, site = sites()
    expected = kdg.AutoClassifier().fit(X, y, site).predict_proba(X)
    model = kdg.AutoClassifier(random_state=random_state).fit(X, y, site)
    assert_array_equal(model.predict_proba(X), expected)


def test_with_many_classes_an_svm_scores_its_mean_margins(monkeypatch):
    rows = Training(X, y, domain)
    kernel, recipe = Kernel("rbf", 2.0), members.Recipe("SVM", "rbf", cost=10)
    margins = np.vstack([*members.fit_svm(kernel, rows, 10, 1).machines.margins(X[:9])])
    monkeypatch.setattr(members, "_MOST_PAIRED_CLASSES", 2)
    member = members.fit_member(recipe, 2.0, rows, 0, 1)
    assert not any(hasattr(part, "machines") for part in member.walk())
    assert_allclose(member.scores(X[:9]), 2.5 * margins.mean(axis=2), atol=1e-10)
