"""From FCS files to frequencies, against the library."""

import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import kerneldg as kdg
from helpers import sites
from kerneldg._cli.main import main

flowio = pytest.importorskip("flowio")

LOGS, GATES, DONORS = sites(240, d=3)
DYES = (150 * np.sinh(LOGS)).round()
DETECTORS, MARKERS = ["FL1-A", "FL2-A", "FL3-A"], ["CD3", "CD4", "CD8"]
FIT = "fit train --label gate --method mda --arcsinh 150 -o m.kdg"


def write(path, dyes, gates=None, *, spill=0.25, detectors=DETECTORS, markers=MARKERS):
    """The first dye also lights the second detector."""
    seen = dyes + np.outer(dyes[:, 0], [0, spill or 0, 0])
    columns = {"Time": np.arange(len(dyes)), **dict(zip(detectors, seen.T, strict=True))}
    columns |= {} if gates is None else {"gate": gates}
    matrix = {"SPILLOVER": f"2,{detectors[0]},{detectors[1]},1,{spill},0,1"} if spill else None
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "wb") as file:
        events = np.column_stack([*columns.values()]).ravel()
        flowio.create_fcs(file, events, [*columns], ["", *markers, ""][: len(columns)], matrix)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for donor in range(3):
        own = donor == DONORS
        write(f"train/d{donor}.fcs", DYES[own], GATES[own], spill=(donor + 1) / 8)

    def run(line, status=0):
        code = main(line.split())
        out, err = capsys.readouterr()
        assert code == status, err
        return out, err

    return run


def parse(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False)


def test_files_give_the_python_calls_answers(run):
    run(f"{FIT} --compensate")
    order = np.argsort(DONORS, kind="stable")
    X = np.arcsinh(DYES[order] / 150)
    plain = make_pipeline(kdg.TableEncoder(), kdg.MDA(calibration="domains"))
    plain.fit(X, GATES[order], mda__groups=DONORS[order])
    cells = parse(run("predict m.kdg train --frequencies f.csv")[0])
    assert cells.file.tolist() == [f"d{donor}.fcs" for donor in DONORS[order]]
    assert_array_equal(cells.prediction, plain.predict(X))
    assert_allclose(cells.filter(like="probability"), plain.predict_proba(X), atol=1e-6)
    table, counts = pd.read_csv("f.csv"), pd.crosstab(cells.file, cells.prediction)
    assert list(table) == ["sample", "class", "count", "share"]
    assert_array_equal(table.pivot(index="sample", columns="class", values="count"), counts)
    assert_allclose(table.share, counts.div(counts.sum(axis=1), axis=0).to_numpy().ravel())
    assert run("predict m.kdg train --frequencies -")[0] == Path("f.csv").read_text()
    assert "file" not in parse(run("predict m.kdg train/d0.fcs")[0])
    assert list(parse(run("transform m.kdg train")[0]))[:2] == ["file", "feature_1"]


def test_compensation_is_remembered(run):
    run(f"{FIT} --compensate")
    write("spilled.fcs", DYES, spill=0.5)
    write("clean.fcs", DYES, spill=None)
    pd.DataFrame(DYES, columns=MARKERS).to_csv("clean.csv", index=False)
    expected = parse(run("predict m.kdg spilled.fcs")[0])
    for name in ("clean.fcs", "clean.csv"):
        for command in ("predict", "check"):
            assert f"{name} cannot be compensated" in run(f"{command} m.kdg {name}", 1)[1]
        pd.testing.assert_frame_equal(
            parse(run(f"predict m.kdg {name} --no-compensate")[0]), expected
        )
    info = run("info m.kdg")[0]
    assert all(fact in info for fact in ("spillover", "arcsinh(x / 150)", "FL1-A (CD3)"))


def test_another_panel_in_training_and_in_prediction(run):
    run(f"{FIT} --compensate")
    expected, own = parse(run("predict m.kdg train")[0]), DONORS == 2
    write("train/d2.fcs", DYES[own, ::-1], GATES[own], markers=MARKERS[::-1])
    pd.testing.assert_frame_equal(parse(run("predict m.kdg train")[0]), expected)
    assert "'CD3' is read from 'FL3-A'" in run(f"{FIT} --compensate")[1]
    pd.testing.assert_frame_equal(parse(run("predict m.kdg train")[0]), expected, atol=1e-6)


def test_time_is_a_feature_only_if_asked_for(run):
    run(f"{FIT} --drop cd4")
    assert kdg.load("m.kdg")[0].numeric_ == ["FL1-A", "FL3-A"]
    assert parse(run("predict m.kdg train/d0.fcs --keep time")[0]).Time[5] == 5
    run("fit train/d0.fcs --label 5 --use-time --method mda -o m.kdg")
    assert kdg.load("m.kdg")[0].numeric_ == ["Time", *DETECTORS]


def test_each_file_has_its_own_alarm_and_its_unassigned(run):
    run(FIT)
    for name, gain in {"a": 1, "b": 1e4, "c": 1, "d": 1e4}.items():
        write(f"new/{name}.fcs", DYES * [1, 1, gain] + [0, 0, 100 * (gain - 1)])
    out, err = run("predict m.kdg new --allow-shift --unassigned --frequencies f.csv")
    warned = [line.split()[1] for line in err.splitlines() if line.startswith("warning")]
    assert warned == [f"{Path('new', name)}.fcs:" for name in "bd"]
    cells, table = parse(out), pd.read_csv("f.csv")
    left = table[table["class"] == "unassigned"]
    assert_array_equal(left["count"], (cells.prediction == "").groupby(cells.file).sum())
    assert (left.share > 0.5).tolist() == [False, True, False, True]
    assert_allclose(table.groupby("sample").share.sum(), 1)
    (site,) = json.loads(run("check m.kdg new/b.fcs --json", status=3)[0])["sites"]
    assert site["alarm"]


def test_frequencies_of_sites_within_tables(run):
    table = pd.DataFrame(DYES, columns=MARKERS).assign(donor=DONORS)
    table.assign(gate=np.array(["B", "T", "unassigned"])[GATES]).to_csv("a.csv", index=False)
    table.to_csv("b.csv", index=False)
    run("fit a.csv --label gate --domain donor --arcsinh 150 --method mda -o m.kdg")
    one = parse(run("predict m.kdg a.csv --unassigned --frequencies -")[0])
    assert one["class"][:4].tolist() == ["B", "T", "unassigned", "(unassigned)"]
    assert_array_equal(one.groupby("sample")["count"].sum(), np.bincount(DONORS))
    both = parse(run("predict m.kdg a.csv b.csv --frequencies -")[0])
    assert set(both["sample"]) == {f"{name}.csv: {donor}" for name in "ab" for donor in range(3)}


def test_refusals_write_nothing(run):
    run(FIT)
    assert "both name" in run("predict m.kdg train -o f.csv --frequencies f.csv", 1)[1]
    assert "also an input" in run("predict m.kdg train --frequencies train/d1.fcs", 1)[1]
    write("train/d3.fcs", DYES, detectors=[*"ABC"], markers=[*"XYZ"])
    assert "d3.fcs has no column" in run("predict m.kdg train -o p.csv --frequencies f.csv", 1)[1]
    assert not list(Path().glob("*.csv"))


def test_memory_does_not_grow_with_the_files(run):
    run(FIT)
    peaks = []
    for count in (2, 2, 8):
        for i in range(count):
            write(f"new/{i}.fcs", np.tile(DYES, (20, 1)))
        tracemalloc.start()
        run("predict m.kdg new --frequencies -")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2 * 20 * DYES.nbytes
