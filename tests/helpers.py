"""Data and comparisons that several test files use."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from kerneldg._holdout.scoring import Predictions
from kerneldg._study.comparison import Comparison, KeptAnswers


def sites(n=120, d=4, classes=3, domains=3, seed=0, separation=1.5):
    """Gaussian classes, shifted in each domain, in cells of unequal size."""
    rng = np.random.default_rng(seed)
    y, domain = rng.integers(classes, size=n), rng.integers(domains, size=n)
    y[:classes], domain[-domains:] = np.arange(classes), np.arange(domains)
    X = rng.normal(size=(n, d)) + separation * rng.normal(size=(classes, d))[y]
    return X + 0.5 * rng.normal(size=(domains, d))[domain], y, domain


def penalty(C):
    """For `LogisticRegression`, which takes alpha in place of C from scikit-learn 1.10."""
    return {"alpha": 1 / C} if hasattr(LogisticRegression(), "alpha") else {"C": C}


def assert_same_features(actual, expected, tolerance):
    """Each column agrees up to its sign, relative to its largest value."""
    assert actual.shape == expected.shape
    signs = np.sign((actual * expected).sum(axis=0))
    size = np.abs(expected).max(axis=0)
    np.testing.assert_allclose(actual * signs / size, expected / size, rtol=0, atol=tolerance)


def comparison_of(methods, domains, scores, times, scoring, baselines, notes=(), *, y=None):
    """A Comparison with these scores. Each domain's rows of `y` are all predicted rightly."""
    names, codes = np.unique(domains, return_inverse=True)
    y = np.zeros(len(codes), int) if y is None else y
    classes, rows = np.unique(y), [np.flatnonzero(codes == j) for j in range(len(names))]
    parts = {j: Predictions(r, y[r], classes, {"predict": y[r]}) for j, r in enumerate(rows)}
    answers = dict.fromkeys(methods, parts)
    kept = KeptAnswers(answers, classes, np.asarray(domains), np.arange(len(y)), None)
    return Comparison(methods, names, scores, times, scoring, baselines, notes, held_out=kept)
