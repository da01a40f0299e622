"""Screening refuses no clean real table, and takes no feature from one."""

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kerneldg as kdg
from kerneldg._estimators.preprocessing import disclosure, screening
from kerneldg._tables.chunks import ReadOptions
from kerneldg._tables.training import Roles, read_training

DATA = Path(os.environ.get("KERNELDG_DATA", "absent"))
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="needs the data under KERNELDG_DATA")
MOST_ROWS, MOST_WRITTEN = 20_000, 200_000  # cells; a larger set is screened without a file


@pytest.mark.parametrize("path", sorted(DATA.glob("*.npz")), ids=lambda path: path.stem)
def test_a_clean_set_keeps_its_rows_and_features(path, tmp_path):
    with np.load(path) as stored:
        X, y, site = stored["X"], stored["y"], stored["domain"]
        names = stored.get("feature_names", [f"x{j}" for j in range(X.shape[1])])
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:MOST_ROWS])
    X, y, site = pd.DataFrame(X[rows].astype(float), columns=names), y[rows], site[rows]
    continuous = y.dtype.kind == "f"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Site .* another unit")  # a site may well differ so
        if X.size <= MOST_WRITTEN:
            X.assign(y=y, site=site).to_csv(file := tmp_path / "t.csv", index=False)
            read = read_training([file], Roles("y", "site", continuous=continuous), ReadOptions()).X
        else:
            y, site = y if continuous else y.astype(str).astype(object), site.astype(str)
            assert not screening.unlabelled(y, "y").any()
            if not continuous:
                screening.refuse_false_classes(y, site, "y")
            read = screening.screen_features(X, y, site, "y", (), ())
    assert read.shape == X.shape
    encoder = kdg.TableEncoder().fit(read)
    assert set(encoder.withheld_.values()) <= {disclosure.FEW_VALUES}
    assert len(encoder.transform(read)) == len(y)


@pytest.mark.filterwarnings("ignore:No header found", "ignore:Column .* has 0, which lies apart")
@pytest.mark.parametrize(
    ("name", "roles"), [("heart.csv", Roles("disease", "hospital")), ("heart", Roles("last"))]
)
def test_each_hospital_is_read_by_an_encoder_of_the_others(name, roles):
    data = read_training([DATA / "files" / name], roles, ReadOptions())
    assert data.X.shape == (920, 13)
    for site in set(data.groups):
        own = data.groups == site
        assert np.isfinite(kdg.TableEncoder().fit(data.X[~own]).transform(data.X[own])).all()
