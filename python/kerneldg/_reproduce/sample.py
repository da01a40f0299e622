"""Labelled rows with their domains."""

from dataclasses import dataclass

import numpy as np

from .._base import Array


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Rows of shape (n, d), with a class and a domain for each."""

    X: Array
    y: Array
    domain: Array

    def __getitem__(self, rows: Array) -> "LabelledRows":
        return LabelledRows(self.X[rows], self.y[rows], self.domain[rows])


def concatenate(samples: list[LabelledRows]) -> LabelledRows:
    """The samples' rows, in order."""
    return LabelledRows(
        np.concatenate([sample.X for sample in samples]),
        np.concatenate([sample.y for sample in samples]),
        np.concatenate([sample.domain for sample in samples]),
    )
