"""Sets, novelty, the alarm and `check` on the command line, against the library."""

import io
import json
import os
import warnings
from importlib.util import find_spec
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kerneldg as kdg
from helpers import sites
from kerneldg._cli import site_samples
from kerneldg._cli.main import main
from kerneldg._cli.methods import METHODS
from kerneldg._estimators.preprocessing.table_encoder import TableEncoder
from kerneldg._model.steps import Expansion
from kerneldg._tables import limits

FEATURES = ["a", "b", "c", "d"]
OLD = Path(__file__).parents[1] / "stored" / "command-43f3ff6"
HEART = Path(os.environ.get("KERNELDG_DATA", "absent")) / "files" / "heart.csv"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        return out, err

    return run


def make_table(n=150, classes=3, domains=3):
    X, y, groups = sites(n, classes=classes, domains=domains, separation=0.8)
    table = pd.DataFrame(X, columns=FEATURES)
    return table.assign(kind=[f"k{label}" for label in y], site=[f"s{site}" for site in groups])


def fit(run, table, method="mda"):
    table.to_csv("data.csv", index=False)
    keep = ["--keep-training-data"] * (
        method in ("svm", "marginal", "multiple-kernel", "exemplar-svm")
    )
    run(
        "fit", "data.csv", "--label=kind", "--domain=site", "--method", method, *keep, "-o", "m.kdg"
    )
    return kdg.load("m.kdg")


def on(run, command, table, *options, status=0):
    table.to_csv("new.csv", index=False)
    return run(command, "m.kdg", "new.csv", *options, status=status)


def parse(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False)


@pytest.mark.parametrize("name", [n for n in METHODS if n != "ccsa" or find_spec("torch")])
def test_every_method_has_sets_and_novelty_and_keeps_its_labels(run, name):
    table = make_table(90)
    model, X = fit(run, table, name), table[FEATURES]
    result = parse(on(run, "predict", X, "--sets", 0.8, "--novelty")[0])
    sets = ["|".join(compress(model.classes_, row)) for row in kdg.predict_set(model, X, 0.8)]
    assert list(result)[-2:] == ["prediction_set", "novelty"]
    assert result.prediction_set.tolist() == sets
    assert_allclose(result.novelty, kdg.novelty(model, X))
    Z = model[0].transform(X)
    plain = getattr(kdg, METHODS[name])().fit(Z, table.kind, groups=table.site)
    assert_array_equal(result.prediction, plain.predict(Z))
    if hasattr(plain, "predict_proba"):
        expected = (plain if name == "ccsa" else model[-1]).predict_proba(Z)
        assert_allclose(result.filter(like="probability_"), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["marginal", "exemplar-svm"])
def test_a_refitted_methods_sets_cover_a_new_site(run, name):
    table = make_table(500, domains=5)
    fit(run, table[table.site != "s4"], name)
    new = table[table.site == "s4"]
    sets = parse(on(run, "predict", new, "--sets", 0.9)[0]).prediction_set.str.split("|")
    assert np.mean([kind in each for kind, each in zip(new.kind, sets, strict=True)]) > 0.8
    assert sets.map(len).mean() < 2.5


def test_rows_are_encoded_once_and_meet_the_kernel_once(run, monkeypatch):
    fit(run, table := make_table())
    calls = []
    for owner, name in ((Expansion, "__call__"), (TableEncoder, "transform")):

        def counting(self, *arguments, original=getattr(owner, name)):  # noqa: B008
            calls.append(type(self))
            return original(self, *arguments)

        monkeypatch.setattr(owner, name, counting)
    on(run, "predict", table, "--sets=0.9", "--novelty", "--unassigned")
    assert calls == [TableEncoder, Expansion]


def test_novel_rows_are_left_unassigned(run):
    model = fit(run, table := make_table())
    table.loc[:6, FEATURES] += 30
    out, err = on(run, "predict", table, "--unassigned", "--sets=0.9")
    result, novel = parse(out), kdg.novelty(model, table) > 1
    assert novel[:7].all()
    assert_array_equal(result.prediction, np.where(novel, "", model.predict(table)))
    assert_array_equal(result.prediction_set == "", novel)
    assert "novelty" not in result
    assert f"Left {novel.sum()} of 150 rows unassigned" in err


