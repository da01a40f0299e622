"""The public functions on arrays, `show_config` and the command line."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import KernelCenterer

import kerneldg
from kerneldg import center_gram, gram, median_bandwidth, reference, scatter_matrices
from kerneldg._base import native

X, X_NEW = np.split(np.random.default_rng(0).normal(size=(70, 4)), [50])
K = reference.gram(X)
LABELS, DOMAINS = np.arange(50) % 3, np.arange(50) % 4


def assert_close(actual, expected, tolerance=1e-12):
    assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("case", ["balanced", "unbalanced"])
def test_golden_files(case):
    with np.load(Path(__file__).parents[1] / "golden" / f"{case}.npz") as golden:
        raw = gram(golden["X"])
        assert_close(median_bandwidth(golden["X"]), golden["bandwidth"])
        assert_close(raw, golden["K"])
        assert_close(center_gram(raw), golden["K_centered"])
        matrices = scatter_matrices(raw, golden["y"], golden["domain"])
        for name in "GFPQ":
            assert_close(getattr(matrices, name), golden[name])


@pytest.mark.parametrize(
    ("kernel", "theirs"),
    [
        ("rbf", {"gamma": 1 / 18}),
        ("laplacian", {"gamma": 1 / 3}),
        ("linear", {}),
        ("polynomial", {"gamma": 1 / 18, "degree": 4, "coef0": 0.5}),
    ],
)
def test_gram_matches_scikit_learn(kernel, theirs):
    for rows in [(X,), (X_NEW, X)]:
        actual = gram(*rows, kernel=kernel, bandwidth=3, degree=4, coef0=0.5)
        assert_close(actual, pairwise_kernels(*rows, metric=kernel, **theirs))


@pytest.mark.parametrize("offset", [0, 1e8, 1.7e9])
@pytest.mark.parametrize("factor", [1, 1e-6, 1e6])
@pytest.mark.parametrize(("kernel", "metric"), [("rbf", "sqeuclidean"), ("laplacian", "cityblock")])
def test_gram_matches_cdist_at_any_offset_and_scale(kernel, metric, offset, factor):
    train, new = (factor * (rows + np.array([offset, 0, -offset, 0])) for rows in (X, X_NEW))
    median = np.median(pdist(train, metric))
    assert_close(gram(train, kernel=kernel), np.exp(-cdist(train, train, metric) / median))
    assert_close(gram(new, train, kernel=kernel), np.exp(-cdist(new, train, metric) / median))


def test_median_bandwidth_ignores_duplicates():
    rows = [[0], [0], [0], [0], [3], [4]]  # the non-zero distances: 1, four 3s and four 4s
    assert median_bandwidth(rows, kernel="laplacian") == 3
    assert median_bandwidth(rows) == pytest.approx(np.sqrt(9 / 2), rel=1e-15)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        scipy.sparse.csr_matrix,
        scipy.sparse.coo_array,
        *(lambda A, t=t: A.astype(t) for t in (bool, np.uint8, np.float16, ">f8", object)),
    ],
)
def test_gram_takes_any_numeric_container(convert):
    bits = (X > 0).astype(float)
    assert_close(gram(convert(bits)), reference.gram(bits))
    assert_close(gram(convert(bits[:7]), convert(bits)), reference.gram(bits[:7], bits))


def test_the_result_is_float32_only_if_every_input_is():
    single = X.astype(np.float32)
    assert (gram(single).dtype, gram(single, X).dtype) == (np.float32, np.float64)
    assert_close(gram(single), reference.gram(single), 1e-5)
    assert_close(gram(single, X), reference.gram(single, X))


def test_a_precomputed_kernel_is_copied():
    copy = gram(K, kernel="precomputed")
    assert_array_equal(copy, K)
    assert not np.shares_memory(copy, K)
    assert_array_equal(gram(K[:5], X, kernel="precomputed"), K[:5])


@pytest.mark.parametrize("rows", [(X,), (X_NEW, X)])
def test_out_is_filled_and_nothing_around_it(rows):
    padded = np.full((len(rows[0]) + 2, 50), -1.0)
    out = padded[1:-1]
    assert gram(*rows, out=out) is out
    assert_close(out, reference.gram(*rows))
    assert_array_equal(padded[[0, -1]], -1)


@pytest.mark.parametrize(
    "out",
    [
        np.zeros((50, 49)),
        np.zeros((50, 50), np.float32),
        np.zeros((50, 50), order="F"),
        np.frombuffer(bytes(8 * 50 * 50)).reshape(50, 50),
        [[0.0] * 50] * 50,
    ],
    ids=["shape", "dtype", "order", "read-only", "list"],
)
def test_a_wrong_out_is_refused(out):
    with pytest.raises(ValueError, match=r"out must be .* float64 array of shape \(50, 50\)"):
        gram(X, out=out)
    assert not np.any(out)


def test_out_may_not_overwrite_the_rows():
    rows = K.copy()
    with pytest.raises(ValueError, match=r"overlap|share"):
        gram(rows, out=rows)
    assert_array_equal(rows, K)


def test_center_gram_matches_scikit_learn_and_leaves_its_input():
    raw, new = K.copy(), reference.gram(X_NEW, X)
    centerer = KernelCenterer().fit(K)
    assert_close(center_gram(raw), centerer.transform(K))
    assert_close(center_gram(new, raw), centerer.transform(reference.gram(X_NEW, X)))
    assert_array_equal(raw, K)
    assert_array_equal(new, reference.gram(X_NEW, X))


def test_scatter_matrices_take_named_classes_and_domains():
    actual = scatter_matrices(K, np.array(["z", "a", "m"])[LABELS], [f"site {s}" for s in DOMAINS])
    for ours, expected in zip(actual, reference.scatter_matrices(K, LABELS, DOMAINS), strict=True):
        assert_close(ours, expected)


REFUSALS = {
    "kernel must be one of": lambda: gram(X, kernel="cosine"),
    "bandwidth must be a finite number > 0": lambda: gram(X, bandwidth=0),
    "or 'median'; got 'mean'": lambda: gram(X, bandwidth="mean"),
    "bandwidth is out of range": lambda: gram(X.astype(np.float32), bandwidth=1e-60),
    "degree must be an integer": lambda: gram(X, degree=2.5),
    "coef0 must be a finite number >= 0": lambda: gram(X, coef0=-1),
    "n_jobs must be": lambda: gram(X, n_jobs=0),
    "X must be 2-d": lambda: gram(X[0]),
    "with rows and columns": lambda: gram(X[:0]),
    "X must hold real numbers": lambda: gram(X * 1j),
    "Y contains NaN.*Imputer": lambda: gram(X, X * np.nan),
    "X has 3 columns.*call for 4": lambda: gram(X[:, :3], X),
    "X has 4 columns.*call for 50": lambda: gram(X, kernel="precomputed"),
    "linear kernel overflowed": lambda: gram(X * 1e200, kernel="linear"),
    "identical.*two different rows": lambda: median_bandwidth(np.ones((5, 2))),
    "overflow or underflow": lambda: median_bandwidth(X * 1e200),
    "got 'linear'": lambda: median_bandwidth(X, kernel="linear"),
    "K must be a square": lambda: center_gram(K[:5]),
    "K_train must be a symmetric": lambda: center_gram(K, np.tril(K)),
    "K has 5 columns, but K_train has 50": lambda: center_gram(K[:, :5], K),
    "K must be a symmetric": lambda: scatter_matrices(np.tril(K), LABELS, DOMAINS),
    "y has 49 entries": lambda: scatter_matrices(K, LABELS[1:], DOMAINS),
    "groups contains NaN": lambda: scatter_matrices(K, LABELS, DOMAINS * np.nan),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused(message):
    with pytest.raises(ValueError, match=message):
        REFUSALS[message]()


def run_python(*arguments):
    command = [sys.executable, "-W", "error", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_array_functions_load_no_heavy_package():
    script = """
