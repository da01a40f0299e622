"""The default study, its headline, each site's interval, and a verdict that respects noise."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, log_loss
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB

import kerneldg as kdg
from helpers import comparison_of, penalty, sites
from kerneldg._estimators import baselines
from kerneldg._holdout.scoring import Predictions
from kerneldg._study.new_site import ScoreRange, own_interval

X, y, site = sites(separation=0.7)


def test_the_default_study_is_of_the_default_method_behind_the_encoder():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.where(X[:, 0] > 0, "p", "q"))
    frame.loc[::7, "a"] = np.nan
    result, seen = kdg.compare(None, frame, y, site), site != 0
    assert result.methods == ("auto", "pooled 1-NN", "pooled SVM", "pooled logistic")
    encoder = kdg.TableEncoder()
    rows = encoder.fit_transform(frame[seen], y[seen])
    model = kdg.AutoClassifier().fit(rows, y[seen], groups=site[seen])
    expected = model.predict_proba(encoder.transform(frame[~seen]))
    assert_allclose(result.predictions("auto")[~seen].iloc[:, 3:], expected)


@pytest.mark.parametrize(
    ("rare", "methods", "expected"),
    [
        ([1, 1], {}, "accuracy"),
        ([1], {}, "roc_auc"),
        ([1], {"labels": OutputCodeClassifier(GaussianNB(), random_state=0)}, "balanced_accuracy"),
    ],
)
def test_a_rare_outcome_is_not_scored_by_accuracy(rare, methods, expected):
    labels = np.resize(rare + [0] * (10 - len(rare)), 120)
    assert kdg.compare(methods, X, labels, np.arange(120) // 40).scoring == expected


def test_several_rare_classes_are_scored_by_auc():
    labels = np.resize([1, 2] + [0] * 18, 120)
    result = kdg.compare({}, X, labels, np.arange(120) // 40)
    assert result.scoring == "roc_auc_ovr"
    assert "accuracy of 90%" in result.notes[0]


@pytest.mark.parametrize("gap", [0.5, 1.2, 2.3])
@pytest.mark.parametrize("scoring", ["roc_auc", "balanced_accuracy", "recall"])
def test_a_sites_interval_covers_with_six_positives(scoring, gap):
    """Scores are normal and `gap` apart, so the true values are known."""
    rng, labels = np.random.default_rng(0), (np.arange(160) < 6).astype(int)
    truth = stats.norm.cdf(gap / np.sqrt(2) if scoring == "roc_auc" else gap / 2)
    scorer, ends = get_scorer(scoring), []
    for risk in rng.normal(size=(200, 160)) + gap * labels:
        said = risk > gap / 2
        score = {
            "roc_auc": (risk[:6, None] > risk[6:]).mean(),
            "balanced_accuracy": (said[:6].mean() + 1 - said[6:].mean()) / 2,
            "recall": said[:6].mean(),
        }[scoring]
        part = Predictions(np.arange(160), labels, np.arange(2), {"predict": said})
        ends.append(own_interval(scorer, part, score, ScoreRange(0, 1)))
    low, high = np.transpose(ends)
    assert ((low <= truth) & (truth <= high)).mean() >= 0.92
    assert (high - low).mean() < (0.65 if scoring == "recall" else 0.45)


def test_a_sites_accuracy_has_wilsons_interval():
    part = Predictions(np.arange(20), np.arange(20) % 2, np.arange(2), {})
    for right in (0, 13, 20):
        ours = own_interval(get_scorer("accuracy"), part, right / 20, ScoreRange(0, 1))
        assert_allclose(ours, stats.binomtest(right, 20).proportion_ci(method="wilson"), atol=1e-9)


def test_one_more_row_right_at_every_site_wins_nothing():
    labels, ids = np.arange(60) % 2, np.arange(60) // 20
    scores = np.repeat([[1.0], [0.95]], 3, axis=1)
    result = comparison_of(("a", "b"), ids, scores, scores, "accuracy", ("b",), y=labels)
    right = result.held_out.answers["a"]
    wrong = {
        j: replace(part, answers={"predict": np.r_[1 - part.y[0], part.y[1:]]})
        for j, part in right.items()
    }
    kept = replace(result.held_out, answers={"a": right, "b": wrong}, scorer=get_scorer("accuracy"))
    result = replace(result, held_out=kept)
    assert result.difference("a").high == pytest.approx(0.05 + 1.96 * 3**0.5 / 60, abs=0.01)
    assert result.contenders == ("a", "b")
    assert "No winner" in result.verdict()


def test_a_study_of_one_sites_subjects_speaks_of_subjects():
    verdict = kdg.compare({}, X, y, None, subjects=np.arange(len(y)) // 4).verdict()
    assert "New subjects at this site" in verdict
    assert "new site" not in verdict


def test_the_logistic_baseline_is_tuned_by_log_loss(monkeypatch):
    monkeypatch.setattr(baselines, "PENALTIES", (1e4, 1.0, 100.0))
    labels, ids = X[:, 0] > np.quantile(X[:, 0], 0.9), np.arange(len(X)) % 3
    rows = (X - X.mean(axis=0)) / X.std(axis=0)

    def loss(C):
        models = [
            LogisticRegression(**penalty(C)).fit(rows[ids != s], labels[ids != s]) for s in range(3)
        ]
        risks = [m.predict_proba(rows[ids == s]) for s, m in enumerate(models)]
        return sum(log_loss(labels[ids == s], risk) for s, risk in enumerate(risks))

    model = kdg.PooledLogisticClassifier(standardize=True).fit(X, labels, groups=ids)
    assert min((1e-4, 1.0, 0.01), key=loss) == model.C_
