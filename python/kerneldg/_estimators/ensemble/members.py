"""The members of `AutoClassifier` and `AutoRegressor`, and the kernels that they share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.utils.sparsefuncs import mean_variance_axis

from ..._base import Array, Rows, sparse
from ..._base.native import Kernel
from ..._base.rows import dense, in_memory, is_sparse, precision, ranked_means, rows_differ
from ..._engine.fit import solve
from ..._engine.kernels import KernelSpec
from ..._engine.linear import landmark_ridge, linear_ridge, logistic
from ..._engine.moments import FeatureMap, Moments, ResponseMap
from ..._engine.nystrom import LandmarkSolver
from ..._engine.training import Source, Training
from ..._engine.weights import ClassWeight, balancing, class_masses, weigh_classes
from ..._holdout.fitting import choose_count
from ..._holdout.landmarks import (
    MEDIAN_ROWS,
    FoldMoments,
    Grouping,
    moments_of,
    sample_for,
)
from ..._holdout.novelty import column_units
from ..._model.heads import Chain, LeastSquaresHead, LinearHead
from ..._model.record import Step, through
from ..._model.seen import GROUP_ROWS
from ..._model.steps import Expansion, Quantiles, Scale, SparseQuantiles
from ..projection.base import specification_of
from ..projection.mda import MDA
from .relevance import relevance

# The knots of the quantile scaling.


_MOST_KNOTS = 33
# With fewer knots, over a quarter of the rows would lie beyond the outer ones, all at one level.
_FEWEST_KNOTS = 4
# The scaling is then linear, to this many deviations from the mean.
_LINEAR_REACH = 2.2


def quantiles_of(X: Rows) -> Quantiles | SparseQuantiles:
    """Evenly spaced quantiles of each column, each the mean of its own `GROUP_ROWS` values."""
    n = X.shape[0]
    if (count := min(_MOST_KNOTS, n // GROUP_ROWS)) >= _FEWEST_KNOTS:
        knots = ranked_means(X, np.arange(count) * (n - GROUP_ROWS) // (count - 1), GROUP_ROWS)
    else:
        ordered = np.sort(dense(X), axis=0)
        above = ordered - ordered[0]  # a constant column is exactly 0
        unit = np.maximum(above[-1], 1e-300)
        reach = np.outer((above / unit).std(axis=0) * unit, [-_LINEAR_REACH, _LINEAR_REACH])
        knots = (ordered[0] + above.mean(axis=0))[:, np.newaxis] + reach
    if is_sparse(X):
        return SparseQuantiles(sparse.canonical(knots), n >= GROUP_ROWS)
    return Quantiles(knots, n >= GROUP_ROWS)


# What the members of an ensemble are built on: kernels on scaled columns, at shared landmarks.


# How many passes over all rows an ensemble usually takes.
_PASSES = 3
# More rows would not move the quantiles.
_QUANTILE_ROWS = 4000
# A divisor that float32 still holds.
_HUGE = 1e30


@dataclass(frozen=True)
class Basis:
    """The bandwidth is in multiples of the median."""

    kernel: str
    bandwidth_scale: float = 1.0
    on_quantiles: bool = False
    by_relevance: bool = False  # whether columns that say little of the target count for less


@dataclass(frozen=True, eq=False)
class Prepared:
    """One basis on some of the sample's rows, scaled and weighted, in which every code occurs."""

    steps: tuple[Step, ...]
    rows: Training
    features: FeatureMap | None  # None for the linear kernel
    solve: Callable[[], LandmarkSolver] | None

    @cached_property
    def solver(self) -> LandmarkSolver:
        assert self.solve is not None
        return self.solve()


