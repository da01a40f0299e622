"""Run every native routine, and check the instruction level: smoke.py SITE_PACKAGES LEVEL."""

import sys

sys.path.insert(0, sys.argv[1])

import numpy as np

import kerneldg as kdg
from kerneldg._base import native

assert native.config()["simd"] == sys.argv[2], native.config()
X, y, site = (part[::3] for part in kdg.datasets.make_synthetic(random_state=0))
for dtype in (np.float32, np.float64):
    for kernel in native.KERNELS:
        K = kdg.gram(X.astype(dtype), kernel=kernel)
        np.testing.assert_allclose(K, kdg.reference.gram(X, kernel=kernel), rtol=1e-4, atol=1e-5)
    kdg.scatter_matrices(kdg.center_gram(K), y, site)
for landmarks in (None, 30):
    model = kdg.MDA(head="1nn", n_landmarks=landmarks).fit(X, y, site)
    np.testing.assert_array_equal(model.predictor().predict(X), y)
print(f"{sys.argv[2]}: correct")
