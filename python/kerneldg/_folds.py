"""Which source rows to train on, and which to score."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import GroupKFold

from ._base import Array
from ._base.rows import members_of, row_slices, rows_differ
from ._engine.sampling import ranked_by_content
from ._engine.training import UNLABELLED, Training

Splits = Iterable[tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Fold:
    """Row indices. Each of `tests` gets a score of its own."""

    train: Array
    tests: list[Array]


def _row_sums(training: Training) -> Array:
    X = training.X
    sums = [X[rows].sum(axis=1, dtype=np.float64) for rows in row_slices(X)]
    return np.concatenate([np.asarray(part).ravel() for part in sums])


def _ranked_by_content(training: Training, marks: Array) -> Array:
    """Domain codes that do not depend on the domains' names, and so neither do the folds."""
    domains = training.domains
    sums = np.bincount(domains, marks)
    return np.asarray(np.argsort(np.lexsort((sums, np.bincount(domains))))[domains])


def domain_splits(
    training: Training, count: int, marks: Array | None = None
) -> list[tuple[Array, Array]]:
    """Up to `count` folds of whole domains; none if only one domain has labels.

    `marks` are numbers that follow from each row's content, by default its sum. They settle ties.
    """
    rows = np.flatnonzero(training.labels != UNLABELLED)
    groups = _ranked_by_content(training, _row_sums(training) if marks is None else marks)[rows]
    if (n_domains := len(np.unique(groups))) < 2:
        return []
    splits = GroupKFold(min(count, n_domains)).split(rows, groups=groups)
    return [(rows[a], rows[b]) for a, b in splits]


def row_splits(
    training: Training, count: int, marks: Array | None = None
) -> list[tuple[Array, Array]]:
    """Each class is dealt out in turn, in an order that does not depend on the rows' own."""
    rows = np.flatnonzero(training.labels != UNLABELLED)
    count = min(count, len(rows))
    answers = training.answers
    if marks is None:
        marks = _row_sums(training)
    elif training.values is None:
        answers = ranked_by_content(answers, marks)
    dealt = np.argsort(np.lexsort((marks[rows], answers[rows]))) % count
    return [(rows[dealt != i], rows[dealt == i]) for i in range(count)]


def can_learn_from(training: Training) -> bool:
    """Whether the rows differ, and hold more than one class or value."""
    return bool(len(training.labels) and np.ptp(training.answers)) and rows_differ(training.X)


def folds_of(training: Training, splits: Splits) -> tuple[list[Fold], int]:
    """The folds, and how many were left out as there is nothing to learn from them.

    Unlabelled rows are in every fold's training rows, and are never scored. A fold that holds out
    whole domains scores each of them; any other is scored as one.
    """
    labelled, domains = training.labels != UNLABELLED, training.domains
    folds, skipped = [], 0
    for train, test in splits:
        train, test = train[labelled[train]], test[labelled[test]]
        if not len(test):
            continue
        if not can_learn_from(training.take(train)):
            skipped += 1
            continue
        held_out, codes = np.unique(domains[test], return_inverse=True)
        tests = [test]
        if not np.isin(held_out, domains[train]).any():
            tests = [test[own] for own in members_of(codes)]
        folds.append(Fold(np.concatenate([train, np.flatnonzero(~labelled)]), tests))
    return folds, skipped
