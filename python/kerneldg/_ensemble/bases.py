"""What the members of an ensemble are built on: kernels on scaled columns, at shared landmarks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from .._base import Array, Rows
from .._base.native import Kernel
from .._base.rows import in_memory, precision, rows_differ
from .._engine.kernels import KernelSpec
from .._engine.moments import FeatureMap, Moments, ResponseMap
from .._engine.nystrom import LandmarkSolver
from .._engine.training import Source, Training
from .._engine.weights import ClassWeight, balancing, class_masses, weigh_classes
from .._holdout.landmarks import (
    MEDIAN_ROWS,
    FoldMoments,
    Grouping,
    choose_count,
    moments_of,
    sample_for,
)
from .._model.record import Step, through
from .._model.steps import Scale
from .knots import quantiles_of

# How many passes over all rows an ensemble usually takes.
_PASSES = 3
# More rows would not move the quantiles.
_QUANTILE_ROWS = 4000


@dataclass(frozen=True)
class Basis:
    """The bandwidth is in multiples of the median."""

    kernel: str
    bandwidth_scale: float = 1.0
    scaling: Literal["none", "standard", "quantile"] = "none"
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


def _prepare(
    steps: tuple[Step, ...], class_weight: ClassWeight, unit: float, rows: Training
) -> Training:
    rows = weigh_classes(rows, class_weight)
    weights = None if rows.weights is None else rows.weights / unit
    return replace(rows, X=_ScaledRows(rows.X, steps) if steps else rows.X, weights=weights)


@dataclass(frozen=True, eq=False)
class Bases:
    """Prepares any basis for each fold of a sample, and for all rows.

    Only the ratios of the weights matter. `relevance` gives a factor for each column of some rows.
    """

    source: Source
    grouping: Grouping
    class_weight: ClassWeight
    threads: int
    relevance: Callable[[Training], Array] | None = None
    _found: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def of(
        source: Source,
        class_weight: ClassWeight,
        seed: int,
        threads: int,
        judge: Basis,
        relevance: Callable[[Training], Array] | None = None,
    ) -> "Bases":
        """With as many landmarks as the basis `judge` needs."""
        sample, tried = sample_for(source, seed), dict[Grouping, Bases]()
        if class_weight == "balanced":
            class_weight = balancing(class_masses(sample.rows))

        def folds_of(grouping: Grouping) -> FoldMoments:
            tried[grouping] = Bases(source, grouping, class_weight, threads, relevance)
            return tried[grouping].shared(judge)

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
        """The sample's, with the total weight that all rows have."""
        return _prepare((), self.class_weight, self._mean_weight, self.grouping.sample.rows)

    def _scaling(self, name: str) -> tuple[Step, ...]:
        if name == "none":
            return ()
        X = in_memory(self.rows.X[self.grouping.sample.spread_evenly(_QUANTILE_ROWS)])
        if name == "quantile":
            return (quantiles_of(X),)
        X = in_memory(self.rows.X)
        return (Scale(X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1.0)),)

    def _scaled(self, basis: Basis, fold: int | None = None) -> tuple[tuple[Step, ...], Training]:
        """The steps, and the whole sample after them. Relevance is learned without the fold."""

        def plain() -> tuple[tuple[Step, ...], Training]:
            steps = self._scaling(basis.scaling)
            return steps, replace(self.rows, X=through(steps, in_memory(self.rows.X)))

        steps, rows = self._once(basis.scaling, plain)
        if basis.by_relevance:
            relevance = self.relevance
            assert relevance is not None
            train = slice(None) if fold is None else self.grouping.trial.folds[fold].train
            factors = self._once(fold, lambda: relevance(self.rows.take(train).in_memory()))
            weigh = Scale(np.zeros(len(factors)), 1 / factors)
            steps, rows = (*steps, weigh), replace(rows, X=weigh(rows.X))
        return steps, rows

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
            steps, rows = self._scaled(basis, fold)
            response = None if rows.values is None else ResponseMap.plain(rows.values)
            kernel, scale = self._kernel(basis, rows), partial(through, steps)
            return self.grouping.folds(kernel, rows, response, self.threads, scale)

        moments: FoldMoments = self._once(basis, make) if fold is None else make()
        return moments

    def folds(self, basis: Basis) -> Iterator[Prepared]:
        for number, fold in enumerate(self.grouping.trial.folds):
            own = number if basis.by_relevance else None
            steps, rows = self._scaled(basis, own)
            rows = rows.subset(fold.train, pairwise=False)[0].in_memory()
            if basis.kernel == "linear":
                yield Prepared(steps, rows, None, None)
            else:
                solver = self.shared(basis, own).solver(number, alone=basis.by_relevance)
                yield Prepared(steps, rows, solver.features, partial(lambda own: own, solver))

    def whole(self, basis: Basis) -> Prepared:
        """Its solver has the moments of all rows."""
        steps, rows = self._scaled(basis)
        if basis.kernel == "linear":
            return Prepared(steps, rows, None, None)
        shared = self.shared(basis)

        def moments() -> Moments:
            if self.grouping.sample.is_whole:
                return shared.moments
            prepare = partial(_prepare, steps, self.class_weight, self._mean_weight)
            return moments_of(shared.features, self.source, prepare, self.threads)

        def solve() -> LandmarkSolver:
            return LandmarkSolver(shared.features, moments(), self.threads)

        return Prepared(steps, rows, shared.features, solve)