@pytest.mark.parametrize(("options", "positive"), [((), 1), (("--positive", "K0"), 0)])
def test_a_threshold_moves_the_label_and_the_set_follows(run, options, positive):
    model = fit(run, table := make_table(classes=2))
    out, err = on(run, "predict", table, "--threshold=0.1", "--sets=0.5", *options)
    result, reached = parse(out), model.predict_proba(table)[:, positive] >= 0.1
    assert_array_equal(result.prediction == f"k{positive}", reached)
    assert (result.prediction != model.predict(table)).any()
    assert all(map(str.__contains__, result.prediction_set, result.prediction))
    assert f"positive class is 'k{positive}'" in err


def test_bad_options_are_refused_before_the_file_is_read(run):
    def refused(*options, status=1):
        return run("predict", "m.kdg", "absent.csv", *options, status=status)[1]

    for option in ("--sets=90", "--sets=0", "--sets=nan", "--threshold=90%", "--threshold=-1"):
        assert "such as 0.9" in refused(option, status=2)
    assert "needs --threshold" in refused("--positive=k0", status=2)
    fit(run, make_table())
    assert "needs two classes" in refused("--threshold=0.3")
    assert "also an input" in run("check", "m.kdg", "data.csv", "--report=m.kdg", status=1)[1]
    fit(run, make_table(classes=2))
    assert "not one of 'k0', 'k1'" in refused("--threshold=0.3", "--positive=k2")
    fit(run, make_table(classes=2), "marginal")
    assert "needs probabilities" in refused("--threshold=0.3")


@pytest.mark.parametrize(
    "option", ["--sets=0.9", "--novelty", "--unassigned", "--threshold=.5", ""]
)
def test_an_earlier_releases_model_says_to_refit(run, option):
    command, *options = ("predict", option) if option else ("check",)
    err = run(command, OLD / "model.kdg", "absent.csv", *options, status=1)[1]
    assert "Refit it with `kerneldg fit`" in err


@pytest.mark.parametrize("command", ["predict", "transform"])
def test_one_alarm_for_a_file_whose_last_site_is_wrong(run, monkeypatch, command):
    fit(run, table := make_table())
    monkeypatch.setattr(limits, "CHUNK_CELLS", 800)
    wrong = table.assign(c=table.c + 100, site="far")
    new = pd.concat([table] * 4 + [wrong] * 2)
    for file, where in (
        (new, ", site 'far': "),
        (new[FEATURES], ", rows "),
        (wrong[FEATURES], ": "),
    ):
        out, err = on(run, command, file, status=1)
        assert not out
        assert err.startswith(f"kerneldg: error: new.csv{where}")
        assert "Most shifted: c (" in err
        on(run, command, file, "-o", "out.csv", status=1)
        assert not Path("out.csv").exists()
        out, err = on(run, command, file, "--allow-shift")
        assert len(parse(out)) == len(file)
        (line,) = err.splitlines()
        assert line.startswith(f"warning: new.csv{where}")
        assert "Most shifted: c (" in line
        assert line.endswith("`kerneldg check` shows every column.")
    assert not on(run, command, pd.concat([table] * 6).sort_values("a")[FEATURES])[1]


def test_guesses_get_no_answer_and_keep_their_place(run):
    model = fit(run, table := make_table())
    table.loc[[3, 9], FEATURES] += 300
    table.loc[5, FEATURES] = np.nan
    out, err = on(run, "predict", table, "--sets=0.9", "--frequencies=f.csv")
    blank = parse(out) == ""
    assert np.flatnonzero(blank.any(axis=1)).tolist() == [3, 5, 9]
    assert blank.loc[[3, 5, 9]].all(axis=None)
    assert "No answer for 2 of 150 rows, far" in err
    assert "No answer for 1 of 150 rows, with no values" in err
    assert pd.read_csv("f.csv").groupby("class")["count"].sum()["unassigned"] == 3
    result = parse(on(run, "predict", table, "--allow-shift")[0])
    assert_array_equal(result.prediction, np.where(table.index == 5, "", model.predict(table)))
    out, err = on(run, "predict", table, "--unassigned", "--keep=site")
    left = (parse(out).prediction == "").sum()
    assert (
        f"Left {left} of 150 rows unassigned: {left - 1} with a novelty above 1, 1 with no" in err
    )
    assert "No answer" not in err


