import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerneldg._engine import lapack


@pytest.mark.parametrize("shape", [(30, 7), (30, 40)])
def test_long_calls_agree_with_numpy(monkeypatch, shape):
    monkeypatch.setattr(lapack, "LONG_WORK", 0)
    Y = np.random.default_rng(0).normal(size=shape)
    assert_allclose(lapack.symmetric_product(np.tril(Y @ Y.T), Y), Y @ Y.T @ Y, atol=1e-11)
    assert_allclose(lapack.orthonormal(Y), np.linalg.qr(Y)[0], atol=1e-11)
