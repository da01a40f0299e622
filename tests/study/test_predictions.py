"""Kept predictions and several scores, against scikit-learn's cross-validation."""

import json
import pickle

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict, cross_validate
from sklearn.naive_bayes import GaussianNB

import kerneldg as kdg
from helpers import sites
from kerneldg._cli.main import main

order = np.random.default_rng(0).permutation(120)
X, y, domain = (values[order] for values in sites(separation=0.7))
FOLDS = {"groups": domain, "cv": LeaveOneGroupOut()}


def test_predictions_are_in_input_order_with_a_column_for_a_class_unseen_in_training():
    labels = np.array(list("bcda"))[np.where((domain == 1) & (y == 0), 3, y)]
    result = kdg.compare({"NB": GaussianNB()}, X, labels, domain)
    frame = result.predictions("NB")
    assert list(frame) == ["domain", "label", "prediction", *(f"probability_{c}" for c in "abcd")]
    assert_array_equal(frame["domain"], domain)
    assert_array_equal(frame["label"], labels)
    assert_array_equal(frame["prediction"], cross_val_predict(GaussianNB(), X, labels, **FOLDS))
    expected = GaussianNB().fit(X[domain != 1], labels[domain != 1]).predict_proba(X[domain == 1])
    assert_allclose(frame[domain == 1].iloc[:, 3:], np.c_[np.zeros(len(expected)), expected])
    assert list(result.predictions("pooled SVM")) == list(result.predictions("NB"))


def test_the_index_skips_rows_of_no_weight():
    weights = np.arange(120) % 4
    frame = kdg.compare({}, X, y, domain, sample_weight=weights).predictions("pooled 1-NN")
    assert_array_equal(frame.index, np.flatnonzero(weights))
    assert_array_equal(frame["label"], y[weights > 0])


def test_probabilities_that_no_score_needs_may_fail_and_a_result_pickles():
    class Unsure(GaussianNB):
        def predict_proba(self, X):
            raise NotImplementedError

    scorer = metrics.make_scorer(lambda y, predicted: np.mean(y == predicted))
    result = pickle.loads(pickle.dumps(kdg.compare({"NB": Unsure()}, X, y, domain, scoring=scorer)))
    assert list(result.predictions("NB")) == ["domain", "label", "prediction"]


def test_several_scores_come_from_one_set_of_fits():
    fits = []

    class Counted(GaussianNB):
        def fit(self, X, y):
            fits.append(len(X))
            return super().fit(X, y)

    names = ("f1_macro", "neg_log_loss", "roc_auc_ovr")
    result = kdg.compare({"NB": Counted()}, X, y, domain, scoring=names)
    assert (len(fits), result.scoring, result.scorings) == (3, "f1_macro", names)
    expected = cross_validate(GaussianNB(), X, y, scoring=names, **FOLDS)
    for name in names:
        assert_allclose(result.by_score(name).scores[0], expected[f"test_{name}"])
    auc = expected["test_roc_auc_ovr"].mean()
    assert_allclose(result.to_frame().loc["NB", "mean_roc_auc_ovr"], auc)
    assert f"{auc:.3f}" in repr(result)


def test_the_command_writes_predictions_that_give_its_scores(tmp_path, capsys):
    labels = np.where((y == 0) | (domain == 0), "=ill", "well")
    table, out = tmp_path / "t.csv", tmp_path / "p.csv"
    pd.DataFrame(X, columns=list("abcd")).assign(y=labels, site=domain).to_csv(table, index=False)
    options = "--label y --domain site --scoring accuracy,recall --positive well --json"
    options += " --methods mda"
    assert not main(["compare", str(table), *options.split(), f"--predictions={out}"])
    result, written = json.loads(capsys.readouterr().out), pd.read_csv(out)
    recalls = result["other_scores"]["recall"]
    assert recalls["pooled"]
    assert list(written["method"].unique()) == list(result["methods"])
    for method, rows in written.groupby("method"):
        assert_array_equal(rows["row"], np.arange(1, 121))
        assert_array_equal(rows["label"], np.where(labels == "well", "well", "'=ill"))
        hits = rows["label"] == rows["prediction"]
        assert_allclose(hits.groupby(rows["domain"]).mean(), result["methods"][method]["scores"])
        assert_allclose(hits[labels == "well"].mean(), recalls["methods"][method]["mean"])
        assert rows["probability_well"].between(0, 1).all()
