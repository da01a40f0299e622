"""The data behind a report, validated and encoded once."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._base import Array, Rows
from .._base.checks import as_rows
from .._diagnostics.arguments import read_classes, read_codes
from .._engine.training import Cells


@dataclass(frozen=True, eq=False)
class Study:
    X: Rows
    classes: tuple[Any, ...]  # none for a continuous outcome
    outcome: Array  # each row's place in `classes`, or its value
    domains: tuple[Any, ...]
    domain_of_row: Array
    counts: Array  # (n_domains, n_classes), or one column without classes
    masses: Array  # the same, with each row counting by its weight
    label_column: str
    domain_column: str
    weights: Array
    weighted: bool

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        groups: Any,
        label_column: str,
        domain_column: str,
        weights: Any = None,
        *,
        continuous: bool = False,
    ) -> Self:
        X = as_rows(X)
        n = X.shape[0]
        classes, labels = ((), np.zeros(n, int)) if continuous else read_classes(y, n)
        domains, codes = read_codes(groups, "groups", n)
        counts = Cells.of(labels, codes)[0].table
        own = np.ones(n) if weights is None else np.asarray(weights, float)
        cells = codes * counts.shape[1] + labels
        masses = np.bincount(cells, own, counts.size).reshape(counts.shape)
        outcome = np.asarray(y, float) if continuous else labels
        names = label_column, domain_column
        return cls(
            X, classes, outcome, domains, codes, counts, masses, *names, own, weights is not None
        )

    @property
    def continuous(self) -> bool:
        return not self.classes

    @property
    def sizes(self) -> Array:
        """The rows in each domain."""
        return np.asarray(self.counts.sum(axis=1))


def largest(sizes: Array, most: int) -> Array:
    """The positions of the `most` largest sizes, in their original order."""
    return np.sort(np.argsort(-sizes, kind="stable")[:most])
