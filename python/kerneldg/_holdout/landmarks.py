"""The landmarks of a sample, and the folds that come with them for free.

Each average is made of one fold's rows. So one pass over a sample gives the moments of every fold,
on landmarks to which its held-out rows have added nothing.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from .._base import Array, Rows
from .._base.native import Kernel
from .._base.system import progress_bar
from .._engine.averages import Averages
from .._engine.moments import FeatureMap, Moments, ResponseMap, require_room_for_landmarks
from .._engine.nystrom import LandmarkSolver
from .._engine.sampling import Sample
from .._engine.training import Source, Training
from .._model.seen import GROUP_ROWS
from .folds import Trial

# The count doubles or halves from the usual one, and stays within the other two.
USUAL, FEWEST, MOST = 384, 48, 3072
# The sample has this many rows for each landmark, within the bounds that follow.
_SAMPLED, _SAMPLE_ROWS = 32, (4000, 48_000)
# The median distance among this many rows is within about 2% of that among all.
MEDIAN_ROWS = 600


def sample_for(
    source: Source, seed: int, count: int = USUAL, units: Callable[[Rows], Array] | None = None
) -> Sample:
    return Sample.of(source, int(np.clip(_SAMPLED * count, *_SAMPLE_ROWS)), seed, units)


def usual_count(sample: Sample) -> int:
    """Fewer on few rows, and enough for two of each class."""
    cells, count = sample.census.cells, FEWEST
    classes = np.count_nonzero(
        np.bincount(cells.labelled.label, cells.labelled.count) >= GROUP_ROWS
    )
    while count < min(max(USUAL, 2 * int(classes)), cells.n_rows, MOST):
        count *= 2
    return count


@dataclass(frozen=True, eq=False)
class Grouping:
    """A sample, its folds, and the averages of its rows."""

    sample: Sample
    trial: Trial
    count: int
    seed: int
    by_fold: bool = True  # false for a method whose result must not depend on the domains

    @staticmethod
    def of(sample: Sample, seed: int, count: int | None = None, by_fold: bool = True) -> "Grouping":
        trial = Trial.of(sample.rows, sample.point)
        return Grouping(sample, trial, count or usual_count(sample), seed, by_fold)

    @cached_property
    def averages(self) -> Averages:
        require_room_for_landmarks(self.count)
        fold = self.trial.fold_of_row * self.by_fold
        return Averages.of(self.sample, fold, self.count, self.seed)

    @cached_property
    def of_folds(self) -> list[tuple[Array, Rows | None]]:
        """`Averages.without` for each fold."""
        return [self.averages.without(fold.train) for fold in self.trial.folds]

    def folds(
        self,
        kernel: Kernel,
        rows: Training,
        response: ResponseMap | None,
        threads: int,
        scale: Callable[[Rows], Rows] = lambda rows: rows,
        landmarks: Rows | None = None,
    ) -> "FoldMoments":
        """`rows` are the sample's, with their weights. `scale` has been applied to them.

        `landmarks` are the averages after `scale`, for several kernels to share.
        """
        averages = self.averages
        landmarks = scale(averages.rows) if landmarks is None else landmarks
        features = FeatureMap.of(kernel, landmarks, response, averages.free_of_rows, threads)
        own = [(kept, moved if moved is None else scale(moved)) for kept, moved in self.of_folds]
        return FoldMoments(features, replace(self.trial, data=rows), own, threads)


@dataclass(frozen=True, eq=False)
class FoldMoments:
    """The moments of a trial's rows, and of each fold's training rows."""

    features: FeatureMap
    trial: Trial
    landmarks: list[tuple[Array, Rows | None]]  # see `Averages.without`
    threads: int

    @cached_property
    def _parts(self) -> dict[int, Moments]:
        fold, data = self.trial.fold_of_row, self.trial.data
        return {
            number: Moments.of(
                self.features, data.take(np.flatnonzero(fold == number)), self.threads
            )
            for number in np.unique(fold).tolist()
        }

    @cached_property
    def moments(self) -> Moments:
        return reduce(operator.add, self._parts.values())

    def solver(self, number: int, *, alone: bool = False) -> LandmarkSolver:
        """Of one fold. `alone` says that no other will be asked for."""
        kept, moved = self.landmarks[number]
        features, columns = self.features.select(kept)
        if moved is None and not alone:
            parts = (part for held, part in self._parts.items() if held != number)
            moments = reduce(operator.add, parts).select(columns)
        else:
            features = features if moved is None else replace(features, rows=moved)
            rows = self.trial.data.subset(self.trial.folds[number].train, pairwise=False)[0]
            moments = Moments.of(features, rows, self.threads)
        return LandmarkSolver(features, moments, self.threads)

    def solvers(self) -> Iterator[LandmarkSolver]:
        return map(self.solver, range(len(self.landmarks)))


def _block_moments(
    features: FeatureMap, prepare: Callable[[Training], Training], threads: int, block: Training
) -> Moments:
    return Moments.of(features, prepare(block), threads)


def moments_of(
    features: FeatureMap,
    source: Source,
    prepare: Callable[[Training], Training],
    threads: int,
    progress: bool = False,
) -> Moments:
    """One pass over all rows. `prepare` weighs and scales them."""
    if not isinstance(source, Training):  # each core has a block already
        return source.total(partial(_block_moments, features, prepare, threads or 1))
    with progress_bar(len(source.labels), "rows", progress) as advance:
        return Moments.of(features, prepare(source), threads, advance)
