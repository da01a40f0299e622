"""The new-site interval, against closed forms and simulated domains."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.metrics import get_scorer

import kerneldg as kdg
from helpers import comparison_of, sites
from kerneldg._holdout.scoring import Predictions
from kerneldg._study.new_site import RandomEffects, ScoreRange, unit_variance


def of_scores(scores, scoring):
    domains = np.arange(len(scores))
    return comparison_of(("a",), domains, np.array([scores]), np.ones((1, 1)), scoring, ("a",))


def test_equal_domains_give_the_closed_form_and_noise_is_told_from_real_differences():
    X, y, domain = sites(n=240, domains=6, separation=0.7)
    domain = np.arange(240) // 40
    y = np.where(domain == 0, (y + 1) % 3, y)
    result = kdg.compare({}, X, y, domain, max_folds=2)
    z = np.arcsin(np.sqrt(result.scores[result.methods.index(result.best)]))
    spread = z.var(ddof=1)
    for n_rows, change in ((None, 0), (math.inf, -1 / 160), (10, 1 / 40 - 1 / 160)):
        ends = stats.t.interval(0.9, 4, z.mean(), np.sqrt(spread * 7 / 6 + change))
        low, high = expected = np.sin(np.clip(ends, 0, np.pi / 2)) ** 2
        assert_allclose(result.new_site_interval(result.best, n_rows=n_rows), expected)
        assert (f"from {low:.3f} to {high:.3f}" in result.verdict()) == (n_rows != 10)


@pytest.mark.parametrize("tau", [0.2, 1.0])
def test_it_covers_simulated_domains_of_unequal_size(tau):
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        sizes = rng.integers(10, 200, 115)
        scores = rng.binomial(sizes, special.expit(rng.normal(1, tau, 115))) / sizes
        fitted = RandomEffects.fit(scores[:15], sizes[:15], 0.25, ScoreRange(0, 1))
        low, high = fitted.interval(0.9, None)
        covered.append((low <= scores[15:]) & (scores[15:] <= high))
    assert 0.87 < np.mean(covered) < 0.94


def test_the_bootstrap_finds_the_noise_of_an_rmse():
    # The cube root of the RMSE of n standard normal errors has a variance near 1 / (18 n).
    rng = np.random.default_rng(0)
    parts = [
        Predictions(np.arange(n), np.zeros(n), np.empty(0), {"predict": rng.normal(size=n)})
        for n in (500, 5000)
    ]
    unit = unit_variance(get_scorer("neg_root_mean_squared_error"), parts, ScoreRange(-math.inf, 0))
    assert_allclose(unit, 1 / 18, rtol=0.25)


@pytest.mark.parametrize(
    ("scoring", "scores", "limits"),
    [
        ("roc_auc", [0.1, 1, 0.6], (0, 1)),
        ("matthews_corrcoef", [0.1, 0.9, 0.5], (-1, 1)),
        ("neg_log_loss", [-0.01, -3, 0], (-math.inf, 0)),
        ("r2", [0.99, 0.1, 0.5], (-math.inf, 1)),
        ("profit", [-5, 3, 40], (-math.inf, math.inf)),
    ],
)
def test_it_stays_in_the_range_and_is_all_of_it_for_two_domains(scoring, scores, limits):
    low, high = of_scores(scores, scoring).new_site_interval("a")
    assert limits[0] <= low <= min(scores) <= max(scores) <= high <= limits[1]
    assert of_scores(scores[:2], scoring).new_site_interval("a") == limits


def test_the_verdict_says_when_there_are_too_few_domains():
    X, y, domain = sites()
    assert "(3) to know this well" in kdg.compare({}, X, y, domain).verdict()
    assert "(2) to know where" in kdg.compare({}, X, y, domain == 0).verdict()
