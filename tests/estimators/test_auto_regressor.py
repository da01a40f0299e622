"""AutoRegressor at sites that it has not seen."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from kerneldg._cli.main import main
from kerneldg._holdout import landmarks

rng = np.random.default_rng(0)
site = np.arange(1500) % 15
X = rng.normal(size=(1500, 8)) + 0.2 * rng.normal(size=(15, 8))[site]
NOISE = 0.3 * rng.normal(size=1500)
y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + NOISE
seen = site < 6


def fit(target, rows=X, **weights):
    return kdg.AutoRegressor().fit(rows[seen], target[seen], site[seen], **weights)


def error(model, target, rows=X):
    return np.sqrt(np.mean((model.predict(rows[~seen]) - target[~seen]) ** 2))


@pytest.fixture(scope="module")
def model():
    return fit(y)


def test_it_finds_an_interaction_among_idle_columns(model):
    assert error(model, y) < 0.5 * y.std()
    assert_allclose(model.weights_.sum(), 1)
    assert model.summary()["mean", "held-out RMSE"] == pytest.approx(y[seen].std(), rel=0.05)


def test_a_linear_target_is_met_to_its_noise_in_any_units():
    rows, target = X * 10.0 ** np.arange(8), X @ np.arange(8) + NOISE
    assert error(fit(target, rows), target, rows) < 0.32


def test_where_only_the_site_decides_it_stays_near_the_mean():
    marked = X + 3 * rng.normal(size=(15, 8))[site]
    target = rng.normal(size=15)[site] + NOISE
    with pytest.warns(kdg.ShiftWarning):
        predictions = fit(target, marked).predict(marked[~seen] + 30)
    assert np.ptp(predictions) < 0.5 * np.ptp(target)


def test_intervals_cover_what_they_say_and_are_nested(model):
    (lower, upper), half = model.predict_interval(X[~seen]).T, model.predict_interval(X[~seen], 0.5)
    assert 0.87 < np.mean((lower <= y[~seen]) & (y[~seen] <= upper)) < 0.96
    assert (lower < half[:, 0]).all()
    assert_allclose(half.mean(axis=1), model.predict(X[~seen]))
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(X, 90)


def test_the_unit_of_the_target_only_rescales_the_answers(model):
    assert_allclose(
        fit(1e6 + 1024 * y).predict(X[:20]), 1e6 + 1024 * model.predict(X[:20]), atol=30
    )


def test_weights_say_which_rows_to_follow():
    trusted = np.arange(1500) % 2 == 0
    mixed = np.where(trusted, X[:, 0], -X[:, 0])
    assert error(fit(mixed, sample_weight=np.where(trusted, 1, 1e-3)[seen]), X[:, 0]) < 0.05


def test_large_data_is_weighed_on_a_sample(model, monkeypatch):
    monkeypatch.setattr(landmarks, "_SAMPLE_ROWS", (500, 500))
    sampled = fit(y)
    assert sampled.model_.seen.held_out.n_rows == 500
    assert error(sampled, y) < 1.1 * error(model, y)


def test_it_is_saved_and_exported_with_its_encoder(tmp_path):
    table = pd.DataFrame(X[:200, :3], columns=list("abc")).mask(X[:200, 3:6] > 1.5)
    pipeline = make_pipeline(kdg.TableEncoder(), kdg.AutoRegressor())
    pipeline.fit(table, y[:200], autoregressor__groups=site[:200])
    kdg.save(pipeline, tmp_path / "m.kdg")
    loaded = kdg.load(tmp_path / "m.kdg")
    assert_array_equal(kdg.predict_interval(loaded, table), kdg.predict_interval(pipeline, table))
    assert_array_equal(kdg.novelty(loaded, table), kdg.novelty(pipeline, table))
    session = pytest.importorskip("onnxruntime").InferenceSession(
        kdg.to_onnx(loaded).SerializeToString()
    )
    assert_allclose(
        session.run(None, {"X": table.to_numpy()})[0].ravel(), loaded.predict(table), atol=1e-9
    )


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X[:150, :3], columns=list("abc")).assign(y=y[:150], site=site[:150])
    table.assign(kind=np.where(y[:150] > 0, "high", "low")).to_csv("data.csv", index=False)
    table.to_csv("german.csv", index=False, sep=";", decimal=",")

    def run(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize("method", ["auto", "dica"])
def test_regression_on_the_command_line(run, method):
    out, _ = run(
        f"fit german.csv --label y --domain site --task regression --method {method} -o m.kdg"
    )
    assert "150 rows" in out
    assert "90% ranges" in out
    written = pd.read_csv(io.StringIO(run("predict m.kdg data.csv --interval 0.8").out))
    assert list(written) == ["prediction", "lower", "upper"]
    assert_allclose(
        written[["lower", "upper"]],
        kdg.predict_interval(kdg.load("m.kdg"), pd.read_csv("data.csv"), 0.8),
    )
    assert np.corrcoef(written.prediction, y[:150])[0, 1] > 0.7
    assert "see --interval" in run("predict m.kdg data.csv --sets 0.9", 1).err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label y", "pass --task regression"),
        ("--label kind --task regression", "leave out --task regression"),
        ("--label y --task regression --method mda", "--task regression has auto, dica"),
        ("--label y --task regression --class-weight balanced", "needs classes"),
        ("--label kind --method kfd --param alpha=1", "kfd has bandwidth, "),
        ("--label kind --method mda --param beta=much", "beta must be"),
    ],
)
def test_options_that_do_not_fit_are_named(run, options, message):
    assert message in run(f"fit data.csv --domain site {options} -o m.kdg", 1).err


def test_parameters_reach_the_method(run):
    given = "--param kernel=laplacian --param n-landmarks=None --param alphas=10,1e2"
    given += " --keep-training-data"
    run(f"fit data.csv --label kind --domain site --method mdacv {given} -o m.kdg")
    fitted = kdg.load("m.kdg")[-1]
    assert (fitted.kernel, fitted.n_landmarks, fitted.alphas) == ("laplacian", None, (10, 100.0))
