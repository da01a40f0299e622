"""One fold of a comparison: its rows, and fitting and scoring a method on them."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing

from .._base import Array
from .._base.checks import ShiftWarning
from .._base.rows import is_sparse
from .._engine.weights import weights_of
from .._estimators.routing import fit_transform_with_ids, fit_with_ids
from .._holdout.scoring import copy_of
from .design import Design, check_for_baselines
from .importances import FoldModel
from .scoring import Answer, DomainScoring, answer


@dataclass(frozen=True, eq=False)
class FoldRows:
    """The training rows, and each held-out domain's rows and their positions, once preprocessed."""

    X: Any
    y: Array
    ids: Array
    weights: Array | None
    held_out: list[tuple[Any, Array]]
    preprocessor: Any  # fitted on these training rows, or None


class FoldScores(NamedTuple):
    """One method on one fold."""

    answers: list[Answer]
    fit_time: float
    fitted: FoldModel | None


def fit_and_score(
    name: str, estimator: Any, fold: FoldRows, scorings: Sequence[DomainScoring], keep: bool
) -> FoldScores:
    """Fit a clone of the estimator, and score each held-out domain as a batch of its own."""
    # Copies, as a step with copy=False would otherwise change the rows for the next method.
    model, X = clone(estimator), copy_of(fold.X)
    start = time.perf_counter()
    try:
        fit_with_ids(model, X, fold.y, fold.ids, fold.weights)
    except Exception as error:
        error.add_note(f"Raised while compare was fitting {name!r}.")
        raise
    fit_time = time.perf_counter() - start
    for scoring in scorings:
        scoring.check_responses(name, model)
    # A held-out domain's shift shows in its score.
    with warnings.catch_warnings(action="ignore", category=ShiftWarning):
        answers = [answer(scorings, model, *batch) for batch in fold.held_out]
    return FoldScores(answers, fit_time, FoldModel(fold.preprocessor, model) if keep else None)


def make_fold(design: Design, held_out: Array, preprocessor: Any) -> FoldRows:
    train = design.training_rows(held_out)
    tests = [np.flatnonzero(design.domains == domain) for domain in held_out]
    rows, *batches = (_safe_indexing(design.X, part) for part in (train, *tests))
    y, ids = design.y[train], design.ids[train]
    weights = weights_of(design.weights, train)
    if preprocessor is not None:
        preprocessor = clone(preprocessor)
        rows = fit_transform_with_ids(preprocessor, rows, y, ids, weights)
        batches = [preprocessor.transform(batch) for batch in batches]
        for part in (rows, *batches):
            check_for_baselines(part, "The preprocessor's output")
    rows = rows.tocsr() if is_sparse(rows) else rows
    return FoldRows(rows, y, ids, weights, list(zip(batches, tests, strict=True)), preprocessor)
