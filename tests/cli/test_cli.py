"""The command line, against the library called by hand."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.metrics import make_scorer, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import kerneldg as kdg
from helpers import sites
from kerneldg._cli.main import main
from kerneldg._cli.methods import METHODS
from kerneldg._tables import limits

ROLES = ("--label", "kind", "--domain", "site")
FEATURES = ["a", "b", "c", "d"]


def damp(z):
    return np.where(abs(z) > 2, np.sign(z) * (2 + np.log(np.maximum(abs(z) - 1, 1))), z)


def middle(values):
    """The mean of the middle 10 or 11 values, or a median that 10 share."""
    if np.sum(values == np.median(values)) >= 10:
        return np.median(values)
    cut = (len(values) - 10) // 2
    return np.sort(values)[cut : len(values) - cut].mean()


def preparation():
    steps = SimpleImputer(strategy=middle), StandardScaler(), FunctionTransformer(damp)
    return make_pipeline(*steps)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A table with gaps, saved as data.csv in the current folder."""
    monkeypatch.chdir(tmp_path)
    X, y, groups = sites(n=72)
    X[::7, 1] = np.nan
    table = pd.DataFrame(X, columns=FEATURES)
    table = table.assign(kind=[f"0{label}" for label in y], site=[f"s{site}" for site in groups])
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    table.to_csv("data.csv", index=False)
    return table


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        assert code == status, err
        return out, err

    return run


@pytest.fixture
def model(table, run):
    """What model.kdg in the current folder should equal."""
    run("fit", "data.csv", *ROLES, "--method", "mda", "-o", "model.kdg")
    steps = preparation().fit(table[FEATURES])
    mda = kdg.MDA(calibration="domains").fit(
        steps.transform(table[FEATURES]), table.kind, groups=table.site
    )
    return make_pipeline(steps, mda)


def parse(text):
    return pd.read_csv(io.StringIO(text), dtype={"prediction": str, "id": str})


def test_compare_learns_the_preparation_in_each_fold(table, run):
    out, _ = run("compare", "data.csv", *ROLES, "--methods=mda,KFD", "--json", "--report=r.html")
    expected = kdg.compare(
        {"mda": kdg.MDA(), "kfd": kdg.KFD()},
        table[FEATURES],
        table.kind,
        table.site,
        preprocessor=preparation(),
    )
    result = json.loads(out)
    assert [method["scores"] for method in result["methods"].values()] == expected.scores.tolist()
    assert "11 missing numbers" in result["preprocessing"][1]
    assert "11 missing numbers" in Path("r.html").read_text(encoding="utf-8")


def test_predict_streams_rows_in_order_and_matches_columns_by_name(table, model, run, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 100)
    ids = ["=cmd()", *(f"{i:04}" for i in range(71))]
    new = table[FEATURES[::-1]].rename(columns=str.upper).assign(id=ids, other="x")
    new.to_csv("new.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    out, err = run("predict", "model.kdg", "new.csv", "--keep", "id")
    result = parse(out)
    assert list(result) == ["id", "prediction", *(f"probability_0{j}" for j in range(3))]
    assert result.id.tolist() == ["'=cmd()", *ids[1:]]
    assert_array_equal(result.prediction, model.predict(table[FEATURES]))
    assert_allclose(result.iloc[:, 2:], model.predict_proba(table[FEATURES]), atol=1e-9)
    assert not err


def test_transform_and_info(table, model, run):
    out, _ = run("transform", "model.kdg", "data.csv", "-o", "features.tsv")
    assert not out
    features = pd.read_csv("features.tsv", sep="\t")
    assert_allclose(features, model.transform(table[FEATURES]), atol=1e-9)
    facts = json.loads(run("info", "model.kdg", "--json")[0])
    assert facts["training"]["domain_rows"] == table.site.str[1:].value_counts().to_dict()
    assert (facts["method"], facts["numeric"]) == ("MDA", FEATURES)
    assert "72 rows" in run("info", "model.kdg")[0]


@pytest.mark.parametrize("name", [name for name in METHODS if name not in ("mda", "ccsa")])
def test_each_method_predicts_as_in_python(table, run, monkeypatch, name):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 60)
    keep = ["--keep-training-data"] * (
        name in ("svm", "marginal", "multiple-kernel", "exemplar-svm")
    )
    run("fit", "data.csv", *ROLES, "--method", name, *keep, "-o", "model.kdg")
    out, err = run("predict", "model.kdg", "data.csv")
    X = preparation().fit_transform(table[FEATURES])
    estimator = kdg.load("model.kdg")[-1]
    assert type(estimator) is getattr(kdg, METHODS[name])
    together = name in ("marginal", "multiple-kernel")
    expected = estimator.predict(X, table.site) if together else estimator.predict(X)
    assert_array_equal(parse(out).prediction, expected)
    assert ("taken as 3 sites" in err) == together
    assert ("no probabilities" in err) != hasattr(estimator, "predict_proba")
    if not hasattr(estimator, "transform"):
        assert "cannot transform" in run("transform", "model.kdg", "data.csv", status=1)[1]