import sys, kerneldg
rows = [[0.0], [1.0], [3.0]]
K = kerneldg.center_gram(kerneldg.gram(rows, bandwidth=kerneldg.median_bandwidth(rows)))
kerneldg.scatter_matrices(K, [0, 1, 1], ["a", "a", "b"])
print(*sys.modules)
"""
    loaded = set(run_python("-c", script).split())
    assert "kerneldg._core" in loaded
    assert not loaded & {"sklearn", "pandas", "matplotlib"}


def test_show_config(capsys):
    kerneldg.show_config()
    shown = {line[:19].strip(): line[19:] for line in capsys.readouterr().out.splitlines()}
    for package in ("kerneldg", "numpy", "scipy", "scikit-learn"):
        assert shown[package] == metadata.version(package)
    assert shown["instruction level"].split()[0] == native.config()["simd"]
    assert {"OpenMP", "Eigen", "BLAS"} <= shown.keys()


def test_the_package_runs_as_a_command():
    assert run_python("-m", "kerneldg", "--version") == f"kerneldg {metadata.version('kerneldg')}\n"


def test_demo_prints_held_out_accuracies(capsys):
    (command,) = metadata.entry_points(group="console_scripts", name="kerneldg")
    assert command.load()(["demo"]) == 0
    header, *lines = capsys.readouterr().out.splitlines()[2:]
    table = {name: np.array(scores, float) for name, *scores in map(str.split, lines)}
    assert header.split() == ["angle", "MDA", "pooled", "1-NN", "pooled", "SVM"]
    assert list(table) == ["0", "15", "30", "45", "60", "mean"]
    mean = table.pop("mean")
    assert_allclose(mean, np.mean(list(table.values()), axis=0), atol=0.1)  # each is rounded

    images, y, angle = kerneldg.datasets.load_rotated_digits()
    seen = angle != 30
    mda = kerneldg.MDA().fit(images[seen], y[seen], groups=angle[seen]).predict(images[~seen])
    nearest = y[seen][reference.nearest_neighbor(images[~seen], images[seen])]
    assert_allclose(table["30"][:2], 100 * np.mean([mda, nearest] == y[~seen], axis=1), atol=0.05)
