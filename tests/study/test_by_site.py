import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from test_report import cells, section, words

import kerneldg as kdg
from kerneldg._cli.main import main
from kerneldg._holdout.scoring import Predictions
from kerneldg._study import by_site

SITES = ("Bern", "Oslo", "Rome", "tiny", "<b>ill")


@pytest.fixture(scope="module")
def rows():
    """The last site has far more of the outcome than its columns explain."""
    rng, site = np.random.default_rng(0), np.repeat(SITES, [120, 120, 120, 20, 80])
    X = rng.normal(size=(len(site), 2))
    y = 2 * X[:, 0] + 3 * (site == SITES[-1]) + rng.logistic(size=len(site))
    return X, y, site


def study(X, y, site, **options):
    return kdg.compare({"MDA": kdg.MDA(n_landmarks=10)}, X, y, site, **options)


@pytest.fixture
def result(rows):
    return study(rows[0], rows[1] > 0, rows[2])


def test_observed_and_expected_are_those_of_the_predictions(result):
    table = result.calibration("MDA")
    for name, own in result.predictions("MDA").groupby("domain"):
        interval = stats.binomtest(own.label.sum(), len(own)).proportion_ci()
        expected = own.label.mean(), *interval, own.probability_True.mean()
        found = table.loc[name, ["observed", "low", "high", "expected"]]
        np.testing.assert_allclose(found.to_numpy(float), expected)
    assert table.miscalibrated[SITES[-1]]
    assert not table.miscalibrated["tiny"]
    worst = repr(result).split("calibration of")[1].splitlines()[2].split()
    assert (worst[0], worst[-1]) == (SITES[-1], "miscalibrated")
    with pytest.raises(ValueError, match="no probabilities"):
        result.calibration("pooled 1-NN")


def calibration_of(counts, expected, subjects=None):
    classes = np.arange(len(counts))
    y = np.repeat(classes, counts)
    answers = {"predict_proba": np.tile(expected, (len(y), 1))}
    part = Predictions(np.arange(len(y)), y, classes, answers)
    return by_site.site_calibration({0: part}, classes, subjects)[0]


@pytest.mark.parametrize(
    ("counts", "expected", "label", "wrong"),
    [
        ([60, 40], [0.44, 0.56], 1, True),
        ([6, 4], [0.44, 0.56], 1, False),  # noise
        ([6000, 4000], [0.58, 0.42], 1, False),  # sure, but slight
        ([1960, 40], [0.95, 0.05], 1, True),  # few points of a rare class
        ([40, 120, 40], [0.35, 0.3, 0.35], 1, True),
        ([0, 50], [0.01, 0.99], 1, False),
    ],
)
def test_a_gap_must_be_sure_and_large(counts, expected, label, wrong):
    found = calibration_of(counts, expected)
    assert (found.label, found.miscalibrated) == (label, wrong)


def test_a_subjects_rows_count_once():
    assert not calibration_of([60, 40], [0.44, 0.56], np.arange(100) // 10).miscalibrated


def test_gains_are_those_of_update_on_other_rows(rows, result):
    X, y, site = rows[0], rows[1] > 0, rows[2]
    members = [np.flatnonzero(site == name) for name in result.domains]
    draw, own = by_site.draw_labels(members, y, None, None, 0)[0][0], members[0]
    few, rest, others = own[draw.labelled], own[draw.scored], site != result.domains[0]
    assert len(few) == 30
    assert sorted([*few, *rest]) == own.tolist()
    model = kdg.MDA(n_landmarks=10).fit(X[others], y[others], site[others])
    table = result.update_gains("MDA")
    for when, one in ("before", model), ("after", kdg.update(model, X[few], y[few])):
        loss = metrics.log_loss(y[rest], one.predict_proba(X[rest]))
        assert table[f"log_loss_{when}"].iloc[0] == pytest.approx(loss)
        assert table[f"accuracy_{when}"].iloc[0] == pytest.approx(one.score(X[rest], y[rest]))
    assert "tiny" not in table.index
    assert "too small to label 30 rows and score 15 others: 1 of 5" in repr(result)


def test_local_labels_change_nothing_else(rows, result, monkeypatch):
    monkeypatch.setattr(by_site, "FEWEST_SCORED", 1000)
    without = study(rows[0], rows[1] > 0, rows[2])
    np.testing.assert_array_equal(without.scores, result.scores)
    pd.testing.assert_frame_equal(without.predictions("MDA"), result.predictions("MDA"))
    with pytest.raises(ValueError, match="5 of 5 domains"):
        without.update_gains("MDA")


def test_draws_are_bounded_and_keep_subjects_apart():
    members, subjects = np.arange(200_000).reshape(2000, 100), np.arange(200_000) // 5
    draws, notes = by_site.draw_labels(members, members.ravel() % 2, subjects, None, 0)
    assert (len(draws), notes) == (20, ["A random 20 of 2,000 domains were tried."])
    for draw in draws.values():
        assert not set(draw.labelled // 5) & set(draw.scored // 5)
    assert not by_site.draw_labels(members, members.ravel() // 100 % 2, None, None, 0)[0]


def test_another_librarys_model_is_not_updated(rows):
    found = kdg.compare({"own": LogisticRegression()}, rows[0], rows[1] > 0, rows[2], max_folds=2)
    assert "No method could be updated" in found.to_dict()["update_gains"]["notes"][-1]


def test_the_command_on_a_continuous_outcome(rows, tmp_path, capsys):
    source, page, kept = (tmp_path / name for name in ("rows.csv", "r.html", "p.csv"))
    pd.DataFrame(rows[0], columns=["a", "b"]).assign(y=rows[1], site=rows[2]).to_csv(
        source, index=False
    )
    options = "--label=y", "--domain=site", "--task=regression", "--max-folds=3", "--json"
    assert not main(["compare", str(source), *options, f"--report={page}", f"--predictions={kept}"])
    found, html = json.loads(capsys.readouterr().out), page.read_text(encoding="utf-8")
    calibration, gains = found["calibration"], found["update_gains"]
    own = (
        pd.read_csv(kept)
        .groupby(["method", "domain"])
        .get_group((calibration["method"], SITES[-1]))
    )
    site, gain = calibration["domains"][0], gains["domains"][0]
    interval = stats.ttest_1samp(own.label - own.prediction, 0).confidence_interval()
    expected = own.prediction.mean() + np.array([0, *interval])
    np.testing.assert_allclose([site["expected"], site["low"], site["high"]], expected, atol=1e-4)
    assert site["miscalibrated"]
    assert gain["rmse_after"] < gain["rmse_before"]
    assert f"In {SITES[-1]}, the mean was" in words(section(html, "verdict"))
    assert cells(section(html, "calibration"))[1][-1] == "miscalibrated"
    assert cells(section(html, "labels"))[1][::3] == [SITES[-1], f"{gain['rmse_after']:.4g}"]
    red = [words(row[0]) for row in section(html, "forest").iter("g") if row.get("class") == "off"]
    assert any(title.startswith(SITES[-1]) for title in red)
    assert SITES[-1] not in html
