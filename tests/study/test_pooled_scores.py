"""Scores over domains that lack a class, against scikit-learn's metrics on its own predictions."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from kerneldg._cli.main import main
from kerneldg._estimators import baselines

# Six animals of unequal size, each of one kind.
animal = np.repeat(np.arange(6), [4, 9, 6, 12, 5, 8])
y = animal % 2
X = np.random.default_rng(3).normal(size=(len(y), 3)) + 0.9 * y[:, None]


@pytest.fixture(autouse=True)
def short_grids(monkeypatch):
    """The baselines still choose by a pooled score, but among few settings."""
    monkeypatch.setattr(baselines, "WIDTHS", (1.0,))
    monkeypatch.setattr(baselines, "COSTS", (1.0,))
    monkeypatch.setattr(baselines, "PENALTIES", (1.0,))


def held_out(model, y=y, method="predict"):
    return cross_val_predict(model, X, y, groups=animal, cv=LeaveOneGroupOut(), method=method)


def f2(estimator, X, y):
    return metrics.fbeta_score(y, estimator.predict(X), beta=2)


def test_the_scores_that_need_both_classes_are_pooled():
    predicted, p = held_out(GaussianNB()), held_out(GaussianNB(), method="predict_proba")[:, 1]
    expected = {
        "f1": metrics.f1_score(y, predicted),
        "precision": metrics.precision_score(y, predicted),
        "recall": metrics.recall_score(y, predicted),
        "recall_macro": metrics.balanced_accuracy_score(y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "matthews_corrcoef": metrics.matthews_corrcoef(y, predicted),
        "roc_auc": metrics.roc_auc_score(y, p),
        "average_precision": metrics.average_precision_score(y, p),
        f2: metrics.fbeta_score(y, predicted, beta=2),
    }
    every = kdg.compare({"NB": GaussianNB()}, X, y, animal, scoring=list(expected))
    for name, value in zip(every.scorings, expected.values(), strict=True):
        result = every.by_score(name)
        assert_allclose(result.mean[0], value, err_msg=name)
        assert np.isnan(result.scores).all()
        assert "6 of 6 held-out domains lack a class" in result.notes[0]


@pytest.mark.parametrize(
    ("scoring", "of_hits"),
    [("accuracy", np.mean), (metrics.make_scorer(metrics.accuracy_score, normalize=False), np.sum)],
)
def test_a_mean_or_a_sum_over_rows_stays_with_its_domain(scoring, of_hits):
    result = kdg.compare({"NB": GaussianNB()}, X, y, animal, scoring=scoring)
    hits = held_out(GaussianNB()) == y
    assert_allclose(result.scores[0], [of_hits(hits[animal == a]) for a in range(6)])
    assert "pooled" not in result.to_dict()


def test_a_constant_comes_last():
    always = DummyClassifier(strategy="constant", constant=1)
    result = kdg.compare({"always": always}, X + 3 * y[:, None], y, animal, scoring="f1")
    assert_allclose(result.mean, [metrics.f1_score(y, y * 0 + 1), 1, 1, 1])


def test_the_interval_is_the_jackknife_over_domains():
    result = kdg.compare({"NB": GaussianNB()}, X, y, animal, scoring="f1")
    ours, theirs = held_out(GaussianNB()), held_out(KNeighborsClassifier(1))

    def gap(rows):
        return metrics.f1_score(y[rows], ours[rows]) - metrics.f1_score(y[rows], theirs[rows])

    error = np.sqrt(5 * np.var([gap(animal != a) for a in range(6)]))
    interval = stats.t.interval(0.95, 5, gap(animal >= 0), error)
    assert_allclose(result.difference("NB", "pooled 1-NN"), [gap(animal >= 0), *interval])


def test_whole_domains_keep_their_own_scores_and_a_class_unseen_in_training_counts():
    labels = np.array(list("uvw"))[np.where(animal < 2, np.arange(len(y)) % 3, y)]
    result = kdg.compare({"NB": GaussianNB()}, X, labels, animal, scoring="f1_macro")
    predicted = held_out(GaussianNB(), labels)
    own = [
        metrics.f1_score(labels[animal == a], predicted[animal == a], average="macro")
        for a in (0, 1)
    ]
    assert_allclose(result.scores[0], [*own, *[np.nan] * 4])
    assert_allclose(result.worst[0], min(own))
    assert_allclose(result.mean[0], metrics.f1_score(labels, predicted, average="macro"))

    labels = np.where(animal == 0, 2, y)  # its probability is 0 in the fold that holds it out
    result = kdg.compare({"NB": GaussianNB()}, X, labels, animal, scoring="roc_auc_ovr")
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        p = held_out(GaussianNB(), labels, "predict_proba")
    assert_allclose(result.mean[0], metrics.roc_auc_score(labels, p, multi_class="ovr"))


def test_a_domain_that_one_method_refuses_is_left_out_for_all():
    scaled = make_pipeline(kdg.DomainScaler(min_rows=5), GaussianNB())
    result = kdg.compare({"scaled": scaled}, X, y, animal, scoring="f1")
    rows, predicted = animal != 0, held_out(KNeighborsClassifier(1))
    assert_allclose(result.mean[1], metrics.f1_score(y[rows], predicted[rows]))
    assert "Domain 0 is left out" in result.notes[1]


def test_a_function_that_reads_the_model_cannot_be_pooled_and_says_so():
    result = kdg.compare({}, X, y, animal, scoring=lambda model, X, y: model.n_features_in_)
    assert (result.scores == X.shape[1]).all()
    assert "cannot be pooled" in result.notes[0]


def test_the_table_the_frame_and_the_plot_show_the_pooled_score():
    result = kdg.compare({"NB": GaussianNB()}, X, y, animal, scoring="f1")
    expected = metrics.f1_score(y, held_out(GaussianNB()))
    assert f"minus {result.best_baseline} NB {expected:.3f} -" in " ".join(repr(result).split())
    assert list(result.to_frame().loc["NB", ["mean", "pooled"]]) == [expected, True]
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    display = kdg.plot.DomainScoresDisplay.from_comparison(result, ax=ax)
    assert display.lines_[0].get_xdata()[-1] == expected
    assert ax.get_yticklabels()[-1].get_text() == "Pooled"


def test_the_command_pools_in_its_json_and_its_report(tmp_path, capsys):
    rows = [f"{a},{b},{c},{'ab'[k]},n{n}\n" for (a, b, c), k, n in zip(X, y, animal, strict=True)]
    (table := tmp_path / "t.csv").write_text("p,q,r,kind,animal\n" + "".join(rows))
    options = "--label kind --domain animal --no-scale --scoring recall --positive a --json"
    options += " --methods kfd"
    assert not main(["compare", str(table), *options.split(), f"--report={tmp_path / 'r.html'}"])
    result = json.loads(capsys.readouterr().out)
    expected = metrics.recall_score(y, held_out(KNeighborsClassifier(1)), pos_label=0)
    assert result["pooled"]
    assert_allclose(result["methods"]["pooled 1-NN"]["mean"], expected)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Pooled score" in page
    assert f"{expected:.3f}" in page
