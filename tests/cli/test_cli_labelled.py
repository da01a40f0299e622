"""`evaluate` and `update`, on a new site's labelled rows."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, recall_score, roc_auc_score

import kerneldg as kdg
from helpers import penalty
from kerneldg._cli.main import main


def patients(n, seed, offset=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"sugar": rng.normal(6, 1, n), "age": rng.normal(60, 9, n), "sex": rng.integers(0, 2, n)}
    )
    risk = 1.5 * (table.sugar - 6) + (table.age - 60) / 9 + table.sex - 0.5 + offset
    ill = np.where(rng.random(n) < expit(risk), "yes", "no")
    return table.assign(ill=ill, level=risk + rng.normal(0, 0.5, n), site="new")


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    patients(450, 0).assign(site=[*"abc"] * 150).to_csv(data := folder / "data.csv", index=False)
    for label, options in {
        "ill": "--drop=level --method=logistic",
        "level": "--drop=ill --method=ridge --task=regression",
    }.items():
        fit = ["fit", str(data), "--domain=site", "--label", label, *options.split()]
        assert main([*fit, "-o", str(folder / f"{label}.kdg")]) == 0
    return folder / "ill.kdg", folder / "level.kdg"


@pytest.fixture
def run(models, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, table, *options, model=models[0], status=0):
        table.to_csv("new.csv", index=False)
        capsys.readouterr()
        code = main([command, str(model), "new.csv", *options])
        out, err = capsys.readouterr()
        assert code == status, out + err
        return json.loads(out)["sites"] if "--json" in options else out + err

    return run


def test_the_scores_match_other_libraries(models):
    model, new = kdg.load(models[0]), patients(200, 1, offset=2)
    X, ill = new[["sugar", "age", "sex"]], new.ill == "yes"
    (site,) = kdg.evaluate(model, X, new.ill).sites
    p, called = model.predict_proba(X)[:, 1], model.predict(X) == "yes"
    wilson = binomtest(int((called == ill).sum()), 200).proportion_ci(method="wilson")
    slope = LogisticRegression(**penalty(1e9), tol=1e-9).fit(logit(p)[:, None], ill).coef_.item()
    assert site.scores["accuracy"][1:3] == pytest.approx(tuple(wilson))
    assert site.scores["ROC AUC"].value == pytest.approx(roc_auc_score(ill, p))
    assert site.scores["log loss"].value == pytest.approx(log_loss(ill, p))
    assert site.scores["calibration slope"].value == pytest.approx(slope, rel=1e-4)
    covered = kdg.predict_set(model, X)[ill, 1].mean()
    expected = ill.mean(), p.mean(), recall_score(ill, called), recall_score(~ill, ~called), covered
    assert [score.value for score in site.classes["yes"].values()] == pytest.approx(expected)


def test_each_site_gets_its_verdict_and_the_page_keeps_text_inert(run):
    parts = {"a": patients(200, 2), "b": patients(200, 3, 2), "<i>c": patients(1, 4)}
    table = pd.concat(part.assign(site=name) for name, part in parts.items())
    together, *sites = run("evaluate", table, "--json", "--report=page.html")
    verdicts = {site["site"]: site["verdict"] for site in sites}
    assert verdicts == {"a": "holds", "b": "update", "<i>c": "too few labels"}
    assert together["n_rows"] == 401
    assert "<i>c" not in Path("page.html").read_text(encoding="utf-8")
    run("evaluate", table, "--report=page.html")
    assert "--overwrite" in run("check", table, "--report=page.html", status=1)
    assert "'<i>c', 'a', 'b'" in run("update", table, "-o", "local.kdg", status=1)


def test_labels_are_read_as_at_fit(run):
    new = patients(60, 5)
    written = new.assign(ill=["", "NA", *new.ill[2:].str.upper()])
    assert run("evaluate", written, "--json") == run("evaluate", new[2:], "--json")
    other = new.assign(ill=["maybe", *new.ill[1:]])
    assert "'maybe'" in run("update", other, "-o", "local.kdg", status=1)
    assert run("evaluate", other, "--json", "--missing=ill=maybe")[0]["n_rows"] == 59
    assert "no column 'ill'" in run("evaluate", new.drop(columns="ill"), status=1)
    assert "kerneldg evaluate" in run("check", new)
    assert "kerneldg evaluate" not in run("check", new.assign(ill=""))


def test_a_regressor_is_biased_until_it_is_updated(run, models, capsys):
    first, later = patients(40, 6, offset=2), patients(150, 7, offset=2)
    (before,) = run("evaluate", later, "--json", "--report=page.html", model=models[1])
    assert before["verdict"] == "update"
    assert before["scores"]["bias"]["value"] == pytest.approx(-2, abs=0.15)
    assert before["scores"]["MAE"]["held_out"] == pytest.approx(0.4, abs=0.06)
    assert "RMSE" in run("update", first, "-o", "local.kdg", model=models[1])
    (after,) = run("evaluate", later, "--json", model="local.kdg")
    assert abs(after["scores"]["bias"]["value"]) < 1
    assert main(["info", "local.kdg"]) == 0
    assert "on 40 labelled rows" in capsys.readouterr().out


@pytest.mark.parametrize("n", [12, 40])
@pytest.mark.parametrize(
    "change",
    [
        {"sugar": lambda t: 18 * t.sugar},
        {"sugar": lambda t: t.sugar / 18},
        {"sex": lambda t: t.sex + 1},
        {"sugar": np.nan},
    ],
    ids=["larger unit", "smaller unit", "coding", "missing"],
)
def test_a_difference_that_labels_confirm_is_no_longer_refused(run, change, n):
    first, later = patients(n, 8).assign(**change), patients(100, 9).assign(**change)
    run("predict", later, status=1)
    assert "would refuse" in run("evaluate", later)
    assert "warning: " in run("update", first, "-o", "local.kdg")
    assert "unlike" not in run("predict", later, "-o", "answers.csv", model="local.kdg")
    assert pd.read_csv("answers.csv").prediction.notna().mean() > 0.95
    assert not run("check", later, "--json", model="local.kdg")[0]["alarm"]
    run("predict", later.assign(age=12 * later.age), model="local.kdg", status=1)


@pytest.mark.parametrize(("zeros", "refused"), [(1, False), (4, True)])
def test_check_and_predict_agree_on_zeros_that_may_be_gaps(run, zeros, refused):
    new = patients(40, 1)
    new.loc[: zeros - 1, "age"] = 0
    assert "'age' has 0" in run("predict", new, status=int(refused))
    assert ("--missing age=0" in run("check", new, status=3 * refused)) is refused


def test_info_weighs_the_columns_by_name(run, capsys):
    table = patients(300, 0).assign(site=[*"abc"] * 100)
    table[[*"uvwxyz"]] = np.random.default_rng(1).normal(size=(300, 6))
    table.drop(columns="level").to_csv("data.csv", index=False)
    assert main(["fit", "data.csv", "--label=ill", "--domain=site", "-o", "m.kdg"]) == 0
    assert re.search(r"weighs +((sugar|age|sex) (1.00|0.9\d), ){3}", capsys.readouterr().out)
    assert main(["info", "m.kdg", "--json"]) == 0
    weights = json.loads(capsys.readouterr().out)["column_weights"]
    assert weights["sugar"] > 2 * np.median([weights[name] for name in "uvwxyz"])


def test_an_update_remembers_the_categories_and_gaps_of_its_site(run, models):
    data = str(models[0].with_name("data.csv"))
    options = "--label=ill --domain=site --drop=level --categorical=sex --method=kfd -o m.kdg"
    assert main(["fit", data, *options.split()]) == 0
    new = patients(60, 1).assign(sex=[*"MF"] * 30, age=[-1] * 5 + [*range(33, 88)])
    run("predict", new, "--missing=age=-1", model="m.kdg", status=1)
    assert "unknown categories" in run("evaluate", new, "--missing=age=-1", model="m.kdg")
    run("update", new, "--missing=age=-1", "-o", "local.kdg", model="m.kdg")
    run("predict", new, model="local.kdg")


@pytest.mark.parametrize("method", ["auto", "marginal"])
def test_a_model_from_python_is_told_its_label(run, method):
    train, new, columns = patients(150, 0), patients(60, 1), ["sugar", "age", "sex"]
    model = kdg.AutoClassifier() if method == "auto" else kdg.MarginalTransferClassifier()
    model.fit(train[columns], np.digitize(train.level, [-1, 1]), groups=[*"abc"] * 50)
    kdg.save(model, "m.kdg", keep_training_data=True)
    new["grade"] = np.digitize(new.level, [-1, 1]).astype(float)
    assert "--label" in run("evaluate", new, model="m.kdg", status=1)
    (site,) = run("evaluate", new, "--label=grade", "--json", "--report=p.html", model="m.kdg")
    assert site["scores"]["accuracy"]["value"] == model.score(new[columns], new.grade)


def test_an_update_on_very_few_rows_is_saved_only_on_request(run):
    assert "--keep-training-data" in run("update", patients(6, 1), "-o", "local.kdg", status=1)
    run("update", patients(6, 1), "-o", "local.kdg", "--keep-training-data")
    assert kdg.load("local.kdg")[-1].model_.correction.n_rows == 6
