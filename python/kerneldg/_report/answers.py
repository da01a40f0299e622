"""A method's held-out predictions, as the arrays that the sections draw."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .._base import Array
from .._compare.comparison import Comparison
from .markup import text
from .study import Study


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

    for method in ranked(result) if result.held_out is not None else ():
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
