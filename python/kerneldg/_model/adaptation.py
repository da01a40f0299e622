"""Steps that improve a batch's probabilities from its own unlabelled rows."""

from functools import cached_property
from typing import ClassVar

import numpy as np

from .._base import Array, Rows, native
from .._base.rows import row_slices, rows_differ
from .heads import LEAST_PROBABILITY
from .record import Head, Record, record

# Which rows of a batch resemble which, as two ways to carry probabilities between them.
#
# Both go through a few reference rows, so that their cost is linear in the batch.


REFERENCE_ROWS = 1500
_NEIGHBORS = 5
_RIDGE = 0.3


class BatchGeometry:
    def __init__(self, X: Rows, threads: int) -> None:
        self.X, self.threads, self.n_rows = X, threads, X.shape[0]
        self._reference = np.arange(self.n_rows)
        if self.n_rows > REFERENCE_ROWS:
            # Evenly along one direction: a fair sample, whatever the order of the rows.
            along = X @ np.sin(np.arange(1, X.shape[1] + 1))
            places = (2 * np.arange(REFERENCE_ROWS) + 1) * self.n_rows // (2 * REFERENCE_ROWS)
            self._reference = np.argsort(along, kind="stable")[places]
        self._rows = X[self._reference]

    @cached_property
    def _nearest(self) -> Array:
        count = min(_NEIGHBORS, len(self._reference) - 1)
        parts = [
            native.nearest_neighbors(self.X[rows], self._rows, count + 1, self.threads)[0]
            for rows in row_slices(self.X)
        ]
        found = self._reference[np.concatenate(parts)]
        itself = found == np.arange(self.n_rows)[:, np.newaxis]
        itself[:, -1] |= ~itself.any(axis=1)
        return np.asarray(found[~itself].reshape(self.n_rows, count))

    def of_neighbors(self, P: Array) -> Array:
        """For each row, the mean of P over its nearest other rows."""
        return np.asarray(sum(P[column] for column in self._nearest.T) / self._nearest.shape[1])

    @cached_property
    def _regression(self) -> tuple[native.Kernel, Array] | None:
        """A kernel, and the inverse of its matrix with an intercept and a ridge."""
        if not rows_differ(self._rows):
            return None
        kernel = native.Kernel("rbf", native.median_bandwidth(self._rows, "rbf", self.threads))
        K = kernel.matrix(
            self._rows, out=np.empty((len(self._reference),) * 2), threads=self.threads
        )
        return kernel, np.linalg.inv(K + 1 + _RIDGE * np.eye(len(K)))

    def refitted(self, P: Array) -> Array:
        """Kernel ridge regression of P on the rows, with each row's own left out of its answer."""
        if self._regression is None:
            return P
        (kernel, inverse), own = self._regression, P[self._reference]
        coef, fitted = inverse @ own, np.empty(P.shape)
        if len(own) < self.n_rows:
            fitted = kernel.product(self.X, self._rows, coef, self.threads) + coef.sum(axis=0)
        fitted[self._reference] = own - coef / inverse.diagonal()[:, np.newaxis]
        return fitted


# A smaller batch is left as it is.
SMALLEST_BATCH = 6
# Rows learn from one another at half strength in a batch of this size.
_HALF_STRENGTH_ROWS = 20
_ROUNDS = 3
_PULLING_ROUNDS = 25
_LEAST_REFITTED, _LEAST_PULLED = 1e-3, 1e-9
# An alignment has faded out at this multiple of its reach, plus this much.
_FADED, _FADED_BEYOND = 1.3, 0.01


def _normalized(P: Array) -> Array:
    return np.asarray(P / P.sum(axis=1, keepdims=True))


