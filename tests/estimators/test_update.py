"""An update from a new site's first labels."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from helpers import sites
from kerneldg._estimators.routing import fit_with_ids
from stored_models import STORED, stored_outputs

rng = np.random.default_rng(0)


def hospital(n, offset):
    """Its outcome has these log odds beyond what the columns explain."""
    rows = rng.normal(size=(n, 3))
    odds = 1.5 * rows[:, 0] + offset + rng.logistic(size=n)
    return rows, np.where(odds > 0, "poor", "good"), odds


X, y, VALUE = map(np.concatenate, zip(*(hospital(80, b) for b in (-1, -0.5, 0, 1)), strict=True))
SITE = np.repeat(np.arange(4), 80)
NEW, NEW_Y, NEW_VALUE = hospital(1500, 2.5)


def fitted(model, target=y, rows=X):
    fit_with_ids(model, rows, target, SITE, None)
    return model


MODEL = fitted(kdg.MDA())


@pytest.mark.parametrize(
    "model",
    [
        kdg.MDA(),
        kdg.AutoClassifier(),
        kdg.PooledLogisticClassifier(),
        kdg.MDACV(alphas=[1], gammas=[1.0], bandwidth_scales=(1,)),
        make_pipeline(StandardScaler(), kdg.KFD()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_thirty_labels_mend_the_risk_and_leave_the_original(model):
    before = fitted(model).predict_proba(NEW[30:])
    updated = kdg.update(model, NEW[:30], NEW_Y[:30])
    after, rate = updated.predict_proba(NEW[30:]), np.mean(NEW_Y == "poor")
    assert abs(after[:, 1].mean() - rate) < abs(before[:, 1].mean() - rate) / 2
    assert log_loss(NEW_Y[30:], after) < 0.8 * log_loss(NEW_Y[30:], before)
    assert_array_equal(updated.predict(NEW[30:]), updated.classes_[after.argmax(axis=1)])
    assert_array_equal(model.predict_proba(NEW[30:]), before)


def test_a_regressor_loses_its_bias_and_its_intervals_cover():
    model = fitted(kdg.AutoRegressor(), VALUE)
    updated, truth = kdg.update(model, NEW[:100], NEW_VALUE[:100]), NEW_VALUE[100:]
    assert np.mean(truth - model.predict(NEW[100:])) > 2
    assert abs(np.mean(truth - updated.predict(NEW[100:]))) < 0.5
    low, high = updated.predict_interval(NEW[100:], 0.9).T
    assert 0.85 < np.mean((low <= truth) & (truth <= high)) < 0.97


def test_the_reported_gain_is_that_on_other_rows():
    updated = kdg.update(MODEL, NEW[:500], NEW_Y[:500])
    report = updated.update_
    assert report["n_rows"] == 500
    assert report["before"]["accuracy"] == MODEL.score(NEW[:500], NEW_Y[:500])
    assert_allclose(report["after"]["accuracy"], updated.score(NEW[500:], NEW_Y[500:]), atol=0.04)


def test_random_labels_show_no_gain():
    labels = np.random.default_rng(1).choice(["good", "poor"], 200)
    assert kdg.update(MODEL, NEW[:200], labels).update_["after"]["log_loss"] > 0.66


def test_sources_that_agree_let_the_model_move_less():
    rows, labels, _ = hospital(320, 0)
    models = MODEL, fitted(kdg.MDA(), labels, rows)
    moves = [
        kdg.update(model, NEW[:10], ["poor"] * 10).predict_proba(NEW) - model.predict_proba(NEW)
        for model in models
    ]
    assert moves[0][:, 1].mean() > moves[1][:, 1].mean() > 0


def test_five_rows_of_one_class_move_it_but_do_not_rule_the_other_out(tmp_path):
    updated = kdg.update(MODEL, NEW[:5], ["poor"] * 5)
    assert 0.5 < np.mean(updated.predict(NEW) == "poor") < 0.95
    with pytest.raises(ValueError, match="keep_training_data"):
        kdg.save(updated, tmp_path / "m.kdg")
    kdg.save(updated, tmp_path / "m.kdg", keep_training_data=True)
    assert_array_equal(kdg.load(tmp_path / "m.kdg").predict(NEW), updated.predict(NEW))


def test_it_is_saved_without_rows_and_updated_again(tmp_path):
    kdg.save(MODEL, tmp_path / "0.kdg")
    kdg.save(kdg.update(kdg.load(tmp_path / "0.kdg"), NEW[:30], NEW_Y[:30]), tmp_path / "1.kdg")
    held = (tmp_path / "1.kdg").read_bytes()
    scaled = NEW[:30] / MODEL.model_.seen.neighbors.scale
    assert not any(value.tobytes() in held for value in np.r_[NEW[:30], scaled].ravel())
    once = kdg.load(tmp_path / "1.kdg")
    twice = kdg.update(once, NEW[30:330], NEW_Y[30:330])
    assert twice.model_.correction.n_rows == 330
    losses = [log_loss(NEW_Y[330:], model.predict_proba(NEW[330:])) for model in (once, twice)]
    assert losses[1] < losses[0]


def test_the_order_of_the_rows_does_not_matter():
    ahead, back = (kdg.update(MODEL, NEW[:40][::by], NEW_Y[:40][::by]) for by in (1, -1))
    assert_allclose(ahead.predict_proba(NEW), back.predict_proba(NEW), atol=1e-6)


def test_a_shift_that_labels_confirm_draws_no_warning():
    shifted = NEW * [1, 30, 1] + [0, 100, 0]
    with pytest.warns(kdg.ShiftWarning):
        MODEL.predict(shifted)
    with warnings.catch_warnings(action="error"):
        assert kdg.update(MODEL, shifted[:60], NEW_Y[:60]).score(shifted, NEW_Y) > 0.8


@pytest.mark.parametrize("encoded", [False, True])
@pytest.mark.parametrize("factor", [18, 1 / 18])
def test_the_deciding_column_in_another_unit_is_converted(encoded, factor):
    model = fitted(make_pipeline(*[kdg.TableEncoder()] * encoded, kdg.MDA()), rows=X + 5)
    rows, labels, _ = hospital(1000, 0)
    other = (rows + 5) * [factor, 1, 1]
    updated = kdg.update(model, other[:40], labels[:40])
    assert len(updated[-1].update_["converted"]) == 1
    assert updated.score(other, labels) > model.score(rows + 5, labels) - 0.04
    assert_allclose(kdg.predictor(updated).predict_proba(other), updated.predict_proba(other))


def test_evaluate_shows_the_range_of_the_held_out_sources():
    scores = kdg.evaluate(MODEL, NEW, NEW_Y).sites[0].scores
    found = []
    for out in np.arange(4)[:, None] == SITE:
        model = kdg.MDA().fit(X[~out], y[~out], SITE[~out])
        found.append(roc_auc_score(y[out], model.decision_function(X[out])))
    assert_allclose(scores["ROC AUC"][3:], np.quantile(found, [0.5, 0, 1]), atol=0.04)
    assert 0.6 < scores["accuracy"].lowest < scores["accuracy"].highest < 0.9


def test_sparse_rows():
    rows, labels, site = sites(240, 8)
    rows = sparse.csr_array(rows * (abs(rows) > 1))
    model = kdg.MDA().fit(rows[site < 2], labels[site < 2], site[site < 2])
    rows, labels = rows[site == 2], labels[site == 2]
    expected = kdg.update(model, rows.toarray(), labels).predict_proba(rows)
    assert_allclose(kdg.update(model, rows, labels).predict_proba(rows), expected, atol=0.1)


@pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")
def test_a_model_from_an_earlier_release():
    model, rows = kdg.load(STORED / "v2" / "calibrated.kdg"), stored_outputs(2, "calibrated")[0]
    updated = kdg.update(model, rows, ["007"] * len(rows))
    assert updated.predict_proba(rows)[:, 0].mean() > model.predict_proba(rows)[:, 0].mean() + 0.1


@pytest.mark.parametrize(
    ("model", "rows", "labels", "message"),
    [
        (MODEL, NEW[:4], NEW_Y[:4], "at least 5"),
        (MODEL, NEW[:6], ["good"] * 5 + ["dead"], "never seen the class 'dead'"),
        (MODEL, NEW[:6], NEW_Y[:7], "7"),
        (fitted(kdg.MDA(calibration=None)), NEW[:6], NEW_Y[:6], "calibrat"),
    ],
)
def test_refusals(model, rows, labels, message):
    with pytest.raises(ValueError, match=message):
        kdg.update(model, rows, labels)
