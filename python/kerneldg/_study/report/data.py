"""The data behind a report, and a method's held-out predictions, as the sections draw them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..._base import Array, Rows
from ..._base.checks import as_rows
from ..._engine.training import Cells
from ..comparison import Comparison
from ..distances import read_classes, read_codes
from .html import text

# The data behind a report, validated and encoded once.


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


# A method's held-out predictions, as the arrays that the sections draw.


@dataclass(frozen=True, eq=False)
class MethodAnswers:
    """A class is its place in the study's classes."""

    method: str
    domains: Array
    truth: Array
    predicted: Array
    probabilities: Array | None  # (n, n_classes)
    weights: Array


def each_method(result: Comparison, study: Study) -> Iterator[MethodAnswers]:
    """The best method first, and one at a time, as their probabilities may be large."""
    import pandas as pd

    for method in ranked(result) if result.pooled or result.scored.any() else ():
        frame = result.predictions(method)
        rows, predicted = frame.index.to_numpy(), frame["prediction"].to_numpy()
        if not study.continuous:
            predicted = pd.Index(study.classes).get_indexer(predicted)
        probabilities = frame.iloc[:, 3:].to_numpy() if frame.shape[1] > 3 else None
        if probabilities is not None and not np.isfinite(probabilities).all():
            probabilities = None
        truth, weights = study.outcome[rows], study.weights[rows]
        yield MethodAnswers(
            method, study.domain_of_row[rows], truth, predicted, probabilities, weights
        )


def ranked(result: Comparison) -> list[str]:
    return [result.methods[i] for i in np.argsort(-result.mean, kind="stable")]


def best_then_folded(
    result: Comparison, study: Study, draw: Callable[[MethodAnswers, Study], str]
) -> str:
    """What `draw` gives for the best method, then for each other one behind a click."""
    return "".join(
        f"<details{' open' * (i == 0)}><summary>{text(answers.method)}</summary>"
        f"{draw(answers, study)}</details>"
        for i, answers in enumerate(each_method(result, study))
    )


def counting(study: Study) -> str:
    """How the figures of all held-out rows together differ from the scores."""
    return (
        "All held-out rows are taken together, so a large domain counts for more"
        + ", and each row counts by its weight" * study.weighted
        + "."
    )
