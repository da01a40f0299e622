"""The shift report, against statistics worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneldg as kdg
from helpers import sites

X, Y, SITE = sites(n=300)
NAMES = ["a", "b", "c", "d"]
MOVED = X * [1, 1, 1, 4] + [0, 40, 0, 0]


def as_polars(table):
    return pytest.importorskip("polars").DataFrame(table.to_dict("list"))


def fitted(X, *steps):
    mda = kdg.MDA(calibration="domains")
    if not steps:
        return mda.fit(X, Y, groups=SITE)
    return make_pipeline(*steps, mda).fit(X, Y, mda__groups=SITE)


def frame(X):
    return pd.DataFrame(X, columns=NAMES)


@pytest.mark.parametrize(
    ("convert", "steps"),
    [
        (np.asarray, ()),
        (frame, ()),
        (frame, (StandardScaler(),)),
        (lambda X: as_polars(frame(X)), (StandardScaler(),)),
        (sparse.csr_array, ()),
        (sparse.csr_array, (StandardScaler(with_mean=False),)),
    ],
)
def test_location_and_spread_are_in_the_sources_deviations(convert, steps):
    model = fitted(convert(X), *steps)
    names = NAMES if hasattr(convert(X), "columns") else [f"column{j}" for j in range(1, 5)]
    report = kdg.shift_report(model, convert(MOVED))
    table = report.to_frame().loc[names]
    assert_allclose(table.location, (MOVED.mean(0) - X.mean(0)) / X.std(0), atol=1e-9)
    assert_allclose(table.spread, [1, 1, 1, 4])
    assert report.index[:2] == (names[1], names[3])
    assert (table["shift"] > 1).tolist() == [False, True, False, True]


def test_gaps_that_the_model_does_not_fill_are_left_out():
    new = X.copy()
    new[:180, 2] = np.nan
    report = kdg.shift_report(fitted(frame(X), StandardScaler()), frame(new))
    assert report["c", "gaps"] == pytest.approx(0.6)
    assert report["c", "spread"] == pytest.approx(X[180:, 2].std() / X[:, 2].std())


@pytest.mark.parametrize("convert", [pd.DataFrame, as_polars])
def test_an_encoders_columns_keep_their_names_gaps_and_categories(convert):
    row = np.arange(300)
    table = frame(X + 20).assign(arm=np.array(["left", "right"])[row % 2], lost=np.nan, flat=0)
    table.loc[:29, "a"] = np.nan
    model = fitted(convert(table), kdg.TableEncoder())
    new = table.assign(
        b=0.0, c=np.where(row < 75, 0, table.c), arm=np.where(row < 120, "up", "left")
    )
    new.loc[:239, "a"] = np.nan
    report = kdg.shift_report(model, convert(new))
    assert sorted(report.index) == ["a", "arm", "b", "c", "d"]
    assert report.index[-1] == "d"
    found = report["a", "gaps"], report["a", "source gaps"], report["arm", "unseen"]
    assert found == pytest.approx((0.8, 0.1, 0.4))
    assert sorted(note.split(",")[0].split(".")[0] for note in report.notes[:-1]) == [
        "a is missing in 80% of the rows",
        "arm has 'up' in 40% of the rows",
        "b is 0 in every row that has it",
        "c is 0 in 25% of the rows that have it",
        "flat is 0 in every row that has it",
        "lost is missing in 100% of the rows",
    ]


def test_the_sources_own_rare_categories_and_zero_counts_are_no_shift():
    counts = np.random.default_rng(0).geometric(0.15, 300) - 1
    table = frame(X).assign(town=[f"t{i % 30}" for i in range(300)], visits=counts)
    report = kdg.shift_report(fitted(table, kdg.TableEncoder(max_categories=3)), table)
    assert report["town", "unseen"] == pytest.approx(0.9)
    assert report.values[:, 0].max() < 1
    assert len(report.notes) == 1


def test_a_model_that_is_not_calibrated_says_to_refit():
    with pytest.raises(NotFittedError, match="calibration='domains'"):
        kdg.shift_report(kdg.MDA(calibration=None).fit(X, Y, groups=SITE), X)
