"""Members that see each domain after it has been aligned with the others."""

from dataclasses import dataclass, replace

import numpy as np

from .._base import Array
from .._base.rows import dense, members_of, rows_differ
from .._engine.kernels import KernelSpec
from .._engine.moments import FeatureMap, Moments
from .._engine.nystrom import LandmarkSolver
from .._engine.training import Training, group_means
from .._estimators.projection.mda import ALPHA_PER_ROW
from .._holdout.landmarks import MEDIAN_ROWS
from .._model.heads import Chain, LinearHead
from .._model.steps import AlignBatch
from .bases import Bases
from .members import fit_mda

_KERNELS = KernelSpec("rbf", scale=1.2), KernelSpec("laplacian")
# Of a column's whole variance. Without it, one that barely varies in a batch would be blown up.
_VARIANCE_FLOOR = 0.1
_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class _Classes:
    """Each class's mean and variance, once every domain's offset is taken out."""

    means: Array  # (c, d)
    variances: Array
    floor: Array

    @staticmethod
    def of(training: Training) -> "_Classes":
        X, labels, domains, ones = (
            training.X,
            training.labels,
            training.domains,
            np.ones(len(training.X)),
        )
        sizes, c, shifted = np.bincount(domains), int(labels.max()) + 1, X
        for _ in range(_ROUNDS):
            residuals = X - group_means(shifted, labels, c, ones)[labels]
            offsets = group_means(residuals, domains, len(sizes), ones)
            shifted = X - (offsets * (sizes / (sizes + 1))[:, np.newaxis])[domains]
        means = group_means(shifted, labels, c, ones)
        variances = group_means((shifted - means[labels]) ** 2, labels, c, ones)
        return _Classes(
            means, variances, np.where(np.ptp(X, axis=0) > 0, _VARIANCE_FLOOR * X.var(axis=0), 1)
        )

    def step(self, labels: Array, stretch: bool) -> AlignBatch:
        """To the moments of a domain with the class shares of these labels."""
        shares = np.bincount(labels, minlength=len(self.means)) / len(labels)
        mean = shares @ self.means
        variance = shares @ (self.variances + (self.means - mean) ** 2)
        return AlignBatch(mean, variance if stretch else None, self.floor)


def _over_all_classes(member: Chain, seen: Array, n_classes: int) -> Chain:
    """A class that the rows lacked scores minus infinity."""
    assert isinstance(member.head, LinearHead)
    weights, bias = np.zeros((len(member.head.weights), n_classes)), np.full(n_classes, -np.inf)
    weights[:, seen], bias[seen] = member.head.weights, member.head.bias
    return replace(member, head=LinearHead(weights, bias))


def fit_aligned(bases: Bases, train: Array, threads: int) -> list[Chain]:
    """MDA with two kernels, on domains that are moved, and on domains that are stretched too.

    It learns from the sample's rows `train`. The landmarks move with their groups' rows.
    """
    averages, n_classes = bases.grouping.averages, len(bases.rows.names.classes)
    training, seen = bases.rows.subset(train, pairwise=False)
    training = replace(training.with_mean_weight_one(), X=dense(training.X[:]))
    classes, chains, landmarks = _Classes.of(training), [], None
    for stretch in False, True:
        X = np.empty(training.X.shape)
        # A source's labels are known, so it is aligned for its own class shares.
        for rows in members_of(training.domains):
            X[rows] = classes.step(training.labels[rows], stretch)(training.X[rows])
        if landmarks is None:
            landmarks = averages.without(train, X - training.X)[1]
        aligned, step = replace(training, X=X), classes.step(training.labels, stretch)
        some = X[:: 1 + len(X) // MEDIAN_ROWS]
        for spec in _KERNELS:
            kernel = spec.settle(some if rows_differ(some) else X, threads)
            features = FeatureMap.of(kernel, landmarks, None, averages.free_of_rows, threads)
            solver = LandmarkSolver(features, Moments.of(features, aligned, threads), threads)
            member = fit_mda(ALPHA_PER_ROW, solver, threads)
            chains.append(
                _over_all_classes(replace(member, steps=(step, *member.steps)), seen, n_classes)
            )
    return chains
