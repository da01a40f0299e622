"""Which columns matter to the target, alone or in pairs. None of it depends on their units."""

from typing import Any

import numpy as np
from scipy.special import chdtri
from sklearn.ensemble import ExtraTreesRegressor

from ..._base import Array, Rows
from ..._base.rows import dense, is_sparse, members_of
from ..._engine.training import Training, group_sums
from ..._model.seen import GROUP_ROWS

# The weight of a column that does not matter. A step cannot divide by zero.
IGNORED = 1e-6
# Pairs are tested on up to this many columns, and this many pairs times groups.
_MOST_COLUMNS, _MOST_PAIRS = 1000, 2e7
# The chance that any column is kept for its spread or for a pair, where none deserves it.
_FALSE_FINDING = 0.05
_WILD = 4
# A continuous target is cut into this many groups.
_BINS = 5
_FOREST_ROWS = 4000
# What remains of a forest's weight for a column that passes no test.
_UNCONFIRMED = 0.25
_SHOWN = 12


def _between(X: Rows, group: Array, shares: Array, sizes: Array) -> Array:
    """The F of an analysis of variance for each column. `shares` sum to 1 in each group."""
    means, squares = (dense(group_sums(own, group, len(sizes), shares)) for own in (X, X * X))
    within = sizes @ (squares - means**2) / max(sizes.sum() - len(sizes), 1)
    between = sizes @ (means - sizes @ means / sizes.sum()) ** 2 / (len(sizes) - 1)
    return np.asarray(between / np.maximum(within, 1e-12))


def _in_a_pair(Z: Array, group: Array, shares: Array, sizes: Array) -> Array:
    """Whether a column's correlation with some other differs between the groups, as in XOR."""
    d, large = Z.shape[1], sizes >= GROUP_ROWS
    if large.sum() < 2 or large.sum() * d * d > _MOST_PAIRS:
        return np.zeros(d, bool)
    first, second = np.zeros((2, d, d))
    for own, size, enough in zip(members_of(group), sizes, large, strict=True):
        if enough:
            centered = (Z[own] - shares[own] @ Z[own]) * np.sqrt(shares[own, np.newaxis])
            centered /= np.maximum(np.linalg.norm(centered, axis=0), 1e-6)
            correlations = centered.T @ centered
            first += (size - 1) * correlations
            second += (size - 1) * correlations**2
    statistic = second - first**2 / (sizes[large] - 1).sum()
    np.fill_diagonal(statistic, 0)
    return np.asarray(statistic.max(axis=0) > chdtri(large.sum() - 1, 2 * _FALSE_FINDING / d**2))


def _tested(X: Rows, group: Array, weights: Array) -> Array:
    """For columns that vary: the root of the share of their signal that chance does not explain."""
    group, d = np.unique(group, return_inverse=True)[1], X.shape[1]
    if not (freedom := group.max()) or not d:
        return np.ones(d)
    shares = weights / np.bincount(group, weights)[group]
    sizes, found = 1 / np.bincount(group, shares**2), np.zeros(d, bool)
    if d <= _MOST_COLUMNS:
        X = dense(X) - dense(X[:1])
        X = np.clip((X - X.mean(axis=0)) / X.std(axis=0), -_WILD, _WILD)
        spread = freedom * _between(np.abs(X), group, shares, sizes)
        found = (spread > chdtri(freedom, _FALSE_FINDING / d)) | _in_a_pair(X, group, shares, sizes)
    F = np.maximum(_between(X, group, shares, sizes), 1)
    # Chance gives an F near 1, with a deviation of the root of 2 over the degrees of freedom.
    alone = np.sqrt(np.where(2 + 3 / np.sqrt(freedom) < F, 1 - 2 / F, 0))
    return np.where(found, 1.0, alone)


def _of_a_forest(X: Array, rows: Training, seed: int) -> Array:
    """Unlike the tests, it tells a strong column from a weak one."""
    some, d = slice(None, None, 1 + len(X) // _FOREST_ROWS), X.shape[1]
    share = min(1.0, max(0.3, 20 / d), 300 / d)
    forest = ExtraTreesRegressor(30, min_samples_leaf=10, max_features=share, random_state=seed)
    target = (rows.answers - rows.answers.mean()) / (np.ptp(rows.answers) or 1)
    forest.fit(X[some], target[some], sample_weight=rows.masses[some])
    return np.asarray(
        np.sqrt(forest.feature_importances_ / (forest.feature_importances_.max() or 1))
    )


def relevance(rows: Training, seed: int) -> Array:
    """A weight from `IGNORED` to 1 for each column."""
    X, weights = rows.X, np.zeros(rows.n_columns)
    ranges = X.max(axis=0) - X.min(axis=0)
    varies = np.flatnonzero(ranges.toarray().ravel() if is_sparse(ranges) else ranges)
    X = X[:, varies]
    if rows.values is None:
        weights[varies] = _tested(X, rows.labels, rows.masses)
    elif len(varies):
        bins = np.searchsorted(np.quantile(rows.values, np.arange(1, _BINS) / _BINS), rows.values)
        confirmed = np.maximum(_tested(X, bins, rows.masses), _UNCONFIRMED)
        weights[varies] = confirmed * _of_a_forest(X, rows, seed)
    if not weights.any():
        weights[varies] = 1
    return np.maximum(weights / (weights.max() or 1), IGNORED)


def column_weights(fitted: Any) -> dict[str, float] | None:
    """By name, for an ensemble. One from an earlier release has none."""
    if not hasattr(fitted, "column_weights_"):
        return None
    return dict(zip(fitted.column_names_, fitted.column_weights_.tolist(), strict=True))


def describe_weights(weights: dict[str, float]) -> str:
    """The heaviest columns first."""
    order = sorted(weights.items(), key=lambda pair: -round(pair[1], 2))
    if len(order) > 1 and round(order[-1][1], 2) == round(order[0][1], 2):
        return f"all {len(order):,} columns alike"
    shown = ", ".join(f"{name} {weight:.2f}" for name, weight in order[:_SHOWN])
    if rest := order[_SHOWN:]:
        shown += f", and {len(rest):,} more from {rest[0][1]:.2f} to {rest[-1][1]:.2f}"
    return shown


def column_notes(fitted: Any) -> tuple[str, ...]:
    weights = column_weights(fitted)
    return (f"Weights of the columns: {describe_weights(weights)}.",) if weights else ()
