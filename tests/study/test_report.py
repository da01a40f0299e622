import re
import sys
from collections import Counter
from html.parser import HTMLParser
from unittest.mock import Mock
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist

from helpers import comparison_of
from kerneldg import MDA, GeneEncoder
from kerneldg._estimators.preprocessing.table_encoder import read_columns
from kerneldg._study.report import domains as columns
from kerneldg._study.report import domains as distances
from kerneldg._study.report import domains as projection
from kerneldg._study.report import render

METHODS = ("MDA", "pooled 1-NN", "pooled SVM")
SCORES = np.array([[0.9, 0.7, 0.8], [0.5, 0.6, 0.4], [0.8, 0.75, 0.7]])


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        if tag == "meta":
            self.tree.end(tag)

    def handle_endtag(self, tag):
        assert self.tree.end(tag).tag == tag

    def handle_data(self, data):
        self.tree.data(data)


def parse(html):
    parser = Parser()
    parser.feed(html.encode().decode())
    return parser.tree.close()


def data(n=90, classes=("ill", "well"), domains=("Bern", "Oslo", "Rome")):
    rng = np.random.default_rng(0)
    y, groups = rng.integers(len(classes), size=n), np.arange(n) % len(domains)
    X = rng.normal(size=(n, 3)) + np.c_[y, groups**2 / len(domains), np.zeros(n)]
    return X, np.array(classes)[y], np.array(domains)[groups]


def report(rows=None, scores=SCORES, scoring="accuracy", methods=METHODS, note="", **options):
    X, y, groups = rows or data()
    scores, times = np.array(scores), np.ones((len(methods), 3))
    result = comparison_of(methods, groups, scores, times, scoring, METHODS[1:], (note,), y=y)
    names = {"title": "Trial", "label": "disease", "domain": "hospital"}
    return render(result, X, y, groups, **names | options)


def section(html, key):
    return parse(html).find(f".//section[@id='{key}']")


def words(element):
    return "".join(element.itertext())


def cells(element, which=0):
    return [[words(cell) for cell in row] for row in element.findall(".//table")[which].iter("tr")]


def test_the_verdict_comes_first_and_needs_no_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    page = parse(report(notes=["Scaled 3 columns."]))
    keys = [each.get("id") for each in page.iter("section")]
    assert keys == [
        "verdict",
        "forest",
        "scores",
        "curves",
        "classes",
        "distances",
        "counts",
        "projection",
        "preparation",
    ]
    assert "Scaled 3 columns." in words(page)


def test_the_verdict_gives_the_mean_the_worst_domain_and_the_paired_interval():
    verdict = words(section(report(), "verdict"))
    low, high = stats.ttest_rel(100 * SCORES[0], 100 * SCORES[2]).confidence_interval()
    _, y, _ = data()
    # The domains are of one size, so the mean over them is the share of all rows.
    guess, count = Counter(y).most_common(1)[0]
    assert "accuracy of about 80.0%" in verdict
    assert "worst domain is Oslo, at 70.0%" in verdict
    assert f"+5.0 points (95% interval {low:+.1f} to {high:+.1f})" in verdict
    assert f"answering {guess} would score {count / len(y):.1%}" in verdict


@pytest.mark.parametrize(
    ("mda", "finding", "best"),
    [
        ([0.9, 0.86, 0.8], "MDA beat pooling.", "MDA"),
        ([0.9, 0.7, 0.8], "Nothing is shown to beat pooling.", "MDA"),
        ([0.7, 0.64, 0.6], "the other methods did worse", "pooled SVM"),
    ],
)
def test_a_gain_is_claimed_only_if_its_interval_excludes_zero(mda, finding, best):
    verdict = words(section(report(scores=[mda, *SCORES[1:]]), "verdict"))
    assert finding in verdict
    assert f"the mean for {best}," in verdict


@pytest.mark.parametrize(
    ("unit", "shown"), [(1, "+0.050"), (1e-3, "+0.000050"), (1e6, "+50,000"), (1e3, "+50.00")]
)
def test_a_difference_is_as_precise_as_the_scores(unit, shown):
    html = report(scores=unit * (SCORES - 1), scoring="neg_mean_absolute_error")
    assert f"MDA scores {shown} (" in words(section(html, "verdict"))


def test_names_that_differ_only_in_the_middle_can_be_told_apart():
    names = [
        f"The University Hospital of {city}, main building" for city in ("Bern", "Oslo", "Rome")
    ]
    rows = cells(section(report(data(domains=names)), "scores"), -1)[1:]
    assert sorted(row[0] for row in rows) == names


def test_the_baselines_alone_claim_nothing():
    verdict = words(section(report(scores=SCORES[1:], methods=METHODS[1:]), "verdict"))
    assert "about 75.0%" in verdict
    assert "Only the pooled baselines ran." in verdict


@pytest.mark.parametrize(
    ("missing", "lead"), [([1], "about 0.850"), ([0, 1], "about 0.800"), ([0, 1, 2], "no verdict")]
)
def test_domains_without_a_score_are_left_out(missing, lead):
    scores = SCORES.copy()
    scores[1, missing] = np.nan
    html = report(scores=scores, scoring="roc_auc")
    assert lead in words(section(html, "verdict"))
    assert ["Oslo", "30", "0.700", "\N{EN DASH}", "0.750"] in cells(section(html, "scores"), -1)
    assert not re.search(r"\b(nan|inf)\b", html)