def test_files_without_headers_and_a_gap_code(table, model, run):
    Path("sites").mkdir()
    for site, rows in table.groupby("site"):
        rows[["kind", *FEATURES]].to_csv(
            f"sites/{site}.csv", header=False, index=False, na_rep="-9"
        )
    run("fit", "sites", "--label", "1", "--missing=-9", "--method", "mda", "-o", "sites.kdg")
    table[FEATURES].to_csv("new.csv", header=False, index=False, na_rep="-9")
    result = parse(run("predict", "sites.kdg", "new.csv")[0])
    assert_allclose(result.iloc[:, 1:], model.predict_proba(table[FEATURES]), atol=1e-9)


def test_a_model_saved_from_python(table, run):
    X = table[FEATURES].fillna(0).to_numpy()
    mda = kdg.MDA().fit(X, table.kind, groups=table.site)
    kdg.save(mda, "bare.kdg")
    np.savez("new.npz", X=X)
    assert_array_equal(parse(run("predict", "bare.kdg", "new.npz")[0]).prediction, mda.predict(X))


@pytest.mark.parametrize("first", ["passthrough", None, StandardScaler()])
def test_a_pipeline_with_idle_steps_and_pandas_output(table, run, first):
    X = table[["a", "c"]]
    model = make_pipeline(first, kdg.MDA(), "passthrough").set_output(transform="pandas")
    kdg.save(model.fit(X, table.kind, mda__groups=table.site), "model.kdg")
    assert_allclose(parse(run("transform", "model.kdg", "data.csv")[0]), model.transform(X))
    assert json.loads(run("info", "model.kdg", "--json")[0])["method"] == "MDA"


def test_an_encoder_alone_only_transforms(table, run):
    encoder = kdg.TableEncoder(table.columns[-1:]).fit(table[["a", "site"]])
    kdg.save(encoder, "model.kdg")
    assert_allclose(parse(run("transform", "model.kdg", "data.csv")[0]), encoder.transform(table))
    assert "holds TableEncoder, which" in run("predict", "model.kdg", "data.csv", status=1)[1]


