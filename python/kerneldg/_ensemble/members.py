"""The members of `AutoClassifier` and `AutoRegressor`, and how each is fitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.utils.sparsefuncs import mean_variance_axis

from .._base import Array, Rows
from .._base.rows import dense, is_sparse
from .._engine.fit import solve
from .._engine.linear import landmark_ridge, linear_ridge, logistic
from .._engine.nystrom import LandmarkSolver
from .._engine.training import Training
from .._estimators.projection.mda import MDA
from .._model.heads import Chain, LeastSquaresHead, LinearHead
from .._model.record import Step, through
from .._model.steps import Expansion
from .bases import Basis, Prepared

RBF, WIDE_RBF, LAPLACIAN = Basis("rbf", 1.2), Basis("rbf", 2.0), Basis("laplacian", 1.5)
QUANTILES, LINEAR = Basis("laplacian", 1.5, "quantile"), Basis("linear")
_TITLES = {
    RBF: "RBF",
    WIDE_RBF: "wide RBF",
    LAPLACIAN: "Laplacian",
    QUANTILES: "Laplacian on quantiles",
    LINEAR: "linear",
}


@dataclass(frozen=True)
class Member:
    """MDA with this alpha for each row, or logistic regression with this C. More fits closer."""

    basis: Basis
    alpha: float | None = None
    cost: float | None = None

    @property
    def name(self) -> str:
        if self.cost is None:
            return f"MDA, {_TITLES[self.basis]}, alpha = {self.alpha:g} n"
        return f"logistic, {_TITLES[self.basis]}, C = {self.cost:g}"


MEMBERS = (
    *(Member(RBF, alpha) for alpha in (2, 10)),
    *(Member(WIDE_RBF, alpha) for alpha in (0.02, 2, 50)),
    Member(LAPLACIAN, 10),
    *(Member(QUANTILES, alpha) for alpha in (0.02, 2)),
    Member(RBF, cost=10),
    Member(LAPLACIAN, cost=30),
    *(Member(LINEAR, cost=cost) for cost in (0.5, 5, 50)),
)


def fit_mda(alpha_per_row: float, solver: LandmarkSolver, threads: int) -> Chain:
    alpha = alpha_per_row * solver.cells.total_mass
    spec = MDA(alpha=alpha, n_jobs=threads or None).specification()
    model = solve(spec, solver, solver.moments.names, None).model
    assert model.head is not None
    return Chain(model.steps, model.head)


def _total_variance(X: Rows) -> float:
    if is_sparse(X):
        return float(mean_variance_axis(X, axis=0)[1].sum())
    return float(X.var(axis=0).sum())


def _fit_logistic(costs: Sequence[float], on: Prepared, threads: int) -> Iterator[Chain]:
    rows, features = on.rows.with_mean_weight_one(), on.features
    if features is None:  # rows are then about 1 apart, as they are in a kernel's feature space
        heads = logistic(rows.X, 2 * _total_variance(rows.X), rows, costs)
        yield from (Chain((), head) for head in heads)
        return
    kernel, landmarks = features.kernel, features.rows
    F, gram = (kernel.matrix(X, landmarks, threads=threads) for X in (rows.X, landmarks))
    for head in logistic(F, gram, rows, costs):
        scores = Expansion(kernel, landmarks, head.weights, -head.bias, features.free_of_rows)
        yield Chain((scores,), LinearHead(np.eye(len(head.bias)), 0 * head.bias))


def fit_members(members: Sequence[Member], on: Prepared, threads: int) -> list[Chain]:
    """Members of one basis. They take rows that are not scaled yet."""
    regressions = _fit_logistic([m.cost for m in members if m.cost is not None], on, threads)
    fitted = (
        fit_mda(m.alpha, on.solver, threads) if m.alpha else next(regressions) for m in members
    )
    return [Chain((*on.steps, *own.steps), own.head) for own in fitted]


# For `_PENALTY_ROWS` rows. They grow with the root of the rows: noise alone would keep them as they
# are, and differences between domains would have them grow with the rows.
PENALTIES = 10.0 ** np.arange(-3, 3.1, 0.5)
_PENALTY_ROWS = 1000
_FOREST_ROWS = 4000

RIDGES = {
    "linear": Basis("linear", scaling="standard"),
    "RBF": RBF,
    "wide RBF": Basis("rbf", 3.0),
    "Laplacian": Basis("laplacian", 2.0),
    "RBF on relevant columns": Basis("rbf", 1.2, "standard", by_relevance=True),
    "Laplacian on relevant quantiles": Basis("laplacian", 2.0, "quantile", by_relevance=True),
}


def relevance(seed: int, rows: Training) -> Array:
    """The root of each column's importance to a small forest, which sees interactions too."""
    rows = rows.take(slice(None, None, 1 + len(rows.labels) // _FOREST_ROWS))
    varies = np.ptp(rows.X, axis=0) > 0
    found, X = np.zeros(len(varies)), rows.X[:, varies]
    if d := X.shape[1]:
        share = min(1.0, max(0.3, 20 / d), 300 / d)
        forest = ExtraTreesRegressor(30, min_samples_leaf=10, max_features=share, random_state=seed)
        target = (rows.answers - rows.answers.mean()) / (np.ptp(rows.answers) or 1)
        forest.fit((X - X.mean(axis=0)) / X.std(axis=0), target, sample_weight=rows.weights)
        found[varies] = forest.feature_importances_
    return np.sqrt(found + 1e-6)


@dataclass(frozen=True, eq=False)
class Path:
    """A ridge regression, with a column of predictions for each of its penalties."""

    steps: tuple[Step, ...]
    weights: Array
    offset: Array
    expansion: Expansion | None = None  # for all but the linear member

    @staticmethod
    def of(on: Prepared, penalties: Array, tolerance: float) -> "Path":
        """It predicts the target less its mean."""
        shifts = penalties * (on.rows.masses.sum() / _PENALTY_ROWS) ** 0.5
        if on.features is None:
            return Path(on.steps, *linear_ridge(on.rows, shifts, tolerance))
        fit = landmark_ridge(on.solver, shifts)
        return Path(on.steps, fit.weights, fit.offset, fit)

    def predict(self, X: Rows, threads: int) -> Array:
        Z = through(self.steps, dense(X))
        return self.expansion(Z, threads) if self.expansion else Z @ self.weights - self.offset

    def mixed(self, shares: Array) -> Chain:
        """Those columns as one."""
        weights, offset = self.weights @ shares, float(self.offset @ shares)
        if self.expansion is None:
            return Chain(self.steps, LeastSquaresHead(weights, -offset))
        one = replace(self.expansion, weights=weights[:, np.newaxis], offset=np.array([offset]))
        return Chain((*self.steps, one), LeastSquaresHead(np.ones(1), 0.0))
