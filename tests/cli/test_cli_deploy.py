"""From the winner of `kerneldg compare` to a saved model."""

import re
import shlex
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import kerneldg as kdg
from kerneldg._cli.main import main
from kerneldg._cli.methods import how_to_deploy

DATA = ["data.csv", "--label", "y", "--domain", "site"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = np.random.default_rng(0).normal(size=(90, 3))
    frame = pd.DataFrame(X).add_prefix("x").assign(y=X @ [1, 2, 3], site=np.arange(90) % 3)
    frame.to_csv("data.csv", index=False)
    return frame


def test_the_advice_fits_the_winner(capsys):
    task, score = ["--task", "regression"], "neg_mean_absolute_error"
    assert main(["compare", *DATA, *task, "--methods", "dica", "--scoring", score]) == 0
    (options,) = re.findall(r"To deploy pooled ridge, .* with (.*)\.", capsys.readouterr().out)
    assert main(["fit", *DATA, *task, *shlex.split(options), "-o", "model.kdg"]) == 0
    model = kdg.load("model.kdg")[-1]
    assert (type(model), model.scoring) == (kdg.PooledRidgeRegressor, score)


def test_the_advice_names_the_best_that_can_be_saved():
    names = ["mda", "pooled 1-NN", "pooled SVM"]
    result = SimpleNamespace(
        methods=names, baselines=names[1:], mean=[0.5, 0.9, 0.7], best=names[1]
    )
    (line,) = how_to_deploy(result, "f1", "very ill")
    assert line.startswith("pooled 1-NN cannot be saved. To deploy pooled SVM")
    assert line.endswith(
        "--method svm --keep-training-data --param scoring=f1 --param 'pos_label=very ill'."
    )
    result.best = "mda"
    assert how_to_deploy(result, None, None) == []


def test_a_positive_class_may_look_like_a_number(table):
    table.assign(y=1 + (table.y > 0)).to_csv("data.csv", index=False)
    options = shlex.split("--method svm --param scoring=f1 --param pos_label=2 --param C=3")
    assert main(["fit", *DATA, *options, "--keep-training-data", "-o", "model.kdg"]) == 0
    assert kdg.load("model.kdg")[-1].C_ == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--method ridge", "needs --task regression"),
        ("--task regression --method svm", "has auto, dica, ridge"),
        ("--task regression --method dica --param target=classes", "Use --task"),
        ("--task regression --method ridge --param scoring=accuracy", "cannot score this y"),
    ],
)
def test_a_method_must_suit_the_task(options, message, capsys):
    assert main(["fit", *DATA, *options.split(), "-o", "model.kdg"]) != 0
    assert message in capsys.readouterr().err
