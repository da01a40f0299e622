import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression

import kerneldg as kdg
from helpers import penalty, sites
from kerneldg._engine.training import Training
from kerneldg._estimators.ensemble import members as knots
from kerneldg._holdout import landmarks
from kerneldg._holdout.calibration import Weighing, inverse_temperature
from kerneldg._holdout.novelty import column_units

X, y, domain = sites(300, separation=0.7)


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
    blend = Weighing.fit(scores, Training(logits, labels, np.arange(len(labels)) % 4))
    assert_allclose(blend.temperatures[0].factor, 0.1, rtol=0.05)
    assert 0.05 < blend.weights[1] < 0.3
    mean = blend.blended(scores)
    mean *= inverse_temperature(mean, labels, np.ones(len(labels)))
    assert np.abs(softmax(mean, axis=1) - softmax(logits, axis=1)).mean() < 0.015


def test_a_members_score_is_its_accuracy_on_held_out_domains():
    model, scores = kdg.AutoClassifier().fit(X, y, domain), []
    for out in domain == np.arange(3)[:, None]:
        rows = X / column_units(X)
        rows /= np.sqrt(2 * rows[~out].var(axis=0).sum())
        member = LogisticRegression(**penalty(5), tol=1e-8).fit(rows[~out], y[~out])
        scores.append(member.score(rows[out], y[out]))
    found = model.summary()["logistic, linear, C = 5", "held-out accuracy"]
    assert_allclose(found, np.mean(scores))
    assert_allclose(model.weights_.sum(), 1)


@pytest.mark.parametrize("noisy", [True, False])
def test_tight_members_get_weight_only_where_held_out_rows_bear_them_out(noisy):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 3))
    ill = rows.sum(axis=1) / 2 + rng.logistic(size=600) > 3 if noisy else np.sin(3 * rows[:, 0]) > 0
    model = kdg.AutoClassifier().fit(rows, ill, np.arange(600) % 3)
    smooth = model.weights_[[name.endswith(("0.02 n", "C = 0.5")) for name in model.members_]].sum()
    assert smooth > 0.99 if noisy else smooth < 0.3


def test_the_units_of_the_columns_do_not_matter():
    rows = X * [1e4, 1, 1e-3, 7] + [0, 1e3, 0, -5]
    found = kdg.AutoClassifier().fit(rows, y, domain).predict_proba(rows)
    assert_allclose(found, kdg.AutoClassifier().fit(X, y, domain).predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("model", [kdg.AutoClassifier(), kdg.AutoRegressor()])
def test_a_pair_that_matters_only_together_survives_among_noise(model):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(1200, 50))).add_prefix("gene")
    target = np.sign(rows.gene7 * rows.gene30)
    model.fit(rows[:800], target[:800], np.arange(800) % 4)
    assert np.mean(np.sign(model.predict(rows[800:])) == target[800:]) > 0.9
    assert set(np.argsort(model.column_weights_)[-2:]) == {7, 30}
    assert np.median(model.column_weights_) < 0.3
    assert re.search(r"columns: gene(7|30) [\d.]+, gene(7|30) ", str(model.summary()))


@pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")
def test_only_the_explicit_option_uses_the_batch():
    rows, labels, site = kdg.datasets.make_synthetic(random_state=0)
    seen = site < 3
    source = rows[seen], labels[seen], site[seen]
    plain = kdg.AutoClassifier().fit(*source)
    adaptive = kdg.AutoClassifier(use_target_batch=True).fit(*source)
    assert_allclose(plain.predict_proba(rows[~seen])[:3], plain.predict_proba(rows[~seen][:3]))
    assert plain.score(rows[~seen], labels[~seen]) < 0.7
    assert adaptive.score(rows[~seen], labels[~seen]) > 0.9
    assert_allclose(adaptive.predict_proba(rows[:1]).sum(), 1)


def test_large_data_is_weighed_on_a_sample(monkeypatch):
    whole = kdg.AutoClassifier().fit(X, y, domain)
    monkeypatch.setattr(landmarks, "_SAMPLE_ROWS", (150, 150))
    model = kdg.AutoClassifier().fit(X, y, domain)
    assert model.model_.seen.held_out.n_rows == 150
    assert np.mean(model.predict(X) == whole.predict(X)) > 0.9


def test_where_no_domain_can_be_held_out_rows_are():
    with pytest.warns(kdg.DomainWarning) as caught:
        model = kdg.AutoClassifier().fit(X[y < 2], y[y < 2], y[y < 2])
    assert "calibration uses 3 folds of the rows" in str(caught[-1].message)
    assert not model.model_.seen.held_out.whole_domains
    assert model.model_.seen.held_out.n_rows == (y < 2).sum()


def test_with_no_usable_fold_the_weights_are_equal():
    with pytest.warns(kdg.DomainWarning):
        model = kdg.AutoClassifier().fit([[0.0], [1.0]], [0, 1], [0, 1])
    assert_allclose(model.weights_, 1 / len(model.members_))
    assert model.predict_set([[0.0]]).all()


def test_flat_probabilities_draw_a_warning():
    rng, site = np.random.default_rng(1), np.arange(200) // 100
    y = (rng.random(200) < np.array([0.05, 0.95])[site]).astype(int)
    X = rng.normal(size=(200, 4)) + 0.5 * np.eye(4)[y]  # too weak to outweigh the sites' shares
    with pytest.warns(kdg.DomainWarning, match="no better than chance"):
        model = kdg.AutoClassifier().fit(X, y, groups=site)
    assert_allclose(model.predict_proba(X), 0.5, atol=0.01)


def test_the_seed_decides_the_landmarks_and_little_else():
    X, y, site = sites()
    one, again, other = (
        kdg.AutoClassifier(random_state=seed).fit(X, y, site).predict_proba(X)
        for seed in (np.random.RandomState(3), np.random.RandomState(3), 0)
    )
    assert_array_equal(one, again)
    assert 0 < np.abs(one - other).mean() < 0.02
