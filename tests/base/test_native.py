"""Every C++ routine against the reference, at every instruction level of the machine."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist
from scipy.special import softmax

from kerneldg import reference
from kerneldg._base import native
from kerneldg._model.fields import Writer
from kerneldg._model.heads import LeastSquaresHead, LinearHead, NearestHead
from kerneldg._model.model import Model
from kerneldg._model.schema import MODEL
from kerneldg._model.steps import Expansion

DTYPES = (np.float64, np.float32)
# Errors as a share of the largest value: about 500 and 100 roundings.
TOLERANCE = {np.float64: 1e-13, np.float32: 1e-5}


def around(*edges):
    return sorted({edge + step for edge in edges for step in (-1, 0, 1)})


# Strips hold 3, 4 or 8 rows, panels 6 to 48 columns, and tiles 48 to 768 of either.
SMALL_SIDES = around(2, 4, 6, 8, 12, 24, 48, 96, 192)
# One task spans 1,536 float64 columns, or 3,072 float32 ones.
LARGE_SIDES = around(384, 768, 1536)
DEPTHS = [1, 2, 3, 17, *around(64, 256), 513]


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


LAYOUTS = (
    np.ascontiguousarray,
    np.asfortranarray,
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    lambda X: X[::-1].copy()[::-1],
    read_only,
    unaligned,
)

sides = st.sampled_from(SMALL_SIDES)
depths = st.sampled_from(DEPTHS)
dtypes = st.sampled_from(DTYPES)
layouts = st.sampled_from(LAYOUTS)
seeds = st.integers(0, 2**16)
each_kernel = pytest.mark.parametrize("name", native.KERNELS)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)


def normal(seed, *shapes, dtype=np.float64):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


def kernel_for(name, d, degree=3):
    """A kernel whose values on standard normal rows are far from both 0 and 1."""
    return native.Kernel(name, 1.1 * (d if name == "laplacian" else d**0.5), degree, 0.7)


def expected_gram(kernel, X, Y=None):
    parameters = {"bandwidth": kernel.bandwidth, "degree": kernel.degree, "coef0": kernel.coef0}
    return reference.gram(X, Y, kernel=kernel.name, **parameters)


def assert_close(actual, expected, dtype, scale=None):
    scale = max(1, np.abs(expected).max()) if scale is None else scale
    assert (actual.shape, actual.dtype) == (expected.shape, dtype)
    assert np.abs(actual - expected).max() <= TOLERANCE[dtype] * scale


@each_kernel
@given(n=sides, d=depths, dtype=dtypes, layout=layouts, degree=st.integers(1, 5), seed=seeds)
def test_symmetric_gram(name, n, d, dtype, layout, degree, seed):
    (X,) = normal(seed, (n, d), dtype=dtype)
    kernel = kernel_for(name, d, degree)
    K = kernel.matrix(layout(X), out=np.full((n, n), np.nan, dtype))
    assert_close(K, expected_gram(kernel, X), dtype)
    assert_array_equal(K, K.T)
    if name in ("rbf", "laplacian"):
        assert_array_equal(K.diagonal(), 1)


@each_kernel
@given(n=sides, m=sides, d=depths, dtype=dtypes, layout=layouts, seed=seeds)
def test_cross_gram(name, n, m, d, dtype, layout, seed):
    X, Y = normal(seed, (n, d), (m, d), dtype=dtype)
    kernel = kernel_for(name, d)
    assert_close(kernel.matrix(layout(X), layout(Y)), expected_gram(kernel, X, Y), dtype)


@each_kernel
@given(n=sides, m=sides, d=depths, q=st.integers(1, 7), dtype=dtypes, layout=layouts, seed=seeds)
def test_product(name, n, m, d, q, dtype, layout, seed):
    X, Y, coef = normal(seed, (n, d), (m, d), (m, q), dtype=dtype)
    kernel = kernel_for(name, d)
    actual = kernel.product(layout(X), layout(Y), layout(coef))
    assert_close(actual, expected_gram(kernel, X, Y) @ coef, dtype)


@each_dtype
def test_symmetric_gram_at_every_edge(dtype):
    (X,) = normal(0, (max(LARGE_SIDES), 2), dtype=dtype)
    kernel = kernel_for("rbf", 2)
    expected = expected_gram(kernel, X)
    for n in SMALL_SIDES + LARGE_SIDES:
        assert_close(kernel.matrix(X[:n]), expected[:n, :n], dtype)


@each_kernel
@each_dtype
@pytest.mark.parametrize("d", [3, 65])  # either side of the switch from wide to square tiles
def test_cross_gram_and_product_at_every_edge(name, dtype, d):
    X, Y, coef = normal(0, (9, d), (3073, d), (3073, 4), dtype=dtype)
    kernel = kernel_for(name, d)
    K = expected_gram(kernel, X, Y)
    for m in SMALL_SIDES + LARGE_SIDES + around(3072):
        assert_close(kernel.matrix(X, Y[:m]), K[:, :m], dtype)
        assert_close(kernel.matrix(Y[:m], X), K[:, :m].T, dtype)
        assert_close(kernel.product(X, Y[:m], coef[:m]), K[:, :m] @ coef[:m], dtype)
        assert_close(kernel.product(Y[:m], X, coef[:9]), K[:, :m].T @ coef[:9], dtype)


def test_product_over_several_chunks_of_rows():
    X, Y, coef = normal(0, (2**15 + 1, 3), (5, 3), (5, 2))
    kernel = kernel_for("rbf", 3)
    K = expected_gram(kernel, Y, X).T
    assert_close(kernel.product(X, Y, coef), K @ coef, np.float64)
    assert_close(native.Kernel("precomputed").product(K, Y, coef), K @ coef, np.float64)


def test_origin_is_subtracted_before_the_products():
    X, origin = normal(0, (50, 257), 257)
    X, origin = X + 1e8, origin + 1e8
    actual = native.Kernel("linear", origin=origin).matrix(X)
    assert_close(actual, reference.gram(X - origin, kernel="linear"), np.float64)


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
@given(n=sides, d=depths, dtype=dtypes, size=st.sampled_from([1e2, 1e8, 1e30]), seed=seeds)
def test_an_outlier_costs_the_other_rows_no_accuracy(name, n, d, dtype, size, seed):
    X, Y, coef = normal(seed, (5, d), (n + 2, d), (n + 2, 2), dtype=dtype)
    X[0] *= size
    Y[seed % len(Y)] *= size
    kernel = kernel_for(name, d)
    K = expected_gram(kernel, X, Y)
    assert_close(kernel.matrix(Y), expected_gram(kernel, Y), dtype)
    assert_close(kernel.matrix(X, Y), K, dtype)
    assert_close(kernel.product(X, Y, coef), K @ coef, dtype)


@pytest.mark.parametrize(("dtype", "gap"), [(np.float64, 1e6), (np.float32, 1e2)])
def test_a_far_cluster_loses_no_more_than_the_rounding_of_its_rows(dtype, gap):
    # Expanding the squared distance into products would lose eps * gap**2.
    (X,) = normal(0, (200, 3), dtype=dtype)
    X[150:] += gap
    kernel = kernel_for("rbf", 3)
    error = np.abs(kernel.matrix(X) - expected_gram(kernel, X)).max()
    assert error <= np.finfo(dtype).eps * gap


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
@given(n=sides, d=depths, dtype=dtypes, layout=layouts, ties=st.booleans(), seed=seeds)
@example(n=768, d=1, dtype=np.float64, layout=np.asfortranarray, ties=True, seed=0)
@example(n=384, d=2, dtype=np.float32, layout=read_only, ties=False, seed=0)
def test_median(name, n, d, dtype, layout, ties, seed):
    (X,) = normal(seed, (n + 1, d), dtype=dtype)
    if ties:
        X = X.round()
        X[: n // 2] = X[0]
    X[-1] = 1e6  # an outlier, which also makes sure that two rows differ
    expected = reference.median_bandwidth(X, kernel=name)
    assert native.median_bandwidth(layout(X), name) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("ties", [False, True])
def test_median_of_more_distances_than_are_kept_at_once(ties):
    (X,) = normal(0, (2400, 2))
    X = np.sign(X) if ties else X
    distances = pdist(X, "cityblock")
    expected = np.median(distances[distances > 0])
    assert native.median_bandwidth(X, "laplacian", 1) == pytest.approx(expected, rel=1e-13)


@given(n=sides, m=sides, d=depths, dtype=dtypes, layout=layouts, seed=seeds)
def test_nearest_neighbor(n, m, d, dtype, layout, seed):
    # Small integers have exact distances in either precision, so every tie is a true one.
    X, Y = (1e6 + (3 * A).round() for A in normal(seed, (n, d), (m, d), dtype=dtype))
    actual = native.nearest_neighbor(layout(X), layout(Y))
    assert_array_equal(actual, reference.nearest_neighbor(X, Y))


@each_dtype
@pytest.mark.parametrize("d", [3, 65])
def test_nearest_neighbor_finds_the_last_row_and_prefers_the_first_copy(dtype, d):
    (Y,) = normal(0, (max(LARGE_SIDES), d), dtype=dtype)
    for m in SMALL_SIDES + LARGE_SIDES:
        nearest = native.nearest_neighbor(Y[[0, m - 1]], np.vstack([Y[:m], Y[:m]]))
        assert_array_equal(nearest, [0, m - 1])


@given(n=sides, m=sides, dtype=dtypes, name=st.sampled_from(native.KERNELS), seed=seeds)
def test_centring(n, m, dtype, name, seed):
    X, X_new = normal(seed, (n, 3), (m, 3))
    kernel = kernel_for(name, 3)
    raw, raw_new = (expected_gram(kernel, A, X).astype(dtype) for A in (X, X_new))
    raw = (raw + raw.T) / 2
    K, K_new = raw.copy(), raw_new.copy()
    means = native.center_gram(K)
    native.center_rows(K_new, means)
    assert_close(means, raw.mean(axis=1, dtype=np.float64), np.float64)
    assert_close(K, reference.center_gram(raw), dtype)
    assert_close(K_new, reference.center_gram(raw_new, raw), dtype)
    assert_array_equal(K, K.T)


@st.composite
def tables(draw):
    """Row counts for each domain and class, with empty and one-row cells."""
    classes = draw(st.integers(1, 4))
    domain = st.lists(st.sampled_from([1, 0, 2, 5, 12]), min_size=classes, max_size=classes)
    return draw(st.lists(domain.filter(any), min_size=1, max_size=5))


@each_dtype
@given(table=tables(), layout=layouts, seed=seeds)
@example(table=[[4, 0], [0, 5]], layout=read_only, seed=0)
@example(table=[[100, 1, 0], [60, 0, 47], [1, 24, 24]], layout=np.asfortranarray, seed=0)
def test_scatter_matrices(dtype, table, layout, seed):
    rng, table = np.random.default_rng(seed), np.array(table)
    cells = rng.permutation(np.repeat(np.arange(table.size), table.ravel()))
    domains, labels = np.divmod(cells, table.shape[1])
    K = reference.gram(rng.normal(size=(len(cells), 2)), bandwidth=1.0).astype(dtype)
    actual = native.scatter_matrices(layout(K), 3 * labels - 2, 7 - domains)
    for matrix, expected in zip(
        actual, reference.scatter_matrices(K, labels, domains), strict=True
    ):
        # A matrix that is zero in exact arithmetic holds squared rounding errors.
        assert_close(matrix, expected, dtype, scale=max(np.abs(expected).max(), 1e-15))
        assert_array_equal(matrix, matrix.T)


@given(
    n=st.sampled_from([1, 31, 33, 257, 1030]),
    count=st.sampled_from([1, 11, 95, 96, 193, 200]),
    extras=st.sampled_from([0, 1, 30]),
    dtype=st.sampled_from([np.float32, np.float64]),
    name=st.sampled_from(native.KERNELS),
    seed=seeds,
)
def test_moments_equal_those_of_the_stored_features(n, count, extras, dtype, name, seed):
    rng = np.random.default_rng(seed)
    rows, landmarks, extra = (
        rng.normal(size=shape).astype(dtype) for shape in ((n, 3), (count, 3), (n, extras))
    )
    shift, cells = rng.random(count).astype(dtype), rng.integers(4, size=n)
    mix = rng.normal(size=(count, min(count, [0, 5, 96][n % 3]))).astype(dtype) / 10
    features = reference.gram(rows, landmarks, kernel=name, bandwidth=1.5)
    features = features - features[:, : mix.shape[1]] @ mix.T - shift
    features = np.hstack([features, extra])
    second, sums = np.ones((count + extras,) * 2), np.ones((4, count + extras))
    native.Kernel(name, 1.5).add_moments(
        rows, landmarks, shift, extra, cells, second, sums, mix=mix
    )
    expected = 1 + np.tril(features.T @ features)
    tolerance = 30 * np.finfo(dtype).eps * expected.max()
    np.testing.assert_allclose(second, expected, rtol=0, atol=tolerance)
    np.testing.assert_allclose(sums, 1 + np.eye(4)[cells].T @ features, rtol=0, atol=tolerance)


@each_kernel
@given(n=sides, m=sides, d=depths, degree=st.integers(1, 5), moved=st.booleans(), seed=seeds)
def test_predictor(name, n, m, d, degree, moved, seed):
    shapes = (n, d), (m, d), (m, 2), 2, d, (2, 3), 3, (4, 2)
    X, rows, weights, offset, origin, linear, bias, prototypes = normal(seed, *shapes)
    kernel, origin = kernel_for(name, d, degree), origin / 2 * moved
    expected = expected_gram(kernel, X - origin, rows - origin)
    step = Expansion(replace(kernel, origin=origin if moved else None), rows, weights, offset)

    def compiled(head):
        writer = Writer(str)
        stage = MODEL.write(Model(n_inputs=d, steps=(step,), head=head), writer)
        return native.compile_predictor([stage], writer.arrays, 1)

    Z = compiled(None).transform(X, None)
    scale = 1 + (abs(expected) @ abs(weights)).max()
    assert_close(Z, expected @ weights - offset, np.float64, scale)

    bias[1] = -np.inf  # rules the class out
    classifier, scores = compiled(LinearHead(linear, bias)), Z @ linear + bias
    assert_close(classifier.probabilities(X, None), softmax(scores, axis=1), np.float64, scale)
    assert_array_equal(classifier.choose(X), scores.argmax(axis=1))

    regressor = compiled(LeastSquaresHead(linear[:, 0], 0.5))
    assert_close(regressor.values(X, None), Z @ linear[:, 0] + 0.5, np.float64, scale)

    labels = np.array([2, 0, 1, 0])
    chosen = compiled(NearestHead(prototypes, labels, 3)).choose(X)
    assert_array_equal(chosen, labels[reference.nearest_neighbor(Z, prototypes)])


@each_dtype
def test_one_and_two_threads_give_the_same_bits(dtype):
    # A second thread starts at 4e7 multiply-adds. Centring, the lightest, counts 16 an entry.
    X, coef = normal(0, (1600, 16), (1600, 4), dtype=dtype)
    kernel, rows = kernel_for("rbf", 16), np.arange(800)

    def results(threads):
        K, cross = kernel.matrix(X, threads=threads), kernel.matrix(X[::-1], X, threads=threads)
        yield from (K, cross)
        yield from native.scatter_matrices(K[:800, :800], rows % 3, rows % 4, threads)
        yield kernel.product(X, X, coef, threads)
        yield native.median_bandwidth(X, "rbf", threads)
        yield native.nearest_neighbor(X + 1, X, threads)
        means = native.center_gram(K, threads)
        native.center_rows(cross, means, threads)
        yield from (means, K, cross)

    for step, (one, two) in enumerate(zip(results(1), results(2), strict=True)):
        assert np.array_equal(one, two), step


@each_dtype
def test_a_row_does_not_depend_on_its_batch(dtype):
    X, Y, coef = normal(0, (20, 5), (100, 5), (100, 4), dtype=dtype)
    X[3] *= 1e4
    kernel = kernel_for("rbf", 5)
    alone = np.vstack([kernel.product(x[np.newaxis], Y, coef) for x in X])
    assert_array_equal(alone, kernel.product(X, Y, coef))


def run_at_level(level, *arguments):
    environment = {**os.environ, "KERNELDG_SIMD": level}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)


def test_the_level_is_the_widest_that_is_allowed():
    config, cap = native.config(), os.environ.get("KERNELDG_SIMD")
    available = config["simd_available"]
    assert config["simd"] == (cap if cap in available else available[-1])


@pytest.mark.parametrize(
    "level",
    [name for name in native.config()["simd_available"] if name != native.config()["simd"]],
)
@pytest.mark.slow
def test_rerun_at_another_level(level):
    options = ["-q", "-p", "no:cacheprovider", "-k", "not rerun and not unknown_level"]
    result = run_at_level(level, "-m", "pytest", __file__, *options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_an_unknown_level_is_refused():
    result = run_at_level("sse9", "-c", "import kerneldg; kerneldg.gram([[0.0], [1.0]])")
    assert result.returncode == 1
    assert "ValueError: KERNELDG_SIMD must be baseline, avx2 or avx512, not 'sse9'" in result.stderr