def with_flag():
    table = make_table(classes=2)
    return table.assign(flag=(table.kind == "k1") * (table.index % 7 > 0) * 1, a=table.a / 9)


@pytest.mark.parametrize("mistake", [lambda t: t.flag + 1, lambda t: t.flag.where(t.index < 15)])
def test_another_coding_and_a_lacking_column_are_refused_and_warned_of(run, mistake):
    model = fit(run, table := with_flag())
    assert not on(run, "predict", table)[1]
    wrong = table.assign(flag=mistake, site=table.index)  # no site can be judged alone
    assert "flag" in on(run, "predict", wrong, status=1)[1]
    assert json.loads(on(run, "check", wrong, "--json", status=3)[0])["sites"][-1]["refused"]
    with pytest.warns(kdg.ShiftWarning, match="flag"):
        model.predict(wrong)


def test_a_column_fixed_in_each_site_or_lacking_at_one_is_no_mistake(run):
    table = with_flag()
    table["tesla"] = table.site.map({"s0": 1.5, "s1": 1.5, "s2": 3})
    table["flag"] = table.flag.where(table.site != "s0")
    fit(run, table)
    assert "warning" not in on(run, "predict", table)[1]
    on(run, "check", table)


def test_counts_in_another_normalisation_are_refused(run):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    rates = rng.uniform(0.2, 0.8, (2, 40))[y]

    def logged(depth, total):
        counts = rng.poisson(depth * rates)
        return pd.DataFrame(np.log1p(counts * total / depth)).add_prefix("g")

    fit(run, logged(1, 5).assign(kind=y, site=np.arange(300) % 3))
    on(run, "predict", logged(2, 5))
    assert "normalisation" in on(run, "predict", logged(1, 1), status=1)[1]


def test_fit_and_info_give_coverage_by_class_and_no_ids_give_no_sets(run):
    fit(run, table := make_table(300).assign(kind=lambda t: t.kind.where(t.index > 5, "rare")))
    found = json.loads(run("info", "m.kdg", "--json")[0])["held_out"]["by_class"]
    assert found.pop("rare") == {"coverage": 1, "rows": 6, "always": True}
    assert all(0.9 <= own["coverage"] < 0.95 for own in found.values())
    assert "rare always in the set" in run("info", "m.kdg")[0]
    with warnings.catch_warnings(action="ignore"):
        kdg.save(kdg.AutoRegressor().fit(table[FEATURES][:60], table.a[:60]), "m.kdg")
    assert "without domain ids" in run("info", "m.kdg")[0]
    assert "--domain" in run("predict", "m.kdg", "absent.csv", "--interval=0.9", status=1)[1]


def test_a_domain_column_that_is_there_twice_does_not_stop_predict(run):
    model = fit(run, table := make_table())
    out, _ = on(run, "predict", table[[*FEATURES, "site", "site"]])
    assert_array_equal(parse(out).prediction, model.predict(table))


def test_info_gives_the_spread_of_coverage(run):
    model = fit(run, table := make_table())
    shares = sorted(model[-1].model_.seen.held_out.coverage_by_domain(0.9))
    facts = json.loads(run("info", "m.kdg", "--json")[0])["held_out"]
    assert [facts["lowest"], facts["median"], facts["highest"]] == shares
    assert f"3 held-out sites: lowest {shares[0]:.0%}" in run("info", "m.kdg")[0]
    fit(run, table.assign(site="only"), "marginal")
    assert "no site could be held out" in run("info", "m.kdg")[0]
    assert not json.loads(run("info", "m.kdg", "--json")[0])["held_out"]["whole_domains"]
    assert json.loads(run("info", OLD / "model.kdg", "--json")[0])["held_out"] is None


