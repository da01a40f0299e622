import hashlib
import re
import shlex
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve
from test_report import cells, data, section, words

from kerneldg._cli.main import main
from kerneldg._study.report.predictions import reliability

ODD = "<b>x&'y"


def study(folder, table, *options):
    stem = "x&'y" if sys.platform == "win32" else ODD  # Windows allows no < in a file's name
    source, page, kept = (folder / name for name in (f"{stem}.csv", "r.html", "p.csv"))
    table.to_csv(source, index=False)
    argv = ["compare", str(source), "--label=y", "--domain=site", f"--report={page}", *options]
    argv.append(f"--predictions={kept}")
    assert not main(argv)
    return page.read_text(encoding="utf-8"), pd.read_csv(kept), argv, source


def folded(html, key, method):
    return next(d for d in section(html, key).iter("details") if words(d[0]) == method)


@pytest.fixture(scope="module")
def table():
    X, y, site = data()
    return pd.DataFrame(X, columns=["signal", ODD, "noise"]).assign(y=y, site=site)


@pytest.fixture(scope="module")
def run(tmp_path_factory, table):
    return study(tmp_path_factory.mktemp("study"), table, "--methods=mda")


def test_classes_and_curves_are_scikit_learns(run):
    html, kept = run[0], run[1].query("method == 'mda'")
    found = folded(html, "classes", "mda")
    expected = np.array(
        metrics.precision_recall_fscore_support(kept.label, kept.prediction, average=None)
    )
    shown = [[float(c[:-1]) / 100 for c in row[2:]] for row in cells(found)[1:]]
    recall = expected[1]
    np.testing.assert_allclose(shown, np.c_[recall, recall[::-1], *expected[[0, 2]]], atol=5.1e-4)
    matrix = np.array(cells(found, 1))[1:, 1:].astype(int)
    np.testing.assert_array_equal(matrix, metrics.confusion_matrix(kept.label, kept.prediction))
    scored, curves = (kept.label == "well", kept.probability_well), words(section(html, "curves"))
    assert f"mda, area {metrics.roc_auc_score(*scored):.3f}" in curves
    assert f"mda, average {metrics.average_precision_score(*scored):.3f}" in curves
    assert "pooled SVM, area" in curves


def test_calibration_is_scikit_learns():
    p, draw = np.random.default_rng(0).random((2, 500))
    stated, seen, _ = reliability(draw < p**2, p, np.ones(500))
    np.testing.assert_allclose(
        [seen, stated], calibration_curve(draw < p**2, p, n_bins=10, strategy="uniform")
    )


def test_the_forest_has_students_interval(run):
    hits = run[1].assign(hit=run[1].label == run[1].prediction)
    scores = hits.pivot_table("hit", "domain", "method")
    forest = words(section(run[0], "forest"))
    own = scores[forest.split("For ")[1].split(",")[0]]
    low, high = np.clip(stats.ttest_1samp(own, 0).confidence_interval(), 0, 1)
    assert f"Mean: {scores.mean().max():.1%} ({low:.1%} to {high:.1%})" in forest
    assert "One new domain" in forest
    for site, right in own.items():
        low, high = stats.binomtest(round(30 * right), 30).proportion_ci(method="wilson")
        assert f"{site}: {right:.1%} ({low:.1%} to {high:.1%})" in forest


def test_the_shifted_column_leads_and_the_signal_matters(run, table):
    by_site = table.groupby("site")[ODD]
    f = stats.f_oneway(*(own for _, own in by_site)).statistic
    first = cells(section(run[0], "columns"))[1]
    assert first[0] == ODD
    assert first[2].strip() == f"{(f - 1) / (f + 87 / 2):.0%}"
    assert first[4] == f"{by_site.mean().max():.4g} in Rome"
    assert words(section(run[0], "importance").find(".//g/title")).startswith("signal")


def test_the_run_can_be_repeated(run):
    html, _, argv, source = run
    command, files, _ = map(words, section(html, "provenance").iter("pre"))
    assert shlex.split(command) == ["kerneldg", *(re.sub(r"[^=]*[/\\]", "", word) for word in argv)]
    assert files == f"{hashlib.sha256(source.read_bytes()).hexdigest()}  {source.name}"
    assert ODD not in html
    assert "Each domain in turn was held out" in words(section(html, "methods"))


def test_a_continuous_outcome(tmp_path, table):
    options = "--task=regression", "--methods=dica", "--max-folds=2"
    html, kept, *_ = study(tmp_path, table.assign(y=table.signal + table.noise**2), *options)
    rows = {row[0]: row[3:] for row in cells(folded(html, "errors", "pooled ridge"))}
    for site, own in kept.query("method == 'pooled ridge'").groupby("domain"):
        error = own.prediction - own.label
        r2 = metrics.r2_score(own.label, own.prediction)
        expected = [np.sqrt((error**2).mean()), error.abs().mean(), error.mean(), r2]
        np.testing.assert_allclose(np.array(rows[site], float), expected, atol=1e-3)
    squares = kept.assign(square=(kept.prediction - kept.label) ** 2)
    least = np.sqrt(squares.pivot_table("square", "domain", "method")).mean().min()
    verdict = words(section(html, "verdict"))
    assert f"expect root mean squared error of about {least:.3f}" in verdict
    assert "classifier" not in verdict
    methods = words(section(html, "methods"))
    assert "into 2 folds" in methods
    assert "ridge regression" in methods
    assert "support vector" not in methods
