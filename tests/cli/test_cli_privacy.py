"""The commands neither give data away nor destroy it."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from helpers import sites
from kerneldg._base.writing import replacing
from kerneldg._cli.main import main
from stored_models import STORED

ROLES = "--label y --domain site"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")


def run(line):
    return main(line.split())


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Saved as t.csv, beside its model m.kdg."""
    monkeypatch.chdir(tmp_path)
    X, y, site = sites(60, 3)
    table = pd.DataFrame(X, columns=list("abc")).assign(y=y, site=[f"MRN{s}" for s in site])
    table.to_csv("t.csv", index=False)
    before = os.umask(0o022)
    Path("t.csv").chmod(0o644)
    assert run(f"fit t.csv {ROLES} --method kfd -o m.kdg --keep-training-data") == 0
    yield table
    os.umask(before)


@pytest.mark.parametrize(
    "options",
    [
        *(f"--method {name}" for name in ("svm", "marginal", "multiple-kernel", "exemplar-svm")),
        *(
            f"--method mda --param {p}"
            for p in ("n_landmarks=none", "formulation=paper", "head=1nn")
        ),
    ],
)
def test_fit_refuses_a_model_of_rows_before_it_reads(options, capsys):
    assert run(f"fit absent.csv {ROLES} {options} -o new.kdg") == 1
    error = capsys.readouterr().err
    assert "averages" in error
    assert "--keep-training-data" in error


def test_fit_refuses_a_few_rows(table, capsys):
    table.sample(9, random_state=0).to_csv("few.csv", index=False)
    assert run(f"fit few.csv {ROLES} --method logistic -o new.kdg") == 1
    assert "fewer than 10" in capsys.readouterr().err


def test_info_says_what_a_file_holds(table, capsys):
    assert run(f"fit t.csv {ROLES} --method kfd -o new.kdg") == 0
    assert b"MRN" not in Path("new.kdg").read_bytes()
    capsys.readouterr()
    run("info new.kdg --json")
    facts = json.loads(capsys.readouterr().out)
    assert facts["training_data"] == []
    assert facts["training"]["domain_rows"] == {
        str(i): n for i, n in enumerate(table.groupby("site").size())
    }
    for path, words in [
        ("new.kdg", "no training row"),
        ("m.kdg", "the domains' names"),
        (STORED / "command-43f3ff6" / "model.kdg", "training rows"),
    ]:
        main(["info", str(path)])
        assert words in capsys.readouterr().out


WRITERS = [
    f"fit t.csv {ROLES} --method kfd --keep-training-data -o",
    "export m.kdg --keep-training-data -o",
    "predict m.kdg t.csv --keep site --sets 0.9 -o",
    "predict m.kdg t.csv --frequencies",
    "transform m.kdg t.csv --keep site -o",
    "check m.kdg t.csv --report",
    f"compare t.csv {ROLES} --methods kfd --report",
    f"compare t.csv {ROLES} --methods kfd --predictions",
]


@posix
def test_each_output_replaces_only_its_own_kind_and_is_as_private_as_its_inputs(capsys):
    pytest.importorskip("onnx")
    data = Path("t.csv").read_bytes()
    for path in ("t.csv", "m.kdg"):
        Path(path).chmod(0o640)
    outputs = {command: Path(f"out{i}") for i, command in enumerate(WRITERS)}
    for command, path in outputs.items():
        path.write_bytes(data)
        assert run(f"{command} {path}") == 1
        assert path.read_bytes() == data
        assert run(f"{command} {path} --overwrite") == 0
        assert path.stat().st_mode & 0o777 == 0o640, command
    for command in WRITERS:
        for writer, path in outputs.items():
            capsys.readouterr()
            assert run(f"{command} {path}") == (writer != command), (command, writer)
            assert ("--overwrite" in capsys.readouterr().err) == (writer != command)


@pytest.mark.parametrize(
    ("command", "header", "replaced"),
    [
        ("predict", "a,b,c,prediction", False),
        ("predict", "id,prediction", False),
        ("predict --keep site", "site,prediction", True),
        ("predict", "site,prediction,probability_0,probability_1", True),
        ("predict", "a,b,c,prediction,probability_0,probability_1", False),
        ("predict", "prediction,probability_0,probability_1,my notes", False),
        ("transform", "id,feature_1,feature_2", False),
        ("transform", "feature_1,feature_2,y", False),
        ("transform", "feature_1,feature_2", True),
    ],
)
def test_a_table_does_not_pass_for_an_earlier_output(command, header, replaced):
    Path("out.csv").write_text(before := f"{header}\n1,2\n")
    assert run(f"{command} m.kdg t.csv -o out.csv") == (not replaced)
    assert (Path("out.csv").read_text() != before) == replaced


@pytest.mark.parametrize("name", ["p.h5ad", "p.FCS", "p.xlsx", "p.csv.zst", "p.dta"])
def test_csv_is_not_written_under_another_formats_name(name, capsys):
    assert run(f"transform m.kdg t.csv -o {name} --overwrite") == 1
    assert "CSV or TSV" in capsys.readouterr().err


def test_vectors_replace_ours_but_not_another_programs_results():
    assert run("vectors -o v") == run("vectors -o v") == 0
    np.savetxt("v/balanced/X.csv", np.ones((36, 3)), delimiter=",")
    assert run("vectors -o v") == 1
    assert run("vectors -o v --overwrite") == 0


@posix
def test_a_closed_folder_closes_the_output_while_it_is_written():
    Path("ward").mkdir(0o700)
    Path("ward/t.csv").touch(0o644)
    for output, mode in (("out", 0o600), ("ward/out", 0o644)):
        with replacing(output, [Path("t.csv"), Path("ward/t.csv")]) as temporary:
            assert temporary.stat().st_mode & 0o777 == mode
        assert Path(output).stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("inputs", ["ward", "ward/MRN*", "ward/*/t.csv"])
def test_a_report_names_no_patient_and_no_folder(table, inputs):
    patients = table.assign(site=table.site + "x" + table.y.astype(str))
    nested = inputs.endswith("t.csv")
    for name, rows in (table if nested else patients).groupby("site"):
        path = Path("ward", name, "t.csv") if nested else Path("ward", f"{name}.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        rows.drop(columns="site").to_csv(path, index=False)
    files = " ".join(map(str, Path().glob(inputs)))
    Path("clinic").mkdir()
    options = "--methods kfd --max-folds 3 --report=clinic/r.html --predictions clinic/p.csv"
    assert run(f"compare {files} --label y {options}") == 0
    page = Path("clinic/r.html").read_text(encoding="utf-8")
    assert "#1" in page
    assert [word for word in ("MRN", "ward/", ">ward", " ward", "clinic") if word in page] == []
    assert pd.read_csv("clinic/p.csv").domain.str.contains("MRN").all()