@dataclass(frozen=True, eq=False)
class _ScaledRows:
    """Like `RowView`, for rows that are scaled when they are indexed."""

    X: Rows
    steps: tuple[Step, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[0], self.X.shape[1]

    @property
    def dtype(self) -> Any:
        return precision(self.X)

    def __getitem__(self, index: slice | Array) -> Rows:
        return through(self.steps, in_memory(self.X[index], self.dtype))


def _units(X: Rows) -> Array:
    """A column that is constant in training has no unit, and counts for nothing."""
    units = column_units(X)
    return np.where(units > 0, units, _HUGE)


def _prepare(
    steps: tuple[Step, ...], class_weight: ClassWeight, unit: float, rows: Training
) -> Training:
    rows = weigh_classes(rows, class_weight)
    weights = None if rows.weights is None else rows.weights / unit
    return replace(rows, X=_ScaledRows(rows.X, steps) if steps else rows.X, weights=weights)


def _moments_of_each(
    passes: list[tuple[FeatureMap, Callable[[Training], Training]]], threads: int, block: Training
) -> Array:
    """An array of `Moments`, so that those of the blocks add up one by one."""
    return np.array([Moments.of(own, prepare(block), threads) for own, prepare in passes], object)


@dataclass(frozen=True, eq=False)
class Bases:
    """Prepares any basis for each fold of a sample, and for all rows.

    Only the ratios of the weights matter. Every member comes after the step `units`.
    """

    source: Source
    grouping: Grouping
    class_weight: ClassWeight
    threads: int
    units: Scale
    _found: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def of(source: Source, class_weight: ClassWeight, seed: int, threads: int) -> "Bases":
        """With as many landmarks as an RBF kernel needs."""
        sample, tried = sample_for(source, seed, units=_units), dict[Grouping, Bases]()
        if class_weight == "balanced":
            class_weight = balancing(class_masses(sample.rows))
        X = in_memory(sample.rows.X)
        units = Scale(np.zeros(X.shape[1]) if is_sparse(X) else X.mean(axis=0), _units(X))

        def folds_of(grouping: Grouping) -> FoldMoments:
            tried[grouping] = Bases(source, grouping, class_weight, threads, units)
            return tried[grouping].shared(RBF)

        return tried[choose_count(Grouping.of(sample, seed), folds_of, _PASSES)[0]]

    def _once(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._found:
            self._found[key] = make()
        return self._found[key]

    @cached_property
    def _mean_weight(self) -> float:
        sample = self.grouping.sample
        total = weigh_classes(sample.rows, self.class_weight).masses.sum()
        return float(total / sample.census.cells.n_rows)

    @cached_property
    def rows(self) -> Training:
        """The sample's, after `units`, with the total weight that all rows have."""
        rows = _prepare((), self.class_weight, self._mean_weight, self.grouping.sample.rows)
        return replace(rows, X=self.units(in_memory(rows.X)))

    def relevance(self, fold: int | None = None) -> Array:
        """Each column's weight, learned without the rows that this fold holds out."""
        train = slice(None) if fold is None else self.grouping.trial.folds[fold].train
        found: Array = self._once(
            fold, lambda: relevance(self.rows.take(train).in_memory(), self.grouping.seed)
        )
        return found

    def column_weights(self, share: float) -> Array:
        """Of a blend that gives this share of its weight to members on relevant columns."""
        return np.asarray(
            (1 - share + share * self.relevance()) * self.grouping.sample.census.varies
        )

    def _scaled(
        self, basis: Basis, fold: int | None = None
    ) -> tuple[tuple[Step, ...], Training, Rows]:
        """The steps, and the whole sample and the landmarks after them."""

        def make() -> tuple[tuple[Step, ...], Training, Rows]:
            steps: tuple[Step, ...] = ()
            rows = self.rows
            if basis.by_relevance:
                steps, rows, _ = self._scaled(replace(basis, by_relevance=False))
                steps += (Scale(np.zeros(rows.n_columns), 1 / self.relevance(fold)),)
            elif basis.on_quantiles:
                steps = (quantiles_of(rows.X[self.grouping.sample.spread_evenly(_QUANTILE_ROWS)]),)
            landmarks = through((self.units, *steps), self.grouping.averages.rows)
            return steps, replace(rows, X=through(steps[-1:], rows.X)), landmarks

        key = basis.on_quantiles, basis.by_relevance
        scaled: tuple[tuple[Step, ...], Training, Rows] = (
            self._once(key, make) if fold is None else make()
        )
        return scaled

    def suits(self, basis: Basis) -> bool:
        """Whether the scaling leaves any difference between the rows."""
        return rows_differ(self._scaled(basis)[1].X)

    def _kernel(self, basis: Basis, rows: Training) -> Kernel:
        some = rows.X[self.grouping.sample.spread_evenly(MEDIAN_ROWS)]
        spec = KernelSpec(
            basis.kernel, "median" if rows_differ(some) else 1.0, basis.bandwidth_scale
        )
        return spec.settle(some, self.threads)

    def shared(self, basis: Basis, fold: int | None = None) -> FoldMoments:
        def make() -> FoldMoments:
            steps, rows, landmarks = self._scaled(basis, fold)
            response = None if rows.values is None else ResponseMap.plain(rows.values)
            kernel, scale = self._kernel(basis, rows), partial(through, (self.units, *steps))
            return self.grouping.folds(kernel, rows, response, self.threads, scale, landmarks)

        moments: FoldMoments = self._once(basis, make) if fold is None else make()
        return moments

    def folds(self, basis: Basis) -> Iterator[Prepared]:
        for number, fold in enumerate(self.grouping.trial.folds):
            own = number if basis.by_relevance else None
            steps, rows, _ = self._scaled(basis, own)
            rows = rows.subset(fold.train, pairwise=False)[0].in_memory()
            if basis.kernel == "linear":
                yield Prepared(steps, rows, None, None)
            else:
                solver = self.shared(basis, own).solver(number, alone=basis.by_relevance)
                yield Prepared(steps, rows, solver.features, partial(lambda own: own, solver))

    def _preparation(self, basis: Basis) -> Callable[[Training], Training]:
        """Weighs and scales any block of the rows."""
        steps = self.units, *self._scaled(basis)[0]
        return partial(_prepare, steps, self.class_weight, self._mean_weight)

    def share_a_pass(self, bases: Iterable[Basis]) -> None:
        """Read rows that are not in memory once, for all the bases that `whole` will be asked."""
        kernels = [basis for basis in dict.fromkeys(bases) if basis.kernel != "linear"]
        if kernels and not (isinstance(self.source, Training) or self.grouping.sample.is_whole):
            passes = [(self.shared(basis).features, self._preparation(basis)) for basis in kernels]
            totals = self.source.total(partial(_moments_of_each, passes, self.threads or 1))
            for basis, moments in zip(kernels, totals, strict=True):
                self._found["moments", basis] = moments

    def whole(self, basis: Basis) -> Prepared:
        """Its solver has the moments of all rows."""
        steps, rows, _ = self._scaled(basis)
        if basis.kernel == "linear":
            return Prepared(steps, rows, None, None)
        shared = self.shared(basis)

        def moments() -> Moments:
            if self.grouping.sample.is_whole:
                return shared.moments
            return moments_of(shared.features, self.source, self._preparation(basis), self.threads)

        def solve() -> LandmarkSolver:
            found = self._found.get(("moments", basis)) or moments()
            return LandmarkSolver(shared.features, found, self.threads)

        return Prepared(steps, rows, shared.features, solve)


# The members of `AutoClassifier` and `AutoRegressor`, and how each is fitted.


RBF, WIDE_RBF, LAPLACIAN = Basis("rbf", 1.2), Basis("rbf", 2.0), Basis("laplacian", 1.5)
QUANTILES, LINEAR = Basis("laplacian", 1.5, on_quantiles=True), Basis("linear")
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
    def smooth(self) -> bool:
        """Whether it is the loosest fit of its kind."""
        return self.alpha == 0.02 or self.cost == 0.5

    @property
    def name(self) -> str:
        title = _TITLES[replace(self.basis, by_relevance=False)]
        title += ", relevant columns" * self.basis.by_relevance
        if self.cost is None:
            return f"MDA, {title}, alpha = {self.alpha:g} n"
        return f"logistic, {title}, C = {self.cost:g}"


_MEMBERS = (
    *(Member(RBF, alpha) for alpha in (2, 10)),
    *(Member(WIDE_RBF, alpha) for alpha in (0.02, 2, 50)),
    Member(LAPLACIAN, 10),
    *(Member(QUANTILES, alpha) for alpha in (0.02, 2)),
    Member(RBF, cost=10),
    Member(LAPLACIAN, cost=30),
    *(Member(LINEAR, cost=cost) for cost in (0.5, 5, 50)),
)


# Beside members on relevant columns, these go on seeing all, in case the tests have missed some.
_ON_ALL_COLUMNS = Member(RBF, 2), Member(RBF, 10), Member(RBF, cost=10), Member(LINEAR, cost=5)
# Weighing the columns is worth its time if that takes out this share of their variance.
_WORTH_WEIGHING = 0.2
# On wider rows, the members on quantiles would double the model's size, and seldom get weight.
_MOST_QUANTILE_COLUMNS = 300


def members_for(bases: Bases) -> list[Member]:
    varies = bases.grouping.sample.census.varies
    members = [
        m for m in _MEMBERS if varies.sum() <= _MOST_QUANTILE_COLUMNS or not m.basis.on_quantiles
    ]
    if np.mean(bases.relevance()[varies] ** 2) < 1 - _WORTH_WEIGHING:
        members = [replace(m, basis=replace(m.basis, by_relevance=True)) for m in members]
        members += _ON_ALL_COLUMNS
    return [member for member in members if bases.suits(member.basis)]


def fit_mda(alpha_per_row: float, solver: LandmarkSolver, threads: int) -> Chain:
    alpha = alpha_per_row * solver.cells.total_mass
    spec = specification_of(MDA(alpha=alpha, n_jobs=threads or None))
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
    """Members of one basis. They take rows that only `Bases.units` has scaled."""
    regressions = _fit_logistic([m.cost for m in members if m.cost is not None], on, threads)
    fitted = (
        fit_mda(m.alpha, on.solver, threads) if m.alpha else next(regressions) for m in members
    )
    return [Chain((*on.steps, *own.steps), own.head) for own in fitted]


# For `_PENALTY_ROWS` rows. They grow with the root of the rows: noise alone would keep them as they
# are, and differences between domains would have them grow with the rows.
PENALTIES = 10.0 ** np.arange(-3, 3.1, 0.5)
_PENALTY_ROWS = 1000

RIDGES = {
    "linear": LINEAR,
    "RBF": RBF,
    "wide RBF": Basis("rbf", 3.0),
    "Laplacian": Basis("laplacian", 2.0),
    "linear on relevant columns": Basis("linear", by_relevance=True),
    "RBF on relevant columns": Basis("rbf", 1.2, by_relevance=True),
    "Laplacian on relevant quantiles": Basis(
        "laplacian", 2.0, on_quantiles=True, by_relevance=True
    ),
}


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
