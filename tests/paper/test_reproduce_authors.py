"""`kerneldg reproduce authors`."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat
from scipy.spatial.distance import cdist

from kerneldg._cli.main import main
from kerneldg._paper.matfiles import read_authors
from kerneldg._paper.synthetic import largest_mean

AUTHORS = Path(os.environ.get("KERNELDG_DATA", "absent")) / "files" / "mda_authors"
LABELS = np.repeat([1, 2, 3], 8)
RAW = [np.random.default_rng(s).normal(size=(24, 2)) + LABELS[:, None] + s for s in range(5)]
CENTERED = [X - X.mean(axis=0) for X in RAW]
DOMAINS = [np.column_stack([X, LABELS]) for X in CENTERED]


def cells(matrices):
    array = np.empty((1, len(matrices)), dtype=object)
    for i, matrix in enumerate(matrices):
        array[0, i] = matrix
    return array


def run(folder, capsys, variables, *options):
    savemat(folder / "data.mat", variables)
    status = main(["reproduce", "authors", str(folder / "data.mat"), "--no-progress", *options])
    return status, "".join(capsys.readouterr())


def figure(text, label):
    return float(next(line for line in text.splitlines() if line.startswith(label)).split()[-2])


@pytest.mark.parametrize(("rows", "options"), [(CENTERED, []), (RAW, ["--uncentered"])])
def test_two_domains_train_and_the_fifth_tests(tmp_path, capsys, rows, options):
    variables = {
        "XY_cell": cells(DOMAINS),
        "X_cl": cells(np.split(np.vstack(RAW), 15)),
        "Y_cl": cells(np.split(np.tile(LABELS, 5)[:, None], 15)),
    }
    status, text = run(tmp_path, capsys, variables, "--methods", "1nn", "mda", "--quick", *options)
    nearest = cdist(rows[4], np.vstack(rows[:2])).argmin(axis=1)
    assert status == 0
    assert figure(text, "1NN") == round(100 * np.mean(LABELS[nearest % 24] == LABELS), 1)
    largest = np.abs(np.mean(rows, axis=1)).max()
    assert figure(text, "largest") == pytest.approx(largest, rel=0.05, abs=1e-14)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"XY_cell": DOMAINS[0]}, "no cell array 'XY_cell'"),
        ({"XY_cell": cells(DOMAINS[:3])}, "3 domains"),
        ({"XY_cell": cells([*DOMAINS[:4], DOMAINS[4] * np.nan])}, "'XY_cell{5}' contains NaN"),
        ({"XY_cell": cells([*DOMAINS[:4], RAW[4]])}, "the same two or more features"),
        ({"XY_cell": cells([part[:, ::-1] for part in DOMAINS])}, "not whole numbers"),
    ],
)
def test_another_layout_is_refused(tmp_path, capsys, variables, message):
    status, text = run(tmp_path, capsys, variables)
    assert status == 1
    assert message in text


@pytest.mark.skipif(not AUTHORS.exists(), reason="needs the authors' files under KERNELDG_DATA")
@pytest.mark.parametrize("name", ["data.mat", "data2.mat"])
def test_the_authors_centred_each_domain(name):
    data, raw = (read_authors(AUTHORS / name, 5, uncentered=flag) for flag in (False, True))
    assert largest_mean(data) < 1e-15
    assert largest_mean(raw) > 0.1
    assert_array_equal(data.y, raw.y)
    for domain in range(1, 6):
        rows = raw.X[raw.domain == domain]
        assert_allclose(data.X[data.domain == domain], rows - rows.mean(axis=0), atol=1e-14)
