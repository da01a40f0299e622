"""The products that the iterative solver is made of, against numpy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from kerneldg import _core, reference
from kerneldg._base import native

sizes = st.sampled_from([1, 5, 23, 193, 383, 384, 385, 800, 1160])
precisions = st.sampled_from([np.float32, np.float64])


def close(actual, expected):
    tolerance = 300 * np.finfo(actual.dtype).eps * max(1, np.abs(expected).max())
    assert_allclose(actual, expected, rtol=0, atol=tolerance)


@settings(max_examples=max(25, settings().max_examples))
@given(sizes, st.integers(1, 7), st.sampled_from(native.KERNELS), precisions)
def test_both_symmetric_products_equal_that_of_the_whole_matrix(n, q, name, dtype):
    rng = np.random.default_rng(n)
    X, coef = rng.normal(size=(n, 3)).astype(dtype), rng.normal(size=(n, q))
    kernel = native.Kernel(name, 1.5)
    expected = reference.gram(X.astype(float), kernel=name, bandwidth=1.5) @ coef
    close(kernel.gram_product(X, coef), expected)
    close(kernel.stored_product(X)(coef), expected)


@settings(max_examples=max(25, settings().max_examples))
@given(sizes, st.sampled_from([1, 23, 24, 50, 1700]), st.integers(1, 7), precisions)
def test_matrix_product(n, m, q, dtype):
    rng = np.random.default_rng(n)
    A, coef = rng.normal(size=(n, m)).astype(dtype), rng.normal(size=(m, q))
    close(native.matrix_product(A, coef), A @ coef)


def test_the_number_of_threads_changes_no_bit():
    X = np.random.default_rng(0).normal(size=(2500, 4)).astype(np.float32)
    kernel = native.Kernel("rbf")
    assert_array_equal(kernel.gram_product(X, X, 1), kernel.gram_product(X, X, 2))
    assert_array_equal(kernel.stored_product(X, 1)(X), kernel.stored_product(X, 2)(X))


def test_shapes_that_do_not_match_are_refused():
    X, kernel = np.ones((5, 2)), native.Kernel("rbf")
    with pytest.raises(ValueError, match="one row for each"):
        kernel.gram_product(X, np.ones((4, 1)))
    with pytest.raises(ValueError, match="one row for each"):
        native.matrix_product(X, np.ones((3, 1)))
    with pytest.raises(ValueError, match="expected"):
        kernel.stored_product(X)(np.ones((400, 1)))
    with pytest.raises(ValueError, match="expected"):
        _core.pack_gram(kernel.compiled(), X, np.empty(25), 1)
