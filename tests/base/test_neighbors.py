"""The core's nearest neighbours, against a sort of all the distances."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from kerneldg import _core
from kerneldg._base.native import nearest_neighbors


@settings(max_examples=max(60, settings().max_examples))
@given(
    st.integers(1, 300),
    st.integers(1, 700),
    st.sampled_from([1, 2, 7, 33, 300]),
    st.integers(1, 12),
    st.sampled_from([(np.float64, 1e-7), (np.float32, 2e-3)]),
    st.sampled_from([0, 1000]),
    st.integers(1, 2),
)
def test_neighbors_are_the_first_of_a_sort(n, m, d, count, precision, offset, threads):
    rng, count, (dtype, tolerance) = np.random.default_rng(n), min(count, m), precision
    X, Y = ((rng.normal(size=(size, d)) + offset).astype(dtype) for size in (n, m))
    indices, distances = nearest_neighbors(X, Y, count, threads)
    exact = cdist(X, Y)
    expected = np.sort(exact)[:, :count]
    assert_allclose(distances, expected, atol=tolerance)
    assert_allclose(np.take_along_axis(exact, indices, axis=1), expected, atol=tolerance)
    assert (np.diff(np.sort(indices)) > 0).all()


def test_equal_rows_come_in_their_order():
    indices, distances = nearest_neighbors(np.ones((2, 3)), np.ones((600, 3)), 4)
    assert_array_equal(indices, [[0, 1, 2, 3]] * 2)
    assert_array_equal(distances, 0)


@pytest.mark.parametrize(
    ("columns", "of_indices", "of_distances"),
    [
        (2, (5, 4), (5, 4)),  # more neighbours than rows
        (2, (5, 0), (5, 0)),
        (2, (5, 2), (5, 1)),
        (2, (4, 2), (5, 2)),
        (2, (5, 2), (4, 2)),
        (3, (5, 2), (5, 2)),
    ],
)
def test_shapes_that_do_not_fit_are_refused(columns, of_indices, of_distances):
    outputs = np.zeros(of_indices, np.int64), np.zeros(of_distances)
    with pytest.raises(ValueError, match=r"\w"):
        _core.nearest_neighbors(np.ones((5, 2)), np.ones((3, columns)), *outputs, 0)
    assert not any(output.any() for output in outputs)


def test_an_output_over_an_input_is_refused():
    X = np.ones((5, 2))
    with pytest.raises(ValueError, match="overlap"):
        _core.nearest_neighbors(X, np.ones((3, 2)), np.zeros((5, 2), np.int64), X, 0)
