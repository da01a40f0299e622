"""The two roles that a record can have."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeVar, dataclass_transform

import numpy as np

from .._base import Array, Rows

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False)
def record(cls: type[T]) -> type[T]:
    """A frozen dataclass that is equal only to itself, as its fields are arrays."""
    return dataclass(frozen=True, eq=False)(cls)


class Record:
    # Whether this record's own answer for a row depends on the rows that come with it.
    looks_at_batch: ClassVar[bool] = False

    def walk(self) -> Iterator["Record"]:
        """This record, and all those below it."""
        yield self
        own: Any = self
        for field in fields(own):
            value = getattr(self, field.name)
            for item in value if isinstance(value, tuple) else (value,):
                if isinstance(item, Record):
                    yield from item.walk()

    @property
    def needs_batch(self) -> bool:
        return any(part.looks_at_batch for part in self.walk())


class Step(Record):
    """Maps rows to new rows, and leaves its input as it is."""

    def __call__(self, X: Rows, threads: int = 0) -> Array:
        raise NotImplementedError


def through(steps: Sequence[Step], X: Rows, threads: int = 0) -> Rows:
    for step in steps:
        X = step(X, threads)
    return X


def softmax(scores: Array) -> Array:
    """Over the last axis."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


class Head(Record):
    """Maps rows to answers. A classifier gives `scores`, and a regressor `predict`."""

    def scores(self, Z: Rows, threads: int = 0) -> Array:
        """A column for each class: log-probabilities up to a constant, where those exist."""
        raise NotImplementedError

    def normalize(self, scores: Array) -> Array:
        """The probabilities that go with these scores."""
        return softmax(scores)

    def probabilities(self, Z: Rows, threads: int = 0) -> Array:
        return self.normalize(self.scores(Z, threads))

    def predict(self, Z: Rows, threads: int = 0) -> Array:
        """Class codes, or values."""
        return np.asarray(self.scores(Z, threads).argmax(axis=1))
