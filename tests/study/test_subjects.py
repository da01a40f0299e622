"""No subject, and no copy of a row, is on both sides of a fold."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier

import kerneldg as kdg
from kerneldg._cli.main import main
from kerneldg._study.compare import make_fold
from kerneldg._study.design import Design
from kerneldg._study.leaks import refuse_shared_ids, refuse_shared_rows, sharing

SETS = sorted(Path(os.environ.get("KERNELDG_DATA", "absent")).absolute().glob("*.npz"))
PATIENT = np.repeat(np.arange(40), 3)
CROSSED, NESTED = np.tile(list("ABC"), 40), np.array(list("ABC"))[PATIENT % 3]


def visits(site):
    """Three visits of each patient, which are alike. The label cannot be learned."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 6))[PATIENT] + 0.05 * rng.normal(size=(120, 6))
    ids = [f"Pat{i}" for i in PATIENT]
    return pd.DataFrame(X).add_prefix("x").assign(y=PATIENT % 2, site=site, patient_id=ids)


@pytest.mark.parametrize("path", SETS, ids=lambda path: path.stem)
def test_real_ties_pass_and_a_copied_domain_does_not(path):
    with np.load(path) as data:
        X, y, site = data["X"], data["y"], data["domain"].astype(str)
    X, y, site = (part[:: 1 + len(site) // 25_000] for part in (X, y, site))
    refuse_shared_rows(X, y, site)
    names, sizes = np.unique(site, return_counts=True)
    rows = np.append(np.arange(len(y)), np.flatnonzero(site == names[sizes.argmax()]))
    with pytest.raises(ValueError, match="'copy'"):
        refuse_shared_rows(X[rows], y[rows], np.append(site, ["copy"] * sizes.max()))


@pytest.mark.parametrize(
    "change", [np.copy, np.float32, lambda X: X.round(2), lambda X: X[:12]], ids=range(4)
)
@pytest.mark.parametrize(
    "form", [np.array, sparse.csr_array, lambda X: pd.DataFrame(X).reset_index()], ids=range(3)
)
def test_a_copy_is_refused_with_other_labels_ids_or_rounding(change, form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 5))
    copy = change(X[CROSSED == "B"])
    X, site = form(np.vstack([X, copy])), np.append(CROSSED, ["D"] * len(copy))
    with pytest.raises(ValueError, match=f"'B' and 'D' share {len(copy)}\\."):
        kdg.compare({}, X, rng.integers(2, size=len(site)), site)


def test_discrete_rows_and_factorial_designs_pass():
    rng = np.random.default_rng(0)
    for width in range(1, 16):
        X = rng.integers(2, size=(600, width))
        refuse_shared_rows(np.hstack([X, X, X]), X[:, 0], rng.integers(3, size=600))
    grid = np.indices((4, 5, 3)).reshape(3, -1).T
    refuse_shared_rows(
        np.vstack([grid] * 3), np.tile(grid[:, 0] > 1, 3), np.repeat(list("ABC"), 60)
    )


def test_shared_ids_are_judged_by_their_rows():
    table, rng = visits(CROSSED), np.random.default_rng(1)
    X, y, noise = table.iloc[:, :6], PATIENT % 2, rng.normal(size=(120, 6))
    assert sharing(PATIENT, X, y, NESTED) == "none"
    assert sharing(PATIENT, X, y, CROSSED) == "same"
    assert sharing(PATIENT, noise, y, CROSSED) == "numbered"
    assert sharing(PATIENT, np.sort(noise, axis=0)[:, :1], y, CROSSED) == "numbered"
    rows = (np.append(np.arange(119), 0), noise, y, CROSSED)
    with pytest.raises(ValueError, match=r"1 id in more.*subjects=.*only drop it"):
        refuse_shared_ids("mrn", *rows)
    refuse_shared_ids("mrn", *rows, waived=True)
    refuse_shared_ids("barcode", *rows)
    with pytest.raises(ValueError, match=r"'patient_id' has 40 ids.*alike"):
        kdg.compare({}, X.assign(patient_id=PATIENT), y, CROSSED)


@pytest.mark.parametrize(
    ("site", "n_scored"),
    [
        (None, 120),
        (NESTED, 120),
        (NESTED == "A", 120),
        (np.append(CROSSED[:9], NESTED[9:]), 120),
        (CROSSED, 40),
    ],
)
def test_no_fold_parts_a_subject(site, n_scored):
    X = np.column_stack([PATIENT, np.random.default_rng(0).normal(size=120)])
    design, scored = Design.read(X, PATIENT % 2, site, None, "classification", None, PATIENT), []
    for held_out in design.deal(None, 0):
        fold = make_fold(design, held_out, None)
        ((batch, rows),) = fold.held_out
        scored += rows.tolist()
        assert not set(batch[:, 0]) & set(fold.X[:, 0])
        assert len(set(fold.X[:, 0])) >= 13
        assert len(set(fold.ids)) > 1
        assert pd.Series(fold.ids).groupby(fold.X[:, 0]).nunique().max() == 1
    assert len(set(scored)) == len(scored) == n_scored


def test_subjects_who_span_domains_cannot_be_recognised():
    X, methods = visits(CROSSED).iloc[:, :6], {"prior": DummyClassifier()}
    result = kdg.compare(methods, X, PATIENT % 2, CROSSED, subjects=PATIENT, importances=True)
    assert result.mean.max() < 0.75
    assert len(result.predictions("prior")) == 40
    assert "40 of 120 rows" in result.notes[0]


def test_the_commands_hold_out_subjects_of_one_site(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    visits("A").drop(columns="site").to_csv("t.csv", index=False)
    roles = ["t.csv", "--label", "y", "--subject", "patient_id"]
    assert main(["compare", *roles, "--methods", "mda", "--json", "--report", "r.html"]) == 0
    study = json.loads(capsys.readouterr().out)
    assert len(study["domains"]) == 5
    assert "folds of whole subjects" in study["notes"][0]
    assert main(["fit", *roles, "--method", "mda", "-o", "m.kdg"]) == 0
    assert "held-out subjects" in capsys.readouterr().err
    model = kdg.load("m.kdg")
    assert not model[-1].model_.seen.held_out.whole_domains
    assert kdg.predict_set(model, visits("A").iloc[:, :6]).sum(axis=1).mean() > 1.5
    assert b"Pat17" not in Path("m.kdg").read_bytes() + Path("r.html").read_bytes()


@pytest.mark.parametrize("more", [[], ["--drop", "patient_id"]])
def test_fit_refuses_subjects_at_two_sites(more, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    visits(CROSSED).to_csv("t.csv", index=False)
    assert main(["fit", "t.csv", "--label", "y", "--domain", "site", "-o", "m.kdg", *more]) == 1
    assert "--subject 'patient_id'" in capsys.readouterr().err
