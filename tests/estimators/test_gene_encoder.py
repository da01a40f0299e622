"""Raw counts, and genes that new cells lack."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kerneldg as kdg
from kerneldg._base.rows import dense

RNG = np.random.default_rng(0)
TYPES = np.arange(300) % 3
# Genes 0 to 19 mark type 0. Only 20 and 21 tell the other two apart.
RATES = np.ones((3, 200))
RATES[0, :20] = RATES[1, 20:22] = 8
COUNTS = RNG.poisson(RATES[TYPES] * RNG.uniform(1, 3, (300, 1)))
CELLS = pd.DataFrame(COUNTS).add_prefix("G")


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_counts_are_normalised_and_logged(store):
    X = np.vstack([COUNTS, np.zeros(200)])
    X[0, 0] = np.nan
    encoder = kdg.GeneEncoder().fit(store(X))
    totals = np.nansum(X, axis=1, keepdims=True)
    assert encoder.depth_ == pytest.approx(np.median(totals), rel=0.02)
    logs = np.log1p(X / np.maximum(totals, 1) * encoder.depth_)
    plain = kdg.GeneEncoder().fit(logs)
    assert_allclose(dense(encoder.transform(store(3 * X))), plain.transform(logs), atol=1e-10)
    with pytest.raises(ValueError, match="takes raw counts"):
        encoder.transform(store(logs))
    with pytest.raises(ValueError, match="holds raw counts"):
        plain.transform(store(X))


@pytest.mark.parametrize("X", [COUNTS[:, :10], COUNTS > 1, COUNTS - 1, COUNTS / 3])
def test_other_values_are_not_counts(X):
    assert kdg.GeneEncoder().fit(X).depth_ is None


@pytest.mark.parametrize("y", [TYPES, (TYPES + RNG.uniform(0, 0.1, 300))])
def test_only_genes_that_matter_must_be_there(y):
    encoder = kdg.GeneEncoder().fit(CELLS, y)
    with pytest.warns(UserWarning, match="lacks 63 of the 200"):
        assert encoder.transform(CELLS.iloc[:, 3:140]).shape == (300, 200)
    with pytest.raises(ValueError, match=r"relies on them.*on 'G2[01]', 'G2[01]'\."):
        encoder.transform(CELLS.drop(columns=["G20", "G21", "G99"]))


def test_classes_that_no_gene_tells_apart_rely_on_none():
    encoder = kdg.GeneEncoder().fit(CELLS, np.arange(300) // 15)
    with pytest.warns(UserWarning, match="lacks 80"):
        encoder.transform(CELLS.iloc[:, 80:])
