"""The arguments of `compare`, validated, and the folds that they give."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import _safe_indexing, get_tags

from .._base import Array
from .._base.checks import as_ids, as_rows, check_choice, encode
from .._base.rows import is_sparse
from .._engine.weights import ALL_ZERO, read_weights
from .._estimators.baselines import NEAREST
from .._estimators.inputs import continuous_values, encode_classes, require_two_classes
from .._estimators.routing import unweighted_parts


def check_for_baselines(X: Any, name: str) -> None:
    try:
        as_rows(X, name)
    except ValueError as error:
        raise ValueError(
            f"{error} The pooled baselines need finite numbers too, so give compare any imputer "
            "or encoder as preprocessor=."
        ) from None


def read_task(estimators: Any, task: str | None) -> str:
    """Refuse what is not an estimator for the task, which is by default that of the estimators."""
    check_choice("task", task, (None, "classification", "regression"))
    if not isinstance(estimators, Mapping) or not all(isinstance(key, str) for key in estimators):
        raise ValueError("estimators must map names to estimators, as in {'MDA': MDA()}.")
    kinds = {}
    for name, estimator in estimators.items():
        # A stack has no predict until it is fitted.
        tagged = hasattr(estimator, "__sklearn_tags__")
        if isinstance(estimator, type) or not (
            hasattr(estimator, "predict")
            or (tagged and (is_classifier(estimator) or is_regressor(estimator)))
        ):
            raise ValueError(
                f"{name!r} must be a classifier or regressor instance; got {estimator!r}."
            )
        if not tagged:
            continue
        if get_tags(estimator).input_tags.pairwise:
            raise ValueError(f"{name!r} takes a precomputed kernel, but compare works on rows.")
        if is_regressor(estimator):
            kinds["regression"] = f"{name!r} is a regressor"
        elif is_classifier(estimator):
            kinds["classification"] = f"{name!r} is a classifier"
    if len(kinds) > 1:
        raise ValueError(f"{', but '.join(kinds.values())}. Compare one kind at a time.")
    if task and kinds and task not in kinds:
        raise ValueError(f"{kinds.popitem()[1]}, but the task is {task}.")
    return task or next(iter(kinds), "classification")


@dataclass(frozen=True, eq=False)
class Design:
    """The rows of a comparison, without those of weight 0."""

    X: Any
    y: Array
    classes: Array  # empty for a continuous outcome
    ids: Array
    names: Array  # the distinct ids
    domains: Array  # each row's place in `names`
    weights: Array | None
    positions: Array  # each row's place in the input
    weightless: list[Any]  # the ids that have no row left

    @classmethod
    def read(
        cls, X: Any, y: Any, groups: Any, sample_weight: Any, task: str, preprocessor: Any
    ) -> Self:
        if preprocessor is not None and not hasattr(preprocessor, "transform"):
            raise ValueError(f"preprocessor must be a transformer or None; got {preprocessor!r}.")
        if is_sparse(X):
            X = X.tocsr()
        elif not hasattr(X, "shape"):
            X = np.asarray(X, None if preprocessor is None else object)
        if preprocessor is None:
            check_for_baselines(X, "X")
        if not X.shape or not X.shape[0]:
            raise ValueError(f"X has no rows; got shape {X.shape}.")
        y, ids = as_ids(y, "y", X.shape[0]), as_ids(groups, "groups", X.shape[0]).copy()
        rows, lost = np.arange(len(y)), []
        if (weights := read_weights(sample_weight, len(y))) is not None:
            if not weights.any():
                raise ValueError(ALL_ZERO)
            rows = np.flatnonzero(weights)
            names, domains = encode(ids, "groups")
            lost = np.delete(names, domains[rows]).tolist()
            if len(rows) < len(y):
                X, y, ids, weights = _safe_indexing(X, rows), y[rows], ids[rows], weights[rows]
        if task == "regression":
            classes, y = np.empty(0), continuous_values(y)
            if not np.ptp(y):
                raise ValueError(f"y is {y[0]:g} in every row, so there is nothing to predict.")
        else:
            classes, labels = encode_classes(y)
            require_two_classes(classes)
            y = classes[labels]
        names, domains = encode(ids, "groups")
        if len(names) < 2:
            raise ValueError(
                "groups has one domain, so none can be held out. For held-out rows of one domain, "
                "use sklearn.model_selection.cross_validate."
            )
        return cls(X, y, classes, ids, names, domains, weights, rows, lost)

    def deal(self, max_folds: int | None, seed: int) -> list[Array]:
        """The domains that each fold holds out."""
        if max_folds is None or max_folds >= len(self.names):
            return list(np.arange(len(self.names))[:, None])
        order = np.random.default_rng(seed).permutation(len(self.names))
        return [np.sort(order[i::max_folds]) for i in range(max_folds)]

    def training_rows(self, held_out: Array) -> Array:
        return np.flatnonzero(~np.isin(self.domains, held_out))

    def fold_notes(self, deal: list[Array]) -> list[str]:
        """Refuse folds that cannot be trained, and say what limits the others."""
        names, notes, unseen = self.names, [], []
        labels = np.unique(self.y, return_inverse=True)[1]
        for held_out in deal if len(self.classes) else ():
            known = np.unique(labels[self.training_rows(held_out)])
            if len(known) < 2:
                raise ValueError(
                    f"Holding out {names[held_out].tolist()} leaves one class to train on. Each "
                    "fold's source domains need two."
                )
            unseen += names[np.unique(self.domains[~np.isin(labels, known)])].tolist()
        if len(deal) < len(names):
            notes.append(
                f"The domains were dealt into {len(deal)} folds. Those in one fold share a model, "
                "so the intervals may be too narrow."
            )
        if len(names) - max(map(len, deal)) == 1:
            notes.append(
                "A fold has one source domain, so no method can learn there how domains differ, "
                "and the baselines are tuned on held-out rows instead."
            )
        if unseen:
            notes.append(f"Domains {unseen} hold a class that their fold's training rows lack.")
        return notes

    def weight_notes(self, estimators: Mapping[str, Any], preprocessor: Any) -> list[str]:
        if self.weights is None:
            return []
        owners = {repr(name): estimator for name, estimator in estimators.items()}
        if preprocessor is not None:
            owners["the preprocessor"] = preprocessor
        notes = [
            f"In {owner}, {' and '.join(parts)} cannot take weights."
            for owner, estimator in owners.items()
            if (parts := unweighted_parts(estimator))
        ]
        nearest = f" {NEAREST} is trained without them." if len(self.classes) else ""
        notes.append(f"Held-out rows count by their weights.{nearest}")
        if self.weightless:
            notes.append(
                f"Domains {self.weightless} are left out, as all their rows have weight 0."
            )
        return notes
