"""Steps that improve a batch's probabilities from its own unlabelled rows."""

from typing import ClassVar

import numpy as np

from .._base import Array, Rows
from .batch_geometry import BatchGeometry
from .combinations import LEAST_PROBABILITY
from .record import Head, Record, record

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
