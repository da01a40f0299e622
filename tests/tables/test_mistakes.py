"""Screening. Warnings are errors, so clean data draw none."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from kerneldg._base.mistakes import check_classes
from kerneldg._cli.main import main
from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.training import Roles, read_training

rng = np.random.default_rng(0)
N = 120
AGE, RATING = rng.integers(20, 80, N), rng.integers(1, 6, N)
X, y, SITE = rng.normal(size=(N, 2)), np.arange(N) % 2, np.arange(N) % 3


TABLE = pd.DataFrame({"a": X[:, 0], "b": 20 + X[:, 1] + y, "y": y, "site": SITE}).round(3)
ROW = np.arange(N)


@pytest.fixture
def read(tmp_path):
    """Reads TABLE with other columns."""

    def run(columns, **roles):
        TABLE.assign(**columns).to_csv(tmp_path / "t.csv", index=False)
        return read_training([tmp_path / "t.csv"], Roles("y", "site", **roles), ReadOptions())

    return run


def column(values, *added):
    return pd.DataFrame({"v": [*values, *added]})


@pytest.mark.parametrize(
    ("values", "code"), [(AGE, 999), (X[:, 0], -999.25), (X[:12, 0], -32768), (RATING, 9998)]
)
def test_a_long_code_is_missing(values, code):
    blank = kdg.TableEncoder().fit(column(values, np.nan))
    expected = blank.transform(column(values, np.nan))
    with pytest.warns(UserWarning, match=f"{code}, which lies apart and is read as missing"):
        at_fit = kdg.TableEncoder().fit_transform(column(values, code))
    with pytest.warns(UserWarning, match="read as missing"):
        alone = blank.transform(column([code]))
    assert np.array_equal(at_fit, expected)
    assert np.array_equal(alone, expected[-1:])
    assert not kdg.TableEncoder(features=["v"]).fit(column(values, code)).n_missing_


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        *((AGE, [99] * 4), (AGE, [-1]), (RATING, [-9]), (RATING, [98]), (RATING - 1, [77] * 3)),
        (AGE - AGE.min(), [-1] * 20),
    ],
)
def test_a_short_code_has_two_readings(values, codes):
    table = column(values, *codes)
    with pytest.raises(ValueError, match=f"has {codes[0]}.*NaN.*features"):
        kdg.TableEncoder().fit(table)
    assert len(kdg.TableEncoder(features=["v"]).fit_transform(table)) == len(table)


def test_a_short_code_is_a_value_in_rows_that_are_far_in_their_other_columns():
    encoder = kdg.TableEncoder().fit(rows := TABLE[["a", "b"]])
    far = rows[:5].assign(a=-9.0, b=rows.b.max() + 5.1 * rows.b.std())
    assert (encoder.transform(far)[:, 0] < -3).all()
    with pytest.raises(ValueError, match="'a' has -9"):
        encoder.transform(rows[:5].assign(a=-9.0))


def test_a_saved_model_and_its_predictor_read_codes_as_missing(tmp_path):
    model = make_pipeline(kdg.TableEncoder(), kdg.KFD(n_landmarks=8))
    kdg.save(model.fit(TABLE[["a", "b"]], y, kfd__groups=SITE), tmp_path / "m.kdg")
    model = kdg.load(tmp_path / "m.kdg")
    expected = model.predict_proba(np.array([[np.nan, 21]]))
    for served in (model, kdg.predictor(model)):
        with pytest.warns(UserWarning, match="-9999"):
            assert np.allclose(served.predict_proba(np.array([[-9999.0, 21]])), expected)
        with pytest.raises(ValueError, match="'b' has 0"):
            served.predict_proba(np.array([[0.0, 0]]))
    assert set(model[0].code_limits_.ravel()) <= {-7, -8, -9, -1, 0, 77}


def test_mostly_unknown_categories_are_refused_but_one_new_row_is_not():
    encoder = kdg.TableEncoder().fit(column(["yes", "no"] * 10))
    with pytest.raises(ValueError, match=r"'v' has mostly.*'ja'"):
        encoder.transform(column(["ja", "nein"] * 10))
    with pytest.warns(UserWarning, match="not seen"):
        assert not encoder.transform(column(["ja"])).any()
    with pytest.warns(UserWarning, match="not seen"):
        assert not encoder.set_params(features=["v"]).transform(column(["ja"] * 20)).any()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *(("n", ROW + 1), ("n", ROW % 40), ("n", rng.permutation(N)), ("Event #", ROW**2)),
        *(("patient_id", 1000 + ROW // 4), ("Subject", ROW % 6), ("who", [f"a{i}b" for i in ROW])),
    ],
)
def test_ids_are_no_features(read, name, values):
    with pytest.warns(UserWarning, match=f"'{name}' looks like a row id"):
        data = read({name: values})
    assert kdg.TableEncoder().fit_transform(data.X).shape == (N, 2)


@pytest.mark.parametrize(
    "values", [(AGE[:4, None] + np.arange(30)).ravel(), 1990 + ROW % 30, AGE // 50, AGE * 37 + ROW]
)
def test_whole_numbers_that_are_features(read, values):
    assert kdg.TableEncoder().fit(read({"v": values}).X).numeric_ == ["a", "b", "v"]


@pytest.mark.parametrize(
    ("columns", "roles", "cause", "remedy"),
    [
        ({"v": y * RATING}, {}, "--drop v.*--feature v", {"features": ("v",)}),
        ({"v": np.where(y, "Yes", "No")}, {}, "every row's class", {"drop": ("v",)}),
        ({"y": AGE, "v": AGE * 12}, {"continuous": True}, "rescaled", {"features": ("v",)}),
        ({"y": np.where(ROW < 5, -9, AGE)}, {"continuous": True}, "has -9", {"features": ("y",)}),
        ({"y": AGE}, {}, "--task regression", {"categorical": ("y",)}),
        ({"y": np.where(ROW < 5, 99, y)}, {}, "--missing y=99", {"categorical": ("y",)}),
        ({"y": y + 2 * (SITE == 1)}, {}, "'1' shares no class", {"categorical": ("3",)}),
        ({"v": [f"{k} kg" for k in AGE]}, {}, "with a unit", {"categorical": ("v",)}),
        ({"v": [f"2024-01-1{k}" for k in RATING]}, {}, "dates", {"categorical": ("v",)}),
    ],
)
def test_two_readings_are_refused_and_the_option_settles_it(read, columns, roles, cause, remedy):
    with pytest.raises(ValueError, match=cause):
        read(columns, **roles)
    assert len(read(columns, **roles, **remedy).y) == N


def test_a_gate_is_no_copy_of_the_label(read):
    assert read({"y": AGE > 50, "v": AGE}).X.shape == (N, 3)


@pytest.mark.parametrize("gap", ["NA", "Unknown", "-999", "?"])
def test_a_gap_is_no_class(read, gap):
    with pytest.warns(UserWarning, match="read as missing|no label"):
        data = read({"y": np.where(ROW < 7, gap, y.astype(str))})
    assert np.array_equal(data.y.astype(int), y[7:])
    assert np.array_equal(data.X.a, TABLE.a[7:])


def test_spellings_of_a_class_or_site_are_one_but_genotypes_are_not(read):
    with pytest.warns(UserWarning, match="are one"):
        data = read({"y": np.resize(["yes", "no", "yes", "No ", "Yes", "no"], N)})
    assert set(data.y) == {"yes", "no"}
    assert set(read({"y": np.resize(["AA", "Aa", "aa", "aa"], N)}).y) == {"AA", "Aa", "aa"}


def test_a_site_in_another_unit_is_named(read):
    with pytest.warns(UserWarning, match="Site '2' may use another unit in 'b'"):
        read({"b": TABLE.b * np.where(SITE == 2, 2.2, 1)})


def test_an_estimator_refuses_a_coded_or_masked_target():
    with pytest.raises(ValueError, match="-999"):
        kdg.PooledRidgeRegressor().fit(X, np.where(ROW, AGE, -999), SITE)
    with pytest.raises(ValueError, match="masked"):
        kdg.KFD().fit(X, np.ma.masked_array(y, ROW < 3), SITE)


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
    check_classes(list(classes), np.full(len(classes), 50))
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
    assert err.count("warning") == err.count("--feature x") == 1


def test_row_ids_as_domains_on_the_command_line(path):
    with pytest.warns(kdg.DomainWarning, match="--domain"):
        read_training([path], Roles("y", "x"), ReadOptions())
