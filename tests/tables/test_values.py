"""A boolean, a number or a date means the same however it is carried."""

import io
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from kerneldg import TableEncoder
from kerneldg._base.text import as_text, meaning
from kerneldg._cli.main import main
from kerneldg._tables import layout
from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.limits import TableError, TableNote
from kerneldg._tables.new_rows import Schema, read_new_rows
from kerneldg._tables.training import Roles, read_training

SAME = [
    [True, np.True_, "TRUE", "true", 1, 1.0, "1.0", "1e0", "+1", Decimal("1.00")],
    [False, "False", 0, -0.0, "0,0"],
    [2.5, "2.50", "2,5", "25E-1", np.float32(2.5)],
    [10**17, 1e17, "1E+17"],
    [
        *(date(2023, 5, 6), datetime(2023, 5, 6), pd.Timestamp("2023-05-06", tz="UTC")),
        *(np.datetime64("2023-05-06", "ns"), "2023-05-06 00:00:00", "2023-05-06T00:00:00.000"),
        *("2023/05/06", "2023-5-6", "6 May 2023", "06-may-2023", "06MAY2023", "May 6, 2023"),
    ],
    [datetime(2023, 5, 6, 7, 30), "2023-05-06T07:30", "2023-05-06 09:30:00+02:00"],
    [datetime(2021, 11, 3, 7, 30), "2021/11/3 7:30", "3 November 2021 07:30:00"],
]


@pytest.mark.parametrize("spellings", SAME, ids=lambda spellings: str(spellings[0]))
def test_every_spelling_finds_the_category_of_every_other(spellings):
    new = pd.DataFrame({"c": pd.Series(spellings, dtype=object)})
    for fitted in spellings:
        encoder = TableEncoder(["c"]).fit(pd.DataFrame({"c": [fitted, "other"]}))
        own = encoder.categories_["c"].index(as_text(fitted))
        assert encoder.transform(new)[:, own].all()


@pytest.mark.parametrize(
    ("a", "b"),
    [
        *[("007", "7"), (str(2**60), str(2**60 + 1)), ("1,000", "1"), ("2023-02-30", "2023-03-02")],
        *[("05/06/2023", "2023-05-06"), ("05/06/2023", "2023-06-05")],
        *[("6 lot 2023", "06 lot 2023"), ("2023/13/1", "2023-13-01")],
    ],
)
def test_different_values_stay_apart(a, b):
    assert meaning(a) != meaning(b)


def test_an_encoder_merges_spellings_but_not_codes():
    table = pd.DataFrame({"a": ["TRUE", "true", "0", "False"], "v": ["3.1", "3.10", "3.1", "4"]})
    kept = TableEncoder(["a", "v"]).fit(table).categories_
    assert kept == {"a": ["0", "TRUE"], "v": ["3.1", "3.10", "4"]}


def test_booleans_serve_in_a_column_of_zeros_and_ones():
    encoder = TableEncoder(with_scale=False).fit(pd.DataFrame({"a": [0, 1, 1]}))
    new = pd.DataFrame({"a": ["FALSE", "true", "", "0.0"]})
    assert encoder.transform(new).ravel().tolist() == [0, 1, 1, 0]
    with pytest.raises(ValueError, match="must hold numbers"):
        encoder.transform(pd.DataFrame({"a": ["TRUE", "61"]}))


def test_training_files_may_spell_differently(tmp_path):
    first, second = tmp_path / "r.csv", tmp_path / "spss.csv"
    first.write_text("day,ill,fed,dose\n2023-05-06,TRUE,TRUE,0.5\n2023-05-07,FALSE,FALSE,2\n")
    second.write_text("day,ill,fed,dose\n2023-05-07T00:00,1.0,0,0.50\n2023-05-06 00:00,0,1,2.0\n")
    data = read_training([first, second], Roles("ill", "day", (), ("dose",)), ReadOptions())
    assert data.y.tolist() == ["TRUE", "FALSE", "TRUE", "FALSE"]
    assert data.groups.tolist() == ["2023-05-06", "2023-05-07", "2023-05-07", "2023-05-06"]
    assert data.X.to_dict("list") == {"fed": [1, 0, 0, 1], "dose": ["0.5", "2", "0.5", "2"]}


def test_new_rows_may_spell_differently(tmp_path):
    path, schema = tmp_path / "new.csv", Schema(["fed"], [], ["fed", "at"], True, None, "at")
    path.write_text("fed,at\nTrue,4\nfalse,4.0\n1,04\n")
    (rows,) = read_new_rows(path, schema, ReadOptions(), ids=True)
    assert rows.X["fed"].tolist() == [1, 0, 1]
    assert rows.groups.tolist() == ["4", "4", "04"]
    path.write_text("fed,at\nTrue,4\n37.5,4\n")
    with pytest.raises(TableError, match="'True' is not a number"):
        list(read_new_rows(path, schema, ReadOptions()))


def test_a_model_from_parquet_predicts_the_same_from_text(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    i = np.arange(24)
    day = pd.Timestamp("2023-05-06") + pd.to_timedelta(i % 2, "D")
    table = pd.DataFrame({"day": day, "fed": i % 4 < 2, "y": i % 4, "site": i // 8})
    table.to_parquet("t.parquet")
    text = table.assign(day=day.strftime("%Y-%m-%dT%H:%M"), fed=table.fed * 1.0)
    text.to_csv("t.csv", index=False)
    main(["fit", "t.parquet", "--label=y", "--domain=site", "--method=kfd", "-o", "m.kdg"])
    capsys.readouterr()
    main(["predict", "m.kdg", "t.csv"])
    out, err = capsys.readouterr()
    assert_array_equal(pd.read_csv(io.StringIO(out)).prediction, table.y)
    assert "warning" not in err


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(("sep", "mark"), [(",", "."), (";", ",")])
def test_a_wide_table_keeps_each_columns_own_reading(tmp_path, sep, mark, transpose):
    rng = np.random.default_rng(0)
    clean = pd.DataFrame(rng.integers(0, 50, (8, 3100)).astype(float)).add_prefix("g")
    clean["g3050"] += 0.5  # the only decimal mark
    clean.iloc[2, [5, 6, 7]] = np.nan
    clean.insert(9, "arm", ["left; upper, arm", "right"] * 4)
    written = clean.map(lambda cell: as_text(cell).replace(".", mark))
    written.iloc[2, [5, 6, 7]] = ["NA", "n.a.", "-7"]
    written = written.assign(y=list("ab") * 4, site=list("ppqq") * 2).rename(index="s{}".format)
    path, options = tmp_path / "t.csv", ReadOptions(transpose=transpose, missing=("g7=-7",))
    (written.T if transpose else written).to_csv(path, sep=sep)
    with pytest.warns(TableNote):
        X = read_training([path], Roles("y", "site"), options).X
    pd.testing.assert_frame_equal(X, clean)


def test_a_short_row_of_a_wide_table_is_reported_with_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "SAMPLE_ROWS", 3)
    rows = [[f"g{j}" for j in range(3100)], *[["1.5"] * 3100] * 5, ["2"] * 3099]
    (path := tmp_path / "t.csv").write_text("\n".join(map(",".join, rows)))
    with pytest.raises(TableError, match="line 7 has 3,099 fields"):
        read_training([path], Roles("g0", "g1"), ReadOptions())
