"""Which steps of adaptation pay, on batches from held-out source domains.

A step is kept if it gains on whole domains, and if the steps so far then cost next to nothing on
the batches that mislead them: skewed ones, those of one class, and small ones.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .._base import Array
from .._model.adaptation import SMALLEST_BATCH, Batch, Refinement

# A step is followed in proportion to its gain in standard errors: not at all below the first of
# these, and fully from the second. On 15 real sets, all or nothing gained less and lost more.
_LEAST_EVIDENCE, _FULL_EVIDENCE = 0.25, 2.5
_LEAST_GAIN = 1e-4
# The accuracy that may be lost on each misleading kind of batch, and a share of any great gain.
_MOST_LOSS, _GREAT_GAIN, _SHARE_OF_GAIN = 0.01, 0.1, 0.2
# Probabilities to this power give an accuracy that is less noisy than counting.
_SHARPNESS = 6
_SMALL_ROWS = 12
_RAREST = 0.02
_MOST_BATCHES = 150

# A step as it is for each fold.
Option = Callable[[int], Refinement]


def misleading(labels: Array, rng: np.random.Generator) -> Iterator[tuple[str, Array]]:
    """Batches from one domain, as their kind and their places in it."""
    classes, firsts, code = np.unique(labels, return_index=True, return_inverse=True)
    code = np.argsort(np.argsort(firsts))[code]  # the draws must not depend on the classes' names
    for _ in range(2):
        kept = _RAREST ** rng.random(len(classes))
        yield "skewed", np.flatnonzero(rng.random(len(labels)) < (kept / kept.max())[code])
    for own in range(len(classes)):
        yield "one class", np.flatnonzero(code == own)
    for part in np.array_split(rng.permutation(len(labels)), -(-len(labels) // _SMALL_ROWS)):
        yield "small", part


@dataclass(frozen=True, eq=False)
class Trials:
    """Batches of one kind, with their probabilities after the steps so far."""

    batches: list[Batch]
    folds: list[int]
    places: list[Array]  # among the held-out rows
    P: list[Array]

    def sample(self, rng: np.random.Generator) -> "Trials":
        kept = np.sort(rng.permutation(len(self.batches))[:_MOST_BATCHES])
        return Trials(*([own[i] for i in kept] for own in vars(self).values()))

    def after(self, option: Option, extent: float = 1.0) -> "Trials":
        refined = [
            option(fold).partly(batch, P, extent) if batch.n_rows >= SMALLEST_BATCH else P
            for batch, fold, P in zip(self.batches, self.folds, self.P, strict=True)
        ]
        return Trials(self.batches, self.folds, self.places, refined)

    @property
    def rows(self) -> Array:
        return np.concatenate(self.places)


@dataclass(frozen=True, eq=False)
class Gate:
    """`labels` and `masses` are those of the held-out rows."""

    labels: Array
    masses: Array

    def _shares(self, trials: Trials) -> Array:
        masses = self.masses[trials.rows]
        return np.asarray(masses / masses.sum())

    def _credit(self, trials: Trials) -> Array:
        P = np.vstack(trials.P)
        sharp = (P / P.max(axis=1, keepdims=True)) ** _SHARPNESS
        return np.asarray(sharp[np.arange(len(P)), self.labels[trials.rows]] / sharp.sum(axis=1))

    def accuracy(self, trials: Trials) -> float:
        right = np.vstack(trials.P).argmax(axis=1) == self.labels[trials.rows]
        return float(self._shares(trials) @ right)

    def _gain(self, before: Trials, after: Trials) -> tuple[float, float]:
        """With its standard error: over rows or over batches, whichever is larger."""
        shares, change = self._shares(before), self._credit(after) - self._credit(before)
        gain = float(shares @ change)
        terms = shares * (change - gain)
        starts = np.cumsum([0, *map(len, before.places)])[:-1]
        return gain, float(
            max(np.linalg.norm(terms), np.linalg.norm(np.add.reduceat(terms, starts)))
        )

    def choose(
        self, stages: Sequence[Sequence[Option]], whole: Trials, others: list[Trials]
    ) -> tuple[list[tuple[Option, float, float]], list[Trials]]:
        """At most one option of each stage, with its extent and gain; and all the trials after."""
        kept, first, unrefined = [], whole, others
        for options in stages:
            ranked = [(*self._gain(whole, whole.after(option)), option) for option in options]
            for gain, error, option in sorted(ranked, key=lambda own: -own[0]):
                if gain <= max(_LEAST_EVIDENCE * error, _LEAST_GAIN):
                    continue
                extent = gain / max(gain, _FULL_EVIDENCE * error)
                after = whole.after(option, extent)
                great = max(0, self._gain(first, after)[0] - _GREAT_GAIN)
                refined = [trials.after(option, extent) for trials in others]
                losses = (-self._gain(*pair)[0] for pair in zip(unrefined, refined, strict=True))
                if all(loss < _MOST_LOSS + _SHARE_OF_GAIN * great for loss in losses):
                    kept.append((option, extent, self.accuracy(after) - self.accuracy(whole)))
                    whole, others = after, refined
                    break
        return kept, [whole, *others]
