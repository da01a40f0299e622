"""No call into the extension, however wrong, may crash the process."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from kerneldg import _core, reference

KERNEL = _core.Kernel("rbf", 1.0, 3, 1.0, [])


def calls():
    """Valid arguments for each routine, with 5 rows of 2 columns against 3."""
    rng = np.random.default_rng(0)
    X, Y, coef, K = rng.random((5, 2)), rng.random((3, 2)), rng.random((3, 2)), np.eye(5)
    codes, zeros = np.array([0, 1, 0, 1, 1]), np.zeros
    moments = zeros((5, 1)), codes, zeros((4, 4)), zeros((2, 4)), zeros((3, 2))
    kernel = {"kind": "kernel", "name": "rbf", "bandwidth": 1, "degree": 3, "coef0": 1}
    step = {"kind": "expansion", "kernel": kernel}
    step |= {name: {"array": i} for i, name in enumerate(["rows", "weights", "offset"])}
    first, second = {"array": 3}, {"array": 4}
    heads = [
        ({"kind": "linear", "weights": first, "bias": second}, np.eye(2), zeros(2)),
        ({"kind": "nearest", "features": first, "labels": second, "n_classes": 2}, X, codes),
    ]
    model = {"kind": "model", "n_inputs": 2, "steps": [step]}
    return [
        (_core.gram, [KERNEL, X, zeros((5, 5)), 0]),
        (_core.cross_gram, [KERNEL, X, Y, zeros((5, 3)), 0]),
        (_core.kernel_product, [KERNEL, X, Y, coef, zeros((5, 2)), 0]),
        (_core.median_distance, [X, False, 0]),
        (_core.nearest_neighbor, [X, Y, zeros(5, np.int64), 0]),
        (_core.center_gram, [K, zeros(5), 0]),
        (_core.center_rows, [X, zeros(2), 0]),
        (_core.scatter_matrices, [K, codes, codes, *zeros((4, 5, 5)), 0]),
        (_core.add_moments, [KERNEL, X, Y, zeros(3), *moments, 0, None]),
        (_core.add_moments, [KERNEL, X, Y, zeros(3), *moments, 0, np.ones(len(X))]),
        (_core.nearest_neighbors, [X, Y, zeros((5, 2), np.int64), zeros((5, 2)), 0]),
        *(
            (use_predictor, [X, None, [model | {"head": head}], 0, Y, coef, zeros(2), *own])
            for head, *own in heads
        ),
    ]


def use_predictor(X, out, stages, threads, *arrays):
    predictor = _core.Predictor(stages, list(arrays), threads)
    predictor.choose(X)
    predictor.probabilities(X, out)
    predictor.transform(X, out)


def misaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)[1:]
    return raw.view(array.dtype).reshape(array.shape)


# Each makes any array unfit.
SPOILERS = [
    lambda a: a.astype(np.int16),
    lambda a: a.astype(a.dtype.newbyteorder()),
    lambda a: a[np.newaxis],
    lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    lambda a: a[::-1],
    misaligned,
]


@pytest.mark.parametrize("index", range(11))
def test_wrong_types_strides_and_alignment_are_refused(index):
    function, arguments = calls()[index]
    function(*arguments)
    for i, argument in enumerate(arguments):
        for spoil in SPOILERS if isinstance(argument, np.ndarray) else ():
            with pytest.raises(ValueError, match="expected"):
                function(*arguments[:i], spoil(argument), *arguments[i + 1 :])


def test_read_only_and_overlapping_outputs_are_refused():
    X = np.eye(3)
    with pytest.raises(ValueError, match="overlap"):
        _core.gram(KERNEL, X, X, 0)
    frozen = np.frombuffer(bytes(72)).reshape(3, 3)
    with pytest.raises(ValueError, match="read-only"):
        _core.gram(KERNEL, X, frozen, 0)


@pytest.mark.parametrize("cell", [-1, 2, 2**40])
def test_cells_out_of_range_are_refused(cell):
    function, arguments = calls()[8]
    arguments[5] = np.array([0, 0, 0, 0, cell])
    with pytest.raises(ValueError, match="no such cell"):
        function(*arguments)


arrays = st.builds(
    lambda shape, dtype, value: np.full(shape, value).astype(dtype),
    st.lists(st.integers(0, 5), min_size=1, max_size=2) | st.sampled_from([(0, 2**40), (2**40, 0)]),
    st.sampled_from([np.float64, np.float32, np.int64]),
    st.sampled_from([0.0, -1.0, 1e30, 1e300, np.inf, np.nan]),
)
kernels = st.builds(
    _core.Kernel,
    st.sampled_from(["rbf", "laplacian", "linear", "polynomial"]),
    st.floats(),
    st.integers(-1, 2**31 - 1),
    st.floats(),
    st.lists(st.floats(), max_size=3),
)
others = (
    st.sampled_from([-2, 0, 1, 3, 999, 2**62])
    | st.none()
    | st.lists(st.integers(-1, 5), max_size=6)
)


@settings(max_examples=max(600, settings().max_examples))
@given(st.data())
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_arbitrary_arguments_raise_or_return(data):
    function, arguments = data.draw(st.sampled_from(calls()))
    for i in data.draw(st.lists(st.integers(0, len(arguments) - 1), min_size=1, max_size=2)):
        kind = {np.ndarray: arrays, _core.Kernel: kernels}.get(type(arguments[i]), others)
        arguments[i] = data.draw(kind | others)
    with suppress(ValueError, TypeError, MemoryError):
        function(*arguments)
    X, out = np.eye(2), np.empty((2, 2))
    _core.gram(KERNEL, X, out, 0)
    assert_allclose(out, reference.gram(X, bandwidth=1.0))
