"""Likely mistakes draw a warning with the remedy. Warnings are errors, so clean data draw none."""

import numpy as np
import pandas as pd
import pytest

import kerneldg as kdg
from kerneldg._base.mistakes import warn_of_labels
from kerneldg._cli.main import main
from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.training import Roles, read_training

rng = np.random.default_rng(0)
N = 120
AGE, RATING = rng.integers(20, 80, N), rng.integers(1, 6, N)
X, y, SITE = rng.normal(size=(N, 2)), np.arange(N) % 2, np.arange(N) % 3


def column(values, *added):
    return pd.DataFrame({"v": [*values, *added]})


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (AGE, [999]),
        (AGE, [99] * 4),
        (AGE, [-1]),
        (RATING, [-9]),
        (RATING, [99]),
        (X[:, 0], [-999.25]),
        (X[:6, 0], [-32768]),
        (AGE - AGE.min(), [-1] * 20),
    ],
)
def test_a_gap_code_among_measurements(values, codes):
    with pytest.warns(UserWarning, match=f"--missing v={codes[0]}"):
        kdg.TableEncoder().fit(column(values, *codes))


@pytest.mark.parametrize("with_scale", [True, False])
def test_a_gap_code_first_seen_in_one_new_row(with_scale):
    encoder = kdg.TableEncoder(with_scale=with_scale).fit(column(AGE))
    with pytest.warns(UserWarning, match="--missing v=-999"):
        encoder.transform(column([-999]))


@pytest.mark.parametrize(
    "values", [np.arange(100), np.arange(N) % 3 - 1, np.arange(N) % 15 - 1, np.linspace(-1, 1, N)]
)
def test_the_same_numbers_as_ordinary_values(values):
    assert kdg.TableEncoder().fit_transform(column(values)).shape == (len(values), 1)


@pytest.mark.parametrize(
    "classes",
    [
        *(["-", "ill", "well"], ["0", "1", "None"], [-9, 0, 1], [1, 2, 99], ["a", "b", "?"]),
        ["ill", "well", "Missing"],
    ],
)
def test_a_gap_as_a_label(classes):
    with pytest.warns(UserWarning, match="marks a gap"):
        kdg.KFD().fit(X, np.resize(classes, N), np.arange(N) % 2)


@pytest.mark.parametrize(
    "classes", [["-", "+"], ["none", "mild"], [-1, 0, 1], range(100), range(1, 32)]
)
def test_ordinary_labels(classes, recwarn):
    warn_of_labels(list(classes), 5000)
    assert not recwarn


def test_a_measurement_as_the_label():
    with pytest.warns(UserWarning, match="like a measurement"):
        kdg.KFD().fit(X, AGE, SITE)


def test_row_ids_as_domains_but_not_pairs():
    with pytest.warns(kdg.DomainWarning, match="row ids"):
        kdg.SCA().fit(X, y, np.minimum(np.arange(N), 100))
    assert len(kdg.SCA().fit(X, y, np.arange(N) // 2).domains_) == N // 2


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = {"blood fat": np.where(SITE, AGE, 0), "kids": RATING - 1, "y": y, "site": SITE}
    pd.DataFrame(table).assign(x=X[:, 0]).to_csv("t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.mark.parametrize("entry", ["blood fat=0", "Blood Fat=0.0", "1=0"])
def test_missing_may_target_one_column(path, entry):
    data = read_training([path], Roles("y", "site"), ReadOptions(missing=(entry,)))
    assert data.X.isna().sum().tolist() == [N // 3, 0, 0]


def test_missing_for_an_unknown_column_is_reported(path):
    with pytest.warns(UserWarning, match="no column is named 'fat'"):
        read_training([path], Roles("y", "site"), ReadOptions(missing=("fat=0",)))


def test_the_commands_keep_a_columns_gap_and_warn_of_a_new_one(path, capsys):
    roles = ["--label=y", "--domain=site", "--missing", "1=0"]
    main(["fit", "t.csv", *roles, "--method=kfd", "-o", "m.kdg"])
    path.write_text("kids,x,blood fat\n0,1,0\n0,1,\n,1,\n0,9999,50\n")
    capsys.readouterr()
    main(["predict", "m.kdg", "t.csv"])
    out, err = capsys.readouterr()
    _, zero, empty, no_kids, _ = out.splitlines()
    assert zero == empty != no_kids
    assert err.count("warning") == err.count("--missing x=9999") == 1


def test_row_ids_as_domains_on_the_command_line(path):
    with pytest.warns(kdg.DomainWarning, match="--domain"):
        read_training([path], Roles("y", "x"), ReadOptions())
