"""The ridge paths against scikit-learn and the normal equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from kerneldg._base import native
from kerneldg._engine.linear import landmark_ridge, linear_ridge
from kerneldg._engine.moments import FeatureMap, Moments, ResponseMap
from kerneldg._engine.nystrom import LandmarkSolver
from kerneldg._engine.training import Training

rng = np.random.default_rng(0)
X, NEW, WEIGHTS = rng.normal(size=(80, 3)) + 5, rng.normal(size=(9, 3)) + 5, rng.uniform(0.5, 2, 80)
y = np.sin(X[:, 0]) + X[:, 1] + 100
DATA = Training(X, np.zeros(80, int), np.arange(80) % 3, y, weights=WEIGHTS)
SHIFTS, MEAN = np.array([0.01, 1, 50]), np.average(y, weights=WEIGHTS)


def ridges(features, new, scale=1):
    fits = (Ridge(scale * shift).fit(features, y, WEIGHTS) for shift in SHIFTS)
    return np.column_stack([fit.predict(new) for fit in fits])


def test_linear():
    weights, offset = linear_ridge(DATA, SHIFTS, 1e-10)
    assert_allclose(NEW @ weights - offset + MEAN, ridges(X, NEW, scale=3), atol=1e-8)


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_a_kernel_gives_the_ridge_on_the_features_of_each_leading_count(name):
    kernel, counts = native.Kernel(name, 1.0), (15, 80)
    features = FeatureMap.of(kernel, X, ResponseMap.of(y), False, 1)
    solver = LandmarkSolver(features, Moments.of(features, DATA, 1), 1)
    found = landmark_ridge(solver, SHIFTS, counts)(NEW, 1).reshape(len(NEW), len(SHIFTS), 2)
    for i, count in enumerate(counts):
        root = np.linalg.inv(np.linalg.cholesky(kernel.matrix(X[:count]))).T
        expected = ridges(*(kernel.matrix(rows, X[:count]) @ root for rows in (X, NEW)))
        assert_allclose(found[:, :, i] + MEAN, expected, atol=1e-6)