def test_check_reports_each_site_as_the_library_does(run, monkeypatch):
    name, site = "<i>c&", '<script>"'
    table = make_table().rename(columns={"c": name})
    model = fit(run, table)
    table.loc[table.site == "s1", [name, "site"]] = 50.0, site
    monkeypatch.setattr(limits, "CHUNK_CELLS", 200)
    found = json.loads(on(run, "check", table, "--json", "--report=r.html", status=3)[0])["sites"]
    assert {each["site"]: each["alarm"] for each in found} == {"s0": False, site: True, "s2": False}
    for each in found:
        rows = table[table.site == each["site"]]
        expected, columns = kdg.shift_report(model, rows), pd.DataFrame(each["columns"])
        assert_allclose(columns.set_index("name").loc[list(expected.index)], expected, atol=1e-9)
        assert (each["rows"], each["novel"]) == (len(rows), np.mean(kdg.novelty(model, rows) > 1))
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 6
    assert "&lt;i&gt;c&amp; is 50 in every row" in page
    assert name not in page
    assert "<script" not in page
    ordinary = table[table.site == "s0"].drop(columns="site")
    assert on(run, "check", ordinary)[0].startswith(f"All rows: {len(ordinary)} rows.")


def test_check_takes_gaps_that_a_model_from_python_would_refuse(run):
    table = make_table()
    mda = kdg.MDA(calibration="domains").fit(table[FEATURES], table.kind, groups=table.site)
    kdg.save(mda, "m.kdg")
    out, _ = on(run, "check", table.assign(b=np.nan), "--report=r.html")
    assert "No verdict" in out
    assert "b is missing in 100%" in out


def test_samples_are_bounded_and_do_not_depend_on_the_chunks(monkeypatch):
    monkeypatch.setattr(site_samples, "_MOST_CELLS", 3000)
    rows = pd.DataFrame({"row": np.arange(30_000)})
    names = (rows.row // 1000).astype(str).to_numpy(object)
    found = []
    for size in (700, 30_000):
        drawn = site_samples.Samples(500, 1)
        for start in range(0, len(rows), size):
            drawn.add(rows[start : start + size], names[start : start + size])
        found.append([(site, n, X.row.tolist()) for site, n, X in drawn])
    assert found[0] == found[1]
    assert [(n, len(kept)) for _, n, kept in found[0]] == [(1000, 128)] * 23 + [(7000, 128)]
    assert np.mean(found[0][3][2]) == pytest.approx(3500, abs=100)


@pytest.mark.skipif(not HEART.exists(), reason="needs the heart table under KERNELDG_DATA")
@pytest.mark.parametrize(
    ("sources", "status"), [("cleveland hungarian", 3), ("hungarian va", 0), ("switzerland", 3)]
)
def test_check_exposes_the_heart_hospitals_faults(run, sources, status):
    table = pd.read_csv(HEART, dtype=str).rename(columns={"disease": "kind", "hospital": "site"})
    fit(run, table[table.site.isin(sources.split())])
    found = json.loads(on(run, "check", table, "--json", status=status)[0])["sites"]

    def having(words):
        return {each["site"] for each in found if any(n.startswith(words) for n in each["notes"])}

    assert having("chol is 0 in every row") == {"switzerland"}
    assert having("ca is missing") == {"hungarian", "switzerland", "va"}


def test_check_says_why_each_unread_column_was_left_out(run):
    table = make_table(60).assign(flat=1.0, patient_id=lambda rows: "P" + rows.site)
    fit(run, table, "kfd")
    assert json.loads(on(run, "check", table, "--json")[0])["notes"] == [
        "Not read by the model, as empty or constant in training: 'flat'.",
        "Not read by the model, as identifiers in training: 'patient_id'.",
        "The file has labels in 'kind', which this check does not use. `kerneldg evaluate` scores "
        "the model on them.",
    ]


def test_info_does_not_take_small_sites_for_sets_that_hold_everything(run):
    table = make_table(120).assign(site=np.arange(120) % 15)
    assert not kdg.predict_set(fit(run, table, "kfd"), table[FEATURES]).all()
    assert "none had 10 held-out rows" in run("info", "m.kdg")[0]
