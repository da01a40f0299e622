"""What a model keeps of scores and columns describes at least ten rows, and still serves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kerneldg._model.seen import HeldOut


@pytest.mark.parametrize("n", [10, 19, 45, 300, 4000])
@pytest.mark.parametrize("kind", ["plain", "weighted", "tied"])
def test_a_summarys_cutoff_covers_what_the_rows_own_does_and_little_more(n, kind):
    rng = np.random.default_rng(n)
    values = np.sort(-rng.exponential(size=n)).round(1 if kind == "tied" else 15)
    weights = rng.uniform(0.5, 2, n) if kind == "weighted" else np.ones(n)
    rows = HeldOut(values, weights / weights.mean(), np.zeros(n, int), True)
    order = rng.permutation(n)
    summary = HeldOut.of(values[order], weights[order], np.zeros(n, int), True)
    assert len(summary.values) <= 101
    for coverage in 0.5, 0.8, 0.9, 0.95, 0.99, 1:
        assert summary.cutoff(coverage) <= rows.cutoff(coverage)
        if kind == "plain":
            assert np.isinf(summary.cutoff(coverage)) == np.isinf(rows.cutoff(coverage))
            assert np.mean(values >= summary.cutoff(coverage)) <= coverage + 0.015 + 15 / n
    assert kind == "tied" or not np.isin(summary.values, values).any()


def test_under_ten_rows_leave_no_score_and_small_domains_no_coverage():
    few = HeldOut.of(np.arange(9.0), np.ones(9), np.zeros(9, int), True)
    assert (few.values.size, few.cutoff(0.5), few.free_of_rows) == (0, -np.inf, True)
    values, domains = np.arange(200.0), np.repeat([5, 3, 8], [9, 41, 150])
    summary = HeldOut.of(values, np.ones(200), domains, True)
    assert summary.cutoff(0.9) == 14.5
    assert_allclose(summary.coverage_by_domain(0.9), [35 / 41, 1])
    assert_array_equal(summary.values[1:], np.arange(4.5, 200, 10))
