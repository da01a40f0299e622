"""The members of `AutoRegressor`, and how each is fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from .. import _native
from .._engine import specification
from .._engine.data.landmarks import Candidates
from .._engine.data.training import Training
from .._engine.ridge import kernel_ridge, landmark_ridge, linear_ridge
from .._model.columns import Scale
from .._model.combinations import Chain
from .._model.features import Expansion
from .._model.heads import LeastSquaresHead
from .._model.record import Step, through
from .._rows import dense, rows_differ
from .._typing import Array
from .knots import quantiles_of

# For `PENALTY_ROWS` rows. They grow with the root of the rows: noise alone would keep them as they
# are, and differences between domains would have them grow with the rows.
PENALTIES = 10.0 ** np.arange(-3, 3.1, 0.5)
PENALTY_ROWS = 1000
_MEDIAN_ROWS = 1000


@dataclass(frozen=True)
class Ridge:
    """The bandwidth is in multiples of the median."""

    name: str
    kernel: str
    bandwidth_scale: float = 1.0
    scaling: Literal["none", "standard", "quantile"] = "none"
    by_relevance: bool = False  # whether columns that say little of the target count for less


RIDGES = (
    Ridge("linear", "linear", scaling="standard"),
    Ridge("RBF", "rbf", 1.2),
    Ridge("wide RBF", "rbf", 3.0),
    Ridge("Laplacian", "laplacian", 2.0),
    Ridge("RBF on relevant columns", "rbf", 1.2, "standard", by_relevance=True),
    Ridge("Laplacian on relevant quantiles", "laplacian", 2.0, "quantile", by_relevance=True),
)


@dataclass(frozen=True, eq=False)
class Path:
    """One member, with a column of predictions for each of its penalties."""

    steps: tuple[Step, ...]
    weights: Array
    offset: Array
    expansion: Expansion | None = None  # for all but the linear member

    def predict(self, X: Array, threads: int) -> Array:
        Z = through(self.steps, X)
        return self.expansion(Z, threads) if self.expansion else Z @ self.weights - self.offset

    def mixed(self, shares: Array) -> Chain:
        """Those columns as one."""
        weights, offset = self.weights @ shares, float(self.offset @ shares)
        if self.expansion is None:
            return Chain(self.steps, LeastSquaresHead(weights, -offset))
        one = replace(self.expansion, weights=weights[:, np.newaxis], offset=np.array([offset]))
        return Chain((*self.steps, one), LeastSquaresHead(np.ones(1), 0.0))


@dataclass(frozen=True, eq=False)
class RidgeFitter:
    """Fits any member to `training`. Scalings are learned from `sample`, which is part of it."""

    training: Training
    sample: Training
    seed: int
    threads: int

    @cached_property
    def _standard(self) -> Scale:
        X = self.sample.X
        return Scale(X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0))

    @cached_property
    def _quantiles(self) -> Step:
        return quantiles_of(self.sample.X)

    @cached_property
    def _relevance(self) -> Array:
        """The root of each column's importance to a small forest, which sees interactions too."""
        sample = self.sample
        share = min(1.0, max(0.3, 20 / sample.X.shape[1]), 300 / sample.X.shape[1])
        forest = ExtraTreesRegressor(
            30, min_samples_leaf=10, max_features=share, random_state=self.seed
        )
        target = (sample.answers - sample.answers.mean()) / (np.ptp(sample.answers) or 1)
        forest.fit(self._standard(sample.X), target, sample_weight=sample.weights)
        return np.asarray(np.sqrt(forest.feature_importances_ + 1e-6))

    def _steps(self, ridge: Ridge) -> tuple[Step, ...]:
        if ridge.scaling == "none":
            return ()
        first = self._standard if ridge.scaling == "standard" else self._quantiles
        if not ridge.by_relevance:
            return (first,)
        return first, Scale(np.zeros_like(self._relevance), 1 / self._relevance)

    def fit(self, ridge: Ridge, penalties: Array, tolerance: float) -> Path:
        steps, n = self._steps(ridge), len(self.training.labels)
        scaled = replace(self.training, X=through(steps, self.training.X))
        shifts = penalties * (n / PENALTY_ROWS) ** 0.5
        some = through(steps, self.sample.X[:: 1 + len(self.sample.labels) // _MEDIAN_ROWS])
        if ridge.kernel == "linear":
            return Path(steps, *linear_ridge(scaled, shifts, tolerance))
        width = (
            _native.median_bandwidth(some, ridge.kernel, self.threads) if rows_differ(some) else 1
        )
        kernel = _native.Kernel(ridge.kernel, ridge.bandwidth_scale * width)
        if n <= specification.EXACT_UP_TO:
            fit = kernel_ridge(kernel, scaled, shifts, tolerance, self.threads)
        else:
            fit = landmark_ridge(
                kernel, through(steps, self._landmarks), scaled, shifts, self.threads
            )
        return Path(steps, fit.weights, fit.offset, fit)

    @cached_property
    def _landmarks(self) -> Array:
        drawn = Candidates.of(self.training, specification.DEFAULT_LANDMARKS, self.seed)
        return dense(drawn.landmarks())
