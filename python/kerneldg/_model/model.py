"""The root of the tree."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._base import Array, Rows
from .._base.rows import row_slices
from .answers import Answers
from .heads import Blend
from .record import Head, Record, Step, record, through
from .seen import Seen


@record
class Correction(Record):
    """What a new site's labels added: `slope` times the answers, plus the result of `steps`."""

    slope: float
    steps: tuple[Step, ...]  # from the model's input to a column for each class, or one
    n_rows: int  # of all updates

    def __call__(self, answers: Array, X: Rows, threads: int) -> Array:
        added = through(self.steps, X, threads)
        return np.asarray(self.slope * answers + added.reshape(answers.shape))


@record
class Model(Record):
    """All that it takes to answer for new rows. Its methods take rows that were validated."""

    n_inputs: int
    steps: tuple[Step, ...] = ()
    head: Head | None = None  # None for a plain transformer
    classes: Array | None = None  # what the head's codes stand for; None for values
    columns: tuple[str, ...] | None = None  # the inputs' names
    seen: Seen | None = None  # only after calibration
    correction: Correction | None = None  # only after an update

    @cached_property
    def needs_batch(self) -> bool:
        return super().needs_batch

    @property
    def feature_steps(self) -> tuple[Step, ...]:
        """The steps of `transform`. A blend lends those of its leading member."""
        for part in self.head.walk() if self.head else ():
            if isinstance(part, Blend):
                return self.steps + part.members[part.leading].steps
        return self.steps

    def transform(self, X: Rows, threads: int = 0) -> Array:
        steps = self.feature_steps
        return self._map_rows(X, lambda rows: through(steps, rows, threads))

    def scores(self, X: Rows, threads: int = 0) -> Array:
        return self._answer(X, threads, self._head.scores)

    def decisions(self, X: Rows, threads: int = 0) -> Array:
        """The scores or, for two classes, the second's less the first's."""
        scores = self.scores(X, threads)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def raw(self, X: Rows, threads: int = 0) -> Array:
        """Scores, or values."""
        return self.predict(X, threads) if self.classes is None else self.scores(X, threads)

    def sureness(self, X: Rows, threads: int = 0, missing: Array | None = None) -> Array:
        """`missing` marks the values of X that an encoder has filled in."""
        if self.seen is None or self.seen.doubt is None or self.seen.neighbors is None:
            return np.ones(X.shape[0])
        novelty = np.concatenate([self.seen.neighbors(X[rows], threads) for rows in row_slices(X)])
        return self.seen.doubt.sureness(novelty, missing)

    def answers(self, raw: Array, sureness: Array) -> Answers:
        return Answers(self._head, self.seen, raw, sureness)

    def probabilities(self, X: Rows, threads: int = 0) -> Array:
        return self.answers(self.scores(X, threads), self.sureness(X, threads)).probabilities

    def predict(self, X: Rows, threads: int = 0) -> Array:
        """Labels, or values."""
        if self.correction and self.classes is not None:
            return np.asarray(self.classes[self.scores(X, threads).argmax(axis=1)])

        def named(Z: Rows, threads: int) -> Array:
            answers = self._head.predict(Z, threads)
            return answers if self.classes is None else self.classes[answers]

        return self._answer(X, threads, named)

    @property
    def _head(self) -> Head:
        if self.head is None:
            raise ValueError("This model makes no predictions.")
        return self.head

    def _answer(self, X: Rows, threads: int, function: Callable[[Rows, int], Array]) -> Array:
        def corrected(rows: Rows) -> Array:
            answers = function(through(self.steps, rows, threads), threads)
            return self.correction(answers, rows, threads) if self.correction else answers

        return self._map_rows(X, corrected)

    def _map_rows(self, X: Rows, function: Callable[[Rows], Array]) -> Array:
        """Apply a function to a chunk of rows at a time, unless the model needs them all."""
        if self.needs_batch:
            return function(X)
        out = None
        for rows in row_slices(X):
            values = function(X[rows])
            if out is None:
                out = np.empty((X.shape[0], *values.shape[1:]), values.dtype)
            out[rows] = values
        return np.asarray(out)
