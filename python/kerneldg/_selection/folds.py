"""Which rows a search trains on, and which it scores."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from .._base.checks import DomainWarning, check_number, warn
from .._engine.training import Training
from .._estimators.fit_input import FitInput
from .._holdout.folds import Fold, Splits, domain_splits, folds_of, row_splits

DEFAULT_FOLDS = 5


def _default_splits(training: Training, count: int) -> Splits:
    if splits := domain_splits(training, count):
        return splits
    splits = row_splits(training, count)
    warn(
        f"One domain is too few to hold one out, so tuning uses {len(splits)} folds of its rows. "
        "Their scores do not tell how the model does at a new domain.",
        DomainWarning,
    )
    return splits


def ignores_groups(splitter: Any) -> bool:
    """True for those of scikit-learn's splitters that warn about groups, as they use none."""
    return type(splitter).__module__.startswith("sklearn") and not (
        splitter.get_metadata_routing().consumes("split", ["groups"])
    )


def _given_splits(given: FitInput, cv: Any) -> Splits:
    """A splitter counts the rows as they were given, dropped target rows included."""
    training, n = given.training, given.n_given
    position = np.full(n, -1)
    position[slice(None) if given.kept is None else given.kept] = np.arange(len(training.labels))
    # It sees the user's own labels and ids. Target rows, which are never scored, borrow a label.
    labels, domains = training.y[position], given.domains[training.domains[position]]
    if given.kept is not None:
        domains = np.array(domains.tolist()) if domains.dtype == object else domains
        if domains.dtype.kind in "Ou":  # such ids cannot be sorted with a -1 among them
            domains = training.domains[position]
        domains[position < 0] = -1
    X = training.X if given.kept is None else position[:, np.newaxis]
    splitter = check_cv(cv)
    for split in splitter.split(X, labels, None if ignores_groups(splitter) else domains):
        try:
            train, test = (position[np.asarray(rows)] for rows in split)
        except IndexError:
            raise ValueError(f"cv gave indices that do not fit the {n} rows.") from None
        yield train[train >= 0], test[test >= 0]


def make_folds(given: FitInput, cv: Any) -> list[Fold]:
    """Split by `cv`: None, a number of folds of whole domains, a splitter, or index pairs."""
    training = given.training
    if cv is None or isinstance(cv, Integral):
        check_number("cv", cv, 2, integer=True, also=[None])
        splits = _default_splits(training, int(cv or DEFAULT_FOLDS))
    else:
        splits = _given_splits(given, cv)
    folds, skipped = folds_of(training, splits)
    if skipped:
        warn(
            f"{skipped} of the folds are left out: their training rows hold one class, or "
            "are all alike.",
            DomainWarning,
        )
    return folds