def test_a_barely_varying_column_does_not_swamp_a_new_site(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    X, y, angle = kdg.datasets.load_rotated_digits()
    table, seen = pd.DataFrame(X).add_prefix("pixel").assign(kind=y, site=angle), angle != 60
    table[seen].to_csv("data.csv", index=False)
    table[~seen].to_csv("new.csv", index=False)

    def predictions(*options):
        run("fit", "data.csv", *ROLES, "--method=mda", *options, "-o", "model.kdg")
        return parse(run("predict", "model.kdg", "new.csv")[0]).prediction.astype(int)

    X = X[:, np.count_nonzero(X[seen], axis=0) >= 3]  # the others would describe single rows
    unscaled = kdg.MDA().fit(X[seen], y[seen], angle[seen]).predict(X[~seen])
    assert_array_equal(predictions("--no-scale"), unscaled)
    assert np.mean(predictions() == y[~seen]) > 0.7  # plain standardising gets 39%
    # Exact fits, as the landmarks' seed moves each score by a point or two.
    exact = kdg.MDA(n_landmarks=None).fit(X[seen], y[seen], angle[seen]).score(X[~seen], y[~seen])
    damped = predictions("--param=n_landmarks=none", "--keep-training-data")
    assert np.mean(damped == y[~seen]) > exact - 0.05


def test_scores_that_single_out_a_class(table, run):
    table["kind"] = np.where(table.kind == "00", "ill", "well")
    table.to_csv("data.csv", index=False)
    command = "compare", "data.csv", *ROLES, "--methods=mda", "--json", "--scoring"
    assert "--positive, with one of 'ill', 'well'" in run(*command, "recall", status=1)[1]
    result = json.loads(run(*command, "recall", "--positive", "ill")[0])
    expected = kdg.compare(
        {"mda": kdg.MDA()},
        table[FEATURES],
        table.kind == "ill",
        table.site,
        scoring=make_scorer(recall_score, pos_label=True),
        preprocessor=preparation(),
    )
    assert result["methods"]["mda"]["scores"] == expected.scores[0].tolist()
    assert (result["scoring"], result["notes"][0]) == ("recall", "The positive class is 'ill'.")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("fit data.csv --label kinds --domain site -o m", 1, "nearest name is 'kind'"),
        ("fit data.csv --label kind -o m", 1, "--domain"),
        ("fit data.csv --label kind --domain site -o ./data.csv", 1, "also an input"),
        ("fit data.csv --label kind --domain site -o no/m", 1, "does not exist"),
        ("fit data.csv --domain site -o m", 2, "--label"),
        ("fit data.csv --label kind --domain site --encoding x -o m", 1, "not a known"),
        ("compare absent.csv --label kind --domain site", 1, "absent.csv does not exist"),
        ("compare data.csv --label a --domain site --missing 0", 1, "not a measurement"),
        ("compare data.csv --label kind --methods mda,cigd", 2, "Did you mean cidg"),
        ("compare data.csv --label kind --domain site --scoring f1", 1, "Try f1_macro"),
        ("compare data.csv --label kind --domain site --scoring acuracy", 1, "mean accuracy?"),
        (
            "compare data.csv --label kind --domain site --positive 00",
            1,
            "--positive needs a label",
        ),
        (
            "compare data.csv --label kind --domain site --methods marginal --scoring neg_log_loss",
            1,
            "needs predict_proba, which 'marginal' lacks",
        ),
        ("predict data.csv model.kdg", 1, "data.csv"),
        ("predict model.kdg data.csv -o model.kdg", 1, "also an input"),
        ("predict model.kdg data.csv -o out.xlsx", 1, "CSV or TSV"),
        ("predict model.kdg data.csv --keep sight", 1, "nearest name is 'site'"),
        ("info absent.kdg", 1, "absent.kdg"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_no_file(model, run, command, status, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = run(*command.split(), status=status)
    assert not out
    assert err.splitlines()[-1].startswith("kerneldg: error: ")
    assert message in err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_bad_row_late_in_a_file_leaves_the_old_output(model, run, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_CELLS", 60)
    Path("new.csv").write_text(Path("data.csv").read_text() + "1,2,high,4,00,s0\n")
    Path("out.csv").write_text("prediction\nold\n")
    _, err = run("predict", "model.kdg", "new.csv", "-o", "out.csv", status=1)
    assert "line 74, column 'c'" in err
    assert Path("out.csv").read_text() == "prediction\nold\n"


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "kerneldg", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"sklearn", "pandas", "scipy"}
    assert "kerneldg compare data.csv" in done.stdout


@pytest.mark.filterwarnings("ignore::kerneldg.ShiftWarning")  # one hospital is mostly novel
def test_the_heart_table_gives_what_its_arrays_do(run):
    folder = Path(os.environ.get("KERNELDG_DATA", "no data"))
    if not (folder / "files/heart.csv").exists():
        pytest.skip("KERNELDG_DATA does not name a folder with files/heart.csv")
    arguments = ("--label", "disease", "--domain", "hospital", "--methods", "mda", "--json")
    result = json.loads(run("compare", folder / "files/heart.csv", *arguments)[0])
    with np.load(folder / "heart.npz") as heart:
        X, y, site = heart["X"], heart["y"], heart["domain"]
    scores = []
    for seen in (site != name for name in np.unique(site)):
        steps = preparation().fit(X[seen])
        mda = kdg.MDA().fit(steps.transform(X[seen]), y[seen], groups=site[seen])
        scores.append(mda.score(steps.transform(X[~seen]), y[~seen]))
    assert result["methods"]["mda"]["scores"] == scores