def test_the_tables_hold_the_scores_and_the_counts():
    html, (_, y, groups) = report(), data()
    assert [row[:3] for row in cells(section(html, "scores"))[1:]] == [
        ["MDA", "80.0%", "70.0%"],
        ["pooled SVM", "75.0%", "70.0%"],
        ["pooled 1-NN", "50.0%", "40.0%"],
    ]
    head, _, *rows = cells(section(html, "counts"))
    assert {row[0]: row[2:] for row in rows} == {
        domain: [str(np.sum(y[groups == domain] == label)) for label in head[2:]]
        for domain in groups
    }


def test_the_map_holds_the_mmd_by_its_definition(monkeypatch):
    mmd = distances.domain_mmd
    monkeypatch.setattr(distances, "domain_mmd", lambda *a, **k: mmd(*a, **k, kernel="linear"))
    X, _, groups = data()
    found = section(report(), "distances")
    head, *rows = cells(found)
    means = [X[groups == domain].mean(axis=0) for domain in head[1:]]
    expected = cdist(means, means)
    assert [row[0] for row in rows] == head[1:]
    np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), expected, atol=0.0051)
    assert f"least like the others is {head[1 + expected.sum(axis=0).argmax()]}" in words(found)


@pytest.mark.parametrize(("classes", "axes"), [("ab", ["cx"]), ("abc", ["cx", "cy"])])
def test_the_dots_are_mdas_features_coloured_by_class(classes, axes):
    X, y, groups = rows = data(classes=list(classes))
    found = section(report(rows), "projection")
    Z = MDA().fit(X, y, groups=groups).transform(X)
    assert "training rows" in words(found)
    assert ("Two classes give one component" in words(found)) == (len(classes) == 2)
    figure = found.find(".//figure")
    colours = {words(key): key[0].get("class") for key in figure.iter("span")}
    dots = [figure.findall(f".//circle[@class='{colours[label]}']") for label in classes]
    for axis, z in zip(axes, Z.T, strict=True):
        drawn = np.concatenate([np.sort([float(dot.get(axis)) for dot in each]) for each in dots])
        # The sign of a component is arbitrary.
        expected = [np.concatenate([np.sort(s * z[y == c]) for c in classes]) for s in (1, -1)]
        assert np.corrcoef(drawn, expected)[0, 1:].max() > 0.9999


@pytest.mark.parametrize("n_classes", [2, 3])
def test_users_text_stays_text(n_classes):
    def build(word):
        names = [f"{word}{i}" for i in range(3)]
        rows, methods = data(classes=names[:n_classes], domains=names), (word, *METHODS[1:])
        options = dict.fromkeys(["title", "label", "domain", "note", "scoring"], word)
        return parse(report(rows, methods=methods, notes=[word], **options))

    def outline(page):
        return [(each.tag, sorted(each.attrib)) for each in page.iter()]

    odd = "\"'></title><script>&amp; {0} <img src=x> and more"
    page = build(odd)
    assert outline(page) == outline(build("x" * len(odd)))
    assert words(page.find(".//h1")) == words(page.find("head/title")) == odd
    assert f"{odd}0" in {each.get("title") for each in page.iter("bdi")}
    assert not any(tag == "script" or {"src", "href"} & {*keys} for tag, keys in outline(page))


def test_an_undecodable_file_name_can_be_saved():
    assert words(parse(report(title="caf\udce9\0.csv")).find(".//h1")) == "caf\ufffd\ufffd.csv"


def test_constant_features_still_give_a_verdict():
    X, y, groups = data()
    html = report((np.zeros_like(X), y, groups))
    assert "about 80.0%" in words(section(html, "verdict"))
    assert not re.search(r"\b(nan|inf)\b", html)


def test_confounding_is_told_in_the_page():
    X, _, groups = data()
    assert "confounded" in words(section(report((X, groups, groups)), "projection"))


def test_a_sparse_matrix_is_sampled_before_it_is_made_dense(monkeypatch):
    monkeypatch.setattr(columns, "_MOST_CELLS", 180)
    X = sparse.csr_array(data()[0])
    encoder = GeneEncoder(["signal", "batch", "noise"]).fit(X)
    read = Mock(wraps=read_columns)
    monkeypatch.setattr("kerneldg._study.report.domains.read_columns", read)
    found = section(report(table=(encoder, X)), "columns")
    assert read.call_args.args[1].shape == (60, 3)
    assert cells(found)[1][0] == "batch"
    assert "a random 60 rows" in words(found)


def test_a_large_study_gives_a_small_page(monkeypatch):
    monkeypatch.setattr(projection, "_PROJECTED_ROWS", 300)
    monkeypatch.setattr(distances, "_SAMPLE_ROWS", 600)
    rows = data(20_000, range(100), range(200))
    html = report(rows, scores=np.random.default_rng(0).random((3, 200)))
    page = parse(html)
    counts = np.array(cells(page.find(".//section[@id='counts']"))[2:])[:, 2:].astype(int)
    np.testing.assert_array_equal(counts, stats.contingency.crosstab(rows[2], rows[1]).count)
    assert len(section(html, "projection").findall(".//circle")) == 2 * 300
    assert "40 of 200 domains" in words(page)
    assert len(html) < 600_000