class Batch(BatchGeometry):
    """The rows of one domain, with the probabilities that each got on its own."""

    def __init__(self, X: Rows, alone: Array, threads: int) -> None:
        super().__init__(X, threads)
        self.alone = alone
        self._answers: dict[Head, Array] = {}

    def probabilities_by(self, head: Head) -> Array:
        if head not in self._answers:
            self._answers[head] = head.probabilities(self.X, self.threads)
        return self._answers[head]

    def departure(self, shares: Array) -> float:
        """The Hellinger distance, times root 2, of its predicted class shares from these."""
        return float(np.linalg.norm(np.sqrt(self.alone.mean(axis=0)) - np.sqrt(shares)))

    @property
    def strength(self) -> float:
        return float(self.n_rows / (self.n_rows + _HALF_STRENGTH_ROWS))


class Refinement(Record):
    title: ClassVar[str]

    def __call__(self, batch: Batch, P: Array) -> Array:
        raise NotImplementedError

    def partly(self, batch: Batch, P: Array, extent: float) -> Array:
        return np.asarray(P + extent * (self(batch, P) - P))


@record
class Alignment(Refinement):
    """Mixes in a head that first aligns the batch with the sources.

    A batch with other class shares has another mean for that reason alone. So the weight fades as
    its predicted shares depart from `shares` by more than `reach`.
    """

    title = "alignment"

    head: Head
    weight: float
    shares: Array  # (c,)
    reach: float
    full_rows: float  # a smaller batch has less weight, in proportion

    def __call__(self, batch: Batch, P: Array) -> Array:
        faded = _FADED * self.reach + _FADED_BEYOND
        near = np.clip((faded - batch.departure(self.shares)) / (faded - self.reach), 0, 1)
        weight = self.weight * near * min(1, batch.n_rows / self.full_rows)
        return P + weight * (batch.probabilities_by(self.head) - P) if weight else P


@record
class SelfTraining(Refinement):
    """Mixes in what a fit to the other rows' probabilities says of each row."""

    title = "self-training"

    weight: float
    rounds: int

    def __call__(self, batch: Batch, P: Array) -> Array:
        for _ in range(self.rounds):
            refitted = _normalized(np.maximum(batch.refitted(P), _LEAST_REFITTED))
            P = P + self.weight * batch.strength * (refitted - P)
        return P


@record
class Smoothing(Refinement):
    """Mixes in the probabilities of each row's neighbours."""

    title = "smoothing"

    weight: float

    def __call__(self, batch: Batch, P: Array) -> Array:
        smooth = P
        for _ in range(_ROUNDS):
            smooth = P + self.weight * batch.strength * (batch.of_neighbors(smooth) - P)
        return smooth


@record
class SharePull(Refinement):
    """Gives each class a factor that draws its predicted share toward `shares`.

    A `slack` of 0 meets them exactly. A batch under `usual_rows` is a mere sample, and gets more.
    """

    title = "the sources' shares"

    shares: Array  # (c,), positive
    slack: float
    usual_rows: float

    def __call__(self, batch: Batch, P: Array) -> Array:
        P, factors = P + _LEAST_PULLED, np.ones(len(self.shares))
        slack = self.slack + 3 * len(factors) * max(0, 1 / batch.n_rows - 1 / self.usual_rows)
        for _ in range(_PULLING_ROUNDS):
            predicted = factors * ((1 / (P @ factors)) @ P) / len(P)
            factors = (factors * self.shares / (predicted + _LEAST_PULLED)) ** (1 / (1 + slack))
        return _normalized(P * factors)


@record
class Adapted(Head):
    """A head's probabilities after each refinement in turn, and then a temperature."""

    looks_at_batch = True

    head: Head
    refinements: tuple[Refinement, ...]
    extents: Array  # how far each is followed, from 0 to 1
    factor: float

    def scores(self, Z: Rows, threads: int = 0) -> Array:
        if Z.shape[0] < SMALLEST_BATCH or not self.refinements:
            return self.head.scores(Z, threads)
        P = self.head.probabilities(Z, threads)
        batch = Batch(Z, P, threads)
        for refinement, extent in zip(self.refinements, self.extents.tolist(), strict=True):
            P = refinement.partly(batch, P, extent)
        return np.asarray(self.factor * np.log(P + LEAST_PROBABILITY))
