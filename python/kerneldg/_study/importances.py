"""Permutation importance: how far a held-out domain's score falls when one column is shuffled."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.feature_selection import f_classif, f_regression
from sklearn.utils import _safe_indexing

from .._base import Array
from .._base.frames import as_pandas
from .._base.result_table import ResultTable
from .._base.rows import is_sparse
from .._holdout.scoring import HeldOutScorer, copy_of
from .._model.coding import never_refusing

# Each fold that is used keeps its models in memory until the best method is known.
MOST_FOLDS, MOST_DOMAINS = 10, 20
MOST_ROWS, MOST_COLUMNS, MOST_REPEATS = 2_000, 40, 5
# Repeats are cut to keep within this many predictions of a domain.
MOST_BATCHES = 800


class FoldModel(NamedTuple):
    """What a fold fitted."""

    preprocessor: Any
    model: Any


def domains_to_use(deal: Sequence[Array], seed: int) -> set[int]:
    """A seeded choice among the domains that the folds hold out."""
    rng = np.random.default_rng(seed)
    domains = np.concatenate([deal[i] for i in rng.permutation(len(deal))[:MOST_FOLDS]])
    return set(rng.permutation(domains)[:MOST_DOMAINS].tolist())


def _shuffled(X: Any, column: int, order: Array) -> Any:
    if is_sparse(X):
        return sparse.hstack([X[:, :column], X[:, [column]][order], X[:, column + 1 :]], "csr")
    X = X.copy()
    if hasattr(X, "iloc"):
        X.isetitem(column, X.iloc[order, column].array)
    else:
        X[:, column] = X[order, column]
    return X


def _candidates(X: Any, y: Array, classify: bool) -> Array:
    """The columns that are most related to y on their own. Text has no F statistic, and leads."""
    if X.shape[1] <= MOST_COLUMNS:
        return np.arange(X.shape[1])
    text = np.zeros(X.shape[1], bool)
    if is_sparse(X):
        X = X.tocsr(copy=True)
        X.data[np.isnan(X.data)] = 0
    else:
        import pandas as pd

        given = pd.DataFrame(X)
        numbers = given.apply(pd.to_numeric, errors="coerce").astype(float)
        text = (numbers.count() < given.count()).to_numpy()
        X = numbers.fillna(numbers.mean()).fillna(0).to_numpy()
    strength = np.nan_to_num((f_classif if classify else f_regression)(X, y)[0])
    return np.sort(np.lexsort((-strength, ~text))[:MOST_COLUMNS])


@dataclass(frozen=True, eq=False)
class _HeldOutSample:
    """Rows of some held-out domains, one domain after another, and the model for each."""

    scorer: HeldOutScorer
    rows: Array
    blocks: list[Array]  # positions in `rows`
    models: list[FoldModel]

    def scores(self, X: Any) -> Array:
        """Each domain's score, or the one of them all together, with `X` standing for the rows."""
        asked = []
        for block, (preprocessor, model) in zip(self.blocks, self.models, strict=True):
            batch = copy_of(_safe_indexing(X, block))
            with never_refusing():
                batch = batch if preprocessor is None else preprocessor.transform(batch)
            asked.append((model, batch, self.rows[block]))
        return self.scorer.scores(asked)


def permutation_importances(
    method: str,
    models: Mapping[int, FoldModel],
    X: Any,
    domains: Array,
    scoring: str,
    scorer: HeldOutScorer,
    seed: int,
) -> ResultTable:
    """A row for each column of `X`, from the models that held out these domains."""
    rng, scorer = np.random.default_rng(seed), replace(scorer, X=X)
    title = f"Fall in {scoring} of {method} on held-out domains when a column is shuffled"
    headings = ("importance", "standard_error")
    share = MOST_ROWS // max(len(models), 1)
    parts = [np.sort(rng.permutation(np.flatnonzero(domains == j))[:share]) for j in models]
    if not parts:
        return ResultTable(np.empty((0, 2)), (), headings, title, ("No domain had a score.",))
    rows = np.concatenate(parts)
    blocks = np.split(np.arange(len(rows)), np.cumsum([len(part) for part in parts])[:-1])
    sample = _HeldOutSample(scorer, rows, blocks, list(models.values()))
    X = as_pandas(_safe_indexing(X, rows))
    # Where a domain has one value of y, as a patient has one diagnosis, its rows are all alike.
    across = 2 * sum(len(set(scorer.y[part])) == 1 for part in parts) > len(parts)
    with warnings.catch_warnings(action="ignore"):  # about rows that were made up here
        columns = _candidates(X, scorer.y[rows], bool(len(scorer.classes)))
        repeats = int(np.clip(MOST_BATCHES // (len(parts) * len(columns)), 1, MOST_REPEATS))
        orders = [
            np.concatenate([rng.permutation(b) for b in ([len(rows)] if across else blocks)])
            for _ in range(repeats)
        ]
        shuffled = [[sample.scores(_shuffled(X, j, order)) for order in orders] for j in columns]
        falls = sample.scores(X) - np.mean(shuffled, axis=1)  # (columns, domains)
        falls = falls[:, np.isfinite(falls).all(axis=0)]
        errors = falls.std(axis=1, ddof=1) / math.sqrt(falls.shape[1])
        values = np.column_stack([falls.mean(axis=1), errors])
    notes = [
        f"From {len(rows):,} of {len(domains):,} rows, in {len(parts)} domains, and {repeats} "
        f"shuffle{'s' * (repeats > 1)} {'across the domains' if across else 'within each domain'}.",
        "Columns that carry the same information hide each other's importance.",
    ]
    if len(columns) < X.shape[1]:
        notes.append(
            f"Of {X.shape[1]:,} columns, only the {len(columns)} most related to the outcome on "
            "their own were tried."
        )
    known = getattr(sample.models[0].preprocessor, "feature_names_in_", range(X.shape[1]))
    names, ranking = list(getattr(X, "columns", known)), np.argsort(-values[:, 0])
    index = tuple(names[j] for j in columns[ranking])
    return ResultTable(values[ranking], index, headings, title, tuple(notes))
