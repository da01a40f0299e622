"""--weight and --class-weight, against the library called by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import kerneldg as kdg
from helpers import sites
from kerneldg._cli.main import main

X, y, site = sites(90, separation=0.7)
W = np.random.default_rng(0).integers(5, size=len(y)) / 2
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(kind=y, site=site, mass=W)
DATA = ["data.csv", "--label", "kind", "--domain", "site"]
FIT = ["fit", *DATA, "-o", "model.kdg"]


@pytest.fixture(autouse=True)
def _beside_the_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("data.csv", index=False)


def probabilities(*options):
    assert main(["predict", "model.kdg", "new.csv", "-o", "out.csv", *options]) == 0
    return pd.read_csv("out.csv").filter(like="probability_")


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("method", ["auto", "mda", "mdacv", "kfd"])
def test_fit_passes_both_on_and_predict_needs_no_weights(method, class_weight):
    options = ["--class-weight", class_weight] if class_weight else []
    assert main([*FIT, "--method", method, "--weight", "mass", *options]) == 0
    model = kdg.load("model.kdg")[-1]
    assert model.class_weight == class_weight
    kept = W > 0
    rows = kdg.TableEncoder().fit(X[kept]).transform(X)
    expected = clone(model).fit(rows[kept], y[kept], site[kept], sample_weight=W[kept])
    TABLE[list("abcd")].to_csv("new.csv", index=False)
    assert_allclose(probabilities(), expected.predict_proba(rows), atol=1e-6)


def test_the_weights_are_named_and_may_have_a_decimal_comma(capsys):
    TABLE.to_csv("new.csv", index=False)
    assert main([*FIT, "--method", "mda", "--weight", "mass"]) == 0
    out, err = capsys.readouterr()
    assert "weighted by mass" in out
    assert "a weight of 0" in err
    expected = probabilities()
    TABLE.to_csv("data.csv", index=False, sep=";", decimal=",")
    assert main([*FIT, "--method", "mda", "--weight", "last"]) == 0
    assert_allclose(probabilities(), expected)


def test_compare_weighs_its_fits_and_its_scores(capsys):
    assert (
        main(
            [
                "compare",
                *DATA,
                "--weight",
                "mass",
                "--class-weight",
                "balanced",
                "--json",
                "--methods=mda",
            ]
        )
        == 0
    )
    found = json.loads(capsys.readouterr().out)
    expected = []
    for out in site == np.arange(3)[:, None]:
        train = ~out & (W > 0)
        rows = kdg.TableEncoder().fit(X[train]).transform(X)
        model = kdg.MDA(class_weight="balanced")
        model.fit(rows[train], y[train], site[train], sample_weight=W[train])
        expected.append(np.average(model.predict(rows[out]) == y[out], weights=W[out]))
    assert_allclose(found["methods"]["mda"]["scores"], expected)


@pytest.mark.parametrize("command", [FIT, ["compare", *DATA]], ids=["fit", "compare"])
@pytest.mark.parametrize(
    ("cell", "words"),
    [("-1", "negative"), ("", "missing"), ("NaN", "missing"), ("inf", "inf"), ("heavy", "heavy")],
)
def test_a_bad_weight_is_refused_by_its_line(command, cell, words, capsys):
    TABLE.assign(mass=np.where(TABLE.index == 5, cell, W.astype(str))).to_csv(
        "data.csv", index=False
    )
    assert main([*command, "--weight", "mass"]) == 1
    error = capsys.readouterr().err
    assert "line 7" in error
    assert words in error


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--weight", "none"], "weight of 0"),
        (["--weight", "site"], "--weight names the column of"),
        (["--weight", "mass", "--method", "marginal"], "These do: auto, mda"),
        (["--class-weight", "balanced", "--method", "marginal"], "These do: auto, mda"),
    ],
)
def test_weights_that_cannot_be_used_are_refused(options, words, capsys):
    TABLE.assign(none=0).to_csv("data.csv", index=False)
    assert main([*FIT, *options]) == 1
    assert words in capsys.readouterr().err.partition("error:")[2]
