"""A model's answers for some rows, as unsure as those rows call for."""

from dataclasses import dataclass

import numpy as np

from .._base import Array
from .record import Head, softmax
from .seen import Seen


@dataclass(frozen=True, eq=False)
class Answers:
    """Labels, probabilities, sets and intervals all follow from one pass through the head."""

    head: Head
    seen: Seen | None
    raw: Array  # (n, c) scores, or (n,) values
    sureness: Array  # (n,), in (0, 1]; see `Doubt`

    def _flattened(self, probabilities: Array) -> Array:
        """A mix with equal probabilities, which leaves the classes in their order."""
        unsure = np.flatnonzero(self.sureness < 1)
        kept = self.sureness[unsure, np.newaxis]
        probabilities[unsure] = kept * probabilities[unsure] + (1 - kept) / self.raw.shape[1]
        return probabilities

    @property
    def probabilities(self) -> Array:
        return self._flattened(np.array(self.head.normalize(self.raw)))

    def sets(self, coverage: float) -> Array:
        """Every class whose probability reaches its cutoff, and always the predicted one."""
        assert self.seen is not None
        probabilities = self._flattened(softmax(self.seen.held_out.factor * self.raw))
        chosen = probabilities >= self.sureness[:, np.newaxis] * self.seen.cutoffs(coverage)
        chosen[np.arange(len(chosen)), self.raw.argmax(axis=1)] = True
        return np.asarray(chosen)

    def intervals(self, coverage: float) -> Array:
        """The lower and upper bounds around the values."""
        assert self.seen is not None
        reach = -self.seen.held_out.cutoff(coverage) / self.sureness
        return np.column_stack([self.raw - reach, self.raw + reach])
